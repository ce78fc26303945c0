"""reqlat against stock servers. Its counts, errors and times are those of their own clients."""
import ctypes
import os
import re
import signal
import socket
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import IN_GUEST, json_lines, need, run, scaled, sh, spawn, start, wait_until
from harness.conversations import kept
from harness.procfs import is_working
from harness.servers import start_redis
from harness.services import MariaDb, Memcached, Nginx, PhpFpm, RunningPostgres

pytestmark = pytest.mark.slow
# Long enough that a busy machine's delay in running the client is well within 5%.
SLOW_S = 4 if IN_GUEST else 1.2
VERIFY_SERVER_CERTIFICATE = 21  # an option of MariaDB's library


class Trace:
    """After its block, `lines` are reqlat's."""

    def __init__(self, processes, ports, *options):
        self._processes = processes
        self._settle()
        self._tracer = start("reqlat", "-j", *(f"--port={port}" for port in ports), *options)

    def _settle(self):
        """A client can have its reply before the server's write has returned."""
        wait_until(lambda: not any(is_working(process.pid) for process in self._processes))

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if not failure:
            self._settle()
            result = self._tracer.stop()
            assert result.stderr == ""
            self.lines = [line for line in json_lines(result.stdout) if "port" in line]
            assert not any(line["pending"] or line["aborted"] for line in self.lines), self.lines

    def counts(self, protocol, key="op"):
        """The count and the errors of each, which must all be of this protocol."""
        assert {line["protocol"] for line in self.lines} == {protocol}, self.lines
        return {line.get(key): (line["count"], line["errors"]) for line in self.lines}

    def assert_slowest(self, clock_s, **labels):
        slowest = max(line["max_ns"] for line in self.lines if labels.items() <= line.items())
        assert clock_s > SLOW_S / 2 and slowest / 1e9 == pytest.approx(clock_s, rel=0.05)


def trace(server, *options):
    return Trace([server.process], [server.port], "--per-op", *options)


def number(pattern, text):
    return float(re.search(pattern, text)[1])


def curl(*args):
    """Its output is the time from sending each request to the end of its reply."""
    return spawn(need("curl"), "-sSk", "--noproxy", "*", "-w",
                 "%{stderr}%{time_pretransfer} %{time_total}\n", *args)


def curl_clock(process):
    began, ended = map(float, process.wait().stderr.split())
    return ended - began


def h2load(port, *options, paths=("ok", "fail", "big", "chunked", "missing")):
    """Returns its count of requests and of errors."""
    report = sh(need("h2load"), "-n", scaled(400), "-c", 2, *options,
                *(f"http://127.0.0.1:{port}/{path}" for path in paths)).stdout
    assert " 0 errored" in report
    return number(r"(\d+) done", report), number(r"(\d+) 5xx", report)


def test_nginx():
    nginx = Nginx()
    url = f"http://127.0.0.1:{nginx.port}"
    with trace(nginx) as traced:
        in_turn, pipelined = h2load(nginx.port, "--h1"), h2load(nginx.port, "--h1", "-m", 8)
        curl("--head", f"{url}/big", f"{url}/fail", f"{url}/chunked").wait()
        curl("--http1.0", f"{url}/chunked").wait()  # ends with the connection
        curl("-T", nginx.home / "big", "-H", "Expect: 100-continue", f"{url}/upload").wait()
        curl("-T", nginx.home / "big", "-H", "Transfer-Encoding: chunked", f"{url}/upload").wait()
    assert in_turn[1] and pipelined[1]
    assert traced.counts("http") == {
        "GET": (in_turn[0] + pipelined[0] + 1, in_turn[1] + pipelined[1]),
        "HEAD": (3, 1), "PUT": (2, 0)}


def test_nginx_http2():
    nginx = Nginx()
    with Trace([nginx.process], [nginx.http2_port], "--per-op") as traced:
        counted = h2load(nginx.http2_port, "-m", 16)
    assert counted[1] and traced.counts("http2") == {"GET": counted}


