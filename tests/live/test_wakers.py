"""wakeuptime and offwaketime name the real waker."""
import contextlib
import os
import re
from pathlib import Path

import pytest

from harness import need, parse_folded, run, start, weight
from harness.machine import WAKER_TOOLS, kept_from_host
from harness.parse import Stack
from harness.procfs import cpu_ns, wait_until_asleep
from harness.stacks import ready, spinner, trace_for, trace_turns

BOTH = pytest.mark.parametrize("tool", kept_from_host(WAKER_TOOLS))
CPUS = sorted(os.sched_getaffinity(0))
PINNED = ("taskset", "-c", CPUS[0])


def wakers(tool, stacks, target):
    """The waker's half of each of the target's stacks, from its name to its leaf."""
    if tool == "wakeuptime":
        return [Stack(stack.frames[:-1], stack.weight) for stack in stacks
                if stack.frames[-1] == target]
    return [Stack(stack.frames[:stack.frames.index("--"):-1], stack.weight) for stack in stacks
            if stack.frames[0] == target]


@BOTH
@pytest.mark.smoke
def test_a_timer_is_not_blamed_on_the_task_that_it_interrupts(tool):
    spinner("chain_fp", PINNED)
    target = ready("chain", "plain", 0, prefix=PINNED)
    woken_by = wakers(tool, trace_turns(tool, target.pid, 50, "--exact"), "chain")
    names = {stack.frames[0] for stack in woken_by}
    assert {"[irq]"} <= names <= {"[irq]", "[softirq]", "[preempted]", "[not woken]", "[unknown]"}
    assert weight(woken_by, "hrtimer_wakeup") > 0
    assert weight(woken_by, "read_clock") == 0


def tcp_wakers(tool, target):
    tracer = start(tool, "-f", "--exact", "-p", target.pid)
    target.send()
    assert target.readline() == "done"
    woken_by = wakers(tool, parse_folded(tracer.stop().stdout), "receiver")
    return [stack for stack in woken_by if "tcp_v4_rcv" in stack.frames]


def ksoftirqd_time():
    total_ns = 0
    for comm in Path("/proc").glob("[0-9]*/comm"):
        with contextlib.suppress(OSError):  # the process has ended
            if comm.read_text().startswith("ksoftirqd/"):
                total_ns += cpu_ns(comm.parent.name)
    return total_ns


@BOTH
@pytest.mark.smoke
def test_over_loopback_the_sender_is_the_waker(tool):
    before = ksoftirqd_time()
    woken_by = tcp_wakers(tool, ready("loopback"))
    own = [stack for stack in woken_by if stack.frames[0] != "[softirq]"]
    assert {stack.frames[0] for stack in own} == {"sender"}
    if ksoftirqd_time() == before:  # else the kernel may have left some packets to it
        assert own == woken_by
    assert weight(own, "send_request") > 0
    assert weight(own, "open_connection") > 0


@BOTH
def test_a_sender_is_not_blamed_for_anothers_packet(tool):
    """Every packet is steered to the bystander's CPU, where its own sends deliver many."""
    if len(CPUS) < 2 or not os.path.exists("/sys/class/net/lo/queues/rx-0/rps_cpus"):
        pytest.skip("needs two CPUs and RPS")
    script = f"mount -t sysfs none /sys && {need('ip')} link set lo up && " \
             f'echo {1 << CPUS[1]:x} > /sys/class/net/lo/queues/rx-0/rps_cpus && exec "$@"'
    target = ready("loopback", "bystander", prefix=("unshare", "-nm", "sh", "-c", script, "sh"))
    assert {stack.frames[0] for stack in tcp_wakers(tool, target)} == {"[softirq]"}


@BOTH
@pytest.mark.slow
def test_a_preemption_has_its_own_label(tool):
    spinner("chain_fp", PINNED)
    target = spinner("chain", PINNED)
    woken_by = wakers(tool, trace_for(tool, target.pid, 0.4), "chain")
    assert weight(woken_by, "[preempted]") >= max(100000, 0.95 * weight(woken_by))


@BOTH
@pytest.mark.slow
def test_tar_and_gzip_wake_each_other(tool, tmp_path):
    if len(CPUS) < 2:
        pytest.skip("needs two CPUs")
    need("gzip")
    (tmp_path / "data").write_bytes(os.urandom(8 << 20))
    # The pause makes gzip wait for tar at least once.
    script = f'(sleep 0.1; exec taskset -c {CPUS[0]} tar c -C "$0" data) | ' \
             f'taskset -c {CPUS[1]} gzip > /dev/null'
    stacks = parse_folded(run(tool, "-f", "--", "sh", "-c", script, tmp_path).stdout)
    for target, waker, call in ("tar", "gzip", "read"), ("gzip", "tar", "write"):
        by_pipe = [stack for stack in wakers(tool, stacks, target)
                   if any("pipe_" in frame for frame in stack.frames)]
        assert {stack.frames[0] for stack in by_pipe} == {waker}
        assert weight(by_pipe, call) > 0
        assert weight(by_pipe, "__libc_start_main") == weight(by_pipe)
    assert weight(stacks, "[truncated]") <= 0.01 * weight(stacks)


@pytest.mark.slow
def test_text_layouts_of_a_wait_that_nobody_ends():
    target = ready("waiter", "states")
    wait_until_asleep(target.pid)
    assert re.fullmatch(
        r"Tracing blocked time \(us\) by user \+ kernel stack for 0.1 secs.\n\n"
        r"    target: +waiter\n    waker: +\[not woken\]\n {8}\d+\n\n(Detaching...\n)?",
        run("wakeuptime", "-p", target.pid, 0.1).stdout)
    assert re.fullmatch(
        r"Tracing blocked time \(us\) by user off-CPU and waker stack for 0.1 secs.\n\n"
        r"    waker: +\[not woken\].*\n    -- +--\n(    \w*syscall_cancel\w*\n)*"
        r"    read\n(    \S+\n)+"
        rf"    target: +waiter {target.pid}\n {{8}}\d+\n\n",
        run("offwaketime", "-U", "-p", target.pid, 0.1).stdout)
