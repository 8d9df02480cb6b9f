/* The figures of the best constant predictions. */
#include "predict/scorer.h"

#include "core/scalar_math.h"

/* ---- Classification: everything follows from each class's share p of the weight ---------------
 */

typedef struct class_weights {
    phi_scorer scorer;
    phi_host_block host;
    double *weights; /* for each of the data's classes */
} class_weights;

static phi_status add_class_weights(void *state, const phi_scored_block *block)
{
    const class_weights *self = state;
    PHI_TRY(phi_fetch_labels(&self->scorer, block, &self->host));
    for (int64_t i = 0; i < block->count; i++) {
        const int64_t k = phi_class_index(&self->scorer.data->labels, self->host.labels[i]);
        if (k >= 0) self->weights[k] += self->host.weights[i];
    }
    return PHI_OK;
}

/* min over f of p loss(f) + (1 - p) loss(-f). A convex loss is bisected on its slope. The others
 * are least at an end. */
static double least_margin_risk(const phi_loss_shape *loss, double p)
{
    enum { BISECTIONS = 64 };
    const double reach = 400; /* exp(-reach) is lost beside any share, and exp(reach) is finite */
    const bool convex = loss->low < loss->high;
    double low = -reach, high = reach;
    for (int i = 0; convex && i < BISECTIONS; i++) {
        const double f = (low + high) / 2;
        if (p * loss_terms(loss, 1, f, 0).dual + (1 - p) * loss_terms(loss, -1, f, 0).dual > 0)
            low = f;
        else
            high = f;
    }
    return fmin(
        p * loss_terms(loss, 1, low, 0).value + (1 - p) * loss_terms(loss, -1, low, 0).value,
        p * loss_terms(loss, 1, high, 0).value + (1 - p) * loss_terms(loss, -1, high, 0).value);
}

static phi_status classify(const phi_model *model, phi_data *data, const phi_loss_shape *loss,
                           phi_evaluation *evaluation)
{
    const int64_t classes = data->labels.class_count;
    class_weights self;
    PHI_TRY(PHI_NEW_HOST(data->context, classes, &self.weights));
    PHI_TRY(phi_scorer_open(&self.scorer, NULL, data, NULL, false));
    PHI_TRY(phi_host_block_open(&self.scorer, &self.host));
    PHI_TRY(phi_scorer_pass(&self.scorer, add_class_weights, &self));
    PHI_TRY(phi_reduce_host(data->context, self.weights, classes, PHI_REDUCE_SUM));
    double total = 0, largest = 0, present = 0, entropy = 0;
    for (int64_t k = 0; k < classes; k++) total += self.weights[k];
    for (int64_t k = 0; k < classes; k++) {
        const double p = self.weights[k] / total;
        largest = fmax(largest, p);
        present += p > 0;
        if (p > 0) entropy -= p * log(p);
    }
    evaluation->error = 1 - largest;
    evaluation->balanced_error = 1 - 1 / present;
    evaluation->predicted_classes = 1;
    if (present > 1) evaluation->auc = 0.5;
    if (phi_model_has_probabilities(model)) evaluation->log_loss = entropy;
    evaluation->risk = loss->form == PHI_FORM_SOFTMAX ? entropy : 0;
    for (int64_t output = 0; loss->form != PHI_FORM_SOFTMAX && output < model->outputs; output++) {
        const int64_t k = phi_class_index(&data->labels, phi_output_class(model, output));
        evaluation->risk += least_margin_risk(loss, k < 0 ? 0 : self.weights[k] / total);
    }
    return PHI_OK;
}

/* ---- Regression: minimise the convex R(c) = mean loss(y - c), for each target ---------------- */

typedef struct location {
    phi_scorer scorer;
    phi_row_function function;
    phi_array zeros, ones;
    int64_t target;
    double steps[PHI_MAX_PROBES];
    phi_probe probes[PHI_MAX_PROBES];
} location;

static phi_status add_probes(void *state, const phi_scored_block *block)
{
    location *self = state;
    phi_probe probes[PHI_MAX_PROBES];
    self->function.targets = phi_column(block->targets, self->target).values;
    self->function.weights = block->weights;
    PHI_RUN(self->scorer.data->context, line_probe, &self->function, block->count,
            self->zeros.values, self->ones.values, self->steps, PHI_MAX_PROBES, probes);
    for (int k = 0; k < PHI_MAX_PROBES; k++) {
        self->probes[k].value += probes[k].value;
        self->probes[k].slope += probes[k].slope;
    }
    return PHI_OK;
}

