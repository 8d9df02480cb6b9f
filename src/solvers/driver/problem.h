/* One fit, checked and resolved: what every solver is given. */
#ifndef PHI_SOLVERS_PROBLEM_H
#define PHI_SOLVERS_PROBLEM_H

#include "core/data.h"
#include "core/model.h"
#include "core/pieces.h"
#include "solvers/objective/objective.h"

/* What outlasts one solve: a call may make many, along a path or over folds. */
typedef struct phi_watch {
    double started;
    bool selecting;
    bool announced;         /* that the work is long */
    bool criterion_is_free; /* the caller left it to the library */
    bool cancelled;         /* once set, solvers certify what they have and return PHI_OK */
    bool loo_incomplete;    /* leave-one-out could not score a penalty that may be the best */
    bool matrix_checked;    /* a precomputed one, on all its rows */
    int matrix_precision; /* as last checked; 0 if it is semidefinite to the rounding of float64 */
    int32_t cancelled_by; /* a rank */
    double expected_fits; /* how many like the first the call may make; 0 for one */
    double passes;        /* made for the block of outputs in hand */
    double passes_told;   /* how many of them the caller has been told of */
    bool stoppable;       /* the work in hand may be abandoned */
    phi_progress told;    /* last */
    int interruptible;    /* how many calls of PHI_INTERRUPTIBLE are open */
    phi_piecewise_ops pieces;
    /* What a solver has set up for these weights and this kernel, whatever mu is, or NULL. It lives
     * in `kept`. */
    void *setup;
    phi_arena kept;
    /* Likewise the working set of an L1 fit, whatever l1 is. It changes, so it has its own arena.
     */
    struct phi_working_columns *columns;
    phi_arena kept_columns;
} phi_watch;

static inline phi_watch phi_watch_of(phi_context *context)
{
    return (phi_watch){.started = phi_seconds(),
                       .kept.backend = &context->backend,
                       .kept_columns.backend = &context->backend};
}

/* Drop what solvers have set up, when the weights or the kernel change. */
void phi_watch_forget(phi_watch *watch);

typedef struct phi_problem {
    phi_context *context;
    phi_data *data;
    phi_fit_options options; /* with no PHI_DEFAULT left */
    phi_loss_shape loss;
    phi_kernel_function kernel;
    int64_t outputs;
    const double *mu;            /* host: one for each output; NULL where the solver is to choose */
    double l1;                   /* 0 for none, and where the search is yet to choose it */
    const phi_model *warm_start; /* of the same kind, columns and outputs; or NULL */
    /* If set, the rows are gone: `data` only describes them, and this has their moments. */
    const phi_accumulator *accumulator;
    phi_watch *watch;
    /* Optional: a solve puts here what it proved of each output, and P at w = 0. */
    phi_bound *bounds;
    double *objective_at_zero;
    bool indices_only; /* a kernel model is to name its support rows, and hold no copy of them */
    bool stands_in;    /* its columns are not the caller's, who is shown neither coefficients nor
                          passes */

    /* The s_i of this rank's rows, in the backend's memory, where class weights or folds change
     * them or after phi_problem_hold_rows. Until then NULL: sweeps bring the data's own. */
    const double *weights;
    phi_array targets;   /* after phi_problem_hold_rows: rows x target columns */
    phi_moments moments; /* of the raw columns; its total_weight is S */

    /* Solvers see z = (x - shift) * scale; each may be NULL. For a linear fit with an intercept the
     * shift only moves b, so just the columns whose mean exceeds their deviation are centred, and
     * a column that varies only by rounding has the scale 0. */
    const double *shift, *scale;           /* in the backend's memory */
    const double *host_shift, *host_scale; /* the same on the host */

    /* Host, for each row, after an exact fit to a rounded precomputed matrix: what its diagonal may
     * lack of being semidefinite. Else NULL. */
    double *diagonal_lack;
} phi_problem;

/* The columns of `targets`, and of a sweep's. */
static inline int64_t phi_target_count(const phi_problem *problem)
{
    return problem->loss.margin ? 1 : problem->outputs;
}

/* Whether the loss couples the outputs, so that they make one block with one bound. */
static inline bool phi_is_joint(const phi_problem *problem)
{
    return problem->loss.form == PHI_FORM_SOFTMAX;
}

/* Whether the options ask for an L1 penalty, fixed or not. */
static inline bool phi_asks_for_l1(const phi_fit_options *options)
{
    return options->l1 > 0 || options->select_l1 || options->path_walks_l1;
}

/* Whether one factorisation gives that score for every mu. */
static inline bool phi_is_closed_form(phi_criterion criterion)
{
    return criterion == PHI_CRITERION_LOO || criterion == PHI_CRITERION_GCV ||
           criterion == PHI_CRITERION_LIKELIHOOD;
}

/* Check the options against the data, and resolve them. Allocates in the scratch arena. */
phi_status phi_problem_prepare(phi_data *data, const phi_fit_options *options, phi_watch *watch,
                               phi_problem *problem);

