#include "io/model_file.h"

#include "core/loss.h"
#include "core/views.h"

#include <math.h>

/* ---- The arrays ------------------------------------------------------------------------------ */

typedef struct field {
    const char *name;
    phi_type type;
    size_t offset;
} field;

_Static_assert(sizeof(phi_solver) == sizeof(int32_t) && sizeof(phi_stop) == sizeof(int32_t),
               "enumerators are stored as I32");

static const field model_fields[] = {
    {"loss_parameter", PHI_F64, offsetof(phi_model, loss_parameter)},
    {"gamma", PHI_F64, offsetof(phi_model, kernel.gamma)},
    {"coef0", PHI_F64, offsetof(phi_model, kernel.coef0)},
    {"degree", PHI_I32, offsetof(phi_model, kernel.degree)},
    {"total_weight", PHI_F64, offsetof(phi_model, total_weight)},
    {0}};

static const field report_fields[] = {
    {"report.mu", PHI_F64, offsetof(phi_report, mu)},
    {"report.objective", PHI_F64, offsetof(phi_report, objective)},
    {"report.risk", PHI_F64, offsetof(phi_report, risk)},
    {"report.gap", PHI_F64, offsetof(phi_report, gap)},
    {"report.passes", PHI_F64, offsetof(phi_report, passes)},
    {"report.iterations", PHI_I64, offsetof(phi_report, iterations)},
    {"report.solver", PHI_I32, offsetof(phi_report, solver)},
    {"report.stop", PHI_I32, offsetof(phi_report, stop)},
    {"report.score", PHI_F64, offsetof(phi_report, score)},
    {"report.degrees_of_freedom", PHI_F64, offsetof(phi_report, degrees_of_freedom)},
    {"report.log_likelihood", PHI_F64, offsetof(phi_report, log_likelihood)},
    {0}};

static const field curve_fields[] = {
    {"curve.mu", PHI_F64, offsetof(phi_curve_point, mu)},
    {"curve.gamma", PHI_F64, offsetof(phi_curve_point, gamma)},
    {"curve.score", PHI_F64, offsetof(phi_curve_point, score)},
    {"curve.standard_error", PHI_F64, offsetof(phi_curve_point, standard_error)},
    {"curve.risk", PHI_F64, offsetof(phi_curve_point, risk)},
    {"curve.error", PHI_F64, offsetof(phi_curve_point, error)},
    {"curve.loo", PHI_F64, offsetof(phi_curve_point, loo)},
    {"curve.gcv", PHI_F64, offsetof(phi_curve_point, gcv)},
    {"curve.degrees_of_freedom", PHI_F64, offsetof(phi_curve_point, degrees_of_freedom)},
    {"curve.log_likelihood", PHI_F64, offsetof(phi_curve_point, log_likelihood)},
    {0}};

/* Those that a file may lack. */
static const field newer_report_fields[] = {{"report.l1", PHI_F64, offsetof(phi_report, l1)}, {0}};

static const field newer_curve_fields[] = {
    {"curve.l1", PHI_F64, offsetof(phi_curve_point, l1)},
    {"curve.nonzero", PHI_F64, offsetof(phi_curve_point, nonzero)},
    {"curve.auc", PHI_F64, offsetof(phi_curve_point, auc)},
    {"curve.log_loss", PHI_F64, offsetof(phi_curve_point, log_loss)},
    {"curve.balanced_error", PHI_F64, offsetof(phi_curve_point, balanced_error)},
    {"curve.r2", PHI_F64, offsetof(phi_curve_point, r2)},
    {0}};

static bool has_field(const field *fields, const char *name)
{
    while (fields->name && strcmp(fields->name, name) != 0) fields++;
    return fields->name;
}

bool phi_tensor_is_optional(const char *name)
{
    return has_field(newer_report_fields, name) || has_field(newer_curve_fields, name);
}

