#ifndef PHI_THEORY_LINEAR_SCORES_H
#define PHI_THEORY_LINEAR_SCORES_H

#include "core/error.h"

/* The scores of x, on the host, under one row of coefficients with the intercept last. */
static inline phi_status phi_linear_scores(phi_context *context, const phi_matrix *x,
                                           const double *coefficients, const phi_buffer *scores)
{
    const phi_matrix row = phi_dense_f64(coefficients, 1, x->columns + 1);
    phi_model *model = NULL;
    PHI_TRY(phi_model_create_linear(PHI_LOSS_SQUARE, PHI_DEFAULT, &row, NULL, &model));
    const phi_status status = phi_predict(context, model, x, PHI_OUTPUT_SCORES, scores);
    phi_model_free(model);
    return status;
}

#endif
