"""Python frames in the stacks of a stock interpreter."""
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from harness import (IN_GUEST, ROOT, defer, parse_folded, run, sh, spawn, start, stretched,
                     wait_until, weight)
from harness.procfs import child_of, let_run, wait_until_asleep
from harness.runtimes import installed, release_of
from harness.stacks import play

TOUR = ROOT / "tests/workloads/python_tour.py"
# An emulated tool takes seconds over the interpreter's rules, while samples queue up for it.
HERTZ = 19 if IN_GUEST else 199
THREAD = ("_bootstrap", "_bootstrap_inner", "run")
CHAINS = {
    "method": ("in_method", "測る"),
    "generator": ("in_generator", "outer_generator", "inner_generator"),
    "asyncio": ("in_asyncio", "outer_task", "inner_task"),
    "callback": ("in_callback", "<lambda>", "compare"),
}
LEAVES = [("spin",), ("spin", "<lambda>"), ("spin", "<lambda>", "add")]


@pytest.fixture(params=installed("python", "bin/python3", "/usr/bin/python3"), ids=release_of)
def python(request):
    return request.param


def tour(python, mode, *options, prefix=()):
    process = spawn(*prefix, python, "-S", *options, TOUR, mode)
    assert process.readline() == "ready"
    return process


def functions(stack, file=None):
    """The Python frames as (function, file), or one file's functions. Names lose their scope."""
    found = [re.fullmatch(r"(?:.*\.)?(\S+) \((.+)\)", frame) for frame in stack.frames[1:]]
    return tuple(match[1] if file else match.groups()
                 for match in found if match and file in (None, match[2]))


def finish(tool):
    result = tool.stop()
    assert result.stderr == ""
    return parse_folded(result.stdout)


def is_whole_with(stack, chain):
    return ("[truncated]" not in stack.frames and functions(stack, "threading.py") == THREAD
            and functions(stack, TOUR.name) in [chain + leaf for leaf in LEAVES])


def can_run(python, code):
    return sh(python, "-c", code, status=None).returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("-X", "perf")], ids=["plain", "trampolines"])
def test_running_threads_have_their_known_chains(python, options):
    if options and not can_run(python, "import sys; sys.activate_stack_trampoline"):
        pytest.skip("Python has no -X perf before 3.12")
    process = tour(python, "spin", *options)
    defer(lambda: Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True))
    tool = start("profile", "-F", HERTZ, "-U", "-f", "-p", process.pid)
    let_run(stretched(1.5), process.pid)
    stacks = finish(tool)

    by_chain = {name: [stack for stack in stacks if is_whole_with(stack, chain)]
                for name, chain in CHAINS.items()}
    assert all(by_chain.values()), stacks
    assert sum(map(weight, by_chain.values())) >= 0.99 * weight(stacks), stacks
    for stack in by_chain["callback"]:
        order = [next(i for i, frame in enumerate(stack.frames) if re.match(name, frame))
                 for name in ("in_callback ", ".*bsearch", "compare ")]
        assert order == sorted(order), stack
    assert weight(stacks, "_PyEval_EvalFrameDefault") < 0.25 * weight(stacks)
    # A trampoline shows only while it runs itself.
    assert not any(frame.startswith(("py::", "[unknown]"))
                   for stack in by_chain["method"] for frame in stack.frames[:-1])


def faulthandler_stacks(process, pid, has_lines=False):
    """Root first. It writes non-ASCII names with escapes."""
    sh("sh", "-c", f"kill -{int(signal.SIGUSR1)} {pid}")
    wait_until(lambda: "in <module>" in process.errors())
    threads = process.errors().encode().decode("unicode_escape").split("\n\n")
    return {tuple((name, Path(file).name + (f":{line}" if has_lines else "")) for file, line, name
                  in reversed(re.findall(r'File "(.*)", line (\d+) in (.*)', thread)))
            for thread in threads}


def test_threads_that_hung_before_the_trace_agree_with_faulthandler(python):
    process = tour(python, "block", prefix=("unshare", "--pid", "--mount-proc", "--kill-child"))
    pid = child_of(process.pid)
    wait_until_asleep(pid)
    stacks = finish(start("offcputime", "-f", "-p", pid))

    assert weight(stacks, "[truncated]") == 0
    assert {functions(stack) for stack in stacks} == faulthandler_stacks(process, pid)
    assert len({functions(stack) for stack in stacks}) == len(CHAINS) + 1
    if can_run(python, "compile('', '', 'exec').co_qualname"):
        assert weight(stacks, "Größe.測る (python_tour.py)")


