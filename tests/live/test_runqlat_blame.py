"""runqlat --blame against planted neighbours, whose CPU time the kernel counts.

Other processes may want the same CPU, so the planted ones are in a cgroup that far outweighs them.
"""
import os
import re
import signal
from pathlib import Path

import pytest

from harness import IN_GUEST, Cgroup, defer, json_lines, need, run, sh, spawn, start, wait_until
from harness.procfs import child_of, cpu_ns, descriptor_infos
from harness.states import cgroup_with_cpu_quota

slow = pytest.mark.slow
CPUS = sorted(os.sched_getaffinity(0))
SPIN = "while :; do :; done"
MS = 1000000


class Stage:
    """Starts named processes, stopped, each on one CPU."""

    def __init__(self, folder, quota_us=None):
        self.folder = folder
        self.cgroup = cgroup_with_cpu_quota(quota_us or ("max" if IN_GUEST else -1))
        if IN_GUEST:
            (self.cgroup / "cpu.weight").write_text("10000")
        else:
            (self.cgroup / "cpu.shares").write_text("262144")

    def add(self, name, *args, program="sh", nice=0, cpu=0, is_outside=False, **options):
        (self.folder / name).symlink_to(need(program))
        process = spawn(self.folder / name, *(args or ("-c", SPIN)), **options)
        halt(process)
        os.sched_setaffinity(process.pid, [CPUS[cpu]])
        os.setpriority(os.PRIO_PROCESS, process.pid, nice)
        if not is_outside:
            (self.cgroup / "cgroup.procs").write_text(str(process.pid))
        return process

    def throttled_ns(self):
        stat = dict(line.split() for line in (self.cgroup / "cpu.stat").read_text().splitlines())
        return int(stat.get("throttled_time") or int(stat["throttled_usec"]) * 1000)


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path)


def halt(*processes):
    """A process must get the CPU to stop, so its last wait has ended on return."""
    for process in processes:
        process.signal(signal.SIGSTOP)
    for process in processes:
        wait_until(lambda: ") T " in Path(f"/proc/{process.pid}/stat").read_text())


def resume(*processes):
    for process in processes:
        process.signal(signal.SIGCONT)


def let_use(amount_ns, *processes):
    """Lets them run until the first has used so much CPU time. Returns what each used."""
    before = [cpu_ns(process.pid) for process in processes]
    resume(*processes)
    wait_until(lambda: cpu_ns(processes[0].pid) - before[0] >= amount_ns)
    halt(*processes)
    return [cpu_ns(process.pid) - ns for process, ns in zip(processes, before)]


def contend(victim, amount_ns, *neighbours):
    resume(victim)
    used = let_use(amount_ns, *neighbours)
    halt(victim)
    return used


def blame_of(result):
    lines = json_lines(result.stdout)
    for line in lines:
        assert sum(entry["ns"] for entry in line["blame"]) == line["sum_ns"]
    return [entry for line in lines for entry in line["blame"]]


def ns(blame, **keys):
    return sum(entry["ns"] for entry in blame if keys.items() <= entry.items())


@pytest.mark.smoke
def test_a_planted_neighbour_is_blamed(stage):
    victim, hog = stage.add("victim"), stage.add("hog")
    tool = start("runqlat", "--blame", "-j", "-p", victim.pid)
    # The hog runs first and last, or an idle CPU that is slow to wake would get its share.
    before = cpu_ns(hog.pid)
    resume(hog)
    wait_until(lambda: cpu_ns(hog.pid) > before)
    let_use(400 * MS, victim)
    halt(hog)
    result = tool.stop()
    blame = blame_of(result)
    assert result.stderr == ""
    assert ns(blame, comm="hog", pid=hog.pid) > 0.9 * ns(blame), blame
    assert ns(blame, cause="other") < 0.05 * ns(blame), blame
    assert ns(blame, pid=victim.pid) == ns(blame, cause="throttled") == 0


def test_two_neighbours_share_the_blame_as_they_shared_the_cpu(stage):
    victim, heavy, light = stage.add("victim"), stage.add("heavy", nice=-5), stage.add("light")
    tool = start("runqlat", "--blame", "-j", "-p", victim.pid)
    heavy_ns, light_ns = contend(victim, 600 * MS, heavy, light)
    blame = blame_of(tool.stop())
    assert heavy_ns / light_ns == pytest.approx(3, rel=0.25)
    assert ns(blame, comm="heavy") / ns(blame, comm="light") == pytest.approx(
        heavy_ns / light_ns, rel=0.15), blame


