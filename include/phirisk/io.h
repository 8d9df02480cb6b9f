/* phirisk's files: data readers, model files, writers and generated data.
 *
 * Wherever a path is taken, "-" is standard input or output. Nothing depends on the locale. A file
 * is replaced only once its successor is whole and on disk; a pipe, a device or a descriptor such
 * as /dev/stdout is written directly. Messages name the file, line and column at fault, and
 * phi_last_error_option() gives the options that settle an ambiguity. Beside each option below is
 * the command's flag for it. */
#ifndef PHIRISK_IO_H
#define PHIRISK_IO_H

#include <phirisk/phirisk.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Reading data ---------------------------------------------------------------------------- */

typedef struct phi_reader phi_reader;

/** Each may be plain or gzip-compressed. */
typedef enum phi_format {
    PHI_FORMAT_AUTO = 0,   /**< told from the contents, never from the name */
    PHI_FORMAT_LIBSVM = 1, /**< "label index:value ..."; gives CSR rows */
    PHI_FORMAT_CSV = 2, /**< a table with any delimiter; dense rows, or CSR for many categories */
    PHI_FORMAT_NPY = 3  /**< NumPy's; targets and weights are in other .npy files */
} phi_format;

/** "auto", "libsvm", "csv" or "npy"; NULL past the last. */
PHI_API const char *phi_format_name(phi_format format);

typedef enum phi_header {
    PHI_HEADER_AUTO = 0,
    PHI_HEADER_PRESENT = 1, /**< --header */
    PHI_HEADER_ABSENT = 2   /**< --no-header */
} phi_header;

/** What the targets are. Against a model, all but PHI_TARGETS_NONE mean "what the model has". */
typedef enum phi_targets {
    PHI_TARGETS_NUMBERS = 0,
    PHI_TARGETS_LABELS = 1, /**< all numbers or all words; words become 0, 1, ... in byte order */
    PHI_TARGETS_WORDS = 2,  /**< --word-labels: words as they are, even numbers */
    PHI_TARGETS_NONE = 3    /**< not wanted; against a model, a target column may still be there */
} phi_targets;

#define PHI_INDEX_BASE_AUTO (-1)

/** Give every part the `bytes` bytes of each part, in order: MPI_Allgather. */
typedef phi_status (*phi_gather_callback)(void *state, const void *mine, int64_t bytes, void *all);

/** A column of a table that needs the caller's decision. */
typedef struct phi_column_problem {
    int64_t column;        /**< from 1 */
    const char *message;   /**< with the file, the line and the column */
    phi_option options[2]; /**< that would settle it, best first; else PHI_OPTION_NONE */
    /** For the first option: the column as `ignored` and `categorical` take it, or the name of a
     *  phi_missing. NULL where only the user can tell. */
    const char *value;
} phi_column_problem;

/** The problem is valid during the call. */
typedef void (*phi_problem_callback)(void *state, const phi_column_problem *problem);

/** Columns are named by heading or by number from 1; a name with commas that is no heading is a
 *  list. An option that the file's format has no use for is refused with PHI_ERROR_ARGUMENT.
 *  Nothing here is needed after phi_reader_open(). */
typedef struct phi_reader_options {
    size_t size;
    phi_format format;    /**< --format */
    phi_type type;        /**< --precision: of x, unless a .npy file holds float32 or float64 */
    const char *encoding; /**< --encoding: a name that iconv knows; NULL for UTF-8 */
    int32_t delimiter;    /**< --delimiter: a character, ' ' for any run of blanks; 0 to find it */
    int32_t decimal_mark; /**< --decimal: '.' or ','; 0 to find it */
    phi_header header;
    int32_t index_base; /**< --index-base: 0 or 1; by default 0 only if the file uses index 0 */
    int64_t skip_lines; /**< --skip-lines: at the top of a text file */
    int64_t max_rows;   /**< --max-rows: stop after so many; 0 for all */

    const char *const *targets; /**< --target: columns, the last by default; or one .npy file */
    int64_t target_count;
    const char *weights;        /**< --weights: a column, or a .npy file; or NULL */
    const char *const *ignored; /**< --ignore: columns that are not read */
    int64_t ignored_count;
    const char *const *kept; /**< --keep: columns that are handed back as text */
    int64_t kept_count;
    /** Read rows for this model: its columns, found by heading where both have headings, and its
     *  schema, classes, index base and width. x is then ready for phi_predict(). Or NULL. */
    const phi_model *model;
    phi_targets target_kind;

    /** Non-zero: give batches as they are read, with no first pass, as suits predicting. It needs
     *  a model, and works on standard input of any length. */
    int32_t single_pass;
    /** --memory: rows that take more bytes come in batches, read anew in every pass; 0 for no
     *  limit. A .npy file is judged by its header, and text while the first pass reads it. */
    int64_t memory_limit;

    /** Several processes may each open a reader on part `part` of `parts`; a part may be empty.
     *  Through `gather` they read the file just as one process would, and all fail if one does.
     *  Without it, each part is read as if it were a file with the same header. */
    int32_t part, parts;
    int32_t file_per_part; /**< non-zero: this part is the whole of its own file */
    /** --kernel precomputed: non-zero if the rows are a kernel matrix. In LIBSVM text "0:" then
     *  numbers the row, unless index_base is 0. Against a model, it is the model that says. */
    int32_t precomputed;
    phi_gather_callback gather;
    void *gather_state;

    /** --categorical: columns whose cells are categories just as they are, even numbers or dates.
     *  Against a model, it is the model that says. */
    const char *const *categorical;
    int64_t categorical_count;
    phi_missing missing; /**< --missing. Against a model, the mean must have been fitted with it */
    /** Non-zero: a dropped row stays in its batch, marked in `dropped`, so that predictions keep
     *  step with the file. It needs a model, and PHI_TARGETS_NONE. */
    int32_t mark_dropped;
    int64_t threads; /**< --threads: that parse text; 0 for all. The rows do not depend on it */
    /** Called for each problem before phi_reader_open() refuses a table for them; or NULL. The
     *  error's own message gives the first in full, and only names the other columns. */
    phi_problem_callback on_problem;
    void *problem_state;
} phi_reader_options;

