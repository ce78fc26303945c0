"""profile's sampling and its BCC command line."""
import os
import re
import signal
import sys
import time
from pathlib import Path

import pytest

from harness import (HERTZ, IN_GUEST, defer, fails, parse_folded, run, scaled, spawn, start,
                     weight, workload_path)
from harness.machine import set_sysctl
from harness.probed import need_vmap_lock
from harness.procfs import cpu_ns, held, let_run, threads_of
from harness.servers import start_redis
from harness.stacks import ready, sample, spinner


@pytest.mark.slow
def test_samples_match_the_kernels_cpu_time():
    target = spinner("chain")
    target.signal(signal.SIGSTOP)  # so that it uses no time while the tool starts and stops
    tracer = start("profile", "-f", "-F", HERTZ, "-p", target.pid)
    before = cpu_ns(target.pid)
    target.signal(signal.SIGCONT)
    let_run(1, target.pid)
    target.signal(signal.SIGSTOP)
    samples = weight(parse_folded(tracer.stop().stdout))
    used = cpu_ns(target.pid) - before
    least = 0.2 if IN_GUEST else 0.9  # an emulated CPU misses timer ticks
    assert least <= samples / (used * HERTZ / 1e9) <= 2 - least


def test_text_layout():
    target = ready("chain", "plain", 0)
    text = sample(target.pid, 0.15, "-dA", "-F", 199, "-p", target.pid, 600.5)
    assert text.startswith(f"Sampling at 199 Hertz of PID [{target.pid}] by user + kernel stack"
                           " for 600.5 secs.\n\n")
    maps = Path(f"/proc/{target.pid}/maps").read_text()
    code = re.search(r"^(\w+)-(\w+) r-xp .*/chain$", maps, re.M)
    address = re.search(r"^    0x(\w{16}) middle\+0x\w+ \[chain\]$", text, re.M)
    assert int(code[1], 16) <= int(address[1], 16) < int(code[2], 16)
    assert re.search(rf"^    - {{16}}chain \({target.pid}\)\n {{8}}\d+\n\n", text, re.M)


@pytest.mark.slow
def test_halves_and_annotations():
    argv = ("-F", HERTZ, "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M",
            f"count={scaled(10000)}")
    both = parse_folded(run("profile", "-fda", *argv).stdout)
    reads = [";".join(stack.frames) for stack in both if stack.has("vfs_read_[k]")]
    assert any(re.search(r";read(;\w*syscall_cancel\w*)*;-;", read) for read in reads)
    user = parse_folded(run("profile", "-fU", *argv).stdout)
    assert weight(user, "read") > 0 and weight(user, "vfs_read") == 0
    kernel = parse_folded(run("profile", "-fK", *argv).stdout)
    assert weight(kernel, "read") == 0 and weight(kernel, "vfs_read") > 0


@pytest.mark.slow
def test_thread_name_and_cpu_filters():
    cpu = min(os.sched_getaffinity(0))
    target = ready("chain", "thread", 0, prefix=("taskset", "-c", cpu))
    main, worker = threads_of(target.pid)

    def samples(*args):
        return weight(parse_folded(sample(main, 0.1, "-f", "-F", HERTZ, *args)))

    assert samples("-L", worker) > 0 == samples("-L", main)
    assert samples("-p", main, "--comm", "chain") > 0 == samples("-p", main, "--comm", "chai")
    assert samples("-p", main, "-C", cpu) > 0
    for other in list(os.sched_getaffinity(0) - {cpu})[:1]:
        assert samples("-p", main, "-C", other) == 0


@pytest.mark.slow
def test_a_cpu_or_rate_that_is_not_there():
    assert "CPU 60000 is not online" in fails("profile", "-C", 60000, "--", "true")
    assert "samples a second" in fails("profile", "-F", 10**7, "--", "true")


