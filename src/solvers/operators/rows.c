/* The problem's own rows as an operator. Every operation is one sweep. */
#include "solvers/operators/covariance/covariance.h"
#include "solvers/operators/operator.h"

#include <float.h>
#include <math.h>

/* So many cells in a row add as much rounding to its score as their own products do. */
static const double CELLS_A_ROUNDING = 128;

/* Some of the rank's rows, if they are resident. */
typedef struct selection {
    const int64_t *list; /* NULL for all */
    int64_t count;
    double share; /* of the rows of all ranks */
} selection;

typedef struct row_state {
    phi_data *data;   /* the problem's; or `listed`, while streamed rows are narrowed */
    phi_data listed;  /* a resident copy of the chosen rows */
    phi_array copies; /* behind that */
    bool narrowed;
    selection chosen, weighed;
    const double *weights; /* H, for all the rank's rows */
    phi_array list;        /* behind weighed.list */
    phi_array spread;      /* behind the weights, when those given cover only the chosen rows */
    phi_array sums, moments;
    double *host_moments;
} row_state;

static const selection EVERY_ROW = {NULL, 0, 1};

/* A sweep over a selection. Resident rows are one block, which a list may then replace. */
typedef struct row_pass {
    phi_sweep sweep;
    const selection *selected;
    phi_rows rows;
} row_pass;

static phi_status begin_pass(phi_operator *features, const selection *selected, row_pass *pass)
{
    const row_state *state = features->state;
    *pass = (row_pass){.sweep = phi_problem_sweep(features->problem), .selected = selected};
    pass->sweep.data = state->data;
    pass->sweep.row_weights = NULL;
    return phi_spend_passes(features->problem, selected->share);
}

static bool next_block(row_pass *pass)
{
    if (!phi_sweep_next(&pass->sweep)) return false;
    pass->rows = pass->sweep.rows;
    if (pass->selected->list) {
        pass->rows.list = pass->selected->list;
        pass->rows.count = pass->selected->count;
    }
    return true;
}

static phi_array block_part(const row_pass *pass, phi_array whole)
{
    return phi_row_range(whole, pass->sweep.position, pass->rows.count);
}

static phi_status scores(phi_operator *features, phi_array coefficients, phi_array out)
{
    phi_context *context = features->problem->context;
    const row_state *state = features->state;
    row_pass pass;
    PHI_TRY(begin_pass(features, &state->chosen, &pass));
    while (next_block(&pass))
        PHI_RUN(context, scores, &pass.rows, coefficients, PHI_F64, block_part(&pass, out));
    return phi_sweep_end(&pass.sweep, phi_no_array());
}

static phi_status adjoint(phi_operator *features, phi_array factors, phi_array out)
{
    phi_context *context = features->problem->context;
    const row_state *state = features->state;
    PHI_RUN(context, fill, out, 0);
    row_pass pass;
    PHI_TRY(begin_pass(features, &state->chosen, &pass));
    while (next_block(&pass))
        PHI_RUN(context, adjoint, &pass.rows, block_part(&pass, factors), PHI_F64, out);
    return phi_sweep_end(&pass.sweep, out);
}

static phi_status risk_of_rows(phi_operator *features, const selection *rows,
                               const phi_row_function *function, phi_array coefficients,
                               phi_array sums, phi_array scores)
{
    phi_context *context = features->problem->context;
    const bool narrows = sums.columns > 1 || features->problem->data->type == PHI_F32;
    const phi_type arithmetic = features->rough && narrows ? PHI_F32 : PHI_F64;
    bool started = false;
    row_pass pass;
    PHI_TRY(begin_pass(features, rows, &pass));
    while (next_block(&pass)) {
        phi_row_function block = *function;
        block.targets = phi_sweep_offset(&pass.sweep, function->targets);
        block.weights = phi_sweep_offset(&pass.sweep, function->weights);
        block.multipliers = phi_sweep_offset(&pass.sweep, function->multipliers);
        PHI_RUN(context, risk, &pass.rows, &block, coefficients, arithmetic, true, started, sums,
                block_part(&pass, scores));
        started = true;
    }
    if (!started) PHI_RUN(context, fill, sums, 0);
    return phi_sweep_end(&pass.sweep, sums);
}

static phi_status risk(phi_operator *features, const phi_row_function *function,
                       phi_array coefficients, phi_array sums, phi_array scores)
{
    return risk_of_rows(features, &EVERY_ROW, function, coefficients, sums, scores);
}

/* Rows that are not resident are read whether they are listed or not. */
static selection selection_of(const phi_operator *features, const int64_t *list, int64_t count,
                              double share)
{
    const row_state *state = features->state;
    return (selection){state->data->resident && count < state->data->rows ? list : NULL, count,
                       features->streamed && !state->narrowed ? 1 : share};
}

