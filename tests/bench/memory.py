"""What the tools take in memory. Each page counts once, for the peers too."""
import json
import os
import re
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from harness import BUILD, ROOT, cleanup, sh, spawn, start, tool_path
from harness.conversations import Listener
from harness.disks import loop_disk
from harness.procfs import child_of, children_of
from harness.stacks import ready

from .measure import REPEATS, Usage, bpf_objects, in_turn, map_bytes, peer, row
from .redis import MB, serve

# The most that an emulated x86 machine can have.
POSSIBLE_CPUS = 255
PERCPU_ARRAY = "6"


def _sum_kb(fields, text):
    return 1024 * sum(map(int, re.findall(rf"^(?:{fields}):\s+(\d+) kB", text, re.M)))


def mapped_map_bytes(pid):
    """A ring is mapped twice in a row. Both count as resident, beside the map's own size."""
    mappings = re.split(r"^(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text(), flags=re.M)
    return sum(_sum_kb("Rss", mapping) for mapping in mappings if "anon_inode:bpf-map" in mapping)


class Watch:
    """Resident memory, plus BPF maps, plus the pages that children have to themselves.

    Looking often finds a peak that lies before the maps are mapped, and which they would hide.
    """

    def __init__(self, pid):
        self.pid = pid
        self.mapped = self.beside = self.early_peak = self.now = 0

    def look(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        self.mapped = max(self.mapped, mapped_map_bytes(self.pid))
        children = sum(_sum_kb("Private_Clean|Private_Dirty",
                               Path(f"/proc/{child}/smaps_rollup").read_text())
                       for child in children_of(self.pid))
        self.beside = max(self.beside, map_bytes(self.pid) + children)
        self.early_peak = max(self.early_peak, _sum_kb("VmHWM", status) - self.mapped)
        self.now = _sum_kb("VmRSS", status) - self.mapped + self.beside

    def peak(self, usage=None):
        """Up to the last look; or with its usage, once the process has ended."""
        assert self.beside
        at_end = usage.peak_bytes() - self.mapped if usage else 0
        return max(self.early_peak, at_end) + self.beside


def look_at(pid):
    watch = Watch(pid)
    watch.look()
    return watch


def one_second_mb(*argv):
    """At its peak, and midway."""
    usage = Usage()
    process = spawn(*usage.prefix, *argv)
    watch, midway = Watch(child_of(process.pid)), time.monotonic() + 0.7
    while time.monotonic() < midway:
        with suppress(ProcessLookupError, FileNotFoundError):  # a child that has just ended
            watch.look()
    assert process.wait().stdout
    return watch.peak(usage) / MB, watch.now / MB


def beyond_one_second_ms(*argv):
    began = time.monotonic()
    assert spawn(*argv).wait().stdout
    return (time.monotonic() - began - 1) * 1000


def footprint():
    """Start-up, finish and memory of a one-second run."""
    pid, load = serve()
    spawn(*load, "-n", 20_000_000)
    stack_args = ("-p", pid, 1)
    runs = {"runqlat": ("-p", pid, 1, 1), "biolatency": ("-d", loop_disk().name, 1, 1),
            "offcputime": stack_args, "profile": stack_args}
    rivals = {tool: "offcputime" if tool == "profile" else tool for tool in runs}
    commands = {tool: (tool_path(tool), *runs[tool]) for tool in runs}
    commands |= {f"peer {tool}": (peer("libbpf-tools", tool), *runs[tool])
                 for tool in rivals.values()}
    cases = {name: lambda argv=argv: (beyond_one_second_ms(*argv), *one_second_mb(*argv))
             for name, argv in commands.items()}
    got = {name: list(zip(*results)) for name, results in in_turn(cases, min(REPEATS, 3)).items()}
    for index, (what, unit) in enumerate([("start-up plus finish", "ms"), ("peak memory", "MB"),
                                          ("memory once started", "MB")]):
        for tool, rival in rivals.items():
            takes_stacks = runs[tool] is stack_args
            if unit == "ms":
                target = {"ratio": 2 if takes_stacks else 1}
            elif takes_stacks:
                target = {"ratio": 1} if what == "peak memory" else {}
            else:
                target = {"limit": 6}
            row(f"`{tool}`, {what}", got[tool][index], unit, f"libbpf-tools' {rival}",
                got[f"peer {rival}"][index], **target)


def many_stacks_mb(count, ending):
    target, usage = ready("paths", count), Usage()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        report = Path(folder, f"report.{ending}")
        tracer = start("offcputime", "--exact", "-m", 0, "-p", target.pid, "-o", report,
                       prefix=usage.prefix)
        target.send()
        assert target.readline() == "done"
        watch = look_at(child_of(tracer.pid))
        os.kill(watch.pid, signal.SIGINT)
        assert tracer.wait().stderr == "" and report.stat().st_size  # a loss would be told
    return watch.peak(usage) / MB


def formats():
    """A report of many stacks, in each format."""
    count = 200_000
    for ending in "txt", "folded", "jsonl", "pb.gz", "svg", "html":
        with cleanup.scope():
            row(f"`offcputime`, peak memory with {count:,} stacks, as .{ending}",
                [many_stacks_mb(count, ending)], "MB", limit=80)


def charged_mb(possible, tool, *args):
    """What its cgroup pays once it has started, and the per-CPU arrays, for which none pays."""
    group = Path("/sys/fs/cgroup", f"bench-{tool}")
    group.mkdir()
    tracer = start(tool, *args, prefix=("sh", "-c", 'echo $$ >"$0"/cgroup.procs; exec "$@"', group))
    stat = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    arrays = {info["map_id"]: possible * int(info["max_entries"]) * int(info["value_size"])
              for info in bpf_objects(tracer.pid) if info.get("map_type") == PERCPU_ARRAY}
    tracer.stop()
    return (int(stat["anon"]) + int(stat["kernel"]) + sum(arrays.values())) / MB


def charge_each_kind(possible):
    """In a guest."""
    assert Path("/sys/devices/system/cpu/possible").read_text() == f"0-{possible - 1}\n"
    Path("/sys/fs/cgroup/cgroup.subtree_control").write_text("+memory")
    aim, port = ("-p", ready("paths", 1).pid), ("--port", Listener().port, "-p", os.getpid())
    runs = {"offcputime": aim, "profile": aim, "runqlat": aim, "opensnoop": aim, "reqlat": port,
            "whyslow": port, "memleak": aim}
    print(json.dumps({tool: charged_mb(possible, tool, *args) for tool, args in runs.items()}))


def charges_in_guest(online, possible):
    """Later kernels take no notice of the CPUs that QEMU has room for."""
    return json.loads(sh(
        ROOT / "tests/vm/vmrun", "-c", f"{online},maxcpus={possible}", "-m", "2G", "6.1", "--",
        "env", f"TRACEWELL_BIN={BUILD}/static", f"PYTHONPATH={ROOT}/tests", sys.executable, "-Bc",
        f"from bench.memory import *\nwith cleanup.scope(): charge_each_kind({possible})").stdout)


def cpus():
    """Each kind of tool on a small machine that has room for many CPUs, and on a larger one."""
    few, more = 2, 8
    small, roomy, larger = (charges_in_guest(*cpus) for cpus in [
        (few, few), (few, POSSIBLE_CPUS), (more, more)])
    for tool in small:
        row(f"`{tool}`, memory with {few} of {POSSIBLE_CPUS} possible CPUs", [roomy[tool]], "MB",
            f"{few} of {few}:", [small[tool]])
    for tool in small:
        row(f"`{tool}`, memory for each online CPU",
            [1000 * (larger[tool] - small[tool]) / (more - few)], "KB")
