/* Properties of a loss given as a callback, from its samples: convexity, classification calibration
 * (Bartlett, Jordan and McAuliffe 2006), its constants and its link. */
#include "theory/calibration.h"

#include <float.h>

/* Steps of finite differences. From the coarse to the fine one, the jump between the left and right
 * slopes shrinks where the loss is smooth, and stays at a kink. */
static const double coarse_step = 1e-4, fine_step = 1e-7;

/* The samples as one ascending sequence of margins, for k from -(count - 1) to count - 1. */
static double margin_at(const phi_calibration *calibration, int64_t k)
{
    return k < 0 ? -calibration->samples[-k].score : calibration->samples[k].score;
}

static double value_at(const phi_calibration *calibration, int64_t k)
{
    return k < 0 ? calibration->samples[-k].wrong : calibration->samples[k].right;
}

static bool looks_convex(const phi_calibration *calibration)
{
    const int64_t last = calibration->sample_count - 1;
    for (int64_t k = 1 - last; k < last; k++) {
        const double left = margin_at(calibration, k - 1), right = margin_at(calibration, k + 1);
        const double share = (right - margin_at(calibration, k)) / (right - left);
        const double chord =
            phi_mean_over_labels(share, value_at(calibration, k - 1), value_at(calibration, k + 1));
        if (value_at(calibration, k) > chord + phi_rounding(chord + value_at(calibration, 0)))
            return false;
    }
    return true;
}

static bool is_constant(const phi_calibration *calibration)
{
    for (int64_t k = 1 - calibration->sample_count; k < calibration->sample_count; k++)
        if (value_at(calibration, k) != value_at(calibration, 0)) return false;
    return true;
}

typedef struct slopes {
    double mean, jump; /* of the left and the right difference quotient */
    double noise;      /* what rounding alone could make of either */
} slopes;

static phi_status slopes_at(const phi_calibration *calibration, double margin, double step,
                            slopes *found)
{
    double left, here, right;
    step *= fmax(fmin(calibration->custom.range, 1), fabs(margin));
    PHI_TRY(phi_margin_loss(calibration, margin - step, &left));
    PHI_TRY(phi_margin_loss(calibration, margin, &here));
    PHI_TRY(phi_margin_loss(calibration, margin + step, &right));
    *found = (slopes){(right - left) / (2 * step), (right - 2 * here + left) / step,
                      16 * DBL_EPSILON * here / step};
    return PHI_OK;
}

/* A convex loss is calibrated exactly when its derivative at 0 exists and is negative. */
static phi_status check_convex_calibration(phi_calibration *calibration)
{
    slopes coarse, fine;
    PHI_TRY(slopes_at(calibration, 0, coarse_step, &coarse));
    PHI_TRY(slopes_at(calibration, 0, fine_step, &fine));
    const bool smooth = fine.jump <= fine.noise + 0.01 * coarse.jump;
    const bool kinked = !smooth && fine.jump >= 0.9 * coarse.jump;
    phi_calibration_info *info = &calibration->info;
    if (kinked || fine.mean >= 0) {
        /* Then f = 0 should be the best score up to this theta. If it is not, the finite
         * differences were too coarse or too noisy, and calibration stays undecided. */
        const double theta = fine.mean < 0 ? fmin(fine.jump / (-2 * fine.mean), 1) : 1;
        double psi_tilde;
        PHI_TRY(phi_search_psi_tilde(calibration, theta / 2, &psi_tilde));
        if (psi_tilde == 0) info->calibrated = PHI_NO;
    } else if (smooth && isfinite(coarse.jump) && -fine.mean > fine.noise + fine.jump) {
        info->calibrated = PHI_YES;
        info->gamma = -fine.mean;
    }
    return PHI_OK;
}

/* Any loss is calibrated exactly when H_minus - H > 0 for every theta > 0. A 0 refutes that only
 * for theta >= 2 / 64, where it cannot be rounding, and only if the minimum lies within the sampled
 * range. */
