/* What kernel values and Gram matrices cost on a GPU. */
#include "book.h"
#include "core/data.h"
#include "priced.h"

#include <math.h>

TestSuite(kernel_values, .timeout = LEDGER_TIMEOUT);

enum { MEBIBYTE = 1 << 20 };

static const char *const cards[] = {"h100", "rtx4090"};
static const phi_operation operations[] = {PHI_OP_KERNEL_TILE, PHI_OP_KERNEL_PRODUCT,
                                           PHI_OP_KERNEL_NORMAL};
static const phi_kernel one_of_each_measure[] = {PHI_KERNEL_RBF, PHI_KERNEL_LAPLACIAN,
                                                 PHI_KERNEL_POLYNOMIAL};
enum { CARDS = 2, OPERATIONS = 3, MEASURES = 3 };

static phi_shape dense(int64_t rows, int64_t columns)
{
    return (phi_shape){rows, columns, PHI_F32, PHI_ROW_MAJOR, (double)columns};
}

static phi_shape sparse(int64_t rows, int64_t columns, double cells_a_row)
{
    return (phi_shape){rows, columns, PHI_F32, PHI_CSR, cells_a_row};
}

/* With no other rows, the matrix is symmetric. */
static phi_work kernel_work(phi_operation operation, phi_type arithmetic, phi_shape x,
                            int64_t others)
{
    return (phi_work){.operation = operation,
                      .arithmetic = arithmetic,
                      .x = x,
                      .vectors = operation != PHI_OP_KERNEL_TILE,
                      .others = others > 0 ? others : x.rows,
                      .symmetric = others == 0,
                      .kernel = PHI_KERNEL_RBF};
}

static double flops_of(phi_price price)
{
    return price.f32_flops + price.f64_flops;
}

/* Every operation, in turn with each measure, type and number of vectors. */
static void assert_kernels_priced(int64_t memory_limit, phi_shape x)
{
    const int64_t vectors[] = {1, 3, 1, 21};
    phi_context *context = test_context(ON_EMULATOR, memory_limit);
    for (int turn = 0; turn < 12; turn++) {
        const phi_operation operation = operations[turn % OPERATIONS];
        const bool symmetric = turn % 4 < 2 && operation != PHI_OP_KERNEL_NORMAL;
        phi_work work = kernel_work(operation, turn % 2 ? PHI_F32 : PHI_F64, x, symmetric ? 0 : 70);
        work.kernel = one_of_each_measure[(turn + turn / OPERATIONS) % MEASURES];
        work.vectors *= vectors[turn / OPERATIONS];
        assert_priced(context, work);
        work.operation = PHI_OP_KERNEL_DIAGONAL;
        assert_priced(context, work);
    }
    phi_context_free(context);
}

Test(kernel_values, of_narrow_rows_are_priced)
{
    assert_kernels_priced(0, dense(200, 3));
}

Test(kernel_values, of_wide_rows_are_priced_in_several_blocks)
{
    assert_kernels_priced(2 * MEBIBYTE, dense(100, 90));
}

Test(kernel_values, of_sparse_rows_are_priced_in_several_blocks)
{
    assert_kernels_priced(4 * MEBIBYTE, sparse(140, 300, 9));
}

Test(kernel_values, of_wide_rows_take_one_multiply_add_a_column_and_are_made_once)
{
    const double n = 100000, m = 5000, d = 784;
    for (int card = 0; card < CARDS; card++) {
        phi_context *context = ledger_context(cards[card], 0);
        for (int turn = 0; turn < 2 * OPERATIONS; turn++) {
            const phi_work work = kernel_work(operations[turn / 2], turn % 2 ? PHI_F32 : PHI_F64,
                                              dense((int64_t)n, (int64_t)d), (int64_t)m);
            cr_assert(flops_of(phi_price_of(context, work)) <= 2.1 * n * m * d);
        }
        phi_context_free(context);
    }
}

