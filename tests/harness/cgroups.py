"""Temporary cgroups in the v2 tree."""
import tempfile
from pathlib import Path

import pytest

from .cleanup import defer
from .process import wait_until


def _own_cgroup():
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    root = next((fields[1] for fields in mounts if fields[2] == "cgroup2"), None)
    if not root:
        pytest.skip("cgroup v2 is not mounted")
    return root + Path("/proc/self/cgroup").read_text().split("0::")[1].strip()


class Cgroup:
    def __init__(self, parent=None):
        self._home = Path(_own_cgroup())
        self.path = Path(tempfile.mkdtemp(prefix="tracewell-",
                                          dir=parent.path if parent else self._home))
        self.path.chmod(0o755)
        defer(wait_until, self._try_remove)

    def add(self, pid):
        (self.path / "cgroup.procs").write_text(str(pid))

    def _try_remove(self):
        try:
            for pid in (self.path / "cgroup.procs").read_text().split():
                (self._home / "cgroup.procs").write_text(pid)
            self.path.rmdir()
        except OSError:  # a process is still on its way out
            pass
        return not self.path.exists()
