"""What profiling each language's runtime at 99 Hz costs."""
import os
import signal
import time
from pathlib import Path

from harness import parse_folded, spawn, start, weight
from harness.procfs import child_of

from .measure import Usage, bpf_time_ns, in_turn, process_cpu_ns, row, start_empty
from .memory import look_at

PYTHON = """
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
print(flush=True)
while fibonacci(25): pass
"""
JAVASCRIPT = """
function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
console.log();
while (fibonacci(25));
"""
RUBY = """
def fibonacci(n) = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2)
$stdout.syswrite("\\n")
loop { fibonacci(25) }
"""
PERL = """
sub fibonacci { my $n = shift; $n < 2 ? $n : fibonacci($n - 1) + fibonacci($n - 2) }
syswrite STDOUT, "\\n";
1 while fibonacci(25);
"""


def cost(pid):
    """BPF's time and the tool's own, in % of the target's CPU time, and the tool's megabytes."""
    usage = Usage()
    tracer = start("profile", "-f", "-F", 99, "-p", pid, prefix=usage.prefix)
    tool = child_of(tracer.pid)
    time.sleep(1)  # start-up, and the first meeting with the code
    before = process_cpu_ns(pid), bpf_time_ns(tool), process_cpu_ns(tool)
    time.sleep(2)
    after = process_cpu_ns(pid), bpf_time_ns(tool), process_cpu_ns(tool)
    target_ns, bpf_ns, tool_ns = (new - old for old, new in zip(before, after))
    memory = look_at(tool)
    os.kill(tool, signal.SIGINT)
    stacks = parse_folded(tracer.wait().stdout)
    named = [stack for stack in stacks if any("fibonacci" in frame for frame in stack.frames)]
    assert weight(named) >= 0.9 * weight(stacks)
    return 100 * bpf_ns / target_ns, 100 * tool_ns / target_ns, memory.peak(usage) / 1e6


def runtimes():
    start_empty("--statistics")
    for name, argv in [("CPython", ("/usr/bin/python3", "-c", PYTHON)),
                       ("Node", ("node", "-e", JAVASCRIPT)),
                       ("Ruby", ("/usr/bin/ruby", "--yjit", "-e", RUBY)),
                       ("Perl", ("/usr/bin/perl", "-e", PERL)),
                       ("HotSpot", ("java", Path(__file__).with_name("Busy.java")))]:
        target = spawn(*argv)
        target.readline()
        slowdown, own, memory = zip(*in_turn({name: lambda: cost(target.pid)}, 3)[name])
        target.stop(signal.SIGKILL, status=None)
        row(f"`profile -F 99`, time taken from {name} by BPF", slowdown, "%", limit=1)
        row(f"`profile -F 99` on {name}, the tool's own use of a CPU", own, "%")
        row(f"`profile -F 99` on {name}, memory", memory, "MB", limit=64)
