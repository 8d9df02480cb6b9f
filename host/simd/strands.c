/* The hottest loop of all: score one block of rows in strands, and meanwhile add up the block
 * before it, whose slopes are known by now. Reading from memory then never pauses. */
#include "host/simd/functions.h"

enum { TILE = PHI_TILE_ROWS, LOOKAHEAD = 1024 /* bytes along each strand */ };

/* The fresh rows at one place in the strands, and the slopes of those a block behind. */
typedef struct tile {
    const char *fresh;
    int64_t apart, behind, ahead; /* in bytes */
    real dots[TILE], slopes[TILE];
} tile;

SPECIALISED real take_vector(tile *own, int64_t at, real coefficients, real shift, real sum,
                             bool narrow, bool shifted)
{
    const char *fresh = own->fresh + at * (narrow ? sizeof(float) : sizeof(scalar));
    real added = real_of(0);
    UNROLLED for (int i = 0; i < TILE; i++)
    {
        const char *cells = fresh + i * own->apart;
        __builtin_prefetch(cells + own->ahead);
        const real now = load_cells(cells, 0, narrow);
        const real before = load_cells(cells - own->behind, 0, narrow);
        own->dots[i] += (shifted ? now - shift : now) * coefficients;
        const real term = own->slopes[i] * (shifted ? before - shift : before);
        added = i > 0 ? added + term : term;
    }
    return sum + added;
}

SPECIALISED void take_tiles(const phi_span *span, strand_step step, bool narrow, bool shifted)
{
    const phi_matrix *x = &span->rows.x;
    const int64_t cell_bytes = narrow ? sizeof(float) : sizeof(scalar), last = x->columns - LANES;
    const int64_t row_bytes = x->stride * cell_bytes;
    const scalar *shift = span->shift, *coefficients = step.coefficients;
    const real zero = real_of(0), last_shift = shifted ? load(shift + last) : zero;
    const real last_coefficients = only_new_lanes(load(coefficients + last), x->columns);
    tile own = {.fresh =
                    (const char *)x->values + (span->rows.first + step.first / TILE) * row_bytes,
                .apart = span->strand * row_bytes,
                .behind = step.behind / TILE * row_bytes,
                .ahead = step.ahead_bytes};
    real tail = zero;
    for (int64_t row = 0; row < step.count; row += TILE, own.fresh += row_bytes) {
        UNROLLED for (int i = 0; i < TILE; i++)
        {
            own.dots[i] = zero;
            own.slopes[i] = broadcast(step.slopes[row + i]);
        }
        for (int64_t at = 0; at < last; at += LANES)
            store(step.gradient + at,
                  take_vector(&own, at, load(coefficients + at), shifted ? load(shift + at) : zero,
                              load(step.gradient + at), narrow, shifted));
        tail = take_vector(&own, last, last_coefficients, last_shift, tail, narrow, shifted);
        store_four_sums(step.scores + row, own.dots);
    }
    store(step.gradient + last, load(step.gradient + last) + only_new_lanes(tail, x->columns));
}

int64_t strand_lookahead(const phi_matrix *x)
{
    const int64_t cell_bytes = phi_type_bytes(x->type), rows = LOOKAHEAD / cell_bytes / x->columns;
    return rows > 0 ? rows * x->stride * cell_bytes : LOOKAHEAD;
}

void step_along_strands(const phi_span *span, const strand_step *step)
{
    const bool narrow = IS_F64 && span->rows.x.type == PHI_F32;
    if (span->shift)
        narrow ? take_tiles(span, *step, true, true) : take_tiles(span, *step, false, true);
    else
        narrow ? take_tiles(span, *step, true, false) : take_tiles(span, *step, false, false);
}
