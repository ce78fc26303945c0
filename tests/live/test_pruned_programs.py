"""A compiler or a libbpf that the pruning does not know would only make the tools slow to start."""
import re

from harness import run


def test_every_program_is_pruned():
    log = run("offcputime", "-vfK", "--", "true").stderr
    kept, given = re.search(r"on_switch needs (\d+) of its (\d+) instructions", log).groups()

    assert "is not pruned" not in log
    assert int(kept) < int(given)
