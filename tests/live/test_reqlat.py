"""reqlat's tracker. A duration lies between the waits that were planted and the client's clock."""
import os
import random
import signal
import socket
import struct
import sys
import tempfile
import threading
import time

import pytest

from harness import IN_GUEST, json_lines, run, scaled, spawn, start, wait_until, workload
from harness.conversations import (GET, Listener, allow_descriptors, exchange, http_reply, kept,
                                   receive)
from harness.hosts import MadeUpHost, new_id
from harness.metrics import read_metrics
from harness.network import Host

MS = 1_000_000
NOISE = b"\x8f\xfe\x9c no protocol begins like this"
# A guest has only its own kernel's hooks tried.
both_hooks = pytest.mark.parametrize("hooks", [[]] if IN_GUEST else [[], ["--trace-syscalls"]],
                                     ids=lambda hooks: "syscalls" if hooks else "default")


def pick(line, *keys):
    return tuple(line[key] for key in keys)


def reset(end):
    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    end.close()


def wait_for_line(listener, tracer, condition):
    return wait_until(lambda: next(filter(condition, listener.lines(tracer.output())), None))


@pytest.mark.smoke
@both_hooks
def test_each_kind_of_socket_is_timed_from_arrival(hooks):
    listeners = [Listener(kind) for kind in ("ipv4", "ipv6", "unix", "abstract")]
    pairs = [listener.pair() for listener in listeners]  # before the trace
    tracer = start("reqlat", "-j", "-p", os.getpid(), *hooks)
    clocks = []
    for listener, pair in zip(listeners, pairs):
        times = [exchange(*pair), exchange(*pair, reply=http_reply(503)),
                 exchange(*pair, wait_s=0.03, work_s=0.02)]
        for _ in range(3):
            client, server = listener.pair()
            times.append(exchange(client, server))
            server.close()
            client.close()
        clocks.append(times)
    result = tracer.stop()
    assert result.stderr == ""
    for listener, times in zip(listeners, clocks):
        line, = listener.lines(result.stdout)
        assert pick(line, "protocol", "count", "errors", "aborted", "pending") == \
            ("http", 6, 1, 0, 0)
        assert 50 * MS <= line["max_ns"] <= max(times) and line["sum_ns"] <= sum(times)
        assert 30 * MS <= line["queued_max_ns"] and line["queued_sum_ns"] <= sum(times) - 20 * MS


@both_hooks
@pytest.mark.parametrize("kind", ["ipv4", "unix"])
def test_the_accept_queue_is_part_of_the_wait(kind, hooks):
    listener = Listener(kind)
    tracer = listener.trace(*hooks)
    client, began = listener.connect(), time.monotonic_ns()
    client.sendall(GET)
    time.sleep(0.05)
    server = listener.accept()
    receive(server, len(GET))
    server.sendall(http_reply())
    clock = time.monotonic_ns() - began
    line, = listener.report(tracer)
    assert line["count"] == 1 and 50 * MS <= line["queued_sum_ns"] <= line["sum_ns"] <= clock


def test_a_listener_with_no_backlog_and_a_client_with_a_name_are_told_apart():
    tcp, unix = Listener(backlog=0), Listener("abstract")
    client = kept(socket.socket(socket.AF_UNIX))
    client.bind("")
    client.connect(unix.address)
    tracer = start("reqlat", "-j", "-p", os.getpid())
    exchange(*tcp.pair())
    exchange(client, unix.accept())
    text = tracer.stop().stdout
    assert len(json_lines(text)) == 2
    assert [line["count"] for line in tcp.lines(text) + unix.lines(text)] == [1, 1]


@both_hooks
@pytest.mark.parametrize("kind", ["ipv4", "unix"])
def test_a_server_that_hung_before_the_trace_is_not_idle(kind, hooks):
    listener = Listener(kind)
    spawn("cat")  # with a child, a tool that had seen nothing would advise --children
    (unread, _), (working, server) = listener.pair(), listener.pair()
    began = time.monotonic_ns()
    unread.sendall(GET)
    listener.connect().sendall(GET)
    listener.connect()  # it asks nothing
    time.sleep(0.1)
    tracer = listener.trace(*hooks)
    working.sendall(GET)
    receive(server, len(GET))
    listener.connect().sendall(GET)
    time.sleep(0.02)
    line, = listener.report(tracer)
    assert pick(line, "count", "errors", "pending") == (0, 0, 4)
    least_ms = 100 if kind == "ipv4" else 20
    assert least_ms * MS <= line["oldest_pending_ns"] <= time.monotonic_ns() - began


