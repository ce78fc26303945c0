"""Driving tests/workloads/probed.c under the probe tools."""
from pathlib import Path

import pytest

from .machine import workload_path
from .parse import json_lines
from .process import spawn, start

HAS_KPROBES = Path("/sys/bus/event_source/devices/kprobe").exists()
needs_kprobes = pytest.mark.skipif(not HAS_KPROBES, reason="this kernel has no kprobes")


def need_vmap_lock():
    symbols = Path("/proc/kallsyms").read_text()
    if " vmap_area_lock\n" not in symbols or " bpf_kallsyms_lookup_name\n" not in symbols:
        pytest.skip("no read of user memory takes a lock on this kernel")


class Probed:
    def __init__(self, *argv):
        self.process = spawn(*(argv or [workload_path("probed")]))
        self.pid = self.process.pid
        self.process.readline()

    def do(self, command, number=1):
        """Returns the elapsed and the CPU nanoseconds that the workload measured."""
        self.process.send(f"{command} {number}")
        return tuple(int(word) for word in self.process.readline().split())

    def watch(self, tool, *args):
        return start(tool, "-p", self.pid, *args)

    def trace(self, tool, *args, doing):
        """What the tool printed about one command; it must have had nothing to warn of."""
        running = self.watch(tool, *args)
        self.do(*doing)
        result = running.stop()
        assert result.stderr == ""
        return result.stdout

    def count(self, *args, doing):
        return probe_counts(self.trace("funccount", "-j", *args, doing=doing))


def probe_counts(text):
    """Adds up funccount's JSON over its intervals."""
    totals = {}
    for row in (row for line in json_lines(text) for row in line["counts"]):
        totals[row["probe"]] = totals.get(row["probe"], 0) + row["count"]
    return totals
