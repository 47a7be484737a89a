import os
import signal
import time

from cuda.bindings import driver as cu

from tests.libintercept.sim.program import (
    FOREVER_NS,
    GIB,
    MIB,
    MS,
    US,
    account,
    error,
    kernel,
    launch,
    ok,
    on_gpu,
    peer,
    start,
    stay,
    used_bytes,
    wait_for,
)


def hold_the_gpu_and_leave_a_child():
    start()
    ok(cu.cuMemAlloc(GIB))
    launch(kernel(), FOREVER_NS)
    if os.fork() == 0:
        assert error(cu.cuInit(0)) == error(cu.cuMemAlloc(1)) == "NOT_INITIALIZED"
        stay()
    os.wait()


def forked(action):
    """Run `action` in a child. This process must not have started the driver."""
    if pid := os.fork():
        return pid
    try:
        signal.alarm(60)  # so that it ends even if its parent cannot kill it
        action()
    finally:
        os._exit(1)


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL


@on_gpu(context_bytes=0)
def test_a_killed_process_loses_its_work_and_memory_though_its_child_lives():
    start()
    with peer(hold_the_gpu_and_leave_a_child) as other:
        assert used_bytes() == GIB
        other.kill()
        other.wait()
        at_death_ns = account().busy_ns(other.pid)
        time.sleep(0.2)  # with nobody looking
        assert used_bytes() == 0
        assert 0 < at_death_ns <= account().busy_ns(other.pid) < at_death_ns + 100 * MS


@on_gpu(context_bytes=MIB, call_ns=0, slice_ns=US, switch_ns=0)
def test_processes_killed_inside_the_driver_leave_the_account_exact():
    def keep_the_lock_busy():
        start()
        launch(kernel(), FOREVER_NS)  # with such short slices, catching up is most of each call
        while True:
            cu.cuStreamQuery(0)

    def run_known_work():
        start()
        function = kernel()
        for _ in range(500):
            launch(function, MS)
        signal.pause()

    cu.cuDriverGetVersion()  # so that each child need not load the bindings
    survivor, victims = forked(run_known_work), []
    try:
        for _ in range(60):
            victims.append(forked(keep_the_lock_busy))
            wait_for(lambda: account().busy_ns(victims[-1]))
            time.sleep(0.001)  # reading the account took the lock away; let it get that back
            kill(victims[-1])
        wait_for(lambda: account().busy_ns(survivor) == 500 * MS)
    finally:
        kill(survivor)
    start()
    wait_for(lambda: used_bytes() == MIB)
    assert account().busy_ns() == 500 * MS + sum(map(account().busy_ns, victims))


@on_gpu(context_bytes=MIB)
def test_three_hundred_processes_share_a_device():
    def launch_once():
        start()
        launch(kernel(), US)
        signal.pause()

    cu.cuDriverGetVersion()
    children = [forked(launch_once) for _ in range(300)]
    try:
        wait_for(lambda: account().busy_ns() == 300 * US)
        start()
        assert used_bytes() == 301 * MIB
    finally:
        for child in children:
            kill(child)
    wait_for(lambda: used_bytes() == MIB)
