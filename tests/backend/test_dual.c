/* The operations on the dual of a kernel machine. */
#include "draw.h"
#include "reference.h"

#include <float.h>
#include <math.h>

TestSuite(dual, .timeout = CONFORMANCE_TIMEOUT);

typedef struct test_dual {
    phi_dual_problem on_backend, on_host; /* the host's is what every attempt starts from */
    operand *duals, *scores;
} test_dual;

static bool is_quadratic(const phi_loss_shape *loss)
{
    return loss->form == PHI_FORM_KINKED || loss->form == PHI_FORM_QUADRATIC;
}

static phi_row_function function_of(const phi_dual_problem *rows)
{
    return (phi_row_function){
        .loss = rows->loss, .targets = rows->targets, .positive = 1, .weights = rows->costs};
}

static test_dual draw_dual(role use, int64_t count, bool quadratic)
{
    phi_dual_problem rows = {.has_intercept = !one_in(3), .count = count};
    rows.loss = draw_loss(PHI_LOSS_IS_CONVEX);
    if (quadratic && !is_quadratic(&rows.loss)) rows.loss = phi_loss_shape_of(PHI_LOSS_HINGE, 0);
    const operand *targets = new_vector(INPUT, count), *costs = new_vector(INPUT, count);
    test_dual dual = {.on_backend = rows, .on_host = rows, .scores = new_vector(use, count)};
    for (int64_t i = 0; i < count; i++) {
        if (rows.loss.margin) set_cell(targets->before, i, 0, one_in(2) ? 1 : -1);
        set_cell(costs->before, i, 0, exp(draw_uniform()));
        set_cell(dual.scores->before, i, 0, 2 * draw_uniform());
    }
    dual.on_host.targets = host_values_of(targets);
    dual.on_host.costs = host_values_of(costs);
    const phi_row_function function = function_of(&dual.on_host);
    dual.duals = draw_duals(use, &function, count);
    dual.on_host.duals = host_values_of(dual.duals);
    dual.on_host.scores = host_values_of(dual.scores);
    dual.on_backend.targets = values_of(targets);
    dual.on_backend.costs = values_of(costs);
    dual.on_backend.duals = values_of(dual.duals);
    dual.on_backend.scores = values_of(dual.scores);
    describe(" %ld variables%s", count, rows.has_intercept ? " and an intercept" : "");
    return dual;
}

/* The dual variable on the scale of the loss's own bounds. */
static double unsigned_dual(const phi_dual_problem *rows, int64_t i)
{
    return rows->duals[i] * (rows->loss.margin ? rows->targets[i] : 1);
}

static bool reference_free(const phi_dual_problem *rows, int64_t i)
{
    const double a = unsigned_dual(rows, i);
    return a > rows->loss.low && a < rows->loss.high && (a != 0 || rows->loss.epsilon == 0);
}

/* The derivative of a r - epsilon |a| - smoothing a^2 / 2 as the row's dual moves by `direction`.
 */
static double reference_slope(const phi_dual_problem *rows, int64_t i, double direction)
{
    const phi_loss_shape *loss = &rows->loss;
    const double sign = loss->margin ? rows->targets[i] : 1, a = unsigned_dual(rows, i);
    const double r = (loss->margin ? loss->kink : rows->targets[i]) - sign * rows->scores[i];
    const double move = sign * direction;
    if (a == (move > 0 ? loss->high : loss->low)) return -INFINITY;
    return move * (r - loss->smoothing * a) - (a * move < 0 ? -loss->epsilon : loss->epsilon);
}

static double steeper_slope(const phi_dual_problem *rows, int64_t i)
{
    return fmax(reference_slope(rows, i, 1), reference_slope(rows, i, -1));
}

static bounded reference_slack(const phi_dual_problem *rows)
{
    const phi_row_function function = function_of(rows);
    return *at(reference_dual_sums(&function, rows->count, rows->scores, rows->duals), 1, 0);
}

/* Every other case has rows for several warps, however little work is asked for. */
static int64_t draw_count(void)
{
    return draw_size(current.work / 20) + (current.number % 2 ? 0 : 530);
}

