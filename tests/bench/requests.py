"""What reqlat adds to a request on Redis with no pipelining, and to everyone else's calls."""
import time

from harness import json_lines, sh, spawn, start
from harness.conversations import Listener, allow_descriptors, exchange

from .measure import REPEATS, bpf_time_ns, in_turn, process_cpu_ns, row, start_empty
from .memory import look_at
from .redis import MB, serve

REQUESTS = 50_000
CALLS_PER_REQUEST = 4  # each end writes once and reads once


def us_per_request(load, tracer):
    """All of the tracer's time: in the server's calls, in the client's, and in its own process."""
    def spent_ns():
        return bpf_time_ns(tracer.pid) + process_cpu_ns(tracer.pid)

    before_ns = spent_ns()
    sh(*load, "-n", REQUESTS)
    return (spent_ns() - before_ns) / REQUESTS / 1000


def traced_us(load, pid, *options):
    tracer = start("reqlat", "-j", "--per-op", "-p", pid, *options)
    cost_us = us_per_request(load, tracer)
    line, = (line for line in json_lines(tracer.stop().stdout) if line.get("op") == "GET")
    assert (line["count"], line["errors"], line["lost"]) == (REQUESTS, 0, 0)
    return cost_us


def outside_us(load, *options):
    tracer = start("reqlat", "-j", "-p", spawn("cat").pid, *options)
    cost_us = us_per_request(load, tracer)
    assert not any(line["count"] for line in json_lines(tracer.stop().stdout))
    return cost_us


def memory_mb(connections):
    """At its peak, after a few reports."""
    allow_descriptors(connections + 100)
    listener = Listener()
    tracer = listener.trace(0.2)
    for _ in range(connections):
        client, server = listener.pair()
        exchange(client, server)
        client.close()  # the server's end stays tracked
    time.sleep(0.5)
    used = look_at(tracer.pid).peak()
    assert sum(line["count"] for line in listener.report(tracer)) == connections
    return used / MB


def requests():
    """By the kernel's clock for BPF programs, since Redis's own time varies by more than is added.

    Reading that clock takes time, which empty programs on the same hooks show.
    """
    start_empty("--statistics")
    pid, load = serve()
    for title, options, hooks, limits in [
        ("`reqlat`", [], ["sock_recv_length", "sock_send_length", "sk_data_ready"], (2, 0.1)),
        ("`reqlat --trace-syscalls`", ["--trace-syscalls"], ["sys_exit", "tcp_probe"], (None, None))
    ]:
        got = in_turn({"floor": lambda: us_per_request(load, start_empty(*hooks)),
                       "traced": lambda: traced_us(load, pid, *options),
                       "outside": lambda: outside_us(load, *options)})
        traced, outside = ([ours - floor for ours, floor in zip(got[case], got["floor"])]
                           for case in ("traced", "outside"))
        row(f"{title}, CPU per Redis request", got["traced"], "µs", "empty programs", got["floor"])
        row(f"{title}, the same less the empty programs", traced, "µs", limit=limits[0])
        row(f"{title}, likewise per socket call outside its target",
            [us / CALLS_PER_REQUEST for us in outside], "µs", limit=limits[1])
    for connections in 50, 10_000:
        got = in_turn({"ours": lambda: memory_mb(connections)}, min(REPEATS, 3))
        row(f"`reqlat`, peak memory with {connections:,} connections", got["ours"], "MB", limit=15)
