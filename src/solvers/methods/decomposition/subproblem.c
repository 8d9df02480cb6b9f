#include "solvers/methods/decomposition/subproblem.h"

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
    if (!part->has_intercept) return PHI_OK;
    phi_scored_rows rows = phi_subproblem_rows(part);
    rows.function = *function;
    return phi_search_intercept(&rows, (phi_intercept_goal){part->total, 0, negligible},
                                &part->intercept);
}

phi_status phi_subproblem_settle(phi_subproblem *part, double share, double least, double *slopes)
{
    const double large_fall = 4; /* of the slack, after which a finer search is worth its probes */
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
