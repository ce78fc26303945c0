"""Java frames in the stacks of a JVM that was started with no profiling options."""
import os
import re
import shutil
import signal
from functools import cache
from pathlib import Path

import pytest

from harness import (BUILD, HERTZ, IN_GUEST, ROOT, parse_folded, run, sh, spawn, start, stretched,
                     wait_until, weight)
from harness.procfs import child_of, let_catch_up, let_run, let_switch, wait_until_asleep
from harness.runtimes import installed, release_of

DEBIAN_JAVA = os.path.realpath("/usr/lib/jvm/default-java/bin/java")
MODES = {"interpreted": ["-Xint"], "c1": ["-XX:TieredStopAtLevel=1"], "default": []}
EXACT = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]
CHAIN = tuple(f"JavaTour.{name}" for name in ("spin", "outer", "middle", "inner"))


@pytest.fixture(params=installed("openjdk", "bin/java", DEBIAN_JAVA), ids=release_of)
def java(request):
    if not Path(request.param).exists():
        pytest.skip("no JDK is installed for this architecture")
    return Path(request.param)


@cache
def release(java):
    return int(re.search(r'version "(?:1\.)?(\d+)', sh(java, "-version").stderr)[1])


def tour(java, mode, *options, prefix=()):
    process = spawn(*prefix, java, *options, "-cp", BUILD / "workloads/JavaTour", "JavaTour", mode)
    assert process.readline() == "ready"
    return process


def finish(tool, thread="tour"):
    result = tool.stop()
    assert "Java frames" not in result.stderr
    return [stack for stack in parse_folded(result.stdout) if stack.frames[0].startswith(thread)]


def let_meet(tool, ticking):
    let_switch(200, ticking.pid)
    let_catch_up(tool)


def whole(stacks):
    return [stack for stack in stacks if stack.has("call_stub")
            and not {"[truncated]", "[unknown]"} & set(stack.frames)]


def own_methods(stack):
    return tuple(frame for frame in stack.frames if frame.startswith("JavaTour."))


def profile_spin(java, options, *tool_options, seconds=1):
    process = tour(java, "spin", *options)
    let_run(seconds / 2, process.pid)
    tool = start("profile", "-F", HERTZ, "-U", "-f", *tool_options, "-p", process.pid)
    let_run(3 if IN_GUEST else seconds, process.pid)
    return finish(tool)


@pytest.mark.parametrize("mode", [
    "c1", *(pytest.param(mode, marks=pytest.mark.slow)
            for mode in ("interpreted", "default", "exact"))])
def test_a_running_thread_has_its_known_chain(java, mode):
    stacks = profile_spin(java, MODES.get(mode, EXACT))
    known = [stack for stack in whole(stacks)
             if own_methods(stack) in [CHAIN[:length] for length in (1, 2, 3, 4)]]

    assert weight(known) >= 0.97 * weight(stacks), set(stacks) - set(known)
    # Between calls and safepoints, C2 does not record what it has inlined.
    assert mode == "default" or weight(known, *CHAIN) > 0.5 * weight(stacks)
    if mode == "interpreted":
        assert weight(known, "JavaTour.inner", "java.util.HashMap.get")


@pytest.mark.slow
def test_a_jvm_that_is_met_while_it_starts(java):
    """It runs generated code before it has written its interpreter, which must not be missed."""
    tool = start("profile", "-F", HERTZ, "-U", "-f", "--", java, "-Xint",
                 "-cp", BUILD / "workloads/JavaTour", "JavaTour", "spin")
    jvm = child_of(tool.pid)
    wait_until(lambda: "ready" in tool.errors())
    let_run(0.3, jvm)
    os.kill(jvm, signal.SIGKILL)
    stacks = parse_folded(tool.wait(status=128 + signal.SIGKILL).stdout)
    assert weight(whole(stacks), *CHAIN) and not weight(stacks, "Interpreter")


