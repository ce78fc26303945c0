"""Running whyslow against a client's clock, and reading its paths."""
import json
import re
import socket
import time
from collections import defaultdict

from .cleanup import defer
from .machine import IN_GUEST
from .parse import json_lines
from .process import start, workload

MS = 1_000_000
# A planted delay, beside which all else is small even on a busy host or an emulator.
DELAY_MS = 3000 if IN_GUEST else 300
SLOWER_MS = DELAY_MS * 2 // 3


class Client:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port))
        defer(self.socket.close)
        self.times_ns = []

    def send(self, request):
        self._began_ns = time.monotonic_ns()
        self.socket.sendall(request.encode())

    def receive(self):
        reply = self.socket.recv(4096)
        self.times_ns.append(time.monotonic_ns() - self._began_ns)
        assert reply
        return reply

    def get(self, path=""):
        self.send(f"GET /{path} HTTP/1.1\r\nHost: test\r\n\r\n")
        assert self.receive().startswith(b"HTTP/1.1 20")
        return self.times_ns[-1]


class Tiers:
    """tests/workloads/tiers.c"""

    def __init__(self, *args, **options):
        self.web = workload("tiers", *args, **options)
        self.port, self.store_pid = map(int, self.web.readline().split())
        self.pids = f"{self.web.pid},{self.store_pid}"


class Explaining:
    """After stop(), `spans` has the JSON, and `text` the text, of one run."""

    def __init__(self, folder, *args, slower_ms=SLOWER_MS):
        self._lines = folder / "spans.jsonl"
        self.tool = start("whyslow", "--slower", slower_ms, "-o", "-", "-o", self._lines, *args)

    def stop(self):
        result = self.tool.stop()
        self.text, self.errors = result.stdout, result.stderr
        lines = whole_spans(self._lines.read_text() if self._lines.exists() else "")
        self.previews = [span for span in lines if not span["stands_for"]]
        self.spans = [span for span in lines if span["stands_for"]]
        return self.spans

    def first_cause(self):
        """The summary's first entry, with its share."""
        entry = re.search(r"by cause.*:\n(.*\n(?: {17}.*\n)*)", self.text)[1]
        return int(re.search(r"(\d+)%", entry)[1]), " ".join(entry.split())


def whole_spans(text):
    spans = json_lines(text)
    for span in spans:
        assert sum(piece["ns"] for piece in span["path"]) == span["duration_ns"]
    return spans


def share(span, *frames, **keys):
    """Of the span's time, that in pieces with those values, and with each of those frames."""
    return sum(piece["ns"] for piece in span["path"] if keys.items() <= piece.items() and
               set(frames) <= set(piece["stack"])) / span["duration_ns"]


def longest(span):
    return max(span["path"], key=lambda piece: piece["ns"])


def held_up(span, piece):
    """The waits that the piece explains, nearest first."""
    while "held_up" in piece:
        piece = span["waits"][piece["held_up"]]
        yield piece


def check_timeline(path):
    """Slices must nest, and both ends of a flow lie in slices. Returns the slices and the flows."""
    events = json.loads(path.read_text(), parse_float=lambda text: int(text.replace(".", "")))
    tracks, flows = defaultdict(list), defaultdict(dict)
    for event in events["traceEvents"]:
        assert event["name"] and event["pid"] and event["tid"]
        if event["ph"] == "X":
            tracks[event["tid"]].append(event)
        elif event["ph"] in "sf":
            assert flows[event["id"]].setdefault(event["ph"], event) is event
    for slices in tracks.values():
        ends = []
        for event in sorted(slices, key=lambda event: (event["ts"], -event["dur"])):
            ends = [end for end in ends if end > event["ts"]]
            assert event["dur"] > 0 and all(event["ts"] + event["dur"] <= end for end in ends)
            ends.append(event["ts"] + event["dur"])
    for flow in flows.values():
        tail, head = flow["s"], flow["f"]
        assert head["bp"] == "e" and tail["ts"] < head["ts"] and tail["tid"] != head["tid"]
        assert all(tail[key] == head[key] for key in ("name", "cat", "pid"))
        for end in tail, head:
            assert any(0 <= end["ts"] - each["ts"] < each["dur"] for each in tracks[end["tid"]])
    return [event for slices in tracks.values() for event in slices], list(flows.values())
