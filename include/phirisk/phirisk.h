/* phirisk: certified minimisation of surrogate risks, on NVIDIA GPUs and on the CPU.
 *
 * With rows x_i, weights s_i >= 0, S = sum s_i and scores f_i = x_i.w + b, every fit minimises
 *
 *     P(w, b) = (1/S) sum s_i loss(y_i, f_i) + mu |w|^2 + l1 |w|_1
 *
 * and returns a gap: a bound on (P - min P) / P. With a kernel, f_i = sum_j c_j k(x_i, x_j)
 * + b and |w|^2 is c'Kc. The intercept b is never penalised.
 *
 * Every struct starts with its own size and grows only at its end: make each with its constructor
 * or its _INIT macro, then set fields. One thread uses a context, and its data, at a time. The
 * library never exits, prints or writes to its inputs. */
#ifndef PHIRISK_PHIRISK_H
#define PHIRISK_PHIRISK_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PHI_VERSION_MAJOR 0
#define PHI_VERSION_MINOR 2
#define PHI_VERSION_PATCH 0

#if defined(__GNUC__)
#define PHI_API __attribute__((visibility("default")))
#else
#define PHI_API
#endif

/** In a field of type double: "take the default", where that depends on other choices. */
#define PHI_DEFAULT (-1e308)

/** Declare `name` as a struct of `type`, zeroed but for its size. For the constructors. */
#define PHI_BLANK_(type, name)                                                                     \
    type name;                                                                                     \
    memset(&(name), 0, sizeof(type));                                                              \
    (name).size = sizeof(type)

/* ---- Status ---------------------------------------------------------------------------------- */

typedef enum phi_status {
    PHI_OK = 0,                /**< for a fit: gap <= tolerance */
    PHI_NOT_CONVERGED = 1,     /**< the best model is returned, with its true gap */
    PHI_CANCELLED = 2,         /**< likewise */
    PHI_ERROR_ARGUMENT = 3,    /**< a bad option, shape or pointer */
    PHI_ERROR_DATA = 4,        /**< a bad value among the rows, targets or weights */
    PHI_ERROR_MEMORY = 5,      /**< an allocation failed, or would pass the memory limit */
    PHI_ERROR_DEVICE = 6,      /**< no such GPU, or it failed */
    PHI_ERROR_UNSUPPORTED = 7, /**< options that are each valid, but not together */
    PHI_ERROR_RANGE = 8,       /**< the numbers leave the range of float64 */
    PHI_ERROR_FILE = 9,        /**< a file cannot be opened, read or written */
    PHI_ERROR_FORMAT = 10,     /**< a file's contents are malformed or ambiguous */
    PHI_ERROR_NETWORK = 11     /**< the ranks cannot reach each other */
} phi_status;

/** Why this thread's last call returned other than PHI_OK. Valid until its next call. */
PHI_API const char *phi_last_error(void);

/** A field of an options struct. Messages never name a command's flags: a front end asks which
 *  options bear on an error, and gives its own names for them. */
typedef enum phi_option {
    PHI_OPTION_NONE = 0,
    /* Of phi_context_options, and of phi_reader_options */
    PHI_OPTION_MEMORY_LIMIT = 1,
    /* Of phi_fit_options */
    PHI_OPTION_LANDMARKS = 2,
    PHI_OPTION_SOLVER = 3,
    PHI_OPTION_FOLDS = 4,
    PHI_OPTION_STANDARDIZE = 5,
    PHI_OPTION_PENALTY = 6,
    PHI_OPTION_MAX_PASSES = 7,
    PHI_OPTION_TOLERANCE = 8,
    PHI_OPTION_LOSS = 9,
    PHI_OPTION_KERNEL = 10,
    PHI_OPTION_GAMMA = 11,
    PHI_OPTION_AMPLITUDE = 12,
    PHI_OPTION_CRITERION = 13,
    PHI_OPTION_FOLD_OF_ROW = 14,
    /* Of phi_reader_options */
    PHI_OPTION_FORMAT = 15,
    PHI_OPTION_TYPE = 16,
    PHI_OPTION_ENCODING = 17,
    PHI_OPTION_DELIMITER = 18,
    PHI_OPTION_DECIMAL_MARK = 19,
    PHI_OPTION_HEADER = 20,
    PHI_OPTION_INDEX_BASE = 21,
    PHI_OPTION_SKIP_LINES = 22,
    PHI_OPTION_MAX_ROWS = 23,
    PHI_OPTION_TARGETS = 24,
    PHI_OPTION_WEIGHTS = 25,
    PHI_OPTION_IGNORED = 26,
    PHI_OPTION_KEPT = 27,
    PHI_OPTION_TARGET_KIND = 28,
    PHI_OPTION_CATEGORICAL = 29,
    PHI_OPTION_MISSING = 30,
    /* Of phi_fit_options */
    PHI_OPTION_L1 = 31,
    PHI_OPTION_PROBABILITIES = 32,
    PHI_OPTION_CLASS_WEIGHTS = 33
} phi_option;

