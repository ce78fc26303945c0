"""whyslow's triggers, and what it says where it cannot know."""
import re
import sys
import threading

import pytest

from harness import fails, need, run, spawn, wait_until, workload_path
from harness.paths import (DELAY_MS, MS, Client, Explaining, Tiers, check_timeline, held_up,
                           longest, share, whole_spans)
from harness.procfs import let_catch_up
from harness.servers import free_port
from harness.services import shared_folder, wait_for_port
from harness.stacks import ready


def test_a_hung_request_is_shown_while_it_is_open_and_the_path_stops_at_the_target(tmp_path):
    tiers = Tiers()
    client, stranger = Client(tiers.port), Client(tiers.port)
    client.get()
    (tmp_path / "web").mkdir()
    whole = Explaining(tmp_path, "--port", tiers.port, "-p", tiers.pids)
    web_only = Explaining(tmp_path / "web", "-p", tiers.web.pid)
    client.get("l1")  # an emulator is slow to name the first stacks
    for tracing in whole, web_only:
        let_catch_up(tracing.tool)
    # No parser knows this, so it is timed as a turn, which is over only when the next begins.
    for words in f"\1\2\3\4\5l{DELAY_MS}", "\1\2\3\4\5c0":
        stranger.send(words)
        stranger.receive()
    client.send("GET /h HTTP/1.1\r\n\r\n")
    wait_until(lambda: re.search(r"GET .*still open\n.*read_row", whole.tool.output()))

    ended, hung = whole.stop()
    assert whole.previews[-1]["open"] and hung["open"] and not ended["open"]
    assert ended["protocol"] == "turns" and share(ended, "rewrite_index") > 0.9, whole.text
    assert share(hung, "read_row", state="sleeping", pid=tiers.store_pid) > 0.9, whole.text
    assert ["ask_store" in wait["stack"] for wait in held_up(hung, longest(hung))] == [True]
    assert "(1 still open)" in whole.text

    ended, hung = web_only.stop()
    assert longest(ended)["waker"] == {"pid": tiers.store_pid, "comm": "store"}
    for span in ended, hung:
        assert share(span, "ask_store", state="network",
                     peer=longest(ended)["peer"]) > 0.9, web_only.text
        assert {piece["pid"] for piece in span["path"]} == {tiers.web.pid}


@pytest.mark.guest_only
@pytest.mark.slow
def test_with_no_target_it_finds_a_server_that_starts_later(tmp_path):
    tracing = Explaining(tmp_path)
    tiers = Tiers()
    client = Client(tiers.port)
    for path in "", f"l{DELAY_MS}", "":
        client.get(path)
    ports = [span["port"] for span in tracing.stop() if share(span, "rewrite_index") > 0.9]
    assert len(set(ports)) == len(ports) == 2 and tiers.port in ports, tracing.text


@pytest.mark.every_interrupt
def test_a_command_is_followed_through_forks_pipes_and_exits(tmp_path):
    nap_s, lines, timeline = DELAY_MS / 1000, tmp_path / "out.jsonl", tmp_path / "out.trace.json"
    (tmp_path / "aside").symlink_to(need("sleep"))
    script = (f"{tmp_path}/aside {nap_s / 2} & (sleep {nap_s}; echo) | head -n 1; wait; "
              f"sleep {nap_s}; exit 3")
    text = run("whyslow", "-o", "-", "-o", lines, "-o", timeline, "--", "sh", "-c", script,
               status=3).stdout
    [span] = whole_spans(lines.read_text())
    naps = [piece for piece in span["path"] if piece["state"] == "timer"]
    assert (span["command"], span["open"]) == ("sh", False)
    assert [nap["comm"] for nap in naps] == ["sleep"] * 2 and naps[0]["pid"] != naps[1]["pid"]
    assert all(nap["ns"] > 0.9 * DELAY_MS * MS for nap in naps)
    assert all(list(held_up(span, nap))[-1]["pid"] == span["pid"] for nap in naps)
    assert share(span, state="unknown") < 0.02
    assert re.search(r"sh  .*\n.*%  sleep +timer ", text), text
    check_timeline(timeline)


