/* The moments of rows that come only once. They are kept on the host, so that accumulators of
 * different devices can be merged. */
#ifndef PHI_CORE_ACCUMULATOR_H
#define PHI_CORE_ACCUMULATOR_H

#include "core/data.h"

struct phi_accumulator {
    phi_context *context;
    int64_t columns, targets, rows;
    phi_type type;       /* float32 if any batch was */
    phi_moments moments; /* of the columns, then the targets */
    double *covariance;  /* (columns + targets) x columns, column-major, about the means */
    double *moves;       /* room for how far the means move in a merge */
    phi_data batch;      /* the last one's handle, for its allocations */
    phi_arena arena;
};

/* Add the accumulator's `batch`, given its covariance, or NULL if it has no weight. */
void phi_accumulator_take_batch(phi_accumulator *self, const double *covariance);

#endif
