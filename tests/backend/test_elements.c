/* Moving memory, and work element by element. */
#include "core/error.h"
#include "draw.h"

TestSuite(elements, .timeout = CONFORMANCE_TIMEOUT);

static operand *draw_array(role use, extent size)
{
    return new_operand(use, draw_type(), size.rows, size.columns, ANY_STEPS);
}

/* An array, or now and then a view that repeats its first row or column. */
static operand draw_input(extent size)
{
    operand input = *draw_array(INPUT, size);
    if (one_in(8)) input.array.row_step = input.before.row_step = 0;
    if (one_in(8)) input.array.column_step = input.before.column_step = 0;
    return input;
}

static operand *draw_anywhere(role use, phi_type type, extent size)
{
    const bool on_host = one_in(2);
    operand *drawn = (on_host ? new_host_operand : new_operand)(use, type, size.rows, size.columns,
                                                                one_in(4) ? PACKED : ANY_STEPS);
    describe(" %s type %d steps %ld,%ld", on_host ? "host" : "backend", type, drawn->array.row_step,
             drawn->array.column_step);
    return drawn;
}

CONFORMANCE(elements, copy, 60)
{
    const extent size = draw_extent(current.work);
    const phi_type types[] = {PHI_F64, PHI_F64, PHI_F32, PHI_F32, PHI_I64, PHI_I32};
    const phi_type type = DRAW_FROM(types);
    const bool converts = type == PHI_F64 || type == PHI_F32;
    operand from = *draw_anywhere(INPUT, type, size);
    if (one_in(8)) from.array.row_step = from.before.row_step = 0;
    const operand *to = draw_anywhere(OUTPUT, converts ? draw_type() : type, size);

    RUN(copy, to->array, from.array);

    EXPECT(to, table_of(from.before));
}

/* Adds blocks of a host array through two slots, as a pass over streamed rows does. */
static phi_status add_staged_blocks(phi_array total, phi_array blocks, operand *const *slots)
{
    phi_backend *backend = current.backend;
    PHI_TRY(backend->ops->fence(backend)); /* the slots were just filled with NaN */
    for (int64_t k = 0; k * total.rows < blocks.rows; k++) {
        const int slot = (int)(k % 2);
        const phi_array block = phi_row_range(blocks, k * total.rows, total.rows);
        PHI_TRY(backend->ops->stage(backend, slot, slots[slot]->array, block));
        for (int64_t j = 0; j < block.columns; j++) set_cell(block, 0, j, NAN);
        PHI_TRY(backend->ops->combine(backend, total, 1, total, 1, slots[slot]->array));
    }
    return PHI_OK;
}

static void check_staging(void)
{
    enum { BLOCKS = 5 };
    const extent size = {1 + draw_size(current.work / 40), 1 + draw_size(8)};
    const phi_type type = draw_type();
    const operand *blocks =
        new_host_operand(UPDATED, draw_type(), BLOCKS * size.rows, size.columns, ANY_STEPS);
    operand *const slots[] = {new_operand(OUTPUT, type, size.rows, size.columns, PACKED),
                              new_operand(OUTPUT, type, size.rows, size.columns, PACKED)};
    const operand *total = new_operand(UPDATED, PHI_F64, size.rows, size.columns, PACKED);

    ATTEMPT(add_staged_blocks(total->array, blocks->array, slots));

    use_arithmetic(type);
    table wanted = table_of(total->before);
    for (int64_t k = 0; k < BLOCKS; k++)
        wanted = combined(1, wanted, 1,
                          table_of(phi_row_range(blocks->before, k * size.rows, size.rows)));
    EXPECT(total, wanted);
}

static void check_pointers(void)
{
    phi_backend *backend = current.backend;
    const double on_host = 0;
    void *block = NULL;
    SUCCEEDS(phi_allocate(backend, 1, &block));
    REQUIRE((uintptr_t)block % 64 == 0, "%p is not aligned", block);
    SUCCEEDS(backend->ops->check_pointer(backend, block, backend->traits.memory, "block"));
    SUCCEEDS(backend->ops->check_pointer(backend, &on_host, PHI_MEMORY_HOST, "on_host"));
    const phi_status status =
        backend->ops->check_pointer(backend, &on_host, PHI_MEMORY_DEVICE, "impostor");
    REQUIRE(status != PHI_OK && strstr(phi_last_error(), "impostor"), "%s", phi_last_error());
    if (backend->traits.memory == PHI_MEMORY_DEVICE)
        REQUIRE(backend->ops->check_pointer(backend, block, PHI_MEMORY_HOST, "block") != PHI_OK,
                "device memory passes for the host's");
    phi_release(backend, block, 1);
}

