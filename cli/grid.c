#include "cli/grid.h"

#include "cli/screen.h"

#include <stdarg.h>
#include <stdlib.h>

#define MAX_BUFFERED_BYTES (32 * MIB)

/* A longer value overflows its column, so that it does not widen every row. */
enum {
    MAX_ALIGNED_WIDTH = 100,
    COLUMN_GAP = 2,
};

struct cell {
    size_t size;
    size_t width;
};

struct column {
    size_t width;
    bool right;
};

struct grid {
    struct column *columns;
    size_t column_count;
    size_t next_column;
    struct buffer *texts;
    struct buffer *cells;
};

struct grid *grid_new(struct arena *arena, size_t columns)
{
    struct grid *grid = ARENA_NEW(arena, struct grid);

    *grid = (struct grid){ARENA_ARRAY(arena, struct column, columns), columns, 0, buffer_in(arena),
                          buffer_in(arena)};
    return grid;
}

struct grid *grid_titled(struct arena *arena, const char *const *titles)
{
    size_t count = 1;

    while (titles[count])
        count++;
    struct grid *grid = grid_new(arena, count);

    for (size_t i = 0; i < count; i++) {
        grid->columns[i].right = *titles[i] == '>';
        grid_add(grid, titles[i] + grid->columns[i].right);
    }
    return grid;
}

void grid_align_right(struct grid *grid, size_t column)
{
    grid->columns[column].right = true;
}

void grid_add_bytes(struct grid *grid, struct bytes text)
{
    struct column *column = &grid->columns[grid->next_column];
    size_t before = grid->texts->size, width = screen_escape(grid->texts, text);

    buffer_add(grid->cells, &(struct cell){grid->texts->size - before, width}, sizeof(struct cell));
    if (width <= MAX_ALIGNED_WIDTH)
        column->width = MAX(column->width, width);
    if (++grid->next_column < grid->column_count)
        return;
    grid->next_column = 0;
    if (grid->texts->size + grid->cells->size > MAX_BUFFERED_BYTES)
        grid_print(grid);
}

void grid_add(struct grid *grid, const char *text)
{
    grid_add_bytes(grid, bytes_of_text(text ? text : ""));
}

void grid_printf(struct grid *grid, const char *format, ...)
{
    va_list args;
    char *text;

    va_start(args, format);
    if (vasprintf(&text, format, args) < 0)
        abort();
    va_end(args);
    grid_add(grid, text);
    free(text);
}

void grid_print(struct grid *grid)
{
    const struct cell *cells = (const struct cell *)(const void *)grid->cells->data;
    const char *text = buffer_text(grid->texts);
    size_t gap = 0; /* spaces that are printed only if more text follows in the row */

    screen_progress_end();
    for (size_t i = 0; i < grid->cells->size / sizeof *cells; text += cells[i++].size) {
        const struct column *column = &grid->columns[i % grid->column_count];
        size_t room = column->width - MIN(column->width, cells[i].width);

        gap += column->right ? room : 0;
        if (cells[i].size > 0) {
            printf("%*s%.*s", (int)gap, "", (int)cells[i].size, text);
            gap = 0;
        }
        gap += COLUMN_GAP + (column->right ? 0 : room);
        if ((i + 1) % grid->column_count == 0) {
            putchar('\n');
            gap = 0;
        }
    }
    buffer_resize(grid->texts, 0);
    buffer_resize(grid->cells, 0);
}
