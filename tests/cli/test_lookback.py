"""lookback, on a night that is made from the stored lines."""
import copy
import json
import os
import random
import re
from datetime import datetime, timedelta
from xml.etree import ElementTree

import pytest

from harness import ROOT, fails, json_lines, run
from harness.pictures import SVG, svg_boxes, svg_texts

STORED = ROOT / "tests/samples/runs-1"
RESOURCES = {line["resource"]: line for line in json_lines((STORED / "usecheck.jsonl").read_text())}
STATES, = json_lines((STORED / "tstates.jsonl").read_text())
MIDNIGHT = datetime(2026, 1, 31)
UTC = {**os.environ, "TZ": "UTC"}


def at(minute, line, **changes):
    """Ten seconds from that minute. A dictionary updates the line's own."""
    line, start = copy.deepcopy(line), MIDNIGHT + timedelta(minutes=minute)
    line.update(start=f"{start.isoformat()}Z", end=f"{start.isoformat()[:-2]}10Z")
    for key, value in changes.items():
        line[key] = {**line.get(key, {}), **value} if isinstance(value, dict) else value
    return line


def cpu(minute, waiting=0.1, **changes):
    return at(minute, RESOURCES["cpu"], flags=["threads_waiting"] * (waiting >= 0.5),
              saturation={"threads_waiting": waiting}, **changes)


def threads(minute, pid, comm, **seconds):
    return at(minute, STATES, pid=pid, tid=pid, comm=comm,
              states_ns={state: round(seconds.get(state, 0) * 1e9)
                         for state in STATES["states_ns"]})


def night():
    """Six hours, with no run in the second, a CPU stall from 03:10 and a slow disk at 05:00."""
    for minute in *range(60), *range(120, 360):
        waiting = {190: 3, 191: 7.5, 192: 2}.get(minute, 0.1)
        yield cpu(minute, waiting, top={"cpu_ratio": [{"pid": 7, "comm": "gzip", "value": 1}]},
                  top_services={"cpu_ratio": [{"service": "backup.service", "value": 1}]})
        yield at(minute, RESOURCES["disk"],
                 saturation={"mean_latency_seconds": 0.2 if minute == 300 else 0.012})
        yield at(minute, RESOURCES["tcp"], errors={"retransmits": 9},
                 flags=["retransmits"] * (minute in (20, 21, 23)))
        yield threads(minute, 1, "cron", disk=6 if minute == 300 else 0, lock=10)
        for pid in 2, 3, 4:
            yield threads(minute, pid, "postgres", user=1, disk=4 if minute == 300 else 0.1)


def look(lines, *args):
    result = run("lookback", *args, env=UTC,
                 input="".join(json.dumps(line) + "\n" for line in lines))
    assert result.stderr == ""
    return result.stdout


def episodes(text):
    return [" ".join(line.split()[1:]) for line in text.partition("\nFROM ")[2].splitlines()[1:]]


def strip(text, name):
    return re.search(rf"^  {name} *\|(.*)\|", text, re.MULTILINE)[1]


NIGHT = list(night())
EPISODES = ["00:20:00 00:21:10 2 9! - tcp: retransmits",
            "00:23:00 00:23:10 1 9! - tcp: retransmits",
            "03:10:00 03:12:10 3 7.5! 0.1 cpu: threads waiting backup.service",
            "05:00:00 05:00:10 1 200 ms* 12 ms disk vda: mean latency",
            "05:00:00 05:00:10 1 1.8* 0.03 threads: disk postgres"]


def test_the_stalls_are_found_and_what_is_usual_is_not():
    text = look(NIGHT)
    assert "vm, 2026-01-31 00:00:00 to 05:59:10 UTC, 300 runs" in text
    assert episodes(text) == EPISODES
    waiting = strip(text, "threads waiting")
    minutes = 360 / len(waiting)
    assert waiting.count("█") == 1 and abs(waiting.index("█") * minutes - 191) < minutes
    gap = re.search("/+", waiting)
    assert abs(gap.start() * minutes - 60) < minutes and abs(gap.end() * minutes - 120) < minutes
    assert re.fullmatch(" +█+ +/+ +", strip(text, "retransmits"))


def test_order_and_repeats_change_nothing():
    lines = NIGHT * 2
    random.Random(1).shuffle(lines)
    # Workers are added up by name only where a window's lines are together.
    assert look(lines).replace("cron\n", "postgres\n") == look(NIGHT)


def test_a_range_keeps_what_is_usual():
    text = look(NIGHT, "--from", "2026-01-31 05:00", "--to", "2026-01-31 05:01")
    assert ", 1 run\n" in text and episodes(text) == EPISODES[3:]


def test_only_the_worst_episodes_are_listed():
    lines = [cpu(minute, minute % 2 * minute) for minute in range(10)]
    assert [line.split()[3] for line in episodes(look(lines, "--top", 2))[:2]] == ["7!", "9!"]
    assert "(3 more " in look(lines, "--top", 2)
    assert len(episodes(look(lines, "--top", 0))) == 5


def test_an_episode_ends_at_a_long_gap_and_may_last_days():
    assert len(episodes(look([cpu(0, 1), cpu(60, 1), cpu(130, 1)]))) == 2
    assert episodes(look([cpu(60 * hour, 1) for hour in range(37)]))[0].startswith(
        "00:00:00 +1.5 d 37 ")


