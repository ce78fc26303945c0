"""biolatency against a disk's stat file, known workloads and fio."""
import json
import os
import pty
import re
import time
from pathlib import Path

import pytest

from harness import (Cgroup, defer, json_lines, need, run, scaled, sh, start, workload,
                     workload_path)
from harness.disks import Disk, loop_disk, mapped_disk, multipath_disk, slow_disk
from harness.metrics import read_metrics
from harness.scope import widest_target

slow = pytest.mark.slow


def do_io(*args):
    sh(workload_path("direct_io"), *args)


def counts(tool, key=None):
    """Stops the tool, and returns its total count, or one for each value of a key."""
    result = tool.stop()
    lines = json_lines(result.stdout)
    assert (result.stderr, sum(line["lost"] for line in lines)) == ("", 0)
    if not key:
        return sum(line["count"] for line in lines)
    return {line[key]: line["count"] for line in lines if line["count"]}


@pytest.mark.smoke
def test_reads_land_on_the_right_disk():
    first, second = loop_disk(), loop_disk()
    everyones = start("biolatency", "-j", "-D", *widest_target())
    do_io("read", first.path, 1000, 32)  # all of one sector
    do_io("read", second.path, 7)
    by_disk = {line.get("disk"): line["count"] for line in json_lines(everyones.stop().stdout)}
    assert (by_disk[first.name], by_disk[second.name]) == (1000, 7)


@slow
@pytest.mark.host_only
def test_count_under_fio_equals_the_stat_file():
    disk = loop_disk()
    tool = start("biolatency", "-j", "-d", disk.name, 0.1)
    before = disk.stat()
    sh(need("fio"), "--name=mixed", f"--filename={disk.path}", "--direct=1", "--rw=randrw",
       "--ioengine=libaio", "--iodepth=32", "--numjobs=2", "--thread", "--time_based",
       "--runtime=1")
    done = sum(disk.stat()) - sum(before)
    result = tool.stop()
    lines = json_lines(result.stdout)
    count, lost = (sum(line[key] for line in lines) for key in ("count", "lost"))
    # Some kernels run no program for the odd batch of completions, which the tool must own up to.
    assert count + lost == done > 100 and lost <= 0.01 * done
    warnings = result.stderr.splitlines()  # one for each interval with a loss
    assert sum(int(re.match(r"biolatency: lost (\d+) events", line)[1])
               for line in warnings) == lost


@slow
def test_intervals_add_up_with_a_slow_reader():
    disk = loop_disk()
    tool = start("biolatency", "-j", "-d", disk.path, 0.002, stdout=-1)
    load = workload("direct_io", "read", disk.path, scaled(200000), 64)
    load.send()
    text = b""
    while load.popen.poll() is None:
        text += tool.popen.stdout.read(2048)
        time.sleep(0.02)
    tool.signal(2)
    lines = json_lines((text + tool.popen.stdout.readall()).decode())
    assert len(lines) > 10
    assert sum(line["count"] + line["lost"] for line in lines) == scaled(200000)
    assert all(one["end"] == following["start"] for one, following in zip(lines, lines[1:]))


@pytest.mark.parametrize("mode", ["fsync", pytest.param("dsync", marks=slow)])
def test_flushes_are_listed_apart(mode):
    disk = loop_disk()
    everyones = start("biolatency", "-j", "-F", "-d", disk.name)
    load = workload("direct_io", mode, disk.path, 100)
    owners = start("biolatency", "-j", "-F", "-d", disk.name, "-p", load.pid)
    before = disk.stat()
    load.wait()
    flushes = disk.stat().flushes - before.flushes
    by_flags = counts(everyones, "flags")
    assert {line["flags"]: line["count"] for line in json_lines(owners.wait().stdout)} == by_flags
    assert by_flags.pop("Flush") == flushes >= 100
    assert all(flags.endswith("Sync-Write") for flags in by_flags)
    assert sum(by_flags.values()) == 100


