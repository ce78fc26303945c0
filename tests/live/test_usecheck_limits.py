"""usecheck's services, and its limits on disks and memory: cgroup v1 on a host, v2 in a guest."""
import os
import shlex
import sys
import tempfile
import time
import uuid
from datetime import datetime
from pathlib import Path

import pytest

from harness import (BUILD, Cgroup, defer, fails, json_lines, need, run, sh, spawn, start,
                     wait_until, workload)
from harness.disks import loop_disk, slow_disk
from harness.hosts import MadeUpHost, cgroup_mounts, new_id, remove_cgroups
from harness.machine import IN_GUEST
from harness.metrics import read_metrics
from harness.scope import untraced_on_host
from harness.states import cgroup_with_cpu_quota, play

MIB = 1 << 20


def child_of(parent):
    path = Path(tempfile.mkdtemp(prefix="tracewell-", dir=parent))
    defer(path.rmdir)
    defer(wait_until, lambda: not (path / "cgroup.procs").read_text())
    return path


def two_levels(in_v1, in_v2):
    """A cgroup and its child, with the controller on in both."""
    if IN_GUEST:
        outer = Cgroup().path
        for path in outer.parent, outer:
            (path / "cgroup.subtree_control").write_text(f"+{in_v2}")
    else:
        lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
        own = [f"/sys/fs/cgroup/{in_v1}{path}" for _, names, path in lines if names == in_v1]
        if not own or not os.access(own[0], os.W_OK):
            pytest.skip("only a guest may turn a cgroup v2 controller on")
        outer = child_of(own[0])
    return outer, child_of(outer)


def entering(cgroup):
    return {"preexec_fn": lambda: (cgroup / "cgroup.procs").write_text("0")}


def during(condition, *args):
    """The lines for a window that lasts until the condition holds."""
    tool = start("usecheck", "-j", *args, "5m", prefix=untraced_on_host())
    condition()
    return json_lines(tool.stop().stdout)


def only(lines, resource, **keys):
    line, = [line for line in lines
             if line["resource"] == resource and keys.items() <= line.items()]
    return line


def seconds_of(line):
    return (datetime.fromisoformat(line["end"]) -
            datetime.fromisoformat(line["start"])).total_seconds()


def limit_writes(cgroup, disk, **limits):
    device = (disk.sysfs / "dev").read_text().strip()
    for kind, value in limits.items():
        if IN_GUEST:
            (cgroup / "io.max").write_text(f"{device} w{kind}={value}")
        else:
            (cgroup / f"blkio.throttle.write_{kind}_device").write_text(f"{device} {value}")


def write_directly(disk, cgroup):
    """With several requests waiting, the limit stays busy even if the writers run late."""
    writers = [spawn("dd", "if=/dev/zero", f"of={disk.path}", "bs=4k", "oflag=direct",
                     **entering(cgroup)) for _ in range(4)]
    wait_until(lambda: disk.stat().writes > 8)
    return {writer.pid for writer in writers}


def more_writes(disk, count):
    def wait():
        wanted = disk.stat().writes + count
        wait_until(lambda: disk.stat().writes >= wanted)
    return wait


def test_a_limit_on_writes_is_named_and_a_loose_one_is_not_flagged(tmp_path):
    disk, spare = loop_disk(), loop_disk()
    outer, leaf = two_levels("blkio", "io")
    owner = outer if IN_GUEST else leaf  # v1 passes no limit down
    limit_writes(owner, disk, iops=40, bps=100 * MIB)
    limit_writes(leaf, spare, bps=MIB)
    writers = write_directly(disk, leaf)
    tool = start("usecheck", "-c", leaf, "-o", "-", "-o", tmp_path / "use.prom",
                 "-o", tmp_path / "use.jsonl", "5m", prefix=untraced_on_host())
    more_writes(disk, 60)()
    text = tool.stop().stdout
    lines = json_lines((tmp_path / "use.jsonl").read_text())
    row = only(lines, "cgroup_disk", disk=disk.name)
    use = row["utilization"]
    assert (row["limit_of"], row["flags"]) == (str(owner), ["at_limit_ratio"])
    assert (use["write_limit_per_second"], use["write_limit_bytes_per_second"]) == (40, 100 * MIB)
    assert 55 <= use["writes_per_second"] * seconds_of(row) <= 40 * seconds_of(row) + 15
    assert use["written_bytes_per_second"] == pytest.approx(use["writes_per_second"] * 4096,
                                                            rel=0.1)
    assert {user["pid"] for user in row["top"]["io_on_any_disk_bytes_per_second"]} < writers
    assert only(lines, "cgroup_disk", disk=spare.name)["saturation"] == {"at_limit_ratio": 0}
    assert f". The write limit of 40/s is that of {owner}. Next: tstates --cgroup {leaf} 5 1\n" \
        in text
    assert read_metrics(tmp_path / "use.prom")[
        f'tracewell_usecheck_cgroup_disk_flagged{{name="{leaf}",disk="{disk.name}",'
        f'limit_of="{owner}"}}'] == 1


