/* phirisk calibrate: what minimising a margin loss guarantees about the classification error. */
#include "calibrate.h"

#include "commands.h"
#include "common.h"
#include "plot.h"
#include "table.h"
#include "text.h"
#include "theory_input.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum { MOST_FIGURES = 8 };

typedef struct request {
    double eta, score, theta, excess; /* NaN unless given */
    phi_low_noise noise;
    const char *points_path;
    const double *scores, *etas, *weights;
    int64_t points;
    cli_calibrated *losses;
    int count;
} request;

/* The figures of one loss under one heading: a row of a table, or members of its JSON object. */
typedef struct figures {
    const char *keys[MOST_FIGURES];
    json_t *values[MOST_FIGURES];
    const char *texts[MOST_FIGURES];
    int count;
} figures;

static void add(figures *row, const char *key, json_t *value, const char *text)
{
    row->keys[row->count] = key;
    row->values[row->count] = value;
    row->texts[row->count++] = text;
}

static void add_number(figures *row, const char *key, double value)
{
    add(row, key, cli_json_number(value), cli_figure_text(value));
}

static void add_truth(figures *row, const char *key, bool value)
{
    add(row, key, json_boolean(value), value ? "yes" : "no");
}

typedef phi_status section_function(const request *asked, const cli_calibrated *loss, figures *row);

static phi_status properties(const request *asked, const cli_calibrated *loss, figures *row)
{
    (void)asked;
    add_truth(row, "calibrated", loss->info.calibrated == PHI_YES);
    add_truth(row, "convex", loss->info.convex);
    add_number(row, "gamma", loss->info.gamma);
    add_number(row, "smoothness", loss->info.smoothness);
    add_number(row, "domination", loss->info.domination);
    return PHI_OK;
}

static phi_status at_eta(const request *asked, const cli_calibrated *loss, figures *row)
{
    phi_bayes bayes = PHI_BAYES_INIT;
    const phi_status status = phi_bayes_at(loss->calibration, asked->eta, &bayes);
    add_number(row, "H", bayes.h);
    add_number(row, "H_minus", bayes.h_minus);
    add_number(row, "minimiser", bayes.minimiser);
    add_truth(row, "unique", bayes.unique);
    return status;
}

static phi_status at_score(const request *asked, const cli_calibrated *loss, figures *row)
{
    double value = NAN, link = NAN, bregman = NAN, risk = NAN;
    /* A loss that has no link, or no tangent at 0, leaves that figure unknown. */
    phi_bayes_link(loss->calibration, asked->score, &link);
    phi_bregman(loss->calibration, asked->score, &bregman);
    phi_status status = phi_conditional_risk(loss->calibration, asked->score, 1, &value);
    add_number(row, "value", value);
    add_number(row, "link", link);
    add_number(row, "bregman", bregman);
    if (status != PHI_OK || isnan(asked->eta)) return status;
    status = phi_conditional_risk(loss->calibration, asked->score, asked->eta, &risk);
    add_number(row, "conditional_risk", risk);
    return status;
}

static phi_status at_theta(const request *asked, const cli_calibrated *loss, figures *row)
{
    double psi = NAN;
    const phi_status status = phi_psi(loss->calibration, asked->theta, &psi);
    add_number(row, "psi", psi);
    return status;
}

static phi_status add_bounds(const request *asked, const cli_calibrated *loss, double excess,
                             figures *row)
{
    phi_bounds bounds = PHI_BOUNDS_INIT;
    const phi_status status = phi_error_bounds(loss->calibration, excess, &asked->noise, &bounds);
    add_number(row, "bound", bounds.psi);
    add_number(row, "textbook_bound", bounds.textbook);
    add_number(row, "smooth_bound", bounds.smooth);
    if (!isnan(bounds.tsybakov)) add_number(row, "tsybakov_bound", bounds.tsybakov);
    if (!isnan(bounds.massart)) add_number(row, "massart_bound", bounds.massart);
    add_number(row, "best_bound", bounds.best);
    return status;
}

static phi_status at_excess(const request *asked, const cli_calibrated *loss, figures *row)
{
    return add_bounds(asked, loss, asked->excess, row);
}

static phi_status score_points(const request *asked, const cli_calibrated *loss, phi_excess *sums)
{
    *sums = PHI_EXCESS_INIT;
    const phi_status status = phi_excess_risks(loss->calibration, asked->scores, asked->etas,
                                               asked->weights, asked->points, sums);
    if (status == PHI_OK) return PHI_OK;
    cli_fail(CLI_FAILED, "%s: %s", asked->points_path, phi_last_error());
    return PHI_ERROR_DATA;
}