static phi_status check_calibration(phi_calibration *calibration)
{
    enum { EVEN = 64, HALVED = 7 };
    bool settled = true;
    for (int i = -HALVED; i < EVEN; i++) {
        const double theta = (i < 0 ? ldexp(1, i) : i + 1) / EVEN, minority = (1 - theta) / 2;
        double psi_tilde;
        PHI_TRY(phi_search_psi_tilde(calibration, theta, &psi_tilde));
        if (psi_tilde == 0 && i > 0 && !phi_falls_at_end(calibration, minority, 1)) {
            calibration->info.calibrated = PHI_NO;
            return PHI_OK;
        }
        settled = settled && psi_tilde > 0 && !phi_falls_at_end(calibration, minority, -1);
    }
    /* The envelope has also looked between those values of theta. */
    if (settled && calibration->hull[1].psi > 0) calibration->info.calibrated = PHI_YES;
    return PHI_OK;
}

/* A wrong Lipschitz constant L would give a wrong bound, so check at every sample that phi(u) <=
 * phi(0) - gamma u + L u^2 / 2. */
static phi_status take_smoothness(phi_calibration *calibration)
{
    const double smoothness = calibration->custom.smoothness, gamma = calibration->info.gamma;
    if (smoothness == 0 || isnan(gamma)) return PHI_OK;
    for (int64_t k = 1 - calibration->sample_count; k < calibration->sample_count; k++) {
        const double u = margin_at(calibration, k), at_zero = value_at(calibration, 0);
        const double upper_bound = at_zero - gamma * u + smoothness * u * u / 2;
        if (value_at(calibration, k) > upper_bound + 1e-6 * (at_zero + gamma * fabs(u)))
            return phi_fail(PHI_ERROR_ARGUMENT,
                            "at the margin %g the loss is larger than a smoothness of %g allows", u,
                            smoothness);
    }
    calibration->info.smoothness = smoothness;
    return PHI_OK;
}

phi_status phi_find_properties(phi_calibration *calibration)
{
    phi_calibration_info *info = &calibration->info;
    phi_bayes certain; /* its H_minus is the least loss at a margin <= 0 */
    PHI_TRY(phi_search_bayes(calibration, 0, &certain));
    info->domination = 1 / certain.h_minus;
    info->convex = looks_convex(calibration);
    info->calibrated = PHI_UNDECIDED;
    if (is_constant(calibration)) return PHI_OK;
    PHI_TRY(info->convex ? check_convex_calibration(calibration) : check_calibration(calibration));
    return take_smoothness(calibration);
}

static phi_status slope_if_smooth(const phi_calibration *calibration, double margin, double *slope)
{
    slopes coarse, fine;
    PHI_TRY(slopes_at(calibration, margin, coarse_step, &coarse));
    PHI_TRY(slopes_at(calibration, margin, fine_step, &fine));
    *slope = fabs(fine.jump) <= fine.noise + 0.01 * fabs(coarse.jump) ? fine.mean : NAN;
    return PHI_OK;
}

/* C(f; eta) is stationary in f where eta = phi'(-f) / (phi'(f) + phi'(-f)). For a loss that is not
 * convex, f must also be the global minimum at that eta. */
phi_status phi_search_link(const phi_calibration *calibration, double score, double *eta)
{
    double at_score, at_opposite;
    PHI_TRY(slope_if_smooth(calibration, score, &at_score));
    PHI_TRY(slope_if_smooth(calibration, -score, &at_opposite));
    const double against = fmax(-at_score, 0), in_favour = fmax(-at_opposite, 0);
    const double stationary = in_favour / (in_favour + against);
    bool best = !isnan(at_score + at_opposite + stationary);
    if (best && !calibration->info.convex) {
        double risk;
        phi_bayes bayes = PHI_BAYES_INIT;
        PHI_TRY(phi_conditional_risk(calibration, score, stationary, &risk));
        PHI_TRY(phi_bayes_at(calibration, stationary, &bayes));
        best = risk <= bayes.h + 1e-9 * calibration->samples[0].right;
    }
    if (!best)
        return phi_fail(PHI_ERROR_UNSUPPORTED,
                        "the loss has no link at the score %g: it is the best for no single eta",
                        score);
    *eta = stationary;
    return PHI_OK;
}
