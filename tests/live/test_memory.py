"""Short of memory or of descriptors, a tool gives way, and says what that cost."""
import os
import re
import resource
import tempfile
import time
from pathlib import Path

import pytest

from harness import (Cgroup, defer, fails, json_lines, need, parse_folded, run, sh, spawn,
                     start, tool_path, wait_until, weight, workload_path)
from harness.procfs import cpu_ns, descriptor_infos, stolen_ns, wait_until_asleep
from harness.stacks import ready, window_ns

MIB = 1 << 20
NO_ROOM = r"\S+: [\d.]+% of the total .*\[lost\]; {} could spare no memory for more stacks; .*\n"


def ask(service, command):
    service.send(command)
    service.readline()


class MockHost:
    """Under its prefix, /proc/meminfo says what the test wants."""

    def __init__(self, folder, available_mib):
        self._file = folder / "meminfo"
        self._file.touch()
        self.leave(available_mib)
        self.prefix = (need("unshare"), "-m", "sh", "-ec",
                       f'mount --bind {self._file} /proc/meminfo; exec "$@"', "sh")

    def leave(self, mib):
        with self._file.open("r+") as file:
            file.write(f"MemAvailable: {int(mib * 1024):12} kB\n")


class Container:
    """A cgroup whose limit is on its parent, and in which one kill takes all."""

    def __init__(self):
        self.pod = Cgroup()
        control = self.pod.path.parent / "cgroup.subtree_control"
        control.write_text("+memory")
        (self.pod.path / "memory.oom.group").write_text("1")
        self.prefix = ("sh", "-ec", f'echo $$ >{Cgroup(self.pod).path}/cgroup.procs; exec "$@"',
                       "sh")

    def leave(self, mib):
        used = int((self.pod.path / "memory.current").read_text())
        (self.pod.path / "memory.max").write_text(str(used + mib * MIB))

    def times_at_limit(self):
        return int(re.search(r"^max (\d+)", (self.pod.path / "memory.events").read_text(), re.M)[1])


def score(pid):
    return int(Path(f"/proc/{pid}/oom_score_adj").read_text())


@pytest.mark.parametrize("tool", ["offcputime", "runqlat"])
def test_the_tool_and_its_helpers_are_killed_first_but_not_its_command(tool):
    tracer = start(tool, "--", "cat", prefix=(need("choom"), "-n", 321, "--"))
    children = Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text().split()
    command, = wait_until(lambda: [pid for pid in children
                                   if Path(f"/proc/{pid}/comm").read_text() == "cat\n"])
    assert score(command) == 321
    assert {score(pid) for pid in (tracer.pid, *children) if pid != command} == {1000}


@pytest.mark.parametrize("tool, mib", [("profile", 12), ("runqlat", 6)])
def test_with_no_room_to_start_it_refuses(tool, mib, tmp_path):
    message = fails(tool, "--", "touch", tmp_path / "ran", prefix=MockHost(tmp_path, mib).prefix)
    assert re.search(rf"too little memory to start: .* the host has {mib} MiB free", message)
    assert not (tmp_path / "ran").exists()


def test_the_kernels_types_are_not_read_without_room(tmp_path):
    message = fails("probesnoop", "vfs_read", "--", "true", prefix=MockHost(tmp_path, 6).prefix)
    assert "out of memory" in message


def test_a_map_that_grows_gets_no_more_entries_than_fit(tmp_path):
    tracer = start("runqlat", "-L", "--", "cat", prefix=MockHost(tmp_path, 48).prefix)
    infos = descriptor_infos(tracer.pid)
    growing = re.findall(r"map_type:\t1\n.*\nvalue_size:\t(\d+)\nmax_entries:\t(\d+)\n"
                         r"map_flags:\t0x1\n", infos)
    if not growing:
        pytest.skip("this kernel allocates a histogram's rows at the start")
    assert sum(int(size) * int(entries) for size, entries in growing) < 12 * MIB


