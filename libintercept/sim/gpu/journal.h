/* Changes to the shared state that survive SIGKILL.
 *
 * Whoever holds the lock also runs other processes' work, so dying half-way through would damage
 * them. Each write therefore logs the old value first, and the next holder of the lock undoes
 * whatever was not committed. */
#pragma once

#include "gpu/state.h"

#define PUT(state, field, value) journal_put(state, &(field), value)
#define ADD(state, field, amount) PUT(state, field, (field) + (amount))
#define SUBTRACT(state, field, amount) PUT(state, field, (field) - (amount))

void journal_put(struct state *state, uint64_t *word, uint64_t value);

/* Overwrites a record that is made of whole words. */
void journal_copy(struct state *state, void *record, const void *source, size_t size_bytes);

void journal_append(struct state *state, ref_t *list, void *record);
void journal_unlink(struct state *state, ref_t *list, void *record);

/* Call only where the state is consistent. */
void journal_commit(struct state *state);
void journal_roll_back(struct state *state);
