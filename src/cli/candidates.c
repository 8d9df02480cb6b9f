#include "candidates.h"

#include "text.h"

#include <math.h>
#include <stdlib.h>

static int compare(double a, double b)
{
    return (a > b) - (a < b); /* 0 if they are NaN, as gamma is without a kernel */
}

static int compare_outer(const phi_curve_point *a, const phi_curve_point *b)
{
    const int by_gamma = compare(a->gamma, b->gamma);
    return by_gamma ? by_gamma : compare(a->l1, b->l1);
}

static int compare_points(const void *first, const void *second)
{
    const phi_curve_point *a = first, *b = second;
    const int by_outer = compare_outer(a, b);
    return by_outer ? by_outer : compare(a->mu, b->mu);
}

static phi_curve_point point_at(const cli_summary *summary, int64_t output, int64_t index)
{
    phi_curve_point point = PHI_CURVE_POINT_INIT;
    phi_model_curve(summary->model, output, index, &point);
    return point;
}

cli_candidates cli_candidates_of(const cli_summary *summary, int64_t output)
{
    const phi_report *report = &summary->reports[output];
    const phi_curve_point fitted = {
        .mu = report->mu, .l1 = report->l1, .gamma = summary->info.gamma};
    cli_candidates all = {.count = summary->info.curve_length,
                          .chosen = point_at(summary, output, 0)};
    all.points = cli_allocate(all.count, sizeof *all.points);
    for (int64_t i = 0; i < all.count; i++) {
        const phi_curve_point point = all.points[i] = point_at(summary, output, i);
        if (point.mu == fitted.mu &&
            (all.chosen.mu != fitted.mu || compare_outer(&point, &fitted) == 0))
            all.chosen = point;
    }
    qsort(all.points, all.count, sizeof *all.points, compare_points);
    const phi_curve_point *first = all.points, *last = all.points + all.count - 1;
    if (compare(first->l1, last->l1)) all.outer = CLI_L1;
    if (compare(first->gamma, last->gamma)) all.outer = CLI_GAMMA;
    return all;
}

bool cli_curve_is_shared(const cli_summary *summary)
{
    for (int64_t k = 1; k < summary->info.outputs; k++) {
        for (int64_t i = 0; i < summary->info.curve_length; i++) {
            const double own = point_at(summary, k, i).score, first = point_at(summary, 0, i).score;
            if (own != first && !(isnan(own) && isnan(first))) return false;
        }
    }
    return true;
}

double cli_parameter_of(const phi_curve_point *point, cli_parameter parameter)
{
    return parameter == CLI_GAMMA ? point->gamma : parameter == CLI_L1 ? point->l1 : point->mu;
}

bool cli_is_chosen(const cli_candidates *all, const phi_curve_point *point)
{
    return compare_points(point, &all->chosen) == 0;
}

cli_candidates cli_best_across(const cli_candidates *all)
{
    cli_candidates best = *all;
    best.points = cli_allocate(all->count, sizeof *best.points);
    best.count = 0;
    for (const phi_curve_point *point = all->points; point < all->points + all->count; point++) {
        if (best.count == 0 || compare_outer(point, &best.points[best.count - 1]))
            best.points[best.count++] = *point;
        phi_curve_point *kept = &best.points[best.count - 1];
        if (cli_is_chosen(all, kept)) continue;
        if (cli_is_chosen(all, point) || point->score < kept->score || isnan(kept->score))
            *kept = *point;
    }
    return best;
}

cli_candidates cli_along_mu(cli_candidates all, const phi_curve_point *point)
{
    while (compare_outer(&all.points[all.count - 1], point)) all.count--;
    for (; compare_outer(all.points, point); all.count--) all.points++;
    all.outer = CLI_MU;
    return all;
}

bool cli_is_grid(const cli_candidates *all)
{
    const int64_t width = cli_along_mu(*all, all->points).count;
    if (width == 1 || width == all->count || all->count % width) return false;
    for (int64_t i = width; i < all->count; i++)
        if (all->points[i].mu != all->points[i - width].mu) return false;
    return true;
}

const char *cli_criterion_text(phi_criterion criterion)
{
    switch (criterion) {
    case PHI_CRITERION_LOO: return "leave-one-out mean squared error";
    case PHI_CRITERION_GCV: return "generalised cross-validation";
    case PHI_CRITERION_LIKELIHOOD: return "minus the log marginal likelihood";
    case PHI_CRITERION_ERROR: return "held-out error";
    case PHI_CRITERION_BALANCED_ERROR: return "held-out balanced error";
    case PHI_CRITERION_AUC: return "held-out AUC";
    case PHI_CRITERION_LOG_LOSS: return "held-out log loss";
    case PHI_CRITERION_R2: return "held-out R^2";
    default: return "held-out risk";
    }
}

double cli_quoted_score(phi_criterion criterion, double score)
{
    return criterion == PHI_CRITERION_AUC || criterion == PHI_CRITERION_R2 ? 1 - score : score;
}

const char *cli_score_text(phi_criterion criterion, double score)
{
    if (isnan(score)) return "-";
    switch (criterion) {
    case PHI_CRITERION_ERROR:
    case PHI_CRITERION_BALANCED_ERROR: return cli_percent_text(score);
    case PHI_CRITERION_AUC:
    case PHI_CRITERION_R2: return cli_format("%.4f", 1 - score);
    default: return cli_digits_text(score, 6);
    }
}
