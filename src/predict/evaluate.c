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
    phi_probe *probes;      /* one for each output */
    int64_t sum_count;      /* all that follow are one run of numbers, for one reduction */
    double *sums, (*of_output)[OUTPUT_SUMS], (*of_class)[CLASS_SUMS];
    double *predicted; /* for each of the model's classes, the weight that was given it */
} evaluator;

static phi_loss_shape square_loss(void)
{
    return phi_loss_shape_of(PHI_LOSS_SQUARE, 0);
}

/* Add to sums[which] of each output its loss. A joint loss goes to the first. */
static phi_status add_losses(const evaluator *self, const phi_scored_block *block,
                             phi_loss_shape loss, int which)
{
    const int64_t outputs = self->model->outputs;
    phi_row_function function = {
        .loss = loss, .targets = block->targets.values, .weights = block->weights};
    if (loss.margin)
        function.positives = self->scorer->link.classes + (outputs == 1);
    else
        function.target_step = block->targets.column_step;
    PHI_RUN(self->context, block_probe, &function, block->scores, phi_no_array(), NULL,
            self->probes);
    for (int64_t k = 0; k < (loss.form == PHI_FORM_SOFTMAX ? 1 : outputs); k++)
        self->of_output[k][which] += self->probes[k].value;
    return PHI_OK;
}

/* The block's sum of s (target - value - t)^2, and its derivatives at t = 0. */
static phi_status probe_squares(const evaluator *self, const phi_scored_block *block,
                                const double *targets, phi_array values, phi_probe *probe)
{
    const phi_row_function square = {
        .loss = square_loss(), .targets = targets, .weights = block->weights};
    const double no_step = 0;
    PHI_RUN(self->context, line_probe, &square, block->count, values.values, self->ones.values,
            &no_step, 1, probe);
    return PHI_OK;
}

/* ---- Regression ------------------------------------------------------------------------------ */

static phi_status add_residuals(const evaluator *self, const phi_scored_block *block)
{
    const double *means = self->data->moments.means + self->data->columns;
    PHI_TRY(add_losses(self, block, square_loss(), SUM_SQUARES));
    for (int64_t k = 0; self->wanted & PHI_WANT_R2 && k < self->model->outputs; k++) {
        phi_probe centred;
        PHI_RUN(self->context, fill, self->column, means[k]);
        PHI_TRY(probe_squares(self, block, phi_column(block->targets, k).values, self->column,
                              &centred));
        self->of_output[k][SUM_CENTRED] -= centred.slope / 2;
        self->of_output[k][SUM_CENTRED_SQUARES] += centred.value;
    }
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
    phi_probe misses;
    PHI_TRY(probe_squares(self, block, self->ones.values, labels, &misses));
    self->sums[SUM_MISSES] += misses.value;
    return PHI_OK;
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

static phi_status add_labels(const evaluator *self, const phi_scored_block *block)
{
    if (self->wanted & (PHI_WANT_BALANCED_ERROR | PHI_WANT_LOG_LOSS))
        PHI_TRY(phi_fetch_labels(self->scorer, block, &self->host));
    PHI_TRY(add_misses(self, block));
    if (self->wanted & PHI_WANT_BALANCED_ERROR) add_classes(self, block->count);
    return self->wanted & PHI_WANT_LOG_LOSS ? add_log_loss(self, block) : PHI_OK;
}

static phi_status finish_classification(const evaluator *self, phi_evaluation *evaluation)
{
    const double weight = self->sums[SUM_WEIGHT];
    evaluation->error = self->sums[SUM_MISSES] / weight;
    if (self->wanted & PHI_WANT_LOG_LOSS) evaluation->log_loss = self->sums[SUM_LOG_LOSS] / weight;
    double errors = 0, present = 0;
    for (int64_t k = 0; k < self->data->labels.class_count; k++) {
        const double *sums = self->of_class[k];
        if (sums[SUM_CLASS_WEIGHT] == 0) continue;
        present++;
        errors += sums[SUM_CLASS_MISSES] / sums[SUM_CLASS_WEIGHT];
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
    phi_probe weight;
    PHI_TRY(probe_squares(self, block, NULL, self->ones, &weight));
    self->sums[SUM_WEIGHT] += weight.value;
    PHI_TRY(add_losses(self, block, self->loss, SUM_LOSS));
    return self->loss.margin ? add_labels(self, block) : add_residuals(self, block);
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
    PHI_TRY(PHI_NEW_HOST(context, outputs, &self->probes));
    if (self->loss.margin && (self->wanted & ~PHI_WANT_R2 || self->model->link_offsets))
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
