/* Choosing gamma. Scores are flat wherever the kernel matrix does not change, or does not yet
 * resolve the targets, so the range comes from the kernel matrix and not from them. */
#include "solvers/operators/nystrom/landmarks.h"
#include "solvers/select/grid.h"

#include <math.h>
#include <stdlib.h>

/* Step k is the gamma typical * 2^(k / 2). A rung is a factor of 4. */
enum { RUNG = 4, MOST_RUNGS = 60, MOST_LOWER_RUNGS = 10, LEAST_RUNGS = 2 };
/* Trials in all, in a typical search, and that the scan leaves for refining its best. */
enum { MOST_TRIALS = 40, USUAL_TRIALS = 8, REFINING_TRIALS = 8 };
enum { PROBE_ROWS = 32, BLOCK_ROWS = 1 << 16 };

/* Shares of the error by which a score is clearly worse, and worth another step. */
static const double clear_loss = 0.05, worthwhile_gain = 1e-3;
/* A rung that takes less than this off the logarithm of a row's neighbours changes too little. */
static const double least_change = 0.2;

typedef struct trial {
    int step;
    double gamma, score;
} trial;

typedef struct gamma_search {
    const phi_problem *problem;
    phi_gamma_scorer *scorer;
    void *state;
    double typical;
    int lower_rungs;          /* to score below the typical gamma */
    int rungs;                /* past these, the kernel tells nothing more */
    bool changes[MOST_RUNGS]; /* from each rung to the next */
    int tried;
    trial trials[MOST_TRIALS], best;
} gamma_search;

static double gamma_at(const gamma_search *search, int step)
{
    return search->typical * exp2(step / 2.0);
}

/* ---- The range */

/* One that makes gamma times the kernel's measure about 1 for a typical pair of rows. */
static double typical_gamma(const phi_problem *problem, const phi_eigenvalues *columns)
{
    double size = 0;
    switch (problem->kernel.kind) {
    case PHI_KERNEL_LAPLACIAN:
        for (int64_t j = 0; j < problem->data->columns; j++)
            size += problem->moments.deviations[j] * phi_problem_scale(problem, j);
        break;
    case PHI_KERNEL_MATERN32:
    case PHI_KERNEL_MATERN52: size = sqrt(columns->spread); break;
    case PHI_KERNEL_POLYNOMIAL: size = columns->spread + columns->offset; break;
    default: size = columns->spread;
    }
    return isnormal(size) ? 1 / size : 1;
}

/* For each probe, the sum of its kernel values with all rows, by their share of the mean weight. */
static phi_status sum_kernel(const phi_problem *problem, const phi_points *probes, double gamma,
                             double *sums)
{
    phi_context *context = problem->context;
    const phi_arena_block *mark = context->scratch.newest;
    const double unit = (double)problem->moments.weighted_rows / problem->moments.total_weight;
    const int64_t affordable = phi_memory_left(&context->backend) / 8 / (int64_t)sizeof(double);
    phi_kernel_function kernel = problem->kernel;
    kernel.gamma = gamma;
    phi_sweep sweep = phi_problem_sweep(problem);
    sweep.max_rows = phi_max(phi_min(phi_min(BLOCK_ROWS, affordable), problem->data->rows), 1);
    phi_array ones, out;
    PHI_TRY(phi_new_array(context, sweep.max_rows, 1, &ones));
    PHI_TRY(phi_new_zeros(context, probes->rows.count, 1, &out));
    PHI_RUN(context, fill, ones, 1);
    while (phi_sweep_next(&sweep)) {
        const double *weights = sweep.weights ? sweep.weights + sweep.rows.first : ones.values;
        PHI_RUN(context, kernel_product, &kernel, &probes->rows, &sweep.rows,
                phi_vector(context, weights, sweep.rows.count), PHI_F64, out);
    }
    PHI_TRY(phi_sweep_end(&sweep, out));
    PHI_RUN(context, combine, out, unit, out, 0, phi_no_array());
    PHI_TRY(phi_download(context, sums, out));
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}

/* Climb until a row has one neighbour left, its copies aside; or with landmarks, until they reach a
 * quarter of the rows. The count is a geometric mean over some rows. */
