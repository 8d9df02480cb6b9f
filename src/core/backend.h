/* The seam between the solvers and the hardware: one table of whole steps.
 *
 * Rules that hold for every operation:
 * - Pointers and arrays are in the backend's memory, and arrays are float64, unless it says
 *   otherwise. Structs are on the host. Any size may be 0.
 * - Work is queued in order. Only what returns a result to the host waits.
 * - A `double *` of per-row values is indexed by the row's number in the matrix. A phi_array has a
 *   row for each *chosen* row, in order.
 * - Sums over rows are float64, and the same input, device and thread count give the same bits.
 * - A row of weight 0 is skipped, not multiplied by 0: its loss may be infinite.
 * - Scratch space grows on demand, is kept, and is counted against the memory limit. Where the
 *   backend chooses its size, it stays under phi_scratch_limit(). */
#ifndef PHI_CORE_BACKEND_H
#define PHI_CORE_BACKEND_H

#include "core/dual.h"
#include "core/price.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The module and the library must agree on all of this file. Raise it with every change. */
#define PHI_BACKEND_VERSION 4

typedef struct phi_backend phi_backend;

/* Some rows of a matrix, read as z = (x - shift) * scale. Dense rows are shifted before any product
 * is taken, so that a large offset costs no digits. */
typedef struct phi_rows {
    phi_matrix x;                /* checked, with its stride; row_starts[0] need not be 0 */
    const void *index;           /* what index_rows made of x, or NULL */
    int64_t first, count;        /* a range of rows, */
    const int64_t *list;         /* or, if not NULL, `count` row numbers */
    const double *shift, *scale; /* one for each column; NULL for zeros and ones */
    int64_t cells;               /* that all of a CSR x stores; 0 if they were not counted */
} phi_rows;

/* A loss bound to rows. For a margin loss a row's label is +1 where its target equals `positive`,
 * compared in float64, and else -1. The softmax has a column for each of `positives`, which ascend,
 * and takes none of the steps. A class whose score is -inf has probability 0, as has a label that
 * is none of the classes. */
typedef struct phi_row_function {
    phi_loss_shape loss;
    const double *targets; /* NULL for zeros */
    double positive;
    const double *weights;     /* NULL for ones */
    const double *multipliers; /* NULL for zeros; see loss.h */
    /* `risk` and the operations on blocks take several columns. For column k: */
    int64_t target_step;                  /* its targets start at targets + k * target_step */
    const double *positives;              /* if not NULL, its `positive` is positives[k] */
    int64_t weight_step, multiplier_step; /* like target_step */
    const double *offsets; /* if not NULL, offsets[k] is added to its cached scores */
} phi_row_function;

/* In the sums of `risk`, the rows that follow the d of the gradient in w. */
enum { PHI_SUM_INTERCEPT, PHI_SUM_LOSS, PHI_SUM_WEIGHT, PHI_EXTRA_SUMS };

/* The columns of the result of `moments`: sums over the stored cells of rows with weight s > 0. */
enum {
    PHI_MOMENT_CELLS,  /* 1 */
    PHI_MOMENT_WEIGHT, /* s */
    PHI_MOMENT_FIRST,  /* s (x - shift) */
    PHI_MOMENT_SECOND, /* s (x - shift)^2 */
    PHI_MOMENTS
};

typedef enum phi_fault_kind {
    PHI_FAULT_NONE,
    PHI_FAULT_ROW_STARTS, /* a start that is negative, or past the next or the last */
    PHI_FAULT_INDEX,      /* a column index out of range */
    PHI_FAULT_REPEAT,     /* a column index twice in a row */
    PHI_FAULT_NOT_FINITE,
    PHI_FAULT_NEGATIVE
} phi_fault_kind;

typedef struct phi_fault {
    phi_fault_kind kind;
    int64_t row, column;
} phi_fault;