CONFORMANCE(dual, survey, 16)
{
    enum { SLACK, TOTAL, SIZE, FREE, SUPPORT, VIOLATION, LARGEST, FIELDS };
    const double slope_error = 64 * DBL_EPSILON;
    const test_dual dual = draw_dual(INPUT, draw_count(), false);
    const phi_dual_problem *rows = &dual.on_host;
    const operand *slopes = one_in(2) ? new_vector(OUTPUT, rows->count) : NULL;
    const operand *survey = new_host_operand(OUTPUT, PHI_F64, FIELDS, 1, PACKED);

    RUN(dual_survey, &dual.on_backend, values_of(slopes), values_of(survey));

    const table wanted = zeros(FIELDS, 1), wanted_slopes = zeros(rows->count, 1);
    const bool quadratic = is_quadratic(&rows->loss);
    running_sum total = {0}, size = {0};
    for (int64_t i = 0; i < rows->count; i++) {
        const double slope = quadratic ? steeper_slope(rows, i) : 0;
        *at(wanted_slopes, i, 0) = (bounded){slope, slope_error};
        add_term(&total, times(exactly(rows->costs[i]), exactly(rows->duals[i])));
        add_term(&size, times(exactly(rows->costs[i]), exactly(fabs(rows->duals[i]))));
        at(wanted, FREE, 0)->value += !quadratic || reference_free(rows, i);
        at(wanted, SUPPORT, 0)->value += rows->duals[i] != 0;
        *at(wanted, VIOLATION, 0) =
            (bounded){fmaxl(at(wanted, VIOLATION, 0)->value, slope), slope_error};
        *at(wanted, LARGEST, 0) =
            exactly(fmaxl(at(wanted, LARGEST, 0)->value, fabs(rows->scores[i])));
    }
    *at(wanted, SLACK, 0) = reference_slack(rows);
    *at(wanted, TOTAL, 0) = total_of(total);
    *at(wanted, SIZE, 0) = total_of(size);
    EXPECT(survey, wanted);
    EXPECT(slopes, wanted_slopes);
}

/* Those that would move one way: how many there are and are chosen, and the extreme slopes. */
typedef struct direction_group {
    int64_t rows, chosen;
    double least_chosen, most_left;
} direction_group;

static void check_priorities(const phi_dual_problem *rows, const bool *chosen, bool hold_free,
                             int64_t size)
{
    direction_group groups[2] = {{0, 0, INFINITY, -INFINITY}, {0, 0, INFINITY, -INFINITY}};
    for (int64_t i = 0; i < rows->count; i++) {
        if (hold_free && reference_free(rows, i)) {
            REQUIRE(chosen[i] || size < rows->count, "the free row %ld is left out", i);
            continue;
        }
        direction_group *group =
            &groups[reference_slope(rows, i, 1) > reference_slope(rows, i, -1)];
        const double slope = fmin(steeper_slope(rows, i), 0); /* chance orders the positive ones */
        group->rows++;
        group->chosen += chosen[i];
        if (chosen[i]) group->least_chosen = fmin(group->least_chosen, slope);
        if (!chosen[i]) group->most_left = fmax(group->most_left, slope);
    }
    const int64_t others = groups[0].chosen + groups[1].chosen;
    const int64_t held = rows->count - groups[0].rows - groups[1].rows;
    REQUIRE(size - others == phi_min(held, size), "%ld of %ld free rows", size - others, held);
    for (int k = 0; k < 2; k++) {
        REQUIRE(groups[k].chosen >= phi_min(groups[k].rows, others / 2), "an uneven share");
        /* A key has 12 bits of a slope's fraction. */
        REQUIRE(groups[k].most_left * (1 + 0x1p-11) <= groups[k].least_chosen,
                "a slope of %g is chosen before %g", groups[k].least_chosen, groups[k].most_left);
    }
}

