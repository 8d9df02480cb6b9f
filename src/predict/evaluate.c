/* A model's figures on some rows, defined as scikit-learn defines them. */
#include "predict/scorer.h"

#include <float.h>
#include <math.h>

/* Weighted sums: over all rows, for each output, and for each of the data's classes. */
enum { SUM_WEIGHT, SUM_MISSES, SUM_LOG_LOSS, ROW_SUMS };
enum {
    SUM_LOSS,
    SUM_SQUARES,         /* (y - f)^2 */
    SUM_CENTRED,         /* y - m, where m is the mean over all the data */
    SUM_CENTRED_SQUARES, /* (y - m)^2 */
    OUTPUT_SUMS
};
enum { SUM_CLASS_WEIGHT, SUM_CLASS_MISSES, CLASS_SUMS };

typedef struct evaluator {
    phi_context *context;
    const phi_model *model;
    const phi_data *data;
    phi_scorer *scorer;
    phi_loss_shape loss;
    unsigned wanted;
    phi_host_block host;
    phi_array column, ones; /* a block's worth */
    int64_t sum_count;      /* all that follow are one run of numbers, for one reduction */
    double *sums, (*of_output)[OUTPUT_SUMS], (*of_class)[CLASS_SUMS];
    double *predicted; /* for each of the model's classes, the weight that was given it */
} evaluator;

static phi_row_function function_of(phi_loss_shape loss, const phi_scored_block *block,
                                    const double *targets)
{
    return (phi_row_function){.loss = loss, .targets = targets, .weights = block->weights};
}

static phi_status add_loss(const evaluator *self, phi_row_function function, phi_array scores,
                           double *sum)
{
    const double no_step = 0;
    phi_probe probe;
    PHI_RUN(self->context, line_probe, &function, scores.rows, scores.values, NULL, &no_step, 1,
            &probe);
    *sum += probe.value;
    return PHI_OK;
}

/* ---- Regression ------------------------------------------------------------------------------ */

static phi_status add_residuals(const evaluator *self, const phi_scored_block *block,
                                int64_t output)
{
    const phi_array scores = phi_column(block->scores, output);
    const double *targets = phi_column(block->targets, output).values, no_step = 0;
    const phi_row_function square =
        function_of(phi_loss_shape_of(PHI_LOSS_SQUARE, 0), block, targets);
    double *sums = self->of_output[output];
    PHI_TRY(add_loss(self, function_of(self->loss, block, targets), scores, &sums[SUM_LOSS]));
    PHI_TRY(add_loss(self, square, scores, &sums[SUM_SQUARES]));
    if (!(self->wanted & PHI_WANT_R2)) return PHI_OK;
    phi_probe at_mean;
    PHI_RUN(self->context, fill, self->column,
            self->data->moments.means[self->data->columns + output]);
    PHI_RUN(self->context, line_probe, &square, block->count, self->column.values,
            self->ones.values, &no_step, 1, &at_mean);
    sums[SUM_CENTRED] -= at_mean.slope / 2;
    sums[SUM_CENTRED_SQUARES] += at_mean.value;
    return PHI_OK;
}

/* 1 - sum s (y - f)^2 / sum s (y - mean)^2; NaN if y is constant up to the rounding of the sums. */
static double r2_of(const double *sums, double weight)
{
    const double rounding = 64 * DBL_EPSILON;
    const double spread =
        sums[SUM_CENTRED_SQUARES] - sums[SUM_CENTRED] * (sums[SUM_CENTRED] / weight);
    return spread > rounding * sums[SUM_CENTRED_SQUARES] ? 1 - sums[SUM_SQUARES] / spread : NAN;
}

static void finish_regression(const evaluator *self, double *r2s, phi_evaluation *evaluation)
{
    const double weight = self->sums[SUM_WEIGHT], outputs = (double)self->model->outputs;
    double squares = 0, r2_sum = 0;
    for (int64_t output = 0; output < self->model->outputs; output++) {
        const double *sums = self->of_output[output], r2 = r2_of(sums, weight);
        squares += sums[SUM_SQUARES];
        if (r2s) r2s[output] = r2;
        /* A constant target scores 1 if it is met exactly, and else 0. */
        r2_sum += isnan(r2) && isfinite(sums[SUM_SQUARES]) ? sums[SUM_SQUARES] == 0 : r2;
    }
    evaluation->rmse = sqrt(squares / weight / outputs);
    if (self->wanted & PHI_WANT_R2 && self->data->total_rows > 1) evaluation->r2 = r2_sum / outputs;
}

/* ---- Classification -------------------------------------------------------------------------- */

