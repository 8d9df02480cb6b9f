/* Operations on a block of cached scores: independent columns, and the softmax. */
#include "draw.h"
#include "reference.h"

TestSuite(score_blocks, .timeout = CONFORMANCE_TIMEOUT);

enum { PROBE_SUMS = sizeof(phi_probe) / sizeof(double) };
enum { DUAL_LOSS, DUAL_SLACK, DUAL_POSITIVE, DUAL_NEGATIVE, DUAL_SUMS };

typedef struct test_block {
    int64_t rows, columns;
    bool softmax;
    test_function function;
    operand *scores;
    table shifted; /* the scores plus the offsets, as a backend rounds them */
} test_block;

/* Some of the softmax's rows are sure of their label, some are in the thousands, and some classes
 * have no chance. */
static double draw_softmax_score(const phi_row_function *function, int64_t i, int64_t k)
{
    const bool own = function->positives[k] == function->targets[i];
    if (!own && one_in(12)) return one_in(2) ? -INFINITY : -1e300;
    return (i % 5 == 1 && own ? 40 : 0) + (i % 5 == 2 ? 3000 : 3) * draw_uniform();
}

static test_block draw_block(bool softmax, role use)
{
    const int64_t columns = phi_max(draw_size(70), 1);
    const int64_t rows = draw_size(current.work / 10 / columns);
    describe(" %ld x %ld", rows, columns);
    test_block block = {rows,
                        columns,
                        softmax,
                        softmax ? draw_softmax(rows, columns)
                                : draw_function(draw_loss(PHI_LOSS_IS_CONVEX), rows, columns),
                        new_operand(use, PHI_F64, rows, columns, BY_COLUMNS),
                        zeros(rows, columns)};
    if (!softmax) draw_own_weights(&block.function, rows, columns);
    const operand *offsets = one_in(2) ? new_vector(INPUT, columns) : NULL;
    block.function.on_backend.offsets = values_of(offsets);
    for (int64_t k = 0; k < columns; k++) {
        const phi_row_function own = for_candidate(block.function.on_host, k);
        for (int64_t i = 0; i < rows; i++) {
            const double usual =
                softmax ? draw_softmax_score(&block.function.on_host, i, k) : 3 * draw_uniform();
            const double score = weight_of(own.weights, i) > 0 ? usual : NAN;
            set_cell(block.scores->before, i, k, score);
            *at(block.shifted, i, k) =
                exactly(score + (offsets ? cell_of(offsets->before, k, 0) : 0));
        }
    }
    return block;
}

static operand *draw_like(const test_block *block, role use, phi_type type)
{
    return one_in(4) ? NULL : new_operand(use, type, block->rows, block->columns, BY_COLUMNS);
}

static const double *host_column(const operand *optional, int64_t k)
{
    return optional ? phi_column(optional->before, k).values : NULL;
}

static double *shifted_column(const test_block *block, int64_t k)
{
    double *column = scratch(block->rows, sizeof *column);
    for (int64_t i = 0; i < block->rows; i++) column[i] = (double)at(block->shifted, i, k)->value;
    return column;
}

static void put_column(table to, int64_t k, table from, int64_t column)
{
    for (int64_t i = 0; i < to.rows; i++) *at(to, i, k) = *at(from, i, column);
}

static table totals_of(const running_sum *sums, int64_t rows, int64_t columns)
{
    const table totals = zeros(rows, columns);
    for (int64_t n = 0; n < rows * columns; n++) totals.cells[n] = total_of(sums[n]);
    return totals;
}

static bounded positive_part(bounded a)
{
    return (bounded){fmaxl(a.value, 0), a.error};
}

static softmax_at_row softmax_of(const test_block *block, table scores, int64_t i)
{
    const phi_row_function *function = &block->function.on_host;
    return reference_softmax(scores, i, function->positives, function->targets[i]);
}

/* Each is rows x columns; the softmax's loss is in the first column. */
typedef struct mapped {
    table losses, duals, curvatures;
} mapped;

static mapped map_reference(const test_block *block)
{
    const mapped out = {zeros(block->rows, block->columns), zeros(block->rows, block->columns),
                        zeros(block->rows, block->columns)};
    for (int64_t i = 0; i < block->rows; i++) {
        softmax_at_row row = {0};
        for (int64_t k = 0; k < block->columns; k++) {
            const phi_row_function own = for_candidate(block->function.on_host, k);
            if (weight_of(own.weights, i) == 0) continue;
            if (block->softmax && k == 0) row = softmax_of(block, block->shifted, i);
            const loss_at_row cell =
                block->softmax ? (loss_at_row){k == 0 ? row.loss : exactly(0), *at(row.duals, 0, k),
                                               *at(row.curvatures, 0, k)}
                               : reference_loss(&own, i, *at(block->shifted, i, k));
            *at(out.losses, i, k) = cell.value;
            *at(out.duals, i, k) = cell.dual;
            *at(out.curvatures, i, k) = cell.curvature;
        }
    }
    return out;
}

