/* One loss in a race: its mu, its optimum, and the recorded run of the library's solver. */
#include "theory/race.h"

#include <math.h>

enum { FOLDS = 3, MIN_CANDIDATES = 7, FIRST_CAPACITY = 64 };
/* An iterate is kept when the passes have grown by this factor. Smaller gives finer times and costs
 * more to evaluate; it must stay well under the factor that counts as a tie. */
static const double trace_growth = 1.07;

typedef struct fit_watcher {
    const phi_surrogate *surrogate;
    const char *stage;
} fit_watcher;

static int pass_on_progress(const phi_progress *progress, void *state)
{
    (void)progress;
    const fit_watcher *watcher = state;
    return phi_race_stage(watcher->surrogate->experiment, watcher->stage,
                          &watcher->surrogate->fit.loss) != PHI_OK;
}

phi_status phi_untimed_fit(const phi_surrogate *surrogate, const char *stage, phi_data *data,
                           phi_fit_options options, phi_model **model)
{
    fit_watcher watcher = {surrogate, stage};
    options.progress = pass_on_progress;
    options.progress_state = &watcher;
    const phi_status status = phi_fit(data, &options, model);
    return status == PHI_NOT_CONVERGED ? PHI_OK : status;
}

/* The variances of the columns that are not constant, as the penalty sees them. */
typedef struct variances {
    double sum, least, count;
} variances;

static variances variances_of(const phi_experiment *experiment)
{
    const phi_data *data = experiment->training;
    variances found = {0, INFINITY, 0};
    for (int64_t j = 0; j < data->columns; j++) {
        if (phi_is_constant(&data->moments, j, data->type)) continue;
        const double variance =
            experiment->options.standardize ? 1 : pow(data->moments.deviations[j], 2);
        found = (variances){found.sum + variance, fmin(found.least, variance), found.count + 1};
    }
    return isnormal(found.least) && isfinite(found.sum) ? found : (variances){1, 1, 1};
}

/* Cross-validate on risk, not error: error counts differ only by chance over most of the grid, and
 * too strong a penalty loosens the bound. The geometric grid runs from a tenth of the total
 * variance down to where mu no longer affects the column of least variance. */
static phi_status choose_mu(phi_surrogate *surrogate)
{
    const phi_experiment *experiment = surrogate->experiment;
    const variances columns = variances_of(experiment);
    const double step = log(10 * (double)experiment->training->rows) / (MIN_CANDIDATES - 1);
    const double log_spread = log(columns.sum / columns.count) - log(columns.least);
    const int64_t count = MIN_CANDIDATES + (int64_t)(log_spread / step);
    double *grid = NULL;
    PHI_TRY(PHI_ARENA_NEW(&surrogate->experiment->arena, count, &grid));
    for (int64_t i = 0; i < count; i++) grid[i] = exp(log(columns.sum / 10) - (double)i * step);
    phi_fit_options options = surrogate->fit;
    options.penalty_kind = PHI_PENALTY_AUTO;
    options.criterion = PHI_CRITERION_RISK;
    options.grid = grid;
    options.grid_count = count;
    options.folds = FOLDS;
    phi_model *model = NULL;
    phi_report report = PHI_REPORT_INIT;
    phi_status status =
        phi_untimed_fit(surrogate, "choosing mu", experiment->training, options, &model);
    if (status == PHI_OK) status = phi_model_report(model, 0, &report);
    phi_model_free(model);
    surrogate->fit.penalty = report.mu;
    return status;
}

static phi_status find_optimum(phi_surrogate *surrogate)
{
    phi_experiment *experiment = surrogate->experiment;
    const int64_t d = experiment->training->columns;
    phi_fit_options options = surrogate->fit;
    options.tolerance = 1e-9;
    PHI_TRY(phi_untimed_fit(surrogate, "finding the optimum", experiment->training, options,
                            &surrogate->optimum));
    phi_report report = PHI_REPORT_INIT;
    phi_model_info info = PHI_MODEL_INFO_INIT;
    PHI_TRY(phi_model_report(surrogate->optimum, 0, &report));
    PHI_TRY(phi_model_describe(surrogate->optimum, &info));
    surrogate->optimum_lower_bound = report.objective * (1 - report.gap);
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena, d, &surrogate->scale));
    for (int64_t j = 0; j < d; j++)
        surrogate->scale[j] = info.column_scales ? info.column_scales[j] : 1;
    return PHI_OK;
}

