/* Validating rows, and gathering them into a dense array. */
#include "kernels/loops.cuh"

namespace
{

/* ---- Gathering */

constexpr int root_instructions = 12; /* of a float64 square root */

/* out = diag(sqrt(weights)) [Z 1 extra], as far as out has columns. */
struct Gather {
    phi_rows rows;
    const double *weights;
    phi_array extra, out;

    [[nodiscard]] GPU_INLINE double root_of(int64_t row) const
    {
        return weights ? sqrt(weights[row]) : 1;
    }

    template <class Cell>
    [[nodiscard]] GPU_INLINE double standardised(Cell x, int64_t j) const
    {
        const double z = shifted(x, value_or(rows.shift, j, 0));
        return rows.scale ? z * rows.scale[j] : z;
    }

    [[nodiscard]] GPU_INLINE double cell_at(int64_t at, int64_t j) const
    {
        return rows.x.type == PHI_F32
                   ? standardised(__ldg(static_cast<const float *>(rows.x.values) + at), j)
                   : standardised(__ldg(static_cast<const double *>(rows.x.values) + at), j);
    }

    GPU_INLINE void put(int64_t i, int64_t j, double root, double value) const
    {
        if (weights) value = root == 0 ? 0 : root * value;
        set(out, i, j, value);
    }

    [[nodiscard]] __host__ GPU_INLINE int cell_instructions() const
    {
        return 1 + (rows.scale != nullptr) + (weights != nullptr) + conversions(out.type);
    }

    [[nodiscard]] __host__ GPU_INLINE int row_instructions() const
    {
        return weights ? root_instructions + 1 : 0;
    }
};

/* `lanes` threads divide each row, so that one square root of its weight serves many cells. CSR
 * rows are written as zero rows here, and scatter_stored_cells follows. */
struct GatherCells {
    Gather gather;
    int64_t lanes;

    GPU_INLINE void operator()(int64_t i, int64_t lane) const
    {
        const phi_matrix &x = gather.rows.x;
        const int64_t row = row_number(gather.rows, i);
        /* `risk` takes a list that nobody has checked. */
        const bool missing = uint64_t(row) >= uint64_t(x.rows);
        const double root = gather.root_of(row);
#pragma unroll 4
        for (int64_t j = lane; j < gather.out.columns; j += lanes) {
            double value = 1;
            if (j > x.columns)
                value = get(gather.extra, i, j - x.columns - 1);
            else if (j < x.columns)
                value = x.layout == PHI_CSR || missing ? gather.standardised(0.0, j)
                                                       : gather.cell_at(dense_place(x, row, j), j);
            gather.put(i, j, root, value);
        }
    }

