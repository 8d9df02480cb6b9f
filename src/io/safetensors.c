#include "io/safetensors.h"

#include "core/array.h"
#include "io/bounds.h"

#include <errno.h>
#include <inttypes.h>
#include <zlib.h>

enum { LENGTH_BYTES = sizeof(uint64_t), CHECKSUM_BYTES = sizeof(uint32_t), ALIGNMENT = 8 };

static const char *const type_names[] = {
    [PHI_F64] = "F64", [PHI_F32] = "F32", [PHI_I64] = "I64", [PHI_I32] = "I32"};
static const char metadata_key[] = "__metadata__";

static phi_status out_of_memory(void)
{
    return phi_fail(PHI_ERROR_MEMORY, "not enough memory for the header of a model file");
}

static int64_t bytes_of(const phi_tensor *tensor)
{
    return tensor->shape[0] * tensor->shape[1] * phi_type_bytes(tensor->type);
}

static uint32_t checksum_of(const char *bytes, int64_t size)
{
    return (uint32_t)crc32_z(0, (const Bytef *)bytes, (size_t)size);
}

/* Copy between a tensor's own memory and `count` of its packed elements in a file, from `first`. */
static void copy_elements(const phi_tensor *tensor, int64_t first, int64_t count, char *packed,
                          bool into_tensor)
{
    const int64_t element_bytes = phi_type_bytes(tensor->type), width = tensor->shape[1];
    if (count == 0) return;
    for (int64_t i = first / width, j = first % width; count > 0; i++, j = 0)
        for (; j < width && count > 0; j++, count--, packed += element_bytes) {
            char *own = (char *)tensor->values + i * tensor->steps[0] + j * tensor->steps[1];
            memcpy(into_tensor ? own : packed, into_tensor ? packed : own, (size_t)element_bytes);
        }
}

/* ---- Writing --------------------------------------------------------------------------------- */

/* Entries are printed, not built: their names are our own and need no escapes. */
static phi_status print_entry(phi_bytes *file, const phi_tensor *tensor, const char *type_name,
                              int64_t offset)
{
    PHI_TRY(
        phi_bytes_print(file, ",\"%s\":{\"dtype\":\"%s\",\"shape\":[", tensor->name, type_name));
    for (int i = 0; i < tensor->dimensions; i++)
        PHI_TRY(phi_bytes_print(file, "%s%" PRId64, i ? "," : "", tensor->shape[i]));
    return phi_bytes_print(file, "],\"data_offsets\":[%" PRId64 ",%" PRId64 "]}", offset,
                           offset + bytes_of(tensor));
}

static phi_status print_header(json_t *metadata, const phi_tensor *tensors, int count,
                               phi_bytes *file)
{
    PHI_TRY(phi_bytes_print(file, "{\"%s\":", metadata_key));
    PHI_TRY(phi_append_json(file, metadata));
    int64_t offset = 0;
    for (int i = 0; i < count; offset += bytes_of(&tensors[i++]))
        PHI_TRY(print_entry(file, &tensors[i], type_names[tensors[i].type], offset));
    const phi_tensor checksum = {.name = "checksum", .type = PHI_I32, .shape = {1, 1}};
    PHI_TRY(print_entry(file, &checksum, "U32", offset));
    PHI_TRY(phi_bytes_print(file, "}"));
    while (file->size % ALIGNMENT) PHI_TRY(phi_bytes_print(file, " "));
    return PHI_OK;
}

static int append_text(const char *text, size_t length, void *bytes)
{
    return phi_bytes_append(bytes, text, (int64_t)length) == PHI_OK ? 0 : -1;
}

/* Jansson overlooks a failure to write an object's key, so the room is made first. */
phi_status phi_append_json(phi_bytes *bytes, const json_t *value)
{
    const size_t length = json_dumpb(value, NULL, 0, JSON_COMPACT);
    PHI_TRY(phi_bytes_reserve(bytes, (int64_t)length));
    const bool done =
        length > 0 && json_dump_callback(value, append_text, bytes, JSON_COMPACT) == 0;
    return done ? PHI_OK : out_of_memory();
}

