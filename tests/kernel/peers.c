/* Values from scikit-learn 1.9.1, printed to 12 digits. */
#include "reference.h"

#include <math.h>
#include <phirisk/io.h>

TestSuite(peers, .timeout = 120);

enum { NEW_ROWS = 4 };

/* KernelRidge on a file's first rows, standardised by their own means and deviations, and its
 * predictions for the rows that follow. */
typedef struct peer_fit {
    const char *file, *target;
    int64_t rows;
    phi_kernel kernel;
    double gamma, alpha;
    double predictions[NEW_ROWS];
} peer_fit;

static void assert_predicts_alike(const peer_fit *peer, phi_solver solver, int64_t memory_limit)
{
    phi_reader_options reading = PHI_READER_OPTIONS_INIT;
    reading.max_rows = peer->rows + NEW_ROWS;
    reading.targets = peer->target ? &peer->target : NULL;
    reading.target_count = peer->target != NULL;
    phi_reader *reader = NULL;
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    ASSERT_OK(phi_reader_open(test_data_path(peer->file), &reading, &reader));
    ASSERT_OK(phi_reader_next(reader, &batch));
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.kernel = peer->kernel;
    options.gamma = peer->gamma;
    options.penalty = peer->alpha;
    options.intercept = 0;
    options.standardize = 1;
    options.solver = solver;
    if (solver == PHI_SOLVER_CG) options.tolerance = 1e-18;
    phi_context *context = test_context(ON_CPU, memory_limit);
    phi_matrix x = *batch.x;
    x.rows = peer->rows;
    phi_model *model = test_fit(context, &x, batch.y->values, 1, NULL, &options);
    const double *got = test_predict(context, model, batch.x, PHI_OUTPUT_SCORES) + peer->rows;
    for (int i = 0; i < NEW_ROWS; i++) ASSERT_NEAR(got[i], peer->predictions[i], 1e-6);
    phi_model_free(model);
    phi_context_free(context);
    phi_reader_free(reader);
}

Test(peers, predictions_equal_kernel_ridge)
{
    const char *wine = "wine_quality/winequality-red.csv", *casp = "casp/CASP.csv.gz";
    /* clang-format off */
    const peer_fit fits[] = {
        {wine, NULL, 1595, PHI_KERNEL_RBF, 0.1, 1,
         {6.29387865426, 6.18178708058, 5.56993804923, 5.72027062384}},
        {wine, NULL, 1595, PHI_KERNEL_POLYNOMIAL, 0.1, 1,
         {5.92829549394, 6.06351435938, 5.36451287092, 5.91168168064}},
        {casp, "RMSD", 1500, PHI_KERNEL_RBF, 0.5, 0.1,
         {2.38236744119, 5.53969957546, 7.84859760913, 8.67303361366}},
        {casp, "RMSD", 1500, PHI_KERNEL_LAPLACIAN, 0.2, 0.1,
         {3.967168345, 5.46144656037, 11.1726529868, 9.75542497195}},
        {"kin40k/data.csv.gz", NULL, 1500, PHI_KERNEL_RBF, 0.25, 0.1,
         {-0.462939806185, -0.266161461738, 0.0813876956671, -1.5615888423}}};
    /* clang-format on */
    const int64_t too_little_for_float64 = 15000000;
    for (int i = 0; i < 5; i++) {
        assert_predicts_alike(&fits[i], PHI_SOLVER_AUTO, i % 2 ? 0 : too_little_for_float64);
        if (i % 2 == 0) assert_predicts_alike(&fits[i], PHI_SOLVER_CG, 0);
    }
}

/* GaussianProcessRegressor(kernel, alpha=0.1 / weights, optimizer=None) on the first 20 of these
 * rows: RBF([1, 2]), then Matern([2, 4]) with nu 1.5 and 2.5. */
TestOnDevices(peers, variance_and_likelihood_equal_a_gaussian_process)
{
    enum { ROWS = 20, NEW = 3 };
    const phi_kernel kernels[] = {PHI_KERNEL_RBF, PHI_KERNEL_MATERN32, PHI_KERNEL_MATERN52};
    const double means[][NEW] = {{0.122864531176, 1.89140123082, -0.855734257327},
                                 {0.117931938464, 1.85715507433, -0.89252982548},
                                 {0.112661615056, 1.83955566934, -0.913884165264}};
    const double variances[][NEW] = {{0.0357527693875, 0.0258623394613, 0.0536584635706},
                                     {0.0354513866571, 0.0261388663009, 0.0517625351397},
                                     {0.029292203529, 0.0216111880214, 0.0351617664329}};
    const double likelihoods[] = {-9.03091370923, -9.96774148946, -9.44972236027};
    const double length_scales[] = {1, 2};
    double x[ROWS + NEW][2], y[ROWS + NEW], weights[ROWS + NEW];
    for (int i = 0; i < ROWS + NEW; i++) {
        x[i][0] = sin(i);
        x[i][1] = 2 * cos(3 * i);
        y[i] = sin(2 * x[i][0]) + x[i][1] / 2 + cos(7 * i) / 10;
        weights[i] = 1 + i % 3;
    }
    const phi_matrix known = phi_dense_f64(x[0], ROWS, 2), fresh = phi_dense_f64(x[ROWS], NEW, 2);
    phi_context *context = test_context(device, 0);
    for (int variant = 0; variant < 6; variant++) {
        const int k = variant % 3;
        phi_fit_options options = PHI_FIT_OPTIONS_INIT;
        options.kernel = kernels[k];
        options.gamma = 0.5;
        options.penalty = 0.1;
        options.amplitude = 1;
        options.intercept = 0;
        options.length_scales = length_scales;
        options.length_scale_count = 2;
        options.solver = variant < 3 ? PHI_SOLVER_AUTO : PHI_SOLVER_EIGEN;
        phi_model *model = test_fit(context, &known, y, 1, weights, &options);
        ASSERT_NEAR(test_report(model, 0).log_likelihood, likelihoods[k], 1e-10);
        const double *mean = test_predict(context, model, &fresh, PHI_OUTPUT_SCORES);
        const double *variance =
            test_predict(variant < 3 ? context : NULL, model, &fresh, PHI_OUTPUT_VARIANCE);
        for (int i = 0; i < NEW; i++) {
            ASSERT_NEAR(mean[i], means[k][i], 1e-10);
            ASSERT_NEAR(variance[i], variances[k][i], 1e-11);
        }
        phi_model_free(model);
    }
    phi_context_free(context);
}
