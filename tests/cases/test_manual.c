/* The examples in the manual are cases, and the manual names every built-in and every setting. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compiler/rdslc.h"
#include "intrinsics/table.h"
#include "tests/cases/directives.h"
#include "tests/cases/runner.h"
#include "tests/support/suite.h"

static const char *const pages[] = {"man/rdsl.5", "man/rdsl-intrinsics.7"};

static void run_example(const char *text, size_t length) {
    char path[] = "/tmp/rdsl-example-XXXXXX", message[2000] = "";
    FILE *stream = fdopen(mkstemp(path), "w");
    ck_assert(stream && fwrite(text, 1, length, stream) == length && fclose(stream) == 0);
    char *failure = case_failure(path);
    unlink(path);
    if (failure) snprintf(message, sizeof message, "%.*s%s", (int)length, text, failure);
    free(failure);
    ck_assert_msg(!*message, "%s", message);
}

START_TEST(examples_give_their_results) {
    CaseFile page = case_file_read(pages[_i]);
    unsigned count = 0;
    for (const char *at = page.source; (at = strstr(at, "\n.Bd -literal"));) {
        const char *text = strchr(at + 1, '\n') + 1, *expectation = strstr(text, "// expect:");
        at = strstr(text, "\n.Ed");
        if (!expectation || expectation > at) continue;
        run_example(text, (size_t)(at + 1 - text));
        count++;
    }
    case_file_free(&page);
    ck_assert_uint_ge(count, 3);
}
END_TEST

START_TEST(every_function_and_reducer_has_an_entry) {
    CaseFile page = case_file_read(pages[1]);
    char entry[100];
    for (const Intrinsic *intrinsic = intrinsics; intrinsic->name; intrinsic++) {
        char *end = entry + snprintf(entry, sizeof entry, ".It Fn %s%s", intrinsic->name,
                                     *intrinsic->parameters ? " " : "");
        for (const char *at = intrinsic->parameters; *at; at++)
            if (*at != ',') *end++ = *at;
        memcpy(end, "\n", sizeof "\n");
        ck_assert_msg(!strstr(page.source, entry) == (intrinsic->reach == REACH_PRELUDE), "%s", entry);
    }
    for (const BuiltinReducer *reducer = builtin_reducers; reducer->name; reducer++) {
        snprintf(entry, sizeof entry, ".It Ic %s\n", reducer->name);
        ck_assert_msg(strstr(page.source, entry), "%s", entry);
    }
    case_file_free(&page);
}
END_TEST

START_TEST(every_setting_is_described) {
    CaseFile page = case_file_read(pages[0]);
    const char *section = strstr(page.source, ".Sh SETTINGS");
    const rdslc_setting *setting = NULL;
    for (size_t i = 0; (setting = rdslc_setting_at(i)); i++) {
        const char *entry = strstr(section, setting->key);
        ck_assert_msg(entry, "%s", setting->key);
        for (const char *const *choice = setting->choices; choice && *choice; choice++)
            ck_assert_msg(strstr(section, *choice), "%s=%s", setting->key, *choice);
    }
    case_file_free(&page);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("manual");
    TCase *tests = add_case(suite, "pages");
    tcase_add_loop_test(tests, examples_give_their_results, 0, sizeof pages / sizeof *pages);
    tcase_add_test(tests, every_function_and_reducer_has_an_entry);
    tcase_add_test(tests, every_setting_is_described);
    return run_suite(suite);
}
