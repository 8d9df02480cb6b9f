/* The arithmetic of every loss, written once, with no branch on a row's values.
 *
 * This file has no guard: it is included once for each `real`, be it a scalar (scalar_math.h), a
 * SIMD vector, or the parameter of a CUDA class template. The includer includes loss.h and defines
 *
 *     PHI_MATH              what precedes a function, such as `static inline`
 *     real_of(c)            a double as a real
 *     real_if(test, a, b)   a where the comparison of reals holds, else b
 *     real_min, real_max, real_abs, real_exp, real_log, real_log1p, real_sqrt
 *
 * `y` is a residual loss's target, or a margin loss's label as +1 or -1. */

typedef struct row_terms {
    real value;
    real dual;      /* minus the derivative in the score; 0 at a kink */
    real curvature; /* the second derivative of a convex loss; 0 where it jumps */
} row_terms;

PHI_MATH real real_clip(real x, real low, real high)
{
    return real_min(real_max(x, low), high);
}

/* a r - epsilon |a| - smoothing a^2 / 2: see loss.h. */
PHI_MATH real family_value(const phi_loss_shape *loss, real r, real a)
{
    return a * (r - real_of(loss->smoothing / 2) * a) - real_of(loss->epsilon) * real_abs(a);
}

PHI_MATH row_terms kinked_terms(const phi_loss_shape *loss, real r)
{
    const real zero = real_of(0), epsilon = real_of(loss->epsilon);
    const real a =
        real_if(r > epsilon, real_of(loss->high), real_if(r < -epsilon, real_of(loss->low), zero));
    const row_terms terms = {a * r - epsilon * real_abs(a), a, zero};
    return terms;
}

PHI_MATH row_terms quadratic_terms(const phi_loss_shape *loss, real r, real multiplier)
{
    const real zero = real_of(0), epsilon = real_of(loss->epsilon), tau = real_of(loss->tau);
    const real low = real_of(loss->low), high = real_of(loss->high);
    const real slope = real_of(loss->inverse_width);
    const real z = r + tau * multiplier;
    const real unclipped = (z - real_clip(z, -epsilon, epsilon)) * slope;
    const real a = real_clip(unclipped, low, high), moved = a - multiplier;
    const real inside = real_if(unclipped > low, real_if(unclipped < high, slope, zero), zero);
    const row_terms terms = {family_value(loss, r, a) - real_of(loss->tau / 2) * moved * moved, a,
                             real_if(real_abs(z) < epsilon, zero, inside)};
    return terms;
}

PHI_MATH row_terms logistic_terms(real u)
{
    const real zero = real_of(0), one = real_of(1);
    const real e = real_exp(-real_abs(u)), share = one / (one + e);
    const row_terms terms = {real_if(u > zero, zero, -u) + real_log1p(e),
                             real_if(u < zero, one, e) * share, e * share * share};
    return terms;
}

PHI_MATH row_terms exponential_terms(real u)
{
    const real e = real_exp(-u);
    const row_terms terms = {e, e, e};
    return terms;
}

PHI_MATH row_terms zero_one_terms(real u)
{
    const real zero = real_of(0);
    const row_terms terms = {real_if(u > zero, zero, real_if(u <= zero, real_of(1), u)), zero,
                             zero};
    return terms;
}

PHI_MATH row_terms sigmoid_terms(real u)
{
    const row_terms twice = logistic_terms(u + u);
    const row_terms terms = {real_of(2) * twice.dual, real_of(4) * twice.curvature, real_of(0)};
    return terms;
}

PHI_MATH row_terms ramp_terms(real u)
{
    const real zero = real_of(0), one = real_of(1);
    const row_terms terms = {real_if(u > one, zero, real_if(u < zero, one, one - u)),
                             real_if(u > zero, real_if(u < one, one, zero), zero), zero};
    return terms;
}

/* One row's loss at score f. The multiplier counts only where loss->tau > 0. */
PHI_MATH row_terms loss_terms(const phi_loss_shape *loss, real y, real f, real multiplier)
{
    const real sign = loss->margin ? y : real_of(1), u = sign * f;
    const real r = (loss->margin ? real_of(loss->kink) : y) - u;
    row_terms terms;
    switch (loss->form) {
    case PHI_FORM_KINKED: terms = kinked_terms(loss, r); break;
    case PHI_FORM_QUADRATIC: terms = quadratic_terms(loss, r, sign * multiplier); break;
    case PHI_FORM_LOGISTIC: terms = logistic_terms(u); break;
    case PHI_FORM_EXPONENTIAL: terms = exponential_terms(u); break;
    case PHI_FORM_ZERO_ONE: terms = zero_one_terms(u); break;
    case PHI_FORM_SIGMOID: terms = sigmoid_terms(u); break;
    default: terms = ramp_terms(u); break;
    }
    terms.dual = sign * terms.dual;
    return terms;
}

/* The nearest dual variable that a convex loss allows. */
PHI_MATH real feasible_dual(const phi_loss_shape *loss, real y, real dual)
{
    const real sign = loss->margin ? y : real_of(1);
    return sign * real_clip(sign * dual, real_of(loss->low), real_of(loss->high));
}

/* The Fenchel-Young lower bound on a convex loss at score f: -dual f - loss*(-dual), its tangent of
 * slope -dual. The loss minus this is the row's term of the duality gap. */
PHI_MATH real dual_bound(const phi_loss_shape *loss, real y, real f, real dual)
{
    const real zero = real_of(0), one = real_of(1);
    const real sign = loss->margin ? y : one, u = sign * f, a = sign * dual;
    if (loss->form == PHI_FORM_KINKED || loss->form == PHI_FORM_QUADRATIC)
        return family_value(loss, (loss->margin ? real_of(loss->kink) : y) - u, a);
    const real shared = -a * (u + real_log(real_if(a > zero, a, one)));
    if (loss->form == PHI_FORM_EXPONENTIAL) return shared + a;
    return shared - (one - a) * real_log1p(real_if(a < one, -a, zero));
}

/* The link of a smooth convex margin loss: eta = phi'(-f) / (phi'(f) + phi'(-f)). */
PHI_MATH real loss_probability(const phi_loss_shape *loss, real f)
{
    const real zero = real_of(0), one = real_of(1);
    const real against = real_max(loss_terms(loss, one, f, zero).dual, zero);
    const real in_favour = real_max(loss_terms(loss, one, -f, zero).dual, zero);
    return one / (one + against / in_favour);
}

/* The link times a factor that is common to all classes of a row, for normalising. `largest` is the
 * row's largest score. The logistic and exponential links are 1 / (1 + exp(-rate f)), and the
 * factor exp(-rate min(largest, 0)) keeps them from all underflowing. */
PHI_MATH real loss_share(const phi_loss_shape *loss, real f, real largest)
{
    if (loss->form == PHI_FORM_SOFTMAX)
        return real_if(f == largest, real_of(1), real_exp(f - largest));
    if (loss->form != PHI_FORM_LOGISTIC && loss->form != PHI_FORM_EXPONENTIAL)
        return loss_probability(loss, f);
    const real rate = real_of(loss->form == PHI_FORM_LOGISTIC ? 1 : 2);
    const real top = real_min(largest, real_of(0));
    return real_of(1) / (real_exp(rate * top) + real_exp(rate * (top - f)));
}
