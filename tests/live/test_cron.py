"""The histogram tools as docs/cron.md runs them: files, pipes, and a real Prometheus."""
import json
import os
import re
import shutil
import signal
import time
import urllib.parse
import urllib.request

import pytest

from harness import (ROOT, defer, fails, json_lines, need, run, sh, spawn, start, wait_until,
                     workload_path)
from harness.disks import loop_disk
from harness.metrics import read_metrics
from harness.probed import Probed
from harness.servers import free_port
from harness.stacks import ready

pytestmark = [pytest.mark.slow, pytest.mark.host_only]
OURS = ("-p", os.getpid())
OBSERVED = "tracewell_runqlat_observed_seconds_total"


def test_each_interval_reaches_a_pipe_and_its_closing_ends_the_tool():
    tool = start("runqlat", *OURS, "-j", 0.01, stdout=-1)
    assert json.loads(tool.popen.stdout.readline())["tool"] == "runqlat"
    tool.popen.stdout.close()
    assert tool.wait().stderr == ""


def test_a_full_device_is_an_error():
    with open("/dev/full", "w") as full:
        assert "No space left" in fails("biolatency", *OURS, "-j", 0.01, 1, stdout=full)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_gives_the_full_report(number):
    tool = start("runqlat", *OURS, "-j")
    time.sleep(0.01)
    assert json.loads(tool.stop(number).stdout)["count"] > 0


def test_overlapping_runs_do_not_interleave(tmp_path):
    load = ready("contend", "nap", 4, 100000)
    load.send()
    tools = [start("runqlat", "-L", "-p", load.pid, "-o", tmp_path / "a.jsonl", 0.01, 60)
             for _ in range(4)]
    for tool in tools:  # a sandbox's kernel may leave out a switch
        assert re.fullmatch(r"(runqlat: lost \d events? .*\n)*", tool.wait().stderr)
    starts = [line["start"] for line in json_lines((tmp_path / "a.jsonl").read_text())]
    changes = sum(one != following for one, following in zip(starts, starts[1:]))
    assert changes + 1 == len(set(starts)) > 200


@pytest.mark.parametrize("args", [("runqlat", "--per-cgroup"), ("biolatency", "-QDF")])
def test_promtool_accepts_the_file_and_the_stream(tmp_path, args):
    work = "--", workload_path("direct_io"), "read", loop_disk().path, 100
    run(*args, "-o", tmp_path / "a.prom", 0.02, *work)
    stream = run(*args, "--format", "prometheus", 0.02, *work).stdout
    for text in (tmp_path / "a.prom").read_text(), stream:
        assert "_seconds_bucket{" in text
        sh(need("promtool"), "check", "metrics", input=text)


def test_a_foreign_file_is_refused_before_tracing(tmp_path):
    (tmp_path / "a.prom").write_text("node_load1 0.5\n")
    assert "not a Tracewell" in fails("runqlat", "-o", tmp_path / "a.prom", "1h", 1)
    assert (tmp_path / "a.prom").read_text() == "node_load1 0.5\n"


def seconds_observed(file):
    if file.suffix == ".prom":
        return read_metrics(file)[OBSERVED]
    return json.loads(run("histmerge", "-j", file).stdout)["observed_ns"] / 1e9


@pytest.mark.parametrize("name", ["a.jsonl", "a.prom"])
def test_killed_runs_leave_a_file_that_carries_on(tmp_path, name):
    file = tmp_path / name
    run("runqlat", *OURS, "-o", file, 0.01, 1)
    for delay_ms in range(0, 24, 3):
        before = seconds_observed(file)
        tool = start("runqlat", *OURS, "-o", file, 0.001)  # nearly always writing
        time.sleep(delay_ms / 1000)
        tool.stop(signal.SIGKILL, status=-signal.SIGKILL)
        assert seconds_observed(file) >= before
    run("runqlat", *OURS, "-o", file, 0.01, 1)
    assert seconds_observed(file) >= before + 0.009


@pytest.mark.parametrize("name", ["a.jsonl", "a.prom"])
def test_a_full_disk_leaves_a_file_that_carries_on(tmp_path, name):
    if sh("mount", "-t", "tmpfs", "-o", "size=128k", "small", tmp_path, status=None).returncode:
        pytest.skip("cannot mount a tmpfs")
    defer(sh, "umount", tmp_path)
    file, filler = tmp_path / name, tmp_path / "filler"
    run("runqlat", *OURS, "-o", file, 0.01, 1)
    sh("dd", "if=/dev/zero", f"of={filler}", status=1)
    before = seconds_observed(file)
    assert "No space left" in fails("runqlat", *OURS, "-o", file, 0.001)
    assert seconds_observed(file) >= before
    assert file.read_text().endswith("\n")
    filler.unlink()
    run("runqlat", *OURS, "-o", file, 0.01, 1)
    assert seconds_observed(file) >= before + 0.009


