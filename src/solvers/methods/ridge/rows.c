/* Ridge's passes over the rows. Nothing here grows with their number. */
#include "solvers/methods/ridge/ridge.h"

/* Up to this many targets ride along in a fused pass; more are better served by matrix products. */
enum { FEW_TARGETS = 8 };
/* Working space for a block stays in a CPU's cache, or keeps a GPU busy. */
enum { HOST_BLOCK_BYTES = 8 << 20, DEVICE_BLOCK_BYTES = 256 << 20, ENOUGH_FOR_GEMM = 1024 };

int64_t phi_ridge_block_rows(const phi_ridge *ridge, int64_t width)
{
    const phi_backend *backend = &ridge->context->backend;
    const int64_t bytes =
        backend->traits.memory == PHI_MEMORY_HOST ? HOST_BLOCK_BYTES : DEVICE_BLOCK_BYTES;
    const int64_t wanted = phi_max(bytes / 8 / width, ENOUGH_FOR_GEMM);
    const int64_t allowed = phi_memory_left(backend) / 4 / 8 / width;
    return phi_max(phi_min(phi_min(wanted, allowed), ridge->problem->data->rows), 1);
}

phi_status phi_ridge_block_shares(const phi_ridge *ridge, const phi_sweep *sweep, phi_array out)
{
    const double share = 1 / ridge->problem->moments.total_weight;
    if (sweep->weights)
        PHI_RUN(ridge->context, combine, out, share,
                phi_vector(ridge->context, sweep->weights + sweep->rows.first, out.rows), 0,
                phi_no_array());
    else
        PHI_RUN(ridge->context, fill, out, share);
    return PHI_OK;
}

static phi_status fused_residuals(phi_ridge *ridge, phi_array iterate, bool with_targets)
{
    phi_context *context = ridge->context;
    const double total = ridge->problem->moments.total_weight;
    const phi_array slopes = phi_row_range(ridge->sums, 0, ridge->columns + 1);
    const phi_array risks = phi_row_range(ridge->sums, ridge->columns + PHI_SUM_LOSS, 1);
    PHI_RUN(context, fill, ridge->sums, 0);
    phi_sweep sweep = phi_problem_sweep(ridge->problem);
    while (phi_sweep_next(&sweep)) {
        const phi_row_function square = {.loss = ridge->problem->loss,
                                         .targets = with_targets ? sweep.targets.values : NULL,
                                         .target_step =
                                             with_targets ? sweep.targets.column_step : 0,
                                         .weights = sweep.weights};
        PHI_RUN(context, risk, &sweep.rows, &square, iterate, PHI_F64, true, true, ridge->sums,
                phi_no_array());
    }
    PHI_TRY(phi_sweep_end(&sweep, ridge->sums));
    PHI_RUN(context, combine, slopes, -0.5 / total, slopes, 0, phi_no_array());
    PHI_RUN(context, combine, risks, 1 / total, risks, 0, phi_no_array());
    ridge->passes++;
    return PHI_OK;
}

/* What a pass by blocks measures. */
typedef struct residual_request {
    phi_array iterate; /* none for the targets' means */
    bool with_targets;
    phi_type arithmetic;
} residual_request;

static phi_status block_residuals(phi_ridge *ridge, const phi_sweep *sweep,
                                  residual_request request, phi_array out)
{
    phi_context *context = ridge->context;
    phi_array scores = out;
    if (request.iterate.values)
        PHI_RUN(context, scores, &sweep->rows, request.iterate, request.arithmetic, out);
    else
        scores = phi_repeated(ridge->target_means, out);
    if (request.with_targets)
        PHI_RUN(context, combine, out, 1, phi_sweep_targets(sweep), -1, scores);
    else
        PHI_RUN(context, combine, out, -1, scores, 0, phi_no_array());
    return PHI_OK;
}

static phi_status add_residual_products(phi_ridge *ridge, const phi_sweep *sweep,
                                        residual_request request, phi_array room)
{
    phi_context *context = ridge->context;
    const int64_t count = sweep->rows.count, k = ridge->targets;
    const phi_array residuals = phi_block(room, 0, 0, count, k),
                    weighted = phi_block(room, 0, k, count, k);
    const phi_array shares = phi_block(room, 0, 2 * k, count, 1);
    const phi_array risks = phi_row_range(ridge->sums, ridge->columns + PHI_SUM_LOSS, 1);
    const phi_array block_risks = phi_row_range(ridge->figures, 0, 1);
    PHI_TRY(block_residuals(ridge, sweep, request, residuals));
    PHI_TRY(phi_ridge_block_shares(ridge, sweep, shares));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, weighted, residuals, phi_repeated(shares, residuals));
    PHI_RUN(context, adjoint, &sweep->rows, weighted, request.arithmetic,
            phi_row_range(ridge->sums, 0, ridge->columns + 1));
    PHI_RUN(context, dots, block_risks, weighted, residuals);
    PHI_RUN(context, combine, risks, 1, risks, 1, block_risks);
    return PHI_OK;
}

static phi_status residuals_by_blocks(phi_ridge *ridge, residual_request request)
{
    phi_context *context = ridge->context;
    const phi_arena_block *mark = context->scratch.newest;
    const int64_t width = 2 * ridge->targets + 1;
    phi_sweep sweep = phi_problem_sweep(ridge->problem);
    sweep.max_rows = phi_ridge_block_rows(ridge, width);
    phi_array room;
    PHI_TRY(phi_new_array(context, sweep.max_rows, width, &room));
    PHI_RUN(context, fill, ridge->sums, 0);
    while (phi_sweep_next(&sweep)) PHI_TRY(add_residual_products(ridge, &sweep, request, room));
    PHI_TRY(phi_sweep_end(&sweep, ridge->sums));
    phi_arena_rewind(&context->scratch, mark);
    ridge->passes++;
    return PHI_OK;
}

