/* Checks of kernel values and their products, for each measure and form of rows. */
#include "check/checks.h"

enum { ROWS = 150, OTHERS = 70, VECTORS = 2 };

static const struct {
    phi_row_form form;
    phi_kernel_function kernel;
} cases[] = {
    {{"rbf, row-major float32", {ROWS, 9, PHI_F32, PHI_ROW_MAJOR, 0}, false, false},
     {PHI_KERNEL_RBF, 0, 0.2, 0}},
    {{"rbf, wide row-major float64", {ROWS, 140, PHI_F64, PHI_ROW_MAJOR, 0}, true, true},
     {PHI_KERNEL_RBF, 0, 0.01, 0}},
    {{"laplacian, column-major float64", {ROWS, 5, PHI_F64, PHI_COLUMN_MAJOR, 0}, false, true},
     {PHI_KERNEL_LAPLACIAN, 0, 0.3, 0}},
    {{"matern52, CSR float64", {ROWS, 20, PHI_F64, PHI_CSR, 4}, true, true},
     {PHI_KERNEL_MATERN52, 0, 0.4, 0}},
    {{"polynomial, wide CSR float32", {ROWS, 200, PHI_F32, PHI_CSR, 3}, false, false},
     {PHI_KERNEL_POLYNOMIAL, 3, 0.3, 1}},
};
enum { CASES = sizeof cases / sizeof *cases };

static void check_kernel_tile(phi_trial *trial)
{
    for (int i = 0; i < CASES; i++) {
        const phi_rows left = phi_trial_rows(trial, &cases[i].form);
        const phi_rows right = phi_some_rows(left, 3, OTHERS);
        const phi_array tile = phi_trial_array(trial, left.x.type, left.count, OTHERS);
        const phi_array triangle = phi_trial_array(trial, PHI_F64, OTHERS, OTHERS);
        TRIAL_RUN(trial, kernel_tile, &cases[i].kernel, &left, &right, false, tile);
        TRIAL_RUN(trial, kernel_tile, &cases[i].kernel, &right, &right, true, triangle);
        phi_trial_show(trial, tile, phi_trial_bound(tile.type));
        phi_trial_show_lower(trial, triangle, phi_trial_bound(PHI_F64));
    }
}

static void check_kernel_diagonal(phi_trial *trial)
{
    for (int i = 0; i < CASES; i++) {
        const phi_rows rows = phi_trial_rows(trial, &cases[i].form);
        const phi_array out = phi_trial_array(trial, PHI_F64, rows.count, 1);
        TRIAL_RUN(trial, kernel_diagonal, &cases[i].kernel, &rows, out);
        phi_trial_show(trial, out, phi_trial_bound(PHI_F64));
    }
}

/* In float64 the two sides are the same rows, which lets a backend use symmetry. */
static void check_kernel_product(phi_trial *trial)
{
    for (int i = 0; i < CASES; i++) {
        const phi_rows left = phi_trial_rows(trial, &cases[i].form);
        const phi_rows others = phi_some_rows(left, 3, OTHERS);
        for (phi_type arithmetic = PHI_F64; arithmetic <= PHI_F32; arithmetic++) {
            const phi_rows *right = arithmetic == PHI_F64 ? &left : &others;
            const phi_array v = phi_trial_between(trial, right->count, VECTORS, -0.5, 1);
            const phi_array out = phi_trial_array(trial, PHI_F64, left.count, VECTORS);
            TRIAL_RUN(trial, kernel_product, &cases[i].kernel, &left, right, v, arithmetic, out);
            phi_trial_show(trial, out, phi_trial_bound(arithmetic));
        }
    }
}

static void check_kernel_normal(phi_trial *trial)
{
    for (int i = 0; i < CASES; i++) {
        const phi_rows left = phi_trial_rows(trial, &cases[i].form);
        const phi_rows right = phi_some_rows(left, 3, OTHERS);
        const double *weights = phi_trial_weights(trial, ROWS);
        const phi_array v = phi_trial_between(trial, OTHERS + 1, VECTORS, -0.5, 1);
        const phi_array targets = phi_trial_array(trial, PHI_F64, left.count, VECTORS);
        const phi_array out = phi_trial_array(trial, PHI_F64, OTHERS + 1, VECTORS);
        const phi_array squares = phi_trial_array(trial, PHI_F64, 1, VECTORS);
        TRIAL_RUN(trial, kernel_normal, &cases[i].kernel, &left, &right, weights, v, targets,
                  left.x.type, out, squares);
        phi_trial_show(trial, out, phi_trial_bound(left.x.type));
        phi_trial_show(trial, squares, phi_trial_bound(left.x.type));
    }
}

const phi_check phi_kernel_checks[] = {PHI_CHECK_OF(kernel_tile),
                                       PHI_CHECK_OF(kernel_diagonal),
                                       PHI_CHECK_OF(kernel_product),
                                       PHI_CHECK_OF(kernel_normal),
                                       {0}};
