"""Runs each command of docs/one-liners.md against a workload that causes its event."""
import os
import re
import shlex
from pathlib import Path

import pytest

from harness import ARCH, ROOT, defer, json_lines, run, start, wait_until, workload_path
from harness.disks import loop_disk
from harness.probed import Probed, needs_kprobes

SECTIONS = {section.split("\n")[0]: "".join(re.findall(r"```sh\n(.*?)```", section, re.S))
            for section in (ROOT / "docs/one-liners.md").read_text().split("\n## ")[1:]}
TESTED = set()
needs_two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
# What the host can run is left to the host, and the guest does the rest.
slow = pytest.mark.slow


@pytest.fixture
def commands(request):
    def with_pid(pid):
        return [shlex.split(line.replace("$PID", str(pid)))
                for line in SECTIONS[request.param].splitlines()]
    return with_pid


def section(heading):
    TESTED.add(heading)
    return pytest.mark.parametrize("commands", [heading], indirect=True, ids=[""])


def causes(*args):
    return Probed(workload_path("causes"), *args)


def traced(commands, workload, *doing):
    [command] = commands(workload.pid)
    tool = start(*command)
    workload.do(*doing)
    return tool.stop().stdout


def timed(text):
    """How many calls funclatency saw, and their total time."""
    summary = re.search(r"total: (\d+) usecs, count: (\d+)", text)
    assert summary, text
    return int(summary[2]), int(summary[1])


def counted(text, frame):
    """The total of stackcount's stacks that hold a frame."""
    return sum(int(stack.split()[-1]) for stack in text.split("\n\n") if frame in stack.split())


@slow
@section("System call latency")
def test_system_calls(commands):
    assert timed(traced(commands, Probed(), "items", 50))[0] == 50


@needs_kprobes
@section("VFS latency")
def test_vfs(commands):
    text = traced(commands, Probed(), "items", 50)
    assert re.findall("Function = (.*)", text) == ["vfs_read", "vfs_write"]
    assert 100 <= timed(text)[0] <= 104  # the command and its answer pass through the VFS too


@needs_kprobes
@section("Socket-level latency")
def test_sockets(commands):
    text = traced(commands, causes(), "exchange", 20)
    assert re.findall("Function = (.*)", text) == ["tcp_recvmsg", "tcp_sendmsg"]
    assert timed(text)[0] == 40


@slow
@pytest.mark.skipif(ARCH != "x86_64", reason="only x86 has the tracepoint")
@section("Page faults by stack")
def test_page_faults(commands):
    shop = Probed()
    shop.do("touch", 1)
    assert counted(traced(commands, shop, "touch", 300), "touch_pages") == 300


@slow
@section("Allocations by stack")
def test_allocations(commands):
    assert counted(traced(commands, Probed(), "allocate", 10), "allocate_large") == 50000


@pytest.mark.guest_only
@section("Hard interrupt time")
def test_hard_interrupts(commands):
    tool = start(*commands(0)[0])
    for _ in range(20):
        os.statvfs("/usr")  # the host answers each one with an interrupt
    assert timed(tool.stop().stdout)[0] >= 10


@pytest.mark.guest_only
@section("Soft interrupt time")
def test_soft_interrupts(commands):
    assert timed(traced(commands, causes(), "exchange", 50))[0] >= 25


@needs_kprobes
@needs_two_cpus
@pytest.mark.skipif(ARCH != "x86_64", reason="arm64 flushes other CPUs' TLBs without a call")
@section("CPU cross calls")
def test_cross_calls(commands):
    assert counted(traced(commands, causes(), "fight", 30), "fight") > 0


@slow
@needs_two_cpus
@section("Kernel lock contention")
def test_lock_contention(commands):
    if run("funccount", "--list", "t:lock:contention_begin", status=None).returncode:
        pytest.skip("this kernel has no lock tracepoints")
    assert timed(traced(commands, causes(), "fight", 500))[0] > 0


@slow
@section("Mutex waits")
def test_mutex_waits(commands):
    text = traced(commands, causes(), "hold_mutex", 5)
    waits = re.findall(r"([\d.]+) pthread_mutex_lock arg1=0x\w+\n"
                       r"    \w*pthread_mutex_lock\n    wait_for_mutex\n", text)
    assert len(waits) == 5 and min(map(float, waits)) >= 2


@slow
@section("A function's CPU use")
def test_cpu_use(commands):
    workload = causes()
    tool, whole = start(*commands(workload.pid)[0]), workload.watch("funclatency", "-u", "c:qsort")
    workload.do("sort", 10)
    (count, on_cpu_us), (_, whole_us) = timed(tool.stop().stdout), timed(whole.stop().stdout)
    assert count in (9, 10) and 0 < on_cpu_us <= whole_us - 10 * 2500


@slow
@section("Block requests by stack")
def test_block_requests(commands):
    text = traced(commands, causes(loop_disk().path), "read_disk", 25)
    assert counted(text, "read_disk") == 25


@needs_kprobes
@section("Latency at three layers, on one heat map")
def test_three_layers(commands, tmp_path):
    workload = causes(loop_disk().path)
    *recorders, drawer = commands(workload.pid)
    tools = [start(*command, cwd=tmp_path) for command in recorders]
    workload.do("read_disk", 25)
    for tool in tools:
        tool.stop()
    counts = {}
    for line in json_lines((tmp_path / "layers.jsonl").read_text()):
        layer = line.get("function", line["tool"])
        counts[layer] = counts.get(layer, 0) + line["count"]
    assert counts["t:syscalls:sys_enter_pread64"] == counts["biolatency"] == 25
    assert counts["vfs_read"] in (25, 26)
    run(*drawer, cwd=tmp_path)
    page = (tmp_path / "layers.html").read_text()
    assert all(layer in page for layer in ("sys_enter_pread64", "vfs_read", "biolatency"))


@pytest.mark.guest_only
@section("kswapd activity")
def test_kswapd(commands):
    workload, reserve = Probed(), Path("/proc/sys/vm/min_free_kbytes")
    tool = start(*commands(0)[0])
    free_kib = int(re.search(r"MemFree: +(\d+)", Path("/proc/meminfo").read_text())[1])
    usual = reserve.read_text()
    defer(reserve.write_text, usual)
    # kswapd is woken below five quarters of the reserve.
    reserve.write_text(str(free_kib * 85 // 100))
    workload.do("touch", 2000)
    reserve.write_text(usual)
    wait_until(lambda: "vmscan:mm_vmscan_kswapd_wake" in tool.output())
    assert "vmscan:mm_vmscan_wakeup_kswapd" in tool.stop().stdout


@slow
@pytest.mark.any_kernel
def test_every_section_has_a_test():
    assert TESTED == set(SECTIONS)
