/* The reader behind io.h, and what each format gives it. */
#ifndef PHI_IO_READER_H
#define PHI_IO_READER_H

#include "io/bounds.h"
#include "io/lines.h"
#include "io/model_file.h"
#include "io/words.h"

#include <inttypes.h>
#include <phirisk/io.h>

/* What a file holds. The first pass fills it in, and parts then agree on it. */
typedef struct phi_contents {
    phi_format format;
    phi_type type;
    int64_t rows, columns, targets;
    int64_t least_index, greatest_index; /* that LIBSVM text has used */
    bool numeric_labels;                 /* a label has been read as a number */
} phi_contents;

/* What a part of a table has seen, even if it failed, of the matters that hang on the other parts.
 */
typedef struct phi_evidence {
    bool cut_in_cell; /* a quoted cell runs on into the next part */
    char decimal_mark;
    bool mark_certain;
    bool word_labels, numeric_labels;
    bool lone_first_label; /* in a table that was only guessed to have no header */
    int64_t rows;
    double first_feature_sum, last_first_feature;
} phi_evidence;

/* The share by which a row of totals may miss the sum, when the cells are saved as displayed. */
#define PHI_TOTALS_ROUNDING 1e-3

/* The memory of one batch. */
typedef struct phi_row_store {
    phi_bytes values, column_indices, row_starts; /* the last two are int32_t */
    phi_bytes targets, weights;                   /* doubles */
    phi_bytes kept_text, kept_cells;
} phi_row_store;

typedef struct phi_format_reader {
    /* Replace the batch by the next rows, stopping once they pass `budget` bytes. Counts them in
     * batch_rows, and sets `ended` after the last. */
    phi_status (*read)(phi_reader *reader, int64_t budget);
    /* Point x, y and the weights at the batch. The contents are settled by now. */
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
    phi_words words;
    const char *const *kept_names;
    int64_t kept_count;
    int64_t stored_values, dropped_values, skipped_lines;
    bool fixed_shape; /* a model, or the first pass, has settled the width and index base */
    /* The parts of a text file are first read side by side. If that leaves a doubt they start
     * again, and each reads the whole file, as one process would, before it takes its own rows. */
    bool whole_first;
    bool in_part; /* the lines have been narrowed to this part's */
    bool streamed;
    bool surveyed; /* the counts cover the whole part */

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

/* All zeros unless this is a part of a table that has not been read whole. */
phi_evidence phi_part_evidence(const phi_reader *reader);

/* Refuse an option that was given, but that the file's format has no use for. */
phi_status phi_refuse_option(const phi_reader *reader, bool given, phi_option option);
phi_status phi_refuse_table_options(const phi_reader *reader);

/* Bring the contents, names and words of all parts into agreement. `status` is how this part has
 * fared so far; unless it is PHI_OK, the reader may be NULL. Every part gets the same status,
 * and the same `in_doubt`: if that is set, nothing is agreed, and they must start again. */
phi_status phi_agree_on_contents(const phi_reader_options *options, phi_reader *reader,
                                 phi_status status, int64_t *total_rows, bool *in_doubt);
/* The status of the first part that has failed, or PHI_OK. It allocates nothing. */
phi_status phi_agree_on_status(const phi_reader_options *options, phi_status status);

/* Whether this part is a share of a file that others read too. */
static inline bool phi_shares_file(const phi_reader_options *options)
{
    return options->parts > 1 && !options->file_per_part;
}

/* Where a part starts among `count` items. Part number `parts` starts at their end. */
static inline int64_t phi_part_start(int64_t count, int64_t part, int64_t parts)
{
    return count / parts * part + count % parts * part / parts;
}

#endif
