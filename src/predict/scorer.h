/* Passes over the rows that carry weight, with a model's scores for them. */
#ifndef PHI_PREDICT_SCORER_H
#define PHI_PREDICT_SCORER_H

#include "predict/predict.h"

/* Some of this rank's rows. The arrays are in the backend's memory. */
typedef struct phi_scored_block {
    int64_t count;
    int64_t first; /* how many rows the pass gave before these */
    phi_array scores, targets;
    const double *weights; /* NULL for ones */
} phi_scored_block;

typedef phi_status phi_block_visitor(void *state, const phi_scored_block *block);

typedef struct phi_scorer {
    const phi_model *model;
    phi_link link;
    phi_data *data;
    const double *row_weights;
    int64_t block_rows;
    bool keeps;   /* the arrays below have room for all the rows, and not for one block */
    int64_t kept; /* the rows in them after the first pass; until then -1 */
    phi_array scores, targets, weights, list;
} phi_scorer;

/* Memory comes from the context's scratch arena.
 * @param model        NULL for targets and weights alone.
 * @param row_weights  In place of the data's own; or NULL.
 * @param repeats      More passes will follow the first, so keep its blocks if there is room. */
phi_status phi_scorer_open(phi_scorer *scorer, const phi_model *model, phi_data *data,
                           const double *row_weights, bool repeats);

/* A scorer whose passes give these arrays. */
phi_status phi_scorer_of(phi_scorer *scorer, const phi_model *model, phi_data *data,
                         phi_array scores, phi_array targets, const double *weights);

/* Visit blocks of at least one row and at most block_rows. It exchanges nothing between ranks. */
phi_status phi_scorer_pass(phi_scorer *scorer, phi_block_visitor *visit, void *state);

/* Room for a block of a classifier's rows on the host. */
typedef struct phi_host_block {
    double *labels, *weights, *values;
    phi_array linked, output; /* in the backend's memory, on the way to `values` */
} phi_host_block;

phi_status phi_host_block_open(const phi_scorer *scorer, phi_host_block *host);
phi_status phi_fetch_labels(const phi_scorer *scorer, const phi_scored_block *block,
                            const phi_host_block *host);
/* Into host->values, column-major: PHI_OUTPUT_LABELS, _PROBABILITIES, or _SCORES after the link. */
phi_status phi_fetch_output(const phi_scorer *scorer, const phi_scored_block *block,
                            phi_output output, const phi_host_block *host);

/* The area under the ROC curve over all ranks, as phi_evaluation defines it. */
phi_status phi_area_under_curve(phi_scorer *scorer, const phi_host_block *host, double *auc);

#endif
