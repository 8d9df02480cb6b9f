/* No output replaces an input or another output, however either is reached. */
#include "cli/command.h"

CommandSuite(destinations);

Test(destinations, an_input_is_spared_however_it_is_reached)
{
    static const char *const lines[] = {
        "fit - --model a <a",
        "fit /dev/stdin --duals a <a",
        "fit /dev/fd/3 --model a 3<a",
        "fit a --model /dev/fd/3 3>>a",
        "fit a --model /dev/stdin <a",
        "fit a --model soft",
        "fit soft --model hard",
        "fit a --model here/a",
        "fit values.csv --test - --model a <a",
        "fit values.csv --warm-start - --duals m <m",
        "fit x.npy --target - --model y.npy <y.npy",
        "fit a >>a",
        "predict m - --out a <a",
        "predict - a --out m <m",
        "predict m a >>a",
        "predict m a --out - 1<>a",
        "risk m a >>m",
        "show - --duals m <m",
        "export - --to libsvm --out m <m",
        "tradeoff - --csv a <a",
        "ridge-risk values.csv --truth a >>a",
        "calibrate --scores a >>a",
    };
    generate_values();
    run("cp values.csv a; ln -s a soft; ln a hard; ln -s . here; phirisk fit a --model m; "
        "phirisk generate regression --rows 9 --columns 2 --out x.npy --target y.npy");
    const char *sums = run("cksum a m y.npy");
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        const char *said = expect_exit(USAGE, "", "phirisk %s", lines[i]).err;
        cr_assert(strstr(said, "would overwrite the input") || strstr(said, "the same file"),
                  "%s: %s", lines[i], said);
    }
    ASSERT_TEXT(run("cksum a m y.npy"), sums);
}

Test(destinations, a_file_is_spared_behind_a_pipe)
{
    generate_values();
    run("gzip <values.csv >zipped; head -3 values.csv >short; phirisk fit short --model m");
    const char *sums = run("cksum values.csv zipped short");
    const char *words = "would overwrite the input";
    expect_exit(USAGE, words, "cat values.csv | phirisk fit - --model values.csv");
    expect_exit(USAGE, words, "cat short | phirisk predict m /dev/stdin --out short");
    expect_exit(USAGE, words, "cat zipped | phirisk fit - --model zipped");
    expect_exit(USAGE, words, "gzip -dc zipped | head -20 | phirisk fit - --model zipped");
    ASSERT_TEXT(run("cksum values.csv zipped short"), sums);
    ASSERT_NEAR(number_at(run_json("cat values.csv | phirisk fit - --model m"), "rows"), 60, 0);
    expect_exit(FAILED, "no rows", "true | phirisk fit - --model m");
}

Test(destinations, a_plot_spares_the_inputs_too)
{
    skip_unless_installed("gnuplot");
    run("printf '1,0.5\\n2,0.75\\n' >a; ln -s a a.svg");
    expect_exit(USAGE, "the same file", "phirisk calibrate --scores a --plot a.svg");
    expect_exit(USAGE, "overwrite the input", "phirisk ridge-risk a --truth b --plot a.svg");
}

Test(destinations, two_outputs_may_not_be_one_file)
{
    generate_values();
    run("ln -s new link");
    expect_exit(USAGE, "the same file", "phirisk fit values.csv --model new --duals link");
    expect_exit(USAGE, "the same file", "phirisk fit values.csv --model new --duals ./new");
    run("phirisk fit values.csv --model /dev/null --duals /dev/null");
}

Test(destinations, a_log_that_is_open_to_append_keeps_its_lines)
{
    generate_values();
    run("phirisk fit values.csv --model m; echo earlier >log; "
        "phirisk predict m values.csv --out /dev/stdout >>log");
    ASSERT_TEXT(read_file("log").data, text_of("earlier\n%s", run("phirisk predict m values.csv")));
}

Test(destinations, text_of_any_length_is_the_same_compressed_or_not)
{
    const char *generate = "phirisk generate regression --rows 4000 --columns 3";
    run("%s --out a; %s --out b.gz; %s | cmp - a && gzip -dc b.gz | cmp - a", generate, generate,
        generate);
}
