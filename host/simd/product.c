/* Matrix products and triangular solves, a register tile at a time.
 *
 * Both operands are first packed in ribbons: RIBBON lines side by side, one step of depth after
 * another. A tile takes vectors from a whole ribbon of one, and single values from a few lines of
 * the other. */
#include "host/simd/functions.h"

enum {
    VECTORS = RIBBON / LANES,
    COLUMNS = PHI_VECTOR_BYTES == 64 ? PHI_PRODUCT_COLUMNS
              : LANES < 4            ? LANES
                                     : 4, /* of a tile */
    FEW_COLUMNS = 2,
    CACHED_BYTES = 6144 * PHI_VECTOR_BYTES, /* of ribbons that stay in the second cache */
    CACHED_ROWS = CACHED_BYTES / (PHI_PRODUCT_DEPTH * RIBBON * sizeof(scalar)) * RIBBON
};
_Static_assert(RIBBON % COLUMNS == 0, "a tile's columns lie in one ribbon");

/* out(i, j) = alpha sum a[k a_step + i] b[k b_step + j] + beta out(i, j), with i by whole vectors
 * and j up to FEW_COLUMNS or COLUMNS. */
typedef struct tile {
    const scalar *a, *b;
    int64_t a_step, b_step, depth;
    scalar alpha, beta, *out;
    int64_t out_step;
    const char *stream; /* prefetched, `pace` bytes for each step of depth */
    int64_t pace;
} tile;

