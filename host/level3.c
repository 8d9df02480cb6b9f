/* GEMM, SYRK, SYMM and TRSM in parallel, on the micro-kernels of simd/gemm.c. OpenBLAS takes
 * results with few rows or columns, and everything in the portable build.
 *
 * The alternative is serial OpenBLAS calls on the same threads. Its time over ours, by
 * bench/algebra.c on one core of a Zen 4, across float64 and float32, and across Debian's OpenBLAS
 * 0.3.21 and 0.3.34 (0.3.30 for AVX2):
 *
 *                                    AVX-512       AVX2
 *     GEMM and SYRK, square          1.0 - 1.1     0.8 - 1.1
 *     GEMM, 10 columns               1.1 - 1.9     1.1 - 1.2
 *     TRSM, order 1,024              1.5 - 1.7     0.9 - 1.2
 *     Cholesky, order 300 and 2,000  1.1 - 1.3     0.9 - 1.1
 *     Gram, 32 and 128 columns       1.4 - 2.3     1.2 - 1.7
 *
 * TRSM, Cholesky and narrow Gram matrices justify the micro-kernel and the packing. Large GEMM and
 * SYRK do not beat a well-matched OpenBLAS. They are kept because OpenBLAS may run a processor that
 * it does not know on its SSE3 kernels, as 0.3.24 does a Raptor Lake, and it chooses before this
 * library is loaded. SYRK then takes 4.5 to 5 times as long (OPENBLAS_CORETYPE=Prescott). */
#include "host/host.h"

#include <stdatomic.h>

enum {
    /* Of a result. With fewer rows or columns, packing costs more than it saves. */
    MIN_SIDE = 8,
    /* A multiple of every instruction set's MR. */
    BLOCK_UNIT = 48,
    /* BLIS's NC. A wider block of B repacks A less often, but takes more workspace and L3 cache. */
    NC = 1152
};

static bool suits_micro_kernels(const phi_simd *simd, phi_array out, int64_t depth)
{
    return simd->use_micro_kernels && phi_min(out.rows, out.columns) >= MIN_SIDE && depth > 0;
}

/* The same product with a column-major result: (a b)' = b' a'. */
static phi_product by_columns(phi_product product)
{
    if (product.out.row_step == 1) return product;
    const phi_array a = phi_transposed(product.b);
    product.b = phi_transposed(product.a);
    product.a = a;
    product.out = phi_transposed(product.out);
    return product;
}

/* The block at (i, j), which in a lower triangle is on the diagonal or wholly below it. */
static phi_product block_of(phi_product product, int64_t i, int64_t j, int64_t rows,
                            int64_t columns)
{
    rows = phi_min(rows, product.out.rows - i);
    columns = phi_min(columns, product.out.columns - j);
    product.out = phi_block(product.out, i, j, rows, columns);
    product.a = phi_row_range(product.a, i, rows);
    product.b = phi_column_range(product.b, j, columns);
    product.lower &= i == j;
    return product;
}

int64_t phi_product_workspace(const phi_simd *simd, int64_t side, int64_t depth)
{
    return simd->use_micro_kernels ? simd->gemm_workspace(side, phi_min(side, NC), depth) : 0;
}

void phi_serial_product(const phi_simd *simd, phi_product product, void *workspace)
{
    if (!workspace || !suits_micro_kernels(simd, product.out, product.a.columns)) {
        phi_blas_product(&product);
        return;
    }
    product = by_columns(product);
    for (int64_t j = 0; j < product.out.columns; j += NC) {
        const phi_product block = block_of(product, product.lower ? j : 0, j, product.out.rows, NC);
        simd->gemm(&block, workspace);
    }
}

/* Blocks are scheduled dynamically. No result depends on which part computes it. */
typedef struct product_job {
    const phi_simd *simd;
    phi_product product;
    int64_t block_rows, block_columns;
    phi_team team;
    atomic_int_fast64_t next;
} product_job;

static void multiply_blocks(void *argument, int part)
{
    product_job *job = argument;
    const int64_t down = phi_divide_up(job->product.out.rows, job->block_rows);
    const int64_t across = phi_divide_up(job->product.out.columns, job->block_columns);
    for (int64_t at = job->next++; at < down * across; at = job->next++) {
        const int64_t i = at % down * job->block_rows, j = at / down * job->block_columns;
        if (job->product.lower && i < j) continue;
        const phi_product block = block_of(job->product, i, j, job->block_rows, job->block_columns);
        job->simd->gemm(&block, phi_scratch_of(&job->team, part, 0));
    }
}

static int64_t even_block(int64_t side, int64_t pieces)
{
    return phi_round_up(phi_divide_up(side, pieces), BLOCK_UNIT);
}

