"""runqslower against planted neighbours and the kernel's count of switches."""
import re
from pathlib import Path

import pytest

from harness import scaled, start, wait_until
from harness.events import assert_keeps_stored_keys, events_and_lost
from harness.procfs import threads_of, wait_until_asleep
from harness.stacks import ready
from test_runqlat_blame import MS, Stage, halt, let_use, resume


def waits_of(victim, amount_ns, neighbours, *options):
    tool = start("runqslower", "-j", "-p", victim.pid, *options)
    let_use(amount_ns, victim, *neighbours)
    return events_and_lost(tool.stop())[0]


def share(waits, **holder):
    return sum(wait["duration_ns"] for wait in waits
               if holder.items() <= (wait["holder"] or {}).items()) / \
        sum(wait["duration_ns"] for wait in waits)


@pytest.mark.smoke
def test_the_holder_is_who_had_most_of_the_wait(tmp_path):
    stage = Stage(tmp_path)
    victim = stage.add("victim", nice=10)
    hog, minor = stage.add("hog"), stage.add("minor", nice=10)
    text = start("runqslower", "-P", "-c", "vic", "-p", victim.pid, 5000)
    others = start("runqslower", "-j", "-c", "ictim", "-p", victim.pid, 0)
    waits = waits_of(victim, 100 * MS, [hog, minor], 5000)
    assert len(waits) >= 2 and share(waits, comm="hog", pid=hog.pid) > 0.5
    for wait in waits:
        assert (wait["comm"], wait["tid"]) == ("victim", victim.pid)
        assert wait["duration_ns"] > 5 * MS and \
            (wait["holder"] or {"ns": 0})["ns"] <= wait["duration_ns"]
    assert_keeps_stored_keys("runqslower-1.jsonl", next(wait for wait in waits if wait["holder"]))
    assert events_and_lost(others.stop())[0] == []
    banner, heading, *lines = text.stop().stdout.splitlines()
    assert banner == "Tracing run queue latency higher than 5000 us"
    assert heading == "TIME     COMM             TID            LAT(us) PREV COMM        " \
                      "PREV TID HOLDER"
    expected = rf"\S{{8}} victim +{victim.pid} +\d+ (hog +{hog.pid}|minor +{minor.pid})" \
               rf" +hog \({hog.pid}\) \d+%"
    assert any(re.fullmatch(expected, line) for line in lines)


def test_a_quota_is_the_holder_of_a_throttled_thread(tmp_path):
    victim = Stage(tmp_path, quota_us=10000).add("victim")
    assert share(waits_of(victim, 35 * MS, [], 20000), cause="throttled") > 0.5


@pytest.mark.slow
def test_with_no_threshold_each_turn_is_printed_or_lost():
    def turns():
        wait_until_asleep(load.pid)
        return sum(int(count) for tid in threads_of(load.pid) for count in re.findall(
            r"ctxt_switches:\s+(\d+)", Path(f"/proc/{tid}/status").read_text()))

    load = ready("pingpong", scaled(20000))
    before = turns()
    tool = start("runqslower", "-j", "-p", load.pid, 0)
    load.send()
    load.readline()
    taken = turns() - before
    waits, lost = events_and_lost(tool.stop())
    assert len(waits) + lost == taken >= scaled(20000)


@pytest.mark.guest_only  # the thread before may be anyone's
@pytest.mark.slow
def test_the_stack_is_that_of_the_thread_before(tmp_path):
    stage = Stage(tmp_path)
    victim = stage.add("victim", nice=5)
    hog = stage.add("hog", "if=/dev/zero", "of=/dev/null", "bs=4M", program="dd")
    resume(hog)
    wait_until(lambda: int(Path(f"/proc/{hog.pid}/io").read_text().split()[1]) > 4 << 20)
    halt(hog)
    waits = waits_of(victim, 100 * MS, [hog], "--kernel-stacks-only", 1000)
    assert any("vfs_read" in wait["prev_stack"] for wait in waits if wait["prev_tid"] == hog.pid)
