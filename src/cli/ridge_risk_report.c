/* The curve of ridge's risk along mu: as a table, as JSON and as a figure. */
#include "ridge_risk.h"

#include "common.h"
#include "plot.h"
#include "table.h"
#include "text.h"

#include <math.h>

enum { MOST_POINTS = 17, DRAWN_STEPS = 240 };

/* After its `count` points comes the one at the chosen mu. */
typedef struct curve {
    int count;
    double mu[MOST_POINTS + 1], simulated[MOST_POINTS + 1], standard_error[MOST_POINTS + 1];
} curve;

static phi_ridge_risk_point point_at(const cli_ridge_risk *study, double mu)
{
    phi_ridge_risk_point point = PHI_RIDGE_RISK_POINT_INIT;
    phi_ridge_risk_at(study->risk, mu, &point);
    return point;
}

/* A geometric grid of mu, from nearly least squares to nearly all-zero coefficients, in steps of a
 * whole number of half decades. */
static curve lay_out(const cli_ridge_risk *study)
{
    const phi_ridge_risk_info *info = &study->info;
    const double marks[] = {info->mu_best, info->mu_rule, study->mu};
    double low = info->rank > 0 ? info->least_eigenvalue / 30 : 0.01;
    double high = info->rank > 0 ? 30 * info->largest_eigenvalue : 100;
    for (int i = 0; i < CLI_COUNT(marks); i++) {
        if (!isnormal(marks[i])) continue;
        low = fmin(low, marks[i] / 10);
        high = fmax(high, marks[i] * 10);
    }
    const double first = floor(log10(fmax(low, 1e-250))), last = ceil(log10(fmin(high, 1e250)));
    const double step = ceil(2 * (last - first) / (MOST_POINTS - 1)) / 2;
    curve laid = {.count = 1 + (int)ceil((last - first) / step)};
    for (int i = 0; i < laid.count; i++) laid.mu[i] = pow(10, first + i * step);
    laid.mu[laid.count] = study->mu;
    for (int i = 0; i <= laid.count; i++) laid.simulated[i] = laid.standard_error[i] = NAN;
    return laid;
}

static void set_point(json_t *object, const cli_ridge_risk *study, const curve *along, int place)
{
    const phi_ridge_risk_point point = point_at(study, along->mu[place]);
    cli_json_set_number(object, "mu", along->mu[place]);
    cli_json_set_number(object, "bias", point.bias);
    cli_json_set_number(object, "variance", point.variance);
    cli_json_set_number(object, "excess", point.excess);
    cli_json_set_if_known(object, "simulated", along->simulated[place]);
    cli_json_set_if_known(object, "standard_error", along->standard_error[place]);
}

static void print_json(const cli_ridge_risk *study, const curve *along)
{
    const phi_ridge_risk_info *info = &study->info;
    json_t *document = cli_json_document();
    cli_json_set_device(document, &study->device);
    cli_json_set_integer(document, "rows", info->rows);
    cli_json_set_integer(document, "columns", info->columns);
    cli_json_set_integer(document, "rank", info->rank);
    cli_json_set_number(document, "noise", study->options.noise);
    cli_json_set_boolean(document, "intercept", study->options.intercept);
    if (study->draws) cli_json_set_integer(document, "draws", study->draws);
    set_point(document, study, along, along->count);
    cli_json_set_number(document, "mu_best", info->mu_best);
    cli_json_set_number(document, "excess_best", info->excess_best);
    cli_json_set_number(document, "mu_rule", info->mu_rule);
    cli_json_set_number(document, "excess_rule", info->excess_rule);
    cli_json_set_number(document, "bound", info->bound);
    cli_json_set_number(document, "least_squares", info->least_squares);
    json_t *list = cli_json_add_list(document, "curve");
    for (int i = 0; i < along->count; i++) set_point(cli_json_append_object(list), study, along, i);
    cli_json_print(document);
}

/* @param along  NULL for a row that was not simulated. */
static void add_row(cli_table *table, const cli_ridge_risk *study, const char *name, double mu,
                    const curve *along, int place)
{
    const phi_ridge_risk_point point = point_at(study, mu);
    const double figures[] = {mu, point.bias, point.variance, point.excess, point.bound};
    cli_table_text(table, name);
    for (int i = 0; i < CLI_COUNT(figures); i++) cli_table_cell(table, "%.4g", figures[i]);
    if (!study->draws) return;
    const bool simulated = along && !isnan(along->simulated[place]);
    cli_table_text(table, simulated ? cli_format("%.4g", along->simulated[place]) : "");
    cli_table_text(table, simulated ? cli_format("%.2g", along->standard_error[place]) : "");
}

