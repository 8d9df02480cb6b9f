/* The coefficients along the candidates for l1, for `fit --plot`. */
#include "curve.h"

#include "progress.h"
#include "ranks.h"

/* The objective that was chosen, with nothing left to choose or to keep. */
static phi_fit_options path_options(phi_fit_options options, const cli_summary *summary)
{
    cli_use_model_mu(summary, &options);
    options.path_walks_l1 = 1;
    options.select_l1 = options.probabilities = options.keep_duals = 0;
    options.grid = options.l1_grid = NULL;
    options.grid_count = options.l1_grid_count = options.folds = 0;
    options.fold_of_row = NULL;
    options.criterion = PHI_CRITERION_AUTO;
    return options;
}

/* Two passes over the models, so that only the terms that are used take room. */
static cli_status collect_terms(phi_model *const *models, const phi_model_info *info,
                                cli_path *path)
{
    const int64_t size = info->outputs * info->columns;
    double *row = cli_allocate(size, sizeof *row);
    bool *used = cli_allocate(size, sizeof *used);
    const phi_buffer coefficients = phi_buffer_f64(row, info->outputs, info->columns);
    for (int64_t i = 0; i < path->count; i++) {
        CLI_TRY(cli_check(phi_model_coefficients(models[i], &coefficients, NULL)));
        for (int64_t j = 0; j < size; j++) {
            if (row[j] == 0 || used[j]) continue;
            used[j] = true;
            path->places = cli_grow(path->places, path->terms, sizeof *path->places);
            path->places[path->terms++] = j;
        }
    }
    path->values = cli_allocate(path->terms * path->count, sizeof *path->values);
    for (int64_t i = 0; i < path->count; i++) {
        CLI_TRY(cli_check(phi_model_coefficients(models[i], &coefficients, NULL)));
        for (int64_t term = 0; term < path->terms; term++)
            path->values[term * path->count + i] = row[path->places[term]];
    }
    return CLI_DONE;
}

cli_status cli_fit_path(const cli_arguments *arguments, phi_data *data,
                        const phi_fit_options *options, const cli_summary *summary, cli_path *path)
{
    const cli_candidates all = cli_candidates_of(summary, 0), across = cli_best_across(&all);
    if (all.outer != CLI_L1) return CLI_DONE;
    cli_path found = {.count = across.count, .l1 = cli_allocate(across.count, sizeof(double))};
    for (int64_t i = 0; i < found.count; i++) found.l1[i] = across.points[found.count - 1 - i].l1;
    phi_model **models = cli_allocate(found.count, sizeof(phi_model *));
    phi_fit_options walking = path_options(*options, summary);
    cli_progress progress;
    cli_progress_begin(&progress, arguments, &walking);
    const phi_status outcome = phi_fit_path(data, &walking, found.l1, found.count, models);
    cli_progress_end(&progress);
    cli_status status = cli_check(outcome == PHI_NOT_CONVERGED ? PHI_OK : outcome);
    if (status == CLI_DONE) status = collect_terms(models, &summary->info, &found);
    for (int64_t i = 0; i < found.count; i++) phi_model_free(models[i]);
    if (status == CLI_DONE) *path = found;
    return cli_agree(status);
}
