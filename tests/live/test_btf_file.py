"""Every tracing tool under --btf, with the kernel's own BTF hidden or, given a file, absent."""
import os
import re
import shutil
import sys
import time
from pathlib import Path

import pytest

from harness import (ARCH, fails, json_lines, need, parse_folded, run, spawn, start, wait_until,
                     weight)
from harness.disks import loop_disk
from harness.network import Host, deafen
from harness.prefixes import as_nobody, with_bpf_and_perfmon, with_mocked
from harness.probed import HAS_KPROBES, Probed, needs_kprobes, probe_counts
from harness.procfs import let_run, threads_of, wait_until_asleep
from harness.stacks import ready, spinner, whole_share, window_ns
from harness.states import play

OWN_BTF = Path("/sys/kernel/btf/vmlinux")
slow = pytest.mark.slow


def without_kernel_btf():
    return with_mocked(OWN_BTF.parent) if OWN_BTF.exists() else ()


@pytest.fixture
def btf_file(tmp_path):
    source = os.environ.get("TRACEWELL_BTF") or OWN_BTF
    return Path(shutil.copyfile(source, tmp_path / "vmlinux.btf"))


@pytest.fixture
def begin(btf_file):
    def started(tool, *args, prefix=()):
        return start(tool, "--btf", btf_file, *args, prefix=(*without_kernel_btf(), *prefix))
    return started


def quiet_output(result):
    assert result.stderr == ""
    return result.stdout


def sleepers(*args, **options):
    target = ready("waiter", *args, **options)
    wait_until_asleep(target.pid)
    return target


@slow
def test_a_kernel_without_btf_is_named():
    assert "--btf FILE" in fails("runqlat", prefix=without_kernel_btf())


@slow
def test_another_kernels_file_is_refused(btf_file):
    # With the two names swapped, the file puts task_struct's `comm` where `cred` is.
    swap = {b"\0comm\0": b"\0cred\0", b"\0cred\0": b"\0comm\0"}
    btf_file.write_bytes(re.sub(rb"\0(comm|cred)\0", lambda m: swap[m[0]], btf_file.read_bytes()))
    assert "another kernel" in fails("runqlat", "--btf", btf_file, prefix=without_kernel_btf())


@slow
@pytest.mark.any_kernel
def test_a_file_that_is_not_btf_is_refused():
    assert "no kernel's BTF" in fails("runqlat", "--btf", __file__)
    assert "No such file" in fails("runqlat", "--btf", "/nonexistent")


def arrivals(pid):
    return sum(turns for _, _, turns in wait_until_asleep(pid).values())


@slow
def test_runqlat_counts_the_schedulers_arrivals(begin):
    target = sleepers("lengths", 2)
    before = arrivals(target.pid)
    tool = begin("runqlat", "-j", "-p", target.pid)
    target.send()
    target.readline()
    target.readline()
    expected = arrivals(target.pid) - before
    [line] = json_lines(tool.stop().stdout)
    # Under emulation a nap of 1 ms may be over before the thread has left its CPU.
    assert 4 <= line["count"] == pytest.approx(expected, abs=1)


@slow
def test_biolatency_counts_each_request(begin):
    disk = loop_disk()
    result = begin("biolatency", "-j", "-d", disk.path, "--", "dd", f"if={disk.path}",
                   "of=/dev/null", "bs=4k", "count=100", "iflag=direct").wait()
    assert json_lines(result.stdout)[0]["count"] == 100


@slow
def test_profile_gives_whole_stacks(begin):
    target = spinner("chain")
    tool = begin("profile", "-fF", 199, "-p", target.pid)
    let_run(0.4, target.pid)
    stacks = parse_folded(tool.stop().stdout)
    assert weight(stacks, "main", "read_clock") >= 0.5 * weight(stacks) > 0
    assert whole_share(stacks) >= 0.95


@pytest.mark.parametrize("tool, args", [
    ("offcputime", ()),
    pytest.param("offcputime", ("--stacks-at-switch-out",), marks=slow),
    pytest.param("offwaketime", (), marks=[slow, pytest.mark.guest_only])])
