/* Excess risks and the bounds between them. */
#include "theory/losses.h"

#include "core/random.h"

enum { POINTS = 4, MOST_POINTS = 6 };
static const double places[POINTS] = {-3, -1, 0, 8}, chances[POINTS] = {0.1, 0.4, 0.8, 0.9};

static phi_excess of_affine_scores(const phi_calibration *loss, double slope, double intercept)
{
    double scores[POINTS];
    for (int i = 0; i < POINTS; i++) scores[i] = slope * places[i] + intercept;
    return excess_of(loss, scores, chances, NULL, POINTS);
}

Test(bounds, the_test_distribution)
{
    static const struct {
        phi_loss loss;
        double bayes_risk, excess, bound;
    } rows[] = {{PHI_LOSS_HINGE, 0.4, 37.0 / 160, 0.231250},
                {PHI_LOSS_SQUARED_HINGE, 0.58, 999.0 / 3200, 0.558737},
                {PHI_LOSS_SQUARE_MARGIN, 0.58, 351.0 / 800, 0.662382},
                {PHI_LOSS_LOGISTIC, 0.4558950093, 0.0937305512, 0.426059},
                {PHI_LOSS_EXPONENTIAL, 0.7449489743, 0.1403419984, 0.510870},
                {PHI_LOSS_SMOOTHED_HINGE, 947.0 / 2880, 95.0 / 576, 0.271781},
                {PHI_LOSS_ZERO_ONE, 0.2, 0.15, 0.15},
                {PHI_LOSS_SIGMOID, 0.4, 0.2730380026, 0.273038},
                {PHI_LOSS_RAMP, 0.2, 21.0 / 80, 0.2625}};
    for (size_t i = 0; i < 2 * sizeof rows / sizeof *rows; i++) {
        phi_calibration *loss = (i % 2 ? by_callback : by_closed_form)(rows[i / 2].loss, 0.5);
        const phi_excess got = of_affine_scores(loss, 0.25, -0.25);
        ASSERT_NEAR(got.bayes_error, 0.2, 1e-15);
        ASSERT_NEAR(got.excess_error, 0.15, 1e-15);
        ASSERT_NEAR(got.bayes_risk, rows[i / 2].bayes_risk, 1e-10);
        ASSERT_NEAR(got.excess_surrogate, rows[i / 2].excess, 1e-10);
        ASSERT_NEAR(got.bound, rows[i / 2].bound, 1e-6);
        phi_calibration_free(loss);
    }
}

Test(bounds, the_best_affine_scores_differ_in_error)
{
    static const struct {
        phi_loss loss;
        double slope, intercept, risk, error;
    } rows[] = {{PHI_LOSS_LOGISTIC, 0.396248053810, 0.146288755042, 0.525352915552, 0.2},
                {PHI_LOSS_HINGE, 2.0 / 3, 1, 0.6, 0.25},
                {PHI_LOSS_SQUARE_MARGIN, 43.0 / 350, -4.0 / 175, 0.725857142857, 0.35}};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        phi_calibration *loss = by_closed_form(rows[i].loss, PHI_DEFAULT);
        const phi_excess got = of_affine_scores(loss, rows[i].slope, rows[i].intercept);
        ASSERT_NEAR(got.risk, rows[i].risk, 1e-11);
        ASSERT_NEAR(got.error, rows[i].error, 1e-15);
        phi_calibration_free(loss);
    }
}

typedef struct distribution {
    int64_t count;
    double scores[MOST_POINTS], eta[MOST_POINTS], weights[MOST_POINTS];
} distribution;

/* Ties, certain labels and scores near the best, where the bounds are tightest, are common. */
static distribution draw(const phi_calibration *loss, phi_random *random)
{
    distribution drawn = {.count = 1 + phi_random_below(random, MOST_POINTS)};
    for (int64_t i = 0; i < drawn.count; i++) {
        const double eta = phi_random_uniform(random);
        drawn.eta[i] = phi_random_below(random, 4) ? eta : round(2 * eta) / 2;
        drawn.weights[i] = exp(2 * phi_random_normal(random));
        const double best = fmax(fmin(bayes_of(loss, drawn.eta[i]).minimiser, 20), -20);
        const double choices[] = {0, best, best, 1e-3 * phi_random_normal(random),
                                  2 * phi_random_normal(random)};
        drawn.scores[i] = choices[phi_random_below(random, 5)];
    }
    return drawn;
}

