"""What the Python tests share. Whatever it starts or creates is removed when the test ends."""
from .cgroups import Cgroup
from .cleanup import defer
from .machine import (ARCH, BIN, BUILD, HERTZ, IN_GUEST, ROOT, TOOLS, TRACERS, need, scaled,
                      stretched, tool_path, workload_path)
from .parse import Stack, json_lines, parse_folded, weight
from .process import Process, fails, run, sh, spawn, start, wait_until, workload

__all__ = [
    "ARCH", "BIN", "BUILD", "Cgroup", "HERTZ", "IN_GUEST", "Process", "ROOT", "Stack", "TOOLS",
    "TRACERS", "defer", "fails", "json_lines", "need", "parse_folded", "run", "scaled", "sh",
    "spawn", "start", "stretched", "tool_path", "wait_until", "weight", "workload", "workload_path",
]
