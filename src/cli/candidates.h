/* The candidates that a fit scored, sorted and sliced for the tables and the figure. */
#ifndef CLI_CANDIDATES_H
#define CLI_CANDIDATES_H

#include "summary.h"

/* What a search may vary. Gamma needs a kernel and l1 a linear model, so at most one of them does.
 */
typedef enum cli_parameter { CLI_MU, CLI_L1, CLI_GAMMA } cli_parameter;

/* One output's candidates, by gamma or l1 and then by mu. */
typedef struct cli_candidates {
    phi_curve_point *points;
    int64_t count;
    phi_curve_point chosen;
    cli_parameter outer; /* CLI_GAMMA or CLI_L1 if that varies, and otherwise CLI_MU */
} cli_candidates;

/* The model must have a curve. */
cli_candidates cli_candidates_of(const cli_summary *summary, int64_t output);
/* Whether one curve serves every output, as it does for classes. */
bool cli_curve_is_shared(const cli_summary *summary);

double cli_parameter_of(const phi_curve_point *point, cli_parameter parameter);
bool cli_is_chosen(const cli_candidates *all, const phi_curve_point *point);

/* The best candidate at each value of the outer parameter. */
cli_candidates cli_best_across(const cli_candidates *all);
/* The candidates with the same gamma and l1 as `point`. */
cli_candidates cli_along_mu(cli_candidates all, const phi_curve_point *point);
/* Whether the same several values of mu were tried at each of several values of gamma or l1. */
bool cli_is_grid(const cli_candidates *all);

/* "held-out error" */
const char *cli_criterion_text(phi_criterion criterion);
/* A score as people quote it: AUC and R^2 in place of their distances from 1. */
double cli_quoted_score(phi_criterion criterion, double score);
const char *cli_score_text(phi_criterion criterion, double score);

#endif
