/* Kernel tiles and products. */
#include "draw.h"
#include "reference.h"

TestSuite(kernels, .timeout = CONFORMANCE_TIMEOUT);

typedef struct kernel_case {
    phi_kernel_function kernel;
    test_rows left, right;
    bool same_rows;
} kernel_case;

static phi_kernel_function draw_kernel(int64_t columns)
{
    const phi_kernel kinds[] = {PHI_KERNEL_RBF,    PHI_KERNEL_LAPLACIAN, PHI_KERNEL_POLYNOMIAL,
                                PHI_KERNEL_LINEAR, PHI_KERNEL_MATERN32,  PHI_KERNEL_MATERN52,
                                PHI_KERNEL_RBF};
    const phi_kernel kind = kinds[current.number % (sizeof kinds / sizeof *kinds)];
    const bool matern = kind == PHI_KERNEL_MATERN32 || kind == PHI_KERNEL_MATERN52;
    const double width = (double)phi_max(columns, 1), rate = 1.5 + draw_uniform();
    const int32_t degree = 1 + (int32_t)draw_below(4);
    describe(" %s", phi_kernel_name(kind));
    return (phi_kernel_function){kind, degree, rate / (matern ? sqrt(width) : width),
                                 one_in(3) ? 0 : 0.7};
}

/* A GPU chooses its method by this count, and must be right whatever it says. */
static void draw_cell_count(test_rows *rows)
{
    const int64_t counts[] = {0, 1, rows->matrix.stored_cells};
    rows->on_backend.cells = DRAW_FROM(counts);
    if (rows->on_host.x.layout == PHI_CSR) describe(" cells=%ld", rows->on_backend.cells);
}

/* Far rows need not be shifted: the backend must find a centre of its own. */
static kernel_case draw_case(bool same_rows)
{
    use_arithmetic(draw_type());
    const int64_t columns = draw_size(phi_min(current.work / 20, 260));
    const int64_t pairs = current.work / (4 + columns / 2);
    const int64_t left_count = draw_size(same_rows ? 2 * (int64_t)sqrt((double)pairs) : pairs / 2);
    const int64_t right_count = same_rows ? left_count : draw_size(pairs / (left_count + 1) + 3);
    describe(" %ld x %ld, d=%ld, in %s", left_count, right_count, columns,
             arithmetic() == PHI_F32 ? "f32" : "f64");

    kernel_case c = {.kernel = draw_kernel(columns), .same_rows = same_rows};
    const bool far = phi_kernel_measure(c.kernel.kind) != PHI_DOT_PRODUCT && one_in(3);
    c.left = draw_rows((extent){left_count, columns}, 0, far);
    if (one_in(2)) draw_standardising(&c.left, far);
    describe(same_rows ? "; itself" : "; against");
    c.right = same_rows ? c.left
                        : draw_rows((extent){right_count, columns},
                                    one_in(2) ? 0 : (int)draw_below(12), far);
    draw_cell_count(&c.left);
    draw_cell_count(&c.right);
    c.right.on_host.shift = c.left.on_host.shift;
    c.right.on_host.scale = c.left.on_host.scale;
    c.right.on_backend.shift = c.left.on_backend.shift;
    c.right.on_backend.scale = c.left.on_backend.scale;
    return c;
}

static const phi_rows *right_side(const kernel_case *c)
{
    return c->same_rows ? &c->left.on_backend : &c->right.on_backend;
}

static table kernel_matrix(const kernel_case *c)
{
    return reference_kernel(&c->kernel, &c->left.on_host, &c->right.on_host, CELL_SPREAD);
}

static void expect_ones_for_distances(const kernel_case *c, phi_array diagonal)
{
    if (phi_kernel_measure(c->kernel.kind) == PHI_DOT_PRODUCT) return;
    for (int64_t i = 0; i < diagonal.rows; i++)
        REQUIRE(cell_of(diagonal, i, 0) == 1, "row %ld is at a distance from itself", i);
}

