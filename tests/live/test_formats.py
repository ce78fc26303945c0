"""Today's tools still write what tests/samples/runs-1 holds, and docs/formats.md names every key.

Those samples are the files that these runs left behind in the first release that had the tool.
"""
import re

import pytest

from harness import ROOT, json_lines, run, start, wait_until
from harness.conversations import Listener, exchange
from harness.machine import on_host_if_allowed
from harness.metrics import read_metrics
from harness.network import connected_hosts, deafen
from harness.probed import Probed
from harness.scope import untraced_on_host

pytestmark = pytest.mark.slow
STORED = ROOT / "tests/samples/runs-1"


def on_process(*args, doing):
    def record(tool, file):
        target = Probed()
        running = target.watch(tool, "-o", file, *args)
        target.do(*doing.split())
        running.stop()
    return record


def on_lost_packet(*args):
    def record(tool, file):
        near, far = connected_hosts()
        listener, client = far.socket(), near.socket()
        listener.bind((far.ipv4, 4000))
        listener.listen()
        client.connect((far.ipv4, 4000))
        running = start(tool, "--netns", near.path, "-o", file, *args)
        with listener.accept()[0] as server:
            deafen(server)
            client.send(b"x")
            wait_until(lambda: near.counter("TcpRetransSegs") >= 2)
            running.stop()
    return record


def on_requests(*args):
    def record(tool, file):
        listener = Listener()
        running = start(tool, *listener.options, "-o", file, *args)
        exchange(*listener.pair())
        exchange(*listener.pair(), b"\x8f noise", b"\x8f noise")
        running.stop()
    return record


def on_host(tool, file):
    run(tool, "-o", file, 0.1,
        prefix=("unshare", "--pid", "--fork", "--mount-proc", "--net", *untraced_on_host()))


# By the file's name, which starts with the tool's.
RUNS = {
    "profile.jsonl": on_process("-F", 499, doing="ten 12"),
    "offcputime-wall.jsonl": on_process("--wall", doing="ten 4"),
    "offwaketime.jsonl": on_process("-U", doing="thread 20000"),
    "stackcount.jsonl": on_process("--sum", "arg1", "-s", "-v", ":item_add", doing="items 20"),
    "funccount.jsonl": on_process(":item_*", doing="items 20"),
    "probesnoop.jsonl": on_process("-U", ":item_add", "arg1:hex", "arg2:str", "retval:s32",
                                   doing="items 2"),
    "funclatency.jsonl": on_process("--where", "arg1 < 10", ":item_add", doing="items 20"),
    "funclatency.prom": on_process("--oncpu", ":item_add", doing="items 20"),
    "funclatency-slower.jsonl": on_process("--slower", 0, ":item_add", doing="items 2"),
    "reqlat.jsonl": on_requests("--per-op", "--per-path"),
    "reqlat.prom": on_requests("--per-op", "--per-path"),
    "reqlat-slower.jsonl": on_requests("--slower", 0),
    "runqlat.jsonl": on_process("-L", doing="ten 4"),
    "tstates.jsonl": on_process(doing="ten 4"),
    "tcpretrans.jsonl": on_lost_packet("--stacks"),
    "tcpretrans-flows.jsonl": on_lost_packet("-c"),
    "tcpretrans.prom": on_lost_packet(),
    "usecheck.jsonl": on_host,
    "usecheck.prom": on_host,
}
# Keys under these are chosen by the user, or depend on what the host has.
OPEN_ENDED = {"args", "utilization", "saturation", "errors", "unknown", "top"}
OCCASIONAL = {"flags", "next", "messages"}


def shape(value, path=()):
    """The path and the type of every value."""
    found = {(path, type(value).__name__)}
    if isinstance(value, list):
        found.update(*(shape(item, path) for item in value))
    elif isinstance(value, dict) and not OPEN_ENDED.intersection(path):
        found.update(*(shape(item, (*path, key)) for key, item in value.items()))
    return found


def counters(file):
    """The observed time and the loss have gained the function's label. A port is any."""
    return {re.sub(r'(?<=_total)\{function=.*|(?<=port=")\d+', "", name)
            for name in read_metrics(file)
            if re.search(r"_(total|bucket|sum|count)\b", name)}


@pytest.mark.parametrize("name", on_host_if_allowed(RUNS))
def test_nothing_stored_is_gone_and_every_key_is_documented(name, tmp_path):
    file = tmp_path / name
    RUNS[name](re.match(r"\w+", name)[0], file)
    sample = (STORED.with_name("requests-1") if name.startswith("reqlat") else STORED) / name
    if file.suffix == ".prom":
        assert counters(file) >= counters(sample) != set()
        return
    today = shape(json_lines(file.read_text()))
    stored = shape(json_lines(sample.read_text()))
    assert {(path, kind) for path, kind in stored - today
            if len(path) < 3 and not OCCASIONAL.intersection(path)} == set()
    documented = set(re.findall(r"`([\w-]+)`", (ROOT / "docs/formats.md").read_text()))
    assert {key for path, _ in today for key in path} - documented == set()
