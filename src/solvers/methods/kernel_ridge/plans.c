/* What the methods of exact kernel ridge price alike, and when they store K. */
#include "solvers/methods/kernel_ridge/kernel_ridge.h"

#include <math.h>

/* A fit whose float64 factor is priced under this takes that factor, for the sake of its
 * likelihood. A higher value gives more fits one, and makes them slower. */
static const double INSTANT_SECONDS = 0.1;
/* Storing K must save more than its price shows, since fresh memory is slow to touch. */
static const double LEAST_SAVING = 2;

static double matrix_bytes(const phi_operator *features, phi_type type)
{
    return (double)phi_type_bytes(type) * (double)features->width * (double)features->width;
}

double phi_kernel_setup_bytes(const phi_problem *problem)
{
    const phi_kernel_setup *setup = problem->watch->setup;
    if (!setup) return 0;
    const double cells = (double)setup->matrix.rows * (double)setup->matrix.columns;
    return sizeof(double) * cells + setup->preconditioner_bytes;
}

double phi_refining_products(phi_type type)
{
    return type == PHI_F32 ? 6 : 2;
}

phi_price phi_factorisation_price(const phi_operator *features, phi_factorisation factorisation,
                                  bool *stores)
{
    const phi_problem *problem = features->problem;
    const phi_type type = factorisation.type;
    const int64_t n = features->width, k = problem->outputs;
    const double products = phi_refining_products(type);
    const phi_price remade = phi_price_plus(
        phi_kernel_price(problem, PHI_OP_KERNEL_TILE, n, PHI_OWN_ROWS, 0, type), products,
        phi_kernel_price(problem, PHI_OP_KERNEL_PRODUCT, n, PHI_OWN_ROWS, k, PHI_F64));
    phi_price stored = {0};
    if (!phi_stored_kernel(problem).values)
        stored = phi_kernel_price(problem, PHI_OP_KERNEL_TILE, n, PHI_OWN_ROWS, 0, PHI_F64);
    stored =
        phi_price_plus(stored, 0.5, phi_algebra_price(problem, PHI_OP_ELEMENTWISE, type, n, n, 0));
    stored =
        phi_price_plus(stored, products, phi_algebra_price(problem, PHI_OP_SYMM, PHI_F64, n, n, k));
    const phi_price with_store = phi_price_plus(factorisation.price, 1, stored);
    const double bytes = with_store.workspace + matrix_bytes(features, type) +
                         matrix_bytes(features, PHI_F64) - phi_kernel_setup_bytes(problem);
    const phi_backend *backend = &problem->context->backend;
    *stores = LEAST_SAVING * stored.seconds < remade.seconds &&
              bytes <= (double)(phi_memory_left(backend) - phi_scratch_limit(backend));
    return *stores ? with_store : phi_price_plus(factorisation.price, 1, remade);
}

/* Each run of outputs with one mu is a solve of its own. */
static double count_runs(const phi_problem *problem)
{
    double runs = 1;
    for (int64_t k = 1; problem->mu && k < problem->outputs; k++)
        runs += problem->mu[k] != problem->mu[k - 1];
    return runs;
}

void phi_kernel_ridge_offer(const phi_operator *features, phi_price price, bool gives_likelihood,
                            phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    if (!gives_likelihood) {
        bool stores;
        const phi_factorisation wide = phi_kernel_cholesky_price(features, PHI_F64);
        const double seconds = phi_factorisation_price(features, wide, &stores).seconds;
        if (seconds <= INSTANT_SECONDS) price.seconds = fmax(price.seconds, seconds);
    }
    plan->block = problem->outputs;
    plan->seconds = price.seconds * (plan->needs_equal_mu ? count_runs(problem) : 1);
    plan->workspace = price.workspace - phi_kernel_setup_bytes(problem);
    if (isinf(price.workspace)) plan->obstacle = "cannot take so many rows on this device";
}

void phi_drop_preconditioner(const phi_task *task)
{
    if (!task->context->backend.counting && !phi_stored_kernel(task->problem).values)
        phi_watch_forget(task->problem->watch);
}

void phi_make_room_for_factor(const phi_task *task, phi_factorisation factorisation, bool *stores)
{
    if (task->context->backend.counting) return;
    phi_factorisation_price(task->features, factorisation, stores);
    if (!*stores) phi_watch_forget(task->problem->watch);
}

phi_status phi_begin_factorising(phi_kernel_system *system, bool stores)
{
    const phi_problem *problem = system->task->problem;
    PHI_TRY(stores ? phi_store_kernel(system->training) : phi_spend_passes(problem, 1));
    system->matrix.stored = phi_stored_kernel(problem);
    return PHI_OK;
}