CONFORMANCE(dual, working_set, 24)
{
    const test_dual dual = draw_dual(INPUT, draw_count(), false);
    const phi_dual_problem *rows = &dual.on_host;
    const int64_t size = one_in(6) ? rows->count : draw_below(rows->count + 1);
    const bool hold_free = one_in(2);
    /* Equal rows have equal keys. */
    if (one_in(3))
        for (int64_t i = 0; i < rows->count; i++) rows->scores[i] = round(rows->scores[i]) + 0.25;
    const operand *list = new_operand(OUTPUT, PHI_I64, size, 1, PACKED);
    void *room = new_opaque_block(rows->count * (int64_t)sizeof(uint32_t));

    RUN(working_set, &dual.on_backend, size, hold_free, (uint64_t)current.number, room,
        values_of(list));

    const int64_t *got = list->after.values;
    bool *chosen = scratch(rows->count, sizeof *chosen);
    for (int64_t k = 0; k < size; k++) {
        REQUIRE(got[k] >= (k > 0 ? got[k - 1] + 1 : 0) && got[k] < rows->count,
                "item %ld of the list is %ld", k, got[k]);
        chosen[got[k]] = true;
    }
    if (is_quadratic(&rows->loss)) check_priorities(rows, chosen, hold_free, size);
}

/* exp(-|x - z|) on a line, with a diagonal that keeps it well conditioned. */
static operand *draw_block_kernel(int64_t count)
{
    operand *kernel = new_operand(INPUT, PHI_F64, count, count, BY_COLUMNS);
    double *x = scratch(count, sizeof *x);
    for (int64_t i = 0; i < count; i++) x[i] = (double)count * draw_uniform() / 4;
    for (int64_t j = 0; j < count; j++)
        for (int64_t i = 0; i < count; i++)
            set_cell(kernel->before, i, j, exp(-fabs(x[i] - x[j])) + (i == j));
    return kernel;
}

/* The duals stay feasible and keep their total, and the scores follow them. */
static void check_moves(const phi_dual_problem *before, const phi_dual_problem *after,
                        phi_array kernel, double shift)
{
    const double bound = 1e-11;
    long double total = 0;
    for (int64_t i = 0; i < after->count; i++) {
        const double a = unsigned_dual(after, i);
        REQUIRE(a >= after->loss.low && a <= after->loss.high, "dual %ld is %g", i, a);
        total += after->costs[i] * (after->duals[i] - before->duals[i]);
        long double score = before->scores[i] + shift;
        for (int64_t j = 0; j < after->count; j++)
            score += cell_of(kernel, i, j) * after->costs[j] * (after->duals[j] - before->duals[j]);
        REQUIRE(fabsl(score - after->scores[i]) <= bound, "score %ld is %g, not %Lg", i,
                after->scores[i], score);
    }
    REQUIRE(after->has_intercept ? fabsl(total) <= bound : shift == 0, "the total moves by %Lg",
            total);
}

CONFORMANCE(dual, pair_steps, 10)
{
    const bool brief = current.number % 2 == 0; /* one run, on enough rows for several warps */
    const int64_t count = brief ? 129 + draw_below(40) : draw_size(24);
    const test_dual dual = draw_dual(UPDATED, count, true);
    const operand *kernel = draw_block_kernel(count);
    const double start = (double)reference_slack(&dual.on_host).value;
    const phi_pair_goal goal = {dual.on_host.loss, 1e-9 * start, brief ? 1 : 20};
    double *room = new_opaque_block(PHI_PAIR_VECTORS * count * (int64_t)sizeof(double));
    const operand *words =
        new_host_operand(OUTPUT, PHI_I64, sizeof(phi_pair_result) / sizeof(int64_t), 1, PACKED);

    RUN(pair_steps, &dual.on_backend, kernel->array, &goal, room, values_of(words));

    const phi_pair_result *result = words->after.values;
    phi_dual_problem after = dual.on_host;
    after.duals = dual.duals->after.values;
    after.scores = dual.scores->after.values;
    check_moves(&dual.on_host, &after, kernel->before, result->shift);
    const bounded slack = reference_slack(&after);
    REQUIRE(fabsl(result->slack - slack.value) <= slack.error, "the slack is %Lg, not %g",
            slack.value, result->slack);
    REQUIRE(result->steps <= goal.runs * PHI_PAIR_RUN &&
                (result->stuck || result->steps % PHI_PAIR_RUN == 0),
            "%ld steps", result->steps);
    REQUIRE(result->slack <= (brief ? start / 2 : goal.slack + slack.error),
            "a slack of %g is left of %g", result->slack, start);
}
