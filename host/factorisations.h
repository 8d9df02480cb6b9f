/* LAPACK's methods for QR, eigenvectors and the SVD, with the steps that take the time shared among
 * our threads. Arrays are float64 and column-major, and their sizes fit an int. */
#ifndef PHI_HOST_FACTORISATIONS_H
#define PHI_HOST_FACTORISATIONS_H

#include "host/host.h"

#include <stdatomic.h>

enum {
    PHI_QR_BLOCK = 32,
    PHI_REFLECTOR_BLOCK = 64, /* reflectors that are applied at once */
    PHI_REDUCTION_BLOCK = 16, /* reflectors between two updates of the trailing matrix */
    PHI_MIN_PARALLEL_ORDER = 192
};

/* As large as lapack.c makes it for the operation. */
typedef struct phi_workspace {
    double *results, *reals;
    int *integers;
    int real_count, integer_count;
} phi_workspace;

/* The first `count` of its reals, which it gives up. */
static inline double *phi_take_reals(phi_workspace *space, int64_t count)
{
    space->reals += count;
    space->real_count -= (int)count;
    return space->reals - count;
}

static inline int phi_leading(phi_array a)
{
    return (int)phi_blas_view_of(a).leading;
}

/* phi_pause before so many flops, half of which may be products with one vector. */
static inline phi_status phi_pause_for(phi_backend *backend, double flops)
{
    const double slowdown = 4;
    return phi_pause(backend, slowdown * flops / backend->traits.f64_flops);
}

/* ---- householder.c. A reflector is I - tau v v', where v begins with a 1 that is not stored. */

/* Make the reflector that zeroes all of `column` but its head, and give tau. The rest of v replaces
 * those cells, and `copy` receives all of it. */
double phi_make_reflector(phi_array column, phi_array copy);

/* c = Q c, for the product Q of the reflectors below the diagonal of v. Both arrays are
 * column-major, or both row-major. */
phi_status phi_apply_reflectors(phi_backend *backend, phi_array v, const double *taus, phi_array c,
                                phi_workspace space);

/* R, above its reflectors. `taus` is optional. */
phi_status phi_qr_by_columns(phi_backend *backend, phi_array a, double *taus, phi_workspace space);

/* R alone. */
phi_status phi_qr_triangle(phi_backend *backend, phi_array a, phi_workspace space);

/* ---- secular.c, for divide and conquer */

/* Halve an order repeatedly, into at most one leaf for each thread. Gives their number. */
int phi_tear(const phi_backend *backend, int64_t order, int64_t starts[PHI_MAX_PARTS + 1]);

/* The values' numbers, counted from 1, from the least value to the greatest. */
void phi_argsort(double *values, int count, int *order);

/* What LAPACK's deflation leaves of a merge. Vectors have `count` cells, and arrays as many rows
 * and columns. */
typedef struct phi_secular {
    int count;
    bool singular; /* the roots are singular values */
    double rho, *poles, *weights;
    phi_array spare; /* for eigenvalues, fewer columns will do */
    double *roots;
    phi_array vectors; /* of any length; the right ones, for singular values */
    atomic_int *info;  /* set if a root is not found */
    phi_team team;
} phi_secular;

/* For singular values, count must be over 2. */
void phi_solve_secular(const phi_backend *backend, phi_secular *equation);

/* out = the vectors, or the left singular ones, at length 1 and with their rows in that order,
 * counted from 1. It may be the equation's own `vectors`. */
void phi_secular_vectors(const phi_secular *equation, const int *rows, bool left, phi_array out);

/* ---- eigen.c and svd.c, from PHI_MIN_PARALLEL_ORDER columns. They set *info as LAPACK does, and
 * do not scale a matrix whose squares would overflow or underflow. */

phi_status phi_parallel_syevr(phi_backend *backend, phi_array a, double *values,
                              phi_workspace space, int *info);
phi_status phi_parallel_syevd(phi_backend *backend, phi_array a, double *values,
                              phi_workspace space, int *info);
phi_status phi_parallel_svd(phi_backend *backend, phi_array a, phi_array u, double *values,
                            phi_array vt, phi_workspace space, int *info);

#endif
