"""histmerge, and through it the snapshot reader and the Prometheus file."""
import ast
import json
import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ROOT, fails, json_lines, need, run, sh
from harness.metrics import read_metrics

SNAPSHOTS = ROOT / "tests/samples/snapshots-1.jsonl"
METRICS = ROOT / "tests/samples/metrics-1.prom"
FAST, SLOW = (1000, 1023), (1000000, 1023999)  # two buckets


def snapshot(fast=0, slow=0, hour=0, host="a", lost=0, **group):
    buckets = [[*edges, count] for edges, count in ((FAST, fast), (SLOW, slow)) if count]
    return {
        "val_type": "usecs", "schema": 1, "tool": "biolatency", "host": host, "lost": lost,
        "start": f"2026-01-31T{hour:02}:00:00Z", "end": f"2026-01-31T{hour:02}:00:10Z",
        "count": fast + slow, "sum_ns": fast * FAST[0] + slow * SLOW[0], "buckets": buckets,
        "max_ns": buckets[-1][0] if buckets else 0, "group_by": list(group), **group,
    }


def text(*snapshots):
    return "".join(json.dumps(one) + "\n" for one in snapshots)


FLEET = text(snapshot(90, 0, disk="sda"), snapshot(0, 3, disk="sdb"),
             snapshot(5, 2, hour=1, disk="sda"), snapshot(hour=2),
             snapshot(100, 0, host="b", disk="sda"))


def merge(*args, data=FLEET):
    return json_lines(run("histmerge", "-j", *args, input=data).stdout)


def pick(lines, *keys):
    return [tuple(line.get(key) for key in keys) for line in lines]


def test_everything_adds_up_exactly():
    [line] = merge()
    assert line["buckets"] == [[*FAST, 195], [*SLOW, 5]]
    assert pick([line], "count", "sum_ns", "max_ns", "host", "observed_ns") == [
        (200, 5195000, 1000000, "*", 40 * 10**9)]
    assert (line["start"], line["end"]) == ("2026-01-31T00:00:00.000000Z",
                                            "2026-01-31T02:00:10.000000Z")
    assert FAST[0] <= line["p90_ns"] <= FAST[1] and line["p99_ns"] == SLOW[0]
    assert line["data"][9] == {"interval-start": 512, "interval-end": 1023, "count": 5}


def test_merging_in_stages_gives_the_same():
    stage = run("histmerge", "-j", "--by", "host,disk", "--every", "1h", input=FLEET).stdout
    assert merge(data=stage) == merge()
    assert [ast.literal_eval(line) for line in stage.splitlines()] == json_lines(stage)


@pytest.mark.parametrize("args, expected", [
    (["--by", "host"], [("a", None, 100), ("b", None, 100)]),
    (["--by", "disk"], [("*", "sda", 197), ("*", "sdb", 3)]),
    (["--every", "1h"], [("*", None, 193), ("a", None, 7), ("a", None, 0)]),
    (["--host", "[b-z]"], [("b", None, 100)]),
    (["--group", "disk=sdb"], [("*", None, 3)]),
    (["--group", "disk=sdb", "--group", "disk=sda"], [("*", None, 200)]),
    (["--from", "2026-01-31T02:00+01:00", "--to", "2026-01-31T02:00Z"], [("a", None, 7)]),
])
def test_choosing_and_keeping_apart(args, expected):
    assert pick(merge(*args), "host", "disk", "count") == expected


def test_different_measures_never_merge():
    data = text(snapshot(1), {**snapshot(2), "variant": "queued"}, {**snapshot(3), "tool": "other"})
    assert pick(merge(data=data), "tool", "variant", "count") == [
        ("biolatency", None, 1), ("biolatency", "queued", 2), ("other", None, 3)]


def test_loss_is_carried_and_reported():
    data = text(snapshot(lost=4), snapshot(1, disk="sda"), snapshot(1, hour=1, lost=2))
    result = run("histmerge", "-j", "--by", "disk", input=data)
    assert pick(json_lines(result.stdout), "disk", "count", "lost") == [(None, 1, 6), ("sda", 1, 0)]
    assert "6 events were lost" in result.stderr


