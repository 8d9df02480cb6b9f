/* The largest files that are read. docs/files.md states the same figures. */
#ifndef PHI_IO_BOUNDS_H
#define PHI_IO_BOUNDS_H

#include <stdint.h>

#define PHI_MAX_ROWS INT64_C(1000000000000)

enum {
    PHI_MAX_COLUMNS = 100000000,
    PHI_MAX_TABLE_COLUMNS = 4000000,
    PHI_MAX_LINE_BYTES = 256 << 20,
    PHI_MAX_NPY_HEADER_BYTES = 64 << 10,
    PHI_MAX_MODEL_HEADER_BYTES = 100000000, /* as safetensors has it */
    PHI_MAX_SHARDS = 1 << 16,
    /* Over all columns. Their names are stored twice in a model's header. */
    PHI_MAX_CATEGORIES = 1000000,
    PHI_MAX_CATEGORY_BYTES = 32 << 20,
    /* Offsets into a sparse batch are 32-bit, and one more line must always fit. */
    PHI_MAX_BATCH_VALUES = INT32_MAX - PHI_MAX_LINE_BYTES
};

#define PHI_CATEGORY_LIMITS "1,000,000 categories, or 32 MB of their names"

#endif
