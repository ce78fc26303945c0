"""What taskwait costs at 10,000 goroutines."""
import time

from harness import json_lines, start
from harness.stacks import ready, window_ns

from .measure import REPEATS, in_turn, process_cpu_ns, row

GOROUTINES = 10000
SECONDS = 2


def cost(scene, function):
    """The tool's use of a CPU, and the error in the goroutines' total time. Both are in %."""
    target = ready("goroutines", scene, GOROUTINES)
    tracer = start("taskwait", "-j", "-p", target.pid)
    time.sleep(0.5)  # the first sample names every stack
    before, began = process_cpu_ns(tracer.pid), time.monotonic_ns()
    time.sleep(SECONDS)
    share = (process_cpu_ns(tracer.pid) - before) / (time.monotonic_ns() - began)
    records = json_lines(tracer.stop().stdout)
    waited_ns = sum(record["value"] for record in records
                    if any(frame["name"] == function for frame in record["stack"]))
    return 100 * share, abs(100 * waited_ns / (GOROUTINES * window_ns(records[0])) - 100)


def tasks():
    results = in_turn({"that are idle": lambda: cost("idle", "main.receives"),
                       "that wake 10 times a second": lambda: cost("busy", "main.wakesOften")},
                      min(REPEATS, 3))
    for name, runs in results.items():
        shares, errors = zip(*runs)
        title = f"`taskwait` on {GOROUTINES:,} goroutines {name}"
        row(f"{title}, use of a CPU", shares, "%", limit=5)
        row(f"{title}, error in their time", errors, "%", limit=5)
