"""Ten times the work must cost at most ten times the time and memory, and lose nothing.

A scene is given a count. It sets the stage, and gives the work and the tools that watch it, each
with its options and a function that finds that count in its output.
"""
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

from harness import Cgroup, cleanup, json_lines, parse_folded, spawn, start, workload_path
from harness.conversations import Listener, allow_descriptors, exchange
from harness.hosts import MadeUpHost
from harness.procfs import child_of, wait_until_asleep
from harness.stacks import ready

from .measure import CpuAccount, Usage, bpf_time_ns, row, start_empty
from .memory import look_at

# Below 1, for a quick trial.
SCALE = float(os.environ.get("GROWTH_SCALE", 1))


def cue(target):
    def work():
        target.send()
        while target.readline() != "done":
            pass
    return work


def distinct(key, **having):
    return lambda output: len({line.get(key) for line in json_lines(output)
                               if having.items() <= line.items()})


def threads(count):
    target = ready("waiter", "crowd", count)
    return cue(target), {"offcputime": (("-j", "-p", target.pid), distinct("tid")),
                         "runqlat": (("-j", "-L", "-p", target.pid), distinct("tid")),
                         "tstates": (("-j", "-L", "-p", target.pid), distinct("tid"))}


def processes(count):
    """Each lives for a moment."""
    group = Cgroup()
    script = f'echo; read cue; for i in $(seq {count}); do "$0" plain 2; done; echo done'
    target = spawn("sh", "-c", script, workload_path("chain"))
    group.add(target.pid)
    return cue(target), {
        "offcputime": (("-j", "--cgroup", group.path), distinct("pid", comm="chain")),
        "runqlat": (("-j", "-P", "--cgroup", group.path), distinct("pid"))}


def sleeping_processes(count):
    """They are there before the tool, which has to find them and walk them from their memory."""
    target = spawn("sh", "-c", f"for i in $(seq {count}); do sleep 600 & done; echo; read cue")
    target.readline()
    options = "-j", "--children", "-p", target.pid
    return lambda: None, {"offcputime": (options, distinct("pid", comm="sleep"))}


def cgroups(count):
    """One process waits in each, as in so many systemd units."""
    folder = tempfile.TemporaryDirectory()
    cleanup.defer(folder.cleanup)
    host = MadeUpHost(Path(folder.name))
    units = [host.top / host.make(f"unit{number}.service") for number in range(count)]
    target = spawn("cat", stdout=subprocess.PIPE)

    def work():
        for unit in units:
            (unit / "cgroup.procs").write_text(str(target.pid))
            for _ in range(2):
                target.send()
                target.popen.stdout.read(1)
                wait_until_asleep(target.pid)

    watch = ("-j", "--per-service", "-p", target.pid), distinct("service")
    return work, {"offcputime": (("--exact", "-m", 0, *watch[0]), watch[1]), "runqlat": watch}


def connections(count):
    allow_descriptors(count + 100)
    listener = Listener()

    def work():
        for _ in range(count):
            client, server = listener.pair()
            exchange(client, server)
            client.close()  # the server's end stays tracked

    options = "--port", listener.port, "-p", os.getpid()
    return work, {
        "reqlat": (("-j", *options),
                   lambda output: sum(line["count"] for line in json_lines(output))),
        "whyslow": (options, lambda output: int(re.search(r"\d+ of (\d+) requests", output)[1]))}


def stacks(count):
    def paths(output):
        return len({tuple(frame for frame in stack.frames if frame in ("zero", "one"))
                    for stack in parse_folded(output) if stack.has("block")})

    target = ready("paths", count)
    return cue(target), {"offcputime": (("-f", "--exact", "-m", 0, "-p", target.pid), paths)}


def watch(tool, options, find_count):
    """Gives a function that ends the tool, and returns its CPU seconds and its megabytes."""
    usage, account = Usage(), CpuAccount()
    tracer = start(tool, *options, prefix=(*account.prefix, *usage.prefix))

    def finish(count):
        pid = child_of(tracer.pid)
        memory, in_bpf_ns = look_at(pid), bpf_time_ns(pid)
        os.kill(pid, signal.SIGINT)
        result = tracer.wait()
        assert "[lost]" not in result.stdout and "lost" not in result.stderr, result.stderr
        assert (found := find_count(result.stdout)) >= count, f"{tool}: {found} of {count}"
        return (account.cpu_ns() + in_bpf_ns) / 1e9, memory.peak(usage) / 1e6

    return finish


def costs(scene, count):
    with cleanup.scope():
        work, tools = scene(count)
        watching = {tool: watch(tool, *how) for tool, how in tools.items()}
        work()
        return {tool: finish(count) for tool, finish in watching.items()}


def growth():
    start_empty("--statistics")
    for scene, usual in [(threads, 2000), (processes, 200), (sleeping_processes, 300),
                         (cgroups, 200), (connections, 1000), (stacks, 20000)]:
        usual = int(usual * SCALE)
        few, many = costs(scene, usual), costs(scene, 10 * usual)
        work = f"{10 * usual:,} {scene.__name__.replace('_', ' ')}"
        for tool in few:
            for index, (what, unit) in enumerate([("CPU", "s"), ("memory", "MB")]):
                row(f"`{tool}`, {what} for {work}", [many[tool][index]], unit, f"for {usual:,}:",
                    [few[tool][index]], 10)
