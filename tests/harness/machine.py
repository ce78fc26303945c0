"""Where the tests run, and where the programs under test are."""
import os
import shutil
from pathlib import Path

import pytest

from .cleanup import defer

ROOT = Path(__file__).parents[2]
BUILD = ROOT / os.environ.get("TRACEWELL_BUILD", "build")
BIN = ROOT / os.environ.get("TRACEWELL_BIN", BUILD / "bin")
TOOLS = sorted({source.stem for source in (ROOT / "tools").glob("*.c")} - {"tracewell"})
TRACERS = [tool for tool in TOOLS if ".skel.h" in (ROOT / f"tools/{tool}.c").read_text()]
# Even with -p, these take the stack of whatever process a waking interrupt lands on.
WAKER_TOOLS = ["wakeuptime", "offwaketime"]
ARCH = os.uname().machine
IN_GUEST = "VMRUN_KERNEL" in os.environ
# Any faster, and an emulated CPU does little but take samples.
HERTZ = 149 if IN_GUEST else 499


def scaled(amount):
    """An amount of work that would take an emulator minutes."""
    return amount // 20 if IN_GUEST else amount


def stretched(lifetime):
    """A short life of a workload, of which an emulator would spend most in starting it."""
    return lifetime * 8 if IN_GUEST else lifetime


def kept_from_host(names):
    """Parameters that begin with a tool's name: guest_only if no target can confine the tool."""
    return [pytest.param(name, marks=pytest.mark.guest_only)
            if name.startswith((*WAKER_TOOLS, "usecheck")) else name for name in names]


def on_host_if_allowed(names):
    """Such parameters, guest_only for WAKER_TOOLS and host_only for the others."""
    return [pytest.param(name, marks=pytest.mark.guest_only if name.startswith(tuple(WAKER_TOOLS))
                         else pytest.mark.host_only) for name in names]


def tool_path(name):
    return str(BIN / name)


def workload_path(name):
    path = BUILD / "workloads" / name
    if not path.exists() and "TRACEWELL_CROSS" in os.environ:
        pytest.skip(f"the workload {name} is not cross-built")
    return str(path)


def need(program):
    """Returns the path of an installed program, or skips the test."""
    path = shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    return path or pytest.skip(f"{program} is not installed")


def set_sysctl(name, value):
    """Until the test ends. For guests only."""
    assert IN_GUEST
    path = Path("/proc/sys", name)
    defer(path.write_text, path.read_text())
    path.write_text(str(value))
