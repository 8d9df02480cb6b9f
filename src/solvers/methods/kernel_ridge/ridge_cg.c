/* Exact kernel ridge with K never stored: conjugate gradients, preconditioned by F F' + lambda I
 * for a randomly pivoted factor F. The factor does not depend on mu, so a path shares it. */
#include "solvers/linalg/pivoted.h"
#include "solvers/methods/kernel_ridge/dual_ridge.h"

#include <float.h>

/* A fit takes about as long as TYPICAL_STEPS; the factor at most as long as MOST_SETUP_STEPS. */
enum { TYPICAL_STEPS = 46, MOST_SETUP_STEPS = 100, LEAST_STAGE = 240 };

typedef struct phi_low_rank {
    phi_pivoted pivoted;
    phi_array gram; /* F'F */
    int64_t gram_rank;
    double
        gain; /* what each of the latest pivots explained: about half the largest eigenvalue left */
} low_rank;

typedef struct preconditioner {
    phi_context *context;
    phi_array factor;
    phi_array core; /* the Cholesky factor of F'F + shift I */
    phi_array reduced;
} preconditioner;

static double step_seconds(phi_ridge_size size, int64_t vectors, phi_type arithmetic)
{
    return phi_kernel_price(size.problem, PHI_OP_KERNEL_PRODUCT, size.rows, PHI_OWN_ROWS, vectors,
                            arithmetic)
        .seconds;
}

double phi_dual_ridge_cg_seconds(phi_ridge_size size)
{
    const int64_t vectors = size.problem->outputs;
    return TYPICAL_STEPS * step_seconds(size, vectors, PHI_F32) +
           step_seconds(size, vectors, PHI_F64);
}

/* Of `more` columns of F after `rank`: their kernel values, what the earlier columns explain of
 * them, and as much again for their part of F'F. */
static double making_seconds(const phi_dual_ridge *ridge, int64_t rank, int64_t more)
{
    const phi_problem *problem = ridge->training.problem;
    const int64_t size = ridge->training.size;
    return phi_kernel_price(problem, PHI_OP_KERNEL_TILE, size, more, 0, PHI_F64).seconds +
           2 * phi_algebra_price(problem, PHI_OP_GEMM, PHI_F64, size, rank + more / 2, more)
                   .seconds;
}

static double bytes_for(const phi_dual_ridge *ridge, int64_t rank)
{
    const double size = (double)ridge->training.size, outputs = (double)ridge->model->outputs;
    return phi_pivoted_bytes(ridge->training.size, rank) +
           sizeof(double) * ((double)rank * (2 * (double)rank + outputs) +
                             size * ((PHI_RIDGE_VECTORS_EACH - 1) * outputs + 1));
}

static int64_t choose_rank(const phi_dual_ridge *ridge)
{
    const phi_backend *backend = &ridge->training.problem->context->backend;
    const double seconds =
        MOST_SETUP_STEPS * step_seconds(phi_dual_ridge_size(ridge), ridge->model->outputs, PHI_F32);
    const double room = (double)(phi_memory_left(backend) - 2 * phi_scratch_limit(backend));
    int64_t rank = (ridge->training.size + 1) / 2;
    while (rank > 1 && (bytes_for(ridge, rank) > room || making_seconds(ridge, 0, rank) > seconds))
        rank -= (rank + 15) / 16;
    return rank;
}

static phi_status find_low_rank(phi_dual_ridge *ridge, low_rank **found)
{
    const phi_problem *problem = ridge->training.problem;
    phi_watch *watch = problem->watch;
    PHI_TRY(phi_dual_ridge_keep(ridge, false));
    phi_ridge_setup *setup = watch->setup;
    if (setup) {
        *found = setup->low_rank;
        (*found)->pivoted.proposed.rows = ridge->training.points.rows;
        return PHI_OK;
    }
    const int64_t rank = choose_rank(ridge);
    PHI_TRY(PHI_ARENA_NEW(&watch->kept, 1, found));
    PHI_TRY(phi_pivoted_new(&ridge->matrix, rank, problem->options.seed, &watch->kept,
                            &(*found)->pivoted));
    PHI_TRY(phi_arena_array(&watch->kept, PHI_F64, rank, rank, &(*found)->gram));
    PHI_TRY(PHI_ARENA_NEW(&watch->kept, 1, &setup));
    setup->low_rank = *found;
    watch->setup = setup;
    return PHI_OK;
}

/* Up to a factor, inverse(F F' + shift I) = I - F inverse(F'F + shift I) F'. */
static phi_status apply_inverse(void *state, phi_array in, phi_array out)
{
    const preconditioner *inverse = state;
    const phi_array reduced = phi_column_range(inverse->reduced, 0, in.columns);
    PHI_RUN(inverse->context, copy, out, in);
    if (reduced.rows == 0) return PHI_OK;
    PHI_RUN(inverse->context, gemm, reduced, 1, phi_transposed(inverse->factor), in, 0);
    PHI_TRY(phi_solve_factored(inverse->context, inverse->core, reduced));
    PHI_RUN(inverse->context, gemm, out, -1, inverse->factor, reduced, 1);
    return PHI_OK;
}

/* The classical bound, at the condition number that the factor leaves. */
static double steps_needed(const phi_dual_ridge *ridge, double gain, double shift)
{
    const double root = sqrt(1 + 2 * gain / shift);
    const double tolerance = fmin(fmax(ridge->training.problem->options.tolerance, 1e-24), 0.1);
    return -log(tolerance) / (2 * log1p(2 / (root - 1)));
}

/* What the outputs that share a mu ask of the factor. */
typedef struct cg_run {
    int64_t first, count;
    double shift, step_seconds, affordable_seconds;
} cg_run;

