"""The language runtimes under test: Debian's, or those that 'make test-runtimes' has fetched."""
import os
import re
from pathlib import Path

from .process import sh


def installed(name, program, debians):
    """Paths of a program, one for each release."""
    folder = os.environ.get("TRACEWELL_RUNTIMES")
    if not folder:
        return [debians]
    found = sorted(Path(folder).glob(f"{name}-*/{program}"))
    assert found, f"no {name} in {folder}"
    return [str(path) for path in found]


def release_of(path):
    """A test's id."""
    return next((part for part in Path(path).parts if "-" in part), "debian")


def patch_export(file, symbol, data):
    """Puts other bytes in a variable that a private copy of a program or library exports."""
    address = int(re.search(rf"^(\w+) \w {symbol}$", sh("nm", "-Dp", file).stdout, re.M)[1], 16)
    offset = next(int(offset, 16) + address - int(start, 16) for offset, start, size in
                  re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", sh("readelf", "-lW", file).stdout)
                  if 0 <= address - int(start, 16) < int(size, 16))
    with open(file, "r+b") as stream:
        stream.seek(offset)
        stream.write(data)
