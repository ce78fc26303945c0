"""taskwait on stripped Go programs, against their own clocks and Go's own account of them."""
import functools
import os
import pty
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import (BUILD, IN_GUEST, ROOT, Cgroup, fails, json_lines, need, parse_folded, run,
                     scaled, sh, spawn, start, stretched, wait_until, weight, workload_path)
from harness.hosts import MadeUpHost, new_id
from harness.pictures import svg_boxes
from harness.prefixes import with_bpf_and_perfmon
from harness.procfs import threads_of, wait_until_asleep
from harness.runtimes import installed, release_of
from harness.stacks import ready, window_ns
from harness.task_waits import assert_times_agree

COMPILERS = installed("go", "bin/go", "go")
each_release = pytest.mark.parametrize("go", COMPILERS, ids=release_of)
BUSY = ("[running]", "[runnable]")


@functools.cache
def built(go, mode="exe"):
    if go == "go":
        return workload_path("goroutines")
    path = BUILD / "go-programs" / f"{release_of(go)}-{mode}" / "goroutines"
    sh("env", "-u", "GOROOT", f"GOCACHE={BUILD}/go-cache", "CGO_ENABLED=0", need(go), "build",
       f"-buildmode={mode}", "-ldflags=-s -w", "-o", path, ROOT / "tests/workloads/goroutines.go")
    return path


def launch(program, *args):
    target = spawn(program, *args)
    assert target.readline() == "ready"
    return target


def own_account(target):
    """Each other goroutine's reason, and its frames from the root, once they are all at rest."""
    def settled_dump():
        target.send()
        text = "\n".join(iter(target.readline, "done")).split("\n\n", 1)[1]
        return not any(state in text for state in BUSY) and text

    account = []
    for block in wait_until(settled_dump).strip().split("\n\n"):
        frames = re.findall(r"(?m)^(?!created by)(\S+)\(.*\)\n\t(\S+:\d+)", block)
        account.append((re.search(r"\[([^],]*)", block)[1], frames[::-1]))
    wait_until_asleep(target.pid)
    return account


def complaints(result):
    """Under emulation the tool may say that it sampled seldom."""
    return re.sub(r"taskwait: tasks were sampled only .*\n" * IN_GUEST, "", result.stderr)


def as_go_shows_it(record):
    """It leaves out the runtime's frames, and the wrappers that go statements are given."""
    *frames, reason = record["stack"]
    return reason["name"][1:-1], [
        (frame["name"], f"{frame['file']}:{frame['line']}") for frame in frames
        if not re.match(r"runtime\.|main\.parked\.(func|gowrap)\d", frame["name"])]


def assert_stacks_are_gos_own(program):
    target = launch(program, "parked")
    account = own_account(target)
    result = run("taskwait", "-j", "--lines", "-p", target.pid, 0.1)
    records = json_lines(result.stdout)
    assert complaints(result) == ""
    assert all((record["pid"], record["comm"]) == (target.pid, "goroutines") for record in records)
    assert [record["value"] for record in records] == \
        pytest.approx([window_ns(records[0])] * len(records), abs=2000)

    [deep] = [record for record in records if record["stack"][0]["name"] == "[truncated]"]
    assert len(deep["stack"]) == 1 + 512
    records.remove(deep)
    assert {record["stack"][0]["name"] for record in records} == {"runtime.goexit"}
    ours = [as_go_shows_it(record) for record in records]
    [main] = [each for each in ours if each[1][0][0] == "main.main"]
    ours.remove(main)
    assert sorted(ours) == sorted(each for each in account if len(each[1]) < 50)
    assert len(ours) == 9
    assert "main.inlinedInner" in [frame["name"] for record in records
                                   for frame in record["stack"] if frame.get("inlined")]


@pytest.mark.smoke
@each_release
@pytest.mark.timeout(300)
def test_stacks_lines_and_reasons_are_those_that_go_gives(go):
    assert_stacks_are_gos_own(built(go))


@pytest.mark.skipif(COMPILERS == ["go"], reason="rebuilds Go's runtime: see 'make test-runtimes'")
@pytest.mark.timeout(300)
def test_a_position_independent_program():
    assert_stacks_are_gos_own(built(COMPILERS[-1], "pie"))


