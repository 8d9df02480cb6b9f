#include "theory_input.h"

#include "common.h"
#include "input.h"
#include "sink.h"
#include "text.h"

cli_losses cli_margin_losses(cli_arguments *arguments, const char *fallback)
{
    cli_losses losses = {0};
    const char *given = cli_value(arguments, "loss");
    const char **names = cli_split(given ? given : fallback, &losses.count);
    losses.each = cli_allocate(losses.count, sizeof *losses.each);
    bool has_parameter = false;
    for (int i = 0; i < losses.count; i++) {
        const phi_loss loss = losses.each[i] = cli_loss_named(arguments, "loss", names[i]);
        if (!cli_loss_has(loss, PHI_LOSS_IS_MARGIN))
            cli_refuse(arguments, "--loss takes margin losses, and %s is for regression%s",
                       names[i],
                       loss == PHI_LOSS_SQUARE ? "; its margin form is square-margin" : "");
        for (int earlier = 0; earlier < i; earlier++)
            if (losses.each[earlier] == loss)
                cli_refuse(arguments, "--loss names %s twice", names[i]);
        has_parameter = has_parameter || cli_loss_has(loss, PHI_LOSS_HAS_PARAMETER);
    }
    cli_only_if(arguments, "loss-param", has_parameter, "without the smoothed-hinge loss");
    losses.parameter = cli_number(arguments, "loss-param", CLI_POSITIVE, PHI_DEFAULT);
    return losses;
}

void cli_only_with_data(cli_arguments *arguments, const char *const *flags)
{
    static const char when[] = "without a data file";
    const bool has_file = arguments->operand_count > 0;
    for (; *flags; flags++) cli_only_if(arguments, *flags, has_file, when);
    /* --precision is also the type of generated rows. */
    for (const cli_flag *flag = cli_reading_flags; flag->name; flag++)
        if (strcmp(flag->name, "precision") != 0)
            cli_only_if(arguments, flag->name, has_file, when);
}

static cli_status copy_sheet(phi_reader *reader, cli_sheet *sheet)
{
    phi_reader_info info = PHI_READER_INFO_INIT;
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    phi_reader_describe(reader, &info);
    if (info.schema) return cli_fail(CLI_FAILED, "a table of numbers is needed, but it has words");
    CLI_TRY(cli_check(phi_reader_next(reader, &batch)));
    *sheet = (cli_sheet){.rows = batch.rows, .columns = info.columns};
    sheet->values = cli_allocate(sheet->rows * sheet->columns, sizeof *sheet->values);
    for (int64_t j = 0; j < sheet->columns; j++)
        for (int64_t i = 0; i < sheet->rows; i++)
            sheet->values[j * sheet->rows + i] = cli_element(batch.x, i, j);
    if (!info.column_names) return CLI_DONE;
    sheet->headings = cli_allocate(sheet->columns, sizeof *sheet->headings);
    for (int64_t j = 0; j < sheet->columns; j++)
        sheet->headings[j] = cli_format("%s", info.column_names[j]);
    return CLI_DONE;
}

cli_status cli_read_sheet(const char *path, cli_sheet *sheet)
{
    phi_reader_options options = PHI_READER_OPTIONS_INIT;
    options.target_kind = PHI_TARGETS_NONE;
    /* Left to itself, the reader takes a column of numbers for LIBSVM labels. */
    options.format = cli_is_npy(path) ? PHI_FORMAT_NPY : PHI_FORMAT_CSV;
    phi_reader *reader = NULL;
    CLI_TRY(cli_check(phi_reader_open(path, &options, &reader)));
    const cli_status status = copy_sheet(reader, sheet);
    phi_reader_free(reader);
    return status;
}