Test(kernel_values, symmetry_halves_the_work_of_every_method)
{
    const phi_shape shapes[] = {dense(20000, 9), dense(20000, 784), sparse(20000, 50000, 60)};
    phi_context *context = ledger_context("rtx4090", 0);
    for (int turn = 0; turn < 3 * 2 * 2 * MEASURES; turn++) {
        phi_work work = kernel_work(operations[turn / 3 % 2], turn / 6 % 2 ? PHI_F32 : PHI_F64,
                                    shapes[turn % 3], 0);
        work.kernel = one_of_each_measure[turn / 12];
        const double half = flops_of(phi_price_of(context, work));
        work.symmetric = false;
        cr_assert(half <= 0.53 * flops_of(phi_price_of(context, work)), "turn %d", turn);
    }
    phi_context_free(context);
}

Test(kernel_values, float32_products_with_many_vectors_take_little_float64)
{
    const phi_shape shapes[] = {dense(50000, 9), dense(50000, 784), sparse(50000, 50000, 60)};
    phi_context *context = ledger_context("rtx4090", 0);
    for (int turn = 0; turn < 3 * 2; turn++) {
        phi_work work = kernel_work(operations[1 + turn / 3], PHI_F32, shapes[turn % 3], 5000);
        work.vectors = 100;
        const phi_price price = phi_price_of(context, work);
        cr_assert(price.f64_flops <= price.f32_flops / 64, "turn %d", turn);
    }
    phi_context_free(context);
}

Test(kernel_values, empty_columns_cost_no_arithmetic_at_any_density)
{
    phi_context *context = ledger_context("rtx4090", 0);
    for (int64_t d = 20; d <= 200000; d *= 3) {
        for (int turn = 0; turn < OPERATIONS * MEASURES; turn++) {
            phi_work work =
                kernel_work(operations[turn % OPERATIONS], PHI_F64, sparse(20000, d, 20), 2000);
            work.kernel = one_of_each_measure[turn / OPERATIONS];
            const double before = flops_of(phi_price_of(context, work));
            work.x.columns *= 10;
            cr_assert(flops_of(phi_price_of(context, work)) <= 1.5 * before, "%ld columns", d);
        }
    }
    phi_context_free(context);
}

/* ---- What phi_work cannot describe: shifts, scales and dense landmarks */

typedef struct standardised_tile {
    phi_kernel_function kernel;
    phi_rows left, right;
    phi_array out;
} standardised_tile;

static void make_tile(phi_context *context, void *state)
{
    const standardised_tile *tile = state;
    ASSERT_OK(context->backend.ops->kernel_tile(&context->backend, &tile->kernel, &tile->left,
                                                &tile->right, false, tile->out));
}

static phi_rows place_rows(phi_context *context, phi_shape shape, uint64_t seed)
{
    const int64_t stored = (int64_t)shape.cells_a_row, d = shape.columns;
    const double *values = test_normals(shape.rows * stored, seed);
    double *cells = test_allocate(shape.rows * d, sizeof *cells);
    for (int64_t at = 0; at < shape.rows * stored; at++)
        cells[at / stored * d + at * 7 % d] = values[at];
    const phi_matrix whole = phi_dense_f64(cells, shape.rows, d);
    phi_matrix x = test_convert(&whole, shape.layout, shape.type);
    if (x.stride == 0) x.stride = d;
    phi_rows rows;
    ASSERT_OK(phi_place_rows(context, &x, &context->scratch, &rows));
    return rows;
}