static inline phi_reader_options phi_reader_options_default(void)
{
    PHI_BLANK_(phi_reader_options, options);
    options.index_base = PHI_INDEX_BASE_AUTO;
    options.parts = 1;
    return options;
}
#define PHI_READER_OPTIONS_INIT phi_reader_options_default()

/** What a file holds. The pointers live as long as the reader, and are NULL for what it lacks. */
typedef struct phi_reader_info {
    size_t size;
    phi_format format;
    int32_t streamed; /**< non-zero if the rows come in batches; else one batch holds them all */
    int64_t rows;     /**< of this part; with single_pass, those read so far */
    int64_t columns, targets;
    int64_t stored_values;  /**< of x; for a table in CSR, at most so many */
    int64_t dropped_values; /**< LIBSVM pairs in columns that the model lacks */
    int64_t skipped_lines;  /**< of a title that was found above a table */
    int64_t index_base;
    int64_t class_count; /**< of word labels; 0 for numbers */
    const double *classes;
    /** A table with no header has the names "column 1", "column 2", ... The column of x for a
     *  category is named as in "purpose=car". */
    const char *const *class_names, *const *column_names, *const *target_names;
    const char *const *kept_names;
    int64_t kept_count;
    phi_type type; /**< of x */
    int32_t reserved;
    const phi_schema *schema;
    int64_t sparse;           /**< non-zero if x is CSR */
    int64_t dropped_rows;     /**< for a missing value; among `rows` only with mark_dropped */
    int64_t filled_values;    /**< missing, and replaced as PHI_MISSING_MEAN says */
    int64_t unseen_values;    /**< categories that the model lacks, taken as none of its own */
    const char *first_unseen; /**< as in "purpose=boat" */
} phi_reader_info;

static inline phi_reader_info phi_reader_info_default(void)
{
    PHI_BLANK_(phi_reader_info, info);
    return info;
}
#define PHI_READER_INFO_INIT phi_reader_info_default()

/** Some rows, in host memory that stays valid until the reader moves on. */
typedef struct phi_reader_batch {
    size_t size;
    int64_t rows; /**< 0 at the end */
    const phi_matrix *x;
    const phi_matrix *y;       /**< NULL with PHI_TARGETS_NONE */
    const phi_matrix *weights; /**< NULL if none were asked for */
    const char *const *kept;   /**< a cell for each of kept_names, row by row; or NULL */
    const uint8_t *dropped;    /**< with mark_dropped, 1 for a row whose x means nothing; or NULL */
} phi_reader_batch;

static inline phi_reader_batch phi_reader_batch_default(void)
{
    PHI_BLANK_(phi_reader_batch, batch);
    return batch;
}
#define PHI_READER_BATCH_INIT phi_reader_batch_default()

/** Open a file and read it whole or, past the memory limit, learn what its batches share. A file
 *  with no rows is an error. So is one that changes while rows are still being read from it. */
PHI_API phi_status phi_reader_open(const char *path, const phi_reader_options *options,
                                   phi_reader **reader);