@pytest.mark.smoke
def test_a_quota_is_blamed_and_not_whoever_ran_meanwhile(tmp_path):
    stage = Stage(tmp_path, quota_us=5000)
    victim, bystander = stage.add("victim"), stage.add("bystander", is_outside=True)
    tool = start("runqlat", "--blame", "-j", "-p", victim.pid)
    before_ns = stage.throttled_ns()
    resume(victim, bystander)
    wait_until(lambda: stage.throttled_ns() - before_ns > 700 * MS)
    counted_ns = stage.throttled_ns() - before_ns
    halt(bystander, victim)
    blame = blame_of(tool.stop())
    assert ns(blame, cause="throttled") > 0.9 * max(counted_ns, ns(blame)), blame


def test_under_a_quota_a_sibling_keeps_its_share(tmp_path):
    stage = Stage(tmp_path, quota_us=30000)
    victim, sibling = stage.add("victim"), stage.add("sibling", nice=-5)
    tool = start("runqlat", "--blame", "-j", "-p", victim.pid)
    [used_ns] = contend(victim, 200 * MS, sibling)
    blame = blame_of(tool.stop())
    assert ns(blame, comm="sibling") > 0.75 * used_ns, blame
    assert ns(blame, cause="throttled") > ns(blame, comm="sibling"), blame


def test_a_waiter_that_is_moved_blames_the_holders_of_both_cpus(stage):
    if len(CPUS) < 2:
        pytest.skip("there is one CPU")
    victim = stage.add("victim", nice=19)
    first, second = stage.add("first", nice=-20), stage.add("second", nice=-20, cpu=1)
    tool = start("runqlat", "--blame", "-j", "-p", victim.pid)
    resume(first, victim)
    goal_ns = cpu_ns(first.pid) + 300 * MS
    wait_until(lambda: cpu_ns(first.pid) > goal_ns)
    resume(second)
    os.sched_setaffinity(victim.pid, [CPUS[1]])
    halt(first)
    let_use(300 * MS, second)
    halt(victim)
    blame = blame_of(tool.stop())
    assert min(ns(blame, comm="first"), ns(blame, comm="second")) > 200 * MS, blame
    assert ns(blame, cause="other") < 0.05 * ns(blame), blame


def test_thousands_of_switches_do_not_hide_the_start_of_a_long_wait(stage):
    there, back = os.pipe(), os.pipe()
    for fd in there + back:
        defer(os.close, fd)
    victim, hog = stage.add("victim", nice=19), stage.add("hog", nice=-20)
    ping = stage.add("ping", "-", program="cat", nice=-20, stdin=back[0], stdout=there[1])
    pong = stage.add("pong", "-", program="cat", nice=-20, stdin=there[0], stdout=back[1])
    os.write(back[1], b".")
    tool = start("runqlat", "--blame", "-j", "-p", victim.pid)
    goal_ns = cpu_ns(hog.pid) + 350 * MS
    resume(hog, victim)
    wait_until(lambda: cpu_ns(hog.pid) > goal_ns)
    resume(ping, pong)
    halt(hog)
    let_use(175 * MS, ping, pong)
    halt(victim)
    blame = blame_of(tool.stop())
    # Each had about half, and one wait may have as few as eight samples.
    assert ns(blame, comm="hog") > 0.15 * ns(blame), blame
    assert ns(blame, comm="ping") + ns(blame, comm="pong") > 0.15 * ns(blame), blame
    assert ns(blame, cause="other") < 0.05 * ns(blame), blame


@slow
def test_a_holder_outside_the_pid_namespace_has_a_name_after_its_exit(stage):
    name = f"victim{os.getpid()}"
    victim, hog = stage.add(name), stage.add("hog")
    tool = start("runqlat", "--blame", "-j", "--comm", name,
                 prefix=(need("unshare"), "--pid", "--fork", "--mount-proc"))
    contend(victim, 300 * MS, hog)
    hog.stop(signal.SIGKILL, status=None)
    os.kill(child_of(tool.pid), signal.SIGINT)
    blame = blame_of(tool.wait())
    assert ns(blame, comm="hog", pid=0) > 0.9 * ns(blame), blame


