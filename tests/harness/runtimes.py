"""The language runtimes under test: Debian's, or those that 'make test-runtimes' has fetched."""
import os
from pathlib import Path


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
