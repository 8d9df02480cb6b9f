/* A round minimises over a working set of columns. The certificate that follows reads all the
 * columns once, and its correlations v = A' s a name those that should join the set: |v_j| > l1. */
#include "solvers/methods/proximal/newton.h"

#include "solvers/methods/newton/iterate.h"

/* The share of the allowance that a round aims at, since it only estimates its gap. */
static const double ALLOWANCE_SHARE = 0.3;
/* A set that has just changed is solved to this share of its first excess, or further while that
 * costs less than the passes that choose another. Less makes fewer passes, and more steps. */
static const double NEW_SET_FALL = 0.1, SET_PASSES = 4;
/* Less forms the whole Gram matrix for fits that were about to end, and more grows sets in vain. */
static const double WHOLE_GRAM_SHARE = 0.4;
/* A usual fit spends about so many passes on choosing, copying and reading its sets. */
static const double USUAL_SET_PASSES = 14;
/* It gives up after so many certificates in a row that do not lower the gap by this factor; sooner
 * if the steps no longer descend either. */
enum { MOST_IDLE_PROOFS = 60, WITHOUT_DESCENT = 20 };
static const double GAP_PROGRESS = 0.7;

void phi_proximal_plan(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    plan->obstacle = problem->l1 > 0 ? phi_primal_obstacle(problem) : "needs l1 above 0";
    plan->seconds = phi_factorless_seconds(features);
}

void phi_proximal_start(phi_proximal *newton, const phi_row_function *function, phi_penalty penalty,
                        double loss)
{
    const phi_moments *moments = &newton->features->problem->moments;
    newton->function = *function;
    newton->penalty = penalty;
    newton->loss = loss;
    newton->fresh = true;
    newton->descended = newton->surveyed = false;
    newton->milestone = INFINITY;
    newton->idle_proofs = 0;
    newton->damping = (phi_damping){0, function->loss.inverse_width * moments->total_weight /
                                           (double)moments->weighted_rows};
}

/* Of a Gram matrix of all the columns and its factor, and of a rank's share of the cells. */
static double whole_gram_bytes(const phi_data *data)
{
    return 2 * sizeof(double) * pow((double)data->columns + 2, 2);
}

static double cell_bytes(const phi_data *data)
{
    return data->stored_cells * (double)phi_type_bytes(data->type) / data->context->group.ranks;
}

phi_status phi_consider_whole_gram(phi_proximal *newton)
{
    const phi_operator *features = newton->features;
    const phi_working_columns *kept = features->problem->watch->columns;
    const phi_data *data = features->problem->data;
    newton->starts_whole = phi_has_constant_curvature(&newton->function.loss) &&
                           whole_gram_bytes(data) <= cell_bytes(data) &&
                           features->gram_seconds <= USUAL_SET_PASSES * features->pass_seconds;
    if (!newton->starts_whole || (kept && kept->columns.whole)) return PHI_OK;
    const double spare =
        fmin(phi_spare_bytes(newton->context, PHI_MEMORY_HOST),
             phi_spare_bytes(newton->context, newton->context->backend.traits.memory));
    /* The set's own vectors come out of the same room. */
    double lacking = 2 * whole_gram_bytes(data) > spare;
    PHI_TRY(phi_reduce_host(newton->context, &lacking, 1, PHI_REDUCE_MAX));
    newton->starts_whole = lacking == 0;
    return PHI_OK;
}

/* Otherwise that matrix is due on dense rows once the sets have cost a share of its price, if it is
 * smaller than the set's copy. */
static bool is_whole_gram_due(const phi_proximal *newton)
{
    const phi_working_columns *set = newton->set;
    const phi_data *data = newton->features->problem->data;
    if (newton->starts_whole) return true;
    if (!set || data->sparse || !phi_has_constant_curvature(&newton->function.loss)) return false;
    const bool held = set->columns.share < 1; /* by every rank */
    return held && whole_gram_bytes(data) <= set->columns.share * cell_bytes(data) &&
           set->seconds >= WHOLE_GRAM_SHARE * newton->features->gram_seconds;
}

bool phi_proximal_may_step(const phi_proximal *newton, phi_step *step)
{
    step->iterations = 0;
    step->wants_certificate = true;
    step->unmoved = newton->idle_proofs >= MOST_IDLE_PROOFS;
    if (step->unmoved) step->outcome = PHI_STEP_ROUNDING;
    return !step->unmoved && (newton->surveyed || newton->set || newton->starts_whole);
}

phi_status phi_proximal_round(phi_proximal *newton, double allowance, int64_t *steps)
{
    const double l1 = newton->penalty.l1;
    phi_proximal_goal goal = {.least = ALLOWANCE_SHARE * allowance};
    if (!newton->set ||
        (newton->surveyed && phi_count_outside(newton->set, newton->correlations, l1) > 0)) {
        const bool all = is_whole_gram_due(newton);
        PHI_TRY(phi_choose_working_set(newton->features, newton->scores.columns, l1, all,
                                       newton->point, newton->correlations, &newton->set));
        goal.enough = NEW_SET_FALL;
        goal.seconds = SET_PASSES * newton->features->pass_seconds;
    }
    phi_proximal_enter(newton);
    if (newton->smoothing.first_width > 0 && !newton->smoothing.on)
        PHI_TRY(phi_begin_smoothing(newton, newton->smoothing.first_width));
    PHI_TRY(phi_proximal_solve(newton, goal, steps));
    newton->set->seconds += goal.seconds + newton->seconds;
    return PHI_OK;
}

phi_status phi_proximal_note_proof(phi_proximal *newton, const phi_bound *found)
{
    newton->idle_proofs += newton->descended ? 1 : WITHOUT_DESCENT;
    if (found->excess < GAP_PROGRESS * newton->milestone) {
        newton->milestone = found->excess;
        newton->idle_proofs = 0;
    }
    newton->surveyed = true;
    const int64_t count = (newton->features->width + 1) * newton->scores.columns;
    return phi_share_host(newton->context, newton->correlations, count * (int64_t)sizeof(double));
}
