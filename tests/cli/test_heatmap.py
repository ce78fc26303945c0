"""heatmap, as a still picture, as text and in a browser."""
import datetime
import json
import os

import pytest

from harness import fails, run
from harness.browser import PHONE
from harness.pictures import svg_boxes, svg_texts

NOON = datetime.datetime(2026, 1, 31, 12, tzinfo=datetime.timezone.utc)
UTC = {**os.environ, "TZ": "UTC"}
# The edges of two fine buckets, near 100 µs and 10 ms.
FAST, SLOW = (98304, 102399), (9961472, 10485759)


def snapshot(second, fast=0, slow=0, length=1, tool="biolatency", host="db1", lost=0, **group):
    filled = [(edges, count) for edges, count in ((FAST, fast), (SLOW, slow)) if count]
    start, end = ((NOON + datetime.timedelta(seconds=at)).isoformat()
                  for at in (second, second + length))
    return json.dumps({
        "schema": 1, "tool": tool, "host": host, "start": start, "end": end, "val_type": "usecs",
        "group_by": list(group), **group, "count": fast + slow, "lost": lost,
        "sum_ns": sum(edges[0] * count for edges, count in filled),
        "max_ns": filled[-1][0][0] if filled else 0,
        "buckets": [[*edges, count] for edges, count in filled]}) + "\n"


# Ten seconds: an outlier in the third, no data in the fifth and sixth, and an idle eighth.
DISK = "".join(snapshot(second, fast=0 if second == 7 else 100, slow=int(second == 2))
               for second in (0, 1, 2, 3, 6, 7, 8, 9))
QUEUE = snapshot(2, slow=5, tool="runqlat", lost=3) + snapshot(4, fast=7, tool="runqlat")


def draw(data, *args):
    return run("heatmap", *args, input=data, env=UTC)


def columns(data, *args):
    """The left edge and the width of each, by its time and its count."""
    boxes = svg_boxes(draw(data, "--format", "svg", *args).stdout)
    return {title.split(",")[0].removeprefix("2026-01-31 "): (int(box["x"]), int(box["width"]))
            for title, box in boxes.items()}


def headings(data, *args):
    return [line.split(", p50")[0] for line in draw(data, *args).stdout.splitlines()[2:]
            if " event" in line]


def test_panels_share_one_time_axis_and_gaps_stay():
    found = columns(DISK + QUEUE)
    assert len(found) == 10
    left, width = found["12:00:00 to 12:00:01 UTC: 100 events"]
    assert found["12:00:02 to 12:00:03 UTC: 101 events"] == (left + 2 * width, width)
    assert found["12:00:02 to 12:00:03 UTC: 5 events"] == (left + 2 * width, width)
    assert found["12:00:03 to 12:00:04 UTC: 100 events"] == (left + 3 * width, width)
    assert found["12:00:07 to 12:00:08 UTC: 0 events"] == (left + 7 * width, width)


def test_text_tells_outliers_gaps_and_idle_time_apart():
    lines = draw(DISK).stdout.splitlines()
    assert lines[1] == "db1, 2026-01-31 12:00:00 to 12:00:10 UTC, 0 events lost"
    rows = [line.split("|") for line in lines if "|" in line]
    by_second = {label.strip(): cells[4::9] for label, cells, _ in rows}
    assert by_second["8.39 ms"] == "  . //    "
    assert by_second["98.3 µs"] == "@@@@//@ @@"
    assert "\x1b" not in "".join(lines)


def test_months_of_cron_keep_every_event_and_show_an_outage():
    hours = [hour for hour in range(90 * 24) if not 30 * 24 <= hour < 40 * 24]
    found = columns("".join(snapshot(3600 * hour, fast=3, length=10) for hour in hours))
    assert sum(int(title.split()[-2]) for title in found) == 3 * len(hours)
    edges = sorted(found.values())
    gaps = [b[0] - a[0] - a[1] for a, b in zip(edges, edges[1:]) if b[0] > a[0] + a[1]]
    assert gaps == [pytest.approx(1080 / 9, abs=3)]


def test_hosts_add_up_although_their_intervals_are_offset():
    data = "".join(snapshot(second + offset, fast=10, host=host)
                   for second in range(5) for host, offset in (("a", 0), ("b", 0.3)))
    assert [title.split(": ")[1] for title in columns(data)] == ["20 events"] * 5
    assert headings(data, "--by", "host") == ["biolatency on a: 50 events",
                                              "biolatency on b: 50 events"]


def test_a_group_with_no_line_was_idle_and_the_least_busy_share_a_panel():
    data = snapshot(0, fast=1, disk="sda") + snapshot(1, fast=2, disk="sdb")
    assert headings(data) == ["biolatency: 3 events"]
    assert "12:00:01 to 12:00:02 UTC: 0 events" in columns(data, "--by", "disk")

    found = headings("".join(snapshot(0, fast=pid, pid=pid) for pid in range(1, 21)), "--by", "pid")
    assert found[0] == "biolatency, pid = 6: 6 events"
    assert found[15:] == ["biolatency, 5 others: 15 events"]


