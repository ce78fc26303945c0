"""The line under -v that says why walks ended."""
import re

import pytest

from harness import parse_folded, run, spawn, weight, workload_path
from harness.procfs import wait_until_asleep


def ends(result):
    """The counts in BPF and in user space, by cause."""
    (halves,) = re.findall(r"walks ended in BPF: (.*); in user space: (.*)", result.stderr)
    return [{cause: int(count) for cause, count in re.findall(r"(\w[^,]*) (\d+)", half)}
            for half in halves]


@pytest.mark.parametrize("depth, cause", [(10, "root"), (600, "too deep")])
def test_each_sample_has_one_end(depth, cause):
    result = run("profile", "-v", "-U", "-f", "-F", 99, "--",
                 workload_path("chain"), "recursion", 300, depth)
    in_bpf, in_user_space = ends(result)
    stacks = parse_folded(result.stdout.replace("ready\n", ""))
    assert in_bpf.pop("new code") == sum(in_user_space.values())
    assert in_bpf.get(cause, 0) + in_user_space.get(cause, 0) >= weight(stacks, "inner") > 0
    whole = in_bpf.get("root", 0) + in_user_space.get("root", 0)
    # A sample that falls in exec or exit has no user half to walk.
    walked = [stack for stack in stacks if stack.frames[1:]]
    assert whole == weight(walked) - weight(walked, "[truncated]")


def test_a_sleeping_interpreter_is_walked_in_user_space():
    target = spawn("/usr/bin/python3", "-S", "-c", "print(flush=True); input()")
    target.readline()
    wait_until_asleep(target.pid)
    in_bpf, in_user_space = ends(run("offcputime", "-v", "-f", "-p", target.pid, 0.1))
    assert not in_bpf and set(in_user_space) == {"root", "whole chain"}
