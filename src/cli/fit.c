/* phirisk fit. Flags and files are checked before the fit, and the model is written before any
 * other result, so that a mistake elsewhere cannot lose a long fit. */
#include "commands.h"
#include "common.h"
#include "curve.h"
#include "fit_request.h"
#include "plot.h"
#include "progress.h"
#include "ranks.h"
#include "score.h"
#include "sink.h"
#include "suggestions.h"
#include "table.h"
#include "text.h"

#include <limits.h>
#include <malloc.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

typedef struct job {
    cli_arguments *arguments;
    cli_fit_request request;
    phi_context *context;
    phi_context_info device;
    cli_input input;
    phi_model *warm_start, *model;
    phi_status outcome;
    const char *message, *suggestions; /* why the outcome is not PHI_OK, and what would help */
    double read_seconds, fit_seconds;
    int64_t bytes_exchanged; /* with the other ranks, until the fit ended */
    bool saved;
    cli_score train, test;
    cli_path path;
} job;

static cli_status check_files(job *work)
{
    const cli_fit_request *request = &work->request;
    CLI_TRY(cli_check_readable(request->test_path));
    if (request->warm_start_path)
        CLI_TRY(cli_check(phi_model_load(request->warm_start_path, &work->warm_start)));
    if (!cli_is_root()) return CLI_DONE;
    CLI_TRY(cli_check_plot(request->plot_path));
    return cli_check_destinations(work->arguments,
                                  (const char *[]){"model", "duals", "plot", NULL});
}

static cli_status open_device(job *work)
{
    /* glibc raises its mmap threshold up to 32 MiB, and smaller freed blocks then stay resident. */
    if (cli_has(work->arguments, "memory")) mallopt(M_MMAP_THRESHOLD, 256 << 10);
    CLI_TRY(cli_create_context(&work->request.device, &work->context));
    work->device = PHI_CONTEXT_INFO_INIT;
    phi_context_describe(work->context, &work->device);
    work->device.name = cli_format("%s", work->device.name);
    work->device.reason = cli_format("%s", work->device.reason);
    return CLI_DONE;
}

static bool rows_share_budget(const job *work)
{
    return work->device.device == PHI_DEVICE_CPU;
}

/* About what its file takes; 0 for no model. */
static int64_t bytes_of(const phi_model *model)
{
    int64_t bytes = 0;
    if (model) phi_model_save_bytes(model, NULL, 0, &bytes);
    return bytes;
}

/* What the command holds during the fit, beside the rows. */
static int64_t other_bytes(const job *work)
{
    enum { FOLD_BYTES = 48 }; /* of a row: its text, its key twice, and its fold */
    return bytes_of(work->warm_start) +
           (work->request.folds ? FOLD_BYTES * work->input.info.rows : 0);
}

/* On the CPU the rows and the work on them share one budget, so a new context gets the rest. */
static cli_status charge_rows_to_budget(job *work)
{
    if (!rows_share_budget(work)) return CLI_DONE;
    phi_context_options options = work->request.device;
    options.device = PHI_DEVICE_CPU;
    const int64_t left =
        cli_room_in(work->device.memory_limit) - cli_held_bytes(&work->input) - other_bytes(work);
    options.memory_limit = left > 0 ? left : 1;
    phi_context_free(work->context);
    work->context = NULL;
    return cli_create_context(&options, &work->context);
}

/* Where either is a .npy file, the training rows' targets and weights are not the test rows'. */
static cli_status check_npy_test(job *work)
{
    cli_arguments *arguments = work->arguments;
    phi_reader_options *reading = &work->request.test_reading;
    if (!cli_has(arguments, "test-target")) reading->target_count = 0;
    if (!cli_has(arguments, "test-weights")) reading->weights = NULL;
    if (reading->target_count == 0 && cli_is_npy(work->request.test_path))
        return cli_fail(CLI_USAGE, "--test needs --test-target for .npy rows");
    CLI_TRY(cli_check_readable(cli_value(arguments, "test-target")));
    return cli_check_readable(reading->weights);
}

static cli_status read_data(job *work)
{
    cli_fit_request *request = &work->request;
    const double started = cli_seconds();
    CLI_TRY(cli_input_open(&work->input, request->data_path, &request->reading));
    CLI_TRY(cli_check_precision(&work->input, work->arguments));
    if (request->folds) CLI_TRY(cli_read_folds(request, &work->input, &request->options));
    work->read_seconds = cli_seconds() - started;
    cli_input_remarks(&work->input, work->arguments);
    cli_remark_on_width(work->arguments, &work->input);
    cli_remark_on_labels(work->arguments, &work->input);
    cli_complete_options(work->arguments, &work->input.info, &request->options);
    CLI_TRY(work->arguments->status);
    if (request->test_path &&
        (work->input.info.format == PHI_FORMAT_NPY || cli_is_npy(request->test_path)))
        CLI_TRY(cli_agree(check_npy_test(work)));
    return charge_rows_to_budget(work);
}

