/* The table of losses. */
#include "core/loss.h"

#include "core/error.h"

#include <math.h>

typedef enum parameter_role {
    NO_PARAMETER,
    SETS_EPSILON,
    SETS_RANGE,
    SETS_SMOOTHING,
    SETS_QUANTILE
} parameter_role;

typedef struct loss_entry {
    const char *name;
    phi_loss_form form;
    bool margin;
    double low, high, smoothing;
    parameter_role role;
    double default_parameter;
} loss_entry;

static const loss_entry losses[] = {
    [PHI_LOSS_SQUARE] = {"square", PHI_FORM_QUADRATIC, false, -INFINITY, INFINITY, 0.5,
                         NO_PARAMETER, 0},
    [PHI_LOSS_ABSOLUTE] = {"absolute", PHI_FORM_KINKED, false, -1, 1, 0, NO_PARAMETER, 0},
    [PHI_LOSS_EPS_INSENSITIVE] = {"eps-insensitive", PHI_FORM_KINKED, false, -1, 1, 0, SETS_EPSILON,
                                  0.1},
    [PHI_LOSS_HUBER] = {"huber", PHI_FORM_QUADRATIC, false, -1, 1, 1, SETS_RANGE, 1},
    [PHI_LOSS_HINGE] = {"hinge", PHI_FORM_KINKED, true, 0, 1, 0, NO_PARAMETER, 0},
    [PHI_LOSS_SQUARED_HINGE] = {"squared-hinge", PHI_FORM_QUADRATIC, true, 0, INFINITY, 0.5,
                                NO_PARAMETER, 0},
    [PHI_LOSS_SMOOTHED_HINGE] = {"smoothed-hinge", PHI_FORM_QUADRATIC, true, 0, 1, 1,
                                 SETS_SMOOTHING, 1},
    [PHI_LOSS_LOGISTIC] = {"logistic", PHI_FORM_LOGISTIC, true, 0, 1, 0, NO_PARAMETER, 0},
    [PHI_LOSS_EXPONENTIAL] = {"exponential", PHI_FORM_EXPONENTIAL, true, 0, INFINITY, 0,
                              NO_PARAMETER, 0},
    [PHI_LOSS_SQUARE_MARGIN] = {"square-margin", PHI_FORM_QUADRATIC, true, -INFINITY, INFINITY, 0.5,
                                NO_PARAMETER, 0},
    [PHI_LOSS_ZERO_ONE] = {"zero-one", PHI_FORM_ZERO_ONE, true, 0, 0, 0, NO_PARAMETER, 0},
    [PHI_LOSS_SIGMOID] = {"sigmoid", PHI_FORM_SIGMOID, true, 0, 0, 0, NO_PARAMETER, 0},
    [PHI_LOSS_RAMP] = {"ramp", PHI_FORM_RAMP, true, 0, 0, 0, NO_PARAMETER, 0},
    [PHI_LOSS_SOFTMAX] = {"softmax", PHI_FORM_SOFTMAX, true, 0, 1, 0, NO_PARAMETER, 0},
    [PHI_LOSS_QUANTILE] = {"quantile", PHI_FORM_KINKED, false, -1, 0, 0, SETS_QUANTILE, 0.5},
};

const char *phi_loss_name(phi_loss loss)
{
    return (size_t)loss < sizeof losses / sizeof *losses ? losses[loss].name : NULL;
}

unsigned phi_loss_properties(phi_loss loss)
{
    if (!phi_loss_name(loss)) return 0;
    const loss_entry *entry = &losses[loss];
    const bool convex = entry->low < entry->high; /* only a convex loss has dual variables */
    const bool smooth = convex ? entry->form != PHI_FORM_KINKED : entry->form == PHI_FORM_SIGMOID;
    unsigned properties = 0;
    if (entry->margin) properties |= PHI_LOSS_IS_MARGIN;
    if (convex) properties |= PHI_LOSS_IS_CONVEX;
    if (smooth) properties |= PHI_LOSS_IS_SMOOTH;
    if (entry->role != NO_PARAMETER) properties |= PHI_LOSS_HAS_PARAMETER;
    if (entry->margin && convex && smooth) properties |= PHI_LOSS_HAS_PROBABILITIES;
    if (entry->form == PHI_FORM_SOFTMAX) properties |= PHI_LOSS_IS_JOINT;
    return properties;
}

phi_status phi_loss_resolve(phi_loss loss, double *parameter)
{
    if (!phi_loss_name(loss)) return phi_fail(PHI_ERROR_ARGUMENT, "there is no loss %d", (int)loss);
    const loss_entry *entry = &losses[loss];
    if (*parameter == PHI_DEFAULT || entry->role == NO_PARAMETER) {
        *parameter = entry->default_parameter;
        return PHI_OK;
    }
    if (entry->role == SETS_QUANTILE && !(*parameter > 0 && *parameter < 1))
        return phi_fail(PHI_ERROR_ARGUMENT, "the quantile must be above 0 and below 1, not %g",
                        *parameter);
    const bool may_be_zero = entry->role == SETS_EPSILON;
    if (may_be_zero ? isfinite(*parameter) && *parameter >= 0
                    : isnormal(*parameter) && *parameter > 0)
        return PHI_OK;
    return phi_fail(PHI_ERROR_ARGUMENT,
                    "the parameter of the %s loss must be finite and %s 0, not %g", entry->name,
                    may_be_zero ? "at least" : "above", *parameter);
}

phi_loss_shape phi_loss_shape_of(phi_loss loss, double parameter)
{
    const loss_entry *entry = &losses[loss];
    const double range = entry->role == SETS_RANGE ? parameter : 1;
    const double smoothing = entry->role == SETS_SMOOTHING ? parameter : entry->smoothing;
    const double offset = entry->role == SETS_QUANTILE ? parameter : 0;
    return (phi_loss_shape){.form = entry->form,
                            .margin = entry->margin,
                            .low = range * entry->low + offset,
                            .high = range * entry->high + offset,
                            .epsilon = entry->role == SETS_EPSILON ? parameter : 0,
                            .smoothing = smoothing,
                            .inverse_width = smoothing > 0 ? 1 / smoothing : 0,
                            .kink = 1};
}
