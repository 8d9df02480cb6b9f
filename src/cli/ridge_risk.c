/* phirisk ridge-risk: bias and variance along mu, for a design with known coefficients. */
#include "ridge_risk.h"

#include "commands.h"
#include "common.h"
#include "input.h"
#include "plot.h"
#include "ranks.h"
#include "text.h"
#include "theory_input.h"

#include <math.h>

/* With nearly as many columns as rows, both least squares and 0 are far from the best fit. */
enum { DEFAULT_ROWS = 100, DEFAULT_COLUMNS = 70, DEFAULT_DRAWS = 200, MOST_COLUMNS = 1 << 24 };

typedef struct job {
    cli_arguments *arguments;
    cli_ridge_risk study;
    phi_context *context;
    cli_input input;
    phi_matrix x, truth;
} job;

static cli_status generate_design(job *work, int64_t rows, int64_t columns)
{
    phi_generate_options options = PHI_GENERATE_OPTIONS_INIT;
    options.seed = work->study.seed;
    const phi_buffer x =
        phi_buffer_f64(cli_allocate(rows, columns * sizeof(double)), rows, columns);
    const phi_buffer y = phi_buffer_f64(cli_allocate(rows, sizeof(double)), rows, 1);
    const phi_buffer truth = phi_buffer_f64(cli_allocate(columns, sizeof(double)), 1, columns);
    CLI_TRY(cli_check(phi_generate(&options, 0, &x, &y)));
    work->x = phi_dense_f64(x.values, rows, columns);
    work->truth = phi_dense_f64(truth.values, 1, columns);
    return cli_check(phi_generate_truth(&options, &truth));
}

/* Match the design's width to the truth's: a table may have an extra column of targets, and LIBSVM
 * text may lack the last columns. */
static cli_status match_width(job *work)
{
    const phi_reader_info *info = &work->input.info;
    const int64_t wanted = work->truth.columns;
    const bool ends_in_target = info->format == PHI_FORMAT_CSV && info->columns == wanted + 1 &&
                                !cli_has(work->arguments, "target");
    if (ends_in_target) {
        cli_remark(work->arguments, "%s: took the last column, %s, for a target and left it out",
                   cli_input_name(work->input.path), info->column_names[wanted]);
        if (!work->x.stride) work->x.stride = info->columns;
    } else if (info->format == PHI_FORMAT_LIBSVM ? info->columns > wanted
                                                 : info->columns != wanted) {
        return cli_fail(CLI_FAILED, "%s has %s, but %s has %s", cli_input_name(work->input.path),
                        cli_counted(info->columns, "column"), cli_value(work->arguments, "truth"),
                        cli_counted(wanted, "coefficient"));
    }
    work->x.columns = wanted;
    return CLI_DONE;
}

static cli_status read_design(job *work, phi_reader_options reading)
{
    const char *truth_path = cli_value(work->arguments, "truth");
    cli_sheet truth;
    CLI_TRY(cli_read_sheet(truth_path, &truth));
    if (truth.rows > 1 && truth.columns > 1)
        return cli_fail(CLI_FAILED, "%s: --truth takes one column or one row, not %lld by %lld",
                        truth_path, (long long)truth.rows, (long long)truth.columns);
    work->truth = phi_dense_f64(truth.values, 1, truth.rows * truth.columns);
    reading.target_kind = PHI_TARGETS_NONE;
    reading.memory_limit = 0;
    CLI_TRY(cli_input_open(&work->input, work->arguments->operands[0], &reading));
    cli_input_remarks(&work->input, work->arguments);
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    CLI_TRY(cli_check(phi_reader_next(work->input.reader, &batch)));
    work->x = *batch.x;
    return match_width(work);
}

