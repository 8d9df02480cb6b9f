/* Some of the problem's columns as a compact matrix A, with a last column of ones.
 *
 * They are copied once, if the copy fits in memory. Otherwise every pass copies them anew, a block
 * of rows at a time. Coefficients have count + 1 rows, and sums cover all ranks. */
#ifndef PHI_SOLVERS_PROXIMAL_COLUMNS_H
#define PHI_SOLVERS_PROXIMAL_COLUMNS_H

#include "solvers/operators/operator.h"

typedef struct phi_columns {
    phi_operator *features; /* of the solve in hand */
    phi_arena *arena;
    int64_t count;
    int64_t *list;  /* the problem's column behind each */
    int32_t *place; /* the reverse, for each of the problem's columns; or -1 */
    bool whole;     /* the caller wants all of them, for their Gram matrix */
    bool copied;    /* false where they are that, or all the dense columns */
    bool held;      /* `rows` has all the rank's rows */
    double share;   /* what a pass over them counts as; the same on every rank */
    phi_rows rows;

    /* Dense rows keep their type, and are shifted and scaled as they are read. */
    phi_array dense, backend_list, shift, scale;

    /* CSR rows are shifted and scaled in the copy, on the host. The shifted columns, which are
     * mostly full, come first and store every cell. */
    int64_t shifted, capacity;
    double
        row_length; /* the root mean square of the held rows' cells, which prices a Gram matrix */
    int32_t *starts, *indices;
    double *values;
} phi_columns;

/* The bytes that optional arrays may take: they leave as much again to the rest of the call. */
double phi_spare_bytes(const phi_context *context, phi_memory memory);

/* Uninitialised host memory, in an arena of the context's backend. */
phi_status phi_host_block(phi_arena *arena, phi_type type, int64_t count, void *pointer);

/* Take the columns for which `wanted` is true. `features`, `arena` and `whole` must be set. */
phi_status phi_columns_choose(phi_columns *columns, const bool *wanted);

/* out = A coefficients; and out = A' factors. */
phi_status phi_columns_scores(phi_columns *columns, phi_array coefficients, phi_array out);
phi_status phi_columns_adjoint(phi_columns *columns, phi_array factors, phi_array out);

/* The lower triangle of out = A' diag(weights) A. */
phi_status phi_columns_gram(phi_columns *columns, const double *weights, phi_type arithmetic,
                            phi_array out);

/* out (count x PHI_MOMENTS) = the backend's moments of the columns, which ignore the dense scale.
 */
phi_status phi_columns_moments(phi_columns *columns, const double *weights, phi_array out);

/* The price of one of these on this rank. */
double phi_columns_seconds(const phi_columns *columns, phi_operation operation, phi_type arithmetic,
                           int64_t vectors);

#endif
