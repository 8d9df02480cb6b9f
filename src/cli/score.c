#include "score.h"

#include "candidates.h"
#include "common.h"
#include "ranks.h"
#include "table.h"
#include "text.h"

#include <math.h>
#include <sys/stat.h>

/* Whether the reader's first suggestion for this file is the option that names the column. A pipe
 * cannot be read twice, so it is taken to have the column. */
static bool lacks_column(const char *path, phi_reader_options reading, phi_option option)
{
    struct stat file;
    if (cli_is_dash(path) || stat(path, &file) != 0 || !S_ISREG(file.st_mode)) return false;
    reading.max_rows = reading.parts = 1;
    reading.part = 0;
    reading.gather = NULL;
    phi_reader *reader;
    const phi_status status = phi_reader_open(path, &reading, &reader);
    phi_reader_free(reader);
    return status != PHI_OK && phi_last_error_option(0) == option;
}

void cli_drop_absent_weights(const char *path, phi_reader_options *reading,
                             const cli_arguments *arguments)
{
    if (!reading->weights || !lacks_column(path, *reading, PHI_OPTION_WEIGHTS)) return;
    cli_remark(arguments, "%s has no column %s, so its rows count equally", path, reading->weights);
    reading->weights = NULL;
}

void cli_drop_absent_folds(const char *path, phi_reader_options *reading)
{
    double number;
    if (reading->kept_count > 0 && (!cli_read_number(reading->kept[0], &number) ||
                                    lacks_column(path, *reading, PHI_OPTION_KEPT)))
        reading->kept_count = 0;
}

phi_status cli_score_rows(const phi_model *model, const cli_input *input,
                          const phi_risk_options *loss, cli_score *score)
{
    *score = (cli_score){.figures = PHI_EVALUATION_INIT, .baseline = PHI_EVALUATION_INIT};
    phi_status status = phi_model_risk(model, input->data, loss, &score->figures);
    if (status == PHI_OK) status = phi_model_baseline(model, input->data, loss, &score->baseline);
    if (status == PHI_OK) score->rows = input->rows;
    return status;
}

cli_status cli_score_file(phi_context *context, const char *path, const phi_reader_options *reading,
                          const phi_risk_options *loss, cli_arguments *arguments, cli_score *score)
{
    cli_input input = {0};
    cli_status status = cli_input_open(&input, path, reading);
    /* The test rows of a fit may keep their type: its --precision was for the training rows. */
    if (status == CLI_DONE && loss) status = cli_check_precision(&input, arguments);
    if (status == CLI_DONE) status = cli_input_bind(&input, context);
    if (status == CLI_DONE)
        status = cli_input_check(&input, cli_score_rows(reading->model, &input, loss, score));
    if (status == CLI_DONE) cli_input_remarks(&input, arguments);
    cli_input_close(&input);
    return status;
}

void cli_print_figures(const phi_evaluation *figures, const phi_evaluation *constant,
                       phi_criterion except)
{
    const phi_evaluation *beside = constant ? constant : figures;
    const struct {
        phi_criterion criterion;
        const char *name;
        double score, of_constant;
    } each[] = {
        {PHI_CRITERION_ERROR, "error", figures->error, beside->error},
        {PHI_CRITERION_BALANCED_ERROR, "balanced error", figures->balanced_error,
         beside->balanced_error},
        {PHI_CRITERION_AUC, "AUC", 1 - figures->auc, 1 - beside->auc},
        {PHI_CRITERION_LOG_LOSS, "log loss", figures->log_loss, beside->log_loss},
        {PHI_CRITERION_R2, "R^2", 1 - figures->r2, NAN}}; /* it is relative to the constant */
    const char *text = "", *constants = "";
    for (int i = 0; i < CLI_COUNT(each); i++) {
        if (each[i].criterion == except || isnan(each[i].score)) continue;
        text = cli_format("%s%s%s %s", text, *text ? ", " : "", each[i].name,
                          cli_score_text(each[i].criterion, each[i].score));
        if (constant && !isnan(each[i].of_constant))
            constants = cli_format("%s%s%s", constants, *constants ? ", " : "; a constant has ",
                                   cli_score_text(each[i].criterion, each[i].of_constant));
    }
    if (*text) cli_field("", "%s%s", text, constants);
}

static const char *headline_of(const phi_evaluation *figures)
{
    const char *first = isnan(figures->error)
                            ? cli_format("rmse %.6g", figures->rmse)
                            : cli_format("error %s", cli_percent_text(figures->error));
    return cli_format("%s (risk %.6g)", first, figures->risk);
}

void cli_print_score(const char *name, phi_loss loss, const cli_score *score)
{
    const phi_evaluation *constant = &score->baseline;
    if (loss == PHI_LOSS_QUANTILE) { /* rmse and R^2 judge a model of the mean */
        cli_field(name, "risk %.6g on %s; the best constant has %.6g", score->figures.risk,
                  cli_counted(score->rows, "row"), constant->risk);
        return;
    }
    cli_field(name, "%s on %s; the best constant has %s", headline_of(&score->figures),
              cli_counted(score->rows, "row"),
              isnan(constant->error) ? cli_figure_text(constant->rmse)
                                     : cli_percent_text(constant->error));
    cli_print_figures(&score->figures, constant, PHI_CRITERION_ERROR);
}

void cli_remark_on_one_class(const cli_arguments *arguments, const cli_score *score,
                             const char *what)
{
    if (score->rows == 0 || score->figures.predicted_classes != 1 || !(score->baseline.error > 0))
        return;
    cli_remark(arguments,
               "the model predicts one class only, for every row of %s, as a constant does. Try a "
               "fit with --class-weight balanced or a weaker penalty, and judge it by AUC or "
               "balanced error",
               what);
}

void cli_json_set_figures(json_t *object, const phi_evaluation *figures)
{
    cli_json_set_if_known(object, "risk", figures->risk);
    cli_json_set_if_known(object, "error", figures->error);
    cli_json_set_if_known(object, "balanced_error", figures->balanced_error);
    cli_json_set_if_known(object, "auc", figures->auc);
    cli_json_set_if_known(object, "log_loss", figures->log_loss);
    cli_json_set_if_known(object, "rmse", figures->rmse);
    cli_json_set_if_known(object, "r2", figures->r2);
}

void cli_json_set_score(json_t *object, const cli_score *score)
{
    cli_json_set_integer(object, "rows", score->rows);
    cli_json_set_figures(object, &score->figures);
    cli_json_set_figures(cli_json_add_object(object, "baseline"), &score->baseline);
}