def test_only_a_run_for_its_cgroup_says_that_it_was_well():
    def cgroup(minute, kind, **changes):
        return at(minute, RESOURCES["cpu"], resource=kind, name="db", **{"flags": [], **changes})

    lines = [cpu(minute) for minute in range(40)]
    lines += [cgroup(minute, "cgroup_cpu", saturation={"throttled_periods": 5},
                     flags=["throttled_periods"]) for minute in range(20, 40, 2)]
    # A descendant's limit has a line only where it was reached.
    lines += [cgroup(minute, "cgroup_disk", saturation={"at_limit_ratio": 1},
                     flags=["at_limit_ratio"]) for minute in (22, 30)]
    text = look(lines)
    assert episodes(text) == ["00:20:00 00:38:10 10 5! - cgroup cpu db: throttled periods",
                              "00:22:00 00:22:10 1 100.0%! 100.0% cgroup disk db: at limit",
                              "00:30:00 00:30:10 1 100.0%! 100.0% cgroup disk db: at limit"]
    assert set(strip(text, "throttled periods")) == {"/", "█"}


def test_a_period_has_its_worst():
    heading, *rows = look(NIGHT, "--every", "1h").split("\n\n")[1].splitlines()[:-1]
    end = heading.index("WAITING") + len("WAITING")
    assert [(row[11:16], row[end - 5:end + 1].strip()) for row in rows] == [
        ("00:00", "0.1"), ("02:00", "0.1"), ("03:00", "7.5!"), ("04:00", "0.1"), ("05:00", "0.1")]
    assert rows[0].endswith(" tcp: retransmits") and " 200 ms*" in rows[4]


def test_hosts_are_kept_apart():
    lines = [cpu(0, 2, host="web1"), cpu(0, 3, host="web2"), cpu(0, 4, host="db")]
    assert episodes(look(lines, "--host", "web*")) == [
        "00:00:00 00:00:10 1 2! 2 web1 cpu: threads waiting",
        "00:00:00 00:00:10 1 3! 3 web2 cpu: threads waiting"]


def test_an_unknown_figure_is_not_drawn_as_zero():
    lines = [cpu(minute, utilization={"busy_ratio": None if minute >= 100 else 1})
             for minute in range(200)]
    assert re.fullmatch("█{30,36}/{30,36}", strip(look(lines), "busy"))


def test_the_picture_has_the_stall_where_its_time_is():
    picture = look(NIGHT, "--format", "svg")
    bar = svg_boxes(picture)[
        "2026-01-31 03:11:00 to 03:11:10 UTC: threads waiting 7.5, top: backup.service"]
    ticks = {text.text: float(text.get("x"))
             for text in ElementTree.fromstring(picture).iter(SVG + "text")}
    assert float(bar["x"]) == pytest.approx(
        ticks["03:00"] + (ticks["04:00"] - ticks["03:00"]) * 11 / 60, abs=4)
    assert episodes("\n" + "\n".join(svg_texts(picture))) == EPISODES


def test_names_stay_text():
    name = "</text><script>&\"\x1b[2J\n"
    lines = [cpu(0, 2, host=name, name=name, top={"cpu_ratio": [{"comm": name}]}),
             at(0, RESOURCES["tcp"], resource=name, errors={name: 1}, flags=[name])]
    picture = look(lines, "--format", "svg", "--title", name)
    assert {element.tag.removeprefix(SVG) for element in ElementTree.fromstring(picture).iter()} \
        <= {"svg", "title", "style", "rect", "defs", "pattern", "path", "text", "g"}
    assert "</text><script>&\"?[2J?" in svg_texts(picture)
    for args in (), ("--every", "1m"):
        assert "\x1b" not in look(lines, "--title", name, *args)


def test_the_first_releases_folder_is_read():
    result = run("lookback", *sorted(STORED.glob("*.jsonl")), env=UTC)
    assert result.stderr == "" and ", 2 runs\n" in result.stdout
    assert episodes(result.stdout) == ["14:37:08 14:37:08 1 2.84! 2.84 cpu: threads waiting"]
    assert re.search(r"^  runnable .*\| 0.294$", result.stdout, re.MULTILINE)


def test_a_stored_limit_is_named():
    text = run("lookback", ROOT / "tests/samples/usecheck-limits-1.jsonl").stdout
    growth, disk = episodes(text)
    assert growth.endswith(" 4.98 MiB/s! - cgroup memory /sys/fs/cgroup/blkio/limits-db: growth "
                           "grower")
    assert disk.endswith(" loop0, limit of /sys/fs/cgroup/blkio/limits-db: at limit dd")


@pytest.mark.parametrize("damage, reason", [
    (cpu(1, utilization={"busy_ratio": "1"}), "utilization"), (cpu(1, -1), "saturation"),
    (cpu(1, end="2026-01-30T00:00:00Z"), "end"), (threads(1, 1, "a", disk=-1), "states_ns"),
    (cpu(1, tool="USECHECK"), "schema or tool")])
def test_a_damaged_line_is_skipped_aloud(damage, reason):
    result = run("lookback", input=f"{json.dumps(cpu(0))}\n{json.dumps(damage)}\n")
    assert f":2: a missing or wrong value for {reason}; skipped 1 line" in result.stderr
    assert ", 1 run\n" in result.stdout


def test_what_cannot_be_read_is_an_error():
    assert "has lines of runqlat" in fails("lookback", STORED / "runqlat.jsonl")
    assert "no file has a run" in fails("lookback", *STORED.glob("func*.jsonl"))
    assert "no run matches" in fails("lookback", "--host", "other", STORED / "tstates.jsonl")
    assert "upgrade" in fails("lookback", input=json.dumps(cpu(0, schema=2)))
