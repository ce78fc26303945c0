"""Driving tests/workloads/faulter.c."""
import pytest

from .procfs import let_catch_up
from .stacks import ready


@pytest.fixture
def faulter():
    return ready("faulter")


def work(faulter, touches=0, fills=0, naps=0):
    """Returns the context switches that the kernel counted meanwhile."""
    faulter.send(f"{touches} {fills} {naps}")
    return int(faulter.readline())


def work_watched(faulter, tools, touches=0, fills=0):
    """The tools meet the code first: until they have its rules, a burst can overrun their rings."""
    first = min(touches, 1), min(fills, 1)
    work(faulter, *first)
    for tool in tools:
        let_catch_up(tool)
    work(faulter, touches - first[0], fills - first[1])