CONFORMANCE(elements, device, 6)
{
    check_pointers();
    const int64_t bytes = 8 * draw_size(current.work);
    void *block = new_opaque_block(phi_max(bytes, 1));
    SUCCEEDS(current.backend->ops->touch(current.backend, block, bytes));
    SUCCEEDS(current.backend->ops->fence(current.backend));
    if (current.backend->traits.memory == PHI_MEMORY_DEVICE) check_staging();
}

CONFORMANCE(elements, fill_and_combine, 36)
{
    const extent size = draw_extent(current.work / 2);
    const operand *out = draw_array(UPDATED, size);
    const double alpha = draw_uniform(), beta = draw_uniform();
    if (current.number % 4 == 0) {
        const double value = one_in(2) ? 0 : alpha;
        RUN(fill, out->array, value);
        EXPECT(out, constant(size.rows, size.columns, exactly(value)));
        return;
    }
    const operand a = one_in(3) ? *out : draw_input(size), b = one_in(3) ? *out : draw_input(size);
    const bool has_b = !one_in(3);

    RUN(combine, out->array, alpha, a.array, beta, has_b ? b.array : phi_no_array());

    const table second = has_b ? table_of(b.before) : constant(size.rows, size.columns, exactly(1));
    EXPECT(out, combined(alpha, table_of(a.before), beta, second));
}

static bounded mapped(phi_map kind, long double out, long double a, long double b)
{
    switch (kind) {
    case PHI_MAP_PRODUCT: return times(exactly(a), exactly(b));
    case PHI_MAP_ADD_PRODUCT: return plus(exactly(out), times(exactly(a), exactly(b)));
    case PHI_MAP_QUOTIENT: return b == 0 ? exactly(0) : times(exactly(a), exactly(1 / b));
    case PHI_MAP_MAXIMUM: return exactly(fmaxl(a, b));
    case PHI_MAP_EQUAL: return exactly(a == b);
    default: return times(exactly(sqrtl(fmaxl(a, 0))), exactly(1));
    }
}

/* Plant zeros, and cells that two arrays share. */
static void plant_round_numbers(phi_array a)
{
    for (int64_t j = 0; j < a.columns; j++)
        for (int64_t i = 0; i < a.rows; i++)
            if (one_in(2)) set_cell(a, i, j, (double)draw_below(2));
}

CONFORMANCE(elements, map, 24)
{
    const extent size = draw_extent(current.work / 2);
    const phi_map kind = current.number % (PHI_MAP_ROOT + 1);
    describe(" map %d", kind);
    const bool in_place = one_in(3);
    const operand *out =
        draw_array(in_place || kind == PHI_MAP_ADD_PRODUCT ? UPDATED : OUTPUT, size);
    const operand a = in_place ? *out : draw_input(size), b = draw_input(size);
    plant_round_numbers(a.before);
    plant_round_numbers(b.before);

    RUN(map, kind, out->array, a.array, kind == PHI_MAP_ROOT ? phi_no_array() : b.array);

    const table wanted = zeros(size.rows, size.columns);
    for (int64_t j = 0; j < size.columns; j++)
        for (int64_t i = 0; i < size.rows; i++)
            *at(wanted, i, j) = mapped(kind, cell_of(out->before, i, j), cell_of(a.before, i, j),
                                       cell_of(b.before, i, j));
    EXPECT(out, wanted);
}

CONFORMANCE(elements, dots, 24)
{
    const extent size = draw_extent(current.work);
    const operand a = draw_input(size), b = one_in(4) ? a : draw_input(size);
    const bool has_b = !one_in(3);
    const operand *out = draw_array(OUTPUT, (extent){1, size.columns});

    RUN(dots, out->array, a.array, has_b ? b.array : phi_no_array());

    const table wanted = zeros(1, size.columns);
    for (int64_t j = 0; j < size.columns; j++) {
        running_sum sum = {0};
        for (int64_t i = 0; i < size.rows; i++)
            add_term(&sum, times(exactly(cell_of(a.before, i, j)),
                                 exactly(has_b ? cell_of(b.before, i, j) : 1)));
        *at(wanted, 0, j) = total_of(sum);
    }
    EXPECT(out, wanted);
}

CONFORMANCE(elements, fill_upper, 12)
{
    const int64_t order = draw_size((int64_t)sqrt((double)current.work));
    const bool mirror = current.number % 2;
    const operand *a = draw_array(UPDATED, (extent){order, order});
    const table wanted = table_of(a->before);
    for (int64_t j = 0; j < order; j++) {
        for (int64_t i = 0; i < j; i++) {
            *at(wanted, i, j) = mirror ? *at(wanted, j, i) : exactly(0);
            set_cell(a->before, i, j, NAN);
        }
    }

    RUN(fill_upper, a->array, mirror);

    EXPECT(a, wanted);
}
