/* Models in the text formats of LIBLINEAR and LIBSVM. */
#include "core/views.h"
#include "io/model_file.h"
#include "io/sink.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <phirisk/io.h>
#include <stdlib.h>

const char *phi_export_name(phi_export format)
{
    static const char *const names[] = {"liblinear", "libsvm"};
    return (size_t)format < sizeof names / sizeof *names ? names[format] : NULL;
}

static phi_status cannot_hold(phi_export format, const char *what)
{
    return phi_fail(PHI_ERROR_UNSUPPORTED, "a %s model file cannot hold %s",
                    phi_export_name(format), what);
}

static const double *coefficients_of(const phi_model *model, int64_t output)
{
    return model->coefficients + output * (model->terms + 1);
}

static double intercept_of(const phi_model *model, int64_t output)
{
    return coefficients_of(model, output)[model->terms];
}

static int64_t class_count_of(const phi_model *model)
{
    return phi_model_classifies(model) ? model->labels.class_count : 2;
}

static phi_status check_outputs(const phi_model *model, phi_export format)
{
    const phi_labels *labels = &model->labels;
    if (!phi_model_classifies(model))
        return model->outputs == 1 ? PHI_OK : cannot_hold(format, "more than one target");
    if (labels->class_names) return cannot_hold(format, "labels that are words");
    for (int64_t i = 0; i < labels->class_count; i++)
        if (labels->classes[i] != trunc(labels->classes[i]) || fabs(labels->classes[i]) > INT32_MAX)
            return cannot_hold(format, "labels other than 32-bit integers");
    return PHI_OK;
}

/* Both formats give a positive score to the first of two labels. */
static phi_status print_labels(const phi_model *model, phi_bytes *text)
{
    const phi_labels *labels = &model->labels;
    PHI_TRY(phi_bytes_print(text, "label"));
    for (int64_t i = 0; i < labels->class_count; i++)
        PHI_TRY(phi_bytes_print(text, " %d",
                                (int)labels->classes[labels->class_count == 2 ? 1 - i : i]));
    return phi_bytes_print(text, "\n");
}

/* Neither format has a link, or two scores for two classes. This gives a model with neither that
 * predicts the same labels, and for two classes the same probabilities. It borrows from `model`. */
static phi_status without_link(phi_arena *arena, const phi_model *model, phi_model *plain)
{
    const int64_t width = model->terms + 1;
    *plain = *model;
    if (!model->link_offsets && model->loss != PHI_LOSS_SOFTMAX) return PHI_OK;
    double *w = NULL;
    PHI_TRY(PHI_ARENA_COPY(arena, model->coefficients, width * model->outputs, &w));
    for (int64_t output = 0; model->link_offsets && output < model->outputs; output++) {
        for (int64_t j = 0; j < width; j++) w[output * width + j] *= model->link_slope;
        w[output * width + model->terms] += model->link_offsets[output];
    }
    for (int64_t j = 0; model->outputs == 2 && j < width; j++) w[j] = w[width + j] - w[j];
    plain->coefficients = w;
    plain->link_offsets = NULL;
    plain->loss = model->outputs > 2 ? PHI_LOSS_SOFTMAX : PHI_LOSS_LOGISTIC;
    plain->outputs = phi_class_outputs(&model->labels, plain->loss);
    return PHI_OK;
}

/* ---- LIBLINEAR ------------------------------------------------------------------------------- */

/* The solver only tells liblinear-predict what the scores mean, so the nearest will do. LIBLINEAR
 * would scale a softmax's sigmoids to sum to 1, so it gets a solver that gives no probabilities. */
static const char *liblinear_solver(const phi_model *model)
{
    const bool sparse = model->reports->l1 > 0;
    switch (model->loss) {
    case PHI_LOSS_LOGISTIC: return sparse ? "L1R_LR" : "L2R_LR";
    case PHI_LOSS_SOFTMAX: return "MCSVM_CS";
    case PHI_LOSS_SQUARED_HINGE: return sparse ? "L1R_L2LOSS_SVC" : "L2R_L2LOSS_SVC";
    case PHI_LOSS_HINGE: return "L2R_L1LOSS_SVC_DUAL";
    case PHI_LOSS_ABSOLUTE:
    case PHI_LOSS_QUANTILE:
    case PHI_LOSS_EPS_INSENSITIVE: return "L2R_L1LOSS_SVR_DUAL";
    default: return phi_model_classifies(model) ? "L2R_L2LOSS_SVC" : "L2R_L2LOSS_SVR";
    }
}

