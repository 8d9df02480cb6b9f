/* Products of a row-major panel of rows P with k vectors:
 *
 *     scores    F = P W + b       vectors run along the k columns of W, which is packed once
 *     adjoint   G += P' R         vectors run along the rows of P
 *
 * Unlike gemm.c, these read the panel where it lies, which matters when k is small. Both results
 * are float64 and column-major. */
#include "host/simd/functions.h"

enum {
    VECTORS = MR / LANES,
    MAX_HEIGHT = 8,
    /* Three quarters of the registers. */
    ACCUMULATORS = PHI_VECTOR_BYTES == 64 ? 24 : 12,
    /* A deeper product is added to the scores less often, but its part of W must stay in L2. */
    MAX_DEPTH = 1024
};

/* sums(i, j) = sum_p a[i a_step + p] b[p b_step + j], for an even number of i and whole vectors of
 * j. */
typedef struct strip_product {
    const scalar *a, *b;
    int64_t a_step, b_step, depth;
    const char *prefetch; /* advances by prefetch_step bytes for each p */
    int64_t prefetch_step;
    scalar sums[MAX_HEIGHT][MR];
} strip_product;

SPECIALISED void multiply_strip_of(strip_product *job, int height, int vectors)
{
    real sums[MAX_HEIGHT][VECTORS] = {0};
    const scalar *a = job->a, *b = job->b;
    const char *prefetch = job->prefetch;
    const int64_t a_step = job->a_step, b_step = job->b_step, prefetch_step = job->prefetch_step;
    for (const scalar *end = a + job->depth; a < end; a++) {
        __builtin_prefetch(prefetch, 0, 2);
        real right[VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) right[v] = load(b + v * LANES);
        UNROLLED for (int i = 0; i < height; i++)
        {
            UNROLLED for (int v = 0; v < vectors; v++) sums[i][v] +=
                broadcast(a[i * a_step]) * right[v];
        }
        b += b_step;
        prefetch += prefetch_step;
    }
    job->prefetch = prefetch;
    UNROLLED for (int i = 0; i < height; i++)
    {
        UNROLLED for (int v = 0; v < vectors; v++) store(job->sums[i] + v * LANES, sums[i][v]);
    }
}

SPECIALISED void multiply_strip_with(strip_product *job, int64_t height, int vectors)
{
    if (height > 6 && 8 * vectors <= ACCUMULATORS)
        multiply_strip_of(job, 8, vectors);
    else if (height > 4 && 6 * vectors <= ACCUMULATORS)
        multiply_strip_of(job, 6, vectors);
    else if (height > 2)
        multiply_strip_of(job, 4, vectors);
    else
        multiply_strip_of(job, 2, vectors);
}

__attribute__((noinline)) static void multiply_strip(strip_product *job, int64_t height,
                                                     int64_t width)
{
    if (width > 2 * LANES)
        multiply_strip_with(job, height, 3);
    else if (width > LANES)
        multiply_strip_with(job, height, 2);
    else
        multiply_strip_with(job, height, 1);
}

/* The next strip's height. The last two share what is left, as a short one waits on its sums. */
static int64_t strip_height(int64_t left, int64_t width)
{
    const int64_t most = phi_min(MAX_HEIGHT, ACCUMULATORS / phi_divide_up(width, LANES));
    if (left <= most) return left;
    return left >= 2 * most ? most : phi_round_up(phi_divide_up(left, 2), 2);
}

/* For a product of `lines` strips' lines by `width` values, `depth` deep. */
static void start_prefetch(strip_product *job, const phi_panel *panel, int64_t lines_of_strips,
                           int64_t width, int64_t depth)
{
    const int64_t steps =
        phi_divide_up(lines_of_strips, MAX_HEIGHT) * phi_divide_up(width, MR) * depth;
    job->prefetch = panel->ahead ? panel->ahead : (const char *)panel->cells.values;
    job->prefetch_step =
        phi_min(phi_divide_up(panel->ahead_bytes, phi_max(steps, 1)), PHI_CACHE_LINE);
}

