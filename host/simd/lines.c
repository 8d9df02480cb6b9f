/* The two loops behind every dense pass: dot some lines with a vector, and add them to one.
 *
 * A line's last vector overlaps the one before it, and has the shared lanes masked, so that ragged
 * lengths cost nothing and no byte past a line is read. */
#include "host/simd/functions.h"

enum {
    TILE = PHI_TILE_ROWS,
    HEAD_BYTES = 2048 /* of a line to prefetch; the processor then follows by itself */
};

typedef enum shift_kind { UNSHIFTED, SHIFT_ALONG, SHIFT_ACROSS } shift_kind;

typedef struct variant {
    bool narrow;
    shift_kind shift;
} variant;

typedef struct tile {
    const char *starts[TILE];
    real shifts[TILE];
} tile;

SPECIALISED tile open_tile(const lines *block, int64_t first, variant kind)
{
    tile opened;
    UNROLLED for (int i = 0; i < TILE; i++)
    {
        opened.starts[i] = block->starts[first + i];
        const bool shifted = kind.shift == SHIFT_ACROSS && first + i < block->count;
        opened.shifts[i] = broadcast(shifted ? block->shift_across[first + i] : 0);
    }
    if (!block->ahead) return opened;
    const int64_t bytes = block->length * (int64_t)(kind.narrow ? sizeof(float) : sizeof(scalar));
    const int64_t head = phi_min(bytes, HEAD_BYTES);
    for (int i = 0; i < TILE; i++) {
        const char *start = block->ahead[first + i];
        for (int64_t at = 0; at < head; at += PHI_CACHE_LINE) __builtin_prefetch(start + at);
        __builtin_prefetch(start + head - 1);
    }
    return opened;
}

SPECIALISED real cells_of(const lines *block, const tile *from, int line, int64_t at, variant kind)
{
    const real cells = load_cells(from->starts[line], at, kind.narrow);
    if (kind.shift == SHIFT_ALONG) return cells - load(block->shift_along + at);
    return kind.shift == SHIFT_ACROSS ? cells - from->shifts[line] : cells;
}

SPECIALISED void prefetch_stream(lines *block)
{
    UNROLLED for (int at = 0; at < TILE * PHI_VECTOR_BYTES; at += PHI_CACHE_LINE)
        __builtin_prefetch(block->stream + at);
    block->stream += block->pace;
}

/* The lanes of a line's last vector that no earlier vector holds. */
SPECIALISED real only_new_lanes(real last, int64_t length)
{
    const scalar shared = (scalar)(phi_round_up(length, LANES) - length);
    return real_if(lane_numbers() < broadcast(shared), real_of(0), last);
}

SPECIALISED void dot_tiles(lines block, const scalar *vector, scalar *out, variant kind)
{
    const int64_t last = block.length - LANES;
    const real tail = only_new_lanes(load(vector + last), block.length);
    for (int64_t first = 0; first < block.count; first += TILE) {
        const tile from = open_tile(&block, first, kind);
        real sums[TILE] = {0};
        for (int64_t at = 0; at < last; at += LANES) {
            prefetch_stream(&block);
            UNROLLED for (int i = 0; i < TILE; i++) sums[i] +=
                cells_of(&block, &from, i, at, kind) * load(vector + at);
        }
        prefetch_stream(&block);
        UNROLLED for (int i = 0; i < TILE; i++) sums[i] +=
            cells_of(&block, &from, i, last, kind) * tail;
        store_four_sums(out + first, sums);
    }
}

SPECIALISED real weighted_cells(const lines *block, const tile *from, const real *factors,
                                int64_t at, variant kind)
{
    real sum = factors[0] * cells_of(block, from, 0, at, kind);
    UNROLLED for (int i = 1; i < TILE; i++) sum += factors[i] * cells_of(block, from, i, at, kind);
    return sum;
}

SPECIALISED void add_tiles(lines block, const scalar *factors, scalar *sum, variant kind)
{
    const int64_t last = block.length - LANES;
    scalar padded[TILE] = {0};
    real tail = real_of(0);
    for (int64_t first = 0; first < block.count; first += TILE, factors += TILE) {
        if (block.count - first < TILE) {
            for (int64_t i = 0; i < block.count - first; i++) padded[i] = factors[i];
            factors = padded;
        }
        const tile from = open_tile(&block, first, kind);
        real spread[TILE];
        UNROLLED for (int i = 0; i < TILE; i++) spread[i] = broadcast(factors[i]);
        for (int64_t at = 0; at < last; at += LANES) {
            prefetch_stream(&block);
            store(sum + at, load(sum + at) + weighted_cells(&block, &from, spread, at, kind));
        }
        prefetch_stream(&block);
        tail += weighted_cells(&block, &from, spread, last, kind);
    }
    store(sum + last, load(sum + last) + only_new_lanes(tail, block.length));
}

/* Lines that are strided, or shorter than a vector, go a cell at a time. */
static bool has_vectors(const lines *block)
{
    return block->step == 1 && block->length >= LANES;
}

static inline scalar one_cell(const lines *block, int64_t line, int64_t at)
{
    const phi_type type = block->narrow ? PHI_F32 : PHI_F64;
    const scalar cell = (scalar)phi_value_at(block->starts[line], type, at * block->step);
    if (block->shift_along) return cell - block->shift_along[at];
    return block->shift_across ? cell - block->shift_across[line] : cell;
}

#define WITH_SHIFT(loop, block, in, out, narrow)                                                   \
    ((block)->shift_along    ? loop(*(block), in, out, (variant){narrow, SHIFT_ALONG})             \
     : (block)->shift_across ? loop(*(block), in, out, (variant){narrow, SHIFT_ACROSS})            \
                             : loop(*(block), in, out, (variant){narrow, UNSHIFTED}))

void dot_lines(const lines *block, const scalar *vector, scalar *out)
{
    if (!has_vectors(block)) {
        for (int64_t line = 0; line < block->count; line++) {
            scalar sum = 0;
            for (int64_t at = 0; at < block->length; at++)
                sum += one_cell(block, line, at) * vector[at];
            out[line] = sum;
        }
    } else if (IS_F64 && block->narrow) {
        WITH_SHIFT(dot_tiles, block, vector, out, true);
    } else {
        WITH_SHIFT(dot_tiles, block, vector, out, false);
    }
}

void add_lines(const lines *block, const scalar *factors, scalar *sum)
{
    if (!has_vectors(block)) {
        for (int64_t at = 0; at < block->length; at++) {
            scalar added = 0;
            for (int64_t line = 0; line < block->count; line++)
                added += factors[line] * one_cell(block, line, at);
            sum[at] += added;
        }
    } else if (IS_F64 && block->narrow) {
        WITH_SHIFT(add_tiles, block, factors, sum, true);
    } else {
        WITH_SHIFT(add_tiles, block, factors, sum, false);
    }
}