static phi_status print_liblinear(const phi_model *model, phi_bytes *text)
{
    if (model->kernel.kind != PHI_KERNEL_NONE)
        return cannot_hold(PHI_EXPORT_LIBLINEAR, "a kernel; export to libsvm");
    if (model->labels.index_base == 0)
        return cannot_hold(PHI_EXPORT_LIBLINEAR, "columns counted from 0; export to libsvm");
    PHI_TRY(phi_bytes_print(text, "solver_type %s\nnr_class %" PRId64 "\n", liblinear_solver(model),
                            class_count_of(model)));
    if (phi_model_classifies(model)) PHI_TRY(print_labels(model, text));
    /* With a bias of 1, the intercepts are the weights of one more column. */
    PHI_TRY(phi_bytes_print(text, "nr_feature %" PRId64 "\nbias 1\nw\n", model->columns));
    for (int64_t term = 0; term <= model->columns; term++) {
        for (int64_t output = 0; output < model->outputs; output++)
            PHI_TRY(phi_bytes_print(text, "%.17g ", coefficients_of(model, output)[term]));
        PHI_TRY(phi_bytes_print(text, "\n"));
    }
    return PHI_OK;
}

/* ---- LIBSVM ----------------------------------------------------------------------------------
 * A linear model is one support vector, w, under the linear kernel. Several classes vote in pairs
 * there: class i against class j gets the score f_i - f_j, so the largest f wins all its votes. */

static bool all_equal(const double *values, int64_t count, double wanted)
{
    for (int64_t i = 0; values && i < count; i++)
        if (values[i] != wanted) return false;
    return true;
}

static phi_status print_kernel(const phi_model *model, phi_bytes *text)
{
    const phi_kernel_function *kernel = &model->kernel;
    const bool shifted =
        kernel->kind != PHI_KERNEL_RBF && !all_equal(model->shift, model->columns, 0);
    if (phi_model_has_support(model) && (shifted || !all_equal(model->scale, model->columns, 1)))
        return cannot_hold(PHI_EXPORT_LIBSVM,
                           "a kernel on standardised or scaled columns; scale the data itself");
    switch (kernel->kind) {
    case PHI_KERNEL_NONE:
    case PHI_KERNEL_LINEAR: return phi_bytes_print(text, "kernel_type linear\n");
    case PHI_KERNEL_PRECOMPUTED: return phi_bytes_print(text, "kernel_type precomputed\n");
    case PHI_KERNEL_RBF:
        return phi_bytes_print(text, "kernel_type rbf\ngamma %.17g\n", kernel->gamma);
    case PHI_KERNEL_POLYNOMIAL:
        return phi_bytes_print(text,
                               "kernel_type polynomial\ndegree %d\ngamma %.17g\ncoef0 %.17g\n",
                               kernel->degree, kernel->gamma, kernel->coef0);
    default: return cannot_hold(PHI_EXPORT_LIBSVM, "a Laplacian or Matern kernel");
    }
}

static int64_t vectors_of(const phi_model *model, int64_t output)
{
    if (model->kernel.kind == PHI_KERNEL_NONE) return 1;
    int64_t count = 0;
    for (int64_t term = 0; term < model->terms; term++)
        count += coefficients_of(model, output)[term] != 0;
    return count;
}

static phi_status print_counts_and_intercepts(const phi_model *model, phi_bytes *text)
{
    const int64_t outputs = model->outputs;
    int64_t total = 0;
    for (int64_t i = 0; i < outputs; i++) total += vectors_of(model, i);
    PHI_TRY(phi_bytes_print(text, "nr_class %" PRId64 "\ntotal_sv %" PRId64 "\nrho",
                            class_count_of(model), total));
    if (outputs == 1) PHI_TRY(phi_bytes_print(text, " %.17g", -intercept_of(model, 0)));
    for (int64_t i = 0; i < outputs; i++)
        for (int64_t j = i + 1; j < outputs; j++)
            PHI_TRY(
                phi_bytes_print(text, " %.17g", intercept_of(model, j) - intercept_of(model, i)));
    PHI_TRY(phi_bytes_print(text, "\n"));
    if (!phi_model_classifies(model)) return PHI_OK;

    PHI_TRY(print_labels(model, text));
    PHI_TRY(phi_bytes_print(text, "nr_sv"));
    for (int64_t i = 0; i < outputs; i++)
        PHI_TRY(phi_bytes_print(text, " %" PRId64, vectors_of(model, i)));
    return phi_bytes_print(text, "%s\n", outputs == 1 ? " 0" : "");
}

/* A support vector's coefficient against each other class: negated if that class is earlier. */
static phi_status print_weights(const phi_model *model, int64_t output, double weight,
                                phi_bytes *text)
{
    for (int64_t other = 0; other < class_count_of(model); other++)
        if (other != output)
            PHI_TRY(phi_bytes_print(text, "%.17g ", other < output ? -weight : weight));
    return PHI_OK;
}

static phi_status print_pair(const phi_model *model, int64_t column, double value, phi_bytes *text)
{
    if (value == 0) return PHI_OK;
    return phi_bytes_print(text, "%" PRId64 ":%.17g ", column + model->labels.index_base, value);
}