static phi_status risks_of_points(const request *asked, const cli_calibrated *loss, figures *row)
{
    phi_excess sums;
    const phi_status status = score_points(asked, loss, &sums);
    add_number(row, "error", sums.error);
    add_number(row, "bayes_error", sums.bayes_error);
    add_number(row, "excess_error", sums.excess_error);
    add_number(row, "risk", sums.risk);
    add_number(row, "bayes_risk", sums.bayes_risk);
    add_number(row, "excess_surrogate", sums.excess_surrogate);
    return status;
}

static phi_status bounds_of_points(const request *asked, const cli_calibrated *loss, figures *row)
{
    phi_excess sums;
    const phi_status status = score_points(asked, loss, &sums);
    return status == PHI_OK ? add_bounds(asked, loss, sums.excess_surrogate, row) : status;
}

typedef struct section {
    const char *title; /* NULL if it was not asked for */
    section_function *fill;
    cli_table table;
} section;

static const char *title_if(double value, const char *words)
{
    return isnan(value) ? NULL : cli_format("%s %g", words, value);
}

static cli_status fill_section(const request *asked, section *part, json_t *objects)
{
    for (int i = 0; i < asked->count; i++) {
        figures row = {0};
        CLI_TRY(cli_check(part->fill(asked, &asked->losses[i], &row)));
        if (i == 0) {
            part->table.alignment = cli_format("l%.*s", row.count, "rrrrrrrr");
            cli_table_text(&part->table, "loss");
            for (int k = 0; k < row.count; k++) cli_table_text(&part->table, row.keys[k]);
        }
        cli_table_text(&part->table, asked->losses[i].name);
        for (int k = 0; k < row.count; k++) {
            cli_table_text(&part->table, row.texts[k]);
            cli_json_set(json_array_get(objects, i), row.keys[k], row.values[k]);
        }
    }
    return CLI_DONE;
}

/* For each convex loss, the others that it is flatter than. */
static void compare_flatness(const request *asked, cli_table *table, json_t *objects)
{
    for (int i = 0; i < asked->count; i++) {
        if (!asked->losses[i].info.convex) continue;
        json_t *list = cli_json_add_list(json_array_get(objects, i), "flatter_than");
        const char *names = NULL;
        for (int k = 0; k < asked->count; k++) {
            const cli_calibrated *other = &asked->losses[k];
            phi_flatter flatter = PHI_FLATTER_NEITHER;
            phi_compare_flatness(asked->losses[i].calibration, other->calibration, &flatter);
            if (flatter != PHI_FLATTER_FIRST) continue;
            json_array_append(list, json_object_get(json_array_get(objects, k), "loss"));
            names = names ? cli_format("%s, %s", names, other->name) : other->name;
        }
        if (!names) continue;
        cli_table_text(table, asked->losses[i].name);
        cli_table_cell(table, "than %s", names);
    }
}

static void print_sections(const section *parts, int count)
{
    for (int i = 0; i < count; i++) {
        if (parts[i].table.count == 0) continue;
        if (i > 0) cli_blank_line();
        cli_line("%s", parts[i].title);
        cli_table_print(&parts[i].table);
    }
}

static cli_status report(const request *asked, const cli_losses *losses, bool as_json)
{
    section parts[] = {
        {"Properties", properties, {0}},
        {title_if(asked->eta, "At eta ="), at_eta, {0}},
        {title_if(asked->score, "At the score"), at_score, {0}},
        {title_if(asked->theta, "At theta ="), at_theta, {0}},
        {title_if(asked->excess, "The most excess error at an excess risk of"), at_excess, {0}},
        {asked->points ? "The risks of the scores" : NULL, risks_of_points, {0}},
        {asked->points ? "The most excess error that they could have" : NULL,
         bounds_of_points,
         {0}},
        {"Flatter, and so with the better bound", NULL, {.alignment = "ll"}}};
    json_t *document = cli_json_document(), *objects = cli_json_add_list(document, "losses");
    for (int i = 0; i < asked->count; i++) {
        json_t *object = cli_json_append_object(objects);
        cli_json_set_text(object, "loss", phi_loss_name(losses->each[i]));
        cli_json_set_if_known(object, "loss_param", asked->losses[i].info.loss_parameter);
    }
    for (section *part = parts; part->fill; part++)
        if (part->title) CLI_TRY(fill_section(asked, part, objects));
    if (asked->count > 1) compare_flatness(asked, &parts[CLI_COUNT(parts) - 1].table, objects);
    if (as_json)
        cli_json_print(asked->count == 1 ? json_array_get(objects, 0) : document);
    else
        print_sections(parts, CLI_COUNT(parts));
    return CLI_DONE;
}

