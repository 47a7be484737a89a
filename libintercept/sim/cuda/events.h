/* Events: operations that the device stamps with the time at which it reaches them. */
#pragma once

#include "cuda/driver.h"

/* Call before reusing a slot: if it holds an event's latest record, the stamp moves to the event.
 */
void event_keep_stamp(const struct operation *slot);
