"""tstates against workloads with known states, and against the scheduler's own accounts."""
import contextlib
import os
import pty
import re
import signal
from pathlib import Path

import pytest

from harness import (IN_GUEST, Cgroup, defer, json_lines, need, run, scaled, sh, start, wait_until,
                     workload, workload_path)
from harness.disks import slow_disk
from harness.procfs import wait_until_asleep
from harness.states import (cgroup_with_cpu_quota, misbooked, needs_lingering_sleepers, play,
                            preempt_fully, v1_freezer)

STATES = "user kernel runnable throttled disk paging lock io sleep stopped other".split()
ACTIVE = ("user", "kernel", "runnable", "throttled")


def ns(line, *states):
    return sum(line["states_ns"][state] for state in states)


def share_of_waiting(line, state):
    """Of the time off the run queue, which a busy machine does not change."""
    return ns(line, state) / (line["window_ns"] - ns(line, *ACTIVE))


def states_of(*processes, seconds=1, count=1):
    pids = ",".join(str(process.pid) for process in processes)
    result = run("tstates", "-jL", "-p", pids, seconds, count)
    lines = json_lines(result.stdout)
    assert result.stderr == ""
    for line in lines:
        assert list(line["states_ns"]) == STATES
        assert ns(line, *STATES) == pytest.approx(line["window_ns"], rel=0.01), line
    return lines


def named(lines, comm):
    found = [line for line in lines if line["comm"] == comm]
    assert found, f"no {comm} in {lines}"
    return found


def assert_waits_in(lines, comm, state):
    for line in named(lines, comm):
        assert share_of_waiting(line, state) >= 0.9, line


def tasks(process):
    return list(Path(f"/proc/{process.pid}/task").iterdir())


def halt(process):
    process.signal(signal.SIGSTOP)
    wait_until(lambda: all("State:\tT" in (task / "status").read_text() for task in tasks(process)))


def schedstat(process):
    """Each thread's time running and queued. Reading "syscall" waits until it is off the CPU."""
    wait_until(lambda: all((task / "syscall").read_text() != "running\n"
                           for task in tasks(process)))
    return {int(task.name): [int(word) for word in (task / "schedstat").read_text().split()[:2]]
            for task in tasks(process)}


@pytest.mark.smoke
def test_each_wait_lands_in_its_state():
    process = play("nap", "never", "send", "receive", "pipe", "contend", "contend", "contend")
    lines = states_of(process)
    assert len(lines) == 9
    for comm, state in dict(nap="sleep", never="sleep", receive="io", pipe="io").items():
        assert_waits_in(lines, comm, state)
    # At any time, two of the three wait for the mutex or for a CPU.
    contenders = named(lines, "contend")
    expected = 2 * lines[0]["window_ns"] - sum(ns(line, *ACTIVE) for line in contenders)
    assert sum(ns(line, "lock") for line in contenders) >= 0.9 * expected


@pytest.mark.smoke
def test_a_timed_wait_keeps_its_state_after_a_stop():
    process = play("futex", "poll", "sleep")
    wait_until_asleep(process.pid)
    halt(process)
    process.signal(signal.SIGCONT)
    wait_until_asleep(process.pid)
    lines = states_of(process, seconds=0.1)
    for comm, state in dict(futex="lock", poll="sleep", sleep="sleep").items():
        assert_waits_in(lines, comm, state)


def test_a_wait_in_vfork_is_not_a_stop():
    process = play("vfork")
    wait_until(lambda: any("State:\tD" in (task / "status").read_text() for task in tasks(process)))
    assert_waits_in(states_of(process, seconds=0.2), "vfork", "other")


@pytest.mark.slow
def test_cpu_time_is_split_between_user_and_kernel():
    lines = states_of(play("spin"), play("drain=/dev/zero"), seconds=1)
    for comm, state in ("spin", "user"), ("drain", "kernel"):
        line, = named(lines, comm)
        assert ns(line, state) >= 0.9 * ns(line, "user", "kernel") > 0, line
        assert ns(line, *ACTIVE, "other") == ns(line, *STATES)


@pytest.mark.slow
def test_threads_that_share_a_cpu_are_runnable():
    spinners = named(states_of(play("spin", "spin", "spin", cpu=0)), "spin")
    assert sum(ns(line, "runnable") for line in spinners) >= 0.9 * 2 * spinners[0]["window_ns"]


def test_cpu_and_runnable_time_are_those_of_schedstat():
    process = play("spin", "spin", "nap", "ping", "pong")
    halt(process)
    before = schedstat(process)
    tool = start("tstates", "-jL", "-p", process.pid, 0.2)
    process.signal(signal.SIGCONT)
    wait_until(lambda: tool.output().count("\n") >= 4 * len(before))
    halt(process)
    after = schedstat(process)
    lines = json_lines(tool.stop().stdout)
    # An emulated CPU can stall for milliseconds between the scheduler's clock and the program's.
    slack_ns = (2e6, 25e6 if IN_GUEST else 2e6)
    for tid in before:
        own = [line for line in lines if line["tid"] == tid]
        for column, states in enumerate([("user", "kernel"), ("runnable", "throttled")]):
            assert sum(ns(line, *states) for line in own) == pytest.approx(
                after[tid][column] - before[tid][column], rel=0.02, abs=slack_ns[column])


