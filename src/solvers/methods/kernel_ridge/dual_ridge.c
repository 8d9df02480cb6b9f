/* The system of exact kernel ridge, and its certificate. For the dual variables 2 lambda c_i / s_i
 * the duality gap is the system's squared residual over S. */
#include "solvers/methods/kernel_ridge/dual_ridge.h"

#include <math.h>

/* Summed from the first value, so that equal values give exactly that value. */
static double weighted_mean(const phi_training *training, const double *values)
{
    const double total = training->problem->moments.total_weight;
    double shift = 0;
    for (int64_t i = 0; i < training->size; i++)
        shift += training->weights[i] / total * (values[i] - values[0]);
    return values[0] + shift;
}

static phi_status add_targets(phi_dual_ridge *ridge)
{
    phi_training *training = &ridge->training;
    const phi_problem *problem = training->problem;
    for (int64_t output = 0; output < problem->outputs; output++) {
        double *column = training->targets + output * training->size;
        ridge->means[output] = problem->options.intercept ? weighted_mean(training, column) : 0;
        for (int64_t i = 0; i < training->size; i++) {
            column[i] = sqrt(training->weights[i]) * (column[i] - ridge->means[output]);
            ridge->objectives_at_zero[output] +=
                column[i] * column[i] / problem->moments.total_weight;
        }
    }
    return phi_new_copy(problem->context,
                        phi_host_array(training->targets, training->size, problem->outputs),
                        &ridge->targets);
}

static phi_status shape_model(const phi_training *training, phi_model *model)
{
    const phi_problem *problem = training->problem;
    PHI_TRY(phi_set_support(problem, training->points.numbers, training->size, model));
    phi_free_streaming_room(problem);
    if (problem->options.keep_duals) PHI_TRY(phi_model_add_duals(model, problem->data->rows));
    return PHI_ARENA_COPY(&model->arena, training->weights, training->size,
                          &model->support_weights);
}

phi_status phi_dual_ridge_new(phi_problem *problem, phi_model *model, phi_dual_ridge *ridge)
{
    phi_context *context = problem->context;
    phi_training *training = &ridge->training;
    *ridge = (phi_dual_ridge){.model = model};
    PHI_TRY(phi_training_new(problem, PHI_RIDGE_VECTORS + PHI_RIDGE_VECTORS_EACH * problem->outputs,
                             training));
    PHI_TRY(phi_weighted_kernel_new(&training->evaluator, &training->points, training->weights,
                                    &context->scratch, &ridge->matrix));
    PHI_TRY(phi_new_array(context, 1, problem->outputs, &ridge->scalars));
    PHI_TRY(PHI_NEW_HOST(context, problem->outputs, &ridge->means));
    PHI_TRY(PHI_NEW_HOST(context, problem->outputs, &ridge->objectives_at_zero));
    PHI_TRY(PHI_NEW_HOST(context, problem->outputs, &ridge->chosen));
    PHI_TRY(add_targets(ridge));
    for (int64_t i = 0; i < training->size; i++) ridge->log_weights += log(training->weights[i]);
    if (problem->options.intercept) {
        PHI_TRY(phi_new_array(context, training->size, 1, &ridge->unit));
        PHI_RUN(context, combine, ridge->unit, 1 / sqrt(problem->moments.total_weight),
                ridge->matrix.roots, 0, phi_no_array());
    }
    return shape_model(training, model);
}

phi_status phi_dual_ridge_keep(phi_dual_ridge *ridge, bool keeps)
{
    phi_watch *watch = ridge->training.problem->watch;
    phi_ridge_setup *setup = watch->setup;
    const bool has = setup && setup->kept.values;
    ridge->matrix.kept = has && keeps ? setup->kept : phi_no_array();
    if (has && !keeps) phi_watch_forget(watch);
    if (has || !keeps) return PHI_OK;
    if (!setup) PHI_TRY(PHI_ARENA_NEW(&watch->kept, 1, &setup));
    watch->setup = setup;
    PHI_TRY(phi_weighted_keep(&ridge->matrix, &watch->kept));
    setup->kept = ridge->matrix.kept;
    return PHI_OK;
}

double phi_dual_ridge_trace(const phi_dual_ridge *ridge)
{
    const phi_training *training = &ridge->training;
    double trace = 0;
    for (int64_t i = 0; i < training->size; i++)
        trace += training->weights[i] * training->diagonal[i];
    return trace;
}

