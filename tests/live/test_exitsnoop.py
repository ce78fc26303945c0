"""exitsnoop against what wait() told each process's parent."""
import os
import re
import signal
import time
from datetime import datetime, timezone

import pytest

from harness import ROOT, json_lines, run, spawn, start, workload_path

WAYS = ["zero", "code", "kill", "abort", "late", "bare", "exec"]
CROWD = 9


def trace(tmp_path, options, ways, **more):
    """The events, and each child's way of ending, id and wait status."""
    result = run("exitsnoop", "-j", *options, "--", workload_path("exits"), *ways, cwd=tmp_path,
                 **more)
    children = [line.split() for line in result.stderr.splitlines()]
    assert [child[0] for child in children] == ways
    return json_lines(result.stdout), [(way, int(pid), int(end)) for way, pid, end in children]


def status_of(event):
    if "signal" in event:
        return event["signal"] | 0x80 * event["core_dumped"]
    return event["exit_code"] << 8


@pytest.mark.parametrize("prefix", [pytest.param((), marks=pytest.mark.smoke, id="plain"),
                                    pytest.param(("unshare", "-pf", "--mount-proc"), id="pidns")])
def test_each_process_has_one_line_with_the_status_that_its_parent_got(tmp_path, prefix):
    began = time.monotonic_ns()
    (*events, parent), children = trace(tmp_path, [], WAYS + ["crowd"] * 30, prefix=prefix)
    assert [(event["comm"], event["pid"], event["tid"], event["ppid"], status_of(event))
            for event in events] == \
        [("sh" if way == "exec" else way, pid, pid, parent["pid"], status)
         for way, pid, status in children]
    # Its last thread is young, so this is the process's own age.
    assert 100e6 <= events[WAYS.index("late")]["age_ns"] < parent["age_ns"]
    assert parent["age_ns"] < time.monotonic_ns() - began


def test_every_stored_key_is_still_written(tmp_path):
    stored = json_lines((ROOT / "tests/samples/exitsnoop-1.jsonl").read_text())
    for old, new in zip(stored, trace(tmp_path, [], WAYS)[0], strict=True):
        assert {key: type(value) for key, value in old.items()}.items() <= \
            {key: type(value) for key, value in new.items()}.items()
        assert (old["comm"], old["schema"]) == (new["comm"], new["schema"])


def test_threads_have_their_own_lines_and_failures_can_be_chosen(tmp_path):
    events, [(_, _, _), (_, late, _), (_, crowd, _)] = \
        trace(tmp_path, ["-xT"], ["zero", "late", "crowd"])
    worker, *rest = events
    assert (worker["comm"], worker["pid"], worker["exit_code"]) == ("worker", late, 5)
    assert worker["tid"] != late
    assert [(event["pid"], event["exit_code"]) for event in rest] == [(crowd, 3)] * CROWD
    assert len({event["tid"] for event in rest}) == CROWD


def test_text_has_bcc_columns_and_every_output_gets_the_event(tmp_path):
    target, path = spawn("sleep", 600), tmp_path / "exits.jsonl"
    tool = start("exitsnoop", "--utc", "--label=exit", "-p", target.pid, "-o", "-", "-o", path,
                 env={**os.environ, "TZ": "EST5"})
    target.stop(signal.SIGTERM, status=-signal.SIGTERM)
    result = tool.wait()
    header, line = result.stdout.splitlines()
    [event] = json_lines(path.read_text())
    assert result.stderr == ""
    assert header == "TIME-UTC     LABEL PCOMM            PID     PPID    TID     AGE(s)  EXIT_CODE"
    assert line == (f"{event['time'][11:23]} exit  sleep            {target.pid:<7} "
                    f"{os.getpid():<7} {target.pid:<7} {event['age_ns'] / 1e9:<7.2f} "
                    "signal 15 (TERM)")
    ended = datetime.fromisoformat(re.sub("Z$", "+00:00", event["time"]))
    assert abs(datetime.now(timezone.utc) - ended).total_seconds() < 600
