/* Losses that only a callback gives: uncalibrated, in need of the envelope, or beyond telling. */
#include "theory/losses.h"

#define LOSS(name, value)                                                                          \
    static double name(double u, void *state)                                                      \
    {                                                                                              \
        (void)state;                                                                               \
        return value;                                                                              \
    }

LOSS(kinked_at_zero, fmax(0, fmax(1 - u, 1 - 2 * u)))
LOSS(kinked_and_capped, fmin(fmax(0, fmax(1 - u, 1 - 2 * u)), 9) + (u < -2))
LOSS(perceptron, fmax(-u, 0))
LOSS(rising, (1 + u) * (1 + u))
LOSS(stairs, u <= -1 ? 3 : u <= 0 ? 4 : u < 1 ? 0 : 2)
LOSS(three_stairs, u <= -2 ? 1.3 : u <= -1 ? 2.1 : u <= 0 ? 4 : u < 1 ? 0 : u < 2 ? 0.3 : 1.25)
LOSS(late_step, u <= 5)
LOSS(forgiving, u <= 0 ? 1 + exp(u) : 0)
LOSS(savage, 1 / ((1 + exp(u)) * (1 + exp(u))))
LOSS(barrier, u > -3 ? exp(-u) / (u + 3) : INFINITY)
LOSS(logistic, margin_loss(PHI_LOSS_LOGISTIC, 0, u))
LOSS(narrow_logistic, 1e6 * margin_loss(PHI_LOSS_LOGISTIC, 0, 1e4 * u))
LOSS(raised_hinge, 1e10 + fmax(1 - u, 0))
LOSS(narrow_hinge, fmax(1e-8 - u, 0))
LOSS(slight_kink, fmax(0, fmax(1 - u, 1 - 1.001 * u)))
LOSS(not_a_number, u > 3 ? NAN : 1)
LOSS(negative, 1 - u)
LOSS(pole, 1 / fabs(u))

static phi_answer verdict_on(phi_loss_callback value, double range)
{
    phi_calibration *calibration = of_function(value, range);
    const phi_answer answer = properties_of(calibration).calibrated;
    phi_calibration_free(calibration);
    return answer;
}

Test(callbacks, a_kink_at_zero_is_not_calibrated)
{
    phi_calibration *loss = of_function(kinked_at_zero, 10);
    cr_assert(properties_of(loss).convex && properties_of(loss).calibrated == PHI_NO);
    const phi_bayes bayes = bayes_of(loss, 0.6);
    ASSERT_NEAR(bayes.h_minus - bayes.h, 0, 1e-12);
    ASSERT_NEAR(bayes.minimiser, 0, 1e-9);
    ASSERT_NEAR(psi_of(loss, 0.33), 0, 0);
    ASSERT_NEAR(psi_of(loss, 0.5), 0.25, 1e-9);
    ASSERT_NEAR(bound_of(loss, 0), 1.0 / 3, 1e-9);
    double divergence;
    ASSERT_REFUSED(phi_bregman(loss, 1, &divergence), PHI_ERROR_UNSUPPORTED, "calibrated");
    phi_calibration_free(loss);
}

Test(callbacks, verdicts)
{
    cr_expect_eq(verdict_on(perceptron, 10), PHI_NO);
    cr_expect_eq(verdict_on(rising, 10), PHI_NO);
    cr_expect_eq(verdict_on(kinked_and_capped, 10), PHI_NO);
    cr_expect_eq(verdict_on(savage, 40), PHI_YES);
    cr_expect_eq(verdict_on(barrier, 10), PHI_YES);
    cr_expect_eq(verdict_on(narrow_logistic, 0.01), PHI_YES);
    cr_expect_eq(verdict_on(logistic, 1e6), PHI_YES);
}

Test(callbacks, a_range_that_hides_the_answer_leaves_it_undecided)
{
    cr_expect_eq(verdict_on(late_step, 2), PHI_UNDECIDED);
    cr_expect_eq(verdict_on(late_step, 10), PHI_YES);
    cr_expect_eq(verdict_on(forgiving, 3), PHI_UNDECIDED);
}

Test(callbacks, a_slope_that_cannot_be_measured_is_no_proof_against_a_loss)
{
    cr_expect_eq(verdict_on(raised_hinge, 10), PHI_UNDECIDED);
    cr_expect_eq(verdict_on(narrow_hinge, 10), PHI_UNDECIDED);
    cr_expect_eq(verdict_on(narrow_hinge, 1e-7), PHI_YES);
    cr_expect_eq(verdict_on(slight_kink, 10), PHI_NO);
}

Test(callbacks, psi_is_the_convex_envelope)
{
    phi_calibration *loss = of_function(stairs, 3);
    const phi_calibration_info info = properties_of(loss);
    cr_assert(!info.convex && info.calibrated == PHI_YES);
    ASSERT_NEAR(info.domination, 1.0 / 3, 1e-12);
    for (int i = 0; i <= 14; i++) {
        const double theta = i / 14.0;
        const phi_bayes bayes = bayes_of(loss, (1 + theta) / 2);
        ASSERT_NEAR(bayes.h_minus - bayes.h, fmin(4 * theta, (1 + 5 * theta) / 2), 1e-9);
        ASSERT_NEAR(psi_of(loss, theta), 3 * theta, 1e-9);
        ASSERT_NEAR(bound_of(loss, 3 * theta), theta, 1e-9);
    }
    phi_calibration_free(loss);
}

