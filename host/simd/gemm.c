/* GEMM, SYRK and TRSM on one thread, in the structure of BLIS:
 *
 *     C = alpha A B + beta C
 *
 * A is packed in MC x KC blocks and B in KC x NC blocks, both as micro-panels of MR lines. The
 * micro-kernel holds an MR x NR tile of C in registers. It loads vectors from a micro-panel of A,
 * and broadcasts values from NR lines of one of B. host/level3.c compares this with OpenBLAS. */
#include "host/simd/functions.h"

enum {
    VECTORS = MR / LANES,
    /* A wider tile reuses each load of A more, until its sums no longer fit the registers. */
    NR = PHI_VECTOR_BYTES == 64 ? PHI_GEMM_MAX_NR
         : LANES < 4            ? LANES
                                : 4,
    /* A narrower variant, for the last columns. */
    EDGE_NR = 2,
    /* A larger block of A reads B less often, but must stay in the L2 cache. */
    L2_BLOCK_BYTES = 6144 * PHI_VECTOR_BYTES,
    MC = L2_BLOCK_BYTES / (PHI_GEMM_KC * MR * sizeof(scalar)) * MR
};
_Static_assert(MR % NR == 0, "a tile's columns lie in one micro-panel");

/* out(i, j) = alpha sum_k a[k a_step + i] b[k b_step + j] + beta out(i, j), for whole vectors of i,
 * and j below EDGE_NR or NR. */
typedef struct micro_tile {
    const scalar *a, *b;
    int64_t a_step, b_step, depth;
    scalar alpha, beta, *out;
    int64_t out_step;
    const char *prefetch; /* advances by prefetch_step bytes for each k */
    int64_t prefetch_step;
} micro_tile;

SPECIALISED void micro_kernel_of(const micro_tile *job, int vectors, int columns)
{
    real sums[NR][VECTORS] = {0};
    const scalar *a = job->a, *b = job->b;
    const char *prefetch = job->prefetch;
    _Pragma("GCC unroll 2") for (int64_t k = job->depth; k > 0; k--)
    {
        __builtin_prefetch(prefetch, 0, 2);
        real left[VECTORS];
        UNROLLED for (int i = 0; i < vectors; i++) left[i] = load(a + i * LANES);
        UNROLLED for (int j = 0; j < columns; j++)
        {
            UNROLLED for (int i = 0; i < vectors; i++) sums[j][i] += left[i] * broadcast(b[j]);
        }
        a += job->a_step;
        b += job->b_step;
        prefetch += job->prefetch_step;
    }
    const micro_tile own = *job;
    UNROLLED for (int j = 0; j < columns; j++)
    {
        UNROLLED for (int i = 0; i < vectors; i++)
        {
            scalar *out = own.out + j * own.out_step + i * LANES;
            const real product = own.alpha * sums[j][i];
            store(out, own.beta == 0 ? product : product + own.beta * load(out));
        }
    }
}

SPECIALISED void micro_kernel_for_rows(const micro_tile *job, int64_t rows, int columns)
{
    if (rows > 2 * LANES)
        micro_kernel_of(job, 3, columns);
    else if (rows > LANES)
        micro_kernel_of(job, 2, columns);
    else
        micro_kernel_of(job, 1, columns);
}

__attribute__((noinline)) static void micro_kernel(const micro_tile *job, int64_t rows,
                                                   int64_t columns)
{
    if (columns > EDGE_NR)
        micro_kernel_for_rows(job, rows, NR);
    else
        micro_kernel_for_rows(job, rows, EDGE_NR);
}

/* For a tile at an edge or on the diagonal, through a buffer. Column j begins at row `top + j`. */
static void edge_micro_kernel(micro_tile job, int64_t rows, int64_t columns, int64_t top)
{
    scalar products[NR][MR], *out = job.out;
    const scalar beta = job.beta;
    const int64_t step = job.out_step;
    job.beta = 0;
    job.out = products[0];
    job.out_step = MR;
    micro_kernel(&job, rows, columns);
    for (int64_t j = 0; j < columns; j++, out += step) {
        for (int64_t i = phi_max(top + j, 0); i < rows; i++)
            out[i] = beta == 0 ? products[j][i] : products[j][i] + beta * out[i];
    }
}

/* The first value of a line of packed micro-panels. */
static const scalar *packed_line(const scalar *panels, int64_t line, int64_t depth)
{
    return panels + line / MR * MR * depth + line % MR;
}

/* The loops over the micro-tiles of packed blocks a and b. Column j begins at row `top + j`. */
static void macro_kernel(int64_t height, int64_t width, const scalar *a, const scalar *b,
                         micro_tile job, int64_t top)
{
    scalar *const out = job.out;
    for (int64_t j = 0; j < width && top + j < height; j += NR) {
        const int64_t columns = phi_min(NR, width - j);
        job.b = packed_line(b, j, job.depth);
        job.prefetch = (const char *)packed_line(b, j + NR, job.depth);
        for (int64_t i = phi_max(top + j, 0) / LANES * LANES, rows; i < height; i += rows) {
            rows = phi_min(MR - i % MR, height - i);
            job.a = packed_line(a, i, job.depth);
            job.out = out + i + j * job.out_step;
            for (int64_t column = 0; column < columns; column++) {
                const char *cells = (const char *)(job.out + column * job.out_step);
                UNROLLED for (int at = 0; at <= VECTORS * PHI_VECTOR_BYTES; at += PHI_CACHE_LINE)
                    __builtin_prefetch(cells + at, 1, 2);
            }
            if (rows % LANES == 0 && columns == NR && top + j + NR <= i + 1)
                micro_kernel(&job, rows, columns);
            else
                edge_micro_kernel(job, rows, columns, top + j - i);
        }
    }
}

