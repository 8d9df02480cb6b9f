/* The one control of every fit. */
#ifndef PHI_SOLVERS_DRIVER_DRIVER_H
#define PHI_SOLVERS_DRIVER_DRIVER_H

#include "solvers/driver/method.h"

/* A tighter tolerance is reached in stages, from this one. */
#define PHI_FIRST_STAGE 1e-6

/* Fill in a model from phi_problem_new_model. It returns PHI_OK whenever it leaves a model with a
 * true gap, and the reports say whether that met the tolerance. */
phi_status phi_drive(phi_problem *problem, phi_model *model);

/* ---- plan.c */

enum { PHI_MOST_METHODS = 24 };

typedef struct phi_choice {
    const phi_method *method;
    phi_plan plan;
    double seconds; /* of all outputs */
    double bytes;   /* beyond those that the operator holds */
} phi_choice;

/* The methods that apply and fit, in the order in which they are tried; the same on every rank. */
typedef struct phi_schedule {
    phi_choice choices[PHI_MOST_METHODS];
    int count;
} phi_schedule;

/* Refuse the problem, before any work, if no method applies or none fits in memory beside
 * `held_bytes`. */
phi_status phi_plan_fit(const phi_problem *problem, double held_bytes, phi_schedule *schedule);

/* The price of the first method of that schedule; NaN if there is none. */
phi_status phi_price_fit(const phi_problem *problem, double held_bytes, double *seconds);

/* While bytes are being counted: count the least that phi_solve needs for a problem that is fitted
 * within a step of another. */
phi_status phi_count_fit(const phi_problem *problem);

/* The problem's operator, allocated and not yet open. */
phi_status phi_new_operator(phi_problem *problem, phi_operator *features);

/* A method's state, allocated for its widest block. */
phi_status phi_new_state(const phi_choice *choice, phi_task *task, void **state);

/* ---- square_margin.c */

/* Restate a problem with the loss square-margin as ridge, where that may be. Its model must have
 * been made already. Allocates in the scratch arena. */
phi_status phi_square_margin_as_ridge(phi_problem *problem);

/* ---- best.c */

/* The best that is proved of each output. The model holds its point. */
typedef struct phi_best {
    phi_model *model;
    phi_bound *bounds;
    double *objective_at_zero;
} phi_best;

/* Keep the lower point and the higher dual bound, and put them in the model's reports. */
phi_status phi_keep_best(const phi_task *task, const phi_proof *proof, phi_best *best);

#endif
