/* The reference against answers worked out by other means. */
#include "oracle.h"
#include "reference.h"

#include <criterion/criterion.h>
#include <float.h>
#include <math.h>

TestSuite(reference, .fini = free_scratch, .timeout = 60);

/* Row by row. The bounds must be small too, or they would let any backend pass. */
static void expect_table(table got, int64_t rows, int64_t columns, const double *wanted)
{
    cr_assert(got.rows == rows && got.columns == columns);
    for (int64_t k = 0; k < rows * columns; k++) {
        const bounded cell = *at(got, k / columns, k % columns);
        const double size = 1 + fabs(wanted[k]);
        cr_assert(fabsl(cell.value - wanted[k]) <= 4 * DBL_EPSILON * size, "cell %ld is %.17Lg", k,
                  cell.value);
        cr_assert(cell.error <= 1e-11 * size, "cell %ld has the bound %g", k, cell.error);
    }
}

static table column(const double *values, int64_t count)
{
    return table_of(phi_host_array(values, count, 1));
}

Test(reference, losses_equal_the_oracle)
{
    oracle_row *rows = NULL;
    const int count = read_oracle(&rows);
    for (const oracle_row *row = rows; row < rows + count; row++) {
        const phi_row_function function = {.loss = row->loss};
        const loss_at_row got = reference_loss(&function, 0, exactly(row->score));
        cr_assert(is_near_oracle((double)got.value.value, row->value), "%s", row->text);
        cr_assert(is_near_oracle((double)got.dual.value, row->dual), "%s", row->text);
    }
}

/* Z has the rows (0, 4) and (2, -2). */
static phi_rows small_rows(bool sparse)
{
    static const double cells[] = {3, 0, 9, 9, 1, 3}, stored[] = {3, 9, 9, 3, 1};
    static const int32_t starts[] = {0, 1, 3, 5}, indices[] = {0, 0, 1, 1, 0};
    static const double shift[] = {1, 1}, scale[] = {1, 2};
    static const int64_t list[] = {2, 0};
    phi_matrix x = sparse ? phi_csr(PHI_F64, stored, PHI_I32, starts, indices, 3, 2)
                          : phi_dense_f64(cells, 3, 2);
    x.stride = 2;
    return (phi_rows){x, NULL, 0, 2, list, shift, scale, 0};
}

static const double weights[] = {2, 7, 3};

Test(reference, passes)
{
    const table w = column((double[]){1, 0.5, -1}, 3);
    const phi_row_function square = {phi_loss_shape_of(PHI_LOSS_SQUARE, 0),
                                     .targets = (double[]){1, 7, 4}, .weights = weights};
    for (int sparse = 0; sparse < 2; sparse++) {
        const phi_rows rows = small_rows(sparse);
        expect_table(reference_cells(&rows, true), 2, 2, (double[]){0, 4, 2, -2});
        expect_table(reference_scores(&rows, w), 2, 1, (double[]){1, 0});
        expect_table(reference_adjoint(&rows, column((double[]){1, 3}, 2)), 3, 1,
                     (double[]){6, -2, 4});
        expect_table(reference_gram(&rows, weights, zeros(2, 0)), 3, 3,
                     (double[]){8, -8, 4, -8, 56, 8, 4, 8, 5});
        expect_table(reference_risk(&rows, &square, w, true), 5, 1,
                     (double[]){-8, -64, -22, 29, 5});
        expect_table(reference_moments(&rows, weights), 2, PHI_MOMENTS,
                     sparse ? (double[]){2, 5, 4, 8, 1, 3, 6, 12}
                            : (double[]){2, 5, 4, 8, 2, 5, 4, 14});
    }
}

Test(reference, cached_scores)
{
    const double scores[] = {0.75, 3}, direction[] = {-1, 1}, labels[] = {1, 0};
    const phi_loss_shape hinge = phi_loss_shape_of(PHI_LOSS_HINGE, 0);
    phi_row_function function = {hinge, labels, 1, .weights = weights};
    expect_table(reference_dual_sums(&function, 2, scores, (double[]){0.5, -1}), 4, 1,
                 (double[]){28.5, 0.25, 1, 7});

    function.loss = phi_loss_augmented(hinge, 2);
    function.multipliers = (double[]){0.25, -1};
    expect_table(reference_row_map(&function, 2, scores, NULL), 2, MAPPED_COLUMNS,
                 (double[]){0.375, 0.75, 1, -1, -7, 0});
    expect_table(reference_row_map(&function, 2, scores, direction), 2, MAPPED_COLUMNS,
                 (double[]){0.875, 1.75, 1, -1, -7, 0});
    expect_table(reference_line_probe(&function, 2, scores, direction, (double[]){0.25}, 1), 3, 1,
                 (double[]){30.125, 8, 1});
}

Test(reference, the_slack_of_a_loss_at_its_own_dual_is_zero)
{
    const double score = 0.3;
    for (phi_loss loss = 0; phi_loss_properties(loss) & PHI_LOSS_IS_CONVEX; loss++) {
        const phi_row_function function = {.loss = phi_loss_shape_of(loss, 0.2)};
        const double dual = (double)reference_loss(&function, 0, exactly(score)).dual.value;
        const table sums = reference_dual_sums(&function, 1, &score, &dual);
        cr_assert(fabsl(at(sums, 1, 0)->value) <= DBL_EPSILON, "%s", phi_loss_name(loss));
    }
}

Test(reference, links)
{
    const phi_loss_shape logistic = phi_loss_shape_of(PHI_LOSS_LOGISTIC, 0);
    const table two = column((double[]){0, log(3)}, 2);
    expect_table(reference_probabilities(&logistic, two), 2, 1, (double[]){0.5, 0.75});
    expect_table(reference_probabilities(&logistic, transposed(two)), 1, 2, (double[]){0.4, 0.6});
    expect_table(reference_labels((double[]){10, 50}, two), 2, 1, (double[]){10, 50});
    expect_table(reference_labels((double[]){10, 50}, transposed(two)), 1, 1, (double[]){50});
}

/* The two rows differ by (2, 6), and their dot product is -8. */
Test(reference, kernels)
{
    const double wanted[] = {
        [PHI_KERNEL_RBF] = exp(-10),
        [PHI_KERNEL_LAPLACIAN] = exp(-2),
        [PHI_KERNEL_POLYNOMIAL] = -3.375,
        [PHI_KERNEL_LINEAR] = -8,
        [PHI_KERNEL_MATERN32] = (1 + sqrt(7.5)) * exp(-sqrt(7.5)),
        [PHI_KERNEL_MATERN52] = (1 + sqrt(12.5) + 12.5 / 3) * exp(-sqrt(12.5)),
    };
    const phi_rows left = phi_some_rows(small_rows(false), 0, 1),
                   right = phi_some_rows(small_rows(true), 1, 1);
    for (phi_kernel kind = PHI_KERNEL_RBF; kind <= PHI_KERNEL_MATERN52; kind++) {
        const phi_kernel_function kernel = {kind, 3, 0.25, 0.5};
        expect_table(reference_kernel(&kernel, &left, &right, 3), 1, 1, &wanted[kind]);
    }
}
