/* The Hessian, formed and factorised. Where there are far more rows with curvature than columns, a
 * sample of them gives nearly the same step at a fraction of the cost. */
#include "solvers/linalg/cholesky.h"
#include "solvers/methods/newton/hessian.h"

/* The penalty may be lost in the rounding of the Gram matrix, so its diagonal is raised by at least
 * this share. Less fails more often, and more shortens the steps. */
static const double F64_JITTER = 1e-13, F32_JITTER = 1e-6;
/* Float32 gives way to float64 once its jitter is this share of the curvature along a step. */
static const double JITTER_SHARE = 0.1;
/* Float32 may cost one more step, so it must save this share of the time of one. */
static const double F32_SAVING = 0.25;

/* A smaller sample is quicker, and its steps are worse. It grows with each factor, so that a hard
 * problem ends with all its rows. */
static const double SAMPLE_ROWS_A_COLUMN = 10, SAMPLE_GROWTH = 1.3;
/* The same trade for the barrier's sample: so many rows for each column, or as cost so many passes
 * over those in use; and some for each row that has curvature of its own. */
static const double BARRIER_ROWS_A_COLUMN = 3, BARRIER_PASSES = 8, BARRIER_ROWS_A_ROW = 0.3;

/* Only the rows near a kink have curvature: about so many for each column. */
static const double ZONE_ROWS_A_COLUMN = 4;

static double total_rows(const phi_factor *factor)
{
    return (double)factor->features->problem->data->total_rows;
}

/* The first sample is as many rows as cost one pass, but enough to see every direction. */
void phi_factor_forget(phi_factor *factor)
{
    const phi_operator *features = factor->features;
    const double seconds = phi_rough_gram_seconds(features);
    factor->ready = factor->needs_f64 = false;
    factor->damping = 0;
    factor->sample_size = seconds < 2 * factor->sampling_seconds
                              ? total_rows(factor)
                              : fmax(total_rows(factor) * features->pass_seconds / seconds,
                                     SAMPLE_ROWS_A_COLUMN * (double)(features->width + 1));
}

phi_factor phi_factor_plan(const phi_operator *features)
{
    const int64_t size = features->width + 1;
    const phi_price cholesky = phi_price_of(features->problem->context,
                                            phi_algebra(PHI_OP_CHOLESKY, PHI_F64, size, size, 0));
    phi_factor factor = {.features = features,
                         .share = 1,
                         .cholesky_seconds = cholesky.seconds,
                         .sampling_seconds = phi_sample_seconds(features->problem),
                         .workspace = fmax(features->gram_workspace, cholesky.workspace)};
    phi_factor_forget(&factor);
    return factor;
}

static double gram_seconds(const phi_factor *factor)
{
    return factor->needs_f64 ? factor->features->gram_seconds
                             : phi_rough_gram_seconds(factor->features);
}

double phi_factor_seconds(const phi_factor *factor)
{
    const double rows = total_rows(factor), size = factor->sample_size;
    const bool sampled = phi_is_worth_sampling(factor->share * rows, size);
    return (sampled ? size / rows : factor->share) * gram_seconds(factor) +
           factor->cholesky_seconds;
}

double phi_kinked_factor_seconds(const phi_factor *factor)
{
    const double zone = ZONE_ROWS_A_COLUMN * (double)factor->features->width;
    return fmin(zone / total_rows(factor), 1) * phi_rough_gram_seconds(factor->features) +
           factor->cholesky_seconds;
}

phi_status phi_factor_create(phi_iterate *at, phi_factor *factor)
{
    phi_context *context = at->primal.context;
    const int64_t size = at->primal.width + 1;
    *factor = phi_factor_plan(at->primal.features);
    factor->at = at;
    PHI_TRY(phi_new_array(context, size, size, &factor->gram));
    PHI_TRY(phi_new_array(context, size, size, &factor->lower));
    if (factor->features->own_columns)
        PHI_TRY(phi_new_array(context, size - 1, 1, &factor->variances));
    return PHI_NEW_HOST(context, size, &factor->diagonal);
}

phi_status phi_factor_prepare(phi_factor *factor)
{
    phi_primal *primal = &factor->at->primal;
    if (factor->prepared) return PHI_OK;
    PHI_TRY(phi_primal_share_seconds(primal, &factor->cholesky_seconds));
    PHI_TRY(phi_primal_share_seconds(primal, &factor->sampling_seconds));
    for (int64_t j = 0; j < factor->variances.rows; j++)
        primal->host_sums[j] =
            pow(primal->problem.moments.deviations[j] * phi_problem_scale(&primal->problem, j), 2);
    if (factor->variances.rows > 0)
        PHI_TRY(phi_upload(primal->context, factor->variances, primal->host_sums));
    PHI_TRY(phi_sampler_prepare(&factor->sampler));
    phi_factor_forget(factor);
    factor->prepared = true;
    return PHI_OK;
}

/* Without an intercept the last row and column are left out. */
static phi_array unknowns_of(const phi_factor *factor, phi_array matrix)
{
    const int64_t size = matrix.rows - (factor->features->problem->options.intercept ? 0 : 1);
    return phi_block(matrix, 0, 0, size, size);
}

static phi_status write_hessian(void *state, phi_array lower)
{
    const phi_factor *factor = state;
    phi_context *context = factor->at->primal.context;
    const phi_array penalised = phi_row_range(phi_diagonal(lower), 0, factor->features->width);
    PHI_RUN(context, copy, lower, unknowns_of(factor, factor->gram));
    PHI_RUN(context, combine, penalised, 1, penalised, factor->ridge, phi_no_array());
    if (factor->damping > 0 && factor->variances.rows > 0)
        PHI_RUN(context, combine, penalised, 1, penalised, factor->damping, factor->variances);
    return PHI_OK;
}

