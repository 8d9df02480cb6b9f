/* The optional sweep of coordinate descent. Each step depends on all before it, so rather than
 * repeat them, this checks what must hold when they are done. */
#include "draw.h"
#include "reference.h"

TestSuite(dual_sweep, .timeout = CONFORMANCE_TIMEOUT);

typedef struct sweep_case {
    test_rows rows;
    test_function function;
    const operand *order, *duals, *coefficients;
    phi_dual_sweep start, end;
} sweep_case;

static test_rows draw_whole_matrix(void)
{
    const extent size = draw_extent(current.work / 4);
    test_rows rows = {.matrix = draw_matrix(size, 0, false)};
    if (rows.matrix.on_host.layout == PHI_COLUMN_MAJOR) rows.matrix = draw_matrix(size, 2, false);
    rows.on_host = phi_all_rows(&rows.matrix.on_host);
    rows.on_backend = phi_all_rows(&rows.matrix.on_backend);
    draw_standardising(&rows, false);
    rows.on_host.shift = rows.on_backend.shift = NULL;
    return rows;
}

static sweep_case draw_sweep(void)
{
    sweep_case c = {.rows = draw_whole_matrix()};
    const int64_t count = c.rows.on_host.count;
    phi_loss_shape loss = draw_loss(PHI_LOSS_IS_CONVEX);
    if (loss.form == PHI_FORM_EXPONENTIAL) loss = phi_loss_shape_of(PHI_LOSS_HINGE, 0);
    do c.function = draw_function(loss, count, 1);
    while (!c.function.on_host.targets);

    c.order = draw_list(count, count, true);
    c.duals = draw_duals(UPDATED, &c.function.on_host, count);
    c.coefficients = new_vector(UPDATED, c.rows.on_host.x.columns + 1);
    c.start = (phi_dual_sweep){
        .rate = 1.25 + draw_uniform(),
        .intercept_weight = one_in(2) ? 0 : 0.5,
        .order = values_of(c.order),
        .visits = one_in(2) ? count : draw_below(count + 1),
        .duals = values_of(c.duals),
        .records = scratch(count, sizeof(phi_dual_row)),
        .coefficients = values_of(c.coefficients),
    };
    return c;
}

static phi_status sweep_once(sweep_case *c)
{
    c->end = c->start;
    return current.backend->ops->dual_sweeps(current.backend, &c->rows.on_backend,
                                             &c->function.on_backend, &c->end, 1);
}

static void expect_feasible_and_recorded(const sweep_case *c)
{
    const phi_row_function *function = &c->function.on_host;
    bool *visited = scratch(c->rows.on_host.count, sizeof *visited);
    for (int64_t k = 0; k < c->start.visits; k++)
        visited[(int64_t)cell_of(c->order->before, k, 0)] = true;
    for (int64_t row = 0; row < c->rows.on_host.count; row++) {
        const double dual = cell_of(c->duals->after, row, 0);
        const double a = function->loss.margin ? target_of(function, row) * dual : dual;
        const bool moved = dual != cell_of(c->duals->before, row, 0);
        const phi_dual_row record = c->start.records[row];
        REQUIRE(function->loss.low <= a && a <= function->loss.high, "row %ld has %g", row, a);
        REQUIRE(visited[row] || (!moved && record.loss == 0 && record.gain == 0),
                "row %ld was not to be visited", row);
        REQUIRE(record.gain >= 0 && record.loss >= 0, "row %ld has a negative record", row);
    }
}

/* The coefficients that the change in the duals implies. Its sum must be the imbalance. */
static table implied_coefficients(const sweep_case *c)
{
    const phi_rows *rows = &c->rows.on_host;
    const table steps = combined(c->start.rate, table_of(c->duals->after), -c->start.rate,
                                 table_of(c->duals->before));
    const table moves = reference_adjoint(rows, weighted(rows, c->function.on_host.weights, steps));
    const int64_t columns = rows->x.columns;
    expect_cells("imbalance", phi_host_array(&c->end.imbalance, 1, 1),
                 constant(1, 1, *at(moves, columns, 0)), WHOLE);
    for (int64_t j = 0; j <= columns; j++) {
        const double scale = rows->scale && j < columns ? rows->scale[j] : 1;
        *at(moves, j, 0) =
            times(*at(moves, j, 0), exactly(j < columns ? scale : c->start.intercept_weight));
    }
    return accumulated(table_of(c->coefficients->before), moves, rows->count);
}

/* Nothing moves after the last row's step, so its dual variable is that of its final score. A
 * logistic step is only an approach to that. */
static void expect_last_row_is_optimal(const sweep_case *c, table coefficients)
{
    const phi_row_function *function = &c->function.on_host;
    if (c->start.visits == 0 || function->loss.form == PHI_FORM_LOGISTIC) return;
    const int64_t row = (int64_t)cell_of(c->order->before, c->start.visits - 1, 0);
    if (weight_of(function->weights, row) == 0) return;
    const phi_rows raw = phi_some_rows(phi_all_rows(&c->rows.on_host.x), row, 1);
    const bounded score = *at(reference_scores(&raw, coefficients), 0, 0);
    expect_cells("the last dual", phi_row_range(c->duals->after, row, 1),
                 constant(1, 1, reference_loss(function, row, score).dual), WHOLE);
}

static void check_sweep(void)
{
    sweep_case c = draw_sweep();

    ATTEMPT(sweep_once(&c));

    expect_feasible_and_recorded(&c);
    const table coefficients = implied_coefficients(&c);
    EXPECT(c.coefficients, coefficients);
    expect_last_row_is_optimal(&c, coefficients);
}

ON_BACKEND(baseline, dual_sweep, keeps_its_invariants, check_sweep, 60)
