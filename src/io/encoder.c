#include "io/encoder.h"

#include "io/reader.h"

#include <math.h>

/* CSR takes 12 bytes a value to dense rows' 8, and its passes are slower for each. It pays once
 * most of a row is zeros, and the row is long enough for that to matter. */
enum { SPARSE_WIDENING = 4, LEAST_SPARSE_COLUMNS = 64 };

/* ---- The first pass -------------------------------------------------------------------------- */

phi_status phi_encoder_start(phi_reader *reader, int64_t feature_count)
{
    phi_encoder *encoder = &reader->encoder;
    phi_encoder_free(encoder);
    PHI_TRY(PHI_ARENA_NEW(&reader->arena, feature_count, &encoder->features));
    encoder->feature_count = feature_count;
    return PHI_OK;
}

void phi_encoder_free(phi_encoder *encoder)
{
    for (int64_t j = 0; j < encoder->feature_count; j++)
        if (encoder->features[j].words) phi_words_free(encoder->features[j].words);
    *encoder = (phi_encoder){.missing = encoder->missing};
}

phi_status phi_encoder_expect_words(phi_reader *reader, phi_feature *feature)
{
    reader->encoder.rewrites = true;
    return PHI_ARENA_NEW(&reader->arena, 1, &feature->words);
}

static bool needs_schema(const phi_encoder *encoder)
{
    return encoder->feature_count > 0 &&
           (encoder->rewrites || encoder->missing != PHI_MISSING_REFUSE);
}

static int64_t term_name_bytes(const char *column, const char *category)
{
    return (int64_t)(strlen(column) + strlen(category) + sizeof "=");
}

phi_status phi_encoder_add_word(phi_reader *reader, int64_t feature, const char *word, int64_t line,
                                bool *added)
{
    phi_encoder *encoder = &reader->encoder;
    const int64_t bytes =
        encoder->word_bytes + term_name_bytes(reader->labels.column_names[feature], word);
    *added = encoder->word_count < PHI_MAX_CATEGORIES && bytes <= PHI_MAX_CATEGORY_BYTES;
    if (!*added) return PHI_OK;
    encoder->word_count++;
    encoder->word_bytes = bytes;
    return phi_words_add(encoder->features[feature].words, word, line);
}

/* Knuth's two-sum. */
static void add_to_sum(phi_tally *tally, double value)
{
    const double sum = tally->sum + value, from_value = sum - tally->sum;
    tally->sum_error += (tally->sum - (sum - from_value)) + (value - from_value);
    tally->sum = sum;
}

void phi_encoder_tally(phi_reader *reader)
{
    phi_encoder *encoder = &reader->encoder;
    if (encoder->tallied || !needs_schema(encoder)) return;
    for (int64_t row = 0, at = 0; row < reader->batch_rows; row++) {
        for (int64_t j = 0; j < encoder->feature_count; j++) {
            phi_feature *feature = &encoder->features[j];
            const double value =
                phi_stored_value(reader->store.values.data, reader->contents.type, at++);
            if (isnan(value)) continue;
            feature->tally.count++;
            feature->rows_of_first_word += feature->words && value == 0;
            add_to_sum(&feature->tally,
                       feature->words ? phi_word_at(feature->words, (int64_t)value)->truth : value);
        }
    }
}

/* ---- Shards ---------------------------------------------------------------------------------- */

/* Its words follow it. */
typedef struct packed_feature {
    phi_tally tally;
    int64_t word_count;
    int32_t has_value, categorical;
} packed_feature;

phi_status phi_encoder_pack(phi_reader *reader, phi_bytes *packed)
{
    phi_encoder *encoder = &reader->encoder;
    for (int64_t j = 0; needs_schema(encoder) && j < encoder->feature_count; j++) {
        phi_feature *feature = &encoder->features[j];
        const packed_feature head = {feature->tally,
                                     feature->words ? phi_words_count(feature->words) : 0,
                                     feature->has_value, feature->categorical};
        PHI_TRY(phi_bytes_append(packed, &head, sizeof head));
        if (feature->words) PHI_TRY(phi_words_pack(feature->words, packed));
        feature->tally = (phi_tally){0};
    }
    return PHI_OK;
}

static phi_status merge_words(phi_reader *reader, int64_t j, int64_t count, const char **packed)
{
    phi_feature *feature = &reader->encoder.features[j];
    if (count > 0 && !feature->words) PHI_TRY(phi_encoder_expect_words(reader, feature));
    for (bool added = true; count > 0; count--, *packed += strlen(*packed) + 1) {
        if (phi_words_find(feature->words, *packed) < 0)
            PHI_TRY(phi_encoder_add_word(reader, j, *packed, 0, &added));
        if (!added)
            return phi_fail_suggesting(
                PHI_ERROR_FORMAT, PHI_OPTION_IGNORED,
                "with column \"%s\", the ranks' rows pass the limit of " PHI_CATEGORY_LIMITS,
                phi_excerpt_of(phi_slice_of(reader->labels.column_names[j])).text);
    }
    return PHI_OK;
}

