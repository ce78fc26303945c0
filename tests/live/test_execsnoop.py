"""execsnoop against commands with known arguments."""
import os

import pytest

from harness import json_lines, run, scaled, start
from harness.events import assert_keeps_stored_keys, events_and_lost, events_of, watch_calls
from harness.stacks import ready


@pytest.mark.smoke
def test_each_exec_has_one_line_and_execveat_too():
    result, load = watch_calls("execsnoop", ["-j", "--children"], "exec", scaled(200))
    events = events_of(result)
    assert [event["argv"] for event in events] == \
        [["true", "plain"], ["true", "at"]] * (scaled(200) // 2)
    assert {(event["comm"], event["path"], event["ppid"], event["pcomm"], event["truncated"])
            for event in events} == {("true", "/bin/true", load.pid, "callers", False)}
    assert len({event["pid"] for event in events}) == len(events)
    assert_keeps_stored_keys("execsnoop-1.jsonl", events[0])


def test_a_long_list_is_whole_or_marked_where_it_is_cut(tmp_path):
    many, path = [f"argument{n}" for n in range(500)], tmp_path / "execs.jsonl"
    script = f"/bin/true {' '.join(many)} '' 'a\nb'; /bin/true {'x' * 20000}; /bin/true a b"
    (tmp_path / "script").write_text(f"#!/bin/sh -e\n{script}\n")
    (tmp_path / "script").chmod(0o755)
    text = run("execsnoop", "-o", "-", "-o", path, "--", "./script", "one", cwd=tmp_path).stdout
    shell, whole, cut, short = json_lines(path.read_text())
    assert shell["argv"] == ["/bin/sh", "-e", "./script", "one"]
    assert (whole["argv"], whole["truncated"]) == (["/bin/true", *many, "", "a\nb"], False)
    assert cut["truncated"] and set(cut["argv"][1]) == {"x"} and len(cut["argv"][1]) > 15000
    heading, *lines = text.splitlines()
    assert heading == "COMM             PID     PPID    RET ARGS"
    assert lines[0] == f"script           {shell['pid']:<7} {shell['ppid']:<7}   0 ./script one"
    assert [line[-10:] for line in lines[1:]] == ["t499  a\\nb", "xxxxxxx...", "n/true a b"]
    text = run("execsnoop", "-q", "--max-args", 2, "-n", "^tr", "-l", "e a b$", "--", "./script",
               cwd=tmp_path).stdout
    assert [line[37:] for line in text.splitlines()[1:]] == ['"/bin/true" "a" ...']


def test_failures_are_shown_on_request_with_their_stacks():
    load = ready("callers", "fail")
    tools = [start("execsnoop", "-j", "-p", load.pid, *options) for options in (
        ["-x", "--stacks", "-P", os.getpid()], [], ["-x", "-P", 1])]
    load.wait()
    [event], *nothing = (events_of(tool.wait()) for tool in tools)
    assert nothing == [[], []]
    assert [event[key] for key in ("comm", "error", "path", "argv", "truncated")] == \
        ["callers", "ENOENT", "/no/such/program", ["absent", "two words"], False]
    assert event["stack"][event["stack"].index("fail_to_exec"):][:2] == ["fail_to_exec", "main"]


@pytest.mark.slow
def test_the_stack_is_that_of_the_program_before():
    result, _ = watch_calls("execsnoop", ["-j", "--children", "--user-stacks-only"], "exec", 2)
    for event in events_of(result):
        assert event["stack"][event["stack"].index("exec_once"):][:2] == ["exec_once", "main"]
    assert result.stdout.count("\n") == 2


@pytest.mark.slow
def test_at_100000_a_second_each_attempt_is_printed_or_lost():
    count = scaled(50000)
    events, lost = events_and_lost(watch_calls("execsnoop", ["-jx"], "fail", count, 100000)[0])
    assert len(events) + lost == count and len(events) >= min(count, 20000)
