/* Each allocation in turn fails. The sanitised run of this suite finds any leak. */
#include "io/models.h"
#include "support/allocations.h"

#include <jansson.h>
#include <stdlib.h>

FileSuite(allocation);

static void fail_each_allocation(phi_status (*work)(const void *), const void *argument)
{
    for (int64_t failing = 1;; failing++) {
        allocations_watch(failing, NULL);
        const phi_status status = work(argument);
        if (allocations_stop().asked < failing) {
            ASSERT_OK(status);
            cr_assert_gt(failing, 1);
            return;
        }
        cr_assert_eq(status, PHI_ERROR_MEMORY, "allocation %ld: %s", failing, phi_last_error());
    }
}

static phi_status read_all(const void *options)
{
    phi_reader *reader;
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    phi_status status = phi_reader_open("data", options, &reader);
    for (batch.rows = 1; status == PHI_OK && batch.rows > 0;)
        status = phi_reader_next(reader, &batch);
    phi_reader_free(reader);
    return status;
}

static phi_status gather_alone(void *state, const void *mine, int64_t bytes, void *all)
{
    (void)state;
    memcpy(all, mine, bytes);
    return PHI_OK;
}

static phi_status save(const void *model)
{
    return phi_model_save(model, "model");
}

Test(allocation, while_reading)
{
    json_set_alloc_funcs(malloc, free);
    write_text("data", "id,a,c,w,y\n\"x\",1,red,1,no\nz,,blue,1,yes\n");
    phi_reader_options options =
        *OPTIONS(KEEP("id"), .weights = "w", .target_kind = PHI_TARGETS_LABELS,
                 .encoding = "latin1", .missing = PHI_MISSING_MEAN, .gather = gather_alone);
    fail_each_allocation(read_all, &options);
    phi_model *model = model_for("data", &options);
    options.model = model;
    options.memory_limit = 1;
    fail_each_allocation(read_all, &options);
    fail_each_allocation(save, model);
    phi_model_free(model);

    write_text("data", "1 2:1 1:1\n");
    fail_each_allocation(read_all, NULL);
    write_npy("data", "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 2)}", "abcd", 4);
    fail_each_allocation(read_all, OPTIONS(TARGET("data")));
}

static phi_status load(const void *path)
{
    phi_model *model;
    const phi_status status = phi_model_load(path, &model);
    phi_model_free(model);
    return status;
}

static phi_status export(const void *model)
{
    return phi_model_export(model, PHI_EXPORT_LIBSVM, "exported");
}

static phi_status generate_file(const void *path)
{
    double values[3];
    const phi_buffer x = phi_buffer_f64(values, 1, 2), y = phi_buffer_f64(values + 2, 1, 1);
    PHI_TRY(phi_generate(NULL, 0, &x, &y));
    const phi_matrix rows = phi_dense_f64(values, 1, 2);
    phi_npy_writer *writer;
    phi_status status = phi_npy_writer_create(path, PHI_F32, PHI_ALL_ROWS, 2, &writer);
    if (status == PHI_OK) status = phi_npy_writer_add(writer, &rows);
    if (status == PHI_OK) status = phi_npy_writer_finish(writer);
    phi_npy_writer_free(writer);
    return status;
}

Test(allocation, while_saving_loading_and_exporting)
{
    phi_model *model = full_model(PHI_CSR, PHI_F64);
    ASSERT_OK(save(model));
    fail_each_allocation(load, "model"); /* Jansson's parser does not survive failures of its own */
    json_set_alloc_funcs(malloc, free);
    fail_each_allocation(save, model);
    phi_model_free(model);
    model = made_model(PHI_LOSS_HINGE, 3, PHI_KERNEL_RBF, PHI_CSR, PHI_F64);
    fail_each_allocation(export, model);
    phi_model_free(model);
    fail_each_allocation(generate_file, "rows");
}
