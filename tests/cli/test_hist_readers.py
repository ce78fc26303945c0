"""histmerge and heatmap with several outputs, and with many labels."""
import json

import pytest

from harness import ROOT, json_lines, run

SAMPLE = ROOT / "tests/samples/snapshots-1.jsonl"


@pytest.mark.parametrize("tool, endings", [("histmerge", "txt jsonl prom svg html"),
                                           ("heatmap", "txt svg html")])
def test_each_of_several_outputs_is_as_it_would_be_alone(tmp_path, tool, endings):
    run(tool, SAMPLE, *(word for ending in endings.split()
                        for word in ("-o", tmp_path / f"all.{ending}")))
    for ending in endings.split():
        run(tool, SAMPLE, "-o", tmp_path / f"one.{ending}")
        alone = (tmp_path / f"one.{ending}").read_text()
        assert "biolatency" in alone and (tmp_path / f"all.{ending}").read_text() == alone


def test_no_output_may_be_an_input(tmp_path):
    source = tmp_path / "in.jsonl"
    source.write_text(SAMPLE.read_text())
    assert "also an input" in run("histmerge", source, "-o", "-", "-o", source, status=2).stderr
    assert source.read_text() == SAMPLE.read_text()


def test_the_last_of_many_labels_keeps_groups_apart(tmp_path):
    names = [f"label{number}" for number in range(32)]
    line = {**json_lines(SAMPLE.read_text())[1], "group_by": names, **dict.fromkeys(names, "a")}
    source = tmp_path / "in.jsonl"
    too_many = {**line, "group_by": [*names, "more"], "more": "a"}
    source.write_text("".join(json.dumps(each) + "\n"
                              for each in (line, {**line, names[-1]: "b"}, too_many)))
    result = run("histmerge", "-j", "--by", ",".join(names), source)
    assert [(each[names[-1]], each["count"]) for each in json_lines(result.stdout)] == \
        [("a", line["count"]), ("b", line["count"])]
    assert "group_by" in result.stderr
