"""For tests of naming: variants of tests/workloads/named.c, and short profiles of them."""
from pathlib import Path

from .machine import HERTZ, IN_GUEST, ROOT, need, workload_path
from .parse import parse_folded, weight
from .process import sh, spawn, start
from .procfs import held, let_run

PROFILE = ("-f", "-U", "-F", HERTZ)
SPIN_S = 0.3 if IN_GUEST else 0.12


def renamed(path, leaf):
    """Copies the built workload, with another name of the same length for its leaf."""
    assert len(leaf) == len("static_leaf")
    image = Path(workload_path("named")).read_bytes()
    path.write_bytes(image.replace(b"static_leaf", leaf.encode()))
    path.chmod(0o755)
    return path


def build(path, *flags):
    sh(need("gcc"), "-O2", "-g", ROOT / "tests/workloads/named.c", *flags, "-o", path)
    return path


def launch(*argv):
    process = spawn(*argv)
    process.greeting = process.readline()
    assert process.greeting.startswith("ready")
    return process


def let_spin(*pids):
    """Waits until each process has had enough of a CPU to be sampled many times."""
    let_run(SPIN_S, *pids)


def start_profile(*pids, options=(), **keywords):
    return start("profile", *PROFILE, "-p", ",".join(map(str, pids)), *options, **keywords)


def profile(*pids, **keywords):
    with held(*pids):
        tool = start_profile(*pids, **keywords)
    let_spin(*pids)
    with held(*pids):
        return parse_folded(tool.stop().stdout)


def mostly(stacks, *chain):
    assert weight(stacks, *chain) >= 0.8 * weight(stacks) > 0, stacks


def of(stacks, comm):
    return [stack for stack in stacks if stack.frames[0] == comm]


def frames_in(stacks):
    return {frame for stack in stacks for frame in stack.frames[1:]}
