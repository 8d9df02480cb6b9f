/* The landmarks of a Nystrom fit. With L L' their own kernel matrix, a row's features are
 * inverse(L) times its kernel values with them, and the fit is the linear one on those features:
 * its w stands for the landmarks' coefficients inverse(L') w. */
#ifndef PHI_SOLVERS_NYSTROM_LANDMARKS_H
#define PHI_SOLVERS_NYSTROM_LANDMARKS_H

#include "solvers/linalg/triangle.h"
#include "solvers/operators/kernel/evaluator.h"

/* The same on every rank, however the rows are shared out. */
typedef struct phi_landmarks {
    phi_points points;   /* in the order of L; none lies in the span of the others */
    phi_array lower;     /* L, in panels, with zeros above the diagonal */
    double largest;      /* on the diagonal of L L' */
    double inverse_norm; /* of L L', estimated */
    phi_points pool;     /* that they were taken from, by ascending numbers */
    bool dropped;        /* there are fewer than were asked for, and the kernel has more features */
    double lost; /* the mean square of a feature that the kernel's values may have rounded away */
} phi_landmarks;

/* While bytes are counted: those that choosing them takes. */
phi_status phi_count_landmarks(const phi_problem *problem);

phi_status phi_choose_landmarks(const phi_problem *problem, const phi_evaluator *evaluator,
                                phi_arena *arena, phi_landmarks *landmarks);

/* ---- pivots.c */

/* Draw at most `most` pivots from the pool. `factor` has a row for each of its points, and ends
 * with their L at the top. `order`, on the host, gets the pool's position of each row. */
phi_status phi_draw_pivots(const phi_problem *problem, const phi_evaluator *evaluator,
                           const phi_points *pool, int64_t most, phi_array factor, int64_t *order,
                           int64_t *rank);

/* While bytes are counted: the rest of what that takes, with panels of this width. */
phi_status phi_count_pivots(phi_context *context, int64_t pool, int64_t width);

/* ---- sample.c */

/* The ascending numbers of `count` rows, drawn without repeats from those that carry weight. */
phi_status phi_draw_rows(const phi_problem *problem, int64_t count, int64_t *numbers);

/* The weights of a sweep's current block, to the host. */
phi_status phi_block_weights(const phi_sweep *sweep, double *weights);

/* How many rows' weights are brought to the host at once. */
static inline int64_t phi_weights_at_once(const phi_problem *problem)
{
    return phi_max(phi_min(problem->data->rows, 16384), 1);
}

#endif
