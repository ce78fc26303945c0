"""Stacks of software that was not built for tracing reach their threads' real roots."""
import os
import signal
import socket
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from harness import (ARCH, IN_GUEST, ROOT, defer, need, parse_folded, run, sh, spawn, start,
                     stretched, wait_until, weight, workload_path)
from harness.procfs import children_of, cpu_seconds, is_working, let_run
from harness.servers import Postgres

HERTZ = 99 if IN_GUEST else 997
# An emulated tool is slow to publish rules, so a short run has more walks that find no room.
WHOLE = 0.8 if IN_GUEST else 0.99
# For programs whose rules take it seconds.
SLOWER = 23 if IN_GUEST else HERTZ
GLIBC_CALLED_BY_ROOTS = ("__libc_start_main", "start_thread")
GO_ROOTS = {f"runtime.{name}" for name in ("goexit", "mstart", "mcall", "morestack", "rt0_go")}
if ARCH == "aarch64":
    GO_ROOTS |= {"_rt0_arm64_linux"}

BUSY_JAVASCRIPT = """
const fs = require('fs');
function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
function shuffle() {
  const items = Array.from({length: 500}, (_, i) => ({name: 'x' + i * 7919 % 1000}));
  return JSON.stringify(items.sort((a, b) => a.name < b.name ? -1 : 1)).split(',').length;
}
function readStatus() { return fs.readFileSync('/proc/self/status'); }
const began = process.cpuUsage();
function tick() {
  fibonacci(22); shuffle(); readStatus();
  if (process.cpuUsage(began).user < microseconds) setImmediate(tick);
}
tick();
"""
TINY_CALLS = """
function leaf(x) { return x * 3 + 1 | 0; }
function middle() { let sum = 0; for (let i = 0; i < 1000; i++) sum = leaf(sum); return sum; }
for (let round = 0; ; round++) {
  middle();
  if (round == 20000) require('fs').writeSync(1, 'warm\\n');
}
"""


def user_frames(stack):
    """Without the thread's name. Needs -a."""
    return [frame for frame in stack.frames[1:] if not frame.endswith("_[k]")]


def with_user_frames(text):
    return [stack for stack in parse_folded(text) if user_frames(stack)]


def profile(*command, hertz=HERTZ):
    output = run("profile", "-af", "-F", hertz, "--", *command).stdout
    return with_user_frames(output)


def assert_share(stacks, is_whole, share=WHOLE):
    others = Counter()
    for stack in stacks:
        if not is_whole(user_frames(stack)):
            others[";".join(user_frames(stack)[:4])] += stack.weight
    assert weight(stacks) >= 20
    print(f"{1 - sum(others.values()) / weight(stacks):.2%} of {weight(stacks)}",
          others.most_common(3))
    assert sum(others.values()) <= (1 - share) * weight(stacks), \
        f"of {weight(stacks)}: {others.most_common(10)}"


def is_not_truncated(frames):
    return frames[0] != "[truncated]"


def has_glibc_root(frames):
    """Judged by names, not by the unwinder's own verdict. Stripped roots have none of their own."""
    if frames[0].startswith(("libc.so.6+", "clone", "__clone", "thread_start")):
        return True
    if len(frames) == 1:
        return frames[0].startswith(("_start", "_dl_start_user", "ld-linux"))
    return is_not_truncated(frames) and \
        frames[1].startswith((*GLIBC_CALLED_BY_ROOTS, "_dl_", "ld-linux"))


def watch(pids, request, seconds):
    """The on-CPU and off-CPU stacks of servers, until the last has spent that long on requests."""
    target = ("-af", "-p", ",".join(map(str, pids)))
    tools = start("profile", "-F", HERTZ, *target), start("offcputime", *target)
    goal = cpu_seconds(pids[-1]) + seconds
    while cpu_seconds(pids[-1]) < goal:
        request()
    return [with_user_frames(tool.stop().stdout) for tool in tools]


