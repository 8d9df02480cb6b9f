/* The candidates that a fit scored, as text and as JSON. */
#include "curve.h"

#include "common.h"
#include "score.h"
#include "table.h"
#include "text.h"

#include <math.h>

/* About a screen. A longer search is thinned in the table; JSON has all of it. */
enum { MOST_GRID_ROWS = 50, MOST_L1_ROWS = 25 };

static phi_evaluation held_out_figures(const phi_curve_point *point)
{
    return (phi_evaluation){.risk = point->risk,
                            .error = point->error,
                            .rmse = NAN,
                            .auc = point->auc,
                            .log_loss = point->log_loss,
                            .balanced_error = point->balanced_error,
                            .r2 = point->r2};
}

/* Targets that were scored separately are averaged. */
static phi_curve_point mean_choice(const cli_summary *summary)
{
    const double outputs = (double)summary->info.outputs;
    if (cli_curve_is_shared(summary)) return cli_candidates_of(summary, 0).chosen;
    phi_curve_point mean = {
        .standard_error = NAN, .error = NAN, .auc = NAN, .log_loss = NAN, .balanced_error = NAN};
    for (int64_t k = 0; k < summary->info.outputs; k++) {
        const phi_curve_point chosen = cli_candidates_of(summary, k).chosen;
        mean.loo += chosen.loo / outputs;
        mean.gcv += chosen.gcv / outputs;
        mean.risk += chosen.risk / outputs;
        mean.r2 += chosen.r2 / outputs;
    }
    return mean;
}

/* The best constant's figures, with the risk of several targets as their mean, like the score's. */
static phi_evaluation constant_figures(const cli_summary *summary)
{
    phi_evaluation figures = *summary->baseline;
    if (summary->info.class_count == 0) figures.risk /= (double)summary->info.outputs;
    figures.rmse = NAN;
    return figures;
}

/* ---- Text ------------------------------------------------------------------------------------ */

static double score_by(phi_criterion criterion, const phi_evaluation *figures)
{
    switch (criterion) {
    case PHI_CRITERION_LIKELIHOOD: return NAN;
    case PHI_CRITERION_ERROR: return figures->error;
    case PHI_CRITERION_BALANCED_ERROR: return figures->balanced_error;
    case PHI_CRITERION_AUC: return 1 - figures->auc;
    case PHI_CRITERION_LOG_LOSS: return figures->log_loss;
    case PHI_CRITERION_R2: return 1 - figures->r2;
    default: return figures->risk;
    }
}

void cli_print_choice(const cli_summary *summary)
{
    const phi_model_info *info = &summary->info;
    if (info->curve_length == 0) return;
    const char *text = cli_format("%s %s", cli_criterion_text(info->criterion),
                                  cli_score_text(info->criterion, summary->whole.score));
    if (!cli_curve_is_shared(summary)) text = cli_format("%s on average", text);
    if (summary->class_weighted) text = cli_format("%s with class weights", text);
    if (info->curve_length > 1)
        text = cli_format("%s, the best of %s", text, cli_counted(info->curve_length, "candidate"));
    if (summary->baseline) {
        const phi_evaluation constant = constant_figures(summary);
        const double score = score_by(info->criterion, &constant);
        if (!isnan(score))
            text = cli_format("%s; the best constant has %s", text,
                              cli_score_text(info->criterion, score));
    }
    cli_field("score", "%s", text);
    if (info->loss == PHI_LOSS_QUANTILE) return; /* R^2 judges a model of the mean */
    const phi_curve_point chosen = mean_choice(summary);
    const phi_evaluation figures = held_out_figures(&chosen);
    cli_print_figures(&figures, summary->baseline, info->criterion);
}