@both_hooks
@pytest.mark.parametrize("kind", ["ipv4", "unix"])
def test_a_connection_that_ends_in_mid_request_is_an_error(kind, hooks):
    listener = Listener(kind)
    tracer = listener.trace(*hooks)
    for ender in (0, 1):
        pair = listener.pair()
        exchange(*pair)
        pair[0].sendall(GET)
        receive(pair[1], len(GET))
        pair[1].sendall(http_reply()[:-1])
        reset(pair[ender])
    idle = listener.pair()
    exchange(*idle)
    reset(idle[0])
    line, = listener.report(tracer)
    assert pick(line, "count", "errors", "aborted", "pending") == (5, 2, 2, 0)


@both_hooks
@pytest.mark.parametrize("kind", ["ipv4", "unix"])
def test_a_request_that_is_never_read_is_an_error_unless_it_was_answered(kind, hooks):
    listener = Listener(kind)
    tracer = listener.trace(*hooks)
    post = b"POST / HTTP/1.1\r\nContent-Length: 5\r\n\r\n"
    for first, unread, wait_s in ((NOISE, NOISE, 0.25), (GET, GET, 0.02), (post, b"hello", 0)):
        client, server = listener.pair()
        exchange(client, server, first, NOISE if first == NOISE else http_reply(413))
        client.sendall(unread)
        time.sleep(wait_s)
        server.close()
    lines = {line["protocol"]: line for line in listener.report(tracer)}
    assert pick(lines["http"], "count", "errors", "aborted", "pending") == (3, 1, 1, 0)
    assert pick(lines["turns"], "count", "aborted", "pending") == (2, 1, 0)
    assert lines["http"]["queued_max_ns"] >= 20 * MS


@both_hooks
@pytest.mark.parametrize("kind", ["ipv4", "unix"])
def test_the_queue_of_a_server_that_dies_is_errors_but_not_what_others_served(kind, hooks):
    listener = Listener(kind)
    tracer = start("reqlat", "-j", "-p", os.getpid(), *hooks)
    client, server = listener.pair()
    client.sendall(GET)
    spawn("head", "-c", len(GET), stdin=server).wait()
    server.close()
    for _ in range(2):
        listener.connect().sendall(GET)
    listener.socket.close()
    line, = listener.report(tracer)
    assert pick(line, "protocol", "count", "errors", "pending") == ("unread", 2, 2, 0)


def test_a_client_that_only_stops_sending_is_still_answered():
    listener = Listener()
    tracers = [listener.trace(), listener.trace("--client")]
    client, server = listener.pair()
    client.sendall(GET)
    client.shutdown(socket.SHUT_WR)
    receive(server, len(GET))
    server.sendall(b"HTTP/1.0 200 OK\r\n\r\nthe close ends this")
    server.close()
    while client.recv(100):
        pass
    for tracer in tracers:
        line, = listener.report(tracer)
        assert pick(line, "protocol", "count", "errors", "pending") == ("http", 1, 0, 0)


@both_hooks
def test_pipelined_requests_are_timed_from_their_own_arrivals(hooks):
    listener = Listener()
    tracer = listener.trace("--per-op", *hooks)
    client, server = listener.pair()
    ping, get = b"*1\r\n$4\r\nPING\r\n", b"*2\r\n$3\r\nGET\r\n$1\r\nk\r\n"
    client.sendall(ping)
    time.sleep(0.05)
    began = time.monotonic_ns()
    client.sendall(get * 500)
    receive(server, len(ping + get * 500))
    server.sendall(b"+PONG\r\n" + b"$-1\r\n" * 498 + b"-ERR no\r\n")
    clock = time.monotonic_ns() - began
    lines = {line["op"]: line for line in listener.report(tracer)}
    assert lines["PING"]["count"] == 1 and lines["PING"]["max_ns"] >= 50 * MS
    assert pick(lines["GET"], "count", "errors", "pending") == (499, 1, 1)
    assert lines["GET"]["max_ns"] <= clock


