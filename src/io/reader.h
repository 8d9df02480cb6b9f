/* The reader behind io.h, and what each format gives it. */
#ifndef PHI_IO_READER_H
#define PHI_IO_READER_H

#include "io/bounds.h"
#include "io/encoder.h"
#include "io/lines.h"
#include "io/model_file.h"

#include <inttypes.h>
#include <phirisk/io.h>

/* What a file holds. The first pass fills it in, and shards then agree on it. A shard is what
 * phi_reader_options calls a part: the rows that one process reads. */
typedef struct phi_contents {
    phi_format format;
    phi_type type;
    int64_t rows, columns, targets;      /* a table's columns are raw until its schema is fixed */
    int64_t least_index, greatest_index; /* that LIBSVM text has used */
    bool numeric_labels;                 /* a table's labels are numbers */
} phi_contents;

/* Of the text in one pass. phi_reader_info describes all but the first. */
typedef struct phi_row_counts {
    int64_t records; /* rows of the file, those that are dropped included */
    int64_t stored_values, dropped_values, dropped_rows, filled_values, unseen_values;
} phi_row_counts;

/* What one shard of a table has seen, even if it failed, that cannot be judged without the rest. */
typedef struct phi_shard_evidence {
    bool cut_in_cell;      /* a quoted cell runs on into the next shard */
    bool has_problems;     /* some column needs a decision */
    bool lone_first_words; /* in a table that was only guessed to have no header */
    int64_t rows;
    double sum, last_term; /* of the column in which a row of totals is sought */
} phi_shard_evidence;

/* The share by which a row of totals may miss the sum, when the cells are saved as displayed. */
#define PHI_TOTALS_ROUNDING 1e-3

/* The memory of one batch. */
typedef struct phi_row_store {
    phi_bytes values, column_indices, row_starts; /* the last two are int32_t */
    phi_bytes targets, weights;                   /* doubles */
    phi_bytes dropped;                            /* with mark_dropped, a uint8_t for each row */
    phi_bytes kept_text, kept_cells;
} phi_row_store;

/* Make it hold no rows. Every array then has memory. */
phi_status phi_store_empty(phi_row_store *store);
void phi_store_free(phi_row_store *store);

static inline void phi_store_value(void *values, phi_type type, int64_t at, double value)
{
    if (type == PHI_F64)
        ((double *)values)[at] = value;
    else
        ((float *)values)[at] = (float)value;
}

static inline double phi_stored_value(const void *values, phi_type type, int64_t at)
{
    return type == PHI_F64 ? ((const double *)values)[at] : ((const float *)values)[at];
}

typedef struct phi_format_reader {
    /* Replace the batch by the next rows, stopping once they pass `budget` bytes. Counts them in
     * batch_rows, and sets `ended` after the last. */
    phi_status (*read)(phi_reader *reader, int64_t budget);
    /* Point x, y and the weights at the batch. The contents are final by now. */
    phi_status (*present)(phi_reader *reader);
    phi_status (*rewind)(phi_reader *reader);
    void (*close)(phi_reader *reader);
} phi_format_reader;

struct phi_reader {
    phi_arena arena;
    phi_reader_options options; /* what it points to is the caller's: for opening only */
    phi_input input;
    const phi_format_reader *format;
    void *format_state;

    phi_contents contents;
    phi_labels labels;
    phi_words label_words;
    phi_encoder encoder;
    /* The columns of a table that the model takes. The names are NULL if it has none. */
    const char *const *model_column_names;
    int64_t model_column_count;
    const char *const *kept_names;
    int64_t kept_count;
    phi_row_counts pass, counts; /* of this pass so far, and of the first */
    phi_bytes first_unseen;
    int64_t skipped_lines;
    bool fixed_shape; /* a model, or the first pass, has fixed the width and index base */
    /* The shards of a text file are first read side by side. If one process might have read the
     * file differently, they start again, and each reads all of it before it takes its own rows. */
    bool whole_first;
    bool in_shard; /* the lines have been narrowed to this shard's */
    bool streamed;
    bool surveyed; /* the counts cover the whole shard */

    phi_row_store store;
    phi_matrix x, y, weights;
    int64_t batch_rows;
    int64_t next_row; /* the rows read in this pass */
    bool waiting;     /* the batch has yet to be handed out */
    bool ended, failed;
};

/* Each sets the format and reads what comes before the rows. */
phi_status phi_open_text(phi_reader *reader);
phi_status phi_open_npy(phi_reader *reader);

/* The bytes that the rows of a batch of text take once they are encoded. */
int64_t phi_stored_bytes(const phi_reader *reader);
/* For shards that have agreed: refuse a table if its columns need a decision. Other formats pass.
 */
phi_status phi_check_agreed_columns(const phi_reader *reader);
/* All zeros unless this is a shard of a table that has not been read whole. */
phi_shard_evidence phi_evidence_of_shard(const phi_reader *reader);

/* Refuse an option that was given, but that the file's format has no use for. */
phi_status phi_refuse_option(const phi_reader *reader, bool given, phi_option option);
phi_status phi_refuse_table_options(const phi_reader *reader);

/* The same for every shard. */
typedef struct phi_agreement {
    bool must_read_whole; /* nothing is agreed: start again, with whole_first */
    bool all_read;        /* no shard failed by itself */
    int64_t total_rows;
} phi_agreement;

/* Merge the contents, names, words and tallies of all shards. `status` is how this one has fared so
 * far; unless it is PHI_OK, the reader may be NULL. If any has failed, all get its error. */
phi_status phi_agree_on_contents(const phi_reader_options *options, phi_reader *reader,
                                 phi_status status, phi_agreement *result);
/* The status of the first shard that has failed, or PHI_OK. It allocates nothing. */
phi_status phi_agree_on_status(const phi_reader_options *options, phi_status status);

/* Whether this shard is a range of a file that others read too. */
static inline bool phi_shares_file(const phi_reader_options *options)
{
    return options->parts > 1 && !options->file_per_part;
}

/* Where a shard starts among `count` items. Shard number `shards` starts at their end. */
static inline int64_t phi_shard_start(int64_t count, int64_t shard, int64_t shards)
{
    return count / shards * shard + count % shards * shard / shards;
}

#endif
