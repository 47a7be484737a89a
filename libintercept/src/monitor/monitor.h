/* The library's one thread. Every 10 ms it reads timings, refills the bucket and takes the
 * process's counters; every 100 ms it reports them to the scheduler. */
#pragma once

struct tenant;

/* Starts the thread, unless it runs already. */
void monitor_start(struct tenant *tenant);

/* In a forked child, which has no such thread. */
void monitor_forget(void);