/* The least constant and the largest margin that are true of it. */
static phi_low_noise noise_of(const distribution *drawn, double exponent)
{
    phi_low_noise noise = PHI_LOW_NOISE_INIT;
    noise.tsybakov_exponent = exponent;
    noise.tsybakov_constant = 1e-3;
    noise.massart_margin = 1;
    for (int64_t i = 0; i < drawn->count; i++) {
        const double t = fabs(2 * drawn->eta[i] - 1);
        if (t == 0) continue;
        double within = 0, total = 0;
        for (int64_t k = 0; k < drawn->count; k++) {
            const double other = fabs(2 * drawn->eta[k] - 1);
            within += other > 0 && other <= t ? drawn->weights[k] : 0;
            total += drawn->weights[k];
        }
        noise.tsybakov_constant = fmax(noise.tsybakov_constant, within / total / pow(t, exponent));
        noise.massart_margin = fmin(noise.massart_margin, t);
    }
    return noise;
}

Test(bounds, every_bound_holds_on_random_distributions)
{
    phi_random random = phi_random_of(1, 0);
    FOR_EACH_MARGIN_LOSS(which)
    {
        for (int trial = 0; trial < 400; trial++) {
            phi_calibration *loss = by_closed_form(which, exp(phi_random_normal(&random)));
            const distribution p = draw(loss, &random);
            const phi_low_noise noise = noise_of(&p, exp(phi_random_normal(&random)));
            const phi_excess got = excess_of(loss, p.scores, p.eta, p.weights, p.count);
            phi_bounds b = PHI_BOUNDS_INIT;
            const phi_status status = phi_error_bounds(loss, got.excess_surrogate, &noise, &b);
            const double error = got.excess_error * (1 - 1e-9) - 1e-15;
            const bool holds =
                status == PHI_OK && error <= b.psi && error <= b.tsybakov && error <= b.massart &&
                error <= b.best && b.best <= b.psi && !(b.textbook < b.psi - 1e-12) &&
                !(b.smooth < b.psi - 1e-12) &&
                psi_of(loss, fmin(got.excess_error, 1)) <= got.excess_surrogate + 1e-14 &&
                got.error <= properties_of(loss).domination * got.risk + 1e-14;
            cr_assert(holds, "%s, trial %d: an excess error of %g", phi_loss_name(which), trial,
                      got.excess_error);
            phi_calibration_free(loss);
        }
    }
}

Test(bounds, one_point_meets_the_bound)
{
    FOR_EACH_MARGIN_LOSS(which)
    {
        phi_calibration *loss = by_closed_form(which, 1.5);
        const double score = which == PHI_LOSS_ZERO_ONE || which == PHI_LOSS_RAMP ? -1 : 0;
        for (int i = 1; i <= 10; i++) {
            const double theta = i / 10.0, eta = (1 + theta) / 2;
            const phi_excess got = excess_of(loss, &score, &eta, NULL, 1);
            ASSERT_NEAR(got.excess_error, theta, 1e-15);
            ASSERT_NEAR(got.excess_surrogate, psi_of(loss, theta), 1e-14);
            ASSERT_NEAR(got.bound, theta, 1e-12);
        }
        phi_calibration_free(loss);
    }
}

Test(bounds, rounding_near_the_boundary_does_not_break_the_bound)
{
    FOR_EACH_MARGIN_LOSS(which)
    {
        phi_calibration *loss = by_closed_form(which, 1.5);
        for (int bits = 10; bits <= 52; bits += 3) {
            const double score = 0, eta = 0.5 + ldexp(1, -bits);
            const phi_excess got = excess_of(loss, &score, &eta, NULL, 1);
            cr_assert_leq(got.excess_error, got.bound * (1 + 1e-6), "%s at 2^-%d",
                          phi_loss_name(which), bits);
        }
        phi_calibration_free(loss);
    }
}

