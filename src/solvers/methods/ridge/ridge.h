/* Linear ridge, for all its targets at once.
 *
 * With p = s / S, centre the rows and the targets at their weighted means (at 0 without an
 * intercept). Then w solves (C + mu I) w = c, where C is the rows' covariance and c their
 * covariance with the targets, and b makes the mean residual 0. Every method makes an inverse of
 * C + mu I, or a bound on it; one certificate serves them all:
 *
 *     P - min P = g' inverse(C + mu I) g + (mean residual)^2,    g = c - (C + mu I) w. */
#ifndef PHI_SOLVERS_RIDGE_RIDGE_H
#define PHI_SOLVERS_RIDGE_RIDGE_H

#include "solvers/driver/solvers.h"
#include "solvers/linalg/cg.h"

/* In place of a float64 factor, another method must give predictions about as many digits. */
#define PHI_FACTORISED_GAP 1e-19

typedef struct phi_ridge phi_ridge;

/* A square root of the covariance: C = factor factor' and c = factor targets. */
typedef struct phi_ridge_root {
    phi_array factor;  /* d x m with m <= d, column-major */
    phi_array targets; /* m x k */
    double noise;      /* below this share of the largest, a scaled singular value is rounding */
} phi_ridge_root;

/* Where the sums come from: rows, or the moments of rows that are gone. */
typedef struct phi_ridge_source {
    /* The lower triangle of C, and c. */
    phi_status (*covariance)(phi_ridge *, phi_array covariance, phi_array cross);
    phi_status (*root)(phi_ridge *, phi_ridge_root *root);
    /* ridge->sums = the weighted means, at `iterate`, of z r (d rows), r and r^2. */
    phi_status (*residuals)(phi_ridge *, phi_array iterate);
} phi_ridge_source;

struct phi_ridge {
    phi_problem *problem;
    phi_context *context;
    phi_model *model; /* holds the best iterate so far, and its report */
    const phi_ridge_source *source;
    const void *source_state;
    int64_t columns, targets; /* d and k */
    phi_solver solver;
    bool precise; /* residuals are taken to more digits than float64 has */
    bool rough;   /* the covariance is summed in float32 */
    double passes;
    int64_t iterations;

    phi_array centre;       /* d x 1 */
    phi_array target_means; /* 1 x k */
    phi_array mu;           /* 1 x k */
    phi_array iterate;      /* (d + 1) x k */
    phi_array sums;         /* (d + PHI_EXTRA_SUMS) x k */
    phi_array gradient;     /* d x k: g */
    phi_array step;         /* d x k: the inverse times g */
    phi_array figures;      /* a few for each target, on their way to the host */
    double *host_figures, *host_iterate;
    double *excess; /* host: the bound on P - min P of each target's best iterate */
};

/* C = vectors diag(values) vectors', less its null directions. */
typedef struct phi_ridge_spectrum {
    phi_ridge *ridge;
    phi_array vectors;  /* d x rank */
    phi_array values;   /* rank x 1 */
    phi_array loadings; /* rank x k: vectors' c */
    double *host_values;
    double smallest, largest;
    phi_ridge_root root;      /* if it is of a root, and not of C, which squares the condition */
    phi_array work, divisors; /* rank x k */
} phi_ridge_spectrum;

static inline bool phi_spectrum_is_of_root(const phi_ridge_spectrum *spectrum)
{
    return spectrum->root.factor.values != NULL;
}

/* Singular values are off by rounding times the largest. Whether all, with mu, keep three digits.
 */
static inline bool phi_spectrum_resolves(const phi_ridge_spectrum *spectrum, double mu)
{
    const double least_share = 1e-27;
    return spectrum->smallest + mu > least_share * spectrum->largest;
}

/* ---- certificate.c */

phi_status phi_ridge_begin(phi_problem *problem, phi_model *model, const phi_ridge_source *source,
                           const void *source_state, phi_ridge *ridge);
/* Take the penalties from the model's reports. */
phi_status phi_ridge_load_mu(phi_ridge *ridge);
/* Take the iterate from a model's coefficients. With NULL it stays as it is. */
phi_status phi_ridge_load_iterate(phi_ridge *ridge, const phi_model *start);
/* The coefficients of the iterate, without its intercepts. */
phi_array phi_ridge_slopes(const phi_ridge *ridge);
/* Set the intercepts that suit the slopes. */
phi_status phi_ridge_fit_intercepts(phi_ridge *ridge);
/* out = g at `iterate`, from ridge->sums. */
phi_status phi_ridge_gradient(phi_ridge *ridge, phi_array iterate, phi_array out);
/* Measure the iterate afresh, and keep it for each target where it is clearly the best yet.
 * `gaining` says whether another step may pay. With no `inverse.apply`, 1 / mu bounds it. */
phi_status phi_ridge_certify(phi_ridge *ridge, phi_linear_map inverse, bool *gaining);
/* Step by an accurate inverse, from the iterate's slopes, until the residual stops falling. */
phi_status phi_ridge_refine(phi_ridge *ridge, phi_linear_map inverse);
/* Whether every target has met the tolerance, or must stop for another reason. */
bool phi_ridge_finished(const phi_ridge *ridge);
/* out (d x 1) = the norm of each column as C sees it, or 1 where that is 0. */
phi_status phi_ridge_column_norms(const phi_ridge *ridge, phi_array *out);

