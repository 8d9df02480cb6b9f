/* Prices of copies, of operations on cached scores, and of dense algebra. */
#include "book.h"
#include "priced.h"

#include <math.h>

TestSuite(prices, .timeout = LEDGER_TIMEOUT);

enum { MEBIBYTE = 1 << 20 };

Test(prices, of_copies)
{
    phi_context *context = test_context(ON_EMULATOR, 8 * MEBIBYTE);
    for (int64_t rows = 10; rows <= 100000; rows *= 100) {
        assert_priced(context, phi_algebra(PHI_OP_UPLOAD, PHI_F64, rows, 1, 0));
        assert_priced(context, phi_algebra(PHI_OP_DOWNLOAD, PHI_F32, rows, 1, 0));
    }
    phi_context_free(context);
}

Test(prices, of_operations_on_cached_scores)
{
    phi_context *context = test_context(ON_EMULATOR, 0);
    for (phi_operation operation = PHI_OP_ROW_MAP; operation <= PHI_OP_SELECT; operation++) {
        phi_work work = phi_algebra(operation, PHI_F64, 5000, 1, 3);
        const double piecewise = assert_priced(context, work).f64_flops;
        work.loss = PHI_FORM_LOGISTIC;
        cr_assert(assert_priced(context, work).f64_flops > piecewise || operation == PHI_OP_SELECT);
        work.loss = PHI_FORM_SOFTMAX;
        assert_priced(context, work);
    }
    phi_context_free(context);
}

Test(prices, of_dense_algebra)
{
    phi_context *context = test_context(ON_EMULATOR, 0);
    for (phi_type type = PHI_F64; type <= PHI_F32; type++) {
        assert_priced(context, phi_algebra(PHI_OP_ELEMENTWISE, type, 700, 9, 0));
        assert_priced(context, phi_algebra(PHI_OP_DOTS, type, 7000, 3, 0));
        assert_priced(context, phi_algebra(PHI_OP_GEMM, type, 70, 30, 11));
        assert_priced(context, phi_algebra(PHI_OP_SYRK, type, 70, 30, 0));
        assert_priced(context, phi_algebra(PHI_OP_SYMM, type, 70, 70, 11));
        assert_priced(context, phi_algebra(PHI_OP_CHOLESKY, type, 70, 70, 0));
        assert_priced(context, phi_algebra(PHI_OP_SOLVE_TRIANGULAR, type, 70, 70, 11));
        assert_priced(context, phi_algebra(PHI_OP_SOLVE_EACH, type, 70, 70, 3));
        phi_work each = phi_algebra(PHI_OP_CHOLESKY_EACH, type, 40, 40, 3);
        each.others = each.vectors * each.x.rows; /* the width of the array that holds them */
        cr_assert_eq(assert_priced(context, each).launches, 1);
    }
    assert_priced(context, phi_algebra(PHI_OP_QR, PHI_F64, 90, 20, 0));
    assert_priced(context, phi_algebra(PHI_OP_EIGEN, PHI_F64, 50, 50, 0));
    phi_work svd = phi_algebra(PHI_OP_SVD, PHI_F64, 90, 20, 20);
    svd.others = 20; /* the width of the array that takes u */
    assert_priced(context, svd);
    phi_context_free(context);
}

Test(prices, eigenvectors_take_four_more_matrices_or_go_to_the_host)
{
    enum { ORDER = 600 };
    const double matrix_bytes = ORDER * ORDER * sizeof(double);
    phi_work work = phi_algebra(PHI_OP_EIGEN, PHI_F64, ORDER, ORDER, 0);
    phi_context *context = test_context(ON_EMULATOR, 40 * MEBIBYTE);
    const phi_price on_device = assert_priced(context, work);
    cr_assert(on_device.workspace >= 4 * matrix_bytes - 8 * MEBIBYTE);
    cr_assert(on_device.bytes_copied < 100);
    work.held = 35 * MEBIBYTE;
    const phi_price on_host = phi_price_of(context, work);
    cr_assert(on_host.workspace == 0 && on_host.bytes_copied >= 2 * matrix_bytes);
    phi_context_free(context);
}