/* One pass copies the listed rows as they are stored, and later passes read the copy. */
static phi_status copy_listed(phi_operator *features, const int64_t *list, int64_t count)
{
    phi_context *context = features->problem->context;
    row_state *state = features->state;
    const phi_array one = phi_row_range(state->sums, 0, 1);
    const phi_array copies = phi_row_range(state->copies, 0, count);
    PHI_RUN(context, fill, one, 1);
    PHI_RUN(context, scatter, state->spread,
            phi_repeated(one, phi_row_range(state->spread, 0, count)), list);
    int64_t done = 0;
    phi_sweep sweep = phi_sweep_of(state->data);
    while (phi_sweep_next(&sweep)) {
        phi_rows rows = sweep.rows;
        rows.list = state->list.values;
        PHI_RUN(context, select, phi_sweep_part(&sweep, state->spread).values, sweep.rows.count,
                state->list.values, &rows.count);
        PHI_RUN(context, gather, &rows, phi_row_range(copies, done, rows.count));
        done += rows.count;
    }
    state->listed = *state->data;
    state->listed.rows = count;
    state->listed.resident = true;
    state->listed.read = NULL;
    state->listed.whole = (phi_batch){.x = phi_array_matrix(copies)};
    state->data = &state->listed;
    return phi_sweep_end(&sweep, phi_no_array());
}

static phi_status narrow(phi_operator *features, const int64_t *list, int64_t count, double share)
{
    row_state *state = features->state;
    state->data = features->problem->data;
    state->narrowed = list != NULL;
    state->chosen = EVERY_ROW;
    if (!list) return PHI_OK;
    PHI_RUN(features->problem->context, fill, state->spread, 0);
    if (features->streamed) PHI_TRY(phi_spend_passes(features->problem, 1));
    if (!state->data->resident) PHI_TRY(copy_listed(features, list, count));
    state->chosen = selection_of(features, list, count, share);
    return PHI_OK;
}

static phi_status weigh(phi_operator *features, const double *weights, int64_t *kept)
{
    phi_context *context = features->problem->context;
    row_state *state = features->state;
    const phi_data *data = state->data;
    state->weights = weights;
    int64_t count = data->rows;
    if (weights && state->chosen.list) {
        PHI_RUN(context, scatter, state->spread, phi_vector(context, weights, state->chosen.count),
                state->chosen.list);
        state->weights = state->spread.values;
    }
    if (weights) PHI_RUN(context, select, state->weights, data->rows, state->list.values, &count);
    PHI_TRY(phi_count_listed(features, count, count, kept));
    state->weighed =
        selection_of(features, state->list.values, count, (double)*kept / (double)data->total_rows);
    return PHI_OK;
}

static phi_status gram(phi_operator *features, phi_type arithmetic, double ridge, phi_array out)
{
    (void)ridge; /* the columns' errors are relative, which the caller's jitter covers */
    phi_context *context = features->problem->context;
    const row_state *state = features->state;
    PHI_RUN(context, fill, out, 0);
    row_pass pass;
    PHI_TRY(begin_pass(features, &state->weighed, &pass));
    while (next_block(&pass))
        PHI_RUN(context, gram, &pass.rows, phi_sweep_offset(&pass.sweep, state->weights),
                phi_no_array(), arithmetic, out);
    return phi_sweep_end(&pass.sweep, out);
}

/* A'HA v is the gradient of half the weighted squared scores, which one read of the rows gives. */
static phi_status normal(phi_operator *features, phi_array v, phi_array out)
{
    const row_state *state = features->state;
    const phi_row_function squares = {.loss = phi_loss_shape_of(PHI_LOSS_SQUARE, 0),
                                      .weights = state->weights};
    PHI_TRY(risk_of_rows(features, &state->weighed, &squares, v, state->sums, phi_no_array()));
    PHI_RUN(features->problem->context, combine, out, 0.5, phi_row_range(state->sums, 0, out.rows),
            0, phi_no_array());
    return PHI_OK;
}

/* The columns' moments under H, and in one more row its trace. */
static phi_status weighed_moments(phi_operator *features)
{
    phi_context *context = features->problem->context;
    const row_state *state = features->state;
    const int64_t rows = state->data->rows, width = features->width;
    const phi_array trace = phi_block(state->moments, width, PHI_MOMENT_WEIGHT, 1, 1);
    PHI_RUN(context, fill, state->moments, 0);
    if (state->weights)
        PHI_RUN(context, dots, trace, phi_vector(context, state->weights, rows), phi_no_array());
    else
        PHI_RUN(context, fill, trace, (double)rows);
    row_pass pass;
    PHI_TRY(begin_pass(features, &state->weighed, &pass));
    while (next_block(&pass))
        PHI_RUN(context, moments, &pass.rows, phi_sweep_offset(&pass.sweep, state->weights),
                phi_row_range(state->moments, 0, width));
    PHI_TRY(phi_sweep_end(&pass.sweep, state->moments));
    return phi_download(context, state->host_moments, state->moments);
}

