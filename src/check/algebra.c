/* Checks of dense algebra. Eigenvectors and singular vectors may differ in sign, so the product of
 * the factors is compared. */
#include "check/checks.h"

enum { TALL = 131, ORDER = 67, VECTORS = 5 };

/* Its lower triangle is that of a well-conditioned, positive definite matrix. */
static phi_array draw_definite(phi_trial *trial, phi_type type)
{
    const phi_array a = phi_trial_array(trial, type, ORDER, ORDER);
    TRIAL_RUN(trial, fill, phi_diagonal(a), 3 * sqrt(ORDER));
    return a;
}

/* A product with the identity is exact in IEEE arithmetic. It is not in TF32, which drops digits,
 * nor in fixed point, which drops the cells that are far smaller than their neighbours. */
static void show_exact_product(phi_trial *trial, phi_type type)
{
    enum { TILE = 128, BINADES = 100 };
    trial->input = type == PHI_F32 ? "an exact float32 product" : "an exact float64 product";
    const phi_array graded = phi_trial_draw(trial, TILE, TILE, 1, 2);
    double *cells = graded.values;
    for (int i = 0; cells && i < TILE * TILE; i++) cells[i] = ldexp(cells[i], -(i % BINADES));
    const phi_array identity =
        phi_trial_place(trial, type, phi_trial_host(trial, type, TILE, TILE));
    const phi_array out = phi_trial_array(trial, type, TILE, TILE);
    TRIAL_RUN(trial, fill, phi_diagonal(identity), 1);
    TRIAL_RUN(trial, gemm, out, 1, identity, phi_trial_place(trial, type, graded), 0);
    phi_trial_show(trial, out, 0);
}

static void check_gemm(phi_trial *trial)
{
    FOR_BOTH_TYPES(trial, type)
    {
        const phi_array a = phi_trial_array(trial, type, TALL, ORDER);
        const phi_array b = phi_transposed(phi_trial_array(trial, type, ORDER + 2, ORDER));
        const phi_array out = phi_trial_array(trial, type, TALL, b.columns);
        TRIAL_RUN(trial, gemm, out, 0.7, a, b, -1.3);
        phi_trial_show(trial, out, phi_trial_bound(type));
        show_exact_product(trial, type);
    }
}

static void check_syrk(phi_trial *trial)
{
    FOR_BOTH_TYPES(trial, type)
    {
        const phi_array out = phi_trial_array(trial, type, ORDER, ORDER);
        TRIAL_RUN(trial, syrk, out, 0.7, phi_trial_array(trial, type, ORDER, TALL), -1.3);
        phi_trial_show_lower(trial, out, phi_trial_bound(type));
    }
}

static void check_symm(phi_trial *trial)
{
    FOR_BOTH_TYPES(trial, type)
    {
        const phi_array symmetric = phi_trial_array(trial, type, ORDER, ORDER);
        const phi_array out = phi_trial_array(trial, type, ORDER, VECTORS);
        TRIAL_RUN(trial, symm, out, 0.7, symmetric, phi_trial_array(trial, type, ORDER, VECTORS),
                  -1.3);
        phi_trial_show(trial, out, phi_trial_bound(type));
    }
}

static phi_array show_factored(phi_trial *trial, phi_type type, double last_pivot)
{
    const phi_array a = draw_definite(trial, type);
    bool factored = !(last_pivot > 0);
    TRIAL_RUN(trial, fill, phi_block(a, ORDER - 1, ORDER - 1, 1, 1), last_pivot);
    TRIAL_RUN(trial, cholesky, a, &factored);
    phi_trial_show_numbers(trial, &(double){factored}, 1, 0);
    return a;
}

static void check_cholesky(phi_trial *trial)
{
    FOR_BOTH_TYPES(trial, type)
    {
        phi_trial_show_lower(trial, show_factored(trial, type, ORDER), phi_trial_bound(type));
        show_factored(trial, type, -1);
        show_factored(trial, type, NAN);
    }
}

/* Two matrices side by side. */
static phi_array draw_two_definite(phi_trial *trial, phi_type type)
{
    const phi_array both = phi_trial_array(trial, type, ORDER, (int64_t)2 * ORDER);
    for (int64_t n = 0; n < 2; n++)
        TRIAL_RUN(trial, copy, phi_column_range(both, n * ORDER, ORDER),
                  draw_definite(trial, type));
    return both;
}

