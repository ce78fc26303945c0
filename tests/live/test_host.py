"""Privileges, lockdown, and what a killed tool leaves behind."""
import os
import re
import select
import signal
from pathlib import Path

import pytest

from harness import (TRACERS, fails, json_lines, need, parse_folded, run, sh, start, wait_until,
                     weight, workload, workload_path)
from harness.machine import kept_from_host, set_sysctl
from harness.prefixes import as_nobody, has_memlock_accounting, with_bpf_and_perfmon, with_mocked
from harness.procfs import child_of, descriptor_infos, let_switch, wait_until_asleep
from harness.stacks import ready, trace_turns

# What a tool cannot start without.
ARGUMENTS = {
    **dict.fromkeys(["funccount", "probesnoop", "stackcount"], ["t:sched:sched_process_fork"]),
    "funclatency": ["t:irq:softirq_entry", "--until", "t:irq:softirq_exit"],
}
each_tracer = pytest.mark.parametrize("tool", TRACERS)


def with_lockdown(mode):
    modes = "none integrity confidentiality".replace(mode, f"[{mode}]")
    return with_mocked("/sys/kernel/security", f"echo '{modes}' >/sys/kernel/security/lockdown")


@pytest.fixture
def server():
    process = workload("demo", prefix=as_nobody())
    assert process.readline() == "ready"
    return process


def count_waits(server, *args, **options):
    tool = start("runqlat", "-j", "-p", server.pid, *args, **options)
    let_switch(4, server.pid)
    return json_lines(tool.stop().stdout)[0]["count"]