/* Wider elements go first, so that every array in the file is aligned. */
static void add(phi_tensor_list *list, phi_tensor tensor)
{
    int at = list->count++;
    for (; at > 0 && phi_type_bytes(list->tensors[at - 1].type) < phi_type_bytes(tensor.type); at--)
        list->tensors[at] = list->tensors[at - 1];
    list->tensors[at] = tensor;
}

static phi_tensor vector_of(const char *name, phi_type type, const void *values, int64_t count,
                            int64_t step_bytes)
{
    return (phi_tensor){name, type, 1, {count, 1}, {step_bytes, 0}, (void *)values};
}

static phi_tensor matrix_of(const char *name, phi_type type, const void *values, int64_t rows,
                            int64_t columns, int64_t stride)
{
    const int64_t bytes = phi_type_bytes(type);
    return (phi_tensor){name, type, 2, {rows, columns}, {stride * bytes, bytes}, (void *)values};
}

static void add_vector(phi_tensor_list *list, const char *name, phi_type type, const void *values,
                       int64_t count)
{
    add(list, vector_of(name, type, values, count, phi_type_bytes(type)));
}

/* Each field of an array of structs becomes an array of its own. */
static void add_fields(phi_tensor_list *list, const field *fields, phi_tensor structs)
{
    for (; fields->name; fields++) {
        phi_tensor tensor = structs;
        tensor.name = fields->name;
        tensor.type = fields->type;
        tensor.values = (char *)structs.values + fields->offset;
        add(list, tensor);
    }
}

static void add_support(phi_tensor_list *list, const phi_model *model, int64_t sparse_values)
{
    const phi_matrix *support = &model->support;
    const int64_t terms = model->terms, columns = model->columns;
    if (support->layout != PHI_CSR || terms == 0) {
        add(list, matrix_of("support", support->type, support->values, terms, columns, columns));
        return;
    }
    add_vector(list, "support.row_starts", support->index_type, support->row_starts, terms + 1);
    add_vector(list, "support.column_indices", support->index_type, support->column_indices,
               sparse_values);
    add_vector(list, "support.values", support->type, support->values, sparse_values);
}

static void add_records(phi_tensor_list *list, const phi_model *model)
{
    const int64_t outputs = model->outputs, length = model->curve_length;
    const int64_t point_bytes = sizeof(phi_curve_point);
    add_fields(list, model_fields, (phi_tensor){.shape = {1, 1}, .values = (void *)model});
    const phi_tensor reports =
        vector_of(NULL, PHI_F64, model->reports, outputs, sizeof(phi_report));
    add_fields(list, report_fields, reports);
    add_fields(list, newer_report_fields, reports);
    if (length == 0) return;
    const phi_tensor curve = {.dimensions = 2,
                              .shape = {outputs, length},
                              .steps = {length * point_bytes, point_bytes},
                              .values = model->curve};
    add_fields(list, curve_fields, curve);
    add_fields(list, newer_curve_fields, curve);
}

