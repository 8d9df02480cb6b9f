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

const char *phi_kernel_name(phi_kernel kernel)
{
    static const char *const names[] = {"none",   "rbf",      "laplacian", "polynomial",
                                        "linear", "matern32", "matern52",  "precomputed"};
    return NAME_IN(names, kernel);
}

const char *phi_criterion_name(phi_criterion criterion)
{
    static const char *const names[] = {"auto", "loo", "gcv", "likelihood", "risk", "error"};
    return NAME_IN(names, criterion);
}

const char *phi_solver_name(phi_solver solver)
{
    static const char *const names[] = {
        "auto",   "cholesky",  "qr",    "dual-cholesky",      "eigen",        "cg",
        "newton", "newton-cg", "lbfgs", "coordinate-descent", "decomposition"};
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
