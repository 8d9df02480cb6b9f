/* Operations on arrays, element by element or column by column. */
#include "kernels/loops.cuh"

namespace
{

GPU_INLINE void copy_cell(const phi_array &to, int64_t to_row, const phi_array &from,
                          int64_t from_row, int64_t j)
{
    if (to.type == PHI_I32 || to.type == PHI_I64)
        set_integer_at(to.values, to.type, place_of(to, to_row, j),
                       integer_at(from.values, from.type, place_of(from, from_row, j)));
    else
        set(to, to_row, j, get(from, from_row, j));
}

/* Each list is optional. */
struct CopyRows {
    phi_array to, from;
    const int64_t *to_list, *from_list;

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        copy_cell(to, to_list ? to_list[i] : i, from, from_list ? from_list[i] : i, j);
    }

    GPU_COST
    {
        return {to.type == from.type ? 0 : 2, cell_bytes(to) + cell_bytes(from)};
    }
};

struct Fill {
    phi_array out;
    double value;

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        set(out, i, j, value);
    }

    GPU_COST
    {
        return {0, cell_bytes(out)};
    }
};

struct Combine {
    phi_array out, a, b;
    double alpha, beta;

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        set(out, i, j, alpha * get(a, i, j) + (b.values ? beta * get(b, i, j) : beta));
    }

    GPU_COST
    {
        return {3, cell_bytes(out) + cell_bytes(a) + cell_bytes(b)};
    }
};

struct Map {
    phi_map kind;
    phi_array out, a, b;

    [[nodiscard]] GPU_INLINE double value(int64_t i, int64_t j) const
    {
        const double x = get(a, i, j);
        if (kind == PHI_MAP_ROOT) return sqrt(Math<double>::real_max(x, 0));
        const double y = get(b, i, j);
        switch (kind) {
        case PHI_MAP_PRODUCT: return x * y;
        case PHI_MAP_ADD_PRODUCT: return get(out, i, j) + x * y;
        case PHI_MAP_QUOTIENT: return y == 0 ? 0 : x / y;
        case PHI_MAP_MAXIMUM: return Math<double>::real_max(x, y);
        default: return x == y ? 1 : 0;
        }
    }

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        set(out, i, j, value(i, j));
    }

    GPU_COST
    {
        return {kind == PHI_MAP_QUOTIENT || kind == PHI_MAP_ROOT ? 20 : 2,
                cell_bytes(out) + cell_bytes(a) + cell_bytes(b)};
    }
};

struct FillUpper {
    phi_array a;
    bool mirror;

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        if (i < j) set(a, i, j, mirror ? get(a, j, i) : 0);
    }

    GPU_COST
    {
        return {0, cell_bytes(a)};
    }
};

struct AddLower {
    phi_array out, a;
    double beta;

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        if (i < j) return;
        set(out, i, j, (beta == 0 ? 0 : beta * get(out, i, j)) + (a.values ? get(a, i, j) : 0));
    }

    GPU_COST
    {
        return {2, cell_bytes(out) + cell_bytes(a) / 2};
    }
};

struct FlagNotFinite {
    phi_array a;
    bool lower;
    int *flag;

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        if ((!lower || i >= j) && !isfinite(get(a, i, j))) atomicOr(flag, 1);
    }

    GPU_COST
    {
        return {0, cell_bytes(a)};
    }
};

struct Products {
    static constexpr int count = 1;
    phi_array a, b;

    GPU_INLINE void add(int64_t i, int64_t j, double *sums) const
    {
        sums[0] += b.values ? get(a, i, j) * get(b, i, j) : get(a, i, j);
    }

    GPU_COST
    {
        return {2, cell_bytes(a) + cell_bytes(b)};
    }
};

struct Slices {
    static constexpr int count = 1;
    const double *partials;
    int64_t cells;

    GPU_INLINE void add(int64_t slice, int64_t cell, double *sums) const
    {
        sums[0] += partials[slice * cells + cell];
    }

    GPU_COST
    {
        return {1, sizeof(double)};
    }
};