    GPU_COST
    {
        const phi_matrix &x = gather.rows.x;
        const int64_t columns = gather.out.columns, cells = (columns + lanes - 1) / lanes;
        const int64_t read = x.layout == PHI_CSR ? 0 : x.type == PHI_F32 ? 4 : 8;
        return {instruction_flops *
                    (cells * gather.cell_instructions() + gather.row_instructions()),
                columns * (read + cell_bytes(gather.out)) / lanes};
    }
};

phi_status gather_cells(phi_backend *backend, const Gather &gather)
{
    /* More cells for a thread save square roots, but leave fewer threads. */
    constexpr int64_t max_cells = 16, sector_cells = 8;
    const int64_t columns = gather.out.columns;
    phi_array threads = gather.out;
    threads.columns =
        phi_min(gpu_round_up(gpu_divide_up(columns, max_cells), sector_cells), columns);
    const phi_matrix &x = gather.rows.x;
    return for_each_cell(backend, threads, x.layout == PHI_CSR ? threads : phi_matrix_array(&x),
                         GatherCells{gather, threads.columns});
}

/* A warp takes every gridDim.x-th row. */
__global__ void __launch_bounds__(GPU_WARP) scatter_stored_cells(Gather gather)
{
    const phi_matrix &x = gather.rows.x;
    for (int64_t i = blockIdx.x; i < gather.rows.count; i += gridDim.x) {
        const int64_t row = row_number(gather.rows, i);
        const Range range = stored_range(x, row);
        const double root = gather.root_of(row);
        count_warp_instructions<double>(gather.row_instructions());
#pragma unroll 1
        for (int64_t at = range.begin + threadIdx.x; at < range.end; at += GPU_WARP) {
            const int64_t j = stored_column(x, at);
            gather.put(i, j, root, gather.cell_at(at, j));
            count_warp_instructions<double>(gather.cell_instructions());
        }
    }
}

/* A cell that is written alone moves a whole sector. */
gpu_work scattering(const Gather &gather)
{
    constexpr double sector_bytes = 32;
    const phi_shape shape = phi_rows_shape(&gather.rows);
    const double instructions =
        ceil(shape.cells_a_row / GPU_WARP) * gather.cell_instructions() + gather.row_instructions();
    return gpu_work_of(PHI_F64, double(shape.rows) * instructions * GPU_WARP * instruction_flops,
                       phi_shape_bytes(shape) +
                           fmin(phi_shape_cells(shape) * sector_bytes, gpu_bytes_of(gather.out)));
}

/* ---- Validation. *first starts as all ones, and atomicMin lowers it to the first fault's
 * place. */

/* By integer operations, which leave the floating-point units free. */
GPU_INLINE phi_fault_kind value_fault(const void *values, phi_type type, int64_t at,
                                      bool refuse_negative)
{
    constexpr int64_t f32_infinity = 0x7f800000, f64_infinity = 0x7ff0000000000000;
    const bool f32 = type == PHI_F32;
    const int64_t bits = f32 ? __float_as_int(static_cast<const float *>(values)[at])
                             : __double_as_longlong(static_cast<const double *>(values)[at]);
    const int64_t size = bits & (f32 ? INT32_MAX : INT64_MAX);
    if (size >= (f32 ? f32_infinity : f64_infinity)) return PHI_FAULT_NOT_FINITE;
    return refuse_negative && bits < 0 && size > 0 ? PHI_FAULT_NEGATIVE : PHI_FAULT_NONE;
}

constexpr int64_t fault_kinds = PHI_FAULT_NEGATIVE + 1;

/* The place is (row * columns + column) * fault_kinds + kind. */
struct CheckDense {
    phi_array x;
    bool refuse_negative;
    int64_t *first;

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        const phi_fault_kind kind =
            value_fault(x.values, x.type, place_of(x, i, j), refuse_negative);
        if (kind != PHI_FAULT_NONE)
            atomicMin(as_atomic(first), uint64_t((i * x.columns + j) * fault_kinds + kind));
    }

    GPU_COST
    {
        return {0, cell_bytes(x)};
    }
};

/* Several threads may mark one row, so they exchange rather than store. */
GPU_INLINE void mark_row(const phi_array &out, int64_t i)
{
    for (int64_t j = 0; j < out.columns; j++)
        atomicExch(as_atomic(static_cast<int64_t *>(out.values) + place_of(out, i, j)),
                   uint64_t(__double_as_longlong(double(NAN))));
}

struct MarkDense {
    phi_rows rows;
    phi_array out;

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        const int64_t at = dense_place(rows.x, row_number(rows, i), j);
        if (value_fault(rows.x.values, rows.x.type, at, false) != PHI_FAULT_NONE) mark_row(out, i);
    }

    GPU_COST
    {
        return {0, rows.x.type == PHI_F32 ? 4 : 8};
    }
};

constexpr int64_t word_bits = 32;

