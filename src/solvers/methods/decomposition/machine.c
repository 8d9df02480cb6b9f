/* Exact kernel fits with any convex loss but the square: from the problem to each output's start,
 * and from their duals to the model. */
#include "solvers/driver/solvers.h"
#include "solvers/methods/decomposition/decomposition.h"

/* The columns of the machine's array. The awake rows have their own. */
enum { DUALS, PRODUCTS, LIST, AWAKE_POINTS, COLUMNS = AWAKE_POINTS + PHI_SUBSET_VECTORS };

static phi_status open_machine(phi_problem *problem, phi_context *host, phi_machine *machine)
{
    phi_context *context = problem->context;
    phi_training *training = &machine->training;
    const int64_t rows = problem->moments.weighted_rows, least = phi_min(rows, PHI_SMALLEST_BLOCK);
    const double block_bytes =
        phi_block_bytes(context, least) + phi_block_workspace(problem, least);
    const double block_vectors = ceil(block_bytes / sizeof(double) / (double)phi_max(rows, 1));
    /* A copy of all the rows, and the terms. Training counts the host's other vectors. */
    const double hosts =
        phi_problem_host_bytes(problem, (double)(PHI_SUBPROBLEM_VECTORS + problem->outputs));
    PHI_TRY(phi_training_new(
        problem, COLUMNS + PHI_SUBPROBLEM_VECTORS + (int64_t)(block_vectors + hosts), training));
    const int64_t size = training->size;
    machine->data_points = training->points;
    PHI_TRY(phi_machine_open_store(machine));
    PHI_TRY(phi_subproblem_new(problem, host, size, &machine->all));
    PHI_TRY(phi_subproblem_new(problem, context, size, &machine->awake));
    phi_array room;
    PHI_TRY(phi_new_array(context, size, COLUMNS, &room));
    machine->duals = phi_column(room, DUALS);
    machine->products = phi_column(room, PRODUCTS).values;
    machine->list = phi_column(room, LIST).values;
    machine->awake_points = phi_subset_in(phi_column_range(room, AWAKE_POINTS, PHI_SUBSET_VECTORS));
    PHI_TRY(PHI_NEW_HOST(context, size, &machine->host_changes));
    PHI_TRY(PHI_NEW_HOST(context, size, &machine->host_products));
    return PHI_NEW_HOST(context, size, &machine->support);
}

/* From typical fits: those with a quadratic dual leave most rows at 0. */
static phi_status announce(const phi_training *training)
{
    const phi_problem *problem = training->problem;
    const bool sparse =
        problem->loss.margin && problem->loss.low == 0 && has_quadratic_dual(&problem->loss);
    const double passes = (sparse ? 1 : 8) * (double)problem->outputs;
    const phi_price pass = phi_product_price(training, training->size, training->size, PHI_F64);
    return phi_training_announce(training, PHI_SOLVER_DECOMPOSITION, passes * pass.seconds);
}

/* Costs are divided by. Raising one to this must change the objective by less than its rounding. */
static const double least_cost = 0x1p-1000;

static phi_status describe_output(phi_machine *machine, int64_t output)
{
    const phi_training *training = &machine->training;
    const phi_problem *problem = training->problem;
    const bool margin = problem->loss.margin;
    const double *targets = training->targets + (margin ? 0 : output * training->size);
    const double positive = margin ? phi_positive_class(&problem->data->labels, output) : 0;
    const double c = 1 / (2 * problem->moments.total_weight * problem->mu[output]);
    phi_subproblem *all = &machine->all;
    all->count = training->size;
    machine->mean_cost = 1 / (2 * problem->mu[output] * (double)all->count);
    if (machine->mean_cost < least_cost / DBL_EPSILON)
        return phi_fail(PHI_ERROR_RANGE, "the penalty %g is too strong for float64",
                        problem->mu[output]);
    for (int64_t i = 0; i < all->count; i++) {
        all->positions[i] = i;
        all->targets[i] = !margin ? targets[i] : targets[i] == positive ? 1 : -1;
        all->costs[i] = c * training->weights[i];
        all->duals[i] = 0;
        if (!isfinite(all->costs[i] * training->largest))
            return phi_fail(PHI_ERROR_RANGE, "the penalty %g is too weak for this kernel",
                            problem->mu[output]);
        all->costs[i] = fmax(all->costs[i], least_cost);
    }
    /* Equal targets are then fitted exactly. */
    all->intercept = margin || !all->has_intercept ? 0 : targets[0];
    return PHI_OK;
}

/* The warm start's coefficients, as far as they are feasible here. */
static void load_warm_start(phi_machine *machine)
{
    const phi_model *start = machine->training.problem->warm_start;
    phi_subproblem *all = &machine->all;
    double positive = 0, negative = 0;
    phi_warm_coefficients(start, machine->output, &machine->data_points, all->duals);
    for (int64_t i = 0; i < all->count; i++) {
        all->duals[i] = feasible_dual(&all->loss, all->targets[i], all->duals[i] / all->costs[i]);
        *(all->duals[i] > 0 ? &positive : &negative) += all->costs[i] * fabs(all->duals[i]);
    }
    if (!all->has_intercept) return;
    all->intercept = start->coefficients[machine->output * (start->terms + 1) + start->terms];
    /* Shrinking for the sake of rounding would only free the variables that are on a bound. */
    const double lighter = fmin(positive, negative), rounding = 1e-13;
    if (fabs(positive - negative) <= rounding * lighter) return;
    for (int64_t i = 0; i < all->count; i++)
        if (all->duals[i] != 0)
            all->duals[i] *= lighter / (all->duals[i] > 0 ? positive : negative);
}

