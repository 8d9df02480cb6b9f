#include "core/random.h"
#include "io/files.h"
#include "io/number.h"

#include <stdio.h>
#include <stdlib.h>

TestSuite(number, .timeout = 60);

static void check_against_strtod(const char *text)
{
    double value = NAN;
    const double want = strtod(text, NULL);
    const bool whole = phi_parse_number(phi_slice_of(text), '.', &value);
    if (!whole || value != want || signbit(value) != signbit(want))
        cr_assert_fail("%s gave %a, not %a", text, value, want);
}

Test(number, hard_cases_round_as_strtod_does)
{
    static const char *const texts[] = {"0",
                                        "-0.0",
                                        "+1",
                                        "1.",
                                        ".5",
                                        "1E5",
                                        "0e999999999999999999999",
                                        "1e22",
                                        "1e23",
                                        "1e-27",
                                        "9007199254740993",
                                        "9007199254740995",
                                        "900719925474099.3e1",
                                        "9007199254740992.5",
                                        "9007199254740993.0000000000000000000000000001",
                                        "9999999999999999999e27",
                                        "18446744073709551616",
                                        "0.000000000000000000000000000018446744073709551616",
                                        "2.2250738585072011e-308",
                                        "4.9e-324",
                                        "2.4703282292062327e-324",
                                        "1e-400",
                                        "1.7976931348623157e308",
                                        "1.7976931348623159e308",
                                        "000000000000000000000000001.5",
                                        "4503599627370496.5",
                                        "4503599627370497.5",
                                        "1e99999999999999999999"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) check_against_strtod(texts[i]);
}

Test(number, a_digit_far_past_a_tie_breaks_it)
{
    char text[1100];
    snprintf(text, sizeof text, "9007199254740993.%01000d", 1);
    double value;
    cr_assert(phi_parse_number(phi_slice_of(text), '.', &value));
    cr_assert_eq(value, 9007199254740994.0);
}

Test(number, random_numbers_round_as_strtod_does)
{
    phi_random random = phi_random_of(1, 0);
    for (int i = 0; i < 100000; i++) {
        char text[64];
        const double x = ldexp(phi_random_normal(&random), phi_random_below(&random, 240) - 120);
        snprintf(text, sizeof text, "%.*e", (int)phi_random_below(&random, 22), x);
        check_against_strtod(text);
        /* Near the midpoint of two doubles, where rounding twice would show. */
        snprintf(text, sizeof text, "%.18Le", ((long double)x + nextafter(x, INFINITY)) / 2);
        check_against_strtod(text);
    }
}

Test(number, other_text_is_not_a_number)
{
    static const char *const texts[] = {"",    "-",    ".",   "e5",  "1e",  "1e+", "--1",
                                        "1 2", "0x10", "nan", "inf", "1,5", "1..", "1.5f"};
    double value;
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        cr_expect_not(phi_parse_number(phi_slice_of(texts[i]), '.', &value), "%s", texts[i]);
    cr_assert(phi_parse_number(phi_slice_of("-1,25e1"), ',', &value));
    cr_assert_eq(value, -12.5);
}
