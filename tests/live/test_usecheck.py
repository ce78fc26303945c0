"""usecheck against planted faults, and without privileges."""
import ctypes
import fcntl
import os
import re
import shlex
import signal
import socket
import struct
import tempfile
import threading
from datetime import datetime
from pathlib import Path

import pytest

from harness import (ROOT, Cgroup, cleanup, defer, fails, json_lines, need, run, sh,
                     spawn, start, wait_until, workload, workload_path)
from harness.disks import loop_disk, multipath_disk, scsi_disk, slow_disk
from harness.machine import set_sysctl
from harness.network import connected_hosts, deafen, hear_again
from harness.scope import untraced_on_host
from harness.states import (Clocks, cgroup_with_cpu_quota, limited_cgroup,
                            needs_lingering_sleepers, play)

BLKDISCARD, SG_IO, SG_DXFER_FROM_DEV = 0x1277, 0x2285, -3
AS_NOBODY = ("--reuid=65534", "--regid=65534", "--clear-groups")


def resources(result):
    return {f"{line['resource']} {line['name']}".strip(): line
            for line in json_lines(result.stdout)}


def check(*args, seconds=1):
    return resources(run("usecheck", "-j", *args, seconds, prefix=untraced_on_host()))


def during(action, *args, prefix=()):
    """The report for a window that holds the action, and the window's length in seconds."""
    tool = start("usecheck", "-j", *args, "5m", prefix=(*prefix, *untraced_on_host()))
    action()
    result = tool.stop()
    window = json_lines(result.stdout)[0]
    ends = [datetime.fromisoformat(window[key]) for key in ("start", "end")]
    return resources(result), (ends[1] - ends[0]).total_seconds()


def child_of(parent):
    """A cgroup with no limit of its own."""
    path = Path(tempfile.mkdtemp(dir=parent))
    defer(path.rmdir)
    defer(wait_until, lambda: not (path / "cgroup.procs").read_text())
    return path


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
    """Its clock runs on while a busy host holds it back, so its few wakeups can truly wait."""
    found = check()
    assert {"cpu", "memory", "net lo", "tcp", "kernel"} <= set(found)
    cpu = found.pop("cpu")
    assert [line for line in found.values() if line["flags"]] == []
    # The kernel's own account of those waits is under 2% when nothing holds the guest back.
    was_held_back = cpu["saturation"]["stalled_ratio"] >= 0.1
    assert cpu["flags"] == [] or (was_held_back and cpu["flags"] == ["threads_waiting"]), cpu


@pytest.mark.guest_only
def test_cpu_saturation_leads_to_the_process():
    culprit = play(*["spin"] * 16, cpu=0)
    cpu = check(seconds=0.5)["cpu"]
    assert "threads_waiting" in cpu["flags"] and cpu["saturation"]["p99_wait_seconds"] > 0
    assert most_in(follow(cpu), "runnable") == culprit.pid


@pytest.mark.guest_only
@pytest.mark.smoke
def test_waits_that_outlast_the_window_count_for_its_length():
    cgroup = cgroup_with_cpu_quota("max")
    play(*["spin"] * 16, cpu=0, cgroup=cgroup)
    (cgroup / "cpu.max").write_text("1000 1000000")
    tool = start("usecheck", "-j", 0.5)
    # It cannot exit until they have run, since the kernel frees no probe that they might be in.
    defer((cgroup / "cpu.max").write_text, "max")
    cpu, = json_lines(tool.readline() + "\n")
    assert 15.5 <= cpu["saturation"]["threads_waiting"] <= 18


@pytest.mark.guest_only
@pytest.mark.smoke
def test_a_sleeper_that_is_moved_is_not_waiting():
    needs_lingering_sleepers()
    load, said = workload("misbooked", "moved"), []
    assert load.readline() == "ready"
    found, seconds = during(lambda: (load.send(), said.extend(load.readline().split())))
    clocks = Clocks(*map(int, said))
    waited_ns = found["cpu"]["saturation"]["threads_waiting"] * seconds * 1e9
    # The figure is the whole guest's, so other threads' waits get half of the sleep as room.
    assert 0 < waited_ns <= clocks.life_ns - clocks.cpu_ns - 0.5 * clocks.slept_ns


@pytest.mark.guest_only
def test_memory_pressure_leads_to_the_process():
    disk = slow_disk()
    # A read-ahead is then larger than the reserve that kswapd keeps, so the reader must reclaim.
    disk.configure("read_ahead_kb", 8192)
    set_sysctl("vm/min_free_kbytes", 4096)
    # Both start first, since an emulated guest that is short of memory takes long to load them.
    usecheck, tstates = start("usecheck", "-j", "5m"), start("tstates", "-j", "5m", 1)
    before = kernel_figure("vmstat", "pgscan_direct")
    # Reclaim takes back the pages that it reads, so only the hoard is sure to stay resident.
    # It is 64 MB, of which the kernel may not yet have counted the last pages.
    culprit = play("hoard", f"thrash={disk.path}")
    wait_until(lambda: kernel_figure(f"{culprit.pid}/status", "RssAnon:") >= 60 << 10)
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


