/* The secular equation of a merge in divide and conquer. The eigenvalues of D + rho w w' solve
 *
 *     1 + rho sum_i w_i^2 / (d_i - root) = 0,
 *
 * and a root's eigenvector is proportional to w_i / (d_i - root). The d_i are the poles. For
 * singular values, poles and roots are squared. */
#include "host/factorisations.h"

#include <math.h>
#include <stdlib.h>

/* LAPACK's root finders, which LAPACKE does not declare. */
void dlaed4_(const int *n, const int *number, const double *poles, const double *weights,
             double *differences, const double *rho, double *root, int *info);
void dlasd4_(const int *n, const int *number, const double *poles, const double *weights,
             double *differences, const double *rho, double *root, double *sums, int *info);

static void find_roots(void *argument, int part)
{
    phi_secular *equation = argument;
    const phi_range share = phi_share_of(&equation->team, part, equation->count);
    for (int64_t j = share.first; j < share.end; j++) {
        int number = (int)j + 1, info = 0;
        double *differences = phi_doubles(equation->vectors, 0, j);
        if (equation->singular) {
            double *sums = phi_doubles(equation->spare, 0, j);
            dlasd4_(&equation->count, &number, equation->poles, equation->weights, differences,
                    &equation->rho, equation->roots + j, sums, &info);
            for (int i = 0; i < equation->count; i++) differences[i] *= sums[i];
        } else {
            dlaed4_(&equation->count, &number, equation->poles, equation->weights, differences,
                    &equation->rho, equation->roots + j, &info);
        }
        if (info != 0) *equation->info = info;
    }
}

/* The weights for which the computed roots are exact (Gu and Eisenstat). They make the vectors
 * orthogonal. */
static void recompute_weights(void *argument, int part)
{
    const phi_secular *equation = argument;
    const phi_range share = phi_share_of(&equation->team, part, equation->count);
    const double *poles = equation->poles;
    const bool squared = equation->singular;
    double *products = equation->spare.values;
    for (int64_t i = share.first; i < share.end; i++) products[i] = -1;
    for (int64_t j = 0; j < equation->count; j++) {
        const double *differences = phi_doubles(equation->vectors, 0, j);
        for (int64_t i = share.first; i < share.end; i++) {
            const double apart = (poles[i] - poles[j]) * (squared ? poles[i] + poles[j] : 1);
            products[i] *= differences[i] / (i == j ? 1 : apart);
        }
    }
    for (int64_t i = share.first; i < share.end; i++)
        equation->weights[i] = copysign(sqrt(fabs(products[i])), equation->weights[i]);
}

static void divide_weights(void *argument, int part)
{
    const phi_secular *equation = argument;
    const phi_range share = phi_share_of(&equation->team, part, equation->count);
    for (int64_t j = share.first; j < share.end; j++) {
        double *vector = phi_doubles(equation->vectors, 0, j);
        for (int i = 0; i < equation->count; i++) vector[i] = equation->weights[i] / vector[i];
    }
}

void phi_solve_secular(const phi_backend *backend, phi_secular *equation)
{
    const double count = equation->count, flops_a_term = 64; /* a division */
    equation->team =
        phi_algebra_team(backend, PHI_F64, flops_a_term * count * count, equation->spare.columns);
    phi_run_parts(&equation->team, find_roots, equation);
    if (equation->count <= 2) return; /* dlaed4 then gives the vectors themselves */
    phi_run_parts(&equation->team, recompute_weights, equation);
    phi_run_parts(&equation->team, divide_weights, equation);
}

typedef struct gather_job {
    const phi_secular *equation;
    const int *rows;
    bool left;
    phi_array out;
} gather_job;

static void gather_share(void *argument, int part)
{
    const gather_job *job = argument;
    const phi_secular *equation = job->equation;
    const phi_range share = phi_share_of(&equation->team, part, equation->count);
    double *vector = phi_doubles(equation->spare, 0, part);
    for (int64_t j = share.first; j < share.end; j++) {
        memcpy(vector, phi_doubles(equation->vectors, 0, j), equation->count * sizeof *vector);
        for (int i = 0; job->left && i < equation->count; i++)
            vector[i] = i == 0 ? -1 : equation->poles[i] * vector[i];
        const double scale = 1 / sqrt(phi_dot(vector, vector, equation->count));
        double *out = phi_doubles(job->out, 0, j);
        for (int i = 0; i < equation->count; i++) out[i] = scale * vector[job->rows[i] - 1];
    }
}

void phi_secular_vectors(const phi_secular *equation, const int *rows, bool left, phi_array out)
{
    gather_job job = {equation, rows, left, out};
    phi_run_parts(&equation->team, gather_share, &job);
}

int phi_tear(const phi_backend *backend, int64_t order, int64_t starts[PHI_MAX_PARTS + 1])
{
    /* Smaller leaves would use more threads, but each adds a merge. */
    enum { MIN_LEAF = 32 };
    const int64_t most = phi_min(phi_min(backend->traits.threads, PHI_MAX_PARTS), order / MIN_LEAF);
    int leaves = 2;
    while (2 * leaves <= most) leaves *= 2;
    starts[0] = 0;
    starts[leaves] = order;
    for (int step = leaves / 2; step > 0; step /= 2) {
        for (int leaf = step; leaf < leaves; leaf += 2 * step)
            starts[leaf] = (starts[leaf - step] + starts[leaf + step]) / 2;
    }
    return leaves;
}

static int by_value(const void *left, const void *right, void *values)
{
    const double a = ((const double *)values)[*(const int *)left - 1];
    const double b = ((const double *)values)[*(const int *)right - 1];
    return (a > b) - (a < b);
}

void phi_argsort(double *values, int count, int *order)
{
    for (int j = 0; j < count; j++) order[j] = j + 1;
    qsort_r(order, count, sizeof *order, by_value, values);
}
