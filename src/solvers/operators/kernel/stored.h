/* The one stored copy of K. It serves every output, and the later fits of a path or a fold, until
 * phi_watch_forget. In a search, the folds share a K of all the data's rows. */
#ifndef PHI_SOLVERS_KERNEL_STORED_H
#define PHI_SOLVERS_KERNEL_STORED_H

#include "solvers/operators/kernel/training.h"

/* What watch->setup points to in an exact kernel fit. All of it lives in watch->kept. */
typedef struct phi_kernel_setup {
    phi_array matrix;     /* the lower triangle of K, or no array */
    double seconds_spent; /* the price of the kernel values that were made and not stored */
    bool of_all_rows;     /* it is indexed by the data's rows and not by the points */
    void *preconditioner; /* a method's own, or NULL */
    double preconditioner_bytes;
    /* After phi_mirror_kernel: the matrix as a precomputed kernel, whose rows are the points. */
    bool mirrored;
    phi_evaluator evaluator;
    phi_points points;
} phi_kernel_setup;

/* The problem's set-up, which is made empty if there is none. */
phi_status phi_kernel_setup_of(const phi_problem *problem, phi_kernel_setup **setup);

static inline phi_array phi_stored_kernel(const phi_problem *problem)
{
    const phi_kernel_setup *setup = problem->watch->setup;
    return setup ? setup->matrix : phi_no_array();
}

/* The K of all the data's rows, with both triangles; or no array. */
static inline phi_array phi_kernel_of_all_rows(const phi_problem *problem)
{
    const bool exact = problem->kernel.kind != PHI_KERNEL_NONE && problem->options.landmarks == 0;
    const phi_kernel_setup *setup = exact ? problem->watch->setup : NULL;
    return setup && setup->of_all_rows ? setup->matrix : phi_no_array();
}

/* phi_watch_forget, when only the weights change: a K of all rows stays. */
void phi_watch_reweighed(const phi_problem *problem);

/* Make the lower triangle, in one pass, unless it is stored. A count only counts its bytes. */
phi_status phi_store_kernel(const phi_training *training);

/* Find a new fit's points in the K of all rows, if one is stored. */
phi_status phi_find_stored_points(const phi_training *training);

/* The rows of the matrix that phi_mirror_kernel would store. */
int64_t phi_mirrored_rows(const phi_training *training);

/* Store it with both triangles, so that any row can be read. */
phi_status phi_mirror_kernel(const phi_training *training);
phi_status phi_count_mirrored_kernel(const phi_training *training, double *bytes);

#endif
