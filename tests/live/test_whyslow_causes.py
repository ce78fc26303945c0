"""Each planted cause must be named first, with over 90% of the slow time."""
import gzip
import os
import re
import tempfile
import threading
import time
from pathlib import Path

import pytest

from harness import IN_GUEST, ROOT, defer, need, parse_folded, spawn, wait_until, weight
from harness.disks import loop_disk, mapped_disk
from harness.network import connected_hosts
from harness.paths import (DELAY_MS, MS, SLOWER_MS, Client, Explaining, Tiers, check_timeline,
                           held_up, longest, share, whole_spans)
from harness.servers import start_redis
from harness.services import RunningPostgres
from harness.states import cgroup_with_cpu_quota


def explain_one(folder, tiers, path, client=None):
    client = client or Client(tiers.port)
    client.get()
    tracing = Explaining(folder, "--port", tiers.port, "-p", tiers.pids)
    clock_ns = client.get(path)
    client.get()  # its reply comes after the tracker has seen the last one
    span = tracing.stop()[0]
    assert SLOWER_MS * MS <= span["duration_ns"] <= clock_ns + 10 * MS
    return span, tracing


def favoured_cgroup(quota_us="max" if IN_GUEST else -1):
    """Its processes get a CPU at once, whatever else the host runs."""
    cgroup = cgroup_with_cpu_quota(quota_us)
    (cgroup / ("cpu.weight" if IN_GUEST else "cpu.shares")).write_text(
        "10000" if IN_GUEST else "262144")
    return cgroup


def assert_is_first(tracing, pattern):
    percent, entry = tracing.first_cause()
    assert percent > 90 and re.search(pattern, entry), tracing.text


@pytest.mark.parametrize("link, options", [
    pytest.param("tcp", (), marks=pytest.mark.smoke),
    ("unix", ("--trace-syscalls", "--stacks-at-switch-out"))], ids=["tcp", "unix"])
@pytest.mark.every_interrupt
def test_a_mutex_held_two_processes_away(tmp_path, link, options):
    tiers = Tiers(link)
    files = {ending: tmp_path / f"out.{ending}"
             for ending in ("folded", "trace.json", "svg", "pb.gz")}
    tracing = Explaining(tmp_path, "--port", tiers.port, "-p", tiers.pids, *options,
                         *(f"-o{path}" for path in files.values()))
    client = Client(tiers.port)
    for number in range(1, 21):
        if number % 10 == 0 and options:  # at switch-out, even a long wait needs budget for a stack
            time.sleep(DELAY_MS / 3000)
        client.get("" if number % 10 else f"l{DELAY_MS}")
    client.get()
    spans = tracing.stop()

    # A request can be slow for the client alone, if that is late to get a CPU.
    planted = [span for span in spans if share(span, "rewrite_index")]
    assert len(planted) == 2, tracing.text
    assert len(spans) <= sum(ns >= SLOWER_MS * MS for ns in client.times_ns)
    for span, clock_ns in zip(planted, client.times_ns[9::10]):
        assert DELAY_MS * MS <= span["duration_ns"] <= clock_ns + 10 * MS
        assert (span["port"], span["op"], span["comm"]) == (tiers.port, "GET", "web")
        assert share(span, "compact", "rewrite_index", comm="compactor", pid=tiers.store_pid,
                     state="timer") > 0.9, tracing.text
        store, web = held_up(span, longest(span))
        assert "read_row" in store["stack"] and "ask_store" in web["stack"]
        assert web["pid"] == tiers.web.pid and "doubts" not in longest(span)
    assert re.search(rf"^{len(spans)} of 2[01] requests took", tracing.text, re.M)
    assert_is_first(tracing, r"compactor/\d+ timer \w*nanosleep < rewrite_index < compact held up "
                             r"store/\d+ in read_row, which held up web/\d+ in ask_store$")

    total_us = sum(span["duration_ns"] for span in spans) / 1000
    stacks = parse_folded(files["folded"].read_text())
    assert weight(stacks) == pytest.approx(total_us, rel=0.001)
    timed = [stack for stack in stacks if stack.frames[::len(stack.frames) - 1] == (
        "compactor", "[timer]")]
    assert weight(timed, "compact", "rewrite_index") > 0.9 * total_us
    assert "rewrite_index" in files["svg"].read_text()
    assert all(word in gzip.decompress(files["pb.gz"].read_bytes())
               for word in (b"critical", b"rewrite_index", b"[timer]"))
    [stored] = whole_spans((ROOT / "tests/samples/paths-1/whyslow.jsonl").read_text())
    assert set(stored) <= set(planted[0]) and set(longest(stored)) <= set(longest(planted[0]))
    slices, flows = check_timeline(files["trace.json"])
    assert sum(bool(re.match("timer: .*rewrite_index", each["name"])) for each in slices) == 2
    assert len(flows) >= 2 * 4


