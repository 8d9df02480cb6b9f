/* The interface of host/simd/, which is compiled once for each instruction set and floating-point
 * type. Every function runs on the calling thread. A `void *` points to values of that type. */
#ifndef PHI_HOST_SIMD_H
#define PHI_HOST_SIMD_H

#include "core/backend.h"

enum {
    PHI_CACHE_LINE = 64,
    /* BLIS's KC, the depth of a packed block. Deeper blocks update C less often, but a micro-panel
     * must stay in the L1 cache. */
    PHI_GEMM_KC = 256,
    /* The widest micro-tile of any instruction set. */
    PHI_GEMM_MAX_NR = 8,
    /* The most rows in a batch. It sizes arrays on the stack. */
    PHI_BATCH_ROWS = 1024,
    /* The fusing factor: rows that share each load of the other operand. */
    PHI_TILE_ROWS = 4,
    /* The most vectors in a phi_sparse_group. More read the rows less often, but miss the cache
       more. */
    PHI_SPARSE_GROUP = 16
};

/* The rows for one call of the vector loops. The shift and scale in `rows` are ignored.
 *
 * With stream_rows = s > 0, for a row-major range only, row i of the batch is row
 *
 *     first + (i % PHI_TILE_ROWS) s + i / PHI_TILE_ROWS
 *
 * of the matrix: a core prefetches several sequential streams faster than one. */
typedef struct phi_row_batch {
    phi_rows rows;
    int64_t stream_rows;
    int64_t following; /* rows after these that may be prefetched */
    const void *shift; /* subtracted from dense rows; or NULL */
    bool cached;       /* nothing needs prefetching */
} phi_row_batch;

/* One coefficient vector's inputs and outputs for a batch. */
typedef struct phi_candidate {
    phi_row_function function;
    const void *coefficients;
    double intercept;
    void *gradient; /* added to, divided by what `risk` returns; or NULL */
    double *sums;   /* PHI_EXTRA_SUMS of them, added to */
    double *scores; /* added to; or NULL */
} phi_candidate;

/* out(i, j) = the distance or dot product of a(i, .) and b(., j). a is packed row-major. b is
 * packed in panels of `panel` columns, each row-major; whole panels are read and written. */
typedef struct phi_measure_job {
    phi_measure measure;
    int64_t rows, columns, depth;
    const void *a, *b;
    void *out;
    int64_t out_row_step;
} phi_measure_job;

/* out = alpha a b + beta out. If `lower`, b is the leading columns of a', and only the lower
 * trapezoid of out is touched. */
typedef struct phi_product {
    phi_array out, a, b;
    double alpha, beta;
    bool lower;
} phi_product;

/* The upper triangle of the column-major out += panel' panel, for a row-major panel. Both have the
 * same stride, of whole cache lines, and out is padded to a multiple of PHI_GEMM_MAX_NR. */
typedef struct phi_syrk_job {
    const void *panel;
    void *out;
    int64_t rows, order, stride;
    const char *ahead; /* prefetched meanwhile */
    int64_t ahead_bytes;
} phi_syrk_job;

/* Packed rows, row-major, padded with finite values to whole cache lines and to an even count. */
typedef struct phi_panel {
    phi_array cells;
    const char *ahead; /* prefetched meanwhile; or NULL */
    int64_t ahead_bytes;
} phi_panel;

/* The coefficients or sums of a few vectors, for CSR rows. */
typedef struct phi_sparse_group {
    double *values;    /* (d + 1) x width, row-major */
    int64_t width;     /* the vectors, padded to whole cache lines */
    phi_array per_row; /* their scores, or their factors */
} phi_sparse_group;

/* The arguments of the operations on cached scores, for rows [first, end). */
typedef struct phi_cached_rows {
    const phi_row_function *function;
    const double *scores, *direction;
    const double *given; /* the duals that dual_sums shrinks; NULL for the rows' own */
    double *duals;
    phi_array weighted_duals, curvatures; /* one column of either type */
    int64_t first, end;
} phi_cached_rows;