static phi_team team_for(const phi_backend *backend, phi_array out, int64_t depth)
{
    const double products_per_cycle = out.type == PHI_F32 ? 32 : 16;
    const double cycles =
        (double)out.rows * (double)out.columns * (1 + (double)depth / products_per_cycle);
    return (phi_team){.parts = phi_parts_for(backend, cycles),
                      .flush_subnormals = out.type == PHI_F32};
}

/* Choose the largest blocks that balance the parts and fit the scratch budget. False if none
 * fit. */
static bool plan_blocks(const phi_backend *backend, product_job *job)
{
    const phi_array out = job->product.out;
    const int64_t parts = job->team.parts, budget = phi_scratch_budget(backend) / parts;
    int64_t down = 1, across = phi_divide_up(out.columns, NC);
    for (;;) {
        if (job->product.lower) down = across;
        job->block_rows = even_block(out.rows, down);
        job->block_columns = even_block(out.columns, across);
        const int64_t workspace = phi_round_up(
            job->simd->gemm_workspace(job->block_rows, job->block_columns, job->product.a.columns),
            PHI_CACHE_LINE);
        const int64_t blocks = job->product.lower ? across * across / 2 : down * across;
        const bool shared =
            parts == 1 || blocks >= 4 * parts || (!job->product.lower && blocks % parts == 0);
        const bool smallest = phi_max(job->block_rows, job->block_columns) == BLOCK_UNIT;
        if (smallest || (shared && workspace <= budget)) {
            phi_reserve(&job->team, workspace);
            return workspace <= budget;
        }
        if (!job->product.lower && job->block_rows > job->block_columns)
            down++;
        else
            across++;
    }
}

phi_status phi_multiply(phi_backend *backend, phi_product product)
{
    product_job job = {.simd = phi_host_simd(backend, product.out.type),
                       .product = by_columns(product),
                       .team = team_for(backend, product.out, product.a.columns)};
    if (!suits_micro_kernels(job.simd, product.out, product.a.columns) ||
        !plan_blocks(backend, &job))
        return phi_multiply_by_blas(backend, &product);
    PHI_TRY(phi_acquire_scratch(backend, &job.team));
    phi_run_parts(&job.team, multiply_blocks, &job);
    return PHI_OK;
}

phi_status phi_host_gemm(phi_backend *backend, phi_array out, double alpha, phi_array a,
                         phi_array b, double beta)
{
    return phi_multiply(backend, (phi_product){out, a, b, alpha, beta, false});
}

phi_status phi_host_syrk(phi_backend *backend, phi_array out, double alpha, phi_array a,
                         double beta)
{
    return phi_multiply(backend, (phi_product){out, a, phi_transposed(a), alpha, beta, true});
}

/* y = alpha S x + beta y. Each part multiplies by some columns of the triangle. Part 0 adds to y,
 * and the others to private vectors that are added afterwards. */
typedef struct symv_job {
    const phi_simd *simd;
    phi_array out, symmetric, x;
    double alpha;
    phi_team team;
} symv_job;

static void symv_share(void *argument, int part)
{
    const symv_job *job = argument;
    const int64_t order = job->out.rows;
    const phi_range share = phi_lower_share_of(&job->team, part, order, order);
    const int64_t first = share.first, rows = order - first;
    void *sums = part == 0 ? job->out.values : phi_scratch_of(&job->team, part, 0);
    if (part > 0) memset(sums, 0, rows * phi_type_bytes(job->out.type));
    job->simd->symv(phi_block(job->symmetric, first, first, rows, share.end - first), job->alpha,
                    phi_row_range(job->x, first, rows).values, sums);
}

static phi_status symv(phi_backend *backend, phi_array out, double alpha, phi_array symmetric,
                       phi_array x, double beta)
{
    const int64_t order = out.rows, bytes = order * phi_type_bytes(out.type);
    const double flops = 8 * (double)order * (double)order; /* as long as reading it takes */
    const int64_t most = phi_scratch_budget(backend) / (bytes + PHI_CACHE_LINE);
    symv_job job = {phi_host_simd(backend, out.type),
                    out,
                    symmetric,
                    x,
                    alpha,
                    phi_algebra_team(backend, out.type, flops, most)};
    if (job.team.parts > 1) phi_reserve(&job.team, bytes);
    PHI_TRY(phi_acquire_scratch(backend, &job.team));
    for (int64_t i = 0; i < order; i++)
        phi_set_element(out, i, 0, beta == 0 ? 0 : beta * phi_element(out, i, 0));
    phi_run_parts(&job.team, symv_share, &job);
    for (int part = 1; part < job.team.parts; part++) {
        const int64_t first = phi_lower_share_of(&job.team, part, order, order).first;
        const void *sums = phi_scratch_of(&job.team, part, 0);
        for (int64_t i = first; i < order; i++)
            phi_set_element(out, i, 0,
                            phi_element(out, i, 0) + phi_value_at(sums, out.type, i - first));
    }
    return PHI_OK;
}

