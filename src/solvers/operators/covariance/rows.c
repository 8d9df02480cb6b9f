/* The passes over the rows that give the normal equations and their residuals. */
#include "solvers/operators/covariance/covariance.h"

/* Up to this many targets share a fused pass; more are quicker by matrix products. */
enum { FEW_TARGETS = 8 };
/* Working space for a block stays in a CPU's cache, or keeps a GPU busy. */
enum { HOST_BLOCK_BYTES = 8 << 20, DEVICE_BLOCK_BYTES = 256 << 20, ENOUGH_FOR_GEMM = 1024 };
/* Float32 products cost more certificates, so they must be this many times quicker. */
static const double F32_ADVANTAGE = 1.5;

phi_sweep phi_covariance_sweep(const phi_problem *problem, int64_t width)
{
    const phi_backend *backend = &problem->context->backend;
    const int64_t bytes =
        backend->traits.memory == PHI_MEMORY_HOST ? HOST_BLOCK_BYTES : DEVICE_BLOCK_BYTES;
    const int64_t wanted = phi_max(bytes / 8 / width, ENOUGH_FOR_GEMM);
    const int64_t allowed = backend->counting ? 1 : phi_memory_left(backend) / 4 / 8 / width;
    phi_sweep sweep = phi_problem_sweep(problem);
    sweep.max_rows = phi_max(phi_min(phi_min(wanted, allowed), problem->data->rows), 1);
    return sweep;
}

phi_status phi_block_shares(const phi_covariance *self, const phi_sweep *sweep, phi_array out)
{
    const double share = 1 / self->problem->moments.total_weight;
    if (sweep->weights)
        PHI_RUN(self->context, combine, out, share,
                phi_vector(self->context, sweep->weights + sweep->rows.first, out.rows), 0,
                phi_no_array());
    else
        PHI_RUN(self->context, fill, out, share);
    return PHI_OK;
}

static phi_status fused_residuals(phi_covariance *self, phi_residual_pass pass)
{
    phi_context *context = self->context;
    const double total = self->problem->moments.total_weight;
    const phi_array products = phi_row_range(self->sums, 0, self->columns + 1);
    const phi_array risks = phi_row_range(self->sums, self->columns + PHI_SUM_LOSS, 1);
    phi_sweep sweep = phi_problem_sweep(self->problem);
    while (phi_sweep_next(&sweep)) {
        const phi_array targets = pass.with_targets ? sweep.targets : phi_no_array();
        const phi_row_function square = {.loss = self->problem->loss,
                                         .targets = targets.values,
                                         .target_step = targets.column_step,
                                         .weights = sweep.weights};
        PHI_RUN(context, risk, &sweep.rows, &square, pass.iterate, PHI_F64, true, true, self->sums,
                phi_no_array());
    }
    PHI_TRY(phi_sweep_end(&sweep, self->sums));
    PHI_RUN(context, combine, products, -0.5 / total, products, 0, phi_no_array());
    PHI_RUN(context, combine, risks, 1 / total, risks, 0, phi_no_array());
    return PHI_OK;
}

static phi_status add_block(phi_covariance *self, const phi_sweep *sweep, phi_residual_pass pass,
                            phi_array room)
{
    phi_context *context = self->context;
    const int64_t count = sweep->rows.count, k = self->targets;
    const phi_array residuals = phi_block(room, 0, 0, count, k);
    const phi_array weighted = phi_block(room, 0, k, count, k);
    const phi_array shares = phi_block(room, 0, 2 * k, count, 1);
    const phi_array risks = phi_row_range(self->sums, self->columns + PHI_SUM_LOSS, 1);
    if (pass.iterate.values)
        PHI_RUN(context, scores, &sweep->rows, pass.iterate, pass.arithmetic, residuals);
    PHI_RUN(context, combine, residuals, -1,
            pass.iterate.values ? residuals : phi_repeated(self->target_means, residuals),
            pass.with_targets, pass.with_targets ? phi_sweep_targets(sweep) : phi_no_array());
    PHI_TRY(phi_block_shares(self, sweep, shares));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, weighted, residuals, phi_repeated(shares, residuals));
    PHI_RUN(context, adjoint, &sweep->rows, weighted, pass.arithmetic,
            phi_row_range(self->sums, 0, self->columns + 1));
    PHI_RUN(context, dots, self->scalars, weighted, residuals);
    PHI_RUN(context, combine, risks, 1, risks, 1, self->scalars);
    return PHI_OK;
}

static bool goes_by_blocks(const phi_problem *problem)
{
    return problem->outputs > FEW_TARGETS && !problem->data->sparse;
}

phi_status phi_covariance_sum_residuals(phi_covariance *self, phi_residual_pass pass)
{
    phi_context *context = self->context;
    PHI_TRY(phi_spend_passes(self->problem, 1));
    PHI_RUN(context, fill, self->sums, 0);
    if (pass.iterate.values && !goes_by_blocks(self->problem)) return fused_residuals(self, pass);
    const phi_arena_block *mark = context->scratch.newest;
    const int64_t width = 2 * self->targets + 1;
    phi_sweep sweep = phi_covariance_sweep(self->problem, width);
    phi_array room;
    PHI_TRY(phi_new_array(context, sweep.max_rows, width, &room));
    while (phi_sweep_next(&sweep)) PHI_TRY(add_block(self, &sweep, pass, room));
    phi_arena_rewind(&context->scratch, mark);
    return phi_sweep_end(&sweep, self->sums);
}

