/* The arithmetic of every kernel function, written once. It is included as loss_math.h is, with
 * the same definitions, after kernel.h. */

PHI_MATH real integer_power(real base, int32_t exponent)
{
    real power = real_of(1);
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2) power = power * base;
        base = base * base;
    }
    return power;
}

/* (1 + t + quadratic t^2) exp(-t) at t = rate * distance. */
PHI_MATH real matern_value(real squared_distance, double rate, double quadratic)
{
    const real one = real_of(1), underflow = real_of(800); /* avoids infinity times 0 */
    const real t = real_min(real_of(rate) * real_sqrt(squared_distance), underflow);
    return (one + t * (one + real_of(quadratic) * t)) * real_exp(-t);
}

/* `measure` is what phi_kernel_measure names; a distance must not be negative. */
PHI_MATH real kernel_value(const phi_kernel_function *kernel, real measure)
{
    const double root_3 = 1.7320508075688772, root_5 = 2.23606797749979;
    switch (kernel->kind) {
    case PHI_KERNEL_RBF:
    case PHI_KERNEL_LAPLACIAN: return real_exp(real_of(-kernel->gamma) * measure);
    case PHI_KERNEL_MATERN32: return matern_value(measure, root_3 * kernel->gamma, 0);
    case PHI_KERNEL_MATERN52: return matern_value(measure, root_5 * kernel->gamma, 1.0 / 3);
    case PHI_KERNEL_POLYNOMIAL:
        return integer_power(real_of(kernel->gamma) * measure + real_of(kernel->coef0),
                             kernel->degree);
    default: return measure;
    }
}
