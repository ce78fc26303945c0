"""Go's pprof reads the stored profiles, which a unit test holds equal to what we write today."""
import pytest

from harness import ROOT, parse_folded
from harness.pictures import folded_top, pprof, pprof_top

pytestmark = pytest.mark.host_only
STORED = ROOT / "tests/samples/stacks"


@pytest.mark.parametrize("name, option", [("cpu", "-sample_index=samples"), ("chain", "-unit=us")])
def test_totals_and_functions_equal_the_folded_files(name, option):
    stacks = parse_folded((STORED / f"{name}.folded").read_text())
    assert pprof_top(STORED / f"{name}.pb.gz", option) == folded_top(stacks)


def test_types_labels_and_mappings():
    raw = pprof(STORED / "cpu.pb.gz", "-raw")
    for part in ("PeriodType: cpu nanoseconds\nPeriod: 10000000\n", "samples/count cpu/nanoseconds",
                 "50  500000000:", "thread:[app]", "pid:[40] tid:[42]", "/bin/app ab12 [FN]",
                 "0x2004 M=2 read", "Duration: 2s"):
        assert part in raw

    raw = pprof(STORED / "chain.pb.gz", "-raw")
    for part in ("off_cpu/nanoseconds", "5120000:", "waker:[feeder]", "waker_tid:[53]"):
        assert part in raw


def test_a_samples_own_labels():
    stored = STORED / "labels.pb.gz"
    assert pprof_top(stored, "-tagfocus=service=web", "-relative_percentages")[0] == 8
    assert 'service:[db"]' in pprof(stored, "-raw")