def test_a_copy_among_the_files_counts_once(tmp_path):
    log, new = FLEET + text(snapshot(hour=3, lost=4)), text(snapshot(0, 3, disk="sdc"))
    (tmp_path / "log").write_text(log)
    (tmp_path / "log.1").write_text(log + new)
    for tool, *args in ("histmerge", "-j"), ("histmerge", "--group", "disk=sdb"), ("heatmap",):
        once = run(tool, *args, input=log + new)
        twice = run(tool, *args, "log", "log.1", cwd=tmp_path)
        assert (twice.stdout, twice.stderr) == (once.stdout, once.stderr)
    assert pick(merge(data=log + log + new), "count", "lost") == [(203, 4)]


def test_each_function_has_the_time_in_which_it_was_watched(tmp_path):
    def timed(name, fast, hour):
        return {**snapshot(fast, hour=hour, **({"function": name} if fast else {})),
                "tool": "funclatency", "watched": {"function": name}}

    data = text(timed("f", 5, 0), timed("g", 7, 1), timed("f", 0, 2))
    merged = merge("--by", "function", data=data)
    assert pick(merged, "function", "count", "observed_ns") == [("f", 5, 2e10), ("g", 7, 1e10)]
    assert merge("--by", "function", data=text(*merged)) == merged
    assert pick(merge(data=text(*merged)), "count", "observed_ns", "watched") == [(12, 3e10, None)]
    run("histmerge", "--by", "function", "-o", tmp_path / "a.prom", input=data)
    assert read_metrics(tmp_path / "a.prom")[
        'tracewell_funclatency_observed_seconds_total{function="g"}'] == 10
    assert "funclatency, function = g: 7 events" in run("heatmap", "--by", "function",
                                                        input=data).stdout


def test_text_in_another_unit():
    lines = run("histmerge", "-me", "--host", "a", input=FLEET, env={"TZ": "UTC"}).stdout
    assert lines.split("\n") == [
        "biolatency on a, 2026-01-31 00:00:00 to 2026-01-31 02:00:10, 30.0 s observed", "",
        "     msecs               : count     distribution",
        "         0 -> 1          : 100      |" + "*" * 40 + "|", "",
        "avg = 0 msecs, total: 5 msecs, count: 100", "", ""]


@pytest.mark.parametrize("data, warning", [
    (FLEET.replace("\n", "\r\n"), ""),
    ("\ufeff" + FLEET.replace("\n", "\n\ufeff", 1), ""),
    ("\n \n" + FLEET.replace("\n", "\n\n"), ""),
    (FLEET.rstrip(), ""),
    (FLEET.replace("\n", "", 1), ""),
    ("\0" * 100 + FLEET, ""),
    (FLEET.replace('"count": 90', '"count": 9e1'), ""),
    ("Tracing block device I/O...\n" + FLEET, ":1: not a JSON object; skipped 1 line"),
    (FLEET + FLEET[:50], ":6: a JSON object that is cut short"),
    (FLEET[:50] + "\n" + FLEET, ":1: a JSON object that is cut short"),
    (FLEET + text({**snapshot(5), "count": 6}), ":6: a missing or wrong value for count"),
    (FLEET + text({**snapshot(5), "sum_ns": 1}), "wrong value for sum_ns"),
    (FLEET + text({**snapshot(5), "buckets": [[1000, 1999, 5]]}), "wrong value for buckets"),
], ids=range(13))
def test_untidy_files_give_the_clean_result(data, warning):
    result = run("histmerge", "-j", input=data)
    assert json_lines(result.stdout) == merge()
    assert warning in result.stderr and result.stderr.count("\n") == bool(warning)


