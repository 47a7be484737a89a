/* A process's place in the page. It holds a lock on that byte of `shared/locks`, which ends when
 * the process does, and from which the scheduler learns its id in another PID namespace. */
#pragma once

#include "tenant/page.h"

#define NO_SLOT (-1)

struct slot {
    const char *folder;
    struct descriptor locks;
    int index;
};

/* Takes a slot, or takes its lock again: closing any descriptor of the file drops the lock. */
void slot_hold(struct slot *slot, struct page *page);

/* Frees the memory that ended processes left in their slots. */
void slot_reap_others(struct slot *slot, struct page *page);
