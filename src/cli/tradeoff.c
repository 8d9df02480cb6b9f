/* phirisk tradeoff: which loss reaches a given error sooner, on this data and this hardware. */
#include "tradeoff.h"

#include "commands.h"
#include "common.h"
#include "input.h"
#include "plot.h"
#include "ranks.h"
#include "text.h"
#include "theory_input.h"

#include <stdio.h>
#include <unistd.h>

enum { MOST_COLUMNS = 1 << 20 };

typedef struct job {
    cli_arguments *arguments;
    phi_race_options options;
    phi_context *context;
    cli_input input, test;
    phi_race *race;
} job;

static const cli_flag race_flags[] = {
    {"loss", "LOSS,...",
     "by default hinge,logistic, or hinge,softmax for three or more classes; also squared-hinge, "
     "smoothed-hinge, exponential, square-margin"},
    {"loss-param", "H", "the smoothed hinge's h; 1 by default"},
    {"mu", "M", "one penalty for all; by default each loss has its own, by cross-validation"},
    {"batch", "N", "rows in a step of the first-order methods; by default all"},
    {"passes", "N", "passes of the first-order methods; 200 by default, or 10 with --batch"},
    {"target-error", "E",
     "the error to reach, or with --criterion the balanced error or 1 - AUC; for a file, by "
     "default one standard error above the worst optimum that beats a constant"},
    {"sweep", "SIZE", "bytes of rows that throughput is timed on; 256M by default"},
    {"no-sweep", NULL, "do not time throughput"},
    {"seed", "N", "the random seed; 0 by default"},
    {0}};

static const cli_flag generated_flags[] = {
    {"data", "cells|gaussian",
     "cells (the default), where linear scores can express every function; or normal columns"},
    {"rows", "N", "the number of rows; 100,000 by default"},
    {"columns", "D", "the number of columns, which is also the number of cells; 32 by default"},
    {"noise", "X", "|2 eta - 1| is 0.9 U^X for a uniform U; 1 by default, and more is noisier"},
    {"evaluation-rows", "N", "fresh rows that gaussian data is evaluated on; 20,000 by default"},
    {"target-excess", "X", "the error to reach, above the Bayes error; 0.03 by default"},
    {0}};

static const cli_flag file_flags[] = {
    {"holdout", "SHARE", "the fraction of the rows to measure the error on; 0.25 by default"},
    {"test", "DATA", "measure the error on these rows instead, which are read like the others"},
    {"test-target", "FILE", "the .npy targets of .npy test rows"},
    {"criterion", "NAME",
     "error, balanced-error or auc. By default error, but where one class has over 85% of the rows "
     "auc, or balanced-error for three or more classes"},
    {"standardize", NULL, "scale each column to a deviation of 1"},
    {"word-labels", NULL,
     "take labels as they are, even numbers or words that differ only in case"},
    {0}};

static const cli_flag result_flags[] = {
    {"csv", "FILE", "write every point of every run; - prints them in place of the tables"},
    {"plot", "FILE", "draw the race, as .svg or .png"},
    {0}};

static void refuse_unused_flags(cli_arguments *arguments, const phi_race_options *options)
{
    const bool has_file = arguments->operand_count > 0;
    for (const cli_flag *flag = generated_flags; flag->name; flag++)
        cli_only_if(arguments, flag->name, !has_file, "with a data file");
    cli_only_with_data(arguments, (const char *[]){"holdout", "test", "criterion", "standardize",
                                                   "word-labels", "target", "weights", NULL});
    cli_only_if(arguments, "evaluation-rows", options->data == PHI_RACE_GAUSSIAN,
                "on cells, which are evaluated exactly");
    cli_only_if(arguments, "test-target", cli_has(arguments, "test"), "without --test");
    cli_exclude(arguments, "holdout", "test");
    cli_exclude(arguments, "sweep", "no-sweep");
    cli_exclude(arguments, "target-error", "target-excess");
    if (cli_is_dash(cli_value(arguments, "csv")) && cli_has(arguments, "json"))
        cli_refuse(arguments, "--json and --csv - would both use standard output");
    if (has_file && cli_is_dash(arguments->operands[0]) &&
        cli_is_dash(cli_value(arguments, "test")))
        cli_refuse(arguments, "standard input can be read only once");
}

static phi_criterion read_criterion(cli_arguments *arguments)
{
    static const char *const names[] = {"auto", "error", "balanced-error", "auc", NULL};
    static const phi_criterion criteria[] = {PHI_CRITERION_AUTO, PHI_CRITERION_ERROR,
                                             PHI_CRITERION_BALANCED_ERROR, PHI_CRITERION_AUC};
    return criteria[cli_choice(arguments, "criterion", names, 0)];
}