double phi_dual_ridge_largest(const phi_dual_ridge *ridge)
{
    const phi_training *training = &ridge->training;
    double largest = 0;
    for (int64_t i = 0; i < training->size; i++)
        largest = fmax(largest, training->weights[i] * training->diagonal[i]);
    return largest;
}

phi_status phi_dual_ridge_project(const phi_dual_ridge *ridge, phi_array along, phi_array a)
{
    if (!ridge->unit.values) return PHI_OK;
    phi_context *context = ridge->training.problem->context;
    const phi_array multiples = phi_column_range(ridge->scalars, 0, a.columns);
    PHI_RUN(context, dots, multiples, a, phi_repeated(ridge->unit, a));
    PHI_RUN(context, gemm, a, -1, along, multiples, 1);
    return PHI_OK;
}

phi_status phi_dual_ridge_constraint(const phi_dual_ridge *ridge, phi_linear_map inverse,
                                     phi_array along, double *curvature)
{
    *curvature = 1;
    if (!ridge->unit.values) return PHI_OK;
    phi_context *context = ridge->training.problem->context;
    const phi_array product = phi_column(ridge->scalars, 0);
    PHI_TRY(inverse.apply(inverse.state, ridge->unit, along));
    PHI_RUN(context, dots, product, along, ridge->unit);
    PHI_TRY(phi_download(context, curvature, product));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, along, along, phi_repeated(product, along));
    return PHI_OK;
}

/* ---- Refining some outputs */

typedef struct ridge_solve {
    phi_dual_ridge *ridge;
    const phi_ridge_plan *plan;
    phi_context *context;
    phi_old_refinement refinement;
    phi_array targets, lambdas, along;
    phi_array lengths;      /* the roots of the diagonal of W K W */
    phi_array coefficients; /* W times the vectors that were last multiplied */
    /* Host: one for each column */
    double *intercepts, *dual_objectives, *dots;
} ridge_solve;

static phi_status download_dots(const ridge_solve *solve, phi_array a, phi_array b)
{
    const phi_array dots = phi_column_range(solve->ridge->scalars, 0, a.columns);
    PHI_RUN(solve->context, dots, dots, a, b);
    return phi_download(solve->context, solve->dots, dots);
}

/* out = W K W u. */
static phi_status multiply(ridge_solve *solve, phi_array u, phi_type arithmetic, phi_array out)
{
    const phi_weighted_kernel *matrix = &solve->ridge->matrix;
    PHI_RUN(solve->context, copy, solve->coefficients, u);
    PHI_TRY(phi_weigh_rows(matrix, solve->coefficients));
    PHI_TRY(phi_unweighted_product(matrix, solve->coefficients, arithmetic, out));
    phi_count_passes(solve->refinement.reports, u.columns, 1);
    return phi_weigh_rows(matrix, out);
}

static phi_status apply_matrix(void *state, phi_array in, phi_array out)
{
    ridge_solve *solve = state;
    PHI_TRY(multiply(solve, in, solve->refinement.arithmetic, out));
    PHI_RUN(solve->context, map, PHI_MAP_ADD_PRODUCT, out, in, phi_repeated(solve->lambdas, in));
    return phi_dual_ridge_project(solve->ridge, solve->ridge->unit, out);
}

static phi_status apply_inverse(void *state, phi_array in, phi_array out)
{
    const ridge_solve *solve = state;
    const phi_linear_map *inverse = &solve->plan->inverse;
    PHI_TRY(inverse->apply(inverse->state, in, out));
    if (!solve->plan->projects) PHI_TRY(phi_dual_ridge_project(solve->ridge, solve->along, out));
    /* That can cancel most digits, so what it left along `unit` is removed too. */
    return phi_dual_ridge_project(solve->ridge, solve->ridge->unit, out);
}

static phi_status measure_excess(ridge_solve *solve)
{
    const phi_cg *cg = &solve->refinement.cg;
    PHI_TRY(download_dots(solve, cg->residual, cg->residual));
    for (int64_t k = 0; k < solve->plan->count; k++)
        solve->refinement.standings[k].excess =
            solve->dots[k] / solve->refinement.problem->moments.total_weight;
    return PHI_OK;
}

/* cg.residual = W (y - K c - b) at the best b, and each objective = its penalty. A penalty below
 * 0 shows that K is wrong by at least so much, which becomes `hidden`. */