def test_http2_streams_are_timed_each():
    def frame(kind, flags, stream, payload=b""):
        return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + \
            payload

    listener = Listener()
    tracer = listener.trace("--slower", 0)
    client, server = listener.pair()
    opening = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0) + \
        b"".join(frame(1, 5, stream, b"\x82\x86\x84") for stream in (1, 3, 5))
    quick = exchange(client, server, opening, frame(4, 0, 0) + frame(1, 5, 3, b"\x8e"))
    time.sleep(0.05)
    server.sendall(frame(1, 5, 1, b"\x88"))
    reset(client)
    first, second, third = listener.report(tracer)
    assert first["error"] and first["duration_ns"] <= quick
    assert second["status"] == 200 and second["duration_ns"] >= 50 * MS
    assert third["aborted"]


def splice(source, sink, size):
    reader, writer = os.pipe()
    with open(reader), open(writer):
        assert os.splice(source, writer, size) == size == os.splice(reader, sink, size)


@pytest.mark.smoke
@both_hooks
def test_each_kind_of_call_is_followed(hooks):
    listener = Listener()
    tracer = listener.trace(*hooks)
    client, server = listener.pair()
    reply, fd = http_reply(500), server.fileno()
    body = kept(tempfile.TemporaryFile(buffering=0))
    body.write(b"hello")

    def pieces():
        return [bytearray(2), bytearray(0), bytearray(100)]

    def spliced():
        body.seek(0)
        splice(body.fileno(), fd, 5)

    reads = [lambda: os.read(fd, 100), lambda: os.readv(fd, pieces()),
             lambda: server.recvmsg_into(pieces()),
             lambda: (server.recv(100, socket.MSG_PEEK), server.recv(100))]
    writes = [lambda: os.write(fd, reply),
              lambda: os.writev(fd, [b""] * 40 + [bytes([byte]) for byte in reply]),
              lambda: server.sendmsg([reply[:10], reply[10:]]),
              lambda: (server.send(reply[:-5]), time.sleep(0.02),
                       os.sendfile(fd, body.fileno(), 0, 5)),
              lambda: (server.send(reply[:-5]), time.sleep(0.02), spliced())]
    for number, write in enumerate(writes):
        client.sendall(GET)
        reads[number % len(reads)]()
        write()
        receive(client, len(reply))
    line, = listener.report(tracer)
    assert pick(line, "protocol", "count", "errors", "pending") == ("http", 5, 5, 0)
    assert line["sum_ns"] >= 40 * MS


@both_hooks
@pytest.mark.parametrize("kind", ["ipv4", "unix"])
def test_bytes_that_are_spliced_cannot_be_seen_and_give_turns(kind, hooks):
    listener = Listener(kind)
    tracer = listener.trace(*hooks)
    client, server = listener.pair()
    for _ in range(3):
        client.sendall(GET)
        time.sleep(0.01)
        splice(server.fileno(), server.fileno(), len(GET))
        receive(client, len(GET))
    line, = listener.report(tracer)
    assert pick(line, "protocol", "count", "errors", "pending") == ("turns", 3, None, 0)
    assert line["sum_ns"] >= 30 * MS


@both_hooks
def test_io_uring_gives_turns_or_is_said_to_be_hidden(hooks):
    server = workload("uring_server")
    port = server.readline()
    if port == "unsupported":
        pytest.skip("io_uring is turned off")
    tracer = start("reqlat", "-j", "-p", server.pid, *hooks)
    client = kept(socket.create_connection(("127.0.0.1", int(port))))
    bystander = Listener()
    exchange(*bystander.pair())
    for _ in range(3):
        client.sendall(GET)
        receive(client, len(GET))
        assert server.readline() == "answered"
    result = tracer.stop()
    line, = json_lines(result.stdout)
    with open("/proc/kallsyms") as symbols:
        has_socket_hooks = not hooks and any(" splice_to_socket\n" in each for each in symbols)
    if has_socket_hooks:
        assert pick(line, "protocol", "count", "errors") == ("turns", 3, None)
        assert line["sum_ns"] >= 60 * MS and result.stderr == ""
    else:
        assert pick(line, "protocol", "count", "pending", "untimed") == ("hidden", 0, 0, 1)
        assert "io_uring" in result.stderr


