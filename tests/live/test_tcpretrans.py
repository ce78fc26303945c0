"""tcpretrans between two network namespaces, against each one's own counters."""
import fcntl
import os
import re
import signal
import socket
import struct
import termios
import time
from datetime import datetime

import pytest

from harness import (IN_GUEST, Cgroup, defer, fails, json_lines, need, run, sh, spawn, start,
                     wait_until)
from harness.network import connected_hosts, deafen, hear_again, hear_only_syn, lose_at_random
from harness.probed import HAS_KPROBES, needs_kprobes
from harness.procfs import let_switch

pytestmark = pytest.mark.every_interrupt
PORT = 4000


class Wire:
    """Connections from the near host to the far one."""

    def __init__(self):
        self.near, self.far = connected_hosts()
        self.sockets = []

    def socket(self, host, family=socket.AF_INET):
        self.sockets.append(host.socket(family))
        self.sockets[-1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self.sockets[-1]

    def listen(self, port=PORT):
        listener = self.socket(self.far, socket.AF_INET6)
        listener.bind(("::", port))
        listener.listen(128)
        return listener

    def connect(self, listener=None, address=None):
        listener, address = listener or self.listen(), address or self.far.ipv4
        client = self.socket(self.near, socket.AF_INET6 if ":" in address else socket.AF_INET)
        client.connect((address, listener.getsockname()[1]))
        self.sockets.append(listener.accept()[0])
        defer(self.sockets[-1].close)
        return client, self.sockets[-1]

    def trace(self, *args, host=None, **options):
        self.host = host or self.near
        return start("tcpretrans", "--netns", self.host.path, *args, **options)

    def resent(self):
        return self.host.counter("TcpRetransSegs")

    def reset(self):
        for each in self.sockets:
            if each.fileno() >= 0:
                each.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                each.close()

    def finish(self, tool):
        """Resets every connection first, so that the counters stand still."""
        self.reset()
        return tool.stop()


@pytest.fixture
def wire():
    return Wire()


def segments(lines):
    return sum(line["segments"] for line in lines)


def times_resent(sender):
    info = sender.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 104)
    return struct.unpack_from("I", info, 100)[0]


def wait_for_acks(sender):
    wait_until(lambda: fcntl.ioctl(sender, termios.TIOCOUTQ, bytes(4)) == bytes(4))


def lose_one(sender, receiver, times=1):
    before = times_resent(sender)
    deafen(receiver)
    sender.send(b"x")
    wait_until(lambda: times_resent(sender) >= before + times)
    hear_again(receiver)


def hand_over(connection, *files):
    """Leaves the socket with a process that sends the files, and then its input."""
    holder = spawn("cat", *files, "-", stdout=connection)
    connection.close()
    return holder


@pytest.mark.smoke
def test_segments_match_the_kernel_and_name_the_owner(wire):
    client, server = wire.connect()
    events, totals = wire.trace("-j"), wire.trace("-cj")
    expected = {"pid": os.getpid(), "ip": 4, "laddr": wire.near.ipv4, "raddr": wire.far.ipv4,
                "lport": client.getsockname()[1], "rport": PORT, "state": "ESTABLISHED",
                "failed": 0, "netns": wire.near.inode}
    lose_one(client, server, times=2)
    wait_for_acks(client)
    results = wire.finish(events), totals.stop()
    for result in results:
        lines = json_lines(result.stdout)
        assert result.stderr == ""
        assert segments(lines) == wire.resent() >= 2
        assert {key: lines[0][key] for key in expected} == expected
    assert json_lines(results[0].stdout)[1]["kind"] == "timeout"
    [flow] = json_lines(results[1].stdout)
    assert sum(flow["kinds"].values()) == flow["segments"] == flow["events"]


