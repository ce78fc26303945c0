"""Threads that each stay in one state, and cgroups with limits to put them in."""
import os
import tempfile
from pathlib import Path

import pytest

from .cgroups import Cgroup
from .cleanup import defer
from .machine import IN_GUEST
from .process import wait_until, workload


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
