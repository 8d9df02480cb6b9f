/* The arithmetic of one row of a phi_dual_problem, written once for the CPU and CUDA.
 *
 * This file has no guard. It follows loss_math.h for doubles, and its includer also includes dual.h
 * and <float.h>, and defines real_bits(x), the bits of a double as a uint64_t. */

/* An interval on which the dual is smooth in one variable: between its bounds, or between a bound
 * and the kink at 0 that epsilon makes. */
typedef struct dual_piece {
    double low, high;
} dual_piece;

/* The directional derivatives of the dual objective, per unit of c, as a variable rises and as it
 * falls; minus infinity at a bound. A positive one is a KKT violation. */
typedef struct dual_slopes {
    double rising, falling;
} dual_slopes;

/* Whether the loss is of the family of loss.h, whose dual is a quadratic programme. */
PHI_MATH bool has_quadratic_dual(const phi_loss_shape *loss)
{
    return loss->form == PHI_FORM_KINKED || loss->form == PHI_FORM_QUADRATIC;
}

PHI_MATH dual_piece dual_range(const phi_dual_problem *rows, int64_t i)
{
    const phi_loss_shape *loss = &rows->loss;
    const bool flipped = loss->margin && rows->targets[i] < 0;
    const dual_piece range = {flipped ? -loss->high : loss->low, flipped ? -loss->low : loss->high};
    return range;
}

/* The interval on the same side of 0 as `side`. */
PHI_MATH dual_piece piece_of(const phi_dual_problem *rows, int64_t i, double side)
{
    const dual_piece range = dual_range(rows, i);
    const bool kinked = rows->loss.epsilon > 0;
    const dual_piece piece = {kinked && side > 0 ? 0 : range.low,
                              kinked && !(side > 0) ? 0 : range.high};
    return piece;
}

PHI_MATH bool is_free(const phi_dual_problem *rows, int64_t i)
{
    const double dual = rows->duals[i];
    const dual_piece piece = piece_of(rows, i, dual);
    return piece.low < dual && dual < piece.high;
}

/* For a quadratic dual, at this score of the row:
 *
 *     slope = target - score - smoothing dual - epsilon sign(dual) */
PHI_MATH dual_slopes slopes_at(const phi_dual_problem *rows, int64_t i, double score)
{
    const phi_loss_shape *loss = &rows->loss;
    const dual_piece range = dual_range(rows, i);
    const double dual = rows->duals[i], target = rows->targets[i] * (loss->margin ? loss->kink : 1);
    const double slope = target - score - loss->smoothing * dual;
    const double rising = slope + (dual < 0 ? loss->epsilon : -loss->epsilon);
    const double falling = -slope + (dual > 0 ? loss->epsilon : -loss->epsilon);
    const dual_slopes slopes = {dual < range.high ? rising : -HUGE_VAL,
                                dual > range.low ? falling : -HUGE_VAL};
    return slopes;
}

PHI_MATH double slack_of(const phi_dual_problem *rows, int64_t i)
{
    const double y = rows->targets[i], f = rows->scores[i];
    const double slack =
        loss_terms(&rows->loss, y, f, 0).value - dual_bound(&rows->loss, y, f, rows->duals[i]);
    return rows->costs[i] * real_max(slack, 0);
}

/* ---- Sums over the variables */

/* Add a row to every field but the slack. Returns its larger slope, or 0 unless the dual is a
 * QP. */
PHI_MATH double survey_row(const phi_dual_problem *rows, int64_t i, phi_dual_survey *survey)
{
    const bool quadratic = has_quadratic_dual(&rows->loss);
    const double coefficient = rows->costs[i] * rows->duals[i];
    const dual_slopes slopes = slopes_at(rows, i, rows->scores[i]);
    const double slope = quadratic ? real_max(slopes.rising, slopes.falling) : 0;
    survey->total += coefficient;
    survey->size += real_abs(coefficient);
    survey->free_count += !quadratic || is_free(rows, i) ? 1 : 0;
    survey->support_count += rows->duals[i] != 0 ? 1 : 0;
    survey->violation = real_max(survey->violation, slope);
    survey->largest_score = real_max(survey->largest_score, real_abs(rows->scores[i]));
    return slope;
}

/* ---- The working set, by radix selection. A row's key is its group, and then its priority. */

enum { GROUP_FALLING, GROUP_RISING, GROUP_HELD, GROUPS };
enum { DIGIT_BITS = 8, DIGIT_VALUES = 1 << DIGIT_BITS, PRIORITY_BITS = 3 * DIGIT_BITS };