/* A column for each figure that the winner has. Called with no point for the headings. */
static void add_figures(cli_table *table, const cli_summary *summary, const cli_candidates *shown,
                        const phi_curve_point *point)
{
    const phi_model_info *info = &summary->info;
    const phi_criterion criterion = info->criterion;
    const phi_curve_point *chosen = &shown->chosen, *row = point ? point : chosen;
    const bool by_l1 = shown->outer == CLI_L1, has_mu = !by_l1 || chosen->mu > 0;
    const bool share =
        criterion == PHI_CRITERION_ERROR || criterion == PHI_CRITERION_BALANCED_ERROR;
    const struct {
        bool shown;
        const char *heading, *text;
    } columns[] = {
        {shown->outer == CLI_GAMMA, "gamma", cli_format("%.3e", row->gamma)},
        {by_l1, "l1", cli_format("%.3e", row->l1)},
        {has_mu, "mu", cli_format("%.3e", row->mu)},
        {has_mu, cli_penalty_name(info), cli_format("%.3e", cli_penalty_of(info, row->mu))},
        {true, phi_criterion_name(criterion), cli_score_text(criterion, row->score)},
        {!isnan(chosen->standard_error), "+/-",
         share ? cli_percent_text(row->standard_error) : cli_digits_text(row->standard_error, 2)},
        {criterion != PHI_CRITERION_RISK && !isnan(chosen->risk), "risk",
         cli_score_text(PHI_CRITERION_RISK, row->risk)},
        {criterion != PHI_CRITERION_ERROR && !isnan(chosen->error), "error",
         cli_percent_text(row->error)},
        {criterion != PHI_CRITERION_LOO && !isnan(chosen->loo), "loo",
         cli_score_text(PHI_CRITERION_LOO, row->loo)},
        {criterion != PHI_CRITERION_GCV && !isnan(chosen->gcv), "gcv",
         cli_score_text(PHI_CRITERION_GCV, row->gcv)},
        {!isnan(chosen->degrees_of_freedom), "freedom",
         cli_format("%.2f", row->degrees_of_freedom)},
        {by_l1 || chosen->l1 > 0, "nonzero", cli_format("%.1f", row->nonzero)},
    };
    for (int i = 0; i < CLI_COUNT(columns); i++)
        if (columns[i].shown) cli_table_text(table, point ? columns[i].text : columns[i].heading);
    cli_table_text(table, point && cli_is_chosen(shown, point) ? "<- chosen" : "");
}

static void print_candidates(const cli_summary *summary, const cli_candidates *shown,
                             int64_t stride)
{
    if (shown->count < 2) return;
    cli_table table = {0};
    add_figures(&table, summary, shown, NULL);
    table.alignment = memset(cli_allocate(table.count + 1, 1), 'r', table.count);
    for (int64_t i = 0; i < shown->count; i++)
        if ((shown->count - 1 - i) % stride == 0 || cli_is_chosen(shown, &shown->points[i]))
            add_figures(&table, summary, shown, &shown->points[i]);
    cli_table_print(&table);
    if (stride > 1) cli_line("one in %s values of l1; --json lists all", cli_grouped(stride));
    cli_blank_line();
}

void cli_print_curve(const cli_summary *summary)
{
    if (summary->info.curve_length == 0) return;
    const cli_candidates all = cli_candidates_of(summary, 0), best = cli_best_across(&all);
    if (all.count > 1 && !cli_curve_is_shared(summary))
        cli_line("Candidates for %s; --json has every target's:",
                 cli_output_name(&summary->info, 0));
    if (all.outer == CLI_MU || (cli_is_grid(&all) && all.count <= MOST_GRID_ROWS))
        print_candidates(summary, &all, 1);
    else
        print_candidates(summary, &best,
                         all.outer == CLI_L1 ? 1 + (best.count - 1) / MOST_L1_ROWS : 1);
}

/* 1 or -1 if an output's winner has the largest or the least of several values, and else 0. */
static int end_of_list(const cli_summary *summary, int64_t output, cli_parameter parameter)
{
    cli_candidates all = cli_candidates_of(summary, output);
    if (parameter == CLI_MU) all = cli_along_mu(all, &all.chosen);
    const double least = cli_parameter_of(all.points, parameter);
    const double largest = cli_parameter_of(all.points + all.count - 1, parameter);
    const double chosen = cli_parameter_of(&all.chosen, parameter);
    if (least == largest || chosen == 0) return 0;
    return (chosen == largest) - (chosen == least);
}

