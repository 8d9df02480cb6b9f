#include "summary.h"

#include "common.h"
#include "curve.h"
#include "sink.h"
#include "table.h"
#include "text.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_OUTPUTS_LISTED = 30 };

/* Whether there are several outputs, each with an objective of its own. Softmax has one for all. */
static bool has_separate_outputs(const phi_model_info *info)
{
    return info->outputs > 1 && !cli_loss_has(info->loss, PHI_LOSS_IS_JOINT);
}

static void add_report(phi_report *whole, const phi_report *report, bool shared_work)
{
    whole->objective += report->objective;
    whole->risk += report->risk;
    whole->score += report->score;
    whole->log_likelihood += report->log_likelihood;
    if (report->amplitude != whole->amplitude) whole->amplitude = NAN;
    if (report->mu != whole->mu) whole->mu = whole->degrees_of_freedom = NAN;
    if (!(report->gap <= whole->gap) && !isnan(whole->gap)) {
        whole->gap = report->gap;
        whole->stop = report->stop;
    }
    whole->passes =
        shared_work ? fmax(whole->passes, report->passes) : whole->passes + report->passes;
    if (!shared_work) whole->iterations += report->iterations;
    if (report->iterations > whole->iterations) whole->iterations = report->iterations;
}

cli_summary cli_summarise(const phi_model *model)
{
    cli_summary summary = {.model = model, .info = PHI_MODEL_INFO_INIT};
    phi_model_describe(model, &summary.info);
    summary.reports = cli_allocate(summary.info.outputs, sizeof *summary.reports);
    for (int64_t k = 0; k < summary.info.outputs; k++) {
        summary.reports[k] = PHI_REPORT_INIT;
        phi_model_report(model, k, &summary.reports[k]);
    }
    summary.whole = summary.reports[0];
    for (int64_t k = 1; k < summary.info.outputs; k++)
        summary.whole.nonzero += summary.reports[k].nonzero;
    if (!has_separate_outputs(&summary.info)) return summary;
    for (int64_t k = 1; k < summary.info.outputs; k++)
        add_report(&summary.whole, &summary.reports[k], summary.info.loss == PHI_LOSS_SQUARE);
    summary.whole.score /= (double)summary.info.outputs;
    return summary;
}

void cli_use_model_mu(const cli_summary *summary, phi_fit_options *options)
{
    options->penalty_kind = PHI_PENALTY_MU;
    options->penalty = summary->reports[0].mu;
    if (!isnan(summary->whole.mu)) return;
    double *mu = cli_allocate(summary->info.outputs, sizeof *mu);
    for (int64_t k = 0; k < summary->info.outputs; k++) mu[k] = summary->reports[k].mu;
    options->penalties = mu;
    options->penalty_count = summary->info.outputs;
}

const char *cli_class_name(const phi_model_info *info, int64_t place)
{
    if (info->class_names) return info->class_names[place];
    return cli_exact(info->classes[place], cli_allocate(CLI_NUMBER_SIZE, 1));
}

const char *cli_output_name(const phi_model_info *info, int64_t output)
{
    if (info->class_count > 0) return cli_class_name(info, info->outputs == 1 ? 1 : output);
    if (info->target_names) return info->target_names[output];
    return cli_format("target %lld", (long long)output + 1);
}

const char *cli_column_name(const phi_model_info *info, int64_t column)
{
    if (info->column_names) return info->column_names[column];
    return cli_format("column %lld", (long long)column + info->index_base);
}

double cli_column_spread(const phi_model_info *info, int64_t column)
{
    return info->column_deviations ? info->column_deviations[column] : 1;
}

static int larger_first(const void *first, const void *second)
{
    const cli_ranked *a = first, *b = second;
    if (a->size != b->size) return a->size < b->size ? 1 : -1;
    return a->place > b->place ? 1 : -1;
}

void cli_sort_largest_first(cli_ranked *items, int64_t count)
{
    qsort(items, count, sizeof *items, larger_first);
}

