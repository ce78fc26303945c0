"""User probes go into the target's processes, from their start if possible, and into no other."""
import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from harness import json_lines, need, run, sh, spawn, start, wait_until, workload_path
from harness.cgroups import Cgroup
from harness.probed import Probed, needs_kprobes, probe_counts

smoke, slow = pytest.mark.smoke, pytest.mark.slow
X86 = os.uname().machine == "x86_64"
KERNEL = tuple(map(int, os.uname().release.split(".")[:2]))
LATE = "1 processes were probed late"


def calls_in_tree(depth):
    return 10 * (2 ** (depth + 1) - 1)


class Followed:
    def __init__(self, *argv):
        self.process = spawn(*argv)
        self.pid = self.process.pid
        self.process.readline()

    def do(self, command, number=0):
        """Returns whether the probed function then has a breakpoint."""
        self.process.send(f"{command} {number}")
        pid, has_breakpoint = self.process.readline().split()
        self.pid = int(pid)
        return has_breakpoint == "1"

    def is_probed(self):
        return self.do("look")


class Target:
    """A cgroup or a name, which processes can join and leave."""

    def __init__(self, kind):
        self.name = f"chosen{os.getpid()}"
        self.inside, self.outside = (Cgroup(), Cgroup()) if kind == "cgroup" else (None, None)
        self.args = ["--cgroup", self.inside.path] if self.inside else ["--comm", self.name]

    def add(self, process):
        self.inside.add(process.pid) if self.inside else process.do(f"={self.name}")
        return process

    def remove(self, process):
        self.outside.add(process.pid) if self.outside else process.do("=stranger")


@pytest.fixture
def program(tmp_path):
    return shutil.copy(workload_path("followed"), tmp_path)


def descriptors(tool):
    return len(os.listdir(f"/proc/{tool.pid}/fd"))


def identity(path):
    try:
        status = os.stat(path)
    except FileNotFoundError:  # a descriptor that has just been closed
        return None
    return status.st_dev, status.st_ino


def defined_uprobes():
    return sh(need("unshare"), "-m", "sh", "-ec", "mount -t tracefs none /mnt; "
              "cat /mnt/uprobe_events").stdout


@smoke
def test_a_commands_children_count_exactly_and_a_bystander_is_untouched(program):
    bystander = Followed(program)
    tool = start("funccount", "-j", f"{program}:marked", "--",
                 "sh", "-c", f"read go; {program} tree 1; {program} call 7")
    assert not bystander.do("call", 5)
    tool.send()
    result = tool.wait()
    assert (probe_counts(result.stdout), result.stderr) == ({"marked": calls_in_tree(1) + 7}, "")


@smoke
def test_a_tree_of_processes_is_exact_or_says_so_though_the_tool_does_not_run(program):
    tool = start("funccount", "-j", ":marked", "--", program)
    wait_until(tool.errors)  # the command's own output
    tool.signal(signal.SIGSTOP)
    tool.send("tree 3 thread 2")
    wait_until(lambda: tool.errors().count("\n") == 3)
    tool.signal(signal.SIGCONT)
    result = tool.wait()
    count, expected = probe_counts(result.stdout)["marked"], calls_in_tree(3) + calls_in_tree(2)
    if KERNEL >= (6, 12):
        assert count == expected and "funccount" not in result.stderr
    else:  # an inherited probe can be lost there, if its process is slow to be noticed
        assert count == expected or (count < expected and "probed late" in result.stderr)


@slow
def test_a_commands_children_are_timed(program):
    result = run("funclatency", "-j", ":marked", "--", program, "tree", 1)
    assert (json_lines(result.stdout)[-1]["count"], result.stderr) == (calls_in_tree(1), "")


@pytest.mark.parametrize("kind", [pytest.param("cgroup", marks=smoke), "comm"])
def test_probes_follow_arrivals_forks_and_departures(program, kind):
    target = Target(kind)
    member, visitor, bystander = target.add(Followed(program)), Followed(program), Followed(program)
    tool = start("funccount", "-j", *target.args, f"{program}:marked")
    at_start = descriptors(tool)
    assert member.do("call", 100) and not visitor.do("call", 1)

    wait_until(target.add(visitor).is_probed)
    visitor.do("call", 1000)
    assert visitor.do("fork") and visitor.do("call", 10000)
    target.remove(visitor)
    wait_until(lambda: not visitor.is_probed())
    visitor.do("call", 1)
    visitor.process.wait()
    wait_until(lambda: descriptors(tool) <= at_start)

    assert member.do("call", 100) and not bystander.do("call", 1)
    result = tool.stop()
    assert probe_counts(result.stdout) == {"marked": 11200}
    assert LATE in result.stderr and result.stderr.count("\n") == 1
    assert not member.is_probed()


@slow
def test_children_that_become_other_programs_leave_nothing_open(program):
    target = Target("comm")
    member = target.add(Followed(program))
    tool = start("funccount", "-j", *target.args, f"{program}:marked")
    at_start = descriptors(tool)
    for _ in range(3):
        member.do("tree", 1)  # one of its two children execs, and so has another name
        wait_until(lambda: descriptors(tool) <= at_start, timeout_s=10)
    assert member.do("call", 1000)
    assert probe_counts(tool.stop().stdout)["marked"] > 1000


@slow
def test_a_process_whose_main_thread_exits_stays_probed(program):
    target = Target("cgroup")
    before, after = target.add(Followed(program)), target.add(Followed(program))
    before.do("behead")
    tool = start("funccount", "-j", *target.args, f"{program}:marked")
    after.do("behead")
    by_pid = start("funccount", "-j", "-p", before.pid, ":marked")
    before.do("call", 100)
    assert probe_counts(by_pid.stop().stdout) == {"marked": 100}
    after.do("call", 1000)
    result = tool.stop()
    assert (probe_counts(result.stdout), result.stderr) == ({"marked": 1100}, "")


