/* Coordinate descent in the dual (Hsieh et al. 2008), where the backend has it. Rows are visited
 * as often as they gain (Glasmachers and Dogan 2013). */
#ifndef PHI_SOLVERS_LINEAR_COORDINATE_DESCENT_H
#define PHI_SOLVERS_LINEAR_COORDINATE_DESCENT_H

#include "core/random.h"
#include "solvers/methods/newton/search.h"

typedef struct phi_visit_schedule {
    double preference; /* the row's visits are in proportion to it */
    double credit;     /* the part of a visit that it is owed */
    double visits;     /* in this sweep */
} phi_visit_schedule;

typedef struct phi_coordinate_descent {
    phi_search *search;
    phi_dual_sweep sweep;
    phi_row_function function;
    phi_visit_schedule *schedules;
    double total_preference;
    phi_random random;
    int64_t patience; /* the sweeps in which the gap must fall tenfold */
} phi_coordinate_descent;

/* Why it cannot serve the search, or NULL if it can. The same on every rank. */
const char *phi_coordinate_descent_obstacle(const phi_search *search);

phi_status phi_coordinate_descent_create(phi_search *search, phi_coordinate_descent *descent);

/* Minimise and certify, or stall and leave a warm start with its duals for another method.
 * @param dual_scale  What multiplies search->duals to give the start; 0 for zeros. */
phi_status phi_solve_by_coordinates(phi_coordinate_descent *descent, double dual_scale);

#endif
