/* The jobs that call theory.h. */
#include "support/job_steps.h"

#include <math.h>

enum { MOST_COLUMNS = 64, RACE_ROWS = 24 };

/* It is not convex, so its psi is an envelope. */
static double sigmoid(double margin, void *state)
{
    (void)state;
    return 1 - tanh(margin);
}

static phi_status calibrate(job_state *state)
{
    static const double scores[] = {1, -1}, eta[] = {0.2, 0.4};
    phi_custom_loss loss = PHI_CUSTOM_LOSS_INIT;
    loss.value = sigmoid;
    phi_excess excess = PHI_EXCESS_INIT;
    STEP(state, phi_calibration_create_custom(&loss, &state->calibration), state->calibration);
    STEP(state, phi_excess_risks(state->calibration, scores, eta, NULL, 2, &excess), NULL);
    job_add_figures(state, &excess.bound, 1);
    return PHI_OK;
}

phi_status job_analyse(job_state *state)
{
    static const double coefficients[MOST_COLUMNS] = {1, -1, 2}, mu[] = {0.1, 1};
    const phi_matrix *x = &state->work->x, truth = phi_dense_f64(coefficients, 1, x->columns);
    phi_ridge_risk_point point = PHI_RIDGE_RISK_POINT_INIT;
    double simulated[4];
    STEP(state, phi_ridge_risk_create(state->context, x, &truth, NULL, &state->ridge_risk),
         state->ridge_risk);
    STEP(state, phi_ridge_risk_at(state->ridge_risk, *mu, &point), NULL);
    STEP(state, phi_ridge_risk_simulate(state->ridge_risk, mu, 2, 3, 0, simulated, simulated + 2),
         NULL);
    job_add_figures(state, &point.excess, 1);
    job_add_figures(state, simulated, 4);
    return state->work->kind->flags & JOB_WIDE ? PHI_OK : calibrate(state);
}

phi_status job_race(job_state *state)
{
    const job_kind *kind = state->work->kind;
    phi_race_options options = PHI_RACE_OPTIONS_INIT;
    options.losses = &kind->loss;
    options.loss_count = 1;
    options.mu = 1;
    options.passes = 1;
    options.sweep_bytes = state->work->sweep_bytes;
    if (kind->task == JOB_RACE) {
        options.standardize = (kind->flags & JOB_STANDARDIZE) != 0;
        options.batch = state->work->x.rows / 2;
        STEP(state, phi_race_on(state->data, NULL, &options, &state->race), state->race);
    } else {
        options.rows = RACE_ROWS;
        options.columns = 2;
        options.data = kind->task == JOB_GAUSSIAN_RACE ? PHI_RACE_GAUSSIAN : PHI_RACE_CELLS;
        if (options.data == PHI_RACE_GAUSSIAN) options.evaluation_rows = RACE_ROWS;
        STEP(state, phi_race_generated(state->context, &options, &state->race), state->race);
    }
    phi_race_run run = PHI_RACE_RUN_INIT;
    STEP(state, phi_race_run_at(state->race, 0, &run), NULL);
    job_add_figures(state, &run.error_at_optimum, 1);
    return PHI_OK;
}