/** The options to change after that error, best first from index 0; PHI_OPTION_NONE past the last.
 */
PHI_API phi_option phi_last_error_option(int64_t index);
/** The field's name, such as "memory_limit"; "none" for PHI_OPTION_NONE, and NULL past the last. */
PHI_API const char *phi_option_name(phi_option option);
/** A fixed name for a status, such as "ok" or "not-converged". */
PHI_API const char *phi_status_name(phi_status status);
/** The version of the library that is running, as "major.minor.patch". */
PHI_API const char *phi_version(void);

/* ---- Matrices -------------------------------------------------------------------------------- */

typedef enum phi_type { PHI_F64 = 0, PHI_F32 = 1, PHI_I64 = 2, PHI_I32 = 3 } phi_type;
typedef enum phi_layout { PHI_ROW_MAJOR = 0, PHI_COLUMN_MAJOR = 1, PHI_CSR = 2 } phi_layout;
typedef enum phi_memory { PHI_MEMORY_HOST = 0, PHI_MEMORY_DEVICE = 1 } phi_memory;

/** A view of a matrix that the library reads. It owns nothing. */
typedef struct phi_matrix {
    size_t size;
    int64_t rows, columns;
    int64_t stride; /**< elements between rows (columns, if column-major); 0 when packed */
    const void *values;
    const void *row_starts;     /**< CSR: rows + 1 offsets into values and column_indices */
    const void *column_indices; /**< CSR: from 0, in any order, with no repeat in a row */
    phi_type type;              /**< PHI_F64 or PHI_F32 */
    phi_type index_type;        /**< CSR: PHI_I64 or PHI_I32, for both index arrays */
    phi_layout layout;
    phi_memory memory;
} phi_matrix;

/** A view of a dense matrix that the library writes. Fields as in phi_matrix. */
typedef struct phi_buffer {
    size_t size;
    int64_t rows, columns;
    int64_t stride;
    void *values;
    phi_type type;
    phi_layout layout;
    phi_memory memory;
    int32_t reserved;
} phi_buffer;

/* The constructors make packed views of host memory, row-major unless CSR. */

static inline phi_matrix phi_dense(phi_type type, const void *values, int64_t rows, int64_t columns)
{
    PHI_BLANK_(phi_matrix, matrix);
    matrix.rows = rows;
    matrix.columns = columns;
    matrix.values = values;
    matrix.type = type;
    return matrix;
}

static inline phi_matrix phi_dense_f64(const double *values, int64_t rows, int64_t columns)
{
    return phi_dense(PHI_F64, values, rows, columns);
}

static inline phi_matrix phi_dense_f32(const float *values, int64_t rows, int64_t columns)
{
    return phi_dense(PHI_F32, values, rows, columns);
}

static inline phi_matrix phi_csr(phi_type type, const void *values, phi_type index_type,
                                 const void *row_starts, const void *column_indices, int64_t rows,
                                 int64_t columns)
{
    phi_matrix matrix = phi_dense(type, values, rows, columns);
    matrix.layout = PHI_CSR;
    matrix.index_type = index_type;
    matrix.row_starts = row_starts;
    matrix.column_indices = column_indices;
    return matrix;
}

static inline phi_buffer phi_buffer_of(phi_type type, void *values, int64_t rows, int64_t columns)
{
    PHI_BLANK_(phi_buffer, buffer);
    buffer.rows = rows;
    buffer.columns = columns;
    buffer.values = values;
    buffer.type = type;
    return buffer;
}

static inline phi_buffer phi_buffer_f64(double *values, int64_t rows, int64_t columns)
{
    return phi_buffer_of(PHI_F64, values, rows, columns);
}

static inline phi_buffer phi_buffer_f32(float *values, int64_t rows, int64_t columns)
{
    return phi_buffer_of(PHI_F32, values, rows, columns);
}

/* ---- Context: where the work runs ------------------------------------------------------------ */

typedef struct phi_context phi_context;

typedef enum phi_device {
    PHI_DEVICE_AUTO = 0, /**< a usable GPU, else the CPU */
    PHI_DEVICE_CPU = 1,
    PHI_DEVICE_CUDA = 2 /**< fails rather than fall back */
} phi_device;

typedef struct phi_context_options {
    size_t size;
    phi_device device;
    int32_t device_number; /**< which GPU */
    int64_t threads;       /**< CPU threads; 0 for OpenMP's default */
    int64_t memory_limit;  /**< bytes the library may take on the device; 0 for what is free */
    void *stream;          /**< the cudaStream_t that orders all work; NULL is the default stream */
} phi_context_options;

static inline phi_context_options phi_context_options_default(void)
{
    PHI_BLANK_(phi_context_options, options);
    return options;
}
#define PHI_CONTEXT_OPTIONS_INIT phi_context_options_default()

