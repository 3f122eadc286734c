/* Reads one column of a table, all of them as a matrix, or one for each field of a struct. */
#include <math.h>
#include <stdlib.h>

#include "compiler/cli/formats.h"
#include "compiler/cli/heap.h"
#include "compiler/cli/scalar.h"
#include "compiler/cli/table_layout.h"

enum { LONGEST_TAIL = 1 << 14 }; /* the bytes of empty rows and comments after a row of totals */

typedef struct Column {
    size_t index; /* in the row */
    rdsl_type type;
    size_t offset; /* in the item */
} Column;

/* What the numbers have shown of the decimal mark that the separator does not imply. */
typedef struct Marks {
    char usual, other;
    bool saw_usual, other_is_decimal;
    int64_t doubtful_line; /* of the first number, such as 1,234, in which it may group thousands */
    char doubtful[16];
} Marks;

typedef struct Table {
    RowReader rows;
    TableLayout layout;
    char **headings;
    size_t heading_count;
    Column *columns;
    size_t column_count;
    size_t widest_row;
    bool is_by_name;
    Marks marks;
    HostArray *array;
    Problem *problem;
} Table;

static void read_header(Table *table) {
    while (table->rows.lines.number < table->layout.header_line && rows_next(&table->rows)) continue;
    if (!table->layout.header_line || table->rows.is_malformed) return;
    table->heading_count = rows_width(&table->rows);
    table->headings = cli_allocate(table->heading_count, sizeof *table->headings);
    for (size_t i = 0; i < table->heading_count; i++) {
        Slice heading = table_heading(&table->rows, i);
        table->headings[i] = memcpy(cli_allocate(heading.length + 1, 1), heading.at, heading.length);
    }
    table->widest_row = table->rows.count;
}

static void add_column(Table *table, size_t index, rdsl_type type, size_t offset) {
    table->columns = cli_grow(table->columns, table->column_count, sizeof *table->columns);
    table->columns[table->column_count++] = (Column){index, type, offset};
}

static size_t count_headings(const Table *table, const char *name, bool exactly, size_t *last) {
    size_t count = 0;
    for (size_t i = 0; i < table->heading_count; i++) {
        const char *heading = table->headings[i];
        if (exactly ? strcmp(heading, name) == 0 : table_heading_is(slice_of(heading), name))
            count++, *last = i;
    }
    return count;
}

static bool offer_columns(const Table *table, const char *given) {
    cli_hint(table->problem, "the table has no header, so give a number from 1: FILE:1");
    return cli_suggest(table->problem, given, (const char *const *)table->headings, table->heading_count,
                       "the columns are");
}

static bool add_named_column(Table *table, const char *name, rdsl_type type, size_t offset) {
    size_t index = 0, count = count_headings(table, name, true, &index);
    if (!count) count = count_headings(table, name, false, &index);
    if (count == 1) {
        table->is_by_name = true;
        add_column(table, index, type, offset);
        return true;
    }
    cli_at_line(table->problem, table->layout.header_line);
    if (!count)
        return cli_fail(table->problem, "there is no column '%s'", name) || offer_columns(table, name);
    cli_fail(table->problem, "%zu columns are called '%s'", count, name);
    return cli_hint(table->problem, "give a number instead, such as FILE:%zu", index + 1);
}

static size_t table_width(const Table *table) {
    return table->heading_count > table->layout.width ? table->heading_count : table->layout.width;
}

static bool choose_fields(Table *table) {
    Members members = members_of(table->array->layout);
    bool done = true;
    for (size_t i = 0; done && i < members.count; i++) {
        const Member *member = &members.items[i];
        if (table->heading_count)
            done = add_named_column(table, member->path, member->type, member->offset);
        else
            add_column(table, i, member->type, member->offset);
    }
    if (!table->heading_count && table->layout.width && table->layout.width != members.count)
        done = cli_fail(table->problem, "the table has no header and %zu columns, but %s has %zu fields",
                        table->layout.width, table->array->layout->name, members.count);
    members_free(&members);
    return done;
}

static bool choose_all(Table *table) {
    size_t width = table_width(table);
    if (table->array->rank == 1 && width > 1) {
        cli_fail(table->problem, "the table has %zu columns: choose one as FILE:COLUMN", width);
        return offer_columns(table, "");
    }
    for (size_t i = 0; i < width; i++) add_column(table, i, table->array->layout->type, 0);
    return true;
}

