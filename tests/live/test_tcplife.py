"""tcplife in the test's own network namespaces, against the sockets' own figures."""
import csv
import os
import socket
import struct
import time
from collections import Counter
from unittest.mock import ANY

import pytest

from harness import scaled, spawn, start, wait_until
from harness.events import assert_keeps_stored_keys, events_and_lost, events_of, watch_calls
from harness.network import Host, deafen, hear_again
from harness.stacks import ready

TCP_CLOSE, TCP_CLOSE_WAIT = 7, 8


class Loopback:
    def __init__(self):
        self.host = Host(1)
        self.host.sh("ip", "link", "set", "lo", "up")
        self.listener = self.host.socket(socket.AF_INET6)
        self.listener.bind(("::", 80))
        self.listener.listen()

    def trace(self, *options):
        return start("tcplife", "--netns", self.host.path, *options)

    def connect(self, address="127.0.0.1"):
        """Returns the client's port too."""
        client = self.host.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        client.connect((address, 80))
        return client, self.listener.accept()[0], client.getsockname()[1]


@pytest.fixture
def loopback():
    return Loopback()


def info(connection, offset, form="I"):
    return struct.unpack_from(
        form, connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 104), offset)[0]


def wait_for_state(connection, state):
    wait_until(lambda: info(connection, 0, "B") == state)


def close_in_turn(first, second):
    first.shutdown(socket.SHUT_WR)
    wait_for_state(second, TCP_CLOSE_WAIT)
    second.shutdown(socket.SHUT_WR)
    for each in first, second:
        wait_for_state(each, TCP_CLOSE)
        each.close()


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def by_end(events):
    client_port = {"client": "lport", "server": "rport"}
    ends = {(event["tcp_role"], event[client_port[event["tcp_role"]]]): event for event in events}
    assert len(ends) == len(events)
    return ends


@pytest.mark.smoke
def test_both_ends_have_their_own_figures(loopback):
    tool = loopback.trace("-j", "-p", os.getpid())
    began_ns = time.monotonic_ns()
    client, server, port = loopback.connect()
    connected_ns = time.monotonic_ns()
    server.send(bytes(5000))
    deafen(server)
    client.send(bytes(123))
    wait_until(lambda: info(client, 100))
    hear_again(server)
    assert len(server.recv(999)) == 123 and client.recv(5000, socket.MSG_WAITALL)
    server.send(b"x")  # it acknowledges the rest
    assert client.recv(1)
    resent, open_ns = info(client, 100), time.monotonic_ns() - connected_ns
    close_in_turn(client, server)
    took_ns = time.monotonic_ns() - began_ns
    ends = by_end(events_of(tool.stop()))
    keys = "pid", "laddr", "raddr", "ip", "tx_bytes", "rx_bytes", "ending"
    assert {end: [event[key] for key in keys] for end, event in ends.items()} == {
        ("client", port): [os.getpid(), "127.0.0.1", "127.0.0.1", 4, 123, 5001, "closed"],
        ("server", port): [os.getpid(), "127.0.0.1", "127.0.0.1", 4, 5001, 123, "peer-closed"]}
    near, far = ends["client", port], ends["server", port]
    assert (near["rport"], far["lport"], near["retransmits"]) == (80, 80, resent)
    assert 0 < near["connect_ns"] < connected_ns - began_ns and far["connect_ns"] is None
    assert 0 < near["rtt_ns"] < took_ns and open_ns < near["duration_ns"] < took_ns
    assert_keeps_stored_keys("tcplife-1.jsonl", near)


