/* Checks of the operations on cached scores, for a loss of each convex form. */
#include "check/checks.h"

enum { ROWS = 1100, COLUMNS = 9 };

static const phi_loss losses[] = {PHI_LOSS_HINGE, PHI_LOSS_HUBER, PHI_LOSS_LOGISTIC,
                                  PHI_LOSS_EXPONENTIAL, PHI_LOSS_QUANTILE};
enum { LOSSES = sizeof losses / sizeof *losses };

static phi_row_function draw_function(phi_trial *trial, phi_loss loss)
{
    trial->input = phi_loss_name(loss);
    return (phi_row_function){.loss = phi_loss_shape_of(loss, 0.8),
                              .targets = phi_trial_labels(trial, ROWS),
                              .positive = 1,
                              .weights = phi_trial_weights(trial, ROWS)};
}

static double *draw_scores(phi_trial *trial)
{
    return phi_trial_between(trial, ROWS, 1, -3, 3).values;
}

static void show_probes(phi_trial *trial, const phi_probe *probes, int count)
{
    for (int k = 0; k < count; k++) {
        const double sums[] = {probes[k].value, probes[k].slope, probes[k].curvature};
        phi_trial_show_numbers(trial, sums, 3, phi_trial_bound(PHI_F64));
    }
}

static void show_dual_sums(phi_trial *trial, const phi_dual_sums *sums, int count, phi_array duals)
{
    for (int k = 0; k < count; k++) {
        const double numbers[] = {sums[k].loss, sums[k].slack, sums[k].positive, sums[k].negative};
        phi_trial_show_numbers(trial, numbers, 4, phi_trial_bound(PHI_F64));
    }
    phi_trial_show(trial, duals, phi_trial_bound(PHI_F64));
}

static void check_row_map(phi_trial *trial)
{
    for (int i = 0; i < LOSSES; i++) {
        const phi_row_function function = draw_function(trial, losses[i]);
        const double *scores = draw_scores(trial), *direction = draw_scores(trial);
        const phi_array out = phi_trial_array(trial, PHI_F64, ROWS, 3);
        TRIAL_RUN(trial, row_map, &function, ROWS, scores, direction, out.values,
                  phi_column(out, 1).values, phi_column(out, 2).values);
        phi_trial_show(trial, out, phi_trial_bound(PHI_F64));
    }
}

static void check_line_probe(phi_trial *trial)
{
    const double steps[] = {0, 0.4};
    for (int i = 0; i < LOSSES; i++) {
        const phi_row_function function = draw_function(trial, losses[i]);
        const double *scores = draw_scores(trial), *direction = draw_scores(trial);
        phi_probe probes[2] = {0};
        TRIAL_RUN(trial, line_probe, &function, ROWS, scores, direction, steps, 2, probes);
        show_probes(trial, probes, 2);
    }
}

/* The duals are those of other scores, so they are feasible and leave some slack. */
static void check_dual_sums(phi_trial *trial)
{
    for (int i = 0; i < LOSSES; i++) {
        const phi_row_function function = draw_function(trial, losses[i]);
        const phi_array duals = phi_trial_array(trial, PHI_F64, ROWS, 2);
        TRIAL_RUN(trial, row_map, &function, ROWS, draw_scores(trial), NULL, duals.values, NULL,
                  NULL);
        phi_dual_sums sums = {0};
        TRIAL_RUN(trial, dual_sums, &function, ROWS, draw_scores(trial), duals.values, 0.9, 0.8,
                  phi_column(duals, 1).values, &sums);
        show_dual_sums(trial, &sums, 1, duals);
    }
}

/* The labels are the first two classes. Independent columns have their own weights. */
static phi_row_function draw_block_function(phi_trial *trial, phi_loss loss)
{
    const double classes[COLUMNS] = {-1, 1, 2, 3, 4, 5, 6, 7, 8};
    phi_row_function function = draw_function(trial, loss);
    function.positives =
        phi_trial_place(trial, PHI_F64, phi_host_array(classes, COLUMNS, 1)).values;
    function.offsets = phi_trial_array(trial, PHI_F64, COLUMNS, 1).values;
    if (loss == PHI_LOSS_SOFTMAX) return function;
    function.weights = phi_trial_weights(trial, (int64_t)ROWS * COLUMNS);
    function.weight_step = ROWS;
    return function;
}

