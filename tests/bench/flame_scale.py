"""flamegraph's time and memory at 20,000 and 200,000 stacks, and its page's delays at 200,000.

From the root of the tree, after make: PYTHONPATH=tests /usr/bin/python3 tests/bench/flame_scale.py
"""
import random
import statistics
import tempfile
import time
from pathlib import Path

from harness import cleanup, sh, tool_path
from harness.browser import Browser

SIZES = (20_000, 200_000)
RUNS = 3
FUNCTIONS = [f"function_{i}" for i in range(3000)]


def write_stacks(path, count):
    """Stacks of 15 to 35 frames that share little but their roots, which is the hard case."""
    chance = random.Random(1)
    with open(path, "w") as file:
        for _ in range(count):
            at, frames = 0, ["app", "main"]
            for _ in range(chance.randint(13, 33)):
                at = (at * 31 + int(chance.expovariate(0.9)) + 1) % len(FUNCTIONS)
                frames.append(FUNCTIONS[at])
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


def measure_page(path):
    browser = Browser()
    begun = time.monotonic()
    with browser.open(path):
        print(f"page: {path.stat().st_size / 1e6:.0f} MB, open {time.monotonic() - begun:.2f} s")
        for name, keys in (("zoom", ["UP", "UP", "UP", "ENTER"]), ("reset", ["ESCAPE"]),
                           ("reverse", ["r"]), ("search", ["/", "7"])):
            begun = time.monotonic()
            browser.press(*keys)
            browser.text("#details")
            print(f"page: {name} {time.monotonic() - begun:.2f} s")


def main():
    with tempfile.TemporaryDirectory() as name, cleanup.scope():
        folder = Path(name)
        for size in SIZES:
            write_stacks(folder / str(size), size)
        for ending in ("svg", "html"):
            few, many = (measure(folder / str(size), folder / f"out.{ending}") for size in SIZES)
            print(f"{ending}: {few[0]:.2f} s to {many[0]:.2f} s ({many[0] / few[0]:.1f}x), "
                  f"{few[1]:.0f} MB to {many[1]:.0f} MB ({many[1] / few[1]:.1f}x)")
        measure_page(folder / "out.html")


if __name__ == "__main__":
    main()