/* The envelope's corners lie where the best stair changes, off any grid. So compare it with the
 * lowest chord between such places. */
Test(callbacks, the_envelope_finds_corners_between_its_samples)
{
    enum { STAIRS = 3, MOST = 2 * STAIRS * STAIRS + 2 };
    const double right[STAIRS] = {0, 0.3, 1.25}, wrong[STAIRS] = {4, 2.1, 1.3};
    double corners[MOST] = {0, 1}, heights[MOST];
    int count = 2;
    for (int a = 0; a < STAIRS; a++)
        for (int b = 0; b < a; b++)
            corners[count++] = fabs((right[a] - right[b] + wrong[a] - wrong[b]) /
                                    (right[a] - right[b] - wrong[a] + wrong[b]));
    phi_calibration *loss = of_function(three_stairs, 3);
    for (int i = 0; i < count; i++) {
        const phi_bayes bayes = bayes_of(loss, (1 + corners[i]) / 2);
        heights[i] = bayes.h_minus - bayes.h;
    }
    for (int step = 1; step < 20; step++) {
        const double theta = step / 20.0;
        double least = INFINITY;
        for (int a = 0; a < count; a++)
            for (int b = 0; b < count; b++)
                if (corners[a] <= theta && theta < corners[b])
                    least =
                        fmin(least, heights[a] + (heights[b] - heights[a]) * (theta - corners[a]) /
                                                     (corners[b] - corners[a]));
        ASSERT_NEAR(psi_of(loss, theta), least, 1e-8);
    }
    phi_calibration_free(loss);
}

Test(callbacks, constants_and_links_match_the_closed_forms)
{
    FOR_EACH_MARGIN_LOSS(loss)
    {
        phi_calibration *exact = by_closed_form(loss, 0.5), *searched = by_callback(loss, 0.5);
        const phi_calibration_info want = properties_of(exact), got = properties_of(searched);
        cr_assert_eq(got.convex, want.convex, "%s", phi_loss_name(loss));
        ASSERT_NEAR(got.domination, want.domination, 1e-9);
        if (want.convex) ASSERT_NEAR(got.gamma, want.gamma, 1e-7);
        double eta = NAN;
        if (phi_loss_properties(loss) & PHI_LOSS_HAS_PROBABILITIES) {
            ASSERT_OK(phi_bayes_link(searched, bayes_of(exact, 0.2).minimiser, &eta));
            ASSERT_NEAR(eta, 0.2, 1e-6);
        } else if (loss != PHI_LOSS_SIGMOID) {
            ASSERT_REFUSED(phi_bayes_link(searched, 1, &eta), PHI_ERROR_UNSUPPORTED, "no link");
        }
        phi_calibration_free(exact);
        phi_calibration_free(searched);
    }
}

Test(callbacks, a_loss_that_is_not_convex_may_have_a_link)
{
    phi_calibration *loss = of_function(savage, 40);
    double eta = NAN;
    ASSERT_OK(phi_bayes_link(loss, log(4), &eta));
    ASSERT_NEAR(eta, 0.8, 1e-6);
    ASSERT_NEAR(bayes_of(loss, 0.8).h, 0.16, 1e-12);
    phi_calibration_free(loss);
}

Test(callbacks, a_declared_smoothness_is_used_if_it_is_true)
{
    phi_custom_loss custom = PHI_CUSTOM_LOSS_INIT;
    custom.value = logistic;
    custom.smoothness = 0.25;
    phi_calibration *loss = NULL;
    ASSERT_OK(phi_calibration_create_custom(&custom, &loss));
    phi_bounds bounds = PHI_BOUNDS_INIT;
    ASSERT_OK(phi_error_bounds(loss, 0.02, NULL, &bounds));
    ASSERT_NEAR(bounds.smooth, 0.2, 1e-7);
    cr_assert(isnan(bounds.textbook));
    phi_calibration_free(loss);
    custom.smoothness = 0.2;
    ASSERT_REFUSED(phi_calibration_create_custom(&custom, &loss), PHI_ERROR_ARGUMENT, "smoothness");
}

Test(callbacks, bad_losses_are_refused)
{
    static const struct {
        phi_loss_callback value;
        double range;
        const char *words;
    } cases[] = {{not_a_number, 4, "NaN at the margin 4"},
                 {negative, 4, "negative"},
                 {pole, 4, "infinite at the margin 0"},
                 {NULL, 4, "no callback"},
                 {logistic, 0, "range"},
                 {logistic, NAN, "range"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        phi_custom_loss custom = PHI_CUSTOM_LOSS_INIT;
        custom.value = cases[i].value;
        custom.range = cases[i].range;
        phi_calibration *loss = NULL;
        ASSERT_REFUSED(phi_calibration_create_custom(&custom, &loss), PHI_ERROR_ARGUMENT,
                       cases[i].words);
        cr_assert_null(loss);
    }
    phi_calibration *loss = of_function(not_a_number, 2);
    double risk;
    ASSERT_REFUSED(phi_conditional_risk(loss, 5, 0.5, &risk), PHI_ERROR_ARGUMENT, "NaN");
    phi_calibration_free(loss);
}