@pytest.mark.guest_only
@pytest.mark.smoke
def test_a_sleeper_that_is_moved_is_asleep():
    needs_lingering_sleepers()
    line, clocks = misbooked("moved", "tstates")
    assert ns(line, "sleep") >= 0.95 * clocks.slept_ns, line


@pytest.mark.guest_only
@pytest.mark.smoke
def test_a_thread_preempted_on_its_way_to_sleep_keeps_its_cpu_time():
    preempt_fully()
    line, clocks = misbooked("preempted", "tstates")
    assert ns(line, "user", "kernel") == pytest.approx(clocks.cpu_ns, rel=0.05)
    assert ns(line, "runnable") == pytest.approx(clocks.life_ns - clocks.cpu_ns, rel=0.1)


@pytest.mark.smoke
def test_cgroup_v1_freezes_and_thaws_during_the_trace():
    freezer = v1_freezer()
    process = play("spin", "nap", "pipe", "futex", cgroup=freezer)
    defer((freezer / "freezer.state").write_text, "THAWED")
    tool = start("tstates", "-jL", "-p", process.pid, 0.1)

    def set_and_watch(state):
        """Returns a window that began well after the change."""
        (freezer / "freezer.state").write_text(state)
        wait_until(lambda: (freezer / "freezer.state").read_text().strip() == state)
        first = (tool.output().count("\n") // 5 + 3) * 5
        wait_until(lambda: tool.output().count("\n") >= first + 5)
        return json_lines("".join(tool.output().splitlines(True)[first:first + 5]))

    frozen = set_and_watch("FROZEN")
    for comm in "spin", "nap", "pipe":
        assert_waits_in(frozen, comm, "stopped")
    thawed = set_and_watch("THAWED")
    for comm, state in dict(nap="sleep", pipe="io", futex="lock").items():
        assert_waits_in(thawed, comm, state)


def test_short_lived_threads_are_no_lack_of_room():
    load = workload("contend", "relay", 1, 0)
    assert run("tstates", "-j", "-p", load.pid, 0.002, scaled(500)).stderr == ""


def throttled_in(cgroup):
    stat = dict(line.split() for line in (cgroup / "cpu.stat").read_text().splitlines())
    return int(stat.get("throttled_time") or int(stat["throttled_usec"]) * 1000)


@pytest.mark.guest_only
def test_a_thread_that_is_moved_is_throttled_in_its_new_queue():
    cgroup = cgroup_with_cpu_quota(10000)
    lines = states_of(play("hop", cgroup=cgroup))
    line, = named(lines, "hop")
    assert ns(line, "throttled") >= 0.8 * ns(line, "throttled", "runnable"), line


def test_a_cpu_quota_shows_as_throttled():
    cgroup = cgroup_with_cpu_quota(5000)
    process = play("spin", cpu=0, cgroup=cgroup)
    halt(process)

    tool = start("tstates", "-jL", "-p", process.pid)
    before = throttled_in(cgroup)
    process.signal(signal.SIGCONT)
    wait_until(lambda: throttled_in(cgroup) - before > 1e9)
    counted = throttled_in(cgroup) - before
    line, = named(json_lines(tool.stop().stdout), "spin")
    assert ns(line, "throttled") >= 0.9 * counted, line
    assert ns(line, "runnable") <= line["window_ns"] - 0.9 * counted


@pytest.mark.guest_only
def test_a_slow_disk_shows_as_disk_or_paging():
    path = slow_disk().path
    lines = states_of(play(f"read={path}", f"thrash={path}"))
    assert_waits_in(lines, "read", "disk")
    assert_waits_in(lines, "thrash", "paging")


def test_a_kernel_mutex_shows_as_a_lock():
    if b"btf_trace_contention_begin" not in Path("/sys/kernel/btf/vmlinux").read_bytes():
        pytest.skip("this kernel does not report lock contention")
    ends = pty.openpty()
    for fd in ends:
        defer(os.close, fd)
    # A terminal's first reader waits for input, and holds a mutex that the second waits for.
    tool = start("tstates", "-jL", 0.1, "--", workload_path("states"),
                 *[f"drain={os.ttyname(ends[1])}"] * 2)

    def whole_windows():
        lines = json_lines("".join(tool.output().rpartition("\n")[:2]))
        return {state for line in lines for state in ("lock", "sleep")
                if line["comm"] == "drain" and ns(line, state) == line["window_ns"]}

    wait_until(lambda: whole_windows() == {"lock", "sleep"}, timeout_s=20)


@pytest.mark.slow
def test_a_stopped_process_is_one_row_of_all_its_threads():
    process = play("spin", "nap")
    halt(process)
    schedstat(process)
    for line in json_lines(run("tstates", "-j", "-p", process.pid, 0.1, 2).stdout):
        assert (line["pid"], line["comm"], line["threads"]) == (process.pid, "states", 3)
        assert ns(line, "stopped") == ns(line, *STATES) == 3 * line["window_ns"]


@pytest.mark.guest_only
def test_every_thread_of_the_system_fills_each_window():
    def tids():
        """Without zombies, which have no time to account for."""
        living = set()
        for process in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                living |= {int(tid) for tid in os.listdir(f"/proc/{process}/task")
                           if "State:\tZ" not in Path(f"/proc/{tid}/status").read_text()}
        return living

    play("ping", "pong")
    before = tids()
    lines = json_lines(run("tstates", "-jL", 0.25, 2).stdout)
    lasting = before & tids()
    for end in {line["end"] for line in lines}:
        totals = {line["tid"]: ns(line, *STATES) / line["window_ns"]
                  for line in lines if line["end"] == end}
        assert max(totals.values()) <= 1.01
        assert min(totals[tid] for tid in lasting) >= 0.99


@pytest.mark.slow
def test_a_commands_short_lived_children_are_counted():
    result = run("tstates", "-j", "--", "sh", "-c", "for i in 1 2 3 4 5; do sleep 0.05; done")
    sleepers = named(json_lines(result.stdout), "sleep")
    assert len(sleepers) == 5
    assert all(ns(line, "sleep", *ACTIVE) >= 0.049e9 and ns(line, "sleep") for line in sleepers)


@pytest.mark.slow
def test_a_thread_that_leaves_the_cgroup_keeps_its_time_there():
    inside, outside = Cgroup(), Cgroup()
    process = play("nap", cgroup=inside.path)
    tool = start("tstates", "-jL", "--cgroup", inside.path, 0.1)
    tool.readline()
    outside.add(process.pid)
    stayer = play("pipe", cgroup=inside.path)
    wait_until(lambda: tool.output().count('"pipe"') >= 5)
    lines = json_lines(tool.stop().stdout)
    assert {line["pid"] for line in lines if line["end"] == lines[-1]["end"]} == {stayer.pid}
    assert named(lines, "nap")


def on_terminal(*args):
    """What tstates prints, up to the end of the command that it suggests."""
    reader, writer = pty.openpty()
    with open(reader, "rb", buffering=0) as screen, open(writer, "wb") as terminal:
        run("tstates", *args, stdout=terminal)
        text = ""
        while not text.partition("Next:\r\n")[2].endswith("\r\n"):
            text += screen.read(4096).decode()
    return text


@pytest.mark.guest_only  # only a whole system is ranked so
@pytest.mark.slow
@pytest.mark.any_kernel
def test_a_busy_process_outranks_the_waits_of_a_pool():
    busy = play("spin", "spin", *["contend"] * 9)
    text = on_terminal("--top", 3, 1, 1)
    assert re.search(f"is '(user|runnable)', in process {busy.pid}", text), text


@pytest.mark.slow
@pytest.mark.any_kernel
def test_the_advice_passes_over_a_thread_that_never_ran():
    process = play("futex", "futex", "spin")
    wait_until_asleep(process.pid, "futex")
    assert "is 'lock'" not in on_terminal("-p", process.pid, 0.2, 1)


@pytest.mark.slow
def test_the_advice_on_throttling_names_the_cgroup_with_the_quota():
    cgroup = cgroup_with_cpu_quota(5000)
    command = on_terminal("-p", play("spin", cgroup=cgroup).pid, 0.3, 1).splitlines()[-1]
    assert sh("sh", "-c", "echo " + command).stdout.endswith(f"/{cgroup.name}\n")


@pytest.mark.slow
@pytest.mark.any_kernel
def test_a_finished_command_is_not_named_by_its_pid():
    assert on_terminal("--", "true").endswith(" -- COMMAND\r\n")


@pytest.mark.slow
def test_a_terminal_gets_bars_and_a_command_that_works():
    text = on_terminal("-p", play("pipe", "pipe").pid, 0.2, 1)
    assert "IIIIIIIIII|" in text and "Mostly asleep" in text
    tool, *arguments, _ = text.splitlines()[-1].split()
    assert "pipe_read" in run(tool, *arguments, 0.1).stdout


@pytest.mark.guest_only
def test_ids_are_those_of_the_tools_pid_namespace():
    if sh(need("unshare"), "-pf", "true", status=None).returncode:
        pytest.skip("PID namespaces are turned off")
    prefix = ("unshare", "-pf", "--mount-proc", "sh", "-c", 'sleep 999 & exec "$@"', "sh")
    lines = json_lines(run("tstates", "-j", 0.1, 1, prefix=prefix).stdout)
    assert [line["pid"] for line in lines] == [2]
