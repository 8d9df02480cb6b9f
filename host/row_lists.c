/* Operations on lists of rows. */
#include "host/host.h"

phi_status phi_host_select(phi_backend *backend, const double *values, int64_t count, int64_t *list,
                           int64_t *selected)
{
    (void)backend;
    /* The branch-free loop writes every position, selected or not. Trimming the trailing zeros
     * keeps those writes within the list. */
    while (count > 0 && values[count - 1] == 0) count--;
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++) {
        list[found] = i;
        found += values[i] != 0;
    }
    *selected = found;
    return PHI_OK;
}

/* Row out_list[i] of out = row from_list[i] of from, where no list stands for 0, 1, 2... */
typedef struct move_job {
    phi_array out, from;
    const int64_t *out_list, *from_list;
    int64_t count;
    phi_team team;
} move_job;

static void move_share(void *argument, int part)
{
    const move_job job = *(const move_job *)argument;
    const phi_range share = phi_share_of(&job.team, part, job.count);
    const bool words =
        job.out.type == job.from.type && phi_type_bytes(job.out.type) == sizeof(int64_t);
    for (int64_t j = 0; j < job.out.columns; j++) {
        const phi_array out = phi_column(job.out, j), from = phi_column(job.from, j);
        for (int64_t i = share.first; i < share.end; i++) {
            const int64_t target = job.out_list ? job.out_list[i] : i;
            const int64_t source = job.from_list ? job.from_list[i] : i;
            if (words)
                memcpy(phi_doubles(out, target, 0), phi_doubles(from, source, 0), sizeof(int64_t));
            else if (out.type == PHI_I32)
                ((int32_t *)out.values)[target * out.row_step] =
                    ((const int32_t *)from.values)[source * from.row_step];
            else
                phi_set_element(out, target, 0, phi_element(from, source, 0));
        }
    }
}

static phi_status move_rows(const phi_backend *backend, move_job job)
{
    job.team.parts = phi_parts_for(backend, 4 * (double)job.count * (double)job.out.columns);
    phi_run_parts(&job.team, move_share, &job);
    return PHI_OK;
}

phi_status phi_host_take(phi_backend *backend, phi_array out, phi_array from, const int64_t *list)
{
    return move_rows(backend,
                     (move_job){.out = out, .from = from, .from_list = list, .count = out.rows});
}

phi_status phi_host_scatter(phi_backend *backend, phi_array out, phi_array from,
                            const int64_t *list)
{
    return move_rows(backend,
                     (move_job){.out = out, .from = from, .out_list = list, .count = from.rows});
}
