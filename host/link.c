/* From scores to labels and probabilities. */
#include "core/scalar_math.h"
#include "host/host.h"

/* About the cost of a link, for choosing the number of parts. */
enum { CYCLES_PER_SCORE = 12 };

typedef struct link_job {
    const phi_loss_shape *loss;
    phi_output kind;
    const double *classes;
    phi_array scores, out;
    phi_team team;
} link_job;

/* The column of a row's first largest score; or of one that is not finite. */
static int64_t best_of(phi_array scores, int64_t row)
{
    int64_t best = 0;
    for (int64_t k = 1; k < scores.columns; k++) {
        const double score = phi_element(scores, row, k);
        if (!isfinite(phi_element(scores, row, best))) break;
        if (score > phi_element(scores, row, best) || !isfinite(score)) best = k;
    }
    return best;
}

static double label_of(const link_job *job, int64_t row)
{
    const int64_t best = best_of(job->scores, row);
    const double largest = phi_element(job->scores, row, best);
    if (!isfinite(largest)) return NAN;
    return job->classes[job->scores.columns == 1 ? largest > 0 : best];
}

static void write_probabilities(const link_job *job, int64_t row)
{
    const phi_array scores = job->scores;
    const int64_t outputs = scores.columns;
    const double largest = phi_element(scores, row, best_of(scores, row));
    if (outputs == 1 && job->loss->form != PHI_FORM_SOFTMAX) {
        phi_set_element(job->out, row, 0,
                        isfinite(largest) ? loss_share(job->loss, largest, 0) : NAN);
        return;
    }
    double total = isfinite(largest) ? 0 : NAN, ties = 0;
    for (int64_t k = 0; k < outputs; k++) {
        total += loss_share(job->loss, phi_element(scores, row, k), largest);
        ties += phi_element(scores, row, k) == largest;
    }
    for (int64_t k = 0; k < outputs; k++) {
        const double score = phi_element(scores, row, k);
        phi_set_element(job->out, row, k,
                        total == 0 ? (score == largest) / ties
                                   : loss_share(job->loss, score, largest) / total);
    }
}

static void link_share(void *argument, int part)
{
    const link_job *job = argument;
    const phi_range rows = phi_share_of(&job->team, part, job->scores.rows);
    for (int64_t row = rows.first; row < rows.end; row++) {
        if (job->kind == PHI_OUTPUT_LABELS)
            phi_set_element(job->out, row, 0, label_of(job, row));
        else
            write_probabilities(job, row);
    }
}

phi_status phi_host_link(phi_backend *backend, const phi_loss_shape *loss, phi_output kind,
                         const double *classes, phi_array scores, phi_array out)
{
    if (kind != PHI_OUTPUT_LABELS && kind != PHI_OUTPUT_PROBABILITIES)
        return phi_host_copy(backend, out, scores);
    const double cycles = CYCLES_PER_SCORE * (double)scores.rows * (double)scores.columns;
    link_job job = {loss, kind, classes, scores, out, {.parts = phi_parts_for(backend, cycles)}};
    phi_run_parts(&job.team, link_share, &job);
    return PHI_OK;
}
