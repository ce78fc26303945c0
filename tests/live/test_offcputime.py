"""offcputime's numbers, against the workloads' own clocks and the kernel's."""
import collections
import os
import re
import time

import pytest

from harness import IN_GUEST, json_lines, parse_folded, run, scaled, spawn, start, weight
from harness.machine import set_sysctl
from harness.procfs import cpu_ns, stolen_ns, threads_of, wait_until_asleep
from harness.stacks import play, ready, share, spinner, whole_share, window_ns

# The second is what a kernel with neither sched_exit_tp nor kprobes gets.
HOOKS = [(), pytest.param(("--stacks-at-switch-out",), marks=pytest.mark.slow)]


def now_us():
    return time.monotonic_ns() // 1000


def by_thread(records):
    totals = collections.Counter()
    for record in records:
        totals[record["tid"]] += record["value"]
    return totals


@pytest.mark.parametrize("hook", HOOKS, ids=["switch-in", "switch-out"])
def test_waits_open_at_the_edges_are_clipped(hook):
    target = ready("waiter", "edges")
    wait_until_asleep(target.pid)
    tracer = start("offcputime", "-f", "-p", target.pid, *hook)
    began = now_us()
    cues = []
    for _ in range(2):
        time.sleep(0.4)
        before = now_us()
        target.send()
        target.readline()
        wait_until_asleep(target.pid)
        cues.append((before, now_us()))
    time.sleep(0.4)
    ended = now_us()
    stacks = parse_folded(tracer.stop().stdout)

    window = weight(stacks, "hung_throughout", "pause")
    assert window >= ended - began
    slack = window - (ended - began)
    assert slack < 0.5 * window
    assert ended - cues[0][1] <= weight(stacks, "hung_at_end") <= ended - cues[0][0] + slack
    assert cues[1][0] - began <= weight(stacks, "hung_at_start") <= cues[1][1] - began + slack
    assert whole_share(stacks) == 1
    hung = [stack for stack in stacks if stack.has("hung_throughout")]
    assert len(hung) == 1 and hung[0].frames[-2:] == ("schedule", "__schedule")


@pytest.mark.slow
def test_a_hung_process_shows_the_whole_duration_for_each_thread():
    target = ready("waiter", "edges")
    wait_until_asleep(target.pid)
    result = run("offcputime", "-j", "-p", target.pid, 0.5)
    records = json_lines(result.stdout)
    assert window_ns(records[0]) >= 0.5e9
    assert by_thread(records) == pytest.approx(
        dict.fromkeys(threads_of(target.pid), window_ns(records[0])), rel=0.005)
    assert result.stderr == ""
    assert run("offcputime", "-f", "--no-sleepers", "-p", target.pid, 0.1).stdout == ""


@pytest.mark.slow
@pytest.mark.parametrize("tool, args", [
    ("offcputime", ()), ("offcputime", ("--exact",)),
    pytest.param("offwaketime", (), marks=pytest.mark.guest_only)])
def test_off_cpu_plus_cpu_time_is_the_window(tool, args):
    target = ready("pingpong", scaled(80000),
                   prefix=("taskset", "-c", min(os.sched_getaffinity(0))))
    wait_until_asleep(target.pid)
    before = {tid: cpu_ns(tid) for tid in threads_of(target.pid)}
    tracer = start(tool, "-j", "-p", target.pid, *args)
    stolen = -stolen_ns()
    target.send()
    target.readline()
    wait_until_asleep(target.pid)
    stolen += stolen_ns()
    result = tracer.stop()
    records = json_lines(result.stdout)
    off_cpu, window = by_thread(records), window_ns(records[0])
    # The two clocks' edges of a switch lie apart, by much more under emulation.
    slack = window * (0.1 if IN_GUEST else 0.02)
    errors = [off_cpu[tid] + cpu_ns(tid) - before[tid] - window for tid in before]
    assert -slack - stolen <= sum(errors) / len(errors) <= slack
    # The kernel books the time from a wakeup to the preemption that it causes to the woken thread.
    # That moves about 2% from one thread's account to the other's.
    assert max(map(abs, errors)) <= window * (0.1 if IN_GUEST else 0.06) + stolen
    assert ("sampled" in result.stderr) == (not args)