static phi_bounds bounds_of(phi_loss which, double excess, const phi_low_noise *noise)
{
    phi_calibration *loss = by_closed_form(which, PHI_DEFAULT);
    phi_bounds bounds = PHI_BOUNDS_INIT;
    ASSERT_OK(phi_error_bounds(loss, excess, noise, &bounds));
    phi_calibration_free(loss);
    return bounds;
}

Test(bounds, known_values)
{
    phi_low_noise noise = PHI_LOW_NOISE_INIT;
    noise.tsybakov_exponent = 1;
    noise.tsybakov_constant = 1.25;
    noise.massart_margin = 0.2;
    const phi_bounds square = bounds_of(PHI_LOSS_SQUARE_MARGIN, 1e-6, &noise);
    ASSERT_NEAR(square.psi, 1e-3, 1e-17);
    ASSERT_NEAR(square.textbook, 1e-3, 1e-17);
    ASSERT_NEAR(square.smooth, 1e-3, 1e-17);
    ASSERT_NEAR(square.tsybakov, pow(4 * sqrt(5) * 1e-6, 2.0 / 3), 1e-17);
    ASSERT_NEAR(square.massart, 5e-6, 1e-20);
    ASSERT_NEAR(square.best, 5e-6, 1e-20);
    const phi_bounds logistic = bounds_of(PHI_LOSS_LOGISTIC, 2e-40, NULL);
    ASSERT_NEAR(logistic.psi, 2e-20, 1e-34);
    ASSERT_NEAR(logistic.textbook, 2e-20, 1e-34);
    ASSERT_NEAR(logistic.smooth, 2e-20, 1e-34);
    const phi_bounds hinge = bounds_of(PHI_LOSS_HINGE, 0.03, NULL);
    cr_assert(hinge.psi == 0.03 && hinge.textbook == 0.03 && hinge.best == 0.03);
    cr_assert(isnan(hinge.smooth) && isnan(hinge.tsybakov) && isnan(hinge.massart));
    cr_assert_eq(bounds_of(PHI_LOSS_LOGISTIC, 0, &noise).tsybakov, 0);
    cr_assert_eq(bounds_of(PHI_LOSS_LOGISTIC, 0.7, NULL).psi, 1);
    cr_assert_eq(bounds_of(PHI_LOSS_EXPONENTIAL, INFINITY, NULL).textbook, 1);
}

Test(bounds, the_link_inverts_the_bayes_predictor)
{
    FOR_EACH_MARGIN_LOSS(which)
    {
        phi_calibration *loss = by_closed_form(which, 1.5);
        double eta = NAN;
        if (!(phi_loss_properties(which) & PHI_LOSS_HAS_PROBABILITIES))
            ASSERT_REFUSED(phi_bayes_link(loss, 0.5, &eta), PHI_ERROR_UNSUPPORTED, "no link");
        for (int i = 1; phi_loss_properties(which) & PHI_LOSS_HAS_PROBABILITIES && i < 10; i++) {
            ASSERT_OK(phi_bayes_link(loss, bayes_of(loss, i / 10.0).minimiser, &eta));
            ASSERT_NEAR(eta, i / 10.0, 1e-14);
        }
        phi_calibration_free(loss);
    }
}

static phi_flatter flatter_of(phi_calibration *first, phi_calibration *second)
{
    phi_flatter flatter = PHI_FLATTER_NEITHER;
    ASSERT_OK(phi_compare_flatness(first, second, &flatter));
    for (int i = 1; i <= 10; i++) {
        const double lead = psi_of(first, i / 10.0) - psi_of(second, i / 10.0);
        if (flatter & PHI_FLATTER_FIRST) cr_assert_geq(lead, -1e-9);
        if (flatter & PHI_FLATTER_SECOND) cr_assert_leq(lead, 1e-9);
    }
    phi_calibration_free(first);
    phi_calibration_free(second);
    return flatter;
}

