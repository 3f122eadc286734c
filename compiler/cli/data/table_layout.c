#include "compiler/cli/data/table_layout.h"

#include <inttypes.h>
#include <wchar.h>
#include <wctype.h>

#include "compiler/cli/data/scalar.h"

enum { SAMPLED_ROWS = 400, SAMPLED_BYTES = 1 << 20 };

/* A figure is a value that is no number: a date, 40 W, $5, ? or null. */
typedef enum CellKind { MISSING, NUMBER, NAME, FIGURE, CELL_KINDS } CellKind;

typedef struct Row {
    int64_t line, last_line;
    size_t cells, width, count[CELL_KINDS], years, numbers_end;
    uint64_t mask[CELL_KINDS]; /* a bit for each of the first 64 cells */
    uint64_t periods;          /* the figures such as 2019Q1 and 2024-01, which may head numbers */
    CellKind chosen;           /* the cell at the position asked for */
    RowMark mark;
    bool holds_name, counts_up, is_comment, is_full;
    bool may_be_one_number; /* such as 1 or 1,5 */
    bool ends_in_number;    /* a single cell, such as "about 1.5" */
} Row;

typedef struct Sample {
    char separator;
    Row rows[SAMPLED_ROWS + 1]; /* a zeroed one follows the last */
    size_t score; /* a point for each row that the separator splits, and another if that leaves a number */
    size_t texts; /* names and figures */
    bool holds_name;
} Sample;

#define EACH(row, first) for (const Row *row = (first); row->line; row++)

/* In lower case, and a blank for any space. A byte that is not UTF-8 stands for itself. */
static wint_t take_folded(Slice *text) {
    wchar_t c = (unsigned char)*text->at;
    size_t length = mbrtowc(&c, text->at, text->length, &(mbstate_t){0});
    *text = slice_after(*text, length && length <= text->length ? length : 1);
    return iswspace((wint_t)c) || c == 0xa0 ? ' ' : towlower((wint_t)c);
}

bool table_heading_is(Slice heading, const char *name) {
    Slice wanted = slice_trimmed(slice_of(name));
    while (heading.length && wanted.length)
        if (take_folded(&heading) != take_folded(&wanted)) return false;
    return !heading.length && !wanted.length;
}

/* A name has a letter before any digit. The C library takes full-width digits for letters. */
static CellKind kind_of(Slice cell) {
    if (table_cell_is_missing(cell)) return MISSING;
    if (scalar_is_spelled(cell)) return NUMBER;
    if (slice_spells(cell, "n/a") || slice_spells(cell, "null") || scalar_is_error_value(cell)) return FIGURE;
    while (cell.length && !byte_is_digit(*cell.at)) {
        wint_t c = take_folded(&cell);
        if (c >= 0xff10 && c <= 0xff19) break;
        if (iswalpha(c)) return NAME;
    }
    return FIGURE;
}

static bool is_digits(Slice cell) {
    while (cell.length && byte_is_digit(*cell.at)) cell = slice_after(cell, 1);
    return !cell.length;
}

static Slice last_word(Slice cell) {
    size_t start = cell.length;
    while (start && !byte_is_blank(cell.at[start - 1])) start--;
    return slice_after(cell, start);
}

static Row describe_row(const RowReader *rows, const char *column) {
    Row row = {rows->line,       rows->lines.number, rows->count,
               rows_width(rows), .mark = rows->mark, .counts_up = true};
    for (size_t i = 0; i < row.width; i++) {
        Slice cell = rows_cell(rows, i);
        CellKind kind = kind_of(cell);
        size_t whole = slice_to_count(cell), year = cell.length < 4 ? 0 : slice_to_count((Slice){cell.at, 4});
        row.count[kind]++;
        if (i < 64) row.mask[kind] |= UINT64_C(1) << i;
        if (column && i + 1 == slice_to_count(slice_of(column))) row.chosen = kind;
        if (kind == NUMBER) row.numbers_end = i + 1;
        bool has_year = year >= 1900 && year < 2100;
        row.years += has_year && whole == year;
        if (has_year && kind == FIGURE && i < 64 && !slice_has(cell, ' ')) row.periods |= UINT64_C(1) << i;
        row.counts_up &= whole != SIZE_MAX && whole - i == slice_to_count(rows_cell(rows, 0));
        row.holds_name |= column && table_heading_is(cell, column);
    }
    Slice first = rows_cell(rows, 0);
    row.may_be_one_number = row.cells <= 2 && row.count[NUMBER] == row.cells && !slice_has(first, '.') &&
                            (row.cells == 1 || is_digits(rows_cell(rows, 1)));
    row.ends_in_number = row.cells == 1 && scalar_is_spelled(last_word(first));
    return row;
}

