/* The scores of a kernel machine, and the certificate that fresh ones give. */
#include "solvers/machine/decomposition.h"

#include <float.h>

phi_status phi_machine_add_scores(phi_machine *machine, const phi_points *points, int64_t count,
                                  double *scores)
{
    const phi_training *training = &machine->training;
    phi_context *context = training->problem->context;
    const phi_array changes = phi_row_range(machine->changes, 0, count);
    const phi_array products = phi_row_range(machine->products, 0, points->rows.count);
    if (count == 0) return PHI_OK;
    /* The same points on both sides let the backend use symmetry. */
    const phi_points *moved = count == points->rows.count ? points : &machine->moved_points;
    if (moved != points)
        PHI_TRY(phi_points_pick(context, &training->points, machine->selection.places, count,
                                &machine->moved_points));
    PHI_TRY(phi_upload(context, changes, machine->host_changes));
    PHI_TRY(phi_upload(context, products, scores));
    PHI_TRY(
        phi_kernel_product(&training->evaluator, &points->rows, moved, changes, PHI_F64, products));
    const double values = (double)count * (double)points->rows.count;
    machine->report->passes += values / (double)training->size / (double)training->size;
    machine->seconds += phi_kernel_seconds(&training->evaluator, values, PHI_F64);
    return phi_download(context, scores, products);
}

double phi_machine_gap(const phi_machine *machine, double slack, double objective)
{
    return phi_relative_gap(slack, objective, machine->objective_at_zero);
}

/* *penalty = c' K c / 2. */
static phi_status refresh_scores(phi_machine *machine, double *penalty)
{
    phi_subproblem *all = &machine->all;
    int64_t count = 0;
    for (int64_t i = 0; i < all->count; i++) {
        all->scores[i] = 0;
        if (all->duals[i] == 0) continue;
        machine->selection.places[count] = i;
        machine->host_changes[count++] = all->costs[i] * all->duals[i];
    }
    PHI_TRY(phi_machine_add_scores(machine, &machine->training.points, count, all->scores));
    long double sum = 0;
    for (int64_t i = 0; i < all->count; i++) {
        sum += all->costs[i] * all->duals[i] * all->scores[i];
        all->scores[i] += all->intercept;
    }
    *penalty = fmax((double)sum / 2, 0);
    return PHI_OK;
}

static void keep_if_best(phi_machine *machine, double loss, double objective, double slack)
{
    const phi_subproblem *all = &machine->all;
    phi_machine_proof *proof = &machine->proof;
    phi_report *report = machine->report;
    const double gap = phi_machine_gap(machine, slack, objective);
    proof->lower_bound = fmax(proof->lower_bound, objective - slack);
    if (!(gap < report->gap || (gap == report->gap && objective < proof->objective))) return;
    memcpy(proof->duals, all->duals, (size_t)all->count * sizeof(double));
    proof->intercept = all->intercept;
    proof->objective = objective;
    report->gap = gap;
    report->objective = 2 * report->mu * objective;
    report->risk = 2 * report->mu * loss;
}

phi_status phi_machine_certify(phi_machine *machine)
{
    const double intercept_share = 1e-2; /* of the tolerance */
    const phi_problem *problem = machine->training.problem;
    phi_subproblem *all = &machine->all;
    const phi_row_function function = phi_subproblem_function(all);
    double penalty;
    phi_dual_sums sums;
    PHI_TRY(refresh_scores(machine, &penalty));
    PHI_TRY(phi_subproblem_centre(all, &function,
                                  intercept_share * problem->options.tolerance * penalty));
    PHI_TRY(phi_subproblem_sums(all, &sums));
    machine->slack = sums.slack;
    machine->dual_objective = sums.loss + penalty - sums.slack;
    keep_if_best(machine, sums.loss, sums.loss + penalty, sums.slack);
    return PHI_OK;
}
