/* Passes over rows. */
#include "core/error.h"
#include "draw.h"
#include "oracle.h"
#include "reference.h"

TestSuite(passes, .timeout = CONFORMANCE_TIMEOUT);

static test_rows draw_standardised_rows(extent size)
{
    const bool far = one_in(4);
    test_rows rows = draw_rows(size, 0, far);
    draw_standardising(&rows, far);
    return rows;
}

static void choose_arithmetic(phi_type type)
{
    use_arithmetic(type);
    describe(" in %s", type == PHI_F32 ? "f32" : "f64");
}

static int64_t draw_candidates(int64_t limit)
{
    const int64_t candidates = one_in(2) ? 1 : draw_size(phi_min(limit, current.work / 30));
    describe(" k=%ld", candidates);
    return candidates;
}

/* Scaled so that scores fall on both sides of every kink. */
static operand *draw_coefficients(phi_type type, int64_t columns, int64_t candidates)
{
    operand *coefficients = new_operand(INPUT, type, columns + 1, candidates, BY_COLUMNS);
    for (int64_t k = 0; k < candidates; k++)
        for (int64_t j = 0; j < columns; j++)
            set_cell(coefficients->before, j, k, 3 * draw_uniform() / sqrt((double)columns));
    return coefficients;
}

/* Their scores then overflow the exponential loss. */
static void enlarge_weightless_rows(test_rows *rows, const double *weights)
{
    const test_matrix *x = &rows->matrix;
    for (int64_t i = 0; i < x->on_host.rows; i++) {
        if (weight_of(weights, i) > 0) continue;
        const phi_array cells = stored_row(x, i);
        for (int64_t j = 0; j < cells.columns; j++) set_cell(cells, 0, j, 1e6 * draw_uniform());
    }
    rows->on_backend.index = NULL; /* it may hold the old cells */
}

static void expect_risk(extent size, int64_t candidates, bool softmax)
{
    test_rows rows = draw_standardised_rows(size);
    test_function function = softmax ? draw_softmax(rows.on_host.x.rows, candidates)
                                     : draw_function(draw_loss(0), rows.on_host.x.rows, candidates);
    if (one_in(3)) enlarge_weightless_rows(&rows, function.on_host.weights);
    if (candidates == 1) draw_augmentation(&function, rows.on_host.x.rows);
    if (!softmax) draw_own_weights(&function, rows.on_host.x.rows, candidates);
    const bool gradient = !one_in(5), accumulate = one_in(3);
    const operand *coefficients = draw_coefficients(draw_type(), size.columns, candidates);
    const operand *sums = new_operand(accumulate ? UPDATED : OUTPUT, PHI_F64,
                                      size.columns + PHI_EXTRA_SUMS, candidates, BY_COLUMNS);
    const operand *scores =
        one_in(2) ? new_operand(OUTPUT, PHI_F64, size.rows, candidates, BY_COLUMNS) : NULL;
    describe("%s%s%s", gradient ? " gradient" : "", accumulate ? " accumulate" : "",
             scores ? " scores" : "");

    RUN(risk, &rows.on_backend, &function.on_backend, coefficients->array, arithmetic(), gradient,
        accumulate, sums->array, array_of(scores));

    const table w = table_of(coefficients->before);
    const table wanted = reference_risk(&rows.on_host, &function.on_host, w, gradient);
    EXPECT(scores, reference_scores(&rows.on_host, w));
    EXPECT(sums, accumulate ? accumulated(table_of(sums->before), wanted, size.rows) : wanted);
}

CONFORMANCE(passes, risk, 156)
{
    choose_arithmetic(one_in(3) ? PHI_F64 : matrix_type(0));
    const int64_t candidates = draw_candidates(9);
    expect_risk(draw_extent(current.work / phi_max(candidates, 1)), candidates, false);
}

CONFORMANCE(passes, risk_of_many_columns, 60)
{
    choose_arithmetic(draw_type());
    const int64_t candidates = 2 + draw_size(phi_min(65, current.work / 30));
    describe(" k=%ld", candidates);
    expect_risk(draw_extent(current.work / (1 + candidates / 2)), candidates, !one_in(3));
}

/* The CPU takes whole blocks of short CSR rows at once. */
CONFORMANCE(passes, risk_of_many_short_rows, 24)
{
    choose_arithmetic(PHI_F64);
    expect_risk((extent){140, 1 + draw_below(70)}, 1, false);
}