const char *cli_penalty_name(const phi_model_info *info)
{
    return info->loss == PHI_LOSS_SQUARE ? "alpha" : "C";
}

double cli_penalty_of(const phi_model_info *info, double mu)
{
    const double alpha = mu * info->total_weight;
    return info->loss == PHI_LOSS_SQUARE ? alpha : 1 / (2 * alpha);
}

const char *cli_shape_text(const phi_model_info *info)
{
    const char *outputs = cli_counted(info->outputs, "target");
    if (info->class_count > 0) {
        outputs = cli_counted(info->class_count, "class");
    } else if (info->outputs == 1 && info->target_names) {
        outputs = cli_format("target %s", info->target_names[0]);
    }
    return cli_format("%s, %s, %s", cli_counted(info->rows, "row"),
                      cli_counted(info->columns, "column"), outputs);
}

const char *cli_loss_text(phi_loss loss, double parameter)
{
    if (!cli_loss_has(loss, PHI_LOSS_HAS_PARAMETER) || parameter == PHI_DEFAULT)
        return cli_format("%s loss", phi_loss_name(loss));
    const char *name = "h";
    if (loss == PHI_LOSS_EPS_INSENSITIVE) name = "epsilon";
    if (loss == PHI_LOSS_HUBER) name = "delta";
    if (loss == PHI_LOSS_QUANTILE) name = "q";
    return cli_format("%s loss (%s %g)", phi_loss_name(loss), name, parameter);
}

const char *cli_solver_text(const cli_summary *summary)
{
    const phi_report *whole = &summary->whole;
    const char *passes = cli_counted((int64_t)ceil(whole->passes), "pass");
    if (whole->iterations == 0) return cli_format("%s: %s", phi_solver_name(whole->solver), passes);
    return cli_format("%s: %s, %s", phi_solver_name(whole->solver),
                      cli_counted(whole->iterations, "iteration"), passes);
}

static void print_kernel(const phi_model_info *info)
{
    const char *text = phi_kernel_name(info->kernel);
    if (cli_kernel_has_gamma(info->kernel)) text = cli_format("%s, gamma %g", text, info->gamma);
    if (info->kernel == PHI_KERNEL_POLYNOMIAL)
        text = cli_format("%s, degree %d, coef0 %g", text, info->degree, info->coef0);
    const bool landmarks = info->gap_of == PHI_GAP_OF_LANDMARKS;
    cli_field("kernel", "%s, on %s", text,
              cli_counted(info->terms, landmarks ? "landmark" : "support row"));
}

static const char *l2_text(const cli_summary *summary)
{
    const phi_model_info *info = &summary->info;
    const double mu = summary->whole.mu;
    if (isnan(mu)) return "a mu for each output";
    if (!(mu * info->total_weight > 0)) return cli_format("mu %g", mu);
    return cli_format("mu %g (%s %g)", mu, cli_penalty_name(info), cli_penalty_of(info, mu));
}

static void print_penalty(const cli_summary *summary)
{
    const phi_report *whole = &summary->whole;
    if (!(whole->l1 > 0)) {
        cli_field("penalty", "%s", l2_text(summary));
        return;
    }
    cli_field("penalty", "l1 %g, %s", whole->l1, l2_text(summary));
    cli_field("nonzero", "%s of %s", cli_grouped(whole->nonzero),
              cli_counted(summary->info.outputs * summary->info.terms, "coefficient"));
}

void cli_print_model(const cli_summary *summary)
{
    const phi_model_info *info = &summary->info;
    cli_field("model", "%s%s%s%s%s", cli_loss_text(info->loss, info->loss_parameter),
              info->kernel == PHI_KERNEL_NONE ? ", linear" : "",
              info->class_count > 0 && has_separate_outputs(info) ? ", one against the rest" : "",
              info->standardize ? ", standardised" : "", info->intercept ? "" : ", no intercept");
    if (info->loss == PHI_LOSS_LOGISTIC && info->class_count > 2)
        cli_field("",
                  "--loss softmax fits the classes together, as multinomial logistic regression");
    if (info->kernel != PHI_KERNEL_NONE) print_kernel(info);
    if (!isnan(summary->reports[0].mu)) print_penalty(summary);
    if (info->link_offsets)
        cli_field("link", "probabilities fitted to held-out scores, with slope %g",
                  info->link_slope);
}