static phi_status diagonal(phi_operator *features, phi_array out)
{
    const phi_problem *problem = features->problem;
    const row_state *state = features->state;
    const int64_t width = features->width;
    PHI_TRY(weighed_moments(features));
    const double *stored = state->host_moments + PHI_MOMENT_WEIGHT * (width + 1);
    double *squares = state->host_moments + PHI_MOMENT_SECOND * (width + 1);
    squares[width] = stored[width];
    for (int64_t j = 0; j < width; j++) {
        /* A cell that is not stored is 0, and lies a whole shift from the centre. */
        if (problem->host_shift && problem->data->sparse)
            squares[j] += fmax(stored[width] - stored[j], 0) * pow(problem->host_shift[j], 2);
        if (problem->host_scale) squares[j] *= pow(problem->host_scale[j], 2);
    }
    return phi_upload(problem->context, out, squares);
}

/* out = the squared length of each row, with its columns times state->host_moments. Sparse rows are
 * left unshifted, which keeps them sparse. */
static phi_status squared_lengths(phi_operator *features, phi_array out)
{
    const phi_problem *problem = features->problem;
    const row_state *state = features->state;
    const phi_array scale = phi_block(state->moments, 0, 0, features->width, 1);
    const phi_kernel_function dot = {.kind = PHI_KERNEL_LINEAR};
    PHI_TRY(phi_upload(problem->context, scale, state->host_moments));
    row_pass pass;
    PHI_TRY(begin_pass(features, &EVERY_ROW, &pass));
    while (next_block(&pass)) {
        if (problem->data->sparse) pass.rows.shift = NULL;
        pass.rows.scale = scale.values;
        PHI_RUN(problem->context, kernel_diagonal, &dot, &pass.rows, block_part(&pass, out));
    }
    return phi_sweep_end(&pass.sweep, phi_no_array());
}

/* The root mean square of a column's cells, as those lengths take them. */
static double column_size(const phi_problem *problem, int64_t j)
{
    const bool shifted = problem->host_shift && !problem->data->sparse;
    return hypot(problem->moments.means[j] - (shifted ? problem->host_shift[j] : 0),
                 problem->moments.deviations[j]);
}

/* A score is off by about a unit of each of its terms, independently, and of its running sum. */
static phi_status rounding(phi_operator *features, const double *point, double *usual,
                           phi_array out)
{
    const phi_problem *problem = features->problem;
    const phi_data *data = problem->data;
    const row_state *state = features->state;
    double squares = 0, shifts = 0;
    for (int64_t j = 0; j < features->width; j++) {
        const double raw = state->host_moments[j] = fabs(point[j] * phi_problem_scale(problem, j));
        if (raw == 0) continue;
        squares += pow(raw * column_size(problem, j), 2);
        if (problem->host_shift) shifts += raw * fabs(problem->host_shift[j]);
    }
    /* Where the terms share a sign, their sum is far above their root sum of squares. */
    const double cells = data->stored_cells / (double)data->total_rows;
    const double unit = DBL_EPSILON * (1 + cells / CELLS_A_ROUNDING);
    /* The shifts' score joins that of a CSR row; otherwise the intercept, in a wider type. */
    const double shared = (data->sparse ? DBL_EPSILON : (double)LDBL_EPSILON) * shifts +
                          (squares > 0 ? DBL_EPSILON / 2 * fabs(point[features->width]) : 0);
    *usual = unit * sqrt(squares) + shared;
    if (out.columns == 0) return PHI_OK;
    PHI_TRY(squared_lengths(features, out));
    PHI_RUN(problem->context, map, PHI_MAP_ROOT, out, out, phi_no_array());
    PHI_RUN(problem->context, combine, out, unit, out, shared, phi_no_array());
    return PHI_OK;
}

static phi_status leverages(phi_operator *features, phi_array out)
{
    const row_state *state = features->state;
    for (int64_t j = 0; j < features->width; j++) {
        const double size = column_size(features->problem, j);
        state->host_moments[j] = isnormal(size) ? 1 / size / sqrt((double)features->width) : 0;
    }
    return squared_lengths(features, out);
}

static phi_status hold_copies(phi_operator *features, int64_t capacity)
{
    phi_context *context = features->problem->context;
    const phi_data *data = features->problem->data;
    row_state *state = features->state;
    if (data->resident) return PHI_OK;
    PHI_TRY(
        phi_arena_array(&context->scratch, data->type, data->columns, capacity, &state->copies));
    state->copies = phi_transposed(state->copies);
    return phi_new_array(context, data->rows, 1, &state->spread);
}

