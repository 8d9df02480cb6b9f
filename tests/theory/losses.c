#include "theory/losses.h"

double margin_loss(phi_loss loss, double h, double margin)
{
    const double u = margin, shortfall = fmax(1 - u, 0);
    switch (loss) {
    case PHI_LOSS_HINGE: return shortfall;
    case PHI_LOSS_SQUARED_HINGE: return shortfall * shortfall;
    case PHI_LOSS_SMOOTHED_HINGE:
        return shortfall < h ? shortfall * shortfall / (2 * h) : shortfall - h / 2;
    case PHI_LOSS_LOGISTIC: return fmax(-u, 0) + log1p(exp(-fabs(u)));
    case PHI_LOSS_EXPONENTIAL: return exp(-u);
    case PHI_LOSS_SQUARE_MARGIN: return (1 - u) * (1 - u);
    case PHI_LOSS_ZERO_ONE: return u <= 0;
    case PHI_LOSS_SIGMOID: return 1 - tanh(u);
    default: return fmin(shortfall, 1);
    }
}

phi_calibration *by_closed_form(phi_loss loss, double h)
{
    phi_calibration *calibration = NULL;
    ASSERT_OK(phi_calibration_create(loss, h, &calibration));
    return calibration;
}

typedef struct named_loss {
    phi_loss loss;
    double h;
} named_loss;

static double named_value(double margin, void *state)
{
    const named_loss *named = state;
    return margin_loss(named->loss, named->h, margin);
}

static phi_calibration *by_search(phi_loss_callback value, void *state, double range)
{
    phi_custom_loss custom = PHI_CUSTOM_LOSS_INIT;
    custom.value = value;
    custom.state = state;
    custom.range = range;
    phi_calibration *calibration = NULL;
    ASSERT_OK(phi_calibration_create_custom(&custom, &calibration));
    return calibration;
}

phi_calibration *by_callback(phi_loss loss, double h)
{
    named_loss *named = test_allocate(1, sizeof *named);
    *named = (named_loss){loss, h};
    return by_search(named_value, named, PHI_CUSTOM_LOSS_INIT.range);
}

phi_calibration *of_function(phi_loss_callback value, double range)
{
    return by_search(value, NULL, range);
}

phi_calibration_info properties_of(const phi_calibration *calibration)
{
    phi_calibration_info info = PHI_CALIBRATION_INFO_INIT;
    ASSERT_OK(phi_calibration_describe(calibration, &info));
    return info;
}

phi_bayes bayes_of(const phi_calibration *calibration, double eta)
{
    phi_bayes bayes = PHI_BAYES_INIT;
    ASSERT_OK(phi_bayes_at(calibration, eta, &bayes));
    return bayes;
}

double psi_of(const phi_calibration *calibration, double theta)
{
    double psi = NAN;
    ASSERT_OK(phi_psi(calibration, theta, &psi));
    return psi;
}

double bound_of(const phi_calibration *calibration, double excess)
{
    double bound = NAN;
    ASSERT_OK(phi_psi_inverse(calibration, excess, &bound));
    return bound;
}

phi_excess excess_of(const phi_calibration *calibration, const double *scores, const double *eta,
                     const double *weights, int64_t count)
{
    phi_excess excess = PHI_EXCESS_INIT;
    ASSERT_OK(phi_excess_risks(calibration, scores, eta, weights, count, &excess));
    return excess;
}
