/* Nystrom features: between their coordinates and the landmarks' coefficients. */
#include "solvers/operators/nystrom/nystrom.h"

#include "solvers/linalg/refinement.h"

#include <float.h>
#include <math.h>

phi_status phi_nystrom_to_raw(const phi_nystrom *fit, phi_array iterates, phi_array raw)
{
    PHI_RUN(fit->context, copy, raw, iterates);
    PHI_TRY(phi_triangle_solve(fit->context, fit->setup->landmarks.lower, true,
                               phi_row_range(raw, 0, fit->width)));
    return phi_share(fit->context, raw);
}

phi_status phi_nystrom_end_sweep(const phi_nystrom *fit, phi_sweep *sweep, phi_array sums)
{
    PHI_TRY(phi_sweep_end(sweep, sums));
    PHI_TRY(phi_triangle_solve(fit->context, fit->setup->landmarks.lower, false,
                               phi_row_range(sums, 0, fit->width)));
    return phi_share(fit->context, sums);
}

phi_status phi_nystrom_scores(const phi_nystrom *fit, const phi_rows *rows, phi_array raw,
                              phi_array out)
{
    PHI_RUN(fit->context, combine, out, 1, phi_repeated(phi_row_range(raw, fit->width, 1), out), 0,
            phi_no_array());
    return phi_kernel_product(&fit->values, rows, &fit->columns, phi_row_range(raw, 0, fit->width),
                              PHI_F64, out);
}

double phi_nystrom_score_error(const phi_nystrom *fit, double squares, double intercept)
{
    if (squares == 0) return 0; /* a constant is exact */
    return phi_kernel_rounding(fit->problem) * fit->setup->landmarks.largest * sqrt(squares) +
           DBL_EPSILON / 2 * fabs(intercept);
}

int64_t phi_nystrom_tile_rows(const phi_nystrom *fit, int64_t least)
{
    enum { MOST_ROWS = 16384, OTHER_CELLS = 3 };
    const phi_backend *backend = &fit->context->backend;
    if (backend->traits.memory == PHI_MEMORY_HOST) return least;
    const int64_t spare = phi_min(phi_scratch_limit(backend), phi_memory_left(backend) / 8);
    const int64_t affordable = spare / ((fit->width + OTHER_CELLS) * (int64_t)sizeof(double));
    return phi_max(least, phi_min(affordable, phi_min(fit->problem->data->rows, MOST_ROWS)));
}

int64_t phi_nystrom_block_rows(const phi_problem *problem)
{
    const int64_t most_cells = 1 << 18, room = phi_scratch_limit(&problem->context->backend) / 8;
    const int64_t cells = phi_min(most_cells, room / (int64_t)sizeof(double));
    return phi_max(phi_min(problem->data->rows, cells / (problem->outputs + 1)), 1);
}

phi_status phi_nystrom_start(const phi_nystrom *fit, const phi_model *start, int64_t first,
                             phi_array iterates)
{
    phi_context *context = fit->context;
    const phi_array starts = phi_column_range(fit->starts, first, iterates.columns);
    if (start == fit->model)
        PHI_RUN(context, copy, starts,
                phi_column_range(phi_model_array(start), first, iterates.columns));
    PHI_RUN(context, copy, iterates, starts);
    if (start != fit->model) return PHI_OK;
    const phi_array lower = fit->setup->landmarks.lower;
    for (int64_t j = 0; j < fit->width; j += lower.columns) {
        const phi_array panel = phi_panel(lower, j);
        PHI_RUN(context, gemm, phi_row_range(iterates, j, panel.columns), 1, phi_transposed(panel),
                phi_row_range(starts, j, panel.rows), 0);
    }
    return phi_share(context, iterates);
}

bool phi_nystrom_f32_serves(const phi_nystrom *fit, double lambda)
{
    const phi_landmarks *landmarks = &fit->setup->landmarks;
    const double error = FLT_EPSILON * landmarks->largest;
    return phi_nystrom_gram_seconds(fit, fit->width, PHI_F32) <
               phi_nystrom_gram_seconds(fit, fit->width, PHI_F64) &&
           phi_within_f32(fit->problem, landmarks->largest) &&
           fit->problem->moments.total_weight * error * error * landmarks->inverse_norm < lambda;
}
