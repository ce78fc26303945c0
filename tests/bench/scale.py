"""Ten times the work must cost at most twelve times the time and memory, and lose nothing."""
import os
import signal

from harness import Cgroup, json_lines, parse_folded, spawn, start, workload_path
from harness.procfs import child_of
from harness.stacks import ready

from .measure import Usage, bpf_time_ns, map_bytes, row, start_empty


def cost(work, *args):
    """Gives the CPU seconds, the megabytes and the output of an offcputime run around work()."""
    usage = Usage()
    tracer = start("offcputime", *args, prefix=usage.prefix)
    tool = child_of(tracer.pid)
    work()
    maps, in_bpf_s = map_bytes(tool), bpf_time_ns(tool) / 1e9
    os.kill(tool, signal.SIGINT)
    result = tracer.wait()
    assert "[lost]" not in result.stdout and "lost" not in result.stderr
    return usage.cpu_s() + in_bpf_s, (usage.peak_bytes() + maps) / 1e6, result.stdout


def cue(target):
    def work():
        target.send()
        while target.readline() != "done":
            pass
    return work


def threads(count):
    target = ready("waiter", "crowd", count)
    *spent, output = cost(cue(target), "-j", "-p", target.pid)
    target.wait()
    assert len({line["tid"] for line in json_lines(output)}) >= count
    return spent


def stacks(count):
    target = ready("paths", count)
    *spent, output = cost(cue(target), "-f", "--exact", "-m", 0, "-p", target.pid)
    paths = {tuple(frame for frame in stack.frames if frame in ("zero", "one"))
             for stack in parse_folded(output) if stack.has("block")}
    assert len(paths) == count
    return spent


def processes(count):
    group = Cgroup()
    script = f'echo; read cue; for i in $(seq {count}); do "$0" plain 5 & done; wait; echo done'
    target = spawn("sh", "-c", script, workload_path("chain"))
    group.add(target.pid)
    *spent, output = cost(cue(target), "-j", "--cgroup", group.path)
    assert len({line["pid"] for line in json_lines(output) if line["comm"] == "chain"}) == count
    return spent


def growth():
    """offcputime at two sizes."""
    start_empty("--statistics")
    for case, small in (threads, 2000), (stacks, 20000), (processes, 50):
        few, many = case(small), case(10 * small)
        for index, (what, unit) in enumerate([("CPU", "s"), ("memory", "MB")]):
            row(f"`offcputime`, {what} for {10 * small:,} {case.__name__}", [many[index]], unit,
                f"for {small:,}:", [few[index]], 12)
