/* Takes a line of a module's description apart. Damage or lack of memory jumps to `escape`. */
#ifndef RDSL_RUNTIME_READER_H
#define RDSL_RUNTIME_READER_H

#include <setjmp.h>

#include "runtime/description.h"

typedef struct LineReader {
    char *rest; /* of the line, which is cut into strings where it lies */
    size_t line;
    Description *description;
    rdsl_error *error;
    rdsl_status status;
    jmp_buf escape;
} LineReader;

/* Says what is wrong with the line; `word`, unless NULL, is quoted after it. */
_Noreturn void rdsl_reader_refuse(LineReader *reader, const char *problem, const char *word);

/* Zeroed memory that lives as long as the description. */
void *rdsl_reader_alloc(LineReader *reader, size_t bytes);

/* `items`, or a copy of them, with room for one more. */
void *rdsl_reader_grow(LineReader *reader, const void *items, size_t count, size_t item_size);
#define APPEND(reader, type, items, count)                                                                   \
    ((items) = rdsl_reader_grow(reader, items, count, sizeof(type)), (type *)(items) + (count)++)

char *rdsl_reader_word(LineReader *reader);
/* A word of letters, digits, `_` and the characters in `others`. */
char *rdsl_reader_name(LineReader *reader, const char *others);
char *rdsl_reader_string(LineReader *reader);
int64_t rdsl_reader_number(LineReader *reader, int64_t least, int64_t most);
/* Reads a word that has already been taken as a decimal number. */
int64_t rdsl_reader_number_in(LineReader *reader, const char *word, int64_t least, int64_t most);

#endif