/* sum s loss(f + t q), and its first two derivatives in t. */
typedef struct phi_probe {
    double value, slope, curvature;
} phi_probe;
enum { PHI_MAX_PROBES = 4 };

typedef struct phi_dual_sums {
    double loss;     /* sum s loss */
    double slack;    /* sum s max(loss - dual_bound, 0); a NaN is kept */
    double positive; /* sum s max(dual, 0) */
    double negative; /* sum s max(-dual, 0) */
} phi_dual_sums;

/* The rows of the sums of `block_map`, each weighted. */
enum {
    PHI_BLOCK_LOSS,     /* the softmax's is in the first column, and the others' is 0 */
    PHI_BLOCK_POSITIVE, /* max(dual, 0) */
    PHI_BLOCK_NEGATIVE, /* max(-dual, 0) */
    PHI_BLOCK_CURVATURE,
    PHI_BLOCK_SUMS
};

/* The softmax's dual variables shrink (Y - Q), where Y holds the labels as 0 and 1, R the
 * probabilities, and Q = (1 - mix) R + shift. */
typedef struct phi_softmax_dual {
    double mix;          /* in [0, 1] */
    const double *shift; /* on the host: one for each class, >= 0, summing to mix; NULL for zeros */
    double shrink;       /* in [0, 1] */
} phi_softmax_dual;

/* What coordinate descent in the dual keeps for each row. */
typedef struct phi_dual_row {
    double squared_length; /* of the scaled row; 0 until first needed */
    /* Each visit adds, weighted: the row's loss and slack as it was met (estimates for the logistic
     * loss), and about how much its step raised the dual. */
    double loss, slack, gain;
} phi_dual_row;

/* What it carries from sweep to sweep. */
typedef struct phi_dual_sweep {
    double rate;             /* 1 / (2 S mu) */
    double intercept_weight; /* the squared length of the column that moves the intercept */
    int64_t *order, visits;  /* the rows to visit; each may come many times */
    double *duals;
    phi_dual_row *records;
    double *coefficients; /* of the raw columns, then the intercept; they follow the duals */
    double imbalance;     /* rate sum s dual */
} phi_dual_sweep;

typedef enum phi_map {
    PHI_MAP_PRODUCT,     /* out = a b */
    PHI_MAP_ADD_PRODUCT, /* out += a b */
    PHI_MAP_QUOTIENT,    /* out = a / b, and 0 where b is 0 */
    PHI_MAP_MAXIMUM,     /* out = max(a, b) */
    PHI_MAP_EQUAL,       /* out = 1 where a equals b, else 0 */
    PHI_MAP_ROOT,        /* out = sqrt(max(a, 0)); b is not read */
} phi_map;

