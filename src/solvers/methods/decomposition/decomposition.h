/* An exact kernel machine, by raising the dual objective in one block of variables at a time. */
#ifndef PHI_SOLVERS_MACHINE_DECOMPOSITION_H
#define PHI_SOLVERS_MACHINE_DECOMPOSITION_H

#include "core/random.h"
#include "solvers/methods/decomposition/block.h"

/* Objectives that differ by less than this share are not told apart. */
#define PHI_OBJECTIVE_NOISE (16 * DBL_EPSILON)

/* The best point that fresh scores have vouched for. Its coefficients are `scale` times those of
 * its duals; the scale is 1 unless it is far from the optimum. */
typedef struct phi_machine_proof {
    double *duals;
    double scale, intercept, objective;
    double hidden;      /* what rounding may add to its objective, and to its slack */
    double lower_bound; /* the highest dual objective met */
} phi_machine_proof;

typedef struct phi_stored_kernel phi_stored_kernel;

typedef struct phi_machine {
    phi_training training;  /* its points and evaluator change if the kernel is stored */
    phi_points data_points; /* these do not */
    phi_stored_kernel *store;
    /* On the host, for certificates. Within a round its duals and scores are out of date. */
    phi_subproblem all;
    double *host_changes, *host_products;
    int64_t *support;

    /* In the backend's memory, with room for all the points */
    phi_subproblem awake; /* the rows whose scores follow every block */
    phi_subset awake_points;
    phi_array duals;  /* of all rows, within a round */
    double *products; /* between steps, the awake rows' slopes */
    int64_t *list;
    phi_block_problem block;
    const phi_arena_block *before_block; /* the block is the newest thing in the scratch arena */

    /* Of one output */
    int64_t output;
    phi_report *report;
    phi_machine_proof proof;
    phi_random random;
    double objective_at_zero, mean_cost;
    double asleep_size, asleep_support; /* the sleepers' part of a survey */
    bool steers_in_f32;
    double squared_drift; /* the mean squared error that float32 has left in the running scores */
    double dual_objective, slack; /* of the awake rows' running scores */
    double hidden;                /* from the slack, by rounding, at the last certificate */
    double finesse;               /* under 1 while blocks are solved more finely than usual */
    double seconds;               /* the price of the work outside the present block */
} phi_machine;

/* ---- scores.c */

/* From the duals on the host: `support` gets the positions of those that are not 0, and
 * host_changes their coefficients. Gives their number. */
int64_t phi_machine_list_support(const phi_machine *machine);

/* Compute all scores afresh, keep the point if it is the best yet, and report. */
phi_status phi_machine_certify(phi_machine *machine);

/* The gap of a slack at this objective. */
double phi_machine_gap(const phi_machine *machine, double slack, double objective);

/* ---- changes.c */

/* products = what the block's step adds to the awake rows' scores, and *curvature = s' K s for its
 * step s in the coefficients. */
phi_status phi_machine_find_changes(phi_machine *machine, double *curvature);

/* Whether float32 has left more error in the running scores than the next block can bear. */
bool phi_machine_has_drifted(const phi_machine *machine);

/* Compute the awake rows' scores afresh, after a step. */
phi_status phi_machine_renew_scores(phi_machine *machine);

/* ---- rounding.c */

/* What the rounding of the scores of `rows` may hide from their slack. They are all the rows, and
 * the scores are those of `scale` times their coefficients. */
double phi_machine_hidden_slack(const phi_training *training, const phi_subproblem *rows,
                                double scale);

/* ---- stored.c */

phi_status phi_machine_open_store(phi_machine *machine);

/* Add a tile of kernel values that has been used, at this price, to the report's passes; and the
 * same for a product, whose price also joins the machine's. */
void phi_machine_count_values(phi_machine *machine, int64_t rows, int64_t columns, double seconds);
void phi_machine_count_product(phi_machine *machine, int64_t scored, int64_t moved,
                               phi_type arithmetic);

/* Between rounds only. */
phi_status phi_machine_consider_storing(phi_machine *machine);

/* ---- block_size.c */

enum { PHI_SMALLEST_BLOCK = 32, PHI_USUAL_BLOCK = 1024 };

/* The size of a block that holds every free variable and some others, and so can end the search. */
int64_t phi_ideal_block(const phi_subproblem *rows);

/* Choose the next block's size, and make room for it. */
phi_status phi_machine_size_block(phi_machine *machine, int64_t *size);
void phi_machine_drop_block(phi_machine *machine);

/* ---- step.c */

/* *gain is that of the dual objective. */
phi_status phi_machine_step(phi_machine *machine, double *gain);

/* Centre the awake rows, and find their slack and slopes. */
phi_status phi_machine_measure_awake(phi_machine *machine);

/* ---- decomposition.c */

/* Go on from a point that has just been certified, until the report says to stop. */
phi_status phi_decompose(phi_machine *machine);

static inline double phi_running_objective(const phi_machine *machine)
{
    return fmax(machine->dual_objective, 0) + machine->slack;
}

/* The slack that meets the tolerance. */
static inline double phi_machine_allowance(const phi_machine *machine)
{
    return machine->training.problem->options.tolerance *
           fmax(machine->dual_objective, DBL_EPSILON * machine->objective_at_zero);
}

static inline double phi_machine_seconds(const phi_machine *machine)
{
    return machine->seconds + machine->block.seconds;
}

/* The report, as the running scores would have it. */
static inline phi_report phi_running_report(const phi_machine *machine)
{
    phi_report running = *machine->report;
    running.objective = 2 * running.mu * (machine->dual_objective + machine->slack);
    running.gap = phi_machine_gap(machine, machine->slack, phi_running_objective(machine));
    return running;
}

#endif
