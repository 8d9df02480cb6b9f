/* Model files of earlier releases must go on giving the same predictions. */
#include "core/model.h"
#include "io/files.h"

#include <glob.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

TestSuite(kept_models, .timeout = 60);

/* The variances in the table of a file without amplitudes are those at an amplitude of 1. */
static double unit_of_variances(const char *path, const phi_model *model, int64_t output)
{
    const phi_bytes file = read_file(path);
    if (memmem(file.data, file.size, "report.amplitude", strlen("report.amplitude"))) return 1;
    const phi_report *report = &model->reports[output];
    return report->objective / report->mu / (double)(model->terms - model->intercept);
}

/* Compare one kind of output with the table's columns from *column on, and move past them. */
static void check_output(const char *path, const phi_model *model, const phi_matrix *table,
                         phi_output output, int64_t width, int64_t *column)
{
    phi_matrix x = *table;
    x.stride = table->columns;
    x.columns = model->columns;
    phi_context *context = test_context(ON_CPU, 0);
    const double *got = test_predict(context, model, &x, output);
    const double *want = (const double *)table->values + *column;
    *column += width;
    cr_assert_leq(*column, table->columns);
    for (int64_t j = 0; j < width; j++) {
        const double unit = output == PHI_OUTPUT_VARIANCE ? unit_of_variances(path, model, j) : 1;
        for (int64_t i = 0; i < table->rows; i++)
            ASSERT_NEAR(got[i * width + j] / unit, want[i * table->columns + j], 1e-10);
    }
    phi_context_free(context);
}

/* A model with a schema also has its rows as they were written, which must encode to the table's.
 */
static void check_raw_rows(const char *path, const phi_model *model, const phi_matrix *table)
{
    char raw_path[PATH_MAX];
    snprintf(raw_path, sizeof raw_path, "%.*s.raw.csv", (int)(strrchr(path, '.') - path), path);
    phi_reader *reader =
        open_reader(raw_path, OPTIONS(.model = model, .target_kind = PHI_TARGETS_NONE));
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    ASSERT_OK(phi_reader_next(reader, &batch));
    cr_assert(batch.rows == table->rows && batch.x->layout == PHI_ROW_MAJOR);
    const double *got = batch.x->values, *want = table->values;
    for (int64_t i = 0; i < batch.rows; i++)
        for (int64_t j = 0; j < model->columns; j++)
            ASSERT_NEAR(got[i * model->columns + j], want[i * table->columns + j], 0);
    phi_reader_free(reader);
}

static void check_model(const char *path)
{
    phi_model *model;
    ASSERT_OK(phi_model_load(path, &model));
    char table_path[PATH_MAX];
    snprintf(table_path, sizeof table_path, "%.*s.csv", (int)(strrchr(path, '.') - path), path);
    phi_reader *reader = open_reader(table_path, OPTIONS(.target_kind = PHI_TARGETS_NONE));
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    ASSERT_OK(phi_reader_next(reader, &batch));

    if (model->labels.schema) check_raw_rows(path, model, batch.x);
    int64_t column = model->columns;
    check_output(path, model, batch.x, PHI_OUTPUT_SCORES, model->outputs, &column);
    if (phi_model_classifies(model))
        check_output(path, model, batch.x, PHI_OUTPUT_LABELS, 1, &column);
    if (column < batch.x->columns)
        check_output(path, model, batch.x,
                     phi_model_classifies(model) ? PHI_OUTPUT_PROBABILITIES : PHI_OUTPUT_VARIANCE,
                     model->outputs, &column);
    cr_assert(strstr(path, "_l1") ? model->reports->l1 > 0 : model->reports->l1 == 0, "%s", path);
    cr_assert_eq(column, batch.x->columns, "%s", path);
    phi_reader_free(reader);
    phi_model_free(model);
}

Test(kept_models, predict_as_they_did)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/tests/models/*.safetensors",
             getenv("PHIRISK_TEST_SOURCE_DIR"));
    glob_t found;
    cr_assert_eq(glob(pattern, 0, NULL, &found), 0, "nothing matches %s", pattern);
    for (size_t i = 0; i < found.gl_pathc; i++) check_model(found.gl_pathv[i]);
    globfree(&found);
}
