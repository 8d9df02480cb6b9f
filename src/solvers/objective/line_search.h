/* Minimising along a line, on cached scores: no row is read. */
#ifndef PHI_SOLVERS_OBJECTIVE_LINE_SEARCH_H
#define PHI_SOLVERS_OBJECTIVE_LINE_SEARCH_H

#include "core/context.h"

/* The convex function sum s loss(scores + t direction) + slope t + curvature t^2 / 2. For the
 * softmax the scores have a column for each class, and the direction has their shape. */
typedef struct phi_line {
    const phi_row_function *function;
    phi_array scores;
    const double *direction;
    double slope, curvature;
} phi_line;

/* Where to look, and when to stop: at a slope within `accuracy` of that at 0, or when the function
 * cannot fall by more than `negligible`. */
typedef struct phi_line_goal {
    double start_slope; /* negative */
    double first_step;
    double accuracy, negligible;
} phi_line_goal;

/* The summed loss at a step, with the derivatives of the whole line, over all ranks. */
phi_status phi_line_probe(phi_context *context, const phi_line *line, double step,
                          phi_probe *probe);

phi_status phi_summed_loss(phi_context *context, const phi_row_function *function, phi_array scores,
                           double *loss);

/* The step is 0 if rounding hides any descent; else *loss is the summed loss there. */
phi_status phi_line_search(phi_context *context, const phi_line *line, phi_line_goal goal,
                           double *step, double *loss);

#endif
