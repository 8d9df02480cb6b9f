/* phirisk generate: seeded data of any size, made and written a batch at a time. */
#include "commands.h"
#include "common.h"
#include "sink.h"
#include "text.h"

#include <float.h>
#include <inttypes.h>

enum { BATCH_VALUES = 1 << 18, MOST_COLUMNS = 1 << 24, MOST_OUTPUTS = 1 << 20 };

typedef struct request {
    phi_generate_options options;
    int64_t rows, columns, targets;
    phi_type type;
    phi_format format;
    const char *path, *target_path, *truth_path;
} request;

static phi_format format_by_name(const char *path)
{
    static const char *const libsvm[] = {".svm", ".libsvm", ".svm.gz", ".libsvm.gz"};
    for (int i = 0; path && i < CLI_COUNT(libsvm); i++)
        if (cli_ends_with(path, libsvm[i])) return PHI_FORMAT_LIBSVM;
    return cli_is_npy(path) ? PHI_FORMAT_NPY : PHI_FORMAT_CSV;
}

static void read_shape(cli_arguments *arguments, request *asked)
{
    const char *kind = arguments->operands[0];
    const bool classes = strcmp(kind, "classes") == 0;
    if (!classes && strcmp(kind, "regression") != 0)
        cli_refuse(arguments, "generate makes regression or classes, not '%s'", kind);
    asked->rows = cli_integer(arguments, "rows", 1, INT64_MAX, 0);
    asked->columns = cli_integer(arguments, "columns", 1, MOST_COLUMNS, 0);
    if (!asked->rows || !asked->columns)
        cli_refuse(arguments, "generate needs --rows and --columns");
    cli_only_if(arguments, "classes", classes, "on regression data");
    cli_only_if(arguments, "targets", !classes, "on classes, which have one column of labels");
    asked->options.classes = cli_integer(arguments, "classes", 2, MOST_OUTPUTS, classes ? 2 : 0);
    asked->targets = cli_integer(arguments, "targets", 1, MOST_OUTPUTS, 1);
}

static void read_destinations(cli_arguments *arguments, request *asked)
{
    CLI_LIST_NAMES(formats, phi_format_name);
    asked->path = cli_value(arguments, "out");
    asked->target_path = cli_value(arguments, "target");
    asked->truth_path = cli_value(arguments, "truth");
    asked->format = (phi_format)cli_choice(arguments, "format", formats, PHI_FORMAT_AUTO);
    if (asked->format == PHI_FORMAT_AUTO) asked->format = format_by_name(asked->path);
    cli_only_if(arguments, "target", asked->format == PHI_FORMAT_NPY,
                "on text, which holds its own targets");
    if (asked->format == PHI_FORMAT_LIBSVM && asked->targets > 1)
        cli_refuse(arguments, "LIBSVM text holds one target a row; use --format csv or npy");
    if (cli_is_dash(asked->target_path) || cli_is_dash(asked->truth_path))
        cli_refuse(arguments, "--target and --truth need a file; standard output is for the rows");
}

static request read_request(cli_arguments *arguments)
{
    request asked = {.options = PHI_GENERATE_OPTIONS_INIT};
    read_shape(arguments, &asked);
    read_destinations(arguments, &asked);
    asked.type = cli_precision(arguments);
    asked.options.seed = cli_seed(arguments);
    asked.options.noise = cli_number(arguments, "noise", CLI_NOT_NEGATIVE, asked.options.noise);
    asked.options.threads = cli_context_options(arguments).threads;
    return asked;
}

static void write_header(const request *asked, FILE *stream)
{
    for (int64_t j = 1; j <= asked->columns; j++) fprintf(stream, "x%" PRId64 ",", j);
    if (asked->targets == 1) {
        fputs(asked->options.classes ? "label\n" : "y\n", stream);
        return;
    }
    for (int64_t k = 1; k <= asked->targets; k++)
        fprintf(stream, "y%" PRId64 "%c", k, k < asked->targets ? ',' : '\n');
}

/* Enough digits that text and .npy hold the same numbers. */
static int digits_of(const phi_matrix *matrix)
{
    return matrix->type == PHI_F32 ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG;
}

static void write_csv_row(FILE *stream, const phi_matrix *x, const phi_matrix *y, int64_t row)
{
    for (int64_t j = 0; j < x->columns; j++)
        fprintf(stream, "%.*g,", digits_of(x), cli_element(x, row, j));
    for (int64_t k = 0; k < y->columns; k++)
        fprintf(stream, "%.*g%c", digits_of(y), cli_element(y, row, k),
                k + 1 < y->columns ? ',' : '\n');
}

static void write_libsvm_row(FILE *stream, const phi_matrix *x, const phi_matrix *y, int64_t row)
{
    fprintf(stream, "%.*g", digits_of(y), cli_element(y, row, 0));
    for (int64_t j = 0; j < x->columns; j++)
        fprintf(stream, " %" PRId64 ":%.*g", j + 1, digits_of(x), cli_element(x, row, j));
    putc('\n', stream);
}