@pytest.mark.slow
def test_flows_add_up_by_the_servers_port_on_either_side(wire, tmp_path):
    listener, metrics = wire.listen(), tmp_path / "ports.prom"
    listener.listen(0)  # the backlog that a client has
    pairs = [wire.connect(listener) for _ in range(3)] + [wire.connect(wire.listen(PORT + 1))]
    servers = wire.trace("--per-port", "-ej", "-p", os.getpid(), host=wire.far)
    # Room for two flows is room for two ports.
    clients = wire.trace("--per-port", "--hash-storage-size", 2, "-o", "-", "-o", metrics)
    for sender, receiver in *pairs, pairs[0][::-1]:
        lose_one(sender, receiver)
        wait_for_acks(sender)
    *first, second = (times_resent(client) for client, _ in pairs)
    replies = times_resent(pairs[0][1])
    result = wire.finish(clients)
    heading, *rows = result.stdout.splitlines()[2:]
    assert (heading, result.stderr) == ("PORT   ROLE   RETRANSMITS", "")
    assert sorted(row.split() for row in rows) == \
        [[str(PORT), "client", str(sum(first))], [str(PORT + 1), "client", str(second)]]
    assert re.search(rf'events_total{{port="{PORT}",tcp_role="client"}} {sum(first)}\n',
                     metrics.read_text())
    assert [(line["port"], line["tcp_role"], line["segments"])
            for line in json_lines(servers.stop().stdout)] == [(PORT, "server", replies)]


@pytest.mark.parametrize("loss", [pytest.param("nftables", marks=pytest.mark.host_only), "filter"])
@pytest.mark.slow
def test_bulk_transfer_beside_a_spinner(wire, tmp_path, loss):
    events, totals = wire.trace("-j"), wire.trace("-cj")
    spawn("sh", "-c", "while :; do :; done")
    size, data = (16 if IN_GUEST else 48) << 20, tmp_path / "data"
    sh("truncate", "-s", size, data)
    client, server = wire.connect()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 200_000)
    sender = hand_over(client, data)
    if loss == "nftables":
        wire.far.drop(f"tcp dport {PORT} numgen inc mod 33 == 20")
    else:
        lose_at_random(server, 0.03)
    while size:
        size -= len(server.recv(1 << 20))
    lines, [flow] = json_lines(wire.finish(events).stdout), json_lines(totals.stop().stdout)
    assert segments(lines) == flow["segments"] == wire.resent()
    assert flow["events"] == len(lines) < segments(lines)
    assert "fast" in {line["kind"] for line in lines}
    assert {(line["pid"], line["comm"]) for line in [*lines, flow]} == {(sender.pid, "cat")}


@pytest.mark.host_only
def test_lost_replies_belong_to_the_worker_and_not_the_listener(wire):
    tool = wire.trace("-j", host=wire.far)
    client, server = wire.connect()
    worker = spawn("cat", stdin=server, stdout=server)
    server.close()
    wire.near.drop(f"tcp sport {PORT} tcp flags & psh == psh numgen inc mod 4 == 1")
    for _ in range(10):
        client.send(b"ping")
        assert client.recv(4) == b"ping"
    wait_until(tool.output)
    lines = json_lines(wire.finish(tool).stdout)
    assert segments(lines) == wire.resent() >= 3
    assert {(line["pid"], line["lport"], line["laddr"]) for line in lines} \
        == {(worker.pid, PORT, wire.far.ipv4)}


@pytest.mark.parametrize("loss", [pytest.param("nftables", marks=pytest.mark.host_only), "filter"])
@pytest.mark.slow
def test_handshakes(wire, loss):
    deaf, half_deaf = wire.listen(PORT), wire.listen(PORT + 1)
    near_tool, far_tool = wire.trace("-j"), wire.trace("-j", host=wire.far)
    if loss == "nftables":
        wire.far.drop(f"tcp dport {PORT}")
        wire.far.drop(f"tcp dport {PORT + 1} tcp flags & (syn | rst) == 0")
    else:
        deafen(deaf)
        hear_only_syn(half_deaf)
    ports = {}
    for family, address in (socket.AF_INET, wire.far.ipv4), (socket.AF_INET6, wire.far.ipv6):
        client = wire.socket(wire.near, family)
        client.connect((address, PORT + 1))
        ports[address] = client.getsockname()[1]
    client = wire.socket(wire.near)
    client.setblocking(False)
    client.connect_ex((wire.far.ipv4, PORT))
    wait_until(lambda: wire.near.counter("TcpRetransSegs") and
               all(f'"laddr":"{address}"' in far_tool.output() for address in ports))
    syns, synacks = json_lines(wire.finish(near_tool).stdout), json_lines(far_tool.stop().stdout)
    for host, lines in (wire.near, syns), (wire.far, synacks):
        assert segments(lines) == host.counter("TcpRetransSegs") \
            == host.counter("TcpExtTCPSynRetrans")
    assert {(line["kind"], line["state"], line["pid"]) for line in syns} \
        == {("syn", "SYN_SENT", os.getpid())}
    assert {(line["kind"], line["pid"], line["lport"], line["laddr"], line["rport"])
            for line in synacks} \
        == {("synack", os.getpid(), PORT + 1, *end) for end in ports.items()}


