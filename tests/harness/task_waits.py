"""What taskwait's tests of each language share."""
import pytest

from .machine import IN_GUEST
from .parse import parse_folded, weight
from .process import start


def assert_times_agree(target, frame_of):
    """The target prints names and nanoseconds, by its own clock. frame_of() makes each a frame."""
    # A sampler that waits for a CPU takes fewer samples.
    tracer = start("taskwait", "-f", "-p", target.pid, "-F", 499, prefix=("nice", "-n", -15))
    target.send()
    words = target.readline().split()
    stacks = parse_folded(tracer.stop().stdout)
    own_us = {name: int(ns) / 1000 for name, ns in zip(words[::2], words[1::2])}
    assert len(own_us) >= 3
    assert {name: weight(stacks, frame_of(name)) for name in own_us} == \
        pytest.approx(own_us, rel=0.25 if IN_GUEST else 0.05)
    assert weight(stacks, "[truncated]") < 0.01 * weight(stacks)
