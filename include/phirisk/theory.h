/* phirisk's theory: what a surrogate loss guarantees about the classification error, the risk of
 * ridge regression on a fixed design, and a timed comparison of losses (a race).
 *
 * eta is P(y = +1 | x), and a score above 0 predicts +1. An *excess* risk is a risk minus the Bayes
 * risk: the least over all functions, linear or not. */
#ifndef PHIRISK_THEORY_H
#define PHIRISK_THEORY_H

#include <phirisk/phirisk.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Calibration ----------------------------------------------------------------------------- */

/** The calibration theory of one margin loss phi. Immutable: threads may share it, provided that
 *  its callback is thread-safe. */
typedef struct phi_calibration phi_calibration;

/** The loss at a margin: at least 0, and possibly infinite, but not at the margin 0. */
typedef double (*phi_loss_callback)(double margin, void *state);

/** The caller's own loss, convex or not. It is sampled at some 4,000 margins, more densely near 0,
 *  and searched between them: a dip narrower than a thousandth of the range can be missed. */
typedef struct phi_custom_loss {
    size_t size;
    phi_loss_callback value;
    void *state;       /**< must outlive the calibration */
    double range;      /**< the best score is sought from -range to range; 40 */
    double smoothness; /**< L, if the derivative is known to be L-Lipschitz; else 0 */
} phi_custom_loss;

static inline phi_custom_loss phi_custom_loss_default(void)
{
    PHI_BLANK_(phi_custom_loss, loss);
    loss.range = 40;
    return loss;
}
#define PHI_CUSTOM_LOSS_INIT phi_custom_loss_default()

/** One of the nine margin losses, by closed forms. `loss_parameter` may be PHI_DEFAULT. */
PHI_API phi_status phi_calibration_create(phi_loss loss, double loss_parameter,
                                          phi_calibration **calibration);
PHI_API phi_status phi_calibration_create_custom(const phi_custom_loss *loss,
                                                 phi_calibration **calibration);
PHI_API void phi_calibration_free(phi_calibration *calibration);

typedef enum phi_answer {
    PHI_NO = 0,
    PHI_YES = 1,
    PHI_UNDECIDED = 2 /**< the samples of a callback do not settle it */
} phi_answer;

typedef struct phi_calibration_info {
    size_t size;
    phi_answer calibrated; /**< whether minimising its risk also minimises the error */
    int32_t convex;        /**< for a callback, as far as its samples show */
    double loss_parameter; /**< h; NaN if it has none */
    double gamma;          /**< -phi'(0) of a convex, calibrated loss; else NaN */
    double smoothness;     /**< L of a convex loss whose derivative is L-Lipschitz; else NaN */
    double domination;     /**< the least c with c phi >= the 0-1 loss; infinite if none */
} phi_calibration_info;

static inline phi_calibration_info phi_calibration_info_default(void)
{
    PHI_BLANK_(phi_calibration_info, info);
    return info;
}
#define PHI_CALIBRATION_INFO_INIT phi_calibration_info_default()

PHI_API phi_status phi_calibration_describe(const phi_calibration *calibration,
                                            phi_calibration_info *info);

/** C(score; eta) = eta phi(score) + (1 - eta) phi(-score). With eta = 1 it is the loss itself. */
PHI_API phi_status phi_conditional_risk(const phi_calibration *calibration, double score,
                                        double eta, double *risk);

/** The minimum of the conditional risk at one eta. */
typedef struct phi_bayes {
    size_t size;
    double h;         /**< H: the infimum of the conditional risk */
    double h_minus;   /**< the same over the scores with score * (2 eta - 1) <= 0 */
    double minimiser; /**< the Bayes predictor: a score that attains H, possibly infinite */
    int32_t unique;   /**< non-zero if it is finite, and the only one */
    int32_t reserved;
} phi_bayes;

static inline phi_bayes phi_bayes_default(void)
{
    PHI_BLANK_(phi_bayes, bayes);
    return bayes;
}
#define PHI_BAYES_INIT phi_bayes_default()

