/* Output for people. Names and values come from others, so whatever in them could steer a terminal or reorder
 * a line is shown as an escape, such as \x1b or \u202e. Only one thread may call. */
#pragma once

#include "base/buffer.h"

#include <stdio.h>

/* Appends the text, escaped, and returns how many columns that takes. */
size_t screen_escape(struct buffer *out, struct bytes text);

/* Writes one line, all of it escaped. */
void screen_line(FILE *to, const char *format, ...) PRINTF_LIKE(2);

/* Writes a failure to standard error. Its later lines are indented. */
void screen_error(const char *message);

/* Writes text to standard output, and keeps its line ends. */
void screen_lines(struct bytes text);

/* Writes a line of JSON to standard output, with the same meaning and with JSON's own escapes. */
void screen_json(struct bytes text);

/* Draws a progress bar on standard error, if that is a terminal; and removes it. */
void screen_progress(double share, const char *label);
void screen_progress_end(void);
