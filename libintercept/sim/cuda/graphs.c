#include "cuda/graphs.h"

#include <stdlib.h>

#include "cuda/contexts.h"
#include "gpu/clock.h"

static void free_steps(void *graph) {
    free(((struct graph *)graph)->steps);
}

struct graph *graph_create(enum kind kind, void *owner) {
    struct graph *graph = object_create(kind, sizeof *graph, owner);
    if (graph)
        graph->object.clean_up = free_steps;
    return graph;
}

/* A plain kernel extends the step before it, so that a graph of thousands is as cheap to launch as
 * a real one, and does not fill the queue. */
CUresult graph_append(struct graph *graph, struct work kernel) {
    if (graph->step_count && !kernel.ranks) {
        struct work *last = &graph->steps[graph->step_count - 1];
        last->length_ns = lesser(last->length_ns + kernel.length_ns, LONGEST_KERNEL_NS);
        return CUDA_SUCCESS;
    }
    struct work *steps = realloc(graph->steps, (graph->step_count + 1) * sizeof *steps);
    if (!steps)
        return CUDA_ERROR_OUT_OF_MEMORY;
    steps[graph->step_count++] = kernel;
    graph->steps = steps;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *handle, CUgraph graph_handle,
                                     unsigned long long flags) {
    (void)flags;
    ENTER();
    REQUIRE(handle);
    CURRENT_CONTEXT(context);
    FIND(struct graph, graph, KIND_GRAPH, graph_handle);
    struct graph *executable = graph_create(KIND_GRAPH_EXEC, context);
    if (!executable)
        return CUDA_ERROR_OUT_OF_MEMORY;
    for (size_t step = 0; step < graph->step_count; step++) {
        if (graph_append(executable, graph->steps[step]) != CUDA_SUCCESS) {
            object_destroy(executable);
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
    }
    *handle = executable->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph handle) {
    ENTER();
    FIND(struct graph, graph, KIND_GRAPH, handle);
    object_destroy(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
    ENTER();
    FIND(struct graph, executable, KIND_GRAPH_EXEC, handle);
    object_destroy(executable);
    return CUDA_SUCCESS;
}
