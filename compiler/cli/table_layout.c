#include "compiler/cli/table_layout.h"

#include <ctype.h>
#include <stdlib.h>

#include "compiler/cli/scalar.h"

enum { SAMPLED_ROWS = 400, SAMPLED_BYTES = 1 << 20 };

typedef struct RowFacts {
    int64_t line;
    size_t cells, width, filled, numbers, years;
    bool is_comment, holds_name, has_point;
    bool starts_empty; /* as the header does above a data frame's index */
    bool has_label;    /* in the column that matters */
} RowFacts;

typedef struct Sample {
    char separator;
    RowFacts rows[SAMPLED_ROWS];
    size_t count;
    size_t width; /* the commonest among rows of data */
    size_t cells;
    size_t weight; /* how well the separator explains the rows */
    bool holds_name;
} Sample;

bool table_row_is_comment(const RowReader *rows, size_t width) {
    Slice first = rows_cell(rows, 0);
    if (!slice_take(&first, "#")) return false;
    return slice_starts_with(first, " ") || (!first.length && rows->count == 1) || rows->count < width;
}

Slice table_heading(const RowReader *rows, size_t index) {
    Slice cell = rows_cell(rows, index);
    if (index == 0) slice_take(&cell, "# ");
    return slice_trimmed(cell);
}

/* Folds the capitals of ASCII, Latin-1, Greek and Cyrillic, whatever the locale. */
static unsigned take_folded(Slice *text) {
    unsigned c = (unsigned char)*text->at;
    bool is_pair = c >> 5 == 6 && text->length > 1;
    if (is_pair) c = (c & 0x1f) << 6 | (text->at[1] & 0x3f);
    *text = slice_after(*text, is_pair ? 2 : 1);
    if (!is_pair) return isspace((int)c) ? ' ' : (unsigned)tolower((int)c);
    if (c == 0xa0) return ' ';
    if (c >= 0x400 && c < 0x410) return c + 0x50;
    bool is_capital = (c >= 0xc0 && c < 0xdf) || (c >= 0x391 && c < 0x3ac) || (c >= 0x410 && c < 0x430);
    return is_capital ? c + 0x20 : c;
}

bool table_heading_is(Slice heading, const char *name) {
    Slice wanted = slice_trimmed(slice_of(name));
    while (heading.length && wanted.length)
        if (take_folded(&heading) != take_folded(&wanted)) return false;
    return !heading.length && !wanted.length;
}

static bool is_year(Slice cell) {
    return cell.length == 4 && (slice_starts_with(cell, "19") || slice_starts_with(cell, "20")) &&
           byte_is_digit(cell.at[2]) && byte_is_digit(cell.at[3]);
}

static RowFacts facts_of(const RowReader *rows, const char *name, size_t column) {
    RowFacts facts = {.line = rows->line,
                      .cells = rows->count,
                      .width = rows_width(rows),
                      .starts_empty = !rows_cell(rows, 0).length};
    facts.is_comment = table_row_is_comment(rows, 2);
    for (size_t i = 0; i < facts.width; i++) {
        Slice cell = rows_cell(rows, i);
        bool is_number = scalar_is_spelled(cell);
        facts.filled += cell.length > 0;
        facts.numbers += is_number;
        facts.years += is_year(cell);
        facts.has_point |= slice_has(cell, '.');
        facts.holds_name |= name && table_heading_is(table_heading(rows, i), name);
        facts.has_label |= (!column || i + 1 == column) && !is_number && !table_cell_is_missing(cell);
    }
    return facts;
}

static bool looks_like_data(const RowFacts *row) {
    return row->numbers && !row->is_comment;
}

/* Rows with numbers decide the usual width. Later rows win a tie, as titles come first. */
static void weigh(Sample *sample) {
    size_t most_votes = 0;
    for (size_t i = 0; i < sample->count; i++) {
        size_t width = sample->rows[i].width, votes = 0, alike = 0;
        for (size_t j = 0; j < sample->count; j++) {
            if (sample->rows[j].width != width) continue;
            votes += looks_like_data(&sample->rows[j]);
            alike += !sample->rows[j].is_comment;
        }
        if (votes < most_votes) continue;
        most_votes = votes;
        sample->width = width;
        sample->cells = sample->rows[i].cells;
        sample->weight = width > 1 ? alike : 0;
    }
}

