/* The figure of a search: its scores, and how large the model is at each candidate. */
#include "curve.h"

#include "plot.h"
#include "text.h"

#include <math.h>
#include <stdlib.h>

/* More lines than these cannot be told apart. */
enum { MOST_OUTPUTS_DRAWN = 8, MOST_GRID_LINES = 10, MOST_PATHS_NAMED = 8, MOST_PATHS_DRAWN = 200 };
enum { MOST_POINTS_MARKED = 40 };

static const char *const symbols[] = {[CLI_MU] = "μ", [CLI_L1] = "l1", [CLI_GAMMA] = "γ"};

static cli_panel *add_log_panel(cli_figure *figure, const char *x_label, const char *y_label)
{
    cli_panel *panel = cli_add_panel(figure, NULL, x_label, y_label);
    panel->x.log = true;
    return panel;
}

static cli_style style_for(const cli_candidates *drawn)
{
    return drawn->count <= MOST_POINTS_MARKED ? CLI_LINES_AND_POINTS : CLI_LINES;
}

static void mark_choice(cli_panel *panel, double chosen)
{
    cli_mark_x(panel, chosen, cli_format("chosen: %s = %.3g", panel->x.label, chosen));
}

/* A point for each candidate, against its outer parameter. */
static void draw_scores(cli_panel *panel, phi_criterion criterion, const cli_candidates *drawn,
                        const char *name, bool alone)
{
    const double chosen = cli_parameter_of(&drawn->chosen, drawn->outer);
    const int colour = (int)panel->series_count / 2;
    cli_series *scores = cli_add_series(panel, name, alone ? style_for(drawn) : CLI_LINES);
    for (const phi_curve_point *at = drawn->points; at < drawn->points + drawn->count; at++)
        cli_add_point_with_bar(scores, cli_parameter_of(at, drawn->outer),
                               cli_quoted_score(criterion, at->score),
                               alone ? at->standard_error : 0);
    cli_series *winner = cli_add_series(panel, NULL, CLI_POINTS);
    cli_add_point(winner, chosen, cli_quoted_score(criterion, drawn->chosen.score));
    scores->colour = winner->colour = colour;
    if (alone) mark_choice(panel, chosen);
}

static void add_score_panel(cli_figure *figure, const cli_summary *summary, cli_parameter parameter)
{
    const phi_model_info *info = &summary->info;
    const bool shared = cli_curve_is_shared(summary);
    cli_panel *panel =
        add_log_panel(figure, symbols[parameter], cli_criterion_text(info->criterion));
    for (int64_t k = 0; k < (shared ? 1 : info->outputs) && k < MOST_OUTPUTS_DRAWN; k++) {
        const cli_candidates all = cli_candidates_of(summary, k);
        const cli_candidates drawn =
            parameter == CLI_MU ? cli_along_mu(all, &all.chosen) : cli_best_across(&all);
        const char *name = isnan(all.chosen.standard_error) ? "score" : "score ± standard error";
        draw_scores(panel, info->criterion, &drawn, shared ? name : cli_output_name(info, k),
                    shared);
    }
}

/* A line for each gamma or l1, against the penalty as people list it: C, or ridge's alpha. */
static void add_grid_panel(cli_figure *figure, const phi_model_info *info,
                           const cli_candidates *all)
{
    cli_panel *panel =
        add_log_panel(figure, cli_penalty_name(info), cli_criterion_text(info->criterion));
    const int64_t width = cli_along_mu(*all, all->points).count;
    cli_series *line = NULL;
    for (int64_t i = 0; i < all->count; i++) {
        const phi_curve_point *at = &all->points[i];
        if (i % width == 0)
            line = cli_add_series(
                panel,
                cli_format("%s = %.3g", symbols[all->outer], cli_parameter_of(at, all->outer)),
                CLI_LINES_AND_POINTS);
        cli_add_point(line, cli_penalty_of(info, at->mu),
                      cli_quoted_score(info->criterion, at->score));
    }
    cli_add_point(cli_add_series(panel, "chosen", CLI_RINGS), cli_penalty_of(info, all->chosen.mu),
                  cli_quoted_score(info->criterion, all->chosen.score));
}

