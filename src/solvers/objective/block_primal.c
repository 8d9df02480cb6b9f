#include "solvers/objective/block_primal.h"

#include <float.h>
#include <math.h>

double phi_block_pass_seconds(const phi_operator *features, int64_t outputs, phi_type arithmetic)
{
    const phi_problem *problem = features->problem;
    const int64_t rows = problem->data->rows;
    phi_work work = {.operation = PHI_OP_RISK,
                     .arithmetic = arithmetic,
                     .x = phi_data_shape(problem->data, rows),
                     .vectors = outputs,
                     .loss = problem->loss.form};
    if (features->own_columns) return phi_sweep_price(problem->data, work).seconds;
    work.arithmetic = PHI_F64;
    work.x = phi_dense_shape(PHI_F64, rows, features->width);
    return features->pass_seconds + phi_price_of(problem->context, work).seconds;
}

phi_status phi_block_create(phi_operator *features, int64_t widest, phi_block_primal *block)
{
    phi_context *context = features->problem->context;
    const int64_t size = features->width + 1;
    *block = (phi_block_primal){
        .context = context, .joint = phi_is_joint(features->problem), .outputs = widest};
    PHI_TRY(phi_primal_create(features, &block->primal));
    PHI_TRY(PHI_NEW_HOST(context, widest, &block->class_weights));
    PHI_TRY(PHI_NEW_HOST(context, widest, &block->constants));
    PHI_TRY(PHI_NEW_HOST(context, widest, &block->at_zero));
    PHI_TRY(PHI_NEW_HOST(context, widest, &block->totals));
    PHI_TRY(PHI_NEW_HOST(context, widest, &block->places));
    PHI_TRY(PHI_NEW_HOST(context, widest, &block->host_row));
    PHI_TRY(PHI_NEW_HOST(context, size * widest, &block->host_points));
    PHI_TRY(phi_new_array(context, widest, 1, &block->positives));
    PHI_TRY(phi_new_array(context, 1, widest, &block->row));
    PHI_TRY(phi_new_array(context, features->problem->data->rows, widest, &block->scores));
    PHI_TRY(phi_new_array(context, features->width + PHI_EXTRA_SUMS, widest, &block->sums));
    if (phi_outputs_are_folds(features->problem))
        PHI_TRY(phi_new_array(context, features->problem->data->rows, widest, &block->weights));
    block->correlations = block->sums.values;
    if (context->backend.traits.memory != PHI_MEMORY_HOST)
        PHI_TRY(PHI_NEW_HOST(context, size * widest, &block->correlations));
    return phi_block_gap_create(block);
}

phi_status phi_block_use(phi_block_primal *block, int64_t count)
{
    const phi_problem *problem = &block->primal.problem;
    const bool folds = phi_outputs_are_folds(problem);
    const int64_t rows = problem->data->rows;
    block->count = block->scores.columns = block->sums.columns = block->row.columns = count;
    for (int64_t k = 0; k < count; k++) {
        const int64_t output = block->first + block->places[k];
        block->host_row[k] = problem->data->labels.classes[folds ? 1 : output];
        if (folds)
            PHI_RUN(block->context, copy, phi_column(block->weights, k),
                    phi_vector(block->context, problem->weights + output * rows, rows));
    }
    return phi_upload(block->context, phi_row_range(block->positives, 0, count), block->host_row);
}

phi_status phi_block_use_all(phi_block_primal *block)
{
    for (int64_t k = 0; k < block->outputs; k++) block->places[k] = k;
    return phi_block_use(block, block->outputs);
}

/* The weight of the rows whose hinge is not 0 at a constant score: at -1 those of an output's
 * class, and at 0 all. */
static phi_status weigh_rows(phi_block_primal *block, double score, double *weights)
{
    phi_context *context = block->context;
    const phi_arena_block *mark = context->scratch.newest;
    phi_row_function hinge = block->function;
    phi_array scores = block->primal.rows.scores;
    phi_probe *probes;
    hinge.loss = phi_loss_shape_of(PHI_LOSS_HINGE, 0);
    PHI_RUN(context, fill, scores, score);
    scores = phi_repeated(scores, block->scores);
    scores.row_step = 1;
    PHI_TRY(PHI_NEW_HOST(context, block->outputs, &probes));
    PHI_RUN(context, block_probe, &hinge, scores, phi_no_array(), NULL, probes);
    for (int64_t k = 0; k < block->outputs; k++) weights[k] = probes[k].value / (1 - score);
    phi_arena_rewind(&context->scratch, mark);
    return phi_reduce_host(context, weights, block->outputs, PHI_REDUCE_SUM);
}

/* Take the mean over the classes that are present out of each row of a point on the host. With l1
 * that could raise the penalty, so there only the intercepts move. */
