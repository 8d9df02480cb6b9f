/* `row_map`, `line_probe` and `dual_sums` for any backend, by its operations on blocks. */
#ifndef PHI_CORE_ONE_COLUMN_H
#define PHI_CORE_ONE_COLUMN_H

#include "core/backend.h"

static inline phi_array phi_one_column(const phi_backend *backend, const double *values,
                                       int64_t count)
{
    return phi_array_of(backend->traits.memory, PHI_F64, values, count, 1);
}

/* The function of one column, for any number of them. */
static inline phi_row_function phi_one_function(const phi_row_function *function)
{
    return (phi_row_function){.loss = function->loss,
                              .targets = function->targets,
                              .positive = function->positive,
                              .weights = function->weights,
                              .multipliers = function->multipliers};
}

static inline phi_status phi_column_map(phi_backend *backend, const phi_row_function *function,
                                        int64_t count, const double *scores,
                                        const double *direction, double *duals,
                                        double *weighted_duals, double *curvatures)
{
    const phi_row_function one = phi_one_function(function);
    return backend->ops->block_map(backend, &one, phi_one_column(backend, scores, count),
                                   phi_one_column(backend, direction, count),
                                   phi_one_column(backend, duals, count),
                                   phi_one_column(backend, weighted_duals, count),
                                   phi_one_column(backend, curvatures, count), phi_no_array());
}

static inline phi_status phi_column_probe(phi_backend *backend, const phi_row_function *function,
                                          int64_t count, const double *scores,
                                          const double *direction, const double *steps,
                                          int step_count, phi_probe *probes)
{
    const phi_row_function one = phi_one_function(function);
    const phi_array shape = {.rows = count, .columns = step_count};
    return backend->ops->block_probe(
        backend, &one, phi_repeated(phi_one_column(backend, scores, count), shape),
        phi_repeated(phi_one_column(backend, direction, count), shape), steps, probes);
}

static inline phi_status phi_column_dual_sums(phi_backend *backend,
                                              const phi_row_function *function, int64_t count,
                                              const double *scores, double *duals,
                                              double shrink_positive, double shrink_negative,
                                              double *weighted_duals, phi_dual_sums *sums)
{
    const phi_row_function one = phi_one_function(function);
    const double shrinks[] = {shrink_positive, shrink_negative};
    return backend->ops->block_dual_sums(backend, &one, phi_one_column(backend, scores, count),
                                         phi_one_column(backend, duals, count), shrinks,
                                         phi_one_column(backend, duals, count),
                                         phi_one_column(backend, weighted_duals, count), sums);
}

#endif