@pytest.mark.slow
def test_a_socket_reset_before_its_owner_was_sought_is_still_named(wire):
    client, server = wire.connect()
    tool = wire.trace("-j")
    tool.signal(signal.SIGSTOP)
    lose_one(client, server)
    wire.reset()
    tool.signal(signal.SIGCONT)
    assert {line["pid"] for line in json_lines(tool.stop().stdout)} == {os.getpid()}


@pytest.mark.slow
def test_times_and_owners_are_right_inside_a_time_namespace(wire):
    prefix = ("unshare", "--time", "--monotonic", 100000, "--fork")
    if sh(*prefix, "true", status=None).returncode:
        pytest.skip("this kernel has no time namespaces")
    client, server = wire.connect()
    tool, began = wire.trace("-j", prefix=prefix), time.time()
    lose_one(client, server)
    wait_until(tool.output)
    os.killpg(tool.pid, signal.SIGINT)
    line = json_lines(tool.wait().stdout)[0]
    assert line["pid"] == os.getpid()
    assert began - 1 < datetime.fromisoformat(line["time"]).timestamp() < time.time() + 1


def test_a_sender_that_has_exited_is_still_named(wire):
    tool = wire.trace("-j", host=wire.far)
    client, server = wire.connect()
    sender = hand_over(server)
    deafen(client)
    sender.wait()
    wait_until(tool.output)
    assert {(line["pid"], line["comm"], line["state"]) for line in json_lines(tool.stop().stdout)} \
        == {(sender.pid, "cat", "FIN_WAIT1")}


@pytest.mark.slow
def test_a_socket_closed_before_the_trace_has_no_owner(wire):
    client, server = wire.connect()
    deafen(server)
    client.close()
    tool = wire.trace()
    assert [tool.readline() for _ in range(3)][2].split()[1] == "-"


def test_a_lost_tail_is_one_probe(wire):
    client, server = wire.connect()
    tool = wire.trace("-le")
    lose_one(client, server)
    wait_for_acks(client)
    result = wire.finish(tool)
    probes = [line.split() for line in result.stdout.splitlines() if " L> " in line]
    assert len(probes) == wire.near.counter("TcpExtTCPLossProbes") == 1
    assert probes[0][7:9] == ["1", "probe"]
    assert ("new data" in result.stderr) == (not HAS_KPROBES)


@needs_kprobes
def test_a_probe_with_new_data_resends_nothing(wire):
    client, server = wire.connect()
    tool = wire.trace("-lj")
    deafen(server)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 200_000)
    client.send(bytes(40_000))
    wait_until(wire.resent)
    hear_again(server)
    lines = json_lines(wire.finish(tool).stdout)
    assert (lines[0]["kind"], lines[0]["segments"]) == ("probe", 0)
    assert segments(lines) == wire.resent()


@pytest.mark.smoke
def test_a_send_that_fails_is_counted_and_labelled(wire):
    client, server = wire.connect()
    tool = wire.trace("-j")
    deafen(server)
    client.send(b"x")
    wire.near.sh("tc", "qdisc", "add", "dev", "wire", "root", "pfifo", "limit", 0)
    wait_until(lambda: wire.near.counter("TcpExtTCPRetransFail"))
    result = wire.finish(tool)
    lines = json_lines(result.stdout)
    assert result.stderr == ""
    assert sum(line["failed"] for line in lines) == wire.near.counter("TcpExtTCPRetransFail")
    assert segments(lines) == wire.resent()


