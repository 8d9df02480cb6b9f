/* A kernel matrix, a block at a time: the method that computes it, the block sizes, and each side's
 * scratch space. */
#ifndef PHI_KERNELS_KERNEL_BLOCKS_H
#define PHI_KERNELS_KERNEL_BLOCKS_H

#include "kernels/cross_terms.h"

typedef enum gpu_kernel_method {
    GPU_KERNEL_DIRECT, /* differences of gathered points: narrow rows, and L1 distances */
    GPU_KERNEL_GEMM,   /* cross terms of gathered points, by cuBLAS */
    GPU_KERNEL_SPARSE  /* cross terms of one side's stored cells with the other's points */
} gpu_kernel_method;

typedef struct gpu_kernel_request {
    const phi_kernel_function *kernel;
    const phi_rows *left, *right;
    phi_type arithmetic;
    bool symmetric;        /* both sides are the same rows, and only the lower triangle is made */
    int products;          /* of each value: 0 if the caller keeps them, 1 for K v, 2 for K'(K v) */
    int64_t vectors;       /* in each product */
    int64_t max_left_rows; /* in a block; 0 for no limit */
} gpu_kernel_request;

typedef struct gpu_kernel_side {
    phi_rows rows;
    int64_t block_rows;
    bool stays_sparse;
    /* Scratch space for a block's points, their norms or offsets, and float32 vectors. Each may
     * have no columns. */
    phi_array points, sums, vectors;
    int64_t first;   /* of the block that is loaded, */
    phi_rows loaded; /* which has no rows at the start */
} gpu_kernel_side;

typedef struct gpu_kernel_matrix {
    phi_kernel_function kernel;
    phi_measure measure;
    gpu_kernel_method method;
    phi_type type; /* of the points and the tile */
    bool symmetric;
    bool fused;         /* products are taken as the values are made, and there is no tile */
    double value_flops; /* about, with its products */
    double *zero_row;   /* for shifted dot products of sparse rows; else NULL */
    gpu_kernel_side left, right;
    phi_array tile; /* scratch space for a block; with two products, for whole rows */
} gpu_kernel_matrix;

/* The block whose first cell is (row, column). In a symmetric matrix, a column of blocks starts on
 * the diagonal. */
typedef struct gpu_kernel_block {
    int64_t row, column, rows, columns;
    bool lower;
} gpu_kernel_block;

/* Plan, and take GPU_SCRATCH_BLOCK. The left side must have rows. */
phi_status gpu_open_kernel_matrix(phi_backend *backend, const gpu_kernel_request *request,
                                  gpu_kernel_matrix *matrix);
gpu_kernel_block gpu_block_at(const gpu_kernel_matrix *matrix, int64_t row, int64_t column);
/* out = the block's values, column-major. */
phi_status gpu_make_block(phi_backend *backend, gpu_kernel_matrix *matrix, gpu_kernel_block block,
                          phi_array out);
/* For GPU_KERNEL_DIRECT: the block's points. */
phi_status gpu_load_pairs(phi_backend *backend, gpu_kernel_matrix *matrix, gpu_kernel_block block,
                          gpu_point_pairs *pairs);

#endif