/* Each piece goes through `buffer`, so that a large model is never held twice. */
static phi_status emit_file(json_t *metadata, const phi_tensor *tensors, int count,
                            phi_bytes *buffer, phi_emit *emit, void *state)
{
    enum { PIECE_BYTES = 1 << 18 };
    int64_t header_bytes = 0;
    PHI_TRY(phi_bytes_append(buffer, &header_bytes, LENGTH_BYTES));
    PHI_TRY(print_header(metadata, tensors, count, buffer));
    header_bytes = buffer->size - LENGTH_BYTES;
    if (header_bytes > PHI_MAX_MODEL_HEADER_BYTES)
        return phi_fail(PHI_ERROR_UNSUPPORTED, "the model's names pass the limit of %d bytes",
                        PHI_MAX_MODEL_HEADER_BYTES);
    memcpy(buffer->data, &header_bytes, LENGTH_BYTES);
    PHI_TRY(phi_bytes_reserve(buffer, PIECE_BYTES));
    uint32_t checksum = checksum_of(buffer->data, buffer->size);
    PHI_TRY(emit(state, buffer->data, buffer->size));

    for (int i = 0; i < count; i++) {
        const int64_t each = phi_type_bytes(tensors[i].type), all = bytes_of(&tensors[i]);
        for (int64_t done = 0; done < all; done += PIECE_BYTES) {
            const int64_t bytes = phi_min(PIECE_BYTES, all - done);
            copy_elements(&tensors[i], done / each, bytes / each, buffer->data, false);
            checksum = (uint32_t)crc32_z(checksum, (const Bytef *)buffer->data, (size_t)bytes);
            PHI_TRY(emit(state, buffer->data, bytes));
        }
    }
    return emit(state, &checksum, CHECKSUM_BYTES);
}

phi_status phi_safetensors_write(json_t *metadata, const phi_tensor *tensors, int count,
                                 phi_emit *emit, void *state)
{
    phi_bytes buffer = {0};
    const phi_status status = emit_file(metadata, tensors, count, &buffer, emit, state);
    phi_bytes_free(&buffer);
    return status;
}

/* ---- Reading --------------------------------------------------------------------------------- */

phi_status phi_safetensors_check_prefix(const char *bytes, int64_t size, int64_t *header_bytes)
{
    if (size < PHI_SAFETENSORS_PREFIX_BYTES || bytes[LENGTH_BYTES] != '{')
        return phi_fail(PHI_ERROR_FORMAT, "it is not a model file");
    memcpy(header_bytes, bytes, LENGTH_BYTES);
    if (*header_bytes > 0 && *header_bytes <= PHI_MAX_MODEL_HEADER_BYTES) return PHI_OK;
    return phi_fail(PHI_ERROR_FORMAT, "it claims a header past the limit of %d bytes",
                    PHI_MAX_MODEL_HEADER_BYTES);
}

/* Jansson's lexer aborts if its buffer cannot grow, so first see that the longest string would
 * fit: a buffer of up to twice its length, the one before that, and a copy. */
static phi_status check_room_to_parse(int64_t length)
{
    phi_bytes room = {0};
    const phi_status status = phi_bytes_reserve(&room, 4 * length);
    phi_bytes_free(&room);
    return status;
}

phi_status phi_parse_json(const char *text, int64_t length, json_t **value)
{
    PHI_TRY(check_room_to_parse(length));
    json_error_t error;
    errno = 0; /* Jansson's own code for a failed allocation is not always set */
    *value = json_loadb(text, (size_t)length, JSON_REJECT_DUPLICATES, &error);
    if (errno == ENOMEM) return out_of_memory();
    return *value ? PHI_OK : phi_fail(PHI_ERROR_FORMAT, "its header is not valid JSON");
}

