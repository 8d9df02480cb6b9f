/* The problem's own rows as an operator. Every operation is one sweep. */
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
    phi_data *data;          /* the problem's; or `listed`, while streamed rows are narrowed */
    phi_data listed;         /* a resident copy of the chosen rows */
    phi_array copies;        /* behind that */
    bool streamed, narrowed; /* on any rank */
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

static row_pass begin_pass(phi_operator *features, const selection *selected)
{
    const row_state *state = features->state;
    row_pass pass = {.sweep = phi_problem_sweep(features->problem), .selected = selected};
    pass.sweep.data = state->data;
    pass.sweep.row_weights = NULL;
    features->passes += selected->share;
    return pass;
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
    row_pass pass = begin_pass(features, &state->chosen);
    while (next_block(&pass))
        PHI_RUN(context, scores, &pass.rows, coefficients, PHI_F64, block_part(&pass, out));
    return phi_sweep_end(&pass.sweep, phi_no_array());
}

static phi_status adjoint(phi_operator *features, phi_array factors, phi_array out)
{
    phi_context *context = features->problem->context;
    const row_state *state = features->state;
    PHI_RUN(context, fill, out, 0);
    row_pass pass = begin_pass(features, &state->chosen);
    while (next_block(&pass))
        PHI_RUN(context, adjoint, &pass.rows, block_part(&pass, factors), PHI_F64, out);
    return phi_sweep_end(&pass.sweep, out);
}