static void centre(const phi_block_primal *block, int64_t rows, double *point, double *means)
{
    double present = 0;
    memset(means, 0, (size_t)rows * sizeof *means);
    for (int64_t k = 0; k < block->outputs; k++) {
        if (phi_is_absent(block, k)) continue;
        phi_add_multiple(means, 1, point + k * rows, rows);
        present++;
    }
    if (block->primal.penalty.l1 > 0) memset(means, 0, (size_t)(rows - 1) * sizeof *means);
    for (int64_t k = 0; k < block->outputs; k++) {
        double *column = point + k * rows;
        phi_add_multiple(column, -1 / present, means, rows);
        if (!phi_is_absent(block, k)) continue;
        memset(column, 0, (size_t)rows * sizeof *column);
        column[rows - 1] = PHI_ABSENT_SCORE;
    }
}

/* The probabilities are the classes' shares; or, with no intercept, equal. */
static void find_softmax_constant(phi_block_primal *block)
{
    const phi_problem *problem = &block->primal.problem;
    const double total = problem->moments.total_weight;
    double objective = 0, mean;
    for (int64_t k = 0; k < block->outputs; k++) {
        const double weight = block->class_weights[k];
        const double share =
            problem->options.intercept ? weight / total : 1 / (double)block->outputs;
        block->constants[k] = problem->options.intercept && weight > 0 ? log(share) : 0;
        if (weight > 0) objective -= weight * log(share);
    }
    centre(block, 1, block->constants, &mean);
    for (int64_t k = 0; k < block->outputs; k++) block->at_zero[k] = objective;
}

/* A side with no weight is given a little, since it may have no finite optimum. */
static void find_constant_against_rest(phi_block_primal *block, int64_t k)
{
    const phi_problem *problem = &block->primal.problem;
    const double total = block->totals[k], least = DBL_EPSILON * total;
    const double own = fmax(block->class_weights[k], least), rest = fmax(total - own, least);
    const double odds = problem->options.intercept ? own / rest : 1;
    switch (problem->loss.form) {
    case PHI_FORM_LOGISTIC:
        block->constants[k] = log(odds);
        block->at_zero[k] = own * log1p(1 / odds) + rest * log1p(odds);
        break;
    case PHI_FORM_EXPONENTIAL:
        block->constants[k] = log(odds) / 2;
        block->at_zero[k] = own / sqrt(odds) + rest * sqrt(odds);
        break;
    default: /* the squared hinge */
        block->constants[k] = (odds - 1) / (odds + 1);
        block->at_zero[k] = 4 * (own + rest * odds * odds) / (odds + 1) / (odds + 1);
        break;
    }
}

phi_status phi_block_select(phi_block_primal *block, int64_t first, int64_t outputs, double mu)
{
    phi_primal *primal = &block->primal;
    const double total = primal->problem.moments.total_weight;
    primal->penalty = (phi_penalty){primal->width, total * mu, total * primal->problem.l1};
    if (mu != 0 && (!isnormal(primal->penalty.l2) || !isnormal(4 * primal->penalty.l2)))
        return phi_fail(PHI_ERROR_RANGE, "mu = %g times the total weight is out of range", mu);
    block->first = first;
    block->outputs = outputs;
    block->function = phi_problem_function(&primal->problem, 0);
    block->function.positives = block->positives.values;
    PHI_TRY(phi_block_use_all(block));
    for (int64_t k = 0; k < outputs; k++) block->totals[k] = total;
    if (phi_outputs_are_folds(&primal->problem)) {
        block->function.weights = block->weights.values;
        block->function.weight_step = block->weights.column_step;
        PHI_TRY(weigh_rows(block, 0, block->totals));
    }
    PHI_TRY(weigh_rows(block, -1, block->class_weights));
    if (block->joint) find_softmax_constant(block);
    for (int64_t k = 0; !block->joint && k < outputs; k++) find_constant_against_rest(block, k);
    return PHI_OK;
}

phi_status phi_block_constant(phi_block_primal *block, phi_array point)
{
    for (int64_t k = 0; k < block->count; k++)
        block->host_row[k] = block->constants[block->places[k]];
    PHI_RUN(block->context, fill, point, 0);
    return phi_upload(block->context, phi_row_range(point, point.rows - 1, 1), block->host_row);
}

phi_status phi_block_from_model(phi_block_primal *block, const phi_model *model, phi_array point)
{
    for (int64_t k = 0; k < block->outputs; k++)
        PHI_TRY(phi_primal_from_model(&block->primal, model, block->first + k,
                                      block->host_points + k * point.rows));
    if (block->joint) centre(block, point.rows, block->host_points, block->primal.host_point);
    return phi_upload(block->context, point, block->host_points);
}
