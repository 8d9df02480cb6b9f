/* Decomposition: block coordinate ascent on the dual of an exact kernel fit, in the units of
 * core/dual.h. With cost = s / (2 mu S) and c = cost a,
 *
 *     maximise  -sum cost loss*(-a) - c' K c / 2,  subject to sum c = 0 if there is an intercept.
 *
 * A step optimises one working set, the block, and adds K(active, block) times the change of c to
 * the scores of the active rows. A round is the steps between two certificates. Within it the
 * scores are running sums, and shrinking takes rows that rest on a bound out of the active set.
 *
 * Several outputs step together. They share a stored K and their certificates' product, and each
 * leaves once it is proved. */
#ifndef PHI_SOLVERS_DECOMPOSITION_DECOMPOSITION_H
#define PHI_SOLVERS_DECOMPOSITION_DECOMPOSITION_H

#include "core/random.h"
#include "solvers/methods/decomposition/block.h"
#include "solvers/objective/kernel_gap.h"
#include "solvers/operators/kernel/stored.h"

/* Objectives that differ by less than this share are not told apart. */
#define PHI_OBJECTIVE_NOISE (16 * DBL_EPSILON)

enum { PHI_SMALLEST_BLOCK = 32 };

typedef enum phi_ascent_phase {
    PHI_ASCENT_WARM,      /* at a warm start, with no scores */
    PHI_ASCENT_CERTIFIED, /* `all` has the iterate and its scores */
    PHI_ASCENT_IN_ROUND,  /* `duals` has the iterate */
    PHI_ASCENT_WAITING,   /* likewise, but its round has ended */
    PHI_ASCENT_DONE       /* certified; and proved, or stopped by rounding */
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

/* The ascent of one output. */
typedef struct phi_ascent {
    phi_subproblem all;    /* on the host, for certificates */
    phi_subproblem active; /* the rows whose scores follow every step */
    phi_kernel_output *output;
    /* In the backend's memory, for all rows */
    phi_array duals, spare;
    double *products; /* after a survey, the active rows' slopes */

    int64_t number; /* among the problem's outputs */
    double mu;
    const phi_model *start; /* or NULL; it is dropped if it proves worse than 0 */
    phi_ascent_phase phase;
    phi_ascent_history history;
    phi_round round;
    phi_random random;
    double objective_at_zero, mean_cost;
    double dual_objective, slack; /* of the active rows' running scores */
    double hidden;                /* from the slack, by rounding, at the last certificate */
    double tolerance;             /* the driver's allowance, over the objective */
    bool f32_updates;             /* of the running scores */
    int64_t usual_rows;           /* of a block, beyond the free ones */
    int64_t block_rows;
    bool pairs_sufficed;  /* for the last block */
    bool has_long_blocks; /* which a worker beside others gives up */
    double seconds;       /* the price of its work so far */
} phi_ascent;

/* What one thread needs to step an output. */
typedef struct phi_worker {
    phi_ascent *ascent;
    phi_training *training;
    phi_context host; /* of one thread, for vectors on the host; open while the worker runs */
    phi_subset active_points;
    phi_block_problem block;
    struct phi_thread_state *own; /* if there are several workers */
} phi_worker;

typedef struct phi_decomposition {
    phi_training *training;
    phi_kernel_gap gap;
    phi_ascent *ascents;
    int64_t count; /* of the outputs in hand */
    phi_worker *workers;
    int worker_count;
    int blocks;                           /* the workers that have one */
    double block_bytes;                   /* that they take of the memory limit */
    bool blocks_read;                     /* phi_matrix_is_read, when they were made */
    const phi_arena_block *before_blocks; /* they are the newest things in the scratch arena */
} phi_decomposition;

/* ---- workers.c */

/* Allocates in the scratch arena. */
phi_status phi_workers_new(phi_decomposition *self, int64_t outputs);

/* Give the first `count` workers a block of this capacity, in the scratch arena. */
phi_status phi_equip_workers(const phi_decomposition *self, phi_worker *workers, int count,
                             int64_t capacity);

/* The workers that would share so many outputs well. */
int phi_useful_workers(const phi_decomposition *self, int64_t outputs);

/* Run the task for each output in hand. One worker has the whole backend, and several have a thread
 * each. */
typedef phi_status phi_output_task(phi_worker *);
phi_status phi_for_each_output(phi_decomposition *self, int workers, phi_output_task *task);

/* ---- start.c */

/* Put the output at the constant model, and prove that. */
phi_status phi_start_from_constant(phi_worker *self);

/* Give it the duals of its start, as far as they are feasible. */
void phi_load_warm_start(phi_worker *self);

/* ---- rounds.c */

/* Prove an output that has the scores K c. */
phi_status phi_prove_output(phi_worker *self);

/* Tasks, each of which passes over the outputs in other phases. The first proves a stale one. */
phi_status phi_close_round(phi_worker *self);
phi_status phi_open_round(phi_worker *self);
phi_status phi_continue_round(phi_worker *self);

/* ---- block_size.c */

int64_t phi_usual_block(const phi_training *training);

/* The size of a block that holds every free variable and some others, and so can end the search. */
int64_t phi_ideal_block(const phi_ascent *ascent);

/* Choose the next block's size for each output that is in a round, and make room for *workers. */
phi_status phi_size_blocks(phi_decomposition *self, int *workers);

/* ---- step.c */

/* *gain is that of the dual objective. */
phi_status phi_step_block(phi_worker *self, double *gain);

/* Give the active rows their best intercept, and find their slack and slopes. */
phi_status phi_measure_active(phi_worker *self);

/* ---- scores.c */

/* products = what the block's step adds to the active rows' scores, and *curvature = s' K s for its
 * step s in the coefficients. */
phi_status phi_find_score_changes(phi_worker *self, double *curvature);

/* Whether float32 has left more error in the running scores than the next block can bear. */
bool phi_scores_have_drifted(const phi_worker *self);

/* Compute the active rows' scores afresh. */
phi_status phi_renew_scores(phi_worker *self);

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
static inline double phi_support_seconds(const phi_worker *self, int64_t rows)
{
    const phi_ascent *ascent = self->ascent;
    const double support = ascent->round.shrunk_support + ascent->active.survey.support_count;
    return phi_product_seconds(self->training, rows, (int64_t)support, PHI_F64);
}

#endif