@pytest.mark.host_only
def test_a_jvm_that_lives_for_a_moment_has_whole_stacks(java):
    """The JVM gives way to the tool on one CPU, since its frames are read while it lives."""
    one_cpu = ("taskset", "-c", min(os.sched_getaffinity(0)))
    stacks = parse_folded(run("profile", "-F", 999, "-U", "-f", "--", "nice", "-n", 19,
                              java, "-version", prefix=one_cpu).stdout)
    assert weight(stacks, "call_stub") and weight(stacks, "[truncated]") <= 0.1 * weight(stacks)


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_a_waiting_thread_has_its_known_chain(java, mode):
    process = tour(java, "tick", *MODES[mode])
    # A busy machine can preempt it anywhere, and for long.
    tool = start("offcputime", "-U", "-f", "--state", "S", "-p", process.pid)
    let_switch(400, process.pid)
    stacks = finish(tool)

    assert weight(whole(stacks), "JavaTour.tick", "JavaTour.step", "JavaTour.rest",
                  "java.util.concurrent.locks.LockSupport.parkNanos") >= 0.97 * weight(stacks) > 0


def jstack(java, pid, has_lines=False):
    def frame(method, place):
        return f"{method} ({place})" if has_lines and ":" in place else method

    threads = sh(java.with_name("jstack"), pid).stdout.split("\n\n")
    return {name[1]: tuple(frame(*found) for found in reversed(
                re.findall(r"\tat ([^(/]+)\((?:.*/)?(.*)\)", thread)))
            for thread in threads if (name := re.match('"(tour-.*?)"', thread))}


def java_methods(stack):
    """Without the frames of lambdas, whose names jstack gives with an address."""
    names = [frame[:-4] for frame in stack.frames if frame.endswith(("_[j]", "_[i]"))]
    return tuple(name for name in names if "." in name and "$$Lambda" not in name)


def parked_stacks(pid, *options):
    wait_until_asleep(pid, "tour-")
    stacks = finish(start("offcputime", "-U", "-f", "-a", *options, "-p", pid))
    assert weight(stacks, "[truncated]") == 0
    return {stack.frames[0]: stack for stack in stacks}


@pytest.mark.slow
def test_threads_parked_in_a_container_agree_with_jstack(java):
    if release(java) == 8:
        pytest.skip("the jstack of Java 8 cannot enter a PID namespace")
    process = tour(java, "park", "-Xbatch",
                   prefix=("unshare", "--pid", "--mount-proc", "--kill-child"))
    pid = child_of(process.pid)
    stacks = parked_stacks(pid)

    assert len(stacks) == 4
    assert {name: java_methods(stack) for name, stack in stacks.items()} == jstack(java, pid)
    assert stacks["tour-park"].has("JavaTour.step_[i]", "JavaTour.rest_[i]")
    assert stacks["tour-init"].has("call_stub_[j]", "JavaTour$Initialized.<clinit>_[j]")


@pytest.mark.slow
def test_the_lines_of_parked_threads_agree_with_jstack(java):
    process = tour(java, "park", "-Xbatch")
    stacks = parked_stacks(process.pid, "--lines")

    assert len(stacks) == 4
    assert {name: java_methods(stack) for name, stack in stacks.items()} == \
        jstack(java, process.pid, has_lines=True)


def frame_at(method, text):
    """With the line of JavaTour.java that holds the text."""
    lines = (ROOT / "tests/workloads/JavaTour.java").read_text().splitlines()
    number = next(number for number, line in enumerate(lines, 1) if text in line)
    return f"JavaTour.{method} (JavaTour.java:{number})"


@pytest.mark.parametrize("mode", [
    "interpreted", pytest.param("c1", marks=pytest.mark.long)])
def test_a_running_thread_has_its_lines(java, mode):
    stacks = profile_spin(java, MODES[mode], "--lines", seconds=2)
    callers = [frame_at("spin", "outer(round);"), frame_at("outer", "sink = middle"),
               frame_at("middle", "sum += inner")]
    inner = [stack for stack in stacks
             if any(frame.startswith("JavaTour.inner") for frame in stack.frames)]

    assert weight(inner, *callers) >= 0.97 * weight(inner) > 0
    assert weight(inner, frame_at("inner", "table.get"))
    if mode == "interpreted":
        # The second makes no call, so only the interpreter's register has it.
        assert all(weight(inner, frame_at("inner", text)) for text in ("arraycopy", "return row["))