@pytest.mark.parametrize("data, cause", [
    (b"", "in.jsonl:1: empty"),
    (b"\nmain;f 3\n", "in.jsonl:2: not a JSON object, and no line is a snapshot"),
    (FLEET.encode() + b"x" * (2 << 20), "in.jsonl:6: the line is over"),
    (text({**snapshot(), "schema": 2}).encode(), "in.jsonl:1: the snapshot's schema is later"),
    (FLEET.encode("utf-16"), "UTF-16"),
    (json.dumps(snapshot(1), indent=2).encode(), "in.jsonl:1: indented JSON (jq -c"),
    (json.dumps([snapshot(1)]).encode(), "in.jsonl:1: a JSON array (jq -c"),
    (text(snapshot(lost=2**62), snapshot(lost=2**62, hour=1)).encode(), "passes 2^63"),
], ids=range(8))
def test_unusable_input(tmp_path, data, cause):
    (tmp_path / "in.jsonl").write_bytes(data)
    assert cause in fails("histmerge", tmp_path / "in.jsonl")


@pytest.mark.parametrize("args, status, cause", [
    (["--host", "nobody"], 1, "no snapshot matches"),
    (["--group", "disk=sdz"], 1, "no snapshot matches"),
    (["--by", "dsk"], 1, "--by dsk"),
    (["/no/such/file"], 1, "/no/such/file"),
    (["--from", "31/01/2026"], 2, "2026-01-31 12:00"),
    (["--from", "1h", "--to", "2h"], 2, "later than"),
    (["--by", "host", "--format", "prometheus"], 2, "--host"),
])
def test_mistakes(args, status, cause):
    assert cause in fails("histmerge", *args, status=status, input=FLEET)


def test_names_stay_text(tmp_path):
    data = text(snapshot(1, host="\x1b[2J", disk='a"\\\n\x1b]0;}'))
    assert "\x1b" not in run("histmerge", "--by", "disk", input=data).stdout
    assert merge("--by", "disk", data=data)[0]["disk"] == 'a"\\\n\x1b]0;}'
    for _ in range(2):
        run("histmerge", "--by", "disk", "-o", tmp_path / "a.prom", input=data)
    assert read_metrics(tmp_path / "a.prom")[
        r'tracewell_biolatency_seconds_count{disk="a\"\\??]0;}"}'] == 2
    sh(need("promtool"), "check", "metrics", input=(tmp_path / "a.prom").read_text())


def test_files_of_the_first_release_still_open(tmp_path):
    result = run("histmerge", "-j", "--by", "flags", SNAPSHOTS)
    assert result.stderr == ""
    assert pick(json_lines(result.stdout), "tool", "flags", "count")[:3] == [
        ("biolatency", "Flush", 5), ("biolatency", "Idle-Sync-Write", 5), ("biolatency", None, 10)]
    totals = shutil.copy(METRICS, tmp_path)
    run("histmerge", "--by", "disk,flags", "-o", totals, SNAPSHOTS)
    metrics = read_metrics(totals)
    assert metrics['tracewell_biolatency_seconds_count{disk="loop0",flags="Flush"}'] == 10
    assert metrics['tracewell_biolatency_seconds_sum{disk="loop0",flags="Flush"}'] == 0.006208356


def test_overlapping_runs_add_to_a_prometheus_file(tmp_path):
    file = tmp_path / "a.prom"
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: run("histmerge", "-o", file, input=FLEET), range(24)))
    metrics = read_metrics(file)
    assert [metrics[f"tracewell_biolatency_{name}"] / 24 for name in (
        'seconds_bucket{le="0.000001"}', 'seconds_bucket{le="0.000002"}',
        'seconds_bucket{le="0.001024"}', "seconds_count", "observed_seconds_total",
        "lost_events_total")] == [0, 195, 200, 200, 40, 0]
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize("args, series", [([], ""), (["--by", "disk"], '{disk="sda"}')])
def test_the_line_that_holds_only_loss_makes_no_series(tmp_path, args, series):
    run("histmerge", *args, "-o", tmp_path / "a.prom",
        input=text(snapshot(lost=4), snapshot(1, disk="sda")))
    metrics = read_metrics(tmp_path / "a.prom")
    assert [name for name in metrics if "_count" in name] == [
        "tracewell_biolatency_seconds_count" + series]
    assert metrics["tracewell_biolatency_lost_events_total"] == 4


@pytest.mark.parametrize("change", [str.rstrip, lambda old: old + " \n\n",
                                    lambda old: old.replace("\n", " \r\n")], ids=range(3))
