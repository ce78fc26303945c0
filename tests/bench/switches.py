"""What each scheduler tool adds to a context switch, on a pipe ping-pong pinned to one CPU."""
import functools
import re
import tempfile
import time
from pathlib import Path

from harness import IN_GUEST, json_lines, parse_folded, spawn, start, weight
from harness.hosts import MadeUpHost
from harness.stacks import ready, whole_share

from .measure import (PINNED, bpf_time_ns, in_turn, process_cpu_ns, row, start_empty, start_peer)

ROUNDS = 2000 if IN_GUEST else 25000
# An emulated tool may get no CPU to publish its rules during the first, untimed half of a run.
WHOLE = 0.5 if IN_GUEST else 0.99
PEER = "libbpf-tools"
NOTE = " (6.1 guest, emulated)" if IN_GUEST else ""


def play(target):
    target.send()
    return map(int, target.readline().split())


def added_us(begin, check=None):
    """The workload's CPU time per switch, plus the tracer's, over that of runs on either side."""
    target = ready("pingpong", ROUNDS, prefix=PINNED)
    before_ns, before_switches = play(target)
    tracer = begin(target.pid)
    first_ns, first_switches = play(target)  # start-up has rows of its own
    if IN_GUEST:
        time.sleep(0.5)  # for the tool to publish its rules
        # That saved up a burst of walks, which on the host the first run has spent.
        first_ns, first_switches = map(sum, zip((first_ns, first_switches), play(target)))
    tracer_ns = process_cpu_ns(tracer.pid)
    traced_ns, switches = play(target)
    tracer_ns = process_cpu_ns(tracer.pid) - tracer_ns
    output = tracer.stop(status=None).stdout
    after_ns, after_switches = play(target)
    if check:
        check(output, first_switches + switches, first_ns + traced_ns)
    plain_ns = (before_ns + after_ns) / (before_switches + after_switches)
    return ((traced_ns + tracer_ns) / switches - plain_ns) / 1000


def check_stacks(output, switches, cpu_ns):
    """While one thread runs, the other waits."""
    stacks = parse_folded(output)
    assert whole_share(stacks) >= WHOLE
    assert any("pipe_read" in frame for stack in stacks for frame in stack.frames)
    assert weight(stacks, "serve") + weight(stacks, "echo") >= 0.9 * cpu_ns / 1000


def check_wakers(output, switches, cpu_ns):
    stacks = parse_folded(output)
    assert whole_share(stacks) >= WHOLE and weight(stacks, "write") > 0
    assert weight(stacks) >= 0.5 * cpu_ns / 1000


def check_count(output, switches, cpu_ns):
    assert abs(sum(line["count"] for line in json_lines(output)) - switches) < 0.01 * switches


def check_blame(output, switches, cpu_ns):
    check_count(output, switches, cpu_ns)
    [line] = json_lines(output)
    assert sum(entry["ns"] for entry in line["blame"] if "comm" in entry) > 0.95 * line["sum_ns"]


def check_states(output, switches, cpu_ns):
    running_ns = sum(line["states_ns"]["user"] + line["states_ns"]["kernel"]
                     for line in json_lines(output))
    assert abs(running_ns - cpu_ns) < 0.1 * cpu_ns


def check_peer(output, switches, cpu_ns):
    assert re.search(r"pingpong|\*\*\*", output)


def ours(check, tool, *args):
    return functools.partial(added_us, lambda pid: start(tool, "-p", pid, *args), check)


def theirs(tool):
    return functools.partial(added_us, lambda pid: start_peer(tool, "-p", pid), check_peer)