@pytest.mark.parametrize("scheduler", [pytest.param("none", marks=slow), "mq-deadline"])
def test_filters_go_by_who_submitted(scheduler):
    disk, cgroup = loop_disk(), Cgroup()
    disk.configure("scheduler", scheduler)
    inside = workload("direct_io", "read", disk.path, 1000, 16)
    outside = workload("direct_io", "read", disk.path, 700, 16)
    cgroup.add(inside.pid)
    by_cgroup = start("biolatency", "-j", "-d", disk.name, "-c", cgroup.path)
    by_pid = start("biolatency", "-j", "-d", disk.name, "-p", outside.pid)
    inside.send()
    outside.wait()
    inside.wait()
    assert counts(by_cgroup) == 1000
    assert json.loads(by_pid.wait().stdout)["count"] == 700


@slow
def test_a_disk_may_be_named_by_a_link_or_be_a_partition(tmp_path):
    disk = loop_disk()
    for number in 1, 2:
        disk.add_partition(number, number << 20, 1 << 20)
    if not Path(f"{disk.path}p2").exists():
        pytest.skip("/dev gets no nodes for new partitions")
    (tmp_path / "by-id").symlink_to(disk.path)
    whole = start("biolatency", "-j", "-d", tmp_path / "by-id")
    second = start("biolatency", "-j", "-d", f"{disk.name}p2")
    do_io("read", f"{disk.path}p1", 30)
    do_io("read", f"{disk.path}p2", 12)
    assert (counts(whole), counts(second)) == (42, 12)


@pytest.mark.guest_only
def test_median_of_a_slow_disk_agrees_with_fio():
    disk = slow_disk()
    tool = start("biolatency", "-j", "-d", disk.name)
    report = sh(need("fio"), "--name=slow", f"--filename={disk.path}", "--direct=1", "--rw=read",
                "--ioengine=libaio", "--number_ios=100", "--thread", "--output-format=json").stdout
    line = json.loads(tool.stop().stdout)
    fio_ns = json.loads(report)["jobs"][0]["read"]["clat_ns"]["percentile"]["50.000000"]
    assert line["count"] == 100
    assert 0.96 * 10e6 < line["p50_ns"] == pytest.approx(fio_ns, rel=0.1)


@pytest.mark.guest_only
def test_queued_time_is_included_on_request():
    disk = slow_disk()
    disk.configure("scheduler", "mq-deadline")
    disk.configure("nr_requests", 32)
    tools = [start("biolatency", "-j", "-d", disk.name, *flags) for flags in ([], ["-Q"])]
    do_io("read", disk.path, 32, 32)
    device, queued = (json.loads(tool.stop().stdout) for tool in tools)
    assert (device["count"], queued["count"], queued["variant"]) == (32, 32, "queued")
    # Two at a time, the 32 requests wait 0 to 15 turns of at least 10 ms.
    assert queued["sum_ns"] - device["sum_ns"] > 32 * 5 * 10e6


@pytest.mark.parametrize("scheduler", ["none", pytest.param("mq-deadline", marks=slow)])
def test_queued_time_is_right_after_statistics_are_turned_off(scheduler):
    disk = loop_disk()
    disk.configure("scheduler", scheduler)
    do_io("read", disk.path, 2000, 128)  # leaves a start time in every request
    disk.configure("iostats", 0)
    tool = start("biolatency", "-jQ", "-d", disk.name)
    began_ns = time.monotonic_ns()
    do_io("read", disk.path, 100)
    took_ns = time.monotonic_ns() - began_ns
    lines = json_lines(tool.stop().stdout)
    assert lines[0]["count"] + lines[0]["lost"] == 100 and 0 < lines[0]["sum_ns"] < took_ns


@pytest.mark.guest_only
def test_a_multipath_disk_has_the_reads_of_all_its_paths():
    disk, paths = multipath_disk()
    (disk.sysfs / "device/iopolicy").write_text("round-robin")
    whole, one = (start("biolatency", "-jD", "-d", name) for name in (disk.path, paths[0].name))
    before = [path.stat().reads for path in paths]
    do_io("read", disk.path, 30)
    do_io("read", slow_disk().path, 1)
    reads = {path.name: path.stat().reads - then for path, then in zip(paths, before)}
    assert counts(whole, "disk") == reads and sum(reads.values()) == 30
    assert counts(one) == reads[paths[0].name]