static cli_status write_batch(const request *asked, const phi_buffer *made_x,
                              const phi_buffer *made_y, cli_sink *rows, cli_sink *targets)
{
    const phi_matrix x = phi_dense(made_x->type, made_x->values, made_x->rows, made_x->columns);
    const phi_matrix y = phi_dense(made_y->type, made_y->values, made_y->rows, made_y->columns);
    if (asked->format == PHI_FORMAT_NPY) {
        CLI_TRY(cli_sink_add(rows, &x));
        return asked->target_path ? cli_sink_add(targets, &y) : CLI_DONE;
    }
    for (int64_t i = 0; i < x.rows; i++)
        (asked->format == PHI_FORMAT_CSV ? write_csv_row : write_libsvm_row)(rows->text.stream, &x,
                                                                             &y, i);
    return cli_output_check(&rows->text);
}

static phi_buffer allocate_buffer(phi_type type, int64_t rows, int64_t columns)
{
    return phi_buffer_of(type, cli_allocate(rows * columns, sizeof(double)), rows, columns);
}

static cli_status write_rows(const request *asked, cli_sink *rows, cli_sink *targets)
{
    CLI_TRY(cli_sink_open(rows, asked->path, asked->format == PHI_FORMAT_NPY, asked->type,
                          asked->rows, asked->columns));
    if (asked->target_path)
        CLI_TRY(cli_sink_open(targets, asked->target_path, true, PHI_F64, asked->rows,
                              asked->targets > 1 ? asked->targets : 0));
    if (asked->format == PHI_FORMAT_CSV) write_header(asked, rows->text.stream);
    const int64_t batch = 1 + BATCH_VALUES / (asked->columns + asked->targets);
    phi_buffer x = allocate_buffer(asked->type, batch, asked->columns);
    phi_buffer y = allocate_buffer(PHI_F64, batch, asked->targets);
    for (int64_t first = 0; first < asked->rows; first += batch) {
        x.rows = y.rows = asked->rows - first < batch ? asked->rows - first : batch;
        CLI_TRY(cli_check(phi_generate(&asked->options, first, &x, &y)));
        CLI_TRY(write_batch(asked, &x, &y, rows, targets));
    }
    return CLI_DONE;
}

static cli_status write_truth(const request *asked)
{
    const int64_t outputs = asked->options.classes > 2 ? asked->options.classes : asked->targets;
    const phi_buffer truth = allocate_buffer(PHI_F64, outputs, asked->columns);
    CLI_TRY(cli_check(phi_generate_truth(&asked->options, &truth)));
    return cli_write_by_output(asked->truth_path, &truth);
}

static cli_status run(cli_arguments *arguments)
{
    const request asked = read_request(arguments);
    CLI_TRY(arguments->status);
    CLI_TRY(cli_check_destinations(arguments, (const char *[]){"out", "target", "truth", NULL}));
    if (asked.format == PHI_FORMAT_NPY && !asked.target_path)
        cli_note("a .npy file holds the columns alone; --target FILE writes the targets too");
    cli_sink rows = {0}, targets = {0};
    const cli_status status = write_rows(&asked, &rows, &targets);
    CLI_TRY(cli_sink_close(&targets, cli_sink_close(&rows, status)));
    return asked.truth_path ? write_truth(&asked) : CLI_DONE;
}

static const cli_flag data_flags[] = {
    {"rows", "N", "the number of rows; required"},
    {"columns", "D", "the number of columns; required"},
    {"classes", "K",
     "the number of classes, 2 by default. Two are labelled -1 and 1; more are numbered from 1"},
    {"targets", "T", "regression targets; 1 by default"},
    {"noise", "SIGMA", "the deviation of the noise in each score; 0.5 by default"},
    {"seed", "N", "the random seed; 0 by default"},
    {"threads", "N", "CPU threads, which do not change the rows; by default all"},
    {0}};

static const cli_flag file_flags[] = {
    {"out", "FILE", "by default standard output. Text is compressed if the name ends in .gz"},
    {"format", "FORMAT", "csv, libsvm or npy; by default csv, unless --out ends in .svm or .npy"},
    {"target", "FILE", "the .npy file for the targets of .npy rows"},
    {"truth", "FILE", "also write the true coefficients, a line for each column, or as .npy"},
    {"precision", "f32|f64", "the type of the columns; f64 by default"},
    {0}};

const cli_command cli_generate_command = {
    .name = "generate",
    .operands = "regression|classes",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "make data of any size from a seed",
    .description = "Make data of any size from a seed, in constant memory. The columns are "
                   "standard normal, and each target or class follows a linear score with noise.",
    .groups = (const cli_flag_group[]){{"The data", data_flags}, {"Files", file_flags}, {0}},
    .examples =
        (const char *const[]){
            "phirisk generate regression --rows 1000 --columns 5 > small.csv",
            "phirisk generate classes --rows 1e5 --columns 20 --classes 3 --out three.svm",
            "phirisk generate regression --rows 1e7 --columns 128 --out x.npy --target y.npy",
            NULL},
    .run = run,
};
