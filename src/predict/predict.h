/* Scoring rows with a model. */
#ifndef PHI_SOLVERS_PREDICT_H
#define PHI_SOLVERS_PREDICT_H

#include "core/data.h"
#include "core/model.h"

/* Make the model the context's loaded one, unless it is already. */
phi_status phi_load_model(phi_context *context, const phi_model *model);

/* out (count x outputs, column-major) = the scores of raw rows under the loaded model. */
phi_status phi_model_scores(phi_context *context, const phi_model *model, phi_rows rows,
                            phi_array out);

/* How many rows to score at a time. */
int64_t phi_rows_to_score(const phi_context *context, const phi_model *model);

/* Weighted means over the data of all ranks, under its own weights or `row_weights`.
 * @param risks  Host: one for each output. */
phi_status phi_evaluate(const phi_model *model, phi_data *data, const phi_loss_shape *loss,
                        const double *row_weights, double *risks, phi_evaluation *evaluation);

#endif
