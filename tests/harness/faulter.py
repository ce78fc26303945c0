"""Driving tests/workloads/faulter.c."""
import pytest

from .stacks import ready


@pytest.fixture
def faulter():
    return ready("faulter")


def work(faulter, touches=0, fills=0, naps=0):
    """Returns the context switches that the kernel counted meanwhile."""
    faulter.send(f"{touches} {fills} {naps}")
    return int(faulter.readline())
