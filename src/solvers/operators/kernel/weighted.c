#include "solvers/operators/kernel/weighted.h"

#include <float.h>
#include <math.h>

/* Wider panels take fewer operations, and touch more of the upper triangle. */
enum { PANEL_COLUMNS = 128 };

phi_status phi_weighted_kernel_of(const phi_evaluator *evaluator, const phi_points *points,
                                  const double *weights, phi_array roots,
                                  phi_weighted_kernel *matrix)
{
    phi_context *context = evaluator->context;
    const int64_t size = points->rows.count;
    int64_t ones = 0;
    while (ones < size && (!weights || weights[ones] == 1)) ones++;
    *matrix = (phi_weighted_kernel){.evaluator = evaluator,
                                    .points = points,
                                    .weights = ones == size ? NULL : weights,
                                    .roots = roots};
    if (!matrix->weights) {
        PHI_RUN(context, fill, matrix->roots, 1);
        return PHI_OK;
    }
    PHI_TRY(phi_upload(context, matrix->roots, weights));
    PHI_RUN(context, map, PHI_MAP_ROOT, matrix->roots, matrix->roots, matrix->roots);
    return PHI_OK;
}

phi_status phi_weighted_kernel_new(const phi_evaluator *evaluator, const phi_points *points,
                                   const double *weights, phi_arena *arena,
                                   phi_weighted_kernel *matrix)
{
    phi_array roots;
    PHI_TRY(phi_arena_array(arena, PHI_F64, points->rows.count, 1, &roots));
    return phi_weighted_kernel_of(evaluator, points, weights, roots, matrix);
}

phi_status phi_unweighted_product(const phi_weighted_kernel *matrix, phi_array v,
                                  phi_type arithmetic, phi_array out)
{
    phi_context *context = matrix->evaluator->context;
    if (matrix->stored.values) {
        PHI_RUN(context, symm, out, 1, matrix->stored, v, 0);
        return PHI_OK;
    }
    PHI_RUN(context, fill, out, 0);
    return phi_kernel_product(matrix->evaluator, &matrix->points->rows, matrix->points, v,
                              arithmetic, out);
}

phi_status phi_weigh_rows(const phi_weighted_kernel *matrix, phi_array a)
{
    if (matrix->weights)
        PHI_RUN(matrix->evaluator->context, map, PHI_MAP_PRODUCT, a, a,
                phi_repeated(matrix->roots, a));
    return PHI_OK;
}

/* The panel's first row and column are both `first`. */
static phi_status finish_panel(const phi_weighted_kernel *matrix, double constant, int64_t first,
                               phi_array panel)
{
    phi_context *context = matrix->evaluator->context;
    if (matrix->stored.values) {
        const phi_array stored = phi_block(matrix->stored, first, first, panel.rows, panel.columns);
        PHI_RUN(context, fill_upper, phi_row_range(stored, 0, stored.columns), true);
        PHI_RUN(context, copy, panel, stored);
    }
    if (constant == 0 && !matrix->weights) return PHI_OK;
    PHI_RUN(context, fill_upper, phi_row_range(panel, 0, panel.columns), false);
    if (matrix->weights) {
        const phi_array down = phi_row_range(matrix->roots, first, panel.rows);
        const phi_array across = phi_transposed(phi_row_range(down, 0, panel.columns));
        PHI_RUN(context, map, PHI_MAP_PRODUCT, panel, panel, phi_repeated(down, panel));
        PHI_RUN(context, map, PHI_MAP_PRODUCT, panel, panel, phi_repeated(across, panel));
    }
    if (constant != 0) PHI_RUN(context, combine, panel, 1, panel, constant, phi_no_array());
    return PHI_OK;
}

phi_status phi_weighted_triangle(const phi_weighted_kernel *matrix, double constant, double shift,
                                 phi_array out)
{
    const int64_t size = out.rows;
    if (!matrix->stored.values)
        PHI_TRY(
            phi_kernel_tile(matrix->evaluator, &matrix->points->rows, matrix->points, true, out));
    for (int64_t first = 0; first < size; first += PANEL_COLUMNS) {
        const int64_t width = phi_min(PANEL_COLUMNS, size - first);
        PHI_TRY(finish_panel(matrix, constant, first,
                             phi_block(out, first, first, size - first, width)));
    }
    const phi_array diagonal = phi_diagonal(out);
    PHI_RUN(matrix->evaluator->context, combine, diagonal, 1, diagonal, shift, phi_no_array());
    return PHI_OK;
}

typedef struct shifted_kernel {
    const phi_weighted_kernel *matrix;
    double lambda;
} shifted_kernel;

static phi_status form_shifted(void *state, phi_array lower)
{
    const shifted_kernel *shifted = state;
    return phi_weighted_triangle(shifted->matrix, 0, shifted->lambda, lower);
}

phi_status phi_weighted_factor(const phi_weighted_kernel *matrix, double lambda, double scale,
                               phi_array factor, double *jitter)
{
    const phi_factor_request request = {.form = form_shifted,
                                        .state = &(shifted_kernel){matrix, lambda},
                                        .second_jitter = DBL_EPSILON * (double)factor.rows,
                                        .most_jitter = 1,
                                        .scale = scale,
                                        .alone = true};
    PHI_TRY(phi_factorise(matrix->evaluator->context, &request, factor, jitter));
    if (isfinite(*jitter)) return PHI_OK;
    return phi_fail(PHI_ERROR_RANGE, "the kernel matrix cannot be factorised in float64: rescale "
                                     "the data or the weights");
}
