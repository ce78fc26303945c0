"""The stack tools with several outputs, with intervals, and over a long run."""
import re
from collections import defaultdict
from pathlib import Path

import pytest

from harness import (defer, json_lines, parse_folded, run, start, wait_until, weight,
                     workload_path)
from harness.pictures import pprof_top, svg_boxes
from harness.procfs import let_catch_up, wait_until_asleep
from harness.stacks import ready, window_ns

# So low a limit makes every report evict.
EVICTING = ("--stack-storage-size", 60)


def ask(service, command):
    service.send(command)
    service.readline()


def names(task):
    return [frame["name"] for frame in task["stack"]]


def by_interval(text):
    intervals = defaultdict(list)
    for record in json_lines(text):
        intervals[record["start"]].append(record)
    return list(intervals.values())


def count_intervals(tracer):
    return len(set(re.findall(r'"start":"[^"]*"', tracer.output())))


def stacks_kept(stderr):
    return [int(count) for count in re.findall(r"eviction kept (\d+) stacks", stderr)]


@pytest.mark.host_only
def test_every_output_has_the_same_total(tmp_path):
    folded, lines, profile, picture = (tmp_path / f"a.{ending}"
                                       for ending in ("folded", "jsonl", "pb.gz", "svg"))
    outputs = [f"-o{path}" for path in ("-", folded, lines, profile, picture)]
    text = run("profile", "-F", 999, *outputs, "--", workload_path("chain"), "plain", 100).stdout
    total = weight(parse_folded(folded.read_text()))
    assert total > 0
    assert sum(map(int, re.findall(r"^ {8}(\d+)$", text, re.M))) == total
    assert sum(record["value"] for record in json_lines(lines.read_text())) == total
    assert pprof_top(profile, "-sample_index=samples")[0] == total
    assert f"all ({total} samples, 100.00%)" in svg_boxes(picture.read_text())


@pytest.mark.host_only
def test_flamegraph_draws_each_output_as_it_would_alone(tmp_path):
    run("flamegraph", "-o", tmp_path / "a.svg", "-o", tmp_path / "a.html", input="a;b 3\n")
    for ending in "svg", "html":
        alone = run("flamegraph", "--format", ending, input="a;b 3\n").stdout
        assert (tmp_path / f"a.{ending}").read_text() == alone


@pytest.mark.parametrize("tool, options", [
    ("offcputime", ()), ("offcputime", ("--stacks-at-switch-out",)), ("offwaketime", ()),
    ("wakeuptime", ())], ids=["resume", "switch-out", "chain", "waker"])
def test_a_long_wait_is_shared_among_its_intervals(tool, options):
    service = ready("sprawl")
    wait_until_asleep(service.pid)
    tracer = start(tool, "-jU", "-i", 0.1, "--exact", *options, *EVICTING, "-p", service.pid)
    for _ in range(2):
        seen = count_intervals(tracer)
        wait_until(lambda: count_intervals(tracer) >= seen + 3)
        ask(service, "nothing")
    result = tracer.stop()
    intervals = by_interval(result.stdout)
    records = sum(intervals, [])
    assert "[lost]" not in result.stdout and result.stderr == ""
    assert len(intervals) >= 6
    assert all(earlier[0]["end"] == later[0]["start"]
               for earlier, later in zip(intervals, intervals[1:]))
    assert sum(record["value"] for record in records) == pytest.approx(
        sum(window_ns(interval[0]) for interval in intervals), rel=0.1)
    if tool != "wakeuptime":
        assert all(any("main" in names(record) for record in interval) for interval in intervals)
    if tool != "offcputime":
        assert any(record["waker"]["stack"] for record in records)


@pytest.mark.host_only
def test_the_store_stays_flat_as_processes_come_and_go():
    script = 'for i in 1 2 3 4 5 6; do echo "wander $((i * 10))" | "$0"; sleep 0.3; done'
    tracer = start("offcputime", "-jv", "--exact", "--state", "S", "-i", 0.1,
                   "--stack-storage-size", 130, "--", "sh", "-c", script, workload_path("sprawl"))
    result = tracer.wait()
    naps = [record for record in json_lines(result.stdout) if "obey" in names(record)]
    assert "[lost]" not in result.stdout
    assert max(stacks_kept(result.stderr)) < 65
    last = [record for record in naps if record["pid"] == naps[-1]["pid"]]
    assert len(last) > 50
    assert all("main" in names(record) and "schedule" in names(record) for record in last)


@pytest.mark.host_only
def test_intervals_that_were_printed_leave_room_for_later_ones():
    service = ready("sprawl")
    tracer = start("stackcount", "-fU", "-i", 0.05, *EVICTING, "-p", service.pid,
                   "c:clock_nanosleep")
    for turn in range(1, 7):
        ask(service, "wander 25")
        wait_until(lambda: tracer.output().count("\n") >= 25 * turn or tracer.errors())
    result = tracer.stop()
    assert weight(parse_folded(result.stdout), "obey") == 150 and result.stderr == ""


@pytest.mark.host_only
def test_events_have_whole_stacks_after_an_eviction():
    service = ready("sprawl")
    tracer = start("probesnoop", "-vU", "-p", service.pid, "c:clock_nanosleep")
    for _ in range(10):  # an eviction is due at 4,096 stacks
        ask(service, "wander 500")
        let_catch_up(tracer)
    wait_until(lambda: stacks_kept(tracer.errors()))
    ask(service, "wander 1")
    last = tracer.stop().stdout.rpartition("sprawl ")[2]
    assert len(re.findall(r"left|right", last)) >= 200 and "main" in last


@pytest.mark.host_only
def test_jit_frames_keep_their_names_through_evictions():
    jit = ready("tiny_jit")
    defer(Path(f"/tmp/perf-{jit.pid}.map").unlink, True)
    tracer = start("profile", "-fvU", "-F", 4999, "-i", 0.01, *EVICTING, "-p", jit.pid)
    wait_until(lambda: sum(stacks_kept(tracer.errors())) >= 20)
    leaves = {stack.frames[-1] for stack in parse_folded(tracer.stop().stdout)
              if len(stack.frames) > 1 and stack.frames[-2] == "call_for_ever"}
    assert leaves == {"tiny"}