static table weigh(const test_block *block, table t)
{
    return weighted_by_column(&(phi_rows){.count = block->rows}, &block->function.on_host, t);
}

CONFORMANCE(score_blocks, block_map, 40)
{
    const bool in_place = one_in(3);
    const test_block block = draw_block(one_in(2), in_place ? UPDATED : INPUT);
    const operand *duals = draw_like(&block, OUTPUT, PHI_F64);
    const operand *weighted_duals =
        in_place ? block.scores : draw_like(&block, OUTPUT, draw_type());
    const operand *curvatures = draw_like(&block, OUTPUT, draw_type());
    const operand *sums =
        one_in(3) ? NULL : new_operand(OUTPUT, PHI_F64, PHI_BLOCK_SUMS, block.columns, PACKED);

    RUN(block_map, &block.function.on_backend, block.scores->array, phi_no_array(), array_of(duals),
        array_of(weighted_duals), array_of(curvatures), array_of(sums));

    const mapped wanted = map_reference(&block);
    const table losses = weigh(&block, wanted.losses), pulls = weigh(&block, wanted.duals);
    const table bends = weigh(&block, wanted.curvatures);
    running_sum *totals = scratch(PHI_BLOCK_SUMS * block.columns, sizeof *totals);
    for (int64_t k = 0; k < block.columns; k++) {
        running_sum *own = totals + PHI_BLOCK_SUMS * k;
        for (int64_t i = 0; i < block.rows; i++) {
            add_term(own + PHI_BLOCK_LOSS, *at(losses, i, k));
            add_term(own + PHI_BLOCK_POSITIVE, positive_part(*at(pulls, i, k)));
            add_term(own + PHI_BLOCK_NEGATIVE, positive_part(negated(*at(pulls, i, k))));
            add_term(own + PHI_BLOCK_CURVATURE, *at(bends, i, k));
        }
    }
    EXPECT(duals, wanted.duals);
    EXPECT(weighted_duals, pulls);
    EXPECT(curvatures, bends);
    EXPECT(sums, totals_of(totals, PHI_BLOCK_SUMS, block.columns));
}

/* The slope is E q - q_y, and the curvature Var q. Entries of q lie within 2 of each other. */
static void probe_softmax_row(const test_block *block, int64_t i, table moved, table q,
                              running_sum *sums)
{
    const softmax_at_row row = softmax_of(block, moved, i);
    const bounded weight = exactly(weight_of(block->function.on_host.weights, i));
    long double mean = 0, variance = 0;
    double error = 0;
    for (int64_t k = 0; k < block->columns; k++) {
        const bounded chance = *at(row.chances, 0, k);
        mean += chance.value * (at(q, i, k)->value - at(q, i, row.top)->value);
        if (k != row.top) error += 4 * chance.error;
    }
    for (int64_t k = 0; k < block->columns; k++)
        variance += at(row.chances, 0, k)->value *
                    powl(at(q, i, k)->value - at(q, i, row.top)->value - mean, 2);
    const bounded lead = exactly(at(q, i, row.top)->value - at(q, i, row.label)->value);
    add_term(sums, times(weight, row.loss));
    add_term(sums + 1, times(weight, plus(lead, (bounded){mean, error})));
    add_term(sums + 2, times(weight, (bounded){variance, 4 * error}));
}

static table probe_softmax(const test_block *block, const operand *direction, double step)
{
    const table q = direction ? table_of(direction->before) : zeros(block->rows, block->columns);
    const table moved = combined(1, block->shifted, step, q);
    running_sum sums[PROBE_SUMS] = {0};
    for (int64_t n = 0; n < block->rows * block->columns; n++)
        if (moved.cells[n].value < -1e200) moved.cells[n] = exactly(-INFINITY);
    for (int64_t i = 0; i < block->rows; i++)
        if (weight_of(block->function.on_host.weights, i) > 0)
            probe_softmax_row(block, i, moved, q, sums);
    return totals_of(sums, PROBE_SUMS, 1);
}

