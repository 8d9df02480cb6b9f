/* Importance samples of the rows: a few of them, reweighted, stand for all in a sum. */
#ifndef PHI_SOLVERS_LINEAR_SAMPLER_H
#define PHI_SOLVERS_LINEAR_SAMPLER_H

#include "solvers/linear/search.h"

typedef struct phi_sampler {
    phi_array draws;         /* uniform; no array where there are too few rows to sample */
    phi_array all_leverages; /* how unusual each row is; no array where that is not measured */
    const double *leverages; /* those of the rows in use */
} phi_sampler;

static inline bool phi_is_worth_sampling(double rows, double sample_size)
{
    return rows > 2 * sample_size;
}

phi_status phi_sampler_create(phi_search *search, phi_sampler *sampler);

/* Set all but about `size` of the weights of the rows in use to 0, and raise the others so that
 * each keeps its expected value. Spoils search->factors. */
phi_status phi_sample(phi_search *search, const phi_sampler *sampler, double size,
                      phi_array weights);

#endif
