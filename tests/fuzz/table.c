#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const char *const first_column[] = {"1"};
    const unsigned choices = choices_of(bytes, size);
    phi_reader_options options = PHI_READER_OPTIONS_INIT;
    options.format = PHI_FORMAT_CSV;
    options.target_kind = (phi_targets)(choices & 3);
    options.kept = first_column;
    options.kept_count = (choices & 4) != 0;
    if (choices & 8) options.model = small_model();
    if (choices & 16) options.weights = "2";
    if (choices & 32) options.header = PHI_HEADER_PRESENT;
    options.missing = (phi_missing)(size & 3);
    options.categorical = first_column;
    options.categorical_count = (size & 12) == 12;
    if (choices & 64) options.type = PHI_F32;
    if (choices & 128) options.encoding = "UTF-16";
    check_reader(file_of(bytes, size_before_choices(size)), options);
    return 0;
}
