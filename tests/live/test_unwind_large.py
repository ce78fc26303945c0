"""A program with much code and no unwind tables, whose rules are derived piece by piece."""
import platform
import re

import pytest

from harness import BUILD, HERTZ, parse_folded, sh, spawn, start, stretched, weight
from harness.procfs import let_catch_up, let_run
from harness.stacks import share

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has fences")
BROWSER_LIKE = BUILD / "workloads/browser_like"


def profile(tmp_path, strip_option):
    sh("strip", strip_option, "-o", tmp_path / "browser_like", BROWSER_LIKE)
    process = spawn(tmp_path / "browser_like")
    process.readline()
    tool = start("profile", "-v", "-F", HERTZ, "-fU", "-p", process.pid)
    let_run(stretched(0.1), process.pid)
    let_catch_up(tool)
    let_run(stretched(0.2), process.pid)
    result = tool.stop()
    return parse_folded(result.stdout), result.stderr


@pytest.mark.smoke
def test_every_caller_is_found_and_bpf_learns_the_pieces(tmp_path):
    stacks, log = profile(tmp_path, "--strip-debug")

    assert share(stacks, "leaf") > 0.5
    for stack in stacks:
        # One instruction of the gateway has lost the stack pointer.
        assert stack.has("_start") and stack.has("main") or \
            stack.frames[1:] == ("[truncated]", "gateway")
        assert not stack.has("leaf") or re.search(r";main;gateway;step_(\d+);helper_\1;leaf$",
                                                  ";".join(stack.frames))
    walked = dict(re.findall(r"(root|new code) (\d+)", re.search("in BPF: [^;]*", log)[0]))
    assert int(walked["root"]) > weight(stacks) / 2


def test_a_function_with_no_symbol_is_named_by_its_start(tmp_path):
    stacks, _ = profile(tmp_path, "--strip-all")
    names = {f"browser_like+{int(address, 16):#x}": name for address, name in
             re.findall(r"(?m)^(\w+) [tT] (\w+)$", sh("nm", BROWSER_LIKE).stdout)}
    ends = [";".join(names.get(frame, frame) for frame in stack.frames[-5:]) for stack in stacks]
    in_leaf = [end for end in ends if end.endswith(";leaf")]

    assert len(in_leaf) > 20
    assert all(re.fullmatch(r"main;gateway;step_(\d+);helper_\1;leaf", end) for end in in_leaf)


def test_a_small_process_has_room_for_as_many_rules_as_a_large_one():
    process = spawn(BUILD / "workloads/many_rules")
    process.readline()
    tool = start("profile", "-F", HERTZ, "-fU", "-p", process.pid)
    let_run(stretched(0.2), process.pid)
    stacks = parse_folded(tool.stop().stdout)

    assert share(stacks, "descend") > 0.9
    assert all(stack.has("_start") for stack in stacks)
