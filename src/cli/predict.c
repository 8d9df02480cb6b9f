/* phirisk predict: rows are read, predicted and written a batch at a time. */
#include "commands.h"
#include "common.h"
#include "input.h"
#include "ranks.h"
#include "sink.h"
#include "summary.h"
#include "text.h"

#include <math.h>

typedef struct job {
    cli_arguments *arguments;
    phi_output kind;
    phi_model *model;
    phi_model_info info;
    int64_t width; /* numbers for each row */
    phi_context *context;
    cli_input input;
    cli_sink sink;
    double *values;
    int64_t capacity; /* rows that `values` can hold */
    int64_t done;     /* rows */
} job;

static bool gives_labels(const job *work)
{
    return work->kind == PHI_OUTPUT_LABELS && work->info.class_count > 0;
}

static void write_headings(job *work)
{
    static const char *const prefixes[] = {[PHI_OUTPUT_LABELS] = "predicted",
                                           [PHI_OUTPUT_SCORES] = "score",
                                           [PHI_OUTPUT_PROBABILITIES] = "probability",
                                           [PHI_OUTPUT_VARIANCE] = "variance"};
    cli_output *text = &work->sink.text;
    const phi_reader_info *data = &work->input.info;
    for (int64_t i = 0; i < data->kept_count; i++) cli_csv_text(text, data->kept_names[i]);
    for (int64_t k = 0; k < work->width; k++) {
        const char *name = gives_labels(work) ? "label" : cli_output_name(&work->info, k);
        cli_csv_text(text, cli_format("%s %s", prefixes[work->kind], name));
    }
    cli_csv_end_row(text);
}

static void write_value(job *work, double value)
{
    const phi_model_info *info = &work->info;
    if (isnan(value)) { /* an empty line would be passed over by most readers of tables */
        cli_csv_text(&work->sink.text, "NaN");
        return;
    }
    if (!gives_labels(work) || !info->class_names) {
        cli_csv_number(&work->sink.text, value);
        return;
    }
    for (int64_t k = 0; k < info->class_count; k++)
        if (info->classes[k] == value) cli_csv_text(&work->sink.text, info->class_names[k]);
}

static cli_status write_text(job *work, const phi_reader_batch *batch)
{
    cli_output *text = &work->sink.text;
    const int64_t kept = work->input.info.kept_count;
    for (int64_t row = 0; row < batch->rows; row++) {
        for (int64_t i = 0; i < kept; i++) cli_csv_text(text, batch->kept[row * kept + i]);
        for (int64_t k = 0; k < work->width; k++)
            write_value(work, work->values[row * work->width + k]);
        cli_csv_end_row(text);
    }
    return cli_output_check(text);
}

static cli_status predict_batch(job *work, const phi_reader_batch *batch)
{
    if (batch->rows > work->capacity) {
        work->capacity = batch->rows > 2 * work->capacity ? batch->rows : 2 * work->capacity;
        work->values = cli_allocate(work->capacity * work->width, sizeof *work->values);
    }
    const phi_buffer out = phi_buffer_f64(work->values, batch->rows, work->width);
    CLI_TRY(cli_input_check(&work->input,
                            phi_predict(work->context, work->model, batch->x, work->kind, &out)));
    for (int64_t at = 0; at < batch->rows * work->width; at++)
        if (batch->dropped && batch->dropped[at / work->width])
            work->values[at] = NAN;
        else if (!isfinite(work->values[at]))
            return cli_fail(
                CLI_FAILED, "%s: the cells of row %s are so large that its score overflows",
                cli_input_name(work->input.path), cli_grouped(work->done + at / work->width + 1));
    work->done += batch->rows;
    if (!work->sink.npy) return write_text(work, batch);
    const phi_matrix values = phi_dense_f64(work->values, batch->rows, work->width);
    return cli_sink_add(&work->sink, &values);
}