PHI_API phi_status phi_reader_describe(const phi_reader *reader, phi_reader_info *info);
PHI_API phi_status phi_reader_next(phi_reader *reader, phi_reader_batch *batch);
/** Go back to the first batch. Batches from a pipe cannot be read twice. */
PHI_API phi_status phi_reader_rewind(phi_reader *reader);
/** A phi_read_callback whose state is a reader. */
PHI_API phi_status phi_reader_callback(void *reader, int64_t first_row, phi_matrix *x,
                                       phi_matrix *y, phi_matrix *weights);
/** Bind the rows, whole or streamed, to a context, with their weights, classes and names. The
 *  reader must outlive the data. */
PHI_API phi_status phi_reader_data(phi_reader *reader, phi_context *context, phi_data **data);
PHI_API void phi_reader_free(phi_reader *reader);

/* ---- Model files ----------------------------------------------------------------------------- */

/** Model files are safetensors, with a format version and a checksum. */
PHI_API phi_status phi_model_save(const phi_model *model, const char *path);
PHI_API phi_status phi_model_load(const char *path, phi_model **model);

/** The same bytes in memory. `*size` is set to their number; with `bytes` NULL, nothing else. */
PHI_API phi_status phi_model_save_bytes(const phi_model *model, void *bytes, int64_t capacity,
                                        int64_t *size);
PHI_API phi_status phi_model_load_bytes(const void *bytes, int64_t size, phi_model **model);

typedef enum phi_export { PHI_EXPORT_LIBLINEAR = 0, PHI_EXPORT_LIBSVM = 1 } phi_export;

/** "liblinear" or "libsvm"; NULL past the last. */
PHI_API const char *phi_export_name(phi_export format);
/** Write a model that liblinear-predict or svm-predict loads, and that takes the raw columns.
 *  PHI_ERROR_UNSUPPORTED, with the reason, if their format cannot hold it. */
PHI_API phi_status phi_model_export(const phi_model *model, phi_export format, const char *path);

/* ---- Writing .npy files ---------------------------------------------------------------------- */

typedef struct phi_npy_writer phi_npy_writer;

/** Start a row-major array of PHI_F64 or PHI_F32.
 *  @param rows     PHI_ALL_ROWS if not known yet, which a pipe does not allow.
 *  @param columns  0 for an array of one dimension, whose batches have one column. */
PHI_API phi_status phi_npy_writer_create(const char *path, phi_type type, int64_t rows,
                                         int64_t columns, phi_npy_writer **writer);
/** Add dense host rows of either type and order. */
PHI_API phi_status phi_npy_writer_add(phi_npy_writer *writer, const phi_matrix *rows);
/** Put the file in place. A writer that is freed without this leaves the path as it was. */
PHI_API phi_status phi_npy_writer_finish(phi_npy_writer *writer);
PHI_API void phi_npy_writer_free(phi_npy_writer *writer);

/* ---- Writing any other file ------------------------------------------------------------------ */

typedef struct phi_file_writer phi_file_writer;

/** Start a file of the caller's own bytes, which is written as safely as a model is. */
PHI_API phi_status phi_file_writer_create(const char *path, phi_file_writer **writer);
/** Nothing is buffered. After a failed write the writer can only be freed. */
PHI_API phi_status phi_file_writer_add(phi_file_writer *writer, const void *bytes, int64_t count);
/** Put the file in place. A writer that is freed without this leaves the path as it was. */
PHI_API phi_status phi_file_writer_finish(phi_file_writer *writer);
PHI_API void phi_file_writer_free(phi_file_writer *writer);

/* ---- Generated data -------------------------------------------------------------------------- */

/** Columns are independent standard normals. Each output has true coefficients of length 1, and
 *  its score is x.w + noise * (a standard normal). Regression gives the scores; two classes, the
 *  sign of one, as -1 or +1; more, the number from 1 of the largest. */
typedef struct phi_generate_options {
    size_t size;
    uint64_t seed;
    int64_t classes; /**< 0 for regression */
    double noise;    /**< 0.5 */
    int64_t threads; /**< 0 for OpenMP's default; the rows do not depend on it */
} phi_generate_options;

static inline phi_generate_options phi_generate_options_default(void)
{
    PHI_BLANK_(phi_generate_options, options);
    options.noise = 0.5;
    return options;
}
#define PHI_GENERATE_OPTIONS_INIT phi_generate_options_default()

/** Fill host buffers with the rows from `first_row` on. A row depends only on the options, the
 *  widths and its number, so any range can be made on its own.
 *  @param y  A column for each regression target, or one of labels. */
PHI_API phi_status phi_generate(const phi_generate_options *options, int64_t first_row,
                                const phi_buffer *x, const phi_buffer *y);
/** The true coefficients, outputs x columns. */
PHI_API phi_status phi_generate_truth(const phi_generate_options *options,
                                      const phi_buffer *coefficients);

#ifdef __cplusplus
}
#endif

#endif