def test_each_function_has_its_own_observed_time(tmp_path):
    file = shutil.copy(ROOT / "tests/samples/runs-1/funclatency.prom", tmp_path)
    shop, elapsed = Probed(), {":item_add": 0.010526476}
    for function in ":item_add", ":item_remove":
        began = time.monotonic()
        shop.trace("funclatency", "--oncpu", "-o", file, function, doing=("items", 10))
        elapsed[function] = elapsed.get(function, 0) + time.monotonic() - began
    metrics = {name.removeprefix("tracewell_funclatency_oncpu_"): value
               for name, value in read_metrics(file).items()}
    assert "observed_seconds_total" not in metrics
    for function, calls, stored in (":item_add", 30, 0.010526476), (":item_remove", 5, 0):
        labels = f'{{function="{function}"}}'
        assert metrics["seconds_count" + labels] == calls
        assert stored < metrics["observed_seconds_total" + labels] < elapsed[function]


@pytest.mark.parametrize("tool, count, first, other, label", [
    ("runqlat", [1], ["--comm", "a"], ["--comm", "b"], "--comm b"),
    ("biolatency", [1], ["-D", *OURS], ["-D", "--comm=b"], "--comm b"),
    ("tcpretrans", [], ["--port", 1], ["--port", 2, "-4"], "--ipv4 --port 2"),
])
def test_runs_with_another_filter_have_their_own_series(tmp_path, tool, count, first, other, label):
    file, observed = tmp_path / "a.prom", f"tracewell_{tool}_observed_seconds_total"
    run(tool, *first, "-o", file, 0.01, *count)
    before = read_metrics(file)
    run(tool, *other, "-o", file, 0.01, *count)
    after = read_metrics(file)
    assert before.items() < after.items() and after[f'{observed}{{filter="{label}"}}'] >= 0.01
    run(tool, *first, "-o", file, 0.01, *count)
    assert read_metrics(file)[observed] >= before[observed] + 0.01
    sh(need("promtool"), "check", "metrics", input=file.read_text())


def free_address():
    return f"127.0.0.1:{free_port()}"


def start_fleet(folder, hosts):
    """Serves each host's folder, and returns a function that asks Prometheus for one number."""
    targets = []
    for host in hosts:
        targets.append(free_address())
        spawn(need("prometheus-node-exporter"), f"--web.listen-address={targets[-1]}",
              "--collector.disable-defaults", "--collector.textfile",
              f"--collector.textfile.directory={host}")
    config = folder / "prometheus.yml"
    config.write_text(json.dumps({"global": {"scrape_interval": "500ms"}, "scrape_configs": [
        {"job_name": "node", "static_configs": [{"targets": targets}]}]}))
    address = free_address()
    server = spawn(need("prometheus"), f"--config.file={config}", f"--web.listen-address={address}",
                   f"--storage.tsdb.path={folder / 'data'}")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(query):
        time.sleep(0.05)
        url = f"http://{address}/api/v1/query?query={urllib.parse.quote(query)}"
        with direct.open(url) as reply:
            result = json.load(reply)["data"]["result"]
        return float(result[0]["value"][1]) if result else None

    wait_until(lambda: "Server is ready" in server.errors())
    return ask


def p99_bucket(files, primed, weights):
    """The bounds of the bucket that holds the 99th percentile of the files' weighted gains."""
    totals = {}
    for file, before, weight in zip(files, primed, weights):
        for series, count in read_metrics(file).items():
            if bound := re.search(r'le="(.*)"', series):
                gain = (count - before[series]) * weight
                totals[float(bound[1])] = totals.get(float(bound[1]), 0) + gain
    high = min(bound for bound, count in totals.items() if count >= 0.99 * max(totals.values()))
    return high / 2, high


@pytest.mark.long
def test_the_documented_query_gives_a_fleets_p99(tmp_path):
    query = re.search(r"^histogram_quantile\(0\.99.*", (ROOT / "docs/cron.md").read_text(), re.M)[0]
    files = [tmp_path / host / "runqlat.prom" for host in ("calm", "busy")]
    for file in files:
        file.parent.mkdir()
        run("runqlat", "-o", file, "--", workload_path("contend"), "pingpong", 2, 1)
    primed = [read_metrics(file) for file in files]
    ask = start_fleet(tmp_path, [file.parent for file in files])
    wait_until(lambda: ask(f"count(count_over_time({OBSERVED}[1h]) >= 2)") == 2)

    for file, work in zip(files, [("pingpong", 2, 500), ("hog", 8, 60)]):
        run("runqlat", "-o", file, "--", workload_path("contend"), *work)
    events = sum(read_metrics(file)["tracewell_runqlat_seconds_count"] for file in files)
    wait_until(lambda: ask("sum(tracewell_runqlat_seconds_count)") == events)

    # rate() stretches each host's increase by how late its last scrape was.
    bounds = p99_bucket(files, primed, (1, 2)) + p99_bucket(files, primed, (2, 1))
    assert min(bounds) <= ask(query) <= max(bounds)
    assert ask("sum(node_textfile_scrape_error)") == 0