static bool goes_by_blocks(const phi_problem *problem)
{
    return problem->outputs > FEW_TARGETS && !problem->data->sparse;
}

static phi_status take_residuals(phi_ridge *ridge, residual_request request)
{
    return goes_by_blocks(ridge->problem)
               ? residuals_by_blocks(ridge, request)
               : fused_residuals(ridge, request.iterate, request.with_targets);
}

static phi_status residuals(phi_ridge *ridge, phi_array iterate)
{
    if (ridge->precise) return phi_ridge_precise_residuals(ridge, iterate);
    return take_residuals(ridge, (residual_request){iterate, true, PHI_F64});
}

phi_status phi_ridge_scores_only(phi_ridge *ridge, phi_array iterate, phi_type arithmetic)
{
    return take_residuals(ridge, (residual_request){iterate, false, arithmetic});
}

double phi_ridge_pass_seconds(const phi_problem *problem, phi_type arithmetic)
{
    const phi_data *data = problem->data;
    phi_work work = {.operation = PHI_OP_RISK,
                     .arithmetic = PHI_F64,
                     .x = phi_data_shape(data, data->rows),
                     .vectors = problem->outputs,
                     .loss = problem->loss.form};
    if (!goes_by_blocks(problem)) return phi_sweep_price(data, work).seconds;
    work.operation = PHI_OP_SCORES;
    work.arithmetic = arithmetic;
    const double scoring = phi_sweep_price(data, work).seconds;
    work.operation = PHI_OP_ADJOINT;
    return scoring + phi_price_of(problem->context, work).seconds;
}

/* The Gram matrix of [Z 1 Y], for the first `riders` targets, centred. */
static phi_status sum_gram(phi_ridge *ridge, int64_t riders, phi_array gram)
{
    phi_context *context = ridge->context;
    phi_sweep sweep = phi_problem_sweep(ridge->problem);
    phi_array room = phi_no_array();
    if (riders > 0) {
        sweep.max_rows = phi_ridge_block_rows(ridge, 2 * riders);
        PHI_TRY(phi_new_array(context, sweep.max_rows, riders, &room));
    }
    while (phi_sweep_next(&sweep)) {
        const phi_array centred = phi_row_range(room, 0, sweep.rows.count);
        if (riders > 0)
            PHI_RUN(context, combine, centred, 1, phi_sweep_targets(&sweep), -1,
                    phi_repeated(ridge->target_means, centred));
        PHI_RUN(context, gram, &sweep.rows, sweep.weights, centred,
                ridge->rough ? PHI_F32 : PHI_F64, gram);
    }
    ridge->passes++;
    return phi_sweep_end(&sweep, gram);
}

static phi_status covariance(phi_ridge *ridge, phi_array covariance, phi_array cross)
{
    phi_context *context = ridge->context;
    const phi_arena_block *mark = context->scratch.newest;
    const int64_t d = ridge->columns, riders = ridge->targets <= FEW_TARGETS ? ridge->targets : 0;
    const double share = 1 / ridge->problem->moments.total_weight;
    phi_array gram;
    PHI_TRY(phi_new_zeros(context, d + 1 + riders, d + 1 + riders, &gram));
    PHI_TRY(sum_gram(ridge, riders, gram));
    PHI_RUN(context, combine, covariance, share, phi_block(gram, 0, 0, d, d), 0, phi_no_array());
    PHI_RUN(context, syrk, covariance, -1, ridge->centre, 1);
    if (riders > 0) {
        PHI_RUN(context, combine, cross, share,
                phi_transposed(phi_block(gram, d + 1, 0, riders, d)), 0, phi_no_array());
    } else {
        PHI_TRY(residuals_by_blocks(ridge, (residual_request){phi_no_array(), true, PHI_F64}));
        PHI_RUN(context, copy, cross, phi_row_range(ridge->sums, 0, d));
    }
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}

const phi_ridge_source phi_ridge_rows = {covariance, phi_ridge_root_of_rows, residuals};

phi_status phi_ridge_keep_duals(phi_ridge *ridge)
{
    phi_context *context = ridge->context;
    phi_model *model = ridge->model;
    const int64_t rows = ridge->problem->data->rows;
    PHI_TRY(phi_ridge_load_iterate(ridge, model));
    PHI_TRY(phi_model_add_duals(model, rows));
    phi_sweep sweep = phi_problem_sweep(ridge->problem);
    sweep.max_rows = phi_ridge_block_rows(ridge, ridge->targets);
    phi_array room;
    PHI_TRY(phi_new_array(context, sweep.max_rows, ridge->targets, &room));
    while (phi_sweep_next(&sweep)) {
        const phi_array duals = phi_row_range(room, 0, sweep.rows.count);
        PHI_TRY(block_residuals(ridge, &sweep, (residual_request){ridge->iterate, true, PHI_F64},
                                duals));
        PHI_RUN(context, combine, duals, 2, duals, 0, phi_no_array());
        PHI_RUN(context, copy,
                phi_sweep_part(&sweep, phi_host_array(model->duals, rows, ridge->targets)), duals);
    }
    return phi_sweep_end(&sweep, phi_no_array());
}