CONFORMANCE(score_blocks, block_probe, 40)
{
    const test_block block = draw_block(one_in(2), INPUT);
    const int64_t outputs = block.softmax ? 1 : block.columns;
    const operand *direction = draw_like(&block, INPUT, PHI_F64);
    const operand *steps = new_host_operand(INPUT, PHI_F64, 1, outputs, PACKED);
    const operand *probes = new_host_operand(OUTPUT, PHI_F64, PROBE_SUMS, outputs, PACKED);

    RUN(block_probe, &block.function.on_backend, block.scores->array, array_of(direction),
        direction ? values_of(steps) : NULL, values_of(probes));

    const table wanted = block.softmax
                             ? probe_softmax(&block, direction, cell_of(steps->before, 0, 0))
                             : zeros(PROBE_SUMS, outputs);
    for (int64_t k = 0; !block.softmax && k < outputs; k++) {
        const phi_row_function own = for_candidate(block.function.on_host, k);
        put_column(wanted, k,
                   reference_line_probe(&own, block.rows, shifted_column(&block, k),
                                        host_column(direction, k), host_column(steps, k), 1),
                   0);
    }
    EXPECT(probes, wanted);
}

/* The sums are checked at the duals that the backend gave. */
CONFORMANCE(score_blocks, block_dual_sums, 24)
{
    const test_block block = draw_block(false, INPUT);
    const operand *duals = new_operand(OUTPUT, PHI_F64, block.rows, block.columns, BY_COLUMNS);
    const operand *weighted_duals = draw_like(&block, OUTPUT, PHI_F64);
    const operand *sums = new_host_operand(OUTPUT, PHI_F64, DUAL_SUMS, block.columns, PACKED);
    double *shrinks = one_in(4) ? NULL : scratch(2 * block.columns, sizeof *shrinks);
    for (int64_t n = 0; shrinks && n < 2 * block.columns; n++) shrinks[n] = fabs(draw_uniform());

    RUN(block_dual_sums, &block.function.on_backend, block.scores->array, phi_no_array(), shrinks,
        duals->array, array_of(weighted_duals), values_of(sums));

    const table wanted = map_reference(&block).duals, totals = zeros(DUAL_SUMS, block.columns);
    for (int64_t k = 0; k < block.columns; k++) {
        const phi_row_function own = for_candidate(block.function.on_host, k);
        for (int64_t i = 0; shrinks && i < block.rows; i++)
            *at(wanted, i, k) =
                times(*at(wanted, i, k), exactly(shrinks[2 * k + (at(wanted, i, k)->value <= 0)]));
        put_column(totals, k,
                   reference_dual_sums(&own, block.rows, shifted_column(&block, k),
                                       phi_column(duals->after, k).values),
                   0);
    }
    EXPECT(duals, wanted);
    EXPECT(weighted_duals, weigh(&block, wanted));
    EXPECT(sums, totals);
}

/* Q ln(Q / r), given ln r. */
static bounded divergence(bounded q, bounded log_q, bounded log_r)
{
    if (q.value <= q.error)
        return (bounded){0, q.error * (1e3 + fmin(fabs((double)log_r.value), 1e4))};
    bounded term = times(q, plus(log_q, negated(log_r)));
    term.error += 2 * q.error + rounding(8, q.value * fabsl(log_q.value));
    return term;
}

static void sum_softmax_row(const test_block *block, const phi_softmax_dual *dual, int64_t i,
                            table duals, running_sum *sums)
{
    const softmax_at_row row = softmax_of(block, block->shifted, i);
    const bounded weight = exactly(weight_of(block->function.on_host.weights, i));
    const long double own = at(block->shifted, i, row.label)->value;
    running_sum mass = {0}, slack = {0};
    for (int64_t k = 0; k < block->columns; k++) {
        if (k == row.label) continue;
        const bounded q = times(exactly(dual->shrink),
                                plus(times(exactly(1.0L - dual->mix), *at(row.chances, 0, k)),
                                     exactly(dual->shift ? dual->shift[k] : 0)));
        const long double lead = fmaxl(at(block->shifted, i, k)->value, -1e300) - own;
        *at(duals, i, k) = negated(q);
        add_term(&mass, q);
        add_term(&slack,
                 divergence(q, exactly(logl(q.value)), plus(exactly(lead), negated(row.loss))));
    }
    const bounded a = *at(duals, i, row.label) = total_of(mass);
    add_term(&slack, divergence((bounded){1 - a.value, a.error}, exactly(log1pl(-a.value)),
                                negated(row.loss)));
    add_term(sums + DUAL_LOSS, times(weight, row.loss));
    add_term(sums + DUAL_SLACK, times(weight, total_of(slack)));
    add_term(sums + DUAL_POSITIVE, times(weight, a));
    add_term(sums + DUAL_NEGATIVE, times(weight, a));
}