static cli_status try_fit(job *work)
{
    const double started = cli_seconds();
    CLI_TRY(cli_input_bind(&work->input, work->context));
    phi_fit_options options = work->request.options;
    options.warm_start = work->warm_start;
    cli_progress progress;
    cli_progress_begin(&progress, work->arguments, &options);
    work->outcome = phi_fit(work->input.data, &options, &work->model);
    work->fit_seconds = cli_seconds() - started;
    cli_progress_end(&progress);
    work->message = cli_format("%s", phi_last_error());
    work->suggestions = cli_suggestions();
    phi_context_info after = PHI_CONTEXT_INFO_INIT;
    phi_context_describe(work->context, &after);
    work->bytes_exchanged = after.bytes_exchanged;
    return CLI_DONE;
}

/* Whether rows that are held take a good part of the budget, and the fit could stream them. */
static bool streaming_makes_room(const job *work)
{
    enum { LEAST_SHARE = 16 };
    const phi_fit_options *options = &work->request.options;
    const cli_input *input = &work->input;
    const bool needs_all_rows = options->solver == PHI_SOLVER_COORDINATE_DESCENT ||
                                (options->kernel != PHI_KERNEL_NONE && options->landmarks == 0);
    struct stat file;
    return rows_share_budget(work) && work->device.ranks == 1 && !needs_all_rows &&
           !input->info.streamed && cli_input_bytes(input) > input->memory_limit / LEAST_SHARE &&
           strcmp(input->path, "-") != 0 && stat(input->path, &file) == 0 && S_ISREG(file.st_mode);
}

static cli_status stream_rows(job *work)
{
    phi_reader_options reading = work->request.reading;
    reading.memory_limit = 1 + cli_input_bytes(&work->input) / 2;
    cli_input_close(&work->input);
    CLI_TRY(cli_input_open(&work->input, work->request.data_path, &reading));
    return charge_rows_to_budget(work);
}

static cli_status fit(job *work)
{
    CLI_TRY(try_fit(work));
    if (work->outcome == PHI_ERROR_MEMORY && streaming_makes_room(work)) {
        CLI_TRY(stream_rows(work));
        CLI_TRY(try_fit(work));
    }
    /* The library's figures leave out the rows, which are not its own. */
    if (work->outcome == PHI_ERROR_MEMORY && rows_share_budget(work))
        return cli_fail(CLI_FAILED,
                        "%s; allow %lld more bytes in --memory for the rows themselves, and 12 MiB "
                        "and 4%% for the program%s",
                        work->message, (long long)cli_input_bytes(&work->input) + other_bytes(work),
                        work->suggestions);
    return cli_input_check(&work->input, work->model ? PHI_OK : work->outcome);
}

static cli_status save_model(job *work)
{
    if (!work->request.model_path || !cli_is_root()) return CLI_DONE;
    const cli_status status = cli_check(phi_model_save(work->model, work->request.model_path));
    work->saved = status == CLI_DONE;
    return status == CLI_DONE ? CLI_DONE : CLI_FAILED;
}

static bool any_rank_interrupted(void)
{
    int64_t interruptions;
    return cli_sum_over_ranks(cli_interrupted(), &interruptions) != CLI_DONE || interruptions > 0;
}

/* The user did not ask for these scores, so they are left out where memory is short. */
static cli_status unless_out_of_memory(const job *work, phi_status status)
{
    return status == PHI_ERROR_MEMORY ? CLI_DONE : cli_input_check(&work->input, status);
}

/* The best constant, weighted as the held-out scores are. A link is fitted without class weights.
 */
static cli_status score_constant(job *work, cli_summary *summary)
{
    const phi_fit_options *options = &work->request.options;
    phi_evaluation *baseline = cli_allocate(1, sizeof *baseline);
    *baseline = work->train.rows > 0 ? work->train.baseline : PHI_EVALUATION_INIT;
    if (work->train.rows == 0) {
        const phi_status status = phi_model_baseline(work->model, work->input.data, NULL, baseline);
        if (status != PHI_OK) return unless_out_of_memory(work, status);
    }
    const double unweighted_log_loss = baseline->log_loss;
    summary->class_weighted = options->balance_classes || options->class_weight_count > 0;
    if (summary->class_weighted && summary->info.curve_length > 0)
        CLI_TRY(cli_weighted_baseline(work->model, &work->input, options, baseline));
    if (options->probabilities) baseline->log_loss = unweighted_log_loss;
    summary->baseline = baseline;
    return CLI_DONE;
}