static phi_status find_misfit(ridge_solve *solve)
{
    phi_dual_ridge *ridge = solve->ridge;
    phi_old_refinement *refinement = &solve->refinement;
    const phi_cg *cg = &refinement->cg;
    PHI_TRY(phi_dual_ridge_project(ridge, ridge->unit, cg->solution));
    if (refinement->moved)
        PHI_TRY(multiply(solve, cg->solution, PHI_F64, cg->product));
    else
        PHI_RUN(solve->context, fill, cg->product, 0);
    PHI_TRY(download_dots(solve, cg->solution, cg->product));
    for (int64_t k = 0; k < solve->plan->count; k++) {
        const double penalty = refinement->reports[k].mu * solve->dots[k];
        refinement->standings[k].objective = fmax(penalty, 0);
        refinement->standings[k].hidden = fmax(-penalty, 0);
    }
    PHI_RUN(solve->context, combine, cg->residual, 1, solve->targets, -1, cg->product);
    if (!ridge->unit.values) return PHI_OK;
    PHI_TRY(phi_dual_ridge_project(ridge, ridge->unit, cg->residual));
    return phi_download(solve->context, solve->intercepts,
                        phi_column_range(ridge->scalars, 0, solve->plan->count));
}

/* Refinement fits the rounding of the kernel values too, so the residual does not show it. Each is
 * off by about a unit of sqrt(K_ii K_jj), which matters once large coefficients cancel. */
static phi_status add_rounding(ridge_solve *solve)
{
    const phi_cg *cg = &solve->refinement.cg;
    const double unit = phi_kernel_rounding(solve->refinement.problem);
    const double mean_diagonal =
        phi_dual_ridge_trace(solve->ridge) / solve->refinement.problem->moments.total_weight;
    PHI_RUN(solve->context, map, PHI_MAP_PRODUCT, cg->product, cg->solution,
            phi_repeated(solve->lengths, cg->solution));
    PHI_TRY(download_dots(solve, cg->product, cg->product));
    for (int64_t k = 0; k < solve->plan->count; k++) {
        phi_standing *standing = &solve->refinement.standings[k];
        standing->hidden += unit * mean_diagonal * (unit * solve->dots[k]);
        standing->excess += standing->hidden;
    }
    return PHI_OK;
}

static phi_status certify(void *state)
{
    ridge_solve *solve = state;
    phi_cg *cg = &solve->refinement.cg;
    phi_standing *standings = solve->refinement.standings;
    PHI_TRY(find_misfit(solve));
    PHI_TRY(measure_excess(solve));
    for (int64_t k = 0; k < solve->plan->count; k++) {
        standings[k].risk = standings[k].excess;
        standings[k].objective += standings[k].risk;
    }
    PHI_RUN(solve->context, map, PHI_MAP_PRODUCT, cg->product, cg->solution,
            phi_repeated(solve->lambdas, cg->solution));
    PHI_RUN(solve->context, combine, cg->residual, 1, cg->residual, -1, cg->product);
    PHI_TRY(measure_excess(solve));
    for (int64_t k = 0; k < solve->plan->count; k++)
        solve->dual_objectives[k] = standings[k].objective - standings[k].excess;
    PHI_TRY(add_rounding(solve));
    return solve->plan->inverse.apply ? phi_cg_start(cg) : PHI_OK;
}

static phi_status estimate(void *state)
{
    ridge_solve *solve = state;
    phi_old_refinement *refinement = &solve->refinement;
    PHI_TRY(measure_excess(solve));
    for (int64_t k = 0; k < solve->plan->count; k++) {
        phi_standing *standing = &refinement->standings[k];
        solve->dual_objectives[k] += refinement->reports[k].mu * refinement->cg.decrease[k];
        standing->objective = fmax(solve->dual_objectives[k], 0) + standing->excess;
    }
    return PHI_OK;
}

static phi_status keep(void *state, int64_t column)
{
    const ridge_solve *solve = state;
    const phi_dual_ridge *ridge = solve->ridge;
    const phi_training *training = &ridge->training;
    const phi_model *model = ridge->model;
    const int64_t output = solve->plan->first + column, size = training->size;
    double *coefficients = model->coefficients + output * (size + 1);
    PHI_TRY(phi_download(solve->context, coefficients, phi_column(solve->coefficients, column)));
    coefficients[size] = ridge->means[output] +
                         solve->intercepts[column] / sqrt(training->problem->moments.total_weight);
    const double lambda = phi_dual_ridge_lambda(ridge, output);
    for (int64_t i = 0; model->duals && i < size; i++)
        model->duals[output * model->dual_count + training->points.numbers[i]] =
            2 * lambda * coefficients[i] / training->weights[i];
    return PHI_OK;
}

