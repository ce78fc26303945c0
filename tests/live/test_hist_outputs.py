"""Several -o in one run of runqlat, biolatency, tstates and usecheck: each gets the same data."""
import os
import re

import pytest

from harness import json_lines, run, sh, start, workload_path
from harness.disks import loop_disk
from harness.metrics import read_metrics
from harness.scope import untraced_on_host
from harness.states import play


def outputs(folder, *names):
    return [word for name in names for word in ("-o", name if name == "-" else folder / name)]


def metric(path, name):
    return float(re.search(rf"^tracewell_{name} (\S+)$", path.read_text(), re.M)[1])


def counted_in(text):
    return sum(map(int, re.findall(r"-> \d+ +: (\d+)", text)))


def test_runqlat_gives_every_output_every_interval(tmp_path):
    napper = play("nap")
    result = run("runqlat", "-p", napper.pid, *outputs(tmp_path, "-", "a.jsonl", "a.prom", "a.svg"),
                 0.1, 3)
    lines = json_lines((tmp_path / "a.jsonl").read_text())
    count = sum(line["count"] for line in lines)
    assert len(lines) == 3 and count > 0
    assert counted_in(result.stdout) == count
    assert metric(tmp_path / "a.prom", "runqlat_seconds_count") == count
    assert re.search(rf"\b{count} event", (tmp_path / "a.svg").read_text())


def test_ids_are_refused_if_any_output_is_prometheus(tmp_path):
    result = run("runqlat", "-P", *outputs(tmp_path, "a.jsonl", "a.prom"), 0.1, 1, status=2)
    assert "bad labels" in result.stderr and not [*tmp_path.iterdir()]


def test_biolatency_keeps_each_files_totals_apart(tmp_path):
    disk = loop_disk()
    for names in ("old.prom",), ("old.prom", "new.prom", "-"):
        tool = start("biolatency", "-d", disk.name, *outputs(tmp_path, *names))
        sh(workload_path("direct_io"), "read", disk.path, 10)
        result = tool.stop()
    assert counted_in(result.stdout) == 10
    assert metric(tmp_path / "new.prom", "biolatency_seconds_count") == 10
    assert metric(tmp_path / "old.prom", "biolatency_seconds_count") == 20


def test_tstates_writes_text_and_json(tmp_path):
    sleeper = play("sleep")
    result = run("tstates", "-p", sleeper.pid, *outputs(tmp_path, "t.jsonl", "-"), 0.1, 2)
    lines = json_lines((tmp_path / "t.jsonl").read_text())
    assert [line["pid"] for line in lines] == [sleeper.pid] * 2
    assert re.findall(r"^(\d+) ", result.stdout, re.M) == [str(sleeper.pid)] * 2


def test_usecheck_writes_text_json_and_metrics(tmp_path):
    result = run("usecheck", *outputs(tmp_path, "-", "u.jsonl", "u.prom"), 0.2,
                 prefix=untraced_on_host())
    cpu, = [line["utilization"] for line in json_lines((tmp_path / "u.jsonl").read_text())
            if line["resource"] == "cpu"]
    assert metric(tmp_path / "u.prom", "usecheck_cpu_cpus") == cpu["cpus"]
    assert f"cpus {cpu['cpus']:.0f}," in result.stdout


@pytest.mark.guest_only
def test_a_run_with_no_filter_has_its_own_series(tmp_path):
    file = tmp_path / "a.prom"
    run("runqlat", "-p", os.getpid(), "-o", file, 0.01, 1)
    before = read_metrics(file)
    run("runqlat", "-o", file, 0.01, 1)
    after = read_metrics(file)
    assert before.items() < after.items()
    assert after['tracewell_runqlat_observed_seconds_total{filter="none"}'] >= 0.01
