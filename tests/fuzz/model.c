/* The checksum is put right first, or no change to a file would get past it. */
#include "harness.h"

#include <stdlib.h>
#include <zlib.h>

enum { MOST_CELLS = 64 };

/* Whatever loads must be safe to use. */
static void use(const phi_model *model)
{
    phi_model_info info = PHI_MODEL_INFO_INIT;
    int64_t size;
    require(phi_model_describe(model, &info) == PHI_OK, "a loaded model can be described");
    require(phi_model_save_bytes(model, NULL, 0, &size) == PHI_OK, "a loaded model can be saved");
    if (info.columns > MOST_CELLS || info.outputs > MOST_CELLS) return;

    double row[MOST_CELLS] = {1, -2}, scores[MOST_CELLS];
    const phi_matrix x = phi_dense_f64(row, 1, info.columns);
    const phi_buffer out = phi_buffer_f64(scores, 1, info.outputs);
    phi_predict(NULL, model, &x, PHI_OUTPUT_SCORES, &out);
    for (phi_export format = 0; phi_export_name(format); format++)
        phi_model_export(model, format, "/dev/null");
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (size < sizeof(uint32_t)) return 0;
    const size_t covered = size - sizeof(uint32_t);
    const uint32_t checksum = (uint32_t)crc32_z(0, bytes, covered);
    uint8_t *file = malloc(size);
    if (!file) abort();
    memcpy(file, bytes, covered);
    memcpy(file + covered, &checksum, sizeof checksum);

    phi_model *model;
    const phi_status status = phi_model_load_bytes(file, (int64_t)size, &model);
    require(status == PHI_OK || status == PHI_ERROR_FORMAT,
            "a file is loaded, or called malformed");
    free(file);
    if (model) use(model);
    phi_model_free(model);
    return 0;
}
