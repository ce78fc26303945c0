"""Decides which tests run where, runs them, and adds up the results."""
import argparse
import os
import re
import shutil
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from . import parts

MAIN_GUEST = "6.1"
OLDEST_GUEST = "5.10"
# A cross build and its emulation take more than `make test` has to spare.
CROSS_GUEST = "6.12-arm64"
ALL_GUESTS = ["6.1-arm64", "6.12-arm64", "6.12", "5.10", MAIN_GUEST]
MAIN_GUEST_MARKS = "(guest_only or every_interrupt or left) and not (host_only or slow or long)"
HOST_MARKS = "not (guest_only or own_guest or every_interrupt or long)"
LONG_MARKS = "(every_interrupt or long) and not guest_only"
FUZZ_SECONDS = 1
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


def in_lanes(jobs):
    """Starts the jobs in order. Each keeps one or two CPUs busy."""
    with ThreadPoolExecutor(max(2, os.cpu_count() // 2)) as pool:
        for future in [pool.submit(job) for job in jobs]:
            future.result()


class Guest:
    """One kernel's tests. Several machines can share them, each claiming a file at a time."""

    def __init__(self, run, kernel, selection):
        """selection() gives pytest's arguments, and may wait for another part."""
        self.run, self.kernel, self.selection = run, kernel, selection
        self.name = f"live on {kernel}"
        self.claims = parts.results_path(self.name, ".claims")
        shutil.rmtree(self.claims, ignore_errors=True)
        self.claims.mkdir()
        for stale in parts.RESULTS.glob(f"{self.claims.stem}+.*"):
            stale.unlink()

    def boot(self, name):
        self.run.pytest(name, [*self.selection(), f"--claims={self.claims}"], self.kernel)

    def lead(self):
        self.boot(self.name)

    def assist(self):
        """For a lane that has nothing else left to do."""
        if self.name not in self.run.results and not (self.claims / "all").exists():
            self.boot(f"{self.name}+")


def smoke_share():
    return ["tests/live", "-m", "smoke and not host_only"]


def jobs_of(guests):
    parts.cache_bytecode(["tests/live"])
    return [guest.lead for guest in guests] + [guest.assist for guest in reversed(guests)]


class Run:
    def __init__(self):
        self.results = {}

    def record(self, name, reports, began):
        results = self.results[name] = [each for report in reports for each in report.results]
        logs = [report.log for report in reports
                if any(result.outcome == "failed" for result in report.results)]
        print(f"{''.join(logs)}{name:<24}{time.monotonic() - began:5.0f} s   {tally(results)}",
              flush=True)
        return results

    def programs(self, name, run_one, programs, workers):
        def timed(program):
            began = time.monotonic()
            report = run_one(program)
            times.write(f"{time.monotonic() - began:.2f} {Path(program).name}\n")
            return report

        began = time.monotonic()
        with parts.results_path(name, ".seconds").open("w") as times, \
                ThreadPoolExecutor(workers) as pool:
            self.record(name, list(pool.map(timed, programs)), began)

    def unit(self, programs, workers):
        self.programs("unit", parts.unit, programs, workers)

    def fuzz(self, programs, seconds, workers):
        self.programs("fuzz", partial(parts.fuzz, seconds=seconds), programs, workers)

    def pytest(self, name, args, guest=None):
        began = time.monotonic()
        return self.record(name, [parts.pytest(name, args, guest)], began)

    def unprivileged(self):
        self.unit(built("unit/test_*.c"), 1)
        self.fuzz(built("fuzz/fuzz_*.c"), FUZZ_SECONDS, 1)
        self.pytest("cli", ["tests/cli", "-m", "not long"])

    def everything(self):
        skipped_on_host = Future()

        def host():
            results = []
            try:
                results = self.pytest(HOST, ["tests/live", "-m", HOST_MARKS])
            finally:
                skipped_on_host.set_result([result.test for result in results
                                            if result.outcome == "skipped"])

        def main_share():
            return ["tests/live", "-m", MAIN_GUEST_MARKS,
                    *(f"--left={test}" for test in skipped_on_host.result())]

        guests = [Guest(self, OLDEST_GUEST, smoke_share)]
        if host_can_trace():
            first = [host]
            guests.append(Guest(self, MAIN_GUEST, main_share))
        else:
            print("This user cannot trace this kernel, so the live tests run in guests only.")
            first = []
            guests.insert(0, Guest(self, MAIN_GUEST, lambda: ["tests/live", "-m", "not long"]))
        with ThreadPoolExecutor(1) as background:
            background.submit(parts.fetch, [guest.kernel for guest in guests])
            in_lanes([*first, self.unprivileged, *jobs_of(guests)])

    def long(self):
        in_lanes([partial(self.pytest, "long", ["tests/cli", "tests/live", "-m", LONG_MARKS]),
                  *jobs_of([Guest(self, CROSS_GUEST, smoke_share)])])

    def kernels(self, kernels, chosen):
        """The tests that no kernel can change run in the last guest alone."""
        def marked(marks):
            names_files = any(word.startswith("tests/") for word in chosen)
            return ["-m", marks, *chosen, *([] if names_files else ["tests/live"])]

        def share(kernel):
            return marked("not host_only" + " and not any_kernel" * (kernel != kernels[-1]))

        guests = [Guest(self, kernel, partial(share, kernel)) for kernel in kernels]
        in_lanes([partial(self.pytest, "in guests of their own", marked("own_guest")),
                  *jobs_of(guests)])

    def finish(self):
        passed = {result.test for results in self.results.values() for result in results
                  if result.outcome == "passed"}
        counted = []
        for name, results in self.results.items():
            for result in results:
                if name == HOST and result.outcome == "skipped" and result.test in passed:
                    continue  # a guest ran it instead
                counted.append(result)
                if result.outcome != "passed":
                    print(parts.describe(name, result))
        print(tally(counted))
        return int(not counted or any(result.outcome == "failed" for result in counted))


def built(pattern):
    return [parts.BUILD / source.parent.name / source.stem
            for source in sorted(Path("tests").glob(pattern))]


def main():
    parser = argparse.ArgumentParser(prog="tests/run", allow_abbrev=False)
    parser.add_argument("what", choices=["all", "long", "kernels", "unit", "fuzz", "pytest"])
    parser.add_argument("--guest", help="for pytest: a kernel, such as 6.1 or 6.12-arm64")
    parser.add_argument("--guests", type=str.split, default=ALL_GUESTS,
                        help="for kernels: some of them, with spaces between")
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
    elif options.what == "long":
        run.long()
    elif options.what == "kernels":
        run.kernels(options.guests, rest)
    elif options.what == "unit":
        run.unit(rest, os.cpu_count())
    else:
        run.fuzz(rest, options.seconds, os.cpu_count())
    return run.finish()
