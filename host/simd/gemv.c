/* The two GEMV loops behind every dense pass, which BLIS calls dotxf and axpyf:
 *
 *     out[i] = line_i . vector,  and  sum += sum_i factors[i] line_i
 *
 * A line's last vector overlaps the one before it, with the shared lanes masked. So no length needs
 * a scalar tail, and no byte past a line is read. */
#include "host/simd/functions.h"

enum { TILE = PHI_TILE_ROWS };

typedef enum shift_kind { UNSHIFTED, SHIFT_ALONG, SHIFT_ACROSS } shift_kind;

typedef struct variant {
    bool is_f32;
    shift_kind shift;
    bool masked; /* the lines are shorter than a vector */
    int fetched;
} variant;

typedef struct tile {
    const char *starts[TILE], *ahead[TILE];
    real shifts[TILE];
} tile;

SPECIALISED tile open_tile(const lines *block, int64_t first, variant kind)
{
    tile opened;
    UNROLLED for (int i = 0; i < TILE; i++)
    {
        opened.starts[i] = block->starts[first + i];
        opened.ahead[i] = i < kind.fetched ? block->ahead[first + i] : NULL;
        const bool shifted = kind.shift == SHIFT_ACROSS && first + i < block->count;
        opened.shifts[i] = broadcast(shifted ? block->shift_across[first + i] : 0);
    }
    return opened;
}

SPECIALISED real vector_at(const lines *block, const void *cells, int64_t at, variant kind)
{
    return kind.masked ? load_first_cells(cells, block->length, kind.is_f32)
                       : load_cells(cells, at, kind.is_f32);
}

SPECIALISED real reals_at(const lines *block, const scalar *reals, int64_t at, variant kind)
{
    return vector_at(block, reals, at, (variant){.masked = kind.masked});
}

SPECIALISED real cells_of(const lines *block, const tile *from, int line, int64_t at, variant kind)
{
    const real cells = vector_at(block, from->starts[line], at, kind);
    if (kind.shift == SHIFT_ALONG) return cells - reals_at(block, block->shift_along, at, kind);
    return kind.shift == SHIFT_ACROSS ? cells - from->shifts[line] : cells;
}

SPECIALISED void prefetch_cells(const tile *from, int64_t at, variant kind)
{
    at *= kind.is_f32 ? sizeof(float) : sizeof(scalar);
    UNROLLED for (int i = 0; i < TILE; i++)
    {
        if (i < kind.fetched) __builtin_prefetch(from->ahead[i] + at);
    }
}

SPECIALISED void prefetch_end(const lines *block, const tile *from, int64_t last, variant kind)
{
    prefetch_cells(from, last, kind);
    if (__builtin_expect(block->scattered, 0)) prefetch_cells(from, block->length - 1, kind);
}

SPECIALISED void dot_tiles(lines block, const scalar *vector, scalar *out, variant kind)
{
    const int64_t last = kind.masked ? 0 : block.length - LANES;
    const real tail = kind.masked ? reals_at(&block, vector, 0, kind)
                                  : only_new_lanes(load(vector + last), block.length);
    for (int64_t first = 0; first < block.count; first += TILE) {
        const tile from = open_tile(&block, first, kind);
        real sums[TILE] = {0};
        for (int64_t at = 0; at < last; at += LANES) {
            prefetch_cells(&from, at, kind);
            UNROLLED for (int i = 0; i < TILE; i++) sums[i] +=
                cells_of(&block, &from, i, at, kind) * load(vector + at);
        }
        prefetch_end(&block, &from, last, kind);
        UNROLLED for (int i = 0; i < TILE; i++) sums[i] +=
            cells_of(&block, &from, i, last, kind) * tail;
        store_four_sums(out + first, sums);
    }
}

SPECIALISED real add_cells(real sum, const lines *block, const tile *from, const real *factors,
                           int64_t at, variant kind)
{
    real added = factors[0] * cells_of(block, from, 0, at, kind);
    UNROLLED for (int i = 1; i < TILE; i++) added +=
        factors[i] * cells_of(block, from, i, at, kind);
    return sum + added;
}