/* The conditional write stops the compiler from removing the loads. */
__global__ void __launch_bounds__(GPU_BLOCK_THREADS)
    read_packs(const float *cells, int64_t packs, float unlikely_sum, int *sink)
{
    float sum = 0;
#pragma unroll 4
    for (int64_t at = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; at < packs;
         at += int64_t(gridDim.x) * blockDim.x) {
        const Pack<float> pack = load_pack(cells + at * Pack<float>::size);
        sum += (pack.cells[0] + pack.cells[1]) + (pack.cells[2] + pack.cells[3]);
    }
    if (sum == unlikely_sum) atomicOr(sink, 1);
}

} // namespace

phi_status gpu_check_code(phi_backend *backend)
{
    cudaFuncAttributes attributes;
    const cudaError_t error = cudaFuncGetAttributes(&attributes, read_packs);
    if (error != cudaErrorNoKernelImageForDevice && error != cudaErrorInvalidDeviceFunction &&
        error != cudaErrorUnsupportedPtxVersion)
        return gpu_check(backend, error, "loading the kernels");
    return gpu_fail(backend, PHI_ERROR_DEVICE,
                    "this build has no code for GPU %d (%s): add its architecture to "
                    "CMAKE_CUDA_ARCHITECTURES",
                    gpu_of(backend)->device, backend->traits.name);
}

phi_status gpu_touch(phi_backend *backend, const void *block, int64_t bytes)
{
    const int64_t packs = bytes / int64_t(sizeof(Pack<float>));
    void *sink = nullptr;
    PHI_TRY(gpu_scratch_bytes(backend, GPU_SCRATCH_VECTORS, sizeof(int), &sink));
    const int64_t blocks = gpu_clamp(gpu_divide_up(packs, GPU_BLOCK_THREADS), 1,
                                     gpu_resident_blocks(backend, GPU_BLOCK_THREADS));
    return launch(backend, {0, 0, double(bytes)}, read_packs, extent(blocks),
                  extent(GPU_BLOCK_THREADS), 0, static_cast<const float *>(block), packs, -1.0f / 3,
                  static_cast<int *>(sink));
}

phi_status gpu_copy_on_device(phi_backend *backend, phi_array to, phi_array from)
{
    return for_each_cell(backend, to, from, CopyRows{to, from, nullptr, nullptr});
}

phi_status gpu_take(phi_backend *backend, phi_array out, phi_array from, const int64_t *list)
{
    return for_each_cell(backend, out, from, CopyRows{out, from, nullptr, list});
}

phi_status gpu_scatter(phi_backend *backend, phi_array out, phi_array from, const int64_t *list)
{
    return for_each_cell(backend, from, out, CopyRows{out, from, list, nullptr});
}

phi_status gpu_fill(phi_backend *backend, phi_array out, double value)
{
    return for_each_cell(backend, out, Fill{out, value});
}

phi_status gpu_combine(phi_backend *backend, phi_array out, double alpha, phi_array a, double beta,
                       phi_array b)
{
    return for_each_cell(backend, out, a, Combine{out, a, b, alpha, beta});
}

phi_status gpu_map(phi_backend *backend, phi_map kind, phi_array out, phi_array a, phi_array b)
{
    return for_each_cell(backend, out, a, Map{kind, out, a, b});
}

phi_status gpu_fill_upper(phi_backend *backend, phi_array a, bool mirror)
{
    return for_each_cell(backend, a, mirror ? phi_transposed(a) : a, FillUpper{a, mirror});
}

phi_status gpu_add_lower(phi_backend *backend, phi_array out, double beta, phi_array a)
{
    return for_each_cell(backend, out, AddLower{out, a, beta});
}

phi_status gpu_flag_not_finite(phi_backend *backend, phi_array a, bool lower, int *flag)
{
    return for_each_cell(backend, a, FlagNotFinite{a, lower, flag});
}

phi_status gpu_dots(phi_backend *backend, phi_array out, phi_array a, phi_array b)
{
    return sum_columns(backend, Products{a, b}, a, false, phi_transposed(out));
}

phi_status gpu_sum_slices(phi_backend *backend, const double *partials, int64_t slices,
                          bool accumulate, phi_array out)
{
    return sum_slices(backend, Slices{partials, out.rows * out.columns}, slices, accumulate, out);
}
