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
    PHI_MAX_PARTS = 1 << 16
};

#endif