@pytest.mark.smoke
def test_signal_handlers_threads_and_the_vdso():
    stacks = profile(workload_path("unwind_tour"), 3000 if IN_GUEST else 1000)
    assert_share(stacks, has_glibc_root)
    assert weight(stacks, "main", "realigned", "sort_and_print") > 0


@pytest.mark.smoke
def test_a_signal_trampoline_is_not_named_after_its_neighbours():
    stacks = profile(workload_path("returning_signals"), 1000 if IN_GUEST else 400,
                     hertz=HERTZ if IN_GUEST else 9973)
    assert weight(stacks, "never_runs") == 0 == weight(stacks, "never_runs_either")
    assert weight(stacks, "trampoline", "on_signal") > 0


@pytest.mark.slow
def test_musl():
    stacks = profile(workload_path("unwind_tour_musl"), 1000)
    assert_share(stacks, is_not_truncated)
    assert weight(stacks, "main", "realigned", "sort_and_print", "snprintf", "vsnprintf") > 0
    with_main = [stack for stack in stacks if stack.has("main")]
    assert_share(with_main, lambda frames: frames[0] == "_start")


@pytest.mark.slow
def test_static_stripped_musl_with_no_cfi():
    stacks = profile(workload_path("unwind_tour_musl_static"), 1000)
    assert_share(stacks, is_not_truncated)
    # _start and clone, and each unnamed function under one name
    roots = {user_frames(stack)[0] for stack in stacks} - {"[truncated]"}
    assert len(roots) == 2
    assert len({frame for stack in stacks for frame in user_frames(stack)}) < 120


@pytest.mark.smoke
def test_stripped_go():
    stacks = profile(workload_path("busy_go"), 6000 if IN_GUEST else 3000, hertz=SLOWER)
    # Before Go 1.21, nothing leads back from arm64's system stack.
    assert_share(stacks, lambda frames: frames[0] in GO_ROOTS or
                 ARCH == "aarch64" and frames[:2] == ["[truncated]", "runtime.systemstack"])
    # A frame pointer would skip the caller of a leaf that has no frame.
    leaves = [stack for stack in stacks if stack.has("main.leaf") and not stack.has("[truncated]")]
    chain = ("main.work", *["main.recurse"] * 31, "main.middle", "main.leaf")
    assert weight(leaves, *chain) == weight(leaves)
    assert leaves


@pytest.mark.slow
def test_c_called_from_go():
    stacks = profile(workload_path("busy_cgo"), 20000)
    in_c = [stack for stack in stacks if stack.has("format_numbers")]
    # Until libc's rules are published, a walk cannot leave the system stack.
    assert_share(in_c, lambda frames: frames[:3] == ["runtime.goexit", "runtime.main", "main.main"],
                 0.8)
    # Before Go 1.21 this caller cannot be found, and must not be left out in silence.
    callers = {stack.frames[stack.frames.index("runtime.asmcgocall") - 1]
               for stack in in_c if stack.has("runtime.asmcgocall")}
    assert callers and callers <= {"runtime.cgocall", "[unknown]", "[truncated]"}


@pytest.mark.slow
def test_openssl_assembly():
    stacks = profile(need("openssl"), "speed", "-seconds", 1, "-bytes", 8192, "sha512", "rsa2048")
    assert_share(stacks, has_glibc_root)


def keep_in_step(tool, name):
    """Until the tool ends, stops its command whenever the tool has work to do.

    Samples wait in the ring while rules are built, and a tool that is short of CPU would lose some.
    """
    pid = wait_until(lambda: [child for child in children_of(tool.pid)
                              if Path(f"/proc/{child}/comm").read_text() == name + "\n"])[0]
    with open(os.pidfd_open(pid)) as command, suppress(ProcessLookupError):
        while tool.popen.poll() is None:
            if is_working(tool.pid, apart_from=pid):
                signal.pidfd_send_signal(command.fileno(), signal.SIGSTOP)
                wait_until(lambda: not is_working(tool.pid, apart_from=pid))
                signal.pidfd_send_signal(command.fileno(), signal.SIGCONT)
            time.sleep(20 / SLOWER)
    return pid


