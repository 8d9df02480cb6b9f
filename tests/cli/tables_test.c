/* Tables with words and missing values, from the first refusal to the predictions. */
#include "cli/command.h"

CommandSuite(tables);

/* raw.csv, and the same rows encoded by hand in encoded.csv. The known incomes average 1,500. */
static void write_loans(void)
{
    write_text("raw.csv", "loan id,day,income,purpose,owner,y\n"
                          "L1,2024-01-05,\"1,000.0\",car,yes,1\n"
                          "L2,2024-01-05,\"2,000\",tv,No,3\n"
                          "L3,2024-02-11,,car,no,2\n"
                          "L4,2024-02-11,500,house,YES,7\n"
                          "L5,2024-03-01,\"2,500\",?,no,4\n"
                          "L6,2024-03-01,1500,tv,yes,6\n");
    write_text("encoded.csv", "1000,1,0,0,1,1\n2000,0,0,1,0,3\n1500,1,0,0,0,2\n"
                              "500,0,1,0,1,7\n2500,0,0,0,0,4\n1500,0,0,1,1,6\n");
}

Test(tables, the_flags_that_one_refusal_gives_lead_to_the_fit_of_the_encoded_table)
{
    write_loans();
    const outcome refusal = expect_exit(FAILED, "on 4 columns", "phirisk fit raw.csv --quiet");
    ASSERT_HAS(refusal.err, "line 4, column 3 (income): the cell is empty");
    ASSERT_HAS(refusal.err, "; to go on, add --ignore 1,day --missing mean\n");

    const char *fit = "phirisk fit raw.csv --ignore 1,day --missing mean --test raw.csv";
    const outcome done = expect_exit(DONE, "filled in 2 missing values", "%s --model raw", fit);
    ASSERT_HAS(done.err, "1 column as categories: purpose (3 values)");
    const json_t *encoded = run_json("phirisk fit encoded.csv --model encoded --test encoded.csv");
    ASSERT_NEAR(number_at(run_json("%s", fit), "test.rmse"), number_at(encoded, "test.rmse"), 0);
    ASSERT_NEAR(number_at(run_json("phirisk risk raw raw.csv"), "rmse"),
                number_at(encoded, "test.rmse"), 0);
    ASSERT_TEXT(run("cat raw.csv | phirisk predict raw -"),
                run("phirisk predict encoded encoded.csv"));
    ASSERT_HAS(run("phirisk show raw"), "purpose=house");
}

Test(tables, predictions_keep_step_with_their_rows)
{
    write_loans();
    expect_exit(DONE, "dropped 2 rows",
                "phirisk fit raw.csv --ignore 1,day --missing drop --model model");
    write_text("new.csv", "id,owner,purpose,income\na,yes,boat,1\nb,no,tv,NA\nc,no,tv,2\n");
    const outcome predicted =
        expect_exit(DONE, "1 value not seen in training, such as purpose=boat",
                    "phirisk predict model new.csv --keep id");
    ASSERT_HAS(predicted.err, "dropped 1 row");
    ASSERT_HAS(predicted.out, "\nb,NaN\nc,");
    expect_exit(USAGE, "no means", "phirisk predict model new.csv --missing mean");
}

Test(tables, a_streamed_table_of_many_categories_gives_the_same_model)
{
    run("awk 'BEGIN { print \"x,city,y\"; for (i = 0; i < 20000; i++) "
        "print (i %% 9 ? sin(i) : \"\") \",c\" i %% 70 \",\" cos(i) + i %% 7 }' >data");
    const char *fit = "phirisk fit data --missing mean --solver cg --tol 1e-12 --model";
    cr_assert(json_is_false(member(run_json("%s held", fit), "streamed")));
    cr_assert(json_is_true(member(run_json("%s streamed --memory 700K", fit), "streamed")));
    assert_numbers(run("phirisk predict streamed data --max-rows 99"),
                   run("phirisk predict held data --max-rows 99"), 1e-8);
}