/* 0 if the text is not a column's number. */
static size_t column_number(const char *column) {
    if (!column || strlen(column) > 9 || column[strspn(column, "0123456789")]) return 0;
    return strtoul(column, NULL, 10);
}

static bool choose_columns(Table *table, const char *column) {
    rdsl_type type = table->array->layout->type;
    if (!column) return type == RDSL_STRUCT ? choose_fields(table) : choose_all(table);
    size_t number = column_number(column);
    if (!number) return add_named_column(table, column, type, 0);
    if (table_width(table) && number > table_width(table) && number > table->widest_row)
        return cli_fail(table->problem, "there is no column %zu: the table has %zu", number,
                        table_width(table));
    add_column(table, number - 1, type, 0);
    return true;
}

/* One to three digits, the mark, and three more. */
static bool may_group_thousands(Slice cell, char mark) {
    if (!slice_take(&cell, "-")) slice_take(&cell, "+");
    if (cell.length < 5 || cell.length > 7 || *cell.at == '0' || cell.at[cell.length - 4] != mark)
        return false;
    return byte_is_digit(cell.at[cell.length - 3]) && byte_is_digit(cell.at[cell.length - 2]);
}

static bool read_with_other_mark(Table *table, Slice cell, rdsl_type type, char *to) {
    Marks *marks = &table->marks;
    if (!scalar_parse(type, cell, marks->other, to, table->problem))
        return cli_hint(table->problem, "if '%c' groups thousands, save the numbers without it",
                        marks->other);
    if (!may_group_thousands(cell, marks->other)) {
        marks->other_is_decimal = true;
    } else if (!marks->doubtful_line) {
        marks->doubtful_line = table->rows.line;
        snprintf(marks->doubtful, sizeof marks->doubtful, "%.*s", SHOWN(cell));
    }
    return true;
}

static bool read_missing(const Table *table, const Column *column, Slice cell, char *to) {
    if (column->index >= table->rows.count)
        return cli_fail(table->problem, "the row '%.*s' ends before column %zu",
                        SHOWN(rows_cell(&table->rows, 0)), column->index + 1);
    if (scalar_store(column->type, (Scalar){.is_float = true, .real = NAN}, to)) return true;
    cli_fail(table->problem, "column %zu is %s, and %s has no value for that", column->index + 1,
             cell.length ? "NA" : "empty", rdsl_type_layout(column->type)->name);
    return cli_hint(table->problem, "a float type would read it as NaN");
}

static bool read_cell(Table *table, const Column *column, char *to) {
    Slice cell = rows_cell(&table->rows, column->index);
    Marks *marks = &table->marks;
    if (table_cell_is_missing(cell)) return read_missing(table, column, cell, to);
    const char *mark = cell.at, *last = cell.at + cell.length - 1;
    while (mark < last && *mark != '.' && *mark != ',') mark++;
    marks->saw_usual |= *mark == marks->usual;
    if (*mark == marks->other ? !read_with_other_mark(table, cell, column->type, to)
                              : !scalar_parse(column->type, cell, marks->usual, to, table->problem))
        return false;
    return !(marks->saw_usual && marks->other_is_decimal) ||
           cli_fail(table->problem, "'%.*s' has another decimal mark than the numbers before it",
                    SHOWN(cell));
}

/* A separator that belongs to a cell would shift the cells after it. */
static bool check_width(Table *table) {
    const RowReader *rows = &table->rows;
    if (rows->count <= table->widest_row || rows_width(rows) <= table->widest_row) return true;
    if (rows->separator == ' ' && table->column_count == 1 && !table->is_by_name) return true;
    cli_fail(table->problem, "this row has %zu cells, but the %s has %zu", rows_width(rows),
             table->is_by_name || table->widest_row == 1 ? "header" : "usual row", table->widest_row);
    if (table->widest_row == 1 && rows->separator == ',')
        return cli_hint(table->problem, "a decimal comma needs semicolons between the columns: write 1.5");
    return cli_hint(table->problem, "put quotes round a cell that holds '%c'%s", rows->separator,
                    table->is_by_name ? "; or, if the header lacks a name, give the column's number" : "");
}

static bool read_row(Table *table) {
    if (!check_width(table)) return false;
    char *item = NULL;
    for (const Column *column = table->columns; column < table->columns + table->column_count; column++) {
        if (!item || table->array->rank == 2) item = host_array_append(table->array, table->problem);
        if (!item || !read_cell(table, column, item + column->offset)) return false;
    }
    return true;
}

