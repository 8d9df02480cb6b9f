#include "input.h"

#include "common.h"
#include "problems.h"
#include "ranks.h"
#include "text.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* Rows are held whole while they leave a quarter of the budget for the work on them. */
static const double most_for_rows = 0.75;

const cli_flag cli_target_flags[] = {
    {"target", "COLUMN...",
     "the labels or targets, by heading or by number from 1; the last column by default. For .npy "
     "data, a .npy file"},
    {"weights", "COLUMN", "the rows' weights. For .npy data, a .npy file"},
    {0}};

const cli_flag cli_reading_flags[] = {
    {"ignore", "COLUMN...", "columns to leave out"},
    {"categorical", "COLUMN...",
     "take each value as a category, even a number or a date; columns of words need no flag"},
    {"missing", "HOW",
     "refuse, drop or mean: refuse missing values (the default), drop their rows, or fill in the "
     "mean. The model stores the choice"},
    {"max-rows", "N", "read only the first N rows"},
    {"precision", "f32|f64", "the type that text is read into; f64 by default"},
    {"format", "FORMAT", "libsvm, csv (any table) or npy; by default detected from the contents"},
    {"delimiter", "CHARACTER", "the character between cells, or tab or space"},
    {"decimal", ".|,", "the decimal mark"},
    {"header", NULL, "the first row holds headings"},
    {"no-header", NULL, "the first row is data"},
    {"skip-lines", "N", "skip the first N lines"},
    {"encoding", "NAME", "the encoding of text that is not UTF-8, as iconv names it"},
    {"index-base", "0|1", "the first column's number in LIBSVM text"},
    {0}};

static int32_t read_delimiter(cli_arguments *arguments)
{
    const char *text = cli_value(arguments, "delimiter");
    if (!text) return 0;
    if (strcmp(text, "tab") == 0 || strcmp(text, "\\t") == 0) return '\t';
    if (strcmp(text, "space") == 0) return ' ';
    if (text[1])
        cli_refuse(arguments, "--delimiter takes one ASCII character, tab or space, not '%s'",
                   text);
    return (unsigned char)text[0];
}

static phi_missing read_missing(cli_arguments *arguments)
{
    static const char *const names[] = {"refuse", "drop", "mean", NULL};
    static const phi_missing values[] = {PHI_MISSING_REFUSE, PHI_MISSING_DROP, PHI_MISSING_MEAN};
    const int place = cli_choice(arguments, "missing", names, -1);
    return place < 0 ? PHI_MISSING_AUTO : values[place];
}

static void read_text_flags(cli_arguments *arguments, phi_reader_options *options)
{
    static const char *const marks[] = {".", ",", NULL};
    const int mark = cli_choice(arguments, "decimal", marks, -1);
    options->decimal_mark = mark < 0 ? 0 : *marks[mark];
    options->delimiter = read_delimiter(arguments);
    options->missing = read_missing(arguments);
    options->threads = cli_integer(arguments, "threads", 1, INT64_MAX, 0);
    options->encoding = cli_value(arguments, "encoding");
    options->skip_lines = cli_integer(arguments, "skip-lines", 0, INT64_MAX, 0);
    options->index_base = (int32_t)cli_integer(arguments, "index-base", 0, 1, options->index_base);
    cli_exclude(arguments, "header", "no-header");
    if (cli_has(arguments, "header")) options->header = PHI_HEADER_PRESENT;
    if (cli_has(arguments, "no-header")) options->header = PHI_HEADER_ABSENT;
}

static const char **read_columns(const cli_arguments *arguments, const char *flag, int64_t *count)
{
    int given;
    const char **columns = cli_values(arguments, flag, &given);
    *count = given;
    return given ? columns : NULL;
}

/* What is free on the host, or under its cgroup's limit; 0 if that is not known. */
static int64_t free_host_memory(void)
{
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.device = PHI_DEVICE_CPU;
    phi_context *host = NULL;
    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    if (phi_context_create(&options, &host) == PHI_OK) phi_context_describe(host, &info);
    phi_context_free(host);
    return info.memory_limit;
}

/* The program's code and libraries, and what OpenBLAS and malloc touch beside large arrays. A
 * budget too small to hold them is taken to be for the data alone. */
int64_t cli_room_in(int64_t budget)
{
    enum { PROGRAM_BYTES = 12 << 20, SHARE = 32, LEAST_ROOM = 8 << 20 };
    const int64_t room = budget - PROGRAM_BYTES - budget / SHARE;
    if (room > LEAST_ROOM) return room;
    return budget < LEAST_ROOM ? budget : LEAST_ROOM;
}

