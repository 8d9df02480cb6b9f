/* From a classifier's held-out scores to probabilities. */
#ifndef PHI_SOLVERS_SELECT_LINK_H
#define PHI_SOLVERS_SELECT_LINK_H

#include "core/context.h"
#include "core/labels.h"

/* This rank's rows, on the host. Those of weight 0 are not read. */
typedef struct phi_link_sample {
    const phi_labels *labels;
    int64_t rows, outputs;
    const double *scores; /* row-major */
    const double *targets, *weights;
} phi_link_sample;

/* `link` gets an offset for each output and then the slope, the same on every rank. */
phi_status phi_fit_link(phi_context *context, const phi_link_sample *sample, double *link);

/* Minus the log of the probability that it gives to a row's label. */
double phi_link_loss(const phi_link_sample *sample, const double *link, int64_t row);

#endif
