/* What the program can do: a function for each command. */
#ifndef RDSL_CLI_COMMANDS_H
#define RDSL_CLI_COMMANDS_H

#include "compiler/cli/job.h"

/* The whole program, but for its signals; gives the exit status. `argv` ends in NULL. */
int run_command_line(int argc, char **argv);

bool command_compile(const Options *options, Problem *problem);

/* These print their results on standard output. */
bool command_run(Job *job);
bool command_bench(Job *job);
bool command_tune(Job *job);

/* The C header for a module. `stem` starts each name that it declares. */
void c_header_write(FILE *stream, const char *stem, const char *module_text, const rdsl_module_info *module);

#define C_HEADER_FIRST_LINE "/* Written by rdslc. Change the source, not this file. */\n"

#endif
