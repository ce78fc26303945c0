"""What loading the language runtimes' steps adds to a tool's start."""
import time

from harness import spawn, start

from .measure import in_turn, row


def until_ready_ms(*target):
    began = time.monotonic()
    start("profile", *target)
    return 1000 * (time.monotonic() - began)


def runtime_loading():
    native = spawn("cat")
    time.sleep(1.1)  # a younger process may be a launcher, and gets them all
    got = in_turn({"none": lambda: until_ready_ms("-p", native.pid),
                   "all": lambda: until_ready_ms("--children", "-p", native.pid)})
    row("`profile`, start-up with every runtime's steps", got["all"], "ms",
        "for a native process", got["none"])
