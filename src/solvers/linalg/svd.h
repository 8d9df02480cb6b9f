/* The singular value decomposition of a matrix with at least as many rows as columns, its numerical
 * rank, and its left null space. While bytes are being counted, these only take their memory. */
#ifndef PHI_SOLVERS_LINALG_SVD_H
#define PHI_SOLVERS_LINALG_SVD_H

#include "core/context.h"

/* a / norms = left diag(values) right, in the scratch arena. */
typedef struct phi_svd {
    phi_array left, values, right;
    double *host_values;
    phi_array norms; /* one for each row; or no array */
    /* After phi_find_rank: */
    double noise;
    int64_t rank; /* the same on every rank */
} phi_svd;

phi_status phi_svd_of(phi_context *context, phi_array a, phi_array norms, phi_svd *svd);

/* Count the values that are above `noise` times the largest, and above `noise` itself. */
phi_status phi_find_rank(phi_context *context, double noise, phi_svd *svd);

/* For a square a with norms: out ((rows - rank) x rows) = independent rows with out a = 0. */
phi_status phi_null_rows(phi_context *context, const phi_svd *svd, phi_array out);

#endif
