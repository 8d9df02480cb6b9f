/* The scores of a kernel machine, and the certificate that fresh ones give. */
#include "solvers/methods/decomposition/decomposition.h"

/* host_products = K c, for the `count` host_changes at the support. A stored matrix is symmetric,
 * so only those rows are read. The caller's is so only up to rounding, and is read as predictions
 * will read it. The awake rows lend their room. */
static phi_status multiply_support(phi_machine *machine, int64_t count)
{
    const phi_training *training = &machine->training;
    const phi_evaluator *evaluator = &training->evaluator;
    const phi_points *all = &training->points;
    phi_context *context = training->problem->context;
    const phi_array coefficients = phi_vector(context, machine->awake.spare, count);
    const phi_array products = phi_vector(context, machine->products, training->size);
    PHI_TRY(phi_upload_numbers(context, phi_positions(context, machine->list, count),
                               machine->support, count));
    PHI_TRY(phi_subset_pick(training, machine->list, count, &machine->awake_points));
    /* The same points on both sides let the backend use symmetry. */
    const phi_points *support = count == training->size ? all : &machine->awake_points.points;
    PHI_TRY(phi_upload(context, coefficients, machine->host_changes));
    PHI_RUN(context, fill, products, 0);
    if (training->problem->kernel.kind == PHI_KERNEL_PRECOMPUTED)
        PHI_TRY(
            phi_kernel_product(evaluator, &all->rows, support, coefficients, PHI_F64, products));
    else
        PHI_TRY(
            phi_kernel_adjoint(evaluator, &support->rows, all, coefficients, PHI_F64, products));
    phi_machine_count_product(machine, training->size, count, PHI_F64);
    return phi_download(context, machine->host_products, products);
}

double phi_machine_gap(const phi_machine *machine, double slack, double objective)
{
    return phi_relative_gap(slack, objective, machine->objective_at_zero);
}

int64_t phi_machine_list_support(const phi_machine *machine)
{
    const phi_subproblem *all = &machine->all;
    int64_t count = 0;
    for (int64_t i = 0; i < all->count; i++) {
        if (all->duals[i] == 0) continue;
        machine->support[count] = i;
        machine->host_changes[count++] = all->costs[i] * all->duals[i];
    }
    return count;
}

/* host_products = K c, and *penalty = c' K c / 2. */
static phi_status multiply_afresh(phi_machine *machine, double *penalty)
{
    const phi_subproblem *all = &machine->all;
    double *products = machine->host_products;
    const int64_t count = phi_machine_list_support(machine);
    memset(products, 0, (size_t)all->count * sizeof *products);
    if (count > 0) PHI_TRY(multiply_support(machine, count));
    long double sum = 0;
    for (int64_t i = 0; i < all->count; i++) sum += all->costs[i] * all->duals[i] * products[i];
    *penalty = (double)sum / 2;
    return PHI_OK;
}

/* A multiple of the coefficients, with its best intercept. */
typedef struct candidate {
    double scale, intercept;
    double loss, objective, slack;
    double hidden; /* from the slack, by rounding */
} candidate;

/* Sets the scores and the intercept of `rows` to the candidate's. A negative penalty is an error of
 * at least its size, in both the objective and the dual's. */
static phi_status evaluate(const phi_machine *machine, phi_subproblem *rows, double scale,
                           double penalty, candidate *point)
{
    const double intercept_share = 1e-2; /* of the tolerance */
    const double tolerance = machine->training.problem->options.tolerance;
    phi_dual_sums sums;
    for (int64_t i = 0; i < rows->count; i++)
        rows->scores[i] = scale * machine->host_products[i] + rows->intercept;
    const double own_penalty = scale * scale * real_max(penalty, 0),
                 error = 2 * real_max(-penalty, 0);
    PHI_TRY(phi_subproblem_settle(rows, intercept_share * tolerance, own_penalty, NULL));
    PHI_TRY(phi_subproblem_sums(rows, &sums));
    *point = (candidate){scale,
                         rows->intercept,
                         sums.loss,
                         sums.loss + own_penalty,
                         sums.slack + pow(1 - scale, 2) * penalty,
                         phi_machine_hidden_slack(&machine->training, rows, scale) + error};
    return PHI_OK;
}

/* Early duals make a model that may be far worse than a constant. Halving it is exact, and while
 * that lowers the objective the duals prove the same bound beneath it. */
static phi_status temper(const phi_machine *machine, double penalty, candidate *best)
{
    const double far = 0.1, smallest_scale = 0x1p-64;
    phi_subproblem rows = machine->all;
    rows.scores = machine->host_changes;
    while (penalty > 0 && best->slack > far * best->objective && best->scale > smallest_scale) {
        candidate half;
        PHI_TRY(evaluate(machine, &rows, best->scale / 2, penalty, &half));
        if (!(half.objective < best->objective)) break;
        *best = half;
    }
    return PHI_OK;
}

static void keep_if_best(phi_machine *machine, const candidate *point)
{
    phi_machine_proof *proof = &machine->proof;
    phi_report *report = machine->report;
    const double gap = phi_rounded_gap(point->slack + point->hidden, point->hidden,
                                       point->objective, machine->objective_at_zero);
    const bool lower = point->objective + point->hidden < proof->objective + proof->hidden;
    if (!(gap < report->gap || (gap == report->gap && lower))) return;
    memcpy(proof->duals, machine->all.duals, (size_t)machine->all.count * sizeof(double));
    proof->scale = point->scale;
    proof->intercept = point->intercept;
    proof->objective = point->objective;
    proof->hidden = point->hidden;
    report->gap = gap;
    report->objective = 2 * report->mu * point->objective;
    report->risk = 2 * report->mu * point->loss;
}

/* The dual objective on its own. As the objective less the slack it would lose its digits to a
 * point whose loss is far greater. */
static double dual_objective(const phi_subproblem *all, double penalty)
{
    long double sum = 0;
    for (int64_t i = 0; i < all->count; i++)
        if (all->duals[i] != 0)
            sum += all->costs[i] *
                   dual_bound(&all->loss, all->targets[i], all->intercept, all->duals[i]);
    return (double)sum - fabs(penalty);
}

phi_status phi_machine_certify(phi_machine *machine)
{
    double penalty;
    candidate point;
    PHI_TRY(multiply_afresh(machine, &penalty));
    PHI_TRY(evaluate(machine, &machine->all, 1, penalty, &point));
    machine->slack = point.slack;
    machine->hidden = point.hidden;
    machine->dual_objective = dual_objective(&machine->all, penalty);
    machine->proof.lower_bound = fmax(machine->proof.lower_bound, machine->dual_objective);
    PHI_TRY(temper(machine, penalty, &point));
    keep_if_best(machine, &point);
    return PHI_OK;
}
