#include "score.h"

#include "common.h"
#include "ranks.h"
#include "text.h"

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

cli_status cli_score_file(phi_context *context, const char *path, const phi_reader_options *reading,
                          const phi_risk_options *loss, cli_arguments *arguments, cli_score *score)
{
    *score = (cli_score){.figures = PHI_EVALUATION_INIT};
    cli_input input = {0};
    cli_status status = cli_input_open(&input, path, reading);
    /* The test rows of a fit may keep their type: its --precision was for the training rows. */
    if (status == CLI_DONE && loss) status = cli_check_precision(&input, arguments);
    if (status == CLI_DONE) status = cli_input_bind(&input, context);
    if (status == CLI_DONE)
        status = cli_input_check(&input,
                                 phi_model_risk(reading->model, input.data, loss, &score->figures));
    if (status == CLI_DONE) {
        cli_input_remarks(&input, arguments);
        score->rows = input.rows;
    }
    cli_input_close(&input);
    return status;
}

void cli_json_set_figures(json_t *object, const phi_evaluation *figures)
{
    cli_json_set_number(object, "risk", figures->risk);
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
}
