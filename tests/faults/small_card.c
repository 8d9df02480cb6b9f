/* Rows that are larger than the whole card cross to it in every pass. */
#include "faults/faults.h"

TestSuite(small_card, .timeout = FAULTS_TIMEOUT);

enum { CARD_BYTES = 3 * MEBIBYTE / 8, ROWS = 800, COLUMNS = 64 };

_Static_assert(sizeof(double) * ROWS * COLUMNS > CARD_BYTES, "the rows must not fit");

static void set_card(int64_t bytes, phi_emulator_order order)
{
    phi_emulator_settings settings = card_settings();
    settings.memory_bytes = bytes;
    settings.order = order;
    CARD(phi_emulator_set_settings)(&settings);
    CARD(phi_emulator_reset)();
}

static job *large_job(job_kind *kind)
{
    kind->columns = COLUMNS;
    job *work = job_prepare(kind, (job_shard){0, ROWS, ROWS});
    work->options.penalty = 100;
    work->context_options = card_options();
    return work;
}

static void check_streaming(job_kind kind)
{
    const job *work = large_job(&kind);
    const job_result resident = run_clean(work);
    cr_assert_gt(card_counters().peak_bytes, CARD_BYTES);
    set_card(CARD_BYTES, PHI_EMULATOR_SHUFFLED);
    const job_result streamed = run_clean(work);
    const char *difference = job_difference(work, &streamed, &resident);
    cr_assert_null(difference, "%s differs", difference);
    assert_card_is_empty();
}

#define STREAMS(name, ...)                                                                         \
    Test(small_card, name)                                                                         \
    {                                                                                              \
        check_streaming((job_kind){#name, __VA_ARGS__});                                           \
    }

STREAMS(risk, .loss = PHI_LOSS_HINGE, .task = JOB_RISK, .flags = JOB_WEIGHTED)
STREAMS(ridge, .flags = JOB_STANDARDIZE | JOB_SEVERAL)
STREAMS(ridge_qr, .solver = PHI_SOLVER_QR, .layout = PHI_COLUMN_MAJOR)
STREAMS(ridge_cg, .solver = PHI_SOLVER_CG, .layout = PHI_CSR)
STREAMS(ridge_loo, .flags = JOB_CHOOSE_MU)
STREAMS(newton, .loss = PHI_LOSS_LOGISTIC, .solver = PHI_SOLVER_NEWTON, .flags = JOB_CLASS_WEIGHTS)
STREAMS(newton_cg, .loss = PHI_LOSS_SQUARED_HINGE, .solver = PHI_SOLVER_NEWTON_CG)
STREAMS(lbfgs, .loss = PHI_LOSS_HUBER, .solver = PHI_SOLVER_LBFGS, .flags = JOB_WEIGHTED)
STREAMS(hinge, .loss = PHI_LOSS_HINGE)

static bool goes_wrong_without(const job *work, const job_result *right, int site)
{
    for (phi_emulator_order order = PHI_EMULATOR_FORWARD; order <= PHI_EMULATOR_SHUFFLED; order++) {
        set_card(CARD_BYTES, order);
        CARD(phi_emulator_drop_waits)(site);
        const job_result result = job_run(work);
        if (job_difference(work, &result, right)) return true;
    }
    return false;
}

/* The comparison above would show it if the staging of rows lacked any one of its waits. */
Test(small_card, a_fit_goes_wrong_without_any_one_wait)
{
    job_kind kind = {"ridge", .loss = PHI_LOSS_SQUARE};
    const job *work = large_job(&kind);
    set_card(CARD_BYTES, PHI_EMULATOR_SHUFFLED);
    const job_result right = run_clean(work);
    int waits = 0;
    phi_emulator_site site;
    for (int number = 0; CARD(phi_emulator_get_site)(number, &site); number++) {
        if (!is_a_wait(&site)) continue;
        waits++;
        cr_assert(goes_wrong_without(work, &right, number), "%s at site %d", site.function, number);
    }
    cr_assert_geq(waits, 3);
}