SPECIALISED void add_tiles(lines block, const scalar *factors, scalar *sum, variant kind)
{
    const int64_t last = kind.masked ? 0 : block.length - LANES;
    real tail = real_of(0);
    for (int64_t first = 0; first < block.count; first += TILE) {
        const tile from = open_tile(&block, first, kind);
        real spread[TILE];
        UNROLLED for (int i = 0; i < TILE; i++) spread[i] = broadcast(factors[first + i]);
        for (int64_t at = 0; at < last; at += LANES) {
            prefetch_cells(&from, at, kind);
            store(sum + at, add_cells(load(sum + at), &block, &from, spread, at, kind));
        }
        prefetch_end(&block, &from, last, kind);
        tail = add_cells(tail, &block, &from, spread, last, kind);
    }
    if (kind.masked)
        store_some(sum, reals_at(&block, sum, 0, kind) + tail, block.length);
    else
        store(sum + last, load(sum + last) + only_new_lanes(tail, block.length));
}

/* Whether the vector loops apply. Other lines take scalar loops. */
static bool has_vectors(const lines *block)
{
    const bool can_mask = HAS_MASKS && !block->shift_across && block->length > 0;
    return block->step == 1 && (block->length >= LANES || can_mask);
}

static inline scalar one_cell(const lines *block, int64_t line, int64_t at)
{
    const phi_type type = block->is_f32 ? PHI_F32 : PHI_F64;
    const scalar cell = (scalar)phi_value_at(block->starts[line], type, at * block->step);
    if (block->shift_along) return cell - block->shift_along[at];
    return block->shift_across ? cell - block->shift_across[line] : cell;
}

SPECIALISED void run_tiles(bool dots, lines block, const scalar *in, scalar *out, variant kind)
{
    const variant half = {kind.is_f32, kind.shift, kind.masked, TILE / 2};
    const variant all = {kind.is_f32, kind.shift, kind.masked, TILE};
    if (dots)
        block.fetched < TILE ? dot_tiles(block, in, out, half) : dot_tiles(block, in, out, all);
    else
        block.fetched < TILE ? add_tiles(block, in, out, half) : add_tiles(block, in, out, all);
}

SPECIALISED void choose_variant(bool dots, lines block, const scalar *in, scalar *out, bool is_f32)
{
    const bool masked = HAS_MASKS && block.length < LANES;
    if (masked && block.shift_along)
        run_tiles(dots, block, in, out, (variant){is_f32, SHIFT_ALONG, true, 0});
    else if (masked)
        run_tiles(dots, block, in, out, (variant){is_f32, UNSHIFTED, true, 0});
    else if (block.shift_along)
        run_tiles(dots, block, in, out, (variant){is_f32, SHIFT_ALONG, false, 0});
    else if (block.shift_across)
        run_tiles(dots, block, in, out, (variant){is_f32, SHIFT_ACROSS, false, 0});
    else
        run_tiles(dots, block, in, out, (variant){is_f32, UNSHIFTED, false, 0});
}

void gemv_dotxf(const lines *block, const scalar *vector, scalar *out)
{
    if (!has_vectors(block)) {
        for (int64_t line = 0; line < block->count; line++) {
            scalar sum = 0;
            for (int64_t at = 0; at < block->length; at++)
                sum += one_cell(block, line, at) * vector[at];
            out[line] = sum;
        }
    } else if (IS_F64 && block->is_f32) {
        choose_variant(true, *block, vector, out, true);
    } else {
        choose_variant(true, *block, vector, out, false);
    }
}

/* Reads a whole number of tiles of factors. */
static void add_whole_tiles(const lines *block, const scalar *factors, scalar *sum)
{
    if (IS_F64 && block->is_f32)
        choose_variant(false, *block, factors, sum, true);
    else
        choose_variant(false, *block, factors, sum, false);
}

void gemv_axpyf(const lines *block, const scalar *factors, scalar *sum)
{
    if (!has_vectors(block)) {
        for (int64_t at = 0; at < block->length; at++) {
            scalar added = 0;
            for (int64_t line = 0; line < block->count; line++)
                added += factors[line] * one_cell(block, line, at);
            sum[at] += added;
        }
    } else if (block->count % TILE == 0) {
        add_whole_tiles(block, factors, sum);
    } else {
        scalar padded[BLOCK_ROWS] = {0};
        add_whole_tiles(block, memcpy(padded, factors, block->count * sizeof(scalar)), sum);
    }
}
