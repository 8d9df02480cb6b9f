#include "book.h"

#include <stdlib.h>
#include <unistd.h>

phi_context *ledger_context(const char *card, int64_t memory_limit)
{
    const char *module = getenv("PHIRISK_TEST_LEDGER");
    if (!module) cr_skip_test("the ledger is not built");
    setenv("PHIRISK_CUDA_MODULE", module, 1);
    setenv("PHIRISK_LEDGER_CARD", card, 1);
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.device = PHI_DEVICE_CUDA;
    options.memory_limit = memory_limit;
    phi_context *context = NULL;
    ASSERT_OK(phi_context_create(&options, &context));
    return context;
}

const json_t *ledger_finish(phi_context *context)
{
    static json_t *kept;
    char path[] = "/tmp/phirisk-ledger-XXXXXX";
    const int file = mkstemp(path);
    cr_assert_geq(file, 0);
    close(file);
    setenv("PHIRISK_LEDGER_FILE", path, 1);
    phi_context_free(context);
    unsetenv("PHIRISK_LEDGER_FILE");
    json_error_t error;
    json_t *report = json_load_file(path, 0, &error);
    unlink(path);
    cr_assert_not_null(report, "%s", error.text);
    if (!kept) kept = json_array();
    json_array_append_new(kept, report);
    return report;
}

const json_t *ledger_of_fit(const char *card, const phi_matrix *x, const double *y, int64_t targets,
                            const phi_fit_options *options)
{
    phi_context *context = ledger_context(card, 0);
    phi_model_free(test_fit(context, x, y, targets, NULL, options));
    return ledger_finish(context);
}

double ledger_figure(const json_t *report, const char *operation, const char *key)
{
    if (operation) report = json_object_get(json_object_get(report, "operations"), operation);
    if (!report) return 0;
    const json_t *figure = json_object_get(report, key);
    cr_assert(json_is_number(figure), "the ledger has no %s", key);
    return json_number_value(figure);
}
