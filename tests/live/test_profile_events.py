"""profile's events, and the pictures and profiles made of real runs."""
import json
import re
import time
from datetime import datetime, timezone

import pytest

from harness import ARCH, IN_GUEST, fails, json_lines, parse_folded, run, start, weight
from harness.browser import opened_in_each
from harness.faulter import work, work_watched
from harness.flame_page import drawn_texts
from harness.pictures import folded_top, pprof, pprof_top, svg_boxes


def trace(faulter, *args):
    return start("profile", "-p", faulter.pid, *args)


def listed_events():
    return [line.split()[0] for line in run("profile", "--list-events").stdout.splitlines()]


@pytest.mark.parametrize("event, touches, fills", [
    ("page-faults", 500, 200),
    pytest.param("page-faults:u", 500, 0, marks=pytest.mark.slow),
    pytest.param("page-faults:k", 0, 200, marks=pytest.mark.slow)])
def test_page_faults_are_counted_exactly(faulter, event, touches, fills):
    tool = trace(faulter, "-e", event, "-c", 1, "-f")
    work_watched(faulter, [tool], 500, 200)
    stacks = parse_folded(tool.stop().stdout)
    assert weight(stacks, "main", "work", "touch_pages") == touches
    assert weight(stacks, "main", "work", "fill_pages") == fills


@pytest.mark.slow
def test_a_sample_counts_as_the_events_that_it_stands_for(faulter):
    tool = trace(faulter, "-e", "page-faults", "-c", 10, "--format", "json")
    work(faulter, 20000)
    lines = json_lines(tool.stop().stdout)
    assert {(line["event"], line["unit"], line["value"] % 10) for line in lines} == {
        ("page-faults", "events", 0)}
    # Other tasks' faults advance the same counters, so a busy host makes this an estimate.
    assert sum(line["value"] for line in lines) == pytest.approx(20000, rel=0.1)


@pytest.mark.slow
def test_context_switches_match_the_kernels_count(faulter):
    tool = trace(faulter, "-e", "context-switches", "-f")
    switches = work(faulter, naps=100)
    counted = weight(parse_folded(tool.stop().stdout), "take_naps")
    # An emulated nap can be over before the switch.
    assert 10 <= 0.9 * min(switches, 100) <= counted <= switches


@pytest.mark.slow
def test_an_event_that_the_host_lacks_is_an_error():
    listed = listed_events()
    assert {"cpu-clock", "page-faults", "context-switches"} <= set(listed)
    for event in {"cycles", "LLC-load-misses"} - set(listed):
        message = fails("profile", "-e", event, "--", "true")
        assert f"cannot sample {event}; --list-events" in message


@pytest.mark.smoke
def test_cycles(faulter):
    if "cycles" not in listed_events():
        assert not (IN_GUEST and ARCH == "aarch64"), "QEMU emulates a cycle counter"
        pytest.skip("this machine has no cycle counter")
    period = 10_000_000
    tool = trace(faulter, "-e", "cycles", "-c", period, "-f")
    for _ in range(5):
        work(faulter, 3000 if IN_GUEST else 50000)
    stacks = parse_folded(tool.stop().stdout)
    assert weight(stacks, "main", "work") > weight(stacks) / 2
    assert all(stack.weight % period == 0 for stack in stacks)


@pytest.mark.host_only
def test_ratio_of_software_events(faulter, tmp_path):
    tools = [trace(faulter, "--ratio", "page-faults/page-faults:k", "-o", tmp_path / name)
             for name in ("out.svg", "out.pb.gz")]
    work_watched(faulter, tools, 600, 200)
    for tool in tools:
        tool.stop()

    boxes = {title.split()[0]: title for title in svg_boxes((tmp_path / "out.svg").read_text())}
    assert re.fullmatch(r"fill_pages \(200 page-faults, .*; 200 page-faults:k, ratio 1\)",
                        boxes["fill_pages"])
    assert re.fullmatch(r"touch_pages \(600 page-faults, .*; 0 page-faults:k\)",
                        boxes["touch_pages"])
    assert pprof_top(tmp_path / "out.pb.gz")[1]["touch_pages"] == (600, 600)
    assert pprof_top(tmp_path / "out.pb.gz", "-sample_index=1")[1]["fill_pages"][1] == 200


