#include "cuda/handles.h"

#include <stdlib.h>

#include "gpu/journal.h"

/* Handles are aligned as pointers are, and clear of the small values that name default streams. */
enum {
    INDEX_SHIFT = 4,
    GENERATION_SHIFT = 32,
    MAX_OBJECTS = 1 << (GENERATION_SHIFT - INDEX_SHIFT)
};

static struct slot {
    struct object *object;
    uint32_t generation;
    size_t next_free;
} *slots;
static size_t slot_count;
static size_t first_free; /* slot_count when none is free */

static size_t index_of(const void *handle) {
    return ((uintptr_t)handle >> INDEX_SHIFT) % MAX_OBJECTS;
}

static bool grow(void) {
    size_t count = slot_count ? 2 * slot_count : 64;
    struct slot *grown = count <= MAX_OBJECTS ? realloc(slots, count * sizeof *slots) : NULL;
    if (!grown)
        return false;
    for (slots = grown; slot_count < count; slot_count++)
        slots[slot_count] = (struct slot){.next_free = slot_count + 1};
    return true;
}

void *object_create(enum kind kind, size_t size_bytes, void *owner) {
    struct object *object = first_free < slot_count || grow() ? calloc(1, size_bytes) : NULL;
    if (!object)
        return NULL;
    struct slot *slot = &slots[first_free];
    uintptr_t handle = (uintptr_t)++slot->generation << GENERATION_SHIFT | first_free
                                                                               << INDEX_SHIFT;
    *object = (struct object){.kind = kind, .handle = (void *)handle, .owner = owner};
    if (owner)
        object->owner->owned++;
    first_free = slot->next_free;
    return slot->object = object;
}

void object_destroy_owned(void *owner) {
    for (size_t index = 0; ((struct object *)owner)->owned && index < slot_count; index++)
        if (slots[index].object && slots[index].object->owner == owner)
            object_destroy(slots[index].object);
}

void object_destroy(void *any) {
    struct object *object = any;
    object_destroy_owned(object);
    if (object->clean_up)
        object->clean_up(object);
    if (object->owner)
        object->owner->owned--;
    size_t index = index_of(object->handle);
    slots[index].object = NULL;
    slots[index].next_free = first_free;
    first_free = index;
    free(object);
}

static struct object *any_object(const void *handle) {
    struct object *object = index_of(handle) < slot_count ? slots[index_of(handle)].object : NULL;
    return object && object->handle == handle ? object : NULL;
}

void *object_peek(enum kind kind, const void *handle) {
    struct object *object = any_object(handle);
    return object && object->kind == kind ? object : NULL;
}

/* A living handle of another kind is no fault: it is how a CUkernel is told from a CUfunction. */
void *object_find(enum kind kind, const void *handle) {
    if (handle && !any_object(handle)) {
        struct state *state = driver_gpu();
        ADD(state, state->faults, 1);
    }
    return object_peek(kind, handle);
}

void *object_next(enum kind kind, size_t *cursor) {
    while (*cursor < slot_count) {
        struct object *object = slots[(*cursor)++].object;
        if (object && object->kind == kind)
            return object;
    }
    return NULL;
}