typedef struct phi_context_info {
    size_t size;
    phi_device device; /**< PHI_DEVICE_CPU or PHI_DEVICE_CUDA */
    int32_t device_number;
    const char *name;   /**< the GPU's name, or the CPU's instruction set */
    const char *reason; /**< why PHI_DEVICE_AUTO took the CPU; else "" */
    int64_t threads;
    int64_t memory_limit, memory_used, memory_peak;
    int32_t gpu_count; /**< GPUs seen; 0 under PHI_DEVICE_CPU, which does not look */
    int32_t dead;      /**< non-zero after a GPU fault that only a new process can clear */
    int32_t rank, ranks;
    int64_t bytes_exchanged; /**< that this rank has put into reductions and broadcasts so far */
} phi_context_info;

static inline phi_context_info phi_context_info_default(void)
{
    PHI_BLANK_(phi_context_info, info);
    return info;
}
#define PHI_CONTEXT_INFO_INIT phi_context_info_default()

/** @param options  NULL for the defaults, here and wherever options are taken. */
PHI_API phi_status phi_context_create(const phi_context_options *options, phi_context **context);
/** Free a context, after its data and accumulators. Like every _free, it accepts NULL. */
PHI_API void phi_context_free(phi_context *context);
/** The strings in `info` live as long as the context. */
PHI_API phi_status phi_context_describe(const phi_context *context, phi_context_info *info);
/** Time plain reads of `bytes` of the device's memory. No pass over rows can be faster. */
PHI_API phi_status phi_context_bandwidth(phi_context *context, int64_t bytes,
                                         double *bytes_per_second);

/* ---- Data: rows, targets and weights --------------------------------------------------------- */

typedef struct phi_data phi_data;

/** What is done about a cell of a table that has no value. */
typedef enum phi_missing {
    PHI_MISSING_AUTO = 0, /**< what a model's schema says; else refuse */
    PHI_MISSING_REFUSE = 1,
    PHI_MISSING_DROP = 2, /**< leave out its row */
    /** A number or boolean becomes its column's mean, and a category becomes none of them. A row
     *  with no target or no weight is left out. */
    PHI_MISSING_MEAN = 3
} phi_missing;

/** "auto", "refuse", "drop" or "mean"; NULL past the last. */
PHI_API const char *phi_missing_name(phi_missing missing);

typedef enum phi_column_kind {
    PHI_COLUMN_NUMBERS = 0,
    PHI_COLUMN_BOOLEANS = 1,  /**< true and yes are 1, false and no are 0, in any case */
    PHI_COLUMN_CATEGORIES = 2 /**< a column of x for each, 1 for the row's own and 0 otherwise */
} phi_column_kind;

typedef struct phi_schema_column {
    const char *name;
    const char *const *categories;
    int64_t category_count; /**< 0 for the other kinds */
    double mean;            /**< with PHI_MISSING_MEAN; else, and for categories, 0 */
    phi_column_kind kind;
    int32_t reserved;
} phi_schema_column;

/** How the columns of a table become, in order, those of x. The reader in io.h makes and applies
 *  it, and a model keeps it. A table of numbers alone, with none allowed missing, has no schema. */
typedef struct phi_schema {
    const phi_schema_column *columns;
    int64_t column_count;
    phi_missing missing; /**< never PHI_MISSING_AUTO */
    int32_t reserved;
} phi_schema;

/** All but the weights is copied. Names are UTF-8, optional, and handed on to models. */
typedef struct phi_data_options {
    size_t size;
    const phi_matrix *weights; /**< rows x 1; NULL for ones */
    const double *classes;     /**< every label, so that a batch may lack some; NULL to find them */
    int64_t class_count;
    const char *const *class_names;  /**< one for each of `classes` */
    const char *const *column_names; /**< one for each column of x */
    const char *const *target_names; /**< one for each column of y */
    int64_t index_base; /**< the number that the rows' file gave its first column; 1 by default */
    const phi_schema *schema; /**< of the table that x was made from; or NULL */
} phi_data_options;

static inline phi_data_options phi_data_options_default(void)
{
    PHI_BLANK_(phi_data_options, options);
    options.index_base = 1;
    return options;
}
#define PHI_DATA_OPTIONS_INIT phi_data_options_default()

/** Check rows and bind them to a context. Host rows are used in place on the CPU, and uploaded to
 *  a GPU once or, if they do not fit, a block at a time in every pass; device rows are used in
 *  place. The memory behind x, y and the weights must last, unchanged, as long as the handle.
 *  @param y  Dense, a row for each of x: one column of labels, or one or more of targets. For a
 *            margin loss the larger of two labels is +1, and more are fitted one against the
 *            rest. Each such class, or each target, is an *output*. */
PHI_API phi_status phi_data_create(phi_context *context, const phi_matrix *x, const phi_matrix *y,
                                   const phi_data_options *options, phi_data **data);

/** Replace the handle's rows by others of the same width, reusing its allocations. After an error
 *  the handle holds no rows until an update succeeds. */
PHI_API phi_status phi_data_update(phi_data *data, const phi_matrix *x, const phi_matrix *y,
                                   const phi_matrix *weights);

/** Point x, y and optionally weights at the next batch, in host memory that stays valid until the
 *  next call; leave them alone at the end. `first_row` counts the rows given so far in this pass:
 *  0 means "rewind". Every pass must give the same rows in the same order, and a sample of them
 *  is compared. Any status but PHI_OK ends the work. */