@pytest.mark.guest_only
def test_a_mapped_disk_has_its_own_delay():
    disk = mapped_disk(f"0 2048 delay {loop_disk().path} 0 20")
    tool = start("biolatency", "-jDF", "-d", disk.name)
    began_ns = time.monotonic_ns()
    do_io("read", disk.path, 10)
    do_io("fsync", disk.path, 3)
    took_ns = time.monotonic_ns() - began_ns
    lines = {line["flags"].split("-")[-1]: line for line in json_lines(tool.stop().stdout)}
    assert {name: (line["disk"], line["count"]) for name, line in lines.items()} == \
        {"Read": (disk.name, 10), "Write": (disk.name, 3), "Flush": (disk.name, 3)}
    assert 10 * 15e6 < lines["Read"]["sum_ns"] < took_ns


def raid_disk(level):
    sh("modprobe", level)
    members = [loop_disk(), loop_disk()]
    Path("/sys/module/md_mod/parameters/new_array").write_text("md7")
    disk = Disk("/dev/md7")
    md = disk.sysfs / "md"
    defer((md / "array_state").write_text, "clear")
    for name, value in [("level", level), ("raid_disks", 2), ("chunk_size", 65536),
                        ("metadata_version", "none"), ("component_size", 8192)]:
        (md / name).write_text(str(value))
    for slot, member in enumerate(members):
        (md / "new_dev").write_text((member.sysfs / "dev").read_text())
        (md / f"dev-{member.name}/size").write_text("8192")
        (md / f"dev-{member.name}/slot").write_text(str(slot))
    (md / "array_state").write_text("active")
    return disk, members


def ram_disk():
    sh("modprobe", "brd", "rd_nr=1")
    return Disk("/dev/ram0")


@pytest.mark.guest_only
@slow
@pytest.mark.parametrize("make", [ram_disk, lambda: raid_disk("raid1")[0]], ids=["ram", "mirror"])
def test_other_disks_without_requests_count_each_read(make):
    disk = make()
    do_io("read", disk.path, 1)  # the first open looks for partitions
    tool = start("biolatency", "-j", "-d", disk.name)
    do_io("read", disk.path, 100, 8)
    assert counts(tool) == 100


@pytest.mark.guest_only
@slow
def test_a_stripe_counts_each_read_once_however_it_is_split():
    disk, members = raid_disk("raid0")
    do_io("read", disk.path, 1)
    tool = start("biolatency", "-jD", "-d", disk.name)
    do_io("read", disk.path, 100, 8)
    do_io("read", members[0].path, 5)
    sh("dd", f"if={disk.path}", "of=/dev/null", "bs=192k", "count=10", "iflag=direct")
    assert counts(tool, "disk") == {disk.name: 110}


@slow
@pytest.mark.any_kernel
def test_an_idle_disk_gives_empty_lines_and_a_word_on_a_terminal():
    controller, terminal = pty.openpty()
    defer(os.close, controller)
    defer(os.close, terminal)
    result = run("biolatency", "-jD", "-d", loop_disk().name, 0.05, 2, stderr=terminal)
    assert [(line["count"], line["data"]) for line in json_lines(result.stdout)] == [(0, [])] * 2
    said = b""
    while b"no events" not in said:
        said += os.read(controller, 4096)


@slow
@pytest.mark.any_kernel
def test_summary_line():
    disk = loop_disk()
    text = run("biolatency", "-e", "-D", "-d", disk.name, "--",
               workload_path("direct_io"), "read", disk.path, 25).stdout
    assert text.split("\n")[:4] == [
        "Tracing block device I/O... Hit Ctrl-C to end.", "", "", f"disk = {disk.name}"]
    assert text.endswith(" usecs, count: 25\n\n")


@pytest.mark.slow
@pytest.mark.parametrize("grouping, counts", [([], [0]), (["-D"], [])])
@pytest.mark.any_kernel
def test_an_idle_run_leaves_a_zero_series_only_if_it_has_no_groups(tmp_path, grouping, counts):
    file = tmp_path / "a.prom"
    for _ in range(2):
        run("biolatency", *grouping, "--comm", "no-such-name", "-o", file, 0.01, 1)
    metrics = read_metrics(file)
    assert [value for name, value in metrics.items() if "_count" in name] == counts
    assert metrics["tracewell_biolatency_observed_seconds_total"] >= 0.02