@pytest.mark.guest_only
def test_throttling_is_reported():
    target = spinner("chain")
    tracer = start("profile", "-fK", "-F", 999, "-p", target.pid)
    set_sysctl("kernel/perf_event_max_sample_rate", 250)
    began = time.monotonic()
    time.sleep(1)
    result = tracer.stop()
    found = re.fullmatch(r"profile: the kernel throttled cpu-clock for ([\d.]+) s.* under 250 .*\n",
                         result.stderr)
    assert found and 0.1 < float(found[1]) < (time.monotonic() - began) * os.cpu_count()


@pytest.mark.guest_only
def test_a_cpu_that_comes_back_is_sampled_again():
    online = Path("/sys/devices/system/cpu/cpu1/online")
    defer(online.write_text, "1")
    online.write_text("0")
    tracer = start("profile", "-fK", "-I", "-F", 49)
    for name in "chain", "chain_fp":
        online.write_text("0")
        online.write_text("1")
        target = ready(name, "plain", 0, prefix=("taskset", "-c", 1))
        let_run(1.2, target.pid)  # the tool looks for new CPUs twice a second
        target.stop(9, status=-9)
    result = tracer.stop()
    stacks = parse_folded(result.stdout)
    assert weight(stacks, "chain") > 0 and weight(stacks, "chain_fp") > 0
    assert weight(stacks, "swapper/0") > 0
    assert "CPU 1 came online" in result.stderr


@pytest.mark.slow
def test_only_the_command_is_sampled_and_its_status_is_kept():
    ready("chain_fp", "plain", 0)
    result = run("profile", "-f", "-F", HERTZ, "--", "sh", "-c", '"$0" plain 100; exit 7',
                 workload_path("chain"), status=7)
    assert {stack.frames[0] for stack in parse_folded(result.stdout)} - {"sh"} == {"chain"}
    assert result.stderr == "ready\n"


@pytest.mark.slow
def test_the_depth_option():
    pid = ready("chain", "plain", 0).pid
    stacks = parse_folded(sample(pid, 0.15, "-fU", "-p", pid, "-F", HERTZ,
                                 "--perf-max-stack-depth", 2))
    assert weight(stacks, "chain", "[truncated]", "middle", "inner") > 0
    assert {len(stack.frames) for stack in stacks} == {4}


@pytest.mark.guest_only
def test_no_user_memory_is_read_under_the_lock_that_such_a_read_may_take():
    """Until Linux 6.8, all of a read of /proc/vmallocinfo holds vmap_area_lock."""
    need_vmap_lock()
    target = spawn(sys.executable, "-Suc", "print()\nwhile open('/proc/vmallocinfo').read(): pass")
    target.readline()
    stacks = parse_folded(sample(target.pid, 2, "-f", "-F", HERTZ, "-p", target.pid))
    holding = [stack for stack in stacks if stack.has("seq_read_iter", "s_show")]
    assert weight(holding) > 0
    assert all(stack.frames[1] == "[truncated]" and not stack.has("read") for stack in holding)
    assert weight(stacks, "Py_BytesMain") > 0


@pytest.mark.host_only
def test_a_server_is_sampled_in_full_while_its_client_is_interrupted_too():
    """With the CPUs' timers in step, a virtual machine gave as little as a fifth."""
    cpus = sorted(os.sched_getaffinity(0))
    server, port = start_redis()
    os.sched_setaffinity(server.pid, cpus[-1:])
    spawn("taskset", "-c", cpus[0], "redis-benchmark", "-h", "127.0.0.1", "-p", port, "-t", "get",
          "-n", 5_000_000, "--csv")
    with held(server.pid):
        used_ns = -cpu_ns(server.pid)
        tracer = start("profile", "-f", "-F", 199, "-p", server.pid)
    let_run(0.8, server.pid)
    with held(server.pid):
        used_ns += cpu_ns(server.pid)
        samples = weight(parse_folded(tracer.stop().stdout))
    assert samples == pytest.approx(used_ns * 199 / 1e9, rel=0.35)
