/* The rows of the interior-point method, on the host. Each has a residual r, and a dual variable a
 * with a distance d from each of its two bounds. A *member* also has a multiplier m for each, and
 * aims at
 *
 *     r - smoothing a = m_high - m_low,    d m = centre, for both bounds.
 *
 * Every other row's a is held at the bound on its side of the kink. Sums are weighted, and cover
 * all ranks. */
#ifndef PHI_SOLVERS_INTERIOR_ROWS_H
#define PHI_SOLVERS_INTERIOR_ROWS_H

#include "solvers/objective/primal.h"

/* A member's part of a direction. */
typedef struct phi_interior_move {
    double aims[2]; /* the changes of d m that are asked for */
    double change;  /* of a */
} phi_interior_move;

typedef struct phi_interior_rows {
    phi_context *context;
    int64_t count;
    struct phi_interior_row *rows;
    double span; /* between the bounds */
    double smoothing;

    int64_t *list, listed; /* the members, and the rows that have just left */
    double *values;        /* scratch space: one for each row */
    double *curvatures;    /* for each listed row: how fast its a follows r */
    phi_interior_move *moves, *spare_moves;

    double weight; /* of the members */
    double centre; /* their mean d m */
    double depth;  /* their mean distance from the nearer bound */
    double radius; /* rows this near the kink are to be members */
} phi_interior_rows;

phi_status phi_interior_rows_create(phi_context *context, int64_t count, phi_interior_rows *rows);

/* Take the rows' duals and scores. No row is a member yet. `tau` is that of the augmented
 * Lagrangian; with 0, the centre comes from `gap`. rows->centre is not above 0 if there is nothing
 * to start from. */
phi_status phi_interior_rows_load(phi_interior_rows *rows, const phi_scored_rows *from, double tau,
                                  double gap);

/* Take the scores afresh; or put every row's dual in rows->values. */
phi_status phi_interior_rows_score(phi_interior_rows *rows, phi_array scores);
void phi_interior_rows_duals(phi_interior_rows *rows);

/* Choose the members anew. values = the weighted jumps that this gives the listed rows' duals. */
phi_status phi_interior_rows_choose(phi_interior_rows *rows);

/* Each of these works on the listed rows, and on rows->moves. */

/* values = the weighted curvatures. */
void phi_interior_weigh(phi_interior_rows *rows);
/* Aim at a centre of 0; at `centre`, allowing for the curvature of the last moves; and, in a copy
 * of the moves, at products that a step of `length` would leave nearer to `centre`. */
void phi_interior_predict(phi_interior_rows *rows);
void phi_interior_correct(phi_interior_rows *rows, double centre);
void phi_interior_recentre(phi_interior_rows *rows, double centre, double length);
/* Go back to the moves before that copy. */
void phi_interior_restore(phi_interior_rows *rows);
/* Find the changes, given those of the scores; and values = the weighted changes. */
void phi_interior_follow(phi_interior_rows *rows, const double *score_changes);
void phi_interior_weigh_changes(phi_interior_rows *rows);
/* The step at which the first distance or multiplier reaches 0, up to `most`; and the centre after
 * a step. */
phi_status phi_interior_reach(phi_interior_rows *rows, double most, double *length);
phi_status phi_interior_centre_after(phi_interior_rows *rows, double length, double *centre);

/* Given the changes of all the scores in rows->values: shorten a step that takes too many other
 * rows across the kink, and take it. */
phi_status phi_interior_advance(phi_interior_rows *rows, double *length);

#endif
