/* The one proof of every linear fit: the duality gap, from fresh float64 scores. The parts
 * that need no operator, and so serve a kernel matrix too, are in slack.h. */
#ifndef PHI_SOLVERS_LINEAR_CERTIFICATE_H
#define PHI_SOLVERS_LINEAR_CERTIFICATE_H

#include "solvers/methods/newton/search.h"

/* What a method already has for search->point. */
typedef struct phi_evidence {
    bool fresh_scores;      /* search->scores came from the rows, not from a running sum */
    bool duals;             /* search->duals are feasible; else the loss's derivatives are taken */
    const double *gradient; /* 2 lambda w - A' s duals, from the rows; or NULL */
} phi_evidence;

/* Bound the excess objective of the point, with its best intercept, and keep in search->proof
 * whatever improves on it. The point and its scores stay as they are; search->duals do not. */
phi_status phi_certify_point(phi_search *search, phi_evidence evidence);

/* End a search that has certified at least once: see that the proof is of the lowest point met,
 * and fill in the report. */
phi_status phi_conclude(phi_search *search);

#endif