static void take_sample(Sample *sample, Slice text, char separator, const TableRequest *request,
                        const char *column) {
    *sample = (Sample){.separator = separator};
    RowReader rows;
    rows_open(&rows, text, separator);
    rows_skip_to(&rows, request->header > 0 ? request->header : request->skip + 1);
    for (size_t count = 0, start = rows.lines.rest.length; count < SAMPLED_ROWS && rows_next(&rows);) {
        Row row = sample->rows[count++] = describe_row(&rows, column);
        sample->holds_name |= row.holds_name && !scalar_is_spelled(slice_of(column));
        if (row.mark != ROW_COMMENT && row.cells > 1) sample->score += row.count[NUMBER] ? 2U : 1U;
        if (row.mark != ROW_COMMENT) sample->texts += row.count[NAME] + row.count[FIGURE];
        if (row.line == request->header) rows_skip_to(&rows, row.last_line + request->skip + 1);
        if (count > 8 && start - rows.lines.rest.length > SAMPLED_BYTES) break;
    }
    rows_close(&rows);
}

/* The comma loses a tie, as "1,5;2,5" has two cells. Blanks stand in cells too, so they need more to win. */
static bool splits_better(const Sample *other, const Sample *best) {
    if (other->holds_name != best->holds_name) return other->holds_name;
    bool scores_more = other->score && other->score + (best->separator == ',') > best->score;
    if (other->separator != ' ') return scores_more;
    return other->score > 2 * best->score || (scores_more && other->texts < best->texts);
}

/* The usual row has the commonest width among rows with numbers, or failing that among all; a later row wins
 * a tie. A full row is that wide, or lacks one cell, as the header above a data frame's index does. */
static TableLayout measure_rows(Sample *sample) {
    const Row *usual = sample->rows;
    size_t most_votes = 0;
    EACH (row, sample->rows) {
        size_t votes = 0;
        EACH (other, sample->rows)
            if (other->width == row->width && other->mark != ROW_COMMENT)
                votes += other->count[NUMBER] ? SAMPLED_ROWS : 1;
        if (votes >= most_votes && (row->mark != ROW_COMMENT || !votes)) most_votes = votes, usual = row;
    }
    TableLayout layout = {sample->separator, .width = usual->width, usual->cells, usual->numbers_end};
    for (Row *row = sample->rows; row->line; row++) {
        row->is_comment = table_is_comment(row->mark, row->cells, &layout);
        row->is_full = sample->separator == ' ' ? row->width == usual->width
                                                : row->width - row->count[MISSING] + 1 >= usual->width &&
                                                      (row->width > 1 || usual->width < 2);
        if (!row->is_comment && row->cells > layout.most_cells) layout.most_cells = row->cells;
    }
    return layout;
}

/* The first full row that holds the name; a comment or a title only if no such row follows it. Data may hold
 * a name such as 2020 too, so that counts in the first full row alone. */
static const Row *find_named_header(const Row *rows, bool is_number) {
    const Row *header = NULL;
    EACH (row, rows) {
        bool is_final = row->is_full && !row->is_comment;
        if (is_final && (is_number || (header && row->count[NUMBER] && !row->holds_name)))
            return is_number && row->holds_name ? row : header;
        if (row->holds_name && !is_number && (row->is_full || !header || !header->is_full)) header = row;
        if (is_final && header == row) break;
    }
    return header;
}

/* A row of names, or of names and years above other numbers. A date above a date shows a row of data. */
static bool is_names(const Row *row, size_t position) {
    const Row *below = row + 1;
    if (row->count[NUMBER])
        return row->years == row->count[NUMBER] && below->count[NUMBER] > row->years && !below->years;
    if (row->mask[FIGURE] & below->mask[FIGURE] || !row->count[NAME]) return false;
    return !position || position > row->cells || row->chosen == NAME ||
           (row->mask[NAME] | row->periods) & below->mask[NUMBER];
}