/* Likewise for the softmax. */
typedef struct phi_softmax_rows {
    const phi_row_function *function;
    phi_array scores, direction, given, duals, weighted_duals, curvatures;
    int64_t first, end;
} phi_softmax_rows;

/* Add the two columns, times their changes, to the scores; then find the row with the largest
 * offset - direction score. */
typedef struct phi_slope_search {
    int64_t count;
    double *scores;
    const double *columns[2], *offsets;
    double changes[2], direction;
} phi_slope_search;

/* Find the j with about the largest (slope + falling_j + score_j)^2 / (own_diagonal + diagonal_j -
 * 2 column_j), among those whose numerator is the square of a positive number. */
typedef struct phi_partner_search {
    int64_t count;
    const double *scores, *falling, *diagonal, *column;
    double slope, own_diagonal;
} phi_partner_search;

typedef struct phi_simd {
    int64_t panel;
    /* Float32 arithmetic takes dense float32 rows only. */
    double (*risk)(const phi_row_batch *, const phi_candidate *);
    /* out(i, j) = factors[i] Z(i, j), for rows of any kind; `factors` is optional. */
    void (*pack)(const phi_rows *, const double *factors, phi_array out);
    void (*measure)(const phi_measure_job *);
    /* Replace measures by the kernel's values, in whole vectors. */
    void (*values)(const phi_kernel_function *, void *measures, int64_t count);
    /* sums += unit * values. */
    void (*accumulate)(double *sums, double unit, const void *values, int64_t count);
    /* Whether all are finite and, if asked, not negative. */
    bool (*all_valid)(const void *values, int64_t count, bool refuse_negative);
    /* For row-major a and b whose rows are `depth` apart. `norms` gives out[i] = |a(i, .)|^2.
     * `distances` takes out(i, j) = -2 a_i.b_j, and gives |a_i - b_j|^2. A distance that the
     * rounding of a and b may dominate (core/distances.h) is set to -1; returns whether any was. */
    void (*norms)(const void *a, int64_t rows, int64_t depth, void *out);
    bool (*distances)(const phi_measure_job *, const void *a_norms, const void *b_norms,
                      double far);

    /* out = panel slopes + intercepts, for slopes that pack_slopes has packed. */
    void (*pack_slopes)(phi_array slopes, void *packed);
    void (*panel_scores)(const phi_panel *, const void *slopes, const double *intercepts,
                         phi_array out);
    /* out += unit panel' (factor factors). `room` has a column more than `factors`. */
    void (*panel_adjoint)(const phi_panel *, phi_array factors, double factor, double unit,
                          void *room, phi_array out);

    /* ---- Dense algebra, on arrays that are not empty */

    /* False in the portable build, which leaves GEMM and TRSM to OpenBLAS. */
    bool use_micro_kernels;
    /* For a column-major out. It packs the operands into `workspace`. */
    void (*gemm)(const phi_product *, void *workspace);
    int64_t (*gemm_workspace)(int64_t rows, int64_t columns, int64_t depth); /* in bytes */
    void (*small_syrk)(const phi_syrk_job *);
    /* b = inverse(triangle) b. The workspace holds the packed triangle and one micro-panel of b. */
    void (*trsm)(phi_array triangle, bool upper, phi_array b, void *workspace);
    /* y += alpha S x, for the symmetric S whose lower triangle is 0 beyond these leading columns.
     * They are column-major, and nothing above the diagonal is read. */
    void (*symv)(phi_array columns, double alpha, const void *x, void *y);

    /* ---- In float32 only */

    /* sums += tile' factors, for a row-major tile. */
    void (*tile_adjoint)(phi_array tile, const double *factors, double *sums);

    /* ---- In float64 only */

    /* out += X coefficients; and gradient += X' factors, which returns the sum of the factors. */
    void (*scores)(const phi_row_batch *, const double *coefficients, double *out);
    double (*adjoint)(const phi_row_batch *, const double *factors, double *gradient);
    /* per_row = [X 1] values; or, if `adjoint`, values += [X 1]' per_row. */
    void (*sparse_group)(const phi_rows *, const phi_sparse_group *, bool adjoint);
    /* `measure` with CSR rows for a, whose shift is ignored. b_norms are b's squared or L1 norms.
     * `zeros` is a workspace of one dense row, all 0 before and after. */
    void (*measure_sparse)(const phi_measure_job *, const phi_rows *a, const double *b_norms,
                           double *zeros);
    /* out is packed, d x PHI_MOMENTS; for CSR rows, its transpose. */
    void (*moments)(const phi_rows *, const double *weights, double *out);
    /* The two maps add to PHI_BLOCK_SUMS sums for each column, if `sums` is not NULL. */
    void (*row_map)(const phi_cached_rows *, double *sums);
    phi_probe (*probe)(const phi_cached_rows *, double step);
    phi_dual_sums (*dual_sums)(const phi_cached_rows *, double shrink_positive,
                               double shrink_negative);
    void (*softmax_map)(const phi_softmax_rows *, double *sums);
    phi_probe (*softmax_probe)(const phi_softmax_rows *, double step);
    phi_dual_sums (*softmax_dual_sums)(const phi_softmax_rows *, const phi_softmax_dual *);
    /* b = inverse(L L') b, for a column-major L of either type. */
    void (*solve_factored)(phi_array lower, double *b);
    /* Each gives a row, or -1. */
    int64_t (*steepest)(phi_slope_search);
    int64_t (*partner)(phi_partner_search);
    /* Without b, the sum of a. */
    double (*dot)(const double *a, const double *b, int64_t count);
    /* Reads `count` cache lines. */
    uint64_t (*touch)(const void *lines, int64_t count);
} phi_simd;

