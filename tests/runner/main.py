"""Decides which tests run where, runs them, and adds up the results."""
import argparse
import os
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from . import parts

MAIN_GUEST = "6.1"
SMOKE_GUESTS = ["6.12-arm64", "6.12", "5.10"]
ALL_GUESTS = ["6.1-arm64", *SMOKE_GUESTS, MAIN_GUEST]
MAIN_GUEST_MARKS = "not host_only and (smoke or (guest_only or left) and not slow)"
FUZZ_SECONDS = 2
HOST = "live on the host"
CAP_PERFMON, CAP_BPF, CAP_SYS_ADMIN = 38, 39, 21


def host_can_trace():
    status = Path("/proc/self/status").read_text()
    effective = int(re.search(r"CapEff:\s*(\w+)", status)[1], 16)
    in_first_user_namespace = "4294967295" in Path("/proc/self/uid_map").read_text()
    return (os.geteuid() == 0 and in_first_user_namespace
            and all(effective >> bit & 1 for bit in (CAP_PERFMON, CAP_BPF, CAP_SYS_ADMIN))
            and Path("/sys/kernel/btf/vmlinux").exists())


def tally(results):
    count = Counter(result.outcome for result in results)
    return f"{count['passed']} passed, {count['failed']} failed, {count['skipped']} skipped"


class Run:
    def __init__(self):
        self.results = {}

    def part(self, name, jobs, workers=1):
        began = time.monotonic()
        with ThreadPoolExecutor(workers) as pool:
            reports = list(pool.map(lambda job: job(), jobs))
        results = self.results[name] = [each for report in reports for each in report.results]
        logs = [report.log for report in reports
                if any(result.outcome == "failed" for result in report.results)]
        print(f"{''.join(logs)}{name:<24}{time.monotonic() - began:5.0f} s   {tally(results)}",
              flush=True)

    def unit(self, programs):
        self.part("unit", [partial(parts.unit, each) for each in programs], os.cpu_count())

    def fuzz(self, programs, seconds):
        self.part("fuzz", [partial(parts.fuzz, each, seconds) for each in programs],
                  os.cpu_count())

    def pytest(self, name, *args):
        self.part(name, [partial(parts.pytest, name, args)])

    def live(self, name, selection, guest=None):
        self.part(name, [partial(parts.live, name, selection, guest)])

    def guests(self, selections):
        """Takes pytest's arguments for each guest, the longest run first."""
        parts.cache_bytecode(["tests/live"])
        with ThreadPoolExecutor(max(2, os.cpu_count() // 2)) as pool:
            for future in [pool.submit(self.live, f"live on {guest}", selection, guest)
                           for guest, selection in selections.items()]:
                future.result()

    def everything(self):
        self.unit(built("unit/test_*.c"))
        self.fuzz(built("fuzz/fuzz_*.c"), FUZZ_SECONDS)
        self.pytest("cli", "tests/cli")
        if host_can_trace():
            with ThreadPoolExecutor(1) as background:
                background.submit(parts.prepare, [*SMOKE_GUESTS, MAIN_GUEST])
                self.live(HOST, ["-m", "not guest_only"])
            main_selection = ["-m", MAIN_GUEST_MARKS,
                              *(f"--left={result.test}" for result in self.results[HOST]
                                if result.outcome == "skipped")]
        else:
            print("This user cannot trace this kernel, so the live tests run in guests only.")
            main_selection = []
        self.guests({MAIN_GUEST: main_selection,
                     **dict.fromkeys(SMOKE_GUESTS, ["-m", "smoke and not host_only"])})

    def finish(self):
        passed = {result.test for results in self.results.values() for result in results
                  if result.outcome == "passed"}
        counted = []
        for name, results in self.results.items():
            for result in results:
                if name == HOST and result.outcome == "skipped" and result.test in passed:
                    continue  # a guest ran it instead
                counted.append(result)
                if result.outcome != "passed" or result.reason == parts.SECOND_TRY:
                    reason = f": {result.reason}" if result.reason else ""
                    print(f"{result.outcome.upper()} ({name}) {result.test}{reason}")
        print(tally(counted))
        return int(not counted or any(result.outcome == "failed" for result in counted))


def built(pattern):
    return [parts.BUILD / source.parent.name / source.stem
            for source in sorted(Path("tests").glob(pattern))]


def main():
    parser = argparse.ArgumentParser(prog="tests/run", allow_abbrev=False)
    parser.add_argument("what", choices=["all", "kernels", "unit", "fuzz", "pytest"])
    parser.add_argument("--guest", help="for pytest: a kernel, such as 6.1 or 6.12-arm64")
    parser.add_argument("--seconds", type=int, default=FUZZ_SECONDS, help="for each fuzzer")
    options, rest = parser.parse_known_args()
    os.chdir(Path(__file__).parents[2])
    os.environ["PATH"] += ":/usr/sbin:/sbin"

    if options.what == "pytest":
        if options.guest:
            parts.cache_bytecode(rest)
        command = parts.pytest_command(rest or ["tests/cli", "tests/live"], options.guest)
        os.execvp(command[0], command)

    run = Run()
    if options.what == "all":
        run.everything()
    elif options.what == "kernels":
        run.guests(dict.fromkeys(ALL_GUESTS, ["-m", "not host_only"]))
    elif options.what == "unit":
        run.unit(rest)
    else:
        run.fuzz(rest, options.seconds)
    return run.finish()
