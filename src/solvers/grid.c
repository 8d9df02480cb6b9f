#include "solvers/grid.h"

#include <math.h>
#include <stdlib.h>

static int descending(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a < b) - (a > b);
}

phi_status phi_user_grid(const phi_problem *problem, double **mu, int64_t *count)
{
    const phi_fit_options *options = &problem->options;
    *count = options->grid_count;
    PHI_TRY(PHI_NEW_HOST(problem->context, *count, mu));
    for (int64_t i = 0; i < *count; i++)
        PHI_TRY(phi_problem_mu(problem, options->grid_kind, options->grid[i], *mu + i));
    qsort(*mu, (size_t)*count, sizeof **mu, descending);
    return PHI_OK;
}

void phi_log_grid(double high, double low, int64_t count, double *grid)
{
    for (int64_t i = 0; i < count; i++)
        grid[i] = high * pow(low / high, (double)i / (double)phi_max(count - 1, 1));
}

static double sum_deviations(const phi_problem *problem, double power)
{
    double sum = 0;
    for (int64_t j = 0; j < problem->data->columns; j++)
        sum += pow(problem->moments.deviations[j] * phi_problem_scale(problem, j), power);
    return sum > 0 ? sum : 1;
}

double phi_row_spread(const phi_problem *problem)
{
    return sum_deviations(problem, 2);
}

/* One that makes gamma times the kernel's measure about 1 for a typical pair of rows. */
static double typical_gamma(const phi_problem *problem)
{
    switch (problem->kernel.kind) {
    case PHI_KERNEL_LAPLACIAN: return 1 / sum_deviations(problem, 1);
    case PHI_KERNEL_MATERN32:
    case PHI_KERNEL_MATERN52: return 1 / sqrt(phi_row_spread(problem));
    default: return 1 / phi_row_spread(problem);
    }
}

typedef struct gamma_search {
    const phi_problem *problem;
    phi_gamma_scorer *scorer;
    void *state;
    int tried;
    double gamma, score; /* the best so far */
    double latest;       /* the score of the last one tried */
} gamma_search;

static phi_status try_gamma(gamma_search *search, double gamma, bool *better)
{
    *better = false;
    if (search->tried == PHI_MOST_GAMMAS ||
        (search->tried > 0 && search->problem->watch->cancelled))
        return PHI_OK;
    double score = NAN;
    search->tried++;
    PHI_TRY(search->scorer(search->state, gamma, &score));
    search->latest = score;
    *better = score < search->score;
    if (*better) {
        search->gamma = gamma;
        search->score = score;
    }
    return PHI_OK;
}

/* Step by `factor` for as long as that pays. */
static phi_status walk(gamma_search *search, double factor, bool *moved)
{
    *moved = false;
    for (bool better = true; better; *moved |= better)
        PHI_TRY(try_gamma(search, search->gamma * factor, &better));
    return PHI_OK;
}

/* Whether the last score is worse than the best by about a twentieth of the error. */
static bool clearly_worse(const gamma_search *search)
{
    const phi_problem *problem = search->problem;
    const double share = 0.05;
    const double unit = problem->options.criterion == PHI_CRITERION_LIKELIHOOD
                            ? (double)(problem->moments.weighted_rows * problem->outputs) / 2
                            : search->score;
    return !(search->latest <= search->score + share * unit);
}

/* Too small a gamma sees only noise, and the score is flat there: go on up until it has turned. */
static phi_status climb(gamma_search *search, double factor)
{
    const int least_steps = 2, most_steps = 6;
    double gamma = search->gamma;
    bool better = false;
    for (int step = 0;
         better || step < least_steps || (step < most_steps && !clearly_worse(search)); step++) {
        gamma *= factor;
        PHI_TRY(try_gamma(search, gamma, &better));
    }
    return PHI_OK;
}

phi_status phi_search_gamma(const phi_problem *problem, phi_gamma_scorer *scorer, void *state,
                            double *best)
{
    static const double coarse = 4, finer[] = {2, M_SQRT2};
    const double typical = typical_gamma(problem);
    gamma_search search = {problem, scorer, state, 0, typical, INFINITY, INFINITY};
    bool moved = false;
    PHI_TRY(try_gamma(&search, typical, &moved));
    PHI_TRY(climb(&search, coarse));
    if (search.gamma == typical) PHI_TRY(walk(&search, 1 / coarse, &moved));
    for (size_t i = 0; i < sizeof finer / sizeof *finer; i++) {
        PHI_TRY(try_gamma(&search, search.gamma * finer[i], &moved));
        if (!moved) PHI_TRY(try_gamma(&search, search.gamma / finer[i], &moved));
    }
    *best = search.gamma;
    return PHI_OK;
}
