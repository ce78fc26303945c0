"""Every tool's help, and all that the root-free tools write from the samples, byte for byte."""
import os
import re

import pytest

from harness import ROOT, TOOLS, fails, run
from harness.golden import assert_is_golden

SNAPSHOTS = "snapshots-1.jsonl runs-1/runqlat.jsonl runs-1/funclatency.jsonl"
COMMANDS = {
    "flamegraph/cpu.svg": "stacks/cpu.folded",
    "flamegraph/cpu.html": "--format html stacks/cpu.folded",
    "flamegraph/chain.svg": "stacks/chain.folded",
    "flamegraph/off-cpu.svg": "--off-cpu --inverted --reverse --title T runs-1/offcputime.folded",
    "flamegraph/diff.svg": "--diff -n stacks/cpu.folded runs-1/profile.folded",
    "flamegraph/diff.html": "--diff --format html stacks/cpu.folded runs-1/profile.folded",
    "heatmap/all.txt": SNAPSHOTS,
    "heatmap/all.svg": f"--format svg {SNAPSHOTS}",
    "heatmap/all.html": f"--format html --by host {SNAPSHOTS}",
    "histmerge/all.txt": f"-e --percentiles {SNAPSHOTS}",
    "histmerge/groups.txt": f"-m --by host,disk,tid --every 1h {SNAPSHOTS}",
    "histmerge/all.jsonl": f"-j --by disk,function {SNAPSHOTS}",
    "histmerge/merged.jsonl": "-j --by function,tid runs-1/histmerge.jsonl",
    "histmerge/all.prom": f"--format prometheus --by disk {SNAPSHOTS}",
    "histmerge/one.svg": "--format svg runs-1/runqlat.jsonl",
    "histmerge/one.html": "--format html runs-1/runqlat.jsonl",
    "lookback/all.txt": "runs-1/usecheck.jsonl runs-1/tstates.jsonl",
    "lookback/all.svg": "--format svg runs-1/usecheck.jsonl runs-1/tstates.jsonl",
}


@pytest.mark.parametrize("tool", ["tracewell", *TOOLS])
def test_the_help(tool):
    assert_is_golden(f"help/{tool}.txt", run(tool, "--help").stdout)


@pytest.mark.parametrize("name", COMMANDS)
def test_what_the_samples_give(name):
    result = run(name.split("/")[0], *COMMANDS[name].split(), cwd=ROOT / "tests/samples",
                 env={**os.environ, "TZ": "UTC"})
    assert result.stderr == ""
    text = result.stdout
    for file in (ROOT / "viewer").iterdir():
        text = text.replace(file.read_text(), f"[viewer/{file.name}]\n")
    assert_is_golden(name, text)


def test_no_fixed_label_can_take_a_key_of_the_pinned_json():
    keys = {key for path in (ROOT / "tests/golden/shapes").iterdir()
            for key in re.findall(r"(?m)^\.(\w+)", path.read_text())}
    assert len(keys) > 50
    for key in keys:
        assert "do not use themselves" in fails("runqlat", "--label", f"{key}=1", status=2)


def test_the_usual_keys_of_a_fleet_are_free_for_labels():
    for key in "app cluster env mode region role team tier version zone".split():
        assert "no other --label" in fails("runqlat", *["--label", f"{key}=1"] * 2, status=2)
