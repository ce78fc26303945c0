"""Code that has left its file, has none, or runs on a stack of its own."""
import signal

import pytest

from harness import HERTZ, parse_folded, sh, spawn, start, stretched, weight
from harness.procfs import let_catch_up, let_run
from harness.stacks import ready, sample, share, whole_share

FIBER = r"""
#include <boost/context/fiber.hpp>
#include <cstdio>
using boost::context::fiber;
volatile long sink;
extern "C" __attribute__((noinline)) void inner() { for (int i = 0; i < 99999; i++) sink = i; }
fiber spin(fiber &&) { puts("ready"); fflush(stdout); for (;;) inner(); }
int main() { fiber(spin).resume(); }
"""


def profile(process):
    output = sample(process.pid, stretched(0.15), "-F", HERTZ, "-fU", "-p", process.pid)
    process.stop(9, status=-9)
    return parse_folded(output)


@pytest.mark.parametrize("mode", [pytest.param("all", marks=pytest.mark.smoke), "part", "shared"])
def test_text_that_was_moved_keeps_its_names_and_rules(mode):
    stacks = profile(ready("moved_text", mode))
    assert whole_share(stacks) == 1 and share(stacks, "main", "outer", "inner") > 0.9


def test_bpf_walks_moved_text_by_itself():
    process = ready("moved_text", "part")
    tool = start("profile", "-v", "-F", HERTZ, "-fU", "-p", process.pid)
    let_run(stretched(0.1), process.pid)
    let_catch_up(tool)
    let_run(stretched(0.1), process.pid)
    assert "walks ended in BPF: root" in tool.stop().stderr


def test_text_that_is_sampled_before_it_has_been_filled_in_gets_its_names():
    process = ready("moved_text", "late")
    tool = start("profile", "-F", HERTZ, "-fU", "-p", process.pid)
    process.signal(signal.SIGUSR1)
    assert process.readline() == "ready"
    let_run(stretched(0.15), process.pid)
    stacks = [stack for stack in parse_folded(tool.stop().stdout) if stack.has("inner")]

    assert whole_share(stacks) == 1 and share(stacks, "main", "outer", "inner") == 1


def test_other_code_in_the_place_of_a_files_does_not_take_its_names():
    stacks = profile(ready("moved_text", "foreign"))
    assert not weight(stacks, "inner") and share(stacks, "[unknown]") > 0.9


def test_a_shim_with_no_frame_pointer_hides_no_caller():
    stacks = profile(ready("shim"))
    chain = ("main", "[unknown]", "outer", "[unknown]", "inner")

    assert whole_share(stacks) == 1 and weight(stacks, *chain)
    assert all(stack.frames[stack.frames.index("main"):] in (chain[:3], chain[:4], chain)
               for stack in stacks), stacks


@pytest.mark.host_only
def test_a_boost_fiber_is_whole_at_its_first_function(tmp_path):
    if sh("c++", "-print-file-name=libboost_context.so").stdout[0] != "/":
        pytest.skip("libboost-context-dev is not installed")
    sh("c++", "-O1", "-xc++", "-", "-lboost_context", "-o", tmp_path / "fiber", input=FIBER)
    process = spawn(tmp_path / "fiber")
    process.readline()
    stacks = profile(process)

    assert whole_share(stacks) == 1 and share(stacks, "inner") > 0.9
