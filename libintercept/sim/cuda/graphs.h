/* Graphs. A context runs one kernel at a time, so a graph is a list, in the order of capture. */
#pragma once

#include "cuda/handles.h"

/* About 13 days. Longer kernels are cut to this, so that a queue's sum cannot overflow. */
#define LONGEST_KERNEL_NS (UINT64_C(1) << 50)

struct graph {
    struct object object;
    struct work *steps;
    size_t step_count;
};

/* NULL if the host is out of memory. */
struct graph *graph_create(enum kind kind, void *owner);
CUresult graph_append(struct graph *graph, struct work kernel);
