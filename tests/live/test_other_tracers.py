"""flamegraph's totals from real runs of perf and bpftrace equal those tools' own."""
import re

import pytest

from harness import need, run, sh, spawn
from harness.pictures import svg_boxes
from harness.stacks import spinner

pytestmark = pytest.mark.host_only


def total_of(text):
    result = run("flamegraph", input=text)
    assert result.stderr == ""
    root = next(iter(svg_boxes(result.stdout)))
    return int(re.match(r"all \((\d+) ", root.replace(",", ""))[1])


@pytest.mark.parametrize("options", [
    ("-e", "cpu-clock", "-F", 997, "-g"), ("-e", "cpu-clock", "-F", 997),
    ("-e", "page-faults", "-c", 3, "--call-graph", "fp")], ids=["stacks", "leaves", "faults"])
def test_perf_script(tmp_path, options):
    perf, data = need("perf"), tmp_path / "perf.data"
    sh(perf, "record", "--no-buildid", "--no-bpf-event", "-o", data, *options, "--",
       "sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done")
    report = sh(perf, "report", "-i", data, "--stdio", "-g", "none", "--no-children", "-s", "comm",
                "-F", "period,comm" if "-c" in options else "sample,comm").stdout
    own = sum(int(count) for count in re.findall(r"^ +(\d+) ", report, re.M))
    assert total_of(sh(perf, "script", "-i", data).stdout) == own > 0


def test_bpftrace():
    target = spinner("chain_fp")
    tracer = spawn(need("bpftrace"), "-e", f"""profile:hz:499 /pid == {target.pid}/ {{
        if (@total >= 50) {{ exit(); }}
        else {{ @[kstack, ustack, comm] = count(); @total++; }} }}""")
    text = tracer.wait().stdout
    stacks, own = text.rsplit("@total: ", 1)
    assert total_of(stacks) == int(own) == 50