PHI_API phi_status phi_bayes_at(const phi_calibration *calibration, double eta, phi_bayes *bayes);
/** The link: the eta whose Bayes predictor is `score`. PHI_ERROR_UNSUPPORTED if the score does not
 *  determine eta, as with the hinge loss. */
PHI_API phi_status phi_bayes_link(const phi_calibration *calibration, double score, double *eta);

/** The largest convex function below H_minus - H, as a function of theta = 2 eta - 1 in [0, 1].
 *  For every distribution and all scores, psi(excess error) <= excess surrogate risk. */
PHI_API phi_status phi_psi(const phi_calibration *calibration, double theta, double *psi);
/** The largest excess error that an excess surrogate risk allows. */
PHI_API phi_status phi_psi_inverse(const phi_calibration *calibration, double excess,
                                   double *bound);

/** Low-noise conditions that the labels are known to meet. 0 assumes nothing. */
typedef struct phi_low_noise {
    size_t size;
    /** Tsybakov: Pr(0 < |2 eta - 1| <= t) <= constant * t^exponent for all t > 0. */
    double tsybakov_exponent, tsybakov_constant;
    double massart_margin; /**< |2 eta - 1| is at least this wherever it is not 0 */
} phi_low_noise;

static inline phi_low_noise phi_low_noise_default(void)
{
    PHI_BLANK_(phi_low_noise, noise);
    return noise;
}
#define PHI_LOW_NOISE_INIT phi_low_noise_default()

/** Bounds on the excess error, each at most 1. One that does not apply is NaN. */
typedef struct phi_bounds {
    size_t size;
    double psi;      /**< the inverse of psi */
    double textbook; /**< hinge: x; square: sqrt(x); logistic and exponential: sqrt(2 x) */
    double smooth;   /**< sqrt(2 L x) / gamma */
    double tsybakov, massart;
    double best; /**< the least of these */
} phi_bounds;

static inline phi_bounds phi_bounds_default(void)
{
    PHI_BLANK_(phi_bounds, bounds);
    return bounds;
}
#define PHI_BOUNDS_INIT phi_bounds_default()

/** @param excess  The excess surrogate risk x.
 *  @param noise   NULL to assume nothing. */
PHI_API phi_status phi_error_bounds(const phi_calibration *calibration, double excess,
                                    const phi_low_noise *noise, phi_bounds *bounds);

/** phi(score) - phi(0) + gamma score: how far a convex, calibrated loss is above its tangent. */
PHI_API phi_status phi_bregman(const phi_calibration *calibration, double score,
                               double *divergence);

typedef enum phi_flatter {
    PHI_FLATTER_NEITHER = 0, /**< the divergences cross */
    PHI_FLATTER_FIRST = 1,
    PHI_FLATTER_SECOND = 2,
    PHI_FLATTER_EQUAL = 3
} phi_flatter;

/** Which of two convex, calibrated losses has the smaller Bregman divergence at every score, once
 *  the scores of each are divided by its gamma. That one has the larger psi: the better bound. */
PHI_API phi_status phi_compare_flatness(const phi_calibration *first, const phi_calibration *second,
                                        phi_flatter *flatter);

/** Weighted means over points whose eta is known. */
typedef struct phi_excess {
    size_t size;
    double error, bayes_error, excess_error;
    double risk, bayes_risk, excess_surrogate;
    double bound; /**< on excess_error, from excess_surrogate by the inverse of psi */
} phi_excess;

static inline phi_excess phi_excess_default(void)
{
    PHI_BLANK_(phi_excess, excess);
    return excess;
}
#define PHI_EXCESS_INIT phi_excess_default()

/** Each array is on the host and holds `count` values. `weights` may be NULL. */
PHI_API phi_status phi_excess_risks(const phi_calibration *calibration, const double *scores,
                                    const double *eta, const double *weights, int64_t count,
                                    phi_excess *excess);

