/* phirisk risk: a model's mean loss on data. */
#include "commands.h"
#include "common.h"
#include "ranks.h"
#include "score.h"
#include "summary.h"
#include "table.h"
#include "text.h"

#include <limits.h>
#include <math.h>

static phi_risk_options read_loss(cli_arguments *arguments, const phi_model_info *model)
{
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.loss = cli_loss(arguments, model->loss);
    const bool own =
        options.loss == model->loss && cli_loss_has(model->loss, PHI_LOSS_HAS_PARAMETER);
    options.loss_parameter =
        cli_loss_parameter(arguments, options.loss, own ? model->loss_parameter : PHI_DEFAULT);
    return options;
}

static void print_json(const phi_risk_options *loss, const cli_score *score,
                       const phi_context_info *device)
{
    json_t *document = cli_json_document();
    cli_json_set_text(document, "loss", phi_loss_name(loss->loss));
    cli_json_set_score(document, score);
    cli_json_set_device(document, device);
    cli_json_set_integer(document, "ranks", cli_current_communicator()->ranks);
    cli_json_print(document);
}

static void print_text(const phi_risk_options *loss, const cli_score *score)
{
    const phi_evaluation *figures = &score->figures, *constant = &score->baseline;
    cli_field("data", "%s", cli_counted(score->rows, "row"));
    cli_field("risk", "%.9g, the mean %s; the best constant has %.6g", figures->risk,
              cli_loss_text(loss->loss, loss->loss_parameter), constant->risk);
    if (!isnan(figures->error))
        cli_field("error", "%s; the best constant has %s", cli_percent_text(figures->error),
                  cli_percent_text(constant->error));
    if (!isnan(figures->rmse))
        cli_field("rmse", "%.9g; the best constant has %.6g", figures->rmse, constant->rmse);
    cli_print_figures(figures, constant, PHI_CRITERION_ERROR);
}

static cli_status score_model(cli_arguments *arguments, phi_model **model, phi_context **context)
{
    const phi_context_options wanted = cli_context_options(arguments);
    phi_reader_options reading = cli_reader_options(arguments);
    const char *path = cli_own_file(arguments, 1, &reading);
    CLI_TRY(cli_load_model_for(arguments, path, model));
    phi_model_info info = PHI_MODEL_INFO_INIT;
    phi_model_describe(*model, &info);
    const phi_risk_options loss = read_loss(arguments, &info);
    CLI_TRY(arguments->status);
    CLI_TRY(cli_agree(cli_check_destinations(arguments, (const char *[]){NULL})));
    reading.model = *model;
    CLI_TRY(cli_create_context(&wanted, context));
    cli_score score;
    CLI_TRY(cli_score_file(*context, path, &reading, &loss, arguments, &score));
    if (!cli_is_root()) return CLI_DONE;
    phi_context_info device = PHI_CONTEXT_INFO_INIT;
    phi_context_describe(*context, &device);
    if (cli_has(arguments, "json")) {
        print_json(&loss, &score, &device);
    } else {
        print_text(&loss, &score);
    }
    cli_remark_on_one_class(arguments, &score, cli_input_name(path));
    return CLI_DONE;
}

static cli_status run(cli_arguments *arguments)
{
    phi_model *model = NULL;
    phi_context *context = NULL;
    const cli_status status = score_model(arguments, &model, &context);
    phi_context_free(context);
    phi_model_free(model);
    return status;
}

static const cli_flag flags[] = {
    {"loss", "LOSS",
     "by default the model's own. Any that fit takes, or zero-one, sigmoid or ramp"},
    {"loss-param", "X", "epsilon, Huber's delta, the quantile q or the smoothed hinge's h"},
    {0}};

const cli_command cli_risk_command = {
    .name = "risk",
    .operands = "MODEL DATA",
    .least_operands = 2,
    .most_operands = INT_MAX,
    .summary = "score a model on data",
    .description = "Print a model's weighted mean loss on data, with no penalty. A classifier also "
                   "gets its error, balanced error, AUC and log loss, and a regression its root "
                   "mean squared error and R^2. The best constant's scores stand beside them.",
    .groups = (const cli_flag_group[]){{"Flags", flags},
                                       {NULL, cli_device_flags},
                                       {NULL, cli_json_flags},
                                       {NULL, cli_quiet_flags},
                                       {"Reading data", cli_target_flags},
                                       {NULL, cli_reading_flags},
                                       {0}},
    .examples = (const char *const[]){"phirisk risk svm.phi test.svm",
                                      "phirisk risk svm.phi test.svm --loss logistic --json",
                                      "phirisk risk ridge.phi x.npy --target y.npy", NULL},
    .distributed = true,
    .run = run,
};