typedef phi_status (*phi_read_callback)(void *state, int64_t first_row, phi_matrix *x,
                                        phi_matrix *y, phi_matrix *weights);

/** Like phi_data_create, for rows that are read anew in every pass. It makes the first pass. */
PHI_API phi_status phi_data_create_streamed(phi_context *context, phi_read_callback read,
                                            void *state, const phi_data_options *options,
                                            phi_data **data);

/** The classes that a margin loss sees in the labels, ascending. They last until the handle is
 *  updated or freed. */
PHI_API phi_status phi_data_classes(phi_data *data, const double **classes, int64_t *count);
PHI_API void phi_data_free(phi_data *data);

/* ---- Losses and kernels ---------------------------------------------------------------------- */

typedef enum phi_loss {
    /* Residual losses, of r = y - f */
    PHI_LOSS_SQUARE = 0,          /**< r^2: ridge */
    PHI_LOSS_ABSOLUTE = 1,        /**< |r| */
    PHI_LOSS_EPS_INSENSITIVE = 2, /**< max(|r| - epsilon, 0); epsilon is 0.1 by default */
    PHI_LOSS_HUBER = 3,           /**< r^2 / 2 up to |r| = delta, then linear; delta is 1 */
    /* Margin losses, of u = y f with y = +1 or -1 */
    PHI_LOSS_HINGE = 4,          /**< max(1 - u, 0) */
    PHI_LOSS_SQUARED_HINGE = 5,  /**< max(1 - u, 0)^2 */
    PHI_LOSS_SMOOTHED_HINGE = 6, /**< the hinge, quadratic on [1 - h, 1]; h is 1 */
    PHI_LOSS_LOGISTIC = 7,       /**< log(1 + exp(-u)) */
    PHI_LOSS_EXPONENTIAL = 8,    /**< exp(-u) */
    PHI_LOSS_SQUARE_MARGIN = 9,  /**< (1 - u)^2 */
    /* Margin losses that are not convex: evaluated, never fitted */
    PHI_LOSS_ZERO_ONE = 10, /**< 1 where u <= 0 */
    PHI_LOSS_SIGMOID = 11,  /**< 1 - tanh(u) */
    PHI_LOSS_RAMP = 12,     /**< 1 - u, clipped to [0, 1] */
    /** log sum_k exp(f_k) - f_y, of a score for each class, even of two. The outputs are fitted
     *  together: each one's report holds the whole objective and gap. The intercepts sum to 0. */
    PHI_LOSS_SOFTMAX = 13,
    PHI_LOSS_QUANTILE = 14 /**< max(q r, (q - 1) r) of the residual; q is 0.5 */
} phi_loss;

typedef enum phi_loss_property {
    PHI_LOSS_IS_MARGIN = 1, /**< it classifies */
    PHI_LOSS_IS_CONVEX = 2,
    PHI_LOSS_IS_SMOOTH = 4, /**< its derivative is continuous */
    PHI_LOSS_HAS_PARAMETER = 8,
    PHI_LOSS_HAS_PROBABILITIES = 16,
    PHI_LOSS_IS_JOINT = 32 /**< one loss of all a row's scores, and not a sum over the outputs */
} phi_loss_property;

typedef enum phi_kernel {
    PHI_KERNEL_NONE = 0,       /**< a linear model */
    PHI_KERNEL_RBF = 1,        /**< exp(-gamma |x - z|^2) */
    PHI_KERNEL_LAPLACIAN = 2,  /**< exp(-gamma |x - z|_1) */
    PHI_KERNEL_POLYNOMIAL = 3, /**< (gamma x.z + coef0)^degree */
    PHI_KERNEL_LINEAR = 4,     /**< x.z */
    PHI_KERNEL_MATERN32 = 5,   /**< with gamma = 1 / length */
    PHI_KERNEL_MATERN52 = 6,
    PHI_KERNEL_PRECOMPUTED = 7 /**< x holds kernel values, a column for each training row */
} phi_kernel;

/* Each _name gives the command's name for a value, or NULL past the last, so they can be listed. */
PHI_API const char *phi_loss_name(phi_loss loss);
PHI_API const char *phi_kernel_name(phi_kernel kernel);
/** The phi_loss_property bits that hold for a loss; 0 if there is no such loss. */
PHI_API unsigned phi_loss_properties(phi_loss loss);

/* ---- Risk and gradient ----------------------------------------------------------------------- */

#define PHI_ALL_ROWS (-1)
#define PHI_EACH_OUTPUT (-1)

typedef struct phi_risk_options {
    size_t size;
    phi_loss loss;
    int32_t force_f64;     /**< non-zero: float64 arithmetic on float32 rows */
    double loss_parameter; /**< epsilon, delta, h or q */
    int64_t first_row;
    int64_t row_count;       /**< of the range or the list; PHI_ALL_ROWS runs to the last row */
    const int64_t *row_list; /**< row numbers from 0, repeats allowed; NULL for the range */
    int64_t output; /**< the output to score against; by default, candidate k against output k */
    phi_memory row_list_memory; /**< on the device, a number out of range makes the results NaN */
    int32_t reserved;
} phi_risk_options;

