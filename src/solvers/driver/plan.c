/* Choosing the methods of a fit by their prices, and by a count of their bytes. */
#include "solvers/driver/budget.h"
#include "solvers/driver/driver.h"

#include <math.h>

static const phi_operator_class *class_of(const phi_problem *problem)
{
    if (problem->accumulator) return &phi_moments_class;
    if (problem->options.landmarks > 0) return &phi_nystrom_class;
    return problem->kernel.kind == PHI_KERNEL_NONE ? &phi_rows_class : &phi_kernel_class;
}

phi_status phi_new_operator(phi_problem *problem, phi_operator *features)
{
    *features = (phi_operator){.of = class_of(problem), .problem = problem};
    return features->of->allocate(features);
}

phi_status phi_new_state(const phi_choice *choice, phi_task *task, void **state)
{
    phi_task widest = *task;
    widest.count = phi_min(choice->plan.block, task->problem->outputs);
    PHI_TRY(phi_arena_host(&task->context->scratch, 1, choice->method->state_bytes, state));
    return choice->method->allocate(*state, &widest);
}

/* A method's offer, with what the ranks must agree on. */
typedef struct offer {
    phi_choice choice;
    double bytes; /* the operator's among them */
} offer;

typedef struct offer_list {
    const phi_problem *problem;
    offer offers[PHI_MOST_METHODS];
    int count;
    double operator_bytes, held_bytes;
} offer_list;

static bool is_forced(const phi_problem *problem, const phi_method *method)
{
    return method->solver == problem->options.solver;
}

static bool is_offered(const phi_method *method, const phi_operator *features)
{
    return (method->operators & features->of->kind) &&
           (method->takes_l1 || !(features->problem->l1 > 0)) &&
           (method->takes_joint || !phi_is_joint(features->problem));
}

/* Run as a count, so it takes no memory. */
static phi_status collect_offers(void *state)
{
    offer_list *all = state;
    phi_problem problem = *all->problem;
    phi_context *context = problem.context;
    phi_backend *backend = &context->backend;
    const int64_t before = backend->memory_used;
    phi_operator features;
    PHI_TRY(phi_count_ahead(&context->scratch, all->held_bytes));
    PHI_TRY(phi_new_operator(&problem, &features));
    all->operator_bytes = (double)(backend->memory_peak - before) + features.workspace;
    for (const phi_method *const *method = phi_methods; *method; method++) {
        if (!is_offered(*method, &features)) continue;
        offer *next = &all->offers[all->count++];
        phi_plan *plan = &next->choice.plan;
        *next = (offer){.choice = {.method = *method, .plan.block = 1}};
        (*method)->plan(&features, plan);
        if (plan->obstacle) continue;
        next->choice.seconds = plan->seconds * ceil((double)problem.outputs / (double)plan->block);

        const phi_arena_block *mark = context->scratch.newest, *kept = problem.watch->kept.newest;
        phi_task task = {.context = context, .problem = &problem, .features = &features};
        void *unused;
        const int64_t held = backend->memory_peak = backend->memory_used;
        if (plan->hands_on_duals)
            PHI_TRY(phi_new_array(context, problem.data->rows, plan->block, &task.start_duals));
        PHI_TRY(phi_new_state(&next->choice, &task, &unused));
        next->choice.bytes = (double)(backend->memory_peak - held) + plan->workspace;
        next->bytes =
            fmax((double)(backend->memory_peak - before) + plan->workspace, all->operator_bytes);
        phi_arena_rewind(&context->scratch, mark);
        phi_arena_rewind(&problem.watch->kept, kept);
    }
    return PHI_OK;
}

static double bytes_lacking(const phi_problem *problem, double bytes)
{
    const phi_context *context = problem->context;
    return phi_with_scratch(context, bytes) - (double)phi_memory_left(&context->backend);
}

/* The slowest rank sets the price, and the fullest says what fits. */
static phi_status agree_on_offers(offer_list *all, double *lacking)
{
    double worst[2 * PHI_MOST_METHODS];
    for (int i = 0; i < all->count; i++) {
        worst[i] = all->offers[i].choice.seconds;
        worst[all->count + i] = bytes_lacking(all->problem, all->offers[i].bytes);
    }
    PHI_TRY(phi_reduce_host(all->problem->context, worst, 2 * (int64_t)all->count, PHI_REDUCE_MAX));
    for (int i = 0; i < all->count; i++) {
        all->offers[i].choice.seconds = worst[i];
        lacking[i] = worst[all->count + i];
    }
    return PHI_OK;
}

static bool goes_before(const phi_problem *problem, const phi_choice *a, const phi_choice *b)
{
    const bool forced = is_forced(problem, a->method);
    return forced != is_forced(problem, b->method) ? forced : a->seconds < b->seconds;
}

static void insert(const phi_problem *problem, phi_choice choice, phi_schedule *schedule)
{
    int place = schedule->count++;
    for (; place > 0 && goes_before(problem, &choice, &schedule->choices[place - 1]); place--)
        schedule->choices[place] = schedule->choices[place - 1];
    schedule->choices[place] = choice;
}

static bool is_wanted(const phi_problem *problem, const phi_method *method)
{
    return problem->options.solver == PHI_SOLVER_AUTO || is_forced(problem, method);
}

