/* Weighted Gram matrices of A = [Z 1 extra]: what dense and sparse rows share. */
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
} phi_gram;

/* Give each of the team's parts a triangle, dropping those that the budget has no room for. */
void phi_gram_reserve_sums(const phi_backend *backend, phi_gram *gram);
/* Where a part adds its products. */
phi_array phi_gram_open_sums(const phi_gram *gram, int part);

/* The mean number of entries that are not 0 in a row of A, for CSR rows. */
double phi_gram_entries(const phi_gram *gram);
/* Run the team over CSR rows. */
phi_status phi_gram_of_sparse(phi_backend *backend, phi_gram *gram);

#endif
