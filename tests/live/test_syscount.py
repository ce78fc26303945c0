"""syscount against a workload's own calls and clock."""
import os
import re
from collections import Counter

import pytest

from harness import json_lines, need, run, scaled, sh, start
from harness.events import assert_keeps_stored_keys, watch_calls
from harness.stacks import ready


@pytest.mark.smoke
def test_calls_errors_and_time_are_the_workloads():
    result, load = watch_calls("syscount", ["-jL"], "calls", 1000)
    [line] = json_lines(result.stdout)
    rows = {row["syscall"]: row for row in line["counts"]}
    assert line["lost"] == 0 and bool(result.stderr) == ("skipped" in line)
    assert [(rows[name]["count"], rows[name]["errors"])
            for name in ("getppid", "fchdir", "rt_sigreturn", "clone", "clock_nanosleep")] == \
        [(1000, 0), (1000, 1000), (1, 0), (1, 0), (1, 0)]
    assert rows["fchdir"]["errnos"] == {"EBADF": 750, "ENOTDIR": 250}
    sleep = rows["clock_nanosleep"]
    assert 20e6 <= sleep["ns"] == sleep["max_ns"] <= int(load.errors())
    assert [row["ns"] for row in line["counts"]] == sorted(
        (row["ns"] for row in line["counts"]), reverse=True)
    assert_keeps_stored_keys("syscount-1.jsonl", line)


def test_text_has_bcc_columns_and_the_filters_choose():
    load = ready("callers", "calls", 100)
    tools = [start("syscount", "-p", load.pid, *options.split()) for options in (
        "-T 2", f"-P -e ENOTDIR -c {os.getpid()}", "--syscall clone --children", "-xLm -T 1")]
    load.wait()
    top, by_process, clones, timed = (tool.wait().stdout.splitlines() for tool in tools)
    assert top[0] == "Tracing syscalls, printing top 2... Ctrl+C to quit."
    assert re.fullmatch(r"\[\d\d:\d\d:\d\d\]", top[1])
    assert top[2:] == ["SYSCALL                   COUNT ERRORS",
                       "fchdir                      100 EBADF=75,ENOTDIR=25",
                       "getppid                     100", ""]
    assert by_process[2:] == ["PID     COMM               COUNT ERRORS",
                              f"{load.pid:<7} callers               25 ENOTDIR=25", ""]
    assert clones[3:] == ["clone                         1", ""]  # not the child's return too
    assert timed[2] == "SYSCALL                   COUNT        TIME (ms)         MAX (ms) ERRORS"
    assert re.fullmatch(r"fchdir +100( +\d+\.\d{6}){2} EBADF=75,ENOTDIR=25", timed[3])


@pytest.mark.slow
def test_intervals_at_full_speed_add_up():
    count = scaled(500000)
    lines = json_lines(watch_calls("syscount", ["-j", "-i", 0.01], "calls", count)[0].stdout)
    totals = sum((Counter({row["syscall"]: row["count"] for row in line["counts"]})
                  for line in lines), Counter())
    assert (totals["getppid"], totals["fchdir"]) == (count, count) and len(lines) > 1


@pytest.mark.host_only
def test_the_names_are_those_of_the_systems_headers():
    macros = sh(need("cc"), "-E", "-dM", "-", input="#include <asm/unistd.h>").stdout
    names = set(re.findall(r"#define __NR_(\w+)", macros)) - {"syscalls", "arch_specific_syscall"}
    assert len(names) > 300 and names <= set(run("syscount", "--list").stdout.split())
