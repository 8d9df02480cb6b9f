/* The losses as plain numbers that any processor can evaluate with loss_math.h. */
#ifndef PHI_CORE_LOSS_H
#define PHI_CORE_LOSS_H

#include <math.h>
#include <phirisk/phirisk.h>
#include <stdbool.h>

/* Eight of the losses are one family. With r the residual (1 - u for a margin loss),
 *
 *     loss(r) = max over low <= a <= high of  a r - epsilon |a| - smoothing a^2 / 2.
 *
 * The augmented Lagrangian subtracts tau (a - multiplier)^2 / 2 inside the maximum, which keeps
 * the loss in the family and makes it smooth. */
typedef enum phi_loss_form {
    PHI_FORM_KINKED,    /* the family, with smoothing + tau = 0 */
    PHI_FORM_QUADRATIC, /* the family, with smoothing + tau > 0 */
    PHI_FORM_LOGISTIC,
    PHI_FORM_EXPONENTIAL,
    PHI_FORM_ZERO_ONE,
    PHI_FORM_SIGMOID,
    PHI_FORM_RAMP,
    PHI_FORM_SOFTMAX /* of all a row's scores, so it is in softmax_math.h */
} phi_loss_form;

typedef struct phi_loss_shape {
    phi_loss_form form;
    bool margin;
    double low, high; /* the range of a row's dual variable, times its label for a margin loss */
    double epsilon, smoothing;
    double tau;
    double inverse_width; /* 1 / (smoothing + tau) */
    double kink;          /* the margin at which the family's r is 0: normally 1 */
} phi_loss_shape;

/* Check a loss and its parameter, and replace PHI_DEFAULT in *parameter. */
phi_status phi_loss_resolve(phi_loss loss, double *parameter);

/* For a resolved loss. */
phi_loss_shape phi_loss_shape_of(phi_loss loss, double parameter);

/* A loss of the family under the augmented Lagrangian, tau > 0. */
static inline phi_loss_shape phi_loss_augmented(phi_loss_shape shape, double tau)
{
    shape.form = PHI_FORM_QUADRATIC;
    shape.tau = tau;
    shape.inverse_width = 1 / (shape.smoothing + tau);
    return shape;
}

/* True of the square losses, whose Hessian is the same at every point and for every output. */
static inline bool phi_has_constant_curvature(const phi_loss_shape *loss)
{
    return loss->form == PHI_FORM_QUADRATIC && isinf(loss->low) && isinf(loss->high);
}

#endif
