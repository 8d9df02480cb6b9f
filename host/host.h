/* The CPU backend's own interface: threads, scratch space and BLAS. */
#ifndef PHI_HOST_HOST_H
#define PHI_HOST_HOST_H

#include "core/error.h"
#include "host/operations.h"
#include "host/simd.h"
#include "host/workers.h"

/* The backend's `state`. It points to a shared constant until scratch space is first needed, so
 * that opening allocates nothing. From then on it is the header of the scratch block. */
typedef struct phi_host_state {
    const phi_simd *f32, *f64;
    int64_t block_bytes; /* 0 for the constant */
    const struct phi_host_state *constant;
} phi_host_state;

static inline const phi_simd *phi_host_simd(const phi_backend *backend, phi_type arithmetic)
{
    const phi_host_state *state = backend->state;
    return arithmetic == PHI_F32 ? state->f32 : state->f64;
}

/* The bytes that this process may still take: what is available, under its cgroup's limits. */
int64_t phi_host_free_memory(void);
/* The bytes that `ulimit -v` and `-d` let it still map; INT64_MAX if neither is set. */
int64_t phi_host_address_space(void);

/* ---- Threads and scratch space (team.c) */

/* An operation is split into parts, which are the tasks of the thread pool. Their number depends on
 * the size of the work and the context's thread count, not on how many threads run them, so results
 * are reproducible. Each part has its own scratch space. */
typedef struct phi_team {
    int parts;
    int64_t part_bytes, part_step;
    char *scratch;
    int64_t shared_bytes; /* of scratch space that all parts may use */
    char *shared;
    bool flush_subnormals; /* while a part runs; for float32, where they are common and slow */
} phi_team;

/* The number of parts worth using for about so many processor cycles of work. */
int phi_parts_for(const phi_backend *backend, double cycles);

/* The scratch bytes that an operation may use. */
int64_t phi_scratch_budget(const phi_backend *backend);

/* Reserve `bytes` in each part's scratch space. Returns their offset. */
static inline int64_t phi_reserve(phi_team *team, int64_t bytes)
{
    const int64_t offset = team->part_bytes;
    team->part_bytes += phi_round_up(bytes, PHI_CACHE_LINE);
    return offset;
}

/* Allocate what was reserved. Lowers team->parts if they do not all fit the budget. */
phi_status phi_acquire_scratch(phi_backend *backend, phi_team *team);
void phi_release_scratch(phi_backend *backend);

static inline void *phi_scratch_of(const phi_team *team, int part, int64_t offset)
{
    return team->scratch + part * team->part_step + offset;
}

void phi_run_parts(const phi_team *team, phi_task *task, void *job);

/* A part's range in an even split of `count` items. */
phi_range phi_share_of(const phi_team *team, int part, int64_t count);
/* Its columns of a lower trapezoid, split so that parts get equal areas. It may be empty. */
phi_range phi_lower_share_of(const phi_team *team, int part, int64_t rows, int64_t columns);

/* out += the packed float64 array at `offset` of each part, in the order of the parts. */
void phi_add_parts(const phi_backend *backend, const phi_team *team, int64_t offset, phi_array out);

/* ---- Products (level3.c) */

/* In parallel. It overwrites the scratch space. */
phi_status phi_multiply(phi_backend *backend, phi_product product);

/* On the calling thread, for sizes that fit an int. `workspace` has phi_product_workspace bytes for
 * out's longer side; if it is NULL, OpenBLAS does the work. */
void phi_serial_product(const phi_simd *simd, phi_product product, void *workspace);
int64_t phi_product_workspace(const phi_simd *simd, int64_t side, int64_t depth);

/* ---- OpenBLAS's own state (openblas.c) */

/* Make OpenBLAS map a buffer for each of the backend's threads. Fails if not even one fits. */
phi_status phi_open_blas(phi_backend *backend);
void phi_close_blas(const phi_backend *backend);

/* Bracket every call of BLAS or LAPACK, which then runs on the calling thread alone. The
 * application's thread settings are restored after each call, so its callbacks see them unchanged.
 * Brackets do not nest, and must not enclose phi_run_parts. */