static phi_work on_rows(const phi_problem *problem, phi_operation operation, phi_type arithmetic)
{
    return (phi_work){.operation = operation,
                      .arithmetic = arithmetic,
                      .x = phi_data_shape(problem->data, problem->data->rows),
                      .vectors = operation == PHI_OP_GRAM ? 0 : problem->outputs,
                      .loss = PHI_FORM_QUADRATIC};
}

double phi_covariance_pass_seconds(const phi_problem *problem, phi_type arithmetic)
{
    if (!goes_by_blocks(problem))
        return phi_sweep_price(problem->data, on_rows(problem, PHI_OP_RISK, PHI_F64)).seconds;
    return phi_sweep_price(problem->data, on_rows(problem, PHI_OP_SCORES, arithmetic)).seconds +
           phi_price_of(problem->context, on_rows(problem, PHI_OP_ADJOINT, arithmetic)).seconds;
}

phi_status phi_covariance_product_type(const phi_problem *problem, phi_type *arithmetic)
{
    const bool pays = F32_ADVANTAGE * phi_covariance_pass_seconds(problem, PHI_F32) <=
                      phi_covariance_pass_seconds(problem, PHI_F64);
    *arithmetic = pays ? PHI_F32 : PHI_F64;
    return phi_share_host(problem->context, arithmetic, sizeof *arithmetic);
}

phi_price phi_covariance_gram_price(const phi_problem *problem, phi_type arithmetic)
{
    if (problem->accumulator) return (phi_price){0};
    return phi_sweep_price(problem->data, on_rows(problem, PHI_OP_GRAM, arithmetic));
}

/* The Gram matrix of [Z 1 Y], with Y centred; or of [Z 1], if it has no room for Y. */
static phi_status sum_gram(phi_covariance *self, phi_type arithmetic, phi_array gram)
{
    phi_context *context = self->context;
    const int64_t extra = gram.rows - self->columns - 1;
    PHI_TRY(phi_spend_passes(self->problem, 1));
    phi_sweep sweep = extra > 0 ? phi_covariance_sweep(self->problem, 2 * extra)
                                : phi_problem_sweep(self->problem);
    phi_array room = phi_no_array();
    if (extra > 0) PHI_TRY(phi_new_array(context, sweep.max_rows, extra, &room));
    while (phi_sweep_next(&sweep)) {
        const phi_array centred = phi_row_range(room, 0, sweep.rows.count);
        if (extra > 0)
            PHI_RUN(context, combine, centred, 1, phi_sweep_targets(&sweep), -1,
                    phi_repeated(self->target_means, centred));
        PHI_RUN(context, gram, &sweep.rows, sweep.weights, centred, arithmetic, gram);
    }
    return phi_sweep_end(&sweep, gram);
}

static phi_status form_from_gram(phi_covariance *self, phi_type arithmetic, phi_array gram,
                                 phi_array matrix, phi_array cross)
{
    phi_context *context = self->context;
    const int64_t d = self->columns;
    const double share = 1 / self->problem->moments.total_weight;
    PHI_TRY(sum_gram(self, arithmetic, gram));
    PHI_RUN(context, combine, matrix, share, phi_block(gram, 0, 0, d, d), 0, phi_no_array());
    PHI_RUN(context, syrk, matrix, -1, self->centre, 1);
    if (gram.rows > d + 1) {
        PHI_RUN(context, combine, cross, share,
                phi_transposed(phi_block(gram, d + 1, 0, self->targets, d)), 0, phi_no_array());
        return PHI_OK;
    }
    PHI_TRY(phi_covariance_sum_residuals(self, (phi_residual_pass){phi_no_array(), true, PHI_F64}));
    PHI_RUN(context, copy, cross, phi_row_range(self->sums, 0, d));
    return PHI_OK;
}

phi_status phi_covariance_sum_gram(phi_covariance *self, phi_type arithmetic, phi_array matrix,
                                   phi_array cross)
{
    phi_context *context = self->context;
    const phi_arena_block *mark = context->scratch.newest;
    const int64_t width = self->columns + 1 + (self->targets <= FEW_TARGETS ? self->targets : 0);
    phi_array gram;
    PHI_TRY(phi_new_zeros(context, width, width, &gram));
    if (!context->backend.counting) PHI_TRY(form_from_gram(self, arithmetic, gram, matrix, cross));
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}

phi_status phi_residual_duals(const phi_problem *problem, phi_model *model)
{
    phi_context *context = problem->context;
    const int64_t width = model->columns + 1, k = model->outputs;
    const phi_array all = phi_host_array(model->duals, model->dual_count, k);
    double *host = NULL;
    phi_array iterate, room;
    PHI_TRY(PHI_NEW_HOST(context, width * k, &host));
    for (int64_t at = 0; at < width * k; at += width)
        phi_problem_from_raw(problem, model->coefficients + at, host + at);
    PHI_TRY(phi_new_copy(context, phi_host_array(host, width, k), &iterate));
    phi_sweep sweep = phi_covariance_sweep(problem, k);
    PHI_TRY(phi_new_array(context, sweep.max_rows, k, &room));
    while (phi_sweep_next(&sweep)) {
        const phi_array duals = phi_row_range(room, 0, sweep.rows.count);
        PHI_RUN(context, scores, &sweep.rows, iterate, PHI_F64, duals);
        PHI_RUN(context, combine, duals, 2, phi_sweep_targets(&sweep), -2, duals);
        PHI_RUN(context, copy, phi_sweep_part(&sweep, all), duals);
    }
    return phi_sweep_end(&sweep, phi_no_array());
}