@pytest.mark.slow
def test_a_socket_that_is_passed_on_changes_its_owner(wire):
    client, server = wire.connect()
    events, totals = wire.trace("-j"), wire.trace("-cj")
    deafen(server)
    client.send(b"x")
    wait_until(lambda: wire.resent() >= 3)  # time for both tools to find the owner
    assert json_lines(events.readline() + "\n")[0]["pid"] == os.getpid()
    holder, before = hand_over(client), wire.resent()
    wait_until(lambda: wire.resent() > before)
    assert json_lines(events.stop().stdout)[-1]["pid"] == holder.pid
    assert {flow["pid"] for flow in json_lines(totals.stop().stdout)} == {os.getpid(), holder.pid}


@pytest.mark.slow
def test_text_has_bcc_columns_and_brackets_ipv6(wire):
    client, server = wire.connect(address=wire.far.ipv6)
    events, totals = wire.trace("-s"), wire.trace("-c")
    port = client.getsockname()[1]
    lose_one(client, server)
    banner, header, first, *_ = wire.finish(events).stdout.splitlines()
    assert banner == "Tracing retransmits ... Hit Ctrl-C to end"
    assert header == \
        "TIME     PID     IP LADDR:LPORT          T> RADDR:RPORT          STATE        SEQ       "
    assert re.fullmatch(rf"\d\d:\d\d:\d\d {os.getpid():<7} 6  \[2001:db8::1\]:{port}  R> "
                        rf"\[2001:db8::2\]:{PORT}   ESTABLISHED  \d+", first)
    assert totals.stop().stdout.splitlines()[1:] == [
        "", "LADDR:LPORT               RADDR:RPORT               RETRANSMITS",
        f"[2001:db8::1]#{port}  <-> [2001:db8::2]#{PORT}   {wire.resent():10}"]


@pytest.mark.slow
def test_filters(wire):
    ends = {PORT: wire.far.ipv4, PORT + 1: wire.far.ipv6, PORT + 2: f"::ffff:{wire.far.ipv4}"}
    pairs = [wire.connect(wire.listen(port), address) for port, address in ends.items()]
    holder, cgroup = hand_over(pairs[0][0]), Cgroup()
    cgroup.add(holder.pid)
    cases = {
        ("-4",): {0, 2}, ("-6",): {1}, ("--port", f"9,{PORT + 1}"): {1},
        ("--port", pairs[2][0].getsockname()[1]): {2},
        ("--addr", "192.0.2.3/31"): {0, 2}, ("--addr", "192.0.2.4/30,2001:db8::1"): {1},
        ("--addr", "0.0.0.0/0", "--port", PORT + 1): set(), ("--netns", wire.far.path): set(),
        ("-p", holder.pid): {0}, ("-c", "-p", os.getpid()): {1, 2},
        ("--comm", "cat"): {0}, ("-c", "--cgroup", cgroup.path): {0},
    }
    tools = {args: wire.trace("-j", *args) for args in cases}
    deafen(pairs[0][1])
    holder.send()
    wait_until(wire.resent)
    for client, server in pairs[1:]:
        lose_one(client, server)
    for tool in tools.values():
        tool.signal(signal.SIGINT)
    assert {args: {line["rport"] - PORT for line in json_lines(tool.wait().stdout)}
            for args, tool in tools.items()} == cases


@pytest.mark.slow
def test_a_command_is_traced_alone(wire):
    deafen(wire.listen())
    stranger = wire.socket(wire.near)
    stranger.setblocking(False)
    with wire.near.entered():
        tool = start("tcpretrans", "-j", "--", "bash", "-c",
                     f"echo $$; exec 3<>/dev/tcp/{wire.far.ipv4}/{PORT}")
    stranger.connect_ex((wire.far.ipv4, PORT))
    wait_until(lambda: times_resent(stranger) and tool.output())
    command = int(tool.errors())
    os.kill(command, signal.SIGTERM)
    assert {line["pid"] for line in json_lines(tool.wait(status=143).stdout)} == {command}