@pytest.mark.host_only
def test_a_histogram_that_memory_made_small_blames_memory(tmp_path):
    if tuple(map(int, os.uname().release.split(".")[:2])) < (6, 1):
        pytest.skip("this kernel allocates a histogram's rows at the start")
    tracer = start("runqlat", "-jL", "--", "taskset", "-c", min(os.sched_getaffinity(0)),
                   workload_path("followed"), "tree", 10, prefix=MockHost(tmp_path, 12).prefix)
    assert "for lack of room; the host could spare no more memory" in tracer.wait().stderr


@pytest.mark.host_only
def test_events_whose_stacks_do_not_fit_blame_memory(tmp_path):
    service, host = ready("sprawl"), MockHost(tmp_path, 96)
    tracer = start("probesnoop", "-U", "-o", "/dev/null", "-p", service.pid, "c:clock_nanosleep",
                   prefix=host.prefix)
    host.leave(10)
    ask(service, "wander 9000")  # more than it may have allowed itself before the room shrank
    assert "found no room; the host could spare no memory" in tracer.stop().stderr


@pytest.mark.host_only
def test_stacks_past_the_budget_stay_in_the_total(tmp_path):
    service, host = ready("sprawl"), MockHost(tmp_path, 64)
    before = cpu_ns(service.pid) + stolen_ns()
    tracer = start("offcputime", "-j", "--exact", "-p", service.pid, prefix=host.prefix)
    host.leave(12)
    ask(service, "wander 6000")
    result = tracer.stop()
    records = json_lines(result.stdout)
    assert re.fullmatch(NO_ROOM.format("the host"), result.stderr)
    assert 3000 < len(records) < 5000
    assert any(frame["name"] == "read" for record in records for frame in record["stack"])
    window, total = window_ns(records[0]), sum(record["value"] for record in records)
    assert 0.97 * window - (cpu_ns(service.pid) + stolen_ns() - before) <= total <= 1.005 * window


@pytest.mark.host_only
@pytest.mark.parametrize("names", [["a.svg"], ["a.svg", "b.svg", "c.txt"]], ids=["one", "several"])
def test_reports_in_a_tmpfs_stay_within_the_budget(names, tmp_path):
    service, host = ready("sprawl"), MockHost(tmp_path, 64)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        reports = [Path(folder, name) for name in names]
        # With no long wait among them, every stack is wide enough to be drawn.
        tracer = start("offcputime", "--exact", "-U", "-M", 1000, "-p", service.pid,
                       *(f"--output={report}" for report in reports), prefix=host.prefix)
        host.leave(24)
        ask(service, "wander 2000")
        assert re.fullmatch(NO_ROOM.format("the host"), tracer.stop().stderr)
        # Half of what is left beyond the margin.
        assert MIB < sum(report.stat().st_size for report in reports) < 10 * MIB


@pytest.mark.host_only
def test_when_others_take_the_room_the_trace_ends_with_its_report(tmp_path):
    service, host = ready("sprawl"), MockHost(tmp_path, 64)
    tracer = start("offcputime", "-f", "--exact", "-p", service.pid, 20, prefix=host.prefix)
    ask(service, "wander 1000")
    time.sleep(0.5)  # for the tool to read them
    host.leave(4)
    result = tracer.wait()
    assert re.fullmatch(r"\S+: the trace ends early, because the host is running out .*\n",
                        result.stderr)
    assert sum(stack.has("obey") for stack in parse_folded(result.stdout)) > 900


@pytest.mark.host_only
@pytest.mark.parametrize("functions, options", [(100000, ()), (1, ("--lines",))],
                         ids=["symbols", "dwarf"])
def test_names_that_do_not_fit_are_left_out(functions, options, tmp_path):
    (tmp_path / "big.c").write_text(f"""#include <unistd.h>
        asm(".macro f; .type f\\\\@, %function; f\\\\@: ret; .size f\\\\@, 1; .endm\\n"
            ".text; .rept {functions}; f; .endr");
        asm(".pushsection .debug_macinfo; .zero {8 * MIB}; .popsection");
        int main(void) {{ return write(1, "\\n", 1) + pause(); }}""")
    sh(need("cc"), "-g", "-gz", "-o", tmp_path / "big", tmp_path / "big.c")
    program, host = spawn(tmp_path / "big"), MockHost(tmp_path, 64)
    program.readline()
    args = ("-fU", "-p", program.pid, *options)
    name = "main (" if options else "main;"
    assert f";{name}" in start("offcputime", *args).stop().stdout

    tracer = start("offcputime", *args, prefix=host.prefix)
    host.leave(5)
    result = tracer.stop()
    assert re.fullmatch(r"\S+: some names, lines or callers are missing, because the host .*\n",
                        result.stderr)
    assert f";{name}" not in result.stdout and "pause" in result.stdout


