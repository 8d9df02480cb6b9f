/* A transport that is wrong, or that breaks. Its other rank has no rows and never speaks. */
#include "support/allocations.h"
#include "support/jobs.h"

#include <phirisk/transport.h>

static struct {
    int64_t exchanges, failing, closings;
} line;

// NOLINTNEXTLINE(readability-non-const-parameter): the transport sets the signature
static int reduce(void *state, double *values, int64_t count, phi_reduction reduction)
{
    (void)state, (void)values, (void)count, (void)reduction;
    return ++line.exchanges == line.failing;
}

static int broadcast(void *state, void *bytes, int64_t count, int32_t root)
{
    (void)state, (void)bytes, (void)count, (void)root;
    return ++line.exchanges == line.failing;
}

static void hang_up(void *state)
{
    (void)state;
    line.closings++;
}

static phi_transport first_of_two(void)
{
    phi_transport transport = PHI_TRANSPORT_INIT;
    transport.ranks = transport.local_ranks = 2;
    transport.reduce = reduce;
    transport.broadcast = broadcast;
    transport.close = hang_up;
    return transport;
}

static phi_status join(const phi_context_options *options, phi_context **context)
{
    const phi_transport transport = first_of_two();
    return phi_context_create_joined(options, &transport, context);
}

static job_result run_until(const job *work, int64_t failing)
{
    line.exchanges = line.closings = 0;
    line.failing = failing;
    allocations_watch(0, NULL);
    const job_result result = job_run(work);
    cr_assert(allocations_stop().live == 0 && !result.left_objects &&
                  line.closings == result.opened,
              "%s, exchange %ld", work->kind->name, failing);
    return result;
}

/* Nothing more is sent after the break, since no other rank would be there to meet it. */
Test(transport, a_break_at_any_exchange_ends_the_call)
{
    static const char *const names[] = {"risk", "ridge-loo", "hinge", "nystrom-pivoted"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        job *work = job_prepare(job_kind_named(names[i]), (job_shard){0, 16, 16});
        work->open = join;
        work->options.tolerance = 1e-2;
        cr_assert_eq(run_until(work, 0).failure, PHI_OK);
        for (int64_t failing = line.exchanges; failing > 0; failing--) {
            const job_result result = run_until(work, failing);
            cr_assert(result.status == PHI_ERROR_NETWORK && line.exchanges == failing &&
                          strstr(result.message, "rank 0"),
                      "%s, exchange %ld: %s", names[i], failing, result.message);
        }
    }
}

Test(transport, an_incomplete_one_is_refused)
{
    phi_transport spoilt[] = {first_of_two(), first_of_two(), first_of_two()};
    spoilt[0].rank = 2;
    spoilt[1].local_ranks = 0;
    spoilt[2].reduce = NULL;
    phi_context *context = NULL;
    for (size_t i = 0; i < sizeof spoilt / sizeof *spoilt; i++)
        ASSERT_REFUSED(phi_context_create_joined(NULL, &spoilt[i], &context), PHI_ERROR_NETWORK,
                       "cannot be joined");
    ASSERT_REFUSED(phi_context_create_joined(NULL, NULL, &context), PHI_ERROR_ARGUMENT,
                   "transport");
    cr_assert(!context && line.closings == 0);
}

Test(transport, ranks_share_the_cores_that_it_names)
{
    phi_transport transport = first_of_two();
    transport.local_cores = 2;
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.device = PHI_DEVICE_CPU;
    for (int64_t asked = 0; asked <= 3; asked += 3) {
        phi_context *context = NULL;
        phi_context_info info = PHI_CONTEXT_INFO_INIT;
        options.threads = asked;
        ASSERT_OK(phi_context_create_joined(&options, &transport, &context));
        ASSERT_OK(phi_context_describe(context, &info));
        cr_assert_eq(info.threads, asked > 0 ? asked : 1);
        phi_context_free(context);
    }
}