CONFORMANCE(kernels, tile, 42)
{
    const kernel_case c = draw_case(one_in(2));
    const bool lower = c.same_rows && !one_in(3);
    describe("%s", lower ? " lower" : "");
    const operand *out =
        new_operand(OUTPUT, arithmetic(), c.left.on_host.count, c.right.on_host.count, BY_COLUMNS);

    RUN(kernel_tile, &c.kernel, &c.left.on_backend, right_side(&c), lower, out->array);

    expect_cells("out", out->after, kernel_matrix(&c), lower ? LOWER_TRIANGLE : WHOLE);
    if (c.same_rows) expect_ones_for_distances(&c, phi_diagonal(out->after));
}

/* A triangle of K must cost half the memory of the whole. */
static void check_far_corner(void)
{
    enum { ORDER = 1100, CORNER = 64 };
    const phi_kernel_function kernel = draw_kernel(1);
    const test_rows rows = draw_rows((extent){ORDER, 1}, 0, false);
    const operand *out = new_operand(OUTPUT, PHI_F32, ORDER, ORDER, PACKED);

    RUN(kernel_tile, &kernel, &rows.on_backend, &rows.on_backend, true, out->array);

    for (int64_t j = ORDER - CORNER; j < ORDER; j++)
        for (int64_t i = 0; i < CORNER; i++)
            REQUIRE(isnan(cell_of(out->after, i, j)), "cell (%ld, %ld) was written", i, j);
}

ON_EACH_BACKEND(kernels, lower_tile_leaves_the_far_corner, check_far_corner, 1)

CONFORMANCE(kernels, diagonal, 14)
{
    const kernel_case c = draw_case(true);
    use_arithmetic(PHI_F64);
    const operand *out = new_vector(OUTPUT, c.left.on_host.count);

    RUN(kernel_diagonal, &c.kernel, &c.left.on_backend, out->array);

    const table k = kernel_matrix(&c);
    EXPECT(out, ((table){k.cells, k.rows, 1, k.row_step + k.column_step, 0}));
    expect_ones_for_distances(&c, out->after);
}

static int64_t draw_vector_count(void)
{
    const int64_t count = one_in(2) ? 1 : one_in(3) ? 16 + draw_below(4) : draw_size(17);
    describe(" k=%ld", count);
    return count;
}

CONFORMANCE(kernels, product, 42)
{
    const kernel_case c = draw_case(one_in(3));
    const int64_t vectors = draw_vector_count(), terms = c.right.on_host.count;
    const operand *v = new_operand(INPUT, PHI_F64, terms, vectors, BY_COLUMNS);
    const operand *out = new_operand(UPDATED, PHI_F64, c.left.on_host.count, vectors, BY_COLUMNS);

    RUN(kernel_product, &c.kernel, &c.left.on_backend, right_side(&c), v->array, arithmetic(),
        out->array);

    const table added = product(kernel_matrix(&c), table_of(v->before));
    EXPECT(out, accumulated(table_of(out->before), added, terms));
}

static table diagonal_as_row(table t)
{
    return (table){t.cells, 1, t.columns, 0, t.row_step + t.column_step};
}

CONFORMANCE(kernels, normal, 42)
{
    const kernel_case c = draw_case(false);
    const int64_t vectors = draw_vector_count();
    const int64_t count = c.left.on_host.count, terms = c.right.on_host.count + 1;
    const operand *weights = draw_weights(c.left.on_host.x.rows);
    const operand *v = new_operand(INPUT, PHI_F64, terms, vectors, BY_COLUMNS);
    const operand *targets =
        one_in(2) ? new_operand(INPUT, PHI_F64, count, vectors, BY_COLUMNS) : NULL;
    const operand *out = new_operand(UPDATED, PHI_F64, terms, vectors, BY_COLUMNS);
    const operand *squares =
        one_in(2) ? new_operand(UPDATED, PHI_F64, 1, vectors, BY_COLUMNS) : NULL;

    RUN(kernel_normal, &c.kernel, &c.left.on_backend, right_side(&c), values_of(weights), v->array,
        array_of(targets), arithmetic(), out->array, array_of(squares));

    const table a = with_ones(kernel_matrix(&c));
    table residuals = product(a, table_of(v->before));
    if (targets) residuals = combined(1, residuals, -1, table_of(targets->before));
    const table pulls = weighted(&c.left.on_host, host_values_of(weights), residuals);
    EXPECT(out, accumulated(table_of(out->before), product(transposed(a), pulls), count));
    EXPECT(squares, accumulated(table_of(squares->before),
                                diagonal_as_row(product(transposed(residuals), pulls)), count));
}

