/* The candidates that a fit scored: as a table, as JSON and as a figure. */
#ifndef CLI_CURVE_H
#define CLI_CURVE_H

#include "flags.h"
#include "summary.h"

/* Whether one curve serves every output, as it does for classes. */
bool cli_curve_is_shared(const cli_summary *summary);

/* Each of these three does nothing for a model without a curve. */
void cli_print_choice(const cli_summary *summary); /* a line on the winner's score */
void cli_print_curve(const cli_summary *summary);
void cli_json_set_curve(json_t *object, const cli_summary *summary, int64_t output);
/* The winner's `loo`, `gcv` or `cv`; with PHI_EACH_OUTPUT, their means over the outputs. */
void cli_json_set_choice(json_t *object, const cli_summary *summary, int64_t output);

/* Point out classes that were not scored, and a winner at the end of the user's list. */
void cli_remark_on_choice(const cli_arguments *arguments, const cli_summary *summary, bool listed);

cli_status cli_plot_curve(const cli_summary *summary, const char *path);

#endif