def test_an_untidy_file_with_a_cut_last_line_gives_the_clean_result():
    result = draw("\ufeffTracing...\n\n" + DISK.replace("\n", "\r\n") + snapshot(10, fast=1)[:70])
    assert result.stdout == draw(DISK).stdout
    assert "standard input:1: " in result.stderr and "skipped 2 lines" in result.stderr


HOSTILE = "</script><img src=x onerror=console.error(1)>]]>"


def test_hostile_names_stay_text():
    data = snapshot(0, fast=1, host=HOSTILE + "\x1b[2J", disk=HOSTILE)
    name = f"biolatency on {HOSTILE}?[2J, disk = {HOSTILE}"
    assert name in svg_texts(draw(data, "--by", "host,disk", "--format", "svg").stdout)
    assert headings(data, "--by", "host,disk") == [f"{name}: 1 event"]


def test_histmerge_draws_too():
    picture = run("histmerge", "--every", "5s", "--format", "svg", input=DISK, env=UTC).stdout
    assert [title.split(": ")[1].split(",")[0] for title in svg_boxes(picture)] == [
        "401 events", "300 events"]


LATE = "".join(snapshot(second + 0.95, fast=100, slow=int(second == 2)) for second in range(4))


def test_times_keep_their_fraction_and_their_zone():
    assert "12:00:02.950 to 12:00:03.950 UTC: 101 events" in columns(LATE)
    assert "db1, 2026-01-31 12:00:00.950 to 12:00:04.950 UTC, " in draw(LATE).stdout
    # The axis marks whole seconds, the first of them 0.05 s into 4 s of 1,080 pixels.
    assert '<text x="84.0" y="331.0" class="note mid">12:00:01<' in draw(
        LATE, "--format", "svg").stdout

    summer = {**UTC, "TZ": "WIN0SUM,J31/12:00:02,J300"}
    assert "12:00:00.950 WIN to 13:00:04.950 SUM" in run("heatmap", input=LATE, env=summer).stdout


def test_mistakes():
    assert "standard input:1: " in fails("heatmap", input="app;main 1\n")
    assert "--by disk" in fails("heatmap", "--by", "disk", input=DISK)
    assert "does not apply" in fails("heatmap", "--format", "json", status=2)


@pytest.mark.host_only
def test_the_page_gives_every_panels_figures_at_one_time(browser, tmp_path):
    draw(DISK + QUEUE.replace("db1", HOSTILE), "--by", "host", "-o", tmp_path / "out.html")
    with browser.open(tmp_path / "out.html") as shown:
        assert shown.facts() == {"from": "2 hosts", "events lost": "3",
                                 "time": "2026-01-31 12:00:00 to 12:00:10 UTC"}
        time, disk, cell, queue = shown.hover("#map svg", 0.28, 0.087)
        assert time == "2026-01-31 12:00:02 to 12:00:03 UTC"
        assert disk.startswith("biolatency on db1: 101 events, p50 100 µs")
        assert cell == "↳ 1 from 8.39 ms to 10.5 ms"
        assert queue.startswith(f"runqlat on {HOSTILE}: 5 events")

        shown.press("RIGHT", "RIGHT", "RIGHT")
        assert shown.texts("#tooltip div")[1] == "biolatency on db1: no data"
        assert shown.texts("img") == []


@pytest.mark.host_only
def test_each_interval_has_its_true_time_by_pointer_and_by_keyboard(browser, tmp_path):
    draw(LATE + snapshot(1.25, fast=7, length=3, tool="runqlat"), "-o", tmp_path / "out.html")
    with browser.open(tmp_path / "out.html") as shown:
        time, _, _, queue = shown.hover("#map svg", 0.6, 0.3)
        assert time == "2026-01-31 12:00:02.950 to 12:00:03.950 UTC"
        assert queue.endswith(" (2026-01-31 12:00:01.250 to 12:00:04.250 UTC)")

        def after(*keys):
            shown.press(*keys)
            return shown.texts("#tooltip:not([hidden]) div")

        assert after("HOME")[0] == "2026-01-31 12:00:00.950 to 12:00:01.950 UTC"
        assert after("END")[0] == "2026-01-31 12:00:03.950 to 12:00:04.950 UTC"
        assert after("LEFT", "UP")[2] == "↳ 1 from 8.39 ms to 10.5 ms"
        assert after("DOWN")[2] == "↳ 100 from 98.3 µs to 115 µs"
        assert after("DOWN")[0] == "2026-01-31 12:00:01.250 to 12:00:04.250 UTC"
        assert after("ESCAPE") == []


@pytest.mark.host_only
def test_the_page_in_the_dark_and_on_a_phone(browser, tmp_path):
    draw(DISK + QUEUE.replace("db1", "h" * 60), "--by", "host", "-o", tmp_path / "out.html")
    with browser.open(tmp_path / "out.html") as shown:
        shown.prefer("dark")
        shown.resize(*PHONE)
        shown.press("END")
        assert (shown.overflow(), shown.faint_texts()) == (0, [])
        assert shown.faint_fills("#map rect[fill^='#']") == []
        assert shown.find("#map text").rect["height"] >= 11
        for selector in "#ring", "#tooltip":
            box = shown.find(selector).rect
            assert 0 <= box["x"] and box["x"] + box["width"] <= PHONE[0]
