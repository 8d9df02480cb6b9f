/* What a certificate proves of
 *
 *     P(w, b) = sum s loss(y, scores) / S + mu |w|^2 + l1 |w|_1. */
#ifndef PHI_SOLVERS_OBJECTIVE_OBJECTIVE_H
#define PHI_SOLVERS_OBJECTIVE_OBJECTIVE_H

#include "core/array.h"

/* Where one output stands, in the units of P. */
typedef struct phi_bound {
    double objective, risk;
    double excess; /* at least P - min P, with what rounding may hide */
    double noise;  /* how far rounding may have moved the objective */
    /* Of two points whose objectives tie, the one with less of this is kept. It estimates the
     * excess, and need be no bound. At 0 the excess itself decides. */
    double distance;
} phi_bound;

static inline double phi_distance(const phi_bound *bound)
{
    return bound->distance > 0 ? bound->distance : bound->excess;
}

/* A certified block of outputs. The arrays are the certificate's own, on the host or in the
 * backend, and last until the next step. */
typedef struct phi_proof {
    phi_bound *bounds;      /* the driver's room for one for each output */
    phi_array coefficients; /* (terms + 1) x outputs, exactly as the model is to hold them */
    phi_array duals;        /* rows x outputs; no array if the method has none to give */
} phi_proof;

/* The relative gap of the contract, from a bound on P - min P and the objective at w = 0. */
double phi_relative_gap(double excess, double objective, double objective_at_zero);

/* The same, where `hidden` of the excess stands for rounding, which the objective does not show. */
double phi_rounded_gap(double excess, double hidden, double objective, double objective_at_zero);

#endif
