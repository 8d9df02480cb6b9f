/* What the fuzz targets share. A broken promise aborts, which libFuzzer reports. */
#ifndef PHI_TESTS_FUZZ_HARNESS_H
#define PHI_TESTS_FUZZ_HARNESS_H

#include <phirisk/io.h>
#include <stdbool.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

void require(bool holds, const char *promise);

/* Put the bytes in a file in memory, in place of the last ones, and give its path. */
const char *file_of(const uint8_t *bytes, size_t size);

/* Bits that choose options, from the last byte. A line end chooses none. */
static inline unsigned choices_of(const uint8_t *bytes, size_t size)
{
    return size > 0 ? bytes[size - 1] ^ '\n' : 0;
}

/* The size of the input without that byte. */
static inline size_t size_before_choices(size_t size)
{
    return size > 0 ? size - 1 : 0;
}

/* A classifier of the words "no" and "yes", headed "y", by the columns "a" and "b". */
const phi_model *small_model(void);

/* Read a file whole. If accepted, its batches must give the same rows. Then read its parts. */
void check_reader(const char *path, phi_reader_options options);

#endif
