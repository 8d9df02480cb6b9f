/* Writing model files. Real numbers are stored only in arrays, so no locale can touch them. */
#include "core/views.h"
#include "io/model_file.h"
#include "io/sink.h"
#include "io/slice.h"

#include <inttypes.h>
#include <phirisk/io.h>

static phi_status out_of_memory(void)
{
    return phi_fail(PHI_ERROR_MEMORY, "not enough memory to save the model");
}

static phi_status set(json_t *metadata, const char *key, json_t *value)
{
    return json_object_set_new(metadata, key, value) == 0 ? PHI_OK : out_of_memory();
}

static phi_status set_text(json_t *metadata, const char *key, const char *text)
{
    return set(metadata, key, json_string(text));
}

static phi_status set_count(json_t *metadata, const char *key, int64_t count)
{
    return set(metadata, key, json_sprintf("%" PRId64, count));
}

phi_status phi_list_names(json_t *list, const char *key, const char *const *names, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        if (!phi_is_utf8(phi_slice_of(names[i])))
            return phi_fail(PHI_ERROR_ARGUMENT, "%s[%" PRId64 "] is not UTF-8", key, i);
        if (json_array_append_new(list, json_string(names[i])) != 0) return out_of_memory();
    }
    return PHI_OK;
}

/* Metadata holds only strings, so a list or an object is stored as its JSON text. */
static phi_status set_json(json_t *metadata, const char *key, const json_t *value)
{
    phi_bytes text = {0};
    phi_status status = phi_append_json(&text, value);
    if (status == PHI_OK) status = set_text(metadata, key, text.data);
    phi_bytes_free(&text);
    return status;
}

static phi_status set_names(json_t *metadata, const char *key, const char *const *names,
                            int64_t count)
{
    if (!names) return PHI_OK;
    json_t *list = json_array();
    phi_status status = phi_list_names(list, key, names, count);
    if (status == PHI_OK) status = set_json(metadata, key, list);
    json_decref(list);
    return status;
}

static phi_status set_schema(json_t *metadata, const phi_schema *schema)
{
    if (!schema) return PHI_OK;
    json_t *object = json_object();
    phi_status status = phi_schema_to_json(schema, object);
    if (status == PHI_OK) status = set_json(metadata, "schema", object);
    json_decref(object);
    return status;
}

static phi_status fill_metadata(json_t *metadata, const phi_model *model)
{
    const phi_labels *labels = &model->labels;
    PHI_TRY(set_text(metadata, "format", PHI_MODEL_FORMAT));
    PHI_TRY(set_count(metadata, "format_version", phi_format_version_of(model)));
    PHI_TRY(set_text(metadata, "checksum", "crc32"));
    PHI_TRY(set_text(metadata, "loss", phi_loss_name(model->loss)));
    PHI_TRY(set_text(metadata, "kernel", phi_kernel_name(model->kernel.kind)));
    PHI_TRY(set_text(metadata, "gap_of", phi_gap_of_name(model->gap_of)));
    PHI_TRY(set_text(metadata, "criterion", phi_criterion_name(model->criterion)));
    PHI_TRY(set_count(metadata, "intercept", model->intercept));
    PHI_TRY(set_count(metadata, "standardize", model->standardize));
    PHI_TRY(set_count(metadata, "rows", model->rows));
    PHI_TRY(set_count(metadata, "columns", model->columns));
    PHI_TRY(set_count(metadata, "index_base", labels->index_base));
    PHI_TRY(set_names(metadata, "class_names", labels->class_names, labels->class_count));
    PHI_TRY(set_names(metadata, "column_names", labels->column_names, model->columns));
    PHI_TRY(set_schema(metadata, labels->schema));
    return set_names(metadata, "target_names", labels->target_names, phi_model_targets(model));
}

static phi_status encode(const phi_model *model, phi_emit *emit, void *state)
{
    PHI_REQUIRE(model);
    const phi_matrix *support = &model->support;
    const bool sparse = support->layout == PHI_CSR && model->terms > 0;
    const int64_t sparse_values =
        sparse ? phi_index_at(support->row_starts, support->index_type, model->terms) : 0;
    PHI_TRY(phi_check_model(model, sparse_values)); /* what is saved can always be loaded */
    phi_tensor_list list;
    phi_list_tensors(model, sparse_values, &list);

    json_t *metadata = json_object();
    phi_status status = fill_metadata(metadata, model);
    if (status == PHI_OK)
        status = phi_safetensors_write(metadata, list.tensors, list.count, emit, state);
    json_decref(metadata);
    return status;
}

/* The file is opened at the first write, once the model has been checked. */
typedef struct destination {
    const char *path;
    phi_sink sink;
} destination;

static phi_status emit_to_file(void *state, const void *bytes, int64_t count)
{
    destination *to = state;
    if (!to->sink.open) PHI_TRY(phi_sink_open(&to->sink, to->path));
    return phi_sink_write(&to->sink, bytes, count);
}

phi_status phi_model_save(const phi_model *model, const char *path)
{
    destination to = {.path = path};
    phi_status status = encode(model, emit_to_file, &to);
    if (status == PHI_OK) status = phi_sink_commit(&to.sink);
    phi_sink_close(&to.sink);
    return status;
}

typedef struct cursor {
    char *start; /* NULL to count alone */
    int64_t size;
} cursor;

static phi_status emit_to_memory(void *state, const void *bytes, int64_t count)
{
    cursor *to = state;
    if (to->start) memcpy(to->start + to->size, bytes, (size_t)count);
    to->size += count;
    return PHI_OK;
}

phi_status phi_model_save_bytes(const phi_model *model, void *bytes, int64_t capacity,
                                int64_t *size)
{
    PHI_REQUIRE(size);
    cursor counted = {0};
    *size = 0;
    PHI_TRY(encode(model, emit_to_memory, &counted));
    *size = counted.size;
    if (!bytes) return PHI_OK;
    if (capacity < counted.size)
        return phi_fail(PHI_ERROR_ARGUMENT, "the model takes %" PRId64 " bytes, not %" PRId64,
                        counted.size, capacity);
    return encode(model, emit_to_memory, &(cursor){bytes, 0});
}
