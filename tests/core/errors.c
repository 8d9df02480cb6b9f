/* The options that an error suggests. */
#include "core/error.h"
#include "core/samples.h"

TestSuite(errors, .timeout = 60);

Test(errors, suggestions_keep_their_order_with_the_memory_limit_last)
{
    cr_assert_eq(phi_fail_suggesting(PHI_ERROR_MEMORY, PHI_OPTION_MEMORY_LIMIT, "too large"),
                 PHI_ERROR_MEMORY);
    phi_suggest(PHI_OPTION_LANDMARKS);
    phi_suggest(PHI_OPTION_NONE);
    phi_suggest(PHI_OPTION_SOLVER);
    phi_suggest(PHI_OPTION_LANDMARKS);
    cr_assert_eq(phi_or_suggest(PHI_OK, PHI_OPTION_FOLDS), PHI_OK);
    const phi_option expected[] = {PHI_OPTION_LANDMARKS, PHI_OPTION_SOLVER, PHI_OPTION_MEMORY_LIMIT,
                                   PHI_OPTION_NONE};
    for (int i = 0; i < 4; i++) cr_assert_eq(phi_last_error_option(i), expected[i]);
    cr_assert_eq(phi_last_error_option(-1), PHI_OPTION_NONE);
    cr_assert_eq(phi_last_error_option(INT64_MAX), PHI_OPTION_NONE);
}

Test(errors, a_new_message_clears_them_unless_it_wraps_the_old)
{
    (void)phi_fail_suggesting(PHI_ERROR_DATA, PHI_OPTION_FOLDS, "inner");
    (void)phi_fail_wrapping(PHI_ERROR_DATA, "outer: %s", phi_last_error());
    cr_assert_str_eq(phi_last_error(), "outer: inner");
    cr_assert_eq(phi_last_error_option(0), PHI_OPTION_FOLDS);
    cr_assert_eq(phi_context_create(NULL, NULL), PHI_ERROR_ARGUMENT);
    cr_assert_eq(phi_last_error_option(0), PHI_OPTION_NONE);
}

Test(errors, every_option_has_a_name_and_too_many_are_dropped)
{
    phi_set_message("all");
    int option = PHI_OPTION_NONE;
    for (; phi_option_name((phi_option)option); option++) phi_suggest((phi_option)option);
    cr_assert_gt(option, PHI_OPTION_TARGET_KIND);
    cr_assert_str_eq(phi_option_name(PHI_OPTION_MAX_PASSES), "max_passes");
    cr_assert_eq(phi_last_error_option(PHI_MAX_SUGGESTIONS - 1), PHI_OPTION_MEMORY_LIMIT);
    cr_assert_eq(phi_last_error_option(PHI_MAX_SUGGESTIONS), PHI_OPTION_NONE);
}

Test(errors, the_memory_limit_suggests_itself)
{
    double rate;
    phi_context *context = test_context(ON_CPU, 1 << 20);
    cr_assert_eq(phi_context_bandwidth(context, 2 << 20, &rate), PHI_ERROR_MEMORY);
    cr_assert_eq(phi_last_error_option(0), PHI_OPTION_MEMORY_LIMIT);
    phi_context_free(context);
}
