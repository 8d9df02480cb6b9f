/* The results of a race, copied to the pool, and the forms they are given in. */
#ifndef CLI_TRADEOFF_H
#define CLI_TRADEOFF_H

#include "status.h"

#include <phirisk/theory.h>

typedef struct cli_race {
    phi_race_info info;
    phi_context_info device;
    const char *data; /* the file's name, or the kind that was generated */
    bool generated;
    double noise;
    phi_race_run *runs; /* two for each loss */
    phi_race_point **traces;
    phi_race_timing *timings;
} cli_race;

static inline int64_t cli_race_losses(const cli_race *race)
{
    return race->info.runs / 2;
}

/* "error", "balanced error" or "AUC" */
static inline const char *cli_race_score_name(const cli_race *race)
{
    if (race->info.criterion == PHI_CRITERION_AUC) return "AUC";
    return race->info.criterion == PHI_CRITERION_BALANCED_ERROR ? "balanced error" : "error";
}

void cli_print_race(const cli_race *race);
void cli_print_race_json(const cli_race *race);
/* A line for each point of each trace. */
cli_status cli_write_traces(const cli_race *race, const char *path);
cli_status cli_draw_race(const cli_race *race, const char *path);

#endif
