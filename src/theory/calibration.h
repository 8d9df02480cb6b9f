/* The calibration theory of a margin loss: by closed forms for a built-in loss, and by numerical
 * search for a callback. */
#ifndef PHI_THEORY_CALIBRATION_H
#define PHI_THEORY_CALIBRATION_H

#include "core/arena.h"
#include "core/error.h"

#include <math.h>
#include <phirisk/theory.h>

/* right = phi(score) and wrong = phi(-score), for a score >= 0. */
typedef struct phi_loss_sample {
    double score, right, wrong;
} phi_loss_sample;

typedef struct phi_vertex {
    double theta, psi;
} phi_vertex;

struct phi_calibration {
    phi_calibration_info info;
    phi_loss loss; /* and its shape, unless custom.value is set */
    phi_loss_shape shape;
    phi_custom_loss custom;
    phi_loss_sample *samples; /* from the score 0 up to the range */
    int64_t sample_count;
    phi_vertex *hull; /* the lower convex hull of H_minus - H */
    int64_t hull_count;
    phi_arena arena;
};

/* eta right + (1 - eta) wrong, where a label that never occurs may have an infinite loss. */
static inline double phi_mean_over_labels(double eta, double right, double wrong)
{
    return (eta > 0 ? eta * right : 0) + (eta < 1 ? (1 - eta) * wrong : 0);
}

/* The loss at a margin. A callback's value is checked. */
phi_status phi_margin_loss(const phi_calibration *calibration, double margin, double *value);
/* Refuse a value outside [0, 1], by its name. */
phi_status phi_check_probability(double value, const char *name);

/* closed_forms.c. `minority` is min(eta, 1 - eta), which keeps its digits when it is tiny. Results
 * are for eta >= 1/2. */
void phi_describe_closed(phi_calibration *calibration);
phi_bayes phi_closed_bayes(const phi_calibration *calibration, double minority);
double phi_closed_psi(const phi_calibration *calibration, double theta);

/* search.c: the same for a callback. */
phi_status phi_sample_loss(phi_calibration *calibration);
phi_status phi_search_bayes(const phi_calibration *calibration, double minority, phi_bayes *bayes);
/* psi_tilde(theta) = H_minus - H at eta = (1 + theta) / 2. psi is its convex envelope. */
phi_status phi_search_psi_tilde(const phi_calibration *calibration, double theta,
                                double *psi_tilde);
/* Whether the conditional risk is still falling where the range ends, on the side `sign`. */
bool phi_falls_at_end(const phi_calibration *calibration, double minority, int sign);
/* How much two values of about this size may differ by rounding alone. */
static inline double phi_rounding(double value)
{
    return 0x1p-46 * value;
}

/* envelope.c */
phi_status phi_find_envelope(phi_calibration *calibration);
phi_status phi_envelope_at(const phi_calibration *calibration, double theta, double *psi);

/* properties.c: fill the info of a sampled callback, and invert its Bayes predictor. */
phi_status phi_find_properties(phi_calibration *calibration);
phi_status phi_search_link(const phi_calibration *calibration, double score, double *eta);

#endif
