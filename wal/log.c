#include "wal/log.h"

#include "base/files.h"

#include <unistd.h>

enum status log_read(const char *path, int64_t offset, void *data, size_t size, struct error *err)
{
    int64_t file_size;
    int file;

    TRY(files_open(path, &file, &file_size, err));
    enum status status = files_read_at(file, offset, data, size, err);
    close(file);
    return status == STATUS_OK ? status : error_wrap(err, "%s", path);
}