def test_waits_open_at_the_edges_have_their_time_and_stacks(begin, tool, args):
    target = sleepers("edges")
    tracer = begin(tool, "-f", "--exact", "-p", target.pid, *args)
    began = time.monotonic()
    for _ in range(2):
        time.sleep(0.1)
        second_cue_us = (time.monotonic() - began) * 1e6
        target.send()
        target.readline()
        wait_until_asleep(target.pid)
    ended_us = (time.monotonic() - began) * 1e6
    stacks = parse_folded(quiet_output(tracer.stop()))

    [hung] = [stack for stack in stacks if stack.has("hung_throughout", "pause")]
    assert hung.has("schedule", "__schedule")
    assert any(name.endswith(("sys_pause", "sys_ppoll")) for name in hung.frames)
    blocked = [stack for stack in stacks if stack.has("schedule", "__schedule")]
    assert second_cue_us <= weight(blocked, "hung_at_start") < hung.weight
    assert 100000 <= weight(blocked, "hung_at_end") < hung.weight
    assert ended_us <= hung.weight
    assert weight(stacks, "[truncated]") == 0


@slow
def test_the_sweep_visits_each_of_many_threads_once(begin):
    target = ready("waiter", "crowd", 300)
    target.send()
    target.readline()
    wait_until_asleep(target.pid)
    records = json_lines(quiet_output(begin("offcputime", "-j", "-p", target.pid, 0.1).wait()))
    assert sorted(record["tid"] for record in records) == sorted(threads_of(target.pid))
    for record in records:
        assert record["value"] == pytest.approx(window_ns(record), rel=0.005)


@pytest.mark.guest_only
def test_the_sweep_keeps_to_the_tools_pid_namespace(begin):
    namespace = (need("unshare"), "-pf", "--mount-proc", "sh", "-c", 'sleep 600 & exec "$@"', "sh")
    result = begin("offcputime", "-j", "--comm", "sleep", 0.3, prefix=namespace).wait()
    assert 2 in {record["tid"] for record in json_lines(result.stdout)}


@slow
@pytest.mark.skipif(ARCH != "x86_64", reason="BPF itself walks a sleeper's kernel stack here")
def test_kernel_stacks_that_only_root_can_read_are_said_to_be_missing(begin, btf_file):
    target = sleepers("edges", prefix=as_nobody())
    with btf_file.open() as file:  # its folder is root's alone
        result = run("offcputime", "--btf", "/dev/stdin", "-f", "-p", target.pid, 0.1, stdin=file,
                     prefix=(*without_kernel_btf(), *with_bpf_and_perfmon()))
    assert f"{len(threads_of(target.pid))} sleeping threads lack kernel stacks" in result.stderr
    assert weight(parse_folded(result.stdout), "hung_throughout", "pause") >= 100000


@slow
@pytest.mark.guest_only
def test_wakeuptime_names_the_timer(begin):
    target = sleepers("lengths", 1)
    tool = begin("wakeuptime", "-f", "--exact", "-p", target.pid)
    target.send()
    took_us = sum(int(word) for word in target.readline().split()) // 1000
    stacks = parse_folded(quiet_output(tool.stop()))
    assert 100000 <= weight(stacks, "hrtimer_wakeup") <= took_us


@slow
@pytest.mark.every_interrupt
def test_tcpretrans_finds_the_owner_of_an_older_socket(begin):
    host = Host(1)
    host.sh("ip", "link", "set", "lo", "up")
    listener, client = host.socket(), host.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    client.connect(listener.getsockname())
    with listener.accept()[0] as server:
        # A descriptor far past the others, in a process that did not open the socket.
        script = f"import os; os.dup2({client.fileno()}, 300); os.close({client.fileno()}); " \
                 "print(flush=True); input()"
        holder = spawn(sys.executable, "-Sc", script, pass_fds=[client.fileno()])
        holder.readline()
        tool = begin("tcpretrans", "-j", "--netns", host.path, "-p", holder.pid)
        deafen(server)
        client.send(b"x")
        wait_until(lambda: host.counter("TcpRetransSegs") >= 2)
        lines = json_lines(quiet_output(tool.stop()))
        assert 2 <= sum(line["segments"] for line in lines) <= host.counter("TcpRetransSegs")
        assert {line["pid"] for line in lines} == {holder.pid}


