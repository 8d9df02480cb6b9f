/* A race as one figure. A loss keeps its colour in every panel. */
#include "tradeoff.h"

#include "plot.h"
#include "text.h"

#include <math.h>

typedef enum quantity {
    SUBOPTIMALITY,
    EXCESS_SURROGATE,
    BOUND,
    EXCESS_ERROR,
    RISK,
    ERROR
} quantity;

static const struct {
    const char *title, *label;
} quantities[] = {{"Suboptimality", "objective less its minimum"},
                  {"Excess surrogate risk", "risk less the Bayes risk"},
                  {"Bound on the excess error", "ψ⁻¹ of the excess surrogate risk"},
                  {"True excess error", "error less the Bayes error"},
                  {"Held-out risk", "mean loss"},
                  {"Held-out error", "share of wrong labels"}};

static double value_of(const phi_race_point *point, quantity which)
{
    const double least = 1e-12; /* keeps an exact solution on the logarithmic axis */
    const double values[] = {point->suboptimality + least,
                             point->excess_surrogate,
                             point->bound,
                             point->excess_error,
                             point->risk,
                             point->error};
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

static void add_traces(cli_figure *figure, const cli_race *race, quantity which, bool by_seconds)
{
    const char *title =
        cli_format("%s, by %s", quantities[which].title, by_seconds ? "time" : "passes");
    cli_panel *panel = cli_add_panel(figure, title, by_seconds ? "seconds" : "passes over the rows",
                                     quantities[which].label);
    panel->x.log = true;
    panel->y.log = which <= BOUND;
    for (int64_t i = 0; i < race->info.runs; i++) {
        const phi_race_run *run = &race->runs[i];
        cli_series *series =
            cli_add_series(panel, legend_name(race, run->loss, run->method, !run->first_order),
                           run->first_order ? CLI_DASHES : CLI_LINES_AND_POINTS);
        series->colour = (int)(i / 2);
        for (const phi_race_point *point = race->traces[i]; point < race->traces[i] + run->points;
             point++)
            cli_add_point(series, by_seconds ? point->seconds : point->passes,
                          value_of(point, which));
    }
    if (which == BOUND || which == EXCESS_ERROR)
        cli_mark_y(panel, race->info.target_excess, "target");
    if (which == ERROR) cli_mark_y(panel, race->info.target_error, "target");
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
    const quantity first = race->generated ? EXCESS_SURROGATE : RISK;
    const quantity last = race->generated ? EXCESS_ERROR : ERROR;
    if (swept) {
        add_throughput(&figure, race);
        add_traces(&figure, race, SUBOPTIMALITY, false);
        add_traces(&figure, race, SUBOPTIMALITY, true);
    }
    for (int by_seconds = 0; by_seconds < 2; by_seconds++) {
        if (!swept) add_traces(&figure, race, SUBOPTIMALITY, by_seconds);
        for (quantity which = first; which <= last; which++)
            if (!(swept && by_seconds && which == RISK))
                add_traces(&figure, race, which, by_seconds);
    }
    figure.across = swept ? 0 : figure.panel_count / 2;
    return cli_draw(&figure, path);
}
