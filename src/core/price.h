/* What a backend's operation would cost on a shape, before any array exists. */
#ifndef PHI_CORE_PRICE_H
#define PHI_CORE_PRICE_H

#include "core/array.h"
#include "core/kernel.h"
#include "core/loss.h"

/* The operations of backend.h. The comments name the fields of phi_work that give each size. */
typedef enum phi_operation {
    /* On the rows `x`, with `vectors` candidates or columns */
    PHI_OP_UPLOAD, /* `copy` or `stage` from the host; free on the CPU */
    PHI_OP_DOWNLOAD,
    PHI_OP_FIND_FAULT,
    PHI_OP_INDEX_ROWS,
    PHI_OP_MOMENTS,
    PHI_OP_RISK, /* with its gradient */
    PHI_OP_SCORES,
    PHI_OP_ADJOINT,
    PHI_OP_GRAM, /* `vectors` extra columns */
    PHI_OP_GATHER,
    PHI_OP_DUAL_SWEEP, /* one visit to each row */

    /* On x.rows cached scores, with `vectors` columns of a block or steps of a line */
    PHI_OP_ROW_MAP,
    PHI_OP_LINE_PROBE,
    PHI_OP_DUAL_SUMS,
    PHI_OP_SELECT,

    /* Between the rows `x` and `others` rows like them, with `vectors` columns */
    PHI_OP_KERNEL_TILE,
    PHI_OP_KERNEL_DIAGONAL,
    PHI_OP_KERNEL_PRODUCT,
    PHI_OP_KERNEL_NORMAL,

    /* On the dual problem of dual.h in x.rows variables, with an intercept */
    PHI_OP_DUAL_SURVEY,
    PHI_OP_WORKING_SET,
    PHI_OP_PAIR_STEPS, /* `vectors` runs */

    /* On a dense array a, x.rows by x.columns, in the type of the arithmetic */
    PHI_OP_ELEMENTWISE, /* `combine`, which stands for every operation that visits each cell once */
    PHI_OP_DOTS,
    PHI_OP_GEMM, /* a times `vectors` columns */
    PHI_OP_SYRK,
    PHI_OP_SYMM, /* a times `vectors` columns */
    PHI_OP_CHOLESKY,
    PHI_OP_SOLVE_TRIANGULAR, /* with a, for `vectors` columns */
    PHI_OP_QR,
    PHI_OP_EIGEN,
    PHI_OP_SVD,
    PHI_OP_CHOLESKY_EACH, /* `vectors` matrices like a */
    PHI_OP_SOLVE_EACH     /* `vectors` columns, each with a factor like a */
} phi_operation;

typedef struct phi_shape {
    int64_t rows, columns;
    phi_type type;
    phi_layout layout;
    double cells_a_row; /* stored, on average; read only for CSR */
} phi_shape;

typedef struct phi_work {
    phi_operation operation;
    phi_type arithmetic;
    phi_shape x;
    int64_t vectors, others;
    bool symmetric; /* the other rows are x's own, and a tile is a triangle */
    phi_kernel kernel;
    phi_loss_form loss;
    /* The bytes that the caller will allocate first, the arguments among them. A factorisation may
     * take a slower route if its workspace does not fit beside them. */
    double held;
} phi_work;

/* An operation that the backend cannot run has infinite seconds and workspace. */
typedef struct phi_price {
    double f32_flops, f64_flops;
    double bytes_read;   /* from the backend's memory, or written to it */
    double bytes_copied; /* to or from the host */
    double launches, waits;
    /* The bytes that the call takes under the memory limit, beyond its arguments and beyond
     * phi_scratch_limit(). */
    double workspace;
    double seconds; /* at the device's nominal rates */
} phi_price;

static inline phi_shape phi_dense_shape(phi_type type, int64_t rows, int64_t columns)
{
    const phi_shape shape = {rows, columns, type, PHI_COLUMN_MAJOR, (double)columns};
    return shape;
}

static inline double phi_shape_cells(phi_shape x)
{
    return (double)x.rows * (x.layout == PHI_CSR ? x.cells_a_row : (double)x.columns);
}

/* With the 32-bit column index of a CSR cell. */
static inline double phi_shape_bytes(phi_shape x)
{
    return phi_shape_cells(x) * (double)(phi_type_bytes(x.type) + (x.layout == PHI_CSR ? 4 : 0));
}

/* One of the operations on a dense array. */
static inline phi_work phi_algebra(phi_operation operation, phi_type type, int64_t rows,
                                   int64_t columns, int64_t vectors)
{
    const phi_work work = {operation,
                           type,
                           phi_dense_shape(type, rows, columns),
                           vectors,
                           0,
                           false,
                           PHI_KERNEL_NONE,
                           PHI_FORM_KINKED,
                           0};
    return work;
}

/* total + times * more, for work done in sequence: the workspace is the larger of the two. */
static inline phi_price phi_price_plus(phi_price total, double times, phi_price more)
{
    total.f32_flops += times * more.f32_flops;
    total.f64_flops += times * more.f64_flops;
    total.bytes_read += times * more.bytes_read;
    total.bytes_copied += times * more.bytes_copied;
    total.launches += times * more.launches;
    total.waits += times * more.waits;
    if (more.workspace > total.workspace) total.workspace = more.workspace;
    total.seconds += times * more.seconds;
    return total;
}

/* Leading terms of the flops of the factorisations (Golub and Van Loan), with their vectors. */

static inline double phi_cholesky_flops(double n)
{
    return n * n * n / 3;
}

static inline double phi_qr_flops(double m, double n)
{
    return 2 * n * n * (m - n / 3);
}

/* Tridiagonal form, 4/3; divide and conquer, 4/3; and back, 2. */
static inline double phi_eigen_flops(double n)
{
    return 14 * n * n * n / 3;
}

static inline double phi_svd_flops(double m, double n)
{
    return 6 * m * n * n + 8 * n * n * n;
}

#endif