/* Columns are found by the headings score, eta and weight, or else taken in that order. */
static cli_status read_points(const cli_arguments *arguments, request *asked)
{
    static const char *const names[] = {"score", "eta", "weight"};
    cli_sheet sheet;
    CLI_TRY(cli_read_sheet(asked->points_path, &sheet));
    const double *columns[CLI_COUNT(names)] = {NULL};
    for (int64_t j = 0; sheet.headings && j < sheet.columns; j++)
        for (int k = 0; k < CLI_COUNT(names); k++)
            if (strcasecmp(sheet.headings[j], names[k]) == 0)
                columns[k] = sheet.values + j * sheet.rows;
    if (!columns[0] || !columns[1]) {
        const bool misplaced = columns[0] ? columns[0] != sheet.values
                                          : columns[1] && columns[1] != sheet.values + sheet.rows;
        if (misplaced || sheet.columns < 2 || sheet.columns > CLI_COUNT(names))
            return cli_fail(CLI_FAILED,
                            "%s: --scores takes the columns score, eta and optionally weight, by "
                            "those headings or in that order",
                            asked->points_path);
        for (int64_t j = 0; j < sheet.columns; j++) columns[j] = sheet.values + j * sheet.rows;
    }
    if (!columns[2] && sheet.columns > 2)
        cli_remark(arguments, "%s has no column headed weight, so every point weighs the same",
                   asked->points_path);
    asked->scores = columns[0];
    asked->etas = columns[1];
    asked->weights = columns[2];
    asked->points = sheet.rows;
    return CLI_DONE;
}

typedef struct margin {
    double size, weight; /* |2 eta - 1|, and its point's */
} margin;

static int by_size(const void *left, const void *right)
{
    const double a = ((const margin *)left)->size, b = ((const margin *)right)->size;
    return (a > b) - (a < b);
}

/* The table gives eta, so check the low-noise assumption: a false one would give a false bound. */
static cli_status check_low_noise(const request *asked)
{
    static const double rounding = 4 * DBL_EPSILON;
    const phi_low_noise *noise = &asked->noise;
    margin *margins = cli_allocate(asked->points, sizeof *margins);
    double total = 0, within = 0;
    for (int64_t i = 0; i < asked->points; i++) {
        margins[i] = (margin){fabs(2 * asked->etas[i] - 1), asked->weights ? asked->weights[i] : 1};
        total += margins[i].weight;
    }
    qsort(margins, (size_t)asked->points, sizeof *margins, by_size);
    for (const margin *at = margins; at < margins + asked->points; at++) {
        if (at->size == 0 || at->weight == 0) continue;
        within += at->weight;
        if (at->size + rounding < noise->massart_margin)
            return cli_fail(CLI_FAILED, "%s: --massart %g does not hold: |2 eta - 1| falls to %.9g",
                            asked->points_path, noise->massart_margin, at->size);
        const double allowed =
            noise->tsybakov_constant * pow(at->size + rounding, noise->tsybakov_exponent);
        if (noise->tsybakov_constant > 0 && within / total > allowed * (1 + 1e-9))
            return cli_fail(CLI_FAILED,
                            "%s: --tsybakov does not hold: Pr(0 < |2 eta - 1| <= %g) is at least "
                            "%g, above %g",
                            asked->points_path, at->size, within / total, allowed);
    }
    return CLI_DONE;
}

static request read_request(cli_arguments *arguments)
{
    request asked = {.noise = PHI_LOW_NOISE_INIT, .points_path = cli_value(arguments, "scores")};
    asked.eta = cli_number(arguments, "eta", CLI_ZERO_TO_ONE, NAN);
    asked.score = cli_number(arguments, "score", CLI_ANY, NAN);
    asked.theta = cli_number(arguments, "theta", CLI_ZERO_TO_ONE, NAN);
    asked.excess = cli_number(arguments, "excess", CLI_NOT_NEGATIVE, NAN);
    cli_exclude(arguments, "excess", "scores");
    const bool has_excess = cli_has(arguments, "excess") || asked.points_path;
    cli_only_if(arguments, "tsybakov", has_excess, "without --excess or --scores");
    cli_only_if(arguments, "massart", has_excess, "without --excess or --scores");
    asked.noise.massart_margin = cli_number(arguments, "massart", CLI_POSITIVE, 0);
    if (asked.noise.massart_margin > 1) cli_refuse(arguments, "--massart can be 1 at most");
    int64_t count;
    const double *pair = cli_numbers(arguments, "tsybakov", CLI_POSITIVE, &count);
    if (count == 2) {
        asked.noise.tsybakov_exponent = pair[0];
        asked.noise.tsybakov_constant = pair[1];
    } else if (cli_has(arguments, "tsybakov")) {
        cli_refuse(arguments, "--tsybakov takes an exponent and a constant, such as 1,1.25");
    }
    return asked;
}

