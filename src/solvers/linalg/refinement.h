/* Iterative refinement of A x = b, for a block of outputs: the steps of every ridge method.
 *
 * It goes in rounds. A round starts from the float64 residual r = b - A x that a certificate has
 * just found, so its steps may be inexact, and the next certificate ends it. A round is a run of
 * preconditioned conjugate gradients or, with an exact inverse, the one step x += inverse r.
 *
 * A method calls each function here from its own function of that name. */
#ifndef PHI_SOLVERS_LINALG_REFINEMENT_H
#define PHI_SOLVERS_LINALG_REFINEMENT_H

#include "solvers/driver/method.h"
#include "solvers/linalg/cg.h"

/* After a step of `cg`, update each objective and excess (or distance) by the recurrences. They
 * come as the last step or certificate left them. It is given the matrix's state. */
typedef phi_status phi_estimate_function(void *state, phi_bound *estimates);

typedef struct phi_refinement_settings {
    bool exact_inverse;  /* a round is x += inverse r, and makes no pass but the certificate's */
    phi_type arithmetic; /* for the matrix to read; float64 once a float32 round does not pay */
    /* For a plan that polishes: go on until the excess is this share of the objective. At 0, go on
     * for as long as rounds pay. */
    bool polishes;
    double polished;
    phi_outcome when_stalled; /* short of that, or of the proof; left at 0 it is PHI_STEP_SETTLED */
    double step_seconds;      /* the price of a step, for a speculative plan */
    double trial_share; /* of the affordable seconds, to spend before the steps' pace is heeded */
    /* Each of these has a default, for 0. */
    int64_t patience;   /* steps that may pass before the excess halves */
    int64_t pace_steps; /* steps before their pace is taken to foretell the rest; at least 2 */
} phi_refinement_settings;

typedef struct phi_refinement {
    phi_cg cg; /* the method sets cg.solution in `start`, and cg.residual in `certify` */
    phi_estimate_function *estimate;
    phi_refinement_settings settings;
    double steps_left; /* in this round, at its pace; 0 if it cannot tell yet */

    /* The rest is its own. One for each output: */
    struct phi_refined_output *outputs;
    phi_bound *estimates;
    bool certified;      /* cg.solution is the point of the last certificate */
    bool preconditioned; /* and phi_cg_start has seen its residual */
    struct phi_round {
        int64_t steps, halved_at;
        double least, last_halved; /* of the factor by which the excess has yet to fall */
        double marks[2];           /* `least` at the last two steps that were powers of 2 */
    } round;
} phi_refinement;

/* For at most `columns` outputs. The matrix spends its own passes. With an exact inverse, neither
 * it nor `estimate` is called. */
phi_status phi_refinement_allocate(phi_context *context, int64_t size, int64_t columns,
                                   phi_linear_map matrix, phi_linear_map inverse,
                                   phi_estimate_function *estimate, phi_refinement *refinement);

/* Turn to `columns` outputs, or start anew with another inverse. It leaves cg.solution alone, and
 * the next step only asks for a certificate, unless one comes first. */
void phi_refinement_start(phi_refinement *refinement, int64_t columns,
                          phi_refinement_settings settings);

phi_status phi_refinement_step(phi_refinement *refinement, const phi_task *task, phi_step *step);

/* End a round, once cg.residual is fresh and the bounds are found. A certificate that needs
 * inverse r or r' inverse r calls phi_cg_start for them, and says so by `preconditioned`. */
phi_status phi_refinement_certify(phi_refinement *refinement, const phi_task *task,
                                  const phi_bound *bounds, bool preconditioned);

/* Whether the targets, the weights and kernel values of this size keep steps within the range of
 * float32, in which a backend may hold its vectors too. */
bool phi_within_f32(const phi_problem *problem, double largest);

#endif
