/* The excess risk of ridge on a fixed design. With eigenvalues lambda_j of the covariance, true
 * coefficients t_j in its eigenbasis, and noise of variance sigma^2 on n rows,
 *
 *     bias^2   = sum lambda_j (t_j mu / (lambda_j + mu))^2
 *     variance = sigma^2 / n sum (lambda_j / (lambda_j + mu))^2
 *
 * An intercept adds sigma^2 / n to the variance. */
#include "theory/ridge_risk.h"

#include "core/views.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { STEPS_PER_DECADE = 32, HALVINGS = 60 };

/* sigma^2 / n: the variance that one unpenalised coefficient adds. */
static double unit_variance(const phi_ridge_risk *risk)
{
    return risk->options.noise * risk->options.noise / (double)risk->info.rows;
}

/* 0 times infinity and 0 / 0 arise only in terms that are 0 for every mu. */
static double or_zero(double term)
{
    return isnan(term) ? 0 : term;
}

static phi_ridge_risk_point point_at(const phi_ridge_risk *risk, double mu)
{
    const double unit = unit_variance(risk), of_intercept = risk->options.intercept ? unit : 0;
    phi_ridge_risk_point point = {.size = sizeof point, .variance = of_intercept};
    for (int64_t j = 0; j < risk->info.rank; j++) {
        const double lambda = risk->eigenvalues[j];
        const double shrinkage = 1 / (1 + mu / lambda),
                     residual = risk->loadings[j] / (1 + lambda / mu);
        point.bias += lambda * residual * residual;
        point.variance += unit * shrinkage * shrinkage;
    }
    point.excess = point.bias + point.variance;
    point.bound = or_zero(mu * risk->truth_length * risk->truth_length / 4) +
                  or_zero(unit * risk->trace / (4 * mu)) + of_intercept;
    return point;
}

static bool is_falling(const phi_ridge_risk *risk, double mu)
{
    double slope = 0;
    for (int64_t j = 0; j < risk->info.rank; j++) {
        const double sum = risk->eigenvalues[j] + mu, shrinkage = risk->eigenvalues[j] / sum;
        slope += shrinkage * shrinkage *
                 (mu * risk->loadings[j] * risk->loadings[j] - unit_variance(risk)) / sum;
    }
    return slope < 0;
}

static double turning_point(const phi_ridge_risk *risk, double falling, double rising)
{
    for (int i = 0; i < HALVINGS; i++) {
        const double middle = (falling + rising) / 2;
        *(is_falling(risk, middle) ? &falling : &rising) = middle;
    }
    return rising;
}

/* The risk may have several local minima in mu, so scan a geometric grid and bisect each. It falls
 * while mu < sigma^2 / (n max t_j^2). Far above the eigenvalues it rises once mu passes sigma^2 / n
 * over the mean of t_j^2, weighted by lambda_j^2. */
static double best_mu(const phi_ridge_risk *risk)
{
    const double unit = unit_variance(risk), largest = risk->info.largest_eigenvalue;
    if (unit == 0) return 0;
    double strongest = 0, signal = 0, weight = 0;
    for (int64_t j = 0; j < risk->info.rank; j++) {
        const double square = risk->loadings[j] * risk->loadings[j];
        const double share = pow(risk->eigenvalues[j] / largest, 2);
        strongest = fmax(strongest, square);
        signal += share * square;
        weight += share;
    }
    const double last = fmin(1e3 * fmax(largest, unit * weight / signal), DBL_MAX / 4);
    const double factor = pow(10, 1.0 / STEPS_PER_DECADE);
    double best = INFINITY, least = INFINITY, mu = fmax(unit / strongest / 2, DBL_MIN);
    for (bool fell = true; mu < last;) {
        const double next = mu * factor;
        const bool falls = is_falling(risk, next);
        if (fell && !falls) {
            const double turn = turning_point(risk, mu, next), excess = point_at(risk, turn).excess;
            if (excess < least) best = turn;
            least = fmin(least, excess);
        }
        fell = falls;
        mu = next;
    }
    return best;
}

