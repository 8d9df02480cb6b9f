/* Under any memory limit, a fit is either refused before its first step or finished. */
#include "faults/faults.h"

TestSuite(budget, .timeout = FAULTS_TIMEOUT);

static int32_t count_steps(const phi_progress *progress, void *steps)
{
    *(int *)steps += !(progress->expected_seconds > 0);
    return 0;
}

static test_stream normal_rows(int64_t rows, int64_t columns)
{
    return (test_stream){
        test_normals(rows * columns, 1), test_normals(rows, 2), NULL, rows, columns, 1, 64, 0};
}

static bool is_fitted(int64_t limit, test_stream rows, phi_fit_options options)
{
    int steps = 0;
    options.progress = count_steps;
    options.progress_state = &steps;
    options.max_passes = 3;
    phi_context *context = test_context(ON_CPU, limit);
    phi_data *data = NULL;
    phi_model *model = NULL;
    ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &rows, NULL, &data));
    const phi_status status = phi_fit(data, &options, &model);
    const bool fitted = model != NULL;
    cr_assert(fitted || (status == PHI_ERROR_MEMORY && steps == 0), "%ld: %s", limit,
              phi_last_error());
    cr_assert(!fitted || steps > 0);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
    return fitted;
}

static void raise_until_fitted(test_stream rows, phi_fit_options options)
{
    int64_t limit = 64 << 10;
    cr_assert_not(is_fitted(limit, rows, options));
    while (!is_fitted(limit, rows, options)) limit += limit / 32;
}

Test(budget, the_first_fold_answers_for_every_later_fit)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.folds = 3;
    raise_until_fitted(normal_rows(4000, 5), options);
    options.kernel = PHI_KERNEL_RBF;
    raise_until_fitted(normal_rows(300, 40), options);
    options.landmarks = 80;
    raise_until_fitted(normal_rows(1000, 5), options);
}

Test(budget, links_and_longer_paths_are_answered_for_too)
{
    test_stream rows = normal_rows(1500, 3);
    double *labels = test_allocate(rows.rows, sizeof *labels);
    for (int64_t i = 0; i < rows.rows; i++) labels[i] = (rows.x[3 * i] > 0) + (rows.y[i] > 1);
    rows.y = labels;
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = PHI_LOSS_SQUARE_MARGIN;
    options.folds = 2;
    options.probabilities = 1;
    raise_until_fitted(rows, options);
    options.penalty_kind = PHI_PENALTY_AUTO;
    raise_until_fitted(rows, options);
}

Test(budget, a_context_repeats_a_fit_that_only_just_fits)
{
    enum { ROWS = 300, COLUMNS = 40, CELLS = ROWS * COLUMNS };
    const phi_matrix x = phi_dense_f64(test_normals(CELLS, 1), ROWS, COLUMNS);
    const double *y = test_normals(ROWS, 2);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.kernel = PHI_KERNEL_RBF;
    options.loss = PHI_LOSS_ABSOLUTE;
    bool fitted = false;
    for (int64_t limit = 64 << 10; !fitted; limit += limit / 64) {
        phi_context *context = test_context(ON_CPU, limit);
        phi_data *data = test_data(context, &x, y, 1, NULL);
        phi_model *model = NULL;
        fitted = phi_fit(data, &options, &model) != PHI_ERROR_MEMORY;
        phi_model_free(model);
        ASSERT_STATUS(phi_fit(data, &options, &model), fitted ? PHI_OK : PHI_ERROR_MEMORY);
        phi_model_free(model);
        phi_data_free(data);
        phi_context_free(context);
    }
}

Test(budget, wide_ridge_takes_a_method_that_fits)
{

    const test_stream rows = normal_rows(60, 400);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    for (int64_t limit = 110 << 10; limit < 400 << 10; limit += limit / 4)
        cr_assert(is_fitted(limit, rows, options), "%s", phi_last_error());
}

/* Only the first method shows that these rows need a second, which takes far more memory. */
Test(budget, ill_conditioned_ridge_takes_a_method_that_fits)
{
    const int64_t shapes[][2] = {{40, 100}, {200, 60}};
    for (int shape = 0; shape < 2; shape++) {
        test_stream rows = normal_rows(shapes[shape][0], shapes[shape][1]);
        double *x = test_normals(rows.rows * rows.columns, 1);
        for (int64_t i = 0; i < rows.rows * rows.columns; i += rows.columns) {
            x[i] *= 1e8;
            x[i + 1] += x[i];
        }
        rows.x = x;
        for (int64_t limit = 64 << 10; limit < 1 << 20; limit += limit / 2)
            cr_assert(is_fitted(limit, rows, PHI_FIT_OPTIONS_INIT), "%s", phi_last_error());
    }
}

Test(budget, the_vectors_of_cross_validation_count)
{
    enum { ROWS = 20000, BYTES_FOR_A_ROW = 44 };
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.folds = 2;
    const test_stream rows = normal_rows(ROWS, 2);
    cr_assert_not(is_fitted((int64_t)ROWS * (BYTES_FOR_A_ROW - 1), rows, options));
    cr_assert_not_null(strstr(phi_last_error(), "try leave-one-out"), "%s", phi_last_error());
    cr_assert(is_fitted((int64_t)ROWS * BYTES_FOR_A_ROW * 5 / 4, rows, options));
}