@pytest.mark.host_only
def test_a_v1_limit_holds_only_its_own_cgroup():
    disk = loop_disk()
    outer, leaf = two_levels("blkio", "io")
    limit_writes(outer, disk, iops=1)
    limit_writes(leaf, disk, bps=40 * 4096)
    write_directly(disk, leaf)
    lines = during(more_writes(disk, 30), "-c", leaf)
    above = only(lines, "cgroup_disk", limit_of=str(outer))
    assert above["flags"] == [] and "does not apply" in above["remark"]
    assert only(lines, "cgroup_io")["utilization"] == {"disk_limits": 1}
    below = only(during(more_writes(disk, 30), "-c", outer), "cgroup_disk", limit_of=str(leaf))
    assert below["remark"] == f"The write limit of 160 KiB/s is that of {leaf}"


def grow(kind, rate):
    """Returns the workload, and its cgroup, whose parent has a limit."""
    outer, leaf = two_levels("memory", "memory")
    (outer / ("memory.max" if IN_GUEST else "memory.limit_in_bytes")).write_text("1G")
    grower = workload("grower", kind, rate, **entering(leaf))
    assert grower.readline() == "ready"
    return grower, leaf


def memory_of(leaf):
    """The window's length is the subject here: growth is steady only through several looks."""
    return only(during(lambda: time.sleep(2.5), "-c", leaf), "cgroup_memory")


def test_steady_growth_toward_a_limit_above_is_flagged():
    grower, leaf = grow("heap", 5 * MIB)
    row = memory_of(leaf)
    use = row["utilization"]
    assert (row["flags"], row["limit_of"]) == (["growth_bytes_per_second"], str(leaf.parent))
    assert use["growth_bytes_per_second"] == pytest.approx(5 * MIB, rel=0.4)
    assert use["full_in_seconds"] == pytest.approx(
        (1024 * MIB - use["unreclaimable_bytes"]) / use["growth_bytes_per_second"])
    assert row["top"]["resident_growth_bytes_per_second"][0]["pid"] == grower.pid
    tool, *words, _ = shlex.split(row["next"])
    faults = start(tool, "-f", "-c", 1, *words)
    resident = Path(f"/proc/{grower.pid}/statm")
    wanted = int(resident.read_text().split()[1]) + 300
    wait_until(lambda: int(resident.read_text().split()[1]) > wanted)
    assert faults.stop().stdout.startswith("grower;")


def test_page_cache_is_not_growth():
    if IN_GUEST:  # its files are in memory
        path = slow_disk().path
    else:
        defer((path := Path(tempfile.mkstemp(dir=BUILD)[1])).unlink)
        if sh("stat", "-fc", "%T", path).stdout == "tmpfs\n":
            pytest.skip("the build is in memory")
    row = memory_of(grow(f"cache={path}", 5 * MIB)[1])
    use = row["utilization"]
    assert use["current_bytes"] > 8 * MIB > use["unreclaimable_bytes"]
    assert row["flags"] == [] and use["growth_bytes_per_second"] < MIB / 2


def in_new_cgroup(parent, name):
    path = parent.path / name
    path.mkdir()
    defer(path.rmdir)
    defer(wait_until, lambda: not (path / "cgroup.procs").read_text())
    return path


@pytest.mark.guest_only
def test_small_hogs_of_one_service_rank_above_their_victim():
    parent = Cgroup()
    # In the CPU controller's root, each session gets an equal share, whatever its threads.
    (parent.path.parent / "cgroup.subtree_control").write_text("+cpu")
    batch, web = in_new_cgroup(parent, "batch.service"), in_new_cgroup(parent, "web.service")
    hogs = [play("spin", cpu=0, cgroup=batch) for _ in range(4)]
    victim = play("spin", "spin", cpu=0, cgroup=web)
    cpu = only(json_lines(run("usecheck", "-j", 1).stdout), "cpu")
    first, second = cpu["top"]["cpu_ratio"][:2]
    assert (first["pid"], first["service"]) == (victim.pid, "web.service")
    assert second["pid"] in [hog.pid for hog in hogs]
    assert [user["service"] for user in cpu["top_services"]["cpu_ratio"][:2]] == \
        ["batch.service", "web.service"]
    assert {"batch.service", "web.service"} <= \
        {user["service"] for user in cpu["top_services"]["stalled_ratio"]}


