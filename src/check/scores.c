/* Checks of the operations on cached scores, for a loss of each convex form. */
#include "check/checks.h"

enum { ROWS = 1100 };

static const phi_loss losses[] = {PHI_LOSS_HINGE, PHI_LOSS_HUBER, PHI_LOSS_LOGISTIC,
                                  PHI_LOSS_EXPONENTIAL};
enum { LOSSES = sizeof losses / sizeof *losses };

static phi_row_function draw_function(phi_trial *trial, phi_loss loss)
{
    trial->input = phi_loss_name(loss);
    return (phi_row_function){.loss = phi_loss_shape_of(loss, 1),
                              .targets = phi_trial_labels(trial, ROWS),
                              .positive = 1,
                              .weights = phi_trial_weights(trial, ROWS)};
}

static double *draw_scores(phi_trial *trial)
{
    return phi_trial_between(trial, ROWS, 1, -3, 3).values;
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
        for (int k = 0; k < 2; k++) {
            const double sums[] = {probes[k].value, probes[k].slope, probes[k].curvature};
            phi_trial_show_numbers(trial, sums, 3, phi_trial_bound(PHI_F64));
        }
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
        const double numbers[] = {sums.loss, sums.slack, sums.positive, sums.negative};
        phi_trial_show_numbers(trial, numbers, 4, phi_trial_bound(PHI_F64));
        phi_trial_show(trial, duals, phi_trial_bound(PHI_F64));
    }
}

static void check_link(phi_trial *trial)
{
    const phi_loss_shape loss = phi_loss_shape_of(PHI_LOSS_LOGISTIC, 0);
    const double *classes = phi_trial_array(trial, PHI_F64, 3, 1).values;
    for (int64_t outputs = 1; outputs <= 3; outputs += 2) {
        const phi_array scores = phi_trial_between(trial, ROWS, outputs, -9, 9);
        const phi_array labels = phi_trial_array(trial, PHI_F64, ROWS, 1);
        const phi_array probabilities = phi_trial_array(trial, PHI_F64, ROWS, outputs);
        TRIAL_RUN(trial, link, &loss, PHI_OUTPUT_LABELS, classes, scores, labels);
        TRIAL_RUN(trial, link, &loss, PHI_OUTPUT_PROBABILITIES, classes, scores, probabilities);
        phi_trial_show(trial, labels, 0);
        phi_trial_show(trial, probabilities, phi_trial_bound(PHI_F64));
    }
}

const phi_check phi_score_checks[] = {PHI_CHECK_OF(row_map),
                                      PHI_CHECK_OF(line_probe),
                                      PHI_CHECK_OF(dual_sums),
                                      PHI_CHECK_OF(link),
                                      {0}};
