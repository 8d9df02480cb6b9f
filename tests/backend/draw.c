#include "draw.h"

#include "reference.h"

bool one_in(int chances)
{
    return draw_below(chances) == 0;
}

int64_t draw_below(int64_t count)
{
    return phi_random_below(&current.random, count);
}

double draw_uniform(void)
{
    return 2 * phi_random_uniform(&current.random) - 1;
}

phi_type draw_type(void)
{
    return one_in(2) ? PHI_F32 : PHI_F64;
}

int64_t draw_size(int64_t limit)
{
    static const int64_t sizes[] = {1,   2,   3,   4,    5,    8,    9,    15,   16,   17,
                                    24,  31,  32,  33,   63,   64,   65,   100,  128,  131,
                                    256, 260, 515, 1024, 1030, 2100, 4100, 9001, 20011};
    int64_t allowed = sizeof sizes / sizeof *sizes;
    while (allowed > 1 && sizes[allowed - 1] > limit) allowed--;
    if (one_in(30)) return 0;
    /* The larger of two draws, since small sizes reach little of a backend. */
    const int64_t first = draw_below(allowed), second = one_in(2) ? draw_below(allowed) : 0;
    return sizes[phi_max(first, second)];
}

extent draw_extent(int64_t cells)
{
    const int64_t first = draw_size(cells / 3);
    const int64_t limit = cells / phi_max(first, 1);
    const int64_t second = one_in(3) ? phi_min(limit, 20000) - draw_below(2) : draw_size(limit);
    const extent size = one_in(2) ? (extent){first, second} : (extent){second, first};
    describe(" %ld x %ld", size.rows, size.columns);
    return size;
}

operand *draw_weights(int64_t count)
{
    if (one_in(3)) return NULL;
    describe(" weights");
    operand *weights = new_vector(INPUT, count);
    const int zero_chances = one_in(4) ? 2 : 8;
    for (int64_t i = 0; i < count; i++)
        set_cell(weights->before, i, 0, one_in(zero_chances) ? 0 : 1.25 + draw_uniform());
    return weights;
}

operand *draw_list(int64_t count, int64_t limit, bool repeats)
{
    int64_t *shuffled = scratch(limit, sizeof *shuffled);
    for (int64_t i = 0; i < limit; i++) shuffled[i] = i;
    phi_shuffle(&current.random, shuffled, limit);
    operand *list = new_operand(INPUT, PHI_I64, count, 1, PACKED);
    int64_t *numbers = list->before.values;
    const int64_t distinct = one_in(4) ? phi_min(limit, 2) : limit;
    for (int64_t i = 0; i < count; i++) numbers[i] = shuffled[repeats ? draw_below(distinct) : i];
    return list;
}

phi_loss_shape draw_loss(unsigned properties)
{
    phi_loss allowed[PHI_LOSS_QUANTILE + 1];
    int count = 0;
    for (phi_loss loss = 0; loss <= PHI_LOSS_QUANTILE; loss++)
        if ((phi_loss_properties(loss) & (properties | PHI_LOSS_IS_JOINT)) == properties)
            allowed[count++] = loss;
    /* In turn, but out of step with the layouts and types, which have a period of 12. */
    const phi_loss loss =
        allowed[(current.number + (count % 2 && count % 3 ? 0 : current.number / count)) % count];
    const bool has_parameter = phi_loss_properties(loss) & PHI_LOSS_HAS_PARAMETER;
    double parameter = has_parameter ? 0.6 + draw_uniform() / 2 : PHI_DEFAULT;
    if (loss == PHI_LOSS_QUANTILE) parameter -= 0.1;
    SUCCEEDS(phi_loss_resolve(loss, &parameter));
    describe(" %s", phi_loss_name(loss));
    phi_loss_shape shape = phi_loss_shape_of(loss, parameter);
    const bool has_kink = shape.form == PHI_FORM_KINKED || shape.form == PHI_FORM_QUADRATIC;
    if (shape.margin && has_kink && one_in(4)) shape.kink = 1.125;
    return shape;
}

/* Two of the labels are one number in float32. */
static const double labels[] = {16777216, 16777217, 0};

