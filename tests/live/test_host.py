"""Privileges, lockdown, kernels without BTF, and what a killed tool leaves behind."""
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import (TRACERS, defer, fails, json_lines, need, parse_folded, run, sh, start,
                     wait_until, weight, workload, workload_path)

# What a tool cannot start without.
ARGUMENTS = {
    **dict.fromkeys(["funccount", "probesnoop", "stackcount"], ["t:sched:sched_process_fork"]),
    "funclatency": ["t:irq:softirq_entry", "--until", "t:irq:softirq_exit"],
}
each_tracer = pytest.mark.parametrize("tool", TRACERS)


def as_nobody(*capabilities):
    granted = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    return (need("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups",
            f"--inh-caps={granted}", f"--ambient-caps={granted}")


def with_bpf_and_perfmon():
    return ("prlimit", "--memlock=-1") * has_memlock_accounting() + as_nobody("bpf", "perfmon")


def with_mocked(folder, setup=":"):
    """A prefix under which a folder of /sys is an empty tmpfs, until `setup` fills it."""
    return (need("unshare"), "-m", "sh", "-ec",
            f'mount -t tmpfs mock {folder}; {setup}; exec "$@"', "sh")


def with_lockdown(mode):
    modes = "none integrity confidentiality".replace(mode, f"[{mode}]")
    return with_mocked("/sys/kernel/security", f"echo '{modes}' >/sys/kernel/security/lockdown")


def without_kernel_btf():
    return with_mocked("/sys/kernel/btf")


@pytest.fixture
def btf_file(tmp_path):
    return Path(shutil.copyfile("/sys/kernel/btf/vmlinux", tmp_path / "vmlinux.btf"))


@pytest.fixture
def server():
    process = workload("demo", prefix=as_nobody())
    assert process.readline() == "ready"
    return process


def count_waits(server, *args, **options):
    result = run("runqlat", "-j", "-p", server.pid, *args, 0.5, 1, **options)
    return json_lines(result.stdout)[0]["count"]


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
def test_bpf_and_perfmon_are_enough(server):
    assert count_waits(server, prefix=with_bpf_and_perfmon()) > 0
    result = run("offcputime", "-fU", "-p", server.pid, 0.5, prefix=with_bpf_and_perfmon())
    assert weight(parse_folded(result.stdout), "main", "serve", "update_database") > 0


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
    assert "seccomp" in fails("runqlat", prefix=(workload_path("deny_bpf"), "all"))


def has_memlock_accounting():
    return [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] < [5, 11]


@pytest.mark.smoke
def test_a_low_memlock_limit_is_harmless_or_named():
    prefix = ("prlimit", "--memlock=65536", *as_nobody("bpf", "perfmon"))
    if has_memlock_accounting():
        assert "memlock limit of 64 KiB" in fails("runqlat", 0.01, 1, prefix=prefix)
    else:
        assert run("runqlat", 0.01, 1, prefix=prefix).stderr == ""


@pytest.mark.slow
def test_lockdown_is_named_when_the_load_fails():
    prefix = (*with_lockdown("confidentiality"), workload_path("deny_bpf"), "load")
    assert "kernel lockdown forbids" in fails("runqlat", prefix=prefix)


@pytest.mark.slow
def test_integrity_lockdown_is_not_refused(server):
    assert count_waits(server, prefix=with_lockdown("integrity")) > 0


@pytest.mark.slow
def test_a_kernel_without_btf_is_named():
    assert "--btf FILE" in fails("runqlat", prefix=without_kernel_btf())


@pytest.mark.slow
def test_a_btf_file_serves_runqlat(btf_file):
    # The command prints how often the kernel has given it a CPU.
    script = "for i in 1 2 3 4 5 6 7 8; do sleep 0.01; done; cut -d' ' -f3 /proc/$$/schedstat"
    result = run("runqlat", "--btf", btf_file, "-jP", "--", "sh", "-c", script,
                 prefix=without_kernel_btf())
    waits = sum(line["count"] for line in json_lines(result.stdout) if line.get("comm") == "sh")
    assert waits >= 8 and waits >= int(result.stderr) // 2


@pytest.mark.slow
def test_a_btf_file_serves_biolatency(btf_file, tmp_path):
    (tmp_path / "disk").write_bytes(bytes(1 << 20))
    disk = sh(need("losetup"), "--find", "--show", tmp_path / "disk").stdout.strip()
    defer(sh, need("losetup"), "--detach", disk)
    result = run("biolatency", "--btf", btf_file, "-j", "-d", Path(disk).name, "--", "dd",
                 f"if={disk}", "of=/dev/null", "bs=4k", "count=100", "iflag=direct",
                 prefix=without_kernel_btf())
    assert json_lines(result.stdout)[0]["count"] == 100


@pytest.mark.slow
def test_a_btf_file_serves_profile(btf_file):
    result = run("profile", "--btf", btf_file, "-fF", 499, "--", "dd", "if=/dev/urandom",
                 "of=/dev/null", "bs=1M", "count=30", prefix=without_kernel_btf())
    assert weight(parse_folded(result.stdout), "__libc_start_main") > 0


@pytest.mark.slow
def test_a_tool_that_a_btf_file_cannot_serve_says_so(btf_file):
    message = fails("tcpretrans", "--btf", btf_file, prefix=without_kernel_btf())
    assert "needs a kernel with CONFIG_DEBUG_INFO_BTF" in message


@pytest.mark.slow
def test_another_kernels_btf_file_is_refused(btf_file):
    # With the two names swapped, the file puts task_struct's `comm` where `cred` is.
    swap = {b"\0comm\0": b"\0cred\0", b"\0cred\0": b"\0comm\0"}
    btf_file.write_bytes(re.sub(rb"\0(comm|cred)\0", lambda m: swap[m[0]], btf_file.read_bytes()))
    assert "another kernel" in fails("runqlat", "--btf", btf_file, prefix=without_kernel_btf())


@pytest.mark.slow
def test_a_file_that_is_not_btf_is_refused():
    assert "no kernel's BTF" in fails("runqlat", "--btf", __file__)
    assert "No such file" in fails("runqlat", "--btf", "/nonexistent")


def bpf_objects_held_by(pid):
    held = "".join(path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir())
    return set(re.findall(r"^(prog|map|link)_id:\s*(\d+)", held, re.M))


def bpf_objects_in_the_kernel():
    return {tuple(line.split()) for line in sh(workload_path("list_bpf")).stdout.splitlines()}


@pytest.mark.slow
@each_tracer
def test_nothing_remains_after_sigkill(tool, server):
    target = ("-p", server.pid) * ("--pid" in run(tool, "--help").stdout)
    process = start(tool, *target, *ARGUMENTS.get(tool, ()))
    process.signal(signal.SIGSTOP)
    wait_until(lambda: "State:\tT" in Path(f"/proc/{process.pid}/status").read_text())
    held = bpf_objects_held_by(process.pid)
    assert {"prog", "map"} <= {kind for kind, _ in held} and held <= bpf_objects_in_the_kernel()
    process.stop(signal.SIGKILL, status=-signal.SIGKILL)
    wait_until(lambda: not held & bpf_objects_in_the_kernel())
