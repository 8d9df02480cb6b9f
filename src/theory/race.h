/* The experiment behind `phirisk tradeoff`: each loss is minimised by a first-order method and by
 * phi_fit, and the runs are ranked by their time to a target error. See docs/tradeoff.md. */
#ifndef PHI_THEORY_RACE_H
#define PHI_THEORY_RACE_H

#include "core/data.h"

#include <phirisk/theory.h>

enum {
    PHI_MAX_RACED_LOSSES = 7,
    PHI_RUNS_PER_LOSS = 2,
    PHI_MAX_RUNS = PHI_MAX_RACED_LOSSES * PHI_RUNS_PER_LOSS,
    PHI_VERDICT_BYTES = 2048
};

struct phi_race {
    phi_race_info info;
    phi_race_run runs[PHI_MAX_RUNS];
    phi_race_point *traces[PHI_MAX_RUNS];
    phi_race_timing *timings;
    char verdict[PHI_VERDICT_BYTES], speed_verdict[PHI_VERDICT_BYTES];
    phi_arena arena;
};

/* The rows and options that all runs share. */
typedef struct phi_experiment {
    phi_context *context;
    phi_race_options options; /* with its defaults filled in */
    phi_data *training;
    const double *weights; /* of the training rows, on the host; NULL if they have none */
    const double *classes;
    int64_t class_count;
    phi_matrix points;  /* the evaluation rows, on the host */
    phi_data *held_out; /* those rows with their labels; NULL for generated rows */
    const double *held_out_labels, *held_out_weights;
    /* The eta of generated points is known. `population` holds each point once for each label,
     * weighted by that label's probability; it is NULL for PHI_RACE_CELLS. */
    double *eta, *scores;
    phi_data *population;
    phi_data *owned[2]; /* the data handles above that the race must free */
    phi_arena arena;
} phi_experiment;

/* One surrogate loss, with its mu and its optimum on the training rows. */
typedef struct phi_surrogate {
    phi_experiment *experiment;
    phi_fit_options fit; /* with the chosen mu */
    int64_t outputs;
    phi_calibration *calibration; /* NULL on the caller's rows */
    phi_model *optimum;
    bool constant_is_optimal;
    double *influences;         /* of each evaluation row on the optimum's score: see accuracy.c */
    double optimum_lower_bound; /* on min P, from the duality gap */
    double *scale;              /* 1 / deviation of each column if standardised, else 1 */
    double *risks;              /* room for one for each output */
    double step;                /* of its first-order method */
} phi_surrogate;

/* The iterates of one run. The time spent copying them is not counted. */
typedef struct phi_recording {
    phi_arena *arena;
    int64_t width; /* of an iterate: for each output, the columns and the intercept */
    int64_t count, capacity;
    double *entries; /* for each iterate: its passes, its seconds, then its coefficients */
    double started;
    bool separate_fits; /* each iterate ends a fit of its own, and its time is that fit's */
    phi_status status;  /* of a phi_record made inside a progress callback */
} phi_recording;

enum { PHI_ENTRY_PASSES, PHI_ENTRY_SECONDS, PHI_ENTRY_ITERATE };

static inline double *phi_recorded(const phi_recording *recording, int64_t index)
{
    return recording->entries + index * (PHI_ENTRY_ITERATE + recording->width);
}

/* race.c */

/* Tell the caller what is being done; PHI_CANCELLED if it says stop. `loss` may be NULL. */
phi_status phi_race_stage(const phi_experiment *experiment, const char *stage,
                          const phi_loss *loss);

/* race_data.c */

phi_status phi_generate_race_data(phi_experiment *experiment);
phi_status phi_split_race_data(phi_experiment *experiment, phi_data *data, phi_data *held_out);
void phi_experiment_free(phi_experiment *experiment);

/* surrogate.c */

/* Choose mu and find the optimum. `surrogate` must be zeroed but for its experiment. */
phi_status phi_prepare_surrogate(phi_surrogate *surrogate, phi_loss loss);
void phi_surrogate_free(phi_surrogate *surrogate);
/* phi_fit, reporting to the race's progress callback. PHI_NOT_CONVERGED counts as success. */
phi_status phi_untimed_fit(const phi_surrogate *surrogate, const char *stage, phi_data *data,
                           phi_fit_options options, phi_model **model);
/* Start the clock at coefficients of 0. */
phi_status phi_start_recording(const phi_surrogate *surrogate, phi_arena *arena,
                               phi_recording *recording);
/* Whether the passes have grown enough since the last iterate for another to be kept. */
bool phi_recording_due(const phi_recording *recording, double passes);
phi_status phi_record(phi_recording *recording, double passes, const double *iterate);
/* The timed run of phi_fit. */
phi_status phi_run_solver(const phi_surrogate *surrogate, phi_recording *recording,
                          phi_solver *solver);

/* first_order.c */

const char *phi_first_order_name(phi_loss loss);
phi_status phi_choose_step(phi_surrogate *surrogate);
phi_status phi_run_first_order(const phi_surrogate *surrogate, phi_recording *recording);

/* measure.c */

/* The outputs whose risks add up to the whole. A joint loss gives each output the whole. */
static inline int64_t phi_separate_risks(const phi_surrogate *surrogate)
{
    return phi_loss_properties(surrogate->fit.loss) & PHI_LOSS_IS_JOINT ? 1 : surrogate->outputs;
}

static inline phi_risk_options phi_risk_options_of(const phi_surrogate *surrogate)
{
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.loss = surrogate->fit.loss;
    options.loss_parameter = surrogate->fit.loss_parameter;
    return options;
}

/* Whether a suboptimality is within the tolerance of the timed fit, with room for that of min P. */
static inline bool phi_is_solved(const phi_surrogate *surrogate, double suboptimality)
{
    return suboptimality <= 2 * surrogate->fit.tolerance * surrogate->optimum_lower_bound;
}

/* A model's coefficients: a row for each output, with the intercept last. */
phi_status phi_iterate_of(const phi_surrogate *surrogate, const phi_model *model, double *iterate);
phi_status phi_suboptimality(const phi_surrogate *surrogate, const double *iterate, double *excess);
/* Fill the run's figures of the optimum, and `trace` from the recording. */
phi_status phi_measure_optimum(const phi_surrogate *surrogate, phi_race_run *run,
                               double *bayes_error);
phi_status phi_measure_trace(const phi_surrogate *surrogate, const phi_recording *recording,
                             const phi_race_run *run, phi_race_point *trace);

/* accuracy.c */

phi_status phi_find_influences(phi_surrogate *surrogate);
/* Fill in the constant's figures, the runs' standard errors, and the more accurate loss. */
phi_status phi_compare_accuracy(const phi_surrogate *surrogates, phi_race *race);

/* ranking.c */

/* The solver's run with the least score at its optimum, leaving out `except`; or PHI_NO_WINNER. */
int64_t phi_most_accurate(const phi_race *race, int64_t except);
/* Fill in each run's time to the target, the winners by time, and the verdicts. */
void phi_rank_runs(phi_race *race);

/* throughput.c */
phi_status phi_sweep_throughput(const phi_experiment *experiment, phi_race *race);

#endif
