/* Runs rdslc inside the test's own process, where CUDA starts only once. */
#ifndef TESTS_SUPPORT_COMMAND_H
#define TESTS_SUPPORT_COMMAND_H

typedef struct CommandOutcome {
    int status;
    char *output, *errors;
} CommandOutcome;

/* The formatted text is split at spaces into the command's arguments. */
CommandOutcome run_rdslc(const char *format, ...) __attribute__((format(printf, 1, 2)));
void command_outcome_free(CommandOutcome *outcome);

#endif
