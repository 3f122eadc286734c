#include "runtime/reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/error.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS

typedef struct Piece {
    struct Piece *next;
    max_align_t bytes[];
} Piece;

void rdsl_reader_refuse(LineReader *reader, const char *problem, const char *word) {
    reader->status = rdsl_fail(reader->error, RDSL_INVALID_MODULE, "the module is damaged: line %zu: %s",
                               reader->line, problem);
    if (word) rdsl_explain(reader->error, " '%.80s'", word);
    longjmp(reader->escape, 1);
}

void *rdsl_reader_alloc(LineReader *reader, size_t bytes) {
    Piece *piece = calloc(1, sizeof *piece + bytes);
    if (!piece) {
        reader->status = fail_out_of_memory(reader->error);
        longjmp(reader->escape, 1);
    }
    piece->next = reader->description->pieces;
    reader->description->pieces = piece;
    return piece->bytes;
}

void rdsl_free_description(Description *description) {
    while (description->pieces) {
        Piece *piece = description->pieces;
        description->pieces = piece->next;
        free(piece);
    }
}

void *rdsl_reader_grow(LineReader *reader, const void *items, size_t count, size_t item_size) {
    enum { FIRST_ROOM = 16 };
    if (count == 0) return rdsl_reader_alloc(reader, FIRST_ROOM * item_size);
    bool full = count >= FIRST_ROOM && (count & (count - 1)) == 0;
    if (!full) return (void *)items;
    return memcpy(rdsl_reader_alloc(reader, 2 * count * item_size), items, count * item_size);
}

/* Ends the current word at `end`, and moves on to the next. */
static void cut_at(LineReader *reader, char *end) {
    reader->rest = *end ? end + 1 : end;
    *end = '\0';
}

char *rdsl_reader_word(LineReader *reader) {
    char *word = reader->rest;
    size_t length = strcspn(word, " ");
    if (length == 0) rdsl_reader_refuse(reader, "a word is missing", NULL);
    cut_at(reader, word + length);
    return word;
}

char *rdsl_reader_name(LineReader *reader, const char *others) {
    char *name = rdsl_reader_word(reader);
    bool valid = !strchr(DIGITS, name[0]);
    for (const char *at = name; *at && valid; at++)
        valid = strchr(NAME_CHARACTERS, *at) || strchr(others, *at);
    if (!valid) rdsl_reader_refuse(reader, "expected a name, but found", name);
    return name;
}

static char read_escape(LineReader *reader, const char *escape) {
    char digits[3] = "";
    if (escape[1] == 'x' && escape[2]) memcpy(digits, escape + 2, 2);
    long byte = strspn(digits, DIGITS "abcdefABCDEF") == 2 ? strtol(digits, NULL, 16) : 0;
    if (byte == 0) rdsl_reader_refuse(reader, "a string has a bad escape", NULL);
    return (char)byte;
}

char *rdsl_reader_string(LineReader *reader) {
    char *word = reader->rest;
    char *close = *word == '"' ? strchr(word + 1, '"') : NULL;
    if (!close || (close[1] && close[1] != ' '))
        rdsl_reader_refuse(reader, "expected a string in quotes", NULL);
    cut_at(reader, close + 1);
    char *out = word;
    for (const char *in = word + 1; in < close; in++) {
        char byte = *in;
        if (byte == '\\') {
            byte = read_escape(reader, in);
            in += strlen("xHH");
        }
        *out++ = byte;
    }
    *out = '\0';
    return word;
}

int64_t rdsl_reader_number_in(LineReader *reader, const char *word, int64_t least, int64_t most) {
    char *end;
    errno = 0;
    int64_t number = strtoll(word, &end, 10);
    if (end == word || *end) rdsl_reader_refuse(reader, "expected a number, but found", word);
    if (errno || number < least || number > most)
        rdsl_reader_refuse(reader, "a number is out of range:", word);
    return number;
}

int64_t rdsl_reader_number(LineReader *reader, int64_t least, int64_t most) {
    return rdsl_reader_number_in(reader, rdsl_reader_word(reader), least, most);
}