def test_stacks_show_what_set_off_the_resend(wire):
    client, server = wire.connect()
    tool = wire.trace("-j", "--stacks")
    lose_one(client, server, times=2)
    stack = json_lines(wire.finish(tool).stdout)[1]["stack"]
    assert "tcp_retransmit_skb" in stack[0] and "tcp_retransmit_timer" in stack


@pytest.mark.host_only
def test_a_storm_keeps_its_totals(wire):
    listener = wire.listen()
    pairs = [wire.connect(listener) for _ in range(400)]
    stalled, cramped = wire.trace("-j", "--stacks"), wire.trace("-cj", "--hash-storage-size", 16)
    stalled.signal(signal.SIGSTOP)
    for client, server in pairs:
        deafen(server)
        client.send(b"x")
    # Until the ring, of about 1,700 events with stacks, has overflowed.
    while wire.resent() < 2400:
        target = wire.resent() + len(pairs)
        wait_until(lambda: wire.resent() >= target - len(pairs) // 2)
        for client, server in pairs:
            hear_again(server)
            client.send(b"x")
            deafen(server)
            client.send(b"x")
    totals = wire.finish(cramped)
    stalled.signal(signal.SIGCONT)
    events = stalled.stop()
    for result in events, totals:
        *kept, lost = json_lines(result.stdout)
        withheld = re.search(r"(\d+) retransmissions are in no total", result.stderr)
        assert lost["lost"] > 0 and "laddr" not in lost
        assert withheld or segments(kept) + lost["segments"] == wire.resent()
    assert f"{json_lines(events.stdout)[-1]['lost']} lines" in events.stderr
    assert len(json_lines(totals.stdout)) == 17 and "--hash-storage-size" in totals.stderr


@pytest.mark.slow
def test_bystanders_flows_do_not_use_up_a_targets_room(wire):
    listener = wire.listen()
    *bystanders, (client, server) = (wire.connect(listener) for _ in range(4))
    holder = hand_over(client)
    tool = wire.trace("-cj", "--hash-storage-size", 2, "-p", holder.pid)
    for pair in bystanders:
        lose_one(*pair)
        wait_for_acks(pair[0])
        let_switch(10, tool.pid)
    before = wire.resent()
    deafen(server)
    holder.send()
    wait_until(lambda: wire.resent() > before)
    hear_again(server)
    assert server.recv(1)
    result = tool.stop()
    assert [(flow["pid"], flow["segments"]) for flow in json_lines(result.stdout)] == \
        [(holder.pid, wire.resent() - before)]
    assert result.stderr == ""


@pytest.mark.slow
def test_prometheus_totals_add_up_across_runs(wire, tmp_path):
    path, listener = tmp_path / "tcp.prom", wire.listen()
    for _ in range(2):
        tool = wire.trace("-c", "-o", path)
        client, server = wire.connect(listener)
        lose_one(client, server)
        wait_for_acks(client)
        tool.stop()
    text = path.read_text()
    counts = re.findall(r'^tracewell_tcpretrans_segments_total\{kind="\w+"\} (\d+)$', text, re.M)
    assert len(counts) == 5 and sum(map(int, counts)) == wire.resent() >= 2
    sh(need("promtool"), "check", "metrics", input=text)


@pytest.mark.slow
def test_an_idle_run_still_leaves_a_line(wire):
    [line] = json_lines(run("tcpretrans", "-cj", "--netns", wire.near.path, "0.01").stdout)
    assert (line["segments"], line["lost"]) == (0, 0) and line["start"] < line["end"]


@pytest.mark.slow
@pytest.mark.parametrize("name, cause", [("no-such-name", "cannot find"),
                                         ("/proc/self/ns/pid", "not a network namespace"),
                                         ("/dev/null", "not a network namespace")])
def test_a_bad_namespace_is_an_error(name, cause):
    assert cause in fails("tcpretrans", "--netns", name, "0.01")
