/* Triangles in panels, against the backend's operations on the whole square. */
#include "solvers/linalg/triangle.h"
#include "support/fixtures.h"

TestSuite(triangle, .timeout = 120);

enum { SIZE = 11, WIDTH = 4, TERMS = 14, SIDES = 2 };

static phi_array normals(phi_context *context, int64_t rows, int64_t columns, uint64_t seed)
{
    phi_array array;
    const phi_array host = phi_host_array(test_normals(rows * columns, seed), rows, columns);
    ASSERT_OK(phi_new_copy(context, host, &array));
    return array;
}

/* inverse(L') inverse(L) b, for the leading part of L L' = A A' + I. */
static double *solve(phi_context *context, int64_t width, int64_t size)
{
    phi_array room;
    bool factored = false;
    ASSERT_OK(phi_new_zeros(context, SIZE, SIZE, &room));
    const phi_array whole = phi_column_range(room, 0, width), lower = phi_leading(whole, size);
    const phi_array b = normals(context, size, SIDES, 2);
    double *solution = test_allocate(size * SIDES, sizeof(double));
    ASSERT_OK(phi_triangle_syrk(context, whole, 1, normals(context, SIZE, TERMS, 1)));
    ASSERT_OK(phi_triangle_shift(context, lower, 1, 1));
    ASSERT_OK(phi_triangle_cholesky(context, lower, &factored));
    cr_assert(factored);
    ASSERT_OK(phi_triangle_solve(context, lower, false, b));
    ASSERT_OK(phi_triangle_solve(context, lower, true, b));
    ASSERT_OK(phi_download(context, solution, b));

    /* Only the last pivot is negative. */
    const phi_array last = phi_panel(lower, (size - 1) / lower.columns * lower.columns);
    ASSERT_OK(context->backend.ops->fill(&context->backend, room, 0));
    ASSERT_OK(phi_triangle_shift(context, lower, 0, 1));
    ASSERT_OK(context->backend.ops->fill(&context->backend,
                                         phi_block(last, last.rows - 1, last.rows - 1, 1, 1), -1));
    ASSERT_OK(phi_triangle_cholesky(context, lower, &factored));
    cr_assert_not(factored);
    return solution;
}

TestOnDevices(triangle, panels_solve_as_the_square_does)
{
    const int64_t sizes[] = {SIZE, 2 * WIDTH, WIDTH - 1};
    phi_context *context = test_context(device, 0);
    ASSERT_OK(phi_enter(context));
    for (size_t k = 0; k < sizeof sizes / sizeof *sizes; k++) {
        const double *got = solve(context, WIDTH, sizes[k]), *want = solve(context, SIZE, sizes[k]);
        for (int64_t i = 0; i < sizes[k] * SIDES; i++) ASSERT_NEAR(got[i], want[i], 1e-13);
    }
    ASSERT_OK(phi_leave(context, PHI_OK));
    phi_context_free(context);
}