static phi_status equip(phi_operator *features)
{
    phi_context *context = features->problem->context;
    phi_data *data = features->problem->data;
    row_state *state;
    PHI_TRY(PHI_NEW_HOST(context, 1, &state));
    *state = (row_state){.data = data, .chosen = EVERY_ROW, .weighed = EVERY_ROW};
    features->state = state;
    PHI_TRY(phi_new_array(context, data->columns + PHI_EXTRA_SUMS, 1, &state->sums));
    PHI_TRY(phi_new_array(context, data->columns + 1, PHI_MOMENTS, &state->moments));
    PHI_TRY(PHI_NEW_HOST(context, (data->columns + 1) * PHI_MOMENTS, &state->host_moments));
    PHI_TRY(phi_arena_array(&context->scratch, PHI_I64, data->rows, 1, &state->list));
    return phi_new_array(context, data->resident ? data->rows : 0, 1, &state->spread);
}

static phi_status from_model(phi_operator *features, const phi_model *model, int64_t output,
                             double *point)
{
    phi_problem_from_raw(features->problem, model->coefficients + output * (model->terms + 1),
                         point);
    return PHI_OK;
}

static phi_status to_model(phi_operator *features, const double *point, double *coefficients)
{
    phi_problem_to_raw(features->problem, point, coefficients);
    return PHI_OK;
}

static const phi_operator_ops OPS = {equip,    from_model, to_model,    scores,   adjoint,
                                     risk,     weigh,      gram,        normal,   diagonal,
                                     rounding, narrow,     hold_copies, leverages};

static phi_price sweep_price(const phi_problem *problem, phi_operation operation,
                             phi_type arithmetic)
{
    const phi_work work = {.operation = operation,
                           .arithmetic = arithmetic,
                           .x = phi_data_shape(problem->data, problem->data->rows),
                           .vectors = operation == PHI_OP_GRAM ? 0 : 1,
                           .loss = problem->loss.form};
    return phi_sweep_price(problem->data, work);
}

phi_price phi_row_products_price(const phi_problem *problem, int64_t rows)
{
    const phi_work products = {.operation = PHI_OP_KERNEL_TILE,
                               .arithmetic = PHI_F64,
                               .x = phi_data_shape(problem->data, rows),
                               .others = rows,
                               .symmetric = true,
                               .kernel = PHI_KERNEL_LINEAR};
    return phi_sweep_price(problem->data, products);
}

static phi_status allocate(phi_operator *features)
{
    const phi_problem *problem = features->problem;
    const phi_price gram = sweep_price(problem, PHI_OP_GRAM, PHI_F64);
    const phi_price f32_gram = sweep_price(problem, PHI_OP_GRAM, PHI_F32);
    features->ops = &OPS;
    features->width = problem->data->columns;
    features->own_columns = true;
    features->pass_seconds = sweep_price(problem, PHI_OP_RISK, PHI_F64).seconds;
    features->gram_seconds = gram.seconds;
    features->f32_gram_seconds = f32_gram.seconds;
    features->gram_workspace = fmax(gram.workspace, f32_gram.workspace);
    return PHI_OK;
}

/* The slowest rank sets the pace. */
static phi_status open_rows(phi_operator *features)
{
    double worst[] = {features->pass_seconds, features->gram_seconds, features->f32_gram_seconds,
                      !features->problem->data->resident};
    PHI_TRY(phi_reduce_host(features->problem->context, worst, 4, PHI_REDUCE_MAX));
    features->pass_seconds = worst[0];
    features->gram_seconds = worst[1];
    features->f32_gram_seconds = worst[2];
    features->streamed = worst[3] > 0;
    return phi_model_add_terms(features->model, features->width);
}

/* Ridge's duals are its residuals, so its methods need keep nothing for each row. The methods that
 * equip the operator give the duals that prove their gap. */
static phi_status finish_rows(phi_operator *features)
{
    phi_model *model = features->model;
    bool lacking = false;
    for (int64_t output = 0; features->problem->options.keep_duals && output < model->outputs;
         output++)
        lacking |= !phi_fits_any_loss(model->reports[output].solver);
    return lacking ? phi_residual_duals(features->problem, model) : PHI_OK;
}

const phi_operator_class phi_rows_class = {.kind = PHI_OPERATOR_ROWS,
                                           .name = "this loss with no kernel",
                                           .memory = "a linear fit",
                                           .advice = "try fewer rows or columns",
                                           .allocate = allocate,
                                           .open = open_rows,
                                           .finish = finish_rows};
