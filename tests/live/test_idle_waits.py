"""--ignore-idle on stock servers: their waits for work go, and a wait for a lock stays."""
import re

import pytest

from harness import ROOT, need, parse_folded, run, spawn, wait_until, weight
from harness.servers import start_redis
from harness.services import Nginx, PhpFpm, RunningPostgres

pytestmark = pytest.mark.host_only


def start_node(_):
    server = spawn(need("node"), ROOT / "tests/workloads/node_server.js")
    server.readline()
    return server


def start_java_pool(folder):
    (source := folder / "Pool.java").write_text("""class Pool {
        public static void main(String[] args) throws Exception {
            java.util.concurrent.Executors.newFixedThreadPool(1, work -> new Thread(work, "pool"))
                .submit(() -> System.out.println("ready")).get();
            System.in.read(); } }""")
    server = spawn(need("java"), "-Xint", source)
    server.readline()
    return server


# Debian's jemalloc is stripped, so nothing in its thread's stack tells what it waits for.
@pytest.mark.parametrize("server, others", [
    (lambda _: start_redis()[0], ("--ignore", "jemalloc_bg_thd")), (lambda _: Nginx().process, ()),
    (lambda _: PhpFpm().process, ()), (start_node, ()), (start_java_pool, ("--focus", "pool"))],
    ids="redis nginx php-fpm node java".split())
def test_a_server_with_no_clients(tmp_path, server, others):
    saved, pid = tmp_path / "waits.folded", server(tmp_path).pid
    run("offcputime", "-o", saved, "--state", 1, "--children", "-p", pid, 0.3)
    # The same goes for the bare threads of Debian 13's Node, which has no symbols for them.
    saved.write_text(re.sub(r".*;start_thread;libnode[^;]*\+0x\w+;uv_(cond|sem)_wait;.*\n", "",
                            saved.read_text()))
    left = run("flamegraph", "--brief", "--ignore-idle", *others, saved).stdout
    assert "\nLeft: 0 ns\n" in left and " 0.00% by --ignore-idle" not in left, left


def test_a_lock_in_postgres_is_all_that_is_left():
    postgres = RunningPostgres()
    holder, waiter, idler = (postgres.client("psql", "-XAt") for _ in range(3))
    for client, statement in [(holder, "create table t as select 1 n;"), (holder, "begin;"),
                              (holder, "update t set n = 2;"), (waiter, "select 1;")]:
        client.send(statement)
        client.readline()
    waiter.send("update t set n = 3;")
    wait_until(lambda: idler.send("select count(*) from pg_locks where not granted;")
               or idler.readline() == "1")
    result = run("offcputime", "-f", "--ignore-idle", "--children", "-p", postgres.process.pid, 0.5)
    stacks = parse_folded(result.stdout)
    assert weight(stacks, "XactLockTableWait") > 0.9 * weight(stacks), result.stdout
