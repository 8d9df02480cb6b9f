/* The Gram matrix A' W A of A = [Z 1 extra]: what dense and sparse rows share. */
#ifndef PHI_HOST_GRAM_H
#define PHI_HOST_GRAM_H

#include "host/host.h"

typedef struct phi_gram {
    const phi_rows *rows;
    const double *weights;
    phi_array extra, out;
    int64_t order;
    phi_team team;
    int64_t sums_at; /* the offset of each part's own triangle; or -1, if they add to `out` */
    phi_range piece; /* the rows between two pauses */
} phi_gram;

/* Reserve a private triangle for each part, with fewer parts if they do not all fit the budget. */
void phi_gram_reserve_sums(const phi_backend *backend, phi_gram *gram);
/* Where a part adds its products. */
phi_array phi_gram_open_sums(const phi_gram *gram, int part);

/* Run the task over the rows, in pieces of at least `min_rows`, with phi_pause between them. */
phi_status phi_gram_run_pieces(phi_backend *backend, phi_gram *gram, double row_seconds,
                               int64_t min_rows, phi_task *task, void *job);
/* A part's rows of the current piece. */
phi_range phi_gram_share(const phi_gram *gram, int part);

/* Whether sparse outer products are faster than SYRK, for so many nonzeros in a row of A
 * (price.c). */
bool phi_gram_stays_sparse(phi_type arithmetic, double entries, double order);
/* The nominal time of one row, dense or sparse (price.c). */
double phi_gram_row_seconds(const phi_backend *backend, phi_type arithmetic, double entries,
                            double order);

/* The mean number of nonzeros in a row of A, for CSR rows. */
double phi_gram_entries(const phi_gram *gram);
/* Run the team over CSR rows. */
phi_status phi_gram_of_sparse(phi_backend *backend, phi_gram *gram);

#endif
