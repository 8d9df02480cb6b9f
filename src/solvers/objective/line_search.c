/* Safeguarded Newton steps on the slope, which keeps its digits after the values lose theirs. */
#include "solvers/objective/line_search.h"

#include <float.h>
#include <math.h>

enum { MAX_PROBES = 100 };

static const double FIRST_LEAP = 4; /* a bracket that is open at one end moves by this factor, */
static const double LARGEST_LEAP = 1e8; /* which then doubles, up to this */

/* The minimum lies between two steps. */
typedef struct bracket {
    double low, high;
    double low_slope, low_loss;
    double leap;
    double last_move, earlier_move;
} bracket;

phi_status phi_line_probe(phi_context *context, const phi_line *line, double step, phi_probe *probe)
{
    phi_array direction = line->scores;
    direction.values = (void *)line->direction;
    if (line->function->loss.form == PHI_FORM_SOFTMAX)
        PHI_RUN(context, block_probe, line->function, line->scores,
                line->direction ? direction : phi_no_array(), &step, probe);
    else
        PHI_RUN(context, line_probe, line->function, line->scores.rows, line->scores.values,
                line->direction, &step, 1, probe);
    double sums[] = {probe->value, probe->slope, probe->curvature};
    PHI_TRY(phi_reduce_host(context, sums, 3, PHI_REDUCE_SUM));
    *probe = (phi_probe){sums[0], sums[1] + line->slope + step * line->curvature,
                         sums[2] + line->curvature};
    return PHI_OK;
}

phi_status phi_summed_loss(phi_context *context, const phi_row_function *function, phi_array scores,
                           double *loss)
{
    const phi_line line = {function, scores, NULL, 0, 0};
    phi_probe probe;
    PHI_TRY(phi_line_probe(context, &line, 0, &probe));
    *loss = probe.value;
    return PHI_OK;
}

/* Past the minimum a small slope is not enough: with a rare class the far side is almost flat. */
static bool is_close(const phi_line_goal *goal, double step, const phi_probe *probe)
{
    const double descent = -goal->start_slope;
    if (!isfinite(probe->value) || !(fabs(probe->slope) <= goal->accuracy * descent)) return false;
    return probe->slope <= 0 || 2 * probe->curvature * step >= descent;
}

static double split(bracket *range)
{
    const double leap = range->leap;
    if (range->low > 0 && isfinite(range->high))
        return range->high > FIRST_LEAP * range->low ? sqrt(range->low) * sqrt(range->high)
                                                     : (range->low + range->high) / 2;
    range->leap = fmin(2 * leap, LARGEST_LEAP);
    return range->low > 0 ? range->low * leap : range->high / leap;
}

/* Newton's step, unless it leaves the bracket or crawls, as it does down an exponential. */
static double next_step(bracket *range, double step, const phi_probe *probe)
{
    const double guess = step - probe->slope / probe->curvature;
    const bool crawls = isfinite(range->high) && 2 * fabs(guess - step) > range->earlier_move;
    const double next = guess > range->low && guess < range->high && !crawls ? guess : split(range);
    range->earlier_move = range->last_move;
    range->last_move = fabs(next - step);
    return next;
}

phi_status phi_line_search(phi_context *context, const phi_line *line, phi_line_goal goal,
                           double *step, double *loss)
{
    bracket range = {0, INFINITY, goal.start_slope, NAN, FIRST_LEAP, INFINITY, INFINITY};
    double trial = goal.first_step;
    for (int count = 0; count < MAX_PROBES; count++) {
        phi_probe probe;
        PHI_TRY(phi_line_probe(context, line, trial, &probe));
        const bool close = is_close(&goal, trial, &probe);
        if (close || (probe.slope < 0 && isfinite(probe.value))) {
            range.low = trial;
            range.low_slope = probe.slope;
            range.low_loss = probe.value;
        } else {
            range.high = trial;
        }
        const double room = range.high - range.low;
        if (close || room <= DBL_EPSILON * range.low || -range.low_slope * room <= goal.negligible)
            break;
        trial = next_step(&range, trial, &probe);
    }
    *step = range.low;
    *loss = range.low_loss;
    return PHI_OK;
}
