#include "reference.h"

#include <float.h>
#include <math.h>

/* The operations around a sum over columns, and those of a kernel's formula. */
enum { EXTRA_STEPS = 12 };

static long double value_at(const phi_kernel_function *kernel, long double measure)
{
    const bool is_matern52 = kernel->kind == PHI_KERNEL_MATERN52;
    switch (kernel->kind) {
    case PHI_KERNEL_LINEAR: return measure;
    case PHI_KERNEL_POLYNOMIAL:
        return powl(kernel->gamma * measure + kernel->coef0, kernel->degree);
    case PHI_KERNEL_RBF:
    case PHI_KERNEL_LAPLACIAN: return expl(-kernel->gamma * fmaxl(measure, 0));
    default: {
        const long double t = kernel->gamma * sqrtl((is_matern52 ? 5 : 3) * fmaxl(measure, 0));
        return (1 + t + (is_matern52 ? t * t / 3 : 0)) * expl(-t);
    }
    }
}

static bounded kernel_at(const phi_kernel_function *kernel, bounded measure)
{
    const double offset = kernel->kind == PHI_KERNEL_POLYNOMIAL ? kernel->coef0 / kernel->gamma : 0;
    const double doubt = measure.error + rounding(EXTRA_STEPS, fabsl(measure.value) + offset);
    bounded k = spanning(value_at(kernel, measure.value), value_at(kernel, measure.value - doubt),
                         value_at(kernel, measure.value + doubt));
    k.error += rounding(EXTRA_STEPS, fabsl(k.value) + k.error);
    return k;
}

static long double power_of(phi_measure measure, long double difference)
{
    return measure == PHI_L1_DISTANCE ? fabsl(difference) : difference * difference;
}

/* The error of any distance between these rows. Besides the sum's own, each cell of Z may have been
 * rounded to float64, where it lies, before it was centred. */
static double distance_error(phi_measure measure, const phi_rows *rows, table z, double spread)
{
    double error = 0;
    for (int64_t j = 0; j < z.columns && z.rows > 0; j++) {
        const double reach = 2 * spread * fabs(rows->scale ? rows->scale[j] : 1);
        const double moved = 2 * DBL_EPSILON * (fabs((double)at(z, 0, j)->value) + reach);
        error += rounding((double)(z.columns + EXTRA_STEPS), power_of(measure, reach));
        error += measure == PHI_L1_DISTANCE ? moved : 2 * reach * moved;
    }
    return error;
}

static table distances(phi_measure measure, const phi_rows *left, const phi_rows *right,
                       double spread)
{
    const table a = reference_cells(left, true), b = reference_cells(right, true);
    const table out = zeros(a.rows, b.rows);
    const double error = distance_error(measure, left, a, spread);
    for (int64_t j = 0; j < b.rows; j++) {
        for (int64_t i = 0; i < a.rows; i++) {
            long double distance = 0;
            for (int64_t k = 0; k < a.columns; k++)
                distance += power_of(measure, at(a, i, k)->value - at(b, j, k)->value);
            *at(out, i, j) = (bounded){distance, error};
        }
    }
    return out;
}

static table dot_products(const phi_rows *left, const phi_rows *right)
{
    const bool dense = left->x.layout != PHI_CSR && right->x.layout != PHI_CSR;
    return product(reference_cells(left, dense), transposed(reference_cells(right, dense)));
}

table reference_kernel(const phi_kernel_function *kernel, const phi_rows *left,
                       const phi_rows *right, double spread)
{
    const phi_measure measure = phi_kernel_measure(kernel->kind);
    const table out = measure == PHI_DOT_PRODUCT ? dot_products(left, right)
                                                 : distances(measure, left, right, spread);
    for (int64_t j = 0; j < out.columns; j++)
        for (int64_t i = 0; i < out.rows; i++) *at(out, i, j) = kernel_at(kernel, *at(out, i, j));
    return out;
}
