/* The inner loop of the fused pass, software-pipelined: it computes the scores of one block of rows
 * while it adds the gradient of the previous block, whose loss slopes are known. Reads from memory
 * then never pause. */
#include "host/simd/functions.h"

enum {
    TILE = PHI_TILE_ROWS,
    /* Bytes along each stream: enough to cover latency, without evicting the previous block. */
    PREFETCH_DISTANCE = 1024
};

/* One row of each stream, and the slopes of the rows a block behind. */
typedef struct tile {
    const char *current;
    int64_t apart, behind, ahead; /* in bytes */
    real dots[TILE], slopes[TILE];
} tile;

SPECIALISED real step_vector(tile *own, int64_t at, real coefficients, real shift, real sum,
                             bool is_f32, bool shifted)
{
    const char *current = own->current + at * (is_f32 ? sizeof(float) : sizeof(scalar));
    real added = real_of(0);
    UNROLLED for (int i = 0; i < TILE; i++)
    {
        const char *cells = current + i * own->apart;
        __builtin_prefetch(cells + own->ahead);
        const real now = load_cells(cells, 0, is_f32);
        const real before = load_cells(cells - own->behind, 0, is_f32);
        own->dots[i] += (shifted ? now - shift : now) * coefficients;
        const real term = own->slopes[i] * (shifted ? before - shift : before);
        added = i > 0 ? added + term : term;
    }
    return sum + added;
}

SPECIALISED void step_tiles(const phi_row_batch *batch, pipeline_step step, bool is_f32,
                            bool shifted)
{
    const phi_matrix *x = &batch->rows.x;
    const int64_t cell_bytes = is_f32 ? sizeof(float) : sizeof(scalar), last = x->columns - LANES;
    const int64_t row_bytes = x->stride * cell_bytes;
    const scalar *shift = batch->shift, *coefficients = step.coefficients;
    const real zero = real_of(0), last_shift = shifted ? load(shift + last) : zero;
    const real last_coefficients = only_new_lanes(load(coefficients + last), x->columns);
    tile own = {.current =
                    (const char *)x->values + (batch->rows.first + step.first / TILE) * row_bytes,
                .apart = batch->stream_rows * row_bytes,
                .behind = step.behind / TILE * row_bytes,
                .ahead = step.ahead_bytes};
    real tail = zero;
    for (int64_t row = 0; row < step.count; row += TILE, own.current += row_bytes) {
        UNROLLED for (int i = 0; i < TILE; i++)
        {
            own.dots[i] = zero;
            own.slopes[i] = broadcast(step.slopes[row + i]);
        }
        for (int64_t at = 0; at < last; at += LANES)
            store(step.gradient + at,
                  step_vector(&own, at, load(coefficients + at), shifted ? load(shift + at) : zero,
                              load(step.gradient + at), is_f32, shifted));
        tail = step_vector(&own, last, last_coefficients, last_shift, tail, is_f32, shifted);
        store_four_sums(step.scores + row, own.dots);
    }
    store(step.gradient + last, load(step.gradient + last) + only_new_lanes(tail, x->columns));
}

int64_t pipeline_prefetch_bytes(const phi_matrix *x)
{
    const int64_t cell_bytes = phi_type_bytes(x->type),
                  rows = PREFETCH_DISTANCE / cell_bytes / x->columns;
    return rows > 0 ? rows * x->stride * cell_bytes : PREFETCH_DISTANCE;
}

void run_pipeline_step(const phi_row_batch *batch, const pipeline_step *step)
{
    const bool is_f32 = IS_F64 && batch->rows.x.type == PHI_F32;
    if (batch->shift)
        is_f32 ? step_tiles(batch, *step, true, true) : step_tiles(batch, *step, false, true);
    else
        is_f32 ? step_tiles(batch, *step, true, false) : step_tiles(batch, *step, false, false);
}
