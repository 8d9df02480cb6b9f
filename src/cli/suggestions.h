/* The command's flags for the options that the library suggests with an error. */
#ifndef CLI_SUGGESTIONS_H
#define CLI_SUGGESTIONS_H

#include "flags.h"

/* Only flags of this subcommand are suggested. `arguments` must outlive the run. */
void cli_suggest_from(const cli_command *command, const cli_arguments *arguments);
/* While test rows are read, a flag such as --test-target stands for --target, if it was given. */
void cli_suggest_test_flags(bool testing);

/* "; see --landmarks or --memory" for the library's last error, or "". */
const char *cli_suggestions(void);

/* The same for a list of options, in which PHI_OPTION_NONE is passed over. */
const char *cli_see_flags(const phi_option *options, int option_count);

#endif
