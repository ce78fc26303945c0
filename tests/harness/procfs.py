"""What /proc says of a process, and waiting for it to say so."""
import contextlib
import os
import re
import signal
from pathlib import Path

from .machine import IN_GUEST
from .process import wait_until


def _stat(folder):
    """The fields from the state on."""
    return Path(folder, "stat").read_text(errors="replace").rpartition(")")[2].split()


def threads_of(pid):
    return sorted(int(path.name) for path in Path(f"/proc/{pid}/task").iterdir())


def child_of(pid):
    """Such as the program that 'unshare --fork' runs."""
    return int(wait_until(Path(f"/proc/{pid}/task/{pid}/children").read_text).split()[0])


def kilobytes(pid, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def descriptor_infos(pid):
    text = ""
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):  # it has just been closed
            text += path.read_text()
    return text


def cpu_ns(tid):
    return int(Path(f"/proc/{tid}/task/{tid}/schedstat").read_text().split()[0])


def stolen_ns():
    """What a hypervisor took from all CPUs, in whole ticks. cpu_ns() leaves that out."""
    return int(Path("/proc/stat").read_text().split()[8]) * 10**9 // os.sysconf("SC_CLK_TCK")


def cpu_seconds(pid):
    """Of all of its threads, in whole ticks."""
    return sum(map(int, _stat(f"/proc/{pid}")[11:13])) / os.sysconf("SC_CLK_TCK")


def let_run(seconds, *pids):
    """Waits until each process has used that much more CPU time."""
    goals = {pid: cpu_seconds(pid) + seconds for pid in pids}
    wait_until(lambda: all(cpu_seconds(pid) >= goal for pid, goal in goals.items()))


def _of_each_thread(pid, read):
    found = []
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
            found.append(read(task))
    return found


def let_switch(count, pid):
    """Waits until its threads have had that many more turns on a CPU."""
    def turns():
        return sum(_of_each_thread(
            pid, lambda task: int((task / "schedstat").read_text().split()[2])))

    goal = turns() + count
    wait_until(lambda: turns() >= goal)


def children_of(pid):
    lists = _of_each_thread(pid, lambda task: (task / "children").read_text())
    return [int(word) for text in lists for word in text.split()]


def is_working(pid, apart_from=None):
    """Whether a tool, or a child that it may be waiting for, wants a CPU or a disk."""
    family = {pid, *children_of(pid)} - {apart_from}
    return any(state in "RD" for member in family
               for state in _of_each_thread(member, lambda task: _stat(task)[0]))


def let_catch_up(tool):
    """Waits until a tool has dealt with all that woke it."""
    wait_until(lambda: wait_until_asleep(tool.pid) and not is_working(tool.pid))


@contextlib.contextmanager
def held(*pids):
    """Stops spinners in a guest, whose CPUs share an emulator, while a tool starts or reports.

    Not those with several threads, since a stop wakes the sleeping ones, which are then sampled.
    """
    stopped = [pid for pid in pids if IN_GUEST and len(threads_of(pid)) == 1]
    for pid in stopped:
        os.kill(pid, signal.SIGSTOP)
    yield
    for pid in stopped:
        os.kill(pid, signal.SIGCONT)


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
