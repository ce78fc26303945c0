"""The kinds of test run. Each returns a Report, in which a crash counts as a failure."""
import contextlib
import json
import os
import re
import shutil
import subprocess
import threading
from collections import namedtuple
from pathlib import Path

BUILD = Path(os.environ.get("TRACEWELL_BUILD", "build"))
RESULTS = BUILD / "results"
GUEST_LIMIT_S = 7200
KERNEL_UNAVAILABLE = 123
NO_TESTS_COLLECTED = 5

Result = namedtuple("Result", "outcome test reason")
Report = namedtuple("Report", "results log")

_cross_build_lock = threading.Lock()


def capture(argv, timeout_s=None, **environment):
    limit = ["timeout", "--foreground", "-k5", str(timeout_s)] if timeout_s else []
    done = subprocess.run([*limit, *argv], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, env={**os.environ, **environment},
                          encoding="utf-8", errors="replace")
    return done.returncode, done.stdout


def describe(part, result):
    reason = f": {result.reason}" if result.reason else ""
    return f"{result.outcome.upper()} ({part}) {result.test}{reason}"


def conclude(name, results, status, log):
    if status != 0 and not any(result.outcome == "failed" for result in results):
        results.append(Result("failed", name, f"ended with status {status}"))
    return Report(results, log)


def unit(program):
    name = Path(program).name
    status, log = capture([program], 300, CMOCKA_MESSAGE_OUTPUT="STDOUT",
                          UBSAN_OPTIONS="print_stacktrace=1")
    outcomes = {"OK": "passed", "FAILED": "failed", "ERROR": "failed", "SKIPPED": "skipped"}
    results = []
    # The group is whatever the test printed, such as its reason to skip.
    for test, printed, word in re.findall(
            r"\[ RUN      \] ([^\n]+)\n(.*?)\[ +(OK|FAILED|SKIPPED) +\] \1\n", log, re.S):
        results.append(Result(outcomes[word], f"{name}::{test}", " ".join(printed.split())))
    if not results:
        results.append(Result("failed", name, "finished no test"))
    return conclude(name, results, status, log)


def fuzz(program, seconds):
    name = Path(program).name
    corpus = BUILD / "corpus" / name
    shutil.rmtree(corpus, ignore_errors=True)
    corpus.mkdir(parents=True)
    source = Path(f"tests/fuzz/{name}.c").read_text()
    for line in re.findall(r"^// seeds: (.*)", source, re.M):
        for seed in line.replace("build/", f"{BUILD}/").split():
            shutil.copy(seed, corpus)
    seeds = Path("tests/fuzz/seeds", name.removeprefix("fuzz_"))
    status, log = capture([program, "-seed=1", f"-max_total_time={seconds}", "-timeout=30",
                           "-verbosity=0", "-close_fd_mask=3", f"-artifact_prefix={program}-",
                           corpus, *([seeds] if seeds.is_dir() else [])], seconds + 120)
    return conclude(name, [] if status else [Result("passed", name, "")], status, log)


def is_cross(guest):
    return guest.endswith("-arm64") and os.uname().machine != "aarch64"


def cross_build():
    """Returns the exit status and the log. Only tests/run can turn a failed fetch into a skip."""
    status, log = capture(["tests/vm/foreign-root", "arm64"])
    if status:
        return status, log
    with _cross_build_lock:
        return capture(["make", f"BUILD={BUILD}", "arm64-tests"])


def fetch(guests):
    """Uses whatever CPU is idle. A failure shows when the guest is run."""
    os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)
    for guest in guests:
        capture(["tests/vm/vmrun", "-n", guest, "--", "true"])


def pytest_command(args, guest=None):
    python = ["env", f"TRACEWELL_PYCACHE={BUILD}/pycache", "/usr/bin/python3", "-B"]
    script = ["tests/runner/pytest_main.py", *args]
    if not guest:
        return [*python, *script]
    RESULTS.mkdir(parents=True, exist_ok=True)
    build = BUILD / "arm64" if is_cross(guest) else BUILD
    # -S saves seconds under emulation.
    return ["tests/vm/vmrun", "-m", "2G", "-t", str(GUEST_LIMIT_S), "-w", RESULTS, guest, "--",
            "env", f"TRACEWELL_BUILD={build}", f"TRACEWELL_BIN={build}/static",
            *(["TRACEWELL_CROSS=1"] if is_cross(guest) else []),
            f"TRACEWELL_BTF={os.environ.get('TRACEWELL_BTF', '')}",
            *python, "-S", *script, "--timeout=300"]


def cache_bytecode(args):
    """A guest cannot write the cache, and would be slow to compile the tests."""
    capture(pytest_command(["--collect-only", *args]))


def results_path(name, suffix):
    RESULTS.mkdir(parents=True, exist_ok=True)
    return RESULTS / (name.replace(" ", "-") + suffix)


def follow(name, process, path):
    """Gathers a pytest's results until it ends, and prints each failure as it comes."""
    results = []
    while process.returncode is None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(1)
        for line in path.read_text().split("\n")[len(results):-1]:
            results.append(Result(*json.loads(line)))
            if results[-1].outcome == "failed":
                print(describe(name, results[-1]), flush=True)
    return results


def pytest(name, args, guest=None):
    path, log_path = results_path(name, ".jsonl"), results_path(name, ".log")
    path.write_text("")
    results = []
    status, log = cross_build() if guest and is_cross(guest) else (0, "")
    log_path.write_text(log)
    if status == 0:
        with log_path.open("w") as file:
            process = subprocess.Popen(pytest_command([*args, "-q", f"--results={path}"], guest),
                                       stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        results = follow(name, process, path)
        status, log = process.returncode, log_path.read_text(errors="replace")
    if guest and status == KERNEL_UNAVAILABLE:
        return Report([Result("skipped", "every test", log.splitlines()[-1])], log)
    return conclude(name, results, 0 if status == NO_TESTS_COLLECTED else status, log)