static phi_array draw_block(phi_trial *trial)
{
    return phi_trial_between(trial, ROWS, COLUMNS, -3, 3);
}

static const phi_loss block_losses[] = {PHI_LOSS_LOGISTIC, PHI_LOSS_SOFTMAX};

static void check_block_map(phi_trial *trial)
{
    for (int i = 0; i < 2; i++) {
        const phi_row_function function = draw_block_function(trial, block_losses[i]);
        const phi_array scores = draw_block(trial);
        const phi_array curvatures = phi_trial_array(trial, PHI_F32, ROWS, COLUMNS);
        const phi_array sums = phi_trial_array(trial, PHI_F64, PHI_BLOCK_SUMS, COLUMNS);
        TRIAL_RUN(trial, block_map, &function, scores, phi_no_array(), phi_no_array(), scores,
                  curvatures, sums);
        phi_trial_show(trial, scores, phi_trial_bound(PHI_F64));
        phi_trial_show(trial, curvatures, phi_trial_bound(PHI_F32));
        phi_trial_show(trial, sums, phi_trial_bound(PHI_F64));
    }
}

static void check_block_probe(phi_trial *trial)
{
    const double steps[COLUMNS] = {0.4, 0, 1, 0.1, 0.2, 0.3, 0.5, 0.6, 0.7};
    for (int i = 0; i < 2; i++) {
        const phi_row_function function = draw_block_function(trial, block_losses[i]);
        const phi_array scores = draw_block(trial), direction = draw_block(trial);
        phi_probe probes[COLUMNS] = {0};
        TRIAL_RUN(trial, block_probe, &function, scores, direction, steps, probes);
        show_probes(trial, probes, block_losses[i] == PHI_LOSS_SOFTMAX ? 1 : COLUMNS);
    }
}

static void check_block_dual_sums(phi_trial *trial)
{
    const phi_row_function function = draw_block_function(trial, PHI_LOSS_LOGISTIC);
    const double *shrinks = phi_trial_draw(trial, 2, COLUMNS, 0.2, 0.8).values;
    const phi_array scores = draw_block(trial), duals = draw_block(trial);
    phi_dual_sums sums[COLUMNS] = {0};
    TRIAL_RUN(trial, block_dual_sums, &function, scores, phi_no_array(), shrinks, duals,
              phi_no_array(), sums);
    show_dual_sums(trial, sums, COLUMNS, duals);
}

static void check_softmax_dual_sums(phi_trial *trial)
{
    const phi_row_function function = draw_block_function(trial, PHI_LOSS_SOFTMAX);
    const double shift[COLUMNS] = {0.125, 0, 0.25};
    const phi_softmax_dual dual = {.mix = 0.375, .shift = shift, .shrink = 0.9};
    const phi_array scores = draw_block(trial);
    phi_dual_sums sums = {0};
    TRIAL_RUN(trial, softmax_dual_sums, &function, scores, &dual, phi_no_array(), scores, &sums);
    show_dual_sums(trial, &sums, 1, scores);
}

static void check_link(phi_trial *trial)
{
    const double *classes = phi_trial_array(trial, PHI_F64, 3, 1).values;
    for (int64_t outputs = 1; outputs <= 3; outputs++) {
        const phi_loss_shape loss = phi_loss_shape_of(block_losses[outputs == 2], 0);
        const phi_array scores = phi_trial_between(trial, ROWS, outputs, -9, 9);
        const phi_array labels = phi_trial_array(trial, PHI_F64, ROWS, 1);
        const phi_array probabilities = phi_trial_array(trial, PHI_F64, ROWS, outputs);
        TRIAL_RUN(trial, link, &loss, PHI_OUTPUT_LABELS, classes, scores, labels);
        TRIAL_RUN(trial, link, &loss, PHI_OUTPUT_PROBABILITIES, classes, scores, probabilities);
        phi_trial_show(trial, labels, 0);
        phi_trial_show(trial, probabilities, phi_trial_bound(PHI_F64));
    }
}

const phi_check phi_score_checks[] = {
    PHI_CHECK_OF(row_map),           PHI_CHECK_OF(line_probe),  PHI_CHECK_OF(dual_sums),
    PHI_CHECK_OF(block_map),         PHI_CHECK_OF(block_probe), PHI_CHECK_OF(block_dual_sums),
    PHI_CHECK_OF(softmax_dual_sums), PHI_CHECK_OF(link),        {0}};
