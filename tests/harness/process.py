"""Running tools, workloads and other programs. Arguments may be numbers or paths."""
import os
import signal
import subprocess
import tempfile
import time

import pytest

from .cleanup import defer
from .machine import IN_GUEST, WAKER_TOOLS, tool_path, workload_path
from .scope import check_scope

_TEXT = {"encoding": "utf-8", "errors": "surrogateescape"}
# In a guest, each look takes milliseconds from what is being waited for.
_POLL_S = 0.05 if IN_GUEST else 0.01


def _checked(result, status):
    assert status is None or result.returncode == status, \
        f"{' '.join(result.args)} ended with {result.returncode}:\n{result.stderr}"
    return result


def sh(*argv, status=0, binary=False, **options):
    """Runs any program to its end and checks its status, unless that is None."""
    defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **({} if binary else _TEXT)}
    if "input" not in options:
        defaults["stdin"] = subprocess.DEVNULL
    return _checked(subprocess.run([str(word) for word in argv], **{**defaults, **options}), status)


def run(tool, *args, prefix=(), **options):
    """Runs one of our tools like sh(), under a prefix such as ("unshare", "-n")."""
    if not options.get("status"):
        check_scope(tool, args, prefix)
    return sh(*prefix, tool_path(tool), *args, **options)


def fails(tool, *args, status=1, **options):
    """Expects a tool to fail with one line on stderr, and returns that line."""
    message = run(tool, *args, status=status, **options).stderr
    assert message.count("\n") == 1 and message.endswith("\n"), f"not one line: {message!r}"
    return message.rstrip()


class Process:
    """A program in the background. Its output goes to files, so it never waits for a reader."""

    def __init__(self, argv, **options):
        self._stdout = tempfile.TemporaryFile()
        self._stderr = tempfile.TemporaryFile()
        self._lines_read = 0
        defaults = {"stdin": subprocess.PIPE, "stdout": self._stdout, "stderr": self._stderr,
                    "start_new_session": True, "bufsize": 0}
        self.popen = subprocess.Popen([str(word) for word in argv], **{**defaults, **options})
        self.pid = self.popen.pid
        defer(self._dispose)

    def _dispose(self):
        was_reaped = self.popen.returncode is not None
        if not was_reaped:  # so the id is still ours
            try:
                os.killpg(self.pid, signal.SIGKILL)
            except ProcessLookupError:
                self.popen.kill()
        with self.popen, self._stdout, self._stderr:
            # Otherwise a server that has crashed shows only as its client's error.
            if not was_reaped and self.popen.wait() not in (0, -signal.SIGKILL):
                print(f"{self.popen.args} had ended with {self.popen.returncode}:",
                      self.errors()[:4000])

    @staticmethod
    def _contents(file):
        return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(**_TEXT)

    def output(self):
        return self._contents(self._stdout)

    def errors(self):
        return self._contents(self._stderr)

    def readline(self):
        """Waits for the next line of stdout, and returns it without its newline."""
        while True:
            ended = self.popen.poll() is not None
            lines = self.output().split("\n")[:-1]
            if len(lines) > self._lines_read:
                self._lines_read += 1
                return lines[self._lines_read - 1]
            assert not ended, f"{self.popen.args[0]} ended early:\n{self.errors()}"
            time.sleep(_POLL_S)

    def send(self, line=""):
        self.popen.stdin.write(f"{line}\n".encode())

    def signal(self, number):
        self.popen.send_signal(number)

    def wait(self, status=0):
        """Closes stdin, waits for the end, and returns what sh() would."""
        if self.popen.stdin:
            self.popen.stdin.close()
        self.popen.wait()
        return _checked(subprocess.CompletedProcess(
            self.popen.args, self.popen.returncode, self.output(), self.errors()), status)

    def stop(self, number=2, status=0):
        """Sends a signal, by default SIGINT, and waits."""
        self.signal(number)
        return self.wait(status)


def spawn(*argv, **options):
    return Process(argv, **options)


def workload(name, *args, prefix=(), **options):
    return spawn(*prefix, workload_path(name), *args, **options)


def start(tool, *args, prefix=(), **options):
    """Starts a tracing tool, and returns once it is recording."""
    if tool in WAKER_TOOLS and not IN_GUEST:
        pytest.skip("takes the stacks of other processes, so it runs only in a guest")
    check_scope(tool, args, prefix)
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as ready:
        with open(writer, "wb"):
            process = spawn(*prefix, tool_path(tool), "--ready-fd", writer, *args,
                            pass_fds=[writer], **options)
        is_ready = ready.read(1) == b"\n"
    assert is_ready, f"{tool} did not start:\n{process.wait(status=None).stderr}"
    return process


def wait_until(condition, timeout_s=60):
    """Polls until condition() gives something true, and returns that."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout_s} s"
        time.sleep(_POLL_S)
    return value