/* ---- The risk of ridge on a fixed design ----------------------------------------------------- */

/** The targets are x.truth plus uncorrelated noise, and the excess risk of a fit is the mean
 *  squared distance of its fitted values from x.truth, averaged over the noise. */
typedef struct phi_ridge_risk phi_ridge_risk;

typedef struct phi_ridge_risk_options {
    size_t size;
    double noise;      /**< its standard deviation; 1 */
    int32_t intercept; /**< whether the fit has one; 1 by default */
    int32_t reserved;
} phi_ridge_risk_options;

static inline phi_ridge_risk_options phi_ridge_risk_options_default(void)
{
    PHI_BLANK_(phi_ridge_risk_options, options);
    options.noise = 1;
    options.intercept = 1;
    return options;
}
#define PHI_RIDGE_RISK_OPTIONS_INIT phi_ridge_risk_options_default()

/** The context and the memory behind x must last for as long as simulations are run.
 *  @param truth  1 x columns, on the host. */
PHI_API phi_status phi_ridge_risk_create(phi_context *context, const phi_matrix *x,
                                         const phi_matrix *truth,
                                         const phi_ridge_risk_options *options,
                                         phi_ridge_risk **risk);
PHI_API void phi_ridge_risk_free(phi_ridge_risk *risk);

/** mu_best and mu_rule are infinite if there is no signal to fit. */
typedef struct phi_ridge_risk_info {
    size_t size;
    int64_t rows, columns, rank;
    double least_eigenvalue, largest_eigenvalue; /**< of the covariance, above 0; NaN at rank 0 */
    double least_squares;                        /**< the excess risk at mu = 0 */
    double mu_best, excess_best;
    double mu_rule, excess_rule; /**< the mu that minimises the bound, and the true excess there */
    double bound;                /**< at mu_rule */
} phi_ridge_risk_info;

static inline phi_ridge_risk_info phi_ridge_risk_info_default(void)
{
    PHI_BLANK_(phi_ridge_risk_info, info);
    return info;
}
#define PHI_RIDGE_RISK_INFO_INIT phi_ridge_risk_info_default()

typedef struct phi_ridge_risk_point {
    size_t size;
    double bias;     /**< squared */
    double variance; /**< with that of the intercept */
    double excess;   /**< their sum */
    double bound;    /**< on the excess, from |truth| and the covariance's trace alone */
} phi_ridge_risk_point;

static inline phi_ridge_risk_point phi_ridge_risk_point_default(void)
{
    PHI_BLANK_(phi_ridge_risk_point, point);
    return point;
}
#define PHI_RIDGE_RISK_POINT_INIT phi_ridge_risk_point_default()

PHI_API phi_status phi_ridge_risk_describe(const phi_ridge_risk *risk, phi_ridge_risk_info *info);
/** mu may be 0 or infinite. */
PHI_API phi_status phi_ridge_risk_at(const phi_ridge_risk *risk, double mu,
                                     phi_ridge_risk_point *point);
/** Fit `draws` sets of targets with fresh Gaussian noise, at each of `count` values of mu.
 *  @param excess, standard_error  `count` values each: the mean excess risk, and its error. */
PHI_API phi_status phi_ridge_risk_simulate(const phi_ridge_risk *risk, const double *mu,
                                           int64_t count, int64_t draws, uint64_t seed,
                                           double *excess, double *standard_error);

/* ---- The race between losses ----------------------------------------------------------------- */

/** The results of a race. Each loss makes two runs: by a first-order method, then by phi_fit.
 *  Choosing mu and the step, and evaluating the iterates, are not timed. */
typedef struct phi_race phi_race;

typedef enum phi_race_data {
    PHI_RACE_CELLS = 0,   /**< as many distinct rows as columns: any function of them is linear */
    PHI_RACE_GAUSSIAN = 1 /**< correlated normal columns, and a linear boundary */
} phi_race_data;

