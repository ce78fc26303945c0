"""Markers, clean-up, and the result file that tests/run adds up."""
import functools
import json
import signal
from collections import Counter
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")
from harness import cleanup, machine  # noqa: E402
from harness.browser import browser  # noqa: E402, F401 (a fixture)
from harness.faulter import faulter  # noqa: E402, F401 (a fixture)
from harness.flame_page import flame_page  # noqa: E402, F401 (a fixture)

result_file = seconds_file = None
seconds = Counter()


def pytest_addoption(parser):
    parser.addoption("--results", metavar="FILE", help="write each outcome as a line of JSON, "
                     "and each duration to a file beside it that ends in .seconds")
    parser.addoption("--claims", metavar="FOLDER", type=Path,
                     help="share the files of tests with the other runs that have this folder")
    parser.addoption("--left", action="append", default=[], metavar="TEST",
                     help="give this test the marker `left`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.nodeid in config.getoption("left"):
            item.add_marker("left")


def pytest_configure(config):
    global result_file, seconds_file
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, the tools would ignore it too
    if path := config.getoption("results"):
        result_file = open(path, "w", buffering=1)
        seconds_file = open(Path(path).with_suffix(".seconds"), "w", buffering=1)


@functools.cache
def claim(path):
    """Whether this run was the first to ask."""
    try:
        path.mkdir()
    except FileExistsError:
        return False
    return True


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item):
    """Passes over the files that another run has taken."""
    if not (folder := item.config.getoption("claims")):
        return None
    if item.path == item.session.items[-1].path:
        claim(folder / "all")  # too late for another run to help
    return None if claim(folder / item.path.name) else True


def pytest_runtest_logreport(report):
    if not result_file:
        return
    seconds[report.nodeid] += report.duration
    if report.when == "teardown":
        print(f"{seconds[report.nodeid]:.2f} {report.nodeid}", file=seconds_file)
    if report.passed and report.when != "call":
        return
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
    if crash := getattr(report.longrepr, "reprcrash", None):  # a guest may not live to print it
        reason = f"{Path(crash.path).name}:{crash.lineno}: {' '.join(crash.message.split()):.400}"
    record = [report.outcome, report.nodeid, reason.removeprefix("Skipped: ")]
    print(json.dumps(record), file=result_file)


def pytest_runtest_setup(item):
    if item.get_closest_marker("guest_only") and not machine.IN_GUEST:
        pytest.skip("runs only in a guest")
    if item.get_closest_marker("host_only") and machine.IN_GUEST:
        pytest.skip("needs root and BPF on the host; it cannot run under emulation")


@pytest.fixture(autouse=True, scope="session")
def _session_cleanup():
    with cleanup.scope():
        yield


@pytest.fixture(autouse=True, scope="module")
def _module_cleanup():
    with cleanup.scope():
        yield


@pytest.fixture(autouse=True)
def _test_cleanup():
    with cleanup.scope():
        yield
