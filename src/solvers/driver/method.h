/* What the driver asks of a method.
 *
 * A method only plans, allocates and steps. The driver chooses among the methods, holds them to the
 * memory limit and to max_passes, decides when to certify, keeps the best point, reports progress
 * and stops. Objectives here are in the units of P. */
#ifndef PHI_SOLVERS_DRIVER_METHOD_H
#define PHI_SOLVERS_DRIVER_METHOD_H

#include "solvers/objective/objective.h"
#include "solvers/operators/operator.h"

/* A method's offer for one problem. It starts zeroed, with a block of one output. */
typedef struct phi_plan {
    /* Why the method cannot serve, worded to follow "the solver <name>"; or NULL. */
    const char *obstacle;
    /* Optional: what PHI_STEP_FAILED shows. It is the error if no method can take over. */
    const char *failure;
    /* The backend's price for one block. INFINITY makes the method a last resort. */
    double seconds;
    /* The most bytes that one of its backend operations takes. Its own arrays are counted. */
    double workspace;
    int64_t block;       /* the most outputs that it steps together */
    bool needs_equal_mu; /* within a block */
    /* The price is a guess at a number of iterations. The method is dropped once it has cost, or
     * expects to cost, more than the next one whose price is no guess. */
    bool speculative;
    bool polishes;        /* it goes on past the tolerance, until it says that it has settled */
    bool always_hands_on; /* even if it was forced, another method takes over when it stalls */
    bool only_takes_over; /* it goes on from another method's work, and is never the first */
    bool hands_on_duals;  /* that one is to start from its dual variables too */
} phi_plan;

/* The work in hand: one block of outputs. Its arrays have an entry for each. */
typedef struct phi_task {
    phi_context *context;
    phi_problem *problem;
    phi_operator *features;
    int64_t first, count;
    double *mu; /* if the problem has none, select/closed_form.h sets these */

    /* Where to start: the caller's warm start, or the best point of an earlier method; or NULL. Its
     * outputs are numbered like the problem's. */
    const phi_model *start;
    phi_array start_duals; /* rows x count, on the host or in the backend; or no array */

    /* The excess objective to get under. A step may use it to choose its own accuracy. */
    double *allowance;
    /* The price of the method that would replace a speculative one, for this block; or INFINITY. */
    double affordable_seconds;
    const bool *proved; /* outputs that need no more steps */
    /* The method sets these in `start`: the objective of the best constant. */
    double *objective_at_zero;
} phi_task;

/* The task of one of its outputs. */
static inline phi_task phi_task_part(const phi_task *task, int64_t k)
{
    phi_task one = *task;
    one.first += k;
    one.count = 1;
    one.mu += k;
    one.allowance += k;
    one.proved += k;
    one.objective_at_zero += k;
    if (task->start_duals.columns > 0) one.start_duals = phi_column(task->start_duals, k);
    return one;
}

typedef enum phi_outcome {
    PHI_STEP_GOING,
    PHI_STEP_SETTLED, /* it has done what it can; another method may close a gap that is left */
    PHI_STEP_FAILED,  /* another method is to take over, whatever the gap */
    PHI_STEP_ROUNDING /* rounding would stop any method here */
} phi_outcome;

/* What a step says of itself. It starts zeroed, with one iteration and estimates of NaN. */
typedef struct phi_step {
    phi_outcome outcome;
    phi_bound *estimates;   /* one for each output; they need not be true bounds */
    bool wants_certificate; /* whatever the estimates are, as when it restarts from the residual */
    bool unmoved;           /* it ends at the point of the last certificate, which stands */
    int64_t iterations;
    double seconds;          /* its price, for a speculative method */
    double expected_seconds; /* of the steps that remain, or 0 if it cannot tell */
    /* Optional, for progress reports of linear fits: (columns + 1) x count, on the host. */
    const double *coefficients;
} phi_step;

typedef struct phi_method {
    phi_solver solver;  /* its name in reports, and the option that forces it */
    unsigned operators; /* the phi_operator_kind bits of those that it works on */
    bool takes_l1;      /* it is offered problems with an L1 penalty too, */
    bool takes_joint;   /* and those with a joint loss. Its block is then all the outputs, which it
                           gives the same bound */
    const char *memory; /* what its memory is for, as in "a Newton factor needs 3 GiB" */
    size_t state_bytes; /* the driver passes that much, zeroed before `allocate` */

    /* Whether it applies, and its price. The operator is allocated, but is not open. */
    void (*plan)(const phi_operator *features, phi_plan *plan);
    /* Take its memory for task->count outputs, and do nothing else: see phi_count_bytes_of. */
    phi_status (*allocate)(void *state, phi_task *task);
    /* Turn to the task's block, at a point that `certify` can take. It cannot be cancelled, so
     * dear work belongs in the first step. */
    phi_status (*start)(void *state, phi_task *task);
    /* PHI_CANCELLED from any operation abandons the step. Only `certify` or `start` follows. */
    phi_status (*step)(void *state, phi_task *task, phi_step *step);
    /* Give the last whole iterate, and its dual point, to one of objective/'s certificates. */
    phi_status (*certify)(void *state, phi_task *task, phi_proof *proof);
} phi_method;

/* Ends with NULL. Among equal prices the earlier method goes first. */
extern const phi_method *const phi_methods[];

#endif
