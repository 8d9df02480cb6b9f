/* Operations on cached scores. */
#include "draw.h"
#include "reference.h"

#include <float.h>
TestSuite(scores, .timeout = CONFORMANCE_TIMEOUT);

static int64_t draw_count(void)
{
    const int64_t count = draw_size(current.work / 10);
    describe(" n=%ld", count);
    return count;
}

/* Rows of weight 0 get scores at which the loss is infinite. */
static operand *draw_scores(const phi_row_function *on_host, int64_t count)
{
    operand *scores = new_vector(INPUT, count);
    for (int64_t i = 0; i < count; i++) {
        const double score = (one_in(20) ? 40 : 3) * draw_uniform();
        const double hopeless = -copysign(1e308, target_of(on_host, i));
        set_cell(scores->before, i, 0, weight_of(on_host->weights, i) > 0 ? score : hopeless);
    }
    return scores;
}

static operand *draw_optional(role use, int64_t count)
{
    return one_in(4) ? NULL : new_vector(use, count);
}

static table column_of(table t, int64_t column)
{
    return (table){at(t, 0, column), t.rows, 1, t.row_step, t.column_step};
}

CONFORMANCE(scores, row_map, 30)
{
    const int64_t count = draw_count();
    test_function function = draw_function(draw_loss(PHI_LOSS_IS_CONVEX), count, 1);
    draw_augmentation(&function, count);
    const operand *scores = draw_scores(&function.on_host, count);
    const operand *direction = one_in(2) ? new_vector(INPUT, count) : NULL;
    const operand *duals = draw_optional(OUTPUT, count);
    const operand *weighted_duals = draw_optional(OUTPUT, count);
    const operand *curvatures = draw_optional(OUTPUT, count);
    if (function.on_host.multipliers && one_in(2)) {
        describe(" in-place");
        duals = draw_duals(UPDATED, &function.on_host, count);
        function.on_host.multipliers = host_values_of(duals);
        function.on_backend.multipliers = values_of(duals);
    }

    RUN(row_map, &function.on_backend, count, values_of(scores), values_of(direction),
        values_of(duals), values_of(weighted_duals), values_of(curvatures));

    const table wanted = reference_row_map(&function.on_host, count, host_values_of(scores),
                                           host_values_of(direction));
    EXPECT(duals, column_of(wanted, MAPPED_DUAL));
    EXPECT(weighted_duals, column_of(wanted, MAPPED_WEIGHTED_DUAL));
    EXPECT(curvatures, column_of(wanted, MAPPED_CURVATURE));
}

CONFORMANCE(scores, line_probe, 30)
{
    const int64_t count = draw_count();
    const int step_count = 1 + (int)draw_below(PHI_MAX_PROBES);
    test_function function = draw_function(draw_loss(PHI_LOSS_IS_CONVEX), count, 1);
    draw_augmentation(&function, count);
    const operand *scores = draw_scores(&function.on_host, count);
    const operand *direction = draw_optional(INPUT, count);
    const operand *steps = new_host_operand(INPUT, PHI_F64, step_count, 1, PACKED);
    const operand *probes =
        new_host_operand(OUTPUT, PHI_F64, sizeof(phi_probe) / sizeof(double), step_count, PACKED);

    RUN(line_probe, &function.on_backend, count, values_of(scores), values_of(direction),
        values_of(steps), step_count, values_of(probes));

    EXPECT(probes,
           reference_line_probe(&function.on_host, count, host_values_of(scores),
                                host_values_of(direction), host_values_of(steps), step_count));
}

static operand *new_dual_sums(void)
{
    return new_host_operand(OUTPUT, PHI_F64, sizeof(phi_dual_sums) / sizeof(double), 1, PACKED);
}

CONFORMANCE(scores, dual_sums, 30)
{
    const int64_t count = draw_count();
    const test_function function = draw_function(draw_loss(PHI_LOSS_IS_CONVEX), count, 1);
    const operand *scores = draw_scores(&function.on_host, count);
    const operand *duals = draw_duals(UPDATED, &function.on_host, count);
    const operand *weighted_duals = draw_optional(OUTPUT, count), *sums = new_dual_sums();
    const double shrink_positive = one_in(2) ? 1 : 0.7, shrink_negative = one_in(2) ? 1 : 0.9;

    RUN(dual_sums, &function.on_backend, count, values_of(scores), values_of(duals),
        shrink_positive, shrink_negative, values_of(weighted_duals), values_of(sums));

    double *shrunk = scratch(count, sizeof *shrunk);
    for (int64_t i = 0; i < count; i++) {
        const double dual = cell_of(duals->before, i, 0);
        shrunk[i] = dual * (dual > 0 ? shrink_positive : shrink_negative);
    }
    const table wanted = table_of(phi_host_array(shrunk, count, 1));
    EXPECT(duals, wanted);
    EXPECT(weighted_duals, weighted(&(phi_rows){.count = count}, function.on_host.weights, wanted));
    EXPECT(sums, reference_dual_sums(&function.on_host, count, host_values_of(scores), shrunk));
}

