/* For a loss given as a callback,
 *
 *     H(eta) = min over f of C(f; eta),    C(f; eta) = eta phi(f) + (1 - eta) phi(-f)
 *
 * and H_minus is the same over f of the wrong sign. C need not be convex, so it is tabulated and
 * its lowest local minima are refined by golden-section search. */
#include "theory/calibration.h"

enum { EVEN_STEPS = 1024, STEPS_TO_ZERO = 48, MINIMA = 4, GOLDEN_STEPS = 64 };
static const double golden_ratio_step = 0.3819660112501051;

/* Evenly spaced far from 0 and geometrically near it, where the scale of a loss is unknown. */
static double next_lower(double score, double range)
{
    const double lower = score - fmin(range / EVEN_STEPS, score / STEPS_TO_ZERO);
    return lower > 1e-11 * fmin(range, 1) ? lower : 0;
}

phi_status phi_sample_loss(phi_calibration *calibration)
{
    const double range = calibration->custom.range;
    int64_t count = 1;
    for (double score = range; score > 0; count++) score = next_lower(score, range);
    PHI_TRY(PHI_ARENA_NEW(&calibration->arena, count, &calibration->samples));
    calibration->sample_count = count;
    double score = range;
    for (int64_t k = count - 1; k >= 0; k--) {
        phi_loss_sample *sample = &calibration->samples[k];
        sample->score = score;
        PHI_TRY(phi_margin_loss(calibration, score, &sample->right));
        PHI_TRY(phi_margin_loss(calibration, 0 - score, &sample->wrong));
        score = next_lower(score, range);
    }
    if (isfinite(calibration->samples[0].right)) return PHI_OK;
    return phi_fail(PHI_ERROR_ARGUMENT, "the loss callback is infinite at the margin 0");
}

typedef struct minimum {
    double score, risk;
} minimum;

/* The conditional risk over the scores of one sign, as a function of their size. */
typedef struct side {
    const phi_calibration *calibration;
    double minority;
    int sign;
} side;

static double risk_of(const side *half, double right, double wrong)
{
    return half->sign > 0 ? phi_mean_over_labels(half->minority, wrong, right)
                          : phi_mean_over_labels(half->minority, right, wrong);
}

static double sampled_risk(const side *half, int64_t k)
{
    const phi_loss_sample *sample = &half->calibration->samples[k];
    return risk_of(half, sample->right, sample->wrong);
}

/* Golden-section search around sample k. It keeps the lowest point seen, so a discontinuity cannot
 * make the result worse than the sample. */
static phi_status refine(const side *half, int64_t k, minimum *best)
{
    const phi_calibration *calibration = half->calibration;
    double low = calibration->samples[phi_max(k - 1, 0)].score;
    double high = calibration->samples[phi_min(k + 1, calibration->sample_count - 1)].score;
    minimum middle = {calibration->samples[k].score, sampled_risk(half, k)};
    for (int step = 0; step < GOLDEN_STEPS; step++) {
        const bool above = high - middle.score > middle.score - low;
        const double score =
            middle.score + golden_ratio_step * ((above ? high : low) - middle.score);
        double right, wrong;
        PHI_TRY(phi_margin_loss(calibration, score, &right));
        PHI_TRY(phi_margin_loss(calibration, -score, &wrong));
        const minimum tried = {score, risk_of(half, right, wrong)};
        if (tried.risk < middle.risk) {
            *(above ? &low : &high) = middle.score;
            middle = tried;
        } else {
            *(above ? &high : &low) = score;
        }
    }
    if (middle.risk < best->risk) *best = middle;
    return PHI_OK;
}

/* The samples at the lowest local minima of C, lowest first. Returns how many. */
static int find_local_minima(const side *half, int64_t minima[MINIMA])
{
    const int64_t last = half->calibration->sample_count - 1;
    int count = 0;
    double before = INFINITY, here = sampled_risk(half, 0);
    for (int64_t k = 0; k <= last; k++) {
        const double after = k < last ? sampled_risk(half, k + 1) : INFINITY;
        if (here < before && here <= after) {
            int place = count < MINIMA ? count++ : MINIMA;
            for (; place > 0 && here < sampled_risk(half, minima[place - 1]); place--)
                if (place < MINIMA) minima[place] = minima[place - 1];
            if (place < MINIMA) minima[place] = k;
        }
        before = here;
        here = after;
    }
    return count;
}

static phi_status minimise(const side *half, minimum *best)
{
    int64_t minima[MINIMA];
    const int count = find_local_minima(half, minima);
    *best = (minimum){0, sampled_risk(half, 0)};
    for (int i = 0; i < count; i++) PHI_TRY(refine(half, minima[i], best));
    best->score *= half->sign;
    return PHI_OK;
}

static phi_status minimise_sides(const phi_calibration *calibration, double minority, minimum *best,
                                 double *h_minus)
{
    minimum right, wrong;
    PHI_TRY(minimise(&(side){calibration, minority, 1}, &right));
    PHI_TRY(minimise(&(side){calibration, minority, -1}, &wrong));
    *best = right.risk <= wrong.risk ? right : wrong;
    *h_minus = wrong.risk;
    return PHI_OK;
}

/* Whether no sample, away from the minimiser, is as low as it is. */
static bool is_unique(const phi_calibration *calibration, double minority, minimum best)
{
    const double range = calibration->custom.range;
    const double near = 1e-3 * fmax(fabs(best.score), fmin(range, 1));
    if (fabs(best.score) + near >= range) return false;
    for (int sign = -1; sign <= 1; sign += 2)
        for (int64_t k = 0; k < calibration->sample_count; k++)
            if (fabs(sign * calibration->samples[k].score - best.score) > near &&
                sampled_risk(&(side){calibration, minority, sign}, k) <=
                    best.risk + phi_rounding(best.risk))
                return false;
    return true;
}

phi_status phi_search_bayes(const phi_calibration *calibration, double minority, phi_bayes *bayes)
{
    minimum best;
    *bayes = PHI_BAYES_INIT;
    PHI_TRY(minimise_sides(calibration, minority, &best, &bayes->h_minus));
    bayes->h = best.risk;
    bayes->minimiser = best.score;
    bayes->unique = is_unique(calibration, minority, best);
    return PHI_OK;
}

phi_status phi_search_psi_tilde(const phi_calibration *calibration, double theta, double *psi_tilde)
{
    minimum best;
    double h_minus;
    PHI_TRY(minimise_sides(calibration, (1 - theta) / 2, &best, &h_minus));
    *psi_tilde = h_minus - best.risk > phi_rounding(h_minus) ? h_minus - best.risk : 0;
    return PHI_OK;
}

bool phi_falls_at_end(const phi_calibration *calibration, double minority, int sign)
{
    const side half = {calibration, minority, sign};
    const double end = sampled_risk(&half, calibration->sample_count - 1);
    return end + phi_rounding(end) < sampled_risk(&half, calibration->sample_count - 2);
}
