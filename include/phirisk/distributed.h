/* Rows sharded over MPI ranks. Link with libphirisk-mpi.
 *
 * Each rank passes its own rows, which may be none, and these calls act on the union; every rank
 * must make them, in the same order and with the same options:
 *
 *     phi_data_create, _create_streamed and _update; phi_risk; phi_fit and phi_fit_path;
 *     phi_certify, phi_model_risk, phi_model_baseline;
 *     phi_accumulator_create, _add and _solve; phi_context_free
 *
 * Every rank gets the same status and the same model, bit for bit; an error names the rank it came
 * from. Row numbers, folds and dual variables are each rank's own. phi_predict is local. */
#ifndef PHIRISK_DISTRIBUTED_H
#define PHIRISK_DISTRIBUTED_H

#include <mpi.h>
#include <phirisk/phirisk.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Called by every rank of the communicator, which is duplicated. The ranks of one machine take its
 *  GPUs in turn, from options->device_number on, and by default share its cores and memory. MPI
 *  must be initialised, with at least MPI_THREAD_FUNNELED, until the context is freed. */
PHI_API phi_status phi_context_create_mpi(MPI_Comm communicator, const phi_context_options *options,
                                          phi_context **context);

#ifdef __cplusplus
}
#endif

#endif