def test_a_quota_above_the_cgroup_binds_it():
    """In cgroup v1 on a host, and v2 in a guest."""
    outer = cgroup_with_cpu_quota(10000)
    leaf = child_of(child_of(outer))
    culprit = play("spin", cgroup=leaf)
    cpu = check("-c", leaf, seconds=0.5)[f"cgroup_cpu {leaf}"]
    assert (cpu["utilization"]["limit"], cpu["limit_of"]) == (0.1, str(outer))
    assert "throttled_periods" in cpu["flags"] and cpu["saturation"]["throttled_seconds"] > 0
    assert top_pid(cpu, "cpu_ratio") == culprit.pid
    assert [line["pid"] for line in follow(cpu, 0.2) if line["states_ns"]["throttled"]] == \
        [culprit.pid]


@pytest.mark.host_only
def test_a_v1_quota_is_found_from_the_v2_name():
    quota, named = cgroup_with_cpu_quota(10000), Cgroup()
    named.add(play("spin", cgroup=child_of(quota)).pid)
    cpu = check("-c", named.path, seconds=0.5)[f"cgroup_cpu {named.path}"]
    assert cpu["limit_of"] == str(quota) and "throttled_periods" in cpu["flags"]


@pytest.mark.host_only
def test_a_v1_task_limit_above_the_cgroup_binds_it():
    if not os.access("/sys/fs/cgroup/pids/tasks", os.W_OK):
        pytest.skip("the cgroup v1 pids controller is not mounted")
    outer = child_of("/sys/fs/cgroup/pids")
    leaf = child_of(outer)
    (outer / "pids.max").write_text("1")
    (leaf / "pids.max").write_text("5")
    shell = spawn("sh", preexec_fn=lambda: (leaf / "cgroup.procs").write_text("0"))
    found, _ = during(lambda: (shell.send("/bin/true"), wait_until(shell.errors)), "-c", leaf)
    pids = found[f"cgroup_pids {leaf}"]
    assert (pids["utilization"]["limit"], pids["limit_of"]) == (1, str(outer))
    assert (pids["errors"]["refused_forks"], pids["flags"]) == (1, ["refused_forks"])


@pytest.mark.guest_only
@pytest.mark.slow
def test_the_memory_and_task_limits_with_least_room_bind():
    outer = limited_cgroup("memory", "64M")
    (outer.parent / "cgroup.subtree_control").write_text("+pids")
    (outer / "cgroup.subtree_control").write_text("+memory +pids")
    (outer / "pids.max").write_text("3")
    leaf, sibling = child_of(outer), child_of(outer)
    (leaf / "memory.max").write_text("1G")
    (leaf / "pids.max").write_text("2")
    play("spin", cgroup=sibling)  # two tasks, so the leaf has room for one
    shell = spawn("sh", preexec_fn=lambda: (leaf / "cgroup.procs").write_text("0"))
    found, _ = during(lambda: (shell.send("/bin/true"), wait_until(shell.errors)), "-c", leaf)
    memory, pids = found[f"cgroup_memory {leaf}"], found[f"cgroup_pids {leaf}"]
    assert (memory["utilization"]["limit_bytes"], memory["limit_of"]) == (64 << 20, str(outer))
    assert (pids["utilization"]["limit"], pids["limit_of"]) == (3, str(outer))
    assert pids["errors"]["refused_forks"] == 1


@pytest.mark.guest_only
def test_a_disks_row_counts_the_discards_that_its_percentile_has():
    disk = loop_disk(folder="/dev/shm")  # not every /tmp can punch holes

    def read_and_discard():
        sh(workload_path("direct_io"), "read", disk.path, 10)
        with open(disk.path, "r+b", buffering=0) as device:
            for _ in range(40):
                fcntl.ioctl(device, BLKDISCARD, struct.pack("QQ", 0, 4096))

    found, seconds = during(read_and_discard)
    row = found[f"disk {disk.name}"]
    untimed = found["io"]["saturation"].get("untimed_requests", 0)
    assert 50 - untimed <= round(row["utilization"]["requests_per_second"] * seconds) <= 50
    assert 0 < row["saturation"]["mean_latency_seconds"] < \
        row["saturation"]["p99_latency_seconds"] * 1.04


@pytest.mark.guest_only
def test_a_disk_without_statistics_is_not_idle():
    disk = loop_disk()
    sh(workload_path("direct_io"), "read", disk.path, 2000, 128)
    disk.configure("iostats", 0)
    found, seconds = during(lambda: sh(workload_path("direct_io"), "read", disk.path, 100))
    row = found[f"disk {disk.name}"]
    assert row["unknown"]["busy_ratio"] == "queue/iostats is off"
    assert row["utilization"]["requests_per_second"] > 0
    assert 0 < row["saturation"]["mean_latency_seconds"] < seconds / 100


