"""How a run ends, and what happens to its output. offcputime stands for every tracer."""
import os
import signal
import subprocess
import time

import pytest

from harness import fails, parse_folded, run, sh, spawn, start, tool_path, wait_until, weight
from harness.procfs import let_switch, threads_of, wait_until_asleep
from harness.stacks import ready

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def pid():
    """Of threads that sleep throughout."""
    target = ready("waiter", "edges")
    wait_until_asleep(target.pid)
    return target.pid


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.any_kernel
def test_each_signal_gives_the_full_report_even_to_a_background_job(number):
    pid = ready("chain", "thread", 0).pid
    tracer = start("offcputime", "-f", "-p", pid,
                   prefix=("sh", "-c", 'trap "" INT; exec "$@"', "sh"))
    time.sleep(0.1)
    assert weight(parse_folded(tracer.stop(number).stdout), "main") >= 100000


@pytest.mark.any_kernel
def test_timeout_leaves_a_whole_file():
    pid = ready("chain", "thread", 0).pid
    tracer = start("offcputime", "-f", "-p", pid, prefix=("timeout", "1h"))
    let_switch(10, pid)
    result = tracer.stop(signal.SIGALRM, status=124)  # which is how its own timer ends
    assert weight(parse_folded(result.stdout), "middle", "inner") > 0


@pytest.mark.any_kernel
def test_a_second_signal_ends_a_report_that_nobody_reads():
    target = ready("paths", 3000)
    tracer = start("offcputime", "-f", "--exact", "-p", target.pid, stdout=subprocess.PIPE)
    target.send()
    target.readline()
    tracer.signal(signal.SIGINT)
    tracer.popen.stdout.read(1)
    time.sleep(0.1)
    tracer.stop(signal.SIGINT, status=-signal.SIGINT)


@pytest.mark.any_kernel
def test_a_closed_pipe_ends_the_run_quietly(pid):
    tracer = start("offcputime", "-f", "-p", pid, stdout=subprocess.PIPE)
    tracer.popen.stdout.close()
    assert tracer.wait().stderr == ""


@pytest.mark.parametrize("args", [(), ("-f",), ("-f", "-o", "/dev/full")])
@pytest.mark.any_kernel
def test_a_full_device_is_a_failure(pid, args):
    with open("/dev/full", "w") as full:
        assert "No space left" in fails("offcputime", "-p", pid, *args, 0.05, stdout=full)


@pytest.mark.any_kernel
def test_a_killed_run_leaves_the_old_file_and_nothing_else(pid, tmp_path):
    path = tmp_path / "out.folded"
    path.write_text("old 1\n")
    start("offcputime", "-p", pid, "-o", path).stop(signal.SIGKILL, status=-signal.SIGKILL)
    assert os.listdir(tmp_path) == ["out.folded"] and path.read_text() == "old 1\n"
    assert run("offcputime", "-p", pid, "-o", path, 0.1).stdout == ""
    assert weight(parse_folded(path.read_text()), "main") > 0


def test_a_file_that_is_a_mount_point_is_refused_before_the_trace(tmp_path):
    path, witness = tmp_path / "out.folded", tmp_path / "ran"
    path.touch()
    prefix = ("unshare", "-m", "sh", "-ec", 'mount --bind "$0" "$0"; exec "$@"', path)
    assert "mount point" in fails("offcputime", "-o", path, "--", "touch", witness, prefix=prefix)
    assert not witness.exists()


def test_the_run_ends_with_the_last_target():
    first, second = spawn("cat"), spawn("cat")
    tracer = start("offcputime", "-f", "-p", f"{first.pid},{second.pid}")
    first.wait()
    time.sleep(0.2)
    assert tracer.popen.poll() is None
    second.wait()
    assert weight(parse_folded(tracer.wait().stdout), "cat") >= 200000


@pytest.mark.any_kernel
def test_a_command_outlives_the_duration_and_gives_its_status(tmp_path):
    path = tmp_path / "out.folded"
    tracer = start("offcputime", "-o", path, 0.1, "--", "sh", "-c", "read line; echo out; exit 3")
    wait_until(path.exists)
    assert tracer.wait(status=3).stdout == "out\n"
    run("offcputime", "-f", "--", "sh", "-c", "kill -TERM $$", status=128 + signal.SIGTERM)


def test_targets_that_do_not_exist(pid):
    gone = sh("sh", "-c", "echo $$").stdout.strip()
    assert f"no process has PID {gone}" in fails("offcputime", "-p", gone)
    assert f"no thread has TID {gone}" in fails("offcputime", "-t", gone)
    assert "is a thread" in fails("offcputime", "-p", threads_of(pid)[1])
    assert "cannot open cgroup /no/such" in fails("offcputime", "-p", pid, "--cgroup", "/no/such")
    assert "cannot run /no/such" in fails("offcputime", "-f", "--", "/no/such")
    assert "--ready-fd 77" in fails("offcputime", "-p", pid, "--ready-fd", 77)


def test_a_missing_privilege(pid):
    line = sh("setpriv", "--bounding-set=-all", "--inh-caps=-all", tool_path("offcputime"), "-p",
              pid, status=1).stderr
    assert line.count("\n") == 1 and "CAP_BPF" in line


def test_inside_a_time_namespace(pid):
    prefix = ("unshare", "--time", "--monotonic", 100000, "--fork")
    if sh(*prefix, "true", status=None).returncode:
        pytest.skip("this kernel has no time namespaces")
    stacks = parse_folded(run("offcputime", "-f", "-t", pid, 0.2, prefix=prefix).stdout)
    assert 200000 <= weight(stacks, "main") < 10**7


def test_the_run_ends_with_a_thread_that_nobody_reaps():
    target = spawn("cat")
    tracer = start("offcputime", "-f", "-t", target.pid)
    target.popen.stdin.close()
    assert weight(parse_folded(tracer.wait().stdout), "cat") > 0


@pytest.mark.any_kernel
def test_a_command_that_outlives_a_signal_is_no_success():
    tracer = start("offcputime", "-f", "--", "sh", "-c", "echo started; read line")
    wait_until(tracer.errors)
    tracer.signal(signal.SIGTERM)
    tracer.popen.wait()
    assert "still running" in tracer.wait(status=128 + signal.SIGTERM).stderr