static phi_status summarise(phi_ridge_risk *risk)
{
    phi_ridge_risk_info *info = &risk->info;
    for (int64_t j = 0; j < info->rank; j++) risk->trace += risk->eigenvalues[j];
    for (int64_t j = 0; j < info->columns; j++)
        risk->truth_length = hypot(risk->truth_length, risk->truth[j]);
    info->largest_eigenvalue = info->rank > 0 ? risk->eigenvalues[0] : NAN;
    info->least_eigenvalue = info->rank > 0 ? risk->eigenvalues[info->rank - 1] : NAN;
    info->least_squares = point_at(risk, 0).excess;
    if (!isfinite(info->least_squares + point_at(risk, INFINITY).excess + risk->trace))
        return phi_fail(PHI_ERROR_RANGE,
                        "the risks leave the range of float64: rescale x, the truth or the noise");
    info->mu_best = best_mu(risk);
    info->excess_best = point_at(risk, info->mu_best).excess;
    info->mu_rule = or_zero(sqrt(unit_variance(risk) * risk->trace) / risk->truth_length);
    const phi_ridge_risk_point at_rule = point_at(risk, info->mu_rule);
    info->excess_rule = at_rule.excess;
    info->bound = at_rule.bound;
    return PHI_OK;
}

static phi_status take_truth(phi_ridge_risk *risk, const phi_matrix *truth)
{
    phi_array given;
    PHI_TRY(phi_check_dense(NULL, truth, "truth", 1, risk->x.columns, &given));
    PHI_TRY(phi_check_finite(given, "truth"));
    PHI_TRY(PHI_ARENA_NEW(&risk->arena, given.columns + 1, &risk->truth));
    for (int64_t j = 0; j < given.columns; j++) risk->truth[j] = phi_element(given, 0, j);
    return PHI_OK;
}

static phi_status reduce_design(phi_ridge_risk *risk)
{
    double *zeros = NULL;
    PHI_TRY(PHI_ARENA_NEW(&risk->arena, risk->x.rows, &zeros));
    const phi_matrix y = phi_dense_f64(zeros, risk->x.rows, 1);
    phi_data *design = NULL;
    PHI_TRY(phi_data_create(risk->context, &risk->x, &y, NULL, &design));
    phi_status status = phi_enter_data(design);
    if (status == PHI_OK)
        status = phi_leave_together(risk->context, phi_design_spectrum(design, risk));
    phi_data_free(design);
    return status;
}

static phi_status analyse(phi_ridge_risk *risk, const phi_matrix *x, const phi_matrix *truth,
                          const phi_ridge_risk_options *options)
{
    PHI_TRY(phi_read_struct(&risk->options, options, "options"));
    if (!(isfinite(risk->options.noise) && risk->options.noise >= 0))
        return phi_fail(PHI_ERROR_ARGUMENT, "the noise must be finite and at least 0, not %g",
                        risk->options.noise);
    if (risk->context->group.ranks > 1)
        return phi_fail(PHI_ERROR_UNSUPPORTED, "the risk of ridge needs all rows in one process");
    PHI_TRY(phi_enter(risk->context));
    PHI_TRY(phi_leave(risk->context, phi_check_matrix(&risk->context->backend, x, "x", &risk->x)));
    risk->info.rows = risk->x.rows;
    risk->info.columns = risk->x.columns;
    PHI_TRY(take_truth(risk, truth));
    PHI_TRY(reduce_design(risk));
    return summarise(risk);
}

phi_status phi_ridge_risk_create(phi_context *context, const phi_matrix *x, const phi_matrix *truth,
                                 const phi_ridge_risk_options *options, phi_ridge_risk **risk)
{
    PHI_REQUIRE(risk);
    *risk = NULL;
    PHI_REQUIRE(context);
    phi_ridge_risk *made = malloc(sizeof *made);
    if (!made) return phi_fail(PHI_ERROR_MEMORY, "cannot allocate the risk of ridge");
    *made = (phi_ridge_risk){.options = PHI_RIDGE_RISK_OPTIONS_INIT,
                             .info = PHI_RIDGE_RISK_INFO_INIT,
                             .context = context};
    const phi_status status = analyse(made, x, truth, options);
    if (status == PHI_OK)
        *risk = made;
    else
        phi_ridge_risk_free(made);
    return status;
}

void phi_ridge_risk_free(phi_ridge_risk *risk)
{
    if (risk) phi_arena_rewind(&risk->arena, NULL);
    free(risk);
}

phi_status phi_ridge_risk_describe(const phi_ridge_risk *risk, phi_ridge_risk_info *info)
{
    PHI_REQUIRE(risk);
    return phi_write_struct(info, &risk->info, "info");
}

phi_status phi_ridge_risk_at(const phi_ridge_risk *risk, double mu, phi_ridge_risk_point *point)
{
    PHI_REQUIRE(risk);
    if (!(mu >= 0)) return phi_fail(PHI_ERROR_ARGUMENT, "mu must be at least 0, not %g", mu);
    const phi_ridge_risk_point found = point_at(risk, fabs(mu));
    return phi_write_struct(point, &found, "point");
}
