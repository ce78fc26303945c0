"""opensnoop against a workload's own calls."""
import os
import signal

import pytest

from harness import ARCH, IN_GUEST, scaled, sh, start, workload_path
from harness.events import assert_keeps_stored_keys, events_and_lost, events_of, watch_calls
from harness.stacks import ready


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/file").touch()
    return tmp_path


@pytest.mark.smoke
def test_each_way_to_open_gives_the_whole_path(folder):
    result, load = watch_calls("opensnoop", ["-j"], "ways", cwd=folder)
    events = events_of(result)
    assert [(event["path"], event.get("name"), event.get("error") or event["fd"])
            for event in events] == [
        (f"{folder}/sub", "sub", 3), (f"{folder}/sub/file", "./file", 4),
        (f"{folder}/sub/new", "new", 4), (f"{folder}/sub/file", "/file", 4),
        (f"{folder}/made\n", "made\n", 4), ("/no/such/file", None, "ENOENT"),
        (".../nowhere", "nowhere", "EBADF"), (None, None, "EFAULT"), ("/proc/sys", ".", 4)]
    assert [(event["flags"], event.get("file_mode")) for event in events[1:3]] == \
        [(os.O_WRONLY | os.O_APPEND, None), (os.O_RDWR | os.O_CREAT, 0o640)]
    assert {(event["pid"], event["comm"], event["uid"]) for event in events} == \
        {(load.pid, "callers", 0)}
    assert_keeps_stored_keys("opensnoop-1.jsonl", events[0])


def test_text_has_bcc_columns_and_the_filters_choose(folder):
    load = ready("callers", "ways", cwd=folder)
    tools = [start("opensnoop", "-p", load.pid, *options.split()) for options in (
        "-eU -f O_CREAT -f O_WRONLY -n aller -u root", "-x -f O_RDONLY", "-u 1", "-n other")]
    load.wait()
    writes, failures, *nothing = (tool.wait().stdout.splitlines() for tool in tools)
    who = f"{load.pid:<7} callers         "
    assert writes == ["UID   PID     COMM               FD ERR FLAGS    MODE PATH",
                      f"0     {who}    4   0 00002001 n/a  {folder}/sub/file",
                      f"0     {who}    4   0 00000102 0640 {folder}/sub/new",
                      f"0     {who}    4   0 00001101 0600 {folder}/made\\n"]
    assert failures[1:] == [f"{who}   -1   2 /no/such/file", f"{who}   -1   9 .../nowhere",
                            f"{who}   -1  14 ?"]
    assert nothing == [failures[:1]] * 2


@pytest.mark.slow
def test_a_directory_too_deep_is_marked(tmp_path):
    deep = tmp_path.joinpath(*"d" * 120)
    deep.mkdir(parents=True)
    event = events_of(watch_calls("opensnoop", ["-j"], "ways", cwd=deep)[0])[0]
    assert event["path"] == "..." + "/d" * 96 + "/sub"


@pytest.mark.skipif(ARCH != "x86_64", reason="only x86-64 lets a program make 32-bit calls")
def test_a_32_bit_call_is_read_by_its_own_rules():
    if sh(workload_path("callers"), "open32", status=None).returncode:
        pytest.skip("this kernel takes no 32-bit calls")
    events = events_of(watch_calls("opensnoop", ["-j"], "open32")[0])
    assert [(event["path"], event["fd"]) for event in events] == [("/dev/zero", 3)]
    result, _ = watch_calls("syscount", ["-T", 99], "open32")
    assert "[32-bit:5] 1" in " ".join(result.stdout.split()) and "fstat" not in result.stdout


def test_the_stack_is_the_callers():
    [event] = events_of(watch_calls("opensnoop", ["-j", "--stacks"], "open")[0])
    assert event["stack"][event["stack"].index("open_once"):][:2] == ["open_once", "main"]
    assert event["stack"][-1] == "_start"


@pytest.mark.slow
def test_at_100000_a_second_each_open_is_printed_or_lost():
    count = scaled(100000)
    result, _ = watch_calls("opensnoop", ["-j"], "open", count, 100000)
    events, lost = events_and_lost(result)
    assert len(events) + lost == count and len(events) >= min(count, 30000)


@pytest.mark.slow
@pytest.mark.skipif(IN_GUEST, reason="an emulator takes minutes to fill the ring and print it")
def test_what_a_stopped_tool_misses_is_counted():
    load = ready("callers", "open", 50000)
    tool = start("opensnoop", "-j", "-p", load.pid)
    tool.signal(signal.SIGSTOP)
    load.wait()
    tool.signal(signal.SIGCONT)
    result = tool.wait()
    events, lost = events_and_lost(result)
    assert len(events) + lost == 50000 and f"{lost} of 50000 events were dropped" in result.stderr