def virtual_tour(java, mode, depth, *options):
    if release(java) < 21:
        pytest.skip("virtual threads came with Java 21")
    process = spawn(java, "-Xbatch", f"-Ddepth={depth}", *options,
                    "-cp", BUILD / "workloads/VirtualTour", "VirtualTour", mode)
    assert process.readline() == "ready"
    return process


def is_virtual_tour(stack, depth, leaf):
    methods = [frame[len("VirtualTour."):] for frame in stack.frames
               if frame.startswith("VirtualTour.")]
    return (methods == ["serve", *["pad"] * depth, *["descend"] * 6, "work", *leaf]
            and stack.has("call_stub", "java.util.concurrent.ForkJoinWorkerThread.run")
            and stack.has(*(f"jdk.internal.vm.Continuation.{name}"
                            for name in ("run", "enterSpecial", "enter"))))


@pytest.mark.slow
@pytest.mark.parametrize("options", [
    "-Xint", "-XX:TieredStopAtLevel=1", "-XX:+UseG1GC", "-XX:-UseCompressedOops",
    "-XX:+UseZGC -XX:+ZGenerational -XX:-PrintWarnings"])
def test_a_virtual_thread_has_the_callers_that_it_left_in_the_heap(java, options):
    process = virtual_tour(java, "spin", 150, *options.split())
    tool = start("profile", "-F", HERTZ, "-U", "-f", "-p", process.pid)
    let_run(stretched(1), process.pid)
    busy = [stack for stack in finish(tool, "ForkJoin") if stack.has("VirtualTour.burn")]
    right = [stack for stack in whole(busy) if is_virtual_tour(stack, 150, ["burn"])]

    assert weight(right) == weight(whole(busy)) >= 0.95 * weight(busy) > 0


@pytest.mark.host_only
def test_the_time_to_bring_frames_back_is_under_the_carrier(java):
    process = virtual_tour(java, "spin", 150, "-Dturns=1")
    tool = start("profile", "-F", HERTZ, "-U", "-f", "-p", process.pid)
    let_run(1, process.pid)
    thawing = [stack for stack in finish(tool, "ForkJoin")
               if any("(continuation" in frame for frame in stack.frames)]

    assert weight(whole(thawing), "jdk.internal.vm.Continuation.run",
                  "jdk.internal.vm.Continuation.enterSpecial") >= 0.9 * weight(thawing) > 0


@pytest.mark.slow
def test_a_virtual_thread_that_is_parked_on_its_carrier_has_its_callers(java):
    process = virtual_tour(java, "pin", 20)
    wait_until_asleep(process.pid, "ForkJoin")
    stacks = finish(start("offcputime", "-U", "-f", "-p", process.pid), "ForkJoin")

    assert any(is_virtual_tour(stack, 20, []) for stack in whole(stacks)), stacks


@pytest.mark.host_only
def test_an_unloaded_class_does_not_lend_its_name(java):
    process = tour(java, "churn", "-XX:+UseSerialGC")
    tool = start("offcputime", "-U", "-f", "--exact", "-p", process.pid)
    process.send()
    assert process.readline() == "done"
    process.wait()
    names = {frame for stack in parse_folded(tool.wait().stdout) for frame in stack.frames}

    assert len(names & {f"JavaTour$Made{number}.nap" for number in range(10, 40)}) >= 25


def write_sources(folder):
    method = """
        Map<String, List<Integer>> group{0}(List<String> words) {{
            return words.stream().filter(word -> word.length() > {0}).collect(Collectors.groupingBy(
                word -> word + {0}, Collectors.mapping(String::length, Collectors.toList())));
        }}"""
    for number in range(1000):
        (folder / f"C{number}.java").write_text(
            f"import java.util.*; import java.util.stream.*; class C{number} {{"
            + "".join(map(method.format, range(20))) + "}")
    return sorted(folder.glob("*.java"))