@pytest.mark.host_only
def test_pprof_equals_the_folded_output_of_the_same_events(faulter, tmp_path):
    tools = [trace(faulter, "-e", "page-faults", "-o", tmp_path / name)
             for name in ("out.folded", "out.pb.gz")]
    work_watched(faulter, tools, 600, 200)
    for tool in tools:
        tool.stop()

    stacks = parse_folded((tmp_path / "out.folded").read_text())
    assert weight(stacks) >= 800
    assert pprof_top(tmp_path / "out.pb.gz") == folded_top(stacks)
    raw = pprof(tmp_path / "out.pb.gz", "-raw")
    assert re.search(r"/faulter [0-9a-f]{40} ", raw) and "thread:[faulter]" in raw


@pytest.mark.host_only
@pytest.mark.long
def test_choosing_a_time_range_redraws_the_graph(faulter, tmp_path):
    page = tmp_path / "out.html"
    before = time.time()
    tool = trace(faulter, "-e", "page-faults", "--heatmap", "-o", page)
    after = time.time()
    work_watched(faulter, [tool], touches=600)
    time.sleep(1.1)  # puts the two in different columns
    work_watched(faulter, [tool], fills=200)
    time.sleep(0.1)
    tool.stop()

    for shown in opened_in_each(page):
        def totals():
            return {name: row[2] for name, row in shown.table().items() if name.endswith("_pages")
                    and name.startswith(("touch", "fill"))}

        timeline = json.loads(shown.text("#data"))["timeline"]
        slots, cpus = timeline["moments"][1::4], set(timeline["moments"][2::4])
        seconds = -(-timeline["slots"] // 50)
        pause = max(zip(sorted(slots), sorted(slots)[1:]), key=lambda pair: pair[1] - pair[0])
        width = shown.find("#by-cpu").rect["width"]
        # The middle of each second's column, which starts after the axis.
        middles = [(64 + (width - 64) * (s + 0.5) / seconds) / width for s in range(seconds)]

        assert "--heatmap" in shown.facts()["command"] and shown.facts()["lost"] == "0.00%"
        shown.click("#by-total")
        assert totals() == {"touch_pages": "600", "fill_pages": "200"}
        # The tool's start lies between these, and the map's clock must too.
        assert before <= timeline["startMs"] / 1000 + 0.001 and timeline["startMs"] / 1000 <= after
        second = datetime.fromtimestamp(timeline["startMs"] / 1000 + 1, timezone.utc)
        clock = second.time().isoformat("milliseconds")
        assert clock in drawn_texts(shown)
        assert shown.hover("#by-cpu", middles[1], 0.2)[0].startswith(f"{clock} UTC: second 1")
        shown.drag("#by-cpu", (middles[pause[1] // 50], 0.2), (0.99, 0.2))
        assert totals() == {"fill_pages": "200"}
        assert re.fullmatch(r"Selected 2\d\d page-faults", shown.text("#selected"))
        shown.reload()
        assert totals() == {"fill_pages": "200"}
        shown.back()
        assert len(totals()) == 2
        assert shown.script("return document.getElementById('from').value") == "0"

        shown.drag("#by-offset", (middles[0], 0.95), (middles[pause[0] // 50], 0.005))
        assert totals() == {"touch_pages": "600"}
        shown.press("/", "touch_pages")
        assert "(600 page-faults)" in shown.text("#matched")

        shown.click("#whole-run")
        by_cpu = []
        for cpu in cpus:
            shown.find(f"#cpu [value='{cpu}']").click()
            by_cpu += map(int, totals().values())
        assert sum(by_cpu) == 800


@pytest.mark.slow
@pytest.mark.any_kernel
def test_a_histogram_tool_draws_its_intervals(faulter, tmp_path):
    tool = start("runqlat", "-p", faulter.pid, "-o", tmp_path / "out.svg", 0.05)
    switches = work(faulter, naps=300)
    tool.stop()
    counts = [int(title.split(": ")[1].split()[0])
              for title in svg_boxes((tmp_path / "out.svg").read_text())]
    assert len(counts) > 1 and sum(counts) >= switches * 0.9
