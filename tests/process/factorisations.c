/* QR, eigenvectors and the SVD where they are shared among threads. The conformance suite's
 * matrices are too small for that. */
#include "core/context.h"
#include "process/fits.h"

#include <float.h>
#include <math.h>

TestSuite(factorisations, .timeout = 240);

enum { ORDER = 259 };
typedef enum shape {
    NORMAL,
    GRADED,
    LOW_RANK,
    IDENTITY,
    PAIRED,
    NEARLY_DIAGONAL,
    CLUSTERED,
    ENORMOUS,
    SHAPES
} shape;

static phi_backend *backend;

static void use_threads(int64_t threads)
{
    static phi_context *context;
    phi_context_free(context);
    context = context_of(threads);
    cr_assert_not_null(context);
    backend = &context->backend;
}

static double *cell(phi_array a, int64_t i, int64_t j)
{
    return (double *)a.values + i * a.row_step + j * a.column_step;
}

/* With a stride that is not the number of rows. */
static phi_array new_matrix(int64_t rows, int64_t columns)
{
    const double *values = test_allocate((rows + 3) * columns, sizeof(double));
    return phi_row_range(phi_host_array(values, rows + 3, columns), 0, rows);
}

static phi_array copy_of(phi_array a)
{
    const phi_array copy = new_matrix(a.rows, a.columns);
    ASSERT_OK(backend->ops->copy(backend, copy, a));
    return copy;
}

static phi_array product(phi_array a, phi_array b)
{
    const phi_array out = new_matrix(a.rows, b.columns);
    ASSERT_OK(backend->ops->gemm(backend, out, 1, a, b, 0));
    return out;
}

/* Symmetric where it is square. The shapes deflate nothing, most, or all of a merge. */
static phi_array draw(shape kind, int64_t rows, int64_t columns)
{
    const phi_array a = new_matrix(rows, columns);
    const double *normals = test_normals(rows * columns, kind);
    for (int64_t j = 0; j < columns; j++) {
        for (int64_t i = 0; i < rows; i++) {
            const double normal = normals[phi_max(i, j) + phi_min(i, j) * rows];
            const double middle = fabs((double)(2 * i - rows + 1)) / 2;
            const double values[SHAPES] = {
                [NORMAL] = normal,
                [GRADED] = normal * exp2(-(double)(i % 40 + j % 40)),
                [LOW_RANK] = normals[i] * normals[j] + 1,
                [IDENTITY] = i == j,
                [PAIRED] = i == j ? middle : llabs(i - j) == 1, /* Wilkinson's matrix */
                [NEARLY_DIAGONAL] = i == j ? (double)i : 1e-9 * (llabs(i - j) == 1),
                [CLUSTERED] = (i == j) * (double)(1 + i % 3) + 3e-16 * normal,
                [ENORMOUS] = 1e200 * normal};
            *cell(a, i, j) = values[kind];
        }
    }
    return a;
}

/* In the largest magnitude, by the ratio that LAPACK's own tests accept. */
static void assert_close(const char *what, phi_array got, phi_array wanted, int64_t order)
{
    double largest = 0;
    for (int64_t j = 0; j < got.columns; j++)
        for (int64_t i = 0; i < got.rows; i++) largest = fmax(largest, fabs(*cell(wanted, i, j)));
    for (int64_t j = 0; j < got.columns; j++) {
        for (int64_t i = 0; i < got.rows; i++) {
            const double error = fabs(*cell(got, i, j) - *cell(wanted, i, j)) / largest;
            if (!(error <= 30 * (double)order * DBL_EPSILON))
                cr_assert_fail("%s is off by %g at (%ld, %ld)", what, error, i, j);
        }
    }
}

static void assert_orthonormal(phi_array a)
{
    assert_close("Q' Q", product(phi_transposed(a), a), draw(IDENTITY, a.columns, a.columns),
                 a.rows);
}

static void assert_decomposes(phi_array a, phi_array u, phi_array values, phi_array vt,
                              double direction)
{
    assert_orthonormal(u);
    assert_orthonormal(phi_transposed(vt));
    const phi_array scaled = copy_of(u);
    for (int64_t j = 0; j < u.columns; j++) {
        for (int64_t i = 0; i < u.rows; i++) *cell(scaled, i, j) *= *cell(values, j, 0);
        if (j > 0 && !(direction * (*cell(values, j, 0) - *cell(values, j - 1, 0)) >= 0))
            cr_assert_fail("value %ld is out of order", j);
    }
    assert_close("U D V'", product(scaled, vt), a, a.rows);
}

static void check_eigen(shape kind, int64_t order)
{
    const phi_array a = draw(kind, order, order), vectors = copy_of(a),
                    values = new_matrix(order, 1);
    for (int64_t j = 0; j < order; j++)
        for (int64_t i = 0; i < j; i++) *cell(vectors, i, j) = NAN;
    ASSERT_OK(backend->ops->eigen(backend, vectors, values));
    assert_decomposes(a, vectors, values, phi_transposed(vectors), 1);
}

Test(factorisations, eigenvectors)
{
    for (shape kind = NORMAL; kind < SHAPES; kind++) {
        use_threads(kind % 2 ? 3 : 8);
        check_eigen(kind, ORDER - kind);
    }
}

Test(factorisations, eigenvectors_with_room_for_one_more_matrix)
{
    use_threads(3);
    backend->memory_limit = 7 * ORDER * ORDER * sizeof(double) / 4;
    for (shape kind = NORMAL; kind <= LOW_RANK; kind++) check_eigen(kind, ORDER);
}

Test(factorisations, singular_vectors)
{
    for (shape kind = NORMAL; kind < SHAPES; kind++) {
        use_threads(kind % 2 ? 3 : 8);
        const int64_t columns = ORDER - kind, rows = columns + kind % 3 * 150;
        const phi_array a = draw(kind, rows, columns), u = copy_of(a);
        const phi_array values = new_matrix(columns, 1), vt = draw(NORMAL, columns, columns);
        ASSERT_OK(backend->ops->svd(backend, copy_of(a), u, values, vt));
        assert_decomposes(a, u, values, vt, -1);
        cr_assert_geq(*cell(values, columns - 1, 0), 0);
    }
}

Test(factorisations, qr_by_columns_and_by_slabs_of_rows)
{
    static const int64_t sizes[][2] = {{ORDER, ORDER}, {600, 225}, {2001, 40}, {20000, 3}};
    use_threads(3);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        for (shape kind = NORMAL; kind <= LOW_RANK; kind++) {
            const phi_array a = draw(kind, sizes[i][0], sizes[i][1]), factored = copy_of(a);
            ASSERT_OK(backend->ops->qr(backend, factored));
            const phi_array r = phi_row_range(factored, 0, a.columns);
            ASSERT_OK(backend->ops->fill_upper(backend, phi_transposed(r), false));
            assert_close("R' R", product(phi_transposed(r), r), product(phi_transposed(a), a),
                         a.rows);
        }
    }
}