@pytest.mark.slow
def test_wall_time_fills_the_window():
    target = spinner("chain")
    records = json_lines(run("offcputime", "--wall", "-j", "-p", target.pid, 1).stdout)
    least = 0.3 if IN_GUEST else 0.9  # an emulated CPU misses timer ticks
    assert least <= by_thread(records)[target.pid] / window_ns(records[0]) <= 1.1


def test_thresholds_are_microseconds():
    result, lines = play("offcputime", ready("waiter", "lengths", 5), "-f", "-m", 5000, "-M", 50000)
    naps = [stack for stack in parse_folded(result.stdout) if stack.has("do_nanosleep")]
    took_us = [[int(word) // 1000 for word in line.split()] for line in lines]
    # On a busy machine a nap can overrun into another class.
    assert weight(naps, "nap_100ms") == 0
    assert weight(naps, "nap_1ms") <= sum(row[0] for row in took_us if row[0] >= 5000)
    assert 9000 * sum(row[1] <= 50000 for row in took_us) <= weight(naps, "nap_10ms") \
        <= sum(row[1] for row in took_us)


@pytest.mark.parametrize("state, present, absent", [
    ("D", "in_state_d", "nap_50ms"),
    pytest.param("2", "in_state_d", "nap_50ms", marks=pytest.mark.slow),
    pytest.param("S", "nap_50ms", "kernel_clone", marks=pytest.mark.slow),
    pytest.param("R", None, "do_nanosleep", marks=pytest.mark.slow),
])
def test_states(state, present, absent):
    result, _ = play("offcputime", ready("waiter", "states"), "-f", "--state", state)
    stacks = parse_folded(result.stdout)
    assert not present or weight(stacks, present) >= 45000
    assert weight(stacks, absent) < 45000  # a preemption there is no such wait


@pytest.mark.slow
def test_sampling_keeps_each_share_and_every_long_wait():
    """Two tracers watch one run, so both see the same waits."""
    target = ready("waiter", "mixed", 12)
    exact_tracer = start("offcputime", "-f", "--exact", "-p", target.pid)
    result, lines = play("offcputime", target, "-f")
    sampled, exact = ([stack for stack in parse_folded(text) if stack.has("do_nanosleep")]
                      for text in (result.stdout, exact_tracer.stop().stdout))
    assert "sampled" in result.stderr
    for nap in "nap_20us", "nap_60us", "nap_50ms":
        assert share(sampled, nap) == pytest.approx(share(exact, nap), abs=0.02)
    assert weight(sampled, "nap_50ms") == pytest.approx(weight(exact, "nap_50ms"), rel=0.005)
    assert 12 * 49000 <= weight(sampled, "nap_50ms") <= int(lines[0]) // 1000


def spelled_numbers(stacks):
    bits = {"zero": "0", "one": "1"}
    return {int("".join(bits.get(frame, "") for frame in stack.frames), 2)
            for stack in stacks if stack.has("block", "clock_nanosleep")}


@pytest.mark.slow
def test_20000_distinct_stacks_all_appear():
    result, _ = play("offcputime", ready("paths", scaled(20000)), "-f", "--exact", "-m", 0)
    assert spelled_numbers(parse_folded(result.stdout)) == set(range(scaled(20000)))
    assert result.stderr == ""


@pytest.mark.parametrize("option", ["--stack-storage-size",
                                    pytest.param("--hash-storage-size", marks=pytest.mark.slow)])
def test_what_finds_no_room_stays_in_the_total(option):
    target = ready("paths", 100)
    wait_until_asleep(target.pid)
    before = cpu_ns(target.pid) + stolen_ns()
    tracer = start("offcputime", "-j", "--exact", option, 16, "-p", target.pid)
    target.send()
    target.readline()
    time.sleep(0.3)
    result = tracer.stop()
    records = json_lines(result.stdout)
    assert len(records) < 50 and "[lost]" in [record["comm"] for record in records]
    # Picking the next task is neither CPU time nor waiting, and is slow under emulation.
    least = 0.75 if IN_GUEST else 0.97
    window, total = window_ns(records[0]), sum(by_thread(records).values())
    assert least * window - (cpu_ns(target.pid) + stolen_ns() - before) <= total <= 1.005 * window
    assert re.search(rf"% of the total .*\[lost\]; raise {option}\n", result.stderr)


@pytest.mark.slow
@pytest.mark.parametrize("scene, count", [("crowd", 20000), ("churn", 50000)])
@pytest.mark.long
def test_very_many_threads(scene, count):
    count = scaled(count)
    result, lines = play("offcputime", ready("waiter", scene, count), "-j")
    records = json_lines(result.stdout)
    napped = sum(record["value"] for record in records
                 if record["comm"] == "probe" and "nanosleep" in str(record))
    assert 99e6 <= napped <= int(lines[0])
    assert "[lost]" not in result.stderr
    if scene == "crowd":
        assert len({record["tid"] for record in records
                    if "hung_throughout" in str(record)}) == count


@pytest.mark.guest_only
def test_system_wide_with_reused_thread_ids():
    set_sysctl("kernel/pid_max", 500)
    target = ready("waiter", "nappers", 600)
    tracer = start("offcputime", "-j")
    target.send()
    took_ns = int(target.readline())
    records = json_lines(tracer.stop().stdout)
    assert 99e6 <= sum(record["value"] for record in records
                       if record["comm"] == "probe" and "nanosleep" in str(record)) <= took_ns
    totals = by_thread(records)
    assert 0 not in totals and len(totals) > 100
    assert max(totals.values()) <= window_ns(records[0]) * 1.01
    assert "do_idle" not in str(records)


@pytest.mark.slow
def test_text_layout():
    target = ready("waiter", "edges")
    wait_until_asleep(target.pid)
    tid = threads_of(target.pid)[1]
    text = run("offcputime", "-ds", "-t", tid, 0.1).stdout
    assert re.fullmatch(
        rf"Tracing off-CPU time \(us\) of TIDs {tid} by user \+ kernel stack for 0.1 secs.\n\n"
        r"    __schedule\+0x\w+\n(    \S+\n)+    --\n(    \w*syscall_cancel\S+\n)*"
        r"    pause\+0x\w+\n"
        rf"    hung_throughout\+0x\w+\n(    \S+\n)+    - {{16}}waiter \({tid}\)\n {{8}}\d+\n\n",
        text)


@pytest.mark.slow
def test_a_target_cannot_hang_the_tool():
    target = ready("unreadable_stack")
    wait_until_asleep(target.pid)
    target.send()
    if target.readline() == "unsupported":
        pytest.skip("this kernel has no userfaultfd")
    result = run("offcputime", "-f", "-p", target.pid, 0.1)
    stacks = parse_folded(result.stdout)
    cut = [stack for stack in stacks if stack.has("[truncated]")]
    # On arm64, pause() is a ppoll.
    assert weight([stack for stack in cut
                   if re.search("sys_(pause|ppoll)", ";".join(stack.frames))]) >= 100000
    assert weight(stacks, "main") > 0
    assert "reading their memory hangs" in result.stderr


READ_BY_TURNS = """
import os, socket, sys, threading, time
counter, (near, far) = os.eventfd(0, os.EFD_SEMAPHORE), socket.socketpair()
def feed():
    for turn in range(400):
        time.sleep(0.002 if turn % 2 else 0.0005)
        os.write(far.fileno() if turn % 2 else counter, (1).to_bytes(8, sys.byteorder))
print("ready", flush=True)
sys.stdin.readline()
threading.Thread(target=feed).start()
waited = [0, 0]
for turn in range(400):
    began = time.monotonic_ns()
    os.read(near.fileno() if turn % 2 else counter, 8)
    waited[turn % 2] += (time.monotonic_ns() - began) // 1000
print(*waited, "\\ndone", flush=True)
"""


@pytest.mark.slow
def test_remembered_kernel_stacks_keep_one_call_sites_waits_apart():
    target = spawn("/usr/bin/python3", "-Sc", READ_BY_TURNS)
    target.readline()
    result, [waited_us] = play("offcputime", target, "-fK", "--exact")
    stacks = parse_folded(result.stdout)
    for name, took_us in zip(("eventfd_read", "unix_stream_read"), map(int, waited_us.split())):
        traced_us = weight([stack for stack in stacks if name in str(stack.frames)])
        # The rest is the call's CPU time.
        assert (0.2 if IN_GUEST else 0.5) * took_us <= traced_us <= took_us
