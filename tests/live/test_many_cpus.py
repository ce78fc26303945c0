"""A virtual machine may have room for hundreds of CPUs, and be given some during a trace."""
import pytest

from harness import BUILD, ROOT, json_lines, need, parse_folded, sh, weight, workload_path

CALLS = 50
# The tools are told that only CPU 0 is there, so CPU 2 is as one that was plugged in later.
SCRIPT = f"""
    cat /sys/devices/system/cpu/possible
    echo 0 >/tmp/present
    mount --bind /tmp/present /sys/devices/system/cpu/present
    trace() {{
        echo =====
        "$@" -- sh -c 'for cpu in 0 2; do
            printf "\\n\\n" | taskset -c $cpu "$paths" {CALLS} >/dev/null; done'
    }}
    trace "$tools" stackcount -f "$paths:block"
    trace "$tools" funclatency -j "$paths:block"
    trace "$tools" offcputime -f --exact -m 0
"""


@pytest.mark.host_only
@pytest.mark.own_guest
def test_totals_are_right_with_255_possible_cpus():
    need("qemu-system-x86_64")
    result = sh(ROOT / "tests/vm/vmrun", "-c", "3,maxcpus=255", "6.1", "--", "env",
                f"tools={BUILD}/static/tracewell", f"paths={workload_path('paths')}",
                "sh", "-ec", SCRIPT)
    possible, calls, latencies, waits = result.stdout.split("=====\n")
    assert possible == "0-254\n"
    assert [line for line in result.stderr.splitlines() if "vmrun: fetching" not in line] == []
    assert [stack.weight for stack in parse_folded(calls) if stack.has("main")] == [2] * CALLS
    assert weight(parse_folded(calls)) == 2 * CALLS
    assert [(line["count"], line["lost"]) for line in json_lines(latencies)] == [(2 * CALLS, 0)]
    assert len({tuple(frame for frame in stack.frames if frame in ("zero", "one"))
                for stack in parse_folded(waits) if stack.has("block")}) == CALLS