/* ---- rows.c */

extern const phi_ridge_source phi_ridge_rows;
/* As `residuals`, with targets of 0. Only many targets of dense rows take float32. */
phi_status phi_ridge_scores_only(phi_ridge *ridge, phi_array iterate, phi_type arithmetic);
/* The price of either pass on this rank. */
double phi_ridge_pass_seconds(const phi_problem *problem, phi_type arithmetic);
phi_status phi_ridge_keep_duals(phi_ridge *ridge);
/* How many rows, each with `width` doubles of working space, to take at a time. */
int64_t phi_ridge_block_rows(const phi_ridge *ridge, int64_t width);
/* out (count x 1) = p for the sweep's current block. */
phi_status phi_ridge_block_shares(const phi_ridge *ridge, const phi_sweep *sweep, phi_array out);

/* ---- precise.c */

/* As `residuals`, with some 20 more bits in the sums that cancel. */
phi_status phi_ridge_precise_residuals(phi_ridge *ridge, phi_array iterate);

/* ---- rank.c */

/* The singular value decomposition of a root's factor. */
typedef struct phi_singular_parts {
    phi_array left, values, right; /* factor = left diag(values) right */
    double *host_values;
    phi_array norms; /* that first divided the factor's rows, if any */
    int64_t rank;
} phi_singular_parts;

phi_status phi_ridge_decompose(phi_context *context, phi_array factor, phi_array norms,
                               phi_singular_parts *parts);
/* Decompose with the columns scaled to norm 1, and count the values that are not rounding. */
phi_status phi_ridge_rank(phi_ridge *ridge, const phi_ridge_root *root, phi_singular_parts *scaled);
/* The same, with the factor's rows divided by `norms`. */
phi_status phi_ridge_rank_at(phi_context *context, const phi_ridge_root *root, phi_array norms,
                             phi_singular_parts *scaled);
/* For a square factor: out ((d - rank) x d) = rows whose products with w are 0 where w is least. */
phi_status phi_ridge_null_rows(phi_ridge *ridge, const phi_ridge_root *root,
                               const phi_singular_parts *scaled, phi_array out);

/* ---- root.c */

/* What making that root, and solving by it, take. */
double phi_ridge_root_bytes(const phi_ridge *ridge);
phi_status phi_ridge_root_of_rows(phi_ridge *ridge, phi_ridge_root *root);

/* ---- triangular.c */

/* Make a square root triangular, with the penalty's rows sqrt(mu) I folded in. Rows that rule out
 * the null directions join them: they change no residual, and leave the least norm. */
phi_status phi_ridge_add_penalty(phi_ridge *ridge, double mu, const phi_singular_parts *scaled,
                                 const phi_ridge_root *root);

/* ---- The methods. Each leaves its result in the model. */

/* Does nothing, and clears *solved, if the columns are too ill-conditioned for it. One mu. */
phi_status phi_ridge_by_cholesky(phi_ridge *ridge, bool *solved);
/* Refines by the factor of a float32 covariance. Clears *solved, early, unless `most_passes` bring
 * it as near as a float64 one would. One mu, above 0. */
phi_status phi_ridge_try_rough_cholesky(phi_ridge *ridge, double most_passes, bool *solved);
phi_status phi_ridge_by_root(phi_ridge *ridge);
/* Slower than a spectrum, but right at any scales of the columns, with a mu for each target. */
phi_status phi_ridge_by_graded_root(phi_ridge *ridge, const phi_ridge_root *root);
/* Accurate for penalties from `least_mu` up. */
phi_status phi_ridge_diagonalise(phi_ridge *ridge, double least_mu, phi_ridge_spectrum *spectrum);
phi_status phi_ridge_spectrum_of_root(phi_ridge *ridge, const phi_ridge_root *root, int64_t rank,
                                      phi_ridge_spectrum *spectrum);
phi_status phi_ridge_by_spectrum(phi_ridge_spectrum *spectrum);
/* By the spectrum that the problem's watch keeps for the other penalties of a fold, made on first
 * use. Clears *solved, with nothing done, if the penalty is too weak for its accuracy. */
phi_status phi_ridge_by_kept_spectrum(phi_ridge *ridge, bool *solved);
/* Whichever of the above suits the penalties and the columns. */
phi_status phi_ridge_by_factorising(phi_ridge *ridge);
/* Score the candidates for mu by leave-one-out and GCV, and fit the best. */
phi_status phi_ridge_by_selection(phi_ridge *ridge);
/* The n x n form, for more columns than rows. It selects mu too, if asked. */
phi_status phi_ridge_by_dual(phi_ridge *ridge);
/* Clears *solved, early, unless `most_passes` bring it as near as factorising would. */
phi_status phi_ridge_try_cg(phi_ridge *ridge, double most_passes, bool *solved);
/* Stops, unfinished, once it has made `most_passes`. */
phi_status phi_ridge_by_cg(phi_ridge *ridge, double most_passes);

static inline double phi_ridge_least_mu(const phi_ridge *ridge, bool *shared)
{
    const phi_report *reports = ridge->model->reports;
    double least = reports[0].mu;
    *shared = true;
    for (int64_t k = 1; k < ridge->targets; k++) {
        *shared &= reports[k].mu == least;
        if (reports[k].mu < least) least = reports[k].mu;
    }
    return least;
}

#endif
