/* The flags that follow an error of the library. */
#include "cli/command.h"

CommandSuite(suggestions);

Test(suggestions, an_option_gets_the_flag_of_the_subcommand)
{
    write_text("data", "x,y\n0,0\n1,1\n2,1\n");
    expect_exit(FAILED, "no column \"q\"; see --target\n", "phirisk fit data --target q");
    expect_exit(FAILED, "no column \"q\"; see --folds\n", "phirisk fit data --folds q");
    run("phirisk fit data --model model");
    expect_exit(FAILED, "no column \"q\"; see --keep\n", "phirisk predict model data --keep q");
}

Test(suggestions, several_flags_are_listed_best_first)
{
    write_text("data", "0,0\n1,1\n2,1\n");
    expect_exit(FAILED, "; see --target, --header or --no-header\n", "phirisk fit data --target 7");
    expect_exit(FAILED, "; see --target or --no-header\n",
                "phirisk fit data --target 7 --no-header");
}

Test(suggestions, an_error_in_the_rows_names_the_file_and_the_flag)
{
    write_text("data", "0,1e17\n1,2\n2,3\n");
    ASSERT_HAS(expect_exit(FAILED, "; see --word-labels\n", "phirisk fit data --loss hinge").err,
               "data: labels as large");
}
