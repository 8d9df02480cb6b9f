/* phi_fit and phi_fit_path: from the caller's options to a model and a status. */
#include "solvers/driver/budget.h"
#include "solvers/driver/driver.h"
#include "solvers/driver/solvers.h"

#include "core/retry.h"
#include "solvers/select/search.h"

#include <math.h>

/* Whatever the ranks rounded differently, they leave with the same model. */
static phi_status settle(phi_context *context, phi_model *model)
{
    const int64_t count = (model->terms + 1) * model->outputs;
    PHI_TRY(phi_share_host(context, model->coefficients, count * (int64_t)sizeof(double)));
    PHI_TRY(phi_share_host(context, model->reports, model->outputs * (int64_t)sizeof(phi_report)));
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(model->coefficients[i]))
            return phi_fail(PHI_ERROR_RANGE,
                            "the coefficients overflow: rescale the data, or raise the penalty");
    return PHI_OK;
}

phi_status phi_solve(const phi_problem *problem, phi_model **model)
{
    phi_context *context = problem->context;
    const phi_arena_block *mark = context->scratch.newest;
    phi_problem own = *problem; /* the solver may point it at scratch memory */
    PHI_TRY(phi_problem_new_model(problem, model));
    phi_status status = phi_set_aside_model(problem, *model);
    if (status == PHI_OK) status = phi_square_margin_as_ridge(&own);
    if (status == PHI_OK) status = phi_drive(&own, *model);
    for (int64_t k = 0; problem->loss.margin && k < problem->outputs; k++)
        (*model)->reports[k].log_likelihood = (*model)->reports[k].degrees_of_freedom = NAN;
    if (status == PHI_OK) status = settle(context, *model);
    phi_arena_rewind(&context->scratch, mark);
    return phi_model_keep_if(status, model);
}

static const char *obstacle(const phi_problem *problem, const phi_model *model,
                            const phi_report *report)
{
    const double usual_floor = 1e-12; /* any fit may stop below this */
    const bool unscaled = !problem->options.standardize && report->gap > usual_floor;
    if (report->stop == PHI_STOP_MAX_PASSES) return "the passes allowed are spent";
    if (report->gap > usual_floor && problem->watch->matrix_precision > 0)
        return "the precomputed matrix is too coarsely rounded for so weak a penalty; give it with "
               "all the digits of float64, or raise the penalty";
    if (unscaled && problem->kernel.kind == PHI_KERNEL_LINEAR)
        return "a linear kernel loses the digits of large or unequal columns to rounding; "
               "standardise them, or fit the same model with no kernel";
    if (unscaled && problem->kernel.kind == PHI_KERNEL_POLYNOMIAL)
        return "a polynomial kernel loses the digits of large or unequal columns to rounding; "
               "standardise them, or lower gamma or the degree";
    if (report->gap > usual_floor &&
        model->terms < phi_min(problem->options.landmarks, problem->moments.weighted_rows))
        return "rounding hides how some landmarks differ from the others, so they were dropped; "
               "raise the penalty, or fit with no landmarks";
    return "rounding keeps it from falling further";
}

phi_status phi_fit_outcome(const phi_problem *problem, const phi_model *model)
{
    const phi_report *worst = &model->reports[0];
    for (int64_t output = 1; output < model->outputs; output++)
        if (!(model->reports[output].gap <= worst->gap)) worst = &model->reports[output];
    if (problem->watch->cancelled && problem->context->group.ranks > 1)
        return phi_fail(PHI_CANCELLED, "rank %d cancelled the fit at a gap of %.2g",
                        problem->watch->cancelled_by, worst->gap);
    if (problem->watch->cancelled)
        return phi_fail(PHI_CANCELLED, "the fit was cancelled at a gap of %.2g", worst->gap);
    if (worst->gap <= problem->options.tolerance) return PHI_OK;
    return phi_fail(PHI_NOT_CONVERGED, "the gap is %.2g, above the tolerance %.2g: %s", worst->gap,
                    problem->options.tolerance, obstacle(problem, model, worst));
}

static phi_status fit(phi_data *data, const phi_fit_options *options, phi_watch *watch,
                      phi_model **model)
{
    phi_problem problem;
    PHI_TRY(phi_problem_prepare(data, options, watch, &problem));
    if (problem.options.path_walks_l1)
        return phi_fail(PHI_ERROR_ARGUMENT, "path_walks_l1 is for phi_fit_path");
    PHI_TRY(phi_select_and_solve(&problem, model));
    return phi_fit_outcome(&problem, *model);
}

