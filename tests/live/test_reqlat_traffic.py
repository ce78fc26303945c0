"""What reqlat makes of traffic: no figure from what is no request, and no copy of the payload."""
import os
import re
import signal
import socket
import time

import pytest

from harness import wait_until
from harness.conversations import Listener, exchange, http_reply, receive

both_ends = pytest.mark.parametrize("end", [[], ["--client"]], ids=["server", "client"])
PING = b"*1\r\n$4\r\nPING\r\n"


def figures(listener, tracer):
    return {line["protocol"]: (line["count"], line["aborted"], line["pending"], line["untimed"])
            for line in listener.report(tracer)}


def tell(sender, receiver, message):
    sender.sendall(message)
    receive(receiver, len(message))


def sealed(size):
    """A TLS 1.3 record with that much data."""
    return b"\x17\3\3" + (size + 17).to_bytes(2, "big") + bytes(size + 17)


@both_ends
def test_what_a_server_says_unasked_answers_no_earlier_request(end):
    listener = Listener()
    tracer = listener.trace(*end)
    client, server = listener.pair()
    exchange(client, server)
    tell(server, client, http_reply(408))
    assert figures(listener, tracer) == {"http": (1, 0, 0, 0)}


@both_ends
def test_the_goodbye_on_an_old_connection_is_no_aborted_request(end):
    listener = Listener()
    goodbyes = {goodbye: listener.pair()
                for goodbye in (b"X\0\0\0\4", b"\1\0\0\0\1", b"quit\r\n", sealed(5))}
    tracer = listener.trace(*end)
    for goodbye, (client, server) in goodbyes.items():
        tell(client, server, goodbye)
        server.shutdown(socket.SHUT_RDWR)
        assert client.recv(1) == b""
    assert figures(listener, tracer) == {}


@both_ends
@pytest.mark.parametrize("close, query, reply", [
    (b"\5\0\0\0\x19\1\0\0\0", b"\5\0\0\0\3DO 1", b"\7\0\0\1\0\0\0\2\0\0\0"),
    (sealed(9), sealed(40), sealed(40))], ids=["clear", "tls"])
def test_the_pause_after_closing_a_mysql_statement_is_in_no_request(end, close, query, reply):
    listener = Listener()
    client, server = listener.pair()
    tracer = listener.trace(*end)
    tell(client, server, close)
    time.sleep(0.05)
    clock = exchange(client, server, query, reply)
    tell(client, server, close)
    line, = listener.report(tracer)
    assert (line["count"], line["pending"]) == (1, 0) and line["max_ns"] <= clock


def test_a_pipeline_that_is_joined_in_mid_request_is_no_stream():
    listener = Listener()
    client, server = listener.pair()
    tell(client, server, PING[:3])
    tracer = listener.trace()
    client.sendall(PING[3:] + PING[:3])
    for _ in range(5):  # the client is always ahead, and each read ends in mid-request
        time.sleep(0.001)
        client.sendall(PING[3:] + PING[:3])
        receive(server, len(PING))
        tell(server, client, b"+PONG\r\n")
    receive(server, len(PING))
    exchange(client, server, PING[3:], b"+PONG\r\n" * 2)
    for _ in range(10):
        exchange(client, server, PING, b"+PONG\r\n")
    assert figures(listener, tracer)["redis"] == (10, 0, 0, 0)


def writable_memory(pid):
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for low, high in re.findall(r"^(\w+)-(\w+) rw-p", maps.read(), re.M):
            memory.seek(int(low, 16))
            yield memory.read(int(high, 16) - int(low, 16))


def test_a_line_that_is_read_in_parts_stays_in_the_kernel():
    listener = Listener()
    tracer = listener.trace(0.05)
    client, server = listener.pair()
    tell(client, server, b"POST / HTTP/1.1\r\nCookie: the secret of a user")
    wait_until(lambda: any(line["pending"] for line in listener.lines(tracer.output())))
    tracer.signal(signal.SIGSTOP)
    os.waitid(os.P_PID, tracer.pid, os.WSTOPPED)
    is_copied = any(b"secret of a user" in part for part in writable_memory(tracer.pid))
    tracer.signal(signal.SIGCONT)
    assert not is_copied
    tell(client, server, b"\r\nContent-Le")
    tell(server, client, b"HTTP/1.1 5")
    tell(client, server, b"ngth: 1\r\n\r\n\0")
    tell(server, client, b"03 No\r\nContent-Length: 0\r\n\r\n")
    assert [(line["protocol"], line["count"], line["errors"])
            for line in listener.report(tracer) if line["count"]] == [("http", 1, 1)]


@both_ends
@pytest.mark.parametrize("first, expected", [
    (13, {"stream": (0, 0, 0, 1)}), (200, {"tls-turns": (3, 0, 0, 0)})],
    ids=["window update", "head of an upload"])
def test_tls_in_which_a_brief_message_gets_no_reply_is_not_in_turns(end, first, expected):
    listener = Listener()
    client, server = listener.pair()
    tracer = listener.trace(*end)
    tell(client, server, sealed(first))
    time.sleep(0.06)
    for _ in range(3):
        exchange(client, server, sealed(60), sealed(500))
    assert figures(listener, tracer) == expected
