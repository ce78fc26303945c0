"""runqlat against the kernel's count of switches, and against the workloads' own clocks."""
import os
import re
from pathlib import Path

import pytest

from harness import (IN_GUEST, Cgroup, fails, json_lines, need, run, scaled, spawn, start,
                     workload_path)
from harness.procfs import wait_until_asleep
from harness.scope import widest_target
from harness.stacks import ready
from harness.states import misbooked, needs_lingering_sleepers, preempt_fully

slow = pytest.mark.slow


def switches(tid):
    status = Path(f"/proc/{tid}/status").read_text()
    return sum(map(int, re.findall(r"ctxt_switches:\s*(\d+)", status)))


def schedstat(pid):
    """Each thread's count of waits and the scheduler's sum of them, once all are asleep."""
    return {tid: (switches(tid), delay) for tid, (_, delay, _) in wait_until_asleep(pid).items()}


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


def assert_counts_all(lines, kernel):
    assert total(lines, "count") == sum(count for count, _ in kernel.values())
    assert total(lines, "lost") == 0


@pytest.mark.parametrize("mode", [pytest.param("hog", marks=pytest.mark.smoke), "migrate"])
def test_long_waits_add_up_to_the_schedulers_sum(mode):
    load = ready("contend", mode, 5, 80)
    result, kernel = trace(load, "-L", "-p", load.pid, 0.05)
    lines = json_lines(result.stdout)
    assert result.stderr == ""
    assert_counts_all(lines, kernel)
    del kernel[load.pid]  # it sleeps, which the scheduler can book as a wait
    ours = total([line for line in lines if line.get("tid") in kernel], "sum_ns")
    # The scheduler leaves out the way from one queue to another, which emulation makes long.
    most = 1.05 if IN_GUEST and mode == "migrate" else 1.02
    assert 0.98 <= ours / sum(ns for _, ns in kernel.values()) <= most


def test_timestamps_alone_count_or_report_every_wait():
    load = ready("contend", "nap", 4, 100)
    result, kernel = trace(load, "--trace-wakeups", "-p", load.pid)
    [line] = json_lines(result.stdout)
    assert line["lost"] < line["count"] == sum(n for n, _ in kernel.values()) - line["lost"]


def test_a_wakeup_that_preempts_at_once_takes_time():
    load = ready("contend", "pingpong", 2, 1000, prefix=("taskset", "-c", 0))
    os.sched_setscheduler(min(set(schedstat(load.pid)) - {load.pid}), os.SCHED_IDLE,
                          os.sched_param(0))
    result, kernel = trace(load, "-p", load.pid)
    [line] = json_lines(result.stdout)
    assert_counts_all([line], kernel)
    assert sum(count for low, _, count in line["buckets"] if low == 0) <= 0.01 * line["count"]


@pytest.mark.guest_only
@pytest.mark.smoke
def test_a_sleeper_that_is_moved_is_not_waiting():
    needs_lingering_sleepers()
    line, clocks = misbooked("moved", "runqlat")
    assert line["sum_ns"] <= clocks.life_ns - clocks.cpu_ns - 0.9 * clocks.slept_ns


@pytest.mark.guest_only
@pytest.mark.smoke
def test_a_thread_preempted_on_its_way_to_sleep_is_waiting():
    preempt_fully()
    line, clocks = misbooked("preempted", "runqlat")
    assert line["count"] >= clocks.switches
    assert line["sum_ns"] == pytest.approx(clocks.life_ns - clocks.cpu_ns, rel=0.1)


@pytest.mark.parametrize("option", ["--cgroup", "--comm"])
def test_a_filter_that_can_be_left_misses_no_wait(option, tmp_path):
    name, cgroup = f"nap{os.getpid()}", Cgroup()
    (tmp_path / name).symlink_to(workload_path("contend"))
    load = spawn(tmp_path / name, "nap", 16, scaled(600))
    assert load.readline() == "ready"
    cgroup.add(load.pid)
    result, kernel = trace(load, option, cgroup.path if option == "--cgroup" else name)
    [line] = json_lines(result.stdout)
    assert line["count"] + line["lost"] == sum(count for count, _ in kernel.values())


def test_waits_outside_the_cgroup_are_neither_counted_nor_lost():
    inside, outside = Cgroup(), Cgroup()
    cat = spawn("cat", stdout=-1)
    tool = start("runqlat", "-j", "--cgroup", inside.path)
    expected = 0
    for cgroup in inside, outside, inside:
        [(before, _)] = schedstat(cat.pid).values()
        cgroup.add(cat.pid)
        for _ in range(20):
            cat.send()
            assert cat.popen.stdout.read(1) == b"\n"
        [(after, _)] = schedstat(cat.pid).values()
        expected += after - before if cgroup is inside else 0
    [line] = json_lines(tool.stop().stdout)
    assert (line["count"], line["lost"]) == (expected, 0)


@pytest.mark.guest_only
def test_each_thread_has_its_own_waits_and_the_idle_task_none():
    load = ready("contend", "nap", 3, 50)
    result, kernel = trace(load, "-L")
    lines = {line["tid"]: line for line in json_lines(result.stdout)}
    for tid, (count, _) in kernel.items():
        assert (lines[tid]["count"], lines[tid]["comm"]) == (count, "contend")
    assert 0 not in lines


@slow
def test_new_tasks_of_a_command_are_counted():
    script = "for i in 1 2 3 4 5; do sh -c 'echo $$ >&2' & wait; done"
    result = run("runqlat", "-j", "-P", "--", "sh", "-c", script)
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
    assert_counts_all(lines, kernel)


def test_per_cgroup_names_the_path():
    load = ready("contend", "nap", 2, 20)
    Cgroup().add(load.pid)
    path = Path(f"/proc/{load.pid}/cgroup").read_text().split("0::")[1].strip()
    result, kernel = trace(load, "--per-cgroup", *widest_target())
    lines = json_lines(result.stdout)
    assert_counts_all([line for line in lines if line["cgroup"] == path], kernel)


@slow
def test_a_cgroup_made_during_the_trace_is_named():
    tool = start("runqlat", "-j", "--per-cgroup", *widest_target())
    load, cgroup = ready("contend", "nap", 1, 5), Cgroup()
    cgroup.add(load.pid)
    load.send()
    assert load.readline() == "done"
    assert any(line["cgroup"].endswith(cgroup.path.name) for line in json_lines(tool.stop().stdout))


@slow
def test_pidnss_is_the_waiters_namespace():
    tool = start("runqlat", "-j", "--pidnss", *widest_target())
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
    assert total(lines, "count") + lost == sum(count for count, _ in kernel.values())
    assert re.fullmatch(f"runqlat: .*lost {lost} .*--hash-storage-size.*\n", result.stderr)


@slow
@pytest.mark.any_kernel
def test_text_has_bccs_layout():
    lines = run("runqlat", "-mT", "-L", "--", "sleep", 0.01).stdout.split("\n")
    assert lines[:2] == ["Tracing run queue latency... Hit Ctrl-C to end.", ""]
    assert re.fullmatch(r"\d\d:\d\d:\d\d\n\ntid = \d+", "\n".join(lines[2:5]))
    assert lines[5] == "     msecs               : count     distribution"
    assert re.fullmatch(r" {9}0 -> 1 {10}: [\d ]{8} \|[* ]{40}\|", lines[6])


@slow
@pytest.mark.any_kernel
def test_ids_are_refused_as_prometheus_labels(tmp_path):
    assert "--per-cgroup" in fails("runqlat", "-P", "-o", tmp_path / "a.prom", 0.1, 1, status=2)
    assert not list(tmp_path.iterdir())
