#include "operand.h"

#include "draw.h"

#include <float.h>

enum { MAX_BLOCKS = 64, GUARD_CELLS = 40, ALIGNMENT = 64, NAN_BYTE = 0xff };

typedef struct block {
    operand views;
    role use;
    phi_memory memory;
    int64_t bytes; /* 0 for an opaque block */
    char *live;    /* what the backend sees */
    char *initial, *first_result, *result;
} block;

static block blocks[MAX_BLOCKS];
static int block_count;

static phi_memory backend_memory(void)
{
    return current.backend->traits.memory;
}

/* Host blocks have exactly their size, so that ASan sees a read past the end. */
static block *new_block(phi_memory memory, int64_t bytes)
{
    REQUIRE(block_count < MAX_BLOCKS, "more than %d operands", MAX_BLOCKS);
    block *fresh = &blocks[block_count++];
    void *live = NULL;
    if (memory == PHI_MEMORY_HOST)
        REQUIRE(posix_memalign(&live, ALIGNMENT, bytes) == 0, "out of memory");
    else
        SUCCEEDS(current.backend->ops->allocate(current.backend, bytes, &live));
    *fresh = (block){.memory = memory, .live = live};
    return fresh;
}

void *new_opaque_block(int64_t bytes)
{
    return new_block(backend_memory(), bytes)->live;
}

void free_operands(void)
{
    for (; block_count > 0; block_count--) {
        block *last = &blocks[block_count - 1];
        if (last->memory == PHI_MEMORY_HOST)
            free(last->live);
        else
            current.backend->ops->release(current.backend, last->live);
    }
}

/* Packed, padded for vector loads, or padded against them. */
static int64_t draw_stride(int64_t length)
{
    const int64_t strides[] = {length, (length + 15) / 16 * 16, length + 1, length + 3};
    return phi_max(DRAW_FROM(strides), 1);
}

static phi_array draw_steps(phi_array shape, arrangement order)
{
    if (order == PACKED) return shape;
    const bool by_rows = order == BY_ROWS || (order != BY_COLUMNS && one_in(2));
    phi_array stored = by_rows ? phi_transposed(shape) : shape;
    stored.row_step = order == ANY_STEPS && one_in(3) ? 2 : 1;
    stored.column_step = draw_stride(stored.rows * stored.row_step);
    return by_rows ? phi_transposed(stored) : stored;
}

static int64_t cells_spanned(phi_array a)
{
    if (a.rows == 0 || a.columns == 0) return 0;
    return (a.rows - 1) * a.row_step + (a.columns - 1) * a.column_step + 1;
}

static phi_array placed(phi_array shape, char *values, phi_memory memory)
{
    shape.values = values;
    shape.memory = memory;
    return shape;
}

static void fill_randomly(phi_array a)
{
    const bool is_integer = a.type == PHI_I32 || a.type == PHI_I64;
    for (int64_t j = 0; j < a.columns; j++)
        for (int64_t i = 0; i < a.rows; i++)
            set_cell(a, i, j, draw_uniform() * (is_integer ? INT32_MAX : 1));
}

static operand *new_operand_in(phi_memory memory, role use, phi_array shape)
{
    const int64_t cell_bytes = phi_type_bytes(shape.type);
    const int64_t misalignment = one_in(3) ? 1 + draw_below(3) : 0;
    const int64_t guard = use == INPUT ? 0 : GUARD_CELLS;
    const int64_t start = (guard + misalignment) * cell_bytes;
    const int64_t bytes = phi_max(start + (cells_spanned(shape) + guard) * cell_bytes, cell_bytes);

    block *fresh = new_block(memory, bytes);
    fresh->use = use;
    fresh->bytes = bytes;
    fresh->initial = memset(scratch(bytes, 1), NAN_BYTE, bytes);
    fresh->first_result = scratch(bytes, 1);
    fresh->result = scratch(bytes, 1);
    fresh->views = (operand){placed(shape, fresh->live + start, memory),
                             placed(shape, fresh->initial + start, PHI_MEMORY_HOST),
                             placed(shape, fresh->first_result + start, PHI_MEMORY_HOST)};
    if (use != OUTPUT) fill_randomly(fresh->views.before);
    return &fresh->views;
}

operand *new_operand(role use, phi_type type, int64_t rows, int64_t columns, arrangement order)
{
    const phi_array shape = phi_array_of(PHI_MEMORY_HOST, type, NULL, rows, columns);
    return new_operand_in(backend_memory(), use, draw_steps(shape, order));
}

