/* What a model is and how its fit ended, as text and as JSON: shared by `fit` and `show`. */
#ifndef CLI_SUMMARY_H
#define CLI_SUMMARY_H

#include "json.h"
#include "status.h"

typedef struct cli_summary {
    const phi_model *model;
    phi_model_info info;
    phi_report *reports;            /* of each output */
    phi_report whole;               /* sums and the worst gap; mu is NaN where the outputs differ */
    const phi_evaluation *baseline; /* the best constant's figures on the training rows; or NULL */
    bool class_weighted; /* whether those, and the held-out scores, count class weights */
} cli_summary;

cli_summary cli_summarise(const phi_model *model);
/* Set the L2 penalty to the model's own, which may differ between its outputs. */
void cli_use_model_mu(const cli_summary *summary, phi_fit_options *options);
/* The word, or the number in full. */
const char *cli_class_name(const phi_model_info *info, int64_t place);
/* The class that an output scores, or its target. */
const char *cli_output_name(const phi_model_info *info, int64_t output);
/* The heading, or "column 7". */
const char *cli_column_name(const phi_model_info *info, int64_t column);
/* What makes coefficients comparable: the column's deviation, or 1 if the model lacks it. */
double cli_column_spread(const phi_model_info *info, int64_t column);

typedef struct cli_ranked {
    int64_t place;
    double size;
} cli_ranked;

/* Equal sizes keep the order of their places. */
void cli_sort_largest_first(cli_ranked *items, int64_t count);

/* The usual form of mu for the model's loss: "alpha" for ridge, and otherwise "C". */
const char *cli_penalty_name(const phi_model_info *info);
double cli_penalty_of(const phi_model_info *info, double mu);

/* "32,561 rows, 123 columns, 2 classes" */
const char *cli_shape_text(const phi_model_info *info);
/* "huber loss (delta 1)" */
const char *cli_loss_text(phi_loss loss, double parameter);
/* "newton: 26 iterations, 80 passes" */
const char *cli_solver_text(const cli_summary *summary);

/* Two lines: the objective, and the gap followed by the verdict. */
void cli_print_gap(const cli_summary *summary, const char *verdict);
void cli_print_model(const cli_summary *summary);     /* the loss, kernel and penalty */
void cli_print_objective(const cli_summary *summary); /* the gap, and how the fit ended */
void cli_print_outputs(const cli_summary *summary);   /* a table, if there are several */
void cli_json_set_summary(json_t *object, const cli_summary *summary);

/* The dual variables, a line for each row, or as .npy. */
cli_status cli_write_duals(const cli_summary *summary, const char *path);

#endif
