/* A race as one figure. A loss keeps its colour in every panel. */
#include "tradeoff.h"

#include "candidates.h"
#include "plot.h"
#include "text.h"

#include <math.h>

typedef enum quantity {
    SUBOPTIMALITY,
    EXCESS_SURROGATE,
    BOUND,
    EXCESS_ERROR,
    RISK,
    SCORE
} quantity;

static const struct {
    const char *title, *label;
} quantities[] = {{"Suboptimality", "objective less its minimum"},
                  {"Excess surrogate risk", "risk less the Bayes risk"},
                  {"Bound on the excess error", "ψ⁻¹ of the excess surrogate risk"},
                  {"True excess error", "error less the Bayes error"},
                  {"Held-out risk", "mean loss"},
                  {NULL, NULL}};

static double value_of(const cli_race *race, const phi_race_point *point, quantity which)
{
    const double least = 1e-12; /* keeps an exact solution on the logarithmic axis */
    const double values[] = {point->suboptimality + least,
                             point->excess_surrogate,
                             point->bound,
                             point->excess_error,
                             point->risk,
                             cli_quoted_score(race->info.criterion, point->score)};
    return values[which];
}

/* With many losses a legend of every line would leave no room for the lines. It then names only the
 * colours, and the titles explain the styles. */
static bool is_crowded(const cli_race *race)
{
    return cli_race_losses(race) > 2;
}

static const char *legend_name(const cli_race *race, phi_loss loss, const char *detail, bool solid)
{
    if (is_crowded(race)) return solid ? phi_loss_name(loss) : NULL;
    return cli_format("%s, %s", phi_loss_name(loss), detail);
}

/* The target as a line, where it is a level of the panel's quantity. */
static void mark_target(cli_panel *panel, const cli_race *race, quantity which)
{
    const phi_race_info *info = &race->info;
    const phi_criterion criterion = info->criterion;
    if (which == BOUND || which == EXCESS_ERROR)
        cli_mark_y(panel, info->target_excess, cli_format("target: %.3g", info->target_excess));
    if (which == EXCESS_ERROR)
        cli_mark_y(panel, info->constant_error - info->bayes_error, "a constant");
    for (int64_t i = 0; which == EXCESS_SURROGATE && !is_crowded(race) && i < info->runs; i += 2)
        cli_mark_y(panel, race->runs[i].allowed_excess,
                   cli_format("target for %s: %.2g", phi_loss_name(race->runs[i].loss),
                              race->runs[i].allowed_excess));
    if (which != SCORE) return;
    cli_mark_y(panel, cli_quoted_score(criterion, info->target_error),
               cli_format("target: %s", cli_score_text(criterion, info->target_error)));
    cli_mark_y(panel, cli_quoted_score(criterion, info->constant_score),
               cli_format("a constant: %s", cli_score_text(criterion, info->constant_score)));
}

/* A ring at the iterate of each run that the table of times gives. */
static void ring_arrivals(cli_panel *panel, const cli_race *race, quantity which, bool by_seconds)
{
    const bool guarantee = which == BOUND || which == EXCESS_SURROGATE;
    cli_series *rings =
        cli_add_series(panel, guarantee ? "target guaranteed" : "target reached", CLI_RINGS);
    for (int64_t i = 0; i < race->info.runs; i++) {
        const phi_race_run *run = &race->runs[i];
        const double passes = guarantee ? run->passes_to_guarantee : run->passes_to_target;
        const double seconds = guarantee ? run->seconds_to_guarantee : run->seconds_to_target;
        const phi_race_point *point = race->traces[i], *end = point + run->points;
        while (point < end && (point->passes != passes || point->seconds != seconds)) point++;
        if (point < end)
            cli_add_point(rings, by_seconds ? seconds : passes, value_of(race, point, which));
    }
}

