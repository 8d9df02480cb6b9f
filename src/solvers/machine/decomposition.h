/* An exact kernel machine, by raising the dual objective in one block of variables at a time. */
#ifndef PHI_SOLVERS_MACHINE_DECOMPOSITION_H
#define PHI_SOLVERS_MACHINE_DECOMPOSITION_H

#include "solvers/machine/block.h"
#include "solvers/machine/selection.h"

/* The best point that fresh scores have vouched for. */
typedef struct phi_machine_proof {
    double *duals;
    double intercept, loss, objective, slack;
    double lower_bound; /* the highest dual objective met */
} phi_machine_proof;

typedef struct phi_machine {
    phi_training training;
    phi_subproblem all;
    phi_subproblem awake; /* the rows whose scores follow every block */
    phi_points awake_points, moved_points;
    phi_array changes, products; /* in the backend's memory, for as many as the points */
    double *host_changes, *host_products;
    phi_selection selection;
    phi_block_problem block;
    const phi_arena_block *before_block; /* the block is the newest thing in the scratch arena */

    /* Of one output */
    int64_t output;
    phi_report *report;
    phi_machine_proof proof;
    double objective_at_zero;
    double dual_objective, slack; /* of the awake rows' running scores */
    double reduction;             /* the share of its slack that the next block should leave */
    double seconds;               /* nominal, outside the present block */
} phi_machine;

/* ---- scores.c */

/* Add K c to `scores`, which are of these points. The c are the first `count` host_changes, at the
 * positions in selection.places. */
phi_status phi_machine_add_scores(phi_machine *machine, const phi_points *points, int64_t count,
                                  double *scores);

/* Compute all scores afresh, keep the point if it is the best yet, and report. */
phi_status phi_machine_certify(phi_machine *machine);

/* The gap of a slack at this objective. */
double phi_machine_gap(const phi_machine *machine, double slack, double objective);

/* ---- decomposition.c */

/* The smallest and the usual number of rows in a block. */
enum { PHI_SMALLEST_BLOCK = 32, PHI_USUAL_BLOCK = 1024 };

/* Go on from a point that has just been certified, until the report says to stop. */
phi_status phi_decompose(phi_machine *machine);

#endif
