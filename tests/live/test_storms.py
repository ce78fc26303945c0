"""Every core tool at once, system-wide, under storms of forks, mappings and switches."""
import os
import re
import signal
import time
from pathlib import Path

import pytest

from harness import json_lines, need, parse_folded, sh, start, weight

STACK_TOOLS = ["profile", "offcputime", "wakeuptime", "offwaketime"]
OTHER_TOOLS = ["runqlat", "biolatency", "tcpretrans", "tstates"]


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


@pytest.mark.guest_only
def test_tools_stay_bounded_and_account_for_everything():
    tracers = {tool: start(tool, "-f") for tool in STACK_TOOLS[1:]}
    tracers |= {tool: start(tool, "-j") for tool in OTHER_TOOLS}
    tracers["profile"] = start("profile", "-f", "-I", "-F", 19)
    began = time.monotonic()
    sh(need("stress-ng"), "--fork", 1, "--mmap", 1, "--mmap-bytes", "4M", "--switch", 1,
       "--pthread", 1, "--pthread-max", 16, "--timeout", 5, "--temp-path", "/var/tmp")
    elapsed_s = time.monotonic() - began
    for tool, tracer in tracers.items():
        assert peak_megabytes(tracer.pid) < 100, tool
        assert len(os.listdir(f"/proc/{tracer.pid}/fd")) < 200, tool
    for tracer in reversed(tracers.values()):
        tracer.signal(signal.SIGINT)
    results = {tool: tracer.wait() for tool, tracer in tracers.items()}

    for tool in STACK_TOOLS:
        stacks = parse_folded(results[tool].stdout)
        assert any("stress-ng" in frame for stack in stacks for frame in stack.frames), tool
        assert (weight(stacks, "[lost]") > 0) == ("[lost]" in results[tool].stderr), tool
    # An emulated CPU misses timer ticks, so this is only a floor.
    assert weight(parse_folded(results["profile"].stdout)) >= 0.25 * 19 * elapsed_s
    assert json_lines(results["runqlat"].stdout)[0]["count"] > 100