Test(prices, the_cpu_finds_eigenvectors_in_one_more_matrix_where_two_do_not_fit)
{
    enum { ORDER = 200, CELLS = ORDER * ORDER, MATRIX_BYTES = CELLS * sizeof(double) };
    phi_context *context = test_context(ON_CPU, 2 * (int64_t)MATRIX_BYTES);
    const phi_work work = phi_algebra(PHI_OP_EIGEN, PHI_F64, ORDER, ORDER, 0);
    /* The second differences, whose eigenvectors are sines. */
    double *a = test_allocate(CELLS, sizeof *a), values[ORDER];
    for (int i = 0; i < ORDER; i++) a[i * ORDER + i] = 2;
    for (int i = 1; i < ORDER; i++) a[i * ORDER + i - ORDER] = -1;
    phi_backend *backend = &context->backend;
    ASSERT_OK(backend->ops->eigen(backend, phi_host_array(a, ORDER, ORDER),
                                  phi_host_array(values, ORDER, 1)));
    const int64_t scratch = backend->memory_used;
    ASSERT_NEAR((double)(backend->memory_peak - scratch), phi_price_of(context, work).workspace, 0);
    for (int j = 0; j < ORDER; j++) {
        const double angle = (j + 1) * M_PI / (ORDER + 1);
        ASSERT_NEAR(values[j], 2 - 2 * cos(angle), 1e-13);
        ASSERT_NEAR(fabs(a[j * ORDER + 7]), fabs(sin(8 * angle)) * sqrt(2.0 / (ORDER + 1)), 1e-11);
    }
    phi_context_free(context);
}

Test(prices, eigenvectors_past_the_sizes_of_syevd_have_a_price)
{
    phi_context *context = test_context(ON_CPU, INT64_C(1) << 40);
    const phi_price price =
        phi_price_of(context, phi_algebra(PHI_OP_EIGEN, PHI_F64, 40000, 40000, 0));
    cr_assert(isfinite(price.seconds) && price.workspace <= 1.01 * 8 * 40000 * 40000);
    phi_context_free(context);
}

Test(prices, of_products_with_many_vectors)
{
    phi_context *context = test_context(ON_EMULATOR, 2 * MEBIBYTE);
    for (phi_operation operation = PHI_OP_SCORES; operation <= PHI_OP_ADJOINT; operation++) {
        phi_work work = phi_algebra(operation, PHI_F64, 900, 50, 40);
        const double wide = assert_priced(context, work).f64_flops;
        work.arithmetic = PHI_F32;
        const phi_price narrow = assert_priced(context, work);
        cr_assert(narrow.f32_flops >= 2 * 900 * 50 * 40 && narrow.f64_flops <= wide / 4);
    }
    phi_context_free(context);
}

Test(prices, of_the_risk_of_many_classes)
{
    phi_context *context = test_context(ON_EMULATOR, 2 * MEBIBYTE);
    for (phi_type type = PHI_F64; type <= PHI_F32; type++) {
        phi_work work = phi_algebra(PHI_OP_RISK, type, 900, 50, 12);
        work.loss = type == PHI_F32 ? PHI_FORM_SOFTMAX : PHI_FORM_LOGISTIC;
        assert_priced(context, work);
    }
    phi_context_free(context);
}

/* On 100,000 x 512 float32 rows with 1,000 classes. */
Test(prices, the_softmax_costs_at_most_twice_its_products_in_a_few_launches)
{
    phi_context *h100 = ledger_context("h100", 0);
    phi_work work = phi_algebra(PHI_OP_RISK, PHI_F32, 100000, 512, 1000);
    work.x.layout = PHI_ROW_MAJOR;
    work.loss = PHI_FORM_SOFTMAX;
    for (work.arithmetic = PHI_F64; work.arithmetic <= PHI_F32; work.arithmetic++) {
        const phi_price price = phi_price_of(h100, work);
        const double products = 4.0 * 100000 * 512 * 1000 / 67e12;
        cr_assert(price.seconds <= 2 * products && price.launches <= 40 && price.waits == 0 &&
                      price.workspace == 0,
                  "%g times, in %g launches", price.seconds / products, price.launches);
    }
    phi_context_free(h100);
}

Test(prices, what_cannot_run_costs_infinitely_much)
{
    const phi_work sweep = phi_algebra(PHI_OP_DUAL_SWEEP, PHI_F64, 100, 10, 1);
    const phi_work eigen = phi_algebra(PHI_OP_EIGEN, PHI_F64, 3000000, 3000000, 0);
    phi_context *gpu = ledger_context("h100", 0), *cpu = test_context(ON_CPU, 0);
    cr_assert(isinf(phi_price_of(gpu, sweep).seconds) &&
              isfinite(phi_price_of(cpu, sweep).seconds));
    cr_assert(isinf(phi_price_of(gpu, eigen).workspace));
    cr_assert(phi_price_of(cpu, eigen).workspace >= 8 * 9e12);
    phi_context_free(gpu);
    phi_context_free(cpu);
}

Test(prices, the_h100_doubles_its_float64_rate_inside_cublas)
{
    const phi_work work = phi_algebra(PHI_OP_GEMM, PHI_F64, 10000, 10000, 10000);
    phi_context *h100 = ledger_context("h100", 0), *rtx4090 = ledger_context("rtx4090", 0);
    ASSERT_NEAR(phi_price_of(h100, work).seconds, 2e12 / 67e12 + 4e-6, 1e-12);
    ASSERT_NEAR(phi_price_of(rtx4090, work).seconds, 2e12 / 1.3e12 + 4e-6, 1e-12);
    phi_context_free(h100);
    phi_context_free(rtx4090);
}
