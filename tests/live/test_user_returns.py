"""Timing user functions changes nothing that a program computes, however its functions end."""
import os
import platform
import shutil
from pathlib import Path

import pytest

from harness import (BUILD, Cgroup, fails, json_lines, need, run, spawn, start, wait_until,
                     workload_path)
from harness.probed import probe_counts

MS = 1_000_000
CALLS = 20
VPCMPEQD = bytes.fromhex("c5f976c0")


class Twice:
    """A program that is run untraced, and again under tools. Both runs must print the same."""

    def __init__(self, *argv):
        self.untraced, self.traced = spawn(*argv), spawn(*argv)
        assert self.traced.readline() == self.untraced.readline()

    def watch(self, tool, *args):
        return start(tool, "-j", "-p", self.traced.pid, *args)

    def work(self):
        self.untraced.send()
        self.traced.send()
        assert self.traced.readline() == self.untraced.readline()

    def time(self, *args):
        """Returns the histograms by function, the calls lost, and the tool's stderr."""
        tool = self.watch("funclatency", "-F", *args)
        self.work()
        result = tool.stop()
        lines = json_lines(result.stdout)
        assert self.traced.wait().stdout == self.untraced.wait().stdout
        return ({line["function"]: line for line in lines if line["count"]},
                sum(line["lost"] for line in lines), result.stderr)


def code_of(pid):
    line = next(line for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
                if " r-xp " in line)
    first, end = (int(word, 16) for word in line.split()[0].split("-"))
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return os.pread(memory.fileno(), end - first, first)


def counts(histograms):
    return {name: line["count"] for name, line in histograms.items()}


@pytest.mark.smoke
def test_every_kind_of_ending_and_fibers():
    timed, lost, stderr = Twice(workload_path("endings")).time(":ends_*")
    assert counts(timed) == {f"ends_{how}": CALLS for how in (
        "in_cold_part", "in_tail_call", "in_library", "through_pointer", "in_switch", "at_once",
        "after_loop", "past_data", "on_other_thread")}
    assert (lost, stderr) == (0, "")
    for how in "in_tail_call", "in_library", "through_pointer":
        assert timed[f"ends_{how}"]["sum_ns"] >= CALLS * 2 * MS


def test_results_are_read_at_each_kind_of_ending():
    program = Twice(workload_path("endings"))
    tool = program.watch("probesnoop", ":ends_(in_tail_call|through_pointer)", "arg1", "retval:s32")
    program.work()
    events = [(line["probe"], line["args"]["arg1"], line["args"]["retval"])
              for line in json_lines(tool.stop().stdout)]
    assert events == [event for i in range(CALLS) for event in (
        ("ends_in_tail_call", i, 2 * i + 3), ("ends_through_pointer", i, i + 3))]


@pytest.mark.smoke
def test_a_loop_at_the_entry_is_one_call():
    program = Twice(workload_path("endings"))
    counter = program.watch("funccount", ":ends_after_loop")
    lister = program.watch("probesnoop", ":ends_after_loop", "arg1:s32")
    program.work()
    assert probe_counts(counter.stop().stdout) == {"ends_after_loop": CALLS}
    assert [line["args"] for line in json_lines(lister.stop().stdout)] == [{"arg1": 100}] * CALLS


def test_a_caller_that_is_known_only_by_its_calls_is_probed_too():
    program = Twice(workload_path("endings"))
    tool = program.watch("funclatency", ":hidden_both_ways")
    program.work()
    program.work()
    lines = json_lines(tool.stop().stdout)
    count, lost = (sum(line[key] for line in lines) for key in ("count", "lost"))
    assert count >= CALLS and count + lost == 2 * CALLS
    assert sum(line["sum_ns"] for line in lines) >= count * 2 * MS


def test_a_process_that_comes_back_has_its_callers_probed_again():
    path, inside, outside = workload_path("endings"), Cgroup(), Cgroup()
    program = Twice(path)
    pid, untouched = program.traced.pid, code_of(program.traced.pid)
    inside.add(pid)
    tool = start("funclatency", "-j", "--cgroup", inside.path, f"{path}:hidden_both_ways")
    at_start = code_of(pid)
    wait_until(lambda: program.work() or code_of(pid) != at_start, timeout_s=10)
    with_caller = code_of(pid)
    outside.add(pid)
    wait_until(lambda: code_of(pid) == untouched, timeout_s=10)
    inside.add(pid)
    wait_until(lambda: program.work() or code_of(pid) == with_caller, timeout_s=10)
    tool.stop()


@pytest.mark.slow
@pytest.mark.long
def test_processes_that_end_give_back_the_room_for_their_callers():
    result = run("funclatency", "-j", ":found_by_calls", "--", workload_path("sequels"), "children")
    assert result.stderr.startswith("ready\n34\n")