/** "cells" or "gaussian"; NULL past the last. */
PHI_API const char *phi_race_data_name(phi_race_data data);

/** Called often with the name of the current stage and of its loss (or NULL). Return non-zero to
 *  cancel. */
typedef int (*phi_race_callback)(const char *stage, const char *loss, void *state);

typedef struct phi_race_options {
    size_t size;
    /** Distinct convex margin losses. NULL for hinge and logistic or, with more than two classes,
     *  hinge and softmax. */
    const phi_loss *losses;
    int64_t loss_count;
    double loss_parameter; /**< the smoothed hinge's h */
    double mu;             /**< by default each loss has its own, by cross-validated risk */
    int64_t batch;         /**< rows in a first-order step; 0 for all */
    int64_t passes;        /**< of a first-order run; 0 for 200, or 10 with a batch */
    /** The score to reach, by `criterion`. By default it is set by target_excess or, on the
     * caller's rows, one standard error above the worst optimum among those that beat a constant.
     */
    double target_error;
    int64_t sweep_bytes; /**< of the rows that throughput is timed on; 256 MiB, or 0 to skip it */
    uint64_t seed;
    phi_race_callback progress;
    void *progress_state;

    /* For generated rows */
    phi_race_data data;
    phi_type type;
    int64_t rows, columns;   /**< 100,000 and 32 */
    int64_t evaluation_rows; /**< Gaussian: 20,000. Cells are evaluated on the cells themselves */
    double noise;            /**< |2 eta - 1| is 0.9 U^noise, for a uniform U; 1 */
    double target_excess;    /**< above the Bayes error; 0.03 */

    /* For the caller's rows */
    double holdout; /**< the share of them to hold out, unless others are given; 0.25 */
    int32_t standardize;
    /** The score of a model: PHI_CRITERION_ERROR; _AUC, as 1 - AUC, for two classes; or
     *  _BALANCED_ERROR, for which the classes are balanced in training too. By default the error,
     *  unless one class has over 85% of the weight and no target_error is given: then AUC or, with
     *  more classes, balanced error. */
    phi_criterion criterion;
} phi_race_options;

static inline phi_race_options phi_race_options_default(void)
{
    PHI_BLANK_(phi_race_options, options);
    options.loss_parameter = options.mu = options.target_error = PHI_DEFAULT;
    options.sweep_bytes = (int64_t)256 << 20;
    options.rows = 100000;
    options.columns = 32;
    options.evaluation_rows = 20000;
    options.noise = 1;
    options.target_excess = 0.03;
    options.holdout = 0.25;
    return options;
}
#define PHI_RACE_OPTIONS_INIT phi_race_options_default()

/** Race on generated rows, whose eta is known. `*race` is NULL unless the status is PHI_OK. */
PHI_API phi_status phi_race_generated(phi_context *context, const phi_race_options *options,
                                      phi_race **race);
/** Race on the caller's rows. The Bayes risks are unknown, so every excess and bound is NaN.
 *  @param held_out  Rows to measure the error on; NULL to hold out a seeded share of `data`. */
PHI_API phi_status phi_race_on(phi_data *data, phi_data *held_out, const phi_race_options *options,
                               phi_race **race);
PHI_API void phi_race_free(phi_race *race);

#define PHI_NO_WINNER (-1)

typedef struct phi_race_info {
    size_t size;
    int64_t rows, columns, evaluation_rows;
    int64_t batch;         /**< rows in a first-order step */
    int64_t runs, timings; /**< how many phi_race_run_at and phi_race_timing_at give */
    double bandwidth;      /**< bytes a second, by phi_context_bandwidth; NaN with no sweep */
    double bayes_error;    /**< on the evaluation rows */
    double target_error, target_excess;
    /** The run that was first to reach the target, and to have it guaranteed. PHI_NO_WINNER if none
     *  did, or if another loss (with one loss, its other method) took less than 15% longer, or
     * longer by no more than the timer's noise. */
    int64_t winner, guarantee_winner;
    const char *verdict; /**< speed_verdict, then accuracy_verdict; all live as long as the race */
    int64_t sweep_bytes; /**< as asked, or half the free memory if that is less */
    int64_t classes;
    phi_criterion criterion; /**< of target_error and of every score; never PHI_CRITERION_AUTO */
    int32_t reserved;
    double constant_score, constant_error; /**< of the best constant prediction */
    /** The solver's run of the loss whose optimum has the least score. PHI_NO_WINNER if there is
     * one loss, or if the next is within the standard error of their difference on the same rows.
     */
    int64_t accuracy_winner;
    double accuracy_difference, accuracy_standard_error;
    const char *speed_verdict, *accuracy_verdict;
} phi_race_info;