static inline phi_risk_options phi_risk_options_default(void)
{
    PHI_BLANK_(phi_risk_options, options);
    options.loss_parameter = PHI_DEFAULT;
    options.row_count = PHI_ALL_ROWS;
    options.output = PHI_EACH_OUTPUT;
    return options;
}
#define PHI_RISK_OPTIONS_INIT phi_risk_options_default()

/** The weighted mean loss over the chosen rows, with no penalty, and its gradient, in one pass.
 *  With every argument on the device the work is only queued on the context's stream.
 *  @param coefficients  k x (columns + 1), a row for each candidate; the intercept comes last.
 *  @param risk          k x 1, or NULL.
 *  @param gradient      k x (columns + 1), or NULL. At a kink the derivative is taken as 0. */
PHI_API phi_status phi_risk(phi_data *data, const phi_risk_options *options,
                            const phi_matrix *coefficients, const phi_buffer *risk,
                            const phi_buffer *gradient);

/* ---- Fitting --------------------------------------------------------------------------------- */

typedef struct phi_model phi_model;

/** How `penalty` is meant. S is the total row weight, after class weights. */
typedef enum phi_penalty_kind {
    PHI_PENALTY_ALPHA = 0, /**< scikit-learn's ridge penalty: mu = alpha / S */
    PHI_PENALTY_MU = 1,
    PHI_PENALTY_C = 2,   /**< LIBSVM's: mu = 1 / (2 S C) */
    PHI_PENALTY_AUTO = 3 /**< chosen by `criterion` */
} phi_penalty_kind;

/** What an automatic mu, l1 or gamma minimises. */
typedef enum phi_criterion {
    PHI_CRITERION_AUTO = 0,       /**< leave-one-out for exact ridge; else error, or risk */
    PHI_CRITERION_LOO = 1,        /**< exact leave-one-out mean squared error: square loss */
    PHI_CRITERION_GCV = 2,        /**< generalised cross-validation: square loss */
    PHI_CRITERION_LIKELIHOOD = 3, /**< minus the log marginal likelihood: exact kernel ridge */
    PHI_CRITERION_RISK = 4,       /**< held-out mean loss */
    PHI_CRITERION_ERROR = 5,      /**< held-out share of wrong labels */
    /* Held out too, as phi_evaluation defines them */
    PHI_CRITERION_AUC = 6, /**< the score is 1 - AUC */
    PHI_CRITERION_LOG_LOSS = 7,
    PHI_CRITERION_BALANCED_ERROR = 8,
    PHI_CRITERION_R2 = 9 /**< the score is 1 - R^2 */
} phi_criterion;

typedef enum phi_solver {
    PHI_SOLVER_AUTO = 0,
    PHI_SOLVER_CHOLESKY = 1,      /**< ridge: the normal equations */
    PHI_SOLVER_QR = 2,            /**< ridge: ill-conditioned or rank-deficient columns */
    PHI_SOLVER_DUAL_CHOLESKY = 3, /**< ridge and kernel ridge: the n x n system */
    PHI_SOLVER_EIGEN = 4,         /**< ridge and kernel ridge: every mu from one factorisation */
    PHI_SOLVER_CG = 5,            /**< ridge, kernel ridge and Nystrom: conjugate gradients */
    PHI_SOLVER_NEWTON = 6,        /**< by Cholesky; an augmented Lagrangian for kinked losses */
    PHI_SOLVER_NEWTON_CG = 7,     /**< the same, by conjugate gradients */
    PHI_SOLVER_LBFGS = 8,         /**< smooth losses */
    PHI_SOLVER_COORDINATE_DESCENT = 9, /**< in the dual, on the CPU */
    PHI_SOLVER_DECOMPOSITION = 10,     /**< exact kernel fits, a block of dual variables a step */
    PHI_SOLVER_PROXIMAL_NEWTON = 11    /**< with l1, on a working set of columns */
} phi_solver;

typedef enum phi_landmark_rule {
    PHI_LANDMARKS_UNIFORM = 0,
    PHI_LANDMARKS_PIVOTED = 1 /**< by randomly pivoted Cholesky */
} phi_landmark_rule;

PHI_API const char *phi_criterion_name(phi_criterion criterion);
PHI_API const char *phi_solver_name(phi_solver solver);

/** The state of a running fit. Valid only during the callback. */
typedef struct phi_progress {
    size_t size;
    int64_t output, outputs;
    int64_t iterations;
    double passes;
    double mu, objective, gap;  /**< NaN where not known yet */
    double seconds;             /**< since the call began */
    double expected_seconds;    /**< announced once before long exact kernel work; else 0 */
    const double *coefficients; /**< a linear iterate, raw columns then the intercept; or NULL */
    phi_solver solver;
    int32_t selecting; /**< non-zero while mu or gamma is being scored, before the final fit */
} phi_progress;