static cli_status predict_all(job *work)
{
    const char *path = cli_value(work->arguments, "out");
    CLI_TRY(cli_sink_open(&work->sink, path, cli_is_npy(path), PHI_F64, PHI_ALL_ROWS,
                          work->width > 1 ? work->width : 0));
    if (cli_has(work->arguments, "headings")) write_headings(work);
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    for (;;) {
        CLI_TRY(cli_check(phi_reader_next(work->input.reader, &batch)));
        if (batch.rows == 0) break;
        CLI_TRY(predict_batch(work, &batch));
    }
    cli_input_remarks(&work->input, work->arguments);
    return CLI_DONE;
}

static void read_output_flags(job *work)
{
    static const char *const kinds[] = {[PHI_OUTPUT_LABELS] = "labels",
                                        [PHI_OUTPUT_SCORES] = "scores",
                                        [PHI_OUTPUT_PROBABILITIES] = "probabilities",
                                        [PHI_OUTPUT_VARIANCE] = "variance",
                                        NULL};
    cli_arguments *arguments = work->arguments;
    work->kind = (phi_output)cli_choice(arguments, "output", kinds, PHI_OUTPUT_LABELS);
    const bool text = !cli_is_npy(cli_value(arguments, "out"));
    cli_only_if(arguments, "keep", text, "on a .npy file, which holds only numbers");
    cli_only_if(arguments, "headings", text, "on a .npy file, which holds only numbers");
}

static cli_status run_job(job *work)
{
    cli_arguments *arguments = work->arguments;
    const char *path = arguments->operands[1];
    read_output_flags(work);
    const phi_context_options device = cli_context_options(arguments);
    phi_reader_options reading = cli_reader_options(arguments);
    CLI_TRY(cli_load_model_for(arguments, path, &work->model));
    CLI_TRY(cli_check_destinations(arguments, (const char *[]){"out", NULL}));
    phi_model_describe(work->model, &work->info);
    work->width = gives_labels(work) ? 1 : work->info.outputs;
    if (gives_labels(work) && work->info.class_names && cli_is_npy(cli_value(arguments, "out")))
        return cli_fail(CLI_USAGE, "this model's labels are words, which a .npy file cannot hold; "
                                   "write text, or give --output scores");
    reading.model = work->model;
    reading.target_kind = PHI_TARGETS_NONE;
    reading.single_pass = reading.mark_dropped = 1;
    CLI_TRY(cli_create_context(&device, &work->context));
    CLI_TRY(cli_input_open(&work->input, path, &reading));
    CLI_TRY(cli_check_precision(&work->input, arguments));
    return cli_sink_close(&work->sink, predict_all(work));
}

static cli_status run(cli_arguments *arguments)
{
    job work = {.arguments = arguments, .info = PHI_MODEL_INFO_INIT};
    const cli_status status = run_job(&work);
    cli_input_close(&work.input);
    phi_context_free(work.context);
    phi_model_free(work.model);
    return status;
}

static const cli_flag flags[] = {
    {"output", "KIND",
     "labels (the default; for regression, fitted values), scores, probabilities or variance. A "
     "hinge model has probabilities only if fit had --probabilities"},
    {"keep", "COLUMN...", "copy a column, such as an identifier, to the front of each line"},
    {"headings", NULL, "begin with a line that names the columns"},
    {"out", "FILE", "by default standard output. A name may end in .npy, or in .gz"},
    {0}};

static const cli_flag target_flags[] = {
    {"target", "COLUMN...", "target columns to skip, in a file without headings to match"}, {0}};

const cli_command cli_predict_command = {
    .name = "predict",
    .operands = "MODEL DATA",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "predict for each row of data",
    .description = "Write a line of predictions for each row, at full precision. Columns are "
                   "matched by heading, and no target is needed. A row that is dropped for a "
                   "missing value gets NaN. DATA may be of any length; - is "
                   "standard input.",
    .groups = (const cli_flag_group[]){{"Flags", flags},
                                       {NULL, cli_device_flags},
                                       {NULL, cli_quiet_flags},
                                       {"Reading data", target_flags},
                                       {NULL, cli_reading_flags},
                                       {0}},
    .examples =
        (const char *const[]){"phirisk predict svm.phi test.svm",
                              "phirisk predict churn.phi new.csv --keep id --output probabilities",
                              "phirisk predict ridge.phi x.npy --out fitted.npy", NULL},
    .run = run,
};
