"""What reqlat adds to a request on Redis with no pipelining, and to everyone else's calls."""
import time
from pathlib import Path

from harness import json_lines, sh, spawn, start
from harness.conversations import Listener, allow_descriptors, exchange

from .measure import REPEATS, bpf_time_ns, in_turn, map_bytes, process_cpu_ns, row, start_empty
from .redis import MB, serve

REQUESTS = 50_000
CALLS_PER_REQUEST = 4  # each end writes once and reads once
CONNECTIONS = 10_000


def ns_per_request(load, tracer):
    """All of the tracer's time: in the server's calls, in the client's, and in its own process."""
    def spent_ns():
        return bpf_time_ns(tracer.pid) + process_cpu_ns(tracer.pid)

    before_ns = spent_ns()
    sh(*load, "-n", REQUESTS)
    return (spent_ns() - before_ns) / REQUESTS


def traced_us(load, pid, *options):
    tracer = start("reqlat", "-j", "--per-op", "-p", pid, *options)
    cost_ns = ns_per_request(load, tracer)
    line, = (line for line in json_lines(tracer.stop().stdout) if line.get("op") == "GET")
    assert (line["count"], line["errors"], line["lost"]) == (REQUESTS, 0, 0)
    return cost_ns / 1000


def outside_us(load, *options):
    tracer = start("reqlat", "-j", "-p", spawn("cat").pid, *options)
    cost_ns = ns_per_request(load, tracer)
    assert not any(line["count"] for line in json_lines(tracer.stop().stdout))
    return cost_ns / CALLS_PER_REQUEST / 1000


def memory_mb(connections):
    """Peak resident memory plus BPF maps, after a few reports."""
    allow_descriptors(connections + 100)
    listener = Listener()
    tracer = listener.trace(0.2)
    for _ in range(connections):
        client, server = listener.pair()
        exchange(client, server)
        client.close()  # the server's end stays tracked
    time.sleep(0.5)
    status = Path(f"/proc/{tracer.pid}/status").read_text()
    used = int(status.split("VmHWM:")[1].split()[0]) * 1024 + map_bytes(tracer.pid)
    assert sum(line["count"] for line in listener.report(tracer)) == connections
    return used / MB


def requests():
    """By the kernel's clock for BPF programs. Redis's own time varies by more than is added."""
    start_empty("--statistics")
    pid, load = serve()
    got = in_turn({"traced": lambda: traced_us(load, pid),
                   "traced by calls": lambda: traced_us(load, pid, "--trace-syscalls"),
                   "outside": lambda: outside_us(load),
                   "outside by calls": lambda: outside_us(load, "--trace-syscalls")})
    got |= in_turn({"few": lambda: memory_mb(50), "many": lambda: memory_mb(CONNECTIONS)},
                   min(REPEATS, 3))
    row("`reqlat`, added per Redis request", got["traced"], "µs", limit=2)
    row("`reqlat --trace-syscalls`, the same", got["traced by calls"], "µs")
    row("`reqlat`, added per socket call outside its target", got["outside"], "µs", limit=0.1)
    row("`reqlat --trace-syscalls`, the same", got["outside by calls"], "µs")
    row("`reqlat`, peak memory with 50 connections", got["few"], "MB", limit=15)
    row(f"`reqlat`, peak memory with {CONNECTIONS:,} connections", got["many"], "MB", limit=15)