/** Called on the fitting thread. Return non-zero to cancel. Like a read callback, it may call the
 *  library with another context or with none; calls that work on the fit's own are refused. */
typedef int (*phi_progress_callback)(const phi_progress *progress, void *state);

typedef struct phi_fit_options {
    size_t size;
    phi_loss loss;
    phi_solver solver;
    double loss_parameter; /**< epsilon, delta, h or q */
    double tolerance;      /**< the gap to reach; 1e-6 */
    /** For each output of each fit; 0 for no limit. No step goes on once phi_report.passes
     *  reaches it. The proof of the gap follows, and its passes count too. */
    int64_t max_passes;
    uint64_t seed;
    int32_t intercept;   /**< 1 by default */
    int32_t standardize; /**< non-zero: P, mu and gamma refer to standardised columns */
    int32_t keep_duals;  /**< non-zero: the model keeps the dual variables that prove its gap */

    phi_penalty_kind penalty_kind;
    double penalty;          /**< 1. Only linear ridge, and fits with l1, accept mu = 0 */
    const double *penalties; /**< one for each output, in place of `penalty`; or NULL */
    int64_t penalty_count;

    const double *class_labels;  /**< the classes that are reweighted, */
    const double *class_weights; /**< and what multiplies their rows' weights in every output */
    int64_t class_weight_count;

    phi_kernel kernel;
    int32_t degree;              /**< 3 */
    double gamma;                /**< from the columns' spread; 1 / columns if they are scaled */
    double coef0;                /**< 1 */
    const double *length_scales; /**< each column is divided by its own; or NULL */
    int64_t length_scale_count;
    int64_t landmarks; /**< restrict the model to this many rows (Nystrom); 0 for an exact fit */
    phi_landmark_rule landmark_rule;

    int32_t select_gamma; /**< non-zero: choose gamma by `criterion` */
    phi_criterion criterion;
    phi_penalty_kind grid_kind; /**< how `grid` is meant; PHI_PENALTY_MU */
    const double *grid;         /**< the candidates for PHI_PENALTY_AUTO; NULL for the library's */
    int64_t grid_count;
    int64_t folds; /**< seeded, stratified folds to cross-validate on, even a fixed penalty */
    const int32_t *fold_of_row; /**< the caller's folds, from 0; -1 is never held out; or NULL */

    const phi_model *warm_start; /**< a model of the same shape to start from; or NULL */
    phi_progress_callback progress;
    void *progress_state;

    /** Exact kernel ridge as a Gaussian process: its prior variance is amplitude k(x, x). By
     *  default each target gets its most likely one. Coefficients at a given mu do not change. */
    double amplitude;

    /** The weight of |w|_1 in P; 0. Linear models only. For the lasso set `penalty` to 0 too. */
    double l1;
    int32_t select_l1;     /**< non-zero: choose l1 by `criterion`, one value for all outputs */
    int32_t path_walks_l1; /**< non-zero: phi_fit_path's penalties are values of l1 */
    const double *l1_grid; /**< the candidates; NULL for a path down from where w = 0 */
    int64_t l1_grid_count;
    const double *gamma_grid; /**< the candidates for select_gamma; NULL for the library's */
    int64_t gamma_grid_count;

    /** Non-zero: fit a link from a classifier's held-out scores to probabilities, and keep it. */
    int32_t probabilities;
    /** Non-zero: give every class the same total weight, leaving their sum as it is. */
    int32_t balance_classes;
} phi_fit_options;

static inline phi_fit_options phi_fit_options_default(void)
{
    PHI_BLANK_(phi_fit_options, options);
    options.loss_parameter = PHI_DEFAULT;
    options.tolerance = 1e-6;
    options.intercept = 1;
    options.penalty = 1;
    options.degree = 3;
    options.gamma = PHI_DEFAULT;
    options.coef0 = 1;
    options.grid_kind = PHI_PENALTY_MU;
    options.amplitude = PHI_DEFAULT;
    return options;
}
#define PHI_FIT_OPTIONS_INIT phi_fit_options_default()

/** Minimise P. The library picks the method, and never approximates unasked.
 *  @param model  The best model found if the status is PHI_OK, PHI_NOT_CONVERGED or
 *                PHI_CANCELLED, for phi_model_free(); else NULL. It does not need the data. */
PHI_API phi_status phi_fit(phi_data *data, const phi_fit_options *options, phi_model **model);

/** Fit at each of `count` penalties, meant as options->penalty_kind says, each fit starting from
 *  the last. Going from strong to weak is fastest. After an error every model is NULL; after a
 *  cancellation, those not reached. */
PHI_API phi_status phi_fit_path(phi_data *data, const phi_fit_options *options,
                                const double *penalties, int64_t count, phi_model **models);

/** Prove how near the optimum a linear model is, whoever fitted it. The gap is at most a tenth
 *  above its true (P - min P) / P, down to the rounding of P. That costs about as much as a fit.
 *  @param options    The objective, as for phi_fit, with a fixed penalty; NULL for the model's own,
 *                    with no class weights.
 *  @param certified  A new model with the same coefficients, whose reports hold their objectives
 *                    and gaps. The status is PHI_OK however large those are. After
 *                    PHI_NOT_CONVERGED or PHI_CANCELLED they are true, but may be looser. */