/* A test replaces the training scores. On streamed rows they would take more passes than ridge. */
static cli_status use_training_rows(job *work, cli_summary *summary)
{
    int64_t streamed;
    if (any_rank_interrupted()) return CLI_DONE;
    CLI_TRY(cli_sum_over_ranks(work->input.info.streamed, &streamed));
    if (!work->request.test_path && (!streamed || summary->info.class_count > 0))
        CLI_TRY(unless_out_of_memory(
            work, cli_score_rows(work->model, &work->input, NULL, &work->train)));
    if (!streamed || summary->info.curve_length > 0) CLI_TRY(score_constant(work, summary));
    if (!work->request.plot_path || summary->info.curve_length == 0) return CLI_DONE;
    return cli_fit_path(work->arguments, work->input.data, &work->request.options, summary,
                        &work->path);
}

static cli_status test_model(job *work)
{
    if (!work->request.test_path || any_rank_interrupted()) return CLI_DONE;
    phi_reader_options reading = work->request.test_reading;
    reading.model = work->model;
    if (cli_has(work->arguments, "memory")) { /* subtract the model, but leave room for a batch */
        const int64_t left = reading.memory_limit - bytes_of(work->model),
                      least = reading.memory_limit / 16;
        reading.memory_limit = 1 + (left > least ? left : least);
    }
    if (!cli_has(work->arguments, "test-weights"))
        cli_drop_absent_weights(work->request.test_path, &reading, work->arguments);
    cli_drop_absent_folds(work->request.test_path, &reading);
    cli_suggest_test_flags(true);
    const cli_status status = cli_score_file(work->context, work->request.test_path, &reading, NULL,
                                             work->arguments, &work->test);
    cli_suggest_test_flags(false);
    return status;
}

static void print_json(const job *work, const cli_summary *summary)
{
    json_t *document = cli_json_document();
    cli_json_set_text(document, "status", phi_status_name(work->outcome));
    cli_json_set_device(document, &work->device);
    cli_json_set_integer(document, "ranks", cli_current_communicator()->ranks);
    if (work->device.ranks > 1)
        cli_json_set_integer(document, "bytes_exchanged", work->bytes_exchanged);
    cli_json_set_boolean(document, "streamed", work->input.info.streamed);
    json_t *seconds = cli_json_add_object(document, "seconds");
    cli_json_set_number(seconds, "read", work->read_seconds);
    cli_json_set_number(seconds, "fit", work->fit_seconds);
    if (work->saved) cli_json_set_text(document, "model", work->request.model_path);
    if (work->train.rows > 0)
        cli_json_set_score(cli_json_add_object(document, "train"), &work->train);
    if (work->test.rows > 0) cli_json_set_score(cli_json_add_object(document, "test"), &work->test);
    cli_json_set_summary(document, summary);
    cli_json_print(document);
}

/* The tables come first, so that the summary is what stays on the screen. */
static void print_text(const job *work, const cli_summary *summary)
{
    cli_print_curve(summary);
    cli_print_outputs(summary);
    cli_field("data", "%s", cli_shape_text(&summary->info));
    cli_print_model(summary);
    cli_print_choice(summary);
    cli_print_device(&work->device);
    cli_field("solver", "%s", cli_solver_text(summary));
    cli_field("time", "%s to read, %s to fit%s", cli_duration_text(work->read_seconds),
              cli_duration_text(work->fit_seconds),
              work->input.info.streamed ? ", streaming the rows in every pass" : "");
    cli_print_objective(summary);
    if (work->train.rows > 0) cli_print_score("train", summary->info.loss, &work->train);
    if (work->test.rows > 0) cli_print_score("test", summary->info.loss, &work->test);
    if (work->saved) cli_field("saved", "%s", work->request.model_path);
}

static cli_status exit_status(const job *work)
{
    const char *kept =
        work->saved ? cli_format("; the best model so far is in %s", work->request.model_path) : "";
    if (work->outcome == PHI_CANCELLED || cli_interrupted())
        return cli_fail(CLI_INTERRUPTED, "interrupted%s", kept);
    if (work->outcome == PHI_OK) return CLI_DONE;
    const bool spent = cli_summarise(work->model).whole.stop == PHI_STOP_MAX_PASSES;
    const char *advice =
        spent ? "; see --max-passes" : "; a larger --tol or penalty, or --standardize, helps";
    return cli_fail(CLI_NOT_CONVERGED, "not converged: %s%s%s", work->message,
                    *work->suggestions ? work->suggestions : advice, kept);
}

static cli_status first_of(cli_status earlier, cli_status later)
{
    return earlier != CLI_DONE ? earlier : later;
}

