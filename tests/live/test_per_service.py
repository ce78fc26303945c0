"""--per-service and --label in the tools that count and time, against known work in units."""
import os
import re

import pytest

from harness import (Cgroup, defer, fails, json_lines, need, sh, spawn, start, wait_until,
                     workload_path)
from harness.disks import loop_disk, mapped_disk
from harness.metrics import read_metrics
from harness.network import deafen
from harness.probed import Probed
from test_cron import start_fleet
from test_tcpretrans import Wire, hand_over

slow = pytest.mark.slow
WEB, DB = "web.service", "db.service"


class Unit(Cgroup):
    """A cgroup that is named as systemd would."""

    def __init__(self, name, parent):
        self._home, self.path = parent._home, parent.path / name
        self.path.mkdir()
        defer(wait_until, self._try_remove)

    def restart(self):
        wait_until(self._try_remove)
        self.path.mkdir()

    def enter(self):
        self.add(0)


@pytest.fixture
def units():
    top = Cgroup()
    return Unit(WEB, top), Unit(DB, top)


def lines_of(tool):
    result = tool.stop()
    assert result.stderr == ""
    return json_lines(result.stdout)


def pick(lines, *keys):
    return sorted(tuple(line.get(key) for key in keys) for line in lines)


def do_io(unit, *args):
    sh(workload_path("direct_io"), *args, preexec_fn=unit.enter)


@pytest.mark.smoke
def test_io_is_its_submitters_across_restarts_and_cgroups(units):
    (web, db), disk = units, loop_disk()
    worker = Unit("worker", web)
    tool = start("biolatency", "-j", "-F", "-d", disk.name, "--per-service", "--label", "env=a")
    do_io(web, "read", disk.path, 30, 4)
    do_io(worker, "read", disk.path, 5)
    do_io(db, "read", disk.path, 7)
    db.restart()
    do_io(db, "read", disk.path, 2)
    do_io(db, "fsync", disk.path, 3)
    lines = [line for line in lines_of(tool) if line["service"] in (WEB, DB)]
    assert sorted((line["service"], line["flags"].split("-")[-1], line["count"])
                  for line in lines) == [
        (DB, "Flush", 3), (DB, "Read", 9), (DB, "Write", 3), (WEB, "Read", 35)]
    assert pick(lines, "env", "group_by", "fixed_labels") == [
        ("a", ["service", "flags"], ["env"])] * 4


@pytest.mark.guest_only
def test_writeback_is_the_dirtiers_whoever_flushes(units):
    (web, db), disk = units, loop_disk()
    for folder in web.path.parent.parent, web.path.parent:
        (folder / "cgroup.subtree_control").write_text("+io +memory")
    held_open = os.open(disk.path, os.O_RDONLY)  # or the writer's close would flush
    defer(os.close, held_open)
    tool = start("biolatency", "-j", "-F", "-d", disk.name, "--per-service")
    sh("dd", "if=/dev/zero", f"of={disk.path}", "bs=64k", "count=16", preexec_fn=web.enter)
    sh("sync", preexec_fn=db.enter)
    writes = [line for line in lines_of(tool) if line.get("flags", "").endswith("Write")]
    assert {line["service"] for line in writes} == {WEB}


@pytest.mark.guest_only
@slow
def test_a_disk_that_takes_bios_has_services_too(units):
    disk = mapped_disk(f"0 2048 delay {loop_disk().path} 0 1")
    tool = start("biolatency", "-j", "-d", disk.name, "--per-service")
    do_io(units[0], "read", disk.path, 4)
    do_io(units[1], "read", disk.path, 3)
    assert pick(lines_of(tool), "service", "count") == [(DB, 3), (WEB, 4)]


def shops_in(*cgroups):
    shops = [Probed() for _ in cgroups]
    for shop, cgroup in zip(shops, cgroups):
        cgroup.add(shop.pid)
    return shops, ",".join(str(shop.pid) for shop in shops)


@slow
def test_probes_count_time_and_list_by_service(units, tmp_path):
    shops, pids = shops_in(*units, Unit("worker", units[0]))
    files = {name: tmp_path / f"{name}.jsonl"
             for name in ("funccount", "funclatency", "probesnoop")}
    tools = {name: start(name, "-p", pids, "--per-service", "--label", "env=a", "-o", "-",
                         "-o", file, *["--stacks"] * (name == "probesnoop"), ":item_add")
             for name, file in files.items()}
    for shop, calls in zip(shops, (10, 4, 2)):
        shop.do("items", calls)
    text = {name: tool.stop().stdout for name, tool in tools.items()}
    [counts], times, events = (json_lines(file.read_text()) for file in files.values())
    assert pick(counts["counts"], "service", "probe", "count") == [
        (DB, "item_add", 4), (WEB, "item_add", 12)] and counts["env"] == "a"
    assert pick(times, "service", "function", "count", "env") == [
        (DB, ":item_add", 4, "a"), (WEB, ":item_add", 12, "a")]
    assert pick(events, "service", "env") == [(DB, "a")] * 4 + [(WEB, "a")] * 12
    assert re.search(rf"COUNT SERVICE\nitem_add +4 {DB}\nitem_add +12 {WEB}\n", text["funccount"])
    assert re.findall("^service = (.*)", text["funclatency"], re.M) == [DB, WEB]
    assert len(re.findall(rf"^{WEB} .* item_add", text["probesnoop"], re.M)) == 12