@pytest.mark.host_only
def test_unwind_tables_that_do_not_fit_are_left_out(tmp_path):
    (tmp_path / "big.c").write_text("""#include <unistd.h>
        asm(".text; .rept 200000; .cfi_startproc; ret; .cfi_endproc; .endr");
        int main(void) { return write(1, "\\n", 1) + pause(); }""")
    sh(need("cc"), "-Wl,--no-eh-frame-hdr", "-o", tmp_path / "big", tmp_path / "big.c")
    program = spawn("sh", "-c", 'read _; exec "$0"', tmp_path / "big")
    host = MockHost(tmp_path, 64)
    tracer = start("offcputime", "-fU", "-p", program.pid, prefix=host.prefix)
    host.leave(4.25)
    ask(program, "go")
    wait_until_asleep(program.pid)
    result = tracer.stop()
    assert "callers are missing, because the host" in result.stderr
    assert "pause" in result.stdout


@pytest.mark.host_only
def test_a_low_soft_limit_on_the_stack_is_left_to_the_command():
    result = run("offcputime", "-f", "--", "sh", "-c", "ulimit -s >&2; sleep 0.1",
                 prefix=(need("prlimit"), "--stack=65536:"))
    assert result.stderr == "64\n" and "nanosleep" in result.stdout


@pytest.mark.host_only
def test_with_a_low_hard_limit_on_the_stack_it_refuses():
    prefix = (need("prlimit"), "--stack=65536", need("setpriv"), "--bounding-set=-sys_resource")
    assert "raise ulimit -s" in fails("offcputime", "--", "true", prefix=prefix)


@pytest.mark.guest_only
@pytest.mark.parametrize("endings", ["html", *(pytest.param(endings, marks=pytest.mark.slow)
                                               for endings in ("jsonl", "svg", "svg+jsonl+html"))])
def test_a_service_survives_a_tool_in_its_container(endings, tmp_path):
    container = Container()
    service = ready("sprawl", prefix=container.prefix)
    ask(service, "hold 1")
    sh("cat", tool_path("offcputime"), binary=True)  # cached at another cgroup's expense
    container.leave(32)
    sh("mount", "-t", "tmpfs", "memory", tmp_path)
    defer(sh, "umount", "-l", tmp_path)
    reports = [tmp_path / f"out.{ending}" for ending in endings.split("+")]
    tracer = start("offcputime", "--exact", "-U", "-p", service.pid,
                   *(f"--output={report}" for report in reports), prefix=container.prefix)
    # A high score would make a shortage elsewhere kill the whole group.
    assert score(tracer.pid) == score(os.getpid())
    ask(service, "wander 1500")
    result = tracer.stop()
    assert re.fullmatch(NO_ROOM.format(f"cgroup {container.pod.path}"), result.stderr)
    for report in reports:
        assert "[lost]" in report.read_text() and "obey" in report.read_text()
    assert service.popen.poll() is None and container.times_at_limit() == 0


@pytest.mark.host_only
@pytest.mark.parametrize("free, has_names", [(1, False), (8, True)])
def test_a_low_limit_on_descriptors_gives_names_or_the_cause(free, has_names):
    tracer = start("profile", "-fU", "-F", 999, "--", "sh", "-c",
                   'echo >&2; read _; exec "$0" plain 100', workload_path("chain"))
    wait_until(tracer.errors)
    held = {int(fd) for fd in os.listdir(f"/proc/{tracer.pid}/fd")}
    limit = [fd for fd in range(1000) if fd not in held][free]
    resource.prlimit(tracer.pid, resource.RLIMIT_NOFILE, (limit, limit))
    result = tracer.wait()
    stacks = parse_folded(result.stdout)
    assert bool(weight(stacks, "main", "outer")) == has_names
    assert result.stderr.endswith(f"raise ulimit -n, which is {limit}\n") != has_names