operand *new_host_operand(role use, phi_type type, int64_t rows, int64_t columns, arrangement order)
{
    const phi_array shape = phi_array_of(PHI_MEMORY_HOST, type, NULL, rows, columns);
    return new_operand_in(PHI_MEMORY_HOST, use, draw_steps(shape, order));
}

operand *new_vector(role use, int64_t count)
{
    return new_operand(use, PHI_F64, count, 1, PACKED);
}

phi_array array_of(const operand *optional)
{
    return optional ? optional->array : phi_no_array();
}

void *values_of(const operand *optional)
{
    return optional ? optional->array.values : NULL;
}

void *host_values_of(const operand *optional)
{
    return optional ? optional->before.values : NULL;
}

static void transfer(char *to, phi_memory to_memory, const char *from, phi_memory from_memory,
                     int64_t bytes)
{
    if (to_memory == from_memory) {
        memcpy(to, from, bytes);
        return;
    }
    const int64_t words = bytes / phi_type_bytes(PHI_I32);
    SUCCEEDS(current.backend->ops->copy(current.backend,
                                        phi_array_of(to_memory, PHI_I32, to, words, 1),
                                        phi_array_of(from_memory, PHI_I32, from, words, 1)));
}

void upload_operands(void)
{
    for (block *b = blocks; b < blocks + block_count; b++)
        if (b->bytes > 0) transfer(b->live, b->memory, b->initial, PHI_MEMORY_HOST, b->bytes);
}

bool begin_attempt(int attempt)
{
    if (!prepare_attempt(attempt)) return false;
    upload_operands();
    return true;
}

/* Undoes the writes that were allowed; the block must then be as it began. */
static void require_no_stray_writes(block *b)
{
    const phi_array a = b->views.before;
    const int64_t cell_bytes = phi_type_bytes(a.type), start = (char *)a.values - b->initial;
    for (int64_t j = 0; j < a.columns && b->use != INPUT; j++) {
        for (int64_t i = 0; i < a.rows; i++) {
            const int64_t offset = start + (i * a.row_step + j * a.column_step) * cell_bytes;
            memcpy(b->result + offset, b->initial + offset, cell_bytes);
        }
    }
    REQUIRE(memcmp(b->result, b->initial, b->bytes) == 0, "operand %td (%ld x %ld) was written %s",
            b - blocks, a.rows, a.columns, b->use == INPUT ? "to" : "outside its cells");
}

static void collect(block *b, int attempt)
{
    transfer(b->result, PHI_MEMORY_HOST, b->live, b->memory, b->bytes);
    if (attempt == 0) memcpy(b->first_result, b->result, b->bytes);
    REQUIRE(memcmp(b->result, b->first_result, b->bytes) == 0,
            "operand %td (%ld x %ld) has other bits in attempt %d", b - blocks, b->views.array.rows,
            b->views.array.columns, attempt);
    require_no_stray_writes(b);
}

/* Host memory is read, then spoilt, before anything waits: the call must have finished with it. */
void end_attempt(int attempt)
{
    for (block *b = blocks; b < blocks + block_count; b++) {
        if (b->bytes == 0 || b->memory != PHI_MEMORY_HOST) continue;
        collect(b, attempt);
        memset(b->live, NAN_BYTE, b->bytes);
    }
    for (block *b = blocks; b < blocks + block_count; b++)
        if (b->bytes > 0 && b->memory != PHI_MEMORY_HOST) collect(b, attempt);
}

void expect_cells(const char *name, phi_array got, table wanted, part checked)
{
    REQUIRE(got.rows == wanted.rows && got.columns == wanted.columns, "%s has another shape", name);
    for (int64_t j = 0; j < got.columns; j++) {
        for (int64_t i = checked == WHOLE ? 0 : j; i < got.rows; i++) {
            const bounded cell = *at(wanted, i, j);
            const double value = cell_of(got, i, j);
            /* Below its normal numbers, a type's spacing stops shrinking. */
            const double size = fmax(fabs((double)cell.value), got.type == PHI_F32 ? FLT_MIN : 0);
            const double bound = cell.error + epsilon_of(got.type) / 2 * size;
            REQUIRE(fabsl(value - cell.value) <= bound && isfinite(bound),
                    "%s(%ld, %ld) of %ld x %ld is %.17g, not %.17Lg within %.2g", name, i, j,
                    got.rows, got.columns, value, cell.value, bound);
        }
    }
}
