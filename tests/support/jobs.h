/* One small job of every kind that the library does, from opening a context to using the model.
 * The suites of faults and of ranks run them all. Nothing here needs a running Criterion test. */
#ifndef PHI_TESTS_JOBS_H
#define PHI_TESTS_JOBS_H

#include "core/error.h"
#include "support/fixtures.h"

#include <stdbool.h>

typedef enum job_task {
    JOB_FIT,
    JOB_PATH,
    JOB_CERTIFY, /* of a fit at another penalty */
    JOB_ACCUMULATE,
    JOB_RISK,
    JOB_ANALYSE, /* calibration and the risk of ridge; from here on, the tasks of theory.h */
    JOB_RACE,
    JOB_CELLS_RACE,
    JOB_GAUSSIAN_RACE
} job_task;

enum {
    JOB_FLOAT32 = 1 << 0,
    JOB_WEIGHTED = 1 << 1,
    JOB_STREAMED = 1 << 2,
    JOB_SEVERAL = 1 << 3,  /* three classes, or two targets */
    JOB_DECLARED = 1 << 4, /* the classes, with names */
    JOB_COLLINEAR = 1 << 5,
    JOB_WIDE = 1 << 6,
    JOB_STANDARDIZE = 1 << 7,
    JOB_NO_INTERCEPT = 1 << 8,
    JOB_CLASS_WEIGHTS = 1 << 9,
    JOB_DUALS = 1 << 10,
    JOB_NO_PENALTY = 1 << 11,
    JOB_CHOOSE_MU = 1 << 12,
    JOB_CHOOSE_GAMMA = 1 << 13,
    JOB_SEEDED_FOLDS = 1 << 14,
    JOB_OWN_FOLDS = 1 << 15,
    JOB_LANDMARKS = 1 << 16,
    JOB_PIVOTED = 1 << 17,
    JOB_GRID = 1 << 18,
    JOB_OFFSET = 1 << 19, /* the first column's mean dwarfs its deviation */
    JOB_L1 = 1 << 20

};

typedef struct job_kind {
    const char *name;
    phi_loss loss;
    phi_solver solver;
    unsigned flags;
    phi_layout layout;
    job_task task;
    phi_kernel kernel;
    phi_criterion criterion;
    int64_t columns; /* 0 for a few */
} job_kind;

/* The list ends with a kind that has no name. */
extern const job_kind job_kinds[];
const job_kind *job_kind_named(const char *name);
/* Whether several ranks can do it, and whether a GPU can. */
bool job_can_be_shared(const job_kind *kind);
bool job_suits_gpu(const job_kind *kind);

/* Some rows of a seeded data set of `total`, which starts with a run of one class. */
typedef struct job_shard {
    int64_t first, count, total;
} job_shard;

/* A job ready to run. Its memory lasts until the process ends, and a test may spoil it. */
typedef struct job {
    const job_kind *kind;
    double *cells, *targets, *weights; /* row-major; the weights may be NULL */
    int64_t *row_list;                 /* every row, backwards */
    phi_matrix x, y, weight_view;
    phi_data_options data_options;
    phi_fit_options options;
    phi_context_options context_options; /* the CPU, on one thread */
    phi_status (*open)(const phi_context_options *options, phi_context **context);
    phi_context *context; /* if not NULL, it is used in place of a new one */
    int64_t sweep_bytes;  /* of a race; 0, since that part repeats its calls by the clock */
    bool retries;         /* the first call that fails is made again */
    bool only_fits;       /* the model is not used afterwards */
} job;
job *job_prepare(const job_kind *kind, job_shard shard);

enum { JOB_MOST_OUTPUTS = 3, JOB_MOST_FIGURES = 256 };

typedef struct job_result {
    phi_status status;  /* of the job; a fit that returns a model lets it go on */
    phi_status failure; /* the first status other than PHI_OK, with its message */
    char message[PHI_MESSAGE_BYTES];
    bool opened, dead; /* whether there was a context, and what it said at the end */
    bool left_objects; /* a call that failed still gave a handle or a model */
    bool left_memory;  /* the context still held scratch memory after a call */

    int64_t outputs;
    phi_report reports[JOB_MOST_OUTPUTS];
    int64_t figure_count;
    double figures[JOB_MOST_FIGURES]; /* risks and gradients, or the model's risk */
    uint64_t bits;                    /* a hash of the models, the figures and any predictions */
} job_result;

/* It frees all that it makes, and allocates nothing of its own. */
job_result job_run(const job *work);

/* NULL if two results are the same up to their gaps and rounding; else what differs. */
const char *job_difference(const job *work, const job_result *a, const job_result *b);

#endif