SUPERVISOR = """
import os, sys, time
for _ in sys.stdin:
    if not os.fork():
        for path in sys.argv[1:]:
            with open(path + "/cgroup.procs", "w") as file:
                file.write("0")
        while time.process_time() < 0.3:
            pass
        os._exit(0)
    print(os.wait()[1], flush=True)
"""


@pytest.mark.host_only
@pytest.mark.parametrize("job_trees", [[""], ["name=systemd", "cpuacct"]], ids=["v2", "v1"])
def test_a_service_has_the_cpu_time_of_a_process_that_another_reaped(job_trees):
    """Under v1 the job stays in the supervisor's cgroup of v2, which then says nothing of it."""
    mounts, top = cgroup_mounts(), Cgroup().path
    if not set(job_trees) <= set(mounts):
        pytest.skip("cgroup v1 is not mounted")
    boss, job = top / f"boss-{top.name}.service", f"job-{top.name}.service"
    homes = [mounts[tree] / top.name / job for tree in job_trees]
    for path in boss, *homes:
        path.mkdir(parents=True)
        defer(remove_cgroups, path if path.parent == top else path.parent)
    resident = spawn("cat", **entering(boss))
    for path in homes:
        (path / "cgroup.procs").write_text(str(resident.pid))
    supervisor = spawn(sys.executable, "-c", SUPERVISOR, *homes, **entering(boss))

    def run_job():
        supervisor.send()
        assert supervisor.readline() == "0"

    run_job()
    lines = during(run_job, "--per-service")
    boss_row, job_row = (only(lines, "service", service=name) for name in (boss.name, job))
    assert job_row["utilization"]["cpus_used"] * seconds_of(job_row) == pytest.approx(0.3, rel=0.2)
    if job_trees == [""]:
        assert boss_row["utilization"]["cpus_used"] * seconds_of(boss_row) < 0.05
    else:
        assert boss_row["saturation"]["cpu_stalled_ratio"] is None


@pytest.mark.parametrize("is_root", [pytest.param(True, marks=pytest.mark.guest_only), False])
def test_each_service_has_a_row_with_the_labels(is_root, tmp_path):
    parent = Cgroup()
    name = f"{parent.path.name}.service"
    unit = in_new_cgroup(parent, name)
    load = [play("spin", "spin", cpu=0, cgroup=unit), play("hoard", cgroup=unit)]
    wait_until(lambda: int(Path(f"/proc/{load[1].pid}/statm").read_text().split()[1]) *
               os.sysconf("SC_PAGESIZE") > 64 * MIB)
    prefix = () if is_root else (need("setpriv"), "--reuid=65534", "--regid=65534",
                                 "--clear-groups")
    args = "usecheck", "--per-service", "--label", "env=prod"
    lines = json_lines(run(*args, "-j", 0.5, prefix=prefix).stdout)
    row = only(lines, "service", service=name)
    assert {line["env"] for line in lines} == {"prod"}
    assert 64 * MIB <= row["utilization"]["anonymous_bytes"] < 80 * MIB
    if not is_root:
        assert row["unknown"]["threads_waiting"] == "needs root"
        return
    # One of the two spinners waits at all times, and both do while another has their CPU.
    assert 0.5 <= row["saturation"]["threads_waiting"] <= \
        only(lines, "cpu")["saturation"]["threads_waiting"]
    assert row["next"].startswith("usecheck -c /") and row["next"].endswith(f"/{name} 5")
    run(*args, "-o", tmp_path / "use.prom", 0.1)
    assert f'tracewell_usecheck_service_anonymous_bytes{{service="{name}",env="prod"}}' in \
        read_metrics(tmp_path / "use.prom")


@pytest.mark.host_only
@pytest.mark.parametrize("option", ["--container", "--pod", "--unit"])
def test_a_name_leads_to_its_limit(option, tmp_path):
    host, container, quota = MadeUpHost(tmp_path), new_id(), cgroup_with_cpu_quota(10000)
    name, path = {
        "--container": ("shop/cart/app", f"kubepods/pod{uuid.uuid4()}/{container}"),
        "--pod": ("shop/cart", f"kubepods/pod{uuid.uuid4()}/{container}"),
        "--unit": (host.top.name, f"system.slice/{host.top.name}.service"),
    }[option]
    host.containerd("shop/cart/app", container)
    (host.top / path).mkdir(parents=True)
    (host.top / path / "cgroup.procs").write_text(str(play("spin", cgroup=quota).pid))
    result = run("usecheck", "-j", option, name, 0.5, prefix=(*host.prefix, *untraced_on_host()))
    cpu = only(json_lines(result.stdout), "cgroup_cpu")
    assert (cpu["name"], cpu["limit_of"]) == (name, str(quota))
    assert cpu["next"] == f"tstates {option} {name} 5 1"
    assert "absent" in fails("usecheck", option, "absent", prefix=host.prefix)
