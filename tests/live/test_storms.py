"""The tools stay bounded, and account for everything, while processes and threads come and go."""
import os
import re
import signal
import time
from collections import Counter, namedtuple
from pathlib import Path

import pytest

from harness import (IN_GUEST, TRACERS, json_lines, need, parse_folded, sh, start, weight,
                     workload)
from harness.procfs import kilobytes

FORK = "t:sched:sched_process_fork"
WAIT_TOOLS = ["offcputime", "wakeuptime", "offwaketime"]
ARGUMENTS = {
    **dict.fromkeys(WAIT_TOOLS, ["-f"]),
    **dict.fromkeys(["runqlat", "biolatency", "tcpretrans", "tstates", "exitsnoop", "reqlat"],
                    ["-j"]),
    **dict.fromkeys(["execsnoop", "opensnoop", "syscount", "biosnoop", "runqslower", "tcplife"],
                    ["-j"]),
    "usecheck": ["-j", "1h"],
    "whyslow": ["-j", "-F", 19],
    "funccount": ["-j", FORK],
    "probesnoop": ["-j", FORK, "child_pid"],
    "stackcount": ["-f", FORK],
    "taskwait": ["-f"],
    "funclatency": ["-j", "wake_up_new_task"],
    "memleak": ["-f"],
    "profile": ["-f", "-I", "-F", 19],
}

Storm = namedtuple("Storm", "results peak_mb descriptors seconds least most")


def kernel_counts():
    cpus = [line.split() for line in Path("/proc/schedstat").open() if line.startswith("cpu")]
    return Counter(forks=int(re.search(r"processes (\d+)", Path("/proc/stat").read_text())[1]),
                   waits=sum(int(fields[9]) for fields in cpus))


@pytest.fixture(scope="module")
def storm():
    """Every tool at once, system-wide. Each saw at least the storm, and at most the whole test."""
    stress_ng = need("stress-ng")
    first = kernel_counts()
    tracers = {tool: start(tool, *args) for tool, args in ARGUMENTS.items()}
    before, began = kernel_counts(), time.monotonic()
    # Not stress-ng's --pthread, which in 0.15 crashes at the end of some runs, traced or not.
    threads = workload("contend", "churn", 16, 0)
    # Only --verbose says which signal a stressor died of.
    sh(stress_ng, "--verbose", "--fork", 1, "--mmap", 1, "--mmap-bytes", "4M", "--switch", 1,
       "--timeout", 5, "--temp-path", "/var/tmp")
    threads.stop(signal.SIGKILL, status=-signal.SIGKILL)
    least, seconds = kernel_counts() - before, time.monotonic() - began
    peak_mb = {tool: kilobytes(each.pid, "VmHWM") / 1000 for tool, each in tracers.items()}
    descriptors = {tool: len(os.listdir(f"/proc/{each.pid}/fd")) for tool, each in tracers.items()}
    for tracer in reversed(tracers.values()):
        tracer.signal(signal.SIGINT)
    results = {tool: tracer.wait() for tool, tracer in tracers.items()}
    return Storm(results, peak_mb, descriptors, seconds, least, kernel_counts() - first)


def counted_and_lost(storm, tool):
    return sum(line["count"] + line["lost"] for line in json_lines(storm.results[tool].stdout))


@pytest.mark.guest_only
@pytest.mark.timeout(600)
@pytest.mark.slow
class TestUnderStorms:
    def test_memory_and_descriptors_are_bounded(self, storm):
        assert set(storm.results) == set(TRACERS)
        assert max(storm.peak_mb.values()) < 100, storm.peak_mb
        assert max(storm.descriptors.values()) < 200, storm.descriptors

    def test_lost_stacks_are_reported(self, storm):
        for tool in "profile", "stackcount", *WAIT_TOOLS:
            result = storm.results[tool]
            stacks = parse_folded(result.stdout)
            assert (weight(stacks, "[lost]") > 0) == ("[lost]" in result.stderr), tool
        samples = parse_folded(storm.results["profile"].stdout)
        assert any(stack.frames[0].startswith("stress-ng") for stack in samples)
        # An emulated CPU misses timer ticks, so this is only a floor.
        assert weight(samples) >= 0.25 * 19 * storm.seconds

    def test_every_fork_is_counted_or_reported_lost(self, storm):
        output = {tool: result.stdout for tool, result in storm.results.items()}
        totals = {
            "funccount": sum(row["count"] for row in json_lines(output["funccount"])[0]["counts"]),
            "probesnoop": sum(line.get("lost", 1) for line in json_lines(output["probesnoop"])),
            "stackcount": weight(parse_folded(output["stackcount"])),
            "funclatency": counted_and_lost(storm, "funclatency"),
        }
        for tool, total in totals.items():
            assert 0 < storm.least["forks"] <= total <= storm.most["forks"], tool

    def test_every_wait_for_a_cpu_is_counted_or_reported_lost(self, storm):
        assert 100 < storm.least["waits"] <= counted_and_lost(storm, "runqlat") \
            <= storm.most["waits"]

    def test_our_own_wait_for_the_storm_is_all_there(self, storm):
        name = Path("/proc/self/comm").read_text().strip()
        for tool in WAIT_TOOLS:
            stacks = parse_folded(storm.results[tool].stdout)
            ours = [stack for stack in stacks if stack.frames[-(tool == "wakeuptime")] == name]
            assert weight(ours) + weight(stacks, "[lost]") > 0.8e6 * storm.seconds, tool
        [line] = [line for line in json_lines(storm.results["tstates"].stdout)
                  if line["pid"] == os.getpid()]
        assert sum(line["states_ns"].values()) == pytest.approx(line["window_ns"], rel=0.01)

    def test_usecheck_sees_the_queue(self, storm):
        [cpu] = [line for line in json_lines(storm.results["usecheck"].stdout)
                 if line["resource"] == "cpu"]
        assert cpu["flags"]


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("command", [
    ("runqlat", "-L", 0.002),
    ("tstates", "-L", 0.002),
    pytest.param(("biolatency", "-D", 0.002), marks=pytest.mark.any_kernel),
    pytest.param(("funccount", "-i", 0.002, FORK), marks=pytest.mark.any_kernel),
    ("stackcount", "-i", 0.002, "-P", FORK),
    pytest.param(("funclatency", "-i", 0.002, "c:pthread_create"), marks=pytest.mark.any_kernel),
], ids=lambda command: command[0])
@pytest.mark.long
def test_memory_is_flat_over_1000_intervals_of_thread_churn(command):
    churn = workload("contend", "churn", 3 if IN_GUEST else 50, 0)
    tool = start(*command, "-j", "-p", churn.pid, stdout=-1)
    lines, resident_kb = Counter(), []
    with open(tool.popen.stdout.fileno(), "rb", closefd=False) as output:
        while len(lines) < 1100:
            line = output.readline()
            assert line, f"the output ended: {tool.errors()} {churn.errors()}"
            interval = re.search(rb'"start":"[^"]*"', line)[0]
            if interval not in lines:
                resident_kb.append(kilobytes(tool.pid, "RssAnon"))
            lines[interval] += 1
    assert tool.errors() == ""
    # An interval that we were slow to read is a long one, and takes up to 1 kB for each thread.
    assert resident_kb[-1] - resident_kb[100] < 256 + max(lines.values())