SPECIALISED void multiply_tile_of(const tile *job, int vectors, int columns)
{
    real sums[COLUMNS][VECTORS] = {0};
    const scalar *a = job->a, *b = job->b;
    const char *stream = job->stream;
    _Pragma("GCC unroll 2") for (int64_t k = job->depth; k > 0; k--)
    {
        __builtin_prefetch(stream, 0, 2);
        real left[VECTORS];
        UNROLLED for (int i = 0; i < vectors; i++) left[i] = load(a + i * LANES);
        UNROLLED for (int j = 0; j < columns; j++)
        {
            UNROLLED for (int i = 0; i < vectors; i++) sums[j][i] += left[i] * broadcast(b[j]);
        }
        a += job->a_step;
        b += job->b_step;
        stream += job->pace;
    }
    const tile own = *job;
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

SPECIALISED void multiply_rows_of(const tile *job, int64_t rows, int columns)
{
    if (rows > 2 * LANES)
        multiply_tile_of(job, 3, columns);
    else if (rows > LANES)
        multiply_tile_of(job, 2, columns);
    else
        multiply_tile_of(job, 1, columns);
}

__attribute__((noinline)) static void multiply_tile(const tile *job, int64_t rows, int64_t columns)
{
    if (columns > FEW_COLUMNS)
        multiply_rows_of(job, rows, COLUMNS);
    else
        multiply_rows_of(job, rows, FEW_COLUMNS);
}

/* For a tile at an edge, or one whose column j begins at row `top + j`. */
static void multiply_part_of_tile(tile job, int64_t rows, int64_t columns, int64_t top)
{
    scalar products[COLUMNS][RIBBON], *out = job.out;
    const scalar beta = job.beta;
    const int64_t step = job.out_step;
    job.beta = 0;
    job.out = products[0];
    job.out_step = RIBBON;
    multiply_tile(&job, rows, columns);
    for (int64_t j = 0; j < columns; j++, out += step) {
        for (int64_t i = phi_max(top + j, 0); i < rows; i++)
            out[i] = beta == 0 ? products[j][i] : products[j][i] + beta * out[i];
    }
}

/* Where a line begins among packed ribbons. */
static const scalar *packed_line(const scalar *ribbons, int64_t line, int64_t depth)
{
    return ribbons + line / RIBBON * RIBBON * depth + line % RIBBON;
}

/* The job on a whole block, for packed a and b. Its column j begins at row `top + j`. */
static void multiply_packed(int64_t height, int64_t width, const scalar *a, const scalar *b,
                            tile job, int64_t top)
{
    scalar *const out = job.out;
    for (int64_t j = 0; j < width && top + j < height; j += COLUMNS) {
        const int64_t columns = phi_min(COLUMNS, width - j);
        job.b = packed_line(b, j, job.depth);
        job.stream = (const char *)packed_line(b, j + COLUMNS, job.depth);
        for (int64_t i = phi_max(top + j, 0) / LANES * LANES, rows; i < height; i += rows) {
            rows = phi_min(RIBBON - i % RIBBON, height - i);
            job.a = packed_line(a, i, job.depth);
            job.out = out + i + j * job.out_step;
            for (int64_t column = 0; column < columns; column++) {
                const char *cells = (const char *)(job.out + column * job.out_step);
                UNROLLED for (int at = 0; at <= VECTORS * PHI_VECTOR_BYTES; at += PHI_CACHE_LINE)
                    __builtin_prefetch(cells + at, 1, 2);
            }
            if (rows % LANES == 0 && columns == COLUMNS && top + j + COLUMNS <= i + 1)
                multiply_tile(&job, rows, columns);
            else
                multiply_part_of_tile(job, rows, columns, top + j - i);
        }
    }
}

int64_t product_room(int64_t rows, int64_t columns, int64_t depth)
{
    const int64_t packed =
        phi_min(phi_round_up(rows, RIBBON), CACHED_ROWS) + phi_round_up(columns, RIBBON);
    return packed * phi_min(depth, PHI_PRODUCT_DEPTH) * (int64_t)sizeof(scalar);
}

void multiply_arrays(const phi_product *product, void *room)
{
    const phi_array out = product->out;
    const int64_t whole = product->a.columns;
    const int64_t step = phi_divide_up(whole, phi_max(phi_divide_up(whole, PHI_PRODUCT_DEPTH), 1));
    scalar *b = room, *a = b + phi_round_up(out.columns, RIBBON) * step;
    tile job = {.a_step = RIBBON,
                .b_step = RIBBON,
                .alpha = (scalar)product->alpha,
                .out_step = out.column_step,
                .pace = RIBBON * sizeof(scalar)};
    for (int64_t k = 0; k < whole; k += step) {
        job.beta = k == 0 ? (scalar)product->beta : 1;
        job.depth = phi_min(step, whole - k);
        pack_ribbons(phi_transposed(phi_row_range(product->b, k, job.depth)), b);
        for (int64_t i = 0; i < out.rows; i += CACHED_ROWS) {
            const int64_t rows = phi_min(CACHED_ROWS, out.rows - i);
            pack_ribbons(phi_block(product->a, i, k, rows, job.depth), a);
            job.out = (scalar *)out.values + i;
            multiply_packed(rows, out.columns, a, b, job, product->lower ? -i : -out.columns);
        }
    }
}

void add_square(const phi_square *square)
{
    const int64_t order = square->order, stride = square->stride;
    int64_t tiles = 0;
    for (int64_t j = 0; j < order; j += COLUMNS) tiles += phi_divide_up(j + COLUMNS, RIBBON);
    tile job = {.a_step = stride,
                .b_step = stride,
                .depth = square->rows,
                .alpha = 1,
                .beta = 1,
                .out_step = stride,
                .stream = square->ahead,
                .pace =
                    phi_min(phi_divide_up(square->ahead_bytes, phi_max(tiles * square->rows, 1)),
                            PHI_CACHE_LINE)};
    for (int64_t j = 0; j < order; j += COLUMNS) {
        const int64_t end = phi_min(j + COLUMNS, order);
        job.b = (const scalar *)square->panel + j;
        for (int64_t i = 0; i < end; i += RIBBON, job.stream += job.pace * job.depth) {
            job.a = (const scalar *)square->panel + i;
            job.out = (scalar *)square->out + i + j * stride;
            multiply_tile(&job, phi_min(RIBBON, end - i), end - j);
        }
    }
}

/* Finish the unknowns `own` of a ribbon x, from which all the others have been taken. */
static void substitute(const scalar *factors, phi_range own, bool upper, scalar *x)
{
    const int64_t count = own.end - own.first;
    factors += own.first * RIBBON;
    x += own.first * RIBBON;
    for (int64_t done = 0; done < count; done++) {
        const int64_t i = upper ? count - 1 - done : done, first = upper ? i + 1 : 0;
        real sums[VECTORS];
        UNROLLED for (int v = 0; v < VECTORS; v++) sums[v] = load(x + i * RIBBON + v * LANES);
        for (int64_t k = first; k < first + done; k++) {
            UNROLLED for (int v = 0; v < VECTORS; v++) sums[v] -=
                factors[k * RIBBON + i] * load(x + k * RIBBON + v * LANES);
        }
        const scalar inverse = 1 / factors[i * RIBBON + i];
        UNROLLED for (int v = 0; v < VECTORS; v++)
            store(x + i * RIBBON + v * LANES, sums[v] * inverse);
    }
}

static void solve_ribbon(const scalar *triangle, int64_t order, bool upper, scalar *x)
{
    const int64_t last = (order - 1) / COLUMNS * COLUMNS;
    for (int64_t done = 0; done <= last; done += COLUMNS) {
        const int64_t first = upper ? last - done : done;
        const phi_range own = {first, phi_min(first + COLUMNS, order)};
        const phi_range known = upper ? (phi_range){own.end, order} : (phi_range){0, first};
        const scalar *factors = packed_line(triangle, first, order);
        const tile job = {.a = x + known.first * RIBBON,
                          .b = factors + known.first * RIBBON,
                          .a_step = RIBBON,
                          .b_step = RIBBON,
                          .depth = known.end - known.first,
                          .alpha = -1,
                          .beta = 1,
                          .out = x + first * RIBBON,
                          .out_step = RIBBON,
                          .stream = (const char *)x};
        multiply_tile(&job, RIBBON, own.end - first);
        substitute(factors, own, upper, x);
    }
}

void solve_small(phi_array triangle, bool upper, phi_array b, void *room)
{
    const int64_t order = b.rows;
    scalar *x = room, *packed = x + phi_round_up(order, COLUMNS) * RIBBON;
    memset(x, 0, (packed - x) * sizeof(scalar));
    pack_ribbons(triangle, packed);
    for (int64_t j = 0; j < b.columns; j += RIBBON) {
        const phi_array sides =
            phi_transposed(phi_column_range(b, j, phi_min(RIBBON, b.columns - j)));
        pack_ribbons(sides, x);
        solve_ribbon(packed, order, upper, x);
        unpack_ribbon(x, sides);
    }
}
