/* The exported twins of the inline constructors. */
#include <phirisk/init.h>

#include <criterion/criterion.h>

Test(init, gives_the_constructors_defaults)
{
    phi_fit_options options;
    memset(&options, 0xff, sizeof options);
    cr_assert_eq(phi_fit_options_init(&options, sizeof options), PHI_OK);
    cr_assert_eq(options.size, sizeof options);
    cr_assert_eq(options.tolerance, 1e-6);
    cr_assert_eq(options.amplitude, PHI_DEFAULT);
    cr_assert_null(options.progress);
}

Test(init, writes_nothing_past_an_older_struct)
{
    const size_t older = offsetof(phi_fit_options, amplitude);
    phi_fit_options options = {.amplitude = 7};
    cr_assert_eq(phi_fit_options_init(&options, older), PHI_OK);
    cr_assert_eq(options.size, older);
    cr_assert_eq(options.degree, 3);
    cr_assert_eq(options.amplitude, 7);
}

Test(init, refuses_a_size_that_cannot_be)
{
    phi_matrix matrix = {.rows = 7};
    cr_assert_eq(phi_matrix_init(&matrix, sizeof matrix + 8), PHI_ERROR_ARGUMENT);
    cr_assert_eq(phi_matrix_init(&matrix, 0), PHI_ERROR_ARGUMENT);
    cr_assert_eq(phi_matrix_init(NULL, sizeof matrix), PHI_ERROR_ARGUMENT);
    cr_assert_eq(matrix.rows, 7);
}
