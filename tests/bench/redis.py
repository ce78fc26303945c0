"""Costs on a real server: Debian's Redis under redis-benchmark, with no pipelining."""
import resource
import tempfile
import time
from pathlib import Path

from harness import parse_folded, sh, spawn, start, tool_path, weight
from harness.procfs import child_of
from harness.servers import start_redis
from harness.stacks import share

from .measure import (CPUS, REPEATS, CpuAccount, Usage, bpf_time_ns, in_turn, map_bytes, peer,
                      row, start_empty)

MB = 1e6


def serve():
    server, port = start_redis()
    sh("taskset", "-apc", CPUS[-1], server.pid)
    return server.pid, ("taskset", "-c", CPUS[0], "redis-benchmark", "-h", "127.0.0.1", "-p", port,
                        "-t", "get", "--csv")


def profiling():
    """CPU time from start to stacks as text. What perf does in its interrupt is not counted."""
    pid, load = serve()
    spawn(*load, "-n", 20_000_000)
    perf, seconds = peer("linux-perf", "perf"), 10

    def with_profile():
        start_empty("--statistics")
        account = CpuAccount()
        tracer = start("profile", "-f", "-F", 999, "-p", pid, prefix=account.prefix)
        time.sleep(seconds)
        in_bpf_ns = bpf_time_ns(tracer.pid)
        stacks = parse_folded(tracer.stop().stdout)
        assert weight(stacks) > 200 * seconds and share(stacks, "main", "aeMain") >= 0.99
        return (account.cpu_ns() + in_bpf_ns) / 1e9, in_bpf_ns / 1e9

    def with_perf():
        account = CpuAccount()
        with tempfile.TemporaryDirectory() as folder:
            sh(*account.prefix, perf, "record", "-N", "-o", f"{folder}/data", "-F", 999,
               "--call-graph", "dwarf", "-p", pid, "--", "sleep", seconds)
            text = sh(*account.prefix, perf, "script", "--no-inline", "-i", f"{folder}/data").stdout
        assert text.count("aeMain") > 200 * seconds
        return account.cpu_ns() / 1e9

    got = in_turn({"ours": with_profile, "perf": with_perf}, min(REPEATS, 3))
    in_all, in_bpf = zip(*got["ours"])
    row(f"`profile -F 999`, CPU for {seconds} s of Redis, with its children and BPF", in_all, "s",
        "perf record and script", got["perf"], 0.1)
    row("Of that, in BPF", in_bpf, "s")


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
