#include "ranks.h"

#include "text.h"

#include <stdio.h>

enum { MESSAGE_SIZE = 2048 };

typedef struct outcome {
    cli_status status;
    char message[MESSAGE_SIZE];
} outcome;

static phi_status create_local_context(void *state, const phi_context_options *options,
                                       phi_context **context)
{
    (void)state;
    return phi_context_create(options, context);
}

static phi_status gather_from_self(void *state, const void *mine, int64_t bytes, void *all)
{
    (void)state;
    memcpy(all, mine, bytes);
    return PHI_OK;
}

static const cli_communicator single_process = {
    .ranks = 1, .create_context = create_local_context, .gather = gather_from_self};
static const cli_communicator *current = &single_process;

void cli_use_communicator(const cli_communicator *communicator)
{
    current = communicator ? communicator : &single_process;
}

const cli_communicator *cli_current_communicator(void)
{
    return current;
}

bool cli_is_root(void)
{
    return current->rank == 0;
}

cli_status cli_gather(const void *mine, size_t bytes, void **all)
{
    *all = cli_allocate(current->ranks, bytes);
    if (current->gather(current->state, mine, (int64_t)bytes, *all) == PHI_OK) return CLI_DONE;
    return cli_fail(CLI_FAILED, "the ranks cannot reach each other");
}

/* The first rank that failed or, if none did, the first whose status is not CLI_DONE. */
static int rank_to_report(const outcome *outcomes)
{
    int reported = 0;
    for (int rank = 0; rank < current->ranks; rank++) {
        if (cli_is_failure(outcomes[rank].status)) return rank;
        if (outcomes[reported].status == CLI_DONE) reported = rank;
    }
    return reported;
}

static bool shared_by_all(const outcome *outcomes, const outcome *one)
{
    for (int rank = 0; rank < current->ranks; rank++)
        if (strcmp(outcomes[rank].message, one->message) != 0) return false;
    return true;
}

cli_status cli_agree(cli_status status)
{
    if (current->ranks == 1) return status;
    outcome mine = {.status = status};
    if (status != CLI_DONE && cli_failure())
        snprintf(mine.message, sizeof mine.message, "%s", cli_failure());
    void *gathered;
    CLI_TRY(cli_gather(&mine, sizeof mine, &gathered));
    const outcome *outcomes = gathered;
    const int rank = rank_to_report(outcomes);
    const outcome *reported = &outcomes[rank];
    if (reported->status == CLI_DONE) return CLI_DONE;
    cli_forget_failure();
    if (!cli_is_failure(reported->status) || shared_by_all(outcomes, reported))
        return cli_fail(reported->status, "%s", reported->message);
    return cli_fail(reported->status, "rank %d: %s", rank, reported->message);
}

cli_status cli_sum_over_ranks(int64_t mine, int64_t *sum)
{
    void *gathered;
    CLI_TRY(cli_gather(&mine, sizeof mine, &gathered));
    *sum = 0;
    for (int rank = 0; rank < current->ranks; rank++) *sum += ((const int64_t *)gathered)[rank];
    return CLI_DONE;
}

void cli_warn_of_unused_gpu(const phi_context *context)
{
    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    phi_context_describe(context, &info);
    if (cli_is_root() && info.device == PHI_DEVICE_CPU && info.gpu_count > 0)
        cli_note("this machine's GPU cannot be used, so the CPU does the work: %s. --device cpu "
                 "silences this",
                 info.reason);
}

cli_status cli_create_context(const phi_context_options *options, phi_context **context)
{
    const phi_status status = current->create_context(current->state, options, context);
    if (status == PHI_OK) cli_warn_of_unused_gpu(*context);
    if (status != PHI_OK && options->device == PHI_DEVICE_CUDA)
        cli_fail(CLI_FAILED, "--device cuda: %s; --device auto falls back on the CPU",
                 phi_last_error());
    /* No failure here is a matter of usage: a build without CUDA is like a machine without it. */
    return cli_agree(cli_check(status) == CLI_DONE ? CLI_DONE : CLI_FAILED);
}
