"""Mistakes on the stack tools' command lines."""
import pytest

from harness import fails


@pytest.mark.parametrize("tool, args, words", [
    ("offcputime", ["-p", "12x"], "bad value '12x' for -p"),
    ("offcputime", ["-p", ""], "at least one id"),
    ("offcputime", ["3x"], "bad value '3x' for duration"),
    ("offcputime", ["0"], "bad value '0' for duration"),
    ("offcputime", ["1", "2"], "unexpected argument '2'"),
    ("offcputime", ["-m", "9", "-M", "8"], "-m exceeds -M"),
    ("offcputime", ["--state", "Q"], "letters R, S and D"),
    ("offcputime", ["-k", "-U"], "no user stacks"),
    ("offcputime", ["-p", "1", "-t", "1"], "-p and -t exclude each other"),
    ("offcputime", ["--format", "prometheus"], "does not apply"),
    ("wakeuptime", ["--useronly", "-k"], "-u and -k exclude each other"),
    ("offwaketime", ["-U", "-K"], "-U and -K exclude each other"),
    ("profile", ["-F", "0"], "bad value '0' for -F"),
    ("profile", ["-F", "9", "-c", "9"], "-F and -c exclude each other"),
    ("profile", ["--unwind", "dwarf"], "one of auto, fp"),
    ("profile", ["--top", "-i", "1"], "leave out -i"),
    ("profile", ["--interval", "1", "--format", "pprof"], "holds a single report"),
    ("profile", ["--cgroupmap", "x"], "use --cgroup"),
])
def test_one_line_and_status_2(tool, args, words):
    assert words in fails(tool, *args, status=2)


@pytest.mark.parametrize("tool, name", [("profile", "a.folded"), ("offcputime", "a.folded"),
                                        ("wakeuptime", "a.pb.gz"), ("offwaketime", "a.html")])
def test_intervals_do_not_go_to_a_file_that_is_replaced(tool, name, tmp_path):
    assert "-i" in fails(tool, "-i", 1, "-o", tmp_path / "a.jsonl", "-o", tmp_path / name, status=2)
    assert not (tmp_path / name).exists()
