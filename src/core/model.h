/* A fitted model. Solvers and the file reader fill it in; after that it never changes. */
#ifndef PHI_CORE_MODEL_H
#define PHI_CORE_MODEL_H

#include "core/labels.h"

/* Everything it points to is on the host, in its arenas. */
struct phi_model {
    phi_arena arena, dual_arena;
    uint64_t identity; /* never reused, unlike an address: the key of a context's cached copy */

    phi_loss loss;
    double loss_parameter;
    phi_kernel_function kernel;
    bool intercept, standardize;
    phi_gap_of gap_of;
    int64_t rows, columns, outputs;
    double total_weight; /* S */
    phi_labels labels;

    /* The penalty and the kernel see (x - shift) * scale. Each is NULL or has one for a column. */
    double *shift, *scale;
    double *deviations; /* of a linear model's raw columns; or NULL */

    /* For each output, `terms` coefficients and then the intercept. A linear model's apply to the
     * raw columns; a kernel model's to its support rows. */
    int64_t terms;
    double *coefficients;

    phi_matrix support;       /* raw, packed, row-major or CSR; unused if linear or precomputed */
    int64_t *support_indices; /* kernel models: ascending training rows */
    double *support_weights;  /* exact kernel ridge, for variances: each support row's weight */

    double link_slope, *link_offsets; /* as in phi_model_info; the offsets may be NULL */

    int64_t dual_count;
    double *duals; /* dual_count for each output */

    phi_report *reports; /* one for each output */
    phi_criterion criterion;
    int64_t curve_length;
    phi_curve_point *curve;                          /* curve_length for each output */
    int64_t unscored_class_count, *unscored_classes; /* as in phi_model_info */
};

/* A model with a new identity and blank reports, and no coefficients yet. */
phi_status phi_model_new(int64_t columns, int64_t outputs, phi_model **model);

/* Stop counting a model against its context's memory limit, before the caller gets it. NULL is
 * ignored. */
void phi_model_detach(phi_model *model);

/* Give `status`; if that is an error, free the model and set it to NULL. */
phi_status phi_model_keep_if(phi_status status, phi_model **model);

/* The maximum-likelihood amplitude of exact kernel ridge: P / (mu m), where m is the number of
 * support rows, minus one with an intercept. NaN if that is undefined. */
double phi_likeliest_amplitude(const phi_model *model, int64_t output);

/* A point whose figures are all NaN. */
phi_curve_point phi_blank_curve_point(void);

/* Allocate zeroed coefficients; duals; and a curve of blank points. */
phi_status phi_model_add_terms(phi_model *model, int64_t terms);
phi_status phi_model_add_duals(phi_model *model, int64_t count);
phi_status phi_model_add_curve(phi_model *model, phi_criterion criterion, int64_t length);

void phi_model_drop_duals(phi_model *model);

/* The coefficients as a (terms + 1) x outputs array. */
static inline phi_array phi_model_array(const phi_model *model)
{
    return phi_host_array(model->coefficients, model->terms + 1, model->outputs);
}

static inline bool phi_model_has_support(const phi_model *model)
{
    return model->kernel.kind != PHI_KERNEL_NONE && model->kernel.kind != PHI_KERNEL_PRECOMPUTED;
}

static inline bool phi_model_classifies(const phi_model *model)
{
    return (phi_loss_properties(model->loss) & PHI_LOSS_IS_MARGIN) != 0;
}

static inline bool phi_model_has_probabilities(const phi_model *model)
{
    return model->link_offsets || (phi_loss_properties(model->loss) & PHI_LOSS_HAS_PROBABILITIES);
}

/* The label that a classifier's output scores against the rest. */
static inline double phi_output_class(const phi_model *model, int64_t output)
{
    return model->labels.classes[model->outputs == 1 ? 1 : output];
}

#endif