typedef struct phi_backend_ops {
    /* ---- The device */

    /* Bracket every public call: take the GPU or the thread count, then restore the caller's. */
    phi_status (*enter)(phi_backend *);
    void (*leave)(phi_backend *);
    /* Free the backend's state and scratch space. Called outside enter and leave. */
    void (*close)(phi_backend *);
    /* Optional: free the scratch space between operations. A GPU does so as a call is retried. */
    void (*drop_scratch)(phi_backend *);
    /* Uninitialised, untouched, and aligned to 64 bytes. Call these through phi_allocate and
     * phi_release. Releasing waits for queued work that may use the block. */
    phi_status (*allocate)(phi_backend *, int64_t bytes, void **block);
    void (*release)(phi_backend *, void *block);
    /* Wait for all queued work. */
    phi_status (*fence)(phi_backend *);
    /* Refuse a caller's pointer that is not in the memory it claims, naming the argument. */
    phi_status (*check_pointer)(phi_backend *, const void *pointer, phi_memory memory,
                                const char *name);
    /* to = from. Each may be on the host and have any steps. Floats convert; integers keep their
     * type. A host source may be reused on return, and a host destination is complete. */
    phi_status (*copy)(phi_backend *, phi_array to, phi_array from);
    /* GPUs only: `copy` from the host to a packed array that belongs to slot 0 or 1. It overlaps
     * the work queued since the other slot was staged, and precedes all later work. */
    phi_status (*stage)(phi_backend *, int slot, phi_array to, phi_array from);
    /* What an operation would cost. It runs nothing. */
    phi_price (*price)(const phi_backend *, const phi_work *);
    /* Read `bytes` as fast as the device can, to measure its bandwidth. */
    phi_status (*touch)(phi_backend *, const void *block, int64_t bytes);

    /* ---- Passes over rows. Z is the chosen rows, count x d; [Z 1] has a column of ones added. */

    /* A fault of the first row that has one, to the host. Safe on any CSR indices. */
    phi_status (*find_fault)(phi_backend *, const phi_matrix *x, bool refuse_negative,
                             phi_fault *fault);
    /* GPUs only, where a queued call cannot wait to refuse: each row of `out` (count x k) becomes
     * NaN if that chosen row has a fault. On such rows `gather` and the kernels stay in bounds,
     * and `scores` gives NaN for a bad start or an index out of range. */
    phi_status (*mark_faults)(phi_backend *, const phi_rows *, phi_array out);
    /* Optional: what passes over a checked CSR matrix need beside it, such as its transpose.
     * index_bytes may give 0; index_rows fills a block of that size. */
    int64_t (*index_bytes)(phi_backend *, const phi_matrix *x, int64_t stored_cells);
    phi_status (*index_rows)(phi_backend *, const phi_matrix *x, int64_t stored_cells, void *index);
    /* out (d x PHI_MOMENTS) += the moments; the scale is ignored. A cell that is not finite, even
     * in a row of weight 0, makes its column's second moment not finite. */
    phi_status (*moments)(phi_backend *, const phi_rows *, const double *weights, phi_array out);
    /* One read of the rows. For each column of `coefficients` ((d + 1) x k, column-major, float32
     * or float64), that of `sums` ((d + PHI_EXTRA_SUMS) x k, column-major) gets the weighted sums
     * of the gradient (zeros if not wanted), the loss and the weight; they are added to it if
     * `accumulate`. `scores` is optional. A listed row out of range makes the loss and the weight
     * NaN. `arithmetic` is float64 or the rows' type; with several columns, float32 suits rows of
     * either type, and is used where it is quicker. The softmax's loss is in the first column, and
     * the others' is 0. */
    phi_status (*risk)(phi_backend *, const phi_rows *, const phi_row_function *,
                       phi_array coefficients, phi_type arithmetic, bool gradient, bool accumulate,
                       phi_array sums, phi_array scores);
    /* Divide such sums by their weight, into `risk` (1 x k) and `gradient` ((d + 1) x k). Each is
     * optional, of either type and with any steps. */
    phi_status (*risk_means)(phi_backend *, phi_array sums, phi_array risk, phi_array gradient);
    /* out (count x k) = [Z 1] coefficients; both column-major. k may be large. A float32
     * `arithmetic` suits rows of either type, and is used where it is quicker. On the CPU it
     * allocates nothing for one row with no shift or scale. */
    phi_status (*scores)(phi_backend *, const phi_rows *, phi_array coefficients,
                         phi_type arithmetic, phi_array out);
    /* out ((d + 1) x k) += [Z 1]' factors, likewise. */
    phi_status (*adjoint)(phi_backend *, const phi_rows *, phi_array factors, phi_type arithmetic,
                          phi_array out);
    /* The lower triangle of out += A' diag(weights) A, for A = [Z 1 extra]; `extra` is optional.
     * Either `arithmetic` suits rows of either type. Here CSR rows too are shifted first, and the
     * work may grow with the number of shifts that are not 0. */
    phi_status (*gram)(phi_backend *, const phi_rows *, const double *weights, phi_array extra,
                       phi_type arithmetic, phi_array out);
    /* out (count x d, either type, either order) = Z. */
    phi_status (*gather)(phi_backend *, const phi_rows *, phi_array out);

    /* ---- On the cached scores of `count` rows */

    /* Each output is optional. duals = the rows' dual variables; given a `direction` q, their
     * first-order values at f + q, made feasible. weighted_duals = s duals. curvatures = s times
     * the second derivative at f. All are 0 where s is. `duals` may be the multipliers. */
    phi_status (*row_map)(phi_backend *, const phi_row_function *, int64_t count,
                          const double *scores, const double *direction, double *duals,
                          double *weighted_duals, double *curvatures);
    /* Probe up to PHI_MAX_PROBES steps, which are on the host like the results. `direction` may be
     * NULL, for zeros. */
    phi_status (*line_probe)(phi_backend *, const phi_row_function *, int64_t count,
                             const double *scores, const double *direction, const double *steps,
                             int step_count, phi_probe *probes);
    /* Multiply the positive duals by shrink_positive and the negative by shrink_negative, in
     * place; then sum, to the host. Optionally weighted_duals = s duals. */
    phi_status (*dual_sums)(phi_backend *, const phi_row_function *, int64_t count,
                            const double *scores, double *duals, double shrink_positive,
                            double shrink_negative, double *weighted_duals, phi_dual_sums *sums);

    /* Those three on a block of k columns at once. Its arrays are count x k, with a row step of 1.
     * An output may be the very same array as an input. */

    /* `row_map`; weighted_duals and curvatures may be float32. The softmax takes no direction. Its
     * duals are Y - R, and its curvatures s R (1 - R): the diagonal of each row's Hessian. `sums`
     * (PHI_BLOCK_SUMS x k, packed) is optional too. */
    phi_status (*block_map)(phi_backend *, const phi_row_function *, phi_array scores,
                            phi_array direction, phi_array duals, phi_array weighted_duals,
                            phi_array curvatures, phi_array sums);
    /* `line_probe` with one step and one probe for each column; for the softmax, one in all.
     * Without a direction the steps are not read. */
    phi_status (*block_probe)(phi_backend *, const phi_row_function *, phi_array scores,
                              phi_array direction, const double *steps, phi_probe *probes);
    /* `dual_sums` for each column, but not for the softmax. It shrinks the `given` duals, or
     * without them the rows' own, into the optional `duals`. `shrinks`, on the host, has the
     * positive and the negative factor of each column in turn; NULL for ones. */
    phi_status (*block_dual_sums)(phi_backend *, const phi_row_function *, phi_array scores,
                                  phi_array given, const double *shrinks, phi_array duals,
                                  phi_array weighted_duals, phi_dual_sums *sums);
    /* The softmax's one set of sums. Its slack is sum s KL(Y - duals, R), a row at a time. Both
     * arrays are optional outputs, and are 0 where s is. */
    phi_status (*softmax_dual_sums)(phi_backend *, const phi_row_function *, phi_array scores,
                                    const phi_softmax_dual *, phi_array duals,
                                    phi_array weighted_duals, phi_dual_sums *sums);

    /* list = the ascending positions of the values that are not 0; their number to the host. */
    phi_status (*select)(phi_backend *, const double *values, int64_t count, int64_t *list,
                         int64_t *selected);
    /* Row i of out = row list[i] of from; and the reverse, for a list without repeats. Either
     * type, or integers of one type; any steps. */
    phi_status (*take)(phi_backend *, phi_array out, phi_array from, const int64_t *list);
    phi_status (*scatter)(phi_backend *, phi_array out, phi_array from, const int64_t *list);
    /* From scores (count x outputs), `out` of either type and order. Labels: classes[score > 0] for
     * one output, else the class of the first largest score. Probabilities: loss_probability,
     * scaled to sum to 1 over several outputs (if all are exactly 0, the largest scores share the
     * 1); or the softmax's. A row with a score that is not finite gives NaN: a sum that has
     * overflowed may have either sign. */
    phi_status (*link)(phi_backend *, const phi_loss_shape *, phi_output kind,
                       const double *classes, phi_array scores, phi_array out);

    /* ---- Kernels. K(i, j) = k(left row i, right row j). Both sides share one shift and scale,
     * and each may be dense or CSR. Distances keep their digits however far the rows lie from the
     * origin, and that of a row from itself is 0. `arithmetic` suits rows of either type. */

    /* out = K, column-major, in out's type. If `lower`, the two sides are the same rows, and only
     * the lower triangle is promised; pages well above the diagonal stay untouched. */
    phi_status (*kernel_tile)(phi_backend *, const phi_kernel_function *, const phi_rows *left,
                              const phi_rows *right, bool lower, phi_array out);
    /* out (count x 1) = k(row, row). */
    phi_status (*kernel_diagonal)(phi_backend *, const phi_kernel_function *, const phi_rows *,
                                  phi_array out);
    /* out += K v, both column-major, with K never stored. If left == right it may use symmetry. */
    phi_status (*kernel_product)(phi_backend *, const phi_kernel_function *, const phi_rows *left,
                                 const phi_rows *right, phi_array v, phi_type arithmetic,
                                 phi_array out);
    /* With A = [K 1] and residuals R = A v - targets: out += A' diag(weights) R, and, if wanted,
     * squares (1 x k) += the weighted sums of R^2. `targets` is optional. K is never stored. */
    phi_status (*kernel_normal)(phi_backend *, const phi_kernel_function *, const phi_rows *left,
                                const phi_rows *right, const double *weights, phi_array v,
                                phi_array targets, phi_type arithmetic, phi_array out,
                                phi_array squares);

    /* ---- On the dual of a kernel machine, which dual.h describes */

    /* To the host. `slopes` is optional, and gets each row's steeper slope. */
    phi_status (*dual_survey)(phi_backend *, const phi_dual_problem *, double *slopes,
                              phi_dual_survey *);
    /* list = the ascending positions of `size` of the rows: the free ones if `hold_free`, and then
     * as many that would rise as would fall, drawn by the seed in favour of the steepest. `room`
     * has 4 bytes for each row. It does not wait. */
    phi_status (*working_set)(phi_backend *, const phi_dual_problem *, int64_t size, bool hold_free,
                              uint64_t seed, void *room, int64_t *list);
    /* Raise a quadratic dual by sequential minimal optimisation; the scores follow. `kernel` is the
     * rows' whole matrix, column-major, and `room` has PHI_PAIR_VECTORS doubles for each row. The
     * result is on the host. */
    phi_status (*pair_steps)(phi_backend *, const phi_dual_problem *, phi_array kernel,
                             const phi_pair_goal *, double *room, phi_pair_result *);

    /* ---- Element by element: either type and any steps, in float64; out may be an input */

    phi_status (*fill)(phi_backend *, phi_array out, double value);
    /* out = alpha a + beta b. Without b, out = alpha a + beta. */
    phi_status (*combine)(phi_backend *, phi_array out, double alpha, phi_array a, double beta,
                          phi_array b);
    phi_status (*map)(phi_backend *, phi_map kind, phi_array out, phi_array a, phi_array b);
    /* out (1 x k) = each column of a dotted with that of b. Without b, the sums of the columns. */
    phi_status (*dots)(phi_backend *, phi_array out, phi_array a, phi_array b);
    /* Overwrite the strict upper triangle with the lower's mirror image, or with zeros. */
    phi_status (*fill_upper)(phi_backend *, phi_array a, bool mirror);

    /* ---- Dense algebra: one type in a call, float32 or float64. Symmetric and triangular
     * matrices are the lower triangles of column-major arrays; the others may be in either order.
     * Where beta is 0, out is not read. */

    /* out = alpha a b + beta out. */
    phi_status (*gemm)(phi_backend *, phi_array out, double alpha, phi_array a, phi_array b,
                       double beta);
    /* The symmetric out = alpha a a' + beta out. */
    phi_status (*syrk)(phi_backend *, phi_array out, double alpha, phi_array a, double beta);
    /* out = alpha symmetric b + beta out; b and out are column-major. */
    phi_status (*symm)(phi_backend *, phi_array out, double alpha, phi_array symmetric, phi_array b,
                       double beta);
    /* a = L with L L' = a. *factored, on the host, is false if a is not positive definite or not
     * finite, and a is then spoilt. */
    phi_status (*cholesky)(phi_backend *, phi_array a, bool *factored);
    /* b = inverse(L) b, or inverse(L') b. */
    phi_status (*solve_triangular)(phi_backend *, phi_array lower, bool transposed, phi_array b);
    /* `cholesky` for m matrices side by side in a (n x nm), with a `factored` for each. */
    phi_status (*cholesky_each)(phi_backend *, phi_array a, bool *factored);
    /* Column j of b = inverse(L L') times it, for number which[j] of such factors. `which` is on
     * the host. b is column-major, and it and the arithmetic are float64. */
    phi_status (*solve_each)(phi_backend *, phi_array factors, const int64_t *which, phi_array b);
    /* Float64, column-major, rows >= columns: the upper triangle of a = R of its QR factorisation.
     * The rest is spoilt. */
    phi_status (*qr)(phi_backend *, phi_array a);
    /* Float64: the symmetric a = its eigenvectors; values (n x 1) ascend. */
    phi_status (*eigen)(phi_backend *, phi_array a, phi_array values);
    /* Float64, column-major, m >= n: a = u diag(values) vt, with u m x n, vt n x n and values
     * descending; a is spoilt. */
    phi_status (*svd)(phi_backend *, phi_array a, phi_array u, phi_array values, phi_array vt);

    /* ---- Optional, for a backend in host memory */

    /* For each of `count` functions and sweeps, maximise the dual in each listed row's variable in
     * turn, for any convex loss but the exponential. The rows are row-major or CSR, with no shift.
     */
    phi_status (*dual_sweeps)(phi_backend *, const phi_rows *, const phi_row_function *,
                              phi_dual_sweep *, int count);
} phi_backend_ops;

