/* The process's link to the scheduler: reports go out, and terms come back. Only the monitor
 * thread uses it. While it is down, the process goes on at its guarantee. */
#pragma once

#include "tenant/tenant.h"

/* Connects if it is time to, and notices a scheduler that has fallen silent. Returns true if the
 * link is new, so that a report is due at once. */
bool link_maintain(struct tenant *tenant);

void link_send(const struct report *report);

/* Sends what is queued, and applies replies as they come, until `deadline_ns`. */
void link_wait(int64_t deadline_ns);

/* In a forked child: lets go of the parent's socket without a word on it. */
void link_forget(void);

void terms_fall_back(struct terms *terms);
