/* Stream capture, which a careless event or query would invalidate. */
#include "job.h"

static CUgraphExec end_capture(CUstream stream) {
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    return executable;
}

TEST(nothing_is_charged_recorded_or_waited_for_in_a_capture) {
    folder_grant(1, 1);
    open_context(0);
    CUfunction kernel = kernel_named("work");
    CUstream stream = new_stream();
    OK(launch(kernel, 2 * BUCKET_CAPACITY_NS, stream)); /* ten seconds of debt */
    WAIT_FOR(page_counts(0).finished_ns > BUCKET_CAPACITY_NS);
    uint64_t event_records = account_read().event_records;

    OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int i = 0; i < 100; i++)
        OK(launch(kernel, SECOND, stream));
    end_capture(stream);
    page_await_tick(0);
    COMPARE(account_read().event_records, ==, event_records);
    COMPARE(page_counts(0).launches, ==, 1);
    COMPARE(page_counts(0).throttled_ns, ==, 0);
}

TEST(timing_other_streams_invalidates_no_capture) {
    folder_grant(100, 1);
    open_context(0);
    CUfunction kernel = kernel_named("work");
    CUstream captured = new_stream(), live = new_stream();
    CUstreamCaptureMode modes[] = {CU_STREAM_CAPTURE_MODE_GLOBAL,
                                   CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
                                   CU_STREAM_CAPTURE_MODE_RELAXED};
    for (size_t mode = 0; mode < LENGTH(modes); mode++) {
        OK(cuStreamBeginCapture_v2(captured, modes[mode]));
        for (int i = 0; i < 10; i++) {
            OK(launch(kernel, 3 * MS, live));
            OK(launch(kernel, 3 * MS, captured));
        }
        page_await_tick(0);
        end_capture(captured);
    }
    WAIT_FOR(page_counts(0).launches == 10 * LENGTH(modes));
}

TEST(replays_keep_to_the_share) {
    folder_grant(SHARE_PERCENT, 1);
    open_context(0);
    CUfunction kernel = kernel_named("work");
    CUstream stream = new_stream();
    OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int i = 0; i < 10; i++)
        OK(launch(kernel, 500 * US, stream));
    CUgraphExec graph = end_capture(stream);

    struct meter meter = meter_start(0);
    for (int64_t work_ns = 0; work_ns < WORK_NS; work_ns += 5 * MS)
        OK(cuGraphLaunch(graph, stream));
    OK(cuCtxSynchronize());
    OK(cuGraphExecDestroy(graph));
    meter_check_share(meter);
}