def test_php_fpm():
    php = PhpFpm()
    nginx = Nginx(php)
    with Trace([php.process], [php.port], "--per-path") as traced:
        count, errors = h2load(nginx.port, "--h1", paths=(
            "php/good?size=100000", "php/good?status=404", "php/bad?status=502", "php/bad?us=no"))
    assert 0 < errors < count
    assert traced.counts("fastcgi", "path") == {"/php/good": (count - errors, 0),
                                                "/php/bad": (errors, errors)}


def test_php_fpms_master_serves_nothing_and_its_hung_pool_is_pending():
    php = PhpFpm()
    nginx = Nginx(php)
    master = start("reqlat", "-j", "-p", php.process.pid)
    h2load(nginx.port, "--h1", paths=["php"])
    result = master.stop()
    assert '"port"' not in result.stdout and "add --children" in result.stderr
    for _ in range(6):  # two more than it has workers
        kept(socket.create_connection(("127.0.0.1", nginx.port))).sendall(
            b"GET /php?us=99000000 HTTP/1.0\r\n\r\n")

    def pending(*options):
        return sum(line["pending"] for line in json_lines(
            run("reqlat", "-j", *options, 0.01, 1).stdout))

    wait_until(lambda: sh(need("ss"), "-Htn", "state", "established", "sport", "=", php.port)
               .stdout.count("\n") == 6 and not is_working(nginx.process.pid))
    assert pending("--children", "-p", php.process.pid) == 6
    assert pending("--client", "-p", nginx.process.pid) == pending("--port", nginx.port) == 6


def test_a_slow_page_in_each_protocol_on_its_way():
    php = PhpFpm()
    nginx = Nginx(php, tls=True)
    page = f"php?us={SLOW_S * 1e6:.0f}"
    with Trace([php.process, nginx.process],
               [php.port, nginx.port, nginx.http2_port, nginx.tls_port]) as traced:
        # In turn: a client's clock runs on while it waits for a CPU behind another one's start.
        clocks = {protocol: curl_clock(curl(version, f"{origin}/{page}"))
                  for protocol, version, origin in [
                      ("http", "--http1.1", f"http://127.0.0.1:{nginx.port}"),
                      ("http2", "--http2-prior-knowledge", f"http://127.0.0.1:{nginx.http2_port}"),
                      ("tls-turns", "--http1.1", f"https://127.0.0.1:{nginx.tls_port}")]}
    assert {line["protocol"]: line["count"] for line in traced.lines} == \
        {"http": 1, "http2": 1, "tls-turns": 1, "fastcgi": 3}
    for protocol, clock in {**clocks, "fastcgi": max(clocks.values())}.items():
        traced.assert_slowest(clock, protocol=protocol)


@pytest.mark.parametrize("end", [[], ["--client"]], ids=["server", "client"])
def test_nginx_under_tls(end):
    nginx = Nginx(tls=True)
    urls = [f"https://127.0.0.1:{nginx.tls_port}/{path}" for path in ("ok", "fail", "big")]
    with Trace([nginx.process], [nginx.tls_port], *end) as traced:
        for version in "1.2", "1.3":
            curl("--tls-max", version, "--http1.1", *urls).wait()
            # Each of these after the first resumes its session.
            curl("--tls-max", version, "--http1.1", "-H", "Connection: close", *urls).wait()
            curl("--tls-max", version, "--http2", *urls).wait()
    assert {line["protocol"]: (line["count"], line["errors"], line.get("untimed", 0))
            for line in traced.lines} == {"tls-turns": (12, None, 0), "stream": (0, None, 2)}


