"""tstates over many short threads."""
import re
from pathlib import Path

import pytest

from harness import json_lines, start, workload

pytestmark = [pytest.mark.slow, pytest.mark.host_only]
THREADS = 64000


def resident_kb(process):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


def test_memory_does_not_grow_with_ended_threads():
    load = workload("short_threads", THREADS)
    tool = start("tstates", "-j", "-p", load.pid)
    before_kb = resident_kb(tool)
    load.send()
    assert load.readline() == "done"
    grown_kb = resident_kb(tool) - before_kb
    result = tool.stop()
    [line] = json_lines(result.stdout)
    assert line["threads"] == THREADS + 1 or "lost the last moments" in result.stderr
    assert grown_kb * 1024 < 140 * THREADS  # a thread's account takes twice that
