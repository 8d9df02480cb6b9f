#include "solvers/methods/interior/interior.h"

#include "solvers/driver/budget.h"
#include "solvers/operators/kernel/points.h"

/* A step reads all the rows, and the host visits each a few times. It pays if a factor costs as
 * much. */
static const double HOST_ROW_SECONDS = 1e-8;
/* It does not sample its rows, so it waits until the zone has so few for each column. */
static const double MOST_ROWS_A_COLUMN = 5;
/* A step goes this share of the way to the first bound. Nearer is quicker, and less central. */
static const double BOUNDARY_SHARE = 0.99;
/* Up to so many further solves lengthen a step that is under GOOD_LENGTH. Each aims at a longer
 * one, and must gain a little. */
enum { MOST_CORRECTORS = 2 };
static const double GOOD_LENGTH = 0.9, AIMED_GROWTH = 1.5, AIMED_GAIN = 0.2, LEAST_GROWTH = 1.02;

/* It gives up after so many steps that do not halve the excess. */
enum { MOST_IDLE_STEPS = 8 };

static bool has_one_kink(const phi_loss_shape *loss)
{
    return (loss->form == PHI_FORM_KINKED || loss->form == PHI_FORM_QUADRATIC) &&
           loss->epsilon == 0 && isfinite(loss->low);
}

/* On nearly separable rows most are members, and on landmarks every factor makes the members'
 * features anew. That costs more than the factors that it saves. */
bool phi_interior_pays(const phi_newton *newton)
{
    const phi_operator *features = newton->primal->features;
    const phi_problem *problem = features->problem;
    if (newton->method != PHI_SOLVER_NEWTON || !has_one_kink(&problem->loss) ||
        features->streamed || !features->own_columns ||
        (double)newton->factor.curved_rows > MOST_ROWS_A_COLUMN * (double)features->width)
        return false;
    const double rows = (double)problem->data->total_rows / problem->context->group.ranks;
    return phi_kinked_factor_seconds(&newton->factor) >=
           features->pass_seconds + HOST_ROW_SECONDS * rows;
}

/* With the true loss. */
static phi_scored_rows scored_rows(const phi_newton *newton)
{
    return (phi_scored_rows){newton->context, newton->primal->rows.function, newton->at.scores,
                             .duals = newton->at.duals};
}

static phi_status allocate(void *state)
{
    phi_interior *interior = state;
    const phi_newton *newton = interior->newton;
    PHI_TRY(phi_interior_rows_create(newton->context, newton->at.scores.rows, &interior->rows));
    PHI_TRY(PHI_NEW_HOST(newton->context, newton->at.scores.rows, &interior->score_changes));
    PHI_TRY(phi_arena_array(&newton->context->scratch, PHI_I64, newton->at.scores.rows, 1,
                            &interior->list));
    return PHI_NEW_HOST(newton->context, newton->size, &interior->spare_direction);
}

phi_status phi_interior_start(phi_interior *interior, phi_newton *newton)
{
    phi_primal *primal = newton->primal;
    interior->newton = newton;
    interior->tried = true;
    if (!interior->allocated)
        PHI_TRY(phi_allocate_if_room(&primal->problem, allocate, interior, newton->factor.workspace,
                                     &interior->has_room));
    interior->allocated = true;
    if (!interior->has_room) return PHI_OK;
    if (!phi_is_augmented(newton)) PHI_TRY(phi_newton_differentiate(newton));
    const phi_scored_rows rows = scored_rows(newton);
    PHI_TRY(phi_interior_rows_load(&interior->rows, &rows, newton->function.loss.tau,
                                   newton->at.objective));
    interior->active = isnormal(interior->rows.centre);
    interior->least_excess = INFINITY;
    newton->factor.damping = 0;
    return PHI_OK;
}

/* primal->host_sums = A' rows.values, over the listed rows. */
static phi_status sum_values(phi_interior *interior)
{
    phi_newton *newton = interior->newton;
    const phi_array factors = phi_row_range(newton->spare, 0, interior->rows.listed);
    PHI_TRY(phi_upload(newton->context, factors, interior->rows.values));
    PHI_TRY(phi_primal_adjoint(newton->primal, factors, newton->primal->host_sums));
    if (!newton->primal->problem.options.intercept) newton->primal->host_sums[newton->size - 1] = 0;
    return PHI_OK;
}

/* Take the scores and the gradient afresh. */
static phi_status refresh(phi_interior *interior)
{
    phi_newton *newton = interior->newton;
    const phi_array weights =
        phi_vector(newton->context, newton->function.weights, newton->spare.rows);
    PHI_TRY(phi_iterate_refresh(&newton->at));
    PHI_TRY(phi_interior_rows_score(&interior->rows, newton->at.scores));
    if (weights.values)
        PHI_RUN(newton->context, map, PHI_MAP_PRODUCT, newton->spare, weights, newton->at.duals);
    return phi_newton_take_gradient(newton, weights.values ? newton->spare : newton->at.duals);
}

/* Confine the operator to the members, and factorise for them. */
static phi_status choose_members(phi_interior *interior)
{
    phi_newton *newton = interior->newton;
    phi_operator *features = newton->primal->features;
    phi_interior_rows *rows = &interior->rows;
    int64_t total;
    PHI_TRY(phi_interior_rows_choose(rows));
    const phi_array list = phi_row_range(interior->list, 0, rows->listed);
    PHI_TRY(phi_upload_numbers(newton->context, list, rows->list, rows->listed));
    PHI_TRY(phi_count_listed(features, rows->listed, rows->count, &total));
    const double share = (double)total / (double)features->problem->data->total_rows;
    PHI_TRY(features->ops->narrow(features, list.values, list.rows, share));
    PHI_TRY(sum_values(interior));
    phi_add_multiple(newton->gradient, -1, newton->primal->host_sums, newton->size);

    const phi_array curvatures = phi_row_range(newton->curvatures, 0, rows->listed);
    phi_interior_weigh(rows);
    PHI_TRY(phi_upload(newton->context, curvatures, rows->values));
    return phi_factor_update_unsampled(&newton->factor, curvatures);
}

