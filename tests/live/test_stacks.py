"""Whole, named stacks, from both profile and offcputime."""
import shutil

import pytest

from harness import (ARCH, BUILD, HERTZ, IN_GUEST, defer, parse_folded, run, scaled, sh, start,
                     stretched, wait_until, weight, workload, workload_path)
from harness.machine import set_sysctl
from harness.procfs import let_catch_up
from harness.servers import start_redis
from harness.stacks import ready, sample, share, trace_turns, whole_share

BOTH = pytest.mark.parametrize("tool", ["profile", "offcputime"])
CHAIN = ("main", "outer", "middle", "inner")


def rate(tool):
    return ("-F", HERTZ) if tool == "profile" else ()


def trace(tool, target, *args):
    if tool == "profile":
        return parse_folded(sample(target.pid, 0.25, "-f", "-p", target.pid, *rate(tool), *args))
    return trace_turns(tool, target.pid, 40 if IN_GUEST else 150, *args)


def trace_once(tool, argv, *args):
    """Leaves no workload to slow the next trace."""
    target = ready(*argv)
    stacks = trace(tool, target, *args)
    target.stop(9, status=-9)
    return stacks


def trace_command(tool, *argv):
    return parse_folded(run(tool, "-f", *rate(tool), "--", *argv).stdout)


@BOTH
@pytest.mark.smoke
def test_a_chain_without_frame_pointers_is_whole(tool):
    stacks = trace(tool, ready("chain", "plain", 0))
    assert share(stacks, *CHAIN) >= 0.99
    assert {stack.frames[:2] for stack in stacks if stack.has(*CHAIN)} == {("chain", "_start")}
    if tool == "offcputime":
        assert {stack.frames[-2:] for stack in stacks if stack.has("do_nanosleep", "schedule")} \
            == {("schedule", "__schedule")}
        assert not [frame for stack in stacks for frame in stack.frames if "bpf_trace" in frame]


@BOTH
@pytest.mark.slow
@pytest.mark.parametrize("argv, chain", [
    (("chain_fp", "plain", 0), CHAIN),
    (("chain", "signal", 0), ("handler", "middle", "inner")),
    (("chain_cxx",), ("main", "shop::open", "shop::Till::operator()", "shop::Queue<int>::drain")),
    (("chain_rust",), ("chain_rust::main", "chain_rust::outer", "chain_rust::middle",
                       "<[u8: 4] as chain_rust::Drain>::drain")),
], ids=["frame-pointers", "signal", "c++", "rust"])
def test_known_chains_appear_frame_for_frame(tool, argv, chain):
    stacks = trace(tool, ready(*argv))
    assert share(stacks, *chain) >= 0.99
    assert whole_share(stacks) >= 0.99
    if "signal" in argv:
        assert share(stacks, "main", "interrupted") >= 0.99


@pytest.mark.slow
def test_a_thread_reaches_its_own_root():
    stacks = trace("profile", ready("chain", "thread", 0))
    assert share(stacks, "outer", "middle", "inner") >= 0.99
    assert whole_share(stacks) >= 0.99


@pytest.mark.slow
def test_frame_pointers_alone():
    with_them = trace_once("profile", ("chain_fp", "plain", 0), "--unwind", "fp")
    without = trace_once("profile", ("chain", "plain", 0), "--unwind", "fp")
    assert share(with_them, *CHAIN) >= 0.7  # libc, where the naps are, keeps none
    assert weight(without, *CHAIN) == 0
    assert whole_share(without) == 0 or ARCH == "aarch64"  # whose libc leads on to the root


@BOTH
@pytest.mark.slow
def test_depth(tool):
    whole = trace_once(tool, ("chain", "recursion", 0, 300))
    assert share(whole, "main", *["recurse"] * 300, "inner") >= 0.99
    assert whole_share(whole) >= 0.99

    too_deep = trace_once(tool, ("chain", "recursion", 0, 600), "-U")
    assert too_deep
    for stack in too_deep:
        assert stack.frames[:3] == ("chain", "[truncated]", "recurse")
        assert len(stack.frames) == 2 + 512 and "inner" in stack.frames


def test_a_frame_that_outgrows_the_snapshot_costs_only_the_first_stack():
    """Each wait is in code that is new to the tool, and the test lets the tool catch up."""
    target = ready("large_frame")
    tool = start("offcputime", "-f", "-U", "--exact", "-p", target.pid)
    for place in "first", "second", "third", "done":
        target.send()
        assert target.readline() == place
        let_catch_up(tool)
    stacks = parse_folded(tool.stop().stdout)
    for place in "second", "third":
        naps = [stack for stack in stacks if stack.has(place, "clock_nanosleep")]
        assert weight(naps, "main", "large", place) == weight(naps) > 0, stacks


@pytest.mark.guest_only
def test_the_kernels_depth_limit_does_not_apply():
    set_sysctl("kernel/perf_event_max_stack", 64)
    stacks = trace("profile", ready("chain", "recursion", 0, 300))
    assert share(stacks, "main", *["recurse"] * 300, "inner") >= 0.99