@pytest.mark.every_interrupt
@pytest.mark.slow
def test_a_call_and_the_span_between_two_probes(tmp_path):
    tiers = Tiers()
    program, runs = workload_path("tiers"), {}
    for name, until in ("call", ()), ("span", ("--until", f"{program}:render")):
        (tmp_path / name).mkdir()
        runs[name] = Explaining(tmp_path / name, "-p", tiers.pids, "--probe",
                                f"{program}:ask_store", *until)
    client = Client(tiers.port)
    clock_ns = client.get(f"l{DELAY_MS}")
    client.get("c1")
    for name, tracing in runs.items():
        [span] = tracing.stop()
        assert span["probe"] == "ask_store" and span["pid"] == tiers.web.pid
        assert share(span, "rewrite_index", state="timer") * span["duration_ns"] > (
            0.9 * DELAY_MS * MS), tracing.text
    assert DELAY_MS * MS <= runs["call"].spans[0]["duration_ns"] <= clock_ns


@pytest.mark.host_only
def test_an_event_loop_that_serves_others_meanwhile_is_followed_and_doubted(tmp_path):
    tiers, home, port = Tiers(), shared_folder(), free_port()
    folders = "".join(f"{kind}_temp_path {home};"
                      for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (home / "conf").write_text(f"""daemon off; master_process off; pid {home}/pid; events {{}}
        http {{ access_log off; keepalive_requests 1000000; {folders} server {{
            listen 127.0.0.1:{port}; location / {{ proxy_pass http://127.0.0.1:{tiers.port}; }}
        }} }}""")
    nginx = spawn(need("nginx"), "-e", "stderr", "-c", home / "conf")
    wait_for_port(nginx, port)
    tracing = Explaining(tmp_path, "--port", port, "-p", f"{nginx.pid},{tiers.pids}")
    slow, other = Client(port), Client(port)
    asking = threading.Thread(target=slow.get, args=[f"l{DELAY_MS}"])
    asking.start()
    while asking.is_alive():
        other.get("c0")
    other.get("c0")
    [span] = tracing.stop()

    assert len(other.times_ns) > 10 and span["duration_ns"] <= slow.times_ns[0] + 10 * MS
    assert share(span, "rewrite_index", state="timer", doubts=["event_loop"]) > 0.9, tracing.text
    assert [wait["comm"] for wait in held_up(span, longest(span))] == ["store", "web", "nginx"]
    assert "in doubt: an event loop" in tracing.text


POOL = """if True:
    import queue, socket, sys, threading
    listener, work = socket.create_server(("127.0.0.1", 0)), queue.Queue()
    def answer():
        while True:
            connection = work.get()
            threading.Event().wait(float(sys.argv[1]))
            connection.send(b"HTTP/1.1 204 No Content\\r\\n\\r\\n")
    threading.Thread(target=answer, daemon=True).start()
    print(listener.getsockname()[1], flush=True)
    connection = listener.accept()[0]
    while connection.recv(100):
        work.put(connection)"""


@pytest.mark.host_only
def test_a_pool_and_a_timeout_are_doubted(tmp_path):
    server = spawn(sys.executable, "-c", POOL, DELAY_MS / 1000)
    client = Client(int(server.readline()))
    tracing = Explaining(tmp_path, "-p", server.pid)
    client.get()
    wait_until(lambda: "in doubt" in tracing.tool.output())
    [span] = tracing.stop()
    assert share(span, state="timer", doubts=["pool", "timeout"]) > 0.9, tracing.text


SIGNALS = """if True:
    import ctypes, os, signal, socket, sys, time
    libc, listener = ctypes.CDLL(None), socket.create_server(("127.0.0.1", 0))
    signal.signal(signal.SIGCHLD, lambda *_: None)
    print(listener.getsockname()[1], flush=True)
    connection = listener.accept()[0]
    for wait in (lambda: libc.sleep(100), os.wait,
                 lambda: libc.pselect(0, None, None, None, None, bytes(128))):
        connection.recv(100)
        if not os.fork():
            time.sleep(float(sys.argv[1]))
            os._exit(0)
        if wait is not os.wait:
            wait()
        os.wait()
        connection.send(b"HTTP/1.1 204 No Content\\r\\n\\r\\n")
    connection.recv(100)"""


@pytest.mark.every_interrupt
@pytest.mark.slow
def test_a_signal_is_doubted_unless_the_wait_was_for_it(tmp_path):
    server = spawn(sys.executable, "-c", SIGNALS, DELAY_MS / 1000)
    client = Client(int(server.readline()))
    tracing = Explaining(tmp_path, "-p", server.pid, "--children")
    for _ in range(3):
        client.get()
    pieces = [longest(span) for span in tracing.stop()]
    assert [(piece["state"], piece["pid"] == server.pid, piece.get("doubts")) for piece in pieces] \
        == [("timer", False, ["signal"]), *[("timer", False, None)] * 2], tracing.text


@pytest.mark.host_only
def test_a_wait_in_gos_scheduler_is_doubted(tmp_path):
    server, program = ready("requests_go"), workload_path("requests_go")
    tracing = Explaining(tmp_path, "-p", server.pid, "--probe", f"{program}:main.begin", "--until",
                         f"{program}:main.finish", slower_ms=45)
    server.send()
    server.readline()
    spans = tracing.stop()
    assert len(spans) >= 19
    assert all("go" in longest(span)["doubts"] for span in spans), tracing.text


HOG = """if True:
    import ctypes, socket, sys, threading
    listener = socket.create_server(("127.0.0.1", 0))
    # Two waits time out, and the lock is let go in the middle of the third.
    sys.setswitchinterval(int(sys.argv[1]) / 2500)
    def hog():
        ctypes.PyDLL(None).usleep(int(sys.argv[1]) * 1000)
    print(listener.getsockname()[1], flush=True)
    connection = listener.accept()[0]
    while connection.recv(100):
        threading.Thread(target=hog).start()
        connection.send(b"HTTP/1.1 204 No Content\\r\\n\\r\\n")"""


@pytest.mark.host_only
def test_waits_that_time_out_and_go_on_lead_to_the_holder_of_pythons_lock(tmp_path):
    server = spawn(sys.executable, "-c", HOG, DELAY_MS)
    client = Client(int(server.readline()))
    tracing = Explaining(tmp_path, "-p", server.pid)
    client.get()
    wait_until(lambda: "GET" in tracing.tool.output())
    [span] = tracing.stop()
    assert share(span, "usleep", state="timer") > 0.9, tracing.text
    assert re.search(r"timer +usleep < hog ", tracing.text) and "doubt" not in tracing.text


def test_a_storm_keeps_the_worst_and_counts_all(tmp_path):
    tiers = Tiers()
    tracing = Explaining(tmp_path, "--port", tiers.port, "-p", tiers.pids, slower_ms=0)
    client = Client(tiers.port)
    for number in range(1000):
        client.get(f"l{DELAY_MS}" if number == 900 else "c0")
    client.socket.close()
    spans = tracing.stop()
    assert sum(span["stands_for"] for span in spans) == 1000 and len(spans) < 600
    assert [span["stands_for"] for span in spans if share(span, "rewrite_index") > 0.9] == [1]
    assert f"{len(spans)} of the 1000 slow requests were explained" in tracing.errors
    assert re.search(r"^1000 of 1000 requests", tracing.text, re.M)


def test_what_was_overwritten_is_unknown_and_said(tmp_path):
    rounds = 20000
    players = ready("pingpong", rounds)
    tracing = Explaining(tmp_path, "-p", players.pid, "--buffer", 1, "--probe",
                         f"{workload_path('pingpong')}:serve", slower_ms=1)
    players.send()
    players.readline()
    [span] = tracing.stop()
    assert share(span, state="unknown") > 0 and span["path"][-1]["state"] == "running"
    assert share(span, state="running") > 0 and "raise --buffer" in tracing.errors


@pytest.mark.parametrize("args, remedy", [
    (["--until", "f"], "need --probe"), (["--probe", "f", "--port", 80], "give one"),
    (["--buffer", 3], "power of two"), (["--slower", "soon"], "milliseconds"),
    (["-o", "out.prom"], "does not apply")])
def test_bad_usage(args, remedy, tmp_path):
    assert remedy in fails("whyslow", *args, status=2, cwd=tmp_path)
