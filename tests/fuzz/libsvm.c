#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const unsigned choices = choices_of(bytes, size);
    phi_reader_options options = PHI_READER_OPTIONS_INIT;
    if (choices & 1) options.format = PHI_FORMAT_LIBSVM;
    if (choices & 2) options.type = PHI_F32;
    if (choices & 4) options.model = small_model();
    if (choices & 8) options.target_kind = PHI_TARGETS_NONE;
    if (choices & 16) options.index_base = 0;
    if (choices & 32) options.max_rows = 2;
    if (choices & 64) options.skip_lines = 1;
    check_reader(file_of(bytes, size_before_choices(size)), options);
    return 0;
}
