"""The event tools and syscount beside their namesakes in libbpf-tools."""
import os
import subprocess
import sys
import time

from harness import IN_GUEST, sh, spawn, tool_path, wait_until
from harness.disks import loop_disk
from harness.network import Host
from harness.procfs import let_catch_up
from harness.stacks import ready

from .measure import (PINNED, REPEATS, WITH_TRACEFS, bpf_objects, bpf_time_ns, in_turn, peer,
                      process_cpu_ns, row, start_empty)

NOTE = " (guest, emulated)" if IN_GUEST else ""


def programs(tool):
    """Debian 12's biosnoop loads on neither 5.10 nor 6.1, so it has no figure."""
    theirs = {} if tool == "biosnoop" else {"peer": peer("libbpf-tools", tool)}
    return {"ours": tool_path(tool), **theirs}


def start_either(program, *args):
    """The peers do not say when they are ready, but they then stop using the CPU."""
    def has_settled():
        before_ns = process_cpu_ns(tracer.pid)
        time.sleep(0.1)
        assert tracer.popen.poll() is None, tracer.errors()
        return process_cpu_ns(tracer.pid) - before_ns < 5e6 and \
            any("link_type" in info for info in bpf_objects(tracer.pid))

    tracer = spawn(*WITH_TRACEFS, program, *args)
    wait_until(has_settled)
    return tracer


def play(load):
    load.send()
    return int(load.readline().split()[0])


def cost_us(make_load, events, word, program=None, options=None):
    """CPU time for each event: the workload's, in which BPF runs, and the tracer's.

    An emulated workload varies by more than a tool costs, so there BPF's own time takes its place.
    """
    if not program:
        return 0 if IN_GUEST else play(make_load()) / events / 1000
    load = make_load()
    tracer = start_either(program, *options(load.pid))
    spent_ns, in_bpf_ns = -process_cpu_ns(tracer.pid), bpf_time_ns(tracer.pid)
    played_ns = play(load)
    spent_ns += bpf_time_ns(tracer.pid) - in_bpf_ns if IN_GUEST else played_ns
    time.sleep(0.12)
    let_catch_up(tracer)
    spent_ns += process_cpu_ns(tracer.pid)
    if word:  # a tool that drops its events would look cheap
        result = tracer.stop(status=None)
        assert result.stdout.count(word) >= 0.9 * events, \
            (program, result.stdout.count(word), result.stdout[:400], result.stderr)
    return spent_ns / events / 1000


def ready_ms(program, *args):
    """Each prints its first line once it is attached."""
    began = time.monotonic()
    tracer = spawn(*WITH_TRACEFS, "stdbuf", "-oL", program, *args, stdout=subprocess.PIPE)
    assert tracer.popen.stdout.readline(), tracer.errors()
    return (time.monotonic() - began) * 1000


def compare(tool, what, make_load, events, word, options, flags=""):
    cases = {"plain": lambda: cost_us(make_load, events, word)}
    for name, program in programs(tool).items():
        cases[name] = lambda program=program: cost_us(make_load, events, word, program, options)
    got = in_turn(cases, min(REPEATS, 3))
    ours, theirs = ([us - plain for us, plain in zip(got.get(name, []), got["plain"])]
                    for name in ("ours", "peer"))
    row(f"`{tool}{flags}`, added per {what}{NOTE}", ours, "µs", "libbpf-tools", theirs, 1)
    if not flags:
        got = in_turn({name: lambda program=program: ready_ms(program, *options(make_load().pid))
                       for name, program in programs(tool).items()})
        row(f"`{tool}`, start-up{NOTE}", got["ours"], "ms", "libbpf-tools", got.get("peer"), 1)


def callers(*work, **options):
    return lambda: ready("callers", *work, prefix=PINNED, **options)


def by_pid(*more):
    return lambda pid: ("-p", pid, *more)


def snoops():
    """The tools that can be aimed at one process, as can their peers."""
    host = Host(1)
    host.sh("ip", "link", "set", "lo", "up")

    def connector():
        with host.entered():
            return callers("connect", 2000, 10000)()

    compare("opensnoop", "open", callers("open", 10000, 40000), 10000, "/dev/null", by_pid())
    for flags in "", " -L":
        compare("syscount", "call", callers("calls", 200000), 400000, None, by_pid(*flags.split()),
                flags)
    compare("tcplife", "connection's end", connector, 4000, "127.0.0.1 ", by_pid())
    compare("runqslower", "switch", lambda: ready("pingpong", 25000, prefix=PINNED), 50000, None,
            by_pid())
    disk = loop_disk()
    compare("biosnoop", "I/O", callers("read", 5000, env={**os.environ, "DISK": disk.path}), 5000,
            disk.name, by_pid())


def snoops_in_guest():
    """execsnoop's peer traces the whole system."""
    if not IN_GUEST:
        table = sh("tests/vm/vmrun", "-t", 600, "6.1", "--", "env", f"REPEATS={min(REPEATS, 3)}",
                   "PYTHONPATH=tests", sys.executable, "-Bm", "bench", "snoops_in_guest").stdout
        print(*table.splitlines()[2:], sep="\n", flush=True)  # less its heading
        return
    start_empty("--statistics")
    compare("execsnoop", "exec", callers("execve", 30), 30, "\ntrue ", lambda pid: ())