@pytest.mark.slow
def test_the_lines_of_waiting_threads_agree_with_faulthandler(python):
    process = tour(python, "block")
    wait_until_asleep(process.pid)
    stacks = finish(start("offcputime", "-f", "--lines", "-p", process.pid))
    found = {tuple(frame for frame in functions(stack) if ".py:" in frame[1]) for stack in stacks}

    assert found == faulthandler_stacks(process, process.pid, has_lines=True)


def trace_mode(python, mode):
    process = tour(python, mode)
    tool = start("offcputime", "-f", "-U", "--exact", "--state", "1", "-p", process.pid)
    process.send()
    output = process.wait().stdout
    return parse_folded(tool.wait().stdout), output


def test_each_wait_has_the_line_that_python_gives_it(python):
    result, lines = play("offcputime", tour(python, "wander"), "-fU", "--state", "1", "--lines")
    found = {place for stack in parse_folded(result.stdout)
             for name, place in functions(stack) if name == "far_apart"}

    assert found == {f"far.py:{line}" for line in lines}
    assert len(found) == 6


GREENLETS = """
import greenlet, sys, time
def burn(_):
    for _ in range(99999): pass
    time.sleep(0.001)
def handler():
    while True: sorted([0], key=burn)
def start(depth):
    if depth: return list(map(start, [depth - 1]))
    worker.switch()
def first():
    worker.parent.switch()
    handler()
worker = greenlet.greenlet(first)
start(3)
print("ready", flush=True)
worker.switch()
"""


def test_a_greenlets_stack_starts_where_it_does(python):
    """The calls that started it have returned, and others have taken their place on the stack."""
    if not can_run(python, "import greenlet"):
        pytest.skip("this Python has no greenlet")
    process = spawn(python, "-c", GREENLETS)
    assert process.readline() == "ready"
    tool = start("profile", "-F", HERTZ, "-U", "-f", "-p", process.pid)
    let_run(stretched(0.3), process.pid)
    stacks = finish(tool)
    right = [stack for stack in stacks if "greenlet" in stack.frames[1].lower()
             and functions(stack, "<string>") == ("first", "handler", "burn")
             and "_PyEval_EvalFrameDefault" not in stack.frames]

    assert weight(right) >= 0.95 * weight(stacks) > 0, stacks


NATIVE_GREENLET = """
import greenlet, itertools, time
print("ready", flush=True)
greenlet.greenlet(list).switch(map(time.sleep, itertools.repeat(1000)))
"""


def test_a_greenlet_that_runs_no_python_has_no_callers_either(python):
    if not can_run(python, "import greenlet"):
        pytest.skip("this Python has no greenlet")
    process = spawn(python, "-c", NATIVE_GREENLET)
    assert process.readline() == "ready"
    wait_until_asleep(process.pid)
    (stack,) = finish(start("offcputime", "-U", "-f", "-p", process.pid))

    assert stack.frames[1] == "[truncated]" and "greenlet" in stack.frames[2].lower(), stack
    assert "_PyEval_EvalFrameDefault" not in stack.frames


@pytest.mark.slow
def test_code_that_is_freed_and_reused_keeps_its_own_name(python):
    stacks, output = trace_mode(python, "churn")

    assert int(output.split()[-1]) < 50, "the workload did not reuse addresses"
    named = {name for stack in stacks for name in functions(stack, "<string>")}
    assert len(named & {f"made_{number}" for number in range(100)}) >= 75


@pytest.mark.slow
def test_children_that_wait_once_and_exit_are_named(python):
    stacks = parse_folded(run("offcputime", "-f", "-U", "--exact", "--", python, "-S", TOUR,
                              "fork_and_nap").stdout)
    # Not just any name with "select": the tour can be preempted while it imports that module.
    naps = [stack for stack in stacks
            if any(re.fullmatch("_*(clock_nanosleep|select)", frame) for frame in stack.frames)]

    assert weight(naps) >= 3 * 100000
    assert {functions(stack, TOUR.name) for stack in naps} == {
        ("<module>", "main", "fork_and_nap", "nap")}