static operand *draw_targets(bool margin, const operand *weights, int64_t count, int64_t columns)
{
    operand *targets = new_operand(INPUT, PHI_F64, count, columns, BY_COLUMNS);
    for (int64_t k = 0; k < columns; k++) {
        for (int64_t i = 0; i < count; i++) {
            const double target = margin ? DRAW_FROM(labels) : 2 * draw_uniform();
            set_cell(targets->before, i, k,
                     weight_of(host_values_of(weights), i) > 0 ? target : 1e308);
        }
    }
    return targets;
}

static operand *draw_positives(int64_t candidates)
{
    operand *positives = new_vector(INPUT, candidates);
    for (int64_t k = 0; k < candidates; k++) set_cell(positives->before, k, 0, DRAW_FROM(labels));
    return positives;
}

test_function draw_function(phi_loss_shape loss, int64_t count, int64_t candidates)
{
    const bool own_targets = candidates > 1 && one_in(2);
    const operand *weights = draw_weights(count);
    const operand *targets =
        one_in(10) ? NULL : draw_targets(loss.margin, weights, count, own_targets ? candidates : 1);
    const operand *positives = candidates > 1 && one_in(2) ? draw_positives(candidates) : NULL;
    const int64_t step = targets && own_targets ? targets->array.column_step : 0;
    const double positive = DRAW_FROM(labels);
    describe("%s%s%s", targets ? "" : " no-targets", step ? " target_step" : "",
             positives ? " positives" : "");
    return (test_function){
        {loss, values_of(targets), positive, values_of(weights), NULL, step,
         .positives = values_of(positives)},
        {loss, host_values_of(targets), positive, host_values_of(weights), NULL, step,
         .positives = host_values_of(positives)},
    };
}

void draw_own_weights(test_function *function, int64_t count, int64_t candidates)
{
    const double *shared = function->on_host.weights;
    if (candidates < 2 || one_in(2)) return;
    describe(" weight_step");
    const operand *weights = new_operand(INPUT, PHI_F64, count, candidates, BY_COLUMNS);
    for (int64_t k = 0; k < candidates; k++)
        for (int64_t i = 0; i < count; i++)
            set_cell(weights->before, i, k,
                     one_in(5) ? 0 : weight_of(shared, i) * (1.25 + draw_uniform()));
    function->on_host.weights = host_values_of(weights);
    function->on_backend.weights = values_of(weights);
    function->on_host.weight_step = weights->before.column_step;
    function->on_backend.weight_step = weights->array.column_step;
}

test_function draw_softmax(int64_t count, int64_t classes)
{
    describe(" softmax");
    const operand *weights = draw_weights(count), *targets = new_vector(INPUT, count);
    const operand *names = new_vector(INPUT, classes);
    for (int64_t k = 0; k < classes; k++) set_cell(names->before, k, 0, labels[0] + (double)k);
    for (int64_t i = 0; i < count; i++)
        set_cell(targets->before, i, 0,
                 weight_of(host_values_of(weights), i) > 0 ? labels[0] + (double)draw_below(classes)
                                                           : -1);
    const phi_loss_shape loss = phi_loss_shape_of(PHI_LOSS_SOFTMAX, 0);
    return (test_function){
        {loss, values_of(targets), .weights = values_of(weights), .positives = values_of(names)},
        {loss, host_values_of(targets), .weights = host_values_of(weights),
         .positives = host_values_of(names)},
    };
}

operand *draw_duals(role use, const phi_row_function *on_host, int64_t count)
{
    operand *duals = new_vector(use, count);
    for (int64_t i = 0; i < count; i++) {
        const double sign = on_host->loss.margin ? target_of(on_host, i) : 1;
        const double dual = fmin(fmax(1.5 * draw_uniform(), on_host->loss.low), on_host->loss.high);
        set_cell(duals->before, i, 0, weight_of(on_host->weights, i) > 0 ? sign * dual : 0);
    }
    return duals;
}

void draw_augmentation(test_function *function, int64_t count)
{
    const phi_loss_shape loss = function->on_host.loss;
    if ((loss.form != PHI_FORM_KINKED && loss.form != PHI_FORM_QUADRATIC) || one_in(2)) return;
    const operand *multipliers = one_in(4) ? NULL : draw_duals(INPUT, &function->on_host, count);
    describe(" augmented%s", multipliers ? " multipliers" : "");
    function->on_host.loss = phi_loss_augmented(loss, 0.6 + draw_uniform() / 2);
    function->on_backend.loss = function->on_host.loss;
    function->on_host.multipliers = host_values_of(multipliers);
    function->on_backend.multipliers = values_of(multipliers);
}