static void print_text(const cli_ridge_risk *study, const curve *along, bool mu_given)
{
    static const char *const headings[] = {"",       "mu",    "bias",      "variance",
                                           "excess", "bound", "simulated", "standard error"};
    const phi_ridge_risk_info *info = &study->info;
    cli_field("design", "%s, %s, rank %lld", cli_counted(info->rows, "row"),
              cli_counted(info->columns, "column"), (long long)info->rank);
    cli_field("noise", "deviation %g, fitted %s an intercept%s", study->options.noise,
              study->options.intercept ? "with" : "without",
              study->draws ? cli_format("; %s at each mu", cli_counted(study->draws, "draw")) : "");
    cli_print_device(&study->device);
    cli_blank_line();
    cli_table table = {.alignment = study->draws ? "lrrrrrrr" : "lrrrrr"};
    for (int i = 0; table.alignment[i]; i++) cli_table_text(&table, headings[i]);
    for (int i = 0; i < along->count; i++) add_row(&table, study, "", along->mu[i], along, i);
    for (int i = 0; table.alignment[i]; i++) cli_table_text(&table, "");
    if (mu_given) add_row(&table, study, "--mu", study->mu, along, along->count);
    add_row(&table, study, "the best mu", info->mu_best, mu_given ? NULL : along, along->count);
    add_row(&table, study, "the rule", info->mu_rule, NULL, 0);
    add_row(&table, study, "least squares", 0, NULL, 0);
    cli_table_print(&table);
}

static cli_status draw(const cli_ridge_risk *study, const curve *along, const char *path)
{
    const phi_ridge_risk_info *info = &study->info;
    cli_figure figure = {0};
    cli_panel *panel =
        cli_add_panel(&figure, "The risk of ridge on a fixed design", "μ", "expected excess risk");
    const double low = along->mu[0], high = along->mu[along->count - 1];
    const double ceiling = fmax(info->least_squares, point_at(study, INFINITY).excess);
    panel->x = (cli_axis){panel->x.label, true, low, high};
    panel->y.low = 0;
    panel->y.high = ceiling > 0 ? 1.2 * ceiling : NAN;
    cli_series *excess = cli_add_series(panel, "excess risk", CLI_LINES);
    cli_series *bias = cli_add_series(panel, "squared bias", CLI_DASHES);
    cli_series *variance = cli_add_series(panel, "variance", CLI_DASHES);
    cli_series *bound = cli_add_series(panel, "bound", CLI_DOTS);
    for (int i = 0; i <= DRAWN_STEPS; i++) {
        const double mu = exp(log(low) + (log(high) - log(low)) * i / DRAWN_STEPS);
        const phi_ridge_risk_point point = point_at(study, mu);
        cli_add_point(excess, mu, point.excess);
        cli_add_point(bias, mu, point.bias);
        cli_add_point(variance, mu, point.variance);
        cli_add_point(bound, mu, point.bound);
    }
    cli_series *fits = cli_add_series(panel, "fits, ± 2 standard errors", CLI_POINTS);
    for (int i = 0; i < along->count; i++)
        cli_add_point_with_bar(fits, along->mu[i], along->simulated[i],
                               2 * along->standard_error[i]);
    cli_mark_x(panel, info->mu_best, "the best μ");
    cli_mark_x(panel, info->mu_rule, "the rule's μ");
    cli_mark_y(panel, info->least_squares, "least squares");
    return cli_draw(&figure, path);
}

cli_status cli_report_ridge_risk(const cli_ridge_risk *study, const cli_arguments *arguments)
{
    curve along = lay_out(study);
    if (study->draws)
        CLI_TRY(cli_check(phi_ridge_risk_simulate(
            study->risk, along.mu, along.count + !isinf(study->mu), study->draws, study->seed,
            along.simulated, along.standard_error)));
    if (cli_has(arguments, "json"))
        print_json(study, &along);
    else
        print_text(study, &along, cli_has(arguments, "mu"));
    const char *plot_path = cli_value(arguments, "plot");
    return plot_path ? draw(study, &along, plot_path) : CLI_DONE;
}