PHI_API phi_status phi_certify(phi_data *data, const phi_fit_options *options,
                               const phi_model *model, phi_model **certified);

/* ---- Ridge in one pass, on rows that cannot be read again ------------------------------------ */

typedef struct phi_accumulator phi_accumulator;

PHI_API phi_status phi_accumulator_create(phi_context *context, int64_t columns, int64_t targets,
                                          phi_accumulator **accumulator);
/** Add a batch to the moments; `weights` may be NULL. A refused batch changes nothing. */
PHI_API phi_status phi_accumulator_add(phi_accumulator *accumulator, const phi_matrix *x,
                                       const phi_matrix *y, const phi_matrix *weights);
/** Add the rows of `other`, which may belong to another context. */
PHI_API phi_status phi_accumulator_merge(phi_accumulator *accumulator,
                                         const phi_accumulator *other);
/** Ridge on the rows so far, at any fixed penalty. The gap is that of the moments. */
PHI_API phi_status phi_accumulator_solve(phi_accumulator *accumulator,
                                         const phi_fit_options *options, phi_model **model);
PHI_API void phi_accumulator_free(phi_accumulator *accumulator);

/* ---- Models: immutable, on the host, and free of any context --------------------------------- */

/** The problem whose optimum a gap refers to. */
typedef enum phi_gap_of {
    PHI_GAP_OF_EXACT = 0,
    PHI_GAP_OF_LANDMARKS = 1, /**< P restricted to the landmarks' span */
    PHI_GAP_OF_MOMENTS = 2    /**< P as the accumulated moments define it */
} phi_gap_of;

typedef enum phi_stop {
    PHI_STOP_CONVERGED = 0,
    PHI_STOP_ROUNDING = 1, /**< rounding keeps the gap above the tolerance */
    PHI_STOP_MAX_PASSES = 2,
    PHI_STOP_CANCELLED = 3,
    PHI_STOP_NOT_FITTED = 4 /**< made from the caller's coefficients */
} phi_stop;

PHI_API const char *phi_gap_of_name(phi_gap_of gap_of);
PHI_API const char *phi_stop_name(phi_stop stop);

/** A model's description. The pointers live as long as the model, and are NULL for what it
 *  lacks. */
typedef struct phi_model_info {
    size_t size;
    phi_loss loss;
    phi_kernel kernel;
    double loss_parameter, gamma, coef0;
    int32_t degree, intercept, standardize;
    phi_gap_of gap_of;
    int64_t rows;        /**< that it was fitted on */
    double total_weight; /**< S: of those rows, after class weights */
    int64_t columns, outputs;
    int64_t terms; /**< coefficients for each output: the columns, or a kernel's support rows */
    int64_t class_count;
    const double *classes; /**< ascending */
    const char *const *class_names, *const *column_names, *const *target_names;
    int64_t index_base;
    /** The penalty and the kernel see (x - column_shifts) * column_scales. */
    const double *column_shifts, *column_scales;
    const phi_matrix *support;      /**< terms x columns, raw; NULL if linear or precomputed */
    const int64_t *support_indices; /**< the training row that each support row was */
    int64_t dual_count;             /**< dual variables kept for each output: one a row, or 0 */
    int64_t curve_length;           /**< candidates scored for each output, or 0 */
    phi_criterion criterion;        /**< what scored those candidates */
    int32_t reserved;
    /** Indices into `classes` of those that cross-validation never held out, because all their rows
     *  were in one fold. A model file does not keep them. */
    int64_t unscored_class_count;
    const int64_t *unscored_classes;
    const phi_schema *schema;        /**< of the table that it was fitted on; or NULL */
    const double *column_deviations; /**< of the raw columns that a linear model was fitted on */
    /** With `probabilities`, these are the sigmoid of link_slope f + link_offsets[0] or, of several
     *  outputs, the softmax of link_slope f_k + link_offsets[k]. Labels follow them; scores do not.
     */
    double link_slope;
    const double *link_offsets;
} phi_model_info;

static inline phi_model_info phi_model_info_default(void)
{
    PHI_BLANK_(phi_model_info, info);
    return info;
}
#define PHI_MODEL_INFO_INIT phi_model_info_default()

/** How the fit of one output ended. A figure that does not apply is NaN. */
typedef struct phi_report {
    size_t size;
    double mu;
    double objective; /**< P */
    double risk;      /**< P without the penalty */
    double gap;       /**< at least (P - min P) / max(P, 2^-52 P(w = 0)) */
    double passes;    /**< reads of all the rows, or of the whole kernel matrix */
    int64_t iterations;
    phi_solver solver;
    phi_stop stop;
    double score;              /**< the criterion at this mu and gamma, if one was scored */
    double degrees_of_freedom; /**< with leave-one-out or GCV */
    double log_likelihood;     /**< exact kernel ridge, factorised, as a Gaussian process */
    double amplitude; /**< of that process; the noise variance is amplitude S mu / weight */
    double l1;
    int64_t nonzero; /**< coefficients that are not 0, without the intercept */
} phi_report;

