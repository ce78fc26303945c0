"""Costs on a real server: Debian's Redis under redis-benchmark, with no pipelining."""
import tempfile
import time

from harness import parse_folded, sh, spawn, start, weight
from harness.servers import start_redis
from harness.stacks import share

from .measure import (CPUS, REPEATS, CpuAccount, bpf_time_ns, in_turn, peer,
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
