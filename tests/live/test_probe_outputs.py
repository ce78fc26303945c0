"""Each probe tool gives one run's data to several outputs."""
import re

import pytest

from harness import json_lines, parse_folded, weight
from harness.probed import Probed, probe_counts

CALLS = 20


@pytest.fixture
def trace(tmp_path):
    """Returns the standard output, and what went to a file with each ending."""
    def run_tool(tool, endings, *args):
        paths = [tmp_path / f"out.{ending}" for ending in endings]
        outputs = [word for path in ["-", *paths] for word in ("-o", path)]
        text = Probed().trace(tool, *outputs, ":item_add", *args, doing=("items", CALLS))
        return [text] + [path.read_text() for path in paths]
    return run_tool


def test_funccount(trace):
    text, copy, stored = trace("funccount", ["txt", "jsonl"])
    assert re.search(rf"^item_add +{CALLS}$", text, re.M)
    assert text == copy + "Detaching...\n"
    assert probe_counts(stored) == {"item_add": CALLS}


@pytest.mark.parametrize("args, function, titles", [([], ":item_add", []),
                                                    (["-F"], "item_add", ["Function = item_add"])])
def test_funclatency(trace, args, function, titles):
    text, stored, metrics = trace("funclatency", ["jsonl", "prom"], *args)
    assert re.findall(r"^.*unction = .*$", text, re.M) == titles
    assert f"count: {CALLS}\n" in text
    [line] = json_lines(stored)
    assert (line["function"], line["count"]) == (function, CALLS)
    assert re.search(rf'_count{{.*function="{function}".*}} {CALLS}$', metrics, re.M)


def test_stackcount(trace):
    text, folded = trace("stackcount", ["folded"])
    assert weight(parse_folded(folded), "item_add") == CALLS
    assert sum(map(int, re.findall(r"^ +(\d+)$", text, re.M))) == CALLS


@pytest.mark.parametrize("tool, args", [("probesnoop", ["arg1:s32"]),
                                        ("funclatency", ["--slower", "0", "--show", "arg1:s32"])])
def test_events_with_stacks(trace, tool, args):
    text, stored = trace(tool, ["jsonl"], "-U", *args)
    events = json_lines(stored)
    shown = re.findall(r" item_add arg1=(\d+)\n((?:    .*\n)+)\n", text)
    assert len(events) == CALLS
    assert [(int(value), frames.split("\n")[:-1]) for value, frames in shown] == [
        (event["args"]["arg1"], [f"    {name}" for name in event["stack"]]) for event in events]