/* Otherwise a broken fit could prove a gap of 0. */
CONFORMANCE(scores, slack_keeps_a_nan, 10)
{
    const int64_t count = 1 + draw_count();
    test_function function = draw_function(draw_loss(PHI_LOSS_IS_CONVEX), count, 1);
    const operand *scores = draw_scores(&function.on_host, count);
    const operand *duals = draw_duals(UPDATED, &function.on_host, count), *sums = new_dual_sums();
    const int64_t row = draw_below(count);
    set_cell(scores->before, row, 0, NAN);
    if (function.on_host.weights) ((double *)function.on_host.weights)[row] = 1;
    set_cell(sums->before, 1, 0, 0);

    RUN(dual_sums, &function.on_backend, count, values_of(scores), values_of(duals), 1, 1, NULL,
        values_of(sums));

    const phi_dual_sums *got = sums->after.values;
    REQUIRE(isnan(got->slack), "the slack is %g", got->slack);
}

CONFORMANCE(scores, select, 18)
{
    const int64_t count = draw_size(current.work);
    const int sparsities[] = {1, 2, 50, INT32_MAX}, sparsity = DRAW_FROM(sparsities);
    const operand *values = new_vector(INPUT, count);
    const operand *list = new_operand(OUTPUT, PHI_I64, count, 1, PACKED);
    const operand *selected = new_host_operand(OUTPUT, PHI_I64, 1, 1, PACKED);
    table wanted = zeros(count, 1);
    wanted.rows = 0;
    for (int64_t i = 0; i < count; i++) {
        const bool kept = one_in(sparsity);
        set_cell(values->before, i, 0, copysign(kept ? 1e-300 : 0, draw_uniform()));
        if (kept) *at(wanted, wanted.rows++, 0) = exactly(i);
    }

    RUN(select, values_of(values), count, values_of(list), values_of(selected));

    EXPECT(selected, constant(1, 1, exactly(wanted.rows)));
    expect_cells("list", phi_row_range(list->after, 0, wanted.rows), wanted, WHOLE);
}

CONFORMANCE(scores, take_and_scatter, 18)
{
    const extent size = draw_extent(current.work / 4);
    const bool scatters = current.number % 2;
    const int64_t all = size.rows + 1 + draw_below(20);
    const operand *list = draw_list(size.rows, all, !scatters);
    const bool integers = current.number % 3 == 2;
    const phi_type type = !integers ? draw_type() : one_in(2) ? PHI_I32 : PHI_I64;
    const operand *from =
        new_operand(INPUT, type, scatters ? size.rows : all, size.columns, ANY_STEPS);
    const operand *out = new_operand(scatters ? UPDATED : OUTPUT, integers ? type : draw_type(),
                                     scatters ? all : size.rows, size.columns, ANY_STEPS);

    ATTEMPT((scatters ? current.backend->ops->scatter : current.backend->ops->take)(
        current.backend, out->array, from->array, values_of(list)));

    const table wanted = table_of(out->before);
    const int64_t *numbers = host_values_of(list);
    for (int64_t j = 0; j < size.columns; j++)
        for (int64_t i = 0; i < size.rows; i++)
            *at(wanted, scatters ? numbers[i] : i, j) =
                exactly(cell_of(from->before, scatters ? i : numbers[i], j));
    EXPECT(out, wanted);
}

/* Quarters, so that there are ties, zeros, and rows that no class claims. */
static operand *draw_output_scores(int64_t count, int64_t outputs)
{
    operand *scores = new_operand(INPUT, PHI_F64, count, outputs, BY_COLUMNS);
    for (int64_t k = 0; k < outputs; k++)
        for (int64_t i = 0; i < count; i++)
            set_cell(scores->before, i, k, i % 4 == 3 ? -2 : round(9 * draw_uniform()) / 4);
    return scores;
}

