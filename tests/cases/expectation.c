#include "tests/cases/expectation.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *skip_padding(const char *text) {
    return text + strspn(text, " \n\"");
}

static int nesting_step(char c) {
    return (c == '[' || c == '{') - (c == ']' || c == '}');
}

/* The value of one of the object's own members, or NULL. */
static const char *find_member(const char *json, const char *name, size_t length) {
    for (int depth = 0; *json; depth += nesting_step(*json++))
        if (depth == 1 && *json == '"' && strncmp(json + 1, name, length) == 0 &&
            strncmp(json + 1 + length, "\":", 2) == 0)
            return json + length + 3;
    return NULL;
}

/* A long double holds every 64-bit integer. */
static bool numbers_agree(long double got, long double wanted, long double tolerance) {
    if (isnan(got) || isnan(wanted)) return isnan(got) && isnan(wanted);
    if (tolerance == 0 || isinf(wanted)) return got == wanted && !signbit(got) == !signbit(wanted);
    return fabsl(got - wanted) <= tolerance * fmaxl(1, fabsl(wanted));
}

bool meets_expectation(const char *json, const char *expectation) {
    const char *got = find_member(json, expectation, strcspn(expectation, " ="));
    const char *wanted = strchr(expectation, '='), *within = strstr(expectation, " within ");
    if (!got || !wanted) return false;
    const char *end = within ? within : wanted + strlen(wanted);
    long double tolerance = within ? strtold(within + strlen(" within "), NULL) : 0;
    int depth = 0;
    for (wanted++; got = skip_padding(got), (wanted = skip_padding(wanted)) < end;) {
        char *after_got, *after_wanted;
        long double got_number = strtold(got, &after_got), wanted_number = strtold(wanted, &after_wanted);
        if (after_got != got && after_wanted != wanted) {
            if (!numbers_agree(got_number, wanted_number, tolerance)) return false;
            got = after_got;
            wanted = after_wanted;
        } else {
            if (*got != *wanted++) return false;
            depth += nesting_step(*got++);
        }
    }
    return depth == 0 && (*got == ',' || *got == '}');
}
