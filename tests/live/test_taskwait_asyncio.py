"""taskwait on asyncio's tasks. Only 'make test-runtimes' is sure of a Python that lists them."""
import functools

import pytest

from harness import ROOT, fails, json_lines, need, parse_folded, run, sh, spawn, start, weight
from harness.procfs import let_run, wait_until_asleep
from harness.runtimes import installed, release_of
from harness.stacks import window_ns
from harness.task_waits import assert_times_agree

TOUR = ROOT / "tests/workloads/asyncio_tour.py"
PYTHONS = installed("python", "bin/python3", "/usr/bin/python3")


@functools.cache
def lists_tasks(python):
    return sh(need(python), "-V").stdout.startswith("Python 3.14.")


def tour(scene):
    pythons = list(filter(lists_tasks, PYTHONS))
    if not pythons:
        pytest.skip("needs Python 3.14, which 'make test-runtimes' fetches")
    target = spawn(pythons[0], TOUR, scene)
    assert target.readline() == "ready"
    return target


def at_rest(scene, *args):
    target = tour(scene)
    wait_until_asleep(target.pid)
    result = run("taskwait", "-j", "-p", target.pid, 0.1, *args)
    assert result.stderr == ""
    return json_lines(result.stdout)


def tasks_by_stack(records):
    return {" ".join(frame["name"].split(" (")[0] for frame in record["stack"]):
            round(record["value"] / window_ns(record), 3) for record in records}


def test_each_task_has_its_chain_of_awaits_and_what_it_waits_for():
    records = at_rest("parked")
    assert tasks_by_stack(records) == {
        "parked meet_test to_thread [await Future]": 1,
        "gathers [await _GatheringFuture]": 1,
        "calls_sleeps sleeps sleep [await Future]": 2,
        "joins [await Task]": 1,
        "Event.wait [await Future]": 1,
        "iterates produces Queue.get [await Future]": 1,
        "awaits_an_object wrapped old_style [await Future]": 1,
        "in_a_thread [await Future]": 1}
    assert records[-1]["stack"][1] == {"name": "sleeps (asyncio_tour.py)", "kind": "interpreted"}


def test_lines_are_those_of_the_awaits():
    lines = TOUR.read_text().splitlines()
    [_, frame, *_] = at_rest("parked", "--lines")[-1]["stack"]
    assert (frame["name"], frame["file"]) == ("sleeps", TOUR.name)
    assert lines[frame["line"] - 1].endswith("# the line of the sleep")


def test_a_task_that_blocks_the_loop_leaves_the_others_runnable():
    assert tasks_by_stack(at_rest("blocks_the_loop")) == {"is_held_up Event.wait [runnable]": 1}


def test_the_times_are_those_of_the_programs_own_clock():
    assert_times_agree(tour("timed"), lambda name: f"{name} (asyncio_tour.py)")


@pytest.mark.parametrize("scene", ["churn", "thread_churn"])
def test_no_lasting_task_is_missed_or_doubled_while_others_come_and_go(scene, tmp_path):
    target = tour(scene)
    tracer = start("taskwait", "-f", "-o", "-", "-o", tmp_path / "a.jsonl", "-F", 200,
                   "-p", target.pid)
    let_run(0.5, target.pid)
    result = tracer.stop()
    stacks = parse_folded(result.stdout)
    window_us = window_ns(json_lines((tmp_path / "a.jsonl").read_text())[0]) / 1000
    assert weight(stacks, "sleeps (asyncio_tour.py)") == pytest.approx(100 * window_us, rel=1e-4)
    assert result.stderr == ""
    assert weight(stacks, "[runnable]") > 0 or scene != "churn"


@pytest.mark.any_kernel
@pytest.mark.parametrize("python", [each for each in PYTHONS if "3.14" not in each], ids=release_of)
def test_another_release_is_an_error(python):
    if lists_tasks(python):
        pytest.skip("the system's Python is 3.14")
    target = spawn(python, "-c", "print(flush=True); input()")
    target.readline()
    # Python 3.9 has no section to be known by.
    words = "nor Python 3.14" if "3.9" in python else "only the tasks of Python 3.14"
    assert words in fails("taskwait", "-p", target.pid, 1)