static double standardised_flops(phi_context *context, phi_kernel kind, phi_layout layout,
                                 int64_t columns)
{
    enum { ROWS = 600, LANDMARKS = 32, CELLS = 10 };
    ASSERT_OK(phi_enter(context));
    phi_shape landmarks = sparse(LANDMARKS, columns, CELLS);
    landmarks.layout = layout;
    standardised_tile tile = {{kind, 3, 0.01, 1},
                              place_rows(context, sparse(ROWS, columns, CELLS), 1),
                              place_rows(context, landmarks, 2),
                              phi_no_array()};
    phi_array scaling;
    ASSERT_OK(
        phi_new_copy(context, phi_host_array(test_normals(2 * columns, 3), columns, 2), &scaling));
    tile.left.shift = tile.right.shift = scaling.values;
    tile.left.scale = tile.right.scale = phi_column(scaling, 1).values;
    ASSERT_OK(phi_new_array(context, ROWS, LANDMARKS, &tile.out));
    const double flops = flops_of(count_on_emulator(context, make_tile, &tile));
    phi_leave(context, PHI_OK);
    return flops;
}

Test(kernel_values, shifts_scales_and_dense_landmarks_leave_rows_sparse)
{
    phi_context *context = test_context(ON_EMULATOR, 0);
    for (int turn = 0; turn < 2 * MEASURES; turn++) {
        const phi_kernel kind = one_of_each_measure[turn / 2];
        const phi_layout layout = turn % 2 ? PHI_CSR : PHI_ROW_MAJOR;
        cr_assert(standardised_flops(context, kind, layout, 1000) <=
                  1.5 * standardised_flops(context, kind, layout, 100));
    }
    phi_context_free(context);
}

/* Two clusters, each 7 kernel widths from their centre, so that half of all distances cancel. */
static phi_rows place_clusters(phi_context *context, phi_shape shape, double spread)
{
    const int64_t d = shape.columns;
    double *cells = test_normals(shape.rows * d, 1);
    for (int64_t at = 0; at < shape.rows * d; at++)
        cells[at] = spread * cells[at] + (at / d % 2 ? 7 : -7);
    const phi_matrix whole = phi_dense_f64(cells, shape.rows, d);
    phi_matrix x = test_convert(&whole, shape.layout, shape.type);
    if (x.stride == 0) x.stride = d;
    phi_rows rows;
    ASSERT_OK(phi_place_rows(context, &x, &context->scratch, &rows));
    return rows;
}

Test(kernel_values, clustered_and_repeated_rows_take_no_float64_and_at_most_thrice_the_arithmetic)
{
    enum { ROWS = 128, COLUMNS = 100 };
    phi_context *context = test_context(ON_EMULATOR, 0);
    const phi_work work = kernel_work(PHI_OP_KERNEL_TILE, PHI_F32, dense(ROWS, COLUMNS), ROWS);
    const phi_price price = phi_price_of(context, work);
    ASSERT_OK(phi_enter(context));
    for (int spread = 0; spread <= 1; spread++) {
        const phi_rows rows = place_clusters(context, work.x, spread);
        standardised_tile tile = {
            {PHI_KERNEL_RBF, 0, 1.0 / COLUMNS, 0}, rows, rows, phi_no_array()};
        ASSERT_OK(phi_arena_array(&context->scratch, PHI_F32, ROWS, ROWS, &tile.out));
        const phi_price counted = count_on_emulator(context, make_tile, &tile);
        cr_assert(counted.f64_flops <= 1.5 * price.f64_flops);
        cr_assert(counted.f32_flops > 2 * price.f32_flops &&
                  counted.f32_flops <= 3 * price.f32_flops);
    }
    phi_leave(context, PHI_OK);
    phi_context_free(context);
}

/* ---- Gram matrices */

static phi_work gram_work(phi_type arithmetic, phi_shape x, int64_t extra)
{
    return (phi_work){.operation = PHI_OP_GRAM, .arithmetic = arithmetic, .x = x, .vectors = extra};
}