def test_random_bytes_are_turns_with_unknown_errors():
    listener, noise = Listener(), random.Random(1)
    tracer = listener.trace()
    for _ in range(20):
        pair = listener.pair()
        for _ in range(10):
            exchange(*pair, *(noise.randbytes(noise.randrange(20, 2000)) for _ in range(2)))
    line, = listener.report(tracer)
    assert pick(line, "protocol", "count", "errors", "pending") == ("turns", 200, None, 0)


def test_a_turn_lasts_to_its_last_byte_and_ends_when_it_goes_quiet():
    listener = Listener()
    tracer = listener.trace(0.1)
    client, server = listener.pair()
    exchange(client, server, NOISE, NOISE)
    time.sleep(0.05)
    server.sendall(NOISE)
    line = wait_for_line(listener, tracer, lambda line: line["count"])
    assert line["count"] == 1 and line["max_ns"] >= 50 * MS


@both_hooks
def test_traffic_that_is_not_in_turns_gets_no_figure(hooks):
    listener = Listener()
    tracer = listener.trace(*hooks)
    _, pusher = listener.pair()
    for _ in range(5):
        pusher.sendall(NOISE)
    client, server = listener.pair()
    client.sendall(NOISE)
    for _ in range(5):  # the client is always a message ahead
        time.sleep(0.001)
        client.sendall(NOISE)
        receive(server, len(NOISE))
        server.sendall(NOISE)
    lines = {line["protocol"]: line for line in listener.report(tracer)}
    assert pick(lines["stream"], "count", "untimed", "errors") == (0, 2, None)
    assert lines.get("turns", {"count": 0})["count"] <= 2


@both_hooks
def test_a_client_is_timed_by_peer(hooks):
    quick, slow, hung = Listener(), Listener("unix"), Listener("ipv6")
    tracer = start("reqlat", "-j", "--client", "-p", os.getpid(), *hooks)
    exchange(*quick.pair(), reply=http_reply(500))
    clock = exchange(*slow.pair(), work_s=0.05)
    hung.connect().sendall(GET)
    gave_up = quick.connect()
    gave_up.sendall(GET)
    gave_up.close()
    text = tracer.stop().stdout
    (first,), (second,), (third,) = (each.lines(text) for each in (quick, slow, hung))
    assert pick(first, "variant", "peer", "count", "errors", "aborted") == \
        ("client", f"127.0.0.1:{quick.port}", 2, 2, 1)
    assert second["count"] == 1 and 50 * MS <= second["max_ns"] <= clock
    assert pick(third, "peer", "count", "pending") == (f"[::1]:{hung.port}", 0, 1)


def test_a_peer_that_takes_no_connections_is_not_unused():
    full, gone = Listener(backlog=0), Listener("ipv6")
    holder = kept(socket.socket(socket.AF_INET6))  # keeps the port, and refuses
    gone.socket.close()
    holder.bind(gone.address)
    tracer = start("reqlat", "-j", "--client", "-p", os.getpid())
    with pytest.raises(ConnectionRefusedError):
        kept(socket.socket(socket.AF_INET6)).connect(gone.address)
    full.connect()
    began = time.monotonic_ns()
    waiting, gave_up = kept(socket.socket()), socket.socket()
    for each in (waiting, gave_up):
        each.setblocking(False)
        each.connect_ex(full.address)
    time.sleep(0.03)
    gave_up.close()
    text = tracer.stop().stdout
    (refused,), (dropped,) = gone.lines(text), full.lines(text)
    assert pick(refused, "protocol", "count", "errors", "pending") == ("connect", 1, 1, 0)
    assert pick(dropped, "protocol", "count", "errors", "pending") == ("connect", 1, 1, 1)
    assert 30 * MS <= dropped["max_ns"] and \
        30 * MS <= dropped["oldest_pending_ns"] <= time.monotonic_ns() - began


