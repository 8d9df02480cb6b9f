/* The arithmetic of the softmax loss of one row, ln sum_k exp(f_k) - f_y, written once.
 *
 * This file has no guard, and follows loss_math.h. The scores are read one at a time. Every
 * exponential is taken relative to the largest score so far, and that score's own 1 is left out of
 * their sum, so nothing overflows and a loss near 0 keeps its digits. */

typedef struct softmax_row {
    real top;  /* the largest score */
    real rest; /* the sum of exp(f - top) over all other classes */
    real own;  /* the label's score */
} softmax_row;

/* Minus infinity becomes finite, so that two such scores have a difference. A NaN is kept. */
PHI_MATH real softmax_score(real f)
{
    return real_max(f, real_of(-0x1p1023));
}

/* A row before its first score. Its label has probability 0 until it is met. */
PHI_MATH softmax_row softmax_start(void)
{
    const softmax_row row = {real_of(-HUGE_VAL), real_of(-1), real_of(-HUGE_VAL)};
    return row;
}

/* exp(-distance), which is 0 beyond the range of normal numbers on every processor. */
PHI_MATH real softmax_ratio(real distance)
{
    return real_if(distance > real_of(708), real_of(0), real_exp(-distance));
}

/* Take in the score of class `name`. Returns the ratio of the smaller of exp(f) and exp(top) to the
 * larger. */
PHI_MATH real softmax_add(softmax_row *row, real f, real name, real label)
{
    const real ratio = softmax_ratio(real_abs(f - row->top));
    row->rest = real_if(f > row->top, (row->rest + real_of(1)) * ratio, row->rest + ratio);
    row->top = real_max(row->top, f);
    row->own = real_if(name == label, f, row->own);
    return ratio;
}

PHI_MATH real softmax_loss(softmax_row row)
{
    return (row.top - row.own) + real_log1p(row.rest);
}

/* The largest probability. */
PHI_MATH real softmax_peak(softmax_row row)
{
    return real_of(1) / (real_of(1) + row.rest);
}

/* A class's dual variable y - r and curvature r (1 - r), for its probability r. */
PHI_MATH row_terms softmax_terms(softmax_row row, real peak, real f, real name, real label)
{
    const real r = softmax_ratio(row.top - f) * peak;
    const real others = real_if(f == row.top, row.rest * peak, real_of(1) - r);
    const row_terms terms = {r, real_if(name == label, others, -r), r * others};
    return terms;
}

/* ---- Along a line f + t q, the slope is E q - q_y and the curvature Var q, under the
 * probabilities. The moments are about the top class's q, where they do not cancel. */

typedef struct softmax_line {
    softmax_row row;
    real centre, own;   /* q of the top class, and of the label */
    real first, second; /* sums of exp(f - top) (q - centre), and of it times (q - centre) */
} softmax_line;

PHI_MATH softmax_line softmax_line_start(void)
{
    const real zero = real_of(0);
    const softmax_line line = {softmax_start(), zero, zero, zero, zero};
    return line;
}

PHI_MATH void softmax_line_add(softmax_line *line, real f, real q, real name, real label)
{
    const real top = line->row.top, total = line->row.rest + real_of(1), d = q - line->centre;
    const real ratio = softmax_add(&line->row, f, name, label);
    const real moved = line->first - total * d;
    line->second = real_if(f > top, ratio * (line->second - d * (line->first + moved)),
                           line->second + ratio * d * d);
    line->first = real_if(f > top, ratio * moved, line->first + ratio * d);
    line->centre = real_if(f > top, q, line->centre);
    line->own = real_if(name == label, q, line->own);
}

/* The dual is minus the slope. */
PHI_MATH row_terms softmax_line_terms(softmax_line line)
{
    const real peak = softmax_peak(line.row), mean = line.first * peak;
    const row_terms terms = {softmax_loss(line.row), (line.own - line.centre) - mean,
                             real_max(line.second * peak - mean * mean, real_of(0))};
    return terms;
}

/* ---- The row's term of the duality gap at probabilities Q: the divergence sum Q ln(Q / r). The
 * label's Q is 1 less the others', so Q is on the simplex whatever the rounding. */

typedef struct softmax_slack {
    real peak, log_total; /* of the row: 1 / (1 + rest) and ln(1 + rest) */
    real mass, sum;       /* of Q and of Q ln(Q / r), over the classes but the label */
} softmax_slack;

PHI_MATH softmax_slack softmax_slack_start(softmax_row row)
{
    const softmax_slack slack = {softmax_peak(row), real_log1p(row.rest), real_of(0), real_of(0)};
    return slack;
}

/* Take in a class with Q = keep r + shift. Returns that, or 0 for the label. */
PHI_MATH real softmax_slack_add(softmax_slack *slack, real distance, real keep, real shift,
                                real name, real label)
{
    const real zero = real_of(0);
    const real q =
        real_if(name == label, zero, keep * softmax_ratio(distance) * slack->peak + shift);
    const real log_ratio = real_log(real_if(q > zero, q, real_of(1))) + distance + slack->log_total;
    slack->mass = slack->mass + q;
    slack->sum = slack->sum + real_if(q == zero, zero, q * log_ratio);
    return q;
}

PHI_MATH real softmax_slack_total(softmax_slack slack, real loss)
{
    const real zero = real_of(0), one = real_of(1);
    const real log_ratio = real_log1p(real_if(slack.mass < one, -slack.mass, zero)) + loss;
    return real_max(slack.sum + real_if(slack.mass < one, (one - slack.mass) * log_ratio, zero),
                    zero);
}