GRPC = """
import sys, time, grpc
from concurrent.futures import ThreadPoolExecutor

def serve(request, context):
    if request == b"fail":
        context.abort(grpc.StatusCode.INTERNAL, "planted")
    time.sleep(float(request))
    return b"x" * 50000

server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler(
    "test", {"Call": grpc.unary_unary_rpc_method_handler(serve)})])
port = server.add_insecure_port("127.0.0.1:0")
server.start()
call = grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]).unary_unary(
    "/test/Call")
call(b"0")
print(port, flush=True)
seconds, began, ended = input().encode(), time.monotonic(), []
slow = call.future(seconds)
slow.add_done_callback(lambda _: print(time.monotonic() - began, flush=True))
others = [call.future(request) for request in [b"0", b"fail"] * 20]
slow.result()
assert sum(bool(other.exception()) for other in others) == 20
print(flush=True)
sys.stdin.read()
"""


def test_grpc_joined_in_the_middle():
    pytest.importorskip("grpc")
    both_ends = spawn(sys.executable, "-c", GRPC)
    with Trace([both_ends], [both_ends.readline()]) as traced:
        both_ends.send(SLOW_S)
        clock = float(both_ends.readline() + both_ends.readline())
    assert traced.counts("http2") == {None: (41, None)}
    traced.assert_slowest(clock)


def timed(port, request, reply, while_waiting=lambda send: send()):
    with socket.create_connection(("127.0.0.1", port)) as client:
        began = time.monotonic()
        while_waiting(lambda: client.sendall(request))
        assert client.recv(100) == reply
        return time.monotonic() - began


def test_redis():
    redis, port = start_redis()
    count = scaled(3200)
    with Trace([redis], [port], "--per-op") as traced:
        benchmark = need("redis-benchmark"), "-p", port, "-n", count, "-c", 4
        sh(*benchmark, "-t", "ping_inline,set", "-d", 2000)
        sh(*benchmark, "-t", "get,lrange_100", "-P", 16)
        sh("redis-cli", "-p", port, "-3", input="HSET h a 1\nHGETALL h\nHGETALL mylist\n")
        piped = sh("redis-cli", "-p", port, "--pipe", input="INCR n\r\nINCR h\r\n" * 50, status=1)
        clock = timed(port, b"BLPOP none %.1f\r\n" % SLOW_S, b"*-1\r\n")
    counts = traced.counts("redis")
    assert counts["INCR"] == (number(r"replies: (\d+)", piped.stdout),
                              number(r"errors: (\d+)", piped.stdout)) == (100, 50)
    assert [counts[op] for op in ("PING", "SET", "GET", "LPUSH", "LRANGE")] == [(count, 0)] * 5
    assert counts["HGETALL"] == (2, 1)
    traced.assert_slowest(clock, op="BLPOP")


def test_memcached():
    memcached = Memcached()
    servers = f"--servers=127.0.0.1:{memcached.port}"

    def stop_meanwhile(send):
        memcached.process.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, memcached.process.pid, os.WSTOPPED)
        send()
        time.sleep(SLOW_S)
        memcached.process.signal(signal.SIGCONT)

    with trace(memcached) as traced:
        for form in [], ["--binary"]:
            sh(need("memcslap"), servers, "--test=get", "--concurrency=2", "--execute-number=100",
               *form)
        timed(memcached.port, b"set n 0 0 1 noreply\r\nx\r\nincr n 1\r\n",
              b"CLIENT_ERROR cannot increment or decrement non-numeric value\r\n")
        clock = timed(memcached.port, b"mg none v\r\n", b"EN\r\n", stop_meanwhile)
    served = sh("memcstat", servers).stdout
    counts = traced.counts("memcached")
    assert counts["GET"] == (number(r"cmd_get: (\d+)", served) - 1, 0) == (400, 0)
    assert counts["SET"] == (number(r"cmd_set: (\d+)", served) - 1, 0)
    assert (counts["INCR"], counts["MG"]) == ((1, 1), (1, 0))
    traced.assert_slowest(clock, op="MG")


