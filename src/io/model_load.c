/* Reading model files. Every size is checked against the file's before anything is allocated for
 * it. */
#include "io/bounds.h"
#include "io/input.h"
#include "io/model_file.h"
#include "io/number.h"

#include <inttypes.h>
#include <math.h>
#include <phirisk/io.h>

/* ---- Metadata -------------------------------------------------------------------------------- */

static phi_status invalid(const char *key)
{
    return phi_fail(PHI_ERROR_FORMAT, "its \"%s\" is missing or invalid", key);
}

/* Empty if there is no such string. */
static phi_slice text_of(const phi_safetensors *file, const char *key)
{
    const char *text = json_string_value(json_object_get(file->metadata, key));
    return phi_slice_of(text ? text : "");
}

static phi_status read_count(const phi_safetensors *file, const char *key, int64_t least,
                             int64_t most, int64_t *count)
{
    const bool valid = phi_parse_count(text_of(file, key), count);
    return valid && *count >= least && *count <= most ? PHI_OK : invalid(key);
}

static phi_status read_flag(const phi_safetensors *file, const char *key, bool *flag)
{
    int64_t count;
    PHI_TRY(read_count(file, key, 0, 1, &count));
    *flag = count;
    return PHI_OK;
}

/* Set the enumerator `value` to the one that `name_of` gives the key's text for, or return. */
#define READ_ENUMERATOR(file, key, name_of, value)                                                 \
    do {                                                                                           \
        for ((value) = 0; name_of(value); (value)++)                                               \
            if (phi_slice_equals(text_of(file, key), name_of(value))) break;                       \
        if (!name_of(value)) return invalid(key);                                                  \
    } while (0)

static phi_status read_settings(const phi_safetensors *file, phi_model *model)
{
    READ_ENUMERATOR(file, "loss", phi_loss_name, model->loss);
    READ_ENUMERATOR(file, "kernel", phi_kernel_name, model->kernel.kind);
    READ_ENUMERATOR(file, "gap_of", phi_gap_of_name, model->gap_of);
    READ_ENUMERATOR(file, "criterion", phi_criterion_name, model->criterion);
    PHI_TRY(read_flag(file, "intercept", &model->intercept));
    PHI_TRY(read_flag(file, "standardize", &model->standardize));
    PHI_TRY(read_count(file, "rows", 0, PHI_HUGE_COUNT - 1, &model->rows));
    return read_count(file, "index_base", 0, 1, &model->labels.index_base);
}

static phi_status copy_names(const json_t *list, const char *key, int64_t count, phi_arena *arena,
                             const char *const **copy)
{
    if (count == 0 || (int64_t)json_array_size(list) != count) return invalid(key);
    const char **names;
    PHI_TRY(PHI_ARENA_NEW(arena, count, &names));
    for (int64_t i = 0; i < count; i++) {
        names[i] = json_string_value(json_array_get(list, (size_t)i));
        if (!names[i]) return invalid(key);
    }
    return phi_arena_strings(arena, names, count, copy);
}

static phi_status read_names(const phi_safetensors *file, const char *key, int64_t count,
                             phi_arena *arena, const char *const **names)
{
    if (!json_object_get(file->metadata, key)) return PHI_OK;
    const phi_slice text = text_of(file, key);
    json_t *list = NULL;
    phi_status status = phi_parse_json(text.begin, phi_slice_length(text), &list);
    if (status == PHI_OK) status = copy_names(list, key, count, arena, names);
    json_decref(list);
    return status;
}

static phi_status read_schema(const phi_safetensors *file, phi_model *model)
{
    if (!json_object_get(file->metadata, "schema")) return PHI_OK;
    const phi_slice text = text_of(file, "schema");
    json_t *object = NULL;
    phi_status status = phi_parse_json(text.begin, phi_slice_length(text), &object);
    if (status == PHI_OK) status = phi_schema_from_json(object, model);
    json_decref(object);
    return status == PHI_ERROR_FORMAT ? invalid("schema") : status;
}

static phi_status read_all_names(const phi_safetensors *file, phi_model *model)
{
    phi_labels *labels = &model->labels;
    phi_arena *arena = &model->arena;
    PHI_TRY(read_names(file, "class_names", labels->class_count, arena, &labels->class_names));
    PHI_TRY(read_names(file, "column_names", model->columns, arena, &labels->column_names));
    return read_names(file, "target_names", phi_model_targets(model), arena, &labels->target_names);
}

/* ---- Memory for the arrays ------------------------------------------------------------------- */

static bool has(const phi_safetensors *file, const char *name)
{
    return json_object_get(file->header, name) != NULL;
}