phi_reader_options cli_part_options(void)
{
    const cli_communicator *communicator = cli_current_communicator();
    phi_reader_options options = PHI_READER_OPTIONS_INIT;
    options.part = communicator->rank;
    options.parts = communicator->ranks;
    options.gather = communicator->ranks > 1 ? communicator->gather : NULL;
    options.gather_state = communicator->state;
    return options;
}

phi_reader_options cli_reader_options(cli_arguments *arguments)
{
    CLI_LIST_NAMES(formats, phi_format_name);
    phi_reader_options options = cli_part_options();
    options.format = (phi_format)cli_choice(arguments, "format", formats, PHI_FORMAT_AUTO);
    options.type = cli_precision(arguments);
    options.max_rows = cli_integer(arguments, "max-rows", 1, INT64_MAX, 0);
    read_text_flags(arguments, &options);
    options.targets = read_columns(arguments, "target", &options.target_count);
    options.ignored = read_columns(arguments, "ignore", &options.ignored_count);
    options.kept = read_columns(arguments, "keep", &options.kept_count);
    options.categorical = read_columns(arguments, "categorical", &options.categorical_count);
    options.weights = cli_value(arguments, "weights");
    const int64_t budget = cli_bytes(arguments, "memory", 0);
    const int64_t room = cli_room_in(budget ? budget : free_host_memory() / options.parts);
    options.memory_limit = room ? 1 + (int64_t)(most_for_rows * (double)room) : 0;
    return options;
}

void cli_read_targets_for(cli_arguments *arguments, phi_loss loss, phi_reader_options *options)
{
    const bool labels = cli_loss_has(loss, PHI_LOSS_IS_MARGIN);
    cli_only_if(arguments, "word-labels", labels,
                cli_format("with the %s loss, whose targets are numbers", phi_loss_name(loss)));
    options->target_kind = labels ? PHI_TARGETS_LABELS : PHI_TARGETS_NUMBERS;
    if (cli_has(arguments, "word-labels")) options->target_kind = PHI_TARGETS_WORDS;
}

const char *cli_own_file(cli_arguments *arguments, int first, phi_reader_options *options)
{
    const cli_communicator *communicator = cli_current_communicator();
    const int files = arguments->operand_count - first;
    const char *const *paths = arguments->operands + first;
    if (files > 1 && communicator->ranks == 1) {
        cli_refuse(arguments, "one data file is expected, and '%s' is a second", paths[1]);
    } else if (files > 1 && files != communicator->ranks) {
        cli_refuse(arguments, "give one data file, or one for each of the %d ranks, not %d",
                   communicator->ranks, files);
    } else if (files > 1) {
        options->file_per_part = 1;
        /* The files of .npy targets then come one a rank too. */
        if (options->target_count == files && cli_ends_with(options->targets[0], ".npy")) {
            options->targets += communicator->rank;
            options->target_count = 1;
        } else if (options->target_count > 0 && cli_ends_with(options->targets[0], ".npy")) {
            cli_refuse(arguments, "give --target once for each of the %d data files", files);
        }
        if (options->weights && cli_ends_with(options->weights, ".npy"))
            cli_refuse(arguments, "--weights is one .npy file, so the rows must be in one too");
        return paths[communicator->rank];
    }
    return paths[0];
}

cli_status cli_input_open(cli_input *input, const char *path, const phi_reader_options *options)
{
    input->path = path;
    input->memory_limit = options->memory_limit;
    input->weighted = options->weights != NULL;
    input->info = PHI_READER_INFO_INIT;
    cli_problems problems = {0};
    phi_reader_options reporting = *options;
    reporting.on_problem = cli_collect_problem;
    reporting.problem_state = &problems;
    const phi_status status = phi_reader_open(path, &reporting, &input->reader);
    CLI_TRY(cli_agree(problems.count > 0 ? cli_report_problems(&problems, cli_input_name(path))
                                         : cli_check(status)));
    phi_reader_describe(input->reader, &input->info);
    return cli_sum_over_ranks(input->info.rows, &input->rows);
}

cli_status cli_input_check(const cli_input *input, phi_status status)
{
    if (status != PHI_ERROR_DATA) return cli_agree(cli_check(status));
    return cli_agree(
        cli_fail(CLI_FAILED, "%s: %s", cli_input_name(input->path), cli_library_error()));
}