static void add_traces(cli_figure *figure, const cli_race *race, quantity which, bool by_seconds)
{
    const char *name = cli_race_score_name(race);
    const char *title = cli_format(
        "%s, by %s", which == SCORE ? cli_format("Held-out %s", name) : quantities[which].title,
        by_seconds ? "time" : "passes");
    cli_panel *panel = cli_add_panel(figure, title, by_seconds ? "seconds" : "passes over the rows",
                                     which == SCORE ? name : quantities[which].label);
    panel->x.log = true;
    panel->y.log = which == SUBOPTIMALITY || which == EXCESS_SURROGATE || which == BOUND;
    for (int64_t i = 0; i < race->info.runs; i++) {
        const phi_race_run *run = &race->runs[i];
        cli_series *series =
            cli_add_series(panel, legend_name(race, run->loss, run->method, !run->first_order),
                           run->first_order ? CLI_DASHES : CLI_LINES_AND_POINTS);
        series->colour = (int)(i / 2);
        for (const phi_race_point *point = race->traces[i]; point < race->traces[i] + run->points;
             point++)
            cli_add_point(series, by_seconds ? point->seconds : point->passes,
                          value_of(race, point, which));
    }
    mark_target(panel, race, which);
    ring_arrivals(panel, race, which, by_seconds);
}

static void add_throughput(cli_figure *figure, const cli_race *race)
{
    static const cli_style styles[] = {CLI_LINES, CLI_DASHES, CLI_DOTS};
    static const char *const style_names[] = {"solid", "dashed", "dotted"};
    cli_panel *panel = cli_add_panel(figure, "Risk and gradient", "rows in a batch", "GB/s");
    const int64_t losses = cli_race_losses(race);
    const char *key = "Columns:";
    double highest = race->info.bandwidth;
    for (int64_t loss = 0; loss < losses; loss++) {
        cli_series *series = NULL;
        for (int64_t i = loss, widths = 0; i < race->info.timings; i += losses) {
            const phi_race_timing *timing = &race->timings[i];
            if (!series || timing->columns != timing[-losses].columns) {
                const int64_t style = widths++ % CLI_COUNT(styles);
                const char *width = cli_counted(timing->columns, "column");
                series = cli_add_series(panel, legend_name(race, timing->loss, width, style == 0),
                                        styles[style]);
                series->colour = (int)loss;
                if (loss == 0)
                    key = cli_format("%s%s %s %s", key, style ? "," : "",
                                     cli_grouped(timing->columns), style_names[style]);
            }
            cli_add_point(series, (double)timing->batch, timing->bytes_per_second / 1e9);
            highest = fmax(highest, timing->bytes_per_second);
        }
    }
    if (is_crowded(race)) panel->title = key;
    panel->x.log = true;
    panel->y.low = 0;
    panel->y.high = 1.1 * highest / 1e9;
    cli_mark_y(panel, race->info.bandwidth / 1e9, "plain reads");
}

cli_status cli_draw_race(const cli_race *race, const char *path)
{
    const phi_race_info *info = &race->info;
    cli_figure figure = {.title =
                             cli_format("%s: %s, %s", race->data, cli_counted(info->rows, "row"),
                                        cli_counted(info->columns, "column"))};
    if (is_crowded(race))
        figure.title = cli_format("%s. First-order runs are dashed", figure.title);
    /* With throughput, the first row also holds suboptimality. The last two rows plot against
     * passes and against seconds. */
    const bool swept = info->timings > 0;
    static const quantity of_generated[] = {EXCESS_SURROGATE, BOUND, EXCESS_ERROR},
                          of_file[] = {RISK, SCORE};
    const quantity *shown = race->generated ? of_generated : of_file;
    const int count = race->generated ? CLI_COUNT(of_generated) : CLI_COUNT(of_file);
    if (swept) {
        add_throughput(&figure, race);
        add_traces(&figure, race, SUBOPTIMALITY, false);
        add_traces(&figure, race, SUBOPTIMALITY, true);
    }
    for (int by_seconds = 0; by_seconds < 2; by_seconds++) {
        if (!swept) add_traces(&figure, race, SUBOPTIMALITY, by_seconds);
        for (int i = 0; i < count; i++)
            if (!(swept && by_seconds && shown[i] == RISK))
                add_traces(&figure, race, shown[i], by_seconds);
    }
    figure.across = swept ? 0 : figure.panel_count / 2;
    return cli_draw(&figure, path);
}
