/* Vector clocks over a whole grid, as tries whose equal parts are shared.
 * A join costs only as much as the two clocks differ. */
#include <string.h>

#include "runtime/cpu/checker.h"

enum { LEAF_BITS = 5, BRANCH_BITS = 4, LEAF_SIZE = 1 << LEAF_BITS, BRANCH_SIZE = 1 << BRANCH_BITS };

/* A leaf is at level 0. */
struct Clock {
    uint64_t holders;
    union {
        Time times[LEAF_SIZE];
        Clock *children[BRANCH_SIZE];
        Clock *next_spare;
    };
};

unsigned cpu_clock_levels(uint32_t grid_size) {
    unsigned levels = 0;
    for (uint64_t parties = LEAF_SIZE; parties < (uint64_t)grid_size << PARTY_BITS; parties *= BRANCH_SIZE)
        levels++;
    return levels;
}

static unsigned child_index(Party party, unsigned level) {
    return (party >> (LEAF_BITS + (level - 1) * BRANCH_BITS)) % BRANCH_SIZE;
}

static void hold(Clock *clock) {
    if (clock) clock->holders++;
}

static void drop(Checker *checker, Clock *clock, unsigned level) {
    if (!clock || --clock->holders > 0) return;
    for (int i = 0; level > 0 && i < BRANCH_SIZE; i++) drop(checker, clock->children[i], level - 1);
    clock->next_spare = checker->spare_clocks;
    checker->spare_clocks = clock;
}

static void replace(Checker *checker, Clock **held, Clock *clock, unsigned level) {
    Clock *old = *held;
    hold(clock);
    *held = clock;
    drop(checker, old, level);
}

void cpu_clock_set(Checker *checker, Clock **held, Clock *clock) {
    replace(checker, held, clock, checker->clock_levels);
}

/* A node with these contents and no holder yet. */
static Clock *new_node(Machine *machine, const Clock *contents, unsigned level) {
    Checker *checker = machine->checker;
    Clock *node = checker->spare_clocks;
    if (node)
        checker->spare_clocks = node->next_spare;
    else
        node = cpu_reserve(machine, &checker->launch_arena, sizeof *node);
    *node = *contents;
    node->holders = 0;
    for (int i = 0; level > 0 && i < BRANCH_SIZE; i++) hold(node->children[i]);
    return node;
}

/* One of the two if it knows all that the other does, and otherwise a new node. Equal ones give the
 * same of them in either order, so that they come to be shared. */
static Clock *joined(Machine *machine, Clock *a, Clock *b, unsigned level) {
    if (!a || !b || a == b) return a ? a : b;
    Clock both;
    if (level == 0)
        for (int i = 0; i < LEAF_SIZE; i++)
            both.times[i] = a->times[i] > b->times[i] ? a->times[i] : b->times[i];
    else
        for (int i = 0; i < BRANCH_SIZE; i++)
            both.children[i] = a->children[i] == b->children[i]
                                   ? a->children[i]
                                   : joined(machine, a->children[i], b->children[i], level - 1);
    bool is_a = memcmp(both.times, a->times, sizeof both.times) == 0;
    bool is_b = memcmp(both.times, b->times, sizeof both.times) == 0;
    if (is_a && is_b) return (uintptr_t)a < (uintptr_t)b ? a : b;
    return is_a ? a : is_b ? b : new_node(machine, &both, level);
}

_Static_assert(sizeof(Time[LEAF_SIZE]) == sizeof(Clock *[BRANCH_SIZE]), "nodes are compared by their times");

void cpu_clock_join(Machine *machine, Clock **held, Clock *other) {
    cpu_clock_set(machine->checker, held, joined(machine, *held, other, machine->checker->clock_levels));
}

void cpu_clock_raise(Machine *machine, Clock **held, Party party, Time time) {
    if (cpu_clock_time(machine->checker, *held, party) >= time) return;
    for (unsigned level = machine->checker->clock_levels;; level--) {
        static const Clock empty;
        Clock *node = *held;
        if (!node || node->holders > 1) {
            node = new_node(machine, node ? node : &empty, level);
            replace(machine->checker, held, node, level);
        }
        if (level == 0) {
            node->times[party % LEAF_SIZE] = time;
            return;
        }
        held = &node->children[child_index(party, level)];
    }
}

Time cpu_clock_time(const Checker *checker, const Clock *clock, Party party) {
    for (unsigned level = checker->clock_levels; clock && level > 0; level--)
        clock = clock->children[child_index(party, level)];
    return clock ? clock->times[party % LEAF_SIZE] : 0;
}
