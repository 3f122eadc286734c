/* Works out from a table's first rows how it is laid out. */
#ifndef RDSL_CLI_TABLE_LAYOUT_H
#define RDSL_CLI_TABLE_LAYOUT_H

#include "compiler/cli/rows.h"

typedef struct TableLayout {
    char separator;
    int64_t header_line; /* 0 if there is no header */
    int64_t data_line;   /* rows that start above it are titles or the header */
    size_t width;        /* of the usual row of data */
    size_t widest;       /* the same, with its empty cells at the right */
} TableLayout;

/* The header is the row that holds `name`. If none does, or `name` is NULL, it is a row of labels above the
 * numbers, which has one in `column` (from 1; 0 for any). */
TableLayout table_find_layout(Slice text, const char *name, size_t column, bool may_split_at_blanks);

/* A cell of the header, without the # that makes a comment of it for other programs. */
Slice table_heading(const RowReader *rows, size_t index);

/* Whatever the case and the padding. */
bool table_heading_is(Slice heading, const char *name);

static inline bool table_cell_is_missing(Slice cell) {
    return !cell.length || slice_spells(cell, "NA");
}

bool table_row_is_comment(const RowReader *rows, size_t width);

#endif
