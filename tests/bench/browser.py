"""What `profile` costs on very large programs, where the unwind rules are most of it."""
import os
import platform
import signal
import tempfile
import time
from pathlib import Path

from harness import cleanup, parse_folded, sh, spawn, start, weight
from harness.procfs import child_of
from harness.stacks import share, whole_share

from . import large_binary
from .measure import REPEATS, Usage, bpf_time_ns, in_turn, process_cpu_ns, row, start_empty
from .memory import look_at

SECONDS = 5
HOT_FUNCTIONS = 2000
PAGE = """<body><div id=list></div><script>
function redraw() {
    list.innerHTML = Array.from({length: 300}, () =>
        `<p style="color:#${Math.random() * 999 | 0}">x${Math.random()}</p>`).join("");
    list.offsetHeight;
    setTimeout(redraw, 10);
}
redraw();
</script>"""
# With the pipe to wait on, it stays. No name resolves, so it reaches no network.
CHROMIUM = ("sh", "-c", 'exec "$@" 3<&0 4>/dev/null', "sh", "/usr/lib/chromium/chromium",
            "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe")


def scratch_folder():
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    cleanup.defer(folder.cleanup)
    return Path(folder.name)


def cost(pids, *args):
    """CPU seconds of the tool with its children and BPF, and of the target; megabytes; stacks."""
    usage = Usage()
    start_empty("--statistics")
    tracer = start("profile", "-fU", *args, "-p", ",".join(map(str, pids)), prefix=usage.prefix)
    tool, target_ns = child_of(tracer.pid), -sum(map(process_cpu_ns, pids))
    time.sleep(SECONDS)
    target_ns += sum(map(process_cpu_ns, pids))
    memory, in_bpf_s = look_at(tool), bpf_time_ns(tool) / 1e9
    os.kill(tool, signal.SIGINT)
    stacks = parse_folded(tracer.wait().stdout)
    return usage.cpu_s() + in_bpf_s, target_ns / 1e9, memory.peak(usage) / 1e6, stacks


def browser():
    """Debian's Chromium, with 230 MB of code and almost no .eh_frame, as it lays out a page."""
    folder = scratch_folder()
    (folder / "page.html").write_text(PAGE)
    chromium = spawn(*CHROMIUM, f"--user-data-dir={folder}/profile", f"file://{folder}/page.html")
    time.sleep(SECONDS)

    def once():
        pids = map(int, sh("pgrep", "-s", chromium.pid).stdout.split())
        ours, target, _, stacks = cost(list(pids))
        assert weight(stacks) > 50
        return ours, target, 100 * (1 - whole_share(stacks))

    ours, target, cut = zip(*in_turn({"ours": once}, min(REPEATS, 3))["ours"])
    row("`profile` of Chromium, CPU for 5 s, BPF included", ours, "s", "Chromium itself", target,
        0.1)
    row("`profile` of Chromium, stacks that are not whole", cut, "%", limit=10)


def large_program():
    """The same work in ten times the code must cost at most twelve times as much."""
    if platform.machine() != "x86_64":
        return
    folder = scratch_folder()

    def once(megabytes):
        cpu, _, memory, stacks = cost([spawn(folder / f"large_{megabytes}").pid], "-F", 999)
        assert weight(stacks) > 1000 and share(stacks, "_start") >= 0.99
        assert not any("+0x" in frame for stack in stacks for frame in stack.frames)
        return cpu, memory

    sizes = (100, 1000)
    for size in sizes:
        large_binary.write(folder / f"large_{size}", size, HOT_FUNCTIONS)
    got = in_turn({size: lambda size=size: once(size) for size in sizes}, min(REPEATS, 2))
    small, large = (list(zip(*got[size])) for size in sizes)
    for index, (what, unit) in enumerate((("CPU", "s"), ("memory", "MB"))):
        row(f"`profile -F 999` of a 1 GB program, {what}", large[index], unit, "100 MB",
            small[index], 12)