static void remark_on_ends(const cli_arguments *arguments, const cli_summary *summary,
                           cli_parameter parameter)
{
    static const struct {
        const char *winner, *better;
    } words[][2] = {[CLI_MU] = {{"weakest penalty", "weaker"}, {"strongest penalty", "stronger"}},
                    [CLI_L1] = {{"smallest l1", "smaller"}, {"largest l1", "larger"}},
                    [CLI_GAMMA] = {{"smallest gamma", "smaller"}, {"largest gamma", "larger"}}};
    const int64_t outputs = cli_curve_is_shared(summary) ? 1 : summary->info.outputs;
    for (int end = -1; end <= 1; end += 2) {
        int64_t count = 0;
        for (int64_t output = 0; output < outputs; output++)
            count += end_of_list(summary, output, parameter) == end;
        if (count == 0) continue;
        cli_remark(arguments,
                   "the %s of the list won%s, so a %s one may be better; auto searches them all",
                   words[parameter][end > 0].winner,
                   outputs > 1 ? cli_format(" for %s", cli_counted(count, "target")) : "",
                   words[parameter][end > 0].better);
    }
}

void cli_remark_on_choice(const cli_arguments *arguments, const cli_summary *summary,
                          const phi_fit_options *options)
{
    const phi_model_info *info = &summary->info;
    const int64_t unscored = info->unscored_class_count;
    if (unscored > 0)
        cli_remark(arguments,
                   "the class '%s'%s has all its rows in one fold, so they were never held out and "
                   "the score says nothing of them",
                   cli_class_name(info, info->unscored_classes[0]),
                   unscored > 1 ? cli_format(", like %s more,", cli_grouped(unscored - 1)) : "");
    if (info->curve_length < 2) return;
    if (options->grid) remark_on_ends(arguments, summary, CLI_MU);
    if (options->l1_grid) remark_on_ends(arguments, summary, CLI_L1);
    if (options->gamma_grid) remark_on_ends(arguments, summary, CLI_GAMMA);
}

/* ---- JSON ------------------------------------------------------------------------------------ */

static void set_held_out(json_t *object, const phi_curve_point *point)
{
    const phi_evaluation figures = held_out_figures(point);
    cli_json_set_figures(object, &figures);
    cli_json_set_if_known(object, "standard_error", point->standard_error);
}

void cli_json_set_curve(json_t *object, const cli_summary *summary, int64_t output)
{
    if (summary->info.curve_length == 0) return;
    const cli_candidates all = cli_candidates_of(summary, output);
    json_t *list = cli_json_add_list(object, "curve");
    for (const phi_curve_point *point = all.points; point < all.points + all.count; point++) {
        json_t *entry = cli_json_append_object(list);
        cli_json_set_number(entry, "mu", point->mu);
        if (all.outer == CLI_GAMMA) cli_json_set_number(entry, "gamma", point->gamma);
        if (all.outer == CLI_L1 || point->l1 > 0) {
            cli_json_set_number(entry, "l1", point->l1);
            cli_json_set_number(entry, "nonzero", point->nonzero);
        }
        cli_json_set_number(entry, "score", point->score);
        set_held_out(entry, point);
        cli_json_set_if_known(entry, "loo", point->loo);
        cli_json_set_if_known(entry, "gcv", point->gcv);
        cli_json_set_if_known(entry, "degrees_of_freedom", point->degrees_of_freedom);
        cli_json_set_if_known(entry, "log_likelihood", point->log_likelihood);
    }
}

void cli_json_set_choice(json_t *object, const cli_summary *summary, int64_t output)
{
    if (summary->info.curve_length == 0) return;
    const phi_curve_point chosen = output == PHI_EACH_OUTPUT
                                       ? mean_choice(summary)
                                       : cli_candidates_of(summary, output).chosen;
    cli_json_set_if_known(object, "loo", chosen.loo);
    cli_json_set_if_known(object, "gcv", chosen.gcv);
    if (isnan(chosen.risk)) return;
    json_t *cv = cli_json_add_object(object, "cv");
    set_held_out(cv, &chosen);
    if (output != PHI_EACH_OUTPUT || !summary->baseline) return;
    const phi_evaluation constant = constant_figures(summary);
    cli_json_set_figures(cli_json_add_object(cv, "baseline"), &constant);
}
