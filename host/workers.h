/* The library's threads. */
#ifndef PHI_HOST_WORKERS_H
#define PHI_HOST_WORKERS_H

enum { PHI_MAX_PARTS = 256 };

typedef void phi_task(void *job, int part);

/* Run each part once, on the calling thread and at most parts - 1 others. Parts may run one after
 * another, so none may wait for another. */
void phi_run_on_workers(int parts, phi_task *task, void *argument);

#endif
