/* The parts of a race: its rows, the runs over them, and what is made of the runs. */
#ifndef PHI_THEORY_RACE_H
#define PHI_THEORY_RACE_H

#include "core/data.h"

#include <phirisk/theory.h>

enum {
    PHI_MOST_RACED_LOSSES = 6,
    PHI_RUNS_A_LOSS = 2,
    PHI_MOST_RUNS = PHI_MOST_RACED_LOSSES * PHI_RUNS_A_LOSS,
    PHI_VERDICT_BYTES = 1024
};

struct phi_race {
    phi_race_info info;
    phi_race_run runs[PHI_MOST_RUNS];
    phi_race_point *traces[PHI_MOST_RUNS];
    double allowances[PHI_MOST_RUNS]; /* the excess surrogate risk that guarantees the target */
    phi_race_timing *timings;
    char verdict[PHI_VERDICT_BYTES];
    phi_arena arena;
};

/* What all runs share. */
typedef struct phi_course {
    phi_context *context;
    phi_race_options options; /* with its defaults filled in */
    phi_data *training;
    const double *weights; /* of the training rows, on the host; NULL if they have none */
    phi_data *held_out;    /* NULL for generated rows */
    const double *held_out_classes;
    /* Generated rows are scored on points with a known eta. `population` holds each point twice,
     * once with each label, weighted by its chance; it is NULL where the points are cells. */
    phi_matrix points;
    double *eta, *scores;
    phi_data *population;
    phi_data *owned[2]; /* those of the above that the race made */
    phi_arena arena;
} phi_course;

/* One loss on a course. */
typedef struct phi_entrant {
    phi_course *course;
    phi_fit_options fit; /* with the chosen mu */
    phi_calibration *calibration;
    phi_model *optimum;
    double least_objective; /* a proven lower bound on P */
    double *scale;          /* of the columns, as the penalty sees them */
    double step;            /* of its first-order method */
} phi_entrant;

/* The iterates of one run, and a clock that stops while they are copied. */
typedef struct phi_recording {
    phi_arena *arena;
    int64_t width; /* of an iterate: the columns and the intercept */
    int64_t count, room;
    double *entries; /* for each iterate: its passes, its seconds, then its coefficients */
    double started;
    phi_status status; /* of a phi_record that could not return it */
} phi_recording;

enum { PHI_ENTRY_PASSES, PHI_ENTRY_SECONDS, PHI_ENTRY_ITERATE };

static inline double *phi_recorded(const phi_recording *recording, int64_t index)
{
    return recording->entries + index * (PHI_ENTRY_ITERATE + recording->width);
}

/* race.c */

/* Tell the caller what is being done; PHI_CANCELLED if it says stop. `loss` may be NULL. */
phi_status phi_race_stage(const phi_course *course, const char *stage, const phi_loss *loss);

/* course.c */

phi_status phi_generate_course(phi_course *course);
phi_status phi_split_course(phi_course *course, phi_data *data, phi_data *held_out);
void phi_course_free(phi_course *course);

/* entrant.c */

/* Choose mu and find the optimum, in an entrant that is zeroed but for its course. */
phi_status phi_enter_loss(phi_entrant *entrant, phi_loss loss);
void phi_entrant_free(phi_entrant *entrant);
/* A fit that the race's caller can watch and cancel. Falling short of the gap is no failure. */
phi_status phi_untimed_fit(const phi_entrant *entrant, const char *stage, phi_data *data,
                           phi_fit_options options, phi_model **model);
/* Start the clock at coefficients of 0. */
phi_status phi_start_recording(const phi_course *course, phi_arena *arena,
                               phi_recording *recording);
/* Whether the passes have grown enough since the last iterate for another to be kept. */
bool phi_recording_due(const phi_recording *recording, double passes);
phi_status phi_record(phi_recording *recording, double passes, const double *iterate);
/* One timed phi_fit. */
phi_status phi_run_solver(const phi_entrant *entrant, phi_recording *recording, phi_solver *solver);

/* first_order.c */

const char *phi_first_order_name(phi_loss loss);
phi_status phi_choose_step(phi_entrant *entrant);
phi_status phi_run_first_order(const phi_entrant *entrant, phi_recording *recording);

/* measure.c */

static inline phi_risk_options phi_risk_options_of(const phi_entrant *entrant)
{
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.loss = entrant->fit.loss;
    options.loss_parameter = entrant->fit.loss_parameter;
    return options;
}

/* A model's coefficients, with the intercept last. */
phi_status phi_iterate_of(const phi_model *model, int64_t columns, double *iterate);
phi_status phi_suboptimality(const phi_entrant *entrant, const double *iterate, double *excess);
/* Fill the run's figures of the optimum, and `trace` from the recording. */
phi_status phi_measure_optimum(const phi_entrant *entrant, phi_race_run *run, double *bayes_error);
phi_status phi_measure_trace(const phi_entrant *entrant, const phi_recording *recording,
                             const phi_race_run *run, phi_race_point *trace);

/* verdict.c: from the traces and the targets, the runs' times, the winners and the sentence. */
void phi_judge_race(phi_race *race);

/* throughput.c */
phi_status phi_sweep_throughput(const phi_course *course, phi_race *race);

#endif
