/* A file of rows as UTF-8 text, however it is compressed or encoded. */
#pragma once

#include "cli/client/records.h"

/* `format` is "csv" or "json", and `encoding` one of iconv's. Without a format the file's name decides, and
 * else its content; without an encoding it is UTF-8, or UTF-16 with a byte order mark. */
enum status row_file_read(struct arena *arena, const char *path, const char *format, const char *encoding,
                          struct records *records, struct error *err) MUST_CHECK;