def test_postgres():
    postgres = RunningPostgres()
    plain, pipeline = Path(postgres.home, "plain"), Path(postgres.home, "pipeline")
    plain.write_text("select generate_series(1, 500);\n")
    pipeline.write_text("\\startpipeline\n" + "select 1;\n" * 20 + "\\endpipeline\n")
    done = Counter()
    with trace(postgres) as traced:
        for mode, script in ("simple", plain), ("prepared", plain), ("extended", pipeline):
            report = postgres.client("pgbench", "-n", "-c", 2, "-t", 50, "-M", mode, "-f", script)
            done[mode] = number(r"actually processed: (\d+)", report.wait().stdout)
        psql = postgres.client("psql", "-X")
        psql.send("create table t (n int);\ncopy t from stdin;\n" + "1\n" * 9000 + "\\.\n"
                  "copy t to stdout;\nupdate t set n = 1 / (n - 1);\nupdate t set n = 2;\n"
                  f"\\timing\ndo 'begin perform pg_sleep({SLOW_S}); end';")
        said = psql.wait()
        postgres.client("psql", "-U", "stranger",
                        settings="sslmode=disable password=wrong").wait(status=2)
        postgres.client("psql", "-wU", "stranger").wait(status=2)  # as a health check leaves
    with trace(postgres) as under_tls:
        for version in "TLSv1.2", "TLSv1.3":
            postgres.client("psql", "-X", "-c", "select 1", "-c", "select 2",
                            settings=f"sslmode=require ssl_max_protocol_version={version}").wait()
    # Logging in is a turn too. The goodbye is none.
    assert under_tls.counts("tls-turns") == {None: (6, None)}
    assert said.stderr.count("ERROR") == 1
    assert traced.counts("postgres") == {
        "SELECT": (done["simple"], 0), "PREPARE": (2, 0), "CREATE": (1, 0), "COPY": (2, 0),
        "EXECUTE": (done["prepared"] + 20 * done["extended"], 0), "UPDATE": (2, 1), "DO": (1, 0),
        "CONNECT": (1, 1)}
    traced.assert_slowest(number(r"Time: ([\d.]+) ms", said.stdout) / 1000, op="DO")


def run_prepared(port, statement, times):
    """Through MariaDB's own library, since none of its programs prepares statements."""
    library = ctypes.CDLL("libmariadb.so.3")
    library.mysql_init.restype = library.mysql_stmt_init.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(library.mysql_init(None))
    library.mysql_options(connection, VERIFY_SERVER_CERTIFICATE, b"\0")  # or it insists on TLS
    assert library.mysql_real_connect(connection, b"127.0.0.1", b"root", b"", b"test", port, None,
                                      ctypes.c_ulong(0))
    prepared = ctypes.c_void_p(library.mysql_stmt_init(connection))
    assert not library.mysql_stmt_prepare(prepared, statement, ctypes.c_ulong(len(statement)))
    for _ in range(times):
        assert not library.mysql_stmt_execute(prepared)
        assert not library.mysql_stmt_store_result(prepared)
    library.mysql_stmt_close(prepared)
    library.mysql_close(connection)


def test_mariadb():
    mariadb = MariaDb()
    (mariadb.home / "rows").write_text("1\n" * 500)
    with trace(mariadb) as traced:
        said = mariadb.client("mariadb", "-vvv", "--force", "--local-infile", "test", input=f"""
            create table t (n int); load data local infile '{mariadb.home}/rows' into table t;
            update none set n = 1; update t set n = 2; do sleep({SLOW_S});""")
        mariadb.client("mariadb-slap", "--create-schema=test", "--concurrency=4",
                       "--number-of-queries=200", "--query=select * from t")
        run_prepared(mariadb.port, b"select n, n from t", 5)
        mariadb.client("mariadb", "none", status=1)
    assert said.stderr.count("ERROR") == 1
    assert traced.counts("mysql") == {
        "CREATE": (1, 0), "LOAD": (1, 0), "UPDATE": (2, 1), "DO": (1, 0), "SELECT": (200, 0),
        "PREPARE": (1, 0), "EXECUTE": (5, 0), "CONNECT": (1, 1)}
    traced.assert_slowest(float(re.findall(r"\(([\d.]+) sec", said.stdout)[-1]), op="DO")
