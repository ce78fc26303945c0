"""Both ends of a connection in the hands of the test, which sets the order and keeps the time."""
import json
import os
import resource
import socket
import tempfile
import time

import pytest

from .cleanup import defer
from .process import start

GET = b"GET / HTTP/1.1\r\nHost: test\r\n\r\n"


def http_reply(status=200, body=b"hello"):
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


def kept(thing):
    defer(thing.close)
    return thing


def receive(end, size):
    while size:
        got = len(end.recv(size))
        assert got
        size -= got


def allow_descriptors(count):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limits[1] < count:
        pytest.skip(f"it takes {count} descriptors")
    defer(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))


class Listener:
    """`kind` is "ipv4", "ipv6", "unix" or "abstract"."""

    def __init__(self, kind="ipv4", backlog=128):
        family = {"ipv4": socket.AF_INET, "ipv6": socket.AF_INET6}.get(kind, socket.AF_UNIX)
        self.socket = kept(socket.socket(family))
        if kind == "unix":
            folder = tempfile.TemporaryDirectory()
            defer(folder.cleanup)
            self.socket.bind(f"{folder.name}/socket")
        else:
            self.socket.bind({"ipv4": ("127.0.0.1", 0), "ipv6": ("::1", 0), "abstract": ""}[kind])
        self.socket.listen(backlog)
        self.address = self.socket.getsockname()
        if family == socket.AF_UNIX:
            self.label = {"socket": os.fsdecode(self.address).replace("\0", "@")}
            self.options = ["-p", os.getpid()]
        else:
            self.port = self.address[1]
            self.label, self.options = {"port": self.port}, ["--port", self.port]

    def connect(self):
        return self._prompt(socket.socket(self.socket.family), connect=True)

    def accept(self):
        return self._prompt(self.socket.accept()[0])

    def _prompt(self, end, connect=False):
        if connect:
            end.connect(self.address)
        if end.family != socket.AF_UNIX:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return kept(end)

    def pair(self):
        """The client's end, and the server's."""
        return self.connect(), self.accept()

    def trace(self, *options):
        return start("reqlat", "-j", *self.options, *options)

    def lines(self, text):
        """Those of reqlat's lines that are about this listener."""
        return [line for line in map(json.loads, text.split("\n")[:-1])
                if self.label.items() <= line.items()]

    def report(self, tracer):
        """Stops reqlat, which must have lost nothing, and returns its lines."""
        result = tracer.stop()
        assert result.stderr == ""
        return self.lines(result.stdout)


def exchange(client, server, request=GET, reply=None, wait_s=0, work_s=0):
    """The request waits in the socket, is read, and is worked on. Returns the client's time."""
    reply = reply or http_reply()
    began = time.monotonic_ns()
    client.sendall(request)
    if wait_s:
        time.sleep(wait_s)
    receive(server, len(request))
    if work_s:
        time.sleep(work_s)
    server.sendall(reply)
    receive(client, len(reply))
    return time.monotonic_ns() - began