def test_the_child_of_a_process_is_rid_of_its_breakpoints(program):
    process = Followed(program)
    tool = start("funccount", "-j", "-p", process.pid, ":marked")
    assert process.do("call", 100)
    process.do("fork")
    wait_until(lambda: not process.do("call", 1), timeout_s=10)
    assert probe_counts(tool.stop().stdout) == {"marked": 100}


@slow
def test_each_container_is_probed_in_its_own_file(program, tmp_path):
    def container():
        return Followed(need("unshare"), "-m", "sh", "-ec", f"mount -t tmpfs app {tmp_path}; "
                        f"cp {workload_path('followed')} {program}; exec {program}")

    target = Target("cgroup")
    on_host, first, second = target.add(Followed(program)), target.add(container()), container()
    tool = start("funccount", "-j", *target.args, f"{program}:marked")
    wait_until(target.add(second).is_probed)
    on_host.do("call", 1)
    first.do("tree", 1)
    second.do("call", 100)

    def holds_second_file():
        return second_file in {identity(fd) for fd in Path(f"/proc/{tool.pid}/fd").iterdir()}

    second_file = identity(f"/proc/{second.pid}/exe")
    assert holds_second_file()
    second.process.wait()
    wait_until(lambda: not holds_second_file(), timeout_s=20)
    third = container()
    wait_until(target.add(third).is_probed)
    third.do("call", 1000)
    result = tool.stop()
    assert probe_counts(result.stdout) == {"marked": 1101 + calls_in_tree(1)}
    assert "2 processes were probed late" in result.stderr


@slow
def test_a_killed_tool_leaves_no_breakpoint_and_no_definition(program):
    target = Target("comm")
    member = target.add(Followed(program))
    before = set(defined_uprobes().splitlines())
    tool = start("funccount", *target.args, f"{program}:marked")
    own = set(defined_uprobes().splitlines()) - before
    assert own and member.do("fork")
    tool.stop(signal.SIGKILL, status=-signal.SIGKILL)
    wait_until(lambda: not own & set(defined_uprobes().splitlines()))
    assert not member.is_probed()


@pytest.mark.parametrize("pattern, label", [
    pytest.param("c:strlen", "strlen", marks=smoke),
    pytest.param("c:memcpy", "memcpy|memmove" if X86 else "memcpy", marks=slow),
    pytest.param("c:memset", "memset", marks=slow),
    pytest.param("pthread:pthread_spin_trylock", "pthread_spin_trylock", marks=slow)])
def test_libc_functions_by_their_everyday_names(program, pattern, label):
    process, target = Followed(program), Target("comm")
    target.add(process)
    for how in (["-p", process.pid], target.args):
        tool = start("funccount", "-j", *how, pattern)
        process.do("libc", 1000)
        result = tool.stop()
        counts = probe_counts(result.stdout)
        assert (list(counts), result.stderr) == ([label], "")
        assert 1000 <= counts[label] <= 1020  # stdio uses them too


@slow
def test_an_indirect_function_that_may_pick_a_version_outside_its_file_is_refused():
    library = workload_path("libindirect.so")
    assert "always_own" in run("funccount", "--list", f"{library}:always_own").stdout
    assert "outside its file" in run("funccount", "--list", f"{library}:maybe_outside",
                                     status=1).stderr


def test_a_function_that_begins_with_a_vector_instruction_keeps_its_result(program):
    if not X86 or " avx " not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has no AVX")
    result = run("funccount", "-j", ":all_ones", "--", program, "vectors", 100)
    assert probe_counts(result.stdout) == {"all_ones": 100}


@pytest.mark.skipif(not X86, reason="these are x86's instructions")
def test_what_the_kernel_would_refuse_is_left_out_without_splitting_the_rest(program):
    def attached(pattern):
        tool = start("funccount", "-j", pattern, "--", program)
        files = []
        for entry in Path(f"/proc/{tool.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                files.append(os.readlink(entry))
        tool.send("call 100")
        return files.count("anon_inode:[perf_event]"), tool.wait()

    events, result = attached(":(main|marked*|all_ones)")
    assert probe_counts(result.stdout) == {"main": 1, "marked": 100}
    assert "2 of 5 probes are left out" in result.stderr
    assert events == attached(":(main|marked|all_ones)")[0]


@slow
@pytest.mark.host_only
def test_without_tracefs_children_are_probed_late(program):
    if Path("/sys/kernel/tracing/uprobe_events").exists() or KERNEL < (6, 10):
        pytest.skip("needs multi-uprobe links, and a host with no tracefs mounted")
    tool = start("funccount", "-j", ":marked", "--", program,
                 prefix=(need("setpriv"), "--bounding-set=-sys_admin", "--inh-caps=-sys_admin"))
    tool.send("call 100")
    tool.send("fork 0")
    result = tool.wait()
    assert probe_counts(result.stdout) == {"marked": 100}
    assert LATE in result.stderr


@needs_kprobes
@smoke
@pytest.mark.guest_only
def test_many_kernel_functions_share_a_few_links_though_some_are_refused():
    shop = Probed()
    single = shop.watch("funccount", "-j", "read_zero")
    base = descriptors(single)
    single.stop()
    pattern = "(io_check|io_se|vfs_[rw]|read_zero)*"
    functions = len(run("funccount", "--list", pattern).stdout.splitlines())
    tool = shop.watch("funccount", "-j", pattern)
    assert descriptors(tool) - base < functions * 2 / 3
    shop.do("items", 200)
    result = tool.stop()
    assert probe_counts(result.stdout)["read_zero"] == 200