/* Two tight clusters, in which every third row repeats the one before. No centre lies near both,
 * and the kernel is sharp enough to tell their rows apart. Rounded copies of the rows keep enough
 * digits in the nearer pair of clusters, and not in the farther. */
static void check_clusters(void)
{
    enum { ROWS = 69, COLUMNS = 130, FAR_COLUMNS = 6 };
    const double apart = current.number < 8 ? 1e12 : 30;
    const phi_kernel kinds[] = {PHI_KERNEL_RBF, PHI_KERNEL_MATERN32};
    const phi_kernel_function kernel = {kinds[current.number / 2 % 2], 0, 0.05, 0};
    const phi_type type = current.number % 2 ? PHI_F32 : PHI_F64;
    const operand *cells = new_operand(INPUT, PHI_F64, ROWS, COLUMNS, BY_ROWS);
    for (int64_t i = 0; i < ROWS; i++) {
        for (int64_t j = 0; j < COLUMNS; j++) {
            const double far = i / 3 % 2 && j < FAR_COLUMNS ? apart : 0;
            set_cell(cells->before, i, j,
                     i % 3 == 2 ? cell_of(cells->before, i - 1, j) : far + draw_uniform());
        }
    }
    const phi_matrix x = phi_array_matrix(cells->array);
    const phi_rows rows = phi_all_rows(&x), same_rows = rows;
    const operand *out = new_operand(OUTPUT, type, ROWS, ROWS, BY_COLUMNS);

    RUN(kernel_tile, &kernel, &rows, current.number / 4 % 2 ? &rows : &same_rows, false,
        out->array);

    for (int64_t i = 0; i < ROWS; i++) {
        for (int64_t k = 0; k < ROWS; k++) {
            double distance = 0;
            for (int64_t j = 0; j < COLUMNS; j++)
                distance += pow(cell_of(cells->before, i, j) - cell_of(cells->before, k, j), 2);
            const double t = kernel.gamma * sqrt(3 * distance), got = cell_of(out->after, i, k);
            const double want =
                kernel.kind == PHI_KERNEL_RBF ? exp(-kernel.gamma * distance) : (1 + t) * exp(-t);
            REQUIRE(fabs(got - want) <= (distance > 0 ? 32 * epsilon_of(type) : 0),
                    "K(%ld, %ld) is %.17g, not %.17g", i, k, got, want);
        }
    }
}

ON_EACH_BACKEND(kernels, wide_clusters_keep_their_digits, check_clusters, 16)

/* Wide CSR rows, which a GPU indexes, with a few full and shifted columns. */
static void check_wide_sparse_gram(void)
{
    enum { ROWS = 9, COLUMNS = 515 };
    use_arithmetic(draw_type());
    test_rows rows =
        draw_rows((extent){ROWS, COLUMNS}, 2 + current.number % 2 - current.number % 12, false);
    REQUIRE(rows.on_host.x.layout == PHI_CSR, "the rows are dense");
    rows.on_backend.cells = 1;
    draw_standardising(&rows, false);
    const operand *shift = new_vector(INPUT, COLUMNS);
    for (int64_t j = 0; j < COLUMNS; j++)
        set_cell(shift->before, j, 0, j % 100 == 7 ? (float)draw_uniform() : 0);
    rows.on_host.shift = current.number % 3 ? host_values_of(shift) : NULL;
    rows.on_backend.shift = current.number % 3 ? values_of(shift) : NULL;
    const operand *weights = draw_weights(rows.on_host.x.rows);
    const operand *extra = new_operand(INPUT, PHI_F64, ROWS, 1, BY_COLUMNS);
    const operand *out = new_operand(UPDATED, PHI_F64, COLUMNS + 2, COLUMNS + 2, BY_COLUMNS);

    RUN(gram, &rows.on_backend, values_of(weights), extra->array, arithmetic(), out->array);

    const table added =
        reference_gram(&rows.on_host, host_values_of(weights), table_of(extra->before));
    expect_cells("out", out->after, accumulated(table_of(out->before), added, ROWS),
                 LOWER_TRIANGLE);
}

ON_EACH_BACKEND(kernels, gram_of_wide_sparse_rows, check_wide_sparse_gram, 6)