def test_each_ending_is_named_and_a_reset_waits_for_the_owner(loopback):
    old_client, old_server, old = loopback.connect()
    (client, server, closed), (other, held, kept) = loopback.connect(), loopback.connect()
    closer, keeper = spawn("cat", stdout=server), spawn("cat", stdout=held)
    everyones, keepers = loopback.trace("-j"), loopback.trace("-j", "-p", keeper.pid)
    close_in_turn(old_server, old_client)
    for each in server, held:
        each.close()
    for each in client, other:  # over loopback, the reset arrives while this process runs
        reset(each)
    closer.wait()
    refused = loopback.host.socket()
    assert refused.connect_ex(("127.0.0.1", 81))
    deafen(loopback.listener)
    ignored = loopback.host.socket()
    ignored.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 10)
    ignored.setblocking(False)
    ignored.connect_ex(("127.0.0.1", 80))
    silent = ignored.getsockname()[1]
    wait_for_state(ignored, TCP_CLOSE)
    ends, me = by_end(events_of(everyones.stop())), os.getpid()
    [denied] = (port for (_, port), event in ends.items() if event["rport"] == 81)
    assert {end: (event["pid"], event["ending"], event.get("error"))
            for end, event in ends.items()} == {
        ("server", old): (me, "closed", None), ("client", old): (me, "peer-closed", None),
        ("client", closed): (me, "aborted", None), ("client", kept): (me, "aborted", None),
        ("server", closed): (closer.pid, "reset", "ECONNRESET"),
        ("server", kept): (keeper.pid, "reset", "ECONNRESET"),
        ("client", denied): (me, "refused", "ECONNREFUSED"),
        ("client", silent): (me, "timeout", "ETIMEDOUT")}
    assert ends["server", old]["duration_ns"] is None  # it began before the trace
    assert events_of(keepers.stop()) == [{**ends["server", kept], "time": ANY}]


def test_a_target_that_exits_before_its_peer_answers_has_its_line(loopback):
    client, server, port = loopback.connect()
    sender = spawn("cat", stdout=client)
    client.close()
    deafen(server)
    tool = loopback.trace("-j", "-p", sender.pid)
    sender.send("four")
    sender.wait()
    assert [(event["pid"], event["lport"], event["tx_bytes"], event["ending"])
            for event in events_of(tool.wait())] == [(sender.pid, port, 5, "closing")]


def test_a_listener_with_no_backlog_is_still_a_server(loopback):
    loopback.listener.listen(0)
    earlier = [loopback.connect(address) for address in ("127.0.0.1", "::1")]
    tool = loopback.trace("-j", "-p", os.getpid())
    connections = [*earlier, loopback.connect()]
    for client, server, _ in connections:
        close_in_turn(client, server)
    assert set(by_end(events_of(tool.stop()))) == \
        {(role, port) for *_, port in connections for role in ("client", "server")}


def test_text_has_bcc_columns_and_the_filters_choose(loopback):
    tools = [loopback.trace(*options.split()) for options in ("-4 -D 80", "-se6 -L 80,81")]
    ports = []
    for address in "127.0.0.1", "::1":
        client, server, port = loopback.connect(address)
        client.send(bytes(3000))
        assert server.recv(3000, socket.MSG_WAITALL)
        close_in_turn(client, server)
        ports.append(port)
    (heading, line), rows = (tool.stop().stdout.splitlines() for tool in tools)
    assert heading == "PID     COMM       LADDR           LPORT RADDR           RPORT " \
                      "TX_KB RX_KB MS"
    assert line.startswith(f"{os.getpid():<7} ") and \
        line[19:75] == f"127.0.0.1       {ports[0]:<5} 127.0.0.1       80        2     0 "
    [row] = csv.DictReader(rows)
    assert [row[key] for key in ("IP", "LADDR", "RPORT", "RX_KB", "CONN_MS", "END")] == \
        ["6", "::1", str(ports[1]), "2", "-", "peer-closed"]


def test_the_stack_is_of_the_connect_or_the_close():
    result, _ = watch_calls("tcplife", ["-j", "--stacks"], "connect")
    stacks = {event["tcp_role"]: event["stack"] for event in events_of(result)}
    assert {"tcp_v4_connect", "connect_once", "main"} <= set(stacks["client"])
    assert {"tcp_close", "main"} <= set(stacks["server"])


@pytest.mark.slow
def test_at_full_speed_each_end_is_printed_or_lost(loopback):
    count = scaled(10000)
    with loopback.host.entered():
        load = ready("callers", "connect", count)
    tool = start("tcplife", "-j", "-p", load.pid)
    load.wait()
    result = tool.wait()
    events, lost = events_and_lost(result)
    assert lost == 0 and Counter(event["ending"] for event in events) == \
        {"aborted": count, "reset": count}, result.stderr