phi_status phi_host_symm(phi_backend *backend, phi_array out, double alpha, phi_array symmetric,
                         phi_array b, double beta)
{
    enum { FEW_COLUMNS = 3 }; /* packing the matrix costs more than reading it thrice */
    if (out.columns <= FEW_COLUMNS) {
        for (int64_t j = 0; j < out.columns; j++)
            PHI_TRY(symv(backend, phi_column(out, j), alpha, symmetric, phi_column(b, j), beta));
        return PHI_OK;
    }
    const int64_t step = PHI_GEMM_KC;
    for (int64_t first = 0; first < out.rows; first += step) {
        const int64_t count = phi_min(step, out.rows - first), end = first + count;
        const phi_array below = phi_block(symmetric, end, first, out.rows - end, count);
        const phi_array own_out = phi_row_range(out, first, count);
        const phi_array own_b = phi_row_range(b, first, count);
        PHI_TRY(phi_symm_by_blas(backend, own_out, alpha,
                                 phi_block(symmetric, first, first, count, count), own_b, beta));
        if (below.rows == 0) break;
        PHI_TRY(phi_host_gemm(backend, own_out, alpha, phi_transposed(below),
                              phi_row_range(b, end, below.rows), 1));
        PHI_TRY(
            phi_host_gemm(backend, phi_row_range(out, end, below.rows), alpha, below, own_b, beta));
        beta = 1;
    }
    return PHI_OK;
}

typedef struct solve_job {
    const phi_simd *simd;
    phi_array triangle, b;
    bool upper;
    phi_team team;
} solve_job;

static void solve_share(void *argument, int part)
{
    const solve_job *job = argument;
    const phi_range share = phi_share_of(&job->team, part, job->b.columns);
    job->simd->trsm(job->triangle, job->upper,
                    phi_column_range(job->b, share.first, share.end - share.first),
                    phi_scratch_of(&job->team, part, 0));
}

/* TRSV in blocks: the diagonal blocks are serial, and the GEMV updates are parallel. */
static phi_status solve_column(phi_backend *backend, phi_array lower, bool transposed, phi_array b)
{
    const int64_t step = 2 * PHI_GEMM_KC;
    for (int64_t done = 0; done < b.rows; done += step) {
        const int64_t count = phi_min(step, b.rows - done);
        const int64_t first = transposed ? b.rows - done - count : done, end = first + count;
        const phi_array below = phi_block(lower, end, first, b.rows - end, count);
        const phi_array own = phi_row_range(b, first, count);
        const phi_array rest = phi_row_range(b, end, below.rows);
        if (transposed && below.rows > 0)
            PHI_TRY(phi_host_gemm(backend, own, -1, phi_transposed(below), rest, 1));
        PHI_TRY(phi_solve_by_blas(backend, phi_block(lower, first, first, count, count), transposed,
                                  own));
        if (!transposed) PHI_TRY(phi_host_gemm(backend, rest, -1, below, own, 1));
    }
    return PHI_OK;
}

/* Blocked substitution: X1 = inverse(L11) B1, then B2 -= L21 X1. */
phi_status phi_host_solve_triangular(phi_backend *backend, phi_array lower, bool transposed,
                                     phi_array b)
{
    if (b.columns == 1) return solve_column(backend, lower, transposed, b);
    const int64_t order = b.rows, step = phi_min(order, PHI_GEMM_KC);
    const phi_array triangle = transposed ? phi_transposed(lower) : lower;
    solve_job job = {.simd = phi_host_simd(backend, b.type),
                     .upper = transposed,
                     .team = team_for(backend, phi_row_range(b, 0, step), step / 2)};
    phi_reserve(&job.team,
                (step + 2 * BLOCK_UNIT) * (step + PHI_GEMM_MAX_NR) * phi_type_bytes(b.type));
    if (!suits_micro_kernels(job.simd, b, order) ||
        job.team.part_bytes > phi_scratch_budget(backend))
        return phi_solve_by_blas(backend, lower, transposed, b);
    for (int64_t done = 0; done < order; done += step) {
        const int64_t count = phi_min(step, order - done), left = order - done - count;
        const int64_t first = transposed ? left : done, others = transposed ? 0 : done + count;
        job.triangle = phi_block(triangle, first, first, count, count);
        job.b = phi_row_range(b, first, count);
        PHI_TRY(phi_acquire_scratch(backend, &job.team));
        phi_run_parts(&job.team, solve_share, &job);
        if (left == 0) break;
        PHI_TRY(phi_host_gemm(backend, phi_row_range(b, others, left), -1,
                              phi_block(triangle, others, first, left, count), job.b, 1));
    }
    return PHI_OK;
}
