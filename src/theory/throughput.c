/* The speed of the risk-and-gradient pass, over widths and batch sizes. */
#include "theory/race.h"

#include "core/random.h"
#include "core/views.h"

static const int64_t widths[] = {16, 128, 1024}, batches[] = {64, 1024, 16384, 262144, INT64_MAX};
enum {
    WIDTHS = sizeof widths / sizeof *widths,
    BATCHES = sizeof batches / sizeof *batches,
    WIDEST = 1024,
    ROUNDS = 5,
    SWEEP_STREAM = 0x5feed
};
static const double min_seconds = 0.004; /* of one timing */

typedef struct sweep {
    const phi_experiment *experiment;
    phi_race *race;
    phi_array values; /* one vector, which is cut into rows of each width in turn */
    double *labels;
    double coefficients[WIDEST + 1], gradient[WIDEST + 1];
    phi_data *data;
    int64_t next_row; /* batches follow each other, so that none finds its rows in a cache */
} sweep;

static phi_status time_batches(sweep *state, phi_race_timing *timing)
{
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.loss = timing->loss;
    if (phi_loss_properties(timing->loss) & PHI_LOSS_HAS_PARAMETER)
        options.loss_parameter = state->experiment->options.loss_parameter;
    options.row_count = timing->batch;
    double value, rows = 0, seconds = 0;
    const phi_matrix at = phi_dense_f64(state->coefficients, 1, timing->columns + 1);
    const phi_buffer risk = phi_buffer_f64(&value, 1, 1);
    const phi_buffer gradient = phi_buffer_f64(state->gradient, 1, timing->columns + 1);
    for (const double started = phi_seconds(); seconds < min_seconds;) {
        if (state->next_row + timing->batch > state->data->rows) state->next_row = 0;
        options.first_row = state->next_row;
        PHI_TRY(phi_risk(state->data, &options, &at, &risk, &gradient));
        state->next_row += timing->batch;
        rows += (double)timing->batch;
        seconds = phi_seconds() - started;
    }
    timing->rows_per_second = fmax(timing->rows_per_second, rows / seconds);
    timing->bytes_per_second =
        timing->rows_per_second * (double)(timing->columns * phi_type_bytes(timing->type));
    return PHI_OK;
}

/* Losses are interleaved, so that a change in the machine's load affects them all. */
static phi_status time_losses(sweep *state, int64_t batch)
{
    const phi_race_options *options = &state->experiment->options;
    phi_race_timing *timings = state->race->timings + state->race->info.timings;
    state->race->info.timings += options->loss_count;
    for (int64_t k = 0; k < options->loss_count; k++)
        timings[k] = (phi_race_timing){.size = sizeof *timings,
                                       .loss = options->losses[k],
                                       .type = state->values.type,
                                       .columns = state->data->columns,
                                       .batch = batch};
    PHI_TRY(phi_race_stage(state->experiment, "timing the pass", NULL));
    for (int round = 0; round < ROUNDS; round++)
        for (int64_t k = 0; k < options->loss_count; k++) PHI_TRY(time_batches(state, &timings[k]));
    return PHI_OK;
}

static phi_status time_width(sweep *state, int64_t width)
{
    const int64_t rows = state->values.rows / width;
    if (rows < 2) return PHI_OK;
    const phi_matrix x = phi_dense(state->values.type, state->values.values, rows, width);
    const phi_matrix y = phi_dense_f64(state->labels, rows, 1);
    PHI_TRY(phi_data_create(state->experiment->context, &x, &y, NULL, &state->data));
    phi_status status = PHI_OK;
    for (int i = 0; status == PHI_OK && (i == 0 || batches[i - 1] < rows); i++)
        status = time_losses(state, phi_min(batches[i], rows));
    phi_data_free(state->data);
    return status;
}

/* The time of a pass does not depend on the values, so they are random. */
static phi_status fill(sweep *state, int64_t bytes, phi_arena *arena)
{
    const phi_type type = state->experiment->training->type;
    const int64_t count = bytes / phi_type_bytes(type);
    void *values = NULL;
    PHI_TRY(phi_arena_host(arena, count, (size_t)phi_type_bytes(type), &values));
    PHI_TRY(PHI_ARENA_NEW(arena, count / widths[0], &state->labels));
    state->values = phi_array_of(PHI_MEMORY_HOST, type, values, count, 1);
    phi_random random = phi_random_of(state->experiment->options.seed, SWEEP_STREAM);
    for (int64_t i = 0; i < count; i++)
        phi_set_element(state->values, i, 0, phi_random_uniform(&random) - 0.5);
    for (int64_t i = 0; i < count / widths[0]; i++) state->labels[i] = i % 2 ? 1 : -1;
    for (int j = 0; j <= WIDEST; j++) state->coefficients[j] = phi_random_normal(&random) / 2;
    return PHI_OK;
}

phi_status phi_sweep_throughput(const phi_experiment *experiment, phi_race *race)
{
    const int64_t bytes = phi_min(experiment->options.sweep_bytes,
                                  phi_memory_left(&experiment->context->backend) / 2);
    race->info.sweep_bytes = bytes;
    race->info.bandwidth = NAN;
    if (bytes <= 0) return PHI_OK;
    PHI_TRY(PHI_ARENA_NEW(&race->arena, WIDTHS * BATCHES * experiment->options.loss_count,
                          &race->timings));
    PHI_TRY(phi_context_bandwidth(experiment->context, bytes, &race->info.bandwidth));
    sweep state = {.experiment = experiment, .race = race};
    phi_arena arena = {0};
    phi_status status = fill(&state, bytes, &arena);
    for (int i = 0; status == PHI_OK && i < WIDTHS; i++) status = time_width(&state, widths[i]);
    phi_arena_rewind(&arena, NULL);
    return status;
}