void phi_list_tensors(const phi_model *model, int64_t sparse_values, phi_tensor_list *list)
{
    const phi_labels *labels = &model->labels;
    const int64_t outputs = model->outputs, terms = model->terms, duals = model->dual_count;
    list->count = 0;
    add(list, matrix_of("coefficients", PHI_F64, model->coefficients, outputs, terms, terms + 1));
    add(list, vector_of("intercepts", PHI_F64, model->coefficients + terms, outputs,
                        (terms + 1) * (int64_t)sizeof(double)));
    if (labels->class_count > 0)
        add_vector(list, "classes", PHI_F64, labels->classes, labels->class_count);
    if (model->shift) add_vector(list, "column_shifts", PHI_F64, model->shift, model->columns);
    if (model->scale) add_vector(list, "column_scales", PHI_F64, model->scale, model->columns);
    if (model->deviations)
        add_vector(list, "column_deviations", PHI_F64, model->deviations, model->columns);
    if (model->link_offsets) {
        add(list, (phi_tensor){"link_slope", PHI_F64, .shape = {1, 1},
                               .values = (void *)&model->link_slope});
        add_vector(list, "link_offsets", PHI_F64, model->link_offsets, outputs);
    }
    if (phi_model_has_support(model)) add_support(list, model, sparse_values);
    if (model->kernel.kind != PHI_KERNEL_NONE)
        add_vector(list, "support_indices", PHI_I64, model->support_indices, terms);
    if (model->support_weights)
        add_vector(list, "support_weights", PHI_F64, model->support_weights, terms);
    if (duals > 0) add(list, matrix_of("duals", PHI_F64, model->duals, outputs, duals, duals));
    if (labels->schema && labels->schema->missing == PHI_MISSING_MEAN)
        add(list, vector_of("schema.means", PHI_F64, &labels->schema->columns->mean,
                            labels->schema->column_count, sizeof(phi_schema_column)));
    add_records(list, model);
    if (model->support_weights)
        add(list, vector_of(PHI_AMPLITUDE_TENSOR, PHI_F64, &model->reports->amplitude, outputs,
                            sizeof(phi_report)));
}

int phi_format_version_of(const phi_model *model)
{
    const phi_schema *schema = model->labels.schema;
    for (int64_t j = 0; schema && j < schema->column_count; j++)
        if (schema->columns[j].kind == PHI_COLUMN_CATEGORIES) return 2;
    if (model->link_offsets || model->loss >= PHI_LOSS_SOFTMAX ||
        model->criterion >= PHI_CRITERION_AUC)
        return 2;
    const bool gives_variances = model->support_weights && phi_model_has_support(model);
    for (int64_t i = 0; i < model->outputs; i++) {
        const phi_report *report = &model->reports[i];
        if (report->l1 > 0 || report->solver >= PHI_SOLVER_PROXIMAL_NEWTON ||
            (gives_variances && report->amplitude != 1))
            return 2;
    }
    return 1;
}

/* ---- Checks ---------------------------------------------------------------------------------- */

static phi_status expect(bool holds, const char *what)
{
    return holds ? PHI_OK : phi_fail(PHI_ERROR_FORMAT, "the model has invalid %s", what);
}

/* NULL passes. */
static bool all_finite(phi_type type, const void *values, int64_t count, double least)
{
    const phi_array array = phi_array_of(PHI_MEMORY_HOST, type, values, count, 1);
    for (int64_t i = 0; values && i < count; i++) {
        const double value = phi_element(array, i, 0);
        if (!isfinite(value) || value < least) return false;
    }
    return true;
}

static bool classes_are_valid(const phi_model *model)
{
    const phi_labels *labels = &model->labels;
    if (!all_finite(PHI_F64, labels->classes, labels->class_count, -INFINITY)) return false;
    for (int64_t i = 1; i < labels->class_count; i++)
        if (labels->classes[i] <= labels->classes[i - 1]) return false;
    if (labels->class_count > PHI_MAX_CLASSES) return false;
    if (!phi_model_classifies(model)) return labels->class_count == 0 || model->outputs == 1;
    return labels->class_count >= 2 && phi_class_outputs(labels, model->loss) == model->outputs;
}

static bool reports_are_valid(const phi_model *model)
{
    for (int64_t i = 0; i < model->outputs; i++) {
        const phi_report *report = &model->reports[i];
        if (!phi_solver_name(report->solver) || !phi_stop_name(report->stop) || report->mu < 0 ||
            report->iterations < 0 || report->amplitude < 0 || isinf(report->amplitude) ||
            report->l1 < 0 || isinf(report->l1))
            return false;
    }
    return true;
}

static bool link_is_valid(const phi_model *model)
{
    return !model->link_offsets ||
           (phi_model_classifies(model) && all_finite(PHI_F64, &model->link_slope, 1, -INFINITY) &&
            all_finite(PHI_F64, model->link_offsets, model->outputs, -INFINITY));
}