/* Read a caller's options, check them on their own, and resolve the loss parameter. */
phi_status phi_read_fit_options(const phi_fit_options *given, phi_fit_options *options);

/* A hash of the checked options that must be the same on every rank. */
uint64_t phi_hash_fit_options(const phi_fit_options *options);

/* Replace the problem's weights by these, on the host, and its moments and scaling with them. */
phi_status phi_problem_reweigh(phi_problem *problem, const double *weights);

/* The same objective over other columns of the same rows, taken as they are, for a fit within a
 * step. Its bytes may be counted at once; before it is solved, its columns must be measured. */
phi_problem phi_problem_on(const phi_problem *problem, phi_data *data);
phi_status phi_problem_measure(phi_problem *problem);

/* Make it the linear problem on the same scaled columns, for the solver to be chosen anew. */
phi_status phi_problem_drop_kernel(phi_problem *problem);

/* This rank's labels, and its weights after class weights, on the host. */
phi_status phi_problem_download(const phi_problem *problem, double **targets, double **weights);

/* Each class's total weight over all ranks, in the scratch arena; and how many have any. */
phi_status phi_problem_weigh_classes(const phi_problem *problem, const double *targets,
                                     const double *weights, double **totals, int64_t *present);

/* Refuse such labels and weights unless two classes carry weight. */
phi_status phi_problem_check_classes(const phi_problem *problem, const double *targets,
                                     const double *weights);

/* The mu that a penalty means here, checked. */
phi_status phi_problem_mu(const phi_problem *problem, phi_penalty_kind kind, double penalty,
                          double *mu);

/* A model that describes the problem and has its mu in each report, but no coefficients. */
phi_status phi_problem_new_model(const phi_problem *problem, phi_model **model);

/* A sweep with the problem's shift, scale, weights and targets. */
phi_sweep phi_problem_sweep(const phi_problem *problem);

/* Bring the targets and weights of all this rank's rows into the backend's memory, for solvers that
 * keep vectors of that length. The weights stay NULL if they are all ones. */
phi_status phi_problem_hold_rows(phi_problem *problem);

/* The loss of one output over the held rows. */
phi_row_function phi_problem_function(const phi_problem *problem, int64_t output);

static inline double phi_problem_scale(const phi_problem *problem, int64_t column)
{
    return problem->host_scale ? problem->host_scale[column] : 1;
}

/* Convert a linear iterate (columns, then the intercept; on the host; in place is fine) between the
 * solvers' coordinates and the raw columns. */
void phi_problem_to_raw(const phi_problem *problem, const double *iterate, double *raw);
void phi_problem_from_raw(const phi_problem *problem, const double *raw, double *iterate);

/* A kink is sought within this many usual errors of a score, since a rare large error costs much
 * there. The rise of the loss is then divided by the same. */
static inline double phi_rounding_reach(const phi_loss_shape *loss)
{
    return loss->form == PHI_FORM_KINKED ? 3 : 1;
}

/* Tell the caller where an output stands; every rank must. `raw` is optional. On a cancellation by
 * any rank it sets watch->cancelled and still returns PHI_OK. */
phi_status phi_problem_progress(const phi_problem *problem, int64_t output,
                                const phi_report *report, const double *raw);

/* Count passes that are about to be made; every rank must, alike. Within a step it gives
 * PHI_CANCELLED, and counts nothing, if the passes allowed are spent or the caller has cancelled.
 */
phi_status phi_spend_passes(const phi_problem *problem, double passes);

/* Let the caller cancel a step in the middle of long work that makes no pass; every rank must. */
phi_status phi_checkpoint(const phi_problem *problem);

/* Warn the caller that the work will take about this long; it may cancel, as above. */
phi_status phi_problem_announce(const phi_problem *problem, phi_solver solver, double seconds);

/* Make `call`, and let a cancellation abandon it in the middle of any long operation. Then it gives
 * PHI_OK, sets *(abandoned) and watch->cancelled, and whatever the call was writing is spoilt.
 * Ranks could not agree on where to stop, so with several the call runs to its end. */
#define PHI_INTERRUPTIBLE(problem, call, abandoned)                                                \
    (phi_begin_interruptible(problem), phi_end_interruptible(problem, call, abandoned))
void phi_begin_interruptible(const phi_problem *problem);
phi_status phi_end_interruptible(const phi_problem *problem, phi_status status, bool *abandoned);

/* Make `call` to its end even inside PHI_INTERRUPTIBLE: for the proof of a gap, without which the
 * work before it is lost. These do not nest. */
#define PHI_UNINTERRUPTED(problem, call)                                                           \
    (phi_begin_uninterrupted(problem), phi_end_uninterrupted(problem, call))
void phi_begin_uninterrupted(const phi_problem *problem);
phi_status phi_end_uninterrupted(const phi_problem *problem, phi_status status);

/* Whether to stop: the gap is met, the caller cancelled, or the passes are spent. Sets report->stop
 * to that reason, or else to PHI_STOP_ROUNDING, which is right if the solver gives up now. */
bool phi_problem_finished(const phi_problem *problem, phi_report *report);

#endif