@slow
@pytest.mark.parametrize("pattern, name", [
    (":item_add", "item_add"), ("t:syscalls:sys_enter_pread64", "syscalls:sys_enter_pread64")])
def test_funccount_is_exact(begin, pattern, name):
    shop = Probed()
    tool = begin("funccount", "-j", "-p", shop.pid, pattern)
    shop.do("items", 200)
    assert probe_counts(quiet_output(tool.stop())) == {name: 200}


@slow
def test_a_kernel_function_gets_a_kprobe_or_one_line(begin, btf_file):
    shop = Probed()
    args = "-j", "-p", shop.pid, "vfs_read", "--where", "count <= 10"
    if not HAS_KPROBES:
        message = fails("funccount", "--btf", btf_file, *args, prefix=without_kernel_btf())
        assert "--btf cannot give it fentry" in message
        return
    tool = begin("funccount", *args)
    shop.do("items", 200)
    assert probe_counts(quiet_output(tool.stop())) == {"vfs_read": 200}


@needs_kprobes
@slow
@pytest.mark.skipif(ARCH != "x86_64", reason="only x86's kprobes mislead the unwinder")
def test_a_kprobes_kernel_stack_is_whole_or_marked(begin):
    """The kernel that `make test-without-btf` builds has no ftrace, and fails at this entry."""
    shop = Probed()
    tool = begin("stackcount", "-fK", "-p", shop.pid, "ksys_write")
    shop.do("items", 1)
    [stack] = parse_folded(quiet_output(tool.stop()))
    assert stack.has("do_syscall_64") and stack.frames[-1] == "ksys_write"
    assert stack.has("[truncated]") != stack.has("entry_SYSCALL_64_after_hwframe")


@slow
def test_funclatency_times_each_call(begin):
    shop = Probed()
    tool = begin("funclatency", "-j", "-p", shop.pid, ":ten_ms")
    wall_ns, _ = shop.do("ten", 5)
    [line] = json_lines(quiet_output(tool.stop()))
    assert line["count"] == 5 and 50e6 <= line["sum_ns"] <= wall_ns


@slow
def test_stackcount_and_probesnoop_see_each_call(begin):
    shop = Probed()
    counter = begin("stackcount", "-f", "-p", shop.pid, ":item_add")
    snooper = begin("probesnoop", "-p", shop.pid, ":item_add", "arg1")
    shop.do("items", 20)
    assert weight(parse_folded(quiet_output(counter.stop())), "run_items", "item_add") == 20
    assert re.findall(r"arg1=(\d+)", quiet_output(snooper.stop())) == list(map(str, range(20)))


@slow
def test_tstates_puts_each_wait_in_its_state(begin):
    process = play("nap", "never", "send", "receive", "spin")
    lines = json_lines(quiet_output(begin("tstates", "-jL", "-p", process.pid, 0.5, 1).wait()))
    assert sorted(line["tid"] for line in lines) == threads_of(process.pid)
    for line in lines:
        assert sum(line["states_ns"].values()) == pytest.approx(line["window_ns"], rel=0.01)
    states = {line["comm"]: line["states_ns"] for line in lines}
    for comm, state in dict(nap="sleep", never="sleep", receive="io", spin="user").items():
        assert max(states[comm].keys() - {"runnable"}, key=states[comm].get) == state


@pytest.mark.guest_only
def test_usecheck_has_its_traced_figures(begin):
    play("spin", "spin", cpu=0)
    lines = json_lines(begin("usecheck", "-j", 0.3).wait().stdout)
    [cpu] = [line for line in lines if line["resource"] == "cpu"]
    assert cpu["saturation"]["p99_wait_seconds"] > 0