/* The nearest constant tried on one side of the minimum. */
typedef struct tangent {
    double at, value, slope;
} tangent;

static phi_status try_steps(location *self, tangent *left, tangent *right)
{
    memset(self->probes, 0, sizeof self->probes);
    PHI_TRY(phi_scorer_pass(&self->scorer, add_probes, self));
    PHI_TRY(phi_reduce_host(self->scorer.data->context, (void *)self->probes,
                            PHI_MAX_PROBES * (int64_t)(sizeof(phi_probe) / sizeof(double)),
                            PHI_REDUCE_SUM));
    const double weight = self->scorer.data->moments.total_weight;
    for (int k = 0; k < PHI_MAX_PROBES; k++) {
        const tangent tried = {self->steps[k], self->probes[k].value / weight,
                               self->probes[k].slope / weight};
        if (tried.slope <= 0 && tried.at > left->at) *left = tried;
        if (tried.slope >= 0 && tried.at < right->at) *right = tried;
    }
    return PHI_OK;
}

/* Widen a bracket from the mean, and then narrow it. The two tangents cross below the minimum,
 * which proves when to stop, and exactly at it if one kink is left. */
static phi_status least_risk(location *self, double mean, double deviation, double *risk)
{
    enum { MOST_PASSES = 64 };
    const double tolerance = 1e-14, widening = 8;
    tangent left = {-INFINITY, INFINITY, 0}, right = {INFINITY, INFINITY, 0};
    double reach = deviation;
    for (int pass = 0; pass < MOST_PASSES; pass++) {
        const double width = right.at - left.at;
        *risk = fmin(left.value, right.value);
        if (isinf(width)) {
            for (int k = 0; k < PHI_MAX_PROBES; k++) self->steps[k] = mean + reach * (k - 1.5);
            reach *= widening;
        } else {
            const double crossing =
                (left.value - right.value + right.slope * width) / (right.slope - left.slope);
            const double bound = left.value + left.slope * crossing;
            if (width <= 0 || !(*risk - bound > tolerance * *risk)) break;
            self->steps[0] = left.at + crossing;
            for (int k = 1; k < PHI_MAX_PROBES; k++)
                self->steps[k] = left.at + width * k / PHI_MAX_PROBES;
        }
        PHI_TRY(try_steps(self, &left, &right));
        if (right.at - left.at == width && isfinite(width)) break;
    }
    return PHI_OK;
}

static phi_status regress(phi_data *data, const phi_loss_shape *loss, phi_evaluation *evaluation)
{
    const bool square = isinf(loss->high);
    const double *means = data->moments.means + data->columns,
                 *deviations = data->moments.deviations + data->columns;
    location self = {.function.loss = *loss};
    if (!square) {
        PHI_TRY(phi_scorer_open(&self.scorer, NULL, data, NULL, true));
        PHI_TRY(phi_new_zeros(data->context, self.scorer.block_rows, 1, &self.zeros));
        PHI_TRY(phi_new_array(data->context, self.scorer.block_rows, 1, &self.ones));
        PHI_RUN(data->context, fill, self.ones, 1);
    }
    double variances = 0, constant = 0;
    evaluation->risk = 0;
    for (; self.target < data->target_count; self.target++) {
        const double deviation = deviations[self.target];
        double risk = deviation * deviation;
        variances += risk;
        constant += deviation == 0;
        if (!square && deviation > 0)
            PHI_TRY(least_risk(&self, means[self.target], deviation, &risk));
        evaluation->risk += risk;
    }
    evaluation->rmse = sqrt(variances / (double)data->target_count);
    if (data->total_rows > 1) evaluation->r2 = constant / (double)data->target_count;
    return PHI_OK;
}

phi_status phi_evaluate_baseline(const phi_model *model, phi_data *data, const phi_loss_shape *loss,
                                 phi_evaluation *evaluation)
{
    *evaluation = phi_blank_evaluation();
    return loss->margin ? classify(model, data, loss, evaluation) : regress(data, loss, evaluation);
}
