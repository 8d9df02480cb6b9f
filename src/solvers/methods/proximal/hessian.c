#include "solvers/methods/proximal/hessian.h"

#include <float.h>

/* The most products for one subproblem. More go further between checks of the true gradient. */
static const double MOST_PRODUCTS = 500;
/* A subproblem that ran out of products is taken to have needed this many times more. */
static const double SHORTFALL = 3;

phi_status phi_pair_weights(phi_working_columns *set, int64_t a, int64_t b, const double **weights)
{
    const phi_array out = set->row_spare, own = phi_column(set->curvatures, a);
    *weights = set->outputs == 1 ? own.values : out.values;
    if (set->outputs == 1) return PHI_OK;
    PHI_RUN(set->context, map, PHI_MAP_PRODUCT, out, phi_column(set->curvatures, b),
            set->inverse_totals);
    /* Above 1, so that rounding leaves no weight negative. */
    if (a == b) PHI_RUN(set->context, combine, out, -1, out, 1 + DBL_EPSILON, phi_no_array());
    PHI_RUN(set->context, map, PHI_MAP_PRODUCT, out, out, own);
    return PHI_OK;
}

/* scores = each row's Hessian times them. */
static phi_status apply_curvatures(phi_working_columns *set, phi_array scores)
{
    phi_context *context = set->context;
    const phi_array means = set->row_spare;
    PHI_RUN(context, map, PHI_MAP_PRODUCT, scores, scores, set->curvatures);
    if (set->outputs == 1) return PHI_OK;
    const phi_array minus_ones = phi_transposed(phi_row_range(set->coefficients, 0, 1));
    PHI_RUN(context, fill, minus_ones, -1);
    PHI_RUN(context, gemm, means, 1, scores, minus_ones, 0);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, means, means, set->inverse_totals);
    PHI_RUN(context, map, PHI_MAP_ADD_PRODUCT, scores, set->curvatures,
            phi_repeated(means, scores));
    return PHI_OK;
}

phi_status phi_hessian_product(phi_working_columns *set, const int64_t *list, int64_t count,
                               const double *v, double *out)
{
    if (set->sparse.starts) {
        phi_sparse_product(set, list, count, v, out);
        return PHI_OK;
    }
    PHI_TRY(phi_set_scores(set, v, set->spare));
    PHI_TRY(apply_curvatures(set, set->spare));
    return phi_set_adjoint(set, set->spare, out);
}

static phi_status find_output_diagonal(phi_working_columns *set, int64_t output, phi_array moments)
{
    phi_context *context = set->context;
    const phi_columns *columns = &set->columns;
    const phi_problem *problem = columns->features->problem;
    const int64_t count = columns->count;
    const phi_array total = phi_block(moments, count, PHI_MOMENT_SECOND, 1, 1);
    double *squares = set->host_coefficients + output * (count + 1);
    const double *weights;
    PHI_TRY(phi_pair_weights(set, output, output, &weights));
    PHI_TRY(phi_columns_moments(&set->columns, weights, phi_row_range(moments, 0, count)));
    PHI_RUN(context, dots, total, phi_vector(context, weights, set->spare.rows), phi_no_array());
    PHI_TRY(phi_sum_ranks(context, total));
    PHI_TRY(phi_download(context, squares, phi_column(moments, PHI_MOMENT_SECOND)));
    const bool scaled = problem->data->sparse && columns->copied;
    for (int64_t j = 0; !scaled && j < count; j++)
        squares[j] *= pow(phi_problem_scale(problem, columns->list[j]), 2);
    return PHI_OK;
}

static phi_status find_diagonal(phi_working_columns *set)
{
    phi_subproblem *sub = &set->sub;
    const phi_arena_block *mark = set->context->scratch.newest;
    phi_array moments;
    PHI_TRY(phi_new_array(set->context, set->columns.count + 1, PHI_MOMENTS, &moments));
    for (int64_t k = 0; k < set->outputs; k++) PHI_TRY(find_output_diagonal(set, k, moments));
    phi_arena_rewind(&set->context->scratch, mark);
    for (int64_t j = 0; j < sub->size; j++)
        sub->diagonal[j] = set->host_coefficients[set->cells[j]];
    return phi_share_host(set->context, sub->diagonal, sub->size * (int64_t)sizeof(double));
}

/* An intercept's diagonal is the total curvature of its output. */
static void damp(phi_working_columns *set, phi_damping damping)
{
    phi_subproblem *sub = &set->sub;
    const int64_t terms = sub->penalty.width;
    for (int64_t j = 0; j < sub->size; j++) {
        const double total = sub->diagonal[terms + set->cells[j] / set->coefficients.rows];
        const double usual = (total + damping.least_curvature) * set->sizes[j] * set->sizes[j];
        sub->damping[j] = fmax(damping.share * (sub->diagonal[j] + usual), DBL_MIN) +
                          (j < terms ? phi_penalty_curvature(&sub->penalty) : 0);
        sub->diagonal[j] += sub->damping[j];
    }
}

static phi_status solve_by_products(phi_working_columns *set, phi_damping damping, double *products)
{
    const double most = *products;
    PHI_TRY(phi_sparse_serves(set) ? phi_sparse_form(set) : find_diagonal(set));
    damp(set, damping);
    PHI_TRY(phi_products_solve(set, products));
    set->products = *products < most ? *products : SHORTFALL * fmax(*products, set->products);
    return PHI_OK;
}

phi_status phi_solve_subproblem(phi_working_columns *set, phi_damping damping, double *seconds)
{
    const phi_columns *columns = &set->columns;
    double prices[] = {
        phi_gram_seconds(set),
        phi_sparse_serves(set)
            ? phi_sparse_product_seconds(set)
            : phi_columns_seconds(columns, PHI_OP_SCORES, PHI_F64, set->outputs) +
                  phi_columns_seconds(columns, PHI_OP_ADJOINT, PHI_F64, set->outputs)};
    PHI_TRY(phi_reduce_host(set->context, prices, 2, PHI_REDUCE_MAX));
    const double gram_seconds = prices[0], product_seconds = prices[1];
    if (isinf(gram_seconds) || set->products * product_seconds < gram_seconds) {
        double products = fmin(2 * gram_seconds / product_seconds, MOST_PRODUCTS);
        PHI_TRY(solve_by_products(set, damping, &products));
        *seconds += products * product_seconds;
    } else {
        PHI_TRY(phi_gram_form(set));
        damp(set, damping);
        PHI_TRY(phi_gram_solve(set));
        *seconds += gram_seconds;
    }
    return phi_share_host(set->context, set->sub.trial, set->sub.size * (int64_t)sizeof(double));
}
