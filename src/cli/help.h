/* --help, made from the subcommands' own tables. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "flags.h"

void cli_print_overview(const cli_command *const *commands, int count);
void cli_print_help(const cli_command *command);

#endif