phi_status phi_encoder_merge(phi_reader *reader, const char *packed)
{
    for (int64_t j = 0; j < reader->encoder.feature_count; j++) {
        phi_feature *feature = &reader->encoder.features[j];
        packed_feature theirs;
        memcpy(&theirs, packed, sizeof theirs);
        packed += sizeof theirs;
        const bool numbers_so_far = !feature->words && feature->tally.count > 0;
        if (theirs.word_count > 0 ? numbers_so_far : feature->words && theirs.tally.count > 0)
            return phi_fail_suggesting(
                PHI_ERROR_FORMAT, PHI_OPTION_CATEGORICAL,
                "column \"%s\" holds numbers in some of the ranks' files, and words in others",
                phi_excerpt_of(phi_slice_of(reader->labels.column_names[j])).text);
        PHI_TRY(merge_words(reader, j, theirs.word_count, &packed));
        feature->has_value |= theirs.has_value != 0;
        feature->categorical |= theirs.categorical != 0;
        feature->tally.count += theirs.tally.count;
        feature->tally.sum_error += theirs.tally.sum_error;
        add_to_sum(&feature->tally, theirs.tally.sum);
    }
    return PHI_OK;
}

/* ---- The schema ------------------------------------------------------------------------------ */

static void choose_layout(phi_reader *reader)
{
    phi_encoder *encoder = &reader->encoder;
    const int64_t features = encoder->feature_count, columns = reader->contents.columns;
    encoder->tallied = true;
    encoder->rewrites |= encoder->missing == PHI_MISSING_MEAN;
    encoder->sparse = columns >= LEAST_SPARSE_COLUMNS && columns > SPARSE_WIDENING * features;
    encoder->extra_row_bytes = encoder->sparse
                                   ? (features + 1) * (int64_t)sizeof(int32_t)
                                   : (columns - features) * phi_type_bytes(reader->contents.type);
}

static phi_status describe_feature(phi_reader *reader, int64_t j, phi_schema_column *column)
{
    const phi_feature *feature = &reader->encoder.features[j];
    const phi_tally *tally = &feature->tally;
    *column = (phi_schema_column){.name = reader->labels.column_names[j]};
    phi_words *words = feature->words;
    /* In a shard that does not gather, a column may have no words. It then stays one column. */
    if (words && phi_words_count(words) > 0 &&
        (feature->categorical || !phi_words_are_booleans(words))) {
        const char **categories;
        PHI_TRY(phi_words_close(words, &reader->arena, &categories));
        column->kind = PHI_COLUMN_CATEGORIES;
        column->categories = categories;
        column->category_count = phi_words_count(words);
        return PHI_OK;
    }
    if (words) {
        PHI_TRY(phi_words_close_booleans(words, &reader->arena));
        column->kind = PHI_COLUMN_BOOLEANS;
    }
    if (reader->encoder.missing == PHI_MISSING_MEAN && tally->count > 0)
        column->mean = (tally->sum + tally->sum_error) / (double)tally->count;
    if (isfinite(column->mean)) return PHI_OK;
    return phi_fail(PHI_ERROR_FORMAT, "%s: the sum of column \"%s\" is too large for float64",
                    reader->input.name, phi_excerpt_of(phi_slice_of(column->name)).text);
}

/* A category's column is named as in "purpose=car". */
static phi_status name_terms(phi_reader *reader, const phi_schema *schema)
{
    const char **names;
    char *text;
    PHI_TRY(PHI_ARENA_NEW(&reader->arena, reader->contents.columns, &names));
    PHI_TRY(PHI_ARENA_NEW(&reader->arena, reader->encoder.word_bytes, &text));
    reader->labels.column_names = names;
    for (int64_t j = 0; j < schema->column_count; j++) {
        const phi_schema_column *column = &schema->columns[j];
        if (column->kind != PHI_COLUMN_CATEGORIES) *names++ = column->name;
        for (int64_t k = 0; k < column->category_count; k++) {
            *names++ = text;
            text = stpcpy(stpcpy(stpcpy(text, column->name), "="), column->categories[k]) + 1;
        }
    }
    return PHI_OK;
}

