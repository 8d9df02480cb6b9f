/* Rows as they are: checked, or gathered into a dense array. */
#include "kernels/loops.cuh"

namespace
{

/* ---- Gathering */

/* out = diag(sqrt(weights)) [Z 1 extra], as far as out has columns. */
struct Gather {
    phi_rows rows;
    const double *weights;
    phi_array extra, out;

    [[nodiscard]] GPU_INLINE double standardised(double x, int64_t j) const
    {
        return (x - value_or(rows.shift, j, 0)) * value_or(rows.scale, j, 1);
    }

    GPU_INLINE void put(int64_t i, int64_t row, int64_t j, double value) const
    {
        if (weights) value = weights[row] == 0 ? 0 : sqrt(weights[row]) * value;
        set(out, i, j, value);
    }

    /* Here every cell of a CSR row is 0; ScatterStoredCells follows. */
    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        const phi_matrix &x = rows.x;
        const int64_t row = row_number(rows, i);
        double value = 1;
        if (j > x.columns)
            value = get(extra, i, j - x.columns - 1);
        else if (j < x.columns)
            value =
                standardised(x.layout == PHI_CSR ? 0 : stored_value(x, dense_place(x, row, j)), j);
        put(i, row, j, value);
    }

    GPU_COST
    {
        return {weights ? 26 : 6, (rows.x.layout == PHI_CSR ? 0
                                   : rows.x.type == PHI_F32 ? 4
                                                            : 8) +
                                      cell_bytes(out)};
    }
};

/* `lanes` threads share out the stored cells of each row. */
struct ScatterStoredCells {
    Gather gather;
    int64_t lanes;

    GPU_INLINE void operator()(int64_t lane, int64_t i) const
    {
        const phi_matrix &x = gather.rows.x;
        const int64_t row = row_number(gather.rows, i);
        const Span span = span_of(x, row);
        for (int64_t at = span.begin + lane; at < span.end; at += lanes) {
            const int64_t j = stored_column(x, at);
            gather.put(i, row, j, gather.standardised(stored_value(x, at), j));
        }
    }

    GPU_COST
    {
        return {0, 0};
    }
};

/* ---- Checking. Each kernel lowers *first, which starts as all ones, to where it finds a fault. */

GPU_INLINE phi_fault_kind value_fault(double value, bool refuse_negative)
{
    if (!isfinite(value)) return PHI_FAULT_NOT_FINITE;
    return refuse_negative && value < 0 ? PHI_FAULT_NEGATIVE : PHI_FAULT_NONE;
}

constexpr int64_t fault_kinds = PHI_FAULT_NEGATIVE + 1;

/* The place is a number whose digits are the row, the column and the kind. */
struct CheckDense {
    phi_array x;
    bool refuse_negative;
    int64_t *first;

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        const phi_fault_kind kind = value_fault(get(x, i, j), refuse_negative);
        if (kind != PHI_FAULT_NONE)
            atomicMin(as_atomic(first), uint64_t((i * x.columns + j) * fault_kinds + kind));
    }

    GPU_COST
    {
        return {0, cell_bytes(x)};
    }
};

constexpr int64_t word_bits = 32;

/* The fault of a lane's first cell that has one. `seen` has a bit for each column. */
GPU_INLINE phi_fault check_cells(const phi_matrix &x, int64_t row, Span span, bool refuse_negative,
                                 unsigned *seen)
{
    for (int64_t at = span.begin + threadIdx.x; at < span.end; at += GPU_WARP) {
        const int64_t column = stored_column(x, at);
        if (column < 0 || column >= x.columns) return {PHI_FAULT_INDEX, row, column};
        const unsigned bit = 1U << column % word_bits;
        if (atomicOr(&seen[column / word_bits], bit) & bit) return {PHI_FAULT_REPEAT, row, column};
        const phi_fault_kind kind = value_fault(stored_value(x, at), refuse_negative);
        if (kind != PHI_FAULT_NONE) return {kind, row, column};
    }
    return {PHI_FAULT_NONE, row, 0};
}

/* A warp takes every gridDim.x-th row, and stops at its first fault. The place is the row. */
__global__ void __launch_bounds__(GPU_WARP)
    check_sparse(phi_matrix x, bool refuse_negative, unsigned *bitmaps, int64_t words,
                 phi_fault *faults, int64_t *first)
{
    unsigned *seen = bitmaps + blockIdx.x * words;
    const Span all = {span_of(x, 0).begin, span_of(x, x.rows - 1).end};
    for (int64_t row = blockIdx.x; row < x.rows; row += gridDim.x) {
        const Span span = span_of(x, row);
        phi_fault fault = {PHI_FAULT_ROW_STARTS, row, 0};
        if (0 <= all.begin && all.begin <= span.begin && span.begin <= span.end &&
            span.end <= all.end)
            fault = check_cells(x, row, span, refuse_negative, seen);
        const unsigned faulty = __ballot_sync(all_lanes, fault.kind != PHI_FAULT_NONE);
        if (faulty != 0) {
            if (int(threadIdx.x) != __ffs(int(faulty)) - 1) return;
            faults[blockIdx.x] = fault;
            atomicMin(as_atomic(first), uint64_t(row));
            return;
        }
        __syncwarp();
        for (int64_t at = span.begin + threadIdx.x; at < span.end; at += GPU_WARP)
            atomicExch(&seen[stored_column(x, at) / word_bits], 0U);
        __syncwarp();
    }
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
    const int64_t words = gpu_divide_up(x->columns, word_bits);
    const auto warp_bytes = int64_t(sizeof(phi_fault) + words * sizeof(unsigned));
    const int64_t warps =
        gpu_scratch_fit(backend, GPU_SCRATCH_BLOCK, warp_bytes, warp_blocks(backend, x->rows));
    void *memory = nullptr;
    PHI_TRY(gpu_scratch_bytes(backend, GPU_SCRATCH_BLOCK, warps * warp_bytes, &memory));
    GPU_CALL(backend, cudaMemsetAsync, memory, 0, size_t(warps * warp_bytes),
             gpu_of(backend)->stream);
    auto *faults = static_cast<phi_fault *>(memory);
    PHI_TRY(launch(backend, {}, check_sparse, extent(warps), extent(GPU_WARP), 0, *x,
                   refuse_negative, reinterpret_cast<unsigned *>(faults + warps), words, faults,
                   first));
    int64_t row = 0;
    PHI_TRY(gpu_read(backend, &row, first, sizeof row));
    return row < 0 || gpu_is_dry(backend)
               ? PHI_OK
               : gpu_read(backend, fault, &faults[row % warps], sizeof *fault);
}

} // namespace

phi_status gpu_gather_weighted(phi_backend *backend, const phi_rows *rows, const double *weights,
                               phi_array extra, phi_array out)
{
    const Gather gather = {*rows, weights, extra, out};
    if (rows->x.layout != PHI_CSR)
        return for_each_cell(backend, out, phi_matrix_array(&rows->x), gather);
    PHI_TRY(for_each_cell(backend, out, gather));
    const int64_t lanes = phi_min(rows->x.columns, GPU_WARP);
    return for_each_cell(backend, gpu_array(PHI_F64, nullptr, lanes, rows->count),
                         ScatterStoredCells{gather, lanes});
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
