/* Limited-memory BFGS (Nocedal 1980). Each step s, with its change y of the gradient, corrects a
 * first guess at the inverse Hessian:
 *
 *     H <- (I - s y' / s.y) H (I - y s' / s.y) + s s' / s.y.
 *
 * Vectors are on the host. */
#ifndef PHI_SOLVERS_LINALG_LBFGS_H
#define PHI_SOLVERS_LINALG_LBFGS_H

#include "core/context.h"

enum { PHI_LBFGS_PAIRS = 10 }; /* more save few steps, and cost two vectors each */

typedef struct phi_lbfgs {
    int64_t size;
    double *steps, *changes; /* s and y: a ring of pairs */
    double products[PHI_LBFGS_PAIRS], shares[PHI_LBFGS_PAIRS];
    int64_t count; /* of the pairs taken; set it to 0 to forget them */
} phi_lbfgs;

phi_status phi_lbfgs_create(phi_context *context, int64_t size, phi_lbfgs *lbfgs);
void phi_lbfgs_remember(phi_lbfgs *lbfgs, double length, const double *direction,
                        const double *gradient_before, const double *gradient);
/* The two loops. Between them the caller multiplies the vector by its first guess. */
void phi_lbfgs_descend(phi_lbfgs *lbfgs, double *vector);
void phi_lbfgs_ascend(const phi_lbfgs *lbfgs, double *vector);
/* A first guess: the inverse of a diagonal, scaled to agree with the newest pair. */
void phi_lbfgs_guess(const phi_lbfgs *lbfgs, const double *diagonal, double *vector);

#endif
