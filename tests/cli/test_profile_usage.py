"""Mistakes in profile's events and views, which it reports before it needs any privilege."""
import pytest

from harness import fails


@pytest.mark.parametrize("args, expected", [
    (["-e", "cycle"], "--list-events"),
    (["-e", "cycles:p"], ":k or :u"),
    (["-e", "r" + "1" * 17], "rNNN"),
    (["--ratio", "cycles"], "two events"),
    (["--cpi", "-e", "cycles"], "exclude each other"),
    (["--cpi", "-f"], "a ratio needs -o"),
    (["--cpi", "--top"], "cannot be shown"),
    (["--top", "--heatmap"], "exclude each other"),
    (["--heatmap", "--format", "svg"], "needs -o FILE.html"),
])
def test_bad_usage(args, expected):
    assert expected in fails("profile", *args, status=2)
