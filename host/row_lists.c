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

/* Sizes are constants after inlining, so that each copy is one instruction. */
static inline void move_cell(const move_job *job, size_t bytes, int64_t i, int64_t j)
{
    const int64_t target = job->out_list ? job->out_list[i] : i;
    const int64_t source = job->from_list ? job->from_list[i] : i;
    const phi_array out = job->out, from = job->from;
    if (bytes == 0)
        phi_set_element(out, target, j, phi_element(from, source, j));
    else
        memcpy((char *)out.values + (target * out.row_step + j * out.column_step) * bytes,
               (const char *)from.values + (source * from.row_step + j * from.column_step) * bytes,
               bytes);
}

/* `bytes` is a cell's, or 0 to convert. The inner loop follows the source's smaller step. */
static inline void move_cells(move_job job, size_t bytes, phi_range rows, phi_range columns)
{
    if (job.from.columns > 1 && job.from.column_step < job.from.row_step) {
        for (int64_t i = rows.first; i < rows.end; i++)
            for (int64_t j = columns.first; j < columns.end; j++) move_cell(&job, bytes, i, j);
        return;
    }
    for (int64_t j = columns.first; j < columns.end; j++)
        for (int64_t i = rows.first; i < rows.end; i++) move_cell(&job, bytes, i, j);
}

static void move_share(void *argument, int part)
{
    const move_job *job = argument;
    phi_range rows = {0, job->count}, columns = {0, job->out.columns};
    phi_range *longer = columns.end > rows.end ? &columns : &rows;
    *longer = phi_share_of(&job->team, part, longer->end);
    if (job->out.type != job->from.type)
        move_cells(*job, 0, rows, columns);
    else if (phi_type_bytes(job->out.type) == sizeof(double))
        move_cells(*job, sizeof(double), rows, columns);
    else
        move_cells(*job, sizeof(float), rows, columns);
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
