/* H, the Bayes predictor and psi of the built-in margin losses. */
#include "theory/calibration.h"

#include "core/scalar_math.h"

static double value_at_zero(const phi_calibration *calibration)
{
    return loss_terms(&calibration->shape, 1, 0, 0).value;
}

void phi_describe_closed(phi_calibration *calibration)
{
    const phi_loss_shape *shape = &calibration->shape;
    const unsigned properties = phi_loss_properties(calibration->loss);
    phi_calibration_info *info = &calibration->info;
    info->calibrated = PHI_YES;
    info->convex = (properties & PHI_LOSS_IS_CONVEX) != 0;
    info->domination = 1 / value_at_zero(calibration);
    if (properties & PHI_LOSS_HAS_PARAMETER) info->loss_parameter = shape->smoothing;
    if (info->convex) info->gamma = loss_terms(shape, 1, 0, 0).dual;
    if (shape->form == PHI_FORM_QUADRATIC) info->smoothness = shape->inverse_width;
    if (shape->form == PHI_FORM_LOGISTIC) info->smoothness = 0.25;
}

static phi_bayes bayes_of(double h, double h_minus, double minimiser, bool unique)
{
    return (phi_bayes){sizeof(phi_bayes), h, h_minus, minimiser, unique, 0};
}

static phi_bayes smoothed_hinge_bayes(double h, double at_zero, double m)
{
    const double likelier = 1 - m;
    if (h > 2 * likelier) return bayes_of(2 * m * likelier / h, at_zero, 1 - 2 * m, m > 0);
    if (m == 0.5) return bayes_of(at_zero, at_zero, 0, h == 1);
    return bayes_of(2 * m - h * m / (2 * likelier), at_zero, 1 - h * m / likelier, m > 0);
}

phi_bayes phi_closed_bayes(const phi_calibration *calibration, double minority)
{
    const double m = minority, likelier = 1 - m;
    switch (calibration->loss) {
    case PHI_LOSS_HINGE: return bayes_of(2 * m, 1, m<0.5, m> 0 && m < 0.5);
    case PHI_LOSS_SQUARED_HINGE: return bayes_of(4 * m * likelier, 1, 1 - 2 * m, m > 0);
    case PHI_LOSS_SQUARE_MARGIN: return bayes_of(4 * m * likelier, 1, 1 - 2 * m, true);
    case PHI_LOSS_SMOOTHED_HINGE:
        return smoothed_hinge_bayes(calibration->shape.smoothing, value_at_zero(calibration), m);
    case PHI_LOSS_LOGISTIC: {
        if (m == 0) return bayes_of(0, M_LN2, INFINITY, false);
        const double log_minority = log(m), log_likelier = log1p(-m);
        return bayes_of(-m * log_minority - likelier * log_likelier, M_LN2,
                        log_likelier - log_minority, true);
    }
    case PHI_LOSS_EXPONENTIAL:
        return bayes_of(2 * sqrt(m * likelier), 1, (log1p(-m) - log(m)) / 2, m > 0);
    case PHI_LOSS_SIGMOID: return bayes_of(2 * m, 1, m < 0.5 ? INFINITY : 0, false);
    default: return bayes_of(m, likelier, 1, false); /* 0-1 and ramp */
    }
}

/* The first form does not cancel near 0, nor the second near 1. */
static double logistic_psi(double theta)
{
    if (theta < 0.5) return theta * atanh(theta) + log1p(-theta * theta) / 2;
    return ((1 + theta) * log1p(theta) + (theta < 1 ? (1 - theta) * log1p(-theta) : 0)) / 2;
}

static double smoothed_hinge_psi(double h, double theta)
{
    if (h > 1 + theta) return theta * theta / (2 * h);
    const double beyond = fmax(h - 1, 0);
    return theta * (1 - h + theta) / (1 + theta) + beyond * beyond / (2 * h);
}

double phi_closed_psi(const phi_calibration *calibration, double theta)
{
    switch (calibration->loss) {
    case PHI_LOSS_SQUARED_HINGE:
    case PHI_LOSS_SQUARE_MARGIN: return theta * theta;
    case PHI_LOSS_SMOOTHED_HINGE: return smoothed_hinge_psi(calibration->shape.smoothing, theta);
    case PHI_LOSS_LOGISTIC: return logistic_psi(theta);
    case PHI_LOSS_EXPONENTIAL: return theta * theta / (1 + sqrt((1 - theta) * (1 + theta)));
    default: return theta;
    }
}