static cli_status calibrate(cli_arguments *arguments, const cli_losses *losses, request *asked)
{
    const char *plot_path = cli_value(arguments, "plot");
    CLI_TRY(arguments->status);
    CLI_TRY(cli_check_plot(plot_path));
    CLI_TRY(cli_check_destinations(arguments, (const char *[]){"plot", NULL}));
    if (asked->points_path) CLI_TRY(read_points(arguments, asked));
    asked->losses = cli_allocate(losses->count, sizeof *asked->losses);
    for (int i = 0; i < losses->count; i++) {
        cli_calibrated *loss = &asked->losses[asked->count++];
        *loss = (cli_calibrated){phi_loss_name(losses->each[i]), NULL, PHI_CALIBRATION_INFO_INIT};
        CLI_TRY(cli_check(
            phi_calibration_create(losses->each[i], losses->parameter, &loss->calibration)));
        phi_calibration_describe(loss->calibration, &loss->info);
        if (!isnan(loss->info.loss_parameter))
            loss->name = cli_format("%s (h %g)", loss->name, loss->info.loss_parameter);
    }
    if (asked->points_path) {
        phi_excess unused; /* the call is made to refuse a bad point */
        CLI_TRY(cli_check(score_points(asked, asked->losses, &unused)));
        CLI_TRY(check_low_noise(asked));
    }
    CLI_TRY(report(asked, losses, cli_has(arguments, "json")));
    return plot_path ? cli_draw_calibration(asked->losses, asked->count, plot_path) : CLI_DONE;
}

static const char *all_margin_losses(void)
{
    const char *list = NULL;
    for (phi_loss loss = 0; phi_loss_name(loss); loss++)
        if (cli_loss_has(loss, PHI_LOSS_IS_MARGIN) && !cli_loss_has(loss, PHI_LOSS_IS_JOINT))
            list = list ? cli_format("%s,%s", list, phi_loss_name(loss)) : phi_loss_name(loss);
    return list;
}

static cli_status run(cli_arguments *arguments)
{
    const cli_losses losses = cli_margin_losses(arguments, all_margin_losses());
    request asked = read_request(arguments);
    const cli_status status = calibrate(arguments, &losses, &asked);
    for (int i = 0; i < asked.count; i++) phi_calibration_free(asked.losses[i].calibration);
    return status;
}

static const cli_flag flags[] = {
    {"loss", "LOSS,...",
     "hinge, squared-hinge, smoothed-hinge, logistic, exponential, square-margin, zero-one, "
     "sigmoid or ramp; by default all"},
    {"loss-param", "H", "the smoothed hinge's h; 1 by default"},
    {"eta", "E",
     "the probability that the label is +1; prints the least conditional risk H, the least H- with "
     "the wrong sign, and the best score"},
    {"score", "F",
     "a score; prints the loss and the link there, and with --eta the conditional risk too"},
    {"theta", "T", "an excess error; prints psi, the least excess risk that comes with it"},
    {"excess", "X", "an excess risk; prints the bounds on the excess error"},
    {"scores", "FILE", "a table of score, eta and optionally weight; prints its risks and bounds"},
    {"tsybakov", "Q,A", "also assume that Pr(0 < |2 eta - 1| <= t) <= A t^Q for every t"},
    {"massart", "T", "also assume that |2 eta - 1| is 0 or at least T"},
    {"plot", "FILE", "draw the losses, H, H- and psi, as .svg or .png"},
    {0}};

const cli_command cli_calibrate_command = {
    .name = "calibrate",
    .operands = "",
    .summary = "what a loss guarantees about the classification error",
    .description = "Show what minimising a margin loss guarantees about the classification error. "
                   "gamma is minus its slope at 0, smoothness the Lipschitz constant of its "
                   "derivative, and domination the factor that lifts it above the 0-1 loss.",
    .groups = (const cli_flag_group[]){{"Flags", flags}, {NULL, cli_json_flags}, {0}},
    .examples = (const char *const[]){"phirisk calibrate --loss hinge,logistic --excess 0.01",
                                      "phirisk calibrate --loss logistic --eta 0.9 --json",
                                      "phirisk calibrate --plot losses.svg", NULL},
    .run = run,
};