CONFORMANCE(passes, risk_of_a_row_out_of_range_is_nan, 24)
{
    const extent size = {1 + draw_size(100), 1 + draw_size(40)};
    test_rows rows = draw_rows(size, 0, false);
    const int64_t limit = rows.on_host.x.rows, outside[] = {-1, limit, limit + (INT64_C(1) << 32)};
    const operand *list = draw_list(size.rows, limit, true);
    set_cell(list->before, draw_below(size.rows), 0, (double)DRAW_FROM(outside));
    rows.on_backend.list = values_of(list);
    rows.on_backend.first = 0;
    const int64_t k = one_in(2) ? 1 : 3;
    const test_function function =
        k > 1 ? draw_softmax(limit, k) : draw_function(draw_loss(0), limit, 1);
    const operand *coefficients = draw_coefficients(PHI_F64, size.columns, k);
    const operand *sums = new_operand(OUTPUT, PHI_F64, size.columns + PHI_EXTRA_SUMS, k, PACKED);
    memset(sums->before.values, 0, sums->before.rows * k * sizeof(double));

    RUN(risk, &rows.on_backend, &function.on_backend, coefficients->array, matrix_type(0), true,
        false, sums->array, phi_no_array());

    const double loss = cell_of(sums->after, size.columns + PHI_SUM_LOSS, 0);
    const double weight = cell_of(sums->after, size.columns + PHI_SUM_WEIGHT, 0);
    REQUIRE(isnan(loss) && isnan(weight), "the loss is %g and the weight %g", loss, weight);
}

/* Each row of the oracle is one call, on one row of a matrix whose only column is the score. */
static phi_status evaluate_each(const oracle_row *oracle, phi_array scores, phi_array one,
                                phi_array sums)
{
    phi_matrix x = phi_dense_f64(scores.values, scores.rows, 1);
    x.stride = 1;
    x.memory = scores.memory;
    for (int64_t i = 0; i < scores.rows; i++) {
        const phi_rows row = phi_some_rows(phi_all_rows(&x), i, 1);
        const phi_row_function function = {.loss = oracle[i].loss};
        PHI_TRY(current.backend->ops->risk(current.backend, &row, &function, one, PHI_F64, true,
                                           false, phi_column(sums, i), phi_no_array()));
    }
    return PHI_OK;
}

static void expect_oracle_values(void)
{
    oracle_row *oracle = NULL;
    const int count = read_oracle(&oracle);
    const operand *scores = new_vector(INPUT, count), *one = new_vector(INPUT, 2);
    const operand *sums = new_operand(OUTPUT, PHI_F64, 1 + PHI_EXTRA_SUMS, count, PACKED);
    for (int i = 0; i < count; i++) set_cell(scores->before, i, 0, oracle[i].score);
    set_cell(one->before, 0, 0, 1);
    set_cell(one->before, 1, 0, 0);

    ATTEMPT(evaluate_each(oracle, scores->array, one->array, sums->array));

    for (int i = 0; i < count; i++) {
        const double value = cell_of(sums->after, 1 + PHI_SUM_LOSS, i);
        const double dual = -cell_of(sums->after, 1 + PHI_SUM_INTERCEPT, i);
        REQUIRE(is_near_oracle(value, oracle[i].value) && is_near_oracle(dual, oracle[i].dual),
                "the loss is %.17g and the dual %.17g at %s", value, dual, oracle[i].text);
    }
}

ON_EACH_BACKEND(passes, risk_equals_the_oracle, expect_oracle_values, 1)

static table divided_by_weight(phi_array sums, int64_t first, int64_t count)
{
    const table means = table_of(phi_row_range(sums, first, count));
    for (int64_t k = 0; k < means.columns; k++) {
        const bounded inverse = exactly(1.0L / cell_of(sums, sums.rows - 1, k));
        for (int64_t j = 0; j < count; j++) *at(means, j, k) = times(*at(means, j, k), inverse);
    }
    return means;
}

CONFORMANCE(passes, risk_means, 12)
{
    const int64_t columns = draw_size(current.work / 10), candidates = draw_candidates(5);
    const operand *sums =
        new_operand(INPUT, PHI_F64, columns + PHI_EXTRA_SUMS, candidates, BY_COLUMNS);
    const operand *risk =
        one_in(4) ? NULL : new_operand(OUTPUT, draw_type(), 1, candidates, ANY_STEPS);
    const operand *gradient =
        one_in(4) ? NULL : new_operand(OUTPUT, draw_type(), columns + 1, candidates, ANY_STEPS);

    RUN(risk_means, sums->array, array_of(risk), array_of(gradient));

    EXPECT(risk, divided_by_weight(sums->before, columns + PHI_SUM_LOSS, 1));
    EXPECT(gradient, divided_by_weight(sums->before, 0, columns + 1));
}