@each_release
def test_the_times_are_those_of_the_programs_own_clock(go):
    assert_times_agree(launch(built(go), "timed", 3), lambda name: f"main.{name}")


@each_release
def test_a_preempted_goroutine_is_runnable_where_it_was_stopped(go):
    target = launch(built(go), "rivals")
    tracer = start("taskwait", "-f", "-p", target.pid, "-i", 0.1)

    def spinners():
        stacks = parse_folded("".join(tracer.output().rpartition("\n")[:2]))
        return [stack.frames[1:] for stack in stacks
                if stack.has("runtime.asyncPreempt") and stack.has("main.spins")]

    frames = wait_until(spinners)[0]
    target.stop(signal.SIGKILL, status=-signal.SIGKILL)
    assert frames[:3] == ("runtime.goexit", "main.spins", "runtime.asyncPreempt")
    assert frames[-1] == "[runnable]" and tracer.wait().returncode == 0


@pytest.mark.any_kernel
def test_every_one_of_a_crowd_counts_and_the_runtimes_own_are_hidden(tmp_path):
    count = scaled(10000)
    target = ready("goroutines", "idle", count)
    wait_until_asleep(target.pid)
    files = [tmp_path / f"a.{ending}" for ending in ("jsonl", "folded", "svg", "pb.gz", "html")]
    text = run("taskwait", "-o", "-", "-p", target.pid, "-F", 20, 0.1,
               *[word for file in files for word in ("-o", file)]).stdout
    stacks = parse_folded(files[1].read_text())
    window_us = window_ns(json_lines(files[0].read_text())[0]) / 1000
    assert weight(stacks, "main.receives") == pytest.approx(count * window_us, rel=1e-4)
    assert all(stack.has("main.main") or stack.has("main.receives") for stack in stacks)
    assert "    [chan receive]\n    runtime.gopark\n" in text
    assert any("main.receives" in title for title in svg_boxes(files[2].read_text()))
    assert all(file.stat().st_size for file in files)

    stacks = parse_folded(run("taskwait", "-f", "--runtime", "-p", target.pid, 0.01).stdout)
    assert weight(stacks, "[force gc (idle)]") > 0


def test_a_tool_that_gets_no_cpu_warns_of_its_low_rate():
    target = launch(built("go"), "parked")
    began = time.monotonic()
    tracer = start("taskwait", "-F", 5, "-p", target.pid)
    tracer.signal(signal.SIGSTOP)
    time.sleep(time.monotonic() - began + 1)  # most of its run
    tracer.signal(signal.SIGINT)
    assert "because the tool fell behind" in tracer.stop(signal.SIGCONT).stderr


def test_a_cgroups_processes_are_followed_as_they_come_exec_and_go():
    cgroup = Cgroup()
    tracer = start("taskwait", "-j", "--cgroup", cgroup.path, "--per-service", "-i", 0.1)

    def seen(process):
        return [line for line in json_lines("".join(tracer.output().rpartition("\n")[:2]))
                if line["pid"] == process.pid and line["stack"][-1]["name"] == "[chan receive]"]

    stranger = ready("goroutines", "idle", 1)
    for _ in range(2):
        member = spawn("sh", "-c", 'echo $$ >"$0/cgroup.procs"; read cue; exec "$@"', cgroup.path,
                       workload_path("goroutines"), "idle", 1)
        time.sleep(0.3)  # so that it is first met as a shell
        member.send()
        assert wait_until(lambda: seen(member))[0]["service"].endswith(Path(cgroup.path).name)
        member.wait()
    assert complaints(tracer.stop()) == ""
    assert not seen(stranger)


@pytest.mark.parametrize("option", ["--comm", "--unit", "--container"])
def test_a_name_is_followed_across_a_restart_and_to_no_stranger(option, tmp_path):
    host, name, id = MadeUpHost(tmp_path), f"shop-{new_id()[:8]}", new_id()
    host.docker(name, id)
    within = host.within(f"docker/{id}" if option == "--container" else f"{name}.service")
    program = shutil.copy(workload_path("goroutines"), tmp_path / name)
    stranger = ready("goroutines", "idle", 1)
    member = launch(*within, program, "idle", 1)
    tracer = start("taskwait", "-j", option, name, "-i", 0.1, prefix=host.prefix)
    wait_until(lambda: f'"pid":{member.pid},' in tracer.output())
    member.wait()
    member = launch(*within, program, "idle", 1)
    wait_until(lambda: f'"pid":{member.pid},' in tracer.output())
    result = tracer.stop()
    assert f'"pid":{stranger.pid},' not in result.stdout
    assert complaints(result) == ""


