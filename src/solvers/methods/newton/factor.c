/* The Hessian, formed and factorised. Where there are far more rows with curvature than columns, a
 * sample of them gives nearly the same step at a fraction of the cost. */
#include "solvers/methods/newton/hessian.h"

#include <math.h>

/* The penalty may be lost in the rounding of the Gram matrix, so its diagonal is raised by this
 * share, and by more until it factorises. */
static const double F64_JITTER = 1e-13, F32_JITTER = 1e-6, JITTER_GROWTH = 100;
/* Float32 gives way to float64 once its jitter is this share of the curvature along a step. */
static const double JITTER_SHARE = 0.1;
/* It may cost one more step, so it must save this share of the time of one. */
static const double F32_SAVING = 0.25;

static const double SAMPLE_ROWS_A_COLUMN = 10;
static const double SAMPLE_GROWTH = 1.3; /* so that a hard problem ends with all its rows */

/* The rows that stand for a halo: so many for each column, or as cost so many passes over those in
 * use; and some for each row in the band. */
static const double HALO_ROWS_A_COLUMN = 3, HALO_ROWS_A_ROW = 0.3, HALO_PASSES = 8;

/* As many rows as cost one pass, but enough to see every direction. */
static double first_sample_size(const phi_search *search, const phi_factor *factor)
{
    const phi_operator *features = search->features;
    const double rows = (double)search->problem->data->total_rows;
    const double seconds = phi_rough_gram_seconds(features);
    if (seconds < 2 * factor->sampling_seconds) return rows;
    return fmax(rows * features->pass_seconds / seconds,
                SAMPLE_ROWS_A_COLUMN * (double)(search->width + 1));
}

double phi_factor_bytes(const phi_search *search)
{
    const double size = (double)(search->width + 1);
    return 2 * size * size * sizeof(double);
}

static double gram_seconds(const phi_search *search, const phi_factor *factor)
{
    return factor->needs_f64 ? search->features->gram_seconds
                             : phi_rough_gram_seconds(search->features);
}

double phi_factor_seconds(const phi_search *search, const phi_factor *factor)
{
    const double rows = (double)search->problem->data->total_rows;
    const double sample_size = factor->sample_size;
    const double share = phi_is_worth_sampling(factor->share * rows, sample_size)
                             ? sample_size / rows
                             : factor->share;
    return share * gram_seconds(search, factor) + factor->cholesky_seconds;
}

phi_status phi_factor_plan(phi_search *search, phi_factor *factor)
{
    const int64_t size = search->width + 1;
    const phi_price cholesky =
        phi_price_of(search->context, phi_algebra(PHI_OP_CHOLESKY, PHI_F64, size, size, 0));
    double worst[] = {cholesky.seconds, phi_sample_price(search).seconds};
    PHI_TRY(phi_reduce_host(search->context, worst, 2, PHI_REDUCE_MAX));
    *factor = (phi_factor){.share = 1,
                           .cholesky_seconds = worst[0],
                           .sampling_seconds = worst[1],
                           .workspace = fmax(search->features->gram_workspace, cholesky.workspace)};
    phi_factor_forget(search, factor);
    return PHI_OK;
}

static phi_status find_variances(phi_search *search, phi_array *variances)
{
    const phi_problem *problem = search->problem;
    for (int64_t j = 0; j < search->width; j++)
        search->host_sums[j] =
            pow(problem->moments.deviations[j] * phi_problem_scale(problem, j), 2);
    return phi_new_copy(search->context, phi_host_array(search->host_sums, search->width, 1),
                        variances);
}

phi_status phi_factor_create(phi_search *search, phi_factor *factor)
{
    phi_context *context = search->context;
    PHI_TRY(phi_new_array(context, search->width + 1, search->width + 1, &factor->gram));
    PHI_TRY(phi_new_zeros(context, search->width + 1, search->width + 1, &factor->lower));
    PHI_TRY(PHI_NEW_HOST(context, search->width + 1, &factor->diagonal));
    return search->features->own_columns ? find_variances(search, &factor->variances) : PHI_OK;
}

void phi_factor_forget(const phi_search *search, phi_factor *factor)
{
    factor->ready = factor->needs_f64 = false;
    factor->damping = 0;
    factor->sample_size = first_sample_size(search, factor);
}

/* Without an intercept the last row and column are left out. */
static phi_array unknowns_of(const phi_search *search, phi_array matrix)
{
    const int64_t size = search->width + (search->problem->options.intercept ? 1 : 0);
    return phi_block(matrix, 0, 0, size, size);
}

static phi_status try_cholesky(phi_search *search, phi_factor *factor, double jitter)
{
    phi_context *context = search->context;
    const phi_array lower = unknowns_of(search, factor->lower), diagonal = phi_diagonal(lower);
    const phi_array penalised = phi_row_range(diagonal, 0, search->width);
    PHI_RUN(context, copy, lower, unknowns_of(search, factor->gram));
    PHI_RUN(context, combine, diagonal, 1 + jitter, diagonal, 0, phi_no_array());
    PHI_RUN(context, combine, penalised, 1, penalised, 2 * search->lambda, phi_no_array());
    if (factor->damping > 0 && factor->variances.values)
        PHI_RUN(context, combine, penalised, 1, penalised, factor->damping, factor->variances);
    bool factored;
    PHI_RUN(context, cholesky, lower, &factored);
    double failed = !factored;
    PHI_TRY(phi_reduce_host(context, &failed, 1, PHI_REDUCE_MAX));
    factor->ready = failed == 0;
    factor->lambda = search->lambda;
    factor->jitter = jitter;
    return PHI_OK;
}

