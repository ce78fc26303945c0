"""Kernel frames against /proc/kallsyms, which the tools read only where they cannot ask."""
import bisect
import re
from collections import defaultdict
from pathlib import Path

import pytest

from harness import run

FRAME = re.compile(r"^ +0x([0-9a-f]+) (\S+)\+0x([0-9a-f]+) \[kernel\]$", re.M)


def listed_names():
    names = defaultdict(set)
    for line in Path("/proc/kallsyms").read_text().splitlines():
        address, _, name = line.split()[:3]
        names[int(address, 16)].add(name)
    return names


@pytest.mark.slow
def test_kernel_frames_are_those_of_kallsyms():
    frames = set(FRAME.findall(run("profile", "-KA", "-F", 499, "--", "timeout", 0.5, "sh", "-c",
                                   "while :; do /bin/true; done", status=124).stdout))
    names = listed_names()
    starts = sorted(names)

    assert len(frames) > 20
    for address, name, offset in frames:
        address, offset = int(address, 16), int(offset, 16)
        if offset:  # or else it may lie in the function's landing pad
            assert starts[bisect.bisect_left(starts, address) - 1] == address - offset
        assert name in names[starts[bisect.bisect_left(starts, address - offset)]]


@pytest.mark.smoke
def test_kallsyms_is_read_only_where_the_kernel_cannot_be_asked():
    can_ask = b"\0bpf_kallsyms_lookup_name\0" in Path("/sys/kernel/btf/vmlinux").read_bytes()
    result = run("offcputime", "-vfK", "--", "sleep", 0.1)

    assert "do_nanosleep;schedule;__schedule" in result.stdout
    assert ("reading all of /proc/kallsyms" in result.stderr) != can_ask
