"""A file on a mount that stops answering costs its own names, and nothing else."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (IN_GUEST, defer, fails, need, parse_folded, run, sh, start, wait_until, weight,
                     workload_path)
from harness.named import frames_in, launch, let_spin, mostly, of, profile, start_profile
from harness.procfs import child_of, held

pytestmark = pytest.mark.slow

CHAIN = ("main", "exported", "static_leaf")
WARNING = "the file system did not answer for "


class Mount:
    """A mock FUSE server in a mount namespace of its own. Every name in it is one file."""

    def __init__(self, directory, file):
        if IN_GUEST:
            sh("modprobe", "fuse", status=None)
        if not os.path.exists("/dev/fuse"):
            pytest.skip("this kernel has no FUSE")
        directory.mkdir(exist_ok=True)
        self.server = launch("unshare", "-m", workload_path("mock_fuse"), file, directory)
        self.enter = (need("nsenter"), f"--mount=/proc/{self.server.pid}/ns/mnt")

    def run(self, *argv):
        process = launch(*self.enter, *argv)
        # A process cannot be reaped while it waits for the server, so that must end first.
        defer(self.server.popen.kill)
        return process

    def ignore(self, requests):
        self.server.send(requests)
        assert self.server.readline() == "deaf"


def finish(tool):
    """Also checks that nothing that the tool leaves behind holds its output open."""
    tool.signal(signal.SIGINT)
    stdout = tool.popen.stdout.read().decode()
    return parse_folded(stdout), tool.wait().stderr


def start_piped(*pids, **keywords):
    return start_profile(*pids, stdout=subprocess.PIPE, **keywords)


def app_on(mount, tmp_path, layout):
    if layout == "fuse":
        return mount.run(tmp_path / "mnt/app")
    return mount.run("sh", "-ec", """
        cd "$0"; mkdir rw root; mount -t tmpfs none rw; mkdir rw/upper rw/work
        mount -t overlay none -o lowerdir=mnt,upperdir=rw/upper,workdir=rw/work root
        exec root/app""", tmp_path)


@pytest.mark.parametrize("layout", ["fuse", "overlay"])
def test_a_healthy_mount_gives_names_and_inlined_frames(tmp_path, layout):
    app = app_on(Mount(tmp_path / "mnt", workload_path("named")), tmp_path, layout)
    mostly(profile(app.pid, options=["--inline"]), "exported", "outer_inlined")


@pytest.mark.parametrize("layout, requests", [("fuse", "all"), ("fuse", "open"),
                                              ("overlay", "read")])
def test_a_program_on_a_hung_mount(tmp_path, layout, requests):
    mount = Mount(tmp_path / "mnt", workload_path("named"))
    app, bystander = app_on(mount, tmp_path, layout), launch(workload_path("named"))
    let_spin(app.pid)
    mount.ignore(requests)
    tool = start_piped(app.pid, bystander.pid)
    let_spin(app.pid, bystander.pid)
    stacks, errors = finish(tool)

    mostly(of(stacks, "named"), *CHAIN)
    assert weight(of(stacks, "app")) and "static_leaf" not in frames_in(of(stacks, "app"))
    assert any(frame.startswith("app+0x") for frame in frames_in(of(stacks, "app")))
    assert errors.count(WARNING) == 1 and "/app;" in errors


@pytest.mark.long
def test_the_top_view_tells_of_a_mount_that_hangs_during_it(tmp_path):
    mount = Mount(tmp_path / "mnt", workload_path("named"))
    app = app_on(mount, tmp_path, "fuse")
    let_spin(app.pid)
    with held(app.pid):
        tool = start("profile", "--top", "-p", app.pid)
        mount.ignore("all")
    let_spin(app.pid)
    assert tool.stop().stderr.count(WARNING) == 1


@pytest.mark.long
def test_names_return_after_many_hangs(tmp_path):
    mounts = [Mount(tmp_path / f"mnt{i}", workload_path("named")) for i in range(6)]
    apps = [mount.run(tmp_path / f"mnt{i}/app") for i, mount in enumerate(mounts)]
    late = launch("sh", "-c", 'echo ready; read go; exec "$0"', workload_path("named"))
    let_spin(*(app.pid for app in apps))
    for mount in mounts:
        mount.ignore("open")
    tool = start_piped(late.pid, *(app.pid for app in apps))
    proxy_threads = Path(f"/proc/{child_of(tool.pid)}/task")
    wait_until(lambda: len(list(proxy_threads.iterdir())) > len(apps) + 1)
    late.send()
    assert late.readline().startswith("ready")
    let_spin(late.pid)
    stacks, errors = finish(tool)
    assert weight(of(stacks, "named"), *CHAIN) > 0.5 * weight(of(stacks, "named"))
    assert WARNING in errors and "static_leaf" not in frames_in(of(stacks, "app"))


@pytest.mark.parametrize("found_by, requests", [("path", "all"), ("path", "read"),
                                                ("process", "open")])
def test_a_probe_tool_gives_up_on_a_hung_mount(tmp_path, found_by, requests):
    mount = Mount(tmp_path / "mnt", workload_path("named"))
    app = app_on(mount, tmp_path, "fuse")
    probe = ":exported" if found_by == "process" else f"{tmp_path}/mnt/other:exported"
    mount.ignore(requests)
    assert WARNING in fails("funccount", "-p", app.pid, "-d", 0.1, probe, prefix=mount.enter)


def test_a_probe_tool_ends_though_its_file_cannot_be_closed(tmp_path):
    mount = Mount(tmp_path / "mnt", workload_path("named"))
    app = app_on(mount, tmp_path, "fuse")
    mount.ignore("close")
    assert "exported" in run("funccount", "--list", "-p", app.pid, ":exported").stdout


def test_a_file_that_cannot_be_closed_keeps_its_names(tmp_path):
    mount = Mount(tmp_path / "mnt", workload_path("named"))
    app = app_on(mount, tmp_path, "fuse")
    mount.ignore("close")
    tool = start_piped(app.pid)
    let_spin(app.pid)
    stacks, errors = finish(tool)
    mostly(stacks, *CHAIN)
    assert WARNING not in errors


def test_the_death_of_the_child_that_reads_files_is_reported(tmp_path):
    app = app_on(Mount(tmp_path / "mnt", workload_path("named")), tmp_path, "fuse")
    tool = start_piped(app.pid)
    let_spin(app.pid)
    os.kill(child_of(tool.pid), signal.SIGKILL)
    stacks, errors = finish(tool)
    assert weight(stacks) and errors.count("that reads files has ended") == 1


@pytest.mark.long
def test_a_hung_debug_directory_and_what_is_left_waiting_for_it(tmp_path):
    program, debug = tmp_path / "app", tmp_path / "app.debug"
    sh(need("objcopy"), "--only-keep-debug", workload_path("named"), debug)
    sh("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", workload_path("named"), program)
    mount = Mount(tmp_path / ".debug", debug)
    debug.unlink()
    app = mount.run(program)
    mostly(profile(app.pid), *CHAIN)

    mount.ignore("all")
    tool = start_piped(app.pid)
    proxy = child_of(tool.pid)
    let_spin(app.pid)
    stacks, errors = finish(tool)
    mostly(stacks, "__libc_start_main")
    assert "static_leaf" not in frames_in(stacks) and f"{WARNING}{tmp_path}/.debug/" in errors

    held = sh("sh", "-c", 'cat "$0"/*/maps; ls -l "$0"/*/fd', f"/proc/{proxy}/task", status=None)
    assert "socket:" in held.stdout and "anon_inode:bpf" not in held.stdout


@pytest.mark.long
def test_a_perf_map_on_a_mount_that_hangs(tmp_path):
    (tmp_path / "map").write_text("20000000 1000 jitted\n")
    os.utime(tmp_path / "map", (2 ** 31 - 1,) * 2)
    mount = Mount(Path("/tmp"), tmp_path / "map")
    with open(workload_path("mock_jit"), "rb") as program:  # the checkout may be under /tmp
        jit = mount.run(f"/proc/{os.getpid()}/fd/{program.fileno()}")
    jit.send()
    mostly(profile(jit.pid), "jitted")

    mount.ignore("stat")
    tool = start_piped(jit.pid)
    let_spin(jit.pid)
    stacks, errors = finish(tool)
    mostly(stacks, "[unknown]")
    assert f"{WARNING}/tmp" in errors