/* Groups of MR columns, each row-major and padded to whole vectors. */
void pack_slope_groups(phi_array slopes, void *packed)
{
    scalar *to = packed;
    for (int64_t first = 0; first < slopes.columns; first += MR) {
        const int64_t count = phi_min(MR, slopes.columns - first);
        const int64_t padded = phi_round_up(count, LANES);
        for (int64_t i = 0; i < slopes.rows; i++, to += padded) {
            store(to + padded - LANES, real_of(0));
            for (int64_t j = 0; j < count; j++)
                to[j] = (scalar)phi_value_at(slopes.values, slopes.type,
                                             i + (first + j) * slopes.column_step);
        }
    }
}

/* out(i, j) = sums(i, j) + the intercept, if given, or else + out(i, j). */
SPECIALISED void add_transposed(const strip_product *job, int64_t height, int64_t width,
                                const double *intercepts, double *restrict out, int64_t out_step)
{
    for (int64_t j = 0; j < width; j++, out += out_step) {
        for (int64_t i = 0; i < height; i++)
            out[i] = (double)job->sums[i][j] + (intercepts ? intercepts[j] : out[i]);
    }
}

void packed_panel_scores(const phi_panel *panel, const void *slopes, const double *intercepts,
                         phi_array out)
{
    const phi_array cells = panel->cells;
    strip_product job;
    job.a_step = cells.row_step;
    start_prefetch(&job, panel, cells.rows, out.columns, cells.columns);
    for (int64_t j = 0; j < out.columns; j += MR) {
        const int64_t width = phi_min(MR, out.columns - j);
        job.b_step = phi_round_up(width, LANES);
        for (int64_t p = 0; p == 0 || p < cells.columns; p += MAX_DEPTH) {
            job.depth = phi_min(MAX_DEPTH, cells.columns - p);
            job.b = (const scalar *)slopes + j * cells.columns + p * job.b_step;
            for (int64_t i = 0, height; i < cells.rows; i += height) {
                double *scores = (double *)out.values + i + j * out.column_step;
                height = strip_height(cells.rows - i, width);
                job.a = (const scalar *)cells.values + i * cells.row_step + p;
                multiply_strip(&job, height, width);
                if (p == 0 && height == MAX_HEIGHT)
                    add_transposed(&job, MAX_HEIGHT, width, intercepts + j, scores,
                                   out.column_step);
                else
                    add_transposed(&job, height, width, p == 0 ? intercepts + j : NULL, scores,
                                   out.column_step);
            }
        }
    }
}

SPECIALISED void add_line(double *restrict out, double unit, const scalar *restrict sums,
                          int64_t count)
{
    for (int64_t i = 0; i < count; i++) out[i] += unit * (double)sums[i];
}

void packed_panel_adjoint(const phi_panel *panel, phi_array factors, double factor, double unit,
                          void *room, phi_array out)
{
    const phi_array cells = panel->cells;
    const int64_t rows = cells.rows;
    scalar *restrict own = room;
    for (int64_t j = 0; j < out.columns; j++) {
        const double *given = (const double *)factors.values + j * factors.column_step;
        for (int64_t i = 0; i < rows; i++) own[j * rows + i] = (scalar)(factor * given[i]);
    }
    memset(own + out.columns * rows, 0, rows * sizeof(scalar));

    strip_product job;
    job.a_step = job.depth = rows;
    job.b_step = cells.row_step;
    start_prefetch(&job, panel, out.columns, cells.columns, rows);
    for (int64_t i = 0; i < cells.columns; i += MR) {
        const int64_t width = phi_min(MR, cells.columns - i);
        job.b = (const scalar *)cells.values + i;
        for (int64_t j = 0, height; j < out.columns; j += height) {
            double *sums = (double *)out.values + i + j * out.column_step;
            height = strip_height(out.columns - j, width);
            for (int64_t n = 0; n < height; n++) {
                UNROLLED for (int at = 0; at < MR; at += PHI_CACHE_LINE / sizeof(double))
                    __builtin_prefetch(sums + n * out.column_step + at, 1, 2);
            }
            job.a = own + j * rows;
            multiply_strip(&job, height, width);
            for (int64_t n = 0; n < height; n++, sums += out.column_step) {
                if (width == MR)
                    add_line(sums, unit, job.sums[n], MR);
                else
                    add_line(sums, unit, job.sums[n], width);
            }
        }
    }
}
