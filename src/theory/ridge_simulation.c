/* The excess risk of ridge by Monte Carlo. Each draw of the noise is one target of a fit with
 * many. */
#include "theory/ridge_risk.h"

#include "core/random.h"
#include "theory/linear_scores.h"

enum { VALUES_AT_ONCE = 1 << 22, NOISE_STREAM = 0x51d0000 };

typedef struct simulation {
    const phi_ridge_risk *risk;
    const double *mu;
    int64_t count;
    double *signal;
    phi_buffer targets, fitted; /* a column for each draw at hand */
    int64_t done;               /* draws before those */
    double *means, *squares;    /* Welford's sums, for each mu */
} simulation;

static void draw_targets(const simulation *run, uint64_t seed)
{
    double *target = run->targets.values;
    for (int64_t k = 0; k < run->targets.columns; k++) {
        phi_random random = phi_random_of(seed, NOISE_STREAM + (uint64_t)(run->done + k));
        for (int64_t i = 0; i < run->targets.rows; i++)
            *target++ = run->signal[i] + run->risk->options.noise * phi_random_normal(&random);
    }
}

static void accumulate(const simulation *run, int64_t place)
{
    const double *fitted = run->fitted.values;
    for (int64_t k = 0; k < run->fitted.columns; k++) {
        double excess = 0;
        for (int64_t i = 0; i < run->fitted.rows; i++, fitted++)
            excess += (*fitted - run->signal[i]) * (*fitted - run->signal[i]);
        excess /= (double)run->fitted.rows;
        const double deviation = excess - run->means[place];
        run->means[place] += deviation / (double)(run->done + k + 1);
        run->squares[place] += deviation * (excess - run->means[place]);
    }
}

static phi_status fit_draws(const simulation *run, phi_data *data, int64_t place)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.intercept = run->risk->options.intercept;
    options.penalty_kind = PHI_PENALTY_MU;
    options.penalty = run->mu[place];
    /* Fitted values converge like its square root, and must not depend on the method that fits. */
    options.tolerance = 1e-24;
    phi_model *model = NULL;
    phi_status status = phi_fit(data, &options, &model);
    if (model)
        status =
            phi_predict(run->risk->context, model, &run->risk->x, PHI_OUTPUT_SCORES, &run->fitted);
    phi_model_free(model);
    if (status == PHI_OK) accumulate(run, place);
    return status;
}

static phi_status fit_along_mu(const simulation *run)
{
    phi_matrix y = phi_dense_f64(run->targets.values, run->targets.rows, run->targets.columns);
    y.layout = PHI_COLUMN_MAJOR;
    phi_data *data = NULL;
    phi_status status = phi_data_create(run->risk->context, &run->risk->x, &y, NULL, &data);
    for (int64_t place = 0; status == PHI_OK && place < run->count; place++)
        status = fit_draws(run, data, place);
    phi_data_free(data);
    return status;
}

static phi_status new_columns(phi_arena *arena, int64_t rows, int64_t columns, phi_buffer *buffer)
{
    double *values = NULL;
    PHI_TRY(PHI_ARENA_NEW(arena, rows * columns, &values));
    *buffer = phi_buffer_f64(values, rows, columns);
    buffer->layout = PHI_COLUMN_MAJOR;
    return PHI_OK;
}

static phi_status simulate(simulation *run, int64_t draws, uint64_t seed, phi_arena *arena)
{
    const phi_ridge_risk *risk = run->risk;
    const int64_t rows = risk->x.rows;
    const int64_t at_once = phi_min(draws, 1 + VALUES_AT_ONCE / (rows + risk->x.columns));
    phi_buffer signal;
    PHI_TRY(new_columns(arena, rows, 1, &signal));
    PHI_TRY(new_columns(arena, rows, at_once, &run->targets));
    PHI_TRY(new_columns(arena, rows, at_once, &run->fitted));
    PHI_TRY(phi_linear_scores(risk->context, &risk->x, risk->truth, &signal));
    run->signal = signal.values;
    for (; run->done < draws; run->done += at_once) {
        run->targets.columns = run->fitted.columns = phi_min(at_once, draws - run->done);
        draw_targets(run, seed);
        PHI_TRY(fit_along_mu(run));
    }
    return PHI_OK;
}

phi_status phi_ridge_risk_simulate(const phi_ridge_risk *risk, const double *mu, int64_t count,
                                   int64_t draws, uint64_t seed, double *excess,
                                   double *standard_error)
{
    PHI_REQUIRE(risk);
    PHI_REQUIRE(mu);
    PHI_REQUIRE(excess);
    PHI_REQUIRE(standard_error);
    if (count < 1 || draws < 2)
        return phi_fail(PHI_ERROR_ARGUMENT, "a simulation needs at least one mu and two draws");
    for (int64_t i = 0; i < count; i++) excess[i] = standard_error[i] = 0;
    simulation run = {
        .risk = risk, .mu = mu, .count = count, .means = excess, .squares = standard_error};
    phi_arena arena = {0};
    const phi_status status = simulate(&run, draws, seed, &arena);
    phi_arena_rewind(&arena, NULL);
    for (int64_t i = 0; i < count; i++)
        standard_error[i] = sqrt(standard_error[i] / (double)draws / (double)(draws - 1));
    return status;
}
