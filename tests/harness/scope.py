"""Keeps tests from tracing the whole host, whose other processes are not theirs."""
import os
import re

from .machine import IN_GUEST, TRACERS, workload_path

_NARROWED = re.compile(r"""\ (?:
    -[a-zA-Z]*[pt]\ ?\d | -L\ \d+\ $ | -[a-zA-Z]*c\ ?/ | --\  | -d\ [a-z/]
    | --(?:pid|tid|cgroup|container|pod|unit|comm|command|disk|netns|port)\b
    | (?:\w+:)?/(?!usr/|lib|s?bin/)\S*:  # a probe in a file of the tests' own
    )""", re.VERBOSE)
_TRACES_NOTHING = re.compile(r" (-h|-V|--help|--version|--check|--list\S*|--emit-\S*) ")
_WITHOUT_BPF = re.compile(r"--reuid=(?!.*\+bpf)|deny_call bpf")


def widest_target():
    """The whole system in a guest, and on the host all that the tests started."""
    return () if IN_GUEST else ("-p", os.getpid(), "--children")


def untraced_on_host():
    """A prefix that leaves usecheck, which has no target, only /proc and /sys on the host."""
    return () if IN_GUEST else (workload_path("deny_call"), "bpf")


def check_scope(tool, args, prefix):
    if IN_GUEST or tool not in TRACERS:
        return
    words = f" {' '.join(map(str, args))} "
    assert (tool != "usecheck" and _NARROWED.search(words) or _TRACES_NOTHING.search(words)
            or _WITHOUT_BPF.search(" ".join(map(str, prefix)))), \
        f"{tool}{words}would trace the whole host: give it a target, or make the test guest_only"
