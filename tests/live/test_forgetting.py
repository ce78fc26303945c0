"""A stack tool on a host that keeps deploying new programs."""
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import (BUILD, Cgroup, need, parse_folded, sh, spawn, start, wait_until, weight,
                     workload_path)
from harness.stacks import ready

pytestmark = pytest.mark.host_only
NAPS = ("offcputime", "-fvU", "--exact", "--state", "S", "-i", 0.05)


def inside(group):
    return "sh", "-c", f'echo $$ >{group.path}/cgroup.procs; exec "$@"', "sh"


def open_under(folder, pid):
    listing = sh("ls", "-l", f"/proc/{pid}/fd", status=None).stdout
    return set(re.findall(rf"{folder}/(\w+)", listing))


def test_programs_that_have_gone_are_closed_and_leave_no_name_behind(tmp_path):
    group, image = Cgroup(), Path(workload_path("chain")).read_bytes()
    steady = ready("chain", "plain", 0, prefix=inside(group))
    tracer = start(*NAPS, "--cgroup", group.path)
    names = []

    def deploy():
        """A copy whose function middle() has the program's own name."""
        names.append(f"v{len(names):05}")
        path = tmp_path / names[-1]
        path.write_bytes(image.replace(b"\0middle\0", b"\0%s\0" % names[-1].encode()))
        path.chmod(0o755)
        sh(*inside(group), path, "plain", 2)
        return len(names) > 40 and not open_under(tmp_path, tracer.pid) & set(names[:40])

    wait_until(deploy)
    sh(*inside(group), tmp_path / names[0], "named", 2, "again")
    stacks = parse_folded(tracer.stop().stdout)
    naps = [stack for stack in stacks if "inner" in stack.frames]
    assert {(stack.frames[0], stack.frames[stack.frames.index("inner") - 1]) for stack in naps} == \
        {("chain", "middle"), ("again", names[0]), *zip(names, names)}
    assert weight(naps, "_start") == weight(naps) and steady.popen.poll() is None


def test_interpreters_come_and_go_beside_one_that_stays(tmp_path):
    group = Cgroup()
    script = "import time\ndef {0}():\n time.sleep(0.002)\nprint(flush=True)\nwhile True: {0}()"
    spawn(*inside(group), "/usr/bin/python3", "-Sc", script.format("stay")).readline()
    # So low a limit makes every report evict.
    tracer = start(*NAPS, "--stack-storage-size", 127, "--cgroup", group.path)
    names = []

    def deploy():
        names.append(f"py{len(names)}")
        path = shutil.copy(os.path.realpath("/usr/bin/python3"), tmp_path / names[-1])
        process = spawn(*inside(group), path, "-Sc", script.format(f"in_{names[-1]}"),
                        env={"PYTHONHOME": "/usr"})
        wait_until(lambda: f"in_{names[-1]} " in tracer.output())
        process.stop(9, status=-9)
        os.unlink(path)

    wait_until(lambda: deploy() or "packing kept" in tracer.errors())
    deploy()
    wait_until(lambda: not open_under(tmp_path, tracer.pid))
    stacks = [stack for stack in parse_folded(tracer.stop().stdout)
              if any("clock_nanosleep" in frame for frame in stack.frames)]
    pairs = {(stack.frames[0], frame.split()[0]) for stack in stacks for frame in stack.frames
             if frame.endswith("(<string>)") and not frame.startswith("<module>")}
    assert pairs == {("python3", "stay"), *((name, f"in_{name}") for name in names)}
    staying = [stack for stack in stacks if stack.frames[0] == "python3"]
    assert weight(staying, "_start") == weight(staying, "stay (<string>)") == weight(staying) > 0


def test_java_frames_keep_their_names_through_evictions():
    jvm = spawn(need("java"), "-Xint", "-cp", BUILD / "workloads/JavaTour", "JavaTour", "spin")
    assert jvm.readline() == "ready"
    tracer = start("profile", "-fvU", "-F", 499, "-i", 0.02, "--stack-storage-size", 127,
                   "-p", jvm.pid)
    wait_until(lambda: tracer.errors().count("eviction kept") >= 10 and
               tracer.output().count("JavaTour.inner") >= 50)
    chain = tuple(f"JavaTour.{name}" for name in ("spin", "outer", "middle", "inner"))
    inner = [stack for stack in parse_folded(tracer.stop().stdout)
             if stack.has(chain[-1]) and not stack.has("[truncated]")]
    assert weight(inner, *chain) == weight(inner) > 0
