/* The candidates that a fit scored: as a table, as JSON and as a figure. */
#ifndef CLI_CURVE_H
#define CLI_CURVE_H

#include "candidates.h"
#include "flags.h"

/* Each of these three does nothing for a model without a curve. */
void cli_print_choice(const cli_summary *summary); /* the winner's score */
void cli_print_curve(const cli_summary *summary);
void cli_json_set_curve(json_t *object, const cli_summary *summary, int64_t output);
/* The winner's `loo`, `gcv` or `cv`; with PHI_EACH_OUTPUT, their means over the outputs. */
void cli_json_set_choice(json_t *object, const cli_summary *summary, int64_t output);

/* Point out classes that were not scored, and a winner at the end of one of the user's lists. */
void cli_remark_on_choice(const cli_arguments *arguments, const cli_summary *summary,
                          const phi_fit_options *options);

/* The coefficients that are not always 0, at each candidate value of l1. */
typedef struct cli_path {
    int64_t count; /* values of l1; 0 for no path */
    double *l1;
    int64_t terms;
    int64_t *places; /* of each term among the model's outputs x columns */
    double *values;  /* terms x count */
} cli_path;

/* Refit on all rows at each l1 of the model's curve, if l1 varies there. Every rank calls it. */
cli_status cli_fit_path(const cli_arguments *arguments, phi_data *data,
                        const phi_fit_options *options, const cli_summary *summary, cli_path *path);

/* @param path  Or NULL. */
cli_status cli_plot_curve(const cli_summary *summary, const cli_path *path, const char *file);

#endif