/* The rates are nominal, for the whole device. They are for `price`, by which solvers choose. */
typedef struct phi_traits {
    char name[256];
    phi_memory memory; /* where the backend's memory is */
    int64_t threads;
    double f32_flops, f64_flops, bytes_per_second;
    double call_seconds; /* the cost of an operation that waits, however small it is */
} phi_traits;

struct phi_backend {
    const phi_backend_ops *ops;
    void *state; /* the backend's own */
    phi_traits traits;
    int64_t memory_limit, memory_used, memory_peak;
    bool dead; /* set by the backend after a fault that it cannot outlive; `enter` then fails */
    /* phi_set_message, which the module cannot link to. Set by whoever opens the backend. */
    __attribute__((format(printf, 1, 2))) void (*set_message)(const char *format, ...);
    void (*suggest)(phi_option option); /* phi_suggest, likewise; or NULL */
    /* For a GPU, the CPU backend with the context's threads. Set likewise. */
    phi_backend *host;
    /* Optional: whether to abandon the operation in hand; see phi_pause. */
    bool (*interrupted)(void *state);
    void *interrupt_state;
    double seconds_since_pause;
    double shortfall;     /* by how many bytes the memory limit last refused something */
    int64_t scratch_used; /* the part of memory_used that is scratch space */
    bool counting;        /* allocations only add to memory_used, whatever the limit is */
    int scratch_halvings; /* above 0 while a call makes do with less scratch space; see retry.h */
};

