/* Conjugate gradients in rounds, for exact and for Nystrom ridge. Each round starts from a fresh
 * float64 residual, which is also the certificate, so its steps may be inexact. */
#ifndef PHI_SOLVERS_KERNEL_REFINEMENT_H
#define PHI_SOLVERS_KERNEL_REFINEMENT_H

#include "solvers/linalg/refinement.h"

/* Where one output stands, in the units of P. */
typedef struct phi_standing {
    double objective, risk;
    double excess; /* a bound on P - min P */
    double hidden; /* the part of it that stands for rounding, at the last certificate */
    double objective_at_zero;
    double opening_excess; /* that this round began with */
} phi_standing;

typedef struct phi_refinement_ops {
    /* Set cg.residual afresh, start the iteration, and set the standings. */
    phi_status (*certify)(void *state);
    /* Update each objective and excess by the recurrences, after a step. */
    phi_status (*estimate)(void *state);
    /* Put a column, as just certified, in the model. */
    phi_status (*keep)(void *state, int64_t column);
} phi_refinement_ops;

typedef struct phi_old_refinement {
    const phi_problem *problem;
    const phi_refinement_ops *ops;
    void *state;
    phi_cg cg;
    int64_t first_output;
    phi_report *reports;     /* one for each column, with the gap of what the model holds */
    phi_standing *standings; /* likewise, of cg.solution */

    /* Settings */
    phi_type arithmetic;     /* of the steps; becomes float64 if float32 stalls */
    bool exact_inverse;      /* the preconditioner is a factor: refine as far as rounding allows */
    double affordable_steps; /* give up once more than this many seem to remain; 0 for never */
    double patience;         /* steps that may pass with no gain, where that is more than usual */

    bool moved;     /* cg.solution is not the trivial start, which needs no kernel values */
    bool abandoned; /* it gave up for that reason */
} phi_old_refinement;

/* Set the solver of these reports, and mark them as holding nothing yet. */
void phi_open_reports(phi_report *reports, int64_t count, phi_solver solver);
void phi_count_passes(phi_report *reports, int64_t count, double passes);

/* The number of outputs from `first` on that have its mu. */
int64_t phi_same_mu_run(const phi_model *model, int64_t first);

phi_status phi_refine(phi_old_refinement *refinement);

#endif
