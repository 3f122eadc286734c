#define _GNU_SOURCE
#include "tests/support/command.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/cli/commands.h"

/* The streams are swapped, not their descriptors, so that a sanitizer's report is still seen. */
static CommandOutcome run_captured(int argc, char **argv) {
    CommandOutcome outcome;
    size_t output_length, errors_length;
    FILE *real_output = stdout, *real_errors = stderr;
    stdout = open_memstream(&outcome.output, &output_length);
    stderr = open_memstream(&outcome.errors, &errors_length);
    outcome.status = run_command_line(argc, argv);
    fclose(stdout);
    fclose(stderr);
    stdout = real_output;
    stderr = real_errors;
    return outcome;
}

CommandOutcome run_rdslc(const char *format, ...) {
    char *line, *rest;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&line, format, arguments) < 0) abort();
    va_end(arguments);

    char **argv = calloc(strlen(line) + 2, sizeof *argv);
    int argc = 0;
    argv[argc++] = "rdslc";
    for (char *word = strtok_r(line, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        argv[argc++] = word;
    setenv("NO_COLOR", "1", 1);
    CommandOutcome outcome = run_captured(argc, argv);
    free(argv);
    free(line);
    return outcome;
}

void command_outcome_free(CommandOutcome *outcome) {
    free(outcome->output);
    free(outcome->errors);
}
