"""Running the stack tools, and the questions that their tests share."""
import socket
import time
from pathlib import Path

from .machine import need
from .parse import parse_folded, weight
from .process import sh, spawn, start, wait_until, workload


def ready(name, *args, **options):
    """Starts a workload, and waits for its first line."""
    process = workload(name, *args, **options)
    process.readline()
    return process


def play(tool, target, *args):
    """Traces a workload from its cue until it prints "done". Gives the result and its lines."""
    tracer = start(tool, "-p", target.pid, *args)
    target.send()
    lines = list(iter(target.readline, "done"))
    return tracer.stop(), lines


def whole_share(stacks):
    assert weight(stacks) > 0
    return 1 - (weight(stacks, "[truncated]") + weight(stacks, "[lost]")) / weight(stacks)


def share(stacks, *chain):
    return weight(stacks, *chain) / weight(stacks)


def threads_of(pid):
    return sorted(int(path.name) for path in Path(f"/proc/{pid}/task").iterdir())


def wait_until_asleep(pid):
    def states():
        return {Path(f"/proc/{pid}/task/{tid}/stat").read_text().rpartition(")")[2].split()[0]
                for tid in threads_of(pid)}
    wait_until(lambda: states() == {"S"})


def cpu_ns(tid):
    return int(Path(f"/proc/{tid}/task/{tid}/schedstat").read_text().split()[0])


def window_ns(record):
    """The length of the trace that a JSON record comes from."""
    from datetime import datetime
    start_time, end_time = (datetime.fromisoformat(record[key]) for key in ("start", "end"))
    return (end_time - start_time).total_seconds() * 1e9


def trace_for(tool, pid, seconds, *args):
    """Folded stacks of a process, over at least that long."""
    tracer = start(tool, "-f", "-p", pid, *args)
    time.sleep(seconds)
    return parse_folded(tracer.stop().stdout)


def start_redis():
    """Returns a redis-server on a free loopback port, and the port."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    server = spawn(need("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "")
    wait_until(lambda: sh("redis-cli", "-p", port, "ping", status=None).stdout == "PONG\n")
    return server, port