/* Open a backend in a struct that is zeroed but for set_message, suggest and host. The memory limit
 * is the one in the options, capped on a GPU by what is free; for 0, what is free (on the CPU,
 * under the cgroup's limit). With a limit given, opening the CPU backend allocates nothing and
 * reads no file.
 */
phi_status phi_host_open(const phi_context_options *options, phi_backend *backend);

/* The CUDA module's one export, named PHI_CUDA_OPEN. It sets *gpu_count even if it fails. */
typedef phi_status phi_cuda_open_function(int backend_version, const phi_context_options *options,
                                          phi_backend *backend, int32_t *gpu_count);
#define PHI_CUDA_OPEN "phi_cuda_open"

static inline int64_t phi_memory_left(const phi_backend *backend)
{
    return backend->memory_limit - backend->memory_used;
}

static inline int64_t phi_scratch_limit(const phi_backend *backend)
{
    return backend->memory_limit / 8 >> backend->scratch_halvings;
}

static inline phi_status phi_check_room(phi_backend *backend, int64_t bytes)
{
    if (bytes <= phi_memory_left(backend) || backend->counting) return PHI_OK;
    backend->shortfall = (double)(bytes - phi_memory_left(backend));
    backend->set_message(
        "this needs %lld more bytes, and %lld are left under the memory limit of %lld",
        (long long)bytes, (long long)phi_memory_left(backend), (long long)backend->memory_limit);
    if (backend->suggest) backend->suggest(PHI_OPTION_MEMORY_LIMIT);
    return PHI_ERROR_MEMORY;
}