static void read_flags(cli_arguments *arguments, cli_ridge_risk *study)
{
    const bool has_file = arguments->operand_count > 0, simulates = cli_has(arguments, "simulate");
    if (has_file && !cli_has(arguments, "truth"))
        cli_refuse(arguments, "a design needs its true coefficients: name their file with --truth");
    cli_only_with_data(arguments, (const char *[]){"truth", "target", "precision", NULL});
    cli_only_if(arguments, "rows", !has_file, "with a data file");
    cli_only_if(arguments, "columns", !has_file, "with a data file");
    cli_only_if(arguments, "seed", !has_file || simulates, "with a data file and no --simulate");
    cli_only_if(arguments, "draws", simulates, "without --simulate");
    study->options = PHI_RIDGE_RISK_OPTIONS_INIT;
    study->options.noise = cli_number(arguments, "noise", CLI_NOT_NEGATIVE, study->options.noise);
    study->options.intercept = !cli_has(arguments, "no-intercept");
    study->mu = cli_number(arguments, "mu", CLI_NOT_NEGATIVE, NAN);
    study->draws = cli_integer(arguments, "draws", 2, INT32_MAX, simulates ? DEFAULT_DRAWS : 0);
    study->seed = cli_seed(arguments);
}

static cli_status study_design(job *work)
{
    cli_arguments *arguments = work->arguments;
    cli_ridge_risk *study = &work->study;
    read_flags(arguments, study);
    const phi_context_options wanted = cli_context_options(arguments);
    const phi_reader_options reading = cli_reader_options(arguments);
    const int64_t rows = cli_integer(arguments, "rows", 1, INT32_MAX, DEFAULT_ROWS);
    const int64_t columns = cli_integer(arguments, "columns", 1, MOST_COLUMNS, DEFAULT_COLUMNS);
    CLI_TRY(arguments->status);
    CLI_TRY(cli_check_plot(cli_value(arguments, "plot")));
    CLI_TRY(cli_check_destinations(arguments, (const char *[]){"plot", NULL}));
    CLI_TRY(cli_create_context(&wanted, &work->context));
    CLI_TRY(arguments->operand_count ? read_design(work, reading)
                                     : generate_design(work, rows, columns));
    CLI_TRY(cli_check(phi_ridge_risk_create(work->context, &work->x, &work->truth, &study->options,
                                            &study->risk)));
    study->info = PHI_RIDGE_RISK_INFO_INIT;
    study->device = PHI_CONTEXT_INFO_INIT;
    phi_ridge_risk_describe(study->risk, &study->info);
    phi_context_describe(work->context, &study->device);
    if (isnan(study->mu)) study->mu = study->info.mu_best;
    return cli_report_ridge_risk(study, arguments);
}

static cli_status run(cli_arguments *arguments)
{
    job work = {.arguments = arguments};
    const cli_status status = study_design(&work);
    phi_ridge_risk_free(work.study.risk);
    cli_input_close(&work.input);
    phi_context_free(work.context);
    return status;
}

static const cli_flag flags[] = {
    {"truth", "FILE", "the true coefficients of DATA's columns: one a line, or a .npy file"},
    {"noise", "SIGMA", "the deviation of the noise in each target; 1 by default"},
    {"mu", "M", "the penalty to report on; by default the best"},
    {"no-intercept", NULL, "the risk of a fit without an intercept"},
    {"simulate", NULL, "check the curve by real fits on fresh noise"},
    {"draws", "N", "draws of the noise at each mu; 200 by default"},
    {"rows", "N", "rows of the generated design; 100 by default"},
    {"columns", "D", "columns of the generated design; 70 by default"},
    {"seed", "N", "the random seed; 0 by default"},
    {"plot", "FILE", "draw the curve, as .svg or .png"},
    {0}};

static const cli_flag target_flags[] = {
    {"target", "COLUMN",
     "a column to leave out; by default the last, if the table has one more than the truth"},
    {0}};

const cli_command cli_ridge_risk_command = {
    .name = "ridge-risk",
    .operands = "[DATA --truth FILE]",
    .most_operands = 1,
    .summary = "the bias and variance of ridge along mu",
    .description = "Show the squared bias, the variance and the expected excess risk of ridge "
                   "along mu, for the rows of DATA or for a seeded design. Beside them stand the "
                   "best mu, the rule that minimises a simple bound, and least squares.",
    .groups = (const cli_flag_group[]){{"Flags", flags},
                                       {NULL, cli_device_flags},
                                       {NULL, cli_json_flags},
                                       {NULL, cli_quiet_flags},
                                       {"Reading data", target_flags},
                                       {NULL, cli_reading_flags},
                                       {0}},
    .examples =
        (const char *const[]){"phirisk ridge-risk --simulate --plot ridge.svg",
                              "phirisk ridge-risk x.csv --truth w.csv --noise 0.5 --mu 0.01 --json",
                              NULL},
    .run = run,
};
