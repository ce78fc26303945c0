"""Names are those of the file that a process runs, wherever it lives and whatever becomes of it."""
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import (HERTZ, need, parse_folded, run, sh, start, stretched, tool_path, wait_until,
                     weight, workload_path)
from harness.named import (PROFILE, build, frames_in, let_spin, mostly, of, profile, launch,
                           renamed, start_profile)
from harness.prefixes import limited_to
from harness.procfs import child_of

# Neither of these may open /proc/PID/map_files.
BPF_ONLY = "+bpf,+perfmon"
WITH_PTRACE = "+bpf,+perfmon,+sys_ptrace"


def in_namespaces(flags, script, *args):
    return ("unshare", flags, "sh", "-ec", script, "sh", *args)


@pytest.mark.slow
def test_two_programs_at_one_path(tmp_path):
    app, other = renamed(tmp_path / "app", "on_the_host"), renamed(tmp_path / "b", "in_the_ctnr")
    shutil.copystat(app, other)
    host = launch(app)
    container = launch(*in_namespaces("-m", 'mount --bind "$2" "$1"; exec "$1"', app, other))

    tool = start_profile(host.pid, container.pid)
    let_spin(host.pid, container.pid)
    stacks = parse_folded(tool.stop().stdout)
    assert weight(stacks, "exported", "on_the_host") and weight(stacks, "exported", "in_the_ctnr")


@pytest.mark.slow
@pytest.mark.parametrize("capabilities", [None, WITH_PTRACE, BPF_ONLY])
def test_a_containers_program_never_gets_the_names_of_the_hosts(tmp_path, capabilities):
    app, other = renamed(tmp_path / "app", "on_the_host"), renamed(tmp_path / "b", "in_the_ctnr")
    shutil.copystat(app, other)
    target = launch(*in_namespaces("-m", 'mount --bind "$2" "$1"; exec "$1"', app, other))

    stacks = profile(target.pid, prefix=limited_to(capabilities) if capabilities else ())
    if capabilities == BPF_ONLY:
        assert stacks and "on_the_host" not in frames_in(stacks)
    else:
        mostly(stacks, "main", "exported", "in_the_ctnr")