@pytest.mark.guest_only  # where a few walks overdraw the budget
def test_a_preemption_does_not_cost_the_next_sleep_its_stack(tmp_path):
    tiers = Tiers("unix")
    client = Client(tiers.port)
    client.get("l1")
    for thread in Path(f"/proc/{tiers.store_pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), {0})
        if (thread / "comm").read_text() == "compactor\n":  # so whoever it wakes preempts it
            os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))
    tracing = Explaining(tmp_path, "--port", tiers.port, "-p", tiers.pids,
                         "--stacks-at-switch-out", slower_ms=250)
    for _ in range(5):
        busy_until = time.monotonic() + 0.2  # the compactor's sleep outlasts any overdraft
        while time.monotonic() < busy_until:
            client.get()
        client.get("l300")
    client.get()
    assert sum(share(span, "rewrite_index") > 0 for span in tracing.stop()) == 5, tracing.text


@pytest.mark.host_only
def test_a_postgres_row_lock_leads_to_the_client_that_holds_it(tmp_path):
    postgres = RunningPostgres()
    holder, waiter = (postgres.client("psql", "-XAt") for _ in range(2))

    def say(client, *statements):
        for statement in statements:
            client.send(statement)
            client.readline()

    say(holder, "create table t as select 1 n;", "begin;", "update t set n = 2;")
    # It wakes once to look for a deadlock, as it does after a second by default.
    say(waiter, "select count(*) from t;", f"set deadlock_timeout = {DELAY_MS};")
    tracing = Explaining(tmp_path, "--port", postgres.port, "--children",
                         "-p", postgres.process.pid)
    waiter.send("update t set n = 3;")
    time.sleep(2 * DELAY_MS / 1000)
    say(holder, "commit;")
    assert waiter.readline() == "UPDATE 1"
    say(waiter, "select 1;")
    [span] = tracing.stop()

    assert share(span, "pq_getbyte", state="network") > 0.9, tracing.text
    cause = longest(span)
    assert cause["waker"] == {"pid": holder.pid, "comm": "psql"}
    assert cause["pid"] != span["pid"] and cause["peer"].startswith("127.0.0.1:")
    [wait] = held_up(span, cause)
    assert "XactLockTableWait" in wait["stack"]
    assert_is_first(tracing, rf"waited for 127.0.0.1, which is psql/{holder.pid} held up")


@pytest.mark.host_only
def test_a_slow_redis_command_delays_the_others(tmp_path):
    cgroup = favoured_cgroup()
    redis, port = start_redis()
    (cgroup / "cgroup.procs").write_text(str(redis.pid))
    culprit, victim = Client(port), Client(port)
    tracing = Explaining(tmp_path, "-p", redis.pid)
    script = ("local function now() local t = redis.call('time') return t[1] * 1e3 + t[2] / 1e3 "
              f"end local stop = now() + {DELAY_MS} while now() < stop do end")
    culprit.send(f'EVAL "{script}" 0\r\n')
    wait_until(lambda: "State:\tR" in Path(f"/proc/{redis.pid}/status").read_text())
    time.sleep(0.02)
    victim.send("GET key\r\n")
    victim.receive()
    culprit.receive()
    victim.send("PING\r\n")
    victim.receive()
    spans = {span["op"]: span for span in tracing.stop()}

    assert set(spans) == {"EVAL", "GET"}
    span = spans["GET"]
    assert span["duration_ns"] <= victim.times_ns[0] + 10 * MS
    assert share(span, "evalGenericCommand", state="running", queued=True) > 0.9, tracing.text
    assert_is_first(tracing, rf"redis-server/{redis.pid} running .*lua")


def delayed_disk():
    return mapped_disk(f"0 8192 delay {loop_disk().path} 0 {DELAY_MS}")