static void expect_shares(phi_loss loss_kind, const double *given, const double *wanted)
{
    const phi_loss_shape loss = phi_loss_shape_of(loss_kind, 0);
    const operand *scores = new_operand(INPUT, PHI_F64, 1, 3, BY_COLUMNS);
    const operand *out = new_operand(OUTPUT, PHI_F64, 1, 3, BY_COLUMNS);
    for (int k = 0; k < 3; k++) set_cell(scores->before, 0, k, given[k]);

    RUN(link, &loss, PHI_OUTPUT_PROBABILITIES, NULL, scores->array, out->array);

    for (int k = 0; k < 3; k++)
        REQUIRE(fabs(cell_of(out->after, 0, k) - wanted[k]) <= 1e-15,
                "class %d of a row that starts with %g has %.17g", k, given[0],
                cell_of(out->after, 0, k));
}

/* Each chance underflows, or is subnormal, and their ratios do not. */
static void expect_far_shares(void)
{
    const double first = 1 / (1 + exp(-2)), shares[] = {first, 1 - first, 0};
    const double largest_scores[] = {-50, -360, -730, -800, -1e15};
    for (size_t i = 0; i < sizeof largest_scores / sizeof *largest_scores; i++) {
        const double f = largest_scores[i];
        expect_shares(PHI_LOSS_LOGISTIC, (double[]){f, f - 2, f - 100}, shares);
        expect_shares(PHI_LOSS_EXPONENTIAL, (double[]){f, f - 1, f - 100}, shares);
    }
    expect_shares(PHI_LOSS_SOFTMAX, (double[]){5000, 4998, -DBL_MAX}, shares);
    expect_shares(PHI_LOSS_SOFTMAX, (double[]){-5000, -5002, -1e300}, shares);
    expect_shares(PHI_LOSS_LOGISTIC, (double[]){800, -800, 900}, (double[]){0.5, 0, 0.5});
    /* A clipped link gives the same just before the last chance reaches 0, and after. */
    expect_shares(PHI_LOSS_SQUARED_HINGE, (double[]){-5, -0.999, -9}, (double[]){0, 1, 0});
    expect_shares(PHI_LOSS_SQUARED_HINGE, (double[]){-5, -1.001, -9}, (double[]){0, 1, 0});
    expect_shares(PHI_LOSS_SQUARE_MARGIN, (double[]){-2, -3, -2}, (double[]){0.5, 0, 0.5});
}

ON_EACH_BACKEND(scores, far_rows_keep_their_probabilities, expect_far_shares, 1)

static void expect_overflows_to_give_nan(void)
{
    const phi_loss_shape loss = phi_loss_shape_of(PHI_LOSS_LOGISTIC, 0);
    const double faults[] = {INFINITY, -INFINITY, NAN};
    for (int variant = 0; variant < 4; variant++) {
        const int64_t outputs = variant % 2 ? 3 : 1;
        const bool labels = variant < 2;
        const operand *scores = new_operand(INPUT, PHI_F64, 9, outputs, BY_COLUMNS);
        const operand *classes = new_vector(INPUT, 3);
        const operand *out = new_operand(OUTPUT, PHI_F64, 9, labels ? 1 : outputs, BY_COLUMNS);
        for (int64_t i = 0; i < 9; i++) set_cell(scores->before, i, i % outputs, faults[i / 3]);

        RUN(link, &loss, labels ? PHI_OUTPUT_LABELS : PHI_OUTPUT_PROBABILITIES, values_of(classes),
            scores->array, out->array);

        for (int64_t i = 0; i < 9; i++)
            REQUIRE(isnan(cell_of(out->after, i, 0)), "variant %d, row %ld", variant, i);
    }
}

ON_EACH_BACKEND(scores, overflows_give_nan, expect_overflows_to_give_nan, 1)

CONFORMANCE(scores, link, 24)
{
    const int64_t count = draw_size(current.work / 20), outputs = one_in(2) ? 1 : 2 + draw_below(4);
    const bool labels = one_in(2);
    describe(" %ld x %ld %s", count, outputs, labels ? "labels" : "probabilities");
    phi_loss_shape loss = draw_loss(PHI_LOSS_HAS_PROBABILITIES);
    loss.kink = 1;
    const operand *scores = draw_output_scores(count, outputs);
    const operand *classes = new_vector(INPUT, phi_max(outputs, 2));
    const operand *out =
        new_operand(OUTPUT, draw_type(), count, labels ? 1 : outputs, EITHER_ORDER);

    RUN(link, &loss, labels ? PHI_OUTPUT_LABELS : PHI_OUTPUT_PROBABILITIES, values_of(classes),
        scores->array, out->array);

    const table given = table_of(scores->before);
    EXPECT(out, labels ? reference_labels(host_values_of(classes), given)
                       : reference_probabilities(&loss, given));
}