/* The weight of wrong labels is the square loss of hits against 1. */
static phi_status add_misses(const evaluator *self, const phi_scored_block *block)
{
    phi_context *context = self->context;
    const phi_array labels = phi_row_range(self->column, 0, block->count);
    PHI_TRY(phi_apply_link(context, &self->scorer->link, PHI_OUTPUT_LABELS, block->scores,
                           phi_row_range(self->host.linked, 0, block->count), labels));
    if (self->wanted & PHI_WANT_BALANCED_ERROR)
        PHI_TRY(phi_download(context, self->host.values, labels));
    PHI_RUN(context, map, PHI_MAP_EQUAL, labels, labels, block->targets);
    return add_loss(self,
                    function_of(phi_loss_shape_of(PHI_LOSS_SQUARE, 0), block, self->ones.values),
                    labels, &self->sums[SUM_MISSES]);
}

/* After add_misses, which leaves the predicted labels on the host. */
static void add_classes(const evaluator *self, int64_t count)
{
    const phi_host_block *host = &self->host;
    for (int64_t i = 0; i < count; i++) {
        const double weight = host->weights[i], given = host->values[i];
        const int64_t actual = phi_class_index(&self->data->labels, host->labels[i]);
        if (!isnan(given)) self->predicted[phi_class_index(&self->model->labels, given)] += weight;
        if (actual < 0) continue;
        self->of_class[actual][SUM_CLASS_WEIGHT] += weight;
        if (given != host->labels[i]) self->of_class[actual][SUM_CLASS_MISSES] += weight;
    }
}

/* Probabilities are clipped to [2^-52, 1 - 2^-52]. A class that the model lacks has 0. */
static phi_status add_log_loss(const evaluator *self, const phi_scored_block *block)
{
    const phi_host_block *host = &self->host;
    PHI_TRY(phi_fetch_output(self->scorer, block, PHI_OUTPUT_PROBABILITIES, host));
    for (int64_t i = 0; i < block->count; i++) {
        const int64_t k = phi_class_index(&self->model->labels, host->labels[i]);
        double p = 0;
        if (k >= 0 && self->model->outputs > 1) p = host->values[k * block->count + i];
        if (k >= 0 && self->model->outputs == 1) p = k == 1 ? host->values[i] : 1 - host->values[i];
        if (!isnan(p)) p = fmin(fmax(p, DBL_EPSILON), 1 - DBL_EPSILON);
        if (host->weights[i] > 0) self->sums[SUM_LOG_LOSS] -= host->weights[i] * log(p);
    }
    return PHI_OK;
}

static phi_status add_softmax_loss(const evaluator *self, const phi_scored_block *block)
{
    const phi_host_block *host = &self->host;
    const int64_t count = block->count;
    PHI_TRY(phi_download(self->context, host->values, block->scores));
    for (int64_t i = 0; i < count; i++) {
        const double *f = host->values + i;
        const int64_t own = phi_class_index(&self->model->labels, host->labels[i]);
        double top = f[0], total = 0;
        for (int64_t k = 0; k < self->model->outputs; k++) top = fmax(top, f[k * count]);
        for (int64_t k = 0; k < self->model->outputs; k++) total += exp(f[k * count] - top);
        if (host->weights[i] > 0)
            self->of_output[0][SUM_LOSS] +=
                own < 0 ? INFINITY : host->weights[i] * (log(total) + (top - f[own * count]));
    }
    return PHI_OK;
}

static phi_status add_labels(const evaluator *self, const phi_scored_block *block)
{
    const bool joint = self->loss.form == PHI_FORM_SOFTMAX;
    if (joint || self->wanted & (PHI_WANT_BALANCED_ERROR | PHI_WANT_LOG_LOSS))
        PHI_TRY(phi_fetch_labels(self->scorer, block, &self->host));
    PHI_TRY(add_misses(self, block));
    if (self->wanted & PHI_WANT_BALANCED_ERROR) add_classes(self, block->count);
    if (self->wanted & PHI_WANT_LOG_LOSS) PHI_TRY(add_log_loss(self, block));
    if (joint) return add_softmax_loss(self, block);
    phi_row_function function = function_of(self->loss, block, block->targets.values);
    for (int64_t output = 0; output < self->model->outputs; output++) {
        function.positive = phi_output_class(self->model, output);
        PHI_TRY(add_loss(self, function, phi_column(block->scores, output),
                         &self->of_output[output][SUM_LOSS]));
    }
    return PHI_OK;
}

static phi_status finish_classification(const evaluator *self, phi_evaluation *evaluation)
{
    const double weight = self->sums[SUM_WEIGHT];
    evaluation->error = self->sums[SUM_MISSES] / weight;
    if (self->wanted & PHI_WANT_LOG_LOSS) evaluation->log_loss = self->sums[SUM_LOG_LOSS] / weight;
    double errors = 0, present = 0;
    for (int64_t k = 0; k < self->data->labels.class_count; k++) {
        const double *sums = self->of_class[k];
        present += sums[SUM_CLASS_WEIGHT] > 0;
        if (sums[SUM_CLASS_WEIGHT] > 0) errors += sums[SUM_CLASS_MISSES] / sums[SUM_CLASS_WEIGHT];
    }
    if (present > 0) evaluation->balanced_error = errors / present;
    for (int64_t k = 0; k < self->model->labels.class_count; k++)
        evaluation->predicted_classes += self->predicted[k] > 0;
    if (!(self->wanted & PHI_WANT_AUC)) return PHI_OK;
    return phi_area_under_curve(self->scorer, &self->host, &evaluation->auc);
}