/* The best multiple of the warm start, which is never worse than zero. */
static phi_status start_warm(ridge_solve *solve, const phi_model *start)
{
    phi_context *context = solve->context;
    const phi_dual_ridge *ridge = solve->ridge;
    const phi_cg *cg = &solve->refinement.cg;
    const phi_array u = cg->solution, multiples = phi_column_range(ridge->scalars, 0, u.columns);
    double *column = NULL;
    PHI_TRY(PHI_NEW_HOST(context, u.rows, &column));
    for (int64_t k = 0; k < u.columns; k++) {
        phi_warm_coefficients(start, solve->plan->first + k, &ridge->training.points, column);
        PHI_TRY(phi_upload(context, phi_column(u, k), column));
    }
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, u, u, phi_repeated(ridge->matrix.roots, u));
    PHI_TRY(phi_dual_ridge_project(ridge, ridge->unit, u));
    PHI_TRY(apply_matrix(solve, u, cg->product));
    PHI_RUN(context, dots, cg->scalars, u, cg->product);
    PHI_RUN(context, dots, multiples, u, solve->targets);
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, multiples, multiples, cg->scalars);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, u, u, phi_repeated(multiples, u));
    solve->refinement.moved = true;
    return PHI_OK;
}

static phi_status find_lengths(ridge_solve *solve)
{
    const phi_training *training = &solve->ridge->training;
    double *lengths = NULL;
    PHI_TRY(PHI_NEW_HOST(solve->context, training->size, &lengths));
    for (int64_t i = 0; i < training->size; i++)
        lengths[i] = sqrt(training->weights[i] * fabs(training->diagonal[i]));
    return phi_new_copy(solve->context, phi_host_array(lengths, training->size, 1),
                        &solve->lengths);
}

static phi_status prepare_solve(ridge_solve *solve)
{
    phi_context *context = solve->context;
    phi_old_refinement *refinement = &solve->refinement;
    const phi_dual_ridge *ridge = solve->ridge;
    const int64_t size = ridge->training.size, count = solve->plan->count;
    PHI_TRY(phi_cg_create(context, size, count, (phi_linear_map){apply_matrix, solve},
                          (phi_linear_map){apply_inverse, solve}, &refinement->cg));
    PHI_TRY(phi_new_zeros(context, size, count, &solve->coefficients));
    PHI_TRY(phi_new_array(context, size, 1, &solve->along));
    PHI_TRY(find_lengths(solve));
    PHI_TRY(PHI_NEW_HOST(context, count, &refinement->standings));
    PHI_TRY(PHI_NEW_HOST(context, count, &solve->intercepts));
    PHI_TRY(PHI_NEW_HOST(context, count, &solve->dual_objectives));
    PHI_TRY(PHI_NEW_HOST(context, count, &solve->dots));
    for (int64_t k = 0; k < count; k++) {
        const int64_t output = solve->plan->first + k;
        refinement->standings[k].objective_at_zero = ridge->objectives_at_zero[output];
        solve->dots[k] = phi_dual_ridge_lambda(ridge, output);
    }
    return phi_new_copy(context, phi_host_array(solve->dots, 1, count), &solve->lambdas);
}

phi_status phi_dual_ridge_refine(phi_dual_ridge *ridge, const phi_ridge_plan *plan, bool *abandoned)
{
    static const phi_refinement_ops ops = {certify, estimate, keep};
    const phi_problem *problem = ridge->training.problem;
    ridge_solve solve = {.ridge = ridge,
                         .plan = plan,
                         .context = problem->context,
                         .targets = phi_column_range(ridge->targets, plan->first, plan->count),
                         .refinement = {.problem = problem,
                                        .ops = &ops,
                                        .state = &solve,
                                        .first_output = plan->first,
                                        .reports = ridge->model->reports + plan->first,
                                        .arithmetic = plan->arithmetic,
                                        .exact_inverse = plan->exact_inverse,
                                        .patience = plan->patience,
                                        .affordable_steps = plan->affordable_steps}};
    double curvature = 0;
    PHI_TRY(prepare_solve(&solve));
    if (plan->inverse.apply && !plan->projects)
        PHI_TRY(phi_dual_ridge_constraint(ridge, plan->inverse, solve.along, &curvature));
    if (problem->warm_start && !plan->exact_inverse)
        PHI_TRY(start_warm(&solve, problem->warm_start));
    PHI_TRY(phi_refine(&solve.refinement));
    if (abandoned) *abandoned = solve.refinement.abandoned;
    return PHI_OK;
}
