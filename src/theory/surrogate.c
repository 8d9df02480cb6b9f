/* One loss in a race: its mu, its optimum, and the recorded run of the library's solver. */
#include "theory/race.h"

#include <math.h>

enum { FOLDS = 3, MIN_CANDIDATES = 7, FIRST_CAPACITY = 64 };
/* An iterate is kept when the passes have grown by this factor. Smaller gives finer times and costs
 * more to evaluate; it must stay well under the factor that counts as a tie. */
static const double trace_growth = 1.07;
/* The same for iterates that each cost a fit of their own. All of them cost about five whole fits.
 */
static const double refit_growth = 1.25;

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
    phi_model_info info = PHI_MODEL_INFO_INIT;
    PHI_TRY(phi_model_describe(surrogate->optimum, &info));
    surrogate->outputs = info.outputs;
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena, info.outputs, &surrogate->risks));
    for (int64_t k = 0; k < phi_separate_risks(surrogate); k++) {
        phi_report report = PHI_REPORT_INIT;
        PHI_TRY(phi_model_report(surrogate->optimum, k, &report));
        surrogate->optimum_lower_bound += report.objective * (1 - report.gap);
    }
    phi_evaluation constant = PHI_EVALUATION_INIT;
    PHI_TRY(phi_model_baseline(surrogate->optimum, experiment->training, NULL, &constant));
    surrogate->constant_is_optimal =
        !(phi_loss_properties(options.loss) & PHI_LOSS_IS_SMOOTH) &&
        phi_is_solved(surrogate, constant.risk - surrogate->optimum_lower_bound);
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
    if (!surrogate->experiment->held_out)
        PHI_TRY(
            phi_calibration_create(loss, surrogate->fit.loss_parameter, &surrogate->calibration));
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

phi_status phi_start_recording(const phi_surrogate *surrogate, phi_arena *arena,
                               phi_recording *recording)
{
    const phi_experiment *experiment = surrogate->experiment;
    *recording = (phi_recording){.arena = arena,
                                 .width = surrogate->outputs * (experiment->training->columns + 1)};
    if (surrogate->outputs > 1)
        PHI_TRY(phi_require_memory(experiment->context,
                                   FIRST_CAPACITY * (double)recording->width * sizeof(double),
                                   "the trace of a run", "try fewer classes or columns"));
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

/* One fit, whose model is recorded last. *report is that of the output with the most passes. */
static phi_status record_fit(const phi_surrogate *surrogate, const phi_fit_options *options,
                             phi_recording *recording, double *last, phi_report *report)
{
    phi_model *model = NULL;
    phi_status status = phi_fit(surrogate->experiment->training, options, &model);
    if (recording->status != PHI_OK)
        status = phi_fail(recording->status, "cannot allocate the trace of a run");
    if (phi_has_result(status)) status = phi_iterate_of(surrogate, model, last);
    *report = PHI_REPORT_INIT;
    for (int64_t k = 0; status == PHI_OK && k < surrogate->outputs; k++) {
        phi_report own = PHI_REPORT_INIT;
        status = phi_model_report(model, k, &own);
        const bool unfinished =
            own.stop == PHI_STOP_MAX_PASSES || report->stop == PHI_STOP_MAX_PASSES;
        if (own.passes >= report->passes) *report = own;
        if (unfinished) report->stop = PHI_STOP_MAX_PASSES;
    }
    /* A fit that was cut short earlier may have spent more passes on its proof than this one. */
    while (recording->separate_fits && recording->count > 1 &&
           phi_recorded(recording, recording->count - 1)[PHI_ENTRY_PASSES] >= report->passes)
        recording->count--;
    if (status == PHI_OK) status = phi_record(recording, report->passes, last);
    phi_model_free(model);
    return status;
}

/* A fit of one output shows its iterates as it goes. A fit of several does not, so it is run again
 * and again with more passes allowed, and each of its times includes the proof of a gap. */
phi_status phi_run_solver(const phi_surrogate *surrogate, phi_recording *recording,
                          phi_solver *solver)
{
    double *last = NULL;
    PHI_TRY(PHI_ARENA_NEW(recording->arena, recording->width, &last));
    phi_fit_options options = surrogate->fit;
    phi_report report;
    recording->separate_fits = surrogate->outputs > 1;
    options.progress = recording->separate_fits ? NULL : record_progress;
    options.progress_state = recording;
    do {
        if (recording->separate_fits) {
            PHI_TRY(phi_race_stage(surrogate->experiment, "racing", &options.loss));
            options.max_passes = 1 + (int64_t)(refit_growth * (double)options.max_passes);
            recording->started = phi_seconds();
        }
        PHI_TRY(record_fit(surrogate, &options, recording, last, &report));
    } while (report.stop == PHI_STOP_MAX_PASSES);
    *solver = report.solver;
    return PHI_OK;
}
