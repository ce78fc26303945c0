"""funccount and funclatency beside bpftrace, on a function of a known workload."""
import os
import re
import signal
import time

from harness import json_lines, start, workload_path
from harness.procfs import child_of
from harness.stacks import ready

from .measure import Usage, in_turn, row, start_bpftrace
from .memory import look_at

CALLS = 50000
PROBE = f"{workload_path('probed')}:item_add"


def ours(pid, prefix):
    return (start("funccount", "-j", "-p", pid, PROBE, prefix=prefix),
            lambda text: json_lines(text)[0]["counts"][0]["count"])


def ours_timed(pid, prefix):
    return (start("funclatency", "-j", "-p", pid, PROBE, prefix=prefix),
            lambda text: json_lines(text)[0]["count"])


def bpftrace_timed(pid, prefix):
    return bpftrace(pid, prefix, f"uprobe:{PROBE} {{ @start[tid] = nsecs; }} uretprobe:{PROBE} "
                    "{ @ns = hist(nsecs - @start[tid]); @calls = count(); delete(@start[tid]); } ")


def bpftrace(pid, prefix, script=f"uprobe:{PROBE} {{ @calls = count(); }} "):
    return start_bpftrace(script, prefix), lambda text: int(re.search(r"@calls: (\d+)", text)[1])


def cost(begin):
    """Microseconds added to a call, milliseconds to start, and megabytes."""
    target = ready("probed")

    def calls_ns():
        target.send(f"items {CALLS}")
        return int(target.readline().split()[1])

    plain_ns, usage, began = calls_ns(), Usage(), time.monotonic()
    tracer, count = begin(target.pid, usage.prefix)
    start_ms = (time.monotonic() - began) * 1000
    traced_ns, tool = calls_ns(), child_of(tracer.pid)
    memory = look_at(tool)
    os.kill(tool, signal.SIGINT)
    assert count(tracer.wait(status=None).stdout) == CALLS
    return (traced_ns - plain_ns) / CALLS / 1000, start_ms, memory.peak(usage) / 1e6


def probes():
    got = in_turn({"ours": lambda: cost(ours), "peer": lambda: cost(bpftrace)})
    for (title, unit, target), mine, theirs in zip(
            [("added per call", "µs", 1), ("start-up", "ms", 0.25), ("memory", "MB", 0.25)],
            zip(*got["ours"]), zip(*got["peer"])):
        row(f"`funccount` on a uprobe, {title}", mine, unit, "bpftrace", theirs, target)
    got = in_turn({"ours": lambda: cost(ours_timed)[0], "peer": lambda: cost(bpftrace_timed)[0]})
    row("`funclatency` on a user function, added per call", got["ours"], "µs",
        "bpftrace's return probe", got["peer"])