def throttled_disk():
    """And the cgroup to which it is slow. On a host, only cgroup v1 can offer that."""
    own = [f"/sys/fs/cgroup/blkio{line.split(':')[2]}"
           for line in Path("/proc/self/cgroup").read_text().split() if ":blkio:" in line]
    if not own or not os.access(own[0], os.W_OK):
        pytest.skip("only a guest may make a slow disk")
    disk, cgroup = loop_disk(), Path(tempfile.mkdtemp(prefix="tracewell-", dir=own[0]))
    defer(cgroup.rmdir)
    defer(wait_until, lambda: not (cgroup / "tasks").read_text())
    (cgroup / "blkio.throttle.write_iops_device").write_text(
        f"{(disk.sysfs / 'dev').read_text().strip()} 40")
    return disk, cgroup


def test_an_fsync_on_a_slow_disk(tmp_path):
    disk, cgroup = (delayed_disk(), None) if IN_GUEST else throttled_disk()
    tiers = Tiers(env={"JOURNAL": disk.path})
    if cgroup:
        (cgroup / "cgroup.procs").write_text(str(tiers.web.pid))
    span, tracing = explain_one(tmp_path, tiers, "f20")
    assert share(span, "sync_journal", "fsync", state="disk") > 0.9, tracing.text
    assert_is_first(tracing, r"web/\d+ disk fsync < sync_journal")


def test_a_cpu_quota(tmp_path):
    cgroup = favoured_cgroup(quota_us=2000)
    tiers = Tiers()
    (cgroup / "cgroup.procs").write_text(str(tiers.web.pid))
    span, tracing = explain_one(tmp_path, tiers, f"c{DELAY_MS // 25}")
    assert share(span, state="throttled", pid=tiers.web.pid) > 0.9, tracing.text
    assert_is_first(tracing, r"web/\d+ throttled .*serve_web")


def test_a_noisy_neighbour(tmp_path):
    cgroup = favoured_cgroup()
    pinned = "taskset", "-c", max(os.sched_getaffinity(0))
    tiers = Tiers(prefix=(*pinned, "nice", "-n", 19))
    (tmp_path / "noisy").symlink_to(need("sh"))
    noisy = spawn(*pinned, tmp_path / "noisy", "-c", "read go; echo; while :; do :; done")
    for process in tiers.web, noisy:
        (cgroup / "cgroup.procs").write_text(str(process.pid))
    client = Client(tiers.port)
    client.get()
    tracing = Explaining(tmp_path, "--port", tiers.port, "-p", tiers.pids)
    noisy.send()
    noisy.readline()
    client.get(f"c{DELAY_MS // 25}")
    noisy.stop(9, status=-9)
    client.get()
    [span] = tracing.stop()
    holder = {"pid": noisy.pid, "comm": "noisy"}
    # A turn has no holder if the kernel ran no program at its end, as some hosts do at times.
    named = sum(piece["ns"] for piece in span["path"] if "cpu_holder" in piece)
    assert share(span, state="runnable") > 0.9 and named > 0.5 * span["duration_ns"], tracing.text
    assert share(span, cpu_holder=holder) > 0.9 * named / span["duration_ns"], tracing.text
    assert_is_first(tracing, rf"web/\d+ runnable .*serve_web noisy/{noisy.pid} had the CPU")


def test_a_remote_peer_in_another_network_namespace(tmp_path):
    near, far = connected_hosts()
    near.sh("ip", "link", "set", "lo", "up")
    listener = far.socket()
    listener.bind((far.ipv4, 80))
    listener.listen()

    def answer_late():
        for delay_ms in 0, DELAY_MS:
            with listener.accept()[0] as connection:
                connection.recv(100)
                time.sleep(delay_ms / 1000)
                connection.send(b"late")

    threading.Thread(target=answer_late, daemon=True).start()
    with near.entered():
        tiers = Tiers(env={"REMOTE": far.ipv4})
        client = Client(tiers.port)
    client.get("r")  # an emulator is slow the first time
    span, tracing = explain_one(tmp_path, tiers, "r", client)
    assert share(span, "ask_remote", state="network", peer=f"{far.ipv4}:80") > 0.9, tracing.text
    assert {piece["pid"] for piece in span["path"]} == {tiers.web.pid}
    assert_is_first(tracing, rf"web/\d+ network read < ask_remote .* waited for {far.ipv4}:80")
