"""Command prefixes under which a tool has fewer privileges, or sees another host."""
import os
import re
from pathlib import Path

import pytest

from .machine import IN_GUEST, need, set_sysctl


def has_memlock_accounting():
    return [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] < [5, 11]


def as_nobody(*capabilities):
    granted = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    return (need("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups",
            f"--inh-caps={granted}", f"--ambient-caps={granted}")


def _with_room_for_maps():
    return ("prlimit", "--memlock=-1") * has_memlock_accounting()


def with_bpf_and_perfmon():
    return _with_room_for_maps() + as_nobody("bpf", "perfmon")


def limited_to(capabilities):
    """Root, with only these, and still allowed perf events."""
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        if not IN_GUEST:
            pytest.skip("kernel.perf_event_paranoid allows perf events to CAP_SYS_ADMIN alone")
        set_sysctl("kernel/perf_event_paranoid", 2)
    return (*_with_room_for_maps(), need("setpriv"), f"--bounding-set=-all,{capabilities}")


def with_mocked(folder, setup=":"):
    """A prefix under which a folder of /sys is an empty tmpfs, until `setup` fills it."""
    return (need("unshare"), "-m", "sh", "-ec",
            f'mount -t tmpfs mock {folder}; {setup}; exec "$@"', "sh")