static phi_status factorise(phi_search *search, phi_factor *factor)
{
    double jitter = factor->arithmetic == PHI_F32 ? F32_JITTER : F64_JITTER;
    PHI_TRY(try_cholesky(search, factor, jitter));
    while (!factor->ready && jitter < 1) {
        jitter *= JITTER_GROWTH;
        PHI_TRY(try_cholesky(search, factor, jitter));
    }
    return PHI_OK;
}

static phi_status form(phi_search *search, phi_factor *factor, phi_type arithmetic, int64_t kept)
{
    PHI_TRY(search->features->ops->gram(search->features, arithmetic, factor->gram));
    if (kept == 0)
        PHI_RUN(search->context, fill, phi_block(factor->gram, search->width, search->width, 1, 1),
                phi_least_curvature(search));
    factor->arithmetic = arithmetic;
    if (arithmetic == PHI_F32)
        PHI_TRY(phi_download(search->context, factor->diagonal, phi_diagonal(factor->gram)));
    return factorise(search, factor);
}

static phi_status check_ready(const phi_factor *factor)
{
    if (factor->ready) return PHI_OK;
    return phi_fail(PHI_ERROR_RANGE,
                    "products of the columns overflow; rescale or standardise them");
}

static double halo_size(const phi_search *search, const phi_factor *factor, double band_rows)
{
    const phi_operator *features = search->features;
    const double seconds =
        factor->cholesky_seconds + HALO_PASSES * factor->share * features->pass_seconds;
    const double affordable =
        (double)search->problem->data->total_rows * seconds / gram_seconds(search, factor);
    return fmax(affordable, HALO_ROWS_A_COLUMN * (double)search->width) +
           HALO_ROWS_A_ROW * band_rows;
}

static bool f32_pays(const phi_search *search, const phi_factor *factor, int64_t kept)
{
    const phi_operator *features = search->features;
    const double share = (double)kept / (double)search->problem->data->total_rows;
    return share * (features->gram_seconds - features->f32_gram_seconds) >
           F32_SAVING * (factor->share * features->pass_seconds + factor->cholesky_seconds);
}

phi_status phi_factor_update(phi_search *search, phi_factor *factor, phi_array curvatures,
                             phi_array halo)
{
    phi_operator *features = search->features;
    const phi_loss_form kind = search->function.loss.form;
    const bool all_curved = kind == PHI_FORM_LOGISTIC || kind == PHI_FORM_EXPONENTIAL;
    int64_t kept = (int64_t)(factor->share * (double)search->problem->moments.weighted_rows);
    if (!all_curved) PHI_TRY(features->ops->weigh(features, curvatures.values, &kept));
    const double rows = fmin((double)kept, factor->sample_size);
    const bool rough = factor->share < 1 && factor->damping > 0; /* in a pilot */
    factor->ready = false;
    factor->sampled = phi_is_worth_sampling((double)kept, factor->sample_size);
    if (factor->sampled) {
        PHI_TRY(phi_sample(search, &factor->sampler, factor->sample_size, curvatures));
        factor->sample_size *= SAMPLE_GROWTH;
    }
    if (halo.columns > 0) {
        const double size = halo_size(search, factor, rows);
        if (phi_is_worth_sampling(factor->share * (double)search->problem->data->total_rows, size))
            PHI_TRY(phi_sample(search, &factor->sampler, size, halo));
        PHI_RUN(search->context, combine, curvatures, 1, curvatures, 1, halo);
    }
    if (all_curved || factor->sampled || halo.columns > 0)
        PHI_TRY(features->ops->weigh(features, curvatures.values, &kept));
    if (!factor->needs_f64 && (factor->sampled || rough || f32_pays(search, factor, kept)))
        PHI_TRY(form(search, factor, PHI_F32, kept));
    if (!factor->ready) PHI_TRY(form(search, factor, PHI_F64, kept));
    return check_ready(factor);
}

phi_status phi_factor_repenalise(phi_search *search, phi_factor *factor)
{
    if (factor->lambda == search->lambda) return PHI_OK;
    PHI_TRY(factorise(search, factor));
    return check_ready(factor);
}

void phi_factor_review(const phi_search *search, phi_factor *factor, const double *step,
                       double slope)
{
    if (factor->arithmetic != PHI_F32) return;
    double curvature = 0;
    for (int64_t j = 0; j <= search->width; j++)
        curvature += factor->diagonal[j] * step[j] * step[j];
    if (!(factor->jitter * curvature > JITTER_SHARE * fabs(slope))) return;
    factor->needs_f64 = true;
    factor->ready = false;
}

phi_status phi_factor_solve(phi_search *search, const phi_factor *factor, phi_array vector)
{
    const phi_array lower = unknowns_of(search, factor->lower);
    PHI_RUN(search->context, solve_triangular, lower, false, phi_row_range(vector, 0, lower.rows));
    PHI_RUN(search->context, solve_triangular, lower, true, phi_row_range(vector, 0, lower.rows));
    return PHI_OK;
}
