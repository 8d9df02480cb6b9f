/* phi_context_check passes on a sound device, covers every operation, and finds each one's faults.
 */
#include "check/checks.h"
#include "support/fixtures.h"

TestSuite(checks, .timeout = 300);

static phi_check_result run_check(phi_context *context, int64_t number)
{
    phi_check_result result = PHI_CHECK_RESULT_INIT;
    ASSERT_OK(phi_context_check(context, number, &result));
    return result;
}

TestOnDevices(checks, all_pass)
{
    phi_context *context = test_context(device, 0);
    for (int64_t number = 0; phi_check_name(number); number++) {
        const phi_check_result result = run_check(context, number);
        cr_expect(result.outcome == PHI_CHECK_UNUSED ||
                      (result.outcome == PHI_CHECK_SAME && result.difference <= result.bound),
                  "%s differs by %g on %s, or failed: %s", phi_check_name(number),
                  result.difference, result.input, phi_last_error());
    }
    phi_context_free(context);
}

/* The number of the check of the operation at this offset in the table, or -1. */
static int64_t check_of(size_t slot)
{
    bool is_fit;
    const phi_check *check;
    for (int64_t number = 0; (check = phi_check_at(number, &is_fit)); number++)
        if (!is_fit && check->slot == slot) return number;
    return -1;
}

#define SLOT(operation) offsetof(phi_backend_ops, operation)

/* These compute nothing, and run as part of the others' checks. */
static bool is_bookkeeping(size_t slot)
{
    return slot == SLOT(enter) || slot == SLOT(leave) || slot == SLOT(close) ||
           slot == SLOT(drop_scratch) || slot == SLOT(allocate) || slot == SLOT(release) ||
           slot == SLOT(fence) || slot == SLOT(price) || slot == SLOT(index_bytes);
}

typedef phi_status any_operation(void);

static phi_status do_nothing(void)
{
    return PHI_OK;
}

static phi_status give_an_error(void)
{
    return phi_fail(PHI_ERROR_DEVICE, "planted");
}

/* The outcome of an operation's check with another function in its place. */
static phi_check_outcome outcome_with(phi_context *context, size_t slot, any_operation *planted)
{
    const phi_backend_ops *sound = context->backend.ops;
    phi_backend_ops faulty = *sound;
    memcpy((char *)&faulty + slot, (const void *)&planted, sizeof planted);
    context->backend.ops = &faulty;
    const phi_check_outcome outcome = run_check(context, check_of(slot)).outcome;
    context->backend.ops = sound;
    return outcome;
}

static bool has_operation(const phi_context *context, size_t slot)
{
    any_operation *operation;
    memcpy((void *)&operation, (const char *)context->backend.ops + slot, sizeof operation);
    return operation != NULL;
}

Test(checks, every_operation_has_one)
{
    for (size_t slot = 0; slot < sizeof(phi_backend_ops); slot += sizeof(any_operation *))
        cr_expect(is_bookkeeping(slot) || check_of(slot) >= 0,
                  "src/check/ has no check for member %zu of phi_backend_ops, counting from 0",
                  slot / sizeof(any_operation *));
}

/* Two operations have no result but their status. */
static void assert_fault_is_found(phi_context *context, size_t slot)
{
    const char *name = phi_check_name(check_of(slot));
    if (slot != SLOT(touch) && slot != SLOT(check_pointer))
        cr_expect_eq(outcome_with(context, slot, do_nothing), PHI_CHECK_DIFFERENT, "%s", name);
    cr_expect_eq(outcome_with(context, slot, give_an_error), PHI_CHECK_FAILED, "%s", name);
    cr_expect_str_eq(phi_last_error(), "planted", "%s", name);
}

Test(checks, an_operation_that_does_nothing_or_fails_is_found)
{
    phi_context *cpu = test_context(ON_CPU, 0);
    for (size_t slot = 0; slot < sizeof(phi_backend_ops); slot += sizeof(any_operation *))
        if (check_of(slot) >= 0 && has_operation(cpu, slot)) assert_fault_is_found(cpu, slot);
    phi_context_free(cpu);
}

Test(checks, so_is_one_that_only_a_gpu_has_emulator)
{
    phi_context *emulator = test_context(ON_EMULATOR, 0), *cpu = test_context(ON_CPU, 0);
    for (size_t slot = 0; slot < sizeof(phi_backend_ops); slot += sizeof(any_operation *))
        if (check_of(slot) >= 0 && !has_operation(cpu, slot)) assert_fault_is_found(emulator, slot);
    phi_context_free(cpu);
    phi_context_free(emulator);
}

static const phi_backend_ops *sound_operations;

/* As a fixed-point emulation of float64 would, which only an exact product shows. */
static phi_status gemm_in_fixed_point(phi_backend *backend, phi_array out, double alpha,
                                      phi_array a, phi_array b, double beta)
{
    PHI_TRY(sound_operations->gemm(backend, out, alpha, a, b, beta));
    double *cells = out.values;
    for (int64_t i = 0; out.type == PHI_F64 && i < out.rows * out.columns; i++)
        cells[i] = ldexp(round(ldexp(cells[i], 79)), -79);
    return PHI_OK;
}

Test(checks, emulated_arithmetic_is_found)
{
    phi_context *cpu = test_context(ON_CPU, 0);
    sound_operations = cpu->backend.ops;
    phi_backend_ops faulty = *sound_operations;
    faulty.gemm = gemm_in_fixed_point;
    cpu->backend.ops = &faulty;
    const phi_check_result result = run_check(cpu, check_of(SLOT(gemm)));
    cr_assert_eq(result.outcome, PHI_CHECK_DIFFERENT);
    cr_assert_str_eq(result.input, "an exact float64 product");
    phi_context_free(cpu);
}

Test(checks, bad_arguments_are_refused)
{
    phi_context *cpu = test_context(ON_CPU, 0);
    phi_check_result result = PHI_CHECK_RESULT_INIT;
    ASSERT_REFUSED(phi_context_check(cpu, -1, &result), PHI_ERROR_ARGUMENT, "no check -1");
    ASSERT_REFUSED(phi_context_check(NULL, 0, &result), PHI_ERROR_ARGUMENT, "context");
    ASSERT_REFUSED(phi_context_check(cpu, 0, NULL), PHI_ERROR_ARGUMENT, "result");
    phi_context_free(cpu);
}
