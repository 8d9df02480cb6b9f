/* Scoring rows with a model. */
#ifndef PHI_PREDICT_PREDICT_H
#define PHI_PREDICT_PREDICT_H

#include "core/data.h"
#include "core/model.h"

/* Make the model the context's loaded one, unless it is already. */
phi_status phi_load_model(phi_context *context, const phi_model *model);

/* On kernel values against `columns` training rows, a kernel model is linear. This gives its host
 * coefficients, (columns + 1) x outputs, with zeros for the rows that it dropped. */
phi_status phi_spread_over_columns(phi_arena *arena, const phi_model *model, int64_t columns,
                                   phi_array *spread);

/* out (count x outputs, column-major) = the scores of raw rows under the loaded model. */
phi_status phi_model_scores(phi_context *context, const phi_model *model, phi_rows rows,
                            phi_array out);

/* How a classifier's scores become labels and probabilities. With offsets, f_k is first replaced
 * by slope f_k + offsets[k]. The pointers are to the backend's memory. */
typedef struct phi_link {
    phi_loss_shape loss;
    double slope;
    const double *classes, *offsets;
} phi_link;

/* A GPU's copy, in `arena`, of the classes followed by the offsets. The CPU needs none. */
phi_status phi_upload_link(phi_context *context, const phi_model *model, phi_arena *arena,
                           const double **copy);
/* @param copy  What phi_upload_link gave. */
phi_link phi_link_of(const phi_model *model, const double *copy);

/* out = the labels, the probabilities, or the replaced scores.
 * @param linked  Room like `scores`, or `scores` itself. Only a link with offsets uses it. */
phi_status phi_apply_link(phi_context *context, const phi_link *link, phi_output output,
                          phi_array scores, phi_array linked, phi_array out);

/* How many rows to work on at a time, if each takes `width` numbers. */
int64_t phi_block_rows(const phi_context *context, int64_t width);

static inline int64_t phi_rows_to_score(const phi_context *context, const phi_model *model)
{
    return phi_block_rows(context, model->outputs);
}

/* The figures of phi_evaluation that cost more than the risk, the error and the rmse. */
enum {
    PHI_WANT_BALANCED_ERROR = 1, /* and predicted_classes */
    PHI_WANT_LOG_LOSS = 2,
    PHI_WANT_AUC = 4,
    PHI_WANT_R2 = 8,
    PHI_WANT_ALL = 15
};

/* Figures over the data of all ranks, under its own weights or `row_weights`. Rows of weight 0 are
 * not scored.
 * @param risks  Host: one for each output. Of a joint loss each is the whole risk.
 * @param r2s    Likewise, and NaN for a constant target; or NULL. */
phi_status phi_evaluate_figures(const phi_model *model, phi_data *data, const phi_loss_shape *loss,
                                const double *row_weights, unsigned wanted, double *risks,
                                double *r2s, phi_evaluation *evaluation);

static inline phi_status phi_evaluate(const phi_model *model, phi_data *data,
                                      const phi_loss_shape *loss, const double *row_weights,
                                      double *risks, phi_evaluation *evaluation)
{
    return phi_evaluate_figures(model, data, loss, row_weights, 0, risks, NULL, evaluation);
}

/* The same from scores in hand, for some of this rank's rows of `data`, or none. The model gives
 * only the classes and the link. Scores, targets and weights (NULL for ones) are in the backend's
 * memory, and column-major. */
phi_status phi_evaluate_scores(const phi_model *model, phi_data *data, const phi_loss_shape *loss,
                               phi_array scores, phi_array targets, const double *weights,
                               unsigned wanted, double *risks, double *r2s,
                               phi_evaluation *evaluation);

/* The same for the best constants, under the data's own weights. */
phi_status phi_evaluate_baseline(const phi_model *model, phi_data *data, const phi_loss_shape *loss,
                                 phi_evaluation *evaluation);

/* An evaluation in which no figure applies. */
phi_evaluation phi_blank_evaluation(void);

/* Write the scores, before any link, of the rows whose weight is above 0.
 * @param scores  In the backend's memory: a row for each such row of this rank, in order. */
phi_status phi_held_out_scores(const phi_model *model, phi_data *data, const double *row_weights,
                               phi_array scores);

#endif