static phi_race_options read_options(cli_arguments *arguments)
{
    CLI_LIST_NAMES(kinds, phi_race_data_name);
    phi_race_options options = PHI_RACE_OPTIONS_INIT;
    const cli_losses losses = cli_margin_losses(arguments, "hinge,logistic");
    options.losses = cli_has(arguments, "loss") ? losses.each : NULL;
    options.loss_count = losses.count;
    options.loss_parameter = losses.parameter;
    options.mu = cli_number(arguments, "mu", CLI_POSITIVE, options.mu);
    options.batch = cli_integer(arguments, "batch", 1, INT64_MAX, 0);
    options.passes = cli_integer(arguments, "passes", 1, INT32_MAX, 0);
    options.target_error = cli_number(arguments, "target-error", CLI_ZERO_TO_ONE, PHI_DEFAULT);
    options.sweep_bytes =
        cli_has(arguments, "no-sweep") ? 0 : cli_bytes(arguments, "sweep", options.sweep_bytes);
    options.seed = cli_seed(arguments);
    options.data = (phi_race_data)cli_choice(arguments, "data", kinds, PHI_RACE_CELLS);
    options.type = cli_precision(arguments);
    options.rows = cli_integer(arguments, "rows", 2, INT64_MAX, options.rows);
    options.columns = cli_integer(arguments, "columns", 2, MOST_COLUMNS, options.columns);
    options.noise = cli_number(arguments, "noise", CLI_NOT_NEGATIVE, options.noise);
    options.evaluation_rows =
        cli_integer(arguments, "evaluation-rows", 1, INT32_MAX, options.evaluation_rows);
    options.target_excess =
        cli_number(arguments, "target-excess", CLI_ZERO_TO_ONE, options.target_excess);
    options.holdout = cli_number(arguments, "holdout", CLI_ZERO_TO_ONE, options.holdout);
    options.standardize = cli_has(arguments, "standardize");
    options.criterion = read_criterion(arguments);
    refuse_unused_flags(arguments, &options);
    return options;
}

/* One line on a terminal, rewritten when the stage changes. A NULL stage takes it off. */
typedef struct stage_line {
    const char *stage, *loss;
} stage_line;

static int show_stage(const char *stage, const char *loss, void *state)
{
    stage_line *shown = state;
    if (stage != shown->stage || loss != shown->loss)
        fprintf(stderr, "\r\033[K%s%s%s", loss ? loss : "", loss ? ": " : "", stage ? stage : "");
    *shown = (stage_line){stage, loss};
    return 0;
}

/* The test rows are read as for a model of the others: by its headings, classes and width. */
static cli_status open_test(job *work, phi_reader_options reading)
{
    const phi_reader_info *info = &work->input.info;
    const char *path = cli_value(work->arguments, "test");
    if (info->format == PHI_FORMAT_NPY) {
        int count;
        reading.targets = cli_values(work->arguments, "test-target", &count);
        reading.target_count = count;
        reading.weights = NULL;
    }
    phi_data_options labels = PHI_DATA_OPTIONS_INIT;
    if (info->class_count >= 2) {
        labels.classes = info->classes;
        labels.class_count = info->class_count;
        labels.class_names = info->class_names;
    }
    labels.column_names = info->column_names;
    labels.target_names = info->target_names;
    labels.index_base = info->index_base;
    labels.schema = info->schema;
    const int64_t outputs = info->class_count > 2 ? info->class_count : 1,
                  width = info->columns + 1;
    const phi_matrix zeros =
        phi_dense_f64(cli_allocate(outputs * width, sizeof(double)), outputs, width);
    phi_model *shape = NULL;
    CLI_TRY(
        cli_check(phi_model_create_linear(info->class_count >= 2 ? PHI_LOSS_HINGE : PHI_LOSS_SQUARE,
                                          PHI_DEFAULT, &zeros, &labels, &shape)));
    reading.model = shape;
    const cli_status status = cli_input_open(&work->test, path, &reading);
    phi_model_free(shape);
    CLI_TRY(status);
    cli_input_remarks(&work->test, work->arguments);
    return cli_input_bind(&work->test, work->context);
}

static cli_status open_files(job *work, const phi_reader_options *reading)
{
    CLI_TRY(cli_check_readable(cli_value(work->arguments, "test")));
    CLI_TRY(cli_input_open(&work->input, work->arguments->operands[0], reading));
    CLI_TRY(cli_check_precision(&work->input, work->arguments));
    cli_only_if(work->arguments, "test-target", work->input.info.format == PHI_FORMAT_NPY,
                "on text, which holds its own targets");
    CLI_TRY(work->arguments->status);
    cli_input_remarks(&work->input, work->arguments);
    CLI_TRY(cli_input_bind(&work->input, work->context));
    return cli_has(work->arguments, "test") ? open_test(work, *reading) : CLI_DONE;
}

static cli_status run_race(job *work)
{
    stage_line shown = {0};
    phi_race_options options = work->options;
    if (!cli_has(work->arguments, "quiet") && isatty(STDERR_FILENO)) {
        options.progress = show_stage;
        options.progress_state = &shown;
    }
    const phi_status status =
        work->input.data ? phi_race_on(work->input.data, work->test.data, &options, &work->race)
                         : phi_race_generated(work->context, &options, &work->race);
    show_stage(NULL, NULL, &shown);
    return work->input.data ? cli_input_check(&work->input, status) : cli_check(status);
}

