/* The kinds of job. Between them they reach every solver, and each way of holding rows. */
#include "support/jobs.h"

#include <stdlib.h>

#define RIDGE .loss = PHI_LOSS_SQUARE
#define RBF .kernel = PHI_KERNEL_RBF

const job_kind job_kinds[] = {
    {"risk", .loss = PHI_LOSS_LOGISTIC, .task = JOB_RISK},
    {"risk-csr-classes", .loss = PHI_LOSS_HINGE, .task = JOB_RISK, .layout = PHI_CSR,
     .flags = JOB_SEVERAL | JOB_WEIGHTED | JOB_DECLARED},
    {"risk-long-csr", .loss = PHI_LOSS_ABSOLUTE, .task = JOB_RISK, .layout = PHI_CSR,
     .columns = 520},
    {"risk-streamed", .loss = PHI_LOSS_HUBER, .task = JOB_RISK,
     .flags = JOB_STREAMED | JOB_SEVERAL | JOB_WEIGHTED},

    {"ridge", RIDGE, .flags = JOB_STANDARDIZE | JOB_DUALS | JOB_OFFSET},
    {"ridge-float32", RIDGE, .layout = PHI_COLUMN_MAJOR, .flags = JOB_FLOAT32 | JOB_SEVERAL},
    {"ridge-qr", RIDGE, .solver = PHI_SOLVER_QR, .flags = JOB_WEIGHTED},
    {"ridge-collinear", RIDGE, .flags = JOB_COLLINEAR | JOB_NO_PENALTY},
    {"ridge-cg", RIDGE, .solver = PHI_SOLVER_CG, .layout = PHI_CSR, .flags = JOB_SEVERAL},
    {"ridge-eigen", RIDGE, .solver = PHI_SOLVER_EIGEN, .flags = JOB_NO_INTERCEPT},
    {"ridge-wide", RIDGE, .flags = JOB_WIDE},
    {"ridge-wide-qr", RIDGE, .solver = PHI_SOLVER_QR, .columns = 260},
    {"ridge-collinear-loo", RIDGE, .flags = JOB_COLLINEAR | JOB_NO_PENALTY,
     .criterion = PHI_CRITERION_LOO},
    {"ridge-streamed", RIDGE, .flags = JOB_STREAMED | JOB_WEIGHTED},
    {"ridge-loo", RIDGE, .flags = JOB_CHOOSE_MU | JOB_SEVERAL | JOB_WEIGHTED},
    {"ridge-gcv", RIDGE, .flags = JOB_CHOOSE_MU | JOB_STREAMED, .criterion = PHI_CRITERION_GCV},
    {"ridge-folds", RIDGE, .flags = JOB_CHOOSE_MU | JOB_OWN_FOLDS | JOB_STANDARDIZE},
    {"ridge-path", RIDGE, .task = JOB_PATH},
    {"accumulator", RIDGE, .task = JOB_ACCUMULATE, .flags = JOB_SEVERAL | JOB_WEIGHTED},
    {"accumulator-collinear", RIDGE, .task = JOB_ACCUMULATE,
     .flags = JOB_COLLINEAR | JOB_NO_PENALTY},

    {"absolute", .loss = PHI_LOSS_ABSOLUTE, .flags = JOB_WEIGHTED},
    {"eps-insensitive", .loss = PHI_LOSS_EPS_INSENSITIVE, .solver = PHI_SOLVER_NEWTON_CG},
    {"huber", .loss = PHI_LOSS_HUBER, .layout = PHI_COLUMN_MAJOR, .flags = JOB_SEVERAL},
    {"hinge", .loss = PHI_LOSS_HINGE, .flags = JOB_DUALS},
    {"hinge-classes", .loss = PHI_LOSS_HINGE, .layout = PHI_CSR,
     .flags = JOB_SEVERAL | JOB_CLASS_WEIGHTS | JOB_STANDARDIZE},
    {"hinge-streamed", .loss = PHI_LOSS_HINGE, .flags = JOB_STREAMED | JOB_DECLARED},
    {"hinge-path", .loss = PHI_LOSS_HINGE, .task = JOB_PATH},
    {"hinge-descent", .loss = PHI_LOSS_HINGE, .solver = PHI_SOLVER_COORDINATE_DESCENT,
     .layout = PHI_CSR},
    {"hinge-certify", .loss = PHI_LOSS_HINGE, .task = JOB_CERTIFY, .flags = JOB_WEIGHTED},
    {"squared-hinge", .loss = PHI_LOSS_SQUARED_HINGE, .flags = JOB_FLOAT32 | JOB_NO_INTERCEPT},
    {"smoothed-hinge", .loss = PHI_LOSS_SMOOTHED_HINGE, .solver = PHI_SOLVER_NEWTON_CG,
     .layout = PHI_CSR, .flags = JOB_WIDE},
    {"logistic", .loss = PHI_LOSS_LOGISTIC, .flags = JOB_WEIGHTED | JOB_CLASS_WEIGHTS},
    {"logistic-sampled", .loss = PHI_LOSS_LOGISTIC, .solver = PHI_SOLVER_NEWTON, .columns = 100},
    {"logistic-lbfgs", .loss = PHI_LOSS_LOGISTIC, .solver = PHI_SOLVER_LBFGS,
     .flags = JOB_STANDARDIZE},
    {"logistic-folds", .loss = PHI_LOSS_LOGISTIC, .flags = JOB_CHOOSE_MU | JOB_OWN_FOLDS | JOB_GRID,
     .criterion = PHI_CRITERION_RISK},
    {"exponential", .loss = PHI_LOSS_EXPONENTIAL, .solver = PHI_SOLVER_NEWTON},
    {"square-margin", .loss = PHI_LOSS_SQUARE_MARGIN, .flags = JOB_SEEDED_FOLDS,
     .criterion = PHI_CRITERION_RISK},

    {"softmax", .loss = PHI_LOSS_SOFTMAX, .flags = JOB_SEVERAL | JOB_WEIGHTED},

    {"lasso-wide", RIDGE, .flags = JOB_L1 | JOB_NO_PENALTY | JOB_WIDE | JOB_STANDARDIZE},
    {"l1-logistic-path", .loss = PHI_LOSS_LOGISTIC, .task = JOB_PATH, .layout = PHI_CSR,
     .flags = JOB_L1},
    {"l1-quantile", .loss = PHI_LOSS_QUANTILE,
     .flags = JOB_L1 | JOB_NO_PENALTY | JOB_STREAMED | JOB_WEIGHTED},
    {"l1-softmax", .loss = PHI_LOSS_SOFTMAX, .layout = PHI_CSR,
     .flags = JOB_L1 | JOB_SEVERAL | JOB_WEIGHTED},

    {"kernel-ridge", RIDGE, RBF, .flags = JOB_STANDARDIZE | JOB_WEIGHTED | JOB_SEVERAL},
    {"kernel-ridge-cg", RIDGE, .kernel = PHI_KERNEL_MATERN32, .solver = PHI_SOLVER_CG,
     .layout = PHI_CSR},
    {"kernel-ridge-path", RIDGE, RBF, .solver = PHI_SOLVER_CG, .task = JOB_PATH},
    {"kernel-ridge-gcv", RIDGE, RBF, .solver = PHI_SOLVER_DUAL_CHOLESKY, .flags = JOB_DUALS,
     .criterion = PHI_CRITERION_GCV},
    {"kernel-ridge-loo", RIDGE, RBF, .flags = JOB_CHOOSE_MU | JOB_STREAMED,
     .criterion = PHI_CRITERION_LOO},
    {"kernel-ridge-likelihood", RIDGE, RBF,
     .flags = JOB_CHOOSE_GAMMA | JOB_NO_INTERCEPT | JOB_DUALS,
     .criterion = PHI_CRITERION_LIKELIHOOD},
    {"kernel-ridge-precomputed", RIDGE, .kernel = PHI_KERNEL_PRECOMPUTED},
    {"kernel-hinge", .loss = PHI_LOSS_HINGE, RBF, .flags = JOB_SEVERAL | JOB_DUALS},
    {"kernel-hinge-path", .loss = PHI_LOSS_HINGE, RBF, .task = JOB_PATH, .layout = PHI_CSR},
    {"kernel-hinge-precomputed", .loss = PHI_LOSS_HINGE, .kernel = PHI_KERNEL_PRECOMPUTED},
    {"kernel-logistic", .loss = PHI_LOSS_LOGISTIC, .kernel = PHI_KERNEL_POLYNOMIAL,
     .flags = JOB_STANDARDIZE | JOB_SEEDED_FOLDS},
    {"kernel-eps-insensitive", .loss = PHI_LOSS_EPS_INSENSITIVE, .kernel = PHI_KERNEL_LAPLACIAN,
     .flags = JOB_FLOAT32 | JOB_WEIGHTED},

    {"nystrom-ridge", RIDGE, RBF,
     .flags = JOB_LANDMARKS | JOB_STANDARDIZE | JOB_SEVERAL | JOB_DUALS},
    {"nystrom-ridge-cg", RIDGE, RBF, .solver = PHI_SOLVER_CG,
     .flags = JOB_LANDMARKS | JOB_WEIGHTED | JOB_STREAMED},
    {"nystrom-pivoted", RIDGE, .kernel = PHI_KERNEL_LAPLACIAN, .layout = PHI_CSR,
     .flags = JOB_LANDMARKS | JOB_PIVOTED},
    {"nystrom-folds", RIDGE, RBF,
     .flags = JOB_LANDMARKS | JOB_CHOOSE_MU | JOB_OWN_FOLDS | JOB_GRID},
    {"nystrom-gamma", RIDGE, RBF, .flags = JOB_LANDMARKS | JOB_CHOOSE_GAMMA | JOB_OWN_FOLDS},
    {"nystrom-singular", .loss = PHI_LOSS_HUBER, .kernel = PHI_KERNEL_LINEAR,
     .flags = JOB_LANDMARKS},
    {"nystrom-hinge", .loss = PHI_LOSS_HINGE, RBF, .flags = JOB_LANDMARKS | JOB_FLOAT32},
    {"nystrom-logistic", .loss = PHI_LOSS_LOGISTIC, RBF, .task = JOB_PATH,
     .flags = JOB_LANDMARKS | JOB_CLASS_WEIGHTS},

    {"theory", RIDGE, .task = JOB_ANALYSE},
    {"theory-wide", RIDGE, .task = JOB_ANALYSE, .layout = PHI_CSR, .flags = JOB_WIDE},
    {"race", .loss = PHI_LOSS_SQUARE_MARGIN, .task = JOB_RACE,
     .flags = JOB_STANDARDIZE | JOB_WEIGHTED},
    {"cells-race", .loss = PHI_LOSS_SQUARED_HINGE, .task = JOB_CELLS_RACE},
    {"gaussian-race", .loss = PHI_LOSS_LOGISTIC, .task = JOB_GAUSSIAN_RACE},
    {0}};

const job_kind *job_kind_named(const char *name)
{
    for (const job_kind *kind = job_kinds; kind->name; kind++)
        if (strcmp(kind->name, name) == 0) return kind;
    abort();
}

bool job_suits_gpu(const job_kind *kind)
{
    return kind->solver != PHI_SOLVER_COORDINATE_DESCENT;
}

bool job_can_be_shared(const job_kind *kind)
{
    const bool exact_kernel = kind->kernel != PHI_KERNEL_NONE && !(kind->flags & JOB_LANDMARKS);
    return !exact_kernel && kind->task < JOB_ANALYSE &&
           kind->solver != PHI_SOLVER_COORDINATE_DESCENT;
}