/* Certify the constant model, and then any warm start. The search goes on from that if it helps. */
static phi_status start_output(phi_machine *machine)
{
    const phi_problem *problem = machine->training.problem;
    phi_subproblem *all = &machine->all;
    PHI_TRY(describe_output(machine, machine->output));
    PHI_TRY(phi_machine_certify(machine));
    machine->objective_at_zero = machine->proof.objective;
    if (!isfinite(machine->objective_at_zero))
        return phi_fail(PHI_ERROR_RANGE, "the loss of a constant model overflows; rescale the "
                                         "targets or the weights, or raise the penalty");
    if (!problem->warm_start || machine->report->gap == 0) return PHI_OK;
    if (!problem->watch->cancelled) PHI_TRY(phi_machine_consider_storing(machine));
    const double intercept = all->intercept;
    load_warm_start(machine);
    PHI_TRY(phi_machine_certify(machine));
    if (machine->dual_objective > 0 && isfinite(machine->slack)) return PHI_OK;
    memset(all->duals, 0, (size_t)all->count * sizeof(double));
    all->intercept = intercept;
    return phi_machine_certify(machine);
}

/* `terms` gets a coefficient for each point, then the intercept. */
static phi_status solve_output(phi_machine *machine, int64_t output, phi_model *model,
                               double *terms)
{
    const phi_training *training = &machine->training;
    phi_report *report = machine->report = &model->reports[output];
    report->solver = PHI_SOLVER_DECOMPOSITION;
    report->gap = INFINITY;
    report->passes = 0;
    machine->output = output;
    machine->objective_at_zero = machine->seconds = machine->block.seconds = 0;
    machine->proof = (phi_machine_proof){.duals = terms, .objective = INFINITY};
    machine->steers_in_f32 = true;
    machine->random = phi_random_of(training->problem->options.seed, (uint64_t)output);
    PHI_TRY(start_output(machine));
    PHI_TRY(phi_decompose(machine));
    for (int64_t i = 0; i < training->size; i++) {
        if (model->duals)
            model->duals[output * model->dual_count + machine->data_points.numbers[i]] = terms[i];
        terms[i] = machine->proof.scale * (terms[i] * machine->all.costs[i]);
    }
    terms[training->size] = machine->proof.intercept;
    return PHI_OK;
}

/* The support is the rows whose coefficient is not 0 in some output. */
static phi_status keep_support(const phi_machine *machine, const double *terms, phi_model *model)
{
    const phi_training *training = &machine->training;
    const int64_t size = training->size;
    int64_t *positions = machine->support, *numbers = machine->all.positions, count = 0;
    for (int64_t i = 0; i < size; i++) {
        int64_t output = 0;
        while (output < model->outputs && terms[output * (size + 1) + i] == 0) output++;
        if (output == model->outputs) continue;
        positions[count] = i;
        numbers[count++] = machine->data_points.numbers[i];
    }
    PHI_TRY(phi_set_support(training->problem, numbers, count, model));
    for (int64_t output = 0; output < model->outputs; output++, terms += size + 1) {
        double *kept = model->coefficients + output * (count + 1);
        for (int64_t k = 0; k < count; k++) kept[k] = terms[positions[k]];
        kept[count] = terms[size];
    }
    return PHI_OK;
}

static phi_status solve(phi_problem *problem, phi_context *host, phi_model *model)
{
    phi_machine machine = {0};
    double *terms = NULL;
    PHI_TRY(open_machine(problem, host, &machine));
    const int64_t size = machine.training.size;
    PHI_TRY(PHI_NEW_HOST(problem->context, (size + 1) * model->outputs, &terms));
    if (problem->options.keep_duals) PHI_TRY(phi_model_add_duals(model, problem->data->rows));
    PHI_TRY(announce(&machine.training));
    machine.before_block = problem->context->scratch.newest;
    for (int64_t output = 0; output < model->outputs; output++)
        PHI_TRY(solve_output(&machine, output, model, terms + output * (size + 1)));
    phi_machine_drop_block(&machine);
    return keep_support(&machine, terms, model);
}

phi_status phi_solve_kernel_machine(phi_problem *problem, phi_model *model)
{
    const phi_solver solver = problem->options.solver;
    if (solver != PHI_SOLVER_AUTO && solver != PHI_SOLVER_DECOMPOSITION)
        return phi_refuse_solver(problem, "an exact kernel machine", "or decomposition");
    phi_context host;
    PHI_TRY(phi_context_open_local(&host));
    const phi_status status = solve(problem, &host, model);
    phi_context_close(&host);
    return status;
}