void cli_print_gap(const cli_summary *summary, const char *verdict)
{
    const phi_report *whole = &summary->whole;
    const bool several = has_separate_outputs(&summary->info);
    cli_field("objective", "%.9g (risk %.9g)%s", whole->objective, whole->risk,
              several ? ", summed over the outputs" : "");
    cli_field("gap", "%.2g%s, %s", whole->gap, several ? " at most" : "", verdict);
}

void cli_print_objective(const cli_summary *summary)
{
    static const char *const endings[] = {[PHI_STOP_CONVERGED] = "converged",
                                          [PHI_STOP_ROUNDING] = "not converged: held by rounding",
                                          [PHI_STOP_MAX_PASSES] = "not converged: out of passes",
                                          [PHI_STOP_CANCELLED] = "not converged: interrupted",
                                          [PHI_STOP_NOT_FITTED] = "not fitted"};
    const phi_report *whole = &summary->whole;
    cli_print_gap(summary, endings[whole->stop]);
    if (summary->info.gap_of == PHI_GAP_OF_LANDMARKS)
        cli_field("", "of the problem restricted to the landmarks, not of the exact one");
    if (summary->info.gap_of == PHI_GAP_OF_MOMENTS)
        cli_field("", "of the problem that the accumulated moments define");
    if (isfinite(whole->amplitude * whole->mu))
        cli_field("amplitude", "%.6g; noise has the variance %.6g", whole->amplitude,
                  whole->amplitude * whole->mu * summary->info.total_weight);
    if (isfinite(whole->log_likelihood))
        cli_field("evidence", "log marginal likelihood %.9g", whole->log_likelihood);
}

void cli_print_outputs(const cli_summary *summary)
{
    const phi_model_info *info = &summary->info;
    if (!has_separate_outputs(info) || isnan(summary->reports[0].mu)) return;
    const bool scored = isnan(summary->whole.mu) && !isnan(summary->whole.score);
    cli_table table = {.alignment = scored ? "lrrrrr" : "lrrrr"};
    const char *headings[] = {
        info->class_count ? "class" : "target", "mu", "objective", "gap", "passes",
        phi_criterion_name(info->criterion)};
    for (int i = 0; table.alignment[i]; i++) cli_table_text(&table, headings[i]);
    for (int64_t k = 0; k < info->outputs && k < MOST_OUTPUTS_LISTED; k++) {
        const phi_report *report = &summary->reports[k];
        cli_table_text(&table, cli_output_name(info, k));
        cli_table_cell(&table, "%.3e", report->mu);
        cli_table_text(&table, cli_digits_text(report->objective, 6));
        cli_table_cell(&table, "%.1e", report->gap);
        cli_table_cell(&table, "%.0f", ceil(report->passes));
        if (scored) cli_table_number(&table, report->score);
    }
    cli_table_print(&table);
    if (info->outputs > MOST_OUTPUTS_LISTED)
        cli_line("and %s more; --json lists all", cli_grouped(info->outputs - MOST_OUTPUTS_LISTED));
    cli_blank_line();
}

