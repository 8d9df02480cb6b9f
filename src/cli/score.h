/* A model scored on a data file: for `risk`, and for `fit --test`. */
#ifndef CLI_SCORE_H
#define CLI_SCORE_H

#include "input.h"
#include "json.h"

typedef struct cli_score {
    int64_t rows; /* of all the ranks; 0 until scored */
    phi_evaluation figures;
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
void cli_json_set_figures(json_t *object, const phi_evaluation *figures);
void cli_json_set_score(json_t *object, const cli_score *score);

#endif
