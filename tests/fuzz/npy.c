#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const unsigned choices = choices_of(bytes, size);
    const char *path = file_of(bytes, size_before_choices(size));
    phi_reader_options options = PHI_READER_OPTIONS_INIT;
    options.format = PHI_FORMAT_NPY;
    options.targets = &path;
    options.target_count = 1;
    if (choices & 1) options.type = PHI_F32;
    if (choices & 2) options.weights = path;
    if (choices & 4) options.max_rows = 2;
    check_reader(path, options);
    return 0;
}
