"""histmerge on snapshots that say who was to blame."""
import collections
import json
import re

import pytest

from harness import ROOT, json_lines, run

SAMPLE = ROOT / "tests/samples/runqlat-blame-1.jsonl"
LINES = json_lines(SAMPLE.read_text())


def shares(*lines):
    found = collections.Counter()
    for entry in (entry for line in lines for entry in line["blame"]):
        found[entry.get("cause") or (entry["comm"], entry["pid"], entry["service"])] += entry["ns"]
    return found


def merge(*lines, status=0):
    return run("histmerge", "-j", status=status,
               input="".join(json.dumps(line) + "\n" for line in lines))


def test_blame_is_merged_exactly():
    [total] = json_lines(run("histmerge", "-j", SAMPLE).stdout)
    assert shares(total) == shares(*LINES) and len(total["blame"]) == len(shares(total))
    assert json_lines(merge(total).stdout)[0]["blame"] == total["blame"]


def test_the_waits_of_a_run_without_blame_are_other():
    plain = {key: value for key, value in LINES[1].items() if key != "blame"}
    [total] = json_lines(merge(LINES[0], plain).stdout)
    assert shares(total) == shares(LINES[0]) + collections.Counter(other=plain["sum_ns"])
    assert "blame" not in merge(plain).stdout


@pytest.mark.parametrize("blame", [[], 5, [{"cause": "idle", "ns": 2 ** 62}],
                                   [{"comm": "a", "ns": LINES[0]["sum_ns"]}]])
def test_a_wrong_list_is_refused(blame):
    assert "blame" in merge({**LINES[0], "blame": blame}, status=1).stderr


def test_a_line_of_very_many_holders_can_be_read_again():
    def crowded(line, first_pid):
        many = [{"comm": "cc1", "pid": first_pid + i, "service": "build.service", "ns": 1}
                for i in range(9000)]
        return {**line, "blame": [*many, {"cause": "idle", "ns": line["sum_ns"] - len(many)}]}

    merged = merge(crowded(LINES[0], 1), crowded(LINES[1], 10001)).stdout
    [total] = json_lines(run("histmerge", "-j", input=merged).stdout)
    assert sum(entry["ns"] for entry in total["blame"] if entry.get("comm") == "cc1") == 18000


def test_metrics_add_up_to_the_histograms_sum_and_have_no_pid():
    text = run("histmerge", "--format", "prometheus", SAMPLE).stdout
    series = re.findall(r"^tracewell_runqlat_blame_seconds_total{(.*)} (\S+)$", text, re.M)
    assert all(re.fullmatch(r'cause="\w+"(,holder="[^"]+")?', labels) for labels, _ in series)
    assert sum(round(float(value) * 1e9) for _, value in series) == sum(shares(*LINES).values())


def test_text_keeps_a_hostile_name_on_its_row():
    entry = {"comm": "a\n\x1b[2J", "pid": 7, "service": "b\n", "ns": LINES[0]["sum_ns"]}
    text = run("histmerge", input=json.dumps({**LINES[0], "blame": [entry]})).stdout
    assert re.search(r"\n +100.00% .*s  a\?\?\[2J \(7\) +b\?\n$", text)