@pytest.mark.guest_only
def test_a_failed_read_is_a_disk_error_and_a_refused_query_is_not():
    disk = scsi_disk()

    def ask_for_an_absent_page():
        command, reply = ctypes.create_string_buffer(bytes([0x12, 1, 0xee, 0, 8, 0])), bytes(8)
        header = bytearray(struct.pack(
            "iiBBHIPPPI", ord("S"), SG_DXFER_FROM_DEV, 6, 0, 0, len(reply),
            ctypes.addressof(buffer := ctypes.create_string_buffer(reply)),
            ctypes.addressof(command), 0, 5000).ljust(88, b"\0"))
        with open(disk.path, "rb", buffering=0) as device:
            fcntl.ioctl(device, SG_IO, header)
        del buffer

    def read_a_bad_sector():
        sh("dd", f"if={disk.path}", "iflag=direct", f"skip={0x1234}", "count=1", status=1)

    odd_replies = disk.sysfs / "device/ioerr_cnt"
    before = odd_replies.read_text()
    assert during(ask_for_an_absent_page)[0][f"disk {disk.name}"]["errors"] == {"errors": 0}
    assert odd_replies.read_text() != before
    assert during(read_a_bad_sector)[0][f"disk {disk.name}"]["errors"] == {"errors": 1}


@pytest.mark.guest_only
@pytest.mark.slow
def test_a_multipath_disk_has_the_latency_of_its_paths():
    disk, _ = multipath_disk()
    found, seconds = during(lambda: sh(workload_path("direct_io"), "read", disk.path, 100))
    row = found[f"disk {disk.name}"]
    assert row["utilization"]["requests_per_second"] * seconds == pytest.approx(100, rel=0.01)
    assert 0 < row["saturation"]["p99_latency_seconds"] < seconds


@pytest.mark.guest_only
def test_a_frame_that_nothing_wants_is_no_fault_and_one_without_room_is():
    near, far = connected_hosts()
    with far.entered():
        sender = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    defer(sender.close)
    sender.bind(("wire", 0))
    lldp = bytes.fromhex("0180c200000e 020000000001 88cc").ljust(60, b"\0")
    inside = need("nsenter"), f"--net={near.path}"
    wire = during(lambda: sender.send(lldp), prefix=inside)[0]["net wire"]
    assert (wire["saturation"]["drops"], wire["flags"]) == (1, [])
    if wire["unknown"].get("drops_of_unwanted_frames"):
        pytest.skip("this kernel gives no reasons for drops")

    def send_too_long_a_frame():
        sender.send(lldp)
        with pytest.raises(OSError):
            sender.send(lldp.ljust(1500, b"\0"))

    near.sh("ip", "link", "set", "wire", "mtu", 1280)
    wire = during(send_too_long_a_frame, prefix=inside)[0]["net wire"]
    assert (wire["saturation"]["drops"], wire["flags"]) == (2, ["drops"])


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
@pytest.mark.parametrize("options", [(), ("--per-service",)])
def test_probes_that_cannot_load_leave_the_proc_part(options):
    result = run("usecheck", *options, 0.1, prefix=(workload_path("deny_call"), "bpf"))
    assert "seccomp" in result.stderr and "p99 wait unknown (tracing failed)" in result.stdout


@pytest.mark.slow
def test_a_signal_ends_it_with_the_report():
    assert "cpu" in resources(start("usecheck", "-j", "5m", prefix=untraced_on_host()).stop())


@pytest.mark.slow
def test_a_second_run_replaces_the_gauges(tmp_path):
    for _ in range(2):
        run("usecheck", "-o", tmp_path / "use.prom", 0.1, prefix=untraced_on_host())
    text = (tmp_path / "use.prom").read_text()
    cpus = sum(line[3].isdigit() for line in Path("/proc/stat").read_text().splitlines()
               if line.startswith("cpu"))
    assert f"\ntracewell_usecheck_cpu_cpus {cpus}\n" in text
    assert '\ntracewell_usecheck_net_flagged{name="lo"} ' in text
    assert "\ntracewell_usecheck_cpu_errors " not in text


@pytest.mark.slow
@pytest.mark.host_only
def test_promtool_accepts_every_gauge_and_the_releases_file_still_opens(tmp_path):
    file, cgroup = tmp_path / "use.prom", cgroup_with_cpu_quota(10000)
    stored = (ROOT / "tests/samples/runs-1/usecheck.prom").read_text()
    file.write_text(stored)
    run("usecheck", "-o", file, 0.1, prefix=untraced_on_host())
    assert "\ntracewell_usecheck_kernel_logged_recently " in file.read_text()
    # With a series for each, since promtool passes over a metric that has none.
    text = run("usecheck", "--format=prometheus", "-c", cgroup, 0.1,
               prefix=untraced_on_host()).stdout
    declared = re.findall(r"^(# HELP (\S+) .*\n# TYPE .*\n)", text, re.MULTILINE)
    assert len(declared) > 70
    for metrics in text, "".join(f"{header}{name} 0\n" for header, name in declared):
        sh(need("promtool"), "check", "metrics", input=metrics)


@pytest.mark.slow
def test_a_missing_cgroup_is_an_error():
    assert "No such file" in fails("usecheck", "--cgroup", "/no/such/cgroup")