CONFORMANCE(passes, scores, 48)
{
    choose_arithmetic(one_in(3) ? PHI_F32 : PHI_F64);
    const int64_t candidates = draw_candidates(70);
    const extent size = draw_extent(current.work / (1 + candidates / 4));
    const test_rows rows = draw_standardised_rows(size);
    const operand *coefficients = draw_coefficients(PHI_F64, size.columns, candidates);
    const operand *out = new_operand(OUTPUT, PHI_F64, size.rows, candidates, BY_COLUMNS);

    RUN(scores, &rows.on_backend, coefficients->array, arithmetic(), out->array);

    EXPECT(out, reference_scores(&rows.on_host, table_of(coefficients->before)));
}

CONFORMANCE(passes, adjoint, 48)
{
    choose_arithmetic(one_in(3) ? PHI_F32 : PHI_F64);
    const int64_t candidates = draw_candidates(70);
    const extent size = draw_extent(current.work / (1 + candidates / 4));
    const test_rows rows = draw_standardised_rows(size);
    const operand *factors = new_operand(INPUT, PHI_F64, size.rows, candidates, BY_COLUMNS);
    const operand *out = new_operand(UPDATED, PHI_F64, size.columns + 1, candidates, BY_COLUMNS);

    RUN(adjoint, &rows.on_backend, factors->array, arithmetic(), out->array);

    const table added = reference_adjoint(&rows.on_host, table_of(factors->before));
    EXPECT(out, accumulated(table_of(out->before), added, size.rows));
}

CONFORMANCE(passes, gram, 36)
{
    choose_arithmetic(one_in(3) ? PHI_F32 : PHI_F64);
    const int64_t columns = draw_size(phi_min(current.work / 100 + 10, 260)),
                  extras = draw_below(3);
    const int64_t order = columns + 1 + extras;
    const int64_t count = draw_size(phi_min(current.work, 10 * current.work / (order * order) + 9));
    describe(" %ld x %ld + %ld", count, columns, extras);
    const test_rows rows = draw_standardised_rows((extent){count, columns});
    const operand *weights = draw_weights(rows.on_host.x.rows);
    const operand *extra = extras ? new_operand(INPUT, PHI_F64, count, extras, BY_COLUMNS) : NULL;
    const operand *out = new_operand(UPDATED, PHI_F64, order, order, BY_COLUMNS);

    RUN(gram, &rows.on_backend, values_of(weights), array_of(extra), arithmetic(), out->array);

    const table added = reference_gram(&rows.on_host, host_values_of(weights),
                                       extra ? table_of(extra->before) : zeros(count, 0));
    expect_cells("out", out->after, accumulated(table_of(out->before), added, count),
                 LOWER_TRIANGLE);
}

CONFORMANCE(passes, gather, 24)
{
    const extent size = draw_extent(current.work);
    const phi_type type = draw_type();
    choose_arithmetic(type);
    const test_rows rows = draw_standardised_rows(size);
    const operand *out = new_operand(OUTPUT, type, size.rows, size.columns, EITHER_ORDER);

    RUN(gather, &rows.on_backend, out->array);

    EXPECT(out, reference_cells(&rows.on_host, true));
}

/* A GPU widens a float32 cell from its bits. */
static void expect_exact_widening(void)
{
    const double cells[] = {0,
                            1,
                            -0x1.fffffep127,
                            0x1p-126,
                            -0x1.fffffcp-127,
                            0x1p-149,
                            0x1.555556p-3,
                            INFINITY,
                            -INFINITY,
                            NAN};
    const int64_t count = sizeof cells / sizeof *cells;
    const operand *x = new_operand(INPUT, PHI_F32, count, 1, PACKED);
    const operand *out = new_vector(OUTPUT, count);
    for (int64_t i = 0; i < count; i++) set_cell(x->before, i, 0, cells[i]);
    const phi_matrix matrix = phi_array_matrix(x->array);
    const phi_rows rows = phi_all_rows(&matrix);

    RUN(gather, &rows, out->array);

    for (int64_t i = 0; i < count; i++) {
        const double got = cell_of(out->after, i, 0);
        REQUIRE(isnan(cells[i]) ? isnan(got) : got == cells[i], "%a became %a", cells[i], got);
    }
}

ON_EACH_BACKEND(passes, float32_cells_widen_exactly, expect_exact_widening, 1)

CONFORMANCE(passes, moments, 24)
{
    const extent size = draw_extent(current.work);
    const test_rows rows = draw_standardised_rows(size);
    const operand *weights = draw_weights(rows.on_host.x.rows);
    const operand *out = new_operand(UPDATED, PHI_F64, size.columns, PHI_MOMENTS, BY_COLUMNS);

    RUN(moments, &rows.on_backend, values_of(weights), out->array);

    const table added = reference_moments(&rows.on_host, host_values_of(weights));
    EXPECT(out, accumulated(table_of(out->before), added, size.rows));
}