static phi_status print_dense(const phi_model *model, phi_array row, phi_bytes *text)
{
    for (int64_t j = 0; j < row.rows; j++)
        PHI_TRY(print_pair(model, j, phi_element(row, j, 0), text));
    return PHI_OK;
}

typedef struct pair {
    int64_t column;
    double value;
} pair;

static int compare_pairs(const void *left, const void *right)
{
    const pair *a = left, *b = right;
    return (a->column > b->column) - (a->column < b->column);
}

/* LIBSVM needs the indices to ascend. */
static phi_status print_sparse(const phi_model *model, int64_t term, phi_bytes *pairs,
                               phi_bytes *text)
{
    const phi_matrix *x = &model->support;
    const int64_t start = phi_index_at(x->row_starts, x->index_type, term);
    const int64_t count = phi_index_at(x->row_starts, x->index_type, term + 1) - start;
    const phi_array values = phi_array_of(PHI_MEMORY_HOST, x->type, x->values, start + count, 1);
    PHI_TRY(phi_bytes_reserve(pairs, count * (int64_t)sizeof(pair)));
    pair *sorted = (void *)pairs->data;
    for (int64_t i = 0; i < count; i++)
        sorted[i] = (pair){phi_index_at(x->column_indices, x->index_type, start + i),
                           phi_element(values, start + i, 0)};
    qsort(sorted, (size_t)count, sizeof *sorted, compare_pairs);
    for (int64_t i = 0; i < count; i++)
        PHI_TRY(print_pair(model, sorted[i].column, sorted[i].value, text));
    return PHI_OK;
}

static phi_status print_support_row(const phi_model *model, int64_t term, phi_bytes *text)
{
    const phi_matrix *x = &model->support;
    if (model->kernel.kind == PHI_KERNEL_PRECOMPUTED)
        return phi_bytes_print(text, "0:%" PRId64 " ", model->support_indices[term] + 1);
    if (x->layout != PHI_CSR) {
        const phi_array rows =
            phi_array_of(PHI_MEMORY_HOST, x->type, x->values, model->columns, model->terms);
        return print_dense(model, phi_column(rows, term), text);
    }
    phi_bytes pairs = {0};
    const phi_status status = print_sparse(model, term, &pairs, text);
    phi_bytes_free(&pairs);
    return status;
}

static phi_status print_vectors(const phi_model *model, int64_t output, phi_bytes *text)
{
    const double *coefficients = coefficients_of(model, output);
    if (model->kernel.kind == PHI_KERNEL_NONE) {
        PHI_TRY(print_weights(model, output, 1, text));
        PHI_TRY(print_dense(model, phi_host_array(coefficients, model->columns, 1), text));
        return phi_bytes_print(text, "\n");
    }
    for (int64_t term = 0; term < model->terms; term++) {
        if (coefficients[term] == 0) continue;
        PHI_TRY(print_weights(model, output, coefficients[term], text));
        PHI_TRY(print_support_row(model, term, text));
        PHI_TRY(phi_bytes_print(text, "\n"));
    }
    return PHI_OK;
}

static phi_status print_libsvm(const phi_model *model, phi_bytes *text)
{
    PHI_TRY(phi_bytes_print(text, "svm_type %s\n",
                            phi_model_classifies(model) ? "c_svc" : "epsilon_svr"));
    PHI_TRY(print_kernel(model, text));
    PHI_TRY(print_counts_and_intercepts(model, text));
    PHI_TRY(phi_bytes_print(text, "SV\n"));
    for (int64_t output = 0; output < model->outputs; output++)
        PHI_TRY(print_vectors(model, output, text));
    return PHI_OK;
}

/* Numbers are printed under the C locale, which is set for this thread alone and then restored. */
static phi_status print_model(const phi_model *model, phi_export format, phi_bytes *text)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain) return phi_fail(PHI_ERROR_MEMORY, "not enough memory to export the model");
    locale_t before = uselocale(plain);
    const phi_status status =
        format == PHI_EXPORT_LIBLINEAR ? print_liblinear(model, text) : print_libsvm(model, text);
    uselocale(before);
    freelocale(plain);
    return status;
}

phi_status phi_model_export(const phi_model *model, phi_export format, const char *path)
{
    PHI_REQUIRE(model);
    if (!phi_export_name(format)) return phi_fail(PHI_ERROR_ARGUMENT, "there is no such format");
    PHI_TRY(check_outputs(model, format));
    phi_bytes text = {0};
    phi_arena arena = {0};
    phi_model plain;
    phi_status status = without_link(&arena, model, &plain);
    if (status == PHI_OK) status = print_model(&plain, format, &text);
    if (status == PHI_OK) status = phi_write_file(path, &text);
    phi_bytes_free(&text);
    phi_arena_rewind(&arena, NULL);
    return status;
}