/* ---- Both ------------------------------------------------------------------------------------ */

static phi_status add_block(void *state, const phi_scored_block *block)
{
    const evaluator *self = state;
    PHI_TRY(add_loss(self, function_of(phi_loss_shape_of(PHI_LOSS_SQUARE, 0), block, NULL),
                     phi_row_range(self->ones, 0, block->count), &self->sums[SUM_WEIGHT]));
    if (self->loss.margin) return add_labels(self, block);
    for (int64_t output = 0; output < self->model->outputs; output++)
        PHI_TRY(add_residuals(self, block, output));
    return PHI_OK;
}

static phi_status allocate(evaluator *self)
{
    phi_context *context = self->context;
    const int64_t outputs = self->model->outputs, classes = self->data->labels.class_count;
    self->sum_count =
        ROW_SUMS + outputs * OUTPUT_SUMS + classes * CLASS_SUMS + self->model->labels.class_count;
    PHI_TRY(PHI_NEW_HOST(context, self->sum_count, &self->sums));
    self->of_output = (void *)(self->sums + ROW_SUMS);
    self->of_class = (void *)(self->of_output + outputs);
    self->predicted = (void *)(self->of_class + classes);
    if (self->loss.margin && (self->wanted & ~PHI_WANT_R2 || self->model->link_offsets ||
                              self->loss.form == PHI_FORM_SOFTMAX))
        PHI_TRY(phi_host_block_open(self->scorer, &self->host));
    PHI_TRY(phi_new_array(context, self->scorer->block_rows, 1, &self->column));
    PHI_TRY(phi_new_array(context, self->scorer->block_rows, 1, &self->ones));
    PHI_RUN(context, fill, self->ones, 1);
    return PHI_OK;
}

phi_evaluation phi_blank_evaluation(void)
{
    return (phi_evaluation){sizeof(phi_evaluation), NAN, NAN, NAN, NAN, NAN, NAN, NAN, 0};
}

static phi_status evaluate(phi_scorer *scorer, const phi_loss_shape *loss, unsigned wanted,
                           double *risks, double *r2s, phi_evaluation *evaluation)
{
    const phi_model *model = scorer->model;
    if (!phi_model_has_probabilities(model)) wanted &= ~(unsigned)PHI_WANT_LOG_LOSS;
    evaluator self = {.context = scorer->data->context,
                      .model = model,
                      .data = scorer->data,
                      .scorer = scorer,
                      .loss = *loss,
                      .wanted = wanted};
    PHI_TRY(allocate(&self));
    PHI_TRY(phi_scorer_pass(scorer, add_block, &self));
    PHI_TRY(phi_reduce_host(self.context, self.sums, self.sum_count, PHI_REDUCE_SUM));
    *evaluation = phi_blank_evaluation();
    evaluation->risk = 0;
    for (int64_t output = 0; output < model->outputs; output++) {
        const double risk = self.of_output[output][SUM_LOSS] / self.sums[SUM_WEIGHT];
        evaluation->risk += risk;
        risks[output] = loss->form == PHI_FORM_SOFTMAX ? evaluation->risk : risk;
        if (r2s) r2s[output] = NAN;
    }
    if (loss->margin) return finish_classification(&self, evaluation);
    finish_regression(&self, r2s, evaluation);
    return PHI_OK;
}

phi_status phi_evaluate_figures(const phi_model *model, phi_data *data, const phi_loss_shape *loss,
                                const double *row_weights, unsigned wanted, double *risks,
                                double *r2s, phi_evaluation *evaluation)
{
    const phi_arena_block *mark = data->context->scratch.newest;
    const bool repeats = loss->margin && wanted & PHI_WANT_AUC;
    phi_scorer scorer;
    PHI_TRY(phi_scorer_open(&scorer, model, data, row_weights, repeats));
    PHI_TRY(evaluate(&scorer, loss, wanted, risks, r2s, evaluation));
    phi_arena_rewind(&data->context->scratch, mark);
    return PHI_OK;
}

phi_status phi_evaluate_scores(const phi_model *model, phi_data *data, const phi_loss_shape *loss,
                               phi_array scores, phi_array targets, const double *weights,
                               unsigned wanted, double *risks, double *r2s,
                               phi_evaluation *evaluation)
{
    const phi_arena_block *mark = data->context->scratch.newest;
    phi_scorer scorer;
    PHI_TRY(phi_scorer_of(&scorer, model, data, scores, targets, weights));
    PHI_TRY(evaluate(&scorer, loss, wanted, risks, r2s, evaluation));
    phi_arena_rewind(&data->context->scratch, mark);
    return PHI_OK;
}
