"""{time} in an output's name, and --keep."""
import gzip
import os
import re
from datetime import datetime, timezone
from pathlib import Path

import pytest

from harness import BUILD, defer, json_lines, run, sh, start, wait_until
from harness.stacks import ready, spinner

pytestmark = pytest.mark.host_only
PLAIN, EXACT = r"\d{8}T\d{6}Z", r"\d{8}T\d{6}\.\d{6}Z"


def test_each_interval_of_a_profile_has_a_whole_file_in_every_format(tmp_path):
    endings = "txt", "folded", "jsonl", "pb.gz", "svg", "html"
    target = spinner("chain")
    tracer = start("profile", "-F", 999, "-i", 0.1, "-p", target.pid,
                   *(f"-o{tmp_path}/{{time}}.{ending}" for ending in endings))
    wait_until(lambda: sum(path.stat().st_size > 0 for path in tmp_path.glob("*.jsonl")) >= 3)
    assert tracer.stop().stderr == ""
    times = [path.stem for path in tmp_path.glob("*.jsonl")]
    assert set(os.listdir(tmp_path)) == {f"{time}.{end}" for time in times for end in endings}
    for time in times:
        assert re.fullmatch(EXACT, time)
        records = json_lines((tmp_path / f"{time}.jsonl").read_text())
        folded = (tmp_path / f"{time}.folded").read_text()
        assert {re.sub("[-:]", "", record["start"]) for record in records} <= {time}
        assert sum(map(int, re.findall(r" (\d+)$", folded, re.M))) == \
            sum(record["value"] for record in records)
        assert b"samples" in gzip.decompress((tmp_path / f"{time}.pb.gz").read_bytes())
        assert (tmp_path / f"{time}.svg").read_text().count("</svg>") == 1


def test_a_histograms_files_each_hold_one_interval(tmp_path):
    run("runqlat", 0.1, 3, "-p", spinner("chain").pid,
        *(f"-o{tmp_path}/{{time}}.{ending}" for ending in ("jsonl", "prom", "svg")))
    snapshots = sorted(tmp_path.glob("*.jsonl"))
    assert len(snapshots) == 3
    for path in snapshots:
        (snapshot,) = json_lines(path.read_text())
        counts = re.findall(r"^\w+_count\S* (\d+)$", path.with_suffix(".prom").read_text(), re.M)
        assert sum(map(int, counts)) == snapshot["count"]
        assert path.with_suffix(".svg").read_text().count("</svg>") == 1


def test_keep_leaves_the_newest_of_a_run(tmp_path):
    result = run("runqlat", 0.02, 6, "-j", "-o-", f"-o{tmp_path}/{{time}}.jsonl", "--keep", 2,
                 "-p", ready("sprawl").pid)
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == \
        result.stdout.splitlines(True)[-2:]


def test_keep_passes_over_what_another_user_planted(tmp_path):
    tmp_path.chmod(0o1777)
    planted = tmp_path / "20200101T000000Z.txt"
    planted.touch()
    os.chown(planted, 65534, 65534)
    run("runqlat", 0.02, 2, f"-o{tmp_path}/{{time}}.txt", "--keep", 1, "-p", ready("sprawl").pid)
    assert planted.exists() and len(os.listdir(tmp_path)) == 2


def test_a_run_outlasts_a_full_disk(tmp_path):
    sh("mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", tmp_path)
    defer(sh, "umount", "-l", tmp_path)
    filler = tmp_path / "filler"
    filler.write_bytes(bytes(256 << 10))
    tracer = start("runqlat", 0.05, f"-o{tmp_path}/{{time}}.jsonl", "--keep", 3,
                   "-p", ready("sprawl").pid)
    wait_until(lambda: tracer.errors().count("\n") >= 2)
    assert os.listdir(tmp_path) == ["filler"]
    filler.unlink()
    wait_until(lambda: len(os.listdir(tmp_path)) >= 2)
    for line in tracer.stop(status=1).stderr.splitlines():
        assert re.search(rf"{EXACT}\.jsonl is lost: No space left", line)
    assert all(len(json_lines(path.read_text())) == 1 for path in tmp_path.iterdir())


@pytest.mark.parametrize("hours", [5, -5])
def test_names_and_times_follow_a_clock_that_is_set(tmp_path, hours):
    setting = tmp_path / "setting"
    tracer = start("runqlat", 0.05, f"-o{tmp_path}/{{time}}.jsonl", "-p", ready("sprawl").pid,
                   prefix=("env", f"LD_PRELOAD={BUILD}/workloads/libset_clock.so",
                           f"CLOCK_SETTING={setting}"))
    if "libset_clock" not in Path(f"/proc/{tracer.pid}/maps").read_text():
        pytest.skip("a static program takes no preloaded clock")
    setting.symlink_to(str(hours * 3600))
    count = len(os.listdir(tmp_path))
    wait_until(lambda: len(os.listdir(tmp_path)) >= count + 3)
    tracer.stop()
    shifts = set()
    for path in tmp_path.glob("*.jsonl"):
        (snapshot,) = json_lines(path.read_text())
        began, ended = (datetime.fromisoformat(snapshot[key]) for key in ("start", "end"))
        assert re.sub("[-:]", "", snapshot["start"]) == path.stem
        assert 0 <= (ended - began).total_seconds() < 600
        shifts.add(round((began - datetime.now(timezone.utc)).total_seconds() / 3600))
    assert shifts - {0} == {hours}


def test_a_run_with_one_report_has_one_file(tmp_path):
    run("exitsnoop", f"-o{tmp_path}/{{time}}.jsonl", "--", "true")
    (path,) = tmp_path.iterdir()
    assert re.fullmatch(PLAIN, path.stem)
    assert [event["comm"] for event in json_lines(path.read_text())] == ["true"]