@pytest.mark.slow
@each_tracer
def test_check_loads_the_tool_and_writes_nothing(tool, tmp_path):
    result = run(tool, "--check", "-o", tmp_path / "out", *ARGUMENTS.get(tool, ()))
    assert re.search(r"^kernel BTF +yes$", result.stdout, re.M)
    assert result.stdout.endswith(f"{tool} can run here: its programs load and attach.\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_check_names_what_is_missing():
    result = run("runqlat", "--check", prefix=as_nobody("bpf"), status=1)
    assert re.search(r"^CAP_BPF +yes\nCAP_PERFMON +no: ", result.stdout, re.M)
    assert "can run" not in result.stdout


@pytest.mark.slow
def test_the_core_tools_need_neither_tracefs_nor_kprobes(server):
    # No way to make a kprobe is left: not tracefs, and not the kprobe event source.
    bare = with_mocked("/sys/kernel/tracing", "mount -t tmpfs mock /sys/kernel/debug; "
                       "mount -t tmpfs mock /sys/bus/event_source/devices")
    assert count_waits(server, prefix=bare) > 0
    stacks = trace_turns("offcputime", server.pid, 24, prefix=bare)
    assert weight(stacks, "main", "serve", "update_database") > 0
    for tool in "profile", "wakeuptime", "offwaketime", "biolatency", "tcpretrans", "tstates":
        assert "can run here" in run(tool, "--check", prefix=bare).stdout


def test_bpf_and_perfmon_are_enough(server):
    assert count_waits(server, prefix=with_bpf_and_perfmon()) > 0
    stacks = trace_turns("offcputime", server.pid, 24, "-U", prefix=with_bpf_and_perfmon())
    assert weight(stacks, "main", "serve", "update_database") > 0


@pytest.mark.slow
@each_tracer
def test_each_tool_loads_with_bpf_and_perfmon_or_names_what_it_lacks(tool):
    result = run(tool, "--check", *ARGUMENTS.get(tool, ()), prefix=with_bpf_and_perfmon(),
                 status=None)
    lacks_perf = re.search(r"^perf events +no: ", result.stdout, re.M)
    if tool in ("memleak", "profile", "whyslow") and lacks_perf:
        assert result.returncode == 1 and "kernel.perf_event_paranoid" in result.stderr
    elif tool == "probesnoop" and result.returncode:  # it reads the tracepoint's fields
        assert result.stderr.count("\n") == 1
        assert re.search("tracefs|kernel.perf_event_paranoid", result.stderr)
    elif tool in ("tcpretrans", "usecheck") and lacks_perf and result.stderr:  # and no fexit
        assert result.returncode == 0
        assert re.fullmatch(r".*failed sends cannot be seen.*perf events.*\n", result.stderr)
    else:
        assert (result.returncode, result.stderr) == (0, "")
    assert re.search(r"^CAP_SYS_PTRACE +no: ", result.stdout, re.M)


@pytest.mark.guest_only
def test_debians_perf_paranoia_is_named():
    set_sysctl("kernel/perf_event_paranoid", 3)
    message = fails("profile", "--", "true", prefix=with_bpf_and_perfmon())
    assert "kernel.perf_event_paranoid is 3" in message and "set that to 2" in message

    set_sysctl("kernel/perf_event_paranoid", 2)
    result = run("profile", "-fU", "-F", 499, "--", "dd", "if=/dev/urandom", "of=/dev/null",
                 "bs=1M", "count=8", prefix=with_bpf_and_perfmon())
    assert weight(parse_folded(result.stdout), "__libc_start_main") > 0


@pytest.mark.slow
def test_what_more_capabilities_would_add_is_said_once():
    roots = ready("waiter", "edges")
    wait_until_asleep(roots.pid)
    result = run("offcputime", "-f", "--stacks-at-switch-out", "-p", roots.pid, 0.1,
                 prefix=with_bpf_and_perfmon())
    assert result.stderr.count("CAP_SYS_PTRACE") == 1
    assert result.stderr.count("CAP_SYSLOG") == ("[unknown]" in result.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("granted, missing", [
    (["bpf"], "CAP_PERFMON"), (["perfmon"], "CAP_BPF"), ([], "CAP_BPF and CAP_PERFMON")])
def test_a_missing_capability_is_named(granted, missing):
    for tool in set(TRACERS) - {"usecheck"}:  # which carries on with /proc alone
        message = fails(tool, *ARGUMENTS.get(tool, ()), prefix=as_nobody(*granted))
        assert f"without {missing};" in message


@pytest.mark.slow
def test_root_of_a_user_namespace_is_told_so():
    if sh(need("unshare"), "-r", "true", status=None).returncode:
        pytest.skip("user namespaces are turned off")
    assert "user namespace" in fails("runqlat", prefix=("unshare", "-r"))


@pytest.mark.slow
def test_a_blocked_system_call_is_named():
    assert "seccomp" in fails("runqlat", prefix=(workload_path("deny_call"), "bpf"))


@pytest.mark.slow
def test_names_that_a_blocked_system_call_costs_are_explained(server):
    result = run("offcputime", "-f", "-p", server.pid, 0.1,
                 prefix=(workload_path("deny_call"), "openat2"))
    assert weight(parse_folded(result.stdout)) > 0
    assert result.stderr.count("openat2 is blocked") == 1


@pytest.mark.slow
def test_the_file_proxy_ends_with_a_killed_tool_even_without_close_range(server):
    tool = start("offcputime", "-p", server.pid,
                 prefix=(workload_path("deny_call"), "close_range"))
    with open(os.pidfd_open(child_of(tool.pid))) as proxy:
        tool.stop(signal.SIGKILL, status=-signal.SIGKILL)
        wait_until(lambda: select.select([proxy], [], [], 0)[0])


@pytest.mark.smoke
def test_a_low_memlock_limit_is_harmless_or_named():
    prefix = ("prlimit", "--memlock=65536", *as_nobody("bpf", "perfmon"))
    if has_memlock_accounting():
        assert "memlock limit of 64 KiB" in fails("runqlat", 0.01, 1, prefix=prefix)
    else:
        assert run("runqlat", "-p", os.getpid(), 0.01, 1, prefix=prefix).stderr == ""


@pytest.mark.slow
@pytest.mark.any_kernel
def test_lockdown_is_named_when_the_load_fails():
    prefix = (*with_lockdown("confidentiality"), workload_path("deny_call"), "bpf-load")
    assert "kernel lockdown forbids" in fails("runqlat", prefix=prefix)


@pytest.mark.slow
def test_integrity_lockdown_is_not_refused(server):
    assert count_waits(server, prefix=with_lockdown("integrity")) > 0


def bpf_objects_held_by(pid):
    return set(re.findall(r"^(prog|map|link)_id:\s*(\d+)", descriptor_infos(pid), re.M))


def bpf_objects_in_the_kernel():
    return {tuple(line.split()) for line in sh(workload_path("list_bpf")).stdout.splitlines()}


@pytest.mark.slow
@pytest.mark.parametrize("tool", kept_from_host(TRACERS))
def test_nothing_remains_after_sigkill(tool, server):
    server = ready("goroutines", "idle", 1) if tool == "taskwait" else server
    target = ("-p", server.pid) * ("--pid" in run(tool, "--help").stdout)
    process = start(tool, *target, *ARGUMENTS.get(tool, ()))
    process.signal(signal.SIGSTOP)
    wait_until(lambda: "State:\tT" in Path(f"/proc/{process.pid}/status").read_text())
    held = bpf_objects_held_by(process.pid)
    assert {"prog", "map"} <= {kind for kind, _ in held} and held <= bpf_objects_in_the_kernel()
    process.stop(signal.SIGKILL, status=-signal.SIGKILL)
    wait_until(lambda: not held & bpf_objects_in_the_kernel())