/* The fault of a lane's first cell that has one. `seen` has a bit for each column. */
GPU_INLINE phi_fault check_cells(const phi_matrix &x, int64_t row, Range range,
                                 bool refuse_negative, unsigned *seen)
{
    for (int64_t at = range.begin + threadIdx.x; at < range.end; at += GPU_WARP) {
        const int64_t column = unchecked_column(x, at);
        if (!is_column(x, column)) return {PHI_FAULT_INDEX, row, column};
        const unsigned bit = 1U << column % word_bits;
        if (atomicOr(&seen[column / word_bits], bit) & bit) return {PHI_FAULT_REPEAT, row, column};
        const phi_fault_kind kind = value_fault(x.values, x.type, at, refuse_negative);
        if (kind != PHI_FAULT_NONE) return {kind, row, column};
    }
    return {PHI_FAULT_NONE, row, 0};
}

/* For a whole warp, whose lanes have checked the range. */
GPU_INLINE void clear_bitmap(const phi_matrix &x, Range range, unsigned *seen)
{
    __syncwarp();
    for (int64_t at = range.begin + threadIdx.x; at < range.end; at += GPU_WARP)
        atomicExch(&seen[stored_column(x, at) / word_bits], 0U);
    __syncwarp();
}

/* For each warp, a bitmap of the columns and a fault, all zeros at first. */
struct WarpWorkspace {
    int64_t warps, words;
    phi_fault *faults;
    unsigned *bitmaps;
};

/* A warp takes every gridDim.x-th row, and stops at its first fault. The place is the row. */
__global__ void __launch_bounds__(GPU_WARP)
    check_sparse(phi_matrix x, bool refuse_negative, WarpWorkspace workspace, int64_t *first)
{
    unsigned *seen = workspace.bitmaps + blockIdx.x * workspace.words;
    for (int64_t row = blockIdx.x; row < x.rows; row += gridDim.x) {
        const Range range = unchecked_range(x, row);
        phi_fault fault = {PHI_FAULT_ROW_STARTS, row, 0};
        if (lies_in_arrays(x, range)) fault = check_cells(x, row, range, refuse_negative, seen);
        const unsigned faulty = __ballot_sync(full_mask, fault.kind != PHI_FAULT_NONE);
        if (faulty != 0) {
            if (int(threadIdx.x) != __ffs(int(faulty)) - 1) return;
            workspace.faults[blockIdx.x] = fault;
            atomicMin(as_atomic(first), uint64_t(row));
            return;
        }
        clear_bitmap(x, range, seen);
    }
}

__global__ void __launch_bounds__(GPU_WARP)
    mark_sparse(phi_rows rows, WarpWorkspace workspace, phi_array out)
{
    unsigned *seen = workspace.bitmaps + blockIdx.x * workspace.words;
    for (int64_t i = blockIdx.x; i < rows.count; i += gridDim.x) {
        const int64_t row = row_number(rows, i);
        const Range range = stored_range(rows.x, row);
        if (!is_readable(rows.x, unchecked_range(rows.x, row)) ||
            check_cells(rows.x, row, range, false, seen).kind != PHI_FAULT_NONE)
            mark_row(out, i);
        clear_bitmap(rows.x, range, seen);
    }
}

phi_status take_warp_workspace(phi_backend *backend, int64_t rows, int64_t columns,
                               WarpWorkspace *workspace)
{
    const int64_t words = gpu_divide_up(columns, word_bits);
    const auto warp_bytes = int64_t(sizeof(phi_fault) + words * sizeof(unsigned));
    const int64_t warps =
        gpu_scratch_fit(backend, GPU_SCRATCH_BLOCK, warp_bytes, warp_blocks(backend, rows));
    void *memory = nullptr;
    PHI_TRY(gpu_scratch_bytes(backend, GPU_SCRATCH_BLOCK, warps * warp_bytes, &memory));
    GPU_CALL(backend, cudaMemsetAsync, memory, 0, size_t(warps * warp_bytes),
             gpu_of(backend)->stream);
    auto *faults = static_cast<phi_fault *>(memory);
    *workspace = {warps, words, faults, reinterpret_cast<unsigned *>(faults + warps)};
    return PHI_OK;
}

/* The bitmaps are cleared once, and then stay in the cache. If the rows' cells were not counted,
 * this assumes one cell in each. */
