/* The safetensors container: 8 bytes of length, a JSON header of that length, and then the arrays
 * it describes, little-endian and row-major. Ours end with the array "checksum": the CRC-32 of
 * every byte before it. */
#ifndef PHI_IO_SAFETENSORS_H
#define PHI_IO_SAFETENSORS_H

#include "io/bytes.h"

#include <jansson.h>

/* An array of up to two dimensions, wherever its elements lie in memory. */
typedef struct phi_tensor {
    const char *name;
    phi_type type;
    int dimensions;
    int64_t shape[2]; /* 1 past the dimensions */
    int64_t steps[2]; /* in bytes */
    void *values;
} phi_tensor;

/* Takes the next piece of a file. */
typedef phi_status phi_emit(void *state, const void *bytes, int64_t count);

/* Emit a whole file. `metadata` is an object of strings. */
phi_status phi_safetensors_write(json_t *metadata, const phi_tensor *tensors, int count,
                                 phi_emit *emit, void *state);

/* A file in memory. */
typedef struct phi_safetensors {
    json_t *header; /* for json_decref */
    const json_t *metadata;
    const char *data;
    int64_t data_bytes;
} phi_safetensors;

enum { PHI_SAFETENSORS_PREFIX_BYTES = sizeof(uint64_t) + 1 };

/* Refuse a file whose first bytes show that it is something else, or that it is too large. */
phi_status phi_safetensors_check_prefix(const char *bytes, int64_t size, int64_t *header_bytes);

/* Verify the checksum and parse the header. */
phi_status phi_safetensors_open(const char *bytes, int64_t size, phi_safetensors *file);

/* Fill in the type and shape of the tensor with this name. Its elements are known to lie within
 * the file, so the shape is safe to allocate for. */
phi_status phi_safetensors_find(const phi_safetensors *file, const char *name, phi_tensor *tensor);

/* Copy a tensor's elements from the file, which must give it the same type and shape. */
phi_status phi_safetensors_read(const phi_safetensors *file, const phi_tensor *tensor);

/* Jansson, with statuses. The value is for json_decref, even after an error. */
phi_status phi_append_json(phi_bytes *bytes, const json_t *value);
phi_status phi_parse_json(const char *text, int64_t length, json_t **value);

#endif
