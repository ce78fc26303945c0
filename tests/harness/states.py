"""Threads that each stay in one state, and cgroups with limits to put them in."""
import collections
import contextlib
import os
import tempfile
from pathlib import Path

import pytest

from .cgroups import Cgroup
from .cleanup import defer
from .machine import IN_GUEST
from .parse import json_lines
from .process import sh, start, wait_until, workload


def play(*roles, cpu=None, cgroup=None):
    """Starts tests/workloads/states.c, and returns once every role has begun."""
    def place():
        if cpu is not None:
            os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[cpu]])
        if cgroup:
            (cgroup / "cgroup.procs").write_text("0")

    process = workload("states", *roles, preexec_fn=place)
    assert process.readline() == "ready"
    return process


def limited_cgroup(controller, limit):
    """In a guest only, since it turns the controller on. Returns the directory."""
    assert IN_GUEST
    path = Cgroup().path
    (path.parent / "cgroup.subtree_control").write_text(f"+{controller}")
    (path / f"{controller}.max").write_text(str(limit))
    return path


def cgroup_with_cpu_quota(quota_us):
    """Of each 100 ms. A host can offer one only through cgroup v1."""
    if IN_GUEST:
        return limited_cgroup("cpu", quota_us)
    if not os.access("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", os.W_OK):
        pytest.skip("only a guest may turn the cgroup v2 CPU controller on")
    path = Path(tempfile.mkdtemp(prefix="tracewell-", dir="/sys/fs/cgroup/cpu"))
    defer(path.rmdir)
    defer(wait_until, lambda: not (path / "tasks").read_text())
    (path / "cpu.cfs_quota_us").write_text(str(quota_us))
    return path


def v1_freezer():
    """Returns the directory of a new cgroup."""
    root = Path("/sys/fs/cgroup/freezer")
    if IN_GUEST:
        root = Path(tempfile.mkdtemp())
        if sh("mount", "-t", "cgroup", "-o", "freezer", "none", root, status=None).returncode:
            pytest.skip("this kernel has no cgroup v1 freezer")
        defer(sh, "umount", root)
    elif not os.access(root / "tasks", os.W_OK):
        pytest.skip("the cgroup v1 freezer is not mounted")
    path = Path(tempfile.mkdtemp(prefix="tracewell-", dir=root))

    def try_remove():
        with contextlib.suppress(OSError):
            path.rmdir()
        return not path.exists()

    defer(wait_until, try_remove)
    return path


Clocks = collections.namedtuple("Clocks", "tid life_ns cpu_ns slept_ns switches")


def misbooked(mode, tool):
    """Traces tests/workloads/misbooked.c. Returns its subject's line and clocks."""
    load = workload("misbooked", mode)
    assert load.readline() == "ready"
    tracer = start(tool, "-jL", "-p", load.pid)
    load.send()
    clocks = Clocks(*map(int, load.readline().split()))
    result = tracer.stop()
    assert result.stderr == ""
    line, = [line for line in json_lines(result.stdout) if line["tid"] == clocks.tid]
    return line, clocks


def needs_lingering_sleepers():
    if b"\0sched_delayed\0" not in Path("/sys/kernel/btf/vmlinux").read_bytes():
        pytest.skip("this kernel takes a sleeper out of its run queue at once")


def preempt_fully():
    """Until the test ends. For guests only."""
    assert IN_GUEST
    if not os.path.ismount("/sys/kernel/debug"):
        sh("mount", "-t", "debugfs", "none", "/sys/kernel/debug")
        defer(sh, "umount", "/sys/kernel/debug")
    path = Path("/sys/kernel/debug/sched/preempt")
    if not path.exists():
        pytest.skip("this kernel's preemption is fixed")
    defer(path.write_text, path.read_text().partition("(")[2].partition(")")[0])
    path.write_text("full")
