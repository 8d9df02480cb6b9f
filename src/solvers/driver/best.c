/* The one rule for keeping the best point. */
#include "solvers/driver/driver.h"

#include <math.h>

/* No loss is negative, so the objective bounds the distance too. */
static double furthest(const phi_bound *bound)
{
    const double distance = phi_distance(bound), ceiling = bound->objective + bound->noise;
    return ceiling < distance ? ceiling : distance;
}

/* The point and the dual bound may come from different certificates. Such a pair bears the noise of
 * both objectives, and a point below the bound shows an error of that size. */
static phi_bound merge(const phi_bound *held, const phi_bound *found, double allowance,
                       bool *new_point, bool *new_duals)
{
    const double noise = found->noise + held->noise, rise = found->objective - held->objective;
    if (!isfinite(held->objective)) {
        *new_point = *new_duals = true;
        return *found;
    }
    /* A point that is proved gives way only to another that is. */
    const bool proved = found->excess <= allowance, was_proved = held->excess <= allowance;
    if (fabs(rise) <= noise) {
        *new_point = proved != was_proved ? proved : furthest(found) < furthest(held);
        *new_duals = *new_point;
        return *new_point ? *found : *held;
    }
    *new_point = rise < 0;
    const double mixed = fabs(*new_point ? held->excess + rise : found->excess - rise) + noise;
    *new_duals = *new_point ? found->excess <= mixed : mixed < held->excess;
    phi_bound merged = *new_point ? *found : *held;
    if (*new_point != *new_duals) merged.excess = mixed;
    if (!was_proved || merged.excess <= allowance) return merged;
    *new_point = *new_duals = false;
    return *held;
}

phi_status phi_keep_best(const phi_task *task, const phi_proof *proof, phi_best *best)
{
    const phi_model *model = best->model;
    const phi_array duals = phi_host_array(model->duals, model->dual_count, model->outputs);
    for (int64_t k = 0; k < task->count; k++) {
        const int64_t output = task->first + k;
        phi_bound *held = &best->bounds[output];
        phi_report *report = &model->reports[output];
        bool new_point, new_duals;
        *held = merge(held, &proof->bounds[k], task->allowance[k], &new_point, &new_duals);
        report->objective = held->objective;
        report->risk = held->risk;
        report->gap = phi_rounded_gap(held->excess, held->noise, held->objective,
                                      best->objective_at_zero[output]);
        if (new_point)
            PHI_RUN(task->context, copy, phi_column(phi_model_array(model), output),
                    phi_column(proof->coefficients, k));
        if (!new_duals || proof->duals.columns == 0) continue;
        if (task->features->of->note_duals)
            PHI_TRY(task->features->of->note_duals(task->features, output,
                                                   phi_column(proof->duals, k)));
        if (model->dual_count > 0)
            PHI_RUN(task->context, copy, phi_column(duals, output), phi_column(proof->duals, k));
    }
    return PHI_OK;
}
