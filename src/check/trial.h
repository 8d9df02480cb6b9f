/* A trial is one run of a check. A check makes seeded inputs, works on them in the trial's context,
 * and passes its results to phi_trial_show. It runs first on the CPU, where those results are
 * stored as the reference, and then on the device, where they are compared. After an error, every
 * function here does nothing. */
#ifndef PHI_CHECK_TRIAL_H
#define PHI_CHECK_TRIAL_H

#include "core/context.h"
#include "core/random.h"

#include <phirisk/check.h>

typedef struct phi_reference {
    double *cells;
    int64_t count;
    struct phi_reference *next;
} phi_reference;

typedef struct phi_trial {
    phi_context *context;
    phi_status status;
    phi_random random;
    const char *input; /* describes the current inputs, for the report */

    phi_arena *arena; /* host memory that lasts for both runs */
    phi_reference **next_reference;
    phi_check_result *result; /* NULL in the CPU's run */
} phi_trial;

/* Keep the first error of a call, or of a backend operation. */
#define TRIAL_TRY(trial, call)                                                                     \
    ((trial)->status = (trial)->status == PHI_OK ? (call) : (trial)->status)
#define TRIAL_RUN(trial, operation, ...)                                                           \
    TRIAL_TRY(trial,                                                                               \
              (trial)->context->backend.ops->operation(&(trial)->context->backend, __VA_ARGS__))

/* ---- Inputs. Arrays are packed and column-major, and have no values after an error. */

/* On the host: zeros, or uniform in [low, high). */
phi_array phi_trial_host(phi_trial *trial, phi_type type, int64_t rows, int64_t columns);
phi_array phi_trial_draw(phi_trial *trial, int64_t rows, int64_t columns, double low, double high);

/* In the backend's memory: a copy of a host array, or uniform values. */
phi_array phi_trial_place(phi_trial *trial, phi_type type, phi_array on_host);
phi_array phi_trial_between(phi_trial *trial, int64_t rows, int64_t columns, double low,
                            double high);
/* In [-1, 1). Use it for outputs too, so that a cell that is never written differs. */
phi_array phi_trial_array(phi_trial *trial, phi_type type, int64_t rows, int64_t columns);
/* Labels of -1 and 1; weights, of which some are 0; `count` distinct numbers below `limit`. */
const double *phi_trial_labels(phi_trial *trial, int64_t count);
const double *phi_trial_weights(phi_trial *trial, int64_t count);
const int64_t *phi_trial_list(phi_trial *trial, int64_t count, int64_t limit);

typedef struct phi_row_form {
    const char *name;
    phi_shape shape;
    bool listed, standardised;
} phi_row_form;

/* On the host, with cells in [-1, 1). */
phi_matrix phi_trial_matrix(phi_trial *trial, phi_shape shape);
/* In the backend's memory, with their index if it uses one. Sets trial->input to the form's
 * name. */
phi_rows phi_trial_rows(phi_trial *trial, const phi_row_form *form);

/* ---- Results */

/* The relative difference that rounding may cause in a type's arithmetic, at a check's sizes. That
 * of float32 is well below what TF32's 11 bits would cause. */
static inline double phi_trial_bound(phi_type arithmetic)
{
    return arithmetic == PHI_F32 ? 5e-5 : 1e-11;
}

/* Store or compare a result: an array in the backend's memory, its lower triangle, or host
 * values. */
void phi_trial_show(phi_trial *trial, phi_array array, double bound);
void phi_trial_show_lower(phi_trial *trial, phi_array array, double bound);
void phi_trial_show_numbers(phi_trial *trial, const double *numbers, int64_t count, double bound);

#endif
