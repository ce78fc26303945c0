"""Which runtimes' steps a run loads, and what becomes of a runtime that turns up later."""
import re
import sys
import time

import pytest

from harness import IN_GUEST, ROOT, need, parse_folded, run, spawn, start, stretched, weight
from harness.procfs import cpu_ns, let_run

pytestmark = pytest.mark.slow
HERTZ = 19 if IN_GUEST else 199
SETTLED_S = 1.05
PHP_TOUR = ROOT / "tests/workloads/php_tour.php"
PHP_JIT = ("-dzend_extension=opcache", "-dopcache.enable_cli=1", "-dopcache.jit=function",
           "-dopcache.jit_buffer_size=8M")
EXEC_ON_A_LINE = "import os, sys; print(flush=True); input(); os.execv(sys.argv[1], sys.argv[1:])"


def loaded(*target):
    return int(re.search(r"BPF has the steps of (\d+) runtimes",
                         run("profile", "-v", "--check", *target).stderr)[1])


def test_settled_processes_get_only_python_and_their_own_runtimes():
    native, shell = spawn("cat"), spawn("sh", "-c", "read line")
    php = spawn(need("/usr/bin/php"), "-n", "-r", 'echo "\\n"; fgets(STDIN);')
    php.readline()
    time.sleep(SETTLED_S)
    every = loaded("--", "true")

    assert every > 2
    assert loaded("-p", native.pid) == 1
    assert loaded("-p", f"{native.pid},{php.pid}") == 2
    assert loaded("--children", "-p", native.pid) == loaded("-p", shell.pid) == every


def trace_across_exec(process):
    tool = start("profile", "-F", HERTZ, "-U", "-f", "-p", process.pid)
    process.send()
    assert process.readline().startswith("ready")
    start_up_s = cpu_ns(process.pid) / 1e9
    let_run(stretched(0.3) + 3 * start_up_s, process.pid)
    result = tool.stop()
    return parse_folded(result.stdout), result.stderr


def test_a_script_that_ends_in_an_interpreter_gets_its_frames():
    stacks, errors = trace_across_exec(spawn(
        "sh", "-c", 'read line; exec "$@"', "sh", need("/usr/bin/php"), "-n", PHP_TOUR, "spin"))

    assert errors == ""
    assert weight(stacks, "Tour\\spin (php_tour.php)") > 0.7 * weight(stacks), stacks


def test_a_python_that_comes_unforeseen_gets_its_frames():
    script = "def spin():\n while True: pass\nprint('ready', flush=True); spin()"
    process = spawn(need("/usr/bin/perl"), "-e", '$| = 1; print "\\n"; <STDIN>; exec @ARGV',
                    need("/usr/bin/python3"), "-Sc", script)
    process.readline()
    time.sleep(SETTLED_S)
    stacks, errors = trace_across_exec(process)

    assert errors == ""
    assert weight(stacks, "spin (<string>)") > 0.7 * weight(stacks), stacks


def test_another_interpreter_that_comes_unforeseen_gives_native_stacks_and_one_line():
    """Its JIT's code is stepped in user space."""
    process = spawn(sys.executable, "-Sc", EXEC_ON_A_LINE, need("/usr/bin/php"), "-n", *PHP_JIT,
                    PHP_TOUR, "spin")
    process.readline()
    time.sleep(SETTLED_S)
    stacks, errors = trace_across_exec(process)

    assert re.fullmatch(r"profile: stacks have no PHP frames, because /usr/bin/php\S+ was loaded "
                        r"after the trace began; run the tool again\n", errors)
    assert weight(stacks, "zend_execute", "execute_ex") > 0.7 * weight(stacks), stacks
    assert weight(stacks, "[truncated]") <= 0.1 * weight(stacks), stacks
    assert not any("php_tour.php" in frame for stack in stacks for frame in stack.frames)