static phi_status survey_distances(gamma_search *search)
{
    const phi_problem *problem = search->problem;
    const int64_t rows = problem->moments.weighted_rows, count = phi_min(PROBE_ROWS, rows);
    const double landmarks = (double)problem->options.landmarks;
    const double fewest = log1p(landmarks > 0 ? fmax((double)rows / landmarks / 4, 1) : 1);
    double copies[PROBE_ROWS], sums[PROBE_ROWS], earlier = 0;
    phi_points probes;
    PHI_TRY(phi_sample_points(problem, count, &probes));
    PHI_TRY(sum_kernel(problem, &probes, gamma_at(search, RUNG * MOST_RUNGS), copies));
    for (; search->rungs < MOST_RUNGS; search->rungs++) {
        double neighbours = 0;
        PHI_TRY(sum_kernel(problem, &probes, gamma_at(search, RUNG * search->rungs), sums));
        for (int64_t i = 0; i < count; i++)
            neighbours += log1p(fmax(sums[i] - copies[i], 0)) / (double)count;
        PHI_TRY(phi_share_host(problem->context, &neighbours, sizeof neighbours));
        if (search->rungs > 0)
            search->changes[search->rungs - 1] = earlier - neighbours > least_change;
        if (!(neighbours > fewest)) break;
        earlier = neighbours;
    }
    return PHI_OK;
}

/* A polynomial kernel's gamma soon only rescales it, which a free mu undoes. Against a fixed mu it
 * matters until the smallest direction is whole, or is lost to rounding. */
static void survey_polynomial(gamma_search *search, const phi_eigenvalues *columns)
{
    const double whole = 10;
    const phi_problem *problem = search->problem;
    for (; problem->mu && search->rungs < MOST_RUNGS; search->rungs++) {
        const phi_kernel_scales scales =
            phi_scales_at(problem, columns, gamma_at(search, RUNG * search->rungs));
        if (!(scales.smallest < whole * problem->mu[0] && scales.rounding < problem->mu[0])) break;
        search->changes[search->rungs] = true;
    }
}

/* Products of the large columns can outrank a small column among the kernel's eigenvalues. They
 * fall faster than it with gamma, so it may show only far down: before rounding or a fixed mu hides
 * it. */
static void survey_downwards(gamma_search *search, const phi_eigenvalues *columns)
{
    const double outranked = 100;
    const double least = search->problem->mu ? search->problem->mu[0] : 0;
    phi_kernel_scales here = phi_scales_at(search->problem, columns, search->typical);
    while (outranked * here.smallest < here.largest * here.largest / here.diagonal &&
           search->lower_rungs < MOST_LOWER_RUNGS) {
        const phi_kernel_scales next = phi_scales_at(
            search->problem, columns, gamma_at(search, -RUNG * (search->lower_rungs + 2)));
        if (!(next.smallest < here.smallest && next.smallest > least)) break;
        search->lower_rungs += 2;
        here = next;
    }
}

static phi_status survey(gamma_search *search)
{
    const phi_problem *problem = search->problem;
    phi_context *context = problem->context;
    const phi_arena_block *mark = context->scratch.newest;
    phi_eigenvalues columns;
    PHI_TRY(phi_diagonal_eigenvalues(problem, &columns));
    search->typical = typical_gamma(problem, &columns);
    PHI_TRY(phi_share_host(context, &search->typical, sizeof search->typical));
    if (problem->kernel.kind == PHI_KERNEL_POLYNOMIAL)
        survey_polynomial(search, &columns);
    else
        PHI_TRY(survey_distances(search));
    survey_downwards(search, &columns);
    phi_arena_rewind(&context->scratch, mark);
    PHI_TRY(phi_share_host(context, &search->rungs, sizeof search->rungs));
    PHI_TRY(phi_share_host(context, &search->lower_rungs, sizeof search->lower_rungs));
    return phi_share_host(context, search->changes, sizeof search->changes);
}

/* ---- The search */

/* The score of a step, which is infinite if no more may be tried. */
static phi_status score_step(gamma_search *search, int step, double *score)
{
    *score = INFINITY;
    for (const trial *known = search->trials; known < search->trials + search->tried; known++) {
        if (known->step != step) continue;
        *score = known->score;
        return PHI_OK;
    }
    if (search->tried == MOST_TRIALS || (search->tried > 0 && search->problem->watch->cancelled))
        return PHI_OK;
    trial *next = &search->trials[search->tried++];
    *next = (trial){step, gamma_at(search, step), NAN};
    PHI_TRY(phi_share_host(search->problem->context, &next->gamma, sizeof next->gamma));
    PHI_TRY(search->scorer(search->state, next->gamma, &next->score));
    if (isnan(next->score)) next->score = INFINITY;
    if (search->tried == 1 || next->score < search->best.score) search->best = *next;
    *score = next->score;
    return PHI_OK;
}

