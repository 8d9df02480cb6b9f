#include "solvers/methods/newton/iterate.h"

#include "solvers/objective/line_search.h"

#include <float.h>

phi_status phi_iterate_create(phi_operator *features, phi_iterate *at)
{
    phi_context *context = features->problem->context;
    PHI_TRY(phi_primal_create(features, &at->primal));
    PHI_TRY(PHI_NEW_HOST(context, features->width + 1, &at->point));
    PHI_TRY(PHI_NEW_HOST(context, features->width + 1, &at->lowest_point));
    PHI_TRY(phi_new_array(context, features->problem->data->rows, 1, &at->scores));
    return phi_new_array(context, features->problem->data->rows, 1, &at->duals);
}

void phi_iterate_note(phi_iterate *at, double loss)
{
    at->loss = loss;
    at->objective = loss + phi_iterate_penalty(at);
    if (!(at->objective < at->lowest_objective)) return;
    at->lowest_objective = at->objective;
    phi_copy_vector(at->lowest_point, at->point, at->primal.width + 1);
}

static phi_status try_warm_start(phi_iterate *at, const phi_task *task)
{
    phi_primal *primal = &at->primal;
    const phi_scored_rows *rows = &primal->rows;
    double loss;
    PHI_TRY(phi_primal_from_model(primal, task->start, task->first, primal->host_point));
    const double penalty = phi_penalty_value(&primal->penalty, primal->host_point);
    if (!(penalty > 0 && penalty < at->objective)) return PHI_OK;

    PHI_TRY(phi_primal_scores(primal, primal->host_point, rows->scores));
    PHI_TRY(phi_summed_loss(primal->context, &rows->function, rows->scores, &loss));
    at->warm = loss + penalty < at->objective;
    if (!at->warm) return PHI_OK;
    phi_copy_vector(at->point, primal->host_point, primal->width + 1);
    PHI_RUN(primal->context, copy, at->scores, rows->scores);
    phi_iterate_note(at, loss);
    return PHI_OK;
}

phi_status phi_iterate_start(phi_iterate *at, phi_task *task)
{
    phi_primal *primal = &at->primal;
    PHI_TRY(phi_primal_select(primal, task->first, task->mu[0], at->point, at->scores));
    task->objective_at_zero[0] = primal->at_zero / task->problem->moments.total_weight;
    /* At the best constant the duals balance, so their mean size is this harmonic mean. */
    const phi_loss_shape *loss = &task->problem->loss;
    const double scale = task->objective_at_zero[0] * (1 / loss->high - 1 / loss->low) / 2;
    at->residual_scale = !loss->margin && scale > 0 && isfinite(scale) ? scale : 1;
    at->fresh = true;
    at->warm = at->exact = false;
    at->reported = primal->at_zero;
    at->lowest_objective = at->proved = INFINITY;
    phi_iterate_note(at, primal->at_zero);
    return task->start ? try_warm_start(at, task) : PHI_OK;
}

phi_status phi_iterate_load_duals(phi_iterate *at, const phi_task *task, bool *loaded)
{
    /* Held to its multiplier with this strength, a dual is that multiplier, clipped. */
    const double huge_tau = 0x1p200;
    *loaded = at->warm && task->start_duals.columns > 0;
    if (!*loaded) return PHI_OK;
    phi_row_function held = at->primal.rows.function;
    held.loss = phi_loss_augmented(held.loss, huge_tau);
    held.multipliers = at->duals.values;
    PHI_RUN(task->context, copy, at->duals, task->start_duals);
    PHI_RUN(task->context, row_map, &held, at->scores.rows, at->scores.values, NULL,
            at->duals.values, NULL, NULL);
    return PHI_OK;
}

static void read_allowance(phi_iterate *at, const phi_task *task)
{
    const double allowance = task->allowance[0] * task->problem->moments.total_weight;
    at->tolerance = fmax(allowance / phi_primal_scale(&at->primal, at->reported), DBL_EPSILON);
}

bool phi_iterate_may_step(phi_iterate *at, const phi_task *task, phi_step *step)
{
    read_allowance(at, task);
    if (!at->exact) return true;
    step->outcome = PHI_STEP_ROUNDING;
    step->unmoved = true;
    step->iterations = 0;
    return false;
}

phi_status phi_iterate_report(phi_iterate *at, double excess, phi_step *step)
{
    phi_primal *primal = &at->primal;
    const double unit = primal->problem.moments.total_weight;
    at->reported = at->objective;
    step->estimates[0] = (phi_bound){.objective = at->objective / unit,
                                     .risk = at->loss / unit,
                                     .excess = fmin(excess, at->objective) / unit};
    if (!primal->features->own_columns || !primal->problem.options.progress) return PHI_OK;
    step->coefficients = primal->host_point;
    return phi_primal_to_model(primal, at->point, primal->host_point);
}

phi_status phi_iterate_refresh(phi_iterate *at)
{
    double loss;
    if (at->fresh) return PHI_OK;
    PHI_TRY(phi_primal_scores(&at->primal, at->point, at->scores));
    PHI_TRY(phi_summed_loss(at->primal.context, &at->primal.rows.function, at->scores, &loss));
    at->fresh = true;
    phi_iterate_note(at, loss);
    return PHI_OK;
}

phi_status phi_iterate_certify(phi_iterate *at, const phi_task *task, phi_array duals,
                               const double *gradient, phi_proof *proof)
{
    const double unit = at->primal.problem.moments.total_weight;
    read_allowance(at, task);
    phi_evidence evidence = {at->point, at->tolerance, at->scores, duals, gradient};
    if (!(at->objective <= (1 + at->tolerance) * at->lowest_objective)) {
        evidence = (phi_evidence){at->lowest_point, at->tolerance, .duals = duals};
        at->lowest_objective = INFINITY; /* the driver keeps it, if it is truly lower */
    }
    PHI_TRY(phi_duality_gap(&at->primal, &evidence, proof));
    at->proved = proof->bounds[0].excess * unit;
    at->reported = proof->bounds[0].objective * unit;
    at->exact = at->proved <= DBL_EPSILON * phi_primal_scale(&at->primal, at->reported);
    return PHI_OK;
}
