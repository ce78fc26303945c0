"""biosnoop against known I/O on the test's own disks."""
import re
import time
from collections import Counter

import pytest

from harness import need, scaled, sh, start, workload, workload_path
from harness.disks import loop_disk, mapped_disk, scsi_disk, slow_disk
from harness.events import assert_keeps_stored_keys, events_and_lost, events_of


@pytest.mark.smoke
def test_each_request_has_its_submitter():
    disk = loop_disk()
    disk.configure("scheduler", "mq-deadline")  # so that kernel threads issue some
    reader = workload("direct_io", "read", disk.path, 200, 16)
    writer = workload("direct_io", "fsync", disk.path, 10)
    everyones = start("biosnoop", "-j", "-d", disk.name)
    writers = start("biosnoop", "-j", "-p", writer.pid)
    began_ns = time.monotonic_ns()
    reader.send()
    writer.wait()
    reader.wait()
    took_ns = time.monotonic_ns() - began_ns
    events = events_of(everyones.stop())

    def tally(events):
        return Counter((event["pid"], event["flags"].split("-")[-1], event["bytes"])
                       for event in events)

    writes = {(writer.pid, "Write", 4096): 10, (writer.pid, "Flush", 0): 10}
    assert tally(events) == {(reader.pid, "Read", 4096): 200, **writes}
    assert tally(events_of(writers.wait())) == writes
    assert {(event["comm"], event["disk"], event["sector"], event["failed"])
            for event in events} == {("direct_io", disk.name, 0, False)}
    assert all(0 < event["duration_ns"] + event["queued_ns"] < took_ns for event in events)
    assert_keeps_stored_keys("biosnoop-1.jsonl", events[0])


def test_text_has_bcc_columns_and_the_pattern():
    disk = loop_disk()
    tool = start("biosnoop", "-QP", "-d", disk.name)
    slow = start("biosnoop", "-m", 60000, "-d", disk.name)
    for skip, count in (2, 2), (9, 1):
        sh("dd", f"if={disk.path}", "of=/dev/null", "bs=8k", "iflag=direct", f"skip={skip}",
           f"count={count}")
    heading, *lines = tool.stop().stdout.splitlines()
    assert heading == "TIME(s)     COMM           PID     DISK      T SECTOR     BYTES   P " \
                      "QUE(ms) LAT(ms)"
    assert re.fullmatch(rf"0\.000000    dd {{13}}\d+ +{disk.name} +R 32 {{9}}8192    \?"
                        r"( +\d+\.\d\d){2}", lines[0])
    assert [line.split()[5:8] for line in lines[1:]] == [["48", "8192", "S"], ["144", "8192", "R"]]
    assert len(slow.stop().stdout.splitlines()) == 1


def test_the_stack_is_the_submitters():
    writer = workload("direct_io", "dsync", loop_disk().path, 1)
    tool = start("biosnoop", "-j", "--stacks", "-p", writer.pid)
    writer.wait()
    [write] = [event for event in events_of(tool.wait()) if event["bytes"]]
    assert {"vfs_write", "main"} <= set(write["stack"]) and write["stack"][-1] == "_start"


@pytest.mark.slow
def test_at_full_speed_each_request_is_printed_or_lost():
    disk, count = loop_disk(), scaled(50000)
    tool = start("biosnoop", "-j", "-d", disk.name)
    sh(workload_path("direct_io"), "read", disk.path, count, 64)
    events, lost = events_and_lost(tool.stop())
    assert len(events) + lost == count and len(events) >= min(count, 20000)


@pytest.mark.guest_only
@pytest.mark.slow
def test_time_in_the_queue_is_apart_from_time_in_the_device():
    disk = slow_disk()
    disk.configure("scheduler", "mq-deadline")
    disk.configure("nr_requests", 32)
    tool = start("biosnoop", "-j", "-d", disk.name)
    sh(workload_path("direct_io"), "read", disk.path, 32, 32)
    events = events_of(tool.stop())
    assert len(events) == 32 and min(event["duration_ns"] for event in events) > 9.6e6
    # Two at a time, the last has waited 15 turns of at least 10 ms.
    assert max(event["queued_ns"] for event in events) > 100e6


@pytest.mark.guest_only
@pytest.mark.slow
def test_a_mapped_disk_has_its_own_delay_and_the_true_submitter():
    disk = mapped_disk(f"0 2048 delay {loop_disk().path} 0 20")
    tool = start("biosnoop", "-j", "-d", disk.name)
    sh(workload_path("direct_io"), "read", disk.path, 5)
    assert [(event["comm"], event["disk"], event["duration_ns"] > 15e6, event["queued_ns"])
            for event in events_of(tool.stop())] == [("direct_io", disk.name, True, None)] * 5


@pytest.mark.guest_only
@pytest.mark.slow
def test_a_failed_read_is_marked():
    disk = scsi_disk()
    tool = start("biosnoop", "-j", "-d", disk.name, "--comm", "dd")
    for sector, status in (0x1234, 1), (0, 0):
        sh(need("dd"), f"if={disk.path}", "of=/dev/null", "iflag=direct", f"skip={sector}",
           "count=1", status=status)
    assert [(event["sector"], event["failed"]) for event in events_of(tool.stop())] == \
        [(0x1234, True), (0, False)]