/* Whether a score is under another by this share of the error. */
static bool gains(const gamma_search *search, double score, double other, double share)
{
    const phi_problem *problem = search->problem;
    const double unit = problem->options.criterion == PHI_CRITERION_LIKELIHOOD
                            ? (double)(problem->moments.weighted_rows * problem->outputs) / 2
                            : score;
    return score + share * unit < other;
}

/* Go on by `stride` for as long as that pays. */
static phi_status walk(gamma_search *search, int step, int stride)
{
    double score = INFINITY, earlier = INFINITY;
    PHI_TRY(score_step(search, step, &score));
    do {
        earlier = score;
        step += stride;
        PHI_TRY(score_step(search, step, &score));
    } while (gains(search, score, earlier, worthwhile_gain));
    return PHI_OK;
}

/* Score each rung at which the kernel changes; after a clearly worse score, every second one. */
static phi_status scan(gamma_search *search)
{
    double score = INFINITY;
    for (int rung = 0; rung <= search->lower_rungs; rung += 2)
        PHI_TRY(score_step(search, -RUNG * rung, &score));
    for (int rung = 1; rung <= LEAST_RUNGS || rung < search->rungs; rung++) {
        if (rung > LEAST_RUNGS && !search->changes[rung]) continue;
        if (search->tried == MOST_TRIALS - REFINING_TRIALS) break;
        PHI_TRY(score_step(search, RUNG * rung, &score));
        if (rung >= LEAST_RUNGS && gains(search, search->best.score, score, clear_loss)) rung++;
    }
    return PHI_OK;
}

static phi_status refine(gamma_search *search)
{
    double first = INFINITY, second = INFINITY, score = INFINITY;
    PHI_TRY(score_step(search, 0, &first));
    PHI_TRY(score_step(search, RUNG, &second));
    if (first <= second) PHI_TRY(walk(search, 0, -RUNG));
    if (search->best.step != 0) {
        PHI_TRY(walk(search, search->best.step, RUNG));
        PHI_TRY(walk(search, search->best.step, -RUNG));
    }
    for (int stride = RUNG / 2; stride > 0; stride /= 2) {
        const int centre = search->best.step;
        PHI_TRY(score_step(search, centre + stride, &score));
        if (search->best.step == centre) PHI_TRY(score_step(search, centre - stride, &score));
    }
    return PHI_OK;
}

/* ---- The caller's list */

static phi_status walk_list(const phi_problem *problem, phi_gamma_scorer *scorer, void *state)
{
    const int64_t count = problem->options.gamma_grid_count;
    double *gammas = NULL, score = 0;
    PHI_TRY(
        PHI_ARENA_COPY(&problem->context->scratch, problem->options.gamma_grid, count, &gammas));
    qsort(gammas, (size_t)count, sizeof *gammas, phi_compare_doubles);
    for (int64_t i = 0; i < count; i++)
        if (i == 0 || (gammas[i] > gammas[i - 1] && !problem->watch->cancelled))
            PHI_TRY(scorer(state, gammas[i], &score));
    return PHI_OK;
}

phi_status phi_search_gamma(const phi_problem *problem, phi_gamma_scorer *scorer, void *state)
{
    gamma_search search = {.problem = problem, .scorer = scorer, .state = state};
    if (!problem->options.select_gamma)
        return scorer(state, problem->kernel.gamma, &search.best.score);
    if (problem->options.gamma_grid) return walk_list(problem, scorer, state);
    PHI_TRY(survey(&search));
    PHI_TRY(scan(&search));
    return refine(&search);
}

int64_t phi_most_gammas(const phi_fit_options *options)
{
    if (!options->select_gamma) return 1;
    return options->gamma_grid ? options->gamma_grid_count : MOST_TRIALS;
}

int64_t phi_usual_gammas(const phi_fit_options *options)
{
    return phi_min(phi_most_gammas(options), options->gamma_grid ? INT64_MAX : USUAL_TRIALS);
}