@slow
@pytest.mark.parametrize("room", [0, 1])
@pytest.mark.every_interrupt
def test_short_lived_holders_are_named_while_there_is_room(stage, room, tmp_path):
    victim = stage.add("victim")
    forker = stage.add("forker", "-c", "read go; for i in $(seq 600); do (:); done")
    tool = start("runqlat", "--blame", "-o", tmp_path / "out.txt", "-o", tmp_path / "out.jsonl",
                 "-p", victim.pid, *(("--hash-storage-size", room) if room else ()))
    resume(victim, forker)
    forker.wait(status=None)
    halt(victim)
    result = tool.stop()
    blame = blame_of(run("histmerge", "-j", tmp_path / "out.jsonl"))
    if room:
        assert ns(blame, cause="other") > 0.05 * ns(blame)
        assert re.fullmatch(r"runqlat: .*\[other\].*--hash-storage-size from 1\n", result.stderr)
    else:
        assert ns(blame, cause="other") < 0.05 * ns(blame) and result.stderr == ""
        assert re.search(r"% +[\d.]+ m?s  forker \(\d\d\d processes\)",
                         (tmp_path / "out.txt").read_text())


@slow
@pytest.mark.parametrize("grouping", ["-L", "-P", "--pidnss", "--per-cgroup", "--per-service"])
def test_each_group_and_interval_has_its_own_blame(stage, grouping):
    one, other = stage.add("one"), stage.add("other")
    tool = start("runqlat", "--blame", "-j", grouping, "-p", f"{one.pid},{other.pid}", 0.05)
    contend(one, 200 * MS, other)
    result = tool.stop()
    blame, lines = blame_of(result), json_lines(result.stdout)
    assert len({line["start"] for line in lines if line["count"]}) > 1
    assert ns(blame, comm="one") + ns(blame, comm="other") > 0.9 * ns(blame), blame
    for line in lines:
        assert "comm" not in line or ns(line["blame"], comm=line["comm"]) == 0


@slow
def test_metrics_name_the_holders_service_and_histmerge_gives_the_same(stage, tmp_path):
    victim, hog = stage.add("victim"), stage.add("hog")
    home = stage.cgroup if IN_GUEST else Cgroup().path
    (home / "cgroup.procs").write_text(str(hog.pid))
    tool = start("runqlat", "--blame", "--per-service", "--label", "zone=b", "-p", victim.pid,
                 "-o", tmp_path / "a.prom", "-o", tmp_path / "a.jsonl", 0.1)
    contend(victim, 200 * MS, hog)
    tool.stop()
    blame = blame_of(run("histmerge", "-j", tmp_path / "a.jsonl"))
    [entry] = [entry for entry in blame if entry.get("pid") == hog.pid]
    assert entry["service"].endswith((home.name, stage.cgroup.name))
    [seconds] = re.findall(
        r'^tracewell_runqlat_blame_seconds_total{service="[^"]+",cause="held",'
        rf'holder="{re.escape(entry["service"])}",zone="b"}} (\S+)$',
        (tmp_path / "a.prom").read_text(), re.M)
    assert round(float(seconds) * 1e9) == ns(blame, service=entry["service"])


def functions_loaded(*args):
    """Those that the verifier left in the tool's programs."""
    tool = start("runqlat", "-j", "-p", spawn("cat").pid, *args)
    infos = descriptor_infos(tool.pid)
    code = "".join(sh(need("bpftool"), "prog", "dump", "xlated", "id", number).stdout
                   for number in set(re.findall(r"prog_id:\s*(\d+)", infos)))
    tool.stop()
    return set(re.findall(r"^\w+ (\w+)\(.*\):$", code, re.M))


@pytest.mark.host_only
def test_blame_and_services_leave_no_code_when_off():
    assert functions_loaded() - {"on_move"} == {
        "on_switch", "on_wakeup", "on_new_thread", "thread_slot_on_free", "meet_threads",
        "book_wait"}
    assert {"history_append", "blame_split"} <= functions_loaded("--blame")
