/* Reporting progress, and deciding when a solver stops. */
#include "solvers/problem.h"

#include <float.h>
#include <math.h>

void phi_watch_forget(phi_watch *watch)
{
    phi_arena_rewind(&watch->kept, NULL);
    watch->setup = NULL;
}

double phi_relative_gap(double excess, double objective, double objective_at_zero)
{
    if (isnan(excess) || !isfinite(objective)) return INFINITY;
    if (objective < 0) return 1;
    if (objective == 0) return 0;
    /* No loss is negative, so the objective is itself a bound. An excess below 0 shows an error of
     * at least that size. */
    return fmin(fabs(excess), objective) / fmax(objective, DBL_EPSILON * objective_at_zero);
}

double phi_rounded_gap(double excess, double hidden, double objective, double objective_at_zero)
{
    if (isnan(objective) || isnan(hidden)) return INFINITY;
    return phi_relative_gap(excess, fmax(objective, fmin(excess, objective + hidden)),
                            objective_at_zero);
}

static phi_status tell(const phi_problem *problem, phi_progress progress)
{
    const phi_fit_options *options = &problem->options;
    phi_watch *watch = problem->watch;
    double cancelled = watch->cancelled;
    watch->told = progress;
    if (!watch->cancelled) problem->context->backend.seconds_since_pause = 0;
    if (options->progress && !watch->cancelled) {
        progress.size = sizeof progress;
        progress.outputs = problem->outputs;
        progress.seconds = phi_seconds() - watch->started;
        progress.selecting = watch->selecting;
        /* Ranks are counted from 1 here, so that the maximum also says which one cancelled. */
        if (options->progress(&progress, options->progress_state))
            cancelled = problem->context->group.rank + 1;
    }
    PHI_TRY(phi_reduce_host(problem->context, &cancelled, 1, PHI_REDUCE_MAX));
    if (!watch->cancelled) watch->cancelled_by = (int32_t)cancelled - 1;
    watch->cancelled = cancelled > 0;
    return PHI_OK;
}

phi_status phi_problem_progress(const phi_problem *problem, int64_t output,
                                const phi_report *report, const double *raw)
{
    return tell(problem, (phi_progress){.output = output,
                                        .iterations = report->iterations,
                                        .passes = report->passes,
                                        .mu = report->mu,
                                        .objective = report->objective,
                                        .gap = report->gap,
                                        .coefficients = raw,
                                        .solver = report->solver});
}

phi_status phi_problem_announce(const phi_problem *problem, phi_solver solver, double seconds)
{
    return tell(problem, (phi_progress){.mu = NAN,
                                        .objective = NAN,
                                        .gap = NAN,
                                        .expected_seconds = seconds,
                                        .solver = solver});
}

/* A pause has no news but the time. There is one rank, so telling cannot fail. */
static bool is_cancelled_at_pause(void *state)
{
    const phi_problem *problem = state;
    phi_progress progress = problem->watch->told;
    if (!(progress.mu > 0)) progress.mu = NAN;
    progress.objective = progress.gap = NAN;
    progress.expected_seconds = 0;
    progress.coefficients = NULL;
    return tell(problem, progress) == PHI_OK && problem->watch->cancelled;
}

static void allow_pauses(const phi_problem *problem, bool allowed)
{
    phi_context *context = problem->context;
    const bool asks = allowed && problem->options.progress && context->group.ranks == 1;
    context->backend.interrupted = asks ? is_cancelled_at_pause : NULL;
}

/* The pieces are the same with no callback, and so are the results. */
void phi_begin_interruptible(const phi_problem *problem)
{
    phi_backend *backend = &problem->context->backend;
    if (problem->watch->interruptible++ > 0) return;
    phi_begin_pieces(backend, &problem->watch->pieces);
    backend->interrupt_state = (void *)problem;
    allow_pauses(problem, true);
}

phi_status phi_end_interruptible(const phi_problem *problem, phi_status status, bool *abandoned)
{
    if (--problem->watch->interruptible == 0) {
        allow_pauses(problem, false);
        phi_end_pieces(&problem->context->backend);
    }
    *abandoned = status == PHI_CANCELLED;
    return *abandoned ? PHI_OK : status;
}

void phi_begin_uninterrupted(const phi_problem *problem)
{
    allow_pauses(problem, false);
}

phi_status phi_end_uninterrupted(const phi_problem *problem, phi_status status)
{
    allow_pauses(problem, problem->watch->interruptible > 0);
    return status;
}

bool phi_problem_finished(const phi_problem *problem, phi_report *report)
{
    const int64_t most_passes = problem->options.max_passes;
    if (report->gap <= problem->options.tolerance)
        report->stop = PHI_STOP_CONVERGED;
    else if (problem->watch->cancelled)
        report->stop = PHI_STOP_CANCELLED;
    else if (most_passes > 0 && report->passes >= (double)most_passes)
        report->stop = PHI_STOP_MAX_PASSES;
    else
        report->stop = PHI_STOP_ROUNDING;
    return report->stop != PHI_STOP_ROUNDING;
}
