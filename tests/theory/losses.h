/* Calibrations for tests, and the margin losses written out again, apart from the library's. */
#ifndef PHI_TESTS_THEORY_LOSSES_H
#define PHI_TESTS_THEORY_LOSSES_H

#include "support/fixtures.h"

#include <math.h>
#include <phirisk/theory.h>

#define FOR_EACH_MARGIN_LOSS(loss)                                                                 \
    for (phi_loss loss = PHI_LOSS_HINGE; (loss) <= PHI_LOSS_RAMP; (loss)++)

double margin_loss(phi_loss loss, double h, double margin);

/* The caller frees each of these. */
phi_calibration *by_closed_form(phi_loss loss, double h);
phi_calibration *by_callback(phi_loss loss, double h);
phi_calibration *of_function(phi_loss_callback value, double range);

phi_calibration_info properties_of(const phi_calibration *calibration);
phi_bayes bayes_of(const phi_calibration *calibration, double eta);
double psi_of(const phi_calibration *calibration, double theta);
double bound_of(const phi_calibration *calibration, double excess);
phi_excess excess_of(const phi_calibration *calibration, const double *scores, const double *eta,
                     const double *weights, int64_t count);

#endif