def traced():
    """Added time per switch, for threads that are traced."""
    cases = {
        "floor": lambda: added_us(lambda pid: start_empty("sched_switch")),
        "peer offcputime": theirs("offcputime"),
        "offcputime": ours(check_stacks, "offcputime", "-f"),
        "exact": ours(check_stacks, "offcputime", "-f", "--exact"),
    }
    if IN_GUEST:  # these take the stack of whatever process a waking interrupt lands on
        cases |= {"peer wakeuptime": theirs("wakeuptime"),
                  "wakeuptime": ours(check_wakers, "wakeuptime", "-f"),
                  "offwaketime": ours(check_stacks, "offwaketime", "-f")}
    else:
        cases |= {"peer runqlat": theirs("runqlat"), "runqlat": ours(check_count, "runqlat", "-j"),
                  "tstates": ours(check_states, "tstates", "-j")}
    got = in_turn(cases)
    got["peer both"] = list(map(sum, zip(got["peer offcputime"], got.get("peer wakeuptime", []))))
    for title, case, other, other_name, target in [
        ("`offcputime`", "offcputime", "peer offcputime", PEER, 0.2 if IN_GUEST else 0.1),
        ("`offcputime --exact`", "exact", "peer offcputime", PEER, 0.4),
        ("`wakeuptime`", "wakeuptime", "peer wakeuptime", PEER, 0.1),
        ("`offwaketime`", "offwaketime", "peer both", f"{PEER}' two tools", 0.2),
        ("`runqlat`", "runqlat", "peer runqlat", PEER, 0.25),
        ("`tstates`", "tstates", "peer offcputime", f"{PEER}' offcputime", 0.15),
    ]:
        if case in got:
            row(f"{title}, added per switch{NOTE}", got[case], "µs", other_name, got[other], target)
    row(f"an empty program, added per switch{NOTE}", got["floor"], "µs")


def runqlat_bpf_us(check, *args):
    target = ready("pingpong", ROUNDS, prefix=PINNED)
    tracer = start("runqlat", "-j", "-p", target.pid, *args)
    before_ns = bpf_time_ns(tracer.pid)
    cpu_ns, switches = play(target)
    cost_ns = bpf_time_ns(tracer.pid) - before_ns
    check(tracer.stop().stdout, switches, cpu_ns)
    return cost_ns / switches / 1000


def blame():
    """What --blame and --per-service add to runqlat. The workload's own time varies by more."""
    start_empty("--statistics")
    got = in_turn({"off": lambda: runqlat_bpf_us(check_count),
                   "on": lambda: runqlat_bpf_us(check_blame, "--blame"),
                   "by service": lambda: runqlat_bpf_us(check_count, "--per-service")})
    row("`runqlat --blame`, BPF time per switch", got["on"], "µs", "`runqlat`", got["off"])
    row("`--blame` alone, added per switch", [on - off for on, off in zip(got["on"], got["off"])],
        "µs", limit=0.15)
    row("`runqlat --per-service`, BPF time per switch", got["by service"], "µs", "`runqlat`",
        got["off"])


def bpf_ns_per_switch(begin):
    bystander = spawn("cat")
    target = ready("pingpong", ROUNDS, prefix=PINNED)
    tracer = begin(bystander.pid)
    before_ns = bpf_time_ns(tracer.pid)
    _, switches = play(target)
    cost_ns = (bpf_time_ns(tracer.pid) - before_ns) / switches
    output = tracer.stop(status=None).stdout
    assert "pingpong" not in output and sum(map(int, re.findall(r'"count":(\d+)', output))) < 100
    return cost_ns


def filtered():
    """BPF time per switch, for threads outside the filter. It is too small to see otherwise."""
    start_empty("--statistics")
    with open("/sys/kernel/btf/vmlinux", "rb") as btf:
        resume = ["sched_exit_tp"] if b"btf_trace_sched_exit_tp" in btf.read() else []
    hooks = {"offcputime": resume, "runqlat": ["sched_wakeup"], "tstates": ["sched_wakeup"]}
    for tool in hooks:
        got = in_turn({
            "ours": lambda: bpf_ns_per_switch(lambda pid: start(tool, "-j", "-p", pid)),
            "floor": lambda: bpf_ns_per_switch(
                lambda pid: start_empty("sched_switch", *hooks[tool]))
        }, repeats=3)
        row(f"`{tool}`, BPF time per switch outside its filter", got["ours"], "ns",
            "empty programs", got["floor"], 2)
    with tempfile.TemporaryDirectory() as folder:
        MadeUpHost(Path(folder)).make("untraced.service")
        got = in_turn({
            "unit": lambda: bpf_ns_per_switch(lambda _: start("runqlat", "-j", "--unit=untraced")),
            "pid": lambda: bpf_ns_per_switch(lambda pid: start("runqlat", "-j", "-p", pid))
        }, repeats=3)
    row("`runqlat --unit`, BPF time per switch outside its filter", got["unit"], "ns",
        "with `-p`", got["pid"])
