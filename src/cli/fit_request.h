/* What the flags of `phirisk fit` ask for. */
#ifndef CLI_FIT_REQUEST_H
#define CLI_FIT_REQUEST_H

#include "input.h"

typedef struct cli_fit_request {
    phi_context_options device;
    phi_reader_options reading, test_reading;
    phi_fit_options options; /* but for what needs the data: class weights and folds */
    const char *data_path, *test_path;
    const char *model_path, *duals_path, *plot_path, *warm_start_path;
    const char *folds; /* a column or a .npy file */
} cli_fit_request;

extern const cli_flag_group cli_fit_flag_groups[];
extern const cli_flag cli_label_flags[]; /* --word-labels */

cli_fit_request cli_read_fit_request(cli_arguments *arguments);
/* Change the options by the flags of a linear objective: the loss, the penalties, --no-intercept
 * and
 * --standardize. */
void cli_read_objective(cli_arguments *arguments, phi_fit_options *options);
/* Whether --mu, --alpha or --C is given. */
bool cli_gives_l2(const cli_arguments *arguments);

static inline bool cli_has_l1(const phi_fit_options *options)
{
    return options->l1 > 0 || options->select_l1;
}

/* Add --class-weight and check --length-scales, now that the labels and columns are known. */
void cli_complete_options(cli_arguments *arguments, const phi_reader_info *data,
                          phi_fit_options *options);
/* Warn of word labels that may be mistakes, such as "NA" or two that differ only in case. */
void cli_remark_on_labels(const cli_arguments *arguments, const cli_input *input);
/* Warn of sparse rows whose width alone will take long. */
void cli_remark_on_width(const cli_arguments *arguments, const cli_input *data);
/* Point out a classifier with about as many classes as rows. */
void cli_remark_on_classes(const cli_arguments *arguments, const phi_model_info *model);
/* Name the raw columns whose range is too small to affect a fitted kernel. */
void cli_remark_on_units(const cli_arguments *arguments, const phi_model_info *model);
/* Add --folds to the options. Each distinct value is a fold, and -1 is never held out. */
cli_status cli_read_folds(const cli_fit_request *request, cli_input *data,
                          phi_fit_options *options);

#endif