def stack_depth_can_be_set():
    """Not until the kernel has freed the last program that takes stacks."""
    knob = "/proc/sys/kernel/perf_event_max_stack"
    return sh("sh", "-c", f'echo "$(cat {knob})" >{knob}', status=None).returncode == 0


@pytest.mark.guest_only
def test_a_kernel_stack_that_the_kernel_cut_is_marked():
    wait_until(stack_depth_can_be_set)
    set_sysctl("kernel/perf_event_max_stack", 6)
    defer(wait_until, stack_depth_can_be_set)
    stacks = parse_folded(run("offcputime", "-fK", "--", "sleep", 0.1).stdout)
    # A preemption on the way back to user space is shallow enough to be whole.
    asleep = [stack for stack in stacks if stack.has("do_nanosleep")]
    assert asleep and all(stack.frames[1] == "[truncated]" for stack in asleep)


def test_the_vdso_is_named_and_walked():
    stacks = trace_command("profile", workload_path("chain"), "clock", 300)
    in_vdso = [stack for stack in stacks
               if any("vdso" in frame or "__kernel_" in frame for frame in stack.frames)
               and stack.has("read_clock")]
    assert weight(in_vdso) >= 0.1 * weight(stacks, "read_clock") > 0
    assert share(in_vdso, "main", "read_clock", "clock_gettime") == 1
    assert weight(stacks, "[unknown]") == 0


@pytest.mark.slow
def test_a_library_loaded_later_and_a_target_that_exits_keep_their_names():
    target = ready("chain", "plugin", stretched(200), BUILD / "workloads/libchain_plugin.so")
    tracer = start("profile", "-f", "-F", HERTZ, "-p", target.pid)
    target.wait()
    stacks = parse_folded(tracer.wait().stdout)
    least = 0.5 if IN_GUEST else 0.9  # the rest is loading and exiting
    assert share(stacks, "main", "use_plugin", "plugin_call", "middle", "inner") >= least


@pytest.mark.smoke
def test_a_signal_that_interrupts_new_code_hides_no_caller():
    target = ready("chain", "interrupted-plugin", 0, BUILD / "workloads/libchain_plugin.so")
    tracer = start("offcputime", "-fU", "--exact", "--state", "S", "-p", target.pid)
    target.send()
    assert target.readline() == "known"
    let_catch_up(tracer)
    target.wait()
    [stack] = [stack for stack in parse_folded(tracer.wait().stdout) if stack.has("plugin_await")]
    assert stack.has("main", "interrupt_plugin", "plugin_await") and stack.has("nap_once")


@pytest.mark.slow
def test_children_that_live_20_ms(tmp_path):
    """Each is a file of its own, so none profits from the one before."""
    for number in range(40):
        shutil.copy(workload_path("chain"), tmp_path / f"child{number}")
    script = f'for child in "$0"/child*; do "$child" plain {stretched(20)}; done'
    # At HERTZ the samples can keep step with a child's naps, and miss it altogether.
    folded = run("profile", "-f", "-F", HERTZ if IN_GUEST else 1499, "--", "sh", "-c", script,
                 tmp_path).stdout
    children = [stack for stack in parse_folded(folded) if stack.frames[0].startswith("child")]
    assert len({stack.frames[0] for stack in children if stack.has(*CHAIN)}) == 40
    assert whole_share(children) >= 0.99


@pytest.mark.slow
def test_200_short_children_and_an_exec():
    script = 'for i in $(seq 100); do "$0" plain 4 & "$0" plain 4; wait; done; ' \
             f'exec "$1" plain {stretched(50)}'
    stacks = trace_command("offcputime", "sh", "-c", script, workload_path("chain"),
                           workload_path("chain_fp"))
    naps = [stack for stack in stacks if stack.has("do_nanosleep")]
    assert {stack.frames[0] for stack in naps} == {"chain", "chain_fp"}
    assert share(naps, *CHAIN) == 1


@BOTH
@pytest.mark.slow
def test_redis_under_load(tool):
    server, port = start_redis()
    tracer = start(tool, "-f", "-p", server.pid, *rate(tool))
    sh("redis-benchmark", "-p", port, "-t", "set,get", "-n", scaled(20000), "-c", 4, "-q")
    stacks = parse_folded(tracer.stop().stdout)
    assert whole_share(stacks) >= 0.99
    serving = [stack for stack in stacks if stack.frames[0] == "redis-server"]
    assert share(serving, "main", "aeMain") >= 0.99


@pytest.mark.slow
@pytest.mark.parametrize("name", [b"a 999\nc;d", b"\x1b[2J\xff\xfe", b"worker 1"])
@pytest.mark.any_kernel
def test_a_hostile_thread_name_stays_one_field(name):
    target = workload("chain", "named", 0, name.decode(errors="surrogateescape"))
    target.readline()
    stacks = trace("profile", target)
    assert share(stacks, *CHAIN) >= 0.99
    for stack in stacks:
        assert stack.frames[1] == "_start"
        assert stack.frames[0].encode().decode().isprintable()
        assert not stack.frames[0].rpartition(" ")[2].isdigit()
