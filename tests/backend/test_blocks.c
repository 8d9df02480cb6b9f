/* The CPU's algebra at sizes that take several blocks in each direction. Cells are small whole
 * numbers, so every result is exact, and its product with one random vector checks it. */
#include "draw.h"

#include <stdlib.h>

TestSuite(blocks, .timeout = CONFORMANCE_TIMEOUT);

/* Two cases, one of each type, for each setting of threads and memory. */
#define ON_EACH_CPU(name)                                                                          \
    static void check_##name(void);                                                                \
    ON_BACKEND(baseline, blocks, name, check_##name, 6)                                            \
    ON_BACKEND(avx2, blocks, name, check_##name, 6)                                                \
    ON_BACKEND(avx512, blocks, name, check_##name, 6)                                              \
    static void check_##name(void)

#define CALL(operation, ...) SUCCEEDS(current.backend->ops->operation(current.backend, __VA_ARGS__))

typedef enum shape { FULL, LOWER, SYMMETRIC } shape;

enum { MOST_ARRAYS = 16 };
static void *blocks[MOST_ARRAYS];
static int block_count;

static void free_arrays(void)
{
    while (block_count > 0) free(blocks[--block_count]);
}

static phi_type case_type(void)
{
    return current.number % 2 ? PHI_F32 : PHI_F64;
}

/* Cells of -1, 0 and 1. */
static phi_array draw_whole(phi_type type, int64_t rows, int64_t columns, bool by_rows)
{
    void *values = blocks[block_count++] = malloc(rows * columns * phi_type_bytes(type));
    REQUIRE(values != NULL, "there is no memory");
    const phi_array stored = phi_array_of(PHI_MEMORY_HOST, type, values, by_rows ? columns : rows,
                                          by_rows ? rows : columns);
    for (int64_t j = 0; j < stored.columns; j++)
        for (int64_t i = 0; i < stored.rows; i++) set_cell(stored, i, j, (double)draw_below(3) - 1);
    return by_rows ? phi_transposed(stored) : stored;
}

static phi_array draw_probe(int64_t count)
{
    const phi_array probe = draw_whole(PHI_F64, count, 1, false);
    for (int64_t i = 0; i < count; i++) set_cell(probe, i, 0, 1 + (double)draw_below(1000));
    return probe;
}

static phi_array applied(phi_array a, shape kind, phi_array vector)
{
    const phi_array out = draw_whole(PHI_F64, a.rows, 1, false);
    const double *in = vector.values;
    double *sums = memset(out.values, 0, a.rows * sizeof(double));
    for (int64_t j = 0; j < a.columns; j++) {
        for (int64_t i = kind == FULL ? 0 : j; i < a.rows; i++) {
            const double cell = cell_of(a, i, j);
            sums[i] += cell * in[j];
            if (kind == SYMMETRIC && i > j) sums[j] += cell * in[i];
        }
    }
    return out;
}

static void expect_sum(phi_array got, double alpha, phi_array a, double beta, phi_array b)
{
    for (int64_t i = 0; i < got.rows; i++)
        REQUIRE(cell_of(got, i, 0) == alpha * cell_of(a, i, 0) + beta * cell_of(b, i, 0),
                "row %ld is wrong", i);
}

ON_EACH_CPU(gemm)
{
    static const int64_t sizes[][3] = {{1201, 29, 300}, {45, 1290, 270}, {213, 205, 530}};
    const int64_t *size = sizes[(current.number + current.number / 2) % 3];
    const phi_array a = draw_whole(case_type(), size[0], size[2], one_in(2));
    const phi_array b = draw_whole(case_type(), size[2], size[1], one_in(2));
    const phi_array out = draw_whole(case_type(), size[0], size[1], one_in(2));
    const phi_array probe = draw_probe(out.columns), before = applied(out, FULL, probe);
    const double beta = one_in(2) ? 0 : -0.5;

    CALL(gemm, out, 2, a, b, beta);

    expect_sum(applied(out, FULL, probe), 2, applied(a, FULL, applied(b, FULL, probe)), beta,
               before);
    free_arrays();
}

ON_EACH_CPU(symm)
{
    const phi_array a = draw_whole(case_type(), 530, 530, false);
    const phi_array b = draw_whole(case_type(), a.rows, 21, false);
    const phi_array out = draw_whole(case_type(), a.rows, b.columns, false);
    const phi_array probe = draw_probe(out.columns), before = applied(out, FULL, probe);

    CALL(symm, out, 2, a, b, -0.5);

    expect_sum(applied(out, FULL, probe), 2, applied(a, SYMMETRIC, applied(b, FULL, probe)), -0.5,
               before);
    free_arrays();
}

/* Ones on the diagonal, and cells below it so placed that its inverse stays small. */
static phi_array draw_factor(int64_t order)
{
    const phi_array lower = draw_whole(case_type(), order, order, false);
    for (int64_t j = 0; j < order; j++)
        for (int64_t i = 0; i < order; i++)
            if (i <= j || j % 3 >= i % 3) set_cell(lower, i, j, i == j);
    return lower;
}

ON_EACH_CPU(syrk_and_cholesky)
{
    const phi_array lower = draw_factor(one_in(2) ? 197 : 431);
    const phi_array a = draw_whole(case_type(), lower.rows, lower.rows, false);
    const phi_array probe = draw_probe(a.rows), wanted = applied(lower, LOWER, probe);
    const phi_array above = phi_transposed(phi_block(a, 0, 1, a.rows - 1, a.rows - 1));
    const phi_array untouched = applied(above, LOWER, probe);
    bool factored = false;

    CALL(syrk, a, 1, lower, 0);
    CALL(cholesky, a, &factored);

    REQUIRE(factored, "it was not factored");
    expect_sum(applied(a, LOWER, probe), 1, wanted, 0, wanted);
    expect_sum(applied(above, LOWER, probe), 1, untouched, 0, untouched);
    free_arrays();
}

ON_EACH_CPU(solve_triangular)
{
    const phi_array lower = draw_factor(531);
    const phi_array x =
        draw_whole(case_type(), lower.rows, current.number % 3 == 1 ? 1 : 107, false);
    const phi_array probe = draw_probe(x.columns), wanted = applied(x, FULL, probe);
    for (int transposed = 0; transposed < 2; transposed++) {
        const phi_array b = draw_whole(case_type(), x.rows, x.columns, one_in(2));
        CALL(gemm, b, 1, transposed ? phi_transposed(lower) : lower, x, 0);

        CALL(solve_triangular, lower, transposed, b);

        expect_sum(applied(b, FULL, probe), 1, wanted, 0, wanted);
    }
    free_arrays();
}

/* Orders on both sides of each change of method; the smallest has too many rows for one float32
 * sum. The column of ones is left out of the check. */
ON_EACH_CPU(gram)
{
    static const int64_t sizes[][2] = {{40, 1540}, {300, 401}, {6500, 37}};
    const int64_t *size = sizes[(current.number + current.number / 2) % 3], d = size[1];
    const phi_array z = draw_whole(draw_type(), size[0], d, one_in(2));
    const phi_array out = draw_whole(PHI_F64, d + 1, d + 1, false);
    const phi_array square = phi_block(out, 0, 0, d, d);
    const phi_array probe = draw_probe(d), before = applied(square, SYMMETRIC, probe);
    const phi_array weights = draw_probe(z.rows), scores = applied(z, FULL, probe);
    for (int64_t i = 0; i < z.rows; i++) {
        set_cell(weights, i, 0, (double)(i % 3 * (i % 3)));
        set_cell(scores, i, 0, cell_of(scores, i, 0) * cell_of(weights, i, 0));
    }
    const phi_matrix x = phi_array_matrix(z);
    const phi_rows rows = phi_all_rows(&x);

    CALL(gram, &rows, weights.values, phi_no_array(), case_type(), out);

    expect_sum(applied(square, SYMMETRIC, probe), 1, applied(phi_transposed(z), FULL, scores), 1,
               before);
    free_arrays();
}
