"""Each source of names, from a running program to the printed stack."""
import lzma
import os
import pty
import re
import shutil
from pathlib import Path

import pytest

from harness import (ROOT, defer, fails, need, parse_folded, run, sh, spawn, start, wait_until,
                     weight, workload_path)
from harness.machine import set_sysctl
from harness.named import (build, frames_in, let_spin, mostly, of, profile, launch,
                           start_profile)
from harness.procfs import child_of, let_run, threads_of

CHAIN = ("main", "exported", "static_leaf")
JIT_MAP = ("0x20000000 0x1000 an older method\n"
           "0x0000000020000000 0x0000000000000040 void app.Main.spin(int, long)\n"
           "20000000 40 cut sho")


def stripped(tmp_path, name, *flags):
    """Returns a stripped copy of the workload, and its debug file."""
    program, debug = tmp_path / name, tmp_path / f"{name}.debug"
    sh(need("objcopy"), "--only-keep-debug", workload_path("named"), debug)
    sh("objcopy", "--strip-all", *flags, workload_path("named"), program)
    return program, debug


def debug_path(program):
    build_id = re.search(r"Build ID: (\w+)", sh("readelf", "-n", program).stdout)[1]
    return f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"


def with_debug_file(install, path):
    """A prefix for a command that alone sees what `install PATH` makes under /usr/lib/debug."""
    if not os.path.isdir("/usr/lib/debug"):
        pytest.skip("there is no /usr/lib/debug to mount over")
    return ("unshare", "-m", "sh", "-ec", "mount -t tmpfs none /usr/lib/debug; "
            f'mkdir -p {os.path.dirname(path)}; {install} {path}; exec "$@"', "sh")


def placeholder(program, function):
    address = re.search(rf"(\w+) [tT] {function}\n", sh("nm", workload_path("named")).stdout)[1]
    return f"{program.name}+{int(address, 16):#x}"


def summary(pid, **keywords):
    """What the tool tells a terminal."""
    master, slave = pty.openpty()
    defer(lambda: os.close(master))
    defer(lambda: os.close(slave))
    profile(pid, stderr=slave, **keywords)
    os.write(slave, b"the end")
    text = b""
    while not text.endswith(b"the end"):
        text += os.read(master, 4096)
    return text.decode()


def write_map(path, text):
    path.write_text(text)
    defer(lambda: path.unlink(missing_ok=True))


def spinning_jit(*args):
    jit = launch(workload_path("mock_jit"), *args)
    jit.send()
    return jit, Path(f"/tmp/perf-{jit.pid}.map")


@pytest.mark.slow
def test_every_layout_gives_the_same_names(tmp_path):
    layouts = {"fixed": ["-no-pie"], "pie": ["-pie"], "static": ["-static-pie"],
               "lld": ["-fuse-ld=lld"],
               "segments": ['-DLEAF_SECTION=".far"', "-Wl,--section-start=.far=0x800000"]}
    stacks = profile(*(launch(build(tmp_path / name, *flags)).pid
                       for name, flags in layouts.items()))
    for name in layouts:
        mostly(of(stacks, name), *CHAIN)


@pytest.mark.slow
def test_stripped_programs(tmp_path):
    bare, debug = stripped(tmp_path, "bare")
    linked, _ = stripped(tmp_path, "linked", f"--add-gnu-debuglink={debug}")

    shutil.copy(debug, tmp_path / "other.debug")
    misled, _ = stripped(tmp_path, "misled", f"--add-gnu-debuglink={tmp_path}/other.debug")
    build(tmp_path / "other.debug", "-Dstatic_leaf=other_build")

    sh("objcopy", "-S", *(f"-K{name}" for name in CHAIN), debug, tmp_path / "few")
    sh(need("xz"), tmp_path / "few")
    mini, _ = stripped(tmp_path, "mini", f"--add-section=.gnu_debugdata={tmp_path}/few.xz")

    stacks = profile(*(launch(program).pid for program in (bare, linked, misled, mini)))
    mostly(of(stacks, "linked"), *CHAIN)
    mostly(of(stacks, "mini"), *CHAIN)
    for program in bare, misled:
        mostly(of(stacks, program.name), *(placeholder(program, name) for name in CHAIN))


@pytest.mark.slow
@pytest.mark.any_kernel
def test_a_debug_file_in_the_targets_root_outlives_it(tmp_path):
    program, debug = stripped(tmp_path, "app")
    target = launch(*with_debug_file(f"cp {debug}", debug_path(program)), program)
    tool = start_profile(target.pid, options=["--inline"])
    let_spin(target.pid)
    target.stop(9, status=-9)
    mostly(parse_folded(tool.wait().stdout), "outer_inlined", "inner_inlined", "static_leaf")


