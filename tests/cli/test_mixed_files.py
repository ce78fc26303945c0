"""A folder of histories holds several tools' files, and each reader takes its own."""
import pytest

from harness import ROOT, fails, run

STORED = ROOT / "tests/samples/runs-1"
SNAPSHOTS = [STORED / f"{name}.jsonl" for name in ("funclatency", "histmerge", "runqlat")]


@pytest.mark.parametrize("tool", ["histmerge", "heatmap"])
def test_other_tools_lines_change_nothing(tool, tmp_path):
    everything = sorted(STORED.glob("*.jsonl"))
    (tmp_path / "killed").write_text((STORED / "usecheck.jsonl").read_text()[:-9])
    wanted = run(tool, *SNAPSHOTS).stdout
    for result in (run(tool, *everything, tmp_path / "killed"),
                   run(tool, input="".join(file.read_text() for file in everything))):
        assert (result.stdout, result.stderr) == (wanted, "")


def test_other_tools_lines_alone_are_an_error():
    assert "has lines of usecheck" in fails("histmerge", STORED / "usecheck.jsonl")
    assert "no file has a snapshot" in fails("histmerge", STORED / "usecheck.jsonl",
                                             STORED / "tstates.jsonl")
