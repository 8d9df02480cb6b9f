#include "solvers/objective/primal.h"

#include "solvers/objective/line_search.h"

#include <float.h>
#include <math.h>

/* The best constant is only a start, and the floor of the gap's denominator. */
static const double CONSTANT_ACCURACY = 1e-2;
/* Targets whose mean is this many deviations from 0 are centred, at the cost of a copy, so that
 * scores keep their digits. */
static const double FAR_TARGETS = 1e3;
/* Rows tie on a kink within this share of the mean loss. Less leaves their duals to rounding. */
static const double TIE_WIDTH = 1e-7;

const char *phi_primal_obstacle(const phi_problem *problem)
{
    if (phi_outputs_are_folds(problem)) return "fits one fold at a time";
    if (!problem->mu) return "cannot choose the penalty";
    for (int64_t output = 0; output < problem->outputs; output++)
        if (!(problem->mu[output] > 0 || problem->l1 > 0)) return "needs a penalty above 0";
    return NULL;
}

static double origin_of(const phi_primal *primal, int64_t output)
{
    const phi_problem *problem = &primal->problem;
    if (problem->loss.margin || !problem->options.intercept || !primal->features->own_columns)
        return 0;
    const double mean = problem->moments.means[primal->width + output];
    const double deviation = problem->moments.deviations[primal->width + output];
    return fabs(mean) > FAR_TARGETS * deviation ? mean : 0;
}

phi_status phi_primal_create(phi_operator *features, phi_primal *primal)
{
    phi_context *context = features->problem->context;
    const int64_t rows = features->problem->data->rows, width = features->width;
    *primal = (phi_primal){.context = context,
                           .features = features,
                           .problem = *features->problem,
                           .width = width,
                           .rows.context = context};
    PHI_TRY(phi_problem_hold_rows(&primal->problem));
    PHI_TRY(features->ops->equip(features));
    PHI_TRY(PHI_NEW_HOST(context, width + 1, &primal->host_point));
    PHI_TRY(PHI_NEW_HOST(context, width + PHI_EXTRA_SUMS, &primal->host_sums));
    if (primal->problem.l1 > 0) PHI_TRY(PHI_NEW_HOST(context, width + 1, &primal->correlations));
    PHI_TRY(phi_new_array(context, width + 1, 1, &primal->coefficients));
    PHI_TRY(phi_new_array(context, width + PHI_EXTRA_SUMS, 1, &primal->sums));
    PHI_TRY(phi_new_array(context, rows, 1, &primal->rows.scores));
    PHI_TRY(phi_new_array(context, rows, 1, &primal->rows.duals));
    PHI_TRY(phi_new_array(context, rows, 1, &primal->rows.spare));
    for (int64_t output = 0; output < primal->problem.outputs; output++)
        if (origin_of(primal, output) != 0)
            return phi_new_array(context, rows, 1, &primal->moved_targets);
    return PHI_OK;
}

/* Move the intercept and the constant scores to the mean of the targets or labels. The second
 * round removes the first's rounding, so that equal targets are met exactly. */
static phi_status move_to_mean(phi_scored_rows rows, double *intercept)
{
    const bool margin = rows.function.loss.margin;
    const phi_line line = {&rows.function, rows.scores, rows.spare.values, 0, 0};
    rows.function.loss = phi_loss_shape_of(margin ? PHI_LOSS_SQUARE_MARGIN : PHI_LOSS_SQUARE, 0);
    PHI_RUN(rows.context, fill, rows.spare, 1);
    for (int round = 0; round < 2; round++) {
        phi_probe here;
        PHI_TRY(phi_line_probe(rows.context, &line, 0, &here));
        *intercept -= here.slope / here.curvature;
        PHI_RUN(rows.context, fill, rows.scores, *intercept);
    }
    return PHI_OK;
}

static phi_status find_best_constant(phi_primal *primal, double *point, phi_array scores)
{
    phi_scored_rows rows = primal->rows;
    rows.scores = scores;
    memset(point, 0, (size_t)(primal->width + 1) * sizeof *point);
    PHI_RUN(primal->context, fill, scores, 0);
    if (primal->problem.options.intercept) {
        PHI_TRY(move_to_mean(rows, &point[primal->width]));
        PHI_TRY(phi_best_intercept(&rows, 0, CONSTANT_ACCURACY, &point[primal->width]));
        PHI_RUN(primal->context, fill, scores, point[primal->width]);
    }
    PHI_TRY(phi_summed_loss(primal->context, &rows.function, scores, &primal->at_zero));
    if (isfinite(primal->at_zero)) return PHI_OK;
    return phi_fail(PHI_ERROR_RANGE, "the loss of a constant model overflows; rescale the targets "
                                     "or the weights");
}