static phi_status try_fit(phi_data *data, const phi_fit_options *options, phi_model **model)
{
    PHI_TRY(phi_enter_data(data));
    phi_watch watch = phi_watch_of(data->context);
    const phi_status status = fit(data, options, &watch, model);
    phi_model_detach(*model);
    phi_watch_forget(&watch);
    return phi_model_keep_if(phi_leave_together(data->context, status), model);
}

phi_status phi_fit(phi_data *data, const phi_fit_options *options, phi_model **model)
{
    if (model) *model = NULL;
    PHI_REQUIRE(data);
    PHI_REQUIRE_TOGETHER(data->context, model);
    phi_status status;
    do status = try_fit(data, options, model);
    while (phi_retries_together(data->context, &status));
    return status;
}

static phi_status walk_path(phi_problem *problem, const double *path, int64_t count,
                            phi_model **models)
{
    double *mu = NULL;
    PHI_TRY(PHI_NEW_HOST(problem->context, problem->outputs, &mu));
    const bool walks_l1 = problem->options.path_walks_l1;
    if (!walks_l1) problem->mu = mu;
    const bool wants_duals = problem->options.keep_duals;
    problem->options.keep_duals |= phi_duals_help_warm_start(problem);
    phi_status outcome = PHI_OK;
    problem->watch->expected_fits = phi_path_fits((double)count);
    for (int64_t i = 0; i < count && outcome != PHI_CANCELLED; i++) {
        for (int64_t output = 0; output < problem->outputs; output++) mu[output] = path[i];
        if (walks_l1) problem->l1 = problem->options.l1 = path[i];
        PHI_TRY(phi_select_and_solve(problem, &models[i]));
        phi_model_detach(models[i]);
        if (i > 0 && !wants_duals) phi_model_drop_duals(models[i - 1]);
        problem->warm_start = models[i];
        const phi_status status = phi_fit_outcome(problem, models[i]);
        if (status != PHI_OK) outcome = status;
        if (!wants_duals && (i == count - 1 || outcome == PHI_CANCELLED))
            phi_model_drop_duals(models[i]);
    }
    return outcome;
}

static phi_status fit_path(phi_data *data, const phi_fit_options *options, phi_watch *watch,
                           const double *penalties, int64_t count, phi_model **models)
{
    if (count < 1) return phi_fail(PHI_ERROR_ARGUMENT, "a path needs at least one penalty");
    PHI_REQUIRE(penalties);
    PHI_TRY(phi_require_same(data->context,
                             phi_hash(PHI_HASH_START, penalties, (size_t)count * sizeof *penalties),
                             "penalties"));
    phi_problem problem;
    PHI_TRY(phi_problem_prepare(data, options, watch, &problem));
    const phi_fit_options *chosen = &problem.options;
    if (!problem.mu || chosen->select_gamma || chosen->select_l1 ||
        (chosen->penalties && !chosen->path_walks_l1))
        return phi_fail(PHI_ERROR_ARGUMENT,
                        "a path takes its penalties from its own list, and chooses nothing");
    double *path = NULL;
    PHI_TRY(PHI_NEW_HOST(data->context, count, &path));
    for (int64_t i = 0; i < count; i++) {
        path[i] = penalties[i];
        if (!chosen->path_walks_l1)
            PHI_TRY(phi_problem_mu(&problem, chosen->penalty_kind, penalties[i], &path[i]));
        else if (!(path[i] > 0 && isfinite(path[i])))
            return phi_fail(PHI_ERROR_ARGUMENT, "l1 must be finite and above 0 on a path, not %g",
                            path[i]);
    }
    return walk_path(&problem, path, count, models);
}

static phi_status try_path(phi_data *data, const phi_fit_options *options, const double *penalties,
                           int64_t count, phi_model **models)
{
    PHI_TRY(phi_enter_data(data));
    phi_watch watch = phi_watch_of(data->context);
    phi_status status = fit_path(data, options, &watch, penalties, count, models);
    phi_watch_forget(&watch);
    status = phi_leave_together(data->context, status);
    for (int64_t i = 0; i < count; i++) phi_model_keep_if(status, &models[i]);
    return status;
}

phi_status phi_fit_path(phi_data *data, const phi_fit_options *options, const double *penalties,
                        int64_t count, phi_model **models)
{
    for (int64_t i = 0; models && i < count; i++) models[i] = NULL;
    PHI_REQUIRE(data);
    PHI_REQUIRE_TOGETHER(data->context, models);
    phi_status status;
    do status = try_path(data, options, penalties, count, models);
    while (phi_retries_together(data->context, &status));
    return status;
}
