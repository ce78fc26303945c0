"""What /proc says of a process, and waiting for it to say so."""
import os
import re
from pathlib import Path

from .process import wait_until


def _stat(folder):
    """The fields from the state on."""
    return Path(folder, "stat").read_text().rpartition(")")[2].split()


def threads_of(pid):
    return sorted(int(path.name) for path in Path(f"/proc/{pid}/task").iterdir())


def child_of(pid):
    """Such as the program that 'unshare --fork' runs."""
    return int(wait_until(Path(f"/proc/{pid}/task/{pid}/children").read_text).split()[0])


def kilobytes(pid, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def cpu_ns(tid):
    return int(Path(f"/proc/{tid}/task/{tid}/schedstat").read_text().split()[0])


def cpu_seconds(pid):
    """Of all of its threads, in whole ticks."""
    return sum(map(int, _stat(f"/proc/{pid}")[11:13])) / os.sysconf("SC_CLK_TCK")


def let_run(seconds, *pids):
    """Waits until each process has used that much more CPU time."""
    goals = {pid: cpu_seconds(pid) + seconds for pid in pids}
    wait_until(lambda: all(cpu_seconds(pid) >= goal for pid, goal in goals.items()))


def wait_until_asleep(pid, name=""):
    """Waits until no thread whose name starts so has run between two looks.

    Returns each one's schedstat: its CPU time, its time waiting for a CPU, and its turns on one.
    """
    def look():
        tasks = [task for task in Path(f"/proc/{pid}/task").iterdir()
                 if not name or (task / "comm").read_text().startswith(name)]
        return all(_stat(task)[0] == "S" for task in tasks) and {
            int(task.name): tuple(map(int, (task / "schedstat").read_text().split()))
            for task in tasks}

    def look_twice():
        try:
            return (first := look()) == look() and first
        except (FileNotFoundError, ProcessLookupError):
            assert Path(f"/proc/{pid}").exists()
            return False  # a thread has just ended

    return wait_until(look_twice)