Test(kernel_values, gram_matrices_are_priced_by_the_method_that_runs)
{
    phi_context *context = test_context(ON_EMULATOR, 16 * MEBIBYTE);
    const double dense_flops = 40 * 300 * 300, wide_flops = 40 * 520 * 520;
    cr_assert(assert_priced(context, gram_work(PHI_F32, dense(40, 300), 2)).f32_flops >=
              dense_flops);
    cr_assert(assert_priced(context, gram_work(PHI_F64, sparse(40, 300, 5), 0)).f64_flops >=
              dense_flops);
    cr_assert(flops_of(assert_priced(context, gram_work(PHI_F32, sparse(40, 520, 5), 2))) <=
              wide_flops / 100);
    cr_assert(assert_priced(context, gram_work(PHI_F64, sparse(40, 520, 200), 0)).f64_flops >=
              wide_flops);
    phi_context_free(context);
}

Test(kernel_values, float32_gram_matrices_have_no_step_in_cost_at_any_width)
{
    for (int card = 0; card < CARDS; card++) {
        phi_context *context = ledger_context(cards[card], 0);
        for (int64_t order = 128; order <= 32768; order += order / 2 / 128 * 128 + 128) {
            const phi_price narrower =
                phi_price_of(context, gram_work(PHI_F32, dense(200000, order - 1), 0));
            const phi_price wider =
                phi_price_of(context, gram_work(PHI_F32, dense(200000, order), 0));
            cr_assert(wider.seconds <= 1.15 * narrower.seconds, "order %ld", order);
            cr_assert(order < 1000 || wider.f64_flops <= wider.f32_flops / 100, "order %ld", order);
        }
        phi_context_free(context);
    }
}

Test(kernel_values, float64_gram_matrices_skip_most_of_the_upper_triangle_on_a_consumer_card)
{
    const double n = 1000000;
    phi_context *context = ledger_context("rtx4090", 0);
    for (int64_t d = 127; d <= 4096; d += d / 3) {
        const phi_price price = phi_price_of(context, gram_work(PHI_F64, dense((int64_t)n, d), 0));
        cr_assert(price.f64_flops <= 1.3 * n * pow((double)d + 1, 2), "%ld columns", d);
    }
    phi_context_free(context);
}

/* Each row of a warp's column waits for memory, and no rate shows that. */
Test(kernel_values, outer_products_are_priced_with_their_waits_and_cut_into_pieces)
{
    phi_context *context = ledger_context("rtx4090", 0);
    const phi_price price =
        phi_price_of(context, gram_work(PHI_F64, sparse(10000000, 2000, 10), 0));
    cr_assert(flops_of(price) <= 1e7 * 2000 * 2000 / 100);
    cr_assert(price.seconds >= 5 && price.launches >= price.seconds / PHI_PIECE_SECONDS);
    phi_context_free(context);
}

static double ledger_flops_of_gram(int64_t shifted_columns)
{
    enum { ROWS = 50, COLUMNS = 900 };
    phi_context *context = ledger_context("rtx4090", 0);
    phi_backend *backend = &context->backend;
    ASSERT_OK(phi_enter(context));
    phi_rows rows = place_rows(context, sparse(ROWS, COLUMNS, 5), 1);
    double *shift = test_allocate(COLUMNS, sizeof *shift);
    for (int64_t j = 0; j < shifted_columns; j++) shift[j] = 1;
    rows.shift = shift;
    rows.index = shift; /* the ledger reads no index */
    phi_array out;
    ASSERT_OK(phi_new_array(context, COLUMNS + 1, COLUMNS + 1, &out));
    ASSERT_OK(backend->ops->fill(backend, out, 0));
    ASSERT_OK(backend->ops->gram(backend, &rows, NULL, phi_no_array(), PHI_F64, out));
    phi_leave(context, PHI_OK);
    return ledger_figure(ledger_finish(context), "gram", "f64_flops") / ROWS;
}

Test(kernel_values, the_ledger_counts_the_shifted_columns_of_a_sparse_gram_matrix)
{
    cr_assert(ledger_flops_of_gram(0) <= 1000);
    cr_assert(ledger_flops_of_gram(100) >= 2 * 100 * 100);
    cr_assert(ledger_flops_of_gram(900) >= 900 * 900);
}