@pytest.mark.slow
@pytest.mark.parametrize("planted", ["mkfifo", "ln -s /dev/zero", "ln -s /proc/self/exe"])
@pytest.mark.any_kernel
def test_the_hosts_debug_file_serves_whatever_the_target_planted(tmp_path, planted):
    program, debug = stripped(tmp_path, "app")
    path = debug_path(program)
    target = launch(*with_debug_file(planted, path), program)
    mostly(profile(target.pid, prefix=with_debug_file(f"cp {debug}", path)), *CHAIN)


@pytest.mark.slow
def test_damage_costs_one_module_its_names(tmp_path):
    image = bytearray(Path(workload_path("named")).read_bytes())
    table = int.from_bytes(image[0x28:0x30], "little")
    image[table:] = b"\xff" * (len(image) - table)
    damaged = tmp_path / "damaged"
    damaged.write_bytes(image)
    damaged.chmod(0o755)

    stacks = profile(launch(damaged).pid, launch(workload_path("named")).pid)
    mostly(of(stacks, "named"), *CHAIN)
    mostly(of(stacks, "damaged"), *(placeholder(damaged, name) for name in CHAIN))
    mostly(of(stacks, "damaged"), "__libc_start_main")


@pytest.mark.slow
def test_stripped_go(tmp_path):
    sh(need("strip"), workload_path("named_go"), "-o", tmp_path / "app")
    mostly(profile(launch(tmp_path / "app").pid), "main.main", "main.(*worker).run", "main.leaf")


@pytest.mark.slow
@pytest.mark.any_kernel
def test_inlines_and_lines():
    stacks = profile(launch(workload_path("named")).pid, options=["--inline", "--lines", "-a"])
    source = (ROOT / "tests/workloads/named.c").read_text().split("\n")
    frames = max(stacks, key=lambda stack: stack.weight).frames[-4:-1]
    for frame, name in zip(frames, ("exported", "outer_inlined", "inner_inlined")):
        line = next(n for n, text in enumerate(source, 1) if f"line: {name}" in text)
        assert frame.startswith(name) and re.search(rf"named\.c:{line}\b", frame), frames
        assert frame.endswith("_[i]") == (name != "exported")


def test_the_vdso_has_names():
    stacks = profile(launch(workload_path("life_cycle"), "clock").pid)
    in_clock = [stack for stack in stacks if stack.has("read_clock", "clock_gettime")]
    assert any(re.fullmatch(r"__(vdso|kernel)_clock_gettime", frame)
               for frame in frames_in(in_clock)), stacks
    assert "[unknown]" not in frames_in(stacks)


def test_a_jit_in_its_own_namespaces():
    jit = launch("unshare", "-mpf", "sh", "-ec", 'exec 3<"$0"; mount -t tmpfs none /tmp; '
                 "exec /proc/self/fd/3", workload_path("mock_jit"))
    assert jit.greeting == "ready 1"
    pid = child_of(jit.pid)
    Path(f"/proc/{pid}/root/tmp/perf-1.map").write_text(JIT_MAP)
    write_map(Path(f"/tmp/perf-{pid}.map"), "20000000 1000 on the host\n")
    jit.send()
    mostly(profile(pid, options=["-a"]), "void app.Main.spin(int, long)_[j]")


@pytest.mark.slow
@pytest.mark.any_kernel
def test_a_strangers_debug_file_does_not_name_a_shared_program(tmp_path):
    program, debug = stripped(tmp_path, "app")
    prefix = with_debug_file(f"install -o 4321 {debug}", debug_path(program))
    mostly(profile(launch(*prefix, program).pid), placeholder(program, "static_leaf"))


@pytest.mark.slow
@pytest.mark.any_kernel
def test_a_name_built_to_overflow_the_demangler_under_a_small_stack(tmp_path):
    names = "_ZN1a" + "IRT_E" * 800 + "Ev", "_Z1fI" + "P" * 900 + "iEvv"
    sh(need("objcopy"), f"--redefine-sym=static_leaf={names[0]}",
       f"--redefine-sym=exported={names[1]}", workload_path("named"), tmp_path / "app")
    stacks = profile(launch(tmp_path / "app").pid, prefix=(need("prlimit"), "--stack=262144"))
    mostly(stacks, "main", "f<int" + "*" * 900 + ">", names[0])


@pytest.mark.smoke
def test_a_reused_address_has_the_name_that_it_had_at_each_moment():
    rounds, program = 20, workload_path("reusing_jit")
    jit = launch(program, rounds)
    defer(Path(f"/tmp/perf-{jit.pid}.map").unlink)
    tool = start("stackcount", "-f", "-U", "-p", jit.pid, f"{program}:tick")
    jit.send()
    assert jit.readline() == "done"
    stacks = parse_folded(tool.stop().stdout)
    assert [weight(stacks, "main", f"method_{number}", "tick") for number in (1, 2, 3)] == \
        [rounds, 2 * rounds, 3 * rounds], stacks


@pytest.mark.smoke
def test_jit_code_with_no_frame_keeps_its_caller():
    jit = launch(workload_path("tiny_jit"))
    defer(Path(f"/tmp/perf-{jit.pid}.map").unlink)
    stacks = profile(jit.pid)
    assert weight(stacks, "main", "call_for_ever", "tiny") == weight(stacks, "tiny") > 0, stacks


