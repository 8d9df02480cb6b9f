/* The names of enumerators, as the command and model files spell them. */
#include <phirisk/phirisk.h>

#define NAME_IN(names, value)                                                                      \
    ((size_t)(value) < sizeof(names) / sizeof *(names) ? (names)[value] : NULL)

#define TEXT_OF(number) #number
#define VERSION_TEXT(major, minor, patch) TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(patch)

const char *phi_version(void)
{
    return VERSION_TEXT(PHI_VERSION_MAJOR, PHI_VERSION_MINOR, PHI_VERSION_PATCH);
}

const char *phi_status_name(phi_status status)
{
    static const char *const names[] = {
        "ok",           "not-converged", "cancelled",     "bad-argument",
        "bad-data",     "out-of-memory", "device-failed", "unsupported",
        "out-of-range", "file-failed",   "bad-format",    "network-failed"};
    return NAME_IN(names, status);
}

const char *phi_option_name(phi_option option)
{
    static const char *const names[] = {[PHI_OPTION_NONE] = "none",
                                        [PHI_OPTION_MEMORY_LIMIT] = "memory_limit",
                                        [PHI_OPTION_LANDMARKS] = "landmarks",
                                        [PHI_OPTION_SOLVER] = "solver",
                                        [PHI_OPTION_FOLDS] = "folds",
                                        [PHI_OPTION_STANDARDIZE] = "standardize",
                                        [PHI_OPTION_PENALTY] = "penalty",
                                        [PHI_OPTION_MAX_PASSES] = "max_passes",
                                        [PHI_OPTION_TOLERANCE] = "tolerance",
                                        [PHI_OPTION_LOSS] = "loss",
                                        [PHI_OPTION_KERNEL] = "kernel",
                                        [PHI_OPTION_GAMMA] = "gamma",
                                        [PHI_OPTION_AMPLITUDE] = "amplitude",
                                        [PHI_OPTION_CRITERION] = "criterion",
                                        [PHI_OPTION_FOLD_OF_ROW] = "fold_of_row",
                                        [PHI_OPTION_FORMAT] = "format",
                                        [PHI_OPTION_TYPE] = "type",
                                        [PHI_OPTION_ENCODING] = "encoding",
                                        [PHI_OPTION_DELIMITER] = "delimiter",
                                        [PHI_OPTION_DECIMAL_MARK] = "decimal_mark",
                                        [PHI_OPTION_HEADER] = "header",
                                        [PHI_OPTION_INDEX_BASE] = "index_base",
                                        [PHI_OPTION_SKIP_LINES] = "skip_lines",
                                        [PHI_OPTION_MAX_ROWS] = "max_rows",
                                        [PHI_OPTION_TARGETS] = "targets",
                                        [PHI_OPTION_WEIGHTS] = "weights",
                                        [PHI_OPTION_IGNORED] = "ignored",
                                        [PHI_OPTION_KEPT] = "kept",
                                        [PHI_OPTION_TARGET_KIND] = "target_kind",
                                        [PHI_OPTION_CATEGORICAL] = "categorical",
                                        [PHI_OPTION_MISSING] = "missing",
                                        [PHI_OPTION_L1] = "l1",
                                        [PHI_OPTION_PROBABILITIES] = "probabilities",
                                        [PHI_OPTION_CLASS_WEIGHTS] = "class_weights"};
    return NAME_IN(names, option);
}

const char *phi_missing_name(phi_missing missing)
{
    static const char *const names[] = {"auto", "refuse", "drop", "mean"};
    return NAME_IN(names, missing);
}

const char *phi_kernel_name(phi_kernel kernel)
{
    static const char *const names[] = {"none",   "rbf",      "laplacian", "polynomial",
                                        "linear", "matern32", "matern52",  "precomputed"};
    return NAME_IN(names, kernel);
}

const char *phi_criterion_name(phi_criterion criterion)
{
    static const char *const names[] = {"auto",  "loo", "gcv",      "likelihood",     "risk",
                                        "error", "auc", "log-loss", "balanced-error", "r2"};
    return NAME_IN(names, criterion);
}

const char *phi_solver_name(phi_solver solver)
{
    static const char *const names[] = {
        "auto",   "cholesky",  "qr",    "dual-cholesky",      "eigen",         "cg",
        "newton", "newton-cg", "lbfgs", "coordinate-descent", "decomposition", "proximal-newton"};
    return NAME_IN(names, solver);
}

const char *phi_gap_of_name(phi_gap_of gap_of)
{
    static const char *const names[] = {"exact", "landmarks", "moments"};
    return NAME_IN(names, gap_of);
}

const char *phi_stop_name(phi_stop stop)
{
    static const char *const names[] = {"converged", "rounding", "max-passes", "cancelled",
                                        "not-fitted"};
    return NAME_IN(names, stop);
}
