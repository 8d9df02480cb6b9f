/* Logistic regression on rows that are spread over MPI ranks:
 *
 *     mpirun -n 4 --bind-to none example_mpi_fit */
#include <phirisk/distributed.h>
#include <phirisk/io.h>
#include <stdio.h>
#include <stdlib.h>

enum { ALL_ROWS = 100000, COLUMNS = 20 };

/* Stands for reading this rank's part of a data set. */
static phi_status make_rows(int64_t first, int64_t rows, double *values, double *labels)
{
    phi_generate_options options = PHI_GENERATE_OPTIONS_INIT;
    options.classes = 2;
    options.threads = 1;
    const phi_buffer x = phi_buffer_f64(values, rows, COLUMNS), y = phi_buffer_f64(labels, rows, 1);
    return phi_generate(&options, first, &x, &y);
}

/* Every rank makes these calls, and gets the same status and the same model. */
static int fit(int rank, const phi_matrix *x, const phi_matrix *y)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = PHI_LOSS_LOGISTIC;
    phi_context *context = NULL;
    phi_data *data = NULL;
    phi_model *model = NULL;
    phi_report report = PHI_REPORT_INIT;
    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    const int failed = phi_context_create_mpi(MPI_COMM_WORLD, NULL, &context) ||
                       phi_data_create(context, x, y, NULL, &data) ||
                       phi_fit(data, &options, &model) || phi_model_report(model, 0, &report) ||
                       phi_context_describe(context, &info);
    if (rank == 0 && failed) fprintf(stderr, "%s\n", phi_last_error());
    if (rank == 0 && !failed)
        printf("%d ranks: objective %.6f, gap %.1e, %lld bytes exchanged\n", info.ranks,
               report.objective, report.gap, (long long)info.bytes_exchanged);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
    return failed;
}

int main(int argc, char **argv)
{
    int thread_level = 0, rank = 0, ranks = 1;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &thread_level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    const int64_t first = (int64_t)ALL_ROWS * rank / ranks;
    const int64_t rows = (int64_t)ALL_ROWS * (rank + 1) / ranks - first;
    double *values = malloc(sizeof *values * (size_t)rows * (COLUMNS + 1));
    /* The other ranks know nothing of a failure outside phirisk's shared calls. */
    if (!values || make_rows(first, rows, values, values + rows * COLUMNS) != PHI_OK)
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);

    const phi_matrix x = phi_dense_f64(values, rows, COLUMNS);
    const phi_matrix y = phi_dense_f64(values + rows * COLUMNS, rows, 1);
    const int failed = fit(rank, &x, &y);
    free(values);
    MPI_Finalize();
    return failed;
}
