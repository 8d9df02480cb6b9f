/* Decomposition: block coordinate ascent on the dual of an exact kernel fit, in the units of
 * core/dual.h. With cost = s / (2 mu S) and c = cost a,
 *
 *     maximise  -sum cost loss*(-a) - c' K c / 2,  subject to sum c = 0 if there is an intercept.
 *
 * A step optimises one working set, the block, and adds K(active, block) times the change of c to
 * the scores of the active rows. A round is the steps between two certificates. Within it the
 * scores are running sums, and shrinking takes rows that rest on a bound out of the active set. */
#ifndef PHI_SOLVERS_DECOMPOSITION_DECOMPOSITION_H
#define PHI_SOLVERS_DECOMPOSITION_DECOMPOSITION_H

#include "core/random.h"
#include "solvers/driver/method.h"
#include "solvers/methods/decomposition/block.h"
#include "solvers/objective/kernel_gap.h"

/* Objectives that differ by less than this share are not told apart. */
#define PHI_OBJECTIVE_NOISE (16 * DBL_EPSILON)

enum { PHI_SMALLEST_BLOCK = 32 };
/* The rows of a block beyond the free ones. More take fewer steps, and dearer tiles and factors. */
enum { PHI_USUAL_BLOCK = 1024 };

typedef enum phi_ascent_phase {
    PHI_ASCENT_STARTED,   /* at the constant model, with its scores */
    PHI_ASCENT_WARM,      /* at a warm start, with no scores */
    PHI_ASCENT_CERTIFIED, /* `all` has the iterate and its scores */
    PHI_ASCENT_IN_ROUND   /* `duals` has the iterate */
} phi_ascent_phase;

/* What the last rounds have gained, which tells when rounding has stopped the ascent. */
typedef struct phi_ascent_history {
    double best_dual, least_gap;
    double gap_at_gain;
    int idle_rounds, rounding_rounds;
    int64_t idle_steps;
} phi_ascent_history;

typedef struct phi_round {
    double least_slack;
    int idle_steps;
    double shrunk_size, shrunk_support; /* the inactive rows' part of a survey */
    double squared_drift; /* the mean squared error that float32 has left in the running scores */
} phi_round;

/* One output's arrays, */
typedef struct phi_iterate {
    phi_subproblem all;       /* on the host, for certificates */
    phi_subproblem active;    /* the rows whose scores follow every step */
    phi_subset active_points; /* picked for each product */
    phi_array duals;          /* of all rows, in the backend's memory */
} phi_iterate;

/* and its scalars, which `start` sets. */
typedef struct phi_ascent {
    phi_ascent_phase phase;
    bool on_trial; /* the iterate is a warm start, which is dropped if it is worse than 0 */
    phi_ascent_history history;
    phi_round round;
    phi_random random;
    double objective_at_zero, mean_cost;
    double dual_objective, slack; /* of the active rows' running scores */
    double hidden;                /* from the slack, by rounding, at the last certificate */
    double tolerance;             /* the driver's allowance, over the objective */
    bool f32_updates;             /* of the running scores */
    double seconds;               /* the price of the work outside the present block */
} phi_ascent;

typedef struct phi_decomposition {
    phi_iterate iterate;
    phi_ascent ascent;

    /* Room that any output may use */
    phi_training *training;
    phi_context host; /* for vectors on the host; open during a call of the method */
    phi_kernel_gap gap;
    double *products; /* in the backend's memory; between steps, the active rows' slopes */
    int64_t *list;
    phi_block_problem block;
    const phi_arena_block *before_block; /* the block is the newest thing in the scratch arena */
} phi_decomposition;

/* ---- start.c */

/* Make iterate.all the task's output, at the constant model. */
phi_status phi_describe_output(phi_decomposition *self, const phi_task *task);

/* Give it the duals of the task's start, as far as they are feasible. */
void phi_load_warm_start(phi_decomposition *self, const phi_task *task);

/* ---- block_size.c */

/* The size of a block that holds every free variable and some others, and so can end the search. */
int64_t phi_ideal_block(const phi_subproblem *rows);

/* Choose the next block's size, and make room for it. */
phi_status phi_size_block(phi_decomposition *self, int64_t *size);

/* ---- step.c */

/* *gain is that of the dual objective. */
phi_status phi_step_block(phi_decomposition *self, double *gain);

/* Give the active rows their best intercept, and find their slack and slopes. */
phi_status phi_measure_active(phi_decomposition *self);

/* ---- scores.c */

/* products = what the block's step adds to the active rows' scores, and *curvature = s' K s for its
 * step s in the coefficients. */
phi_status phi_find_score_changes(phi_decomposition *self, double *curvature);

/* Whether float32 has left more error in the running scores than the next block can bear. */
bool phi_scores_have_drifted(const phi_decomposition *self);

/* Compute the active rows' scores afresh. */
phi_status phi_renew_scores(phi_decomposition *self);

static inline double phi_running_objective(const phi_ascent *ascent)
{
    return fmax(ascent->dual_objective, 0) + ascent->slack;
}

/* The slack to get under. It goes by the dual objective, since the primal one may be far higher. */
static inline double phi_slack_goal(const phi_ascent *ascent)
{
    return ascent->tolerance *
           fmax(ascent->dual_objective, DBL_EPSILON * ascent->objective_at_zero);
}

/* The price of fresh scores for so many rows. */
static inline double phi_support_seconds(const phi_decomposition *self, int64_t rows)
{
    const double support =
        self->ascent.round.shrunk_support + self->iterate.active.survey.support_count;
    return phi_product_seconds(self->training, rows, (int64_t)support, PHI_F64);
}

static inline double phi_ascent_seconds(const phi_decomposition *self)
{
    return self->ascent.seconds + self->block.seconds;
}

#endif
