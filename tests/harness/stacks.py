"""Running the stack tools, and the questions that their tests share."""
import time
from datetime import datetime

from .parse import parse_folded, weight
from .process import start, workload
from .procfs import held, let_run, let_switch


def ready(name, *args, **options):
    """Starts a workload, and waits for its first line."""
    process = workload(name, *args, **options)
    process.readline()
    return process


def spinner(name, prefix=()):
    """tests/workloads/chain.c, or its twin with frame pointers, never leaving the CPU."""
    return ready(name, "clock", 0, prefix=(*prefix, "sh", "-c", 'echo; exec "$@"', "sh"))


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


def window_ns(record):
    """The length of the trace that a JSON record comes from."""
    start_time, end_time = (datetime.fromisoformat(record[key]) for key in ("start", "end"))
    return (end_time - start_time).total_seconds() * 1e9


def sample(pid, cpu_seconds, *args, **options):
    """What profile prints of a process that uses at least that much CPU time."""
    with held(pid):
        tracer = start("profile", *args, **options)
    let_run(cpu_seconds, pid)
    with held(pid):
        return tracer.stop().stdout


def trace_turns(tool, pid, turns, *args, **options):
    """Folded stacks of a process, over at least that many of its waits."""
    tracer = start(tool, "-f", "-p", pid, *args, **options)
    let_switch(turns, pid)
    return parse_folded(tracer.stop().stdout)


def trace_for(tool, pid, seconds, *args):
    """Folded stacks over at least that long, in which a busy machine may never run the process."""
    tracer = start(tool, "-f", "-p", pid, *args)
    time.sleep(seconds)
    return parse_folded(tracer.stop().stdout)
