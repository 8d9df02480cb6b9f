#include "solvers/objective/slack.h"

#include "solvers/driver/problem.h"
#include "solvers/objective/line_search.h"

#include <float.h>
#include <math.h>

/* The share of its slope that the intercept may keep. Less costs more probes. */
static const double INTERCEPT_SLOPE = 1e-3;
/* The relative error of a summed objective, even from exact scores. */
static const double SUM_NOISE = 8 * DBL_EPSILON;

phi_status phi_search_intercept(const phi_scored_rows *rows, phi_intercept_goal wanted,
                                double *intercept)
{
    phi_context *context = rows->context;
    phi_line line = {&rows->function, rows->scores, rows->spare.values, wanted.total, 0};
    phi_probe here;
    PHI_RUN(context, fill, rows->spare, 1);
    PHI_TRY(phi_line_probe(context, &line, 0, &here));
    if (here.slope == 0 || !isfinite(here.value)) return PHI_OK;
    const double sign = here.slope < 0 ? 1 : -1, descent = fabs(here.slope);
    if (sign < 0) PHI_RUN(context, fill, rows->spare, sign);
    line.slope *= sign;

    /* With no curvature to go by, start from the shortest step that could matter. */
    const double negligible = wanted.relative * here.value + wanted.absolute;
    const double first_step =
        here.curvature > 0 ? descent / here.curvature : fmax(negligible / descent, DBL_MIN);
    const phi_line_goal goal = {-descent, first_step, INTERCEPT_SLOPE, negligible};
    double step = first_step, loss;
    if (!phi_has_constant_curvature(&rows->function.loss))
        PHI_TRY(phi_line_search(context, &line, goal, &step, &loss));
    const double before = *intercept;
    *intercept += sign * step;
    PHI_RUN(context, combine, rows->scores, 1, rows->scores, *intercept - before, phi_no_array());
    return PHI_OK;
}

phi_status phi_best_intercept(const phi_scored_rows *rows, double penalty, double accuracy,
                              double *intercept)
{
    return phi_search_intercept(rows, (phi_intercept_goal){0, accuracy, accuracy * penalty},
                                intercept);
}

phi_status phi_sum_slack(const phi_scored_rows *rows, phi_dual_sums *sums)
{
    PHI_RUN(rows->context, dual_sums, &rows->function, rows->scores.rows, rows->scores.values,
            rows->duals.values, 1, 1, NULL, sums);
    double totals[] = {sums->loss, sums->slack, sums->positive, sums->negative};
    PHI_TRY(phi_reduce_host(rows->context, totals, 4, PHI_REDUCE_SUM));
    *sums = (phi_dual_sums){totals[0], totals[1], totals[2], totals[3]};
    return PHI_OK;
}

phi_status phi_balance_duals(const phi_scored_rows *rows, phi_dual_sums *sums)
{
    const double lighter = fmin(sums->positive, sums->negative);
    phi_dual_sums balanced;
    PHI_RUN(rows->context, dual_sums, &rows->function, rows->scores.rows, rows->scores.values,
            rows->duals.values, sums->positive > lighter ? lighter / sums->positive : 1,
            sums->negative > lighter ? lighter / sums->negative : 1, NULL, &balanced);
    sums->slack = balanced.slack;
    return phi_reduce_host(rows->context, &sums->slack, 1, PHI_REDUCE_SUM);
}

/* The methods fit the rounding of the scores too, so the slack does not show it. A dual's bound is
 * linear in the score, so what hides is the bend of the loss. The objective also moves with the
 * loss's slopes. So does the slack, where a dual is not the slope, but by no more than its size. */
phi_status phi_count_score_errors(const phi_scored_rows *rows, phi_gap_terms *terms)
{
    phi_context *context = rows->context;
    const phi_array errors = rows->spare;
    const phi_line line = {&rows->function, rows->scores, errors.values, 0, 0};
    const double reach = phi_rounding_reach(&rows->function.loss);
    phi_probe above, below;
    PHI_TRY(phi_line_probe(context, &line, reach, &above));
    PHI_TRY(phi_line_probe(context, &line, -reach, &below));
    /* The loss is convex, so a negative bend is rounding of that size. */
    const double bend = fabs((above.value - terms->loss) + (below.value - terms->loss)) / reach;

    /* With no targets, the square loss sums squares. */
    const phi_row_function square = {.loss = phi_loss_shape_of(PHI_LOSS_SQUARE, 0)};
    double squares;
    PHI_RUN(context, map, PHI_MAP_PRODUCT, errors, errors, rows->duals);
    if (rows->function.weights)
        PHI_RUN(context, map, PHI_MAP_PRODUCT, errors, errors,
                phi_vector(context, rows->function.weights, errors.rows));
    PHI_TRY(phi_summed_loss(context, &square, errors, &squares));
    terms->hidden = isnan(bend) ? INFINITY : bend + fmin(sqrt(squares), terms->slack);
    terms->noise = isnan(bend + squares) ? INFINITY : bend + sqrt(squares);
    return PHI_OK;
}

phi_bound phi_bound_of(const phi_gap_terms *terms, double unit, bool *zero_duals)
{
    const double objective = terms->loss + terms->penalty, excess = terms->slack + terms->mismatch;
    *zero_duals = !(excess < objective);
    return (phi_bound){.objective = objective / unit,
                       .risk = terms->loss / unit,
                       .excess = ((*zero_duals ? objective : excess) + terms->hidden) / unit,
                       .noise = (terms->noise + SUM_NOISE * objective) / unit};
}