static inline phi_report phi_report_default(void)
{
    PHI_BLANK_(phi_report, report);
    return report;
}
#define PHI_REPORT_INIT phi_report_default()

/** One candidate of a selection. A figure that was not computed is NaN. */
typedef struct phi_curve_point {
    size_t size;
    double mu, gamma;
    double score;          /**< the criterion; the least wins */
    double standard_error; /**< of the score, over the folds */
    double risk, error;    /**< held out */
    double loo, gcv, degrees_of_freedom, log_likelihood;
    double l1;
    double nonzero;                           /**< the mean over the folds */
    double auc, log_loss, balanced_error, r2; /**< held out */
} phi_curve_point;

static inline phi_curve_point phi_curve_point_default(void)
{
    PHI_BLANK_(phi_curve_point, point);
    return point;
}
#define PHI_CURVE_POINT_INIT phi_curve_point_default()

PHI_API phi_status phi_model_describe(const phi_model *model, phi_model_info *info);
PHI_API phi_status phi_model_report(const phi_model *model, int64_t output, phi_report *report);
PHI_API phi_status phi_model_curve(const phi_model *model, int64_t output, int64_t index,
                                   phi_curve_point *point);
/** Copy, to host memory, the coefficients (outputs x terms; a linear model's are in the units of
 *  the raw columns) and the intercepts (outputs x 1). Either may be NULL. With one more column,
 *  `coefficients` gets the intercepts too: the layout of phi_risk and phi_model_create_linear. */
PHI_API phi_status phi_model_coefficients(const phi_model *model, const phi_buffer *coefficients,
                                          const phi_buffer *intercepts);
/** Copy the dual variables, outputs x dual_count, to host memory. At the optimum each is minus
 *  the derivative of its row's loss in the score. */
PHI_API phi_status phi_model_duals(const phi_model *model, const phi_buffer *duals);

/** A linear model from host coefficients, outputs x (columns + 1), the intercept last.
 *  @param labels  Classes and names, as for data; a margin loss has -1 and +1 by default. */
PHI_API phi_status phi_model_create_linear(phi_loss loss, double loss_parameter,
                                           const phi_matrix *coefficients,
                                           const phi_data_options *labels, phi_model **model);
PHI_API void phi_model_free(phi_model *model);

/* ---- Using a model --------------------------------------------------------------------------- */

typedef enum phi_output {
    PHI_OUTPUT_LABELS = 0,        /**< a classifier's labels, rows x 1; else as PHI_OUTPUT_SCORES */
    PHI_OUTPUT_SCORES = 1,        /**< rows x outputs, like the kinds below */
    PHI_OUTPUT_PROBABILITIES = 2, /**< of each output's class; those of several sum to 1 */
    PHI_OUTPUT_VARIANCE = 3 /**< exact kernel ridge: a Gaussian process's posterior variance */
} phi_output;

/** Predict for the rows of x. With x and out on the device the work is only queued, and a row
 *  with a NaN, a bad start or an index out of range gives NaN instead of an error.
 *  @param context  NULL to run on the calling thread; any number of threads may then share the
 *                  model. A context keeps its last model's device copy for the next call. */
PHI_API phi_status phi_predict(phi_context *context, const phi_model *model, const phi_matrix *x,
                               phi_output output, const phi_buffer *out);

/** Weighted means over the rows of some data. A figure that does not apply is NaN. */
typedef struct phi_evaluation {
    size_t size;
    double risk;  /**< the loss, summed over the outputs */
    double error; /**< a classifier's share of wrong labels */
    double rmse;  /**< a regression's root mean squared residual, over all targets */
    /** The area under the ROC curve, ties counting half. Of several classes, the mean over those
     *  present, each against the rest: by probabilities if the model gives them, else by scores. */
    double auc;
    double log_loss;           /**< minus the log of the label's probability, at least 2^-52 */
    double balanced_error;     /**< the mean over the classes present of each one's error */
    double r2;                 /**< a regression's R^2, the mean over the targets */
    int64_t predicted_classes; /**< how many classes it gave to rows that carry weight */
} phi_evaluation;

static inline phi_evaluation phi_evaluation_default(void)
{
    PHI_BLANK_(phi_evaluation, evaluation);
    return evaluation;
}
#define PHI_EVALUATION_INIT phi_evaluation_default()

/** Score a model on data, by the model's own list of classes.
 *  @param options  NULL for the model's loss; else their loss and its parameter are used. */
PHI_API phi_status phi_model_risk(const phi_model *model, phi_data *data,
                                  const phi_risk_options *options, phi_evaluation *evaluation);

/** The same figures, each for the constant prediction that is best by it on these rows. */
PHI_API phi_status phi_model_baseline(const phi_model *model, phi_data *data,
                                      const phi_risk_options *options, phi_evaluation *evaluation);

#ifdef __cplusplus
}
#endif

#endif
