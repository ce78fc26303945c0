"""Several -o in one run, through a tool that needs no privilege."""
import os

import pytest

from harness import ROOT, fails, run

INPUT = ROOT / "tests/samples/stacks/chain.folded"


def alone(name):
    return run("flamegraph", "--format", name, INPUT).stdout


def test_each_output_has_the_format_of_its_ending(tmp_path):
    run("flamegraph", "-o", tmp_path / "a.svg", "-o", tmp_path / "a.html", INPUT)
    assert (tmp_path / "a.svg").read_text() == alone("svg")
    assert (tmp_path / "a.html").read_text() == alone("html")


@pytest.mark.parametrize("first, second", [("a.svg", "./a.svg"), ("a.svg", "link.svg"),
                                           ("-", "/dev/stdout")])
def test_one_place_cannot_be_named_twice(tmp_path, first, second):
    (tmp_path / "a.svg").write_text("old")
    (tmp_path / "link.svg").symlink_to("a.svg")
    assert "give it once" in fails("flamegraph", "-o", first, "-o", second, INPUT, status=2,
                                   cwd=tmp_path)
    assert (tmp_path / "a.svg").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["a.svg", "link.svg"]


def test_a_file_that_is_also_standard_output_cannot_be_named(tmp_path):
    with open(tmp_path / "a.svg", "w") as file:
        assert "give it once" in fails("flamegraph", "-o", "-", "-o", file.name, INPUT, status=2,
                                       stdout=file)


def test_a_full_disk_fails_the_run_but_spares_the_other_output(tmp_path):
    message = fails("flamegraph", "-o", "/dev/full", "-o", tmp_path / "a.svg", INPUT)
    assert "/dev/full: No space left" in message
    assert (tmp_path / "a.svg").read_text() == alone("svg")


def test_a_reader_that_leaves_is_no_failure(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        result = run("flamegraph", "-o", "-", "-o", tmp_path / "a.svg", INPUT, stdout=pipe)
    assert result.stderr == ""
    assert (tmp_path / "a.svg").read_text() == alone("svg")


def test_a_mistyped_format_lists_only_the_tools_own():
    assert fails("exitsnoop", "--format", "jsno", status=2).endswith("one of text, json")
