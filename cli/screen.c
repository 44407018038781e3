#include "cli/screen.h"

#include "base/text.h"

#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>
#include <wchar.h>

#define CHUNK_BYTES (64 * KIB)

enum {
    BAR_COLUMNS = 30
};

static bool is_unsafe(uint32_t point)
{
    bool is_separator = point == 0x2028 || point == 0x2029; /* of lines and of paragraphs */
    bool is_direction_mark = point == 0x61c || point == 0x200e || point == 0x200f;
    bool is_direction_override = (point >= 0x202a && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);

    return unicode_is_control(point) || is_separator || is_direction_mark || is_direction_override;
}

/* Output is UTF-8 whatever the user's locale, which under cron is none. */
static size_t width_of(uint32_t point)
{
    static bool ready;

    if (point < 0x80)
        return 1;
    if (!ready)
        setlocale(LC_CTYPE, "C.UTF-8");
    ready = true;
    int width = wcwidth((wchar_t)point);

    return width < 0 ? 1 : (size_t)width;
}

static void add_escape(struct buffer *out, uint32_t point, bool is_byte)
{
    if (point == '\n')
        buffer_add_text(out, "\\n");
    else if (point == '\r')
        buffer_add_text(out, "\\r");
    else if (point == '\t')
        buffer_add_text(out, "\\t");
    else
        buffer_printf(out, is_byte ? "\\x%02x" : "\\u%04x", point);
}

size_t screen_escape(struct buffer *out, struct bytes text)
{
    size_t width = 0;

    for (size_t at = 0, size; at < text.size; at += MAX(size, 1)) {
        size_t before = out->size;
        uint32_t point;

        size = utf8_decode(bytes_of(text.data + at, text.size - at), &point);
        if (size > 0 && !is_unsafe(point)) {
            buffer_add(out, text.data + at, size);
            width += width_of(point);
        } else {
            add_escape(out, size ? point : text.data[at], size <= 1);
            width += out->size - before;
        }
    }
    return width;
}

static void write_line(FILE *to, const char *indent, struct bytes text)
{
    struct buffer line = {0};

    buffer_add_text(&line, indent);
    screen_escape(&line, text);
    buffer_add_byte(&line, '\n');
    fwrite(line.data, 1, line.size, to);
    buffer_free(&line);
}

void screen_line(FILE *to, const char *format, ...)
{
    va_list args;
    char *text;

    va_start(args, format);
    if (vasprintf(&text, format, args) < 0)
        abort();
    va_end(args);
    screen_progress_end();
    write_line(to, "", bytes_of_text(text));
    free(text);
}

static void write_lines(FILE *to, const char *first, const char *later, struct bytes text)
{
    for (size_t at = 0; at < text.size;) {
        const uint8_t *end = memchr(text.data + at, '\n', text.size - at);
        size_t size = end ? (size_t)(end - text.data) - at : text.size - at;
        bool carriage = end && size > 0 && end[-1] == '\r';

        write_line(to, at == 0 ? first : later, bytes_of(text.data + at, size - carriage));
        at += size + 1;
    }
}

void screen_error(const char *message)
{
    screen_progress_end();
    write_lines(stderr, "sinter: ", "        ", bytes_of_text(message));
}

void screen_lines(struct bytes text)
{
    write_lines(stdout, "", "", text);
}

/* Tabs and line ends can only be between tokens, and are dropped. Any other unsafe character can only be in a
 * string, where an escape means the same. */
void screen_json(struct bytes text)
{
    struct buffer out = {0};

    text = text_trim(text);
    for (size_t at = 0, size; at < text.size; at += MAX(size, 1)) {
        uint32_t point;

        size = utf8_decode(bytes_of(text.data + at, text.size - at), &point);
        if (size > 0 && !is_unsafe(point))
            buffer_add(&out, text.data + at, size);
        else if (size == 0)
            buffer_printf(&out, "\\u%04x", UNICODE_REPLACEMENT);
        else if (point != '\n' && point != '\r' && point != '\t')
            buffer_printf(&out, "\\u%04x", point);
        if (out.size >= CHUNK_BYTES) {
            fwrite(out.data, 1, out.size, stdout);
            buffer_resize(&out, 0);
        }
    }
    buffer_add_byte(&out, '\n');
    fwrite(out.data, 1, out.size, stdout);
    buffer_free(&out);
}

static size_t bar_width; /* of what is on the screen */

/* A carriage return and spaces work on every terminal. */
void screen_progress(double share, const char *label)
{
    struct buffer line = {0};

    if (!isatty(STDERR_FILENO))
        return;
    share = CLAMP(share, 0, 1);
    buffer_add_text(&line, "\r[");
    for (int i = 0; i < BAR_COLUMNS; i++)
        buffer_add_byte(&line, i < (int)(share * BAR_COLUMNS) ? '#' : '-');
    buffer_printf(&line, "] %3d%% ", (int)(share * 100));
    size_t width = line.size - 1;

    width += screen_escape(&line, bytes_of_text(label));
    bar_width = MAX(bar_width, width);
    fprintf(stderr, "%s%*s", buffer_text(&line), (int)(bar_width - width), "");
    buffer_free(&line);
}

void screen_progress_end(void)
{
    if (bar_width > 0)
        fprintf(stderr, "\r%*s\r", (int)bar_width, "");
    bar_width = 0;
}