/* With every target inside the epsilon tube, the optimum is a constant model. */
static void remark_on_tube(const job *work, const cli_summary *summary)
{
    const phi_model_info *info = &summary->info;
    if (info->loss != PHI_LOSS_EPS_INSENSITIVE || work->outcome != PHI_OK) return;
    for (int64_t output = 0; output < info->outputs; output++) {
        if (summary->reports[output].objective > 0 && info->terms > 0) continue;
        cli_remark(work->arguments,
                   "the model of %s is a constant, with no support rows: every target lies within "
                   "epsilon (%g) of it. Give a smaller --loss-param",
                   info->outputs > 1 ? cli_output_name(info, output) : "the target",
                   info->loss_parameter);
        return;
    }
}

/* A loss that grows linearly does not keep pace with |w|^2 when the targets are in large units.
 * Where the penalty alone stops w, it is half of what the model gains over a constant. */
static void remark_on_default_penalty(const job *work, const cli_summary *summary)
{
    const phi_report *whole = &summary->whole;
    if (!summary->baseline || summary->info.class_count > 0 ||
        summary->info.loss == PHI_LOSS_SQUARE || cli_gives_l2(work->arguments) ||
        cli_has(work->arguments, "l1") || work->outcome != PHI_OK)
        return;
    const double gain = summary->baseline->risk - whole->risk;
    if (gain > 1e-6 * whole->risk && whole->objective - whole->risk > 0.4 * gain)
        cli_remark(work->arguments, "the default penalty is strong for targets in these units, and "
                                    "holds the model near a constant; try --mu auto");
}

/* Each result is delivered even if one before it failed. */
static cli_status deliver(job *work)
{
    const cli_fit_request *request = &work->request;
    cli_status status = cli_agree(save_model(work));
    cli_summary summary = cli_summarise(work->model);
    status = first_of(status, use_training_rows(work, &summary));
    cli_input_close(&work->input); /* makes room for the test rows */
    status = first_of(status, test_model(work));
    if (!cli_is_root()) return status;
    (cli_has(work->arguments, "json") ? print_json : print_text)(work, &summary);
    cli_remark_on_classes(work->arguments, &summary.info);
    cli_remark_on_units(work->arguments, &summary.info);
    remark_on_tube(work, &summary);
    remark_on_default_penalty(work, &summary);
    cli_remark_on_one_class(work->arguments, &work->train, "the training data");
    cli_remark_on_one_class(work->arguments, &work->test, "the test data");
    if (work->outcome != PHI_CANCELLED)
        cli_remark_on_choice(work->arguments, &summary, &request->options);
    if (request->duals_path && !cli_interrupted())
        status = first_of(status, cli_write_duals(&summary, request->duals_path));
    if (request->plot_path && !cli_interrupted())
        status = first_of(status, cli_plot_curve(&summary, &work->path, request->plot_path));
    /* After a successful fit, an error is a failure and not bad usage. */
    return cli_is_failure(status) ? CLI_FAILED : first_of(status, exit_status(work));
}

static cli_status run_job(job *work)
{
    CLI_TRY(work->arguments->status);
    CLI_TRY(cli_agree(check_files(work)));
    CLI_TRY(open_device(work));
    CLI_TRY(read_data(work));
    CLI_TRY(fit(work));
    return deliver(work);
}

static cli_status run(cli_arguments *arguments)
{
    job work = {.arguments = arguments, .request = cli_read_fit_request(arguments)};
    const cli_status status = run_job(&work);
    cli_input_close(&work.input);
    phi_context_free(work.context);
    phi_model_free(work.model);
    phi_model_free(work.warm_start);
    return status;
}

const cli_command cli_fit_command = {
    .name = "fit",
    .operands = "DATA",
    .least_operands = 1,
    .most_operands = INT_MAX,
    .summary = "fit a model, and prove how near the optimum it is",
    .description =
        "Minimise a weighted mean loss plus mu |w|^2 and optionally l1 |w|_1, and prove a gap: a "
        "bound on how far the objective is above its minimum, relative to the objective. DATA is "
        "LIBSVM text, "
        "a table or .npy, plain or gzip; - is standard input. Ctrl-C keeps the best "
        "model so far.",
    .groups = cli_fit_flag_groups,
    .examples =
        (const char *const[]){
            "phirisk fit houses.csv --target price --standardize --model ridge.phi",
            "phirisk fit houses.csv --target price --mu auto --plot curve.png",
            "phirisk fit train.svm --loss hinge --C 1 --test test.svm --model svm.phi",
            "phirisk fit train.svm --loss logistic --C 0.1,1,10 --cv 5",
            "phirisk fit digits.csv --loss softmax --C auto --model digits.phi",
            "phirisk fit churn.csv --loss logistic --standardize --l1 auto --criterion auc",
            "phirisk fit x.npy --target y.npy --kernel rbf --landmarks 2000 --memory 4G", NULL},
    .distributed = true,
    .run = run,
};