phi_status phi_prepare_surrogate(phi_surrogate *surrogate, phi_loss loss)
{
    const phi_race_options *options = &surrogate->experiment->options;
    surrogate->fit = PHI_FIT_OPTIONS_INIT;
    surrogate->fit.loss = loss;
    if (phi_loss_properties(loss) & PHI_LOSS_HAS_PARAMETER)
        surrogate->fit.loss_parameter = options->loss_parameter;
    surrogate->fit.standardize = options->standardize;
    surrogate->fit.seed = options->seed;
    surrogate->fit.penalty_kind = PHI_PENALTY_MU;
    surrogate->fit.penalty = options->mu;
    PHI_TRY(phi_calibration_create(loss, surrogate->fit.loss_parameter, &surrogate->calibration));
    if (options->mu == PHI_DEFAULT) PHI_TRY(choose_mu(surrogate));
    return find_optimum(surrogate);
}

void phi_surrogate_free(phi_surrogate *surrogate)
{
    phi_calibration_free(surrogate->calibration);
    phi_model_free(surrogate->optimum);
}

static phi_status reserve(phi_recording *recording, int64_t capacity)
{
    const size_t entry_bytes = (size_t)(PHI_ENTRY_ITERATE + recording->width) * sizeof(double);
    double *entries = NULL;
    PHI_TRY(phi_arena_host(recording->arena, capacity, entry_bytes, (void *)&entries));
    if (recording->entries)
        memcpy(entries, recording->entries, (size_t)recording->count * entry_bytes);
    recording->entries = entries;
    recording->capacity = capacity;
    return PHI_OK;
}

phi_status phi_start_recording(const phi_experiment *experiment, phi_arena *arena,
                               phi_recording *recording)
{
    *recording = (phi_recording){.arena = arena, .width = experiment->training->columns + 1};
    PHI_TRY(reserve(recording, FIRST_CAPACITY));
    recording->count = 1;
    recording->started = phi_seconds();
    return PHI_OK;
}

bool phi_recording_due(const phi_recording *recording, double passes)
{
    return passes > trace_growth * phi_recorded(recording, recording->count - 1)[PHI_ENTRY_PASSES];
}

phi_status phi_record(phi_recording *recording, double passes, const double *iterate)
{
    const double seconds = phi_seconds() - recording->started;
    if (recording->count == recording->capacity)
        PHI_TRY(reserve(recording, 2 * recording->capacity));
    double *entry = phi_recorded(recording, recording->count++);
    entry[PHI_ENTRY_PASSES] = passes;
    entry[PHI_ENTRY_SECONDS] = seconds;
    memcpy(entry + PHI_ENTRY_ITERATE, iterate, (size_t)recording->width * sizeof *iterate);
    recording->started = phi_seconds() - seconds;
    return PHI_OK;
}

static int record_progress(const phi_progress *progress, void *state)
{
    phi_recording *recording = state;
    if (progress->coefficients && phi_recording_due(recording, progress->passes))
        recording->status = phi_record(recording, progress->passes, progress->coefficients);
    return recording->status != PHI_OK;
}

phi_status phi_run_solver(const phi_surrogate *surrogate, phi_recording *recording,
                          phi_solver *solver)
{
    double *last = NULL;
    PHI_TRY(PHI_ARENA_NEW(recording->arena, recording->width, &last));
    phi_fit_options options = surrogate->fit;
    options.progress = record_progress;
    options.progress_state = recording;
    phi_model *model = NULL;
    phi_report report = PHI_REPORT_INIT;
    phi_status status = phi_fit(surrogate->experiment->training, &options, &model);
    if (recording->status != PHI_OK)
        status = phi_fail(recording->status, "cannot allocate the trace of a run");
    if (phi_has_result(status)) status = phi_model_report(model, 0, &report);
    if (status == PHI_OK) status = phi_iterate_of(model, recording->width - 1, last);
    if (status == PHI_OK) status = phi_record(recording, report.passes, last);
    phi_model_free(model);
    *solver = report.solver;
    return status;
}
