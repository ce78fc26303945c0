"""Each tool and its peer, aimed at a server.

Each function starts one, and gives its process and a check of its result against the work done.
"""
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import defer, json_lines, parse_folded, spawn, start, wait_until, weight
from harness.stacks import whole_share, window_ns

from .measure import WITH_TRACEFS, peer, start_bpftrace, start_peer

HERTZ = 99


class Work(NamedTuple):
    """By the client's and the kernel's counts."""
    requests: int
    uncounted: int
    cpu_ns: int
    turns: int


def check_near(found, expected, share, slack):
    assert abs(found - expected) <= share * expected + slack, f"{found} in place of {expected}"


def check_samples(count, work):
    check_near(count, work.cpu_ns * HERTZ / 1e9, 0.5, 10)


def check_turns(count, work):
    """The server's timers fire while a tool starts and stops."""
    check_near(count, work.turns, 0.05, 100)


def check_requests(count, work):
    check_near(count, work.requests, 0, work.uncounted)


def profile(server, prefix):
    def check(result, work):
        stacks = parse_folded(result.stdout)
        check_samples(weight(stacks), work)
        assert whole_share(stacks) >= 0.9

    return start("profile", "-f", "-F", HERTZ, "-p", server.pid_list, prefix=prefix), check


def offcputime(server, prefix):
    def check(result, work):
        records = json_lines(result.stdout)
        waited_ns = sum(record["value"] for record in records)
        check_near(len(server.tids) * window_ns(records[0]) - waited_ns, work.cpu_ns, 0.25, 2e7)
        assert sum(record["value"] for record in records
                   if record["stack"][0]["kind"] != "marker") >= 0.99 * waited_ns

    return start("offcputime", "-j", "-p", server.pid_list, prefix=prefix), check


def total_count(result):
    return sum(line["count"] for line in json_lines(result.stdout))


def runqlat(server, prefix):
    return (start("runqlat", "-j", "-p", server.pid_list, prefix=prefix),
            lambda result, work: check_turns(total_count(result), work))


def reqlat(server, prefix):
    return (start("reqlat", "-j", "-p", server.pid_list, prefix=prefix),
            lambda result, work: check_requests(total_count(result), work))


def whyslow(server, prefix):
    return (start("whyslow", "-p", server.pid_list, prefix=prefix),
            lambda result, work: check_requests(
                int(re.search(r"\d+ of (\d+) requests", result.stdout)[1]), work))


def perf_record(server, prefix):
    """It has yet to unwind or name anything, which is `perf script`'s work."""
    folder = tempfile.TemporaryDirectory()
    defer(folder.cleanup)
    data = Path(folder.name, "data")
    process = spawn(*prefix, peer("linux-perf", "perf"), "record", "-N", "--no-bpf-event", "-o",
                    data, "-F", HERTZ, "--call-graph", "dwarf", "-p", server.pid_list)
    wait_until(lambda: data.exists() and "poll" in Path(f"/proc/{process.pid}/wchan").read_text())
    return process, lambda result, work: check_samples(
        int(re.search(r"\((\d+) samples\)", result.stderr)[1]), work)


def bpftrace(script, prefix, check_count):
    return (start_bpftrace(script, (*prefix, *WITH_TRACEFS), period_ms=50), lambda result, work:
            check_count(int(re.search(r"@count: (\d+)", result.stdout)[1]), work))


def is_among(expression, ids):
    return "(" + " || ".join(f"{expression} == {each}" for each in ids) + ")"


def libbpf_offcputime(server, prefix):
    def check(result, work):
        assert f"({server.pids[0]})" in result.stdout

    return start_peer("offcputime", "-p", server.pid_list, prefix=prefix), check


def libbpf_runqlat(server, prefix):
    return (start_peer("runqlat", "-p", server.pid_list, prefix=prefix), lambda result, work:
            check_turns(sum(map(int, re.findall(r" : (\d+) ", result.stdout))), work))


def bpftrace_offcputime(server, prefix):
    """It takes both stacks, but is spared the naming of them."""
    return bpftrace(f"""tracepoint:sched:sched_switch {{
        if {is_among("args->prev_pid", server.tids)} {{
            @left[tid] = nsecs; $user = ustack; @stack[tid] = kstack; }}
        $left = @left[args->next_pid];
        if ($left) {{
            @ns[@stack[args->next_pid]] = sum(nsecs - $left); @count = count();
            delete(@left[args->next_pid]); }} }}""", prefix, check_turns)


def bpftrace_runqlat(server, prefix):
    return bpftrace(f"""
        tracepoint:sched:sched_wakeup /{is_among("args->pid", server.tids)}/ {{
            @queued[args->pid] = nsecs; }}
        tracepoint:sched:sched_switch {{
            if (!(args->prev_state & 255) && {is_among("args->prev_pid", server.tids)}) {{
                @queued[args->prev_pid] = nsecs; }}
            $queued = @queued[args->next_pid];
            if ($queued) {{
                @ns = hist(nsecs - $queued); @count = count();
                delete(@queued[args->next_pid]); }} }}""", prefix, check_turns)


def bpftrace_reqlat(server, prefix):
    """From a read to the next write on its descriptor. It parses nothing, and misses the queue."""
    read, write = server.calls
    is_target = is_among("pid", server.pids)
    return bpftrace(f"""
        tracepoint:syscalls:sys_enter_{read} /{is_target}/ {{ @began[pid, args->fd] = nsecs; }}
        tracepoint:syscalls:sys_enter_{write} /{is_target}/ {{
            $began = @began[pid, args->fd];
            if ($began) {{
                @ns = hist(nsecs - $began); @count = count();
                delete(@began[pid, args->fd]); }} }}""", prefix, check_requests)


def peers_for(server):
    """By our tool, the peer's name and its starter. libbpf-tools take only one process."""
    is_one = len(server.pids) == 1
    return {
        profile: ("perf record", perf_record),
        offcputime: ("libbpf-tools", libbpf_offcputime) if is_one else
                    ("bpftrace", bpftrace_offcputime),
        runqlat: ("libbpf-tools", libbpf_runqlat) if is_one else ("bpftrace", bpftrace_runqlat),
        reqlat: ("bpftrace", bpftrace_reqlat),
    }
