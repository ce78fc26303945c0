"""A continuous profile over many short processes must end as it began."""
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import (BUILD, IN_GUEST, ROOT, Cgroup, cleanup, parse_folded, spawn, start, weight,
                     workload_path)
from harness.procfs import children_of

from .measure import row

PROCESSES = int(os.environ.get("PROCESSES", 100000))
SECONDS = int(os.environ.get("LONG_RUN_SECONDS", 120))
COPY_EVERY = 10
# Each end is judged by this share of the reports. The very first ones only fill the tables.
END_SHARE, WARMING_REPORTS = 0.2, 3


def footprint(pid):
    """With its children, which open files for it."""
    family = [Path(f"/proc/{member}") for member in (pid, *children_of(pid))]
    heap_kb = sum(int(re.search(r"RssAnon:\s*(\d+)", (member / "status").read_text())[1])
                  for member in family)
    return (heap_kb * 1024 / 1e6,
            sum(len(os.listdir(member / "fd")) for member in family))


def whole_percent(path):
    stacks = parse_folded(path.read_text())
    return 100 - 100 * (weight(stacks, "[truncated]") + weight(stacks, "[lost]")) / weight(stacks)


def churn(interval_s, target=(), prefix=()):
    folder = Path(tempfile.mkdtemp())
    cleanup.defer(subprocess.run, ["rm", "-r", folder])
    tracer = start("profile", "--per-service", "-i", interval_s, *target, "--keep", 3,
                   "-o", folder / "{time}.folded", "-o", folder / "{time}.pb.gz")
    load = spawn(*prefix, workload_path("churn"), PROCESSES, SECONDS, COPY_EVERY, folder)
    reports = {}
    while load.popen.poll() is None:
        for path in sorted(set(folder.glob("*.folded")) - set(reports)):
            reports[path] = (*footprint(tracer.pid), whole_percent(path))
        time.sleep(interval_s / 4)
    count = int(load.wait().stdout)
    sys.stderr.write(tracer.stop().stderr)
    figures = list(reports.values())
    assert len(figures) >= WARMING_REPORTS + 2, "too few reports; raise LONG_RUN_SECONDS"
    size = max(1, int(len(figures) * END_SHARE))
    first, last = (list(zip(*end)) for end in (figures[WARMING_REPORTS:][:size], figures[-size:]))
    title = f"profile -i {interval_s}, {count} processes, {len(figures)} reports: the last ones'"
    row(f"{title} heap", last[0], "MB", "first", first[0], ratio=1.2)
    row(f"{title} descriptors", last[1], "open", "first", first[1], ratio=1.2)
    row(f"{title} whole stacks", last[2], "%", "first", first[2])
    row(f"{title} loss of whole stacks", [statistics.mean(first[2]) - statistics.mean(last[2])],
        "points", limit=1)
    row("The same run's very first report: whole stacks", figures[0][2:], "%")


def long_run():
    """Of the whole system, and so in a guest."""
    if IN_GUEST:
        return churn(5, ("-F", 199))  # fast enough to meet most of the processes
    subprocess.run([ROOT / "tests/vm/vmrun", "-t", str(SECONDS + 300), "6.1", "--", "env",
                    f"TRACEWELL_BIN={BUILD}/static", f"PYTHONPATH={ROOT}/tests",
                    f"PROCESSES={PROCESSES}", f"LONG_RUN_SECONDS={SECONDS}", sys.executable, "-Bc",
                    "from bench.long_run import *\nwith cleanup.scope(): long_run()"], check=True)


def long_run_in_cgroup():
    """The host gets through far more processes."""
    group = Cgroup()
    churn(1, ("--cgroup", group.path, "-F", 499),
          ("sh", "-c", f'echo $$ >{group.path}/cgroup.procs; exec "$@"', "sh"))
