/* Contexts, data and fits for tests. Each asserts success, or shows the library's message. */
#ifndef PHI_TESTS_FIXTURES_H
#define PHI_TESTS_FIXTURES_H

#include <criterion/criterion.h>
#include <phirisk/phirisk.h>

#define ASSERT_STATUS(call, expected)                                                              \
    do {                                                                                           \
        const phi_status got_ = (call);                                                            \
        cr_assert_eq(got_, expected, "%s gave %s: %s", #call, phi_status_name(got_),               \
                     phi_last_error());                                                            \
    } while (0)
#define ASSERT_OK(call) ASSERT_STATUS(call, PHI_OK)

/* The call must fail with this status, and its message must contain `words`. */
#define ASSERT_REFUSED(call, expected, words)                                                      \
    do {                                                                                           \
        ASSERT_STATUS(call, expected);                                                             \
        cr_assert_not_null(strstr(phi_last_error(), words), "the message is: %s",                  \
                           phi_last_error());                                                      \
    } while (0)

/* Whether the last error names this option as one that would help. */
static inline bool test_suggests(phi_option option)
{
    int64_t i = 0;
    while (phi_last_error_option(i) != option && phi_last_error_option(i) != PHI_OPTION_NONE) i++;
    return phi_last_error_option(i) == option;
}

#define ASSERT_NEAR(got, want, bound)                                                              \
    do {                                                                                           \
        const double got_value_ = (got), want_value_ = (want);                                     \
        cr_assert(__builtin_fabs(got_value_ - want_value_) <= (bound), "%s is %.17g, not %.17g",   \
                  #got, got_value_, want_value_);                                                  \
    } while (0)

typedef enum test_device { ON_CPU, ON_EMULATOR, ON_GPU } test_device;

/* Skips the test where there is no emulator or no GPU. A memory limit of 0 is the default. */
phi_context *test_context(test_device device, int64_t memory_limit);

/* Define one test for each device, whose body sees `device`. */
#define TestOnDevices(suite, name)                                                                 \
    static void suite##_##name##_body(test_device device);                                         \
    Test(suite, name##_cpu)                                                                        \
    {                                                                                              \
        suite##_##name##_body(ON_CPU);                                                             \
    }                                                                                              \
    Test(suite, name##_emulator)                                                                   \
    {                                                                                              \
        suite##_##name##_body(ON_EMULATOR);                                                        \
    }                                                                                              \
    Test(suite, name##_gpu)                                                                        \
    {                                                                                              \
        suite##_##name##_body(ON_GPU);                                                             \
    }                                                                                              \
    static void suite##_##name##_body(test_device device)

/* Zeroed memory that lasts until the test's process ends. */
void *test_allocate(int64_t count, size_t item_bytes);

/* Seeded standard normal values. */
double *test_normals(int64_t count, uint64_t seed);

/* The same matrix in another form. CSR leaves out the zeros, and lists columns backwards. */
phi_matrix test_convert(const phi_matrix *row_major_f64, phi_layout layout, phi_type type);

/* Row-major float64 rows, with optional weights, handed out `batch` rows at a time. */
typedef struct test_stream {
    const double *x, *y, *weights;
    int64_t rows, columns, targets, batch;
    int64_t passes; /* begun so far */
} test_stream;
phi_status test_stream_read(void *stream, int64_t first_row, phi_matrix *x, phi_matrix *y,
                            phi_matrix *weights);

/* `y` is row-major; `weights` may be NULL. */
phi_data *test_data(phi_context *context, const phi_matrix *x, const double *y, int64_t targets,
                    const double *weights);

/* Make the data, fit it to PHI_OK, and free it. */
phi_model *test_fit(phi_context *context, const phi_matrix *x, const double *y, int64_t targets,
                    const double *weights, const phi_fit_options *options);

phi_report test_report(const phi_model *model, int64_t output);

/* For each output its coefficients, then its intercept. */
double *test_coefficients(const phi_model *model);

/* Row-major. */
double *test_predict(phi_context *context, const phi_model *model, const phi_matrix *x,
                     phi_output output);

/* A file under PHIRISK_DATA_DIR; skips the test if it is not there. */
const char *test_data_path(const char *name);

#endif