static bool is_labelled_total(const RowReader *rows) {
    Slice label = rows_cell(rows, 0);
    if (label.length && label.at[label.length - 1] == ':') label.length--;
    return slice_spells(label, "total") || slice_spells(label, "totals") ||
           slice_spells(label, "grand total") || slice_spells(label, "sum");
}

/* A spreadsheet's row of totals would double a sum. The label alone proves nothing, as it may be a name. */
static bool check_last_row(const Table *table, int64_t line) {
    const HostArray *array = table->array;
    double sum = 0, size = 0, last = 0;
    for (size_t i = 0; i < array->count; i++) {
        if (!isnan(last)) sum += last, size += fabs(last);
        Scalar item = scalar_load(table->columns->type, host_array_item(array, i) + table->columns->offset);
        last = item.is_float ? item.real : (item.is_negative ? -1 : 1) * (double)item.magnitude;
    }
    if (array->count < 3 || !(fabs(last - sum) <= 1e-3 * size)) return true;
    cli_fail(table->problem, "this row is a total of the rows above it, which would then count twice");
    cli_hint(table->problem, "delete the row, or give it another label if it is data");
    return cli_at_line(table->problem, line);
}

static bool check_marks(const Table *table) {
    if (!table->marks.doubtful_line || table->marks.other_is_decimal) return true;
    cli_fail(table->problem, "in '%s', '%c' may mark decimals or group thousands", table->marks.doubtful,
             table->marks.other);
    cli_hint(table->problem, "with this separator, write decimals with '%c' and do not group thousands",
             table->marks.usual);
    return cli_at_line(table->problem, table->marks.doubtful_line);
}

static bool read_rows(Table *table) {
    RowReader *rows = &table->rows;
    int64_t count = 0, total_line = 0;
    if (!table->is_by_name && table->widest_row < table->layout.widest)
        table->widest_row = table->layout.widest;
    while (rows_next(rows)) {
        if (rows->line < table->layout.data_line || table_row_is_comment(rows, table->layout.width)) continue;
        if (!read_row(table)) return cli_at_line(table->problem, rows->line);
        count++;
        total_line = rows->lines.rest.length < LONGEST_TAIL && is_labelled_total(rows) ? rows->line : 0;
    }
    table->array->shape[0] = count;
    if (table->column_count) table->array->shape[1] = (int64_t)table->column_count;
    return check_marks(table) && (!total_line || check_last_row(table, total_line));
}

static TableLayout find_layout(Slice text, TableRequest request, const rdsl_layout *item) {
    size_t number = column_number(request.column);
    Members members = members_of(item);
    const char *name = request.column && !number ? request.column : NULL;
    if (item->type == RDSL_STRUCT && members.count) name = members.items[0].path;
    TableLayout layout = table_find_layout(text, name, number, request.may_split_at_blanks);
    members_free(&members);
    return layout;
}

static bool check_request(TableRequest request, const HostArray *array, Problem *problem) {
    bool is_struct = array->layout->type == RDSL_STRUCT;
    if (request.column && is_struct) {
        cli_fail(problem, "one column cannot fill the struct %s", array->layout->name);
        return cli_hint(problem, "give the file alone, and each field takes the column of its name");
    }
    if (array->rank == 1 || (array->rank == 2 && !request.column && !is_struct)) return true;
    return cli_fail(problem, "%s cannot fill an array of %d dimensions",
                    request.column ? "a column" : "a table", array->rank);
}

bool table_read(Slice text, TableRequest request, HostArray *array, Problem *problem) {
    if (!check_request(request, array, problem)) return false;
    if (!slice_trimmed(text).length) return cli_fail(problem, "the file is empty, with not even a header");
    if (slice_starts_with(text, "%%MatrixMarket"))
        return cli_fail(problem, "a Matrix Market file is not a table: its first numbers are sizes");
    Table table = {.layout = find_layout(text, request, array->layout), .array = array, .problem = problem};
    table.marks = table.layout.separator == ';' ? (Marks){.usual = ',', .other = '.'}
                                                : (Marks){.usual = '.', .other = ','};
    rows_open(&table.rows, text, table.layout.separator);
    read_header(&table);
    bool done = choose_columns(&table, request.column) && read_rows(&table);
    if (table.rows.is_malformed) {
        *problem = (Problem){.line = table.rows.line};
        done = cli_fail(problem, "a quote in this row is never closed");
    }
    rows_close(&table.rows);
    for (size_t i = 0; i < table.heading_count; i++) free(table.headings[i]);
    free(table.headings);
    free(table.columns);
    return done;
}
