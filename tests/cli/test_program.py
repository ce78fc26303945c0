"""`tracewell TOOL`, and the names that the one file answers to."""
import re

import pytest

from harness import TOOLS, fails, run, sh, tool_path


def test_alone_it_lists_each_tool_with_its_question():
    listing = run("tracewell").stdout
    assert sorted(re.findall(r"(?m)^  (\w+) +[A-Z].*$", listing)) == TOOLS
    assert re.search(r"\n  runqlat +How long do threads wait for a CPU\?\n", listing)
    assert run("tracewell", "--help").stdout == run("tracewell", "-?").stdout == listing


def test_the_version():
    assert re.fullmatch(r"tracewell \(Tracewell\) [\d.]+\n", run("tracewell", "-V").stdout)


@pytest.mark.parametrize("word", ["nosuch", "runq", "runqlat2", "tracewell", ""])
def test_an_unknown_tool_is_bad_usage(word):
    assert f"'{word}' for TOOL" in fails("tracewell", word, "-p", 1, status=2)


@pytest.mark.parametrize("name, words", [
    ("histmerge", []), ("histmerge-tracewell", []), ("tracewell", ["histmerge"]),
    ("renamed", ["histmerge"]), ("profile-kit", ["histmerge"])])
def test_the_name_chooses_the_tool_and_changes_nothing_else(name, words, tmp_path):
    (tmp_path / name).symlink_to(tool_path("tracewell"))
    assert sh(tmp_path / name, *words, "-h").stdout == run("histmerge", "-h").stdout
    # Once a tool is chosen, another's name is only an argument.
    error = sh(tmp_path / name, *words, "runqlat", cwd=tmp_path, status=1).stderr
    assert error.startswith("histmerge: ") and "runqlat" in error