/* A quarter more columns save about a fifth of the steps. They cost their making, and two reads in
 * every step. */
static bool worth_growing(const phi_dual_ridge *ridge, const cg_run *run, const low_rank *known,
                          int64_t stage)
{
    const double saving = 0.2, trial_share = 0.02;
    const double steps = steps_needed(ridge, known->gain, run->shift), step = run->step_seconds;
    const double making = making_seconds(ridge, known->pivoted.rank, stage);
    const double reading = 2 * phi_algebra_price(ridge->training.problem, PHI_OP_GEMM, PHI_F64,
                                                 ridge->training.size, stage, run->count)
                                   .seconds;
    const double affordable = run->affordable_seconds;
    const bool hopeless =
        affordable > 0 && making > trial_share * affordable && steps * step > 2 * affordable;
    return known->pivoted.rank == 0 || (!hopeless && steps * (saving * step - reading) > making);
}

static phi_status grow(const phi_dual_ridge *ridge, const cg_run *run, low_rank *known)
{
    const phi_problem *problem = ridge->training.problem;
    phi_pivoted *pivoted = &known->pivoted;
    while (!problem->watch->cancelled) {
        const int64_t rank = pivoted->rank, stage = phi_max(rank / 4, LEAST_STAGE);
        if (!worth_growing(ridge, run, known, stage)) break;
        const double before = rank > 0 ? pivoted->left : phi_dual_ridge_trace(ridge);
        PHI_TRY(phi_pivoted_extend(pivoted, &ridge->matrix,
                                   phi_min(rank + stage, pivoted->factor.columns), run->shift));
        if (pivoted->rank == rank) break;
        known->gain =
            fmin((before - pivoted->left) / (double)(pivoted->rank - rank), pivoted->left);
        PHI_TRY(phi_pulse(problem, run->first, &ridge->model->reports[run->first]));
    }
    return PHI_OK;
}

static phi_status make_preconditioner(low_rank *known, double shift, int64_t count,
                                      preconditioner *inverse)
{
    phi_context *context = inverse->context;
    const int64_t rank = known->pivoted.rank;
    const phi_array gram = phi_block(known->gram, 0, 0, rank, rank);
    inverse->factor = phi_column_range(known->pivoted.factor, 0, rank);
    if (known->gram_rank != rank) {
        PHI_RUN(context, fill, gram, 0);
        PHI_RUN(context, syrk, gram, 1, phi_transposed(inverse->factor), 0);
        known->gram_rank = rank;
    }
    PHI_TRY(phi_new_array(context, rank, count, &inverse->reduced));
    PHI_TRY(phi_new_copy(context, gram, &inverse->core));
    const phi_array diagonal = phi_diagonal(inverse->core);
    bool factored = false;
    PHI_RUN(context, combine, diagonal, 1, diagonal, shift, phi_no_array());
    PHI_RUN(context, cholesky, inverse->core, &factored);
    if (factored) return PHI_OK;
    return phi_fail(PHI_ERROR_RANGE,
                    "the kernel matrix overflows: rescale the data or the weights");
}

/* Float32 moves the matrix by about its rounding unit times the norm of a row. */
static phi_type choose_arithmetic(const phi_dual_ridge *ridge, int64_t vectors, double lambda)
{
    const double harmless = 0.01;
    const double largest = phi_dual_ridge_largest(ridge);
    const double error = FLT_EPSILON * sqrt(largest * phi_dual_ridge_trace(ridge));
    const phi_training *training = &ridge->training;
    const phi_ridge_size size = phi_dual_ridge_size(ridge);
    return step_seconds(size, vectors, PHI_F32) < step_seconds(size, vectors, PHI_F64) &&
                   phi_within_f32(training->problem, training->largest) && error < harmless * lambda
               ? PHI_F32
               : PHI_F64;
}

phi_status phi_dual_ridge_by_cg(phi_dual_ridge *ridge, int64_t first, int64_t count,
                                double affordable_seconds, bool *abandoned)
{
    /* Below this share of the trace, a shift is lost when the two terms cancel. */
    const double least_shift = 1e3 * DBL_EPSILON;
    const phi_problem *problem = ridge->training.problem;
    const double lambda = phi_dual_ridge_lambda(ridge, first);
    const double shift = fmax(lambda, least_shift * phi_dual_ridge_trace(ridge));
    const phi_type arithmetic = choose_arithmetic(ridge, count, lambda);
    const cg_run run = {first, count, shift,
                        step_seconds(phi_dual_ridge_size(ridge), count, arithmetic),
                        affordable_seconds};
    const double affordable_steps = affordable_seconds / run.step_seconds;
    low_rank *known = NULL;
    PHI_TRY(find_low_rank(ridge, &known));
    PHI_TRY(grow(ridge, &run, known));
    *abandoned = affordable_steps > 0 && !problem->watch->cancelled &&
                 steps_needed(ridge, known->gain, shift) > affordable_steps;
    if (*abandoned) return PHI_OK;
    preconditioner inverse = {.context = problem->context};
    PHI_TRY(make_preconditioner(known, shift, count, &inverse));
    /* Under a weak penalty the gap stays near 1 for most of the steps. Only if the penalty is lost
     * in rounding is that a reason to stop. */
    const double patience = shift == lambda ? fmax(steps_needed(ridge, known->gain, shift), 0) : 0;
    const phi_ridge_plan plan = {.first = first,
                                 .count = count,
                                 .inverse = {apply_inverse, &inverse},
                                 .patience = patience,
                                 .arithmetic = arithmetic,
                                 .affordable_steps = affordable_steps};
    return phi_dual_ridge_refine(ridge, &plan, abandoned);
}
