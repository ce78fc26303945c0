"""--per-service and --label in the stack tools."""
import re
from collections import Counter

import pytest

from harness import HERTZ, Cgroup, json_lines, parse_folded, start, weight
from harness.pictures import pprof, svg_boxes
from harness.procfs import let_run, let_switch
from harness.stacks import ready


def two_services():
    """Gives their common cgroup, and each one's process by the end of its name."""
    parent, processes = Cgroup(), {}
    for _ in range(2):
        group, process = Cgroup(parent), ready("chain", "plain", 0)
        group.add(process.pid)
        processes[group.path.name] = process.pid
    return parent, processes


def totals_by_service(lines, processes):
    totals = Counter()
    for record in json_lines(lines.read_text()):
        assert record["env"] == "prod"
        assert record["pid"] == processes[record["service"].rpartition("/")[2]]
        totals[record["service"]] += record["value"]
    assert len(totals) == 2
    return totals


@pytest.fixture(autouse=True)
def outside_any_unit():
    with open("/proc/self/cgroup") as cgroups:
        if re.search(r"\.(service|scope)\b|[0-9a-f]{64}", cgroups.read()):
            pytest.skip("every cgroup made here belongs to the tests' own unit or container")


@pytest.mark.parametrize("tool, options", [
    ("offcputime", ()), ("offcputime", ("--stacks-at-switch-out",)),
    ("offwaketime", ()), ("wakeuptime", ()),
    ("stackcount", ("-P", "t:sched:sched_switch"))],
    ids=["resume", "switch-out", "chain", "waker", "events"])
def test_each_stack_is_under_its_own_service(tool, options, tmp_path):
    _, processes = two_services()
    lines, folded = tmp_path / "a.jsonl", tmp_path / "a.folded"
    tracer = start(tool, *options, "--per-service", "--label", "env=prod", "-o", lines,
                   "-o", folded, "-p", ",".join(map(str, processes.values())))
    for pid in processes.values():
        let_switch(20, pid)
    tracer.stop()
    assert {stack.frames[0] for stack in parse_folded(folded.read_text())} == \
        set(totals_by_service(lines, processes))


@pytest.mark.host_only
def test_every_format_of_a_profile_tells_services_apart(tmp_path):
    parent, processes = two_services()
    paths = [tmp_path / f"a.{end}" for end in ("jsonl", "folded", "pb.gz", "svg", "txt")]
    lines, folded, profile, picture, text = paths
    tracer = start("profile", "-F", HERTZ, "--per-service", "--label", "env=prod",
                   "--cgroup", parent.path, *(f"-o{path}" for path in paths))
    for pid in processes.values():
        let_run(0.1, pid)
    tracer.stop()
    for service, total in totals_by_service(lines, processes).items():
        assert weight(parse_folded(folded.read_text()), service, "chain") == total
        assert any(box.startswith(f"{service} ({total} samples")
                   for box in svg_boxes(picture.read_text()))
        assert re.search(rf"^    service: +{service}$", text.read_text(), re.M)
        chosen = pprof(profile, "-top", "-sample_index=samples", "-nodefraction=0",
                       f"-tagfocus=service=^{service}$")
        assert f"accounting for {total}," in chosen
    assert re.search(r"env: Total.*\n.*100%\): prod", pprof(profile, "-tags"))


@pytest.mark.host_only
def test_a_service_takes_the_place_of_stackcounts_empty_root():
    parent, processes = two_services()
    tracer = start("stackcount", "-fU", "--per-service", "--cgroup", parent.path,
                   "t:sched:sched_switch")
    for pid in processes.values():
        let_switch(5, pid)
    roots = {stack.frames[:2] for stack in parse_folded(tracer.stop().stdout)
             if "main" in stack.frames}
    assert {(service.rpartition("/")[2], first) for service, first in roots} == \
        {(name, "_start") for name in processes}
