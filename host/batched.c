/* Many small Cholesky factors at once. */
#include "host/host.h"

phi_status phi_host_cholesky_each(phi_backend *backend, phi_array a, bool *factored)
{
    for (int64_t first = 0; a.rows > 0 && first < a.columns; first += a.rows)
        PHI_TRY(phi_host_cholesky(backend, phi_column_range(a, first, a.rows), factored++));
    return PHI_OK;
}

typedef struct solve_job {
    const phi_simd *simd;
    phi_array factors, b;
    const int64_t *which;
    phi_team team;
} solve_job;

static void solve_share(void *argument, int part)
{
    const solve_job *job = argument;
    const int64_t n = job->b.rows;
    const phi_range columns = phi_share_of(&job->team, part, job->b.columns);
    for (int64_t j = columns.first; j < columns.end; j++)
        job->simd->solve_factored(phi_column_range(job->factors, job->which[j] * n, n),
                                  phi_doubles(job->b, 0, j));
}

phi_status phi_host_solve_each(phi_backend *backend, phi_array factors, const int64_t *which,
                               phi_array b)
{
    if (b.rows == 0 || b.columns == 0) return PHI_OK;
    const double cycles = 0.5 * (double)b.rows * (double)b.rows * (double)b.columns;
    solve_job job = {phi_host_simd(backend, PHI_F64),
                     factors,
                     b,
                     which,
                     {.parts = (int)phi_min(phi_parts_for(backend, cycles), b.columns)}};
    phi_run_parts(&job.team, solve_share, &job);
    return PHI_OK;
}
