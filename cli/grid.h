/* Aligned columns on standard output. Cells are escaped as in screen.h. */
#pragma once

#include "base/buffer.h"

struct grid;

struct grid *grid_new(struct arena *arena, size_t columns) NEVER_NULL;

/* With a first row. A title that begins with '>' is that of a column of numbers. The list ends with NULL. */
struct grid *grid_titled(struct arena *arena, const char *const *titles) NEVER_NULL;
void grid_align_right(struct grid *grid, size_t column);

/* Each fills the next cell; rows follow one another. NULL is an empty cell. */
void grid_add(struct grid *grid, const char *text);
void grid_add_bytes(struct grid *grid, struct bytes text);
void grid_printf(struct grid *grid, const char *format, ...) PRINTF_LIKE(2);

/* Writes the rows so far. A very long grid is written in parts even before, and may widen between them. */
void grid_print(struct grid *grid);