Test(bounds, the_flatter_loss_has_the_larger_psi)
{
    for (phi_loss other = PHI_LOSS_SQUARED_HINGE; other <= PHI_LOSS_SQUARE_MARGIN; other++)
        cr_expect_eq(flatter_of(by_closed_form(PHI_LOSS_HINGE, 1), by_closed_form(other, 1)),
                     PHI_FLATTER_FIRST, "%s", phi_loss_name(other));
    cr_expect_eq(flatter_of(by_closed_form(PHI_LOSS_SMOOTHED_HINGE, 0.5),
                            by_closed_form(PHI_LOSS_SMOOTHED_HINGE, 0.1)),
                 PHI_FLATTER_SECOND);
    cr_expect_eq(
        flatter_of(by_closed_form(PHI_LOSS_LOGISTIC, 1), by_closed_form(PHI_LOSS_SQUARE_MARGIN, 1)),
        PHI_FLATTER_NEITHER);
    cr_expect_eq(
        flatter_of(by_closed_form(PHI_LOSS_LOGISTIC, 1), by_callback(PHI_LOSS_LOGISTIC, 1)),
        PHI_FLATTER_EQUAL);
    phi_calibration *logistic = by_closed_form(PHI_LOSS_LOGISTIC, 1);
    double divergence = NAN;
    ASSERT_OK(phi_bregman(logistic, 3, &divergence));
    ASSERT_NEAR(divergence, log(cosh(1.5)), 1e-15);
    phi_calibration_free(logistic);
}

Test(bounds, arguments_out_of_range_are_named)
{
    phi_calibration *loss = NULL;
    ASSERT_REFUSED(phi_calibration_create(PHI_LOSS_HUBER, 1, &loss), PHI_ERROR_ARGUMENT, "margin");
    ASSERT_REFUSED(phi_calibration_create(PHI_LOSS_SMOOTHED_HINGE, 0, &loss), PHI_ERROR_ARGUMENT,
                   "parameter");
    loss = by_closed_form(PHI_LOSS_LOGISTIC, PHI_DEFAULT);
    double value;
    phi_bayes bayes = PHI_BAYES_INIT;
    ASSERT_REFUSED(phi_bayes_at(loss, 1.5, &bayes), PHI_ERROR_ARGUMENT, "eta");
    ASSERT_REFUSED(phi_bayes_at(loss, NAN, &bayes), PHI_ERROR_ARGUMENT, "eta");
    ASSERT_REFUSED(phi_psi(loss, -0.1, &value), PHI_ERROR_ARGUMENT, "theta");
    ASSERT_REFUSED(phi_psi_inverse(loss, -1e-9, &value), PHI_ERROR_ARGUMENT, "excess");
    ASSERT_REFUSED(phi_conditional_risk(loss, NAN, 0.5, &value), PHI_ERROR_ARGUMENT, "score");
    ASSERT_REFUSED(phi_psi(NULL, 0.5, &value), PHI_ERROR_ARGUMENT, "calibration is NULL");
    phi_low_noise noise = PHI_LOW_NOISE_INIT;
    phi_bounds bounds = PHI_BOUNDS_INIT;
    noise.tsybakov_exponent = 1;
    ASSERT_REFUSED(phi_error_bounds(loss, 0.1, &noise, &bounds), PHI_ERROR_ARGUMENT, "Tsybakov");
    phi_excess excess = PHI_EXCESS_INIT;
    ASSERT_REFUSED(phi_excess_risks(loss, chances, places, NULL, POINTS, &excess),
                   PHI_ERROR_ARGUMENT, "point 0 (from 0): eta");
    ASSERT_REFUSED(phi_excess_risks(loss, places, chances, places, POINTS, &excess), PHI_ERROR_DATA,
                   "weight");
    phi_calibration_free(loss);
}