static void take_sample(Sample *sample, Slice text, char separator, const char *name, size_t column) {
    *sample = (Sample){.separator = separator};
    RowReader rows;
    rows_open(&rows, text, separator);
    while (sample->count < SAMPLED_ROWS && rows_next(&rows)) {
        sample->rows[sample->count] = facts_of(&rows, name, column);
        sample->holds_name |= sample->rows[sample->count++].holds_name;
        if (sample->count > 8 && text.length - rows.lines.rest.length > SAMPLED_BYTES) break;
    }
    rows_close(&rows);
    weigh(sample);
}

/* The comma is the default, but loses a tie: "1,5;2,5" has two cells. */
static void choose_separator(Sample *best, Slice text, const char *name, size_t column,
                             bool may_split_at_blanks) {
    Sample other;
    take_sample(best, text, ',', name, column);
    for (const char *separator = may_split_at_blanks ? ";|\t " : ";|\t"; *separator; separator++) {
        if (!slice_has((Slice){text.at, text.length < SAMPLED_BYTES ? text.length : SAMPLED_BYTES},
                       *separator))
            continue;
        take_sample(&other, text, *separator, name, column);
        bool is_heavier = *separator == ' ' ? other.weight > 2 * best->weight
                                            : other.weight && other.weight >= best->weight;
        if (other.holds_name != best->holds_name ? other.holds_name : is_heavier) *best = other;
    }
}

/* A title may repeat the name, so the header is the last row with it before the numbers. */
static const RowFacts *find_named_header(const Sample *sample) {
    const RowFacts *header = NULL;
    for (const RowFacts *row = sample->rows; row < sample->rows + sample->count; row++) {
        if (row->holds_name && (!header || row->filled >= header->filled))
            header = row;
        else if (header && looks_like_data(row) && row->width >= sample->width)
            break;
    }
    return header;
}

static bool is_title(const RowFacts *row, size_t width) {
    bool is_lone_text = row->filled == 1 && !row->numbers && !row->starts_empty;
    return row->is_comment || (is_lone_text && (row->cells < width || width > 2));
}

/* Years may head columns, if the row below has more numbers. */
static bool is_labels(const Sample *sample, const RowFacts *row) {
    bool has_next = row + 1 < sample->rows + sample->count;
    if (row->numbers)
        return row->numbers == row->years && has_next && row[1].numbers > row->numbers && !row[1].years;
    return row->has_label;
}

static bool is_set_apart_from_labels(const Sample *sample, const RowFacts *row) {
    return row + 1 < sample->rows + sample->count && row[1].line > row->line + 1 && !row[1].numbers &&
           row[1].has_label;
}

/* The first row of labels as wide as the data; or a later one, where an empty line sets the first apart. */
static const RowFacts *guess_header(const Sample *sample) {
    const RowFacts *header = NULL;
    for (const RowFacts *row = sample->rows; row < sample->rows + sample->count; row++) {
        if (is_title(row, sample->width) || row->width + 1 < sample->width) continue;
        if (is_labels(sample, row)) {
            if (!header || row->line > header->line + 1 || row->filled > header->filled) header = row;
        } else if (header || (row->width >= sample->width && !is_set_apart_from_labels(sample, row))) {
            break;
        }
    }
    return header;
}

/* One label right above rows such as 1,5: the commas may be decimal, so two cells are one too many. */
static bool may_be_one_column(const Sample *sample, const RowFacts *first_data) {
    if (sample->separator != ',' || sample->width != 2 || first_data == sample->rows) return false;
    if (first_data[-1].cells != 1 || first_data[-1].is_comment) return false;
    for (const RowFacts *row = first_data; row < sample->rows + sample->count; row++)
        if (row->has_point || row->numbers != row->width) return false;
    return true;
}

TableLayout table_find_layout(Slice text, const char *name, size_t column, bool may_split_at_blanks) {
    Sample sample;
    choose_separator(&sample, text, name, column, may_split_at_blanks);
    TableLayout layout = {.separator = sample.separator, .width = sample.width, .widest = sample.cells};
    const RowFacts *header = sample.holds_name ? find_named_header(&sample) : guess_header(&sample);
    if (header) {
        layout.header_line = header->line;
        layout.data_line = header->line + 1;
    } else {
        const RowFacts *row = sample.rows;
        for (; row < sample.rows + sample.count && is_title(row, sample.width); row++)
            layout.data_line = row->line + 1;
        if (column == 1 && may_be_one_column(&sample, row)) layout.widest = 1;
    }
    return layout;
}
