"""runqlat against /proc/PID/task/*/schedstat."""
import os
import re
from pathlib import Path

import pytest

from harness import Cgroup, fails, json_lines, need, run, scaled, spawn, start, workload_path
from harness.procfs import wait_until_asleep
from harness.stacks import ready

slow = pytest.mark.slow


def schedstat(pid):
    """Each thread's count and sum of waits, once all of them are asleep."""
    return {tid: (turns, delay) for tid, (_, delay, turns) in wait_until_asleep(pid).items()}


def deltas(before, after):
    return {tid: (after[tid][0] - count, after[tid][1] - ns) for tid, (count, ns) in before.items()}


def trace(load, *args):
    """Returns runqlat's result, and the kernel's figures for each thread over the same work."""
    before = schedstat(load.pid)
    tool = start("runqlat", "-j", *args)
    load.send()
    assert load.readline() == "done"
    after = schedstat(load.pid)
    return tool.stop(), deltas(before, after)


def total(lines, key):
    return sum(line[key] for line in lines)


def assert_agrees(lines, kernel):
    assert total(lines, "count") == pytest.approx(sum(n for n, _ in kernel.values()), rel=0.005)
    assert total(lines, "sum_ns") == pytest.approx(sum(ns for _, ns in kernel.values()), rel=0.005)
    assert total(lines, "lost") == 0


@pytest.mark.parametrize("work", [
    pytest.param(("hog", 4, 100), marks=pytest.mark.smoke),
    ("pingpong", 2, 1000),
    ("migrate", 6, 100),
], ids=lambda work: work[0])
def test_count_and_sum_are_the_kernels(work):
    load = ready("contend", *work)
    result, kernel = trace(load, "-p", load.pid, 0.05)
    assert result.stderr == ""
    assert sum(count for count, _ in kernel.values()) > 10
    assert_agrees(json_lines(result.stdout), kernel)


def test_timestamps_agree_with_the_accounts():
    load = ready("contend", "hog", 4, 150)
    result, kernel = trace(load, "--trace-wakeups", "-p", load.pid)
    [line] = json_lines(result.stdout)
    # The accounts miss a thread that is preempted on its way to sleep, and use a coarser clock.
    assert line["count"] == pytest.approx(sum(n for n, _ in kernel.values()), rel=0.05)
    assert line["sum_ns"] == pytest.approx(sum(ns for _, ns in kernel.values()), rel=0.05)


def test_each_thread_has_its_own_waits_and_the_idle_task_none():
    load = ready("contend", "nap", 3, 50)
    result, kernel = trace(load, "-L")
    lines = {line["tid"]: line for line in json_lines(result.stdout)}
    for tid, (count, _) in kernel.items():
        assert (lines[tid]["count"], lines[tid]["comm"]) == (count, "contend")
    if os.readlink("/proc/self/ns/pid") == "pid:[4026531836]":  # elsewhere 0 means an outsider
        assert 0 not in lines


@slow
@pytest.mark.parametrize("method", [(), ("--trace-wakeups",)], ids=["accounts", "timestamps"])
def test_new_tasks_of_a_command_are_counted(method):
    script = "for i in 1 2 3 4 5; do sh -c 'echo $$ >&2' & wait; done"
    result = run("runqlat", "-j", "-P", *method, "--", "sh", "-c", script)
    children = {int(word) for word in result.stderr.split()}
    assert len(children) == 5
    assert children <= {line["pid"] for line in json_lines(result.stdout)}


def test_cgroup_filter_tests_the_waiter_not_the_waker():
    outer = Cgroup()
    inside = spawn("cat", stdout=-1)
    Cgroup(outer).add(inside.pid)

    def echo():
        inside.send()
        assert inside.popen.stdout.read(1) == b"\n"

    echo()
    before = schedstat(inside.pid)
    tool = start("runqlat", "-j", "-P", "--cgroup", outer.path)
    for _ in range(scaled(1000)):
        echo()
    kernel = deltas(before, schedstat(inside.pid))
    lines = json_lines(tool.stop().stdout)
    assert [line["pid"] for line in lines] == [inside.pid]  # it woke us as often
    assert_agrees(lines, kernel)


def test_per_cgroup_names_the_path():
    load = ready("contend", "nap", 2, 20)
    Cgroup().add(load.pid)
    path = Path(f"/proc/{load.pid}/cgroup").read_text().split("0::")[1].strip()
    result, kernel = trace(load, "--per-cgroup")
    assert_agrees([line for line in json_lines(result.stdout) if line["cgroup"] == path], kernel)


@slow
def test_a_cgroup_made_during_the_trace_is_named():
    tool = start("runqlat", "-j", "--per-cgroup")
    load, cgroup = ready("contend", "nap", 1, 5), Cgroup()
    cgroup.add(load.pid)
    load.send()
    assert load.readline() == "done"
    assert any(line["cgroup"].endswith(cgroup.path.name) for line in json_lines(tool.stop().stdout))


@slow
def test_pidnss_is_the_waiters_namespace():
    tool = start("runqlat", "-j", "--pidnss")
    script = f"readlink /proc/self/ns/pid; exec {workload_path('contend')} nap 1 100"
    inside = spawn(need("unshare"), "--pid", "--fork", "sh", "-c", script).wait().stdout
    counts = {line["pidns"]: line["count"] for line in json_lines(tool.stop().stdout)}
    assert counts[int(re.search(r"\d+", inside)[0])] >= 50


@slow
def test_thousands_of_threads_all_appear():
    load = ready("contend", "nap", scaled(2000), 2)
    result, kernel = trace(load, "-L", "-p", load.pid)
    lines = json_lines(result.stdout)
    assert {line["tid"] for line in lines} == set(kernel)
    assert total(lines, "count") == pytest.approx(sum(n for n, _ in kernel.values()), rel=0.005)


@slow
def test_a_full_map_is_reported_and_the_total_still_holds():
    load = ready("contend", "nap", 200 * os.cpu_count(), 3)
    result, kernel = trace(load, "-L", "-p", load.pid, "--hash-storage-size", 16)
    lines = json_lines(result.stdout)
    lost = total(lines, "lost")
    assert lost > 0
    # A switch that the kernel hid from us comes to light only at the thread's next wait.
    assert 0 <= sum(count for count, _ in kernel.values()) - total(lines, "count") - lost <= 3
    assert re.fullmatch(f"runqlat: .*lost {lost} .*--hash-storage-size.*\n", result.stderr)


@slow
def test_text_has_bccs_layout():
    lines = run("runqlat", "-mT", "-L", "--", "sleep", 0.01).stdout.split("\n")
    assert lines[:2] == ["Tracing run queue latency... Hit Ctrl-C to end.", ""]
    assert re.fullmatch(r"\d\d:\d\d:\d\d\n\ntid = \d+", "\n".join(lines[2:5]))
    assert lines[5] == "     msecs               : count     distribution"
    assert re.fullmatch(r" {9}0 -> 1 {10}: [\d ]{8} \|[* ]{40}\|", lines[6])


@slow
def test_ids_are_refused_as_prometheus_labels(tmp_path):
    assert "--per-cgroup" in fails("runqlat", "-P", "-o", tmp_path / "a.prom", 0.1, 1, status=2)
    assert not list(tmp_path.iterdir())
