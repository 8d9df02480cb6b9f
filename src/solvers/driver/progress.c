/* Reporting progress, and deciding when a solver stops. */
#include "solvers/driver/problem.h"

#include <math.h>

void phi_watch_forget(phi_watch *watch)
{
    phi_arena_rewind(&watch->kept, NULL);
    watch->setup = NULL;
    phi_arena_rewind(&watch->kept_columns, NULL);
    watch->columns = NULL;
}

static phi_status tell(const phi_problem *problem, phi_progress progress)
{
    const phi_fit_options *options = &problem->options;
    phi_watch *watch = problem->watch;
    double cancelled = watch->cancelled;
    watch->told = progress;
    watch->passes_told = watch->passes;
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

/* Repeat the last report, with no news but the time and the passes. */
static phi_status tell_time(const phi_problem *problem)
{
    phi_progress progress = problem->watch->told;
    if (!(progress.mu > 0)) progress.mu = NAN;
    if (!problem->stands_in) progress.passes = fmax(progress.passes, problem->watch->passes);
    progress.objective = progress.gap = NAN;
    progress.expected_seconds = 0;
    progress.coefficients = NULL;
    return tell(problem, progress);
}

phi_status phi_problem_progress(const phi_problem *problem, int64_t output,
                                const phi_report *report, const double *raw)
{
    const bool own = !problem->stands_in;
    return tell(problem,
                (phi_progress){.output = output,
                               .iterations = report->iterations,
                               .passes = own ? report->passes : problem->watch->told.passes,
                               .mu = report->mu,
                               .objective = report->objective,
                               .gap = report->gap,
                               .coefficients = own ? raw : NULL,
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

phi_status phi_checkpoint(const phi_problem *problem)
{
    PHI_TRY(tell_time(problem));
    return problem->watch->cancelled && problem->watch->stoppable ? PHI_CANCELLED : PHI_OK;
}

phi_status phi_spend_passes(const phi_problem *problem, double passes)
{
    /* Several ranks cannot pause within a pass, so they hear of a cancellation this often. */
    const double most_untold = 64;
    phi_watch *watch = problem->watch;
    const int64_t limit = problem->options.max_passes;
    if (watch->stoppable && watch->passes > watch->passes_told + most_untold)
        PHI_TRY(tell_time(problem));
    if (watch->stoppable && (watch->cancelled || (limit > 0 && watch->passes >= (double)limit)))
        return PHI_CANCELLED;
    watch->passes += passes;
    return PHI_OK;
}

/* There is one rank, so telling cannot fail. */
static bool is_cancelled_at_pause(void *state)
{
    const phi_problem *problem = state;
    return tell_time(problem) == PHI_OK && problem->watch->cancelled;
}

static void allow_pauses(const phi_problem *problem, bool allowed)
{
    phi_context *context = problem->context;
    const bool asks = allowed && problem->options.progress && context->group.ranks == 1;
    context->backend.interrupted = asks ? is_cancelled_at_pause : NULL;
    problem->watch->stoppable = allowed;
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
