"""The contract of -o and stdout. All tools share the code; histmerge reaches it unprivileged."""
import json
import os
import resource
import subprocess

import pytest

from harness import fails, json_lines, run, spawn, tool_path, wait_until

SNAPSHOT = json.dumps({
    "schema": 1, "tool": "runqlat", "host": "a", "val_type": "usecs", "group_by": [],
    "start": "2026-01-01T00:00:00Z", "end": "2026-01-01T00:01:00Z",
    "count": 3, "sum_ns": 3, "max_ns": 1, "lost": 0, "buckets": [[1, 1, 3]],
}) + "\n"


def merge(*args, **options):
    return run("histmerge", *args, input=SNAPSHOT, **options)


def limit_file_size(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.fixture
def report():
    text = merge().stdout
    assert "distribution" in text
    return text


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old\n")
    return path


def test_a_file_is_replaced_and_keeps_its_mode(old, report):
    old.chmod(0o640)
    result = merge("-o", old)
    assert (result.stdout, result.stderr) == ("", "")
    assert old.read_text() == report
    assert old.stat().st_mode & 0o777 == 0o640
    assert list(old.parent.iterdir()) == [old]


def test_bad_input_leaves_the_old_file(old):
    fails("histmerge", "-o", old, old.parent / "absent.jsonl")
    assert old.read_text() == "old\n"
    assert list(old.parent.iterdir()) == [old]


def test_a_failed_write_leaves_the_old_file(old):
    message = fails("histmerge", "-o", old, input=SNAPSHOT, preexec_fn=limit_file_size(10))
    assert str(old) in message and "too large" in message
    assert old.read_text() == "old\n"
    assert list(old.parent.iterdir()) == [old]


def test_sigkill_leaves_the_old_file(old):
    tool = spawn(tool_path("histmerge"), "-o", old)
    wait_until(lambda: len(os.listdir(f"/proc/{tool.pid}/fd")) > 3)
    tool.stop(9, status=-9)
    assert old.read_text() == "old\n"


@pytest.mark.parametrize("name, cause", [("absent/out", "No such file"), (".", "Is a directory")])
def test_the_file_is_checked_before_the_work(tmp_path, name, cause):
    tool = spawn(tool_path("histmerge"), "-o", tmp_path / name)
    tool.popen.wait()  # with its input still open
    assert cause in tool.wait(status=1).stderr


def test_json_lines_are_appended(tmp_path):
    path = tmp_path / "out.jsonl"
    merge("-o", path)
    merge("-o", path)
    assert [line["count"] for line in json_lines(path.read_text())] == [3, 3]


def test_a_cut_line_does_not_swallow_the_next(tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_text('{"cut":')
    merge("-o", path)
    cut, whole = path.read_text().splitlines()
    assert cut == '{"cut":' and json.loads(whole)["count"] == 3


def test_a_failed_append_is_taken_back(tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_text(SNAPSHOT)
    fails("histmerge", "-o", path, input=SNAPSHOT, preexec_fn=limit_file_size(len(SNAPSHOT) + 10))
    assert path.read_text() == SNAPSHOT


def test_the_format_option_wins_over_the_ending(tmp_path, report):
    merge("--format", "text", "-o", tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text() == report


def test_a_format_that_does_not_apply_is_bad_usage(tmp_path):
    assert "folded" in fails("histmerge", "-o", tmp_path / "out.folded", status=2)
    assert not list(tmp_path.iterdir())


def test_our_own_link_is_followed(old, report):
    link = old.with_name("link")
    link.symlink_to(old.name)
    merge("-o", link)
    assert link.is_symlink() and old.read_text() == report


def test_a_fifo_is_written_in_place(tmp_path, report):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    reader = spawn("cat", fifo)
    merge("-o", fifo)
    assert reader.wait().stdout == report and fifo.is_fifo()


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_names_of_stdout_keep_its_position(old, report, name):
    with old.open("a") as file:
        merge("-o", name, stdout=file)
    assert old.read_text() == "old\n" + report


@pytest.mark.parametrize("args", [(), ("-j",), ("--help",)])
def test_a_full_disk_is_an_error(args):
    with open("/dev/full", "w") as full:
        assert "No space left" in fails("histmerge", *args, input=SNAPSHOT, stdout=full)


def test_a_closed_stdout_is_an_error():
    message = fails("histmerge", input=SNAPSHOT, stdout=subprocess.DEVNULL,
                    preexec_fn=lambda: os.close(1))
    assert "standard output" in message


def test_a_closed_pipe_ends_the_tool_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        assert merge(stdout=pipe).stderr == ""


def test_another_format_does_not_ruin_a_history(tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_text(SNAPSHOT)
    assert "another format" in fails("histmerge", "--format", "text", "-o", path, input=SNAPSHOT,
                                     status=2)
    assert "also an input" in fails("histmerge", "-o", path, path, status=2)
    assert path.read_text() == SNAPSHOT


def test_a_descriptor_is_written_in_place(old, report):
    before = old.read_text()
    with open(old, "a") as log:
        merge("-o", f"/dev/fd/{log.fileno()}", pass_fds=[log.fileno()])
    assert old.read_text() == before + report
