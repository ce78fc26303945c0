"""The short text view of saved stacks, and the filters."""
import fcntl
import os
import pty
import struct
import subprocess
import termios

import pytest

from harness import BUILD, fails, run

SLEEP = "schedule;__schedule"
EPOLL = f"epoll_wait;do_syscall_64;ep_poll;schedule_hrtimeout_range;{SLEEP}"
WAITS = f"""\
db;main;WalWriterMain;WaitLatch;{EPOLL} 600
db;main;ProcSleep;WaitLatch;{EPOLL} 100
db;main;walk;walk;fsync;do_syscall_64;io_schedule;{SLEEP} 50
kworker;ret_from_fork;worker_thread;{SLEEP} 250
"""


def brief(stacks, *args):
    result = run("flamegraph", "--brief", *args, input=stacks)
    assert result.stderr == ""
    return result.stdout


def test_functions_and_stacks_have_shares_and_no_constant_frames():
    lines = brief(WAITS, "--off-cpu").splitlines()
    assert lines[:6] == ["Total: 1 ms", "   SELF   TOTAL  FUNCTION", " 70.00%  70.00%  WaitLatch",
                         " 25.00%  25.00%  worker_thread", "  5.00%   5.00%  walk", ""]
    stacks = lines[lines.index("") + 1:]
    assert stacks[0].split()[::3] == ["60.00%", "db"]
    frames = " < ".join(line.strip() for line in stacks[1:3])
    assert frames.startswith("ep_poll < epoll_wait < WaitLatch < WalWriterMain < main")


def test_recursion_counts_once_and_the_scheduler_keeps_its_cpu_time():
    text = brief("app;f;f;f 3\napp;f;schedule;__schedule 1\n", "--unit", "samples")
    assert " 75.00% 100.00%  f\n 25.00%  25.00%  __schedule\n" in text


@pytest.mark.parametrize("args, dropped, left", [
    ("--focus Proc* --focus fsync", "85.00% by --focus", 150),
    ("--ignore kworker", "25.00% by --ignore", 750),
    ("--focus db --ignore walk --ignore-idle",
     "25.00% by --focus, 5.00% by --ignore, 60.00% by --ignore-idle", 100),
    ("--focus Proc", "100.00% by --focus (no whole name matches; try '*NAME*')", 0),
])
def test_filters_say_what_they_dropped(args, dropped, left):
    text = brief(WAITS, "--unit", "waits", *args.split())
    assert text.splitlines()[:2] == [f"Dropped {dropped}", f"Left: {left} waits"]


@pytest.mark.parametrize("stack, is_idle", [
    (f"java;java.util.concurrent.ThreadPoolExecutor.getTask;park;futex_wait;{SLEEP}", True),
    ("web;main;accept4", True),
    (f"kworker;worker_thread;process_one_work;msleep;{SLEEP}", False),
    (f"db;ProcSleep;{EPOLL}", False),
    ("web;epoll_wait;do_syscall_64;ep_poll", False),  # on a CPU
    (f"web;epoll_wait;do_syscall_64;exc_page_fault;{SLEEP}", False),
    (f"client;poll;do_syscall_64;do_sys_poll;{SLEEP}", False),
    (f"app;read;{SLEEP};--;try_to_wake_up;accept4;web", False),
    (f"accept;read;{SLEEP}", False),
    (f"app;visit;accept;pthread_cond_wait;do_syscall_64;futex_wait;{SLEEP}", False),
    ("app;visit;accept;fsync", False),
    ("web;main;accept;__syscall_cancel", True),
    (f"web;accept;do_syscall_64;__sys_accept4;inet_csk_accept;{SLEEP}", True),
    ("[lost]", False),
])
def test_what_is_a_wait_for_work(stack, is_idle):
    assert brief(f"{stack} 1\n", "--ignore-idle").startswith("Dropped 100.00%") == is_idle


def test_a_guessed_unit_is_told():
    assert brief(WAITS).startswith("Total: 1 ms\nUnit: taken to be us")


def test_names_cannot_drive_the_terminal():
    text = brief("a\x1b[2J;b\x07\x9b 1\n")
    assert "b?" in text and text.replace("\n", "").isprintable()


def test_a_picture_is_filtered_too():
    svg = run("flamegraph", "--ignore-idle", input=WAITS).stdout
    assert "ProcSleep" in svg and "WalWriterMain" not in svg and "85.00% by --ignore-idle" in svg


def test_wakers_follow_their_sleeper():
    text = brief(f"app;read;{SLEEP};--;wake;write;feeder 1\n")
    assert "\n  woken by feeder\n" in text and text.index("wake <") > text.index("woken by")


def test_it_fits_the_terminal():
    stacks = "".join(f"app;{'deep;' * 40}{'é' * 200}::method{i} 1\n" for i in range(100))
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 30, 60, 0, 0))
    subprocess.run([BUILD / "bin/flamegraph", "--brief"], input=stacks.encode(), stdout=theirs,
                   check=True)
    os.close(theirs)
    shown = b""
    while not shown.endswith(b" more stacks\r\n"):
        shown += os.read(ours, 4096)
    os.close(ours)
    lines = shown.decode().splitlines()
    assert 20 < len(lines) < 30 and max(map(len, lines)) == 60
    assert lines[2].endswith("::method0")


def test_a_comparison_is_refused(tmp_path):
    (path := tmp_path / "a.folded").write_text(WAITS)
    fails("flamegraph", "--brief", "--diff", path, path, status=2)