def overlay_container(tmp_path, command):
    """Runs a command in an image with /app in its lower layer and /copied_up in its upper."""
    if "overlay" not in Path("/proc/filesystems").read_text():
        pytest.skip("this kernel has no overlayfs")
    image = tmp_path / "image"
    (image / "old").mkdir(parents=True)
    build(image / "app", "-static", "-Dstatic_leaf=in_the_ctnr")
    shutil.copy(image / "app", image / "copied_up")
    return in_namespaces("-m", f"""
        cd "$1"; mkdir rw root; mount -t tmpfs none rw; mkdir rw/upper rw/work
        mount -t overlay none -o lowerdir=image,upperdir=rw/upper,workdir=rw/work root
        touch root/copied_up; cd root; {need("pivot_root")} . old; exec {command}""", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("program", ["/app", "/copied_up"])
def test_overlayfs(tmp_path, program):
    target = launch(*overlay_container(tmp_path, program))
    for prefix in (), limited_to(WITH_PTRACE):
        mostly(profile(target.pid, prefix=prefix), "main", "exported", "in_the_ctnr")

    # A thread that sleeps throughout is walked from its maps file, which has other device numbers.
    target.signal(19)
    result = run("offcputime", "-fU", "-p", target.pid, 0.1, prefix=limited_to(WITH_PTRACE))
    mostly(parse_folded(result.stdout), "main", "exported")


@pytest.mark.slow
def test_a_container_that_is_gone_before_the_report(tmp_path):
    container = overlay_container(tmp_path, f"/app {stretched(150)}")
    result = run("profile", *PROFILE, "--", *container)
    stacks = of(parse_folded(result.stdout), "app")
    # Not a share of all samples: how long the program takes to start is up to the machine.
    assert weight(stacks, "main", "exported", "in_the_ctnr") > 0.8 * weight(stacks, "main")
    assert not [frame for frame in frames_in(stacks) if frame.startswith("app+")]


@pytest.mark.slow
def test_a_program_on_an_overlay_below_the_root_that_is_gone_before_it_is_seen(tmp_path):
    prefix = in_namespaces("-m", f"""
        cd "$1"; shift; mkdir first second merged; mount -t tmpfs none first
        mount -t tmpfs none second; cp {workload_path("named")} first/app
        mount -t overlay none -o lowerdir=first:second merged; exec "$@" """, tmp_path)
    tool = start("profile", *PROFILE, "--", "sh", "-c",
                 f"echo; read _; merged/app {stretched(100)}; echo gone", prefix=prefix)
    wait_until(tool.errors)
    tool.signal(signal.SIGSTOP)
    tool.send()
    wait_until(lambda: "gone" in tool.errors())
    tool.signal(signal.SIGCONT)
    stacks = of(parse_folded(tool.wait().stdout), "app")
    assert weight(stacks, "main", "exported", "static_leaf") > 0.3 * weight(stacks)


@pytest.mark.slow
def test_a_user_namespace(tmp_path):
    if sh("unshare", "-r", "true", status=None).returncode:
        pytest.skip("this kernel refuses user namespaces")
    script = 'mount -t tmpfs none "$1"; cp "$2" "$1"; exec "$1/named"'
    target = launch(*in_namespaces("-rmpf", script, tmp_path, workload_path("named")))
    mostly(profile(child_of(target.pid)), "main", "exported", "static_leaf")


@pytest.mark.slow
@pytest.mark.parametrize("deeper", [False, True])
def test_the_tool_inside_a_container(tmp_path, deeper):
    # The target is the first child of its shell, and the shell tells its own view of the PID.
    script = f"""
        mount -t proc none /proc; mkfifo "$3"
        {"unshare -pf" if deeper else ""} "$1" >"$3" &
        read -r greeting <"$3"
        pid=$(grep -lx named /proc/[0-9]*/comm | cut -d/ -f3); echo "$pid" >&2
        exec "$2" -U -F {HERTZ} -p "$pid" 0.5"""
    result = sh(*in_namespaces("-mpf", script, workload_path("named"), tool_path("profile"),
                               tmp_path / "fifo"))
    assert set(re.findall(r"named \((\d+)\)", result.stdout)) == {result.stderr.split()[0]}
    assert "static_leaf" in result.stdout


@pytest.mark.parametrize("when, how", [
    ("before", "replaced"),
    pytest.param("before", "deleted", marks=pytest.mark.slow),
    pytest.param("during", "replaced", marks=pytest.mark.slow),
])
def test_a_program_that_is_upgraded_keeps_its_old_names(tmp_path, when, how):
    app, new = renamed(tmp_path / "app", "old_version"), renamed(tmp_path / "b", "new_version")
    change = app.unlink if how == "deleted" else lambda: new.rename(app)
    target = launch(app)
    if when == "before":
        change()
    tool = start_profile(target.pid)
    if when == "during":
        let_spin(target.pid)
        change()
    let_spin(target.pid)
    mostly(parse_folded(tool.stop().stdout), "main", "exported", "old_version")


@pytest.mark.slow
def test_without_privilege_an_upgraded_program_has_offsets_and_no_wrong_names(tmp_path):
    app, new = renamed(tmp_path / "app", "old_version"), renamed(tmp_path / "b", "new_version")
    shutil.copystat(app, new)
    target = launch(app)
    new.rename(app)

    stacks = profile(target.pid, prefix=limited_to(BPF_ONLY))
    assert "new_version" not in frames_in(stacks)
    assert max(stacks, key=lambda stack: stack.weight).frames[-1].startswith("app+0x")
    mostly(profile(target.pid, prefix=limited_to(WITH_PTRACE)), "old_version")


@pytest.mark.slow
def test_fork_and_exec():
    result = run("profile", *PROFILE, "--", workload_path("life_cycle"), "exec",
                 workload_path("named"), 150)
    stacks = parse_folded(result.stdout)
    for function in "before_exec", "in_child":
        assert weight(of(stacks, "life_cycle"), "main", function)
    assert weight(of(stacks, "named"), "main", "exported", "static_leaf")
    assert not {"before_exec", "in_child"} & frames_in(of(stacks, "named"))


@pytest.mark.slow
def test_a_process_whose_main_thread_has_gone(tmp_path):
    app = Path(shutil.copy(workload_path("life_cycle"), tmp_path))
    target = launch(app, "orphan")
    app.unlink()
    mostly(profile(target.pid), "after_main_thread")


@pytest.mark.slow
def test_another_library_at_the_same_address(tmp_path):
    leaves = ("first_plugin", "other_plugin")
    plugins = [build(tmp_path / f"{leaf}.so", "-shared", "-fPIC", f"-Dstatic_leaf={leaf}")
               for leaf in leaves]
    result = run("profile", *PROFILE, "--", workload_path("life_cycle"), "plugins", *plugins)
    first, second = [line for line in result.stderr.split() if line.startswith("0x")]
    assert first == second

    stacks = parse_folded(result.stdout)
    for leaf in leaves:
        assert weight(stacks, "exported", leaf) > 0.25 * weight(stacks, "exported"), stacks


@pytest.mark.slow
def test_a_pid_that_is_used_again():
    """Two JITs in turn have one PID, one map's name and one address."""
    if not os.path.exists("/proc/sys/kernel/ns_last_pid"):
        pytest.skip("this kernel cannot choose the next PID")
    jits = f"""
        mkfifo /tmp/cue
        for name in first second; do
            [ $name = first ] || echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid
            "$0" </tmp/cue & pid=$!
            echo "20000000 1000 $name" >/tmp/new; mv /tmp/new /tmp/perf-$pid.map
            echo >/tmp/cue
            until [ "$(cut -d' ' -f14 /proc/$pid/stat)" -ge {stretched(15)} ]; do
                sleep 0.05
            done
            kill $pid; wait
        done"""
    script = f"""
        exec 3<"$1" 4<"$2"; mount -t proc none /proc; mount -t tmpfs none /tmp
        exec bash -c 'exec -a profile "$@"' bash \\
            /proc/self/fd/3 -fU -F {HERTZ} -- sh -ec "$3" /proc/self/fd/4"""
    result = sh(*in_namespaces("-mpf", script, tool_path("profile"), workload_path("mock_jit"),
                               jits))
    first, second = re.findall(r"ready \d+", result.stderr)
    assert first == second
    assert {"first", "second"} <= frames_in(parse_folded(result.stdout))
