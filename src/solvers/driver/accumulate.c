/* Adding rows to an accumulator, and fitting ridge to its moments. */
#include "core/accumulator.h"
#include "solvers/driver/solvers.h"
#include "solvers/operators/covariance/covariance.h"

/* `out` is on the host, and laid out like the accumulator's covariance. */
static phi_status measure_batch(phi_accumulator *self, double *out)
{
    const int64_t d = self->columns;
    phi_watch watch = phi_watch_of(self->context);
    phi_problem problem;
    phi_covariance covariance;
    phi_array all;
    PHI_TRY(phi_problem_prepare(&self->batch, NULL, &watch, &problem));
    problem.scale = problem.host_scale = NULL; /* what is constant in a batch may vary among them */
    PHI_TRY(phi_covariance_new(&problem, &covariance));
    PHI_TRY(phi_new_zeros(self->context, d + self->targets, d, &all));
    PHI_TRY(phi_covariance_form(&covariance, PHI_F64, phi_row_range(all, 0, d),
                                phi_transposed(phi_row_range(all, d, self->targets))));
    return phi_download(self->context, out, all);
}

static phi_status add_batch(phi_accumulator *self, const phi_matrix *x, const phi_matrix *y,
                            const phi_matrix *weights)
{
    double *covariance = NULL;
    PHI_TRY(phi_data_replace_rows(&self->batch, x, y, weights));
    if (self->batch.moments.total_weight > 0) {
        PHI_TRY(PHI_NEW_HOST(self->context, (self->columns + self->targets) * self->columns,
                             &covariance));
        PHI_TRY(measure_batch(self, covariance));
        PHI_TRY(phi_agree(self->context, PHI_OK));
    }
    phi_accumulator_take_batch(self, covariance);
    return PHI_OK;
}

phi_status phi_accumulator_add(phi_accumulator *accumulator, const phi_matrix *x,
                               const phi_matrix *y, const phi_matrix *weights)
{
    PHI_REQUIRE(accumulator);
    PHI_TRY(phi_enter_together(accumulator->context));
    return phi_leave_together(accumulator->context, add_batch(accumulator, x, y, weights));
}

static phi_status check_options(const phi_fit_options *given)
{
    phi_fit_options options;
    PHI_TRY(phi_read_fit_options(given, &options));
    if (options.loss != PHI_LOSS_SQUARE || options.kernel != PHI_KERNEL_NONE ||
        phi_asks_for_l1(&options))
        return phi_fail(PHI_ERROR_UNSUPPORTED,
                        "an accumulator fits only the square loss, with no kernel and no l1");
    if (options.penalty_kind == PHI_PENALTY_AUTO || options.folds > 0 || options.fold_of_row ||
        options.criterion != PHI_CRITERION_AUTO || options.keep_duals)
        return phi_fail(PHI_ERROR_UNSUPPORTED, "an accumulator keeps no rows, so it can neither "
                                               "score a penalty nor give dual variables");
    return PHI_OK;
}

static phi_status solve(const phi_accumulator *accumulator, const phi_fit_options *options,
                        phi_model **model)
{
    PHI_TRY(check_options(options));
    if (accumulator->moments.total_weight == 0)
        return phi_fail(PHI_ERROR_DATA, "the accumulator holds no rows with weight");
    phi_data summary = {.context = accumulator->context,
                        .columns = accumulator->columns,
                        .target_count = accumulator->targets,
                        .total_rows = accumulator->rows,
                        .type = accumulator->type,
                        .moments = accumulator->moments,
                        .labels.index_base = 1};
    phi_watch watch = phi_watch_of(accumulator->context);
    phi_problem problem;
    PHI_TRY(phi_problem_prepare(&summary, options, &watch, &problem));
    problem.accumulator = accumulator;
    PHI_TRY(phi_solve(&problem, model));
    return phi_fit_outcome(&problem, *model);
}

phi_status phi_accumulator_solve(phi_accumulator *accumulator, const phi_fit_options *options,
                                 phi_model **model)
{
    if (model) *model = NULL;
    PHI_REQUIRE(accumulator);
    PHI_REQUIRE_TOGETHER(accumulator->context, model);
    PHI_TRY(phi_enter_together(accumulator->context));
    const phi_status status = solve(accumulator, options, model);
    phi_model_detach(*model);
    return phi_model_keep_if(phi_leave_together(accumulator->context, status), model);
}
