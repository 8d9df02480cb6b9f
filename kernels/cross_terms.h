/* Kernel values from norms and cross terms. Norms are squared, except for an L1 distance:
 *
 *     |a - b|^2 = |a|^2 + |b|^2 + c,  c = -2 a.b
 *     |a - b|_1 = |a|_1 + |b|_1 + c,  c = -2 sum min(|a_j|, |b_j|), where the signs agree
 *     a.b = c
 *
 * Only columns that both rows store contribute to the cross term c. */
#ifndef PHI_KERNELS_CROSS_TERMS_H
#define PHI_KERNELS_CROSS_TERMS_H

#include "kernels/kernel_tiles.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- kernel_distances.cu */

/* An estimate of the rows' mean that resists an outlier. Their shift and scale are ignored. */
phi_status gpu_find_centre(phi_backend *backend, const phi_rows *rows, double *centre);

typedef struct gpu_cross_terms {
    phi_kernel_function kernel;
    phi_measure measure;
    phi_rows left, right;                 /* their shift is ignored */
    const void *left_norms, *right_norms; /* in the tile's type; not read for dot products */
    phi_array left_points, right_points;  /* optional, for squared distances; row-major */
    bool lower;                           /* as in gpu_point_pairs */
    phi_array tile;                       /* column-major */
} gpu_cross_terms;

/* Replace cross terms by kernel values. A distance that has cancelled is recomputed from
 * differences, of the points or of the stored rows. */
phi_status gpu_finish_cross_terms(phi_backend *backend, const gpu_cross_terms *terms);

/* ---- kernel_sparse.cu. The work of each grows with the stored cells, not with the columns. */

/* out (count x 1) = the norms of rows that have no shift; squared, for a dot product. */
phi_status gpu_row_norms(phi_backend *backend, const phi_rows *rows, phi_measure measure,
                         phi_array out);

/* The zero row z0 = -shift * scale is the standardised value of a row that stores nothing. */
enum { GPU_ZERO_ROW_SUMS = 3 };
/* zero_row (d + GPU_ZERO_ROW_SUMS) = z0, followed by the sums that gpu_shifted_products needs. */
phi_status gpu_make_zero_row(phi_backend *backend, const phi_rows *rows, double *zero_row);
/* The first column of out (count x 2) = z.z if `with_itself`, and else z.z0. */
phi_status gpu_shifted_products(phi_backend *backend, const phi_rows *rows, const double *zero_row,
                                bool with_itself, phi_array out);

/* Write the stored cells of CSR rows into `points`; or, to `erase` them, those of z0. */
phi_status gpu_scatter_cells(phi_backend *backend, const phi_rows *rows, bool erase,
                             phi_array points);

typedef struct gpu_sparse_pairs {
    phi_measure measure;
    phi_rows sparse;       /* CSR; their shift is ignored */
    phi_array points;      /* column-major, and in the type of the arithmetic */
    const double *offsets; /* optional: one to add for each point */
    bool lower;            /* only out(i, j <= i) is wanted */
    phi_array out;         /* a row for each sparse row, and a column for each point; any steps */
} gpu_sparse_pairs;

phi_status gpu_sparse_cross_terms(phi_backend *backend, const gpu_sparse_pairs *pairs);

#ifdef __cplusplus
}
#endif

#endif
