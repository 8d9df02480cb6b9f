#include "solvers/operators/covariance/covariance.h"

#include "core/accumulator.h"
#include "solvers/operators/operator.h"

#include <math.h>

static void find_centres_and_norms(const phi_problem *problem, double *centres, double *norms)
{
    const int64_t d = problem->data->columns;
    const bool centred = problem->options.intercept;
    for (int64_t j = 0; j < d + problem->outputs; j++) {
        const double mean = problem->moments.means[j], deviation = problem->moments.deviations[j];
        const double scale = j < d ? phi_problem_scale(problem, j) : 1;
        const double shift = j < d && problem->host_shift ? problem->host_shift[j] : 0;
        centres[j] = centred ? (mean - shift) * scale : 0;
        norms[j] = (centred ? deviation : hypot(mean, deviation)) * scale;
        if (j < d && norms[j] == 0) norms[j] = 1;
    }
}

/* The accumulator's covariance, in the problem's coordinates. */
static phi_status load_accumulated(phi_covariance *self)
{
    const phi_problem *problem = self->problem;
    const int64_t d = self->columns, width = d + self->targets;
    const double *means = problem->accumulator->moments.means;
    const double uncentred = problem->options.intercept ? 0 : 1;
    double *scaled = NULL;
    PHI_TRY(PHI_NEW_HOST(self->context, width * d, &scaled));
    PHI_TRY(phi_new_array(self->context, width, d, &self->accumulated));
    if (self->context->backend.counting) return PHI_OK;
    for (int64_t j = 0; j < d; j++)
        for (int64_t i = j; i < width; i++)
            scaled[j * width + i] = (problem->accumulator->covariance[j * width + i] +
                                     uncentred * means[i] * means[j]) *
                                    phi_problem_scale(problem, j) *
                                    (i < d ? phi_problem_scale(problem, i) : 1);
    PHI_TRY(phi_upload(self->context, self->accumulated, scaled));
    PHI_RUN(self->context, fill_upper, phi_row_range(self->accumulated, 0, d), true);
    return PHI_OK;
}

phi_status phi_covariance_new(const phi_problem *problem, phi_covariance *self)
{
    phi_context *context = problem->context;
    const int64_t d = problem->data->columns, k = problem->outputs;
    double *host = NULL;
    phi_array both;
    PHI_TRY(PHI_NEW_HOST(context, 2 * (d + k), &host));
    if (!context->backend.counting) find_centres_and_norms(problem, host, host + d + k);
    PHI_TRY(phi_new_copy(context, phi_host_array(host, d + k, 2), &both));
    *self = (phi_covariance){.problem = problem,
                             .context = context,
                             .columns = d,
                             .targets = k,
                             .centre = phi_block(both, 0, 0, d, 1),
                             .target_means = phi_transposed(phi_block(both, d, 0, k, 1)),
                             .norms = phi_block(both, 0, 1, d, 1),
                             .target_norms = phi_transposed(phi_block(both, d, 1, k, 1)),
                             .host_centres = host,
                             .host_norms = host + d + k};
    PHI_TRY(phi_new_array(context, d + PHI_EXTRA_SUMS, k, &self->sums));
    PHI_TRY(phi_new_array(context, 1, k, &self->scalars));
    return problem->accumulator ? load_accumulated(self) : PHI_OK;
}

static phi_array accumulated_cross(const phi_covariance *self)
{
    return phi_transposed(phi_row_range(self->accumulated, self->columns, self->targets));
}

phi_status phi_covariance_form(phi_covariance *self, phi_type arithmetic, phi_array matrix,
                               phi_array cross)
{
    if (!self->problem->accumulator)
        return phi_covariance_sum_gram(self, arithmetic, matrix, cross);
    if (self->context->backend.counting) return PHI_OK;
    PHI_RUN(self->context, copy, matrix, phi_row_range(self->accumulated, 0, self->columns));
    PHI_RUN(self->context, copy, cross, accumulated_cross(self));
    return PHI_OK;
}

/* mean z r = c - C w, and mean r^2 = mean y^2 - w . (c + mean z r). The intercepts suit the slopes,
 * so mean r = 0. `room` is d x k. */
static phi_status accumulated_sums(phi_covariance *self, phi_array slopes, phi_array room)
{
    phi_context *context = self->context;
    const phi_array products = phi_row_range(self->sums, 0, self->columns);
    const phi_array risks = phi_row_range(self->sums, self->columns + PHI_SUM_LOSS, 1);
    PHI_RUN(context, fill, self->sums, 0);
    PHI_RUN(context, copy, products, accumulated_cross(self));
    PHI_RUN(context, gemm, products, -1, phi_row_range(self->accumulated, 0, self->columns), slopes,
            1);
    PHI_RUN(context, combine, room, -1, products, -1, accumulated_cross(self));
    PHI_RUN(context, dots, risks, room, slopes);
    PHI_RUN(context, map, PHI_MAP_ADD_PRODUCT, risks, self->target_norms, self->target_norms);
    return PHI_OK;
}

/* out = mean z r - centre mean r - mu w. */
static phi_status finish_gradient(const phi_covariance *self, phi_array iterate, phi_array mu,
                                  phi_array out)
{
    phi_context *context = self->context;
    const int64_t d = self->columns;
    PHI_RUN(context, map, PHI_MAP_PRODUCT, out, phi_row_range(iterate, 0, d),
            phi_repeated(mu, out));
    PHI_RUN(context, map, PHI_MAP_ADD_PRODUCT, out, phi_repeated(self->centre, out),
            phi_repeated(phi_row_range(self->sums, d + PHI_SUM_INTERCEPT, 1), out));
    PHI_RUN(context, combine, out, 1, phi_row_range(self->sums, 0, d), -1, out);
    return PHI_OK;
}

phi_status phi_covariance_gradient(phi_covariance *self, phi_array iterate, phi_array mu,
                                   bool precise, phi_array out)
{
    if (self->problem->accumulator)
        PHI_TRY(accumulated_sums(self, phi_row_range(iterate, 0, self->columns), out));
    else if (precise)
        PHI_TRY(phi_covariance_sum_precisely(self, iterate));
    else
        PHI_TRY(phi_covariance_sum_residuals(self, (phi_residual_pass){iterate, true, PHI_F64}));
    return finish_gradient(self, iterate, mu, out);
}

phi_status phi_covariance_product(phi_covariance *self, phi_array iterate, phi_array mu,
                                  phi_type arithmetic, phi_array out)
{
    PHI_TRY(phi_covariance_sum_residuals(self, (phi_residual_pass){iterate, false, arithmetic}));
    return finish_gradient(self, iterate, mu, out);
}

static phi_status allocate_moments(phi_operator *features)
{
    features->width = features->problem->data->columns;
    return PHI_OK;
}

static phi_status open_moments(phi_operator *features)
{
    features->model->gap_of = PHI_GAP_OF_MOMENTS;
    return phi_model_add_terms(features->model, features->width);
}

const phi_operator_class phi_moments_class = {.kind = PHI_OPERATOR_MOMENTS,
                                              .name = "an accumulator, which keeps no rows",
                                              .memory = "solving an accumulator",
                                              .allocate = allocate_moments,
                                              .open = open_moments};
