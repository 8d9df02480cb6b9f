/* The results of a race as text tables. */
#include "tradeoff.h"

#include "candidates.h"
#include "common.h"
#include "table.h"
#include "text.h"

#include <math.h>

enum { VERDICT_WIDTH = 89 };

/* `headings` has commas between them. */
static cli_table start_table(const char *title, const char *alignment, const char *headings)
{
    cli_blank_line();
    cli_line("%s", title);
    cli_table table = {.alignment = alignment};
    int count;
    const char **names = cli_split(headings, &count);
    for (int i = 0; i < count; i++) cli_table_text(&table, names[i]);
    return table;
}

static void add_figure(cli_table *table, double value)
{
    cli_table_text(table, isnan(value) ? "-" : cli_format("%.3g", value));
}

static void add_name(cli_table *table, const phi_race_run *run)
{
    cli_table_text(table, phi_loss_name(run->loss));
    cli_table_text(table, run->method);
}

static void print_setting(const cli_race *race)
{
    const phi_race_info *info = &race->info;
    cli_field("data", "%s: %s, %s%s", race->data, cli_counted(info->rows, "row"),
              cli_counted(info->columns, "column"),
              race->generated ? cli_format(", noise %g", race->noise)
                              : cli_format(", %s", cli_counted(info->classes, "class")));
    cli_print_device(&race->device);
    if (race->generated) {
        cli_field("target", "an error of %s: the Bayes error of %s, plus %s",
                  cli_percent_text(info->target_error), cli_percent_text(info->bayes_error),
                  cli_percent_text(info->target_excess));
    } else {
        cli_field("target", "%s %s of %s on %s held out",
                  info->criterion == PHI_CRITERION_BALANCED_ERROR ? "a" : "an",
                  cli_race_score_name(race), cli_score_text(info->criterion, info->target_error),
                  cli_counted(info->evaluation_rows, "row"));
    }
    if (info->criterion != PHI_CRITERION_ERROR)
        cli_field("", "not the error, of which a constant has %s",
                  cli_percent_text(info->constant_error));
    if (info->criterion == PHI_CRITERION_BALANCED_ERROR)
        cli_field("classes", "balanced in training, as by fit --class-weight balanced");
    if (info->classes > 2) cli_field("losses", "all but softmax fit each class against the rest");
    if (info->batch < info->rows)
        cli_field("batch", "%s in a first-order step", cli_counted(info->batch, "row"));
}

static void print_throughput(const cli_race *race)
{
    const int64_t losses = cli_race_losses(race);
    const char *headings = "columns,batch", *alignment = "rr";
    for (int64_t k = 0; k < losses; k++) {
        headings = cli_format("%s,%s Mrows/s,GB/s", headings, phi_loss_name(race->timings[k].loss));
        alignment = cli_format("%srr", alignment);
    }
    const char *title =
        cli_format("Risk and gradient over %s, which the device reads at %.4g GB/s",
                   cli_bytes_text((double)race->info.sweep_bytes), race->info.bandwidth / 1e9);
    cli_table table = start_table(title, alignment, headings);
    for (int64_t i = 0; i < race->info.timings; i++) {
        const phi_race_timing *timing = &race->timings[i];
        if (i % losses == 0) {
            cli_table_text(&table, cli_grouped(timing->columns));
            cli_table_text(&table, cli_grouped(timing->batch));
        }
        cli_table_cell(&table, "%.2f", timing->rows_per_second / 1e6);
        cli_table_cell(&table, "%.1f", timing->bytes_per_second / 1e9);
    }
    cli_table_print(&table);
}

static void print_final_iterates(const cli_race *race)
{
    cli_table table =
        start_table("The runs", "llrrrrrrr",
                    cli_format("loss,method,mu,step,passes,time,Mrows/s,suboptimality,%s",
                               cli_race_score_name(race)));
    for (int64_t i = 0; i < race->info.runs; i++) {
        const phi_race_run *run = &race->runs[i];
        const phi_race_point *last = &race->traces[i][run->points - 1];
        add_name(&table, run);
        add_figure(&table, run->mu);
        add_figure(&table, run->step);
        cli_table_cell(&table, "%.0f", last->passes);
        cli_table_text(&table, cli_duration_text(last->seconds));
        add_figure(&table, run->rows_per_second / 1e6);
        add_figure(&table, last->suboptimality);
        cli_table_text(&table, cli_score_text(race->info.criterion, last->score));
    }
    cli_table_print(&table);
}

