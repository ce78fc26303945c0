"""Starting tracers, ours and the peers', and reading what they cost."""
import functools
import math
import os
import statistics
import tempfile
import time
from pathlib import Path

from harness import BUILD, Cgroup, cleanup, sh, spawn, wait_until

REPEATS = int(os.environ.get("REPEATS", 7))
CPUS = sorted(os.sched_getaffinity(0))
PINNED = ("taskset", "-c", CPUS[-1])
# Most of the peers need tracefs.
WITH_TRACEFS = ("unshare", "-m", "sh", "-c",
                'mount -t tracefs none /sys/kernel/tracing 2>/dev/null; exec "$@"', "-")


@functools.cache
def peer(package, name):
    """By the package's file list, since the names are also ours."""
    return next(path for path in sh("dpkg", "-L", package).stdout.split()
                if path.endswith(f"bin/{name}"))


def bpf_objects(pid):
    """What the kernel says of each of a process's descriptors."""
    found = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            lines = path.read_text().splitlines()
        except OSError:  # closed meanwhile
            continue
        found.append({key: value.strip() for key, _, value in (x.partition(":") for x in lines)})
    return found


def start_peer(name, *args, prefix=()):
    """libbpf-tools do not say when they are ready, but they sleep once they are."""
    process = spawn(*prefix, peer("libbpf-tools", name), *args)
    wait_until(lambda: any("link_type" in info for info in bpf_objects(process.pid)) and
               "nanosleep" in Path(f"/proc/{process.pid}/wchan").read_text())
    return process


def start_bpftrace(script, prefix=(), period_ms=1):
    """Its first interval says that the probes are attached."""
    script += f' interval:ms:{period_ms} /!@said/ {{ @said = 1; printf("attached\\n"); }}'
    process = spawn(*prefix, peer("bpftrace", "bpftrace"), "-B", "none", "-e", script)
    while process.readline() != "attached":
        pass
    return process


def start_empty(*arguments):
    process = spawn(BUILD / "bench/empty_program", *arguments)
    process.readline()
    return process


def bpf_time_ns(pid):
    """Needs start_empty("--statistics")."""
    return sum(int(info.get("run_time_ns", 0)) for info in bpf_objects(pid))


def map_bytes(pid):
    maps = {info["map_id"]: int(info["memlock"]) for info in bpf_objects(pid) if "map_type" in info}
    return sum(maps.values())


def process_cpu_ns(pid):
    process_clock = ~pid << 3 | 2  # as clock_getcpuclockid() makes it
    return time.clock_gettime_ns(process_clock)


class Usage:
    """Put `prefix` before a command to learn its CPU time and peak memory, children included."""

    def __init__(self):
        self._file = tempfile.NamedTemporaryFile("r")
        self.prefix = ("/usr/bin/time", "-q", "-o", self._file.name, "-f", "%U %S %M")

    def cpu_s(self):
        return sum(map(float, Path(self._file.name).read_text().split()[:2]))

    def peak_bytes(self):
        return int(Path(self._file.name).read_text().split()[2]) * 1024


class CpuAccount:
    """Put `prefix` before commands to count their CPU time, with that of all their descendants."""

    def __init__(self):
        self._group = Cgroup()
        self.prefix = ("sh", "-c", 'echo $$ >"$0"/cgroup.procs && exec "$@"', self._group.path)

    def cpu_ns(self):
        return 1000 * int((self._group.path / "cpu.stat").read_text().split()[1])


def in_turn(cases, repeats=REPEATS):
    """Runs each case once per round, so that drift hits all alike. Gives each one's results."""
    results = {name: [] for name in cases}
    for _ in range(repeats):
        for name, case in cases.items():
            with cleanup.scope():
                results[name].append(case())
    return results


def _spread(values, unit):
    if len(values) == 1:
        return f"{values[0]:.3g} {unit}"
    return f"{statistics.median(values):.3g} {unit} ({min(values):.3g} to {max(values):.3g})"


def print_heading():
    print("| Measure | Tracewell | Beside | Ratio | Target |\n|---|---|---|---|---|", flush=True)


def _verdict(value, limit, unit):
    return "" if limit is None else f"{limit:g}{unit}: {'met' if value <= limit else '**missed**'}"


def _is_settled(values, limit):
    """Whether so many lie on one side that chance would do it one time in ten, at most."""
    fewer = min(sum(value <= limit for value in values), sum(value > limit for value in values))
    return sum(math.comb(len(values), count) for count in range(fewer + 1)) <= 2**len(values) / 10


def row(title, ours, unit, other_name="", other=None, ratio=None, limit=None, noisy=False):
    """A line of medians, with least and greatest. The target is a ratio, or a limit in the unit.

    A `noisy` row has no verdict unless its values agree on one.
    """
    median = statistics.median(ours)
    beside = f"{other_name} {_spread(other, unit)}" if other else ""
    base = statistics.median(other) if other else 0
    quotient = median / base if base > 0 and not noisy else None
    verdict = _verdict(quotient, ratio, "×") if ratio and quotient is not None else \
        _verdict(median, limit, f" {unit}")
    if noisy and limit is not None and not _is_settled(ours, limit):
        verdict = f"{limit:g} {unit}: within the noise"
    print(f"| {title} | {_spread(ours, unit)} | {beside} | "
          f"{'' if quotient is None else f'{quotient:.2f}×'} | {verdict} |", flush=True)