def test_a_thread_gets_the_requests_that_it_reads_whoever_answers():
    listener = Listener()
    tracer = listener.trace("-t", threading.get_native_id())
    client, server = listener.pair()

    def in_another_thread(function, *args):
        thread = threading.Thread(target=function, args=args)
        thread.start()
        thread.join()

    client.sendall(GET)
    receive(server, len(GET))
    in_another_thread(server.sendall, http_reply(500))
    receive(client, len(http_reply(500)))
    in_another_thread(exchange, client, server)
    in_another_thread(exchange, *listener.pair())
    line, = listener.report(tracer)
    assert pick(line, "count", "errors", "pending") == (1, 1, 0)


def test_ports_may_be_repeated_and_other_namespaces_are_kept_apart():
    host = Host(1)
    host.sh("ip", "link", "set", "lo", "up")
    here, left_out = Listener(), Listener()
    with host.entered():
        there = Listener()
        pair = there.pair()
    tracer = here.trace(*there.options)
    for each in (here.pair(), left_out.pair(), pair):
        exchange(*each)
    assert {(line["port"], line.get("netns"), line["count"])
            for line in json_lines(tracer.stop().stdout)} == \
        {(here.port, None, 1), (there.port, host.inode, 1)}


def test_ten_thousand_connections():
    count = scaled(10_000)
    allow_descriptors(count + 100)
    listener = Listener()
    tracer = listener.trace()
    servers = []
    for _ in range(count):
        client, server = listener.pair()
        client.sendall(GET)
        client.close()  # to a server, no different from one that has only stopped sending
        receive(server, len(GET))
        servers.append(server)
    for server in servers[:count // 2]:
        server.sendall(http_reply())
    line, = listener.report(tracer)
    assert pick(line, "count", "errors", "pending", "lost") == (count // 2, 0, count // 2, 0)


@pytest.mark.parametrize("kind", ["ipv4", "unix"])
def test_requests_that_are_answered_as_the_run_ends_are_no_errors(kind):
    count = scaled(3000)
    allow_descriptors(2 * count + 100)
    listener = Listener(kind)
    tracer = listener.trace()
    pairs = [listener.pair() for _ in range(count)]
    for client, server in pairs:
        client.sendall(GET)
        receive(server, len(GET))
    os.kill(tracer.pid, signal.SIGINT)
    for _, server in pairs:
        server.sendall(http_reply())
        server.close()
        os.sched_yield()
    lines = listener.lines(tracer.wait().stdout)
    assert sum(line["errors"] for line in lines) == 0
    assert sum(line["count"] + line["pending"] for line in lines) == count


def test_requests_that_find_no_room_are_counted():
    listener = Listener()
    tracer = listener.trace("--max-connections", 4)
    for _ in range(10):
        exchange(*listener.pair())
    result = tracer.stop()
    lines = json_lines(result.stdout)
    assert [sum(line[key] for line in lines) for key in ("count", "lost")] == [4, 6]
    assert "--max-connections" in result.stderr


def test_paths_leave_the_kernel_only_by_option_cut_and_capped():
    listener = Listener()
    plain, events = listener.trace("--per-op"), listener.trace("--slower", 0)
    with_paths = listener.trace("--max-paths", 2)
    pair = listener.pair()
    for path in (b"/one?secret", b"/one", b"/two\xff", b"/three", b"/four"):
        exchange(*pair, GET.replace(b"/ ", path + b" "))
    for tracer in (plain, events):
        text = tracer.stop().stdout
        assert '"op":"GET"' in text and "/one" not in text and "secret" not in text
    assert {line["path"]: line["count"] for line in listener.report(with_paths)} == \
        {"/one": 2, "/two\ufffd": 1, "[other]": 2}


def test_slower_lists_slow_requests_and_tells_of_those_still_open():
    listener = Listener()
    tracer = listener.trace("--slower", 30)
    client, server = listener.pair()
    quick = exchange(client, server)
    clock = exchange(client, server, reply=http_reply(502), wait_s=0.01, work_s=0.03)
    client.sendall(GET)
    time.sleep(0.04)
    result = tracer.stop()
    events = listener.lines(result.stdout)
    assert len(events) == 1 or quick >= 30 * MS
    assert pick(events[-1], "pid", "tid", "peer", "op", "status", "error") == \
        (os.getpid(), threading.get_native_id(), f"127.0.0.1:{client.getsockname()[1]}", "GET",
         502, True)
    assert 10 * MS <= events[-1]["queued_ns"] <= events[-1]["duration_ns"] - 30 * MS
    assert events[-1]["duration_ns"] <= clock and "1 slow requests are still open" in result.stderr


def test_every_format_carries_errors_and_pending(tmp_path):
    listener = Listener()
    files = {ending: tmp_path / f"out.{ending}" for ending in ("jsonl", "prom", "svg")}
    tracer = start("reqlat", *listener.options, "-o", "-", "--label", "env=test",
                   *(word for path in files.values() for word in ("-o", path)))
    client, server = listener.pair()
    for status in (200, 500, 500):
        exchange(client, server, reply=http_reply(status))
    client.sendall(GET)
    exchange(*listener.pair(), NOISE, NOISE)
    heading, *rows = (line.split() for line in tracer.stop().stdout.splitlines()[2:])
    assert [pick(dict(zip(heading, row)), "PROTOCOL", "COUNT", "ERRORS", "PENDING")
            for row in rows] == [("http", "3", "2", "1"), ("turns", "1", "unknown", "0")]

    def metric(name, protocol):
        return [value for series, value in read_metrics(files["prom"]).items()
                if series.startswith(f"tracewell_reqlat_{name}{{") and f'"{protocol}"' in series
                and 'env="test"' in series]

    assert [metric(name, "http") for name in ("seconds_count", "errors_total", "pending")] == \
        [[3], [2], [1]]
    assert metric("errors_total", "turns") == [] and metric("seconds_count", "turns") == [1]
    assert "reqlat" in files["svg"].read_text()
    merged, = json_lines(run("histmerge", "-j", files["jsonl"]).stdout)
    assert pick(merged, "count", "errors", "errors_seen", "pending") == (4, None, 2, 1)


def test_each_service_has_its_own_line():
    listener = Listener()
    tracer = listener.trace("--per-service")
    exchange(*listener.pair())
    listener.connect().sendall(GET)
    line, = listener.report(tracer)
    assert line["service"] != "[unknown]" and pick(line, "count", "pending") == (1, 1)


def test_a_container_is_all_that_it_serves(tmp_path):
    host, id = MadeUpHost(tmp_path), new_id()
    tcp, unix, bystander = Listener(), Listener("unix"), Listener()
    serve = """if True:
        import socket, sys
        for fd in sys.argv[1:]:
            server = socket.socket(fileno=int(fd)).accept()[0]
            server.recv(100)
            server.send(b"HTTP/1.1 204 No Content\\r\\n\\r\\n")"""
    fds = [tcp.socket.fileno(), unix.socket.fileno()]
    host.docker("checkout", id)
    host.make(f"docker-{id}.scope")
    tracer = start("reqlat", "-j", "--container", "checkout", prefix=host.prefix)
    server = spawn(*host.within(f"docker-{id}.scope"), sys.executable, "-c", serve, *fds,
                   pass_fds=fds)
    for listener in tcp, unix:
        listener.connect().sendall(GET)
    exchange(*bystander.pair())
    server.wait()
    text = tracer.stop().stdout
    assert len(json_lines(text)) == 2
    assert [line["count"] for line in tcp.lines(text) + unix.lines(text)] == [1, 1]


@pytest.mark.guest_only
def test_with_no_target_it_shows_all_that_the_host_serves():
    tcp, unix = Listener(), Listener("unix")
    tracer = start("reqlat")
    exchange(*tcp.pair())
    exchange(*unix.pair(), NOISE, NOISE)
    rows = {row[0]: row[2:4] for row in map(str.split, tracer.stop().stdout.splitlines()[3:])}
    assert rows[str(tcp.port)] == ["http", "1"] and rows[unix.address] == ["turns", "1"]