gpu_work checking(const phi_rows &rows, const WarpWorkspace &workspace)
{
    phi_shape shape = phi_rows_shape(&rows);
    if (rows.cells == 0) shape.cells_a_row = 1;
    return {0, 0,
            phi_shape_bytes(shape) + double(rows.count * phi_type_bytes(rows.x.index_type)) +
                double(workspace.warps * workspace.words) * sizeof(unsigned)};
}

phi_status find_dense_fault(phi_backend *backend, const phi_matrix *x, bool refuse_negative,
                            int64_t *first, phi_fault *fault)
{
    const phi_array cells = phi_matrix_array(x);
    int64_t place = 0;
    PHI_TRY(for_each_cell(backend, cells, CheckDense{cells, refuse_negative, first}));
    PHI_TRY(gpu_read(backend, &place, first, sizeof place));
    if (place < 0 || gpu_is_dry(backend)) return PHI_OK;
    const int64_t cell = place / fault_kinds;
    *fault = {phi_fault_kind(place % fault_kinds), cell / x->columns, cell % x->columns};
    return PHI_OK;
}

phi_status find_sparse_fault(phi_backend *backend, const phi_matrix *x, bool refuse_negative,
                             int64_t *first, phi_fault *fault)
{
    WarpWorkspace workspace;
    PHI_TRY(take_warp_workspace(backend, x->rows, x->columns, &workspace));
    PHI_TRY(launch(backend, checking(phi_all_rows(x), workspace), check_sparse,
                   extent(workspace.warps), extent(GPU_WARP), 0, *x, refuse_negative, workspace,
                   first));
    int64_t row = 0;
    PHI_TRY(gpu_read(backend, &row, first, sizeof row));
    return row < 0 || gpu_is_dry(backend)
               ? PHI_OK
               : gpu_read(backend, fault, &workspace.faults[row % workspace.warps], sizeof *fault);
}

} // namespace

phi_status gpu_gather_weighted(phi_backend *backend, const phi_rows *rows, const double *weights,
                               phi_array extra, phi_array out)
{
    const Gather gather = {*rows, weights, extra, out};
    PHI_TRY(gather_cells(backend, gather));
    if (rows->x.layout != PHI_CSR || gpu_is_empty(out)) return PHI_OK;
    return launch(backend, scattering(gather), scatter_stored_cells,
                  extent(warp_blocks(backend, rows->count)), extent(GPU_WARP), 0, gather);
}

phi_status gpu_gather(phi_backend *backend, const phi_rows *rows, phi_array out)
{
    return gpu_gather_weighted(backend, rows, nullptr, phi_no_array(), out);
}

phi_status gpu_find_fault(phi_backend *backend, const phi_matrix *x, bool refuse_negative,
                          phi_fault *fault)
{
    *fault = {PHI_FAULT_NONE, 0, 0};
    if (x->rows == 0) return PHI_OK;
    void *first = nullptr;
    PHI_TRY(gpu_scratch_bytes(backend, GPU_SCRATCH_VECTORS, sizeof(int64_t), &first));
    GPU_CALL(backend, cudaMemsetAsync, first, UINT8_MAX, sizeof(int64_t), gpu_of(backend)->stream);
    const auto find = x->layout == PHI_CSR ? find_sparse_fault : find_dense_fault;
    return find(backend, x, refuse_negative, static_cast<int64_t *>(first), fault);
}

phi_status gpu_mark_faults(phi_backend *backend, const phi_rows *rows, phi_array out)
{
    if (gpu_is_empty(out)) return PHI_OK;
    if (rows->x.layout != PHI_CSR)
        return for_each_cell(backend, phi_row_range(phi_matrix_array(&rows->x), 0, rows->count),
                             MarkDense{*rows, out});
    WarpWorkspace workspace;
    PHI_TRY(take_warp_workspace(backend, rows->count, rows->x.columns, &workspace));
    return launch(backend, checking(*rows, workspace), mark_sparse, extent(workspace.warps),
                  extent(GPU_WARP), 0, *rows, workspace, out);
}
