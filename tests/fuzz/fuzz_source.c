/* Any bytes compile, or give errors that are the user's and not the compiler's own. */
#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/rdslc.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

typedef struct Piece {
    size_t begin, end;
} Piece;

static bool is_in_piece(uint8_t byte, bool is_line) {
    return is_line ? byte != '\n' : isalnum(byte) || byte == '_';
}

static Piece pick_piece(const uint8_t *data, size_t size, bool is_line, unsigned *seed) {
    size_t at = (size_t)rand_r(seed) % size;
    while (at < size && !is_in_piece(data[at], is_line)) at++;
    Piece piece = {at, at};
    while (piece.begin > 0 && is_in_piece(data[piece.begin - 1], is_line)) piece.begin--;
    while (piece.end < size && is_in_piece(data[piece.end], is_line)) piece.end++;
    return piece;
}

/* Changed bytes seldom get past the parser, so most changes put one word in another's place, or copy a line.
 */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    int choice = rand_r(&seed) % 4;
    if (!size || !choice) return LLVMFuzzerMutate(data, size, room);
    bool is_line = choice == 1;
    Piece from = pick_piece(data, size, is_line, &seed), to = pick_piece(data, size, is_line, &seed);
    if (is_line) to.end = to.begin;
    uint8_t copy[256];
    size_t length = from.end - from.begin, new_size = size + length - (to.end - to.begin);
    if (length > sizeof copy || new_size > room) return size;
    memcpy(copy, data + from.begin, length);
    memmove(data + to.begin + length, data + to.end, size - to.end);
    memcpy(data + to.begin, copy, length);
    return new_size;
}

static void compile(const char *source, size_t length, rdslc_emit emit) {
    rdslc_options options = {.size = sizeof options, .emit = emit, .for_checking = length % 4 == 0};
    rdslc_result *result = NULL;
    rdslc_status status = rdslc_compile(source, length, &options, &result);
    if (!result || (status == RDSLC_OK) != (rdslc_result_output(result) != NULL)) abort();
    for (size_t i = 0; i < rdslc_result_diagnostic_count(result); i++)
        if (!strncmp(rdslc_result_diagnostic(result, i)->message, "internal error", strlen("internal error")))
            abort();
    rdslc_result_free(result);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    compile((const char *)data, size, RDSLC_EMIT_PTX);
    if (size % 8 < 2) compile((const char *)data, size, size % 8 ? RDSLC_EMIT_IR : RDSLC_EMIT_AST);
    return 0;
}