@pytest.mark.slow
def test_a_chain_deeper_than_the_limit_is_marked_and_keeps_its_leaf(python):
    process = tour(python, "deep")
    wait_until_asleep(process.pid)
    stacks = finish(start("offcputime", "-f", "-U", "-p", process.pid))
    (deep,) = [stack for stack in stacks if "block" in functions(stack, TOUR.name)]

    assert deep.frames[1] == "[truncated]" and len(deep.frames) <= 2 + 512
    assert set(functions(deep, TOUR.name)[:-1]) == {"recurse"}


def patched_python(folder, symbol, skip, data):
    """A copy of Debian's interpreter, with other bytes in an exported variable."""
    copy = Path(shutil.copy("/usr/bin/python3", folder))
    address = int(re.search(rf"(\w+) \w {symbol}$", sh("nm", "-D", copy).stdout, re.M)[1], 16)
    offset = next(int(offset, 16) + address - int(start, 16) for offset, start, size in
                  re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", sh("readelf", "-lW", copy).stdout)
                  if 0 <= address - int(start, 16) < int(size, 16))
    with open(copy, "r+b") as file:
        file.seek(offset + skip)
        file.write(data)
    return copy


@pytest.mark.slow
@pytest.mark.parametrize("minor, reason", [
    pytest.param(99, "is release 3.99, and only 3.9 to 3.14 are known",
                 marks=pytest.mark.any_kernel),
    pytest.param(13, "lacks its table of offsets", marks=pytest.mark.any_kernel),
    (12, "has memory that makes no sense")])
def test_an_unknown_release_gives_native_stacks_and_one_line(tmp_path, minor, reason):
    if minor == sys.version_info.minor:
        pytest.skip("Debian's Python is that release")
    copy = patched_python(tmp_path, "Py_Version", 2, bytes([minor]))
    process = tour(copy, "spin")
    tool = start("profile", "-F", HERTZ, "-U", "-f", "-p", process.pid)
    let_run(stretched(0.3), process.pid)
    result = tool.stop()
    stacks = parse_folded(result.stdout)

    assert result.stderr == f"profile: stacks have no Python frames, because {copy} {reason}\n"
    assert not any(map(functions, stacks))
    assert weight(stacks, "_PyEval_EvalFrameDefault") == weight(stacks) > 0


@pytest.mark.slow
def test_a_look_alike_does_not_change_how_an_interpreter_is_read(tmp_path):
    twin = patched_python(tmp_path, "Py_Version", 2, bytes([12]))
    os.utime(twin, ns=(0, os.stat("/usr/bin/python3").st_mtime_ns))
    real, other = tour("/usr/bin/python3", "spin"), tour(twin, "spin")
    tool = start("profile", "-F", HERTZ, "-U", "-f", "-p", f"{real.pid},{other.pid}")
    os.kill(other.pid, signal.SIGSTOP)
    let_run(stretched(0.2), real.pid)
    stacks = parse_folded(tool.stop().stdout)
    assert weight([stack for stack in stacks if functions(stack)]) > 0.5 * weight(stacks)


UNREADABLE_LEAF = """
import sys, time
class Odd(str): pass
def leaf(_): time.sleep(0.2)
leaf.__code__ = leaf.__code__.replace(co_filename=Odd("x"))
def middle(_): list(map(leaf, [0]))
print("ready", flush=True)
sys.stdin.readline()
list(map(middle, [0]))
"""


@pytest.mark.slow
def test_an_unreadable_frame_does_not_shift_the_others(tmp_path):
    """The interpreter also goes by a name that does not give it away."""
    target = spawn(shutil.copy("/usr/bin/python3", tmp_path / "service"), "-Sc", UNREADABLE_LEAF)
    target.readline()
    tool = start("offcputime", "-fU", "-p", target.pid)
    target.send()
    nap = max((stack for stack in parse_folded(tool.wait().stdout)
               if stack.has("clock_nanosleep")), key=lambda stack: stack.weight)
    if sys.version_info >= (3, 13):  # no record leads past the innermost call of the loop
        assert not functions(nap) and nap.frames.count("_PyEval_EvalFrameDefault") == 3
        return
    assert functions(nap, "<string>") == ("<module>", "middle")
    assert nap.frames.index("_PyEval_EvalFrameDefault") > nap.frames.index("middle (<string>)")
