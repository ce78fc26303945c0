"""Services and fixed labels in histmerge, heatmap and Prometheus files."""
import shutil

from harness import ROOT, json_lines, need, run, sh
from harness.metrics import read_metrics
from test_histmerge import merge, pick, snapshot, text

STORED = ROOT / "tests/samples/services-1"
COUNT = "tracewell_biolatency_seconds_count"
OBSERVED = "tracewell_biolatency_observed_seconds_total"
TEN_S = 10 * 10**9


def labelled(line, **fixed):
    return {**line, **fixed, "fixed_labels": list(fixed)}


RUNS = text(snapshot(hour=5),
            labelled(snapshot(9, service="web"), Env="prod"),
            labelled(snapshot(2, service="db"), Env="prod"),
            labelled(snapshot(hour=1), Env="prod"),
            labelled(snapshot(9, service="web"), Env="test"),
            snapshot(100, hour=2, service="web"))


def test_each_labels_runs_have_their_own_time():
    assert pick(merge("--by", "Env,service", "--to", "2026-01-31T02:00:00Z", data=RUNS),
                "Env", "service", "count", "observed_ns") == [
        ("test", "web", 9, TEN_S), ("prod", "db", 2, 2 * TEN_S), ("prod", "web", 9, 2 * TEN_S)]


def test_a_label_chooses_runs_and_a_service_chooses_events():
    def chosen(*terms):
        lines = merge(*(f"--group={term}" for term in terms), data=RUNS)
        return pick(lines, "count", "observed_ns")

    assert chosen("Env=prod") == [(11, 2 * TEN_S)]
    assert chosen("Env=prod", "service=w*") == [(9, 2 * TEN_S)]
    assert chosen("service=web") == [(118, 5 * TEN_S)]


def test_a_merge_keeps_labels_for_the_next_one():
    once = run("histmerge", "-j", "--by", "Env,service", input=RUNS).stdout
    assert merge("--by", "Env", data=once) == merge("--by", "Env", data=RUNS)
    assert "biolatency [Env = test] on a" in run("histmerge", "--by", "Env", input=RUNS).stdout


def test_a_name_that_is_both_kinds_is_damage():
    twice = labelled(snapshot(1, service="web"), service="web")
    result = run("histmerge", "-j", input=text(snapshot(2), twice))
    assert json_lines(result.stdout)[0]["count"] == 2 and "skipped" in result.stderr


def test_heatmap_has_a_panel_for_each():
    picture = run("heatmap", "--by", "Env,service", "--group", "Env=*", input=RUNS).stdout
    for name, count in [("prod, service = web", 9), ("prod, service = db", 2),
                        ("test, service = web", 9)]:
        assert f"biolatency, Env = {name}: {count} events" in picture


def add(file, by, *lines):
    result = run("histmerge", "-o", file, "--by", by, input=text(*lines))
    return result.stderr, read_metrics(file)


def test_labels_in_another_order_are_the_same_series(tmp_path):
    line = labelled(snapshot(1, service='a",b', disk="sda"), x="1", y="2")
    add(tmp_path / "a.prom", "service,disk,x,y", line)
    _, metrics = add(tmp_path / "a.prom", "y,x,disk,service", line)
    assert [value for key, value in metrics.items() if key.startswith((COUNT, OBSERVED))] == [2, 20]


def test_overflow_stays_with_its_run(tmp_path):
    file = tmp_path / "a.prom"
    add(file, "disk,env", *(labelled(snapshot(1, disk=f"d{n}"), env="a") for n in range(260)))
    _, metrics = add(file, "disk,env", labelled(snapshot(7, disk="d0"), env="b"))
    assert (metrics[COUNT + '{overflow="true",env="a"}'],
            metrics[COUNT + '{overflow="true",env="b"}']) == (4, 7)
    assert add(file, "env", labelled(snapshot(), env="b"))[1][OBSERVED + '{env="b"}'] == 20
    sh(need("promtool"), "check", "metrics", input=file.read_text())


def test_new_pods_take_the_places_of_the_longest_silent(tmp_path):
    for release in range(4):
        names = ["steady", *(f"pod-{release}-{n:03}" for n in range(100))]
        errors, metrics = add(tmp_path / "a.prom", "service",
                              *(snapshot(1, service=name) for name in names))
        assert errors == ""
    counts = {key.split('"')[1]: value for key, value in metrics.items() if key.startswith(COUNT)}
    assert counts.pop("steady") == 4
    assert [sum(name.startswith(f"pod-{release}") for name in counts)
            for release in range(4)] == [0, 55, 100, 100]


def test_a_run_replaces_only_its_own_gauges(tmp_path):
    def requests(env, port, pending):
        zeroes = ("errors", "aborted", "unjudged", "queued_sum_ns", "queued_max_ns",
                  "oldest_pending_ns", "untimed")
        return labelled({**snapshot(1, port=port), **dict.fromkeys(zeroes, 0), "tool": "reqlat",
                         "pending": pending}, env=env)

    for line in requests("a", 80, 1), requests("b", 80, 2), requests("a", 81, 3):
        _, metrics = add(tmp_path / "a.prom", "port,env", line)
    assert {name: value for name, value in metrics.items() if "pending{" in name} == {
        'tracewell_reqlat_pending{port="80",env="b"}': 2,
        'tracewell_reqlat_pending{port="81",env="a"}': 3}


def test_stored_runs_are_read_and_carried_on(tmp_path):
    lines = merge("--by", "service,env", STORED / "biolatency.jsonl", data="")
    assert pick(lines, "service", "env", "count") == [
        ("db.service", "prod", 20), ("web.service", "prod", 300)]
    file = shutil.copy(STORED / "biolatency.prom", tmp_path)
    run("histmerge", "-o", file, "--by", "service,env", STORED / "biolatency.jsonl")
    assert read_metrics(file)[COUNT + '{service="web.service",env="prod"}'] == 600