@pytest.mark.slow
def test_jit_code_in_a_memfd_with_a_map_that_is_written_at_the_end():
    jit, path = spinning_jit("memfd")
    tool = start_profile(jit.pid)
    let_spin(jit.pid)
    write_map(path, JIT_MAP)
    jit.stop(9, status=-9)
    mostly(parse_folded(tool.wait().stdout), "void app.Main.spin(int, long)")


@pytest.mark.slow
@pytest.mark.any_kernel
def test_a_planted_perf_map_is_refused_and_the_summary_says_so():
    jit, path = spinning_jit()
    os.mkfifo(path)
    defer(path.unlink)
    mostly(profile(jit.pid), "[unknown]")
    assert "perf map was refused" in summary(jit.pid)


@pytest.mark.slow
@pytest.mark.any_kernel
def test_the_summary_names_the_missing_debug_file(tmp_path):
    program, _ = stripped(tmp_path, "app")
    text = summary(launch(program).pid)
    assert 0 < float(re.search(r"([\d.]+)% of frames have names", text)[1]) < 50
    assert f"in {program}; " in text and debug_path(program) in text


@pytest.mark.slow
@pytest.mark.any_kernel
def test_debuginfod_without_a_server_is_an_error():
    assert "DEBUGINFOD_URLS" in fails("profile", "--debuginfod", "-p", os.getpid(), 1,
                                      prefix=("env", "-u", "DEBUGINFOD_URLS"))


@pytest.mark.guest_only
def test_hidden_kernel_addresses_cost_only_the_kernels_names():
    set_sysctl("kernel/kptr_restrict", 2)
    result = run("offcputime", "-f", "--", "sleep", 0.2)
    sleeping = max(parse_folded(result.stdout), key=lambda stack: stack.weight)
    assert sleeping.has("clock_nanosleep") and sleeping.frames[-1] == "[unknown]"
    assert result.stderr.count("kptr_restrict=2") == 1


@pytest.mark.guest_only
def test_a_module_that_is_loaded_during_the_trace_has_names():
    def unload():
        sh("modprobe", "-r", "null_blk", status=None)  # busybox fails even when it succeeds
        assert "null_blk" not in Path("/proc/modules").read_text()

    unload()
    reader = spawn("sh", "-c", "read _; exec dd if=/dev/nullb0 of=/dev/null iflag=direct")
    tool = start("profile", "-f", "-K", "-F", 199, "-p", reader.pid)
    wait_until(lambda: len(threads_of(tool.pid)) == 2)  # a third reads kallsyms

    sh("modprobe", "null_blk", "nr_devices=1", "queue_mode=2", "irqmode=0")
    defer(unload)
    Path("/sys/block/nullb0/queue/scheduler").write_text("none")  # or a worker calls the driver
    defer(lambda: reader.stop(9, status=None))
    reader.send()
    let_run(2, reader.pid)
    stacks = parse_folded(tool.stop().stdout)
    assert weight(stacks, "null_queue_rq"), stacks


@pytest.mark.slow
def test_an_unloaded_bpf_program_does_not_take_its_neighbours_name():
    target = launch(workload_path("unloading_bpf"))
    if "_idle\t[bpf]" not in Path("/proc/kallsyms").read_text():
        pytest.skip("this kernel does not list BPF programs")
    tool = start("profile", "-fK", "-F", 499, "-p", target.pid)
    target.send()
    assert target.readline() == "done"
    wait_until(lambda: "_busy\t[bpf]" not in Path("/proc/kallsyms").read_text())  # a worker's job
    stacks = parse_folded(tool.stop().stdout)
    assert weight(stacks, "[unknown]") > 0, stacks
    assert not any(frame.endswith("_idle") and frame.startswith("bpf_prog_")
                   for frame in frames_in(stacks)), stacks


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["MiniDebugInfo", "perf map"])
@pytest.mark.any_kernel
def test_a_file_too_large_for_the_memory_costs_only_names(tmp_path, kind):
    if kind == "perf map":
        target, path = spinning_jit()
        write_map(path, "1 1 a\n" * (1 << 21))
    else:
        (tmp_path / "bomb").write_bytes(lzma.compress(bytes(80 << 20), preset=0) + bytes(2 << 20))
        program, _ = stripped(tmp_path, "app", f"--add-section=.gnu_debugdata={tmp_path}/bomb")
        target = launch(program)
    (tmp_path / "meminfo").write_text("MemAvailable: 40000 kB\n")
    tool = start_profile(target.pid, prefix=(
        "unshare", "-m", "sh", "-ec", f'mount --bind {tmp_path}/meminfo /proc/meminfo; exec "$@"',
        "sh"))
    let_spin(target.pid)
    result = tool.stop()
    assert weight(parse_folded(result.stdout)) > 0
    assert "some names, lines or callers are missing" in result.stderr