int64_t gemm_workspace_bytes(int64_t rows, int64_t columns, int64_t depth)
{
    const int64_t packed = phi_min(phi_round_up(rows, MR), MC) + phi_round_up(columns, MR);
    return packed * phi_min(depth, PHI_GEMM_KC) * (int64_t)sizeof(scalar);
}

void packed_gemm(const phi_product *product, void *workspace)
{
    const phi_array out = product->out;
    const int64_t whole = product->a.columns;
    const int64_t step = phi_divide_up(whole, phi_max(phi_divide_up(whole, PHI_GEMM_KC), 1));
    scalar *b = workspace, *a = b + phi_round_up(out.columns, MR) * step;
    micro_tile job = {.a_step = MR,
                      .b_step = MR,
                      .alpha = (scalar)product->alpha,
                      .out_step = out.column_step,
                      .prefetch_step = MR * sizeof(scalar)};
    for (int64_t k = 0; k < whole; k += step) {
        job.beta = k == 0 ? (scalar)product->beta : 1;
        job.depth = phi_min(step, whole - k);
        pack_micro_panels(phi_transposed(phi_row_range(product->b, k, job.depth)), b);
        for (int64_t i = 0; i < out.rows; i += MC) {
            const int64_t rows = phi_min(MC, out.rows - i);
            pack_micro_panels(phi_block(product->a, i, k, rows, job.depth), a);
            job.out = (scalar *)out.values + i;
            macro_kernel(rows, out.columns, a, b, job, product->lower ? -i : -out.columns);
        }
    }
}

/* The micro-kernel reads the row-major panel in place, as both of its operands. */
void unpacked_syrk(const phi_syrk_job *syrk)
{
    const int64_t order = syrk->order, stride = syrk->stride;
    int64_t tiles = 0;
    for (int64_t j = 0; j < order; j += NR) tiles += phi_divide_up(j + NR, MR);
    micro_tile job = {.a_step = stride,
                      .b_step = stride,
                      .depth = syrk->rows,
                      .alpha = 1,
                      .beta = 1,
                      .out_step = stride,
                      .prefetch = syrk->ahead,
                      .prefetch_step =
                          phi_min(phi_divide_up(syrk->ahead_bytes, phi_max(tiles * syrk->rows, 1)),
                                  PHI_CACHE_LINE)};
    for (int64_t j = 0; j < order; j += NR) {
        const int64_t end = phi_min(j + NR, order);
        job.b = (const scalar *)syrk->panel + j;
        for (int64_t i = 0; i < end; i += MR, job.prefetch += job.prefetch_step * job.depth) {
            job.a = (const scalar *)syrk->panel + i;
            job.out = (scalar *)syrk->out + i + j * stride;
            micro_kernel(&job, phi_min(MR, end - i), end - j);
        }
    }
}

/* Substitution in the diagonal block `own` of a micro-panel x, from which the solved unknowns have
 * been subtracted. */
static void substitute(const scalar *factors, phi_range own, bool upper, scalar *x)
{
    const int64_t count = own.end - own.first;
    factors += own.first * MR;
    x += own.first * MR;
    for (int64_t done = 0; done < count; done++) {
        const int64_t i = upper ? count - 1 - done : done, first = upper ? i + 1 : 0;
        real sums[VECTORS];
        UNROLLED for (int v = 0; v < VECTORS; v++) sums[v] = load(x + i * MR + v * LANES);
        for (int64_t k = first; k < first + done; k++) {
            UNROLLED for (int v = 0; v < VECTORS; v++) sums[v] -=
                factors[k * MR + i] * load(x + k * MR + v * LANES);
        }
        const scalar inverse = 1 / factors[i * MR + i];
        UNROLLED for (int v = 0; v < VECTORS; v++) store(x + i * MR + v * LANES, sums[v] * inverse);
    }
}

/* BLIS's gemmtrsm: for each NR unknowns, x1 -= T10 x0 in the micro-kernel, then x1 = inverse(T11)
 * x1. */
static void solve_micro_panel(const scalar *triangle, int64_t order, bool upper, scalar *x)
{
    const int64_t last = (order - 1) / NR * NR;
    for (int64_t done = 0; done <= last; done += NR) {
        const int64_t first = upper ? last - done : done;
        const phi_range own = {first, phi_min(first + NR, order)};
        const phi_range known = upper ? (phi_range){own.end, order} : (phi_range){0, first};
        const scalar *factors = packed_line(triangle, first, order);
        const micro_tile job = {.a = x + known.first * MR,
                                .b = factors + known.first * MR,
                                .a_step = MR,
                                .b_step = MR,
                                .depth = known.end - known.first,
                                .alpha = -1,
                                .beta = 1,
                                .out = x + first * MR,
                                .out_step = MR,
                                .prefetch = (const char *)x};
        micro_kernel(&job, MR, own.end - first);
        substitute(factors, own, upper, x);
    }
}

void packed_trsm(phi_array triangle, bool upper, phi_array b, void *workspace)
{
    const int64_t order = b.rows;
    scalar *x = workspace, *packed = x + phi_round_up(order, NR) * MR;
    memset(x, 0, (packed - x) * sizeof(scalar));
    pack_micro_panels(triangle, packed);
    for (int64_t j = 0; j < b.columns; j += MR) {
        const phi_array right_sides =
            phi_transposed(phi_column_range(b, j, phi_min(MR, b.columns - j)));
        pack_micro_panels(right_sides, x);
        solve_micro_panel(packed, order, upper, x);
        unpack_micro_panel(x, right_sides);
    }
}
