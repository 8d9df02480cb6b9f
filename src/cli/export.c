/* phirisk export: a model in LIBLINEAR's or LIBSVM's format. */
#include "commands.h"
#include "common.h"

#include <phirisk/io.h>

static cli_status run(cli_arguments *arguments)
{
    CLI_LIST_NAMES(formats, phi_export_name);
    const int format = cli_choice(arguments, "to", formats, -1);
    if (format < 0) cli_refuse(arguments, "export needs --to liblinear or --to libsvm");
    CLI_TRY(arguments->status);
    CLI_TRY(cli_check_destinations(arguments, (const char *[]){"out", NULL}));
    const char *path = cli_has(arguments, "out") ? cli_value(arguments, "out") : "-";
    phi_model *model;
    CLI_TRY(cli_check(phi_model_load(arguments->operands[0], &model)));
    const cli_status status = cli_check(phi_model_export(model, (phi_export)format, path));
    phi_model_free(model);
    /* What a format cannot hold is a fact about the model, not a mistake in the flags. */
    return status == CLI_DONE ? CLI_DONE : CLI_FAILED;
}

static const cli_flag flags[] = {
    {"to", "FORMAT", "liblinear or libsvm"}, {"out", "FILE", "by default standard output"}, {0}};

const cli_command cli_export_command = {
    .name = "export",
    .operands = "MODEL",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "write a model for LIBLINEAR or LIBSVM",
    .description = "Write a model that liblinear-predict or svm-predict loads, and that gives the "
                   "same predictions. Where their format cannot hold the model, say why.",
    .groups = (const cli_flag_group[]){{"Flags", flags}, {0}},
    .examples = (const char *const[]){"phirisk export svm.phi --to liblinear --out svm.model",
                                      "phirisk export rbf.phi --to libsvm > rbf.model", NULL},
    .run = run,
};