/* Memory as large as the named array is in the file. Reading it later checks its type and shape. */
static phi_status allocate(const phi_safetensors *file, const char *name, phi_model *model,
                           phi_tensor *stored, void *pointer)
{
    PHI_TRY(phi_safetensors_find(file, name, stored));
    return phi_arena_host(&model->arena, stored->shape[0] * stored->shape[1],
                          (size_t)phi_type_bytes(stored->type), pointer);
}

static phi_status allocate_if_present(const phi_safetensors *file, const char *name,
                                      phi_model *model, void *pointer)
{
    phi_tensor stored;
    return has(file, name) ? allocate(file, name, model, &stored, pointer) : PHI_OK;
}

/* The length of an array that has a row for each output. */
static phi_status row_length(const phi_safetensors *file, const char *name, int64_t outputs,
                             int64_t *length)
{
    phi_tensor stored;
    PHI_TRY(phi_safetensors_find(file, name, &stored));
    *length = stored.shape[1];
    return stored.shape[0] == outputs ? PHI_OK : invalid(name);
}

static phi_status allocate_support(const phi_safetensors *file, phi_model *model,
                                   int64_t *sparse_values)
{
    phi_matrix *support = &model->support;
    phi_tensor values, indices;
    *support = phi_dense_f64(NULL, model->terms, model->columns);
    if (has(file, "support")) {
        support->stride = model->columns;
        PHI_TRY(allocate(file, "support", model, &values, &support->values));
    } else {
        support->layout = PHI_CSR;
        PHI_TRY(allocate(file, "support.values", model, &values, &support->values));
        PHI_TRY(allocate(file, "support.row_starts", model, &indices, &support->row_starts));
        PHI_TRY(
            allocate(file, "support.column_indices", model, &indices, &support->column_indices));
        if (indices.type != PHI_I64 && indices.type != PHI_I32) return invalid(indices.name);
        support->index_type = indices.type;
        *sparse_values = values.shape[0];
    }
    support->type = values.type;
    return values.type == PHI_F64 || values.type == PHI_F32 ? PHI_OK : invalid(values.name);
}

static phi_status allocate_for_outputs(const phi_safetensors *file, phi_model *model)
{
    int64_t length;
    PHI_TRY(row_length(file, "coefficients", model->outputs, &length));
    PHI_TRY(phi_model_add_terms(model, length));
    if (has(file, "duals")) {
        PHI_TRY(row_length(file, "duals", model->outputs, &length));
        PHI_TRY(phi_model_add_duals(model, length));
    }
    if (!has(file, "curve.mu")) return PHI_OK;
    PHI_TRY(row_length(file, "curve.mu", model->outputs, &length));
    return phi_model_add_curve(model, model->criterion, length);
}

static phi_status allocate_arrays(const phi_safetensors *file, phi_model *model,
                                  int64_t *sparse_values)
{
    PHI_TRY(allocate_for_outputs(file, model));
    if (has(file, "classes")) {
        phi_tensor classes;
        PHI_TRY(allocate(file, "classes", model, &classes, &model->labels.classes));
        model->labels.class_count = classes.shape[0];
    }
    PHI_TRY(allocate_if_present(file, "column_shifts", model, &model->shift));
    PHI_TRY(allocate_if_present(file, "column_scales", model, &model->scale));
    PHI_TRY(allocate_if_present(file, "column_deviations", model, &model->deviations));
    PHI_TRY(allocate_if_present(file, "link_offsets", model, &model->link_offsets));
    PHI_TRY(allocate_if_present(file, "support_weights", model, &model->support_weights));
    if (model->kernel.kind != PHI_KERNEL_NONE)
        PHI_TRY(allocate_if_present(file, "support_indices", model, &model->support_indices));
    return phi_model_has_support(model) ? allocate_support(file, model, sparse_values) : PHI_OK;
}

/* ---- The whole file -------------------------------------------------------------------------- */

static phi_status check_version(const phi_safetensors *file)
{
    if (!phi_slice_equals(text_of(file, "format"), PHI_MODEL_FORMAT))
        return phi_fail(PHI_ERROR_FORMAT, "it is not a phirisk model");
    int64_t version;
    PHI_TRY(read_count(file, "format_version", 1, INT32_MAX, &version));
    if (version <= PHI_MODEL_FORMAT_VERSION) return PHI_OK;
    return phi_fail(PHI_ERROR_FORMAT,
                    "it has format version %" PRId64 ", and this phirisk reads up to %d", version,
                    PHI_MODEL_FORMAT_VERSION);
}

