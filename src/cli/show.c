/* phirisk show: what a model file holds. */
#include "commands.h"
#include "common.h"
#include "curve.h"
#include "plot.h"
#include "table.h"
#include "text.h"

#include <math.h>
#include <phirisk/io.h>
#include <stdlib.h>

enum { MOST_COLUMNS_LISTED = 40, MOST_OUTPUTS_LISTED = 6, MOST_LABELS_LISTED = 30 };

typedef struct contents {
    cli_summary summary;
    double *coefficients; /* outputs x terms */
    double *intercepts;
} contents;

typedef struct ranked_column {
    int64_t column;
    double size;
} ranked_column;

static void print_json(const contents *model)
{
    const phi_model_info *info = &model->summary.info;
    json_t *document = cli_json_document();
    cli_json_set_summary(document, &model->summary);
    if (info->target_names && info->class_count == 0)
        cli_json_set(document, "target_names", cli_json_texts(info->target_names, info->outputs));
    if (info->column_names)
        cli_json_set(document, "column_names", cli_json_texts(info->column_names, info->columns));
    if (info->schema)
        cli_json_set_text(document, "missing", phi_missing_name(info->schema->missing));
    cli_json_set(document, "intercept", cli_json_numbers(model->intercepts, info->outputs));
    const bool linear = info->kernel == PHI_KERNEL_NONE;
    json_t *lists = cli_json_add_list(document, linear ? "coef" : "support_coef");
    for (int64_t k = 0; k < info->outputs; k++)
        json_array_append_new(lists,
                              cli_json_numbers(model->coefficients + k * info->terms, info->terms));
    if (!linear) {
        json_t *rows = cli_json_add_list(document, "support_indices");
        for (int64_t j = 0; j < info->terms; j++)
            json_array_append_new(rows, json_integer(info->support_indices[j]));
    }
    cli_json_print(document);
}

static int larger_first(const void *first, const void *second)
{
    const ranked_column *a = first, *b = second;
    if (a->size != b->size) return a->size < b->size ? 1 : -1;
    return a->column > b->column ? 1 : -1;
}

/* In the file's order if all are listed, and otherwise by their largest coefficient. */
static const ranked_column *rank_columns(const contents *model, int64_t columns, int64_t outputs)
{
    ranked_column *ranked = cli_allocate(columns, sizeof *ranked);
    for (int64_t j = 0; j < columns; j++) {
        ranked[j].column = j;
        for (int64_t k = 0; k < outputs; k++)
            ranked[j].size = fmax(ranked[j].size, fabs(model->coefficients[k * columns + j]));
    }
    if (columns > MOST_COLUMNS_LISTED) qsort(ranked, columns, sizeof *ranked, larger_first);
    return ranked;
}

static const char *column_name(const phi_model_info *info, int64_t column)
{
    if (info->column_names) return info->column_names[column];
    return cli_format("column %lld", (long long)column + info->index_base);
}

static void print_coefficients(const contents *model)
{
    const phi_model_info *info = &model->summary.info;
    const int64_t outputs =
        info->outputs < MOST_OUTPUTS_LISTED ? info->outputs : MOST_OUTPUTS_LISTED;
    const int64_t columns = info->kernel == PHI_KERNEL_NONE ? info->columns : 0;
    char *alignment = memset(cli_allocate(outputs + 2, 1), 'r', outputs + 1);
    alignment[0] = 'l';
    cli_table table = {.alignment = alignment};
    cli_table_text(&table, "");
    for (int64_t k = 0; k < outputs; k++)
        cli_table_text(&table, info->outputs == 1 ? "coefficient" : cli_output_name(info, k));
    cli_table_text(&table, "intercept");
    for (int64_t k = 0; k < outputs; k++) cli_table_number(&table, model->intercepts[k]);
    const ranked_column *ranked = rank_columns(model, columns, outputs);
    for (int64_t j = 0; j < columns && j < MOST_COLUMNS_LISTED; j++) {
        cli_table_text(&table, column_name(info, ranked[j].column));
        for (int64_t k = 0; k < outputs; k++)
            cli_table_number(&table, model->coefficients[k * columns + ranked[j].column]);
    }
    cli_table_print(&table);
    if (columns > MOST_COLUMNS_LISTED)
        cli_line("the %d largest of %s; --json lists all", MOST_COLUMNS_LISTED,
                 cli_counted(columns, "column"));
    if (outputs < info->outputs)
        cli_line("the first %d of %s; --json lists all", MOST_OUTPUTS_LISTED,
                 cli_counted(info->outputs, "output"));
}