/* A key whose unsigned order is the order of the doubles. */
PHI_MATH uint64_t ordered_bits(double value)
{
    const uint64_t bits = real_bits(value);
    return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

/* In (0, 1]: SplitMix64's number at this place in the seed's stream. */
PHI_MATH double chance_at(uint64_t seed, int64_t place)
{
    uint64_t z = seed + (uint64_t)(place + 1) * UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return (double)(int64_t)((z >> 33) + 1) * 0x1p-31;
}

/* For the logistic and exponential losses, whose dual is an entropy: sqrt(slack), signed by the
 * direction in which the slack falls. */
PHI_MATH dual_slopes entropy_slopes(const phi_dual_problem *rows, int64_t i)
{
    const double wanted = loss_terms(&rows->loss, rows->targets[i], rows->scores[i], 0).dual;
    const double size = real_sqrt(slack_of(rows, i));
    const double rising = wanted > rows->duals[i] ? size : -size;
    const dual_slopes slopes = {rising, -rising};
    return slopes;
}

/* The worst violators tend to be neighbours, and a working set of them is nearly singular. So
 * violators are sampled, with priority sqrt(slope) / uniform. After them come the rows that are
 * nearest to violating. */
PHI_MATH uint32_t key_of(const phi_dual_problem *rows, int64_t i, bool hold_free, uint64_t seed)
{
    if (hold_free && is_free(rows, i)) return (uint32_t)GROUP_HELD << PRIORITY_BITS;
    const dual_slopes slopes = has_quadratic_dual(&rows->loss) ? slopes_at(rows, i, rows->scores[i])
                                                               : entropy_slopes(rows, i);
    const double slope = real_max(slopes.rising, slopes.falling), chance = chance_at(seed, i);
    const double priority = slope > 0 ? real_sqrt(slope) / chance : slope - 0x1p-900 * chance;
    const uint32_t group = slopes.rising > slopes.falling ? GROUP_RISING : GROUP_FALLING;
    return group << PRIORITY_BITS | (uint32_t)(ordered_bits(priority) >> (64 - PRIORITY_BITS));
}

/* The threshold of a group: rows with a larger key are chosen, and the first `wanted` with this
 * key. During the radix selection its low digits are 0 and not yet known. */
typedef struct key_cut {
    uint32_t key;
    int64_t wanted;
} key_cut;

/* Divide a working set of `size` among groups of these sizes. Held rows come first. With an
 * intercept one variable can rise only as another falls, so those two groups split the rest
 * evenly. */
PHI_MATH void open_cuts(int64_t falling, int64_t rising, int64_t held, int64_t size, key_cut *cuts)
{
    const int64_t room = held < size ? size - held : 0;
    const int64_t share = room / 2 > room - falling ? room / 2 : room - falling;
    cuts[GROUP_HELD].wanted = size - room;
    cuts[GROUP_RISING].wanted = rising < share ? rising : share;
    cuts[GROUP_FALLING].wanted = room - cuts[GROUP_RISING].wanted;
    for (uint32_t group = 0; group < GROUPS; group++) cuts[group].key = group << PRIORITY_BITS;
}

/* The bin of a key among the GROUPS histograms of the digit at `shift`; -1 if its higher digits
 * differ from its threshold's. */
PHI_MATH int bin_of(uint32_t key, const key_cut *cuts, int shift)
{
    const uint32_t group = key >> PRIORITY_BITS;
    const int known = shift + DIGIT_BITS;
    if (known < PRIORITY_BITS && key >> known != cuts[group].key >> known) return -1;
    return (int)(group * DIGIT_VALUES + (key >> shift) % DIGIT_VALUES);
}

/* Find a threshold's next digit from its group's histogram. */
PHI_MATH key_cut narrowed(key_cut cut, const uint32_t *counts, int shift)
{
    uint32_t digit = DIGIT_VALUES - 1;
    for (; digit > 0 && counts[digit] < cut.wanted; digit--) cut.wanted -= counts[digit];
    cut.key |= digit << shift;
    return cut;
}

PHI_MATH int64_t rows_in_group(const uint32_t *counts, int64_t group)
{
    int64_t sum = 0;
    for (int64_t digit = 0; digit < DIGIT_VALUES; digit++)
        sum += counts[group * DIGIT_VALUES + digit];
    return sum;
}

/* ---- Pair steps: sequential minimal optimisation with second-order selection (Fan, Chen and Lin
 * 2005). Without an intercept a step moves one variable. */

typedef struct pair_state {
    phi_dual_problem rows; /* with phi_pair_goal.aim as the loss */
    const double *kernel;
    int64_t stride;
    double *rising, *falling; /* a row's slopes are rising - score and falling + score */
    double *diagonal;         /* of the dual's Hessian */
} pair_state;

/* The changes of two coefficients. */
typedef struct pair_step {
    int64_t first, second;
    double first_change, second_change;
} pair_step;

/* Bisection steps for the best intercept. */
enum { INTERCEPT_PROBES = 8 };

PHI_MATH const double *kernel_column(const pair_state *state, int64_t i)
{
    return state->kernel + i * state->stride;
}

PHI_MATH void set_offsets(const pair_state *state, int64_t i)
{
    const dual_slopes slopes = slopes_at(&state->rows, i, 0);
    state->rising[i] = slopes.rising;
    state->falling[i] = slopes.falling;
}

PHI_MATH void open_pair_row(const pair_state *state, int64_t i)
{
    const double diagonal = kernel_column(state, i)[i];
    state->diagonal[i] = real_max(diagonal, 0) + state->rows.loss.smoothing / state->rows.costs[i];
    set_offsets(state, i);
}

PHI_MATH double pair_curvature(const pair_state *state, int64_t i, int64_t j)
{
    const double sum = state->diagonal[i] + state->diagonal[j];
    return real_max(sum - 2 * kernel_column(state, i)[j], DBL_EPSILON * sum + DBL_MIN);
}

/* Where a dual variable must stop as it moves in this direction. */
PHI_MATH double limit_of(const phi_dual_problem *rows, int64_t i, double direction)
{
    const dual_piece piece = piece_of(rows, i, rows->duals[i] == 0 ? direction : rows->duals[i]);
    return direction > 0 ? piece.high : piece.low;
}

PHI_MATH double room_of(const phi_dual_problem *rows, int64_t i, double direction)
{
    return rows->costs[i] * real_abs(limit_of(rows, i, direction) - rows->duals[i]);
}

/* Move a coefficient by `length`; one that reaches its limit lands on it exactly. */
PHI_MATH void move_dual(const pair_state *state, int64_t i, double direction, double length)
{
    const phi_dual_problem *rows = &state->rows;
    const double limit = limit_of(rows, i, direction);
    const double moved = rows->duals[i] + direction * length / rows->costs[i];
    const bool stops = length >= room_of(rows, i, direction) || direction * (moved - limit) > 0;
    rows->duals[i] = stops ? limit : moved;
    set_offsets(state, i);
}

/* The exact line search that raises c_i and lowers c_j, clipped to their bounds:
 *
 *     length = (rising_i + falling_j) / (H_ii + H_jj - 2 K_ij)
 *
 * The caller updates the scores. */
PHI_MATH pair_step move_pair(const pair_state *state, int64_t i, int64_t j)
{
    const phi_dual_problem *rows = &state->rows;
    const double slope = state->rising[i] - rows->scores[i] + state->falling[j] + rows->scores[j];
    const double room = real_min(room_of(rows, i, 1), room_of(rows, j, -1));
    const double length = real_min(room, slope / pair_curvature(state, i, j));
    move_dual(state, i, 1, length);
    move_dual(state, j, -1, length);
    const pair_step step = {i, j, length, -length};
    return step;
}

/* Likewise for one row, along its steeper slope. */
PHI_MATH pair_step move_alone(const pair_state *state, int64_t i)
{
    const double score = state->rows.scores[i];
    const double rising = state->rising[i] - score, falling = state->falling[i] + score;
    const double direction = rising > falling ? 1 : -1;
    const double length = real_min(room_of(&state->rows, i, direction),
                                   real_max(rising, falling) / state->diagonal[i]);
    move_dual(state, i, direction, length);
    const pair_step step = {i, i, direction * length, 0};
    return step;
}

/* An interval that holds the best shift of the intercept, given the largest slopes. After a shift
 * above `rising` no variable would rise, and after one below -`falling` none would fall. */
PHI_MATH dual_piece shift_range(double rising, double falling)
{
    const double solved = real_clip(0, rising, -falling);
    const bool open = rising + falling > 0;
    const dual_piece range = {open ? -falling : solved, open ? rising : solved};
    return range;
}