static phi_status create_model(const phi_safetensors *file, phi_model **model)
{
    int64_t columns;
    phi_tensor intercepts;
    PHI_TRY(check_version(file));
    PHI_TRY(read_count(file, "columns", 1, INT32_MAX, &columns));
    PHI_TRY(phi_safetensors_find(file, "intercepts", &intercepts));
    if (intercepts.dimensions != 1 || intercepts.shape[0] == 0) return invalid(intercepts.name);
    return phi_model_new(columns, intercepts.shape[0], model);
}

/* A file with no amplitudes has its likelihoods at an amplitude of 1. A report's is converted to
 * the most likely amplitude, unless cancellation would lose its digits. A curve's is dropped, since
 * the conversion needs each candidate's objective. */
static void derive_amplitudes(phi_model *model)
{
    const double largest_misfit = 1e10, freedom = (double)(model->terms - model->intercept);
    for (int64_t output = 0; output < model->outputs; output++) {
        phi_report *report = &model->reports[output];
        report->amplitude = phi_likeliest_amplitude(model, output);
        const double misfit = freedom * report->amplitude;
        report->log_likelihood += misfit > 0 && misfit < largest_misfit
                                      ? (misfit - freedom * (1 + log(report->amplitude))) / 2
                                      : NAN;
    }
    for (int64_t i = 0; i < model->curve_length * model->outputs; i++)
        model->curve[i].log_likelihood = NAN;
}

static phi_status fill_model(const phi_safetensors *file, phi_model *model)
{
    int64_t sparse_values = 0;
    PHI_TRY(read_settings(file, model));
    PHI_TRY(read_schema(file, model));
    PHI_TRY(allocate_arrays(file, model, &sparse_values));
    phi_tensor_list list;
    phi_list_tensors(model, sparse_values, &list);
    const bool lacks_amplitudes = model->support_weights && !has(file, PHI_AMPLITUDE_TENSOR) &&
                                  phi_slice_equals(text_of(file, "format_version"), "1");
    for (int64_t i = 0; i < model->outputs; i++) model->reports[i].l1 = 0;
    for (int64_t i = 0; i < model->outputs * model->curve_length; i++) model->curve[i].l1 = 0;
    for (int i = 0; i < list.count; i++) {
        const char *name = list.tensors[i].name;
        const bool optional = phi_tensor_is_optional(name) ||
                              (lacks_amplitudes && strcmp(name, PHI_AMPLITUDE_TENSOR) == 0);
        if (!optional || has(file, name)) PHI_TRY(phi_safetensors_read(file, &list.tensors[i]));
    }
    if (lacks_amplitudes) derive_amplitudes(model);
    PHI_TRY(read_all_names(file, model));
    return phi_check_model(model, sparse_values);
}

static phi_status decode(const char *name, const char *bytes, int64_t size, phi_model **model)
{
    phi_safetensors file = {0};
    phi_status status = phi_safetensors_open(bytes, size, &file);
    if (status == PHI_OK) status = create_model(&file, model);
    if (status == PHI_OK) status = phi_model_keep_if(fill_model(&file, *model), model);
    json_decref(file.header);
    return status == PHI_OK ? PHI_OK
                            : phi_fail(status, "cannot load %s: %s", name, phi_last_error());
}

phi_status phi_model_load_bytes(const void *bytes, int64_t size, phi_model **model)
{
    PHI_REQUIRE(model);
    *model = NULL;
    PHI_REQUIRE(bytes);
    return decode("the model", bytes, size, model);
}

/* A file that starts wrong is read no further: it may be a large data file, given by mistake. */
static phi_status read_contents(phi_input *input, const char *path, phi_bytes *contents)
{
    int64_t header_bytes;
    PHI_TRY(phi_input_open(input, path, NULL));
    PHI_TRY(phi_input_take(input, PHI_SAFETENSORS_PREFIX_BYTES, contents));
    if (phi_safetensors_check_prefix(contents->data, contents->size, &header_bytes) != PHI_OK)
        return PHI_OK;
    return phi_input_take(input, input->plain ? input->file_bytes - contents->size : INT64_MAX,
                          contents);
}

phi_status phi_model_load(const char *path, phi_model **model)
{
    PHI_REQUIRE(model);
    *model = NULL;
    phi_input input = {0};
    phi_bytes contents = {0};
    phi_status status = read_contents(&input, path, &contents);
    if (status == PHI_OK) status = decode(input.name, contents.data, contents.size, model);
    phi_bytes_free(&contents);
    phi_input_close(&input);
    return status;
}
