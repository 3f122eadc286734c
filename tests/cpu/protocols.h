/* Correct ways for threads to work together, and the pieces that tests leave out of them. */
#ifndef TESTS_CPU_PROTOCOLS_H
#define TESTS_CPU_PROTOCOLS_H

/* Every thread adds 1 to word 1 under the lock in word 0. */
#define LOCKED_ADD(take, give)                                                                               \
    "retry: " take " setp.ne.u32 %p0, %r0, 0; @%p0 bra retry;\n"                                             \
    "ld.global.u32 %r1, [%data+4]; add.u32 %r1, %r1, 1; st.global.u32 [%data+4], %r1;\n" give
#define TAKE "atom.acquire.gpu.global.cas.b32 %r0, [%data], 0, 1;"
#define GIVE "st.release.gpu.global.u32 [%data], 0;"
#define TAKE_RELAXED "atom.global.cas.b32 %r0, [%data], 0, 1;"
#define GIVE_RELAXED "atom.global.exch.b32 %r0, [%data], 0;"

/* Thread g stores g + 1 in word g + 2. The block with the last ticket of word 0 resets it, and
 * adds them all up in word 1. Needs 4 bytes of shared memory. */
#define LAST_BLOCK_SUM(barrier, ticket)                                                                      \
    "add.u32 %r0, %g, 1; st.global.u32 [%own+8], %r0;\n" barrier                                             \
    "setp.eq.u32 %p0, %t, 0; @!%p0 bra wait;" ticket "st.shared.u32 [%smem], %r0;\n"                         \
    "wait: bar.sync 0; ld.shared.u32 %r0, [%smem]; mov.u32 %r1, %nctaid.x; add.u32 %r0, %r0, 1;"             \
    "setp.ne.u32 %p1, %r0, %r1; @%p1 ret; @%p0 st.global.u32 [%data], 0;"                                    \
    "mov.u32 %r2, %ntid.x; mov.u32 %r3, %t; mul.lo.u32 %r1, %r1, %r2;\n"                                     \
    "next: mad.wide.u32 %d0, %r3, 4, %data; ld.global.u32 %r4, [%d0+8]; red.global.add.u32 [%data+4], %r4;"  \
    "add.u32 %r3, %r3, %r2; setp.lt.u32 %p1, %r3, %r1; @%p1 bra next;"
#define TICKET "atom.acq_rel.gpu.global.add.u32 %r0, [%data], 1;"
#define TICKET_RELAXED "atom.global.add.u32 %r0, [%data], 1;"

/* A grid barrier on word 0, whose top bit flips when all blocks have arrived. */
#define GRID_BARRIER(name, arrive, poll)                                                                     \
    "bar.sync 0; setp.ne.u32 %p8, %t, 0; @%p8 bra " name "_end;"                                             \
    "mov.u32 %r8, %nctaid.x; sub.u32 %r8, 0x80000001, %r8; setp.eq.u32 %p8, %b, 0; selp.u32 %r8, %r8, 1, "   \
    "%p8;"                                                                                                   \
    "atom" arrive ".global.add.u32 %r8, [%data], %r8;" name ": ld" poll ".global.u32 %r9, [%data];"          \
    "xor.b32 %r9, %r9, %r8; setp.ge.s32 %p8, %r9, 0; @%p8 bra " name ";" name "_end: bar.sync 0;\n"

/* Ten times, thread g takes word g + 1 from its counterpart in the next block, plus 1. */
#define ROTATE(first_barrier, second_barrier)                                                                \
    "mov.u32 %r0, %ntid.x; mov.u32 %r1, %nctaid.x; mul.lo.u32 %r1, %r1, %r0; add.u32 %r0, %r0, %g;"          \
    "rem.u32 %r0, %r0, %r1; mad.wide.u32 %d0, %r0, 4, %data; mov.u32 %r2, 0;\n"                              \
    "round: ld.global.u32 %r3, [%d0+4];\n" first_barrier                                                     \
    "add.u32 %r3, %r3, 1; st.global.u32 [%own+4], %r3;\n" second_barrier                                     \
    "add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, 10; @%p0 bra round;"
#define GOOD_BARRIER(name) GRID_BARRIER(name, ".release.gpu", ".acquire.gpu")

#endif