typedef struct phi_blas_call {
    int callers_threads;
    bool buffers_scarce;
} phi_blas_call;

phi_blas_call phi_begin_blas(void);
void phi_end_blas(phi_blas_call call);

/* ---- BLAS (blas.c) */

/* On the calling thread, for sizes that fit an int. */
void phi_blas_product(const phi_product *product);

phi_status phi_multiply_by_blas(phi_backend *backend, const phi_product *product);
phi_status phi_symm_by_blas(phi_backend *backend, phi_array out, double alpha, phi_array symmetric,
                            phi_array b, double beta);
phi_status phi_solve_by_blas(phi_backend *backend, phi_array lower, bool transposed, phi_array b);

/* Refuse an array that the 32-bit sizes of BLAS and LAPACK cannot describe. */
phi_status phi_check_blas_size(phi_backend *backend, phi_array a);

/* A team of at most `most` parts for so many BLAS flops. */
phi_team phi_algebra_team(const phi_backend *backend, phi_type type, double flops, int64_t most);

/* ---- LAPACK (lapack.c) */

/* The bytes that `qr`, `eigen` or `svd` takes; infinite if LAPACK's sizes cannot hold them. */
double phi_lapack_workspace(const phi_backend *backend, const phi_work *work);

/* ---- Small helpers */

static inline double *phi_doubles(phi_array a, int64_t row, int64_t column)
{
    return (double *)a.values + row * a.row_step + column * a.column_step;
}

static inline double phi_element(phi_array a, int64_t row, int64_t column)
{
    return phi_value_at(a.values, a.type, row * a.row_step + column * a.column_step);
}

static inline void phi_set_element(phi_array a, int64_t row, int64_t column, double value)
{
    const int64_t at = row * a.row_step + column * a.column_step;
    if (a.type == PHI_F32)
        ((float *)a.values)[at] = (float)value;
    else
        ((double *)a.values)[at] = value;
}

static inline phi_array phi_row_major(phi_type type, void *values, int64_t rows, int64_t columns,
                                      int64_t stride)
{
    return (phi_array){values, rows, columns, stride, 1, type, PHI_MEMORY_HOST};
}

/* Column k of a function of several. */
static inline phi_row_function phi_column_function(phi_row_function function, int64_t k)
{
    if (function.targets) function.targets += k * function.target_step;
    if (function.weights) function.weights += k * function.weight_step;
    if (function.multipliers) function.multipliers += k * function.multiplier_step;
    if (function.positives) function.positive = function.positives[k];
    if (function.offsets) function.offsets += k;
    function.positives = NULL;
    return function;
}

/* The mean number of stored cells in a row. */
static inline double phi_cells_per_row(const phi_matrix *x)
{
    if (x->layout != PHI_CSR || x->rows == 0) return (double)x->columns;
    const int64_t cells = phi_stored_cells(x, x->rows - 1).end - phi_stored_cells(x, 0).first;
    return (double)cells / (double)x->rows;
}

/* phi_rows_shape, whether or not the cells were counted. */
static inline phi_shape phi_host_shape(const phi_rows *rows)
{
    phi_shape shape = phi_rows_shape(rows);
    shape.cells_a_row = phi_cells_per_row(&rows->x);
    return shape;
}

/* The number of parts for one pass over the rows, with `columns` vectors. */
static inline int phi_parts_for_pass(const phi_backend *backend, const phi_rows *rows,
                                     int64_t columns)
{
    const double cycles_per_row = 8, cycles_per_cell = rows->x.layout == PHI_CSR ? 3 : 0.75;
    const double cycles = cycles_per_row + cycles_per_cell * phi_cells_per_row(&rows->x);
    /* Listed rows mostly wait for memory, and gain from threads much sooner. */
    const double waiting = rows->list ? 400 + 4 * phi_cells_per_row(&rows->x) : 0;
    return phi_parts_for(backend, (cycles * (double)columns + waiting) * (double)rows->count);
}

/* `copy` on the calling thread. */
void phi_serial_copy(phi_array to, phi_array from);

#endif