static inline phi_race_info phi_race_info_default(void)
{
    PHI_BLANK_(phi_race_info, info);
    return info;
}
#define PHI_RACE_INFO_INIT phi_race_info_default()

typedef struct phi_race_run {
    size_t size;
    phi_loss loss;
    int32_t first_order;
    const char *method; /**< "averaged-subgradient", "accelerated-gradient" or a solver's name */
    double mu, step;    /**< the step is NaN for a solver */
    int64_t points;     /**< in its trace */
    double rows_per_second;
    /** The point from which the score, or the bound on it, stays at or under the target. Infinite
     *  if there is none. */
    double seconds_to_target, passes_to_target;
    double seconds_to_guarantee, passes_to_guarantee;
    /** The approximation error is the excess surrogate risk of the best linear scores. The
     *  estimation error is what the sample and the penalty add to it, at the optimum. */
    double approximation, estimation;
    double error_at_optimum, bound_at_optimum;
    double score_at_optimum, standard_error;
    double allowed_excess;      /**< the excess surrogate risk that guarantees the target; or NaN */
    int32_t beats_constant;     /**< at the optimum, by more than the paired standard error */
    int32_t predicts_one_class; /**< at the optimum, for all the held-out rows */
} phi_race_run;

static inline phi_race_run phi_race_run_default(void)
{
    PHI_BLANK_(phi_race_run, run);
    return run;
}
#define PHI_RACE_RUN_INIT phi_race_run_default()

/** One iterate. A trace starts at coefficients of 0. */
typedef struct phi_race_point {
    size_t size;
    double passes, seconds; /**< each interval takes its least time of three repeats */
    double suboptimality;   /**< P - min P */
    double risk, error;     /**< on the evaluation rows */
    double excess_surrogate, bound, excess_error;
    double optimisation; /**< excess_surrogate less approximation and estimation; may be negative */
    double score;
    double seconds_noise; /**< what the intervals' middle times would add to `seconds` */
} phi_race_point;

static inline phi_race_point phi_race_point_default(void)
{
    PHI_BLANK_(phi_race_point, point);
    return point;
}
#define PHI_RACE_POINT_INIT phi_race_point_default()

/** The speed of phi_risk with its gradient, on successive batches of dense rows. It is timed only
 *  in a race between losses of one score. */
typedef struct phi_race_timing {
    size_t size;
    phi_loss loss;
    phi_type type;
    int64_t columns, batch;
    double rows_per_second, bytes_per_second;
} phi_race_timing;

static inline phi_race_timing phi_race_timing_default(void)
{
    PHI_BLANK_(phi_race_timing, timing);
    return timing;
}
#define PHI_RACE_TIMING_INIT phi_race_timing_default()

PHI_API phi_status phi_race_describe(const phi_race *race, phi_race_info *info);
PHI_API phi_status phi_race_run_at(const phi_race *race, int64_t index, phi_race_run *run);
PHI_API phi_status phi_race_point_at(const phi_race *race, int64_t run, int64_t index,
                                     phi_race_point *point);
/** Timings come by width, then by batch, then by loss. */
PHI_API phi_status phi_race_timing_at(const phi_race *race, int64_t index, phi_race_timing *timing);

#ifdef __cplusplus
}
#endif

#endif