static cli_race copy_results(const job *work)
{
    cli_race race = {.info = PHI_RACE_INFO_INIT,
                     .device = PHI_CONTEXT_INFO_INIT,
                     .generated = !work->input.path,
                     .noise = work->options.noise};
    race.data =
        race.generated ? phi_race_data_name(work->options.data) : cli_input_name(work->input.path);
    phi_race_describe(work->race, &race.info);
    phi_context_describe(work->context, &race.device);
    race.runs = cli_allocate(race.info.runs, sizeof *race.runs);
    race.traces = cli_allocate(race.info.runs, sizeof(phi_race_point *));
    for (int64_t run = 0; run < race.info.runs; run++) {
        race.runs[run] = PHI_RACE_RUN_INIT;
        phi_race_run_at(work->race, run, &race.runs[run]);
        race.traces[run] = cli_allocate(race.runs[run].points, sizeof **race.traces);
        for (int64_t i = 0; i < race.runs[run].points; i++) {
            race.traces[run][i] = PHI_RACE_POINT_INIT;
            phi_race_point_at(work->race, run, i, &race.traces[run][i]);
        }
    }
    race.timings = cli_allocate(race.info.timings, sizeof *race.timings);
    for (int64_t i = 0; i < race.info.timings; i++) {
        race.timings[i] = PHI_RACE_TIMING_INIT;
        phi_race_timing_at(work->race, i, &race.timings[i]);
    }
    return race;
}

/* Without class weights, a race on rare positives may only show that one loss needs them. */
static void remark_on_balance(const cli_arguments *arguments, const cli_race *race)
{
    if (race->generated || race->info.criterion == PHI_CRITERION_BALANCED_ERROR) return;
    for (const phi_race_run *run = race->runs; run < race->runs + race->info.runs; run++) {
        if (!run->predicts_one_class) continue;
        cli_remark(arguments, "to compare the losses with the classes weighted equally, as by fit "
                              "--class-weight balanced, give --criterion balanced-error");
        return;
    }
}

static cli_status report(const job *work)
{
    const cli_race race = copy_results(work);
    const char *csv_path = cli_value(work->arguments, "csv");
    const char *plot_path = cli_value(work->arguments, "plot");
    if (cli_has(work->arguments, "json"))
        cli_print_race_json(&race);
    else if (!cli_is_dash(csv_path))
        cli_print_race(&race);
    remark_on_balance(work->arguments, &race);
    if (race.info.timings == 0 && cli_has(work->arguments, "sweep"))
        cli_remark(work->arguments, "throughput was not timed: that needs two classes, losses of "
                                    "one score, and a --sweep of 256 bytes or more");
    if (csv_path) CLI_TRY(cli_write_traces(&race, csv_path));
    return plot_path ? cli_draw_race(&race, plot_path) : CLI_DONE;
}

static cli_status run_job(job *work)
{
    cli_arguments *arguments = work->arguments;
    work->options = read_options(arguments);
    const phi_context_options wanted = cli_context_options(arguments);
    phi_reader_options reading = cli_reader_options(arguments);
    cli_read_targets_for(arguments, PHI_LOSS_HINGE, &reading);
    CLI_TRY(arguments->status);
    CLI_TRY(cli_check_destinations(arguments, (const char *[]){"csv", "plot", NULL}));
    CLI_TRY(cli_check_plot(cli_value(arguments, "plot")));
    CLI_TRY(cli_create_context(&wanted, &work->context));
    if (arguments->operand_count > 0) CLI_TRY(open_files(work, &reading));
    CLI_TRY(run_race(work));
    /* Readers keep word labels in Jansson objects. Free them before Jansson's allocator becomes the
     * pool. */
    cli_input_close(&work->test);
    cli_input_close(&work->input);
    return report(work);
}

static cli_status run(cli_arguments *arguments)
{
    job work = {.arguments = arguments};
    const cli_status status = run_job(&work);
    phi_race_free(work.race);
    cli_input_close(&work.test);
    cli_input_close(&work.input);
    phi_context_free(work.context);
    return status;
}

const cli_command cli_tradeoff_command = {
    .name = "tradeoff",
    .operands = "[DATA]",
    .most_operands = 1,
    .summary = "compare the hinge and logistic losses, by speed and accuracy",
    .description =
        "Find which loss reaches a target sooner, and which ends more accurate. Each is minimised "
        "by a standard first-order method and by the library's solver. On a file the score is that "
        "of held-out rows; on generated data the true excess error and its bound are known.",
    .groups = (const cli_flag_group[]){{"The race", race_flags},
                                       {NULL, cli_device_flags},
                                       {"Results", result_flags},
                                       {NULL, cli_json_flags},
                                       {NULL, cli_quiet_flags},
                                       {"Generated data", generated_flags},
                                       {"A data file", file_flags},
                                       {NULL, cli_target_flags},
                                       {NULL, cli_reading_flags},
                                       {0}},
    .examples =
        (const char *const[]){"phirisk tradeoff --plot race.svg",
                              "phirisk tradeoff --data gaussian --noise 2 --batch 256",
                              "phirisk tradeoff churn.csv --standardize --criterion auc",
                              "phirisk tradeoff train.svm --test test.svm --csv race.csv", NULL},
    .run = run,
};
