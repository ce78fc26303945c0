"""The readers of snapshots, on what two runs of reqlat stored."""
import json
import shutil

import pytest

from harness import ROOT, json_lines, need, run, sh
from harness.metrics import read_metrics

STORED = ROOT / "tests/samples/requests-1"
SAMPLE = STORED / "reqlat.jsonl"
FIRST_RUN, LAST_RUN = (line for line in json_lines(SAMPLE.read_text())
                       if line["protocol"] == "http")


def merge(*args, lines, status=0):
    return run("histmerge", *args, status=status,
               input="".join(json.dumps(line) + "\n" for line in lines))


def figures(line):
    return tuple(line.get(key) for key in ("count", "errors", "errors_seen", "aborted", "unjudged",
                                           "pending", "untimed"))


def test_counts_add_up_and_pending_is_the_most_at_one_time():
    lines = json_lines(run("histmerge", "-j", "--by", "protocol", SAMPLE).stdout)
    assert {line["protocol"]: figures(line) for line in lines} == {
        "http": (5, 3, None, 1, 0, 2, 0), "turns": (1, None, 0, 0, 1, 0, 0),
        "stream": (0, None, 0, 0, 0, 0, 1)}
    total, = json_lines(merge("-j", lines=lines).stdout)
    assert figures(total) == (6, None, 3, 1, 1, 2, 1)
    assert total["queued_sum_ns"] == sum(line["queued_sum_ns"] for line in lines)
    assert "errors = 3 or more, queued = 12.49%, pending = 2" in run("histmerge", SAMPLE).stdout


def test_the_groups_of_one_interval_are_pending_together():
    total, = json_lines(merge("-j", lines=[FIRST_RUN, {**FIRST_RUN, "op": "PUT"}, LAST_RUN]).stdout)
    assert total["pending"] == 4


def test_they_are_drawn():
    assert "reqlat: 6 events" in run("heatmap", SAMPLE).stdout


@pytest.mark.parametrize("key", ["errors", "aborted", "unjudged"])
def test_more_failures_than_requests_are_refused(key):
    assert key in merge(lines=[{**FIRST_RUN, key: 3}], status=1).stderr


def test_metrics_have_no_zero_for_what_is_unknown(tmp_path):
    hung = {**FIRST_RUN, "protocol": "http2", "buckets": [],
            **dict.fromkeys(("count", "sum_ns", "max_ns", "errors", "queued_sum_ns"), 0)}
    file = tmp_path / "out.prom"
    merge("--by", "protocol", "-o", file, lines=[*json_lines(SAMPLE.read_text()), hung])
    sh(need("promtool"), "check", "metrics", input=file.read_text())
    metrics = {name.removeprefix("tracewell_reqlat_"): value
               for name, value in read_metrics(file).items()}
    assert [name for name in metrics if "errors" in name] == ['errors_total{protocol="http"}']
    assert [name for name in metrics if "stream" in name] == \
        ['untimed_connections{protocol="stream"}']
    assert metrics['unjudged_total{protocol="turns"}'] == 1
    assert metrics['pending{protocol="http2"}'] == 2


def test_stored_metrics_are_carried_on(tmp_path):
    file = shutil.copy(STORED / "reqlat.prom", tmp_path)
    before = read_metrics(file)
    run("histmerge", "-o", file, ROOT / "tests/samples/runs-1/runqlat.jsonl")
    assert before.items() < read_metrics(file).items()
