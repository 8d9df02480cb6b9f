/* Parallel versions of LAPACK's QR, eigenvalue and SVD drivers. Arrays are float64 and
 * column-major, and their sizes fit an int.
 *
 * LAPACK is parallel only through BLAS's threads, which the library does not use (openblas.c). So
 * these follow its drivers step by step, and run each step on the pool. Least times in ms, by
 * bench/algebra.c on a Zen 4 with AVX-512 and Debian's OpenBLAS 0.3.21:
 *
 *                       LAPACK, 1 thread   on OpenBLAS's 2   these, on 2
 *     QR, 8,192 x 200          37                19               14
 *     eigen, 1,000            159               109               81
 *     SVD, 784                177               110              101
 *
 * OpenBLAS 0.3.34 is within 10% of that on one thread. Divide and conquer is a third of the serial
 * time, so calling dstedc and dbdsdc for it would limit the speed-up to 3 on any number of
 * cores. */
#ifndef PHI_HOST_FACTORISATIONS_H
#define PHI_HOST_FACTORISATIONS_H

#include "host/host.h"

#include <stdatomic.h>

enum {
    /* Block sizes, in reflectors. A larger block makes the GEMM updates more efficient, but adds
     * work to the panels, which are serial or bound by memory. */
    PHI_QR_BLOCK = 32,
    PHI_REFLECTOR_BLOCK = 64, /* applied at once */
    PHI_REDUCTION_BLOCK = 16, /* between two updates of the trailing matrix */
    /* Below this order, a fork and a join for each column cost more than they save. */
    PHI_MIN_PARALLEL_ORDER = 192
};

/* Allocated by lapack.c for the operation. */
typedef struct phi_workspace {
    double *results, *reals;
    int *integers;
    int real_count, integer_count;
} phi_workspace;

/* Remove the first `count` reals from the workspace, and return them. */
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

/* phi_pause before so many flops. Half may be in GEMV, far below the nominal rate. */
static inline phi_status phi_pause_for(phi_backend *backend, double flops)
{
    const double slowdown = 4;
    return phi_pause(backend, slowdown * flops / backend->traits.f64_flops);
}

/* ---- householder.c. A reflector is I - tau v v', where v begins with a 1 that is not stored. */

/* dlarfg: make the reflector that zeroes `column` below its first cell, and return tau. v's tail
 * replaces those cells, and `copy` receives all of v. */
double phi_make_reflector(phi_array column, phi_array copy);

/* c = Q c, for the product Q of the reflectors below the diagonal of v. Both arrays are
 * column-major, or both row-major. */
phi_status phi_apply_reflectors(phi_backend *backend, phi_array v, const double *taus, phi_array c,
                                phi_workspace space);

/* A = Q R in place, stored as by dgeqrf. `taus` is optional. */
phi_status phi_qr_by_columns(phi_backend *backend, phi_array a, double *taus, phi_workspace space);

/* R alone, in the upper triangle. */
phi_status phi_qr_triangle(phi_backend *backend, phi_array a, phi_workspace space);

/* ---- secular.c, for divide and conquer */

/* Bisect an order into a power of two of leaves, at most one for each thread. Returns their
 * number. */
int phi_tear(const phi_backend *backend, int64_t order, int64_t starts[PHI_MAX_PARTS + 1]);

/* order = the indices, from 1, that sort the values in ascending order. */
void phi_argsort(double *values, int count, int *order);

/* The secular equation of a merge, after deflation. Vectors have length `count`, and arrays are
 * count x count. */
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

/* out = the normalised vectors, or the left singular ones, with their rows permuted by the indices
 * `rows`, from 1. It may be the equation's own `vectors`. */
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
