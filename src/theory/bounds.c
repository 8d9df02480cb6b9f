/* Bounds on the excess error from the excess surrogate risk, by inverting
 *
 *     psi(excess error) <= excess surrogate risk
 *
 * (Bartlett, Jordan and McAuliffe 2006) or its sharper form under low noise. */
#include "theory/calibration.h"

/* The least excess surrogate risk that an excess error implies. It rises with the error. */
typedef phi_status transform_function(const phi_calibration *calibration,
                                      const phi_low_noise *noise, double error, double *implied);

static phi_status psi_transform(const phi_calibration *calibration, const phi_low_noise *noise,
                                double error, double *implied)
{
    (void)noise;
    return phi_psi(calibration, error, implied);
}

/* Under Tsybakov's condition with exponent q, and kappa = q / (1 + q),
 *
 *     c e^kappa psi(e^(1 - kappa) / (2 c)) <= excess surrogate risk
 *
 * for an excess error e. */
static phi_status tsybakov_transform(const phi_calibration *calibration, const phi_low_noise *noise,
                                     double error, double *implied)
{
    const double q = noise->tsybakov_exponent, kappa = q / (1 + q);
    const double c = (1 + q) * pow(q, -kappa) * pow(noise->tsybakov_constant, 1 - kappa);
    const double disagreement = c * pow(error, kappa); /* mass that disagrees with the Bayes rule */
    *implied = INFINITY;
    if (error > disagreement) return PHI_OK; /* no classifier has this excess error */
    PHI_TRY(phi_psi(calibration, error / (2 * disagreement), implied));
    *implied *= disagreement;
    return PHI_OK;
}

