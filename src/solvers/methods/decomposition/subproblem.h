/* Some rows of the dual that core/dual.h describes. */
#ifndef PHI_SOLVERS_DECOMPOSITION_SUBPROBLEM_H
#define PHI_SOLVERS_DECOMPOSITION_SUBPROBLEM_H

#include "core/scalar_dual.h"
#include "solvers/driver/problem.h"
#include "solvers/objective/slack.h"

typedef struct phi_subproblem {
    phi_context *context; /* whose backend holds the vectors: the fit's, or one on the host */
    phi_loss_shape loss;
    bool has_intercept;
    double intercept;
    double total; /* of the coefficients; with an intercept it must not change */
    int64_t count;
    int64_t *positions; /* among the training points, ascending */
    double *targets, *costs, *duals, *scores, *spare;
    phi_dual_survey survey; /* the last one */
} phi_subproblem;

enum { PHI_SUBPROBLEM_VECTORS = 6 };

/* An empty one, with room for `capacity` rows in the fit's scratch arena. */
phi_status phi_subproblem_new(const phi_problem *problem, phi_context *holder, int64_t capacity,
                              phi_subproblem *part);

/* Make `to` the same rows. One of the two is held by the fit's context, which is `mover`. */
phi_status phi_subproblem_copy(phi_context *mover, const phi_subproblem *from, phi_subproblem *to);

/* Make `part` the rows of `whole` at these ascending places, and survey it. They have one holder,
 * in whose memory the places are, and may be the same subproblem. */
phi_status phi_subproblem_gather(const phi_subproblem *whole, const int64_t *places, int64_t count,
                                 phi_subproblem *part);

/* `slopes` is optional, as in dual_survey. */
phi_status phi_subproblem_survey(phi_subproblem *part, double *slopes);

/* Move the intercept, if there is one, and the scores to where `function` is least, give or take
 * what is `negligible`. */
phi_status phi_subproblem_centre(phi_subproblem *part, const phi_row_function *function,
                                 double negligible);

/* The same for its own loss, to within a share of the slack that is left, or of `least` if that is
 * more. It ends with a survey. */
phi_status phi_subproblem_settle(phi_subproblem *part, double share, double least, double *slopes);

static inline phi_dual_problem phi_dual_of(const phi_subproblem *part)
{
    return (phi_dual_problem){part->loss,  part->has_intercept, part->count, part->targets,
                              part->costs, part->duals,         part->scores};
}

static inline phi_row_function phi_subproblem_function(const phi_subproblem *part)
{
    const phi_dual_problem dual = phi_dual_of(part);
    return phi_dual_function(&dual);
}

/* A value for each of its rows, in its holder's memory. */
static inline phi_array phi_for_rows(const phi_subproblem *part, const double *values)
{
    return phi_vector(part->context, values, part->count);
}

static inline phi_scored_rows phi_subproblem_rows(const phi_subproblem *part)
{
    return (phi_scored_rows){part->context, phi_subproblem_function(part),
                             phi_for_rows(part, part->scores), phi_for_rows(part, part->duals),
                             phi_for_rows(part, part->spare)};
}

/* So many positions in a context's memory. */
static inline phi_array phi_positions(const phi_context *context, const int64_t *list,
                                      int64_t count)
{
    return phi_array_of(context->backend.traits.memory, PHI_I64, list, count, 1);
}

/* The price of an operation on so many rows with its loss; see price.h for `vectors`. */
static inline double phi_subproblem_seconds(const phi_subproblem *part, phi_operation operation,
                                            int64_t rows, int64_t vectors)
{
    phi_work work = phi_algebra(operation, PHI_F64, rows, 1, vectors);
    work.loss = part->loss.form;
    return phi_price_of(part->context, work).seconds;
}

#endif
