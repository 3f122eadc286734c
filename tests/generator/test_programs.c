/* The compiler against a reference, on generated programs.
 *
 *     test_programs FIRST COUNT [VARIANTS]   tries the programs of these seeds under 1 to 3 sets of settings,
 *                                            and shrinks and saves those that fail
 *     test_programs SEED                     saves that program without running it, as for one that crashes
 */
#include "tests/generator/trial.h"
#include "tests/support/suite.h"

#include <stdlib.h>

static bool shrinking, only_saving;
static int variant_count = VARIANT_COUNT;

START_TEST(agrees_with_the_reference) {
    Program *program = program_from_seed((uint64_t)_i);
    Variant variants[VARIANT_COUNT];
    choose_variants(program, (uint64_t)_i, variants);
    Failure failure = {0};
    if (!only_saving) failure = try_program(program, variants, variant_count);
    for (int i = 0; only_saving && i < VARIANT_COUNT; i++) save_program(program, &variants[i], stdout);
    if (failure.kind[0]) {
        if (shrinking) failure = shrink_program(program, variants, failure);
        printf("\nSeed %d: %s: %s\n", _i, failure.kind, failure.message);
        if (failure.variant > 0)
            printf("The first variant had %s%s%s\n", variants[0].arch, variants[0].compiling,
                   variants[0].launching);
        save_program(program, &variants[failure.variant], stdout);
    }
    fflush(stdout);
    free_program(program);
    ck_assert_msg(!failure.kind[0], "seed %d: %s", _i, failure.kind);
}
END_TEST

int main(int argc, char **argv) {
    long first = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    long usual = testing_on_gpu() ? 20 : testing_under_asan() ? 80 : 300;
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : argc > 1 ? 1 : usual;
    long variants = argc > 3 ? strtol(argv[3], NULL, 10) : VARIANT_COUNT;
    if (argc > 4 || first < 0 || count < 1 || count > INT32_MAX - first || variants < 1 ||
        variants > VARIANT_COUNT) {
        fprintf(stderr, "usage: %s [FIRST [COUNT [VARIANTS]]]\n", argv[0]);
        return 2;
    }
    only_saving = argc == 2;
    shrinking = argc > 2;
    variant_count = (int)variants;
    Suite *suite = suite_create("generated programs");
    TCase *tests = add_case(suite, "seeds");
    for (int seed = (int)first; seed < first + count; seed++)
        if (in_own_shard((size_t)seed)) tcase_add_loop_test(tests, agrees_with_the_reference, seed, seed + 1);
    return run_suite(suite);
}