/* The first full row if it holds names, or else the names below an empty line that sets a title apart. */
static const Row *find_header(const Row *rows, size_t position) {
    const Row *header = NULL;
    EACH (row, rows) {
        if (row->is_comment || !row->is_full) continue;
        bool is_above_names = row[1].line > row->last_line + 1 && is_names(row + 1, position);
        if (!is_names(row, position) && (header || !is_above_names)) break;
        if (is_names(row, position) && (!header || row->line > row[-1].last_line + 1)) header = row;
    }
    return header;
}

/* The first row of a table without a header. One of two cells that lacks its value is no title. */
static const Row *skip_titles(const Row *row, size_t width) {
    for (; row->line; row++) {
        bool has_value = row->count[NUMBER] || row->chosen == FIGURE || (row->cells == 2 && width == 2);
        if (!row->is_comment && (row->is_full || (has_value && row->chosen != NAME))) break;
    }
    return row;
}

/* Rows such as 1,5 may be one column with decimal commas. */
static bool may_be_one_column(const Row *first) {
    bool has_comma = false;
    EACH (row, first) {
        if (!row->is_comment && !row->may_be_one_number) return false;
        has_comma |= !row->is_comment && row->cells == 2;
    }
    return has_comma;
}

/* A row with numbers may be a header, such as country,2019,2020, or the 0,1,2 that a data frame writes for
 * columns without names. */
static bool could_be_header(const Row *row) {
    if (!row->line) return false; /* every sampled row was a title */
    return (row->mask[NAME] | row->mask[MISSING]) & 1 || row->mask[NAME] & row[1].mask[NUMBER] ||
           (row->counts_up && row[1].line && !row[1].counts_up);
}

static void warn_of_doubts(const Row *rows, const Row *top, const TableLayout *layout, bool is_by_name,
                           Warnings *warnings) {
    for (const Row *row = rows; row < top; row++)
        if (!row->is_comment &&
            (row->chosen == NUMBER || (row->is_full && (row->count[NUMBER] || !is_by_name)) ||
             (!layout->header_line && row->cells == layout->cells)))
            cli_warn(warnings, row->line, "this line is skipped as a title, but could be data",
                     "say which with --header LINE, or --header none");
    bool is_plain_header =
        is_by_name ? top->count[NAME] : !top->count[NUMBER] && top->chosen != FIGURE && !top->ends_in_number;
    if (layout->header_line ? !is_plain_header : could_be_header(top))
        cli_warn(warnings, top->line,
                 layout->header_line ? "this line is read as the header, but could be data"
                                     : "this line is read as data, but could be a header",
                 "say which with --header %" PRId64 ", or --header none", top->line);
}

TableLayout table_find_layout(Slice text, const TableRequest *request, const char *column,
                              Warnings *warnings) {
    Sample sample, other;
    take_sample(&sample, text, request->separator ? request->separator : ',', request, column);
    for (const char *mark = request->separator             ? ""
                            : request->may_split_at_blanks ? "\t;| "
                                                           : "\t;|";
         *mark; mark++) {
        take_sample(&other, text, *mark, request, column);
        if (splits_better(&other, &sample)) sample = other;
    }
    TableLayout layout = measure_rows(&sample);
    size_t number = column ? slice_to_count(slice_of(column)) : 0;
    layout.position = number <= layout.most_cells ? number : 0;
    const Row *header = request->header > 0 ? sample.rows : NULL, *first = sample.rows;
    if (!request->header && column && !layout.position) header = find_named_header(first, number != SIZE_MAX);
    bool is_by_name = header;
    if (!request->header && !header) header = find_header(first, layout.position);
    if (!request->header) first = skip_titles(first, layout.width);
    if (header) first = header + (header->line > 0);
    layout.header_line = header ? header->line : 0;
    layout.data_line = (first > sample.rows ? first[-1].last_line : 0) + request->skip + 1;
    layout.most_cells = 0;
    EACH (row, first)
        if (!row->is_comment && row->cells > layout.most_cells) layout.most_cells = row->cells;
    layout.may_be_one_column =
        !header && layout.position == 1 && sample.separator == ',' && may_be_one_column(first);
    /* One name right above settles that. */
    if (layout.may_be_one_column && first > sample.rows && first[-1].cells == 1 && !first[-1].is_comment)
        layout.cells = 1;
    if (!request->header) warn_of_doubts(sample.rows, header ? header : first, &layout, is_by_name, warnings);
    return layout;
}