@pytest.mark.smoke
@pytest.mark.parametrize("function", ["named_by_caller", "found_by_calls"])
def test_a_vector_instruction_after_a_call_keeps_its_result(function):
    if " avx " not in Path("/proc/cpuinfo").read_text() or platform.machine() != "x86_64":
        pytest.skip("this CPU has no AVX")
    program = Twice(workload_path("sequels"), "vector")
    tool = program.watch("funclatency", f":{function}")
    program.work()
    # Recent kernels run it rightly, so look for the breakpoint too.
    assert code_of(program.traced.pid).count(VPCMPEQD) == 2
    lines = json_lines(tool.stop().stdout)
    count, lost = (sum(line[key] for line in lines) for key in ("count", "lost"))
    assert count > 0 and count + lost == CALLS


@pytest.mark.smoke
def test_a_call_after_a_longjmp_is_not_taken_for_a_turn_of_a_loop():
    program = Twice(workload_path("sequels"), "longjmp")
    timed, lost, _ = program.time(":loop_then_call")
    assert (counts(timed), lost) == ({"loop_then_call": CALLS // 2}, CALLS // 2)
    assert timed["loop_then_call"]["sum_ns"] <= int(program.traced.wait().stderr)


@pytest.mark.host_only  # an emulated CPU can stand still for longer than that moment
def test_a_call_that_outlasts_the_trace_by_a_moment_is_not_lost():
    # One of them runs on while the tool has the other's CPU.
    programs = [spawn("taskset", "-c", cpu, workload_path("sequels"), "busy")
                for cpu in sorted(os.sched_getaffinity(0))[:2]]
    assert all(program.readline() == "ready" for program in programs)
    pids = ",".join(str(program.pid) for program in programs)
    result = run("funclatency", "-j", "-p", pids, "-d", 0.1, ":step")
    [line] = json_lines(result.stdout)
    assert line["count"] > 0 and (line["lost"], result.stderr) == (0, "")


def test_a_pattern_that_takes_in_start_leaves_argc_alone(tmp_path):
    path = shutil.copy(workload_path("endings"), tmp_path)
    result = run("funclatency", "-jF", f"{path}:(main|_start)", "--", path, "one", "two")
    lines = json_lines(result.stdout)
    assert result.stderr.startswith("ready 3\n")
    assert [(line["function"], line["count"]) for line in lines if line["count"]] == [("main", 1)]
    assert sum(line["lost"] for line in lines) == 1


@pytest.mark.smoke
def test_exceptions_pass_and_the_calls_that_they_end_are_reported():
    timed, lost, stderr = Twice(workload_path("throwing")).time(":parse*")
    assert (counts(timed), lost) == ({"parse": 90, "parse_or_default": 100}, 10)
    assert "lost 10 events" in stderr
    assert timed["parse_or_default"]["sum_ns"] >= timed["parse"]["sum_ns"] + 10 * MS


@pytest.mark.parametrize("args", [
    pytest.param([":main.handle"], marks=pytest.mark.smoke),
    [":main.begin", "--until", ":main.finish"]], ids=" ".join)
def test_goroutines_that_park_move_and_panic(args):
    program = Twice(workload_path("requests_go"))
    timed, lost, stderr = program.time(*args)
    [line] = timed.values()
    assert (line["count"], lost, stderr) == (60, 0, "")
    assert 19 * 50 * MS <= line["sum_ns"] <= int(program.traced.wait().stderr)


def test_go_recursion_by_level():
    timed, lost, _ = Twice(workload_path("requests_go")).time("-l", 3, ":main.grow")
    assert (counts(timed), lost) == ({"main.grow": 19 * 3}, 0)


@pytest.mark.parametrize("args, cause", [
    (["--oncpu"], "goroutine's time on a CPU"),
    (["--until", "t:sched:sched_process_exit"], "name a Go function for both")])
def test_what_cannot_be_known_of_a_goroutine_is_refused(args, cause):
    program = Twice(workload_path("requests_go"))
    assert cause in fails("funclatency", "-p", program.traced.pid, ":main.handle", *args)


def test_a_jvm_that_walks_its_own_stack(tmp_path):
    java = Path(need("java")).resolve()
    program = Twice(java, "-Xcomp", "-XX:TieredStopAtLevel=1", "-XX:CompileCommand=quiet",
                    "-XX:CompileCommand=compileonly,Collector::descend", "-XX:+UseSerialGC",
                    f"-XX:ErrorFile={tmp_path}/crash", "-cp", BUILD / "workloads/Collector",
                    "Collector")
    # The VM finds the compiled caller of this function by its return address.
    resolve = "SharedRuntime::resolve_static_call_C"
    timed, lost, _ = program.time(f"jvm:(JVM_Sleep|JVM_GC|{resolve})")
    assert (counts(timed), lost) == ({"JVM_Sleep": 10, "JVM_GC": 1, resolve: 2}, 0)
