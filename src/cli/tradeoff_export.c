/* The results of a race as JSON and CSV. */
#include "tradeoff.h"

#include "common.h"
#include "output.h"

/* The figures of a trace's point, under the same names in both forms. */
#define FIGURE(name)                                                                               \
    {                                                                                              \
#name, offsetof(phi_race_point, name)                                                      \
    }
static const struct {
    const char *name;
    size_t offset;
} figures[] = {
    FIGURE(passes), FIGURE(seconds),      FIGURE(suboptimality), FIGURE(excess_surrogate),
    FIGURE(bound),  FIGURE(excess_error), FIGURE(optimisation),  FIGURE(risk),
    FIGURE(error),  FIGURE(score),        FIGURE(seconds_noise)};

static double figure_of(const phi_race_point *point, int which)
{
    double value;
    memcpy(&value, (const char *)point + figures[which].offset, sizeof value);
    return value;
}

static void set_run(json_t *object, const phi_race_run *run, const phi_race_point *trace)
{
    cli_json_set_text(object, "loss", phi_loss_name(run->loss));
    cli_json_set_text(object, "method", run->method);
    cli_json_set_boolean(object, "first_order", run->first_order);
    cli_json_set_number(object, "mu", run->mu);
    cli_json_set_number(object, "step", run->step);
    cli_json_set_number(object, "rows_per_second", run->rows_per_second);
    cli_json_set_number(object, "seconds_to_target", run->seconds_to_target);
    cli_json_set_number(object, "passes_to_target", run->passes_to_target);
    cli_json_set_number(object, "seconds_to_guarantee", run->seconds_to_guarantee);
    cli_json_set_number(object, "passes_to_guarantee", run->passes_to_guarantee);
    cli_json_set_number(object, "approximation", run->approximation);
    cli_json_set_number(object, "estimation", run->estimation);
    cli_json_set_number(object, "error_at_optimum", run->error_at_optimum);
    cli_json_set_number(object, "bound_at_optimum", run->bound_at_optimum);
    cli_json_set_number(object, "score_at_optimum", run->score_at_optimum);
    cli_json_set_number(object, "standard_error", run->standard_error);
    cli_json_set_number(object, "allowed_excess", run->allowed_excess);
    cli_json_set_boolean(object, "beats_constant", run->beats_constant);
    cli_json_set_boolean(object, "predicts_one_class", run->predicts_one_class);
    json_t *list = cli_json_add_list(object, "trace");
    for (int64_t i = 0; i < run->points; i++) {
        json_t *point = cli_json_append_object(list);
        for (int k = 0; k < CLI_COUNT(figures); k++)
            cli_json_set_number(point, figures[k].name, figure_of(&trace[i], k));
    }
}

static void set_timing(json_t *object, const phi_race_timing *timing)
{
    cli_json_set_text(object, "loss", phi_loss_name(timing->loss));
    cli_json_set_integer(object, "columns", timing->columns);
    cli_json_set_integer(object, "batch", timing->batch);
    cli_json_set_number(object, "rows_per_second", timing->rows_per_second);
    cli_json_set_number(object, "bytes_per_second", timing->bytes_per_second);
}

static json_t *winner_of(int64_t run)
{
    return run == PHI_NO_WINNER ? json_null() : json_integer(run);
}

void cli_print_race_json(const cli_race *race)
{
    const phi_race_info *info = &race->info;
    json_t *document = cli_json_document();
    cli_json_set_device(document, &race->device);
    cli_json_set_text(document, "data", race->data);
    cli_json_set_boolean(document, "generated", race->generated);
    cli_json_set_integer(document, "rows", info->rows);
    cli_json_set_integer(document, "columns", info->columns);
    cli_json_set_integer(document, "evaluation_rows", info->evaluation_rows);
    cli_json_set_integer(document, "batch", info->batch);
    cli_json_set_integer(document, "classes", info->classes);
    cli_json_set_text(document, "criterion", phi_criterion_name(info->criterion));
    json_t *baseline = cli_json_add_object(document, "baseline");
    cli_json_set_number(baseline, "score", info->constant_score);
    cli_json_set_number(baseline, "error", info->constant_error);
    cli_json_set_number(document, "bayes_error", info->bayes_error);
    cli_json_set_number(document, "target_error", info->target_error);
    cli_json_set_number(document, "target_excess", info->target_excess);
    cli_json_set(document, "winner", winner_of(info->winner));
    cli_json_set(document, "guarantee_winner", winner_of(info->guarantee_winner));
    cli_json_set(document, "accuracy_winner", winner_of(info->accuracy_winner));
    cli_json_set_number(document, "accuracy_difference", info->accuracy_difference);
    cli_json_set_number(document, "accuracy_standard_error", info->accuracy_standard_error);
    cli_json_set_text(document, "verdict", info->verdict);
    cli_json_set_text(document, "speed_verdict", info->speed_verdict);
    cli_json_set_text(document, "accuracy_verdict", info->accuracy_verdict);
    cli_json_set_integer(document, "sweep_bytes", info->sweep_bytes);
    cli_json_set_number(document, "bandwidth", info->bandwidth);
    json_t *timings = cli_json_add_list(document, "throughput");
    for (int64_t i = 0; i < info->timings; i++)
        set_timing(cli_json_append_object(timings), &race->timings[i]);
    json_t *runs = cli_json_add_list(document, "runs");
    for (int64_t i = 0; i < info->runs; i++)
        set_run(cli_json_append_object(runs), &race->runs[i], race->traces[i]);
    cli_json_print(document);
}

cli_status cli_write_traces(const cli_race *race, const char *path)
{
    cli_output output;
    CLI_TRY(cli_output_open(&output, path));
    cli_csv_text(&output, "loss");
    cli_csv_text(&output, "method");
    for (int k = 0; k < CLI_COUNT(figures); k++) cli_csv_text(&output, figures[k].name);
    cli_csv_end_row(&output);
    for (int64_t run = 0; run < race->info.runs; run++) {
        for (int64_t i = 0; i < race->runs[run].points; i++) {
            cli_csv_text(&output, phi_loss_name(race->runs[run].loss));
            cli_csv_text(&output, race->runs[run].method);
            for (int k = 0; k < CLI_COUNT(figures); k++)
                cli_csv_number(&output, figure_of(&race->traces[run][i], k));
            cli_csv_end_row(&output);
        }
    }
    return cli_output_close(&output, cli_output_check(&output));
}
