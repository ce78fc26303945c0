"""What each tool takes from Redis, PostgreSQL and nginx at full load.

A machine's speed drifts by more than the tools cost, so each traced slice of load is compared with
the untraced ones just before and after it. The tool shares the server's CPU.
"""
import os
from typing import NamedTuple

from harness import cleanup

from . import server_tracers as tracers
from .loads import NginxLoad, PostgresLoad, RedisLoad
from .measure import PINNED, REPEATS, CpuAccount, bpf_time_ns, in_turn, row, start_empty

ROUNDS = int(os.environ.get("SERVER_ROUNDS", REPEATS))
SLICE_S = float(os.environ.get("SLICE_SECONDS", 0.3))
# Before each slice, for caches to fill and the last tool's clean-up to end.
WARMING_S = 0.1
# These build unwind rules for their first stacks, which is part of starting.
WARMINGS_S = dict.fromkeys([tracers.profile, tracers.offcputime, tracers.whyslow], 0.6)
TARGETS_PERCENT = {tracers.profile: 1, tracers.offcputime: 3, tracers.runqlat: 3, tracers.reqlat: 3,
                   tracers.whyslow: 5}


class Figures(NamedTuple):
    per_second: float
    p99_us: float
    # These are for each request. The server's includes the BPF programs that ran in it.
    server_us: float
    tool_us: float
    bpf_us: float
    requests: int  # with those of the warming


def measure(server, tool_ns=lambda: 0, bpf_ns=lambda: 0, warming_s=WARMING_S):
    warming = server.load(warming_s)
    clocks = server.cpu_ns, tool_ns, bpf_ns
    before = [clock() for clock in clocks]
    done = server.load(SLICE_S)
    spent_us = [(clock() - ns) / done.requests / 1000 for clock, ns in zip(clocks, before)]
    return Figures(done.per_second, done.p99_us, *spent_us, warming.requests + done.requests)


def measure_traced(server, begin):
    if not begin:
        return measure(server)
    with cleanup.scope():
        account = CpuAccount()
        tracer, check = begin(server, (*PINNED, *account.prefix))
        cpu_ns, turns = server.cpu_ns(), server.turns()
        figures = measure(server, account.cpu_ns, lambda: bpf_time_ns(tracer.pid),
                          WARMINGS_S.get(begin, WARMING_S))
        work = tracers.Work(figures.requests, 2 * server.uncounted, server.cpu_ns() - cpu_ns,
                            server.turns() - turns)
        result = tracer.stop(status=None)
        try:
            check(result, work)
        except Exception as error:
            raise AssertionError(f"{begin.__name__} on {server.name}, {work}: {result.stderr}") \
                from error
    return figures


def paired_losses(server, starters):
    """Gives the untraced slices, and for each starter its three lists of losses."""
    untraced = [measure(server)]

    def losses(begin):
        traced = measure_traced(server, begin)
        untraced.append(measure(server))
        plain = Figures(*((before + after) / 2 for before, after in zip(*untraced[-2:])))
        return (100 * (1 - traced.per_second / plain.per_second),
                100 * (traced.p99_us / plain.p99_us - 1),
                traced.server_us + traced.tool_us - plain.server_us)

    got = in_turn({begin: lambda begin=begin: losses(begin) for begin in starters}, ROUNDS)
    return untraced, {begin: list(zip(*rounds)) for begin, rounds in got.items()}


def own_shares(server, starters):
    """BPF's time, wherever it ran, and the tool's, in % of the server's. Timing it costs too."""
    def share(begin):
        figures = measure_traced(server, begin)
        return 100 * (figures.bpf_us + figures.tool_us) / figures.server_us

    with cleanup.scope():
        start_empty("--statistics")
        return in_turn({begin: lambda begin=begin: share(begin) for begin in starters},
                       max(1, ROUNDS // 3))


def compare(server):
    peers = tracers.peers_for(server)
    starters = [begin for ours in TARGETS_PERCENT for begin in (ours, *peers.get(ours, ())[1:])]
    untraced, losses = paired_losses(server, [None, *starters])
    # The statistic sees nothing of what perf does in its interrupt.
    shares = own_shares(server, [begin for begin in starters if begin != tracers.perf_record])
    plain = Figures(*zip(*untraced))
    row(f"{server.name} untraced, requests a second", [n / 1000 for n in plain.per_second], "k")
    row(f"{server.name} untraced, p99", [us / 1000 for us in plain.p99_us], "ms")
    row(f"{server.name} untraced, CPU per request", plain.server_us, "µs")
    for index, (what, unit) in enumerate([("throughput lost", "%"), ("p99 added", "%"),
                                          ("CPU added per request", "µs")]):
        row(f"{server.name}, {what}: no tool, which is the noise", losses[None][index], unit)
        for ours, target in TARGETS_PERCENT.items():
            name, theirs = peers.get(ours, ("", None))
            row(f"{server.name}, {what}: `{ours.__name__}`", losses[ours][index], unit, name,
                theirs and losses[theirs][index], limit=None if index else target, noisy=True)
    for ours, target in TARGETS_PERCENT.items():
        name, theirs = peers.get(ours, ("", None))
        row(f"{server.name}, BPF and tool time over the server's: `{ours.__name__}`", shares[ours],
            "%", name, shares.get(theirs), limit=target)


def servers():
    for kind in RedisLoad, PostgresLoad, NginxLoad:
        if kind.name in os.environ.get("SERVERS", kind.name):
            with cleanup.scope():
                compare(kind())