static void check_cholesky_each(phi_trial *trial)
{
    FOR_BOTH_TYPES(trial, type)
    {
        const phi_array both = draw_two_definite(trial, type);
        bool factored[] = {true, false};
        TRIAL_RUN(trial, fill, phi_block(both, 1, 1, 1, 1), -1);
        TRIAL_RUN(trial, cholesky_each, both, factored);
        phi_trial_show_numbers(trial, (double[]){factored[0], factored[1]}, 2, 0);
        phi_trial_show_lower(trial, phi_column_range(both, ORDER, ORDER), phi_trial_bound(type));
    }
}

static void check_solve_each(phi_trial *trial)
{
    const int64_t which[] = {1, 0, 1};
    FOR_BOTH_TYPES(trial, type)
    {
        const phi_array factors = draw_two_definite(trial, type);
        const phi_array b = phi_trial_array(trial, PHI_F64, ORDER, 3);
        TRIAL_RUN(trial, solve_each, factors, which, b);
        phi_trial_show(trial, b, phi_trial_bound(PHI_F64));
    }
}

static void check_solve_triangular(phi_trial *trial)
{
    FOR_BOTH_TYPES(trial, type)
    {
        const phi_array lower = draw_definite(trial, type);
        const phi_array b = phi_trial_array(trial, type, ORDER, VECTORS);
        const phi_array by_rows = phi_transposed(phi_trial_array(trial, type, VECTORS, ORDER));
        TRIAL_RUN(trial, solve_triangular, lower, false, b);
        TRIAL_RUN(trial, solve_triangular, lower, true, by_rows);
        phi_trial_show(trial, b, phi_trial_bound(type));
        phi_trial_show(trial, by_rows, phi_trial_bound(type));
    }
}

/* R is unique but for the signs of its rows, so its cells are squared. */
static void check_qr(phi_trial *trial)
{
    const phi_array a = phi_trial_array(trial, PHI_F64, TALL, ORDER),
                    r = phi_row_range(a, 0, ORDER);
    TRIAL_RUN(trial, qr, a);
    TRIAL_RUN(trial, fill_upper, phi_transposed(r), false);
    TRIAL_RUN(trial, map, PHI_MAP_PRODUCT, r, r, r);
    phi_trial_show(trial, r, phi_trial_bound(PHI_F64));
}

/* The values, and left diag(values) right. */
static void show_decomposition(phi_trial *trial, phi_array left, phi_array values, phi_array right)
{
    const phi_array scaled = phi_trial_array(trial, PHI_F64, right.rows, right.columns);
    const phi_array product = phi_trial_array(trial, PHI_F64, left.rows, right.columns);
    TRIAL_RUN(trial, map, PHI_MAP_PRODUCT, scaled, right, phi_repeated(values, right));
    TRIAL_RUN(trial, gemm, product, 1, left, scaled, 0);
    phi_trial_show(trial, values, phi_trial_bound(PHI_F64));
    phi_trial_show(trial, product, phi_trial_bound(PHI_F64));
}

static void check_eigen(phi_trial *trial)
{
    const phi_array a = phi_trial_array(trial, PHI_F64, ORDER, ORDER);
    const phi_array values = phi_trial_array(trial, PHI_F64, ORDER, 1);
    TRIAL_RUN(trial, eigen, a, values);
    show_decomposition(trial, a, values, phi_transposed(a));
}

static void check_svd(phi_trial *trial)
{
    const phi_array a = phi_trial_array(trial, PHI_F64, TALL, ORDER);
    const phi_array u = phi_trial_array(trial, PHI_F64, TALL, ORDER);
    const phi_array values = phi_trial_array(trial, PHI_F64, ORDER, 1);
    const phi_array vt = phi_trial_array(trial, PHI_F64, ORDER, ORDER);
    TRIAL_RUN(trial, svd, a, u, values, vt);
    show_decomposition(trial, u, values, vt);
}

const phi_check phi_algebra_checks[] = {PHI_CHECK_OF(gemm),
                                        PHI_CHECK_OF(syrk),
                                        PHI_CHECK_OF(symm),
                                        PHI_CHECK_OF(cholesky),
                                        PHI_CHECK_OF(solve_triangular),
                                        PHI_CHECK_OF(cholesky_each),
                                        PHI_CHECK_OF(solve_each),
                                        PHI_CHECK_OF(qr),
                                        PHI_CHECK_OF(eigen),
                                        PHI_CHECK_OF(svd),
                                        {0}};
