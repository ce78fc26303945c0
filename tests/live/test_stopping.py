"""Probing ends on time, whatever the tool is waiting for."""
import fcntl
import os
import pty
import re
import select
import signal
import time
from pathlib import Path

import pytest

from harness import ARCH, defer, json_lines, spawn, start, tool_path, wait_until, workload_path
from harness.machine import set_sysctl
from harness.probed import Probed

READ_AND_WRITE = {"x86_64": (0, 1), "aarch64": (63, 64)}
PAGE = os.sysconf("SC_PAGESIZE")
ITEM = workload_path("probed") + ":item_remove"


class FullPipe:
    """One whose reader has stalled, so that the first write blocks."""

    def __init__(self):
        self.reader, self.writer = os.pipe()
        fcntl.fcntl(self.writer, fcntl.F_SETPIPE_SZ, PAGE)
        os.write(self.writer, b"\n" * PAGE)

    def read(self):
        os.close(self.writer)
        with open(self.reader) as file:
            return file.read()[PAGE:]


def attachments(tool):
    count = 0
    for entry in Path(f"/proc/{tool.pid}/fd").iterdir():
        try:
            count += bool(re.search("bpf.link|bpf-raw-tracepoint|perf_event", os.readlink(entry)))
        except FileNotFoundError:
            pass
    return count


def wait_until_detached(tool):
    wait_until(lambda: not attachments(tool), timeout_s=10)
    assert tool.popen.poll() is None, "it should still be waiting for its reader"


def wait_until_blocked_on(process, fd):
    """In a read of standard input, or a write to standard output."""
    call = Path(f"/proc/{process.pid}/syscall")
    wait_until(lambda: re.match(rf"{READ_AND_WRITE[ARCH][fd]} {fd:#x} ", call.read_text()))


@pytest.mark.parametrize("end", ["count", "signal", "exit", "thread's exit"])
def test_a_stalled_reader_does_not_keep_the_programs_attached(end):
    target, pipe = spawn("cat"), FullPipe()
    tool = start("runqlat", "-j", "--tid" if end == "thread's exit" else "-p", target.pid, 0.05,
                 *([3] if end == "count" else []), stdout=pipe.writer)
    wait_until_blocked_on(tool, 1)
    assert end == "count" or attachments(tool)
    if end == "signal":
        tool.signal(signal.SIGTERM)
    elif end != "count":
        target.wait()
    wait_until_detached(tool)
    assert len(json_lines(pipe.read())) == 2 and tool.wait().stderr == ""


def test_a_duration_removes_the_breakpoint_and_keeps_the_events_for_a_stalled_reader():
    target, pipe = Probed(), FullPipe()
    tool = start("probesnoop", "-j", "-p", target.pid, "-d", 0.7, ITEM, "arg1",
                 stdout=pipe.writer)
    target.do("items", 20)
    wait_until_detached(tool)
    target.do("items", 20)
    assert len(json_lines(pipe.read())) == 10 and tool.wait().stderr == ""


def test_a_command_loses_its_breakpoints_behind_a_stalled_reader():
    pipe = FullPipe()
    tool = start("probesnoop", "-j", "-o", f"/proc/{os.getpid()}/fd/{pipe.writer}", ":marked",
                 "--", workload_path("followed"))

    def has_breakpoint_after(command):
        tool.send(command)
        return tool.readline().split()[1] == "1"

    tool.readline()
    assert has_breakpoint_after("fork 0") and has_breakpoint_after("call 10")
    wait_until(lambda: re.match(rf"{READ_AND_WRITE[ARCH][1]} ",
                                Path(f"/proc/{tool.pid}/syscall").read_text()))
    tool.signal(signal.SIGTERM)
    wait_until(lambda: not has_breakpoint_after("call 0"), timeout_s=10)
    assert tool.popen.poll() is None, "it should still be waiting for its reader"
    tool.popen.stdin.close()
    assert len(json_lines(pipe.read())) == 10


def test_waits_are_closed_on_time_behind_a_banner_that_is_not_read():
    target, pipe = spawn("cat"), FullPipe()
    wait_until_blocked_on(target, 0)
    tool = spawn(tool_path("offcputime"), "-K", "-p", target.pid, 0.2, stdout=pipe.writer)
    wait_until_blocked_on(tool, 1)
    wait_until_detached(tool)
    target.wait()
    assert int(pipe.read().split()[-1]) >= 200000


def test_a_stalled_reader_of_warnings_does_not_keep_the_programs_attached():
    target, pipe = spawn("cat"), FullPipe()
    tool = start("profile", "-f", "-e", "page-faults", "-F", 99, "-p", target.pid, 0.1,
                 stderr=pipe.writer)
    wait_until_detached(tool)
    assert "comes in bursts" in pipe.read()
    tool.wait()


@pytest.mark.any_kernel
def test_a_long_start_up_shows_progress_and_obeys_a_signal(tmp_path):
    types, report = tmp_path / "types", tmp_path / "out.folded"
    os.mkfifo(types)
    report.write_text("old 1\n")
    controller, terminal = pty.openpty()
    defer(os.close, controller)
    defer(os.close, terminal)
    tool = spawn("sh", "-c", 'exec "$@" <> "$0" 2>&0', os.ttyname(terminal), tool_path("profile"),
                 "--btf", types, "-o", report, "-p", os.getpid())

    def is_shown(text, seen=bytearray()):
        if select.select([controller], [], [], 0)[0]:
            seen += os.read(controller, 4096)
        return text in seen

    wait_until(lambda: is_shown(b"preparing, 1 s"), timeout_s=20)
    tool.signal(signal.SIGTERM)
    wait_until(lambda: is_shown(b"interrupted before tracing began"), timeout_s=10)
    tool.wait(status=1)
    assert report.read_text() == "old 1\n"


def test_after_a_signal_what_a_slow_reader_leaves_unprinted_counts_as_lost():
    target, pipe = Probed(), FullPipe()
    tool = start("probesnoop", "-j", "--stacks", "-p", target.pid, ITEM, "arg1",
                 stdout=pipe.writer)
    target.do("items", 20000)
    tool.signal(signal.SIGTERM)
    wait_until_detached(tool)
    os.close(pipe.writer)
    text = b""
    while data := os.read(pipe.reader, PAGE):
        text += data
        time.sleep(0.004)
    os.close(pipe.reader)
    *events, loss = json_lines(text.decode().lstrip())
    assert loss["lost"] > 0 and len(events) + loss["lost"] == 10000
    assert f"{loss['lost']} of 10000 events" in tool.wait().stderr


@pytest.mark.any_kernel
def test_probesnoop_ends_with_the_summary_of_its_stacks():
    target = Probed()
    controller, terminal = pty.openpty()
    defer(os.close, controller)
    defer(os.close, terminal)
    tool = start("probesnoop", "-U", "-p", target.pid, ITEM, stderr=terminal)
    target.do("items", 2)
    tool.stop()
    os.write(terminal, b"the end")
    text = b""
    while not text.endswith(b"the end"):
        text += os.read(controller, 4096)
    assert b"100.0% of the total is in whole stacks" in text


@pytest.mark.guest_only
def test_probesnoop_says_why_kernel_frames_have_no_names():
    set_sysctl("kernel/kptr_restrict", 2)
    tool = start("probesnoop", "-K", "t:sched:sched_process_exit", "--", "true")
    assert tool.wait().stderr.count("kptr_restrict=2") == 1
