"""usecheck against planted faults, and without privileges."""
import os
import shlex
import signal
import threading
from pathlib import Path

import pytest

from harness import cleanup, defer, fails, json_lines, need, run, start, wait_until, workload_path
from harness.disks import slow_disk
from harness.machine import set_sysctl
from harness.network import connected_hosts, deafen, hear_again
from harness.states import limited_cgroup, play

AS_NOBODY = ("--reuid=65534", "--regid=65534", "--clear-groups")


def resources(result):
    return {f"{line['resource']} {line['name']}".strip(): line
            for line in json_lines(result.stdout)}


def check(*args, seconds=1, **options):
    return resources(run("usecheck", "-j", *args, seconds, **options))


def follow(resource, seconds=0.5):
    """Runs the suggested command, for less time and as JSON."""
    assert resource["flags"], resource
    tool, *words = shlex.split(resource["next"])
    words[words.index("5")] = seconds
    return json_lines(run(tool, "-j", *words).stdout)


def most_in(lines, state):
    return max(lines, key=lambda line: line["states_ns"][state])["pid"]


def top_pid(resource, measure):
    return resource["top"][measure][0]["pid"]


def kernel_figure(file, name):
    words = Path("/proc", file).read_text().split()
    return int(words[words.index(name) + 1])


@pytest.mark.guest_only
def test_an_idle_guest_has_no_flag():
    # A busy host can hold the guest's CPUs back, which is real queueing, so it gets a few tries.
    for _ in range(5):
        found = check()
        if not (flagged := [line for line in found.values() if line["flags"]]):
            break
    assert {"cpu", "memory", "net lo", "tcp", "kernel"} <= set(found) and flagged == []


@pytest.mark.smoke
def test_cpu_saturation_leads_to_the_process():
    culprit = play(*["spin"] * 16, cpu=0)
    cpu = check(seconds=0.5)["cpu"]
    assert "threads_waiting" in cpu["flags"] and cpu["saturation"]["p99_wait_seconds"] > 0
    assert most_in(follow(cpu), "runnable") == culprit.pid


