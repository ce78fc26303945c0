"""When each wait happened: offcputime's --slower and --heatmap."""
import json
import re
import time
from datetime import datetime

import pytest

from harness import IN_GUEST, fails, json_lines, start
from harness.browser import opened_in_each
from harness.procfs import threads_of, wait_until_asleep
from harness.stacks import play, ready

HOOKS = [(), pytest.param(("--stacks-at-switch-out",), marks=pytest.mark.slow)]


def of(events, function):
    return [event for event in events if function in event["stack"]]


def ended(event):
    return datetime.fromisoformat(event["time"]).timestamp()


@pytest.mark.parametrize("hook", HOOKS, ids=["switch-in", "switch-out"])
def test_each_long_wait_has_its_time_length_and_stack(hook, tmp_path):
    target = ready("waiter", "lengths", 3)
    began = time.time()
    result, lines = play("offcputime", target, "--slower", 9.5, "--state", "S", *hook,
                         "-o", "-", "-o", tmp_path / "out.jsonl")
    events = json_lines((tmp_path / "out.jsonl").read_text())
    assert result.stderr == ""
    assert all(event["duration_ns"] >= 9.5e6 and event["state"] == "S" for event in events)
    assert began < ended(events[0]) and ended(events[-1]) < time.time()

    own_ns = [int(line.split()[2]) for line in lines]
    naps = of(events, "nap_100ms")
    assert len(naps) == 3
    for nap, ns in zip(naps, own_ns):
        assert 0.5 * ns < nap["duration_ns"] <= ns
        assert (nap["pid"], nap["tid"], nap["comm"]) == (target.pid, target.pid, "waiter")
        assert not nap["began_before"] and not nap["still_waiting"]
        assert nap["stack"].index("schedule") < nap["stack"].index("nap_100ms")
        assert nap["stack"][-1] == "_start"
    # A thread's waits do not overlap.
    for before, after in zip(events, events[1:]):
        assert ended(after) - after["duration_ns"] / 1e9 > ended(before) - 0.005

    rows = re.findall(r"(?m)^[\d:.]{15} \d+ +\d+ +waiter +S +>?([\d.]+)\n((?:    .*\n)+)\n",
                      result.stdout)
    assert [(float(ms), frames.split()) for ms, frames in rows] == [
        (pytest.approx(event["duration_ns"] / 1e6, abs=0.001), event["stack"]) for event in events]


@pytest.mark.parametrize("hook", HOOKS, ids=["switch-in", "switch-out"])
def test_waits_that_an_edge_of_the_trace_cuts_say_so(hook):
    target = ready("waiter", "edges")
    wait_until_asleep(target.pid)
    tracer = start("offcputime", "-j", "-p", target.pid, "--slower", 50, "--state", "S", *hook)
    for _ in range(2):
        time.sleep(0.1)
        target.send()
        target.readline()
        wait_until_asleep(target.pid)
    time.sleep(0.1)
    events = json_lines(tracer.stop().stdout)
    assert {name: [(event["began_before"], event["still_waiting"]) for event in of(events, name)]
            for name in ("hung_throughout", "hung_at_start", "hung_at_end")} == {
        "hung_throughout": [(True, True)], "hung_at_start": [(True, False)],
        "hung_at_end": [(False, True)]}
    assert sorted(event["tid"] for event in events if event["still_waiting"]) == \
        sorted(threads_of(target.pid))


@pytest.mark.slow
@pytest.mark.long
def test_a_range_of_the_map_has_the_part_of_each_wait_that_lies_in_it(tmp_path):
    page = tmp_path / "out.html"
    target = ready("waiter", "edges")
    wait_until_asleep(target.pid)
    tracer = start("offcputime", "--wall", "--heatmap", "-p", target.pid, "-o", page)
    time.sleep(0.4)
    target.send()
    target.readline()
    wait_until_asleep(target.pid)
    time.sleep(0.4)
    tracer.stop()

    data = json.loads(re.search(r'(?s)id="data"[^>]*>(.*?)</script>', page.read_text())[1])
    timeline = data["timeline"]
    assert sum(timeline["moments"][3::4] + timeline["waits"][3::4]) == sum(data["main"][1::2])
    if IN_GUEST:
        return
    for shown in opened_in_each(page):
        def hung(first_slot, last_slot):
            for name, slot in ("from", 0), ("to", last_slot), ("from", first_slot):
                shown.script("arguments[0].value = arguments[1];"
                             "arguments[0].dispatchEvent(new Event('change'))",
                             shown.find(f"#{name}"), slot / 50)
            return {name: row[2] for name, row in shown.table().items() if "hung_" in name}

        assert hung(2, 12) == {"hung_throughout": "200 ms", "hung_at_start": "200 ms"}
        assert hung(timeline["slots"] - 7, timeline["slots"] - 2) == {
            "hung_throughout": "100 ms", "hung_at_start": "100 ms", "hung_at_end": "100 ms"}
        # As from a link that was made on a longer run's page.
        shown.script("location.hash = 'from=90&to=95'")
        shown.settle()
        assert shown.text("#details") == "No stack is left in this view."


@pytest.mark.any_kernel
@pytest.mark.parametrize("args, words", [
    ("--slower x", "milliseconds"), ("--slower 1 --wall", "exclude each other"),
    ("--slower 1 -i 1", "leave out -i"), ("--slower 1 -f", "text or JSON"),
    ("--slower 2 -M 1000", "exceeds -M"), ("--heatmap", "add --wall"),
    ("--wall --heatmap", "needs -o FILE.html")])
def test_what_cannot_go_together(args, words):
    assert words in fails("offcputime", *args.split(), "--", "true", status=2)
