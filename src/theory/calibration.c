/* The public calibration functions. Each checks its arguments, then takes a closed form or
 * searches. */
#include "theory/calibration.h"

#include "core/scalar_math.h"

#include <stdlib.h>

phi_status phi_check_probability(double value, const char *name)
{
    if (value >= 0 && value <= 1) return PHI_OK;
    return phi_fail(PHI_ERROR_ARGUMENT, "%s must be from 0 to 1, not %g", name, value);
}

static phi_status check_score(double score)
{
    if (isfinite(score)) return PHI_OK;
    return phi_fail(PHI_ERROR_ARGUMENT, "the score must be finite, not %g", score);
}

phi_status phi_margin_loss(const phi_calibration *calibration, double margin, double *value)
{
    if (!calibration->custom.value) {
        *value = loss_terms(&calibration->shape, 1, margin, 0).value;
        return PHI_OK;
    }
    *value = calibration->custom.value(margin, calibration->custom.state);
    if (*value >= 0) return PHI_OK;
    return phi_fail(PHI_ERROR_ARGUMENT,
                    "the loss callback returned %s at the margin %g; a loss must be at least 0",
                    isnan(*value) ? "NaN" : "a negative value", margin);
}

static phi_status allocate(phi_calibration **calibration)
{
    *calibration = calloc(1, sizeof **calibration);
    if (!*calibration) return phi_fail(PHI_ERROR_MEMORY, "cannot allocate a calibration");
    (*calibration)->info = (phi_calibration_info){.size = sizeof(phi_calibration_info),
                                                  .loss_parameter = NAN,
                                                  .gamma = NAN,
                                                  .smoothness = NAN};
    return PHI_OK;
}

phi_status phi_calibration_create(phi_loss loss, double loss_parameter,
                                  phi_calibration **calibration)
{
    PHI_REQUIRE(calibration);
    *calibration = NULL;
    PHI_TRY(phi_loss_resolve(loss, &loss_parameter));
    if (!(phi_loss_properties(loss) & PHI_LOSS_IS_MARGIN))
        return phi_fail(PHI_ERROR_ARGUMENT, "the %s loss is not a margin loss%s",
                        phi_loss_name(loss),
                        loss == PHI_LOSS_SQUARE ? "; its margin form is square-margin" : "");
    if (phi_loss_properties(loss) & PHI_LOSS_IS_JOINT)
        return phi_fail(PHI_ERROR_ARGUMENT,
                        "the %s loss is not a function of one margin; with two classes it is the "
                        "logistic loss",
                        phi_loss_name(loss));
    PHI_TRY(allocate(calibration));
    (*calibration)->loss = loss;
    (*calibration)->shape = phi_loss_shape_of(loss, loss_parameter);
    phi_describe_closed(*calibration);
    return PHI_OK;
}

static phi_status analyse(phi_calibration *calibration)
{
    PHI_TRY(phi_sample_loss(calibration));
    PHI_TRY(phi_find_envelope(calibration));
    return phi_find_properties(calibration);
}

phi_status phi_calibration_create_custom(const phi_custom_loss *loss, phi_calibration **calibration)
{
    PHI_REQUIRE(calibration);
    *calibration = NULL;
    PHI_REQUIRE(loss);
    phi_custom_loss custom = PHI_CUSTOM_LOSS_INIT;
    PHI_TRY(phi_read_struct(&custom, loss, "loss"));
    if (!custom.value) return phi_fail(PHI_ERROR_ARGUMENT, "the loss has no callback");
    if (!(custom.range >= 1e-9 && custom.range <= 1e9))
        return phi_fail(PHI_ERROR_ARGUMENT, "the range must be from 1e-9 to 1e9, not %g",
                        custom.range);
    if (!(isfinite(custom.smoothness) && custom.smoothness >= 0))
        return phi_fail(PHI_ERROR_ARGUMENT, "the smoothness must be finite and at least 0, not %g",
                        custom.smoothness);
    PHI_TRY(allocate(calibration));
    (*calibration)->custom = custom;
    const phi_status status = analyse(*calibration);
    if (status == PHI_OK) return PHI_OK;
    phi_calibration_free(*calibration);
    *calibration = NULL;
    return status;
}

void phi_calibration_free(phi_calibration *calibration)
{
    if (calibration) phi_arena_rewind(&calibration->arena, NULL);
    free(calibration);
}

phi_status phi_calibration_describe(const phi_calibration *calibration, phi_calibration_info *info)
{
    PHI_REQUIRE(calibration);
    return phi_write_struct(info, &calibration->info, "info");
}

phi_status phi_conditional_risk(const phi_calibration *calibration, double score, double eta,
                                double *risk)
{
    PHI_REQUIRE(calibration);
    PHI_REQUIRE(risk);
    PHI_TRY(check_score(score));
    PHI_TRY(phi_check_probability(eta, "eta"));
    double right, wrong;
    PHI_TRY(phi_margin_loss(calibration, score, &right));
    PHI_TRY(phi_margin_loss(calibration, -score, &wrong));
    *risk = phi_mean_over_labels(eta, right, wrong);
    return PHI_OK;
}

