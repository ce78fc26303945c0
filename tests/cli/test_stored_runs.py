"""Files that real runs of the first release left behind. They must never be changed or removed."""
import json
import shutil

import pytest

from harness import ROOT, json_lines, run
from harness.metrics import read_metrics
from harness.pictures import pprof, pprof_top, svg_boxes

STORED = ROOT / "tests/samples/runs-1"


@pytest.mark.parametrize("name, args, total", [
    ("profile", [], "18 samples"),
    ("stackcount", ["--unit", "calls"], "20 calls"),
    ("offcputime", ["--off-cpu"], "60.5 ms"),
    ("wakeuptime", ["--off-cpu"], "231 ms"),
    ("offwaketime", [], "292 ms"),
])
def test_folded_stacks_are_drawn(name, args, total):
    result = run("flamegraph", *args, STORED / f"{name}.folded")
    assert next(iter(svg_boxes(result.stdout))) == f"all ({total}, 100.00%)"
    assert result.stderr == ""


@pytest.mark.parametrize("names", [["funclatency", "runqlat"], ["histmerge"]])
def test_snapshots_are_merged_and_drawn(names):
    files = [STORED / f"{name}.jsonl" for name in names]
    result = run("histmerge", "-j", "--by", "function,tid", *files)
    assert [(line.get("function") or line["tid"], line["count"], line["sum_ns"],
             line["observed_ns"]) for line in json_lines(result.stdout)] == [
        (":item_add", 10, 123844, 14804000), (9752, 7, 23240554, 78620000)]
    assert result.stderr == ""
    picture = run("heatmap", *files).stdout
    assert "funclatency: 10 events" in picture and "runqlat: 7 events" in picture


@pytest.mark.parametrize("name, series, value", [
    ("funclatency", 'funclatency_oncpu_seconds_sum{function=":item_add"}', 0.000251773),
    ("tcpretrans", 'tcpretrans_segments_total{kind="timeout"}', 1),
    ("usecheck", "usecheck_cpu_cpus", 2),
])
def test_metrics_are_carried_on(name, series, value, tmp_path):
    file = shutil.copy(STORED / f"{name}.prom", tmp_path)
    before = read_metrics(file)
    run("histmerge", "-o", file, STORED / "runqlat.jsonl")
    after = read_metrics(file)
    assert before.items() < after.items()
    assert after[f"tracewell_{series}"] == value
    assert after["tracewell_runqlat_seconds_count"] == 7


@pytest.mark.host_only
@pytest.mark.parametrize("name, kind, total_ns, busy_ns", [
    ("profile", "cpu", 44088176, 44088176), ("offcputime-wall", "wall", 69834365, 59610516)])
def test_pprof_reads_the_profiles(name, kind, total_ns, busy_ns):
    total, functions = pprof_top(STORED / f"{name}.pb.gz", "-unit=ns")
    assert (total, functions["ten_ms"][1]) == (total_ns, busy_ns)
    assert f"{kind}/nanoseconds" in pprof(STORED / f"{name}.pb.gz", "-raw")


def test_the_manuals_examples_have_the_stored_keys():
    examples = [json.loads(line) for line in (ROOT / "docs/formats.md").read_text().splitlines()
                if line.startswith('{"')]
    assert len(examples) >= 3
    for example in examples:
        stored = json_lines((STORED / f"{example['tool']}.jsonl").read_text())[0]
        assert set(stored) - {"stack"} <= set(example)
