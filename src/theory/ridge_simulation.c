/* The same curve from real fits: each draw of the noise is one target of a fit with many. */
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

static void draw_targets(const simulation *trial, uint64_t seed)
{
    double *target = trial->targets.values;
    for (int64_t k = 0; k < trial->targets.columns; k++) {
        phi_random random = phi_random_of(seed, NOISE_STREAM + (uint64_t)(trial->done + k));
        for (int64_t i = 0; i < trial->targets.rows; i++)
            *target++ = trial->signal[i] + trial->risk->options.noise * phi_random_normal(&random);
    }
}

static void tally(const simulation *trial, int64_t place)
{
    const double *fitted = trial->fitted.values;
    for (int64_t k = 0; k < trial->fitted.columns; k++) {
        double excess = 0;
        for (int64_t i = 0; i < trial->fitted.rows; i++, fitted++)
            excess += (*fitted - trial->signal[i]) * (*fitted - trial->signal[i]);
        excess /= (double)trial->fitted.rows;
        const double surprise = excess - trial->means[place];
        trial->means[place] += surprise / (double)(trial->done + k + 1);
        trial->squares[place] += surprise * (excess - trial->means[place]);
    }
}

static phi_status fit_draws(const simulation *trial, phi_data *data, int64_t place)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.intercept = trial->risk->options.intercept;
    options.penalty_kind = PHI_PENALTY_MU;
    options.penalty = trial->mu[place];
    options.tolerance = 1e-10; /* fitted values converge like its square root */
    phi_model *model = NULL;
    phi_status status = phi_fit(data, &options, &model);
    if (model)
        status = phi_predict(trial->risk->context, model, &trial->risk->x, PHI_OUTPUT_SCORES,
                             &trial->fitted);
    phi_model_free(model);
    if (status == PHI_OK) tally(trial, place);
    return status;
}

static phi_status fit_along_mu(const simulation *trial)
{
    phi_matrix y =
        phi_dense_f64(trial->targets.values, trial->targets.rows, trial->targets.columns);
    y.layout = PHI_COLUMN_MAJOR;
    phi_data *data = NULL;
    phi_status status = phi_data_create(trial->risk->context, &trial->risk->x, &y, NULL, &data);
    for (int64_t place = 0; status == PHI_OK && place < trial->count; place++)
        status = fit_draws(trial, data, place);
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

static phi_status simulate(simulation *trial, int64_t draws, uint64_t seed, phi_arena *arena)
{
    const phi_ridge_risk *risk = trial->risk;
    const int64_t rows = risk->x.rows;
    const int64_t at_once = phi_min(draws, 1 + VALUES_AT_ONCE / (rows + risk->x.columns));
    phi_buffer signal;
    PHI_TRY(new_columns(arena, rows, 1, &signal));
    PHI_TRY(new_columns(arena, rows, at_once, &trial->targets));
    PHI_TRY(new_columns(arena, rows, at_once, &trial->fitted));
    PHI_TRY(phi_linear_scores(risk->context, &risk->x, risk->truth, &signal));
    trial->signal = signal.values;
    for (; trial->done < draws; trial->done += at_once) {
        trial->targets.columns = trial->fitted.columns = phi_min(at_once, draws - trial->done);
        draw_targets(trial, seed);
        PHI_TRY(fit_along_mu(trial));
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
    simulation trial = {
        .risk = risk, .mu = mu, .count = count, .means = excess, .squares = standard_error};
    phi_arena arena = {0};
    const phi_status status = simulate(&trial, draws, seed, &arena);
    phi_arena_rewind(&arena, NULL);
    for (int64_t i = 0; i < count; i++)
        standard_error[i] = sqrt(standard_error[i] / (double)draws / (double)(draws - 1));
    return status;
}
