#include "solvers/methods/decomposition/subproblem.h"

#include "solvers/objective/line_search.h"

phi_status phi_subproblem_new(const phi_problem *problem, phi_context *holder, int64_t capacity,
                              phi_subproblem *part)
{
    phi_context *context = problem->context;
    phi_array room = phi_no_array();
    double *values = NULL;
    if (holder == context) {
        PHI_TRY(phi_new_array(context, capacity, PHI_SUBPROBLEM_VECTORS, &room));
        values = room.values;
    } else {
        PHI_TRY(PHI_NEW_HOST(context, capacity * PHI_SUBPROBLEM_VECTORS, &values));
    }
    *part = (phi_subproblem){.context = holder,
                             .loss = problem->loss,
                             .has_intercept = problem->options.intercept != 0,
                             .targets = values,
                             .costs = values + capacity,
                             .duals = values + 2 * capacity,
                             .scores = values + 3 * capacity,
                             .spare = values + 4 * capacity,
                             .positions = (void *)(values + 5 * capacity)};
    return PHI_OK;
}

enum { MOVED_VECTORS = 5 };

/* The positions, then each of the vectors that describe the rows. */
static phi_array moved_vector(const phi_subproblem *part, int k, int64_t count)
{
    const double *const vectors[] = {part->targets, part->costs, part->duals, part->scores};
    return k == 0 ? phi_positions(part->context, part->positions, count)
                  : phi_vector(part->context, vectors[k - 1], count);
}

phi_status phi_subproblem_copy(phi_context *mover, const phi_subproblem *from, phi_subproblem *to)
{
    for (int k = 0; k < MOVED_VECTORS; k++)
        PHI_RUN(mover, copy, moved_vector(to, k, from->count), moved_vector(from, k, from->count));
    to->intercept = from->intercept;
    to->total = from->total;
    to->count = from->count;
    to->survey = from->survey;
    return PHI_OK;
}

phi_status phi_subproblem_gather(const phi_subproblem *whole, const int64_t *places, int64_t count,
                                 phi_subproblem *part)
{
    for (int k = 0; k < MOVED_VECTORS; k++) {
        const phi_array to = moved_vector(part, k, count);
        phi_array taken = to;
        if (part == whole) taken.values = part->spare;
        PHI_RUN(part->context, take, taken, moved_vector(whole, k, whole->count), places);
        if (part == whole) PHI_RUN(part->context, copy, to, taken);
    }
    part->intercept = whole->intercept;
    part->count = count;
    PHI_TRY(phi_subproblem_survey(part, NULL));
    part->total = part->survey.total;
    return PHI_OK;
}

phi_status phi_subproblem_survey(phi_subproblem *part, double *slopes)
{
    const phi_dual_problem dual = phi_dual_of(part);
    PHI_RUN(part->context, dual_survey, &dual, slopes, &part->survey);
    return PHI_OK;
}

phi_status phi_subproblem_centre(phi_subproblem *part, const phi_row_function *function,
                                 double negligible)
{
    const double slope_accuracy = 1e-6, rounding = 64 * DBL_EPSILON;
    if (!part->has_intercept) return PHI_OK;
    phi_context *context = part->context;
    const phi_array scores = phi_for_rows(part, part->scores);
    const double largest_score = part->survey.largest_score;
    phi_line line = {function, scores, part->spare, part->total, 0};
    phi_probe here;
    PHI_RUN(context, fill, phi_for_rows(part, part->spare), 1);
    PHI_TRY(phi_line_probe(context, &line, 0, &here));
    const double sign = here.slope < 0 ? 1 : -1, descent = fabs(here.slope);
    if (!(descent > rounding * part->survey.size) || !isfinite(here.value)) return PHI_OK;
    if (sign < 0) PHI_RUN(context, fill, phi_for_rows(part, part->spare), sign);
    line.slope *= sign;

    /* With no curvature to go by, start from the shortest step that could matter. */
    const double shortest = fmax(negligible / descent, DBL_EPSILON * largest_score);
    const double newton = descent / here.curvature, reach = 1 + 2 * largest_score;
    const phi_line_goal goal = {-descent, newton < reach ? newton : fmax(shortest, DBL_MIN),
                                slope_accuracy, negligible};
    double step, loss;
    PHI_TRY(phi_line_search(context, &line, goal, &step, &loss));
    const double before = part->intercept;
    part->intercept += sign * step;
    PHI_RUN(context, combine, scores, 1, scores, part->intercept - before, phi_no_array());
    return PHI_OK;
}

phi_status phi_subproblem_settle(phi_subproblem *part, double share, double least, double *slopes)
{
    const double large_fall = 4;
    const phi_row_function function = phi_subproblem_function(part);
    PHI_TRY(phi_subproblem_survey(part, slopes));
    for (bool again = part->has_intercept; again;) {
        const double before = part->survey.slack;
        PHI_TRY(phi_subproblem_centre(part, &function, share * fmax(before, least)));
        PHI_TRY(phi_subproblem_survey(part, slopes));
        again = before > large_fall * fmax(part->survey.slack, least);
    }
    return PHI_OK;
}
