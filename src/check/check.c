/* Running a check on the CPU and then on the device. */
#include "check/checks.h"
#include "host/baseline.h"

const phi_check *phi_check_at(int64_t number, bool *is_fit)
{
    static const phi_check *const lists[] = {phi_array_checks,  phi_row_checks,  phi_score_checks,
                                             phi_kernel_checks, phi_dual_checks, phi_algebra_checks,
                                             phi_fit_checks};
    for (size_t i = 0; i < sizeof lists / sizeof(void *); i++) {
        *is_fit = lists[i] == phi_fit_checks;
        for (const phi_check *check = lists[i]; check->name; check++)
            if (number-- == 0) return check;
    }
    return NULL;
}

const char *phi_check_name(int64_t number)
{
    bool is_fit;
    const phi_check *check = phi_check_at(number, &is_fit);
    return check ? check->name : NULL;
}

static bool has_operation(const phi_backend *backend, size_t slot)
{
    void (*operation)(void);
    memcpy((void *)&operation, (const char *)backend->ops + slot, sizeof operation);
    return operation != NULL;
}

/* A fit makes public calls, which enter the context themselves. */
static phi_status run_trial(const phi_check *check, bool is_fit, phi_trial trial)
{
    trial.input = "";
    if (is_fit) {
        check->run(&trial);
        return trial.status;
    }
    PHI_TRY(phi_enter(trial.context));
    check->run(&trial);
    return phi_leave(trial.context, trial.status);
}

static phi_status run_on_cpu(const phi_check *check, bool is_fit, phi_trial trial)
{
    phi_context cpu;
    PHI_TRY(phi_context_open_local(&cpu));
    phi_host_use_baseline(&cpu.backend);
    trial.context = &cpu;
    const phi_status status = run_trial(check, is_fit, trial);
    phi_context_close(&cpu);
    return status;
}

static phi_status run_both(phi_context *context, const phi_check *check, phi_arena *arena,
                           phi_check_result *result)
{
    phi_reference *reference = NULL;
    phi_trial trial = {.random = phi_random_of(0, 0), .arena = arena, .next_reference = &reference};
    PHI_TRY(run_on_cpu(check, result->is_fit, trial));
    trial.context = context;
    trial.result = result;
    const double start = phi_seconds();
    if (run_trial(check, result->is_fit, trial) != PHI_OK) result->outcome = PHI_CHECK_FAILED;
    result->seconds = phi_seconds() - start;
    return PHI_OK;
}

phi_status phi_context_check(phi_context *context, int64_t number, phi_check_result *result)
{
    PHI_REQUIRE(context);
    PHI_REQUIRE(result);
    bool is_fit;
    const phi_check *check = phi_check_at(number, &is_fit);
    if (!check) return phi_fail(PHI_ERROR_ARGUMENT, "there is no check %lld", (long long)number);
    if (context->group.ranks > 1)
        return phi_fail(PHI_ERROR_UNSUPPORTED, "a check takes a context of one rank");

    phi_check_result ours = {
        .size = sizeof ours, .is_fit = is_fit, .difference = NAN, .bound = NAN};
    if (is_fit || has_operation(&context->backend, check->slot)) {
        phi_arena arena = {0};
        const phi_status status = run_both(context, check, &arena, &ours);
        phi_arena_rewind(&arena, NULL);
        PHI_TRY(status);
    } else {
        ours.outcome = PHI_CHECK_UNUSED;
    }
    if (!ours.input) ours.input = "";
    return phi_write_struct(result, &ours, "result");
}