@slow
def test_each_interval_counts_a_hit_once(units):
    [shop], pid = shops_in(units[0])
    tool = start("funccount", "-j", "-p", pid, "--per-service", "-i", 0.002, ":item_add")
    shop.do("items", 20000)
    assert sum(row["count"] for line in lines_of(tool) for row in line["counts"]) == 20000


@pytest.mark.parametrize("tool, args", [
    ("funccount", ["t:irq:*"]), ("probesnoop", ["t:irq:softirq_entry"]),
    ("funclatency", ["t:a:b", "--until", "t:a:c", "--same-cpu"])])
def test_interrupts_are_not_put_on_whoever_ran(tool, args):
    assert "belong to no service" in fails(tool, "--per-service", *args, status=2)


@slow
def test_exitsnoops_label_has_both_meanings(units, tmp_path):
    tool = start("exitsnoop", "-c", units[0].path, "--per-service", "--label", "night",
                 "--label", "env=a", "-o", "-", "-o", tmp_path / "a.jsonl")
    sh("true", preexec_fn=units[0].enter)
    heading, row = tool.stop().stdout.splitlines()
    assert (heading.split()[:3], row.split()[:3]) == (["SERVICE", "LABEL", "PCOMM"],
                                                      [WEB, "night", "true"])
    assert pick(json_lines((tmp_path / "a.jsonl").read_text()), "service", "label", "env") == [
        (WEB, "night", "a")]


@slow
def test_a_retransmission_is_the_socket_owners(units, tmp_path):
    wire, metrics = Wire(), tmp_path / "a.prom"
    listener, args = wire.listen(), ("--per-service", "--label", "env=a")
    holders = []
    for unit in units:
        client, server = wire.connect(listener)
        deafen(server)
        holders.append(hand_over(client))
        unit.add(holders[-1].pid)
    events, totals = wire.trace("-j", *args), wire.trace("-o", "-", "-o", metrics, *args)
    for holder in holders:
        holder.send("x")
    wait_until(lambda: WEB in events.output() and DB in events.output())
    table = totals.stop().stdout
    assert set(pick(lines_of(events), "service", "pid", "env")) == {
        (WEB, holders[0].pid, "a"), (DB, holders[1].pid, "a")}
    resent = {name: int(count) for name, count in re.findall(r"^(\S+) .*<->.* (\d+)$", table, re.M)}
    series = read_metrics(metrics)
    assert resent == {name: sum(count for key, count in series.items() if key.startswith(
        f'tracewell_tcpretrans_segments_total{{service="{name}",kind=')) for name in (WEB, DB)}
    assert all('env="a"' in key for key in series if "filter_info" not in key)
    sh(need("promtool"), "check", "metrics", input=metrics.read_text())


@slow
def test_thread_states_add_up_by_service(units):
    web, db = units
    places = web, Unit("worker", web), db
    sleepers = [spawn("cat", preexec_fn=place.enter) for place in places]
    args = "-c", web.path.parent, "--per-service", "--label", "env=a"
    whole, split, text = (start("tstates", *args, *more) for more in (["-j"], ["-jP"], []))
    services = lines_of(whole)
    assert pick(services, "service", "threads", "pid", "env") == [(DB, 1, 0, "a"), (WEB, 2, 0, "a")]
    for line in services:
        assert sum(line["states_ns"].values()) == pytest.approx(
            line["threads"] * line["window_ns"], rel=0.02)
    assert pick(lines_of(split), "pid", "service") == sorted(
        (sleeper.pid, name) for sleeper, name in zip(sleepers, (WEB, WEB, DB)))
    assert re.search(rf"^SERVICE +THR +USER(.*\n)+{WEB} +2 ", text.stop().stdout, re.M)


@slow
@pytest.mark.host_only
@pytest.mark.long
def test_prometheus_gives_p99_by_service_and_label(units, tmp_path):
    file = tmp_path / "host" / "a.prom"
    file.parent.mkdir()
    shops, pids = shops_in(*units)

    def record(env, *milliseconds):
        tool = start("funclatency", "-p", pids, "--per-service", "--label", f"env={env}", "-l", 1,
                     "-o", file, ":descend")
        took = [shop.do("descend", depth)[0] / 1e9 for shop, depth in zip(shops, milliseconds)]
        assert tool.stop().stderr == ""
        return {(name, env): (depth / 1000, seconds)
                for name, depth, seconds in zip((WEB, DB), milliseconds, took)}

    earlier = record("prod", 1, 1) | record("test", 1, 1)
    ask = start_fleet(tmp_path, [file.parent])
    stem = "tracewell_funclatency_"
    wait_until(lambda: ask(f"sum({stem}seconds_count)") == 4)
    bounds = record("prod", 2, 64) | record("test", 64, 2)
    wait_until(lambda: ask(f"sum({stem}seconds_count)") == 8)
    p99 = f"histogram_quantile(0.99, sum by (service, env, le) (rate({stem}seconds_bucket[1h])))"
    for (name, env), (least, most) in bounds.items():
        own = f'{stem}seconds_count{{service="{name}",env="{env}"}}'
        # rate() extrapolates the buckets that did not start at 0, so the earlier call still weighs.
        most = max(most, earlier[name, env][1])
        assert least * 0.99 <= ask(f"{p99} and on (service, env) {own}") <= 2 * most
    assert ask(f"count(rate({stem}seconds_count[1h]) / on (instance, env) group_left "
               f"rate({stem}observed_seconds_total[1h]))") == 4
    assert ask("sum(node_textfile_scrape_error)") == 0