static phi_status risk_of_rows(phi_operator *features, const selection *rows,
                               const phi_row_function *function, phi_array coefficients,
                               phi_array sums, phi_array scores)
{
    phi_context *context = features->problem->context;
    bool started = false;
    row_pass pass = begin_pass(features, rows);
    while (next_block(&pass)) {
        phi_row_function block = *function;
        block.targets = phi_sweep_offset(&pass.sweep, function->targets);
        block.weights = phi_sweep_offset(&pass.sweep, function->weights);
        block.multipliers = phi_sweep_offset(&pass.sweep, function->multipliers);
        PHI_RUN(context, risk, &pass.rows, &block, coefficients, PHI_F64, true, started, sums,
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

/* List some rows, and count those of all ranks. Rows that are not resident are read anyway. */
static phi_status choose(phi_operator *features, const int64_t *list, int64_t count,
                         selection *rows, int64_t *kept)
{
    const row_state *state = features->state;
    const phi_data *data = state->data;
    double total = (double)count;
    PHI_TRY(phi_reduce_host(data->context, &total, 1, PHI_REDUCE_SUM));
    *kept = (int64_t)total;
    *rows = EVERY_ROW;
    if (data->resident && count < data->rows) rows->list = list;
    if (!state->streamed || state->narrowed) rows->share = total / (double)data->total_rows;
    rows->count = count;
    return PHI_OK;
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

static phi_status narrow(phi_operator *features, const int64_t *list, int64_t count, int64_t *kept)
{
    row_state *state = features->state;
    state->data = features->problem->data;
    state->narrowed = list != NULL;
    if (!list) {
        state->chosen = EVERY_ROW;
        *kept = state->data->total_rows;
        return PHI_OK;
    }
    PHI_RUN(features->problem->context, fill, state->spread, 0);
    if (state->streamed) features->passes++;
    if (!state->data->resident) PHI_TRY(copy_listed(features, list, count));
    return choose(features, list, count, &state->chosen, kept);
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
    return choose(features, state->list.values, count, &state->weighed, kept);
}

static phi_status gram(phi_operator *features, phi_type arithmetic, phi_array out)
{
    phi_context *context = features->problem->context;
    const row_state *state = features->state;
    PHI_RUN(context, fill, out, 0);
    row_pass pass = begin_pass(features, &state->weighed);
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
    row_pass pass = begin_pass(features, &state->weighed);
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
    row_pass pass = begin_pass(features, &EVERY_ROW);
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

static const phi_operator_ops STREAMED_OPS = {scores, adjoint,  risk,     weigh, gram,
                                              normal, diagonal, rounding, NULL,  NULL};
static const phi_operator_ops RESIDENT_OPS = {scores, adjoint,  risk,     weigh,  gram,
                                              normal, diagonal, rounding, narrow, leverages};

static const phi_operator_ops COPYING_OPS = {scores, adjoint,  risk,     weigh,  gram,
                                             normal, diagonal, rounding, narrow, NULL};

double phi_row_copies_bytes(const phi_operator *features, int64_t capacity)
{
    const phi_data *data = features->problem->data;
    if (data->resident) return 0;
    return (double)capacity * (double)(data->columns * phi_type_bytes(data->type)) +
           sizeof(double) * (double)data->rows;
}

phi_status phi_row_operator_keep_copies(phi_operator *features, int64_t capacity)
{
    phi_context *context = features->problem->context;
    const phi_data *data = features->problem->data;
    row_state *state = features->state;
    features->ops = &COPYING_OPS;
    if (data->resident) return PHI_OK;
    PHI_TRY(
        phi_arena_array(&context->scratch, data->type, data->columns, capacity, &state->copies));
    state->copies = phi_transposed(state->copies);
    return phi_new_array(context, data->rows, 1, &state->spread);
}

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

/* The slowest rank sets the pace. */
static phi_status find_prices(phi_operator *features)
{
    const phi_problem *problem = features->problem;
    row_state *state = features->state;
    const phi_price gram = sweep_price(problem, PHI_OP_GRAM, PHI_F64);
    const phi_price f32_gram = sweep_price(problem, PHI_OP_GRAM, PHI_F32);
    double worst[] = {sweep_price(problem, PHI_OP_RISK, PHI_F64).seconds, gram.seconds,
                      f32_gram.seconds, !problem->data->resident};
    PHI_TRY(phi_reduce_host(problem->context, worst, 4, PHI_REDUCE_MAX));
    features->pass_seconds = worst[0];
    features->gram_seconds = worst[1];
    features->f32_gram_seconds = worst[2];
    features->gram_workspace = fmax(gram.workspace, f32_gram.workspace);
    state->streamed = worst[3] > 0;
    features->ops = state->streamed ? &STREAMED_OPS : &RESIDENT_OPS;
    return PHI_OK;
}

phi_status phi_row_operator(phi_problem *problem, phi_operator *features)
{
    phi_context *context = problem->context;
    const phi_data *data = problem->data;
    row_state *state;
    PHI_TRY(PHI_NEW_HOST(context, 1, &state));
    state->data = problem->data;
    state->chosen = state->weighed = EVERY_ROW;
    *features = (phi_operator){
        .problem = problem, .width = data->columns, .state = state, .own_columns = true};
    PHI_TRY(phi_new_array(context, data->columns + PHI_EXTRA_SUMS, 1, &state->sums));
    PHI_TRY(phi_new_array(context, data->columns + 1, PHI_MOMENTS, &state->moments));
    PHI_TRY(PHI_NEW_HOST(context, (data->columns + 1) * PHI_MOMENTS, &state->host_moments));
    PHI_TRY(phi_arena_array(&context->scratch, PHI_I64, data->rows, 1, &state->list));
    PHI_TRY(phi_new_array(context, data->resident ? data->rows : 0, 1, &state->spread));
    return find_prices(features);
}

static phi_status allocate(phi_operator *features)
{
    features->width = features->problem->data->columns;
    features->own_columns = true;
    return PHI_OK;
}

static phi_status open_rows(phi_operator *features)
{
    return phi_model_add_terms(features->model, features->width);
}

const phi_operator_class phi_rows_class = {.kind = PHI_OPERATOR_ROWS,
                                           .name = "a linear model",
                                           .memory = "a linear fit",
                                           .advice = "try fewer rows or columns",
                                           .allocate = allocate,
                                           .open = open_rows};