static void print_excesses(const cli_race *race)
{
    cli_table table = start_table(
        "The excess surrogate risk where they end, its parts, and its bound on the excess error",
        "llrrrrrr", "loss,method,excess,approx.,estimation,optimisation,bound,excess error");
    for (int64_t i = 0; i < race->info.runs; i++) {
        const phi_race_run *run = &race->runs[i];
        const phi_race_point *last = &race->traces[i][run->points - 1];
        const double figures[] = {last->excess_surrogate, run->approximation, run->estimation,
                                  last->optimisation,     last->bound,        last->excess_error};
        add_name(&table, run);
        for (int k = 0; k < CLI_COUNT(figures); k++) add_figure(&table, figures[k]);
    }
    cli_table_print(&table);
}

static void add_time_to_target(cli_table *table, double seconds, double passes)
{
    cli_table_text(table, isinf(seconds) ? "never" : cli_duration_text(seconds));
    cli_table_text(table, isinf(passes) ? "-" : cli_format("%.4g", passes));
}

static void print_times_to_target(const cli_race *race)
{
    cli_table table = start_table(
        "Time to the target", race->generated ? "llrrrr" : "llrr",
        cli_format("loss,method,reached,passes%s", race->generated ? ",guaranteed,passes" : ""));
    for (const phi_race_run *run = race->runs; run < race->runs + race->info.runs; run++) {
        add_name(&table, run);
        add_time_to_target(&table, run->seconds_to_target, run->passes_to_target);
        if (race->generated)
            add_time_to_target(&table, run->seconds_to_guarantee, run->passes_to_guarantee);
    }
    cli_table_print(&table);
}

/* Generated rows have exact errors, and no standard error. */
static void print_accuracy(const cli_race *race)
{
    const phi_race_info *info = &race->info;
    const bool plain = info->criterion == PHI_CRITERION_ERROR, sampled = !race->generated;
    cli_table table = start_table("Accuracy at the optimum",
                                  cli_format("lr%s%s", sampled ? "r" : "", plain ? "" : "r"),
                                  cli_format("model,%s%s%s", cli_race_score_name(race),
                                             sampled ? ",+/-" : "", plain ? "" : ",error"));
    for (const phi_race_run *run = race->runs; run < race->runs + info->runs; run++) {
        if (run->first_order) continue;
        cli_table_text(&table, phi_loss_name(run->loss));
        cli_table_text(&table, cli_score_text(info->criterion, run->score_at_optimum));
        if (sampled)
            cli_table_text(&table, info->criterion == PHI_CRITERION_AUC
                                       ? cli_format("%.4f", run->standard_error)
                                       : cli_percent_text(run->standard_error));
        if (!plain) cli_table_text(&table, cli_percent_text(run->error_at_optimum));
    }
    cli_table_text(&table, "a constant");
    cli_table_text(&table, cli_score_text(info->criterion, info->constant_score));
    if (sampled) cli_table_text(&table, "");
    if (!plain) cli_table_text(&table, cli_percent_text(info->constant_error));
    cli_table_print(&table);
}

static void print_wrapped(const char *name, const char *text)
{
    for (; *text; name = "") {
        int length = (int)strnlen(text, VERDICT_WIDTH);
        while (text[length] && text[length] != ' ') length--;
        cli_field(name, "%.*s", length, text);
        text += length + (text[length] == ' ');
    }
}

void cli_print_race(const cli_race *race)
{
    print_setting(race);
    if (race->info.timings > 0) print_throughput(race);
    print_final_iterates(race);
    if (race->generated) print_excesses(race);
    print_times_to_target(race);
    print_accuracy(race);
    cli_blank_line();
    print_wrapped("speed", race->info.speed_verdict);
    print_wrapped("accuracy", race->info.accuracy_verdict);
}