phi_status phi_safetensors_open(const char *bytes, int64_t size, phi_safetensors *file)
{
    int64_t header_bytes;
    PHI_TRY(phi_safetensors_check_prefix(bytes, size, &header_bytes));
    file->data_bytes = size - LENGTH_BYTES - header_bytes - CHECKSUM_BYTES;
    if (file->data_bytes < 0) return phi_fail(PHI_ERROR_FORMAT, "it is cut short");
    file->data = bytes + LENGTH_BYTES + header_bytes;

    uint32_t checksum;
    memcpy(&checksum, file->data + file->data_bytes, CHECKSUM_BYTES);
    if (checksum != checksum_of(bytes, size - CHECKSUM_BYTES))
        return phi_fail(PHI_ERROR_FORMAT,
                        "its checksum is wrong: it is damaged, cut short, or not phirisk's");
    PHI_TRY(phi_parse_json(bytes + LENGTH_BYTES, header_bytes, &file->header));
    file->metadata = json_object_get(file->header, metadata_key);
    return PHI_OK;
}

static bool parse_type(const char *name, phi_type *type)
{
    for (*type = PHI_F64; name && *type <= PHI_I32; (*type)++)
        if (strcmp(name, type_names[*type]) == 0) return true;
    return false;
}

/* An item of a JSON array that is an integer from 0 to `most`; else -1. */
static int64_t count_at(const json_t *array, int index, int64_t most)
{
    const json_t *item = json_array_get(array, (size_t)index);
    const int64_t count = json_is_integer(item) ? json_integer_value(item) : -1;
    return count >= 0 && count <= most ? count : -1;
}

static bool parse_shape(const json_t *shape, int64_t most_elements, phi_tensor *tensor)
{
    if (!json_is_array(shape) || json_array_size(shape) > 2) return false;
    tensor->dimensions = (int)json_array_size(shape);
    for (int i = 0; i < 2; i++) {
        tensor->shape[i] = i < tensor->dimensions ? count_at(shape, i, PHI_MAX_ROWS) : 1;
        if (tensor->shape[i] < 0) return false;
    }
    return tensor->shape[1] == 0 || tensor->shape[0] <= most_elements / tensor->shape[1];
}

phi_status phi_safetensors_find(const phi_safetensors *file, const char *name, phi_tensor *tensor)
{
    const json_t *entry = json_object_get(file->header, name);
    if (!entry) return phi_fail(PHI_ERROR_FORMAT, "it lacks the array %s", name);
    const json_t *offsets = json_object_get(entry, "data_offsets");
    const int64_t end = count_at(offsets, 1, file->data_bytes), begin = count_at(offsets, 0, end);
    *tensor = (phi_tensor){.name = name};
    if (begin < 0 ||
        !parse_type(json_string_value(json_object_get(entry, "dtype")), &tensor->type) ||
        !parse_shape(json_object_get(entry, "shape"), end - begin, tensor) ||
        bytes_of(tensor) != end - begin)
        return phi_fail(PHI_ERROR_FORMAT, "its array %s is malformed", name);
    tensor->values = (void *)(file->data + begin);
    return PHI_OK;
}

phi_status phi_safetensors_read(const phi_safetensors *file, const phi_tensor *tensor)
{
    phi_tensor stored;
    PHI_TRY(phi_safetensors_find(file, tensor->name, &stored));
    if (stored.type != tensor->type || stored.dimensions != tensor->dimensions ||
        stored.shape[0] != tensor->shape[0] || stored.shape[1] != tensor->shape[1])
        return phi_fail(PHI_ERROR_FORMAT, "its array %s has the wrong type or shape", tensor->name);
    copy_elements(tensor, 0, tensor->shape[0] * tensor->shape[1], stored.values, true);
    return PHI_OK;
}
