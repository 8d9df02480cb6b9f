/* Where a path of L1 penalties starts: w = 0 is optimal from l1 = max |A' s a| / S, for the dual
 * variables a of the best constant. */
#ifndef PHI_SOLVERS_OBJECTIVE_L1_MAX_H
#define PHI_SOLVERS_OBJECTIVE_L1_MAX_H

#include "solvers/driver/problem.h"

/* The largest over the outputs, under the problem's weights and scaling; mu plays no part. Where
 * rows tie on a kink, w = 0 may stay optimal somewhat below it. Every rank must call it. */
phi_status phi_l1_max(const phi_problem *problem, double *l1);

#endif
