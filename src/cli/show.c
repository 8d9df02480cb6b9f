/* phirisk show: what a model file holds. */
#include "commands.h"
#include "common.h"
#include "curve.h"
#include "plot.h"
#include "table.h"
#include "text.h"

#include <math.h>
#include <phirisk/io.h>

enum { MOST_COLUMNS_LISTED = 40, MOST_OUTPUTS_LISTED = 6, MOST_LABELS_LISTED = 30 };

typedef struct contents {
    cli_summary summary;
    double *coefficients; /* outputs x terms */
    double *intercepts;
} contents;

static void print_json(const contents *model)
{
    const phi_model_info *info = &model->summary.info;
    json_t *document = cli_json_document();
    cli_json_set_summary(document, &model->summary);
    if (info->target_names && info->class_count == 0)
        cli_json_set(document, "target_names", cli_json_texts(info->target_names, info->outputs));
    if (info->column_names)
        cli_json_set(document, "column_names", cli_json_texts(info->column_names, info->columns));
    if (info->column_deviations)
        cli_json_set(document, "column_deviations",
                     cli_json_numbers(info->column_deviations, info->columns));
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

/* The columns with a coefficient that is not 0, by the largest of their terms in any output. */
static const cli_ranked *rank_columns(const contents *model, int64_t *count)
{
    const phi_model_info *info = &model->summary.info;
    const int64_t columns = info->kernel == PHI_KERNEL_NONE ? info->columns : 0;
    cli_ranked *ranked = cli_allocate(columns, sizeof *ranked);
    *count = 0;
    for (int64_t j = 0; j < columns; j++) {
        double largest = 0;
        for (int64_t k = 0; k < info->outputs; k++)
            largest = fmax(largest, fabs(model->coefficients[k * columns + j]));
        if (largest > 0) ranked[(*count)++] = (cli_ranked){j, largest * cli_column_spread(info, j)};
    }
    cli_sort_largest_first(ranked, *count);
    return ranked;
}

static void print_omissions(const contents *model, int64_t used_columns)
{
    const phi_model_info *info = &model->summary.info;
    if (used_columns > MOST_COLUMNS_LISTED)
        cli_line("the %d largest of %s; --json lists all", MOST_COLUMNS_LISTED,
                 cli_counted(used_columns, "column"));
    if (info->outputs > MOST_OUTPUTS_LISTED)
        cli_line("the first %d of %s; --json lists all", MOST_OUTPUTS_LISTED,
                 cli_counted(info->outputs, "output"));
    if (info->kernel != PHI_KERNEL_NONE) return;
    int64_t zeros = 0;
    for (int64_t j = 0; j < info->outputs * info->columns; j++)
        zeros += model->coefficients[j] == 0;
    const int64_t count = info->outputs * info->columns;
    cli_line("%s of %s %s zero", cli_grouped(zeros), cli_counted(count, "coefficient"),
             zeros == 1 || count == 1 ? "is" : "are");
}

static void print_coefficients(const contents *model)
{
    const phi_model_info *info = &model->summary.info;
    const int64_t outputs =
        info->outputs < MOST_OUTPUTS_LISTED ? info->outputs : MOST_OUTPUTS_LISTED;
    const bool sized = info->column_deviations != NULL;
    char *alignment = memset(cli_allocate(outputs + 3, 1), 'r', outputs + 1 + sized);
    alignment[0] = 'l';
    cli_table table = {.alignment = alignment};
    cli_table_text(&table, "");
    for (int64_t k = 0; k < outputs; k++)
        cli_table_text(&table, info->outputs == 1 ? "coefficient" : cli_output_name(info, k));
    if (sized) cli_table_text(&table, info->outputs == 1 ? "x deviation" : "largest x deviation");
    cli_table_text(&table, "intercept");
    for (int64_t k = 0; k < outputs; k++) cli_table_number(&table, model->intercepts[k]);
    if (sized) cli_table_text(&table, "");
    int64_t count;
    const cli_ranked *ranked = rank_columns(model, &count);
    for (int64_t j = 0; j < count && j < MOST_COLUMNS_LISTED; j++) {
        const double *coefficients = model->coefficients + ranked[j].place;
        cli_table_text(&table, cli_column_name(info, ranked[j].place));
        for (int64_t k = 0; k < outputs; k++)
            cli_table_number(&table, coefficients[k * info->columns]);
        const double sign = info->outputs == 1 ? *coefficients : 1;
        if (sized) cli_table_text(&table, cli_digits_text(copysign(ranked[j].size, sign), 3));
    }
    cli_table_print(&table);
    print_omissions(model, count);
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
    if (plot) CLI_TRY(cli_plot_curve(&model.summary, NULL, plot));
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
                   "coefficients, in the units of the raw columns. The terms that move the score "
                   "most come first.",
    .groups = (const cli_flag_group[]){{"Flags", flags}, {NULL, cli_json_flags}, {0}},
    .examples =
        (const char *const[]){"phirisk show ridge.phi", "phirisk show svm.phi --json", NULL},
    .run = run,
};
