"""The language runtimes under test: Debian's, or those that 'make test-runtimes' has fetched."""
import os
from pathlib import Path

from .process import wait_until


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


def _stat(path):
    return Path(path).read_text().rpartition(")")[2].split()


def let_run(pid, cpu_seconds):
    """Waits until a process has used that much more CPU time."""
    def used():
        return sum(map(int, _stat(f"/proc/{pid}/stat")[11:13])) / os.sysconf("SC_CLK_TCK")

    goal = used() + cpu_seconds
    wait_until(lambda: used() >= goal)


def wait_until_asleep(pid, name=""):
    """Waits until no thread whose name starts so has run between two looks."""
    looks = [None]

    def is_still():
        looks.append([(_stat(task / "stat")[0], (task / "schedstat").read_text())
                      for task in Path(f"/proc/{pid}/task").iterdir()
                      if (task / "comm").read_text().startswith(name)])
        return looks[-1] == looks[-2] and all(state == "S" for state, _ in looks[-1])

    wait_until(is_still)


def only_child(pid):
    """Such as the program that 'unshare --fork' runs."""
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