static void set_report(json_t *object, const phi_model_info *info, const phi_report *report)
{
    cli_json_set_text(object, "solver", phi_solver_name(report->solver));
    cli_json_set_number(object, "mu", report->mu);
    cli_json_set_number(object, "alpha", report->mu * info->total_weight);
    cli_json_set_number(object, "C", 1 / (2 * report->mu * info->total_weight));
    cli_json_set_number(object, "l1", report->l1);
    cli_json_set_integer(object, "nonzero", report->nonzero);
    cli_json_set_number(object, "objective", report->objective);
    cli_json_set_number(object, "risk", report->risk);
    cli_json_set_number(object, "gap", report->gap);
    cli_json_set_text(object, "stop", phi_stop_name(report->stop));
    cli_json_set_integer(object, "iterations", report->iterations);
    cli_json_set_number(object, "passes", report->passes);
    cli_json_set_if_known(object, "score", report->score);
    cli_json_set_if_known(object, "degrees_of_freedom", report->degrees_of_freedom);
    cli_json_set_if_known(object, "log_likelihood", report->log_likelihood);
    cli_json_set_if_known(object, "amplitude", report->amplitude);
}

static void set_kernel(json_t *object, const phi_model_info *info)
{
    cli_json_set_text(object, "kernel", phi_kernel_name(info->kernel));
    if (cli_kernel_has_gamma(info->kernel)) cli_json_set_number(object, "gamma", info->gamma);
    if (info->kernel == PHI_KERNEL_POLYNOMIAL) {
        cli_json_set_integer(object, "degree", info->degree);
        cli_json_set_number(object, "coef0", info->coef0);
    }
    cli_json_set_integer(object, "support_rows", info->terms);
}

static json_t *json_labels(const phi_model_info *info)
{
    if (info->class_names) return cli_json_texts(info->class_names, info->class_count);
    return cli_json_numbers(info->classes, info->class_count);
}

static void set_outputs(json_t *object, const cli_summary *summary)
{
    const phi_model_info *info = &summary->info;
    const bool own_curves = !cli_curve_is_shared(summary);
    json_t *list = cli_json_add_list(object, "outputs");
    for (int64_t k = 0; k < info->outputs; k++) {
        json_t *entry = cli_json_append_object(list);
        cli_json_set_text(entry, "name", cli_output_name(info, k));
        set_report(entry, info, &summary->reports[k]);
        cli_json_set_choice(entry, summary, k);
        if (own_curves) cli_json_set_curve(entry, summary, k);
    }
}

void cli_json_set_summary(json_t *object, const cli_summary *summary)
{
    const phi_model_info *info = &summary->info;
    cli_json_set_integer(object, "rows", info->rows);
    cli_json_set_integer(object, "columns", info->columns);
    cli_json_set_text(object, "loss", phi_loss_name(info->loss));
    if (cli_loss_has(info->loss, PHI_LOSS_HAS_PARAMETER))
        cli_json_set_number(object, "loss_param", info->loss_parameter);
    cli_json_set(object, "labels", json_labels(info));
    cli_json_set_boolean(object, "standardize", info->standardize);
    if (info->kernel != PHI_KERNEL_NONE) set_kernel(object, info);
    if (info->link_offsets) {
        json_t *link = cli_json_add_object(object, "link");
        cli_json_set_number(link, "slope", info->link_slope);
        cli_json_set(link, "offsets", cli_json_numbers(info->link_offsets, info->outputs));
    }
    set_report(object, info, &summary->whole);
    cli_json_set_text(object, "gap_of", phi_gap_of_name(info->gap_of));
    cli_json_set_choice(object, summary, PHI_EACH_OUTPUT);
    if (info->curve_length > 0)
        cli_json_set_text(object, "criterion", phi_criterion_name(info->criterion));
    if (cli_curve_is_shared(summary)) cli_json_set_curve(object, summary, 0);
    if (info->outputs > 1) set_outputs(object, summary);
}

cli_status cli_write_duals(const cli_summary *summary, const char *path)
{
    const int64_t outputs = summary->info.outputs, rows = summary->info.dual_count;
    if (rows == 0)
        return cli_fail(CLI_FAILED, "the model holds no dual variables; fit with --keep-duals");
    const phi_buffer duals =
        phi_buffer_f64(cli_allocate(outputs * rows, sizeof(double)), outputs, rows);
    CLI_TRY(cli_check(phi_model_duals(summary->model, &duals)));
    return cli_write_by_output(path, &duals);
}