@pytest.mark.guest_only
def test_with_no_target_it_reads_every_process_of_its_pid_namespace():
    ready("goroutines", "idle", 1)
    script = 'for n in 1 2; do { sleep 600 | "$0" idle $n & } | head -1 >/dev/null; done; exec "$@"'
    prefix = (need("unshare"), "-pf", "--mount-proc", "sh", "-c", script,
              workload_path("goroutines"))
    records = json_lines(run("taskwait", "-j", 0.1, prefix=prefix).stdout)
    assert [round(record["value"] / window_ns(record)) for record in records
            if record["stack"][-1]["name"] == "[chan receive]"] == [1, 2]


@pytest.mark.any_kernel
def test_a_thread_stands_for_its_process_and_a_command_keeps_its_status():
    target = ready("goroutines", "idle", 1)
    result = run("taskwait", "-f", "-t", max(threads_of(target.pid)), 0.05)
    assert weight(parse_folded(result.stdout), "main.receives") > 0

    tracer = start("taskwait", "-f", "-i", 0.05, "--", "sh", "-c", '"$0" idle 1; exit 7',
                   workload_path("goroutines"))
    wait_until(lambda: "main.receives" in tracer.output())
    tracer.wait(status=7)


@pytest.mark.any_kernel
@pytest.mark.parametrize("old, new, words", [
    (rb"go1\.\d\d(?=\.)", b"go1.27", "was built by go1.27"),
    (rb"go1\.\d\d(?=\.)", b"go1.18", "only Go 1.19 to 1.26"),
    (rb"runtime\.forEachG\0", b"runtime.forEachX\0", "list of goroutines was not found"),
    (rb"atomicstatus", b"atomicstatuz", "does not describe its goroutines"),
    (rb"GC assist marking", b"GC assist barking", "names for waits"),
], ids=["newer", "older", "list", "type", "reasons"])
def test_a_runtime_that_is_not_known_is_an_error(old, new, words, tmp_path):
    program = tmp_path / "altered"
    program.write_bytes(re.sub(old, new, Path(workload_path("goroutines")).read_bytes()))
    program.chmod(0o755)
    target = launch(program, "idle", 1)
    message = fails("taskwait", "-p", target.pid, 1)
    assert f"PID {target.pid} (altered) " in message and words in message
    if new == b"go1.27":
        assert words in fails("taskwait", "--children", "-p", target.pid)
        assert words in fails("taskwait", "-f", "--", "sh", "-c",
                              f'sleep {stretched(0.3)} | "$0" idle 1 >/dev/null', program)


@pytest.mark.any_kernel
def test_a_process_that_has_no_tasks_or_may_not_be_read_is_an_error():
    assert "neither a Go program nor" in fails("taskwait", "-p", ready("waiter", "edges").pid, 1)
    assert "CAP_SYS_PTRACE" in fails("taskwait", "-p", ready("goroutines", "idle", 1).pid, 1,
                                     prefix=with_bpf_and_perfmon())


def said_to_a_terminal(tool, *args):
    reader, writer = pty.openpty()
    with open(reader, "rb", buffering=0) as screen, open(writer, "wb", buffering=0) as terminal:
        run(tool, *args, stderr=terminal)
        terminal.write(b"END")
        text = b""
        while not text.endswith(b"END"):
            text += screen.read(4096)
    return text.decode()


@pytest.mark.any_kernel
def test_the_tools_for_threads_point_to_it_on_a_terminal():
    pid = ready("goroutines", "idle", 1).pid
    assert f"taskwait -p {pid} 10" in said_to_a_terminal("offcputime", "-U", "-p", pid, 0.05)
    assert f"taskwait -p {pid} 10" in said_to_a_terminal("tstates", "-p", pid, 0.05, 1)
    assert "taskwait" not in said_to_a_terminal("tstates", "-p", os.getpid(), 0.05, 1)
    assert run("tstates", "-p", pid, 0.05, 1).stderr == ""
