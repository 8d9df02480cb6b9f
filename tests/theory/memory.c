/* Each place that allocates fails in turn: a status, a message, and nothing left behind. */
#include "support/allocations.h"
#include "theory/losses.h"

typedef phi_status task(phi_context *context);

static phi_status run_task(task *work)
{
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.device = PHI_DEVICE_CPU;
    options.threads = 1;
    options.memory_limit = 1 << 26;
    phi_context *context = NULL;
    phi_status status = phi_context_create(&options, &context);
    if (status == PHI_OK) status = work(context);
    phi_context_free(context);
    return status;
}

static void fail_each_site(task *work)
{
    static allocation_sites met;
    allocations_watch(0, &met);
    const phi_status clean = run_task(work);
    cr_assert(allocations_stop().live == 0 && clean == PHI_OK, "%s", phi_last_error());
    for (int i = 0; i < met.count; i++) {
        allocations_watch(met.sites[i].first, NULL);
        const phi_status status = run_task(work);
        const int64_t live = allocations_stop().live;
        if (status != PHI_ERROR_MEMORY || live != 0)
            cr_assert_fail("allocation %ld gave %s (%s), and left %ld blocks", met.sites[i].first,
                           phi_status_name(status), phi_last_error(), live);
    }
}

static double hinge(double margin, void *state)
{
    (void)state;
    return fmax(1 - margin, 0);
}

static phi_status calibrate(phi_context *context)
{
    (void)context;
    phi_custom_loss custom = PHI_CUSTOM_LOSS_INIT;
    custom.value = hinge;
    phi_calibration *calibration = NULL;
    const phi_status status = phi_calibration_create_custom(&custom, &calibration);
    phi_calibration_free(calibration);
    return status;
}

static const double values[] = {1, 4, 2, 8, 5, 7, 3, 1, 9, 2, 6, 5, 2, 2, 7, 4};
static const double labels[] = {0, 1, 1, 0, 1, 0, 0, 1};

static phi_status simulate_ridge(phi_context *context)
{
    const phi_matrix x = phi_dense_f64(values, 8, 2), truth = phi_dense_f64(values, 1, 2);
    phi_ridge_risk *risk = NULL;
    double mean, error;
    phi_status status = phi_ridge_risk_create(context, &x, &truth, NULL, &risk);
    if (status == PHI_OK) status = phi_ridge_risk_simulate(risk, values, 1, 2, 0, &mean, &error);
    phi_ridge_risk_free(risk);
    return status;
}

static phi_status race_briefly(phi_context *context, phi_data *data)
{
    const phi_loss loss = PHI_LOSS_SQUARE_MARGIN;
    phi_race_options options = PHI_RACE_OPTIONS_INIT;
    options.losses = &loss;
    options.loss_count = options.passes = options.mu = 1;
    options.data = PHI_RACE_GAUSSIAN;
    options.rows = options.evaluation_rows = 12;
    options.columns = options.batch = 4;
    options.sweep_bytes = data ? 0 : 256;
    phi_race *race = NULL;
    const phi_status status = data ? phi_race_on(data, NULL, &options, &race)
                                   : phi_race_generated(context, &options, &race);
    phi_race_free(race);
    return status;
}

static phi_status race_on_generated_rows(phi_context *context)
{
    return race_briefly(context, NULL);
}

static phi_status race_on_given_rows(phi_context *context)
{
    const phi_matrix x = phi_dense_f64(values, 8, 2), y = phi_dense_f64(labels, 8, 1);
    phi_data *data = NULL;
    phi_status status = phi_data_create(context, &x, &y, NULL, &data);
    if (status == PHI_OK) status = race_briefly(context, data);
    phi_data_free(data);
    return status;
}

Test(memory, calibration)
{
    fail_each_site(calibrate);
}

Test(memory, ridge_risk)
{
    fail_each_site(simulate_ridge);
}

Test(memory, a_race_on_generated_rows)
{
    fail_each_site(race_on_generated_rows);
}

Test(memory, a_race_on_given_rows)
{
    fail_each_site(race_on_given_rows);
}
