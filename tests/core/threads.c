/* The library among the caller's threads. */
#include "core/samples.h"

#include <omp.h>
#include <pthread.h>

TestSuite(threads, .timeout = 240);

enum { THREADS = 8, ROWS = 400, COLUMNS = 24, PREDICTIONS = 20 };
_Static_assert(THREADS == (int)FIT_KINDS, "each thread makes one kind of fit");

typedef struct job {
    const sample *rows;
    const phi_model *shared; /* to predict from; or NULL, to fit */
    int kind;
    phi_status status;
    double objective, scores[ROWS];
} job;

static phi_status score(job *work, phi_context *context, const phi_model *model)
{
    const phi_buffer out = phi_buffer_f64(work->scores, ROWS, 1);
    return phi_predict(context, model, &work->rows->x, PHI_OUTPUT_SCORES, &out);
}

static phi_status fit_in_own_context(job *work)
{
    phi_context_options where = PHI_CONTEXT_OPTIONS_INIT;
    where.device = PHI_DEVICE_CPU;
    where.threads = 2;
    phi_fit_options options = fit_of_kind(work->kind);
    options.tolerance = 1e-11;
    const phi_matrix y = phi_dense_f64(work->rows->labels, ROWS, 1);
    phi_context *context = NULL;
    phi_data *data = NULL;
    phi_model *model = NULL;
    phi_report report = PHI_REPORT_INIT;
    phi_status status = phi_context_create(&where, &context);
    if (status == PHI_OK) status = phi_data_create(context, &work->rows->x, &y, NULL, &data);
    if (status == PHI_OK) status = phi_fit(data, &options, &model);
    if (status == PHI_OK) status = phi_model_report(model, 0, &report);
    if (status == PHI_OK) status = score(work, context, model);
    work->objective = report.objective;
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
    return status;
}

static void *run(void *argument)
{
    job *work = argument;
    if (!work->shared) work->status = fit_in_own_context(work);
    for (int i = 0; work->shared && work->status == PHI_OK && i < PREDICTIONS; i++)
        work->status = score(work, NULL, work->shared);
    return NULL;
}

static job *new_jobs(const sample *rows, const phi_model *shared)
{
    job *jobs = test_allocate(THREADS, sizeof *jobs);
    for (int i = 0; i < THREADS; i++) jobs[i] = (job){.rows = rows, .shared = shared, .kind = i};
    return jobs;
}

static void run_in_threads(job *jobs)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, run, &jobs[i]), 0);
    for (int i = 0; i < THREADS; i++) cr_assert_eq(pthread_join(threads[i], NULL), 0);
}

static void assert_same_as_alone(const job *jobs)
{
    job *alone = new_jobs(jobs->rows, jobs->shared);
    for (int i = 0; i < THREADS; i++) {
        run(&alone[i]);
        ASSERT_OK(alone[i].status);
        ASSERT_OK(jobs[i].status);
        ASSERT_NEAR(jobs[i].objective, alone[i].objective, 1e-11 * alone[i].objective);
        /* Predictions converge like the square root of the gap. */
        assert_all_near(jobs[i].scores, alone[i].scores, ROWS, jobs->shared ? 0 : 1e-4);
    }
}

Test(threads, eight_fit_with_a_context_each)
{
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    job *jobs = new_jobs(&rows, NULL);
    run_in_threads(jobs);
    assert_same_as_alone(jobs);
}

Test(threads, eight_predict_from_one_model)
{
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    phi_context *context = test_context(ON_CPU, 0);
    for (int kind = 2; kind < FIT_KINDS; kind += 2) {
        const phi_fit_options options = fit_of_kind(kind);
        phi_model *model = test_fit(context, &rows.x, rows.labels, 1, NULL, &options);
        job *jobs = new_jobs(&rows, model);
        run_in_threads(jobs);
        assert_same_as_alone(jobs);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(threads, calls_work_inside_the_callers_openmp_region)
{
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    for (int levels = 1; levels <= 2; levels++) {
        job *jobs = new_jobs(&rows, NULL);
        omp_set_max_active_levels(levels);
#pragma omp parallel for num_threads(3)
        for (int i = 0; i < THREADS; i++) run(&jobs[i]);
        assert_same_as_alone(jobs);
    }
}

Test(threads, the_callers_thread_count_is_left_alone)
{
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    job *jobs = new_jobs(&rows, NULL);
    omp_set_num_threads(5);
    for (int i = 0; i < THREADS; i++) {
        run(&jobs[i]);
        ASSERT_OK(jobs[i].status);
        cr_assert_eq(omp_get_max_threads(), 5);
    }
}

static void *fail_elsewhere(void *status)
{
    *(phi_status *)status = phi_context_create(NULL, NULL);
    return NULL;
}

Test(threads, each_has_its_own_last_error)
{
    ASSERT_REFUSED(phi_model_describe(NULL, NULL), PHI_ERROR_ARGUMENT, "model");
    pthread_t thread;
    phi_status status = PHI_OK;
    cr_assert_eq(pthread_create(&thread, NULL, fail_elsewhere, &status), 0);
    cr_assert_eq(pthread_join(thread, NULL), 0);
    cr_assert_eq(status, PHI_ERROR_ARGUMENT);
    cr_assert_not_null(strstr(phi_last_error(), "model"));
}