static inline void phi_count_bytes(phi_backend *backend, int64_t change)
{
    backend->memory_used += change;
    backend->memory_peak = phi_max(backend->memory_peak, backend->memory_used);
}

static inline phi_status phi_allocate(phi_backend *backend, int64_t bytes, void **block)
{
    *block = NULL;
    phi_status status = phi_check_room(backend, bytes);
    if (status == PHI_OK) status = backend->ops->allocate(backend, phi_max(bytes, 1), block);
    if (status == PHI_OK) phi_count_bytes(backend, bytes);
    return status;
}

static inline void phi_release(phi_backend *backend, void *block, int64_t bytes)
{
    if (!block) return;
    backend->ops->release(backend, block);
    backend->memory_used -= bytes;
}

/* Long work is cut into pieces of about this length, at the nominal rates. */
#define PHI_PIECE_SECONDS 0.2

/* Call this before each piece, on the caller's thread. PHI_CANCELLED abandons the operation, whose
 * outputs are then spoilt. It goes by the work done, not the clock, so that runs repeat. */
static inline phi_status phi_pause(phi_backend *backend, double piece_seconds)
{
    if (!backend->interrupted) return PHI_OK;
    const bool due = backend->seconds_since_pause >= PHI_PIECE_SECONDS;
    backend->seconds_since_pause = piece_seconds + (due ? 0 : backend->seconds_since_pause);
    if (!due) return PHI_OK;
    const phi_status status = backend->ops->fence(backend);
    return status == PHI_OK && backend->interrupted(backend->interrupt_state) ? PHI_CANCELLED
                                                                              : status;
}

/* All the rows of a matrix, unshifted. */
static inline phi_rows phi_all_rows(const phi_matrix *x)
{
    const phi_rows rows = {*x, NULL, 0, x->rows, NULL, NULL, NULL, 0};
    return rows;
}

/* The shape of the chosen rows. CSR rows that were not counted are taken to be full. */
static inline phi_shape phi_rows_shape(const phi_rows *rows)
{
    const phi_matrix *x = &rows->x;
    const bool counted = x->layout == PHI_CSR && rows->cells > 0;
    const phi_shape shape = {rows->count, x->columns, x->type, x->layout,
                             counted ? (double)rows->cells / (double)x->rows : (double)x->columns};
    return shape;
}

/* `count` of the chosen rows, from position `first`. */
static inline phi_rows phi_some_rows(phi_rows rows, int64_t first, int64_t count)
{
    if (rows.list)
        rows.list += first;
    else
        rows.first += first;
    rows.count = count;
    return rows;
}

#ifdef __cplusplus
}
#endif

#endif