static phi_status factorise(phi_factor *factor)
{
    const phi_primal *primal = &factor->at->primal;
    const double jitter = factor->arithmetic == PHI_F32 ? F32_JITTER : F64_JITTER;
    const phi_factor_request request = {
        .form = write_hessian, .state = factor, .first_jitter = jitter, .most_jitter = 1};
    factor->ready = false;
    factor->ridge = phi_penalty_curvature(&primal->penalty);
    PHI_TRY(phi_factorise(primal->context, &request, unknowns_of(factor, factor->lower),
                          &factor->jitter));
    factor->ready = isfinite(factor->jitter);
    if (factor->ready || factor->arithmetic == PHI_F32) return PHI_OK;
    return phi_fail(PHI_ERROR_RANGE,
                    "products of the columns overflow; rescale or standardise them");
}

static phi_status form(phi_factor *factor, phi_type arithmetic, int64_t kept)
{
    const phi_primal *primal = &factor->at->primal;
    phi_operator *features = primal->features;
    PHI_TRY(features->ops->gram(features, arithmetic, phi_penalty_curvature(&primal->penalty),
                                factor->gram));
    if (kept == 0)
        PHI_RUN(primal->context, fill, phi_block(factor->gram, primal->width, primal->width, 1, 1),
                phi_least_curvature(factor->at));
    factor->arithmetic = arithmetic;
    if (arithmetic == PHI_F32)
        PHI_TRY(phi_download(primal->context, factor->diagonal, phi_diagonal(factor->gram)));
    return factorise(factor);
}

static phi_status add_barrier(phi_factor *factor, double curved_rows, phi_array curvatures,
                              phi_array barrier)
{
    const phi_operator *features = factor->features;
    const double seconds =
        factor->cholesky_seconds + BARRIER_PASSES * factor->share * features->pass_seconds;
    const double affordable = total_rows(factor) * seconds / gram_seconds(factor);
    const double size = fmax(affordable, BARRIER_ROWS_A_COLUMN * (double)features->width) +
                        BARRIER_ROWS_A_ROW * curved_rows;
    if (phi_is_worth_sampling(factor->share * total_rows(factor), size))
        PHI_TRY(phi_sample(&factor->sampler, size, barrier));
    PHI_RUN(features->problem->context, combine, curvatures, 1, curvatures, 1, barrier);
    return PHI_OK;
}

static bool f32_pays(const phi_factor *factor, int64_t kept)
{
    const phi_operator *features = factor->features;
    const double share = (double)kept / total_rows(factor);
    return share * (features->gram_seconds - features->f32_gram_seconds) >
           F32_SAVING * (factor->share * features->pass_seconds + factor->cholesky_seconds);
}

phi_status phi_factor_update(phi_factor *factor, phi_array curvatures, phi_array barrier)
{
    phi_operator *features = factor->at->primal.features;
    const phi_loss_form kind = features->problem->loss.form;
    const bool all_curved = kind == PHI_FORM_LOGISTIC || kind == PHI_FORM_EXPONENTIAL;
    int64_t kept = (int64_t)(factor->share * (double)features->problem->moments.weighted_rows);
    if (!all_curved) PHI_TRY(features->ops->weigh(features, curvatures.values, &kept));
    factor->curved_rows = kept;
    const double curved_rows = fmin((double)kept, factor->sample_size);
    const bool rough = factor->share < 1 && factor->damping > 0; /* in a pilot */
    factor->ready = false;
    factor->sampled = phi_is_worth_sampling((double)kept, factor->sample_size);
    if (factor->sampled) {
        PHI_TRY(phi_sample(&factor->sampler, factor->sample_size, curvatures));
        factor->sample_size *= SAMPLE_GROWTH;
    }
    if (barrier.columns > 0) PHI_TRY(add_barrier(factor, curved_rows, curvatures, barrier));
    if (all_curved || factor->sampled || barrier.columns > 0)
        PHI_TRY(features->ops->weigh(features, curvatures.values, &kept));
    if (!factor->needs_f64 && (factor->sampled || rough || f32_pays(factor, kept)))
        PHI_TRY(form(factor, PHI_F32, kept));
    return factor->ready ? PHI_OK : form(factor, PHI_F64, kept);
}

phi_status phi_factor_update_unsampled(phi_factor *factor, phi_array curvatures)
{
    phi_operator *features = factor->at->primal.features;
    int64_t kept;
    PHI_TRY(features->ops->weigh(features, curvatures.values, &kept));
    factor->ready = factor->sampled = false;
    if (!factor->needs_f64 && f32_pays(factor, kept)) PHI_TRY(form(factor, PHI_F32, kept));
    return factor->ready ? PHI_OK : form(factor, PHI_F64, kept);
}

void phi_factor_review(phi_factor *factor, const double *step, double slope)
{
    if (factor->arithmetic != PHI_F32) return;
    double curvature = 0;
    for (int64_t j = 0; j <= factor->features->width; j++)
        curvature += factor->diagonal[j] * step[j] * step[j];
    if (!(factor->jitter * curvature > JITTER_SHARE * fabs(slope))) return;
    factor->needs_f64 = true;
    factor->ready = false;
}

phi_status phi_factor_solve(phi_factor *factor, phi_array vector)
{
    const phi_array lower = unknowns_of(factor, factor->lower);
    return phi_solve_factored(factor->at->primal.context, lower,
                              phi_row_range(vector, 0, lower.rows));
}

phi_status phi_factor_repenalise(phi_factor *factor)
{
    const double ridge = phi_penalty_curvature(&factor->at->primal.penalty);
    return factor->ready && factor->ridge != ridge ? factorise(factor) : PHI_OK;
}
