"""The JSON of event tools."""
from .machine import ROOT
from .parse import json_lines
from .process import start
from .stacks import ready


def events_and_lost(result):
    """Loss is on a last line and on stderr, or on neither."""
    lines = json_lines(result.stdout)
    loss = lines.pop() if lines and "lost" in lines[-1] else {}
    assert bool(loss) == bool(result.stderr), result.stderr
    return lines, loss.get("lost", 0)


def events_of(result):
    events, lost = events_and_lost(result)
    assert not lost, result.stderr
    return events


def watch_calls(tool, options, *work, **more):
    """Traces tests/workloads/callers.c. Returns the tool's result, and the workload."""
    load = ready("callers", *work, **more)
    tracer = start(tool, *options, "-p", load.pid)
    load.wait()
    return tracer.wait(), load


def assert_keeps_stored_keys(sample, line):
    """Of the first line of a file in tests/samples."""
    stored = json_lines((ROOT / "tests/samples" / sample).read_text())[0]
    assert {key: type(value) for key, value in stored.items()}.items() <= \
        {key: type(value) for key, value in line.items()}.items()