static bool support_indices_are_valid(const phi_model *model)
{
    const bool precomputed = model->kernel.kind == PHI_KERNEL_PRECOMPUTED;
    int64_t previous = -1;
    for (int64_t i = 0; i < model->terms; previous = model->support_indices[i++])
        if (model->support_indices[i] <= previous) return false;
    return previous < (precomputed ? model->columns : model->rows);
}

static bool sparse_rows_are_valid(const phi_matrix *x, int64_t count)
{
    if (phi_index_at(x->row_starts, x->index_type, 0) != 0) return false;
    for (int64_t i = 0; i < x->rows; i++)
        if (phi_index_at(x->row_starts, x->index_type, i) >
            phi_index_at(x->row_starts, x->index_type, i + 1))
            return false;
    for (int64_t i = 0; i < count; i++) {
        const int64_t column = phi_index_at(x->column_indices, x->index_type, i);
        if (column < 0 || column >= x->columns) return false;
    }
    return phi_index_at(x->row_starts, x->index_type, x->rows) == count;
}

static phi_status check_kernel(const phi_model *model, int64_t sparse_values)
{
    const phi_kernel_function *kernel = &model->kernel;
    if (kernel->kind == PHI_KERNEL_NONE)
        return expect(model->terms == model->columns && !model->support_weights, "coefficients");
    PHI_TRY(expect(support_indices_are_valid(model), "support indices"));
    PHI_TRY(expect(all_finite(PHI_F64, model->support_weights, model->terms, 0), "weights"));
    if (!phi_model_has_support(model)) return PHI_OK;

    PHI_TRY(expect(all_finite(PHI_F64, &kernel->gamma, 1, 0), "gamma"));
    if (kernel->kind == PHI_KERNEL_POLYNOMIAL)
        PHI_TRY(expect(kernel->degree >= 0 && all_finite(PHI_F64, &kernel->coef0, 1, 0),
                       "degree or coef0"));
    const phi_matrix *support = &model->support;
    const bool sparse = support->layout == PHI_CSR && model->terms > 0;
    const int64_t count = sparse ? sparse_values : model->terms * model->columns;
    return expect(all_finite(support->type, support->values, count, -INFINITY) &&
                      (!sparse || sparse_rows_are_valid(support, count)),
                  "support rows");
}

phi_status phi_check_model(const phi_model *model, int64_t sparse_values)
{
    const int64_t outputs = model->outputs, columns = model->columns;
    double parameter = model->loss_parameter;
    PHI_TRY(expect(parameter != PHI_DEFAULT && phi_loss_resolve(model->loss, &parameter) == PHI_OK,
                   "loss parameter"));
    PHI_TRY(expect(all_finite(PHI_F64, &model->total_weight, 1, 0), "total weight"));
    PHI_TRY(expect(classes_are_valid(model), "classes"));
    PHI_TRY(expect(phi_check_schema(model->labels.schema, columns) == PHI_OK, "schema"));
    PHI_TRY(expect(reports_are_valid(model), "reports"));
    PHI_TRY(
        expect(all_finite(PHI_F64, model->coefficients, (model->terms + 1) * outputs, -INFINITY),
               "coefficients"));
    PHI_TRY(expect(all_finite(PHI_F64, model->shift, columns, -INFINITY), "column shifts"));
    PHI_TRY(expect(all_finite(PHI_F64, model->scale, columns, 0), "column scales"));
    PHI_TRY(expect(all_finite(PHI_F64, model->deviations, columns, 0), "column deviations"));
    PHI_TRY(expect(link_is_valid(model), "link"));
    PHI_TRY(expect(all_finite(PHI_F64, model->duals, model->dual_count * outputs, -INFINITY),
                   "dual variables"));
    return check_kernel(model, sparse_values);
}