static double from_bits(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The largest error in [0, 1] whose transform is at most `excess`. Positive doubles are ordered
 * like their bits, so bisecting the bits also finds a tiny root to full precision. */
static phi_status invert(transform_function *transform, const phi_calibration *calibration,
                         const phi_low_noise *noise, double excess, double *bound)
{
    *bound = 0;
    if (excess == 0 && calibration->info.calibrated == PHI_YES) return PHI_OK;
    const uint64_t one = UINT64_C(0x3ff) << 52;
    uint64_t within = 0, beyond = one + 1;
    while (beyond - within > 1) {
        const uint64_t middle = within + (beyond - within) / 2;
        double implied;
        PHI_TRY(transform(calibration, noise, from_bits(middle), &implied));
        *(implied <= excess ? &within : &beyond) = middle;
    }
    *bound = from_bits(within);
    return PHI_OK;
}

phi_status phi_psi_inverse(const phi_calibration *calibration, double excess, double *bound)
{
    PHI_REQUIRE(calibration);
    PHI_REQUIRE(bound);
    if (!(excess >= 0))
        return phi_fail(PHI_ERROR_ARGUMENT, "the excess risk must be at least 0, not %g", excess);
    return invert(psi_transform, calibration, NULL, excess, bound);
}

static double textbook_bound(const phi_calibration *calibration, double excess)
{
    if (calibration->custom.value) return NAN;
    switch (calibration->loss) {
    case PHI_LOSS_HINGE: return excess;
    case PHI_LOSS_SQUARED_HINGE:
    case PHI_LOSS_SQUARE_MARGIN: return sqrt(excess);
    case PHI_LOSS_LOGISTIC:
    case PHI_LOSS_EXPONENTIAL: return sqrt(2 * excess);
    default: return NAN;
    }
}

static phi_status read_noise(const phi_low_noise *given, phi_low_noise *noise)
{
    PHI_TRY(phi_read_struct(noise, given, "noise"));
    const double q = noise->tsybakov_exponent, constant = noise->tsybakov_constant;
    if ((q != 0 || constant != 0) && !(q > 0 && constant > 0 && isfinite(q + constant)))
        return phi_fail(PHI_ERROR_ARGUMENT,
                        "Tsybakov's exponent and constant must both be finite and above 0, not %g "
                        "and %g",
                        q, constant);
    return phi_check_probability(noise->massart_margin, "Massart's margin");
}

/* Unlike fmin, it keeps a NaN. */
static double capped(double bound)
{
    return bound > 1 ? 1 : bound;
}

phi_status phi_error_bounds(const phi_calibration *calibration, double excess,
                            const phi_low_noise *noise, phi_bounds *bounds)
{
    phi_low_noise known = PHI_LOW_NOISE_INIT;
    phi_bounds found = {.size = sizeof found, .tsybakov = NAN, .massart = NAN};
    PHI_TRY(read_noise(noise, &known));
    PHI_TRY(phi_psi_inverse(calibration, excess, &found.psi));
    const phi_calibration_info *info = &calibration->info;
    found.textbook = capped(textbook_bound(calibration, excess));
    found.smooth = capped(sqrt(2 * info->smoothness * excess) / info->gamma);
    if (known.tsybakov_exponent > 0)
        PHI_TRY(invert(tsybakov_transform, calibration, &known, excess, &found.tsybakov));
    if (known.massart_margin > 0) {
        double psi;
        PHI_TRY(phi_psi(calibration, known.massart_margin, &psi));
        found.massart = psi > 0 ? capped(known.massart_margin * excess / psi) : 1;
    }
    /* The textbook and the smooth bound are never below the inverse of psi. */
    found.best = fmin(found.psi, fmin(found.tsybakov, found.massart));
    return phi_write_struct(bounds, &found, "bounds");
}

static phi_status require_tangent(const phi_calibration *calibration)
{
    PHI_REQUIRE(calibration);
    if (!isnan(calibration->info.gamma)) return PHI_OK;
    return phi_fail(PHI_ERROR_UNSUPPORTED,
                    "flatness is defined for convex, calibrated losses, and the %s loss is not "
                    "known to be one",
                    calibration->custom.value ? "callback's" : phi_loss_name(calibration->loss));
}

phi_status phi_bregman(const phi_calibration *calibration, double score, double *divergence)
{
    PHI_TRY(require_tangent(calibration));
    PHI_REQUIRE(divergence);
    double value, at_zero;
    PHI_TRY(phi_conditional_risk(calibration, score, 1, &value));
    PHI_TRY(phi_margin_loss(calibration, 0, &at_zero));
    *divergence = fmax(value - at_zero + calibration->info.gamma * score, 0);
    return PHI_OK;
}

/* The largest score at which the loss may be evaluated, times gamma. */
static double max_scaled_score(const phi_calibration *calibration)
{
    return calibration->custom.value ? calibration->custom.range * calibration->info.gamma : 1e6;
}

phi_status phi_compare_flatness(const phi_calibration *first, const phi_calibration *second,
                                phi_flatter *flatter)
{
    enum { STEPS_PER_OCTAVE = 32, OCTAVES = 40 };
    PHI_TRY(require_tangent(first));
    PHI_TRY(require_tangent(second));
    PHI_REQUIRE(flatter);
    double at_zero[2];
    PHI_TRY(phi_margin_loss(first, 0, &at_zero[0]));
    PHI_TRY(phi_margin_loss(second, 0, &at_zero[1]));
    bool first_within = true, second_within = true;
    for (int i = 0; i < 2 * OCTAVES * STEPS_PER_OCTAVE; i++) {
        const int steps_down = i / 2;
        const double size = fmin(max_scaled_score(first), max_scaled_score(second)) *
                            exp2(-(double)steps_down / STEPS_PER_OCTAVE);
        const double score = i % 2 ? size : -size;
        double a, b;
        PHI_TRY(phi_bregman(first, score / first->info.gamma, &a));
        PHI_TRY(phi_bregman(second, score / second->info.gamma, &b));
        /* A callback's gamma is good to about seven digits. */
        const double slack = phi_rounding(at_zero[0] + at_zero[1]) + 1e-6 * (size + fmin(a, b));
        first_within = first_within && a <= b + slack;
        second_within = second_within && b <= a + slack;
    }
    *flatter = (phi_flatter)((first_within ? PHI_FLATTER_FIRST : 0) |
                             (second_within ? PHI_FLATTER_SECOND : 0));
    return PHI_OK;
}