@pytest.mark.host_only
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.long
def test_javac_has_whole_named_stacks(java, mode, tmp_path):
    process = spawn(java.with_name("javac"), *(f"-J{option}" for option in MODES[mode]),
                    *write_sources(tmp_path))
    let_run(3 if mode == "default" else 0.5, process.pid)
    tool = start("profile", "-F", HERTZ, "-U", "-f", "-p", process.pid)
    let_run(3 if mode == "default" else 1.5, process.pid)
    everything = finish(tool, thread="")
    stacks = [stack for stack in everything if stack.has("JavaMain") or
              (stack.frames[:2] == ("javac", "[truncated]"))]

    assert weight(whole(stacks), "com.sun.tools.javac.Main.main") >= 0.97 * weight(stacks) > 0, \
        [stack.frames[-3:] for stack in set(stacks) - set(whole(stacks))]
    if mode == "default":
        assert weight(everything, "CompileBroker::compiler_thread_loop")


@pytest.mark.slow
@pytest.mark.any_kernel
def test_an_unknown_layout_gives_native_stacks_and_one_line(tmp_path):
    library = Path(DEBIAN_JAVA).resolve().parents[1] / "lib/server/libjvm.so"
    if not library.exists():
        pytest.skip("no JDK is installed for this architecture")
    copy = Path(shutil.copy(library, tmp_path))
    copy.write_bytes(copy.read_bytes().replace(b"_scopes_pcs_offset\0", b"_scopes_xyz_offset\0"))
    process = tour(DEBIAN_JAVA, "tick", prefix=(
        "unshare", "-m", "sh", "-c", f'mount --bind {copy} {library} && exec "$@"', "sh"))
    tool = start("offcputime", "-U", "-f", "-p", process.pid)
    let_meet(tool, process)
    result = tool.stop()
    stacks = parse_folded(result.stdout)

    assert [line for line in result.stderr.splitlines() if "Java frames" in line] == [
        f"offcputime: stacks have no Java frames, because {library} has memory that makes no sense"]
    assert weight(stacks, "Unsafe_Park") and not any(map(own_methods, stacks))


def vm_struct_row(pid, type_name, field):
    """Where a running JVM describes a field: the addresses of the row's offset and of a static."""
    mapping = next(line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
                   if line.endswith("/libjvm.so"))
    exports = {name: int(mapping[0].split("-")[0], 16) + int(address, 16) for address, name in
               re.findall(r"(\w+) \w gHotSpotVM(Struct\w+)", sh("nm", "-D", mapping[-1]).stdout)}
    with open(f"/proc/{pid}/mem", "rb") as memory:
        def word(address):
            return int.from_bytes(os.pread(memory.fileno(), 8, address), "little")

        def cell(row, name):
            return row + word(exports[f"StructEntry{name}Offset"])

        def text(address):
            return os.pread(memory.fileno(), 64, word(address)).split(b"\0")[0].decode()

        row = word(exports["Structs"])
        while (text(cell(row, "TypeName")), text(cell(row, "FieldName"))) != (type_name, field):
            row += word(exports["StructEntryArrayStride"])
        return cell(row, "Offset"), word(cell(row, "Address"))


@pytest.mark.slow
@pytest.mark.parametrize("lie", ["release", "layout"])
def test_one_jvms_memory_does_not_change_how_another_is_read(java, lie):
    honest, liar = tour(java, "tick"), tour(java, "tick")
    address = (vm_struct_row(liar.pid, "Abstract_VM_Version", "_vm_major_version")[1]
               if lie == "release" else vm_struct_row(liar.pid, "Symbol", "_body")[0])
    with open(f"/proc/{liar.pid}/mem", "r+b") as memory:
        os.pwrite(memory.fileno(), bytes([9]), address)
    # A release could bar the JVMs that are met later, and a layout misname those met before.
    first, last = (liar, honest) if lie == "release" else (honest, liar)
    os.kill(last.pid, signal.SIGSTOP)
    tool = start("offcputime", "-U", "-f", "-p", f"{honest.pid},{liar.pid}")
    let_meet(tool, first)
    os.kill(last.pid, signal.SIGCONT)
    let_meet(tool, last)
    liar.stop(9, status=-9)
    assert weight(finish(tool, "Finalizer"), "java.lang.ref.Finalizer$FinalizerThread.run")