phi_status phi_bayes_at(const phi_calibration *calibration, double eta, phi_bayes *bayes)
{
    PHI_REQUIRE(calibration);
    PHI_TRY(phi_check_probability(eta, "eta"));
    const double minority = fmin(eta, 1 - eta);
    phi_bayes found;
    if (calibration->custom.value)
        PHI_TRY(phi_search_bayes(calibration, minority, &found));
    else
        found = phi_closed_bayes(calibration, minority);
    /* A tie predicts -1; the subtraction keeps the sign off a 0. */
    if (eta <= 0.5) found.minimiser = 0 - found.minimiser;
    return phi_write_struct(bayes, &found, "bayes");
}

phi_status phi_bayes_link(const phi_calibration *calibration, double score, double *eta)
{
    PHI_REQUIRE(calibration);
    PHI_REQUIRE(eta);
    PHI_TRY(check_score(score));
    if (calibration->custom.value) return phi_search_link(calibration, score, eta);
    if (!(phi_loss_properties(calibration->loss) & PHI_LOSS_HAS_PROBABILITIES))
        return phi_fail(PHI_ERROR_UNSUPPORTED,
                        "the %s loss has no link: its best score tells only the likelier label",
                        phi_loss_name(calibration->loss));
    *eta = loss_probability(&calibration->shape, score);
    return PHI_OK;
}

phi_status phi_psi(const phi_calibration *calibration, double theta, double *psi)
{
    PHI_REQUIRE(calibration);
    PHI_REQUIRE(psi);
    PHI_TRY(phi_check_probability(theta, "theta"));
    if (calibration->custom.value) return phi_envelope_at(calibration, theta, psi);
    *psi = phi_closed_psi(calibration, theta);
    return PHI_OK;
}

/* Add a point's terms, times its weight. Excesses are summed point by point, where none is below 0,
 * so that a small one is not lost between two large sums. */
static phi_status add_point(const phi_calibration *calibration, double score, double eta,
                            double weight, phi_excess *sums)
{
    double risk;
    phi_bayes bayes = PHI_BAYES_INIT;
    PHI_TRY(phi_conditional_risk(calibration, score, eta, &risk));
    if (weight == 0) return PHI_OK;
    PHI_TRY(phi_bayes_at(calibration, eta, &bayes));
    const double error = score > 0 ? 1 - eta : eta, bayes_error = fmin(eta, 1 - eta);
    double excess = fmax(risk - bayes.h, 0);
    if (error > bayes_error && excess <= 1e-9 * risk) {
        /* Near eta = 1/2 the difference is rounded away, but a wrong sign costs at least psi. */
        double least;
        PHI_TRY(phi_psi(calibration, error - bayes_error, &least));
        excess = fmax(excess, least);
    }
    sums->error += weight * error;
    sums->bayes_error += weight * bayes_error;
    sums->excess_error += weight * (error - bayes_error);
    sums->risk += weight * risk;
    sums->bayes_risk += weight * bayes.h;
    sums->excess_surrogate += weight * excess;
    return PHI_OK;
}

static phi_status sum_weights(const double *weights, int64_t count, double *total)
{
    *total = weights ? 0 : (double)count;
    for (int64_t i = 0; weights && i < count; i++) {
        if (!(isfinite(weights[i]) && weights[i] >= 0))
            return phi_fail(PHI_ERROR_DATA,
                            "point %lld (from 0): the weight must be finite and at least 0, not %g",
                            (long long)i, weights[i]);
        *total += weights[i];
    }
    if (*total > 0 && isfinite(*total)) return PHI_OK;
    return phi_fail(PHI_ERROR_DATA, "the weights sum to %g", *total);
}

phi_status phi_excess_risks(const phi_calibration *calibration, const double *scores,
                            const double *eta, const double *weights, int64_t count,
                            phi_excess *excess)
{
    PHI_REQUIRE(calibration);
    PHI_REQUIRE(scores);
    PHI_REQUIRE(eta);
    if (count < 1) return phi_fail(PHI_ERROR_ARGUMENT, "there are no points");
    double total;
    PHI_TRY(sum_weights(weights, count, &total));
    phi_excess sums = PHI_EXCESS_INIT;
    for (int64_t i = 0; i < count; i++) {
        const double share = (weights ? weights[i] : 1) / total;
        const phi_status status = add_point(calibration, scores[i], eta[i], share, &sums);
        if (status != PHI_OK)
            return phi_fail_wrapping(status, "point %lld (from 0): %s", (long long)i,
                                     phi_last_error());
    }
    PHI_TRY(phi_psi_inverse(calibration, sums.excess_surrogate, &sums.bound));
    return phi_write_struct(excess, &sums, "excess");
}