extern const phi_simd phi_simd_baseline_f32, phi_simd_baseline_f64;
#ifdef PHI_HAVE_X86_SIMD
extern const phi_simd phi_simd_avx2_f32, phi_simd_avx2_f64;
extern const phi_simd phi_simd_avx512_f32, phi_simd_avx512_f64;
#endif

static inline int64_t phi_divide_up(int64_t count, int64_t unit)
{
    return (count + unit - 1) / unit;
}

static inline int64_t phi_round_up(int64_t count, int64_t unit)
{
    return phi_divide_up(count, unit) * unit;
}

/* The index in the matrix of the selected row at `position`. */
static inline int64_t phi_row_number(const phi_rows *rows, int64_t position)
{
    return rows->list ? rows->list[position] : rows->first + position;
}

static inline double phi_value_at(const void *values, phi_type type, int64_t at)
{
    return type == PHI_F32 ? (double)((const float *)values)[at] : ((const double *)values)[at];
}

static inline int64_t phi_index_at(const void *indices, phi_type type, int64_t at)
{
    return type == PHI_I32 ? ((const int32_t *)indices)[at] : ((const int64_t *)indices)[at];
}

/* Positions [first, end). */
typedef struct phi_range {
    int64_t first, end;
} phi_range;

/* Where a row of a CSR matrix keeps its cells. */
static inline phi_range phi_stored_cells(const phi_matrix *x, int64_t row)
{
    const phi_range cells = {phi_index_at(x->row_starts, x->index_type, row),
                             phi_index_at(x->row_starts, x->index_type, row + 1)};
    return cells;
}

static inline int64_t phi_stored_column(const phi_matrix *x, int64_t cell)
{
    return phi_index_at(x->column_indices, x->index_type, cell);
}

static inline double phi_stored_value(const phi_matrix *x, int64_t cell)
{
    return phi_value_at(x->values, x->type, cell);
}

#endif