/* A class that some row rules out gets no share of the mix, as the slack would be infinite. */
static phi_softmax_dual draw_softmax_dual(const test_block *block)
{
    double *shift = one_in(3) ? NULL : scratch(block->columns, sizeof *shift);
    phi_softmax_dual dual = {0, shift, one_in(2) ? 1 : 0.8};
    for (int64_t k = 0; shift && k < block->columns; k++) {
        bool possible = true;
        for (int64_t i = 0; i < block->rows; i++) {
            if (k % 2 == 0 && at(block->shifted, i, k)->value < -1e200) {
                set_cell(block->scores->before, i, k, -0x1p60);
                *at(block->shifted, i, k) = exactly(-0x1p60);
            }
            possible &= !(at(block->shifted, i, k)->value < -1e200);
        }
        dual.mix += shift[k] = possible ? fabs(draw_uniform()) / (double)block->columns : 0;
    }
    return dual;
}

CONFORMANCE(score_blocks, softmax_dual_sums, 30)
{
    const bool in_place = one_in(3);
    const test_block block = draw_block(true, in_place ? UPDATED : INPUT);
    const phi_softmax_dual dual = draw_softmax_dual(&block);
    const operand *duals = in_place ? block.scores : draw_like(&block, OUTPUT, PHI_F64);
    const operand *weighted_duals = draw_like(&block, OUTPUT, PHI_F64);
    const operand *sums = new_host_operand(OUTPUT, PHI_F64, DUAL_SUMS, 1, PACKED);

    RUN(softmax_dual_sums, &block.function.on_backend, block.scores->array, &dual, array_of(duals),
        array_of(weighted_duals), values_of(sums));

    const table wanted = zeros(block.rows, block.columns);
    running_sum totals[DUAL_SUMS] = {0};
    for (int64_t i = 0; i < block.rows; i++)
        if (weight_of(block.function.on_host.weights, i) > 0)
            sum_softmax_row(&block, &dual, i, wanted, totals);
    EXPECT(duals, wanted);
    EXPECT(weighted_duals, weigh(&block, wanted));
    EXPECT(sums, totals_of(totals, DUAL_SUMS, 1));
}

/* One row of three classes, with the label first. */
static phi_dual_sums sums_at(const double *given, phi_softmax_dual dual)
{
    const operand *scores = new_operand(INPUT, PHI_F64, 1, 3, BY_COLUMNS);
    const operand *classes = new_vector(INPUT, 3);
    const phi_row_function function = {.loss = phi_loss_shape_of(PHI_LOSS_SOFTMAX, 0),
                                       .positives = values_of(classes)};
    for (int k = 0; k < 3; k++) {
        set_cell(scores->before, 0, k, given[k]);
        set_cell(classes->before, k, 0, k);
    }
    phi_dual_sums sums = {0};
    RUN(softmax_dual_sums, &function, scores->array, &dual, phi_no_array(), phi_no_array(), &sums);
    return sums;
}

static void expect_known_sums(void)
{
    const phi_softmax_dual own = {.shrink = 1}, halved = {.shrink = 0.5};
    const phi_dual_sums sure = sums_at((double[]){5000, 4900, -INFINITY}, own);
    REQUIRE(fabs(sure.loss / exp(-100) - 1) <= 1e-14 && sure.slack <= 1e-12 * sure.loss,
            "a sure row has loss %g and slack %g", sure.loss, sure.slack);
    /* Q is (2/3, 1/6, 1/6), against thirds. */
    const phi_dual_sums even = sums_at((double[]){-7, -7, -7}, halved);
    REQUIRE(fabs(even.loss - log(3)) <= 1e-15 && fabs(even.slack - log(2) / 3) <= 1e-15,
            "an even row has loss %.17g and slack %.17g", even.loss, even.slack);
    for (int k = 0; k < 3; k++) {
        double scores[3] = {1, 2, 3};
        scores[k] = NAN;
        const phi_dual_sums broken = sums_at(scores, own);
        REQUIRE(isnan(broken.loss) && isnan(broken.slack), "a NaN in class %d is lost", k);
    }
}

ON_EACH_BACKEND(score_blocks, softmax_has_known_values, expect_known_sums, 1)
