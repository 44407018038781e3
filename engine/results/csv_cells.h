/* The cells of a CSV result. */
#pragma once

#include "base/buffer.h"

/* Exactly the text. An empty one is quoted, to tell it from a null. */
void csv_add_cell(struct buffer *out, struct bytes text);

/* The text with an apostrophe wherever a spreadsheet would begin a formula. */
void csv_add_spreadsheet_text(struct buffer *out, struct bytes text);
