/* From a table's feature columns to the columns of x: one-hot encoding and mean imputation.
 *
 * Rows are first stored raw, with one value for each feature: a number, the number of a word, NaN
 * for a missing value, or PHI_UNSEEN_WORD. Once the first pass has seen every row, the schema is
 * fixed, and each batch is encoded in place. So even a pipe is parsed only once. */
#ifndef PHI_IO_ENCODER_H
#define PHI_IO_ENCODER_H

#include "core/labels.h"
#include "io/words.h"

#include <phirisk/io.h>

enum { PHI_UNSEEN_WORD = -1 };

/* Over the rows of the first pass. */
typedef struct phi_tally {
    int64_t count;         /* of the values that are not missing */
    double sum, sum_error; /* a compensated sum, so that shards give the same mean */
} phi_tally;

typedef struct phi_feature {
    phi_words *words; /* NULL unless its raw values are numbers of words */
    phi_tally tally;
    int64_t rows_of_first_word; /* among those that this shard has tallied */
    bool has_value;             /* in some row, dropped or not */
    bool categorical;           /* named as such, so its words are taken as they are */
} phi_feature;

/* Unused when zeroed, as it stays for other formats. */
typedef struct phi_encoder {
    phi_missing missing; /* never PHI_MISSING_AUTO for a table */
    int64_t feature_count;
    phi_feature *features;
    int64_t word_count, word_bytes; /* of all the features, against the limits */
    bool tallied;                   /* the tallies are complete */
    bool rewrites;                  /* raw rows differ from those of x */
    bool sparse;                    /* x is CSR */
    int64_t extra_row_bytes;        /* that a row takes once it is encoded */
} phi_encoder;

phi_status phi_encoder_start(phi_reader *reader, int64_t feature_count);
/* Give a feature an empty list of words. */
phi_status phi_encoder_expect_words(phi_reader *reader, phi_feature *feature);
/* Add a category, unless that would pass the limits; `*added` says which. */
phi_status phi_encoder_add_word(phi_reader *reader, int64_t feature, const char *word, int64_t line,
                                bool *added);
/* Add the raw rows of the batch to the tallies. */
void phi_encoder_tally(phi_reader *reader);

/* For shards: append this one's words and tallies, and reset its tallies. Then merge those of every
 * shard, its own included. Nothing is appended for a table of plain numbers. */
phi_status phi_encoder_pack(phi_reader *reader, phi_bytes *packed);
phi_status phi_encoder_merge(phi_reader *reader, const char *packed);

/* Fix the schema, and with it the reader's columns and their names, from the first pass. */
phi_status phi_encoder_fix_schema(phi_reader *reader);
/* Or start from the reader's model, and its schema if it has one. */
phi_status phi_encoder_adopt_schema(phi_reader *reader);

/* Turn the raw rows of the batch into those of x. */
phi_status phi_encode_batch(phi_reader *reader);
void phi_encoder_free(phi_encoder *encoder);

#endif
