/* L-BFGS's first guess at the inverse Hessian of a block. With h_k the rows' curvatures for output
 * k, h their sum over k, and c_k the share of h_k in it, output k gets one of
 *
 *     diagonal   the diagonal of c_k A' diag(h) A + 2 l2 I, about the mean of the rows under h_k
 *     shared     that matrix, by one Cholesky factor for all the outputs with about the same c_k
 *     own        A' diag(h_k) A + 2 l2 I, by a factor of its own.
 *
 * Those leave out what couples a softmax's classes. With its probabilities R, the last guess is
 *
 *     whole      sum over k < l of (e_k - e_l)(e_k - e_l)' x A' diag(s R_k R_l) A, + 2 l2 I.
 *
 * Each costs more than the one before, and may save most of the steps. The matrices come from
 * samples of the rows. One is made when the steps since the last have cost about as much. */
#ifndef PHI_SOLVERS_BLOCK_PRECONDITIONER_H
#define PHI_SOLVERS_BLOCK_PRECONDITIONER_H

#include "solvers/methods/newton/sampler.h"
#include "solvers/objective/block_primal.h"

typedef enum phi_guess_kind {
    PHI_GUESS_DIAGONAL,
    PHI_GUESS_SHARED,
    PHI_GUESS_OWN,
    PHI_GUESS_WHOLE,
    PHI_GUESS_KINDS
} phi_guess_kind;

enum { PHI_SHARED_FACTORS = 4 }; /* more follow unequal classes better, and cost a solve each */

typedef struct phi_block_guess {
    phi_block_primal *block;
    /* The caller provides these, with a column for each output, and moves those with its own. */
    phi_array work;    /* width + 1 rows: the diagonal, or room for solving */
    phi_array means;   /* width rows: minus those that the diagonal is taken about */
    phi_array factors; /* PHI_SHARED_FACTORS rows: what each shared factor's solution counts for */

    int64_t capacity; /* how many factors there is room for */
    phi_array lowers; /* they stand side by side */
    phi_array whole;  /* the whole Hessian's factor; it is allocated when first due */
    bool may_be_whole;
    bool shared_in_vain;    /* the columns are too little correlated to repay its solves */
    int64_t *slots, *which; /* host: each output's own factor, and each column's */
    bool *factored;         /* host: for each factor */
    phi_array present;      /* for a softmax: 1 for each class that is, and else 0 */
    phi_array sums;         /* of `block_map` */
    phi_sampler sampler;
    double *curvatures, *floors; /* host: for each column, the intercept's */
    /* The prices of a sample, of one factor, of the whole one, and of the diagonal */
    double sample_seconds, cholesky_seconds, whole_seconds, diagonal_seconds;
    double applying_seconds[PHI_GUESS_KINDS]; /* in each step */
    bool prepared, sampling;                  /* the prices are known; the sampler is prepared */

    bool ready;
    bool continues; /* it is so like the one before that the steps since still say more */
    phi_guess_kind kind;
    int shared_count;
    int updates[PHI_GUESS_KINDS];
    int failures;                  /* of a factorisation */
    double objective;              /* at the last update */
    double spent[PHI_GUESS_KINDS]; /* on steps, since each was made */
} phi_block_guess;

/* How many factors a block of so many outputs would like room for; and the price of the first
 * update of a kind, which may be INFINITY. */
int64_t phi_guess_capacity(const phi_operator *features, int64_t outputs);
double phi_guess_seconds(const phi_operator *features, int64_t outputs, phi_guess_kind kind);

/* Factors only save time, so it takes what room is left for them. */
phi_status phi_guess_create(phi_block_primal *block, phi_block_guess *guess);

/* Forget everything, for a new block. */
void phi_guess_reset(phi_block_guess *guess);

/* Where the caller stands, before a step. */
typedef struct phi_guess_news {
    double seconds;       /* the price of the last step */
    double objective;     /* of the columns in use */
    const double *slopes; /* host: the gradient in each intercept */
} phi_guess_news;

/* Make a new guess from block->scores, which are then spoilt, if that pays. *seconds is its price,
 * or 0 if the old one stays. If it is not ready then, the next call tries a safer way. */
phi_status phi_guess_update(phi_block_guess *guess, phi_guess_news news, double *seconds);

/* The price of applying it in a step. */
double phi_guess_step_seconds(const phi_block_guess *guess);

/* The `apply` of a phi_linear_map; `out` is not `in`. */
phi_status phi_guess_apply(void *state, phi_array in, phi_array out);

#endif
