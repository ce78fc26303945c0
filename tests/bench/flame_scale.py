"""flamegraph's time and memory at 20,000 and 200,000 stacks, and its page's delays at 200,000.

From the root of the tree, after make: PYTHONPATH=tests /usr/bin/python3 tests/bench/flame_scale.py
"""
import random
import statistics
import tempfile
import time
from pathlib import Path

from harness import cleanup, sh, tool_path
from harness.browser import ENGINES, Browser

SIZES = (20_000, 200_000)
RUNS = 3
FUNCTIONS = [f"function_{i}" for i in range(3000)]
# The page is of waits, since that has every control.
WAITS = [[call, f"{inner}_[k]", "__schedule_[k]"]
         for call, inner in (("read", "pipe_read"), ("epoll_wait", "ep_poll"))]
# The last key is timed.
ACTIONS = [
    ("zoom", "UP", "UP", "UP", "ENTER"), ("reverse the zoom", "r"), ("forward", "r"),
    ("reset", "ESCAPE"), ("reverse", "r"), ("search, reversed", "/", "7"),
    ("next match, reversed", "TAB", "n"), ("forward, searching", "ESCAPE", "r"),
    ("next match", "n"), ("previous match", "N"), ("only matches", "ESCAPE", "o"),
    ("search", "/", "9", "9"), ("hide matches", "TAB", "h"), ("hide idle", "w"),
    ("fold recursion", "f"), ("fold kernel", "k"), ("unfold kernel", "k"),
    ("unfold recursion", "f"), ("callers and callees", "UP", "UP", "UP", "UP", "c"),
    ("leave them", "ESCAPE"), ("choose a thread", "s", "DOWN")]
STOPWATCH = """
    for (const type of ["keydown", "popstate"]) {
        addEventListener(type, (event) => requestAnimationFrame(() => setTimeout(() => {
            document.body.dataset.took = (performance.now() - event.timeStamp) / 1000;
        })), true);
    }"""


def write_stacks(path, count, endings=([],)):
    """Stacks of 15 to 35 frames that share little but their roots, which is the hard case."""
    chance = random.Random(1)
    with open(path, "w") as file:
        for i in range(count):
            at, frames = 0, ["app" if i % 10 else "job", "main"]
            for _ in range(chance.randint(13, 33)):
                at = (at * 31 + int(chance.expovariate(0.9)) + 1) % len(FUNCTIONS)
                frames.append(FUNCTIONS[at])
            frames += endings[at % len(endings)]
            print(";".join(frames), chance.randint(1, 50), file=file)


def measure(source, picture):
    """The median seconds, and the peak MB."""
    times = []
    for _ in range(RUNS):
        begun = time.monotonic()
        peak_kb = sh("/usr/bin/time", "-f", "%M", tool_path("flamegraph"), source, "-o",
                     picture).stderr
        times.append(time.monotonic() - begun)
    return statistics.median(times), int(peak_kb) / 1000


def print_delay(browser, action):
    print(f"  {action:22}{float(browser.script('return document.body.dataset.took')):.2f} s")


def measure_page(name, path):
    """From a key's arrival until the page is drawn again, by the page's own clock."""
    browser = Browser(name)
    begun = time.monotonic()
    with browser.open(path):
        browser.settle()
        print(f"{name}, {path.stem}: {path.stat().st_size / 1e6:.0f} MB, open "
              f"{browser.script('return performance.now()') / 1000:.2f} s "
              f"({time.monotonic() - begun:.2f} s with the driver)")
        browser.script(STOPWATCH)
        for action, *keys in ACTIONS:
            browser.press(*keys[:-1])
            browser.settle()
            browser.press(keys[-1])
            browser.settle()
            print_delay(browser, action)
        browser.back()
        print_delay(browser, "back")


def main():
    with tempfile.TemporaryDirectory() as name, cleanup.scope():
        folder = Path(name)
        for size in SIZES:
            write_stacks(folder / str(size), size)
        for ending in ("svg", "html"):
            few, many = (measure(folder / str(size), folder / f"out.{ending}") for size in SIZES)
            print(f"{ending}: {few[0]:.2f} s to {many[0]:.2f} s ({many[0] / few[0]:.1f}x), "
                  f"{few[1]:.0f} MB to {many[1]:.0f} MB ({many[1] / few[1]:.1f}x)")
        write_stacks(folder / "waits", SIZES[-1], WAITS)
        sh(tool_path("flamegraph"), folder / "waits", "-o", folder / "off-cpu.html")
        for engine in ENGINES:
            measure_page(engine, folder / "off-cpu.html")


if __name__ == "__main__":
    main()