cli_status cli_input_bind(cli_input *input, phi_context *context)
{
    return cli_input_check(input, phi_reader_data(input->reader, context, &input->data));
}

cli_status cli_check_precision(const cli_input *input, cli_arguments *arguments)
{
    cli_only_if(arguments, "precision", cli_precision(arguments) == input->info.type,
                cli_format("on %s, whose float%s values keep their type",
                           cli_input_name(input->path), input->info.type == PHI_F32 ? "32" : "64"));
    return arguments->status;
}

/* Over all ranks; 0 if they cannot reach each other, which their next step reports. */
static int64_t total_of(int64_t count)
{
    int64_t total = 0;
    return cli_sum_over_ranks(count, &total) == CLI_DONE ? total : 0;
}

static void remark_on_values(const char *name, const phi_reader_info *info,
                             const cli_arguments *arguments)
{
    const int64_t dropped = total_of(info->dropped_rows), filled = total_of(info->filled_values);
    const int64_t unseen = total_of(info->unseen_values);
    if (dropped > 0)
        cli_remark(arguments, "%s: dropped %s with a missing value", name,
                   cli_counted(dropped, "row"));
    if (filled > 0)
        cli_remark(arguments, "%s: filled in %s with the training mean, or with no category", name,
                   cli_counted(filled, "missing value"));
    if (unseen > 0)
        cli_remark(arguments, "%s: took %s not seen in training%s for none of the categories", name,
                   cli_counted(unseen, "value"),
                   info->first_unseen ? cli_format(", such as %s,", info->first_unseen) : "");
}

void cli_input_remarks(const cli_input *input, const cli_arguments *arguments)
{
    const char *name = cli_input_name(input->path);
    phi_reader_info info = PHI_READER_INFO_INIT;
    phi_reader_describe(input->reader, &info);
    if (info.skipped_lines > 0)
        cli_remark(arguments, "%s: took %s above the table for a title", name,
                   cli_counted(info.skipped_lines, "line"));
    remark_on_values(name, &info, arguments);
    const int64_t dropped = total_of(info.dropped_values);
    if (dropped > 0)
        cli_remark(arguments, "%s: left out %s in columns that the model lacks", name,
                   cli_counted(dropped, "value"));
}

int64_t cli_input_bytes(const cli_input *input)
{
    const phi_reader_info *info = &input->info;
    int64_t value_size = info->type == PHI_F32 ? sizeof(float) : sizeof(double);
    if (info->sparse) value_size += sizeof(int32_t);
    const int64_t others = info->targets + input->weighted + info->sparse;
    return info->stored_values * value_size + info->rows * others * (int64_t)sizeof(double);
}

int64_t cli_held_bytes(const cli_input *input)
{
    enum { LARGEST_BATCH_BYTES = 16 << 20, BATCHES_IN_LIMIT = 4 }; /* as the reader has them */
    if (!input->info.streamed) return cli_input_bytes(input);
    const int64_t batch = input->memory_limit / BATCHES_IN_LIMIT;
    const int64_t row = cli_input_bytes(input) / (input->info.rows > 0 ? input->info.rows : 1);
    return row + (batch < LARGEST_BATCH_BYTES ? batch : LARGEST_BATCH_BYTES);
}

void cli_input_close(cli_input *input)
{
    phi_data_free(input->data);
    phi_reader_free(input->reader);
    input->data = NULL;
    input->reader = NULL;
}

cli_status cli_load_model_for(cli_arguments *arguments, const char *data_path, phi_model **model)
{
    if (cli_is_dash(arguments->operands[0]) && cli_is_dash(data_path))
        cli_refuse(arguments, "standard input can be read only once");
    CLI_TRY(arguments->status);
    return cli_agree(cli_check(phi_model_load(arguments->operands[0], model)));
}

cli_status cli_check_readable(const char *path)
{
    struct stat file;
    if (!path || cli_is_dash(path)) return CLI_DONE;
    if (stat(path, &file) == 0 && access(path, R_OK) == 0) {
        if (!S_ISDIR(file.st_mode)) return CLI_DONE;
        errno = EISDIR;
    }
    return cli_fail(CLI_FAILED, "cannot read %s: %s", path, strerror(errno));
}

const char *cli_input_name(const char *path)
{
    return cli_is_dash(path) ? "standard input" : path;
}
