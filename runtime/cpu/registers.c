/* Lets virtual registers share storage, so that a warp is quick to start and stays in the cache.
 *
 * A register is temporary if its first mention sets it, and the stretch of code from there to its
 * last mention can be entered only at the top. Any other may be read before it is set; it gets
 * storage of its own, which is poisoned when a warp starts. */
#include <stdlib.h>

#include "runtime/cpu/parser.h"

#define NONE UINT32_MAX

typedef struct Life {
    uint32_t first, last; /* instructions */
    uint32_t mentions;
    bool temporary;
    uint32_t offset;
    uint32_t next; /* among those that end at one instruction, and then among the ended */
} Life;

/* The branches to one instruction, and the registers that end at it. */
typedef struct Point {
    uint32_t first_source, last_source;
    uint32_t next_target; /* the nearest later instruction that a branch goes to */
    uint32_t ending;
} Point;

typedef struct Placer {
    const Symbol *symbols;
    Entry *entry;
    Life *lives;
    Point *points;
    uint32_t ended[2]; /* registers whose storage is free, by width */
} Placer;

static void note_mentions(Placer *placer, uint32_t at) {
    const Instruction *instruction = &placer->entry->code[at];
    for (int i = OPERAND_PLACES - 1; i >= 0; i--) { /* sources come before results */
        if (is_constant(instruction->operands[i])) continue;
        Life *life = &placer->lives[instruction->operands[i] / 2];
        if (life->mentions == 0) {
            bool is_set = i < instruction->results && instruction->guard == GUARD_NONE;
            *life = (Life){.first = at, .temporary = is_set};
        }
        life->last = at;
        life->mentions++;
    }
}

static void note_copy(const Placer *placer, Instruction *load) {
    if (load->kind != KIND_LOAD || load->count > 1) return;
    const Life *life = &placer->lives[load->operands[0] / 2];
    const Instruction *user = &placer->entry->code[life->last];
    load->only_copies =
        life->mentions == 2 && user->kind == KIND_STORE && user->operands[0] == load->operands[0];
}

static void note_branches(Placer *placer) {
    const Entry *entry = placer->entry;
    for (uint32_t at = 0; at < entry->instruction_count; at++)
        placer->points[at] = (Point){.first_source = NONE, .ending = NONE};
    for (uint32_t at = 0; at < entry->instruction_count; at++) {
        if (entry->code[at].kind != KIND_BRANCH) continue;
        Point *target = &placer->points[entry->code[at].target];
        if (target->first_source == NONE) target->first_source = at;
        target->last_source = at;
    }
    for (uint32_t at = entry->instruction_count, next = NONE; at-- > 0;) {
        placer->points[at].next_target = next;
        if (placer->points[at].first_source != NONE) next = at;
    }
}

/* Stretches a life over the loops that begin within it. Giving up on a long one bounds the time. */
static bool close_life(const Point *points, Life *life) {
    enum { MOST_TARGETS = 512 };
    unsigned targets = 0;
    for (uint32_t at = points[life->first].next_target; at <= life->last; at = points[at].next_target) {
        if (points[at].first_source < life->first || ++targets > MOST_TARGETS) return false;
        if (points[at].last_source > life->last) life->last = points[at].last_source;
    }
    return true;
}

static void place_register(Placer *placer, uint32_t index) {
    bool wide = is_wide(placer->symbols[index].type);
    Life *life = &placer->lives[index];
    uint32_t ended = placer->ended[wide];
    if (ended == NONE) {
        life->offset = placer->entry->register_bytes;
        placer->entry->register_bytes += (uint32_t)register_bytes(wide);
    } else {
        life->offset = placer->lives[ended].offset;
        placer->ended[wide] = placer->lives[ended].next;
    }
}

static void place_lasting(Placer *placer, uint32_t symbol_count) {
    for (uint32_t index = 0; index < symbol_count; index++) {
        Life *life = &placer->lives[index];
        life->temporary = life->temporary && index > WIDE_SINK && close_life(placer->points, life);
        life->offset = NONE;
        if (life->temporary) {
            life->next = placer->points[life->last].ending;
            placer->points[life->last].ending = index;
        } else if (life->mentions > 0 || index < SPECIAL_COUNT) {
            place_register(placer, index);
        }
    }
    placer->entry->unset_bytes = placer->entry->register_bytes;
}

/* Storage is freed after the instruction, so that its result does not land on a dying source. */
static void place_operands(Placer *placer, uint32_t at) {
    Instruction *instruction = &placer->entry->code[at];
    for (int i = 0; i < OPERAND_PLACES; i++) {
        Operand *operand = &instruction->operands[i];
        if (is_constant(*operand)) continue;
        if (placer->lives[*operand / 2].offset == NONE) place_register(placer, *operand / 2);
        *operand = placer->lives[*operand / 2].offset;
        if (i > 0 && i != AT_GUARD && *operand == instruction->operands[0]) instruction->in_place = true;
    }
    for (uint32_t index = placer->points[at].ending, next; index != NONE; index = next) {
        uint32_t *ended = &placer->ended[is_wide(placer->symbols[index].type)];
        next = placer->lives[index].next;
        placer->lives[index].next = *ended;
        *ended = index;
    }
}

void cpu_place_registers(Parser *parser) {
    Entry *entry = parser->entries;
    size_t bytes = parser->symbol_count * sizeof(Life) + entry->instruction_count * sizeof(Point);
    Life *lives = parser->scratch = cpu_allocated(parser, calloc(bytes, 1));
    Placer placer = {parser->symbols, entry, lives, (Point *)(lives + parser->symbol_count), {NONE, NONE}};
    for (uint32_t at = 0; at < entry->instruction_count; at++) note_mentions(&placer, at);
    for (uint32_t at = 0; at < entry->instruction_count; at++) note_copy(&placer, &entry->code[at]);
    note_branches(&placer);
    place_lasting(&placer, parser->symbol_count);
    for (uint32_t at = 0; at < entry->instruction_count; at++) place_operands(&placer, at);
}
