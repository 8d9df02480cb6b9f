#include "solvers/machine/subproblem.h"

#include "core/scalar_math.h"
#include "solvers/linear/line_search.h"

#include <float.h>

phi_status phi_subproblem_new(const phi_problem *problem, phi_context *host, int64_t capacity,
                              phi_subproblem *part)
{
    phi_context *context = problem->context;
    *part = (phi_subproblem){
        .host = host, .loss = problem->loss, .has_intercept = problem->options.intercept != 0};
    double **const vectors[] = {&part->targets, &part->costs, &part->duals, &part->scores,
                                &part->spare};
    for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++)
        PHI_TRY(PHI_NEW_HOST(context, capacity, vectors[k]));
    return PHI_NEW_HOST(context, capacity, &part->positions);
}

void phi_subproblem_gather(const phi_subproblem *whole, const int64_t *places, int64_t count,
                           phi_subproblem *part)
{
    double total = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t place = places[i];
        part->positions[i] = whole->positions[place];
        part->targets[i] = whole->targets[place];
        part->costs[i] = whole->costs[place];
        part->duals[i] = whole->duals[place];
        part->scores[i] = whole->scores[place];
        total += part->costs[i] * part->duals[i];
    }
    part->loss = whole->loss;
    part->intercept = whole->intercept;
    part->total = total;
    part->count = count;
}

phi_row_function phi_subproblem_function(const phi_subproblem *part)
{
    return (phi_row_function){
        .loss = part->loss, .targets = part->targets, .positive = 1, .weights = part->costs};
}

phi_status phi_subproblem_sums(const phi_subproblem *part, phi_dual_sums *sums)
{
    const phi_row_function function = phi_subproblem_function(part);
    PHI_RUN(part->host, dual_sums, &function, part->count, part->scores, part->duals, 1, 1, NULL,
            sums);
    return PHI_OK;
}

phi_status phi_subproblem_centre(phi_subproblem *part, const phi_row_function *function,
                                 double negligible)
{
    const double slope_accuracy = 1e-6, rounding = 64 * DBL_EPSILON;
    if (!part->has_intercept) return PHI_OK;
    double size = 0, largest_score = 0;
    for (int64_t i = 0; i < part->count; i++) {
        size += part->costs[i] * fabs(part->duals[i]);
        largest_score = real_max(largest_score, fabs(part->scores[i]));
        part->spare[i] = 1;
    }
    phi_line line = {function, phi_host_array(part->scores, part->count, 1), part->spare,
                     part->total, 0};
    phi_probe here;
    PHI_TRY(phi_line_probe(part->host, &line, 0, &here));
    const double sign = here.slope < 0 ? 1 : -1, descent = fabs(here.slope);
    if (!(descent > rounding * size) || !isfinite(here.value)) return PHI_OK;
    for (int64_t i = 0; i < part->count; i++) part->spare[i] = sign;
    line.slope *= sign;

    /* With no curvature to go by, start from the shortest step that could matter. */
    const double shortest = fmax(negligible / descent, DBL_EPSILON * largest_score);
    const double newton = descent / here.curvature, reach = 1 + 2 * largest_score;
    const phi_line_goal goal = {-descent, newton < reach ? newton : fmax(shortest, DBL_MIN),
                                slope_accuracy, negligible};
    double step, loss;
    PHI_TRY(phi_line_search(part->host, &line, goal, &step, &loss));
    const double before = part->intercept;
    part->intercept += sign * step;
    for (int64_t i = 0; i < part->count; i++) part->scores[i] += part->intercept - before;
    return PHI_OK;
}

double phi_subproblem_violation(const phi_subproblem *part)
{
    double steepest = 0;
    for (int64_t i = 0; i < part->count; i++) {
        const phi_slopes slopes = phi_dual_slopes(part, i);
        steepest = real_max(steepest, real_max(slopes.rising, slopes.falling));
    }
    return steepest;
}
