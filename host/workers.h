/* The library's threads. */
#ifndef PHI_HOST_WORKERS_H
#define PHI_HOST_WORKERS_H

enum { PHI_MAX_PARTS = 256 };

typedef void phi_task(void *job, int part);

/* Run each part once, on the caller's thread and at most parts - 1 others. No part may wait for
 * another to begin. */
void phi_run_on_workers(int parts, phi_task *task, void *argument);

#endif