@pytest.mark.slow
def test_node_shows_javascript_native_and_kernel_frames(tmp_path):
    script = f"const microseconds = {stretched(1.5e6)};" + BUSY_JAVASCRIPT
    tool = start("profile", "-af", "-F", SLOWER, "--", need("node"), "--perf-basic-prof",
                 "-e", script, cwd=tmp_path)
    defer(Path(f"/tmp/perf-{keep_in_step(tool, 'node')}.map").unlink)
    stacks = with_user_frames(tool.wait().stdout)
    assert_share(stacks, has_glibc_root)
    assert any(stack.has("uv_run") and stack.frames[-1].endswith("_[k]") and
               any("readStatus" in frame and frame.endswith("_[j]") for frame in stack.frames)
               for stack in stacks)


@pytest.mark.slow
def test_a_jit_function_that_is_starting_or_ending_keeps_its_caller(tmp_path):
    node = spawn(need("node"), "--perf-basic-prof", "--no-turbo-inlining", "-e", TINY_CALLS,
                 cwd=tmp_path)
    assert node.readline() == "warm"
    defer(Path(f"/tmp/perf-{node.pid}.map").unlink)
    tool = start("profile", "-fU", "-F", HERTZ, "-p", node.pid)
    let_run(stretched(0.5), node.pid)
    callers = Counter()
    for stack in parse_folded(tool.stop().stdout):
        if "*leaf" in stack.frames[-1] and not stack.has("[truncated]"):
            callers["middle" in stack.frames[-2]] += stack.weight
    assert callers[True] >= 20 and callers[False] == 0


@pytest.mark.slow
def test_nginx(tmp_path):
    address = str(tmp_path / "socket")
    temporary = "".join(f"{kind}_temp_path {tmp_path};"
                        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {tmp_path}/pid; events {{}}
        http {{ {temporary} access_log {tmp_path}/log; gzip on; gzip_types *;
                server {{ listen unix:{address}; root {ROOT}; }} }}""")
    server = spawn(need("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf")
    wait_until((tmp_path / "pid").exists)

    def request():
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(address)
            client.sendall(b"GET /LICENSE HTTP/1.1\r\nHost: test\r\nConnection: close\r\n"
                           b"Accept-Encoding: gzip\r\n\r\n")
            with client.makefile("rb") as reply:
                assert reply.read().startswith(b"HTTP/1.1 200")

    for stacks in watch([server.pid], request, 0.7):
        assert_share(stacks, lambda frames: has_glibc_root(frames) and "main" in frames)


@pytest.mark.slow
def test_postgresql():
    database = Postgres()
    server = database.spawn("postgres", "-D", "data", "-F", "-h", "", "-k", database.home)
    defer(server.stop)
    wait_until(lambda: "ready to accept connections" in server.errors())
    session = database.spawn("psql", "-qAtX", "-h", database.home, "postgres")
    session.send("create table t (n int primary key, s text); select pg_backend_pid();")
    backend = int(session.readline())

    def request():
        session.send("truncate t; insert into t select n, md5(n::text) from "
                     "generate_series(1, 5000) n; select count(distinct s) from t;")
        assert session.readline() == "5000"

    for stacks in watch([server.pid, backend], request, 1):
        assert_share(stacks, lambda frames: has_glibc_root(frames) and "PostmasterMain" in frames)


@pytest.mark.guest_only
@pytest.mark.slow
def test_the_whole_system_during_a_parallel_build(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.c").write_text(f"int {name}(int n) {{ return n / 7; }}\n")
    # profile starts last and stops first, so that it samples the build, not the other tool.
    tools = start("offcputime", "-af"), start("profile", "-af", "-F", 49)
    sh(need("make"), "-j2", f"CC={need('gcc')}", "a.o", "b.o", cwd=tmp_path)
    for tool in reversed(tools):
        stacks = with_user_frames(tool.stop().stdout)
        assert_share(stacks, is_not_truncated, 0.95)
        build = [stack for stack in stacks if stack.frames[0] in ("make", "gcc", "cc1", "as")]
        assert_share(build, has_glibc_root, 0.95)