phi_status phi_encoder_fix_schema(phi_reader *reader)
{
    const phi_encoder *encoder = &reader->encoder;
    if (!needs_schema(encoder)) return PHI_OK;
    phi_schema *schema;
    phi_schema_column *columns;
    PHI_TRY(PHI_ARENA_NEW(&reader->arena, 1, &schema));
    PHI_TRY(PHI_ARENA_NEW(&reader->arena, encoder->feature_count, &columns));
    *schema = (phi_schema){
        .columns = columns, .column_count = encoder->feature_count, .missing = encoder->missing};
    reader->contents.columns = 0;
    for (int64_t j = 0; j < encoder->feature_count; j++) {
        PHI_TRY(describe_feature(reader, j, &columns[j]));
        reader->contents.columns += phi_encoded_width(&columns[j]);
    }
    reader->labels.schema = schema;
    choose_layout(reader);
    return name_terms(reader, schema);
}

phi_status phi_encoder_adopt_schema(phi_reader *reader)
{
    const phi_schema *schema = reader->labels.schema;
    PHI_TRY(phi_encoder_start(reader, reader->model_column_count));
    for (int64_t j = 0; schema && j < schema->column_count; j++) {
        const phi_schema_column *column = &schema->columns[j];
        phi_feature *feature = &reader->encoder.features[j];
        if (column->kind != PHI_COLUMN_CATEGORIES) continue;
        PHI_TRY(phi_encoder_expect_words(reader, feature));
        PHI_TRY(phi_words_adopt(feature->words, &reader->arena, column->categories, NULL,
                                column->category_count));
    }
    choose_layout(reader);
    return PHI_OK;
}

/* ---- Encoding -------------------------------------------------------------------------------- */

/* What a feature gives: `*value`, in the column of x that is the result past the feature's first.
 * The value is 0 for a category that is missing or unseen. */
static int64_t encode_value(const phi_schema_column *column, const phi_words *words, double *value)
{
    if (isnan(*value)) {
        *value = column->mean;
        return 0;
    }
    if (!words) return 0;
    const bool seen = *value != PHI_UNSEEN_WORD;
    const double of_word = seen ? words->values[(int64_t)*value] : 0;
    const bool one_hot = column->kind == PHI_COLUMN_CATEGORIES;
    *value = one_hot ? seen : of_word;
    return one_hot ? (int64_t)of_word : 0;
}

/* Rows only grow, so going from the last value to the first overwrites none that is still needed.
 */
static phi_status encode_dense(phi_reader *reader)
{
    const phi_encoder *encoder = &reader->encoder;
    const phi_type type = reader->contents.type;
    const int64_t rows = reader->batch_rows;
    PHI_TRY(phi_bytes_reserve(&reader->store.values, rows * encoder->extra_row_bytes));
    void *values = reader->store.values.data;
    int64_t from = rows * encoder->feature_count, to = rows * reader->contents.columns;
    while (from > 0) {
        for (int64_t j = encoder->feature_count - 1; j >= 0; j--) {
            const phi_schema_column *column = &reader->labels.schema->columns[j];
            double value = phi_stored_value(values, type, --from);
            const int64_t hot = encode_value(column, encoder->features[j].words, &value);
            for (int64_t k = phi_encoded_width(column) - 1; k >= 0; k--)
                phi_store_value(values, type, --to, k == hot ? value : 0);
        }
    }
    return PHI_OK;
}

/* A feature gives at most one value, so going from the first to the last is safe. */
static phi_status encode_sparse(phi_reader *reader)
{
    const phi_encoder *encoder = &reader->encoder;
    const phi_type type = reader->contents.type;
    const int64_t rows = reader->batch_rows, index_bytes = sizeof(int32_t);
    phi_row_store *store = &reader->store;
    PHI_TRY(phi_bytes_reserve(&store->row_starts, rows * index_bytes));
    PHI_TRY(phi_bytes_reserve(&store->column_indices, rows * encoder->feature_count * index_bytes));
    int32_t *starts = (void *)store->row_starts.data, *indices = (void *)store->column_indices.data;
    int32_t count = 0;
    for (int64_t row = 0, from = 0; row < rows; starts[++row] = count) {
        for (int64_t j = 0, first = 0; j < encoder->feature_count; j++) {
            const phi_schema_column *column = &reader->labels.schema->columns[j];
            double value = phi_stored_value(store->values.data, type, from++);
            const int64_t hot = encode_value(column, encoder->features[j].words, &value);
            indices[count] = (int32_t)(first + hot);
            phi_store_value(store->values.data, type, count, value);
            count += value != 0;
            first += phi_encoded_width(column);
        }
    }
    return PHI_OK;
}

phi_status phi_encode_batch(phi_reader *reader)
{
    if (!reader->encoder.rewrites || !reader->labels.schema) return PHI_OK;
    return reader->encoder.sparse ? encode_sparse(reader) : encode_dense(reader);
}