phi_status phi_primal_select(phi_primal *primal, int64_t output, double mu, double *point,
                             phi_array scores)
{
    phi_row_function *function = &primal->rows.function;
    *function = phi_problem_function(&primal->problem, output);
    const double total = primal->problem.moments.total_weight, l1 = primal->problem.l1;
    primal->penalty = (phi_penalty){primal->width, total * mu, total * l1};
    if (mu != 0 && (!isnormal(primal->penalty.l2) || !isnormal(4 * primal->penalty.l2)))
        return phi_fail(PHI_ERROR_RANGE, "mu = %g times the total weight is out of range", mu);
    if (l1 != 0 && !isnormal(primal->penalty.l1))
        return phi_fail(PHI_ERROR_RANGE, "l1 = %g times the total weight is out of range", l1);
    primal->origin = origin_of(primal, output);
    if (primal->origin != 0) {
        PHI_RUN(primal->context, combine, primal->moved_targets, 1,
                phi_vector(primal->context, function->targets, scores.rows), -primal->origin,
                phi_no_array());
        function->targets = primal->moved_targets.values;
    }
    return find_best_constant(primal, point, scores);
}

phi_status phi_primal_constant_duals(phi_primal *primal, phi_array scores)
{
    /* Each search leaves a thousandth of the duals' imbalance. */
    enum { SEARCHES = 4 };
    phi_scored_rows rows = primal->rows;
    phi_loss_shape *loss = &rows.function.loss;
    const double mean_loss = primal->at_zero / primal->problem.moments.total_weight;
    if (loss->form == PHI_FORM_KINKED && mean_loss > 0)
        *loss = phi_loss_augmented(*loss, TIE_WIDTH * mean_loss);
    PHI_RUN(primal->context, copy, rows.scores, scores);
    double moved = primal->problem.options.intercept;
    for (int search = 0; search < SEARCHES && moved != 0; search++) {
        moved = 0;
        PHI_TRY(phi_best_intercept(&rows, 0, DBL_EPSILON * DBL_EPSILON, &moved));
    }
    PHI_RUN(primal->context, row_map, &rows.function, scores.rows, rows.scores.values, NULL,
            rows.duals.values, NULL, NULL);
    return PHI_OK;
}

phi_status phi_primal_from_model(phi_primal *primal, const phi_model *model, int64_t output,
                                 double *point)
{
    PHI_TRY(primal->features->ops->from_model(primal->features, model, output, point));
    point[primal->width] =
        primal->problem.options.intercept ? point[primal->width] - primal->origin : 0;
    return PHI_OK;
}

phi_status phi_primal_to_model(phi_primal *primal, const double *point, double *coefficients)
{
    PHI_TRY(primal->features->ops->to_model(primal->features, point, coefficients));
    coefficients[primal->width] += primal->origin;
    return PHI_OK;
}

phi_status phi_primal_scores(phi_primal *primal, const double *point, phi_array out)
{
    PHI_TRY(phi_upload(primal->context, primal->coefficients, point));
    return primal->features->ops->scores(primal->features, primal->coefficients, out);
}

phi_status phi_primal_adjoint(phi_primal *primal, phi_array factors, double *out)
{
    PHI_TRY(primal->features->ops->adjoint(primal->features, factors, primal->coefficients));
    return phi_download(primal->context, out, primal->coefficients);
}

phi_status phi_primal_weigh_duals(const phi_primal *primal, phi_array *out)
{
    const phi_scored_rows *rows = &primal->rows;
    const double *weights = rows->function.weights;
    *out = weights ? rows->spare : rows->duals;
    if (weights)
        PHI_RUN(rows->context, map, PHI_MAP_PRODUCT, *out, rows->duals,
                phi_vector(rows->context, weights, out->rows));
    return PHI_OK;
}

static phi_status dot_on_rank(phi_primal *primal, phi_array a, phi_array b, double *dot)
{
    const phi_array result = phi_row_range(primal->sums, 0, 1);
    PHI_RUN(primal->context, dots, result, a, b);
    return phi_download(primal->context, dot, result);
}

phi_status phi_primal_dot(phi_primal *primal, phi_array a, phi_array b, double *dot)
{
    PHI_TRY(dot_on_rank(primal, a, b, dot));
    return phi_reduce_host(primal->context, dot, 1, PHI_REDUCE_SUM);
}

phi_status phi_primal_squares(phi_primal *primal, phi_array a, double *squares)
{
    PHI_TRY(dot_on_rank(primal, a, a, squares));
    return phi_share_host(primal->context, squares, sizeof *squares);
}

phi_status phi_primal_share_direction(phi_primal *primal, double *direction)
{
    const int64_t size = primal->width + 1;
    PHI_TRY(phi_share_host(primal->context, direction, size * (int64_t)sizeof(double)));
    if (isfinite(phi_dot(direction, direction, size))) return PHI_OK;
    return phi_fail(PHI_ERROR_RANGE, "a Newton step overflows; rescale or standardise the data");
}

phi_status phi_primal_share_seconds(phi_primal *primal, double *seconds)
{
    return phi_reduce_host(primal->context, seconds, 1, PHI_REDUCE_MAX);
}

double phi_primal_scale(const phi_primal *primal, double objective)
{
    return fmax(objective, DBL_EPSILON * primal->at_zero);
}