static phi_status refuse_solver(const offer_list *all, const char *obstacle)
{
    const phi_problem *problem = all->problem;
    const char *name = phi_solver_name(problem->options.solver);
    if (problem->options.solver == PHI_SOLVER_AUTO)
        return phi_fail(PHI_ERROR_UNSUPPORTED, "no solver serves: the last one %s", obstacle);
    if (obstacle)
        phi_set_message("the solver %s %s; use auto", name, obstacle);
    else if (problem->l1 > 0)
        phi_set_message("the solver %s does not fit an L1 penalty; use auto", name);
    else
        phi_set_message("the solver %s does not fit %s; use auto", name, class_of(problem)->name);
    unsigned named = 0;
    for (const offer *next = all->offers; next < all->offers + all->count; next++) {
        const phi_solver solver = next->choice.method->solver;
        if (next->choice.plan.obstacle || next->choice.plan.only_takes_over ||
            (named & 1U << solver))
            continue;
        named |= 1U << solver;
        phi_wrap_message("%s, %s", phi_last_error(), phi_solver_name(solver));
    }
    return phi_or_suggest(PHI_ERROR_UNSUPPORTED, PHI_OPTION_SOLVER);
}

/* The wanted method that could start with the least memory; or NULL, and one's obstacle. */
static const offer *smallest_offer(const offer_list *all, const char **obstacle)
{
    const offer *least = NULL;
    *obstacle = NULL;
    for (const offer *next = all->offers; next < all->offers + all->count; next++) {
        const phi_plan *plan = &next->choice.plan;
        if (!is_wanted(all->problem, next->choice.method) || plan->only_takes_over) continue;
        if (plan->obstacle)
            *obstacle = plan->obstacle;
        else if (!least || next->bytes < least->bytes)
            least = next;
    }
    return least;
}

static phi_status refuse(const offer_list *all)
{
    const phi_problem *problem = all->problem;
    const phi_operator_class *of = class_of(problem);
    const char *obstacle;
    const offer *least = smallest_offer(all, &obstacle);
    if (!least) return refuse_solver(all, obstacle);
    const bool forced = is_forced(problem, least->choice.method);
    const bool scores = phi_is_closed_form(problem->options.criterion);
    phi_status status =
        phi_require_arrays(problem->context, least->bytes,
                           forced || scores ? least->choice.method->memory : of->memory,
                           forced   ? "the solver auto may need less"
                           : scores ? "cross-validation needs less"
                                    : of->advice);
    if (forced) status = phi_or_suggest(status, PHI_OPTION_SOLVER);
    if (scores) status = phi_or_suggest(status, PHI_OPTION_FOLDS);
    /* Methods that need no factor need a penalty. */
    if (problem->mu && problem->mu[0] == 0) status = phi_or_suggest(status, PHI_OPTION_PENALTY);
    status = phi_or_suggest(status, of->remedy);
    /* A rank that has room gets the error of one that has none. */
    return phi_agree(problem->context, status);
}

/* The schedule is empty if no wanted method applies and fits. */
static phi_status find_schedule(offer_list *all, phi_schedule *schedule)
{
    const phi_problem *problem = all->problem;
    double lacking[PHI_MOST_METHODS], bytes;
    all->count = schedule->count = 0;
    PHI_TRY(phi_count_bytes_of(problem, collect_offers, all, &bytes));
    PHI_TRY(agree_on_offers(all, lacking));
    for (int i = 0; i < all->count; i++)
        if (!all->offers[i].choice.plan.obstacle && lacking[i] <= 0)
            insert(problem, all->offers[i].choice, schedule);
    const phi_choice *first = schedule->choices;
    if (schedule->count > 0 && (!is_wanted(problem, first->method) || first->plan.only_takes_over))
        schedule->count = 0;
    while (schedule->count > 0 && !first->plan.always_hands_on &&
           !is_wanted(problem, schedule->choices[schedule->count - 1].method))
        schedule->count--;
    return PHI_OK;
}

phi_status phi_plan_fit(const phi_problem *problem, double held_bytes, phi_schedule *schedule)
{
    offer_list all = {.problem = problem, .held_bytes = held_bytes};
    PHI_TRY(find_schedule(&all, schedule));
    if (schedule->count > 0) return PHI_OK;
    /* What earlier fits have set up only saves time, and so does a work space that one has left. */
    phi_backend *backend = &problem->context->backend;
    phi_watch_forget(problem->watch);
    if (backend->ops->drop_scratch && backend->scratch_used > phi_scratch_limit(backend))
        backend->ops->drop_scratch(backend);
    PHI_TRY(find_schedule(&all, schedule));
    return schedule->count > 0 ? PHI_OK : refuse(&all);
}

phi_status phi_price_fit(const phi_problem *problem, double held_bytes, double *seconds)
{
    offer_list all = {.problem = problem, .held_bytes = held_bytes};
    phi_schedule schedule;
    PHI_TRY(find_schedule(&all, &schedule));
    *seconds = schedule.count > 0 ? schedule.choices[0].seconds : NAN;
    return PHI_OK;
}

phi_status phi_count_fit(const phi_problem *problem)
{
    offer_list all = {.problem = problem};
    const char *obstacle;
    double bytes;
    PHI_TRY(phi_count_bytes_of(problem, collect_offers, &all, &bytes));
    const offer *least = smallest_offer(&all, &obstacle);
    bytes = phi_model_bytes(problem) + (least ? least->bytes : all.operator_bytes);
    phi_array counted;
    return phi_new_array(problem->context, (int64_t)fmin(bytes / sizeof(double) + 1, 0x1p56), 1,
                         &counted);
}