/* Correct the direction for the members' aims. That also mends the rounding of earlier solves.
 * *length is the step that it allows. */
static phi_status solve(phi_interior *interior, double *length)
{
    phi_newton *newton = interior->newton;
    phi_primal *primal = newton->primal;
    phi_interior_rows *rows = &interior->rows;
    const phi_array changes = phi_row_range(newton->trial_scores, 0, rows->listed);
    double *residual = primal->host_sums, *correction = newton->earlier_gradient;
    phi_interior_follow(rows, interior->score_changes);
    phi_interior_weigh_changes(rows);
    PHI_TRY(sum_values(interior));
    phi_add_multiple(residual, -1, newton->gradient, newton->size);
    phi_penalty_add_gradient(&primal->penalty, -1, newton->direction, residual);
    PHI_TRY(phi_upload(newton->context, primal->coefficients, residual));
    PHI_TRY(phi_factor_solve(&newton->factor, primal->coefficients));
    PHI_TRY(phi_download(newton->context, correction, primal->coefficients));
    PHI_TRY(phi_primal_share_direction(primal, correction));
    phi_factor_review(&newton->factor, correction, phi_dot(residual, correction, newton->size));
    phi_add_multiple(newton->direction, 1, correction, newton->size);

    PHI_TRY(phi_primal_scores(primal, newton->direction, changes));
    PHI_TRY(phi_download(newton->context, interior->score_changes, changes));
    phi_interior_follow(rows, interior->score_changes);
    return phi_interior_reach(rows, 1 / BOUNDARY_SHARE, length);
}

static phi_status find_direction(phi_interior *interior, double *length)
{
    phi_newton *newton = interior->newton;
    phi_interior_rows *rows = &interior->rows;
    double centre, longer;
    memset(newton->direction, 0, (size_t)newton->size * sizeof(double));
    memset(interior->score_changes, 0, (size_t)rows->listed * sizeof(double));
    phi_interior_predict(rows);
    PHI_TRY(solve(interior, length));
    PHI_TRY(phi_interior_centre_after(rows, fmin(*length, 1), &centre));
    centre = rows->centre * pow(fmin(centre / rows->centre, 1), 3);
    phi_interior_correct(rows, centre);
    PHI_TRY(solve(interior, length));
    for (int count = 0; count < MOST_CORRECTORS && *length < GOOD_LENGTH; count++) {
        phi_copy_vector(interior->spare_direction, newton->direction, newton->size);
        phi_interior_recentre(rows, centre, fmin(AIMED_GROWTH * *length + AIMED_GAIN, 1));
        PHI_TRY(solve(interior, &longer));
        if (!(longer > LEAST_GROWTH * *length)) {
            phi_copy_vector(newton->direction, interior->spare_direction, newton->size);
            phi_interior_restore(rows);
            break;
        }
        *length = longer;
    }
    *length *= BOUNDARY_SHARE;
    phi_interior_weigh_changes(rows);
    return PHI_OK;
}

static phi_status move(phi_interior *interior)
{
    phi_newton *newton = interior->newton;
    phi_primal *primal = newton->primal;
    phi_interior_rows *rows = &interior->rows;
    double length, *pull = newton->earlier_gradient;
    PHI_TRY(choose_members(interior));
    PHI_TRY(find_direction(interior, &length));
    PHI_TRY(sum_values(interior));
    phi_copy_vector(pull, primal->host_sums, newton->size);
    PHI_TRY(primal->features->ops->narrow(primal->features, NULL, 0, 1));
    PHI_TRY(phi_primal_scores(primal, newton->direction, newton->trial_scores));
    PHI_TRY(phi_download(newton->context, rows->values, newton->trial_scores));
    PHI_TRY(phi_interior_advance(rows, &length));
    newton->steps++;
    interior->active = isnormal(rows->centre) && isfinite(rows->radius);
    if (!interior->active) return PHI_OK;

    newton->at.fresh = false;
    newton->length = length;
    phi_add_multiple(newton->at.point, length, newton->direction, newton->size);
    phi_add_multiple(newton->gradient, -length, pull, newton->size);
    phi_penalty_add_gradient(&primal->penalty, length, newton->direction, newton->gradient);
    newton->mismatch = phi_penalty_mismatch(&primal->penalty, newton->gradient);
    PHI_RUN(newton->context, combine, newton->scores, 1, newton->scores, length,
            newton->trial_scores);
    phi_interior_rows_duals(rows);
    return phi_upload(newton->context, newton->at.duals, rows->values);
}

phi_status phi_interior_step(phi_interior *interior, phi_step *step)
{
    phi_newton *newton = interior->newton;
    const phi_scored_rows rows = scored_rows(newton);
    phi_dual_sums sums;
    if (newton->outdated) PHI_TRY(refresh(interior));
    PHI_TRY(move(interior));
    if (!interior->active) return PHI_OK;
    PHI_TRY(phi_sum_slack(&rows, &sums));
    phi_iterate_note(&newton->at, sums.loss);
    const double excess = sums.slack + phi_newton_excess(newton);
    interior->idle_steps++;
    if (excess < interior->least_excess / 2) {
        interior->least_excess = excess;
        interior->idle_steps = 0;
    }
    interior->active = interior->idle_steps < MOST_IDLE_STEPS;
    return phi_iterate_report(&newton->at, excess, step);
}
