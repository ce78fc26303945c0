"""The runner's promises: each test runs once, in one of the runs that share it, and is timed."""
import json
import shutil
from collections import Counter

import pytest

from harness import ROOT, sh, spawn

TESTS = """
def test_good(): pass
def test_bad(): assert False
"""


@pytest.fixture
def suite(tmp_path):
    folder = tmp_path / "suite"
    folder.mkdir()
    shutil.copy(ROOT / "tests/conftest.py", folder)
    for name in "abc":
        (folder / f"test_{name}.py").write_text(TESTS)
    return folder


def command(suite, results, *args):
    return (ROOT / "tests/run", "pytest", f"--rootdir={suite}", suite, f"--results={results}",
            *args)


def outcomes(*files):
    return Counter(tuple(json.loads(line)[:2])
                   for file in files for line in file.read_text().splitlines())


def test_runs_that_share_claims_take_each_test_once_and_time_it(suite, tmp_path):
    files = [tmp_path / f"{name}.jsonl" for name in ("one", "other")]
    (tmp_path / "claims").mkdir()
    for run in [spawn(*command(suite, file, f"--claims={tmp_path}/claims")) for file in files]:
        run.wait(status=None)
    assert outcomes(*files) == {(outcome, f"test_{name}.py::test_{test}"): 1 for name in "abc"
                                for outcome, test in (("passed", "good"), ("failed", "bad"))}
    times = [line.split() for file in files
             for line in file.with_suffix(".seconds").read_text().splitlines()]
    assert sorted(test for _, test in times) == sorted(test for _, test in outcomes(*files))
    assert all(float(seconds) >= 0 for seconds, _ in times)


def test_a_claim_that_cannot_be_made_fails_the_run(suite, tmp_path):
    result = sh(*command(suite, tmp_path / "a.jsonl", f"--claims={tmp_path}/absent"), status=None)
    assert result.returncode and not outcomes(tmp_path / "a.jsonl")