static void print_labels(const phi_model_info *info)
{
    const char *list = cli_class_name(info, 0);
    for (int64_t k = 1; k < info->class_count && k < MOST_LABELS_LISTED; k++)
        list = cli_format("%s, %s", list, cli_class_name(info, k));
    if (info->class_count > MOST_LABELS_LISTED) list = cli_format("%s, ...", list);
    if (info->outputs == 1)
        list = cli_format("%s; a positive score means %s", list, cli_class_name(info, 1));
    cli_field("labels", "%s", list);
}

static void print_text(const contents *model)
{
    const cli_summary *summary = &model->summary;
    const bool fitted = summary->whole.stop != PHI_STOP_NOT_FITTED;
    if (fitted) cli_field("fitted on", "%s", cli_shape_text(&summary->info));
    if (summary->info.class_count > 0) print_labels(&summary->info);
    const phi_schema *schema = summary->info.schema;
    if (schema && schema->missing != PHI_MISSING_REFUSE)
        cli_field("missing", "%s",
                  schema->missing == PHI_MISSING_DROP
                      ? "a row with a missing value is dropped"
                      : "a missing value becomes the training mean, or no category");
    cli_print_model(summary);
    cli_print_choice(summary);
    if (fitted) {
        cli_field("solver", "%s", cli_solver_text(summary));
        cli_print_objective(summary);
    }
    if (summary->info.dual_count > 0)
        cli_field("duals", "kept for %s", cli_counted(summary->info.dual_count, "row"));
    cli_blank_line();
    cli_print_outputs(summary);
    print_coefficients(model);
}

static cli_status show(const cli_arguments *arguments, const phi_model *loaded)
{
    contents model = {.summary = cli_summarise(loaded)};
    const int64_t outputs = model.summary.info.outputs, terms = model.summary.info.terms;
    model.coefficients = cli_allocate(outputs * terms, sizeof(double));
    model.intercepts = cli_allocate(outputs, sizeof(double));
    const phi_buffer coefficients = phi_buffer_f64(model.coefficients, outputs, terms);
    const phi_buffer intercepts = phi_buffer_f64(model.intercepts, outputs, 1);
    CLI_TRY(cli_check(phi_model_coefficients(loaded, &coefficients, &intercepts)));
    const char *duals = cli_value(arguments, "duals"), *plot = cli_value(arguments, "plot");
    if (duals) CLI_TRY(cli_write_duals(&model.summary, duals));
    if (plot) CLI_TRY(cli_plot_curve(&model.summary, plot));
    (cli_has(arguments, "json") ? print_json : print_text)(&model);
    return CLI_DONE;
}

static cli_status run(cli_arguments *arguments)
{
    if (cli_is_dash(cli_value(arguments, "duals")))
        return cli_fail(CLI_USAGE, "--duals needs a file; standard output is for the summary");
    CLI_TRY(cli_check_plot(cli_value(arguments, "plot")));
    CLI_TRY(cli_check_destinations(arguments, (const char *[]){"duals", "plot", NULL}));
    phi_model *model;
    CLI_TRY(cli_check(phi_model_load(arguments->operands[0], &model)));
    const cli_status status = show(arguments, model);
    phi_model_free(model);
    return status;
}

static const cli_flag flags[] = {
    {"duals", "FILE", "write the dual variables that fit --keep-duals kept, as text or .npy"},
    {"plot", "FILE", "draw the scores of the candidates that the fit compared, as .svg or .png"},
    {0}};

const cli_command cli_show_command = {
    .name = "show",
    .operands = "MODEL",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "describe a model",
    .description = "Describe a model: its loss, labels and penalty, how its fit ended, and its "
                   "coefficients, in the units of the raw columns.",
    .groups = (const cli_flag_group[]){{"Flags", flags}, {NULL, cli_json_flags}, {0}},
    .examples =
        (const char *const[]){"phirisk show ridge.phi", "phirisk show svm.phi --json", NULL},
    .run = run,
};
