"""What reqlat calls pending: requests from before the trace, but no idle connection or others'."""
import os
import socket
import sys
import time

import pytest

from harness import json_lines, run, spawn, start, wait_until
from harness.conversations import GET, Listener, exchange, http_reply, receive
from harness.metrics import read_metrics

MS = 1_000_000
both_ends = pytest.mark.parametrize("end", [[], ["--client"]], ids=["server", "client"])


def ask(client, server, message=GET):
    client.sendall(message)
    receive(server, len(message))


@both_ends
def test_a_request_from_before_the_trace_is_pending_until_it_is_answered(end):
    listener = Listener()
    hung, late, idle, _ = (listener.pair() for _ in range(4))
    exchange(*idle)
    began = time.monotonic_ns()
    ask(*hung)
    ask(*late)
    time.sleep(0.2)
    tracer = listener.trace(*end, 0.05)
    line = wait_until(lambda: next(iter(listener.lines(tracer.output())), None))
    assert (line["protocol"], line["pending"], line.get("maybe_pending")) == ("earlier", 2, None)
    assert 200 * MS <= line["oldest_pending_ns"] <= time.monotonic_ns() - began
    ask(*reversed(late), http_reply())
    lines = listener.report(tracer)
    assert lines[-1]["pending"] == 1 and not any(line["errors"] for line in lines)


@both_ends
def test_what_may_need_no_reply_is_told_apart_from_what_is_pending(end, tmp_path):
    listener = Listener()
    for pause_s in (0, 0.025) * 3:  # within a jiffy, and not
        idle, asked = listener.pair(), listener.pair()
        exchange(*idle, work_s=pause_s)
        exchange(*asked)
        time.sleep(pause_s)
        ask(*asked)
    one_way = listener.pair()
    for _ in range(3):
        ask(*one_way, b"a line of a log\n")
    ask(*listener.pair())
    time.sleep(0.1)
    saved, metrics = tmp_path / "out.jsonl", tmp_path / "out.prom"
    text = run("reqlat", *listener.options, *end, "-o", "-", "-o", saved, "-o", metrics,
               0.01, 1).stdout
    assert " 1+7? " in text and "\n?: " in text
    for lines in saved.read_text(), run("histmerge", "-j", saved).stdout:
        line, = json_lines(lines)
        assert (line["pending"], line["maybe_pending"]) == (1, 7)
        assert line["oldest_maybe_pending_ns"] >= 150 * MS
    assert [value for series, value in read_metrics(metrics).items()
            if "_maybe_pending{" in series] == [7]


def test_keep_alive_probes_do_not_make_an_idle_connection_pending():
    listener = Listener()
    for pair in listener.pair(), listener.pair():
        exchange(*pair)
        for end in pair:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 1)
        pair[0].setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    time.sleep(1.2)
    for end in [], ["--client"]:
        assert listener.report(listener.trace(*end)) == []


WORKER = """
import socket, sys
listener = socket.socket(fileno=int(sys.argv[1]))
while True:
    server = listener.accept()[0]
    server.recv(5)
    server.send(b"HTTP/1.1 204 No Content\\r\\n\\r\\n")
    input()
    server.close()
    print("closed", flush=True)
"""


@pytest.mark.parametrize("kind", ["ipv4", "unix"])
def test_what_the_workers_serve_is_not_their_masters(kind):
    listener = Listener(kind)
    fd = listener.socket.fileno()
    worker = spawn(sys.executable, "-c", WORKER, fd, pass_fds=[fd])
    tracer = start("reqlat", "-j", "-p", os.getpid())
    for is_last in False, True:
        client = listener.connect()
        client.sendall(GET)
        assert client.recv(100)
        client.sendall(b"a body that is never read")
        if not is_last:
            worker.send("")
            assert worker.readline() == "closed"
    listener.connect().sendall(GET)  # it waits for the worker
    result = tracer.stop()
    assert listener.lines(result.stdout) == [] and "add --children" in result.stderr


def test_a_worker_that_hangs_is_not_idle_while_another_serves():
    listener = Listener()
    client, server = listener.pair()
    client.sendall(GET)
    receive(server, len(GET) - 1)  # as PHP leaves the end unread
    fd = listener.socket.fileno()
    spawn(sys.executable, "-c", WORKER, fd, pass_fds=[fd])
    tracer = start("reqlat", "-j", "-p", os.getpid())
    served, queued = listener.connect(), listener.connect()
    for each in served, queued:
        each.sendall(GET)
    assert served.recv(100)
    line, = listener.lines(tracer.stop().stdout)
    assert (line["count"], line["pending"]) == (0, 1)
