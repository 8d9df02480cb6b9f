/* Published data sets, against their published counts. */
#include "io/files.h"

#include <jansson.h>
#include <stdio.h>

TestSuite(real_files, .timeout = 120);

static void check_counts(const char *name, const phi_reader_options *options, int64_t rows,
                         int64_t columns, int64_t non_zeros)
{
    phi_reader *reader = open_reader(test_data_path(name), options);
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    ASSERT_OK(phi_reader_next(reader, &batch));
    const int64_t stored = info_of(reader).stored_values;
    int64_t counted = 0;
    for (int64_t i = 0; i < stored; i++) counted += ((const double *)batch.x->values)[i] != 0;
    cr_expect(batch.rows == rows && batch.x->columns == columns && counted == non_zeros,
              "%s: %ld x %ld with %ld non-zeros", name, batch.rows, batch.x->columns, counted);
    phi_reader_free(reader);
}

Test(real_files, libsvm_sets)
{
    check_counts("a9a/a9a.gz", NULL, 32561, 123, 451592);
    check_counts("a9a/a9a.t.gz", NULL, 16281, 122, 225731);
    check_counts("w8a/w8a.gz", NULL, 49749, 300, 579586);
    check_counts("ijcnn1/ijcnn1.gz", NULL, 49990, 22, 649869);
    check_counts("ijcnn1/ijcnn1.t.gz", NULL, 91701, 22, 1192101);
    check_counts("higgs_sample/higgs_sample.train.gz", NULL, 7000, 28, 180489);
    check_counts("higgs_sample/higgs_sample.test", NULL, 500, 28, 12915);
    check_counts("reuters/reuters.trn.gz", NULL, 7770, 8315, 339837);
    check_counts("reuters/reuters.tst.gz", NULL, 3299, 8315, 136821);
    check_counts("sector/sector.scale.gz", NULL, 6412, 55197, 1045412);
    check_counts("sector/sector.t.scale.gz", NULL, 3207, 55197, 524492);
    check_counts("heart_scale/heart_scale", NULL, 270, 13, 3378);
    check_counts("mushrooms/mushrooms", NULL, 8124, 112, 170604);
    check_counts("svmguide1/svmguide1", NULL, 3089, 4, 12319);
    check_counts("svmguide1/svmguide1.t", NULL, 4000, 4, 15985);
    check_counts("german.numer/german.numer", NULL, 1000, 24, 17989);
    check_counts("letter/letter.scale.gz", NULL, 15000, 16, 240000);
    check_counts("letter/letter.scale.t", NULL, 5000, 16, 80000);
    check_counts("abalone/abalone_scale", NULL, 4177, 8, 32080);
    check_counts("cpusmall/cpusmall", NULL, 8192, 12, 94903);
}

Test(real_files, tables)
{
    check_counts("california_housing/cal_housing.data.gz", NULL, 20640, 8, 165120);
    check_counts("casp/CASP.csv.gz", OPTIONS(TARGET("RMSD")), 45730, 9, 411563);
    check_counts("kin40k/data.csv.gz", NULL, 40000, 8, 320000);
    check_counts("kin40k/test_mask.csv.gz", OPTIONS(.target_kind = PHI_TARGETS_NONE), 40000, 10,
                 40000);
    check_counts("wine_quality/winequality-red.csv", NULL, 1599, 11, 17457);
    check_counts("wine_quality/winequality-white.csv", NULL, 4898, 11, 53859);
    check_counts("concrete/Concrete_Data.csv", NULL, 1030, 8, 6824);
    check_counts("diabetes/diabetes.tab.txt", NULL, 442, 10, 4420);
    check_counts("prostate/prostate.data",
                 OPTIONS(.ignored = NAMES("row_names", "train"), .ignored_count = 2), 97, 8, 665);
}

Test(real_files, nist_sets)
{
    const phi_reader_options *options = OPTIONS(.skip_lines = 60, TARGET("1"));
    check_counts("nist_strd/Norris.dat", options, 36, 1, 36);
    check_counts("nist_strd/Pontius.dat", options, 40, 1, 40);
    check_counts("nist_strd/NoInt1.dat", options, 11, 1, 11);
    check_counts("nist_strd/NoInt2.dat", options, 3, 1, 3);
    check_counts("nist_strd/Filip.dat", options, 82, 1, 82);
    check_counts("nist_strd/Longley.dat", options, 16, 6, 96);
    for (int i = 1; i <= 5; i++) {
        char name[64];
        snprintf(name, sizeof name, "nist_strd/Wampler%d.dat", i);
        check_counts(name, options, 21, 1, 20);
    }
}

Test(real_files, svmlight_format_tests)
{
    const char *name = "svmlight_format/svmlight_classification.txt";
    check_counts(name, NULL, 6, 21, 7);
    phi_reader *reader = open_reader(test_data_path(name), NULL);
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    ASSERT_OK(phi_reader_next(reader, &batch));
    const double labels[] = {1, 2, 3, 4, 1, 2};
    cr_assert_arr_eq(batch.y->values, labels, sizeof labels);
    phi_reader_free(reader);

    ASSERT_REFUSED(
        phi_reader_open(test_data_path("svmlight_format/svmlight_multilabel.txt"), NULL, &reader),
        PHI_ERROR_FORMAT, "multi-label");
    ASSERT_REFUSED(
        phi_reader_open(test_data_path("svmlight_format/svmlight_invalid.txt"), NULL, &reader),
        PHI_ERROR_FORMAT, "line 1, column 1: \"python\"");
}

static void check_spectrum_case(const char *name)
{
    char path[100];
    snprintf(path, sizeof path, "csv_spectrum/json/%s.json", name);
    json_t *rows = json_load_file(test_data_path(path), 0, NULL), *value;
    const char *headings[8], *heading;
    int64_t count = 0;
    json_object_foreach(json_array_get(rows, 0), heading, value) headings[count++] = heading;

    snprintf(path, sizeof path, "csv_spectrum/csvs/%s.csv", name);
    phi_reader *reader =
        open_reader(test_data_path(path), OPTIONS(.kept = headings, .kept_count = count,
                                                  .target_kind = PHI_TARGETS_NONE));
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    ASSERT_OK(phi_reader_next(reader, &batch));
    cr_assert(count > 0 && batch.rows == (int64_t)json_array_size(rows), "%s", name);
    for (int64_t i = 0; i < batch.rows; i++)
        for (int64_t j = 0; j < count; j++)
            ASSERT_TEXT(batch.kept[i * count + j],
                        json_string_value(json_object_get(json_array_get(rows, i), headings[j])));
    phi_reader_free(reader);
    json_decref(rows);
}

Test(real_files, csv_spectrum)
{
    static const char *const names[] = {"comma_in_quotes",
                                        "empty",
                                        "empty_crlf",
                                        "escaped_quotes",
                                        "json",
                                        "newlines",
                                        "newlines_crlf",
                                        "quotes_and_newlines",
                                        "simple",
                                        "simple_crlf",
                                        "utf8"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) check_spectrum_case(names[i]);
}
