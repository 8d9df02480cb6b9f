/* The data handle, and the sweep: an iterator over its rows that is the same whether they are
 * resident, streamed or one rank's shard. */
#ifndef PHI_CORE_DATA_H
#define PHI_CORE_DATA_H

#include "core/batch.h"
#include "core/context.h"
#include "core/labels.h"

/* Weighted means and deviations (divisor S) over all ranks, on the host. */
typedef struct phi_moments {
    double total_weight;
    int64_t weighted_rows;      /* those with weight > 0 */
    double *means, *deviations; /* of the columns, and then of the targets */
} phi_moments;

/* Whether a column is constant up to the rounding of `type`. */
bool phi_is_constant(const phi_moments *moments, int64_t column, phi_type type);

struct phi_data {
    phi_context *context;
    int64_t rows; /* on this rank */
    int64_t columns, target_count;
    int64_t first_row, total_rows; /* this rank's place among the rows of all ranks */
    double stored_cells;           /* on all ranks */
    phi_type type;
    bool sparse, weighted;
    phi_moments moments;
    phi_labels labels; /* its classes are found on first need: see phi_data_find_classes */
    bool may_be_empty; /* an accumulator's batch need have no rows, or no weight */
    bool classes_declared;
    phi_reusable backend_classes; /* the same classes, in the backend's memory */

    bool resident;          /* whether `whole` is in the backend's memory */
    phi_batch whole;        /* all the rows; if not resident, sweeps copy blocks from it */
    phi_read_callback read; /* if set, sweeps get their blocks from it instead */
    void *read_state;
    uint64_t fingerprint; /* of what the first pass read */

    phi_batch given; /* the caller's rows, of which a GPU's `whole` may be a copy */
    bool evicted;    /* that copy was freed; the handle's next call may restore it */
    phi_data *older;

    phi_batch_store stores[2]; /* double buffers: a GPU works on one while the other fills */
    int next_store;
    phi_arena arena, class_arena;
};

/* phi_data_update and phi_data_free without phi_enter, for a handle embedded in another object. */
phi_status phi_data_replace_rows(phi_data *data, const phi_matrix *x, const phi_matrix *y,
                                 const phi_matrix *weights);
void phi_data_release(phi_data *data);

/* Whether a GPU holds a copy of rows that it could stream instead. */
bool phi_data_is_cached(const phi_data *data);
/* Between calls: free that copy, or the blocks that streaming uses. */
void phi_data_evict(phi_data *data);

/* phi_enter_together for a call on a caller's handle, which it checks. */
phi_status phi_enter_data(phi_data *data);

/* The shape of `rows` of the data's rows. */
phi_shape phi_data_shape(const phi_data *data, int64_t rows);

/* The price of a sweep that does this work, with that of bringing in rows that are not resident. */
phi_price phi_sweep_price(const phi_data *data, phi_work work);

/* One pass over a rank's rows, a block at a time:
 *
 *     phi_sweep sweep = phi_sweep_of(data);
 *     while (phi_sweep_next(&sweep)) PHI_RUN(context, ..., &sweep.rows, ...);
 *     PHI_TRY(phi_sweep_end(&sweep, sums));
 *
 * Resident rows are one block unless max_rows says otherwise. A sweep may be abandoned, but two
 * over rows that are not resident must not overlap. */
typedef struct phi_sweep {
    phi_data *data;
    /* Settings, which may be changed before the first block */
    int64_t max_rows;
    const double *shift, *scale;
    const double *row_weights; /* for all the rank's rows, in place of the data's own; or NULL */
    phi_array row_targets;     /* likewise; or no array */

    /* The current block */
    phi_rows rows;
    int64_t position;      /* of its first row among the rank's; for phi_sweep_part */
    int64_t origin;        /* of row 0 of rows.x among the rank's; for phi_sweep_offset */
    phi_array targets;     /* a row for each row of rows.x */
    const double *weights; /* indexed like rows.x; NULL for ones */

    phi_status status;
    phi_batch source, loaded; /* the batch being cut into blocks, and the part in the backend */
    int64_t source_origin;
    uint64_t fingerprint; /* of what the callback has given so far */
    bool unchecked;       /* the first pass over streamed rows, which has yet to count them */
} phi_sweep;

/* The batch that the read callback gives from `first_row` on, with its views checked. */
phi_status phi_read_batch(phi_data *data, int64_t first_row, phi_batch *batch);

phi_sweep phi_sweep_of(phi_data *data);
bool phi_sweep_next(phi_sweep *sweep);
/* The sweep's status; then `sums`, if there is such an array, is summed over the ranks. */
phi_status phi_sweep_end(phi_sweep *sweep, phi_array sums);

/* The current block's part of an array that has a row for each of the rank's rows. */
static inline phi_array phi_sweep_part(const phi_sweep *sweep, phi_array whole)
{
    return phi_row_range(whole, sweep->position, sweep->rows.count);
}

/* The targets of the current block's chosen rows. */
static inline phi_array phi_sweep_targets(const phi_sweep *sweep)
{
    return phi_row_range(sweep->targets, sweep->rows.first, sweep->rows.count);
}

/* A pointer to values for all the rank's rows, as the current block indexes them. */
static inline const double *phi_sweep_offset(const phi_sweep *sweep, const double *per_row)
{
    return per_row ? per_row + sweep->origin : NULL;
}

/* Fill data->labels.classes, if it is still empty, with the labels of all ranks. It refuses
 * targets that cannot be labels. */
phi_status phi_data_find_classes(phi_data *data);

/* The same, speculatively: with many distinct targets it leaves the classes empty and succeeds. */
phi_status phi_data_try_classes(phi_data *data);

/* With declared classes: refuse any other label. */
phi_status phi_data_check_classes(phi_data *data);

/* This rank's first targets and its weights, as host vectors in the context's scratch arena. */
phi_status phi_data_download(phi_data *data, double **targets, double **weights);

/* The first pass: check the rows, count them, and fill data->moments. */
phi_status phi_data_scan(phi_data *data);

/* The moments under other row weights, in the context's scratch arena. */
phi_status phi_data_moments(phi_data *data, const double *row_weights, phi_moments *moments);

/* A host copy, in `arena`, of the raw rows with these ascending numbers among those of all ranks:
 * row-major or CSR, as the data is, and of its type. Every rank gets them all. */
phi_status phi_data_copy_rows(phi_data *data, const int64_t *numbers, int64_t count,
                              phi_arena *arena, phi_matrix *copy);

/* Make a checked, packed host matrix usable by the backend: in place, or by a copy in `arena`. */
phi_status phi_place_rows(phi_context *context, const phi_matrix *x, phi_arena *arena,
                          phi_rows *rows);

#endif
