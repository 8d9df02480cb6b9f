/* The flags of `phirisk fit` that speak of the data's labels and columns. */
#include "fit_request.h"

#include "common.h"
#include "ranks.h"
#include "sink.h"
#include "text.h"

#include <strings.h>

enum { MOST_COLUMNS_NAMED = 8, ROWS_FOR_A_LABEL = 5, MANY_CLASSES = 6 };
enum { MANY_COLUMNS = 5000000, BYTES_PER_COLUMN = 300 };

static bool find_label(const phi_reader_info *data, const char *name, double *label)
{
    for (int64_t k = 0; k < data->class_count; k++) {
        *label = data->classes[k];
        if (strcmp(name, data->class_names[k]) == 0) return true;
    }
    return data->class_count == 0 && cli_read_number(name, label);
}

/* A label may itself hold '=' or ',', so the weight is what follows the last '='. */
static const char *label_of(const char *pair)
{
    const char *equals = strrchr(pair, '=');
    return equals ? cli_format("%.*s", (int)(equals - pair), pair) : pair;
}

static void add_class_weight(cli_arguments *arguments, const phi_reader_info *data,
                             const char *pair, phi_fit_options *options)
{
    const int64_t count = options->class_weight_count++;
    double *labels = cli_grow((double *)options->class_labels, count, sizeof *labels);
    double *weights = cli_grow((double *)options->class_weights, count, sizeof *weights);
    options->class_labels = labels;
    options->class_weights = weights;
    const char *equals = strrchr(pair, '='), *name = label_of(pair);
    if (!equals || !cli_read_number(equals + 1, &weights[count]) || weights[count] < 0)
        cli_refuse(arguments,
                   "--class-weight takes balanced, or LABEL=W with W at least 0, not '%s'", pair);
    if (!find_label(data, name, &labels[count]))
        cli_refuse(arguments, "--class-weight: no row has the label '%s'", name);
    for (int64_t i = 0; i < count; i++)
        if (labels[i] == labels[count])
            cli_refuse(arguments, "--class-weight names the label '%s' twice", name);
}

static void read_class_weights(cli_arguments *arguments, const phi_reader_info *data,
                               phi_fit_options *options)
{
    int count;
    const char **values = cli_values(arguments, "class-weight", &count);
    for (int i = 0; i < count; i++) {
        if (strcmp(values[i], "balanced") == 0) {
            if (count > 1)
                cli_refuse(arguments,
                           "--class-weight takes balanced or weights by label, not both");
            options->balance_classes = 1;
            continue;
        }
        double label;
        int pair_count = 1;
        const bool whole = find_label(data, label_of(values[i]), &label);
        const char **pairs = whole ? &values[i] : cli_split(values[i], &pair_count);
        for (int k = 0; k < pair_count; k++) add_class_weight(arguments, data, pairs[k], options);
    }
}

void cli_complete_options(cli_arguments *arguments, const phi_reader_info *data,
                          phi_fit_options *options)
{
    read_class_weights(arguments, data, options);
    if (options->length_scales && options->length_scale_count != data->columns)
        cli_refuse(arguments, "--length-scales needs a number for each of the %s, and has %s",
                   cli_counted(data->columns, "column"), cli_grouped(options->length_scale_count));
}

/* The rows of each class, on all ranks; or NULL. A fault in reading is left for the fit to meet. */
static const int64_t *count_labels(const cli_input *input)
{
    const int64_t classes = input->info.class_count;
    int64_t *rows = cli_allocate(classes, sizeof *rows);
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    while (phi_reader_next(input->reader, &batch) == PHI_OK && batch.rows > 0)
        for (int64_t i = 0; i < batch.rows; i++) rows[(int64_t)cli_element(batch.y, i, 0)]++;
    phi_reader_rewind(input->reader);
    void *gathered;
    if (cli_gather(rows, classes * sizeof *rows, &gathered) != CLI_DONE) return NULL;
    int64_t *all = gathered;
    for (int64_t i = classes; i < classes * cli_current_communicator()->ranks; i++)
        all[i % classes] += all[i];
    return all;
}

/* Where classes have many rows, a word that only one has is most likely another, misspelt. */
static void remark_on_lone_labels(const cli_arguments *arguments, const cli_input *input)
{
    const phi_reader_info *data = &input->info;
    if (data->class_count <= 2 || input->rows < ROWS_FOR_A_LABEL * data->class_count) return;
    const int64_t *rows = count_labels(input);
    int64_t lone = 0, first = 0;
    for (int64_t k = 0; rows && k < data->class_count; k++)
        if (rows[k] == 1 && lone++ == 0) first = k;
    if (lone > 0)
        cli_remark(arguments, "the label '%s' is a class of one row%s", data->class_names[first],
                   lone > 1 ? cli_format(", like %s", cli_counted(lone - 1, "other")) : "");
}

/* So that a column that was meant to hold numbers does not pass unnoticed. */
static void remark_on_categories(const cli_arguments *arguments, const cli_input *input)
{
    const phi_schema *schema = input->info.schema;
    const char *list = "";
    int64_t count = 0;
    for (int64_t j = 0; schema && j < schema->column_count; j++) {
        const phi_schema_column *column = &schema->columns[j];
        if (column->kind != PHI_COLUMN_CATEGORIES || ++count > MOST_COLUMNS_NAMED) continue;
        list = cli_format("%s%s%s (%s)", list, count > 1 ? ", " : "", column->name,
                          cli_counted(column->category_count, "value"));
    }
    if (count > 0)
        cli_remark(arguments, "%s: took %s as categories: %s%s", cli_input_name(input->path),
                   cli_counted(count, "column"), list, count > MOST_COLUMNS_NAMED ? ", ..." : "");
}

void cli_remark_on_labels(const cli_arguments *arguments, const cli_input *input)
{
    const phi_reader_info *data = &input->info;
    remark_on_categories(arguments, input);
    remark_on_lone_labels(arguments, input);
    static const char *const gaps[] = {"NA", "N/A", "#N/A", "NaN", "NULL", "?"};
    for (int64_t k = 0; k < data->class_count; k++) {
        const char *name = data->class_names[k];
        for (int i = 0; i < CLI_COUNT(gaps); i++)
            if (strcasecmp(name, gaps[i]) == 0)
                cli_remark(arguments, "the label '%s' is a class, not a missing value", name);
    }
}

/* The usual cause is a target that is a quantity or an identifier. */
void cli_remark_on_classes(const cli_arguments *arguments, const phi_model_info *model)
{
    if (model->class_count < MANY_CLASSES || 2 * model->class_count <= model->rows) return;
    cli_remark(arguments,
               "there are %s classes in %s, too many to learn. Check --target; if it is a "
               "quantity, fit it with a loss such as square",
               cli_grouped(model->class_count), cli_counted(model->rows, "row"));
}

/* A stray index is the usual cause, and without a word the fit would just seem to hang. */
void cli_remark_on_width(const cli_arguments *arguments, const cli_input *data)
{
    const phi_reader_info *info = &data->info;
    const int64_t values = info->stored_values * cli_current_communicator()->ranks;
    if (info->columns < MANY_COLUMNS || values > info->columns / 10) return;
    cli_remark(arguments,
               "%s: its largest index makes %s, nearly all of them empty. The fit takes time and "
               "about %s for them; renumbering the columns saves both",
               cli_input_name(data->path), cli_counted(info->columns, "column"),
               cli_bytes_text((double)info->columns * BYTES_PER_COLUMN));
}