@pytest.mark.guest_only
def test_memory_pressure_leads_to_the_process():
    disk = slow_disk()
    # A read-ahead is then larger than the reserve that kswapd keeps, so the reader must reclaim.
    disk.configure("read_ahead_kb", 8192)
    set_sysctl("vm/min_free_kbytes", 4096)
    # Both start first, since an emulated guest that is short of memory takes long to load them.
    usecheck, tstates = start("usecheck", "-j", "5m"), start("tstates", "-j", "5m", 1)
    before = kernel_figure("vmstat", "pgscan_direct")
    culprit = play(f"thrash={disk.path}")
    with cleanup.scope():
        defer(culprit.signal, signal.SIGSTOP)
        # Huge pages take most of the memory away at once, where filling it would take long.
        spare_kb = max(kernel_figure("meminfo", "MemFree:") - (32 << 10), 0)
        set_sysctl("vm/nr_hugepages", spare_kb // kernel_figure("meminfo", "Hugepagesize:"))
        wait_until(lambda: kernel_figure("vmstat", "pgscan_direct") > before)
    memory = resources(usecheck.stop())["memory"]
    assert "reclaim_stalls" in memory["flags"] and memory["next"] == "tstates 5 1"
    assert culprit.pid in [user["pid"] for user in memory["top"]["resident_bytes"]]
    assert most_in(json_lines(tstates.stop().stdout), "paging") == culprit.pid


@pytest.mark.guest_only
def test_a_cgroups_memory_limit_leads_to_the_process():
    cgroup = limited_cgroup("memory", "4M")
    culprit = play(f"fault={slow_disk().path}", cgroup=cgroup)
    # Only pages that it has lost before count as a stall.
    wait_until(lambda: "workingset_refault_file 0\n" not in (cgroup / "memory.stat").read_text())
    found = check("--cgroup", cgroup)
    assert "reclaim_stalls" in found[f"cgroup_memory {cgroup}"]["flags"]
    assert found[f"cgroup_memory {cgroup}"]["utilization"]["limit_bytes"] == 4 << 20
    assert [user["pid"] for user in found[f"cgroup_memory {cgroup}"]["top"]["resident_bytes"]] == \
        [culprit.pid]
    assert found[f"cgroup_io {cgroup}"]["flags"] == []
    lines = follow(found[f"cgroup_memory {cgroup}"])
    assert most_in(lines, "paging") == culprit.pid and lines[0]["states_ns"]["paging"] > 0


@pytest.mark.guest_only
def test_a_slow_disk_leads_to_its_latency():
    culprit = play(*[f"read={slow_disk().path}"] * 6)
    disk = check()["disk nullb0"]
    # The disk has room for two, so the rest wait for a request.
    assert disk["flags"] == ["queued"] and 1 < disk["saturation"]["queued"] < 6
    assert disk["saturation"]["p99_latency_seconds"] >= 0.009
    assert top_pid(disk, "io_on_any_disk_bytes_per_second") == culprit.pid
    histogram, = follow(disk)
    assert histogram.get("disk") == "nullb0" and histogram["p50_ns"] >= 9e6, histogram


@pytest.mark.guest_only
def test_a_slow_disk_with_one_reader_has_no_queue():
    play(f"read={slow_disk().path}")
    disk = check()["disk nullb0"]
    assert disk["saturation"]["mean_latency_seconds"] >= 0.009 and disk["flags"] == []


@pytest.mark.guest_only
def test_packet_loss_leads_to_the_connection():
    near, far = connected_hosts()
    listener = far.socket()
    listener.bind((far.ipv4, 4000))
    listener.listen()
    sender = near.socket()
    sender.connect((far.ipv4, 4000))
    receiver = listener.accept()[0]
    defer(receiver.close)
    stop = threading.Event()

    def lose_every_first_attempt():
        while not stop.is_set():
            resent = near.counter("TcpRetransSegs")
            deafen(receiver)
            sender.send(b"x")
            wait_until(lambda: near.counter("TcpRetransSegs") > resent)
            hear_again(receiver)
            receiver.recv(1)

    thread = threading.Thread(target=lose_every_first_attempt)
    thread.start()
    defer(thread.join)
    defer(stop.set)
    tcp = check()["tcp"]
    assert tcp["flags"] == ["retransmits_in_any_netns"]
    assert top_pid(tcp, "retransmits") == os.getpid()
    assert {(flow["pid"], flow["rport"]) for flow in follow(tcp, 1.5)} == {(os.getpid(), 4000)}


@pytest.mark.slow
def test_without_privileges_the_proc_part_remains():
    play(*["spin"] * (os.cpu_count() + 2))
    result = run("usecheck", "-j", 0.5, prefix=(need("setpriv"), *AS_NOBODY))
    cpu = resources(result)["cpu"]
    assert result.stderr == "" and "threads_waiting" in cpu["flags"]
    assert cpu["saturation"]["p99_wait_seconds"] is None
    assert cpu["unknown"]["p99_wait_seconds"] == "needs root"


@pytest.mark.slow
def test_probes_that_cannot_load_leave_the_proc_part():
    result = run("usecheck", 0.1, prefix=(workload_path("deny_call"), "bpf"))
    assert "seccomp" in result.stderr and "p99 wait unknown (tracing failed)" in result.stdout


@pytest.mark.slow
def test_a_signal_ends_it_with_the_report():
    assert "cpu" in resources(start("usecheck", "-j", "5m").stop())


@pytest.mark.slow
def test_a_second_run_replaces_the_gauges(tmp_path):
    for _ in range(2):
        run("usecheck", "-o", tmp_path / "use.prom", 0.1)
    text = (tmp_path / "use.prom").read_text()
    cpus = sum(line[3].isdigit() for line in Path("/proc/stat").read_text().splitlines()
               if line.startswith("cpu"))
    assert f"\ntracewell_usecheck_cpu_cpus {cpus}\n" in text
    assert '\ntracewell_usecheck_net_flagged{name="lo"} ' in text
    assert "\ntracewell_usecheck_cpu_errors " not in text


@pytest.mark.slow
def test_a_missing_cgroup_is_an_error():
    assert "No such file" in fails("usecheck", "--cgroup", "/no/such/cgroup")
