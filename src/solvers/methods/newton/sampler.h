/* Importance samples of the rows: a few of them, reweighted, stand for all in a sum. */
#ifndef PHI_SOLVERS_NEWTON_SAMPLER_H
#define PHI_SOLVERS_NEWTON_SAMPLER_H

#include "solvers/objective/primal.h"

#include <math.h>

typedef struct phi_sampler {
    phi_primal *primal;
    bool usable;             /* there are rows enough to sample, and room */
    phi_array draws;         /* uniform */
    phi_array all_leverages; /* how unusual each row is; no array where that is not measured */
    const double *leverages; /* those of the rows in use */
} phi_sampler;

/* Of a Gram matrix that may be made in float32. Scattered rows reach about half of that rate. */
static inline double phi_rough_gram_seconds(const phi_operator *features)
{
    return fmin(features->gram_seconds, 2 * features->f32_gram_seconds);
}

static inline bool phi_is_worth_sampling(double rows, double sample_size)
{
    return rows > 2 * sample_size;
}

/* Take memory if there is room; and, in a step, fill it. */
phi_status phi_sampler_create(phi_primal *primal, double reserved, phi_sampler *sampler);
phi_status phi_sampler_prepare(phi_sampler *sampler);

/* Of phi_sample on all of this rank's rows. */
double phi_sample_seconds(const phi_problem *problem);

/* Set all but about `size` of the weights of the rows in use to 0, and raise the others so that
 * each keeps its expected value. Spoils the primal's spare array. */
phi_status phi_sample(const phi_sampler *sampler, double size, phi_array weights);

#endif
