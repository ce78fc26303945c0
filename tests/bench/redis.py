"""Costs on a real server: Debian's Redis under redis-benchmark, with no pipelining."""
import resource
import tempfile
import time
from pathlib import Path

from harness import parse_folded, run, sh, spawn, start, tool_path, weight
from harness.procfs import child_of
from harness.servers import start_redis
from harness.stacks import share, whole_share

from .measure import (CPUS, REPEATS, Usage, bpf_time_ns, in_turn, map_bytes, peer, row,
                      start_empty, start_peer)

MB = 1e6


def serve():
    server, port = start_redis()
    sh("taskset", "-apc", CPUS[-1], server.pid)
    return server.pid, ("taskset", "-c", CPUS[0], "redis-benchmark", "-h", "127.0.0.1", "-p", port,
                        "-t", "get", "--csv")


def throughput():
    """Requests per second lost to offcputime."""
    pid, load = serve()

    def rate():
        return float(sh(*load, "-n", 30000).stdout.splitlines()[1].split(",")[1].strip('"'))

    def lost_percent(begin, check):
        before = rate()
        tracer = begin()
        during = rate()
        assert check(tracer.stop().stdout)
        return 100 * (1 - 2 * during / (before + rate()))

    got = in_turn({
        "ours": lambda: lost_percent(lambda: start("offcputime", "-f", "-p", pid),
                                     lambda text: whole_share(parse_folded(text)) >= 0.99),
        "peer": lambda: lost_percent(lambda: start_peer("offcputime", "-p", pid),
                                     lambda text: "redis-server" in text)})
    row("`offcputime -p`, Redis requests per second lost", got["ours"], "%", "libbpf-tools",
        got["peer"], limit=5)


def profiling():
    """CPU time from start to stacks as text. Time in the sampling interrupt is the target's."""
    pid, load = serve()
    spawn(*load, "-n", 20_000_000)
    perf, seconds = peer("linux-perf", "perf"), 10

    def with_profile():
        usage = Usage()
        stacks = parse_folded(run("profile", "-f", "-F", 999, "-p", pid, seconds,
                                  prefix=usage.prefix).stdout)
        assert weight(stacks) > 2000 and share(stacks, "main", "aeMain") >= 0.99
        return usage.cpu_s()

    def with_perf():
        record, script = Usage(), Usage()
        with tempfile.TemporaryDirectory() as folder:
            sh(*record.prefix, perf, "record", "-N", "-o", f"{folder}/data", "-F", 999,
               "--call-graph", "dwarf", "-p", pid, "--", "sleep", seconds)
            text = sh(*script.prefix, perf, "script", "--no-inline", "-i", f"{folder}/data").stdout
        assert text.count("aeMain") > 2000
        return record.cpu_s() + script.cpu_s()

    def in_bpf():
        start_empty("--statistics")
        tracer = start("profile", "-f", "-F", 999, "-p", pid)
        time.sleep(seconds / 5)
        return 5 * bpf_time_ns(tracer.pid) / 1e9

    got = in_turn({"ours": with_profile, "perf": with_perf, "bpf": in_bpf}, min(REPEATS, 2))
    row("`profile -F 999`, CPU for 10 s of Redis, BPF included",
        [sum(pair) for pair in zip(got["ours"], got["bpf"])], "s", "perf record and script",
        got["perf"], 0.2)


def one_second(*argv):
    """Time beyond the second in ms; resident memory plus BPF maps in MB, at its peak and midway."""
    usage, began = Usage(), time.monotonic()
    process = spawn(*usage.prefix, *argv)
    time.sleep(0.7)
    tool = child_of(process.pid)
    maps = map_bytes(tool)
    resident = int(Path(f"/proc/{tool}/statm").read_text().split()[1]) * resource.getpagesize()
    assert process.wait().stdout and maps
    return (time.monotonic() - began - 1) * 1000, (usage.peak_bytes() + maps) / MB, \
        (resident + maps) / MB


def footprint():
    """Start-up, finish and memory of a one-second run."""
    pid, load = serve()
    spawn(*load, "-n", 20_000_000)
    stack_args = ("-p", pid, 1)
    runs = {"runqlat": ("-p", pid, 1, 1), "biolatency": (1, 1), "offcputime": stack_args,
            "profile": stack_args}
    rivals = {tool: "offcputime" if tool == "profile" else tool for tool in runs}
    cases = {tool: lambda tool=tool: one_second(tool_path(tool), *runs[tool]) for tool in runs}
    cases |= {f"peer {tool}": lambda tool=tool: one_second(peer("libbpf-tools", tool), *runs[tool])
              for tool in rivals.values()}
    got = {name: list(zip(*results)) for name, results in in_turn(cases, min(REPEATS, 3)).items()}
    for tool, rival in rivals.items():
        row(f"`{tool}`, start-up plus finish", got[tool][0], "ms", f"libbpf-tools' {rival}",
            got[f"peer {rival}"][0], 2 if runs[tool] is stack_args else 1)
    for tool, rival in rivals.items():
        row(f"`{tool}`, peak memory", got[tool][1], "MB", f"libbpf-tools' {rival}",
            got[f"peer {rival}"][1], limit=32 if runs[tool] is stack_args else 6)
        if runs[tool] is not stack_args:
            row(f"`{tool}`, memory once started", got[tool][2], "MB", f"libbpf-tools' {rival}",
                got[f"peer {rival}"][2], limit=6)