def test_a_prometheus_file_that_an_editor_saved_keeps_its_totals(tmp_path, change):
    clean, saved = tmp_path / "clean.prom", tmp_path / "saved.prom"
    for file, contents in (clean, METRICS.read_text()), (saved, change(METRICS.read_text())):
        file.write_text(contents)
        run("histmerge", "-o", file, input=FLEET)
    assert saved.read_bytes() == clean.read_bytes()


def test_label_sets_are_bounded_and_the_total_holds(tmp_path):
    warnings = [run("histmerge", "--by", "disk", "-o", tmp_path / "a.prom",
                    input=text(*(snapshot(1, disk=f"d{n}") for n in range(first, first + 200))))
                .stderr.count("over 256 label sets") for first in (0, 200, 400)]
    assert warnings == [0, 1, 0]
    counts = {name: value for name, value in read_metrics(tmp_path / "a.prom").items()
              if "_count" in name}
    assert (len(counts), sum(counts.values())) == (257, 600)
    assert counts['tracewell_biolatency_seconds_count{overflow="true"}'] == 344


def test_a_series_that_the_file_has_never_overflows(tmp_path):
    many = text(*(snapshot(1, disk=f"d{n}") for n in range(300)), snapshot(1, disk="z"))
    for data in text(snapshot(1, disk="z")), many:
        run("histmerge", "--by", "disk", "-o", tmp_path / "a.prom", input=data)
    assert read_metrics(tmp_path / "a.prom")['tracewell_biolatency_seconds_count{disk="z"}'] == 2
    stream = run("histmerge", "--by", "disk", "--format", "prometheus", input=many)
    assert stream.stdout.count("_count{") == 257 and stream.stderr.count("\n") == 1


def test_long_labels_that_begin_alike_stay_apart(tmp_path):
    data = text(*(snapshot(1, cgroup="/é" * 100 + end) for end in "ab"))
    for _ in range(2):
        run("histmerge", "--by", "cgroup", "-o", tmp_path / "a.prom", input=data)
    assert [count for name, count in read_metrics(tmp_path / "a.prom").items()
            if "_count" in name] == [2, 2]


@pytest.mark.parametrize("change, cause", [
    (lambda old: "node_load1 0.5\n", "not a Tracewell metrics file"),
    (lambda old: old.replace("format 1", "format 2"), "a later Tracewell"),
    (lambda old: old[:1000], "damaged"),
    (lambda old: old[:old.index("# End")], ":68: the file is damaged"),
    (lambda old: old + "node_load1 0.5\n", ":69: the file is damaged"),
    (lambda old: old.replace('"+Inf"} 5', '"+Inf"} 4', 1), ":30: the file is damaged"),
    (lambda old: old.replace('"Flush"} 5', '"Flush"} 6'), ":32: the file is damaged"),
    (lambda old: old.replace("0.000002", "0.000003", 1), ":5: the file is damaged"),
    (lambda old: old.replace("total 0\n", "total -1\n"), ":67: the file is damaged"),
], ids=range(9))
def test_a_foreign_or_damaged_prometheus_file_is_left_alone(tmp_path, change, cause):
    file, contents = tmp_path / "a.prom", change(METRICS.read_text())
    file.write_text(contents)
    assert cause in fails("histmerge", "-o", file, input=FLEET)
    assert file.read_text() == contents


def test_a_failed_write_keeps_the_totals(tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    file = tmp_path / "a.prom"
    shutil.copy(METRICS, file)
    assert "a.prom" in fails("histmerge", "-o", file, input=FLEET, preexec_fn=limit_file_size)
    assert file.read_text() == METRICS.read_text() and list(tmp_path.iterdir()) == [file]


def test_order_and_an_empty_file_change_nothing(tmp_path):
    lines = [snapshot(1, hour=hour, disk=disk) for disk in "ab" for hour in (0, 1)]
    (tmp_path / "full").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (tmp_path / "empty").touch()
    result = run("histmerge", "-j", tmp_path / "full", tmp_path / "empty")
    [merged] = json_lines(result.stdout)
    assert (merged["count"], merged["observed_ns"]) == (4, 20 * 10**9)
    assert "empty is empty" in result.stderr
