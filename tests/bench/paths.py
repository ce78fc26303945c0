"""What whyslow costs while it waits for a slow request, and how far back its recorder reaches."""
import os
import re
import time

from harness import start
from harness.paths import Client, Tiers
from harness.stacks import ready

from .measure import PINNED, REPEATS, in_turn, process_cpu_ns, row
from .memory import look_at
from .switches import PEER, added_us, play, theirs

# One byte's way there and back is two switches.
FAST_ROUNDS = 100_000
WAITING_S = 4


def check_quiet(output, switches, cpu_ns):
    assert "0 of 0 requests" in output


def reach():
    """In switches on one CPU, from the time that the tool gives and the workload's own rate."""
    target = ready("pingpong", FAST_ROUNDS, prefix=PINNED)
    tool = start("whyslow", "-v", "-p", target.pid)
    began_ns = time.monotonic_ns()
    _, switches = play(target)
    elapsed_ns = time.monotonic_ns() - began_ns
    kept_ms = int(re.search(r"short waits were kept for (\d+) ms", tool.stop().stderr)[1])
    return kept_ms * 1e6 * switches / elapsed_ns


def waiting():
    """A client keeps two tiers busy with requests, of which none is slow."""
    tiers = Tiers()
    tool = start("whyslow", "--slower", 1000, "-p", tiers.pids)
    client = Client(tiers.port)

    def serve(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            client.get()
        return look_at(tool.pid).now / 1e6

    first_mb = serve(1)
    before_ns = process_cpu_ns(tool.pid)
    last_mb = serve(WAITING_S)
    used_ns = process_cpu_ns(tool.pid) - before_ns
    assert int(re.search(r"0 of (\d+) requests", tool.stop().stdout)[1]) >= len(client.times_ns)
    return used_ns / WAITING_S / 1e7, first_mb, last_mb


def whyslow():
    got = in_turn({"ours": lambda: added_us(lambda pid: start("whyslow", "-p", pid), check_quiet),
                   "peer": theirs("offcputime")}, min(REPEATS, 5))
    row("`whyslow`, added per switch", got["ours"], "µs", f"{PEER}' offcputime", got["peer"], 0.25)
    got = in_turn({"waiting": waiting, "reach": reach}, min(REPEATS, 2))
    percent, first_mb, last_mb = zip(*got["waiting"])
    row("`whyslow`, its own CPU while it waits", percent, "%", limit=1)
    row(f"`whyslow`, memory and maps on {os.cpu_count()} CPUs", last_mb, "MB", "at the start",
        first_mb, limit=64)
    for rate in 10_000, 500_000:
        row(f"`whyslow`, reach of short waits at {rate:,} switches a second on one CPU",
            [switches / rate for switches in got["reach"]], "s")
