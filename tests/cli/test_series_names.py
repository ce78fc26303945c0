"""Which files {time} makes and --keep removes, by way of a tool that needs no privilege."""
import os
from datetime import datetime, timedelta, timezone

import pytest

from harness import fails, run

STACKS = "a;b 3\n"


def draw(folder, *args):
    before = set(os.listdir(folder))
    run("flamegraph", "-o", folder / "cpu-{time}.svg", *args, input=STACKS)
    (name,) = set(os.listdir(folder)) - before
    return name


def test_the_time_is_in_utc(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "ABC-7")
    before = datetime.now(timezone.utc).replace(microsecond=0)
    named = datetime.strptime(draw(tmp_path), "cpu-%Y%m%dT%H%M%S%z.svg")
    assert before <= named <= datetime.now(timezone.utc)


def test_a_name_that_is_taken_is_neither_replaced_nor_followed(tmp_path):
    now = datetime.now(timezone.utc)
    for second in range(300):
        name = (now + timedelta(seconds=second)).strftime("cpu-%Y%m%dT%H%M%SZ.svg")
        (tmp_path / name).symlink_to("victim")
    datetime.strptime(draw(tmp_path, "--keep", 1), "cpu-%Y%m%dT%H%M%S.%fZ.svg")
    assert len(os.listdir(tmp_path)) == 301 and not (tmp_path / "victim").exists()


def test_keep_removes_only_older_regular_files_of_the_pattern(tmp_path):
    old = ["cpu-20200101T000000Z.svg", "cpu-20200101T000000.250000Z.svg"]
    kept = ["cpu-20200101T000000.500000Z.svg", "cpu-20210101T000000Z.svg"]
    others = ["cpu-21000101T000000Z.svg", "cpu-20190101T000000Z.svg.bak", "cpu-notes.svg",
              "xcpu-20190101T000000Z.svg", "cpu-20190101T000000.5Z.svg", "cpu-2019011T000000Z.svg",
              "cpu-20190231T000000Z.svg", "cpu-20190101T000000Z.html", "cpu-{time}.svg", "cpu-"]
    for name in old + kept + others:
        (tmp_path / name).touch()
    link, folder = "cpu-20180101T000000Z.svg", "cpu-20170101T000000Z.svg"
    (tmp_path / link).symlink_to("cpu-notes.svg")
    (tmp_path / folder).mkdir()
    new = draw(tmp_path, "--keep", 3)
    assert set(os.listdir(tmp_path)) == {new, link, folder, *kept, *others}


@pytest.mark.parametrize("args, status, words", [
    (["-o", "a.svg", "--keep", 2], 2, "--keep needs an -o with {time}"),
    (["-o", "{time}.svg", "--keep", 0], 2, "bad value '0' for --keep"),
    (["-o", "{time}/a.svg"], 2, "goes once"),
    (["-o", "{time}-{time}.svg"], 2, "goes once"),
    (["-o", "{time}.svg", "-o", "./{time}.svg"], 2, "give it once"),
    (["-o", "absent/{time}.svg"], 1, "No such file"),
    (["-o", "a" * 240 + "{time}.svg"], 1, "too long")])
def test_mistakes_are_found_first(args, status, words, tmp_path):
    assert words in fails("flamegraph", *args, status=status, cwd=tmp_path, input=STACKS)
    assert not os.listdir(tmp_path)