/* Nonzero coefficients against l1, or degrees of freedom against mu. */
static void add_size_panel(cli_figure *figure, const cli_summary *summary,
                           const cli_candidates *drawn)
{
    const bool sparse = drawn->outer == CLI_L1, shared = cli_curve_is_shared(summary);
    const char *name = sparse ? "nonzero coefficients" : "degrees of freedom";
    cli_panel *panel = add_log_panel(figure, symbols[drawn->outer], name);
    cli_series *series =
        cli_add_series(panel, shared ? name : cli_output_name(&summary->info, 0), style_for(drawn));
    for (const phi_curve_point *at = drawn->points; at < drawn->points + drawn->count; at++)
        cli_add_point(series, cli_parameter_of(at, drawn->outer),
                      sparse ? at->nonzero : at->degrees_of_freedom);
    if (shared)
        cli_mark_x(panel, cli_parameter_of(&drawn->chosen, drawn->outer),
                   cli_format("chosen: %.1f",
                              sparse ? drawn->chosen.nonzero : drawn->chosen.degrees_of_freedom));
}

/* The terms that are largest at the chosen l1 get a colour and a name. The others are grey. */
static void add_path_panel(cli_figure *figure, const cli_summary *summary, const cli_path *path)
{
    const phi_model_info *info = &summary->info;
    cli_panel *panel =
        add_log_panel(figure, symbols[CLI_L1],
                      info->column_deviations ? "coefficient × deviation" : "coefficient");
    int64_t chosen = 0;
    while (chosen + 1 < path->count && path->l1[chosen] > summary->whole.l1) chosen++;
    cli_ranked *ranked = cli_allocate(path->terms, sizeof *ranked);
    for (int64_t term = 0; term < path->terms; term++)
        ranked[term] =
            (cli_ranked){term, fabs(path->values[term * path->count + chosen]) *
                                   cli_column_spread(info, path->places[term] % info->columns)};
    cli_sort_largest_first(ranked, path->terms);
    for (int64_t rank = 0; rank < path->terms && rank < MOST_PATHS_DRAWN; rank++) {
        const int64_t term = ranked[rank].place, column = path->places[term] % info->columns;
        const char *name = cli_column_name(info, column);
        if (info->outputs > 1)
            name = cli_format("%s: %s", cli_output_name(info, path->places[term] / info->columns),
                              name);
        cli_series *series = rank < MOST_PATHS_NAMED ? cli_add_series(panel, name, CLI_LINES)
                                                     : cli_add_series(panel, NULL, CLI_FAINT_LINES);
        for (int64_t i = 0; i < path->count; i++)
            cli_add_point(series, path->l1[i],
                          path->values[term * path->count + i] * cli_column_spread(info, column));
    }
    mark_choice(panel, summary->whole.l1);
}

static const char *title_of(const cli_summary *summary)
{
    const phi_model_info *info = &summary->info;
    const char *title =
        cli_format("%s, %s, %s", cli_loss_text(info->loss, info->loss_parameter),
                   info->kernel ? cli_format("%s kernel", phi_kernel_name(info->kernel)) : "linear",
                   cli_counted(info->rows, "row"));
    if (cli_curve_is_shared(summary)) return title;
    return cli_format("%s; a dot marks the choice for each %s", title,
                      info->outputs > MOST_OUTPUTS_DRAWN
                          ? cli_format("of the first %d targets", MOST_OUTPUTS_DRAWN)
                          : "target");
}

cli_status cli_plot_curve(const cli_summary *summary, const cli_path *path, const char *file)
{
    if (summary->info.curve_length < 2)
        return cli_fail(CLI_FAILED, "--plot: the fit compared no candidates, so there is no curve");
    const cli_candidates all = cli_candidates_of(summary, 0);
    const cli_candidates across = cli_best_across(&all), by_mu = cli_along_mu(all, &all.chosen);
    const bool shared = cli_curve_is_shared(summary);
    cli_figure figure = {.title = title_of(summary)};
    if (shared && cli_is_grid(&all) && across.count <= MOST_GRID_LINES) {
        add_grid_panel(&figure, &summary->info, &all);
    } else {
        if (all.outer != CLI_MU) add_score_panel(&figure, summary, all.outer);
        if (by_mu.count > 1 || all.outer == CLI_MU) add_score_panel(&figure, summary, CLI_MU);
    }
    if (path && path->terms > 0) add_path_panel(&figure, summary, path);
    if (all.outer == CLI_L1 && !isnan(all.chosen.nonzero))
        add_size_panel(&figure, summary, &across);
    if (by_mu.count > 1 && !isnan(all.chosen.degrees_of_freedom))
        add_size_panel(&figure, summary, &by_mu);
    return cli_draw(&figure, file);
}
