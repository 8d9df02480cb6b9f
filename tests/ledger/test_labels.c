/* Finding the classes of labels that lie on a GPU. */
#include "book.h"
#include "core/data.h"

TestSuite(labels, .timeout = LEDGER_TIMEOUT);

enum { ROWS = 1000000 };

Test(labels, only_those_beside_a_new_class_come_back_to_the_host)
{
    double *labels = test_allocate(ROWS, sizeof *labels);
    for (int64_t i = 0; i < ROWS; i++) labels[i] = (double)(i % 2);
    labels[ROWS - 3] = 7;
    const phi_matrix x = phi_dense_f64(test_normals(ROWS, 1), ROWS, 1);
    phi_context *context = ledger_context("h100", 0);
    phi_data *data = test_data(context, &x, labels, 1, NULL);
    cr_assert_eq(data->labels.class_count, 3);
    ASSERT_NEAR(data->labels.classes[2], 7, 0);
    phi_data_free(data);
    const double uploaded = 2.0 * ROWS * sizeof(double);
    cr_assert(ledger_figure(ledger_finish(context), NULL, "bytes_copied") <= 1.1 * uploaded);
}
