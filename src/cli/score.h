/* A model scored on a data file: for `risk`, and for `fit --test`. */
#ifndef CLI_SCORE_H
#define CLI_SCORE_H

#include "input.h"
#include "json.h"

typedef struct cli_score {
    int64_t rows;                     /* of all the ranks; 0 until scored */
    phi_evaluation figures, baseline; /* of the model, and of the best constant */
} cli_score;

/* Test rows need not have the training rows' column of weights. */
void cli_drop_absent_weights(const char *path, phi_reader_options *reading,
                             const cli_arguments *arguments);
/* Nor their column of folds. It is still named if it has a number, as without headings the others
 * are found by counting. */
void cli_drop_absent_folds(const char *path, phi_reader_options *reading);
/* @param reading  Names the model.
 * @param loss     NULL for the model's own. */
cli_status cli_score_file(phi_context *context, const char *path, const phi_reader_options *reading,
                          const phi_risk_options *loss, cli_arguments *arguments, cli_score *score);
/* The same for rows that are bound already. */
phi_status cli_score_rows(const phi_model *model, const cli_input *input,
                          const phi_risk_options *loss, cli_score *score);
/* phi_model_baseline, with the rows weighted by the class weights in `options` too. */
cli_status cli_weighted_baseline(const phi_model *model, const cli_input *input,
                                 const phi_fit_options *options, phi_evaluation *baseline);

/* A line of the figures that are known, but for risk, rmse and `except`. `constant` may be NULL. */
void cli_print_figures(const phi_evaluation *figures, const phi_evaluation *constant,
                       phi_criterion except);
/* A summary's lines on the model, and on the best constant. */
void cli_print_score(const char *name, phi_loss loss, const cli_score *score);
/* Point out a classifier that gives all the rows of `what` one class, although they have several.
 */
void cli_remark_on_one_class(const cli_arguments *arguments, const cli_score *score,
                             const char *what);
void cli_json_set_figures(json_t *object, const phi_evaluation *figures);
void cli_json_set_score(json_t *object, const cli_score *score);

#endif
