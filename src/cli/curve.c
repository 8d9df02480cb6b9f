#include "curve.h"

#include "common.h"
#include "plot.h"
#include "table.h"
#include "text.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_OUTPUTS_DRAWN = 8 };

/* One output's candidates, by gamma and then by mu. */
typedef struct curve {
    phi_curve_point *points;
    int64_t count;
    phi_curve_point chosen;
} curve;

static bool same(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

static int compare_points(const void *first, const void *second)
{
    const phi_curve_point *a = first, *b = second;
    if (!same(a->gamma, b->gamma)) return a->gamma > b->gamma ? 1 : -1;
    return (a->mu > b->mu) - (a->mu < b->mu);
}

static phi_curve_point point_at(const cli_summary *summary, int64_t output, int64_t index)
{
    phi_curve_point point = PHI_CURVE_POINT_INIT;
    phi_model_curve(summary->model, output, index, &point);
    return point;
}

static phi_curve_point chosen_point(const cli_summary *summary, int64_t output)
{
    const double mu = summary->reports[output].mu;
    phi_curve_point chosen = point_at(summary, output, 0);
    for (int64_t i = 1; i < summary->info.curve_length; i++) {
        const phi_curve_point point = point_at(summary, output, i);
        if (point.mu == mu && (chosen.mu != mu || point.gamma == summary->info.gamma))
            chosen = point;
    }
    return chosen;
}

static curve curve_of(const cli_summary *summary, int64_t output)
{
    curve found = {.count = summary->info.curve_length, .chosen = chosen_point(summary, output)};
    found.points = cli_allocate(found.count, sizeof *found.points);
    for (int64_t i = 0; i < found.count; i++) found.points[i] = point_at(summary, output, i);
    qsort(found.points, found.count, sizeof *found.points, compare_points);
    return found;
}

static bool varies_gamma(const curve *all)
{
    return !same(all->points[0].gamma, all->points[all->count - 1].gamma);
}

/* The best candidate at each gamma. */
static curve across_gammas(const curve *all)
{
    curve best = {.points = cli_allocate(all->count, sizeof *best.points), .chosen = all->chosen};
    for (const phi_curve_point *point = all->points; point < all->points + all->count; point++) {
        if (best.count == 0 || point->gamma != best.points[best.count - 1].gamma)
            best.points[best.count++] = *point;
        phi_curve_point *kept = &best.points[best.count - 1];
        const bool wins = compare_points(point, &all->chosen) == 0;
        if (wins || point->score < kept->score || isnan(kept->score)) *kept = *point;
    }
    return best;
}

/* The candidates at the chosen gamma. */
static curve along_mu(curve all)
{
    while (!same(all.points[all.count - 1].gamma, all.chosen.gamma)) all.count--;
    for (; !same(all.points->gamma, all.chosen.gamma); all.count--) all.points++;
    return all;
}

bool cli_curve_is_shared(const cli_summary *summary)
{
    for (int64_t k = 1; k < summary->info.outputs; k++)
        for (int64_t i = 0; i < summary->info.curve_length; i++)
            if (!same(point_at(summary, k, i).score, point_at(summary, 0, i).score)) return false;
    return true;
}

static const char *criterion_text(phi_criterion criterion)
{
    switch (criterion) {
    case PHI_CRITERION_LOO: return "leave-one-out mean squared error";
    case PHI_CRITERION_GCV: return "generalised cross-validation";
    case PHI_CRITERION_LIKELIHOOD: return "minus the log marginal likelihood";
    case PHI_CRITERION_ERROR: return "held-out error";
    default: return "held-out risk";
    }
}

/* ---- Text ------------------------------------------------------------------------------------ */

static const char *score_text(phi_criterion criterion, double score)
{
    if (criterion == PHI_CRITERION_ERROR) return cli_percent_text(score);
    return isnan(score) ? "-" : cli_format("%#.6g", score);
}

void cli_print_choice(const cli_summary *summary)
{
    const phi_model_info *info = &summary->info;
    if (info->curve_length == 0) return;
    const char *text = cli_format("%s %s", criterion_text(info->criterion),
                                  score_text(info->criterion, summary->whole.score));
    if (!cli_curve_is_shared(summary)) text = cli_format("%s on average", text);
    if (info->curve_length > 1)
        text = cli_format("%s, the best of %s", text, cli_counted(info->curve_length, "candidate"));
    cli_field("score", "%s", text);
}

/* A column for each figure that the winner has. Called with no point for the headings. */
static void add_figures(cli_table *table, const cli_summary *summary, const curve *shown,
                        const phi_curve_point *point)
{
    const phi_criterion criterion = summary->info.criterion;
    const phi_curve_point *chosen = &shown->chosen, *row = point ? point : chosen;
    const double alpha = row->mu * summary->info.total_weight;
    const bool ridge = summary->info.loss == PHI_LOSS_SQUARE;
    const struct {
        bool shown;
        const char *heading, *text;
    } columns[] = {
        {varies_gamma(shown), "gamma", cli_format("%.3e", row->gamma)},
        {true, "mu", cli_format("%.3e", row->mu)},
        {true, ridge ? "alpha" : "C", cli_format("%.3e", ridge ? alpha : 1 / (2 * alpha))},
        {true, phi_criterion_name(criterion), score_text(criterion, row->score)},
        {!isnan(chosen->standard_error), "+/-",
         criterion == PHI_CRITERION_ERROR ? cli_percent_text(row->standard_error)
                                          : cli_format("%#.2g", row->standard_error)},
        {criterion == PHI_CRITERION_ERROR, "risk", score_text(PHI_CRITERION_RISK, row->risk)},
        {criterion == PHI_CRITERION_RISK && !isnan(chosen->error), "error",
         cli_percent_text(row->error)},
        {criterion != PHI_CRITERION_LOO && !isnan(chosen->loo), "loo",
         score_text(criterion, row->loo)},
        {criterion != PHI_CRITERION_GCV && !isnan(chosen->gcv), "gcv",
         score_text(criterion, row->gcv)},
        {!isnan(chosen->degrees_of_freedom), "freedom",
         cli_format("%.2f", row->degrees_of_freedom)},
    };
    for (int i = 0; i < CLI_COUNT(columns); i++)
        if (columns[i].shown) cli_table_text(table, point ? columns[i].text : columns[i].heading);
    cli_table_text(table, point && compare_points(point, chosen) == 0 ? "<- chosen" : "");
}

static void print_candidates(const cli_summary *summary, const curve *shown)
{
    if (shown->count < 2) return;
    cli_table table = {0};
    add_figures(&table, summary, shown, NULL);
    table.alignment = memset(cli_allocate(table.count + 1, 1), 'r', table.count);
    for (int64_t i = 0; i < shown->count; i++)
        add_figures(&table, summary, shown, &shown->points[i]);
    cli_table_print(&table);
    cli_blank_line();
}

void cli_print_curve(const cli_summary *summary)
{
    if (summary->info.curve_length == 0) return;
    const curve all = curve_of(summary, 0);
    if (all.count > 1 && !cli_curve_is_shared(summary))
        cli_line("Candidates for %s; --json has every target's:",
                 cli_output_name(&summary->info, 0));
    const curve shown = varies_gamma(&all) ? across_gammas(&all) : all;
    print_candidates(summary, &shown);
}

/* 1 or -1 if an output's winner is the strongest or the weakest of several penalties, and else 0.
 */
static int end_of_list(const cli_summary *summary, int64_t output)
{
    const curve all = along_mu(curve_of(summary, output));
    const double weakest = all.points[0].mu, strongest = all.points[all.count - 1].mu;
    if (weakest == strongest || all.chosen.mu == 0) return 0;
    return (all.chosen.mu == strongest) - (all.chosen.mu == weakest);
}

static void remark_on_ends(const cli_arguments *arguments, const cli_summary *summary)
{
    const int64_t outputs = cli_curve_is_shared(summary) ? 1 : summary->info.outputs;
    for (int end = -1; end <= 1; end += 2) {
        int64_t count = 0;
        for (int64_t output = 0; output < outputs; output++)
            count += end_of_list(summary, output) == end;
        if (count == 0) continue;
        cli_remark(arguments,
                   "the %s penalty of the list won%s, so a %s one may be better; auto searches "
                   "them all",
                   end > 0 ? "strongest" : "weakest",
                   outputs > 1 ? cli_format(" for %s", cli_counted(count, "target")) : "",
                   end > 0 ? "stronger" : "weaker");
    }
}

void cli_remark_on_choice(const cli_arguments *arguments, const cli_summary *summary, bool listed)
{
    const phi_model_info *info = &summary->info;
    const int64_t unscored = info->unscored_class_count;
    if (unscored > 0)
        cli_remark(arguments,
                   "the class '%s'%s has all its rows in one fold, so they were never held out and "
                   "the score says nothing of them",
                   cli_class_name(info, info->unscored_classes[0]),
                   unscored > 1 ? cli_format(", like %s more,", cli_grouped(unscored - 1)) : "");
    if (listed && info->curve_length > 1) remark_on_ends(arguments, summary);
}

/* ---- JSON ------------------------------------------------------------------------------------ */

static void set_held_out(json_t *object, const phi_curve_point *point)
{
    cli_json_set_if_known(object, "risk", point->risk);
    cli_json_set_if_known(object, "error", point->error);
    cli_json_set_if_known(object, "balanced_error", point->balanced_error);
    cli_json_set_if_known(object, "auc", point->auc);
    cli_json_set_if_known(object, "log_loss", point->log_loss);
    cli_json_set_if_known(object, "r2", point->r2);
    cli_json_set_if_known(object, "standard_error", point->standard_error);
}

void cli_json_set_curve(json_t *object, const cli_summary *summary, int64_t output)
{
    if (summary->info.curve_length == 0) return;
    const curve all = curve_of(summary, output);
    json_t *list = cli_json_add_list(object, "curve");
    for (const phi_curve_point *point = all.points; point < all.points + all.count; point++) {
        json_t *entry = cli_json_append_object(list);
        cli_json_set_number(entry, "mu", point->mu);
        if (varies_gamma(&all)) cli_json_set_number(entry, "gamma", point->gamma);
        cli_json_set_number(entry, "score", point->score);
        set_held_out(entry, point);
        cli_json_set_if_known(entry, "loo", point->loo);
        cli_json_set_if_known(entry, "gcv", point->gcv);
        cli_json_set_if_known(entry, "degrees_of_freedom", point->degrees_of_freedom);
        cli_json_set_if_known(entry, "log_likelihood", point->log_likelihood);
    }
}

static phi_curve_point mean_choice(const cli_summary *summary)
{
    const double outputs = (double)summary->info.outputs;
    phi_curve_point mean = chosen_point(summary, 0);
    if (cli_curve_is_shared(summary)) return mean;
    mean = (phi_curve_point){.standard_error = NAN, .error = NAN};
    for (int64_t k = 0; k < summary->info.outputs; k++) {
        const phi_curve_point chosen = chosen_point(summary, k);
        mean.loo += chosen.loo / outputs;
        mean.gcv += chosen.gcv / outputs;
        mean.risk += chosen.risk / outputs;
    }
    return mean;
}

void cli_json_set_choice(json_t *object, const cli_summary *summary, int64_t output)
{
    if (summary->info.curve_length == 0) return;
    const phi_curve_point chosen =
        output == PHI_EACH_OUTPUT ? mean_choice(summary) : chosen_point(summary, output);
    cli_json_set_if_known(object, "loo", chosen.loo);
    cli_json_set_if_known(object, "gcv", chosen.gcv);
    if (!isnan(chosen.risk)) set_held_out(cli_json_add_object(object, "cv"), &chosen);
}

/* ---- The figure ------------------------------------------------------------------------------ */

/* A point for each candidate, against gamma if that varies and otherwise against mu. */
static void draw_scores(cli_panel *panel, const curve *drawn, const char *name, bool alone)
{
    const bool by_gamma = varies_gamma(drawn);
    const double chosen = by_gamma ? drawn->chosen.gamma : drawn->chosen.mu;
    const int colour = (int)panel->series_count / 2;
    cli_series *scores = cli_add_series(panel, name, alone ? CLI_LINES_AND_POINTS : CLI_LINES);
    for (const phi_curve_point *at = drawn->points; at < drawn->points + drawn->count; at++)
        cli_add_point_with_bar(scores, by_gamma ? at->gamma : at->mu, at->score,
                               alone ? at->standard_error : 0);
    cli_series *winner = cli_add_series(panel, NULL, CLI_POINTS);
    cli_add_point(winner, chosen, drawn->chosen.score);
    scores->colour = winner->colour = colour;
    if (alone) cli_mark_x(panel, chosen, cli_format("chosen: %s = %.3g", panel->x.label, chosen));
}

static cli_panel *add_log_panel(cli_figure *figure, const char *x_label, const char *y_label)
{
    cli_panel *panel = cli_add_panel(figure, NULL, x_label, y_label);
    panel->x.log = true;
    return panel;
}

static void add_score_panel(cli_figure *figure, const cli_summary *summary, bool by_gamma)
{
    const phi_model_info *info = &summary->info;
    const bool shared = cli_curve_is_shared(summary);
    cli_panel *panel = add_log_panel(figure, by_gamma ? "γ" : "μ", criterion_text(info->criterion));
    for (int64_t k = 0; k < (shared ? 1 : info->outputs) && k < MOST_OUTPUTS_DRAWN; k++) {
        const curve all = curve_of(summary, k);
        const curve drawn = by_gamma ? across_gammas(&all) : along_mu(all);
        const char *name = isnan(all.chosen.standard_error) ? "score" : "score ± standard error";
        draw_scores(panel, &drawn, shared ? name : cli_output_name(info, k), shared);
    }
}

static void add_degrees_of_freedom_panel(cli_figure *figure, const curve *drawn, bool shared)
{
    cli_panel *panel = add_log_panel(figure, "μ", "degrees of freedom");
    cli_series *series = cli_add_series(panel, "degrees of freedom", CLI_LINES_AND_POINTS);
    for (int64_t i = 0; i < drawn->count; i++)
        cli_add_point(series, drawn->points[i].mu, drawn->points[i].degrees_of_freedom);
    if (shared)
        cli_mark_x(panel, drawn->chosen.mu,
                   cli_format("chosen: %.1f", drawn->chosen.degrees_of_freedom));
}

cli_status cli_plot_curve(const cli_summary *summary, const char *path)
{
    const phi_model_info *info = &summary->info;
    if (info->curve_length < 2)
        return cli_fail(CLI_FAILED, "--plot: the fit compared no candidates, so there is no curve");
    const curve all = curve_of(summary, 0), by_mu = along_mu(all);
    cli_figure figure = {
        .title = cli_format("%s, %s, %s", cli_loss_text(info->loss, info->loss_parameter),
                            info->kernel ? cli_format("%s kernel", phi_kernel_name(info->kernel))
                                         : "linear",
                            cli_counted(info->rows, "row"))};
    if (!cli_curve_is_shared(summary))
        figure.title = cli_format("%s; a dot marks the choice for each %s", figure.title,
                                  info->outputs > MOST_OUTPUTS_DRAWN
                                      ? cli_format("of the first %d targets", MOST_OUTPUTS_DRAWN)
                                      : "target");
    if (varies_gamma(&all)) add_score_panel(&figure, summary, true);
    if (by_mu.count > 1 || !varies_gamma(&all)) add_score_panel(&figure, summary, false);
    if (by_mu.count > 1 && !isnan(all.chosen.degrees_of_freedom))
        add_degrees_of_freedom_panel(&figure, &by_mu, cli_curve_is_shared(summary));
    return cli_draw(&figure, path);
}
