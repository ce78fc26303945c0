"""Stock servers on one CPU, each saturated from another by its usual load generator, in slices."""
import csv
import os
import signal
import time
from pathlib import Path
from typing import NamedTuple

from harness import defer, need, sh, spawn, wait_until
from harness.procfs import children_of, threads_of
from harness.servers import start_redis
from harness.services import Nginx, RunningPostgres

from .measure import CPUS, process_cpu_ns

ON_CLIENT_CPU = ("taskset", "-c", CPUS[0])


class Slice(NamedTuple):
    requests: int
    per_second: float
    p99_us: float


class Server:
    """It reads and writes by its `calls`. A slice's count may be off by `uncounted` requests."""

    def __init__(self, *pids):
        self.pids = pids
        self.pid_list = ",".join(map(str, pids))
        self.tids = [tid for pid in pids for tid in threads_of(pid)]
        for tid in self.tids:
            os.sched_setaffinity(tid, {CPUS[-1]})

    def cpu_ns(self):
        return sum(map(process_cpu_ns, self.pids))

    def turns(self):
        return sum(int(Path(f"/proc/{tid}/task/{tid}/schedstat").read_text().split()[2])
                   for tid in self.tids)


class RedisLoad(Server):
    name, calls, uncounted = "Redis", ("read", "write"), 52

    def __init__(self):
        process, self._port = start_redis()
        self._per_second = 50_000
        super().__init__(process.pid)

    def load(self, seconds):
        """GET over 50 connections, with no pipelining."""
        requests = int(self._per_second * seconds)
        text = sh(*ON_CLIENT_CPU, need("redis-benchmark"), "-h", "127.0.0.1", "-p", self._port,
                  "-t", "get", "-n", requests, "--csv").stdout
        line, = csv.DictReader(text.splitlines())
        self._per_second = float(line["rps"])
        return Slice(requests, self._per_second, 1000 * float(line["p99_latency_ms"]))


class NginxLoad(Server):
    name, calls, uncounted = "nginx", ("recvfrom", "writev"), 50
    TICK_S = 0.1  # wrk stops only at these

    def __init__(self):
        self._nginx = Nginx()
        (self._nginx.home / "page").write_bytes(b"x" * 1024)
        (self._nginx.home / "report.lua").write_text("""function done(all, latency)
            local errors = all.errors.connect + all.errors.read + all.errors.status
            print(all.requests, all.duration, latency:percentile(99), errors) end""")
        super().__init__(self._nginx.process.pid)

    def load(self, seconds):
        """A file of 1 KiB over 50 connections."""
        wrk = spawn(*ON_CLIENT_CPU, need("wrk"), "-t", 1, "-c", 50, "-d", "1h", "-s",
                    self._nginx.home / "report.lua", f"http://127.0.0.1:{self._nginx.port}/page")
        wait_until(lambda: len(threads_of(wrk.pid)) > 1)
        time.sleep(max(seconds - self.TICK_S / 2, self.TICK_S / 2))
        requests, us, p99_us, errors = map(float, wrk.stop().stdout.splitlines()[-1].split())
        assert not errors
        return Slice(int(requests), requests / us * 1e6, p99_us)


class PostgresLoad(Server):
    """One pgbench is stopped between slices, so that the backends, and their ids, stay the same."""
    # The count lags by the lines in the buffer of its log.
    name, calls, uncounted = "PostgreSQL", ("recvfrom", "sendto"), 200
    CLIENTS = 8

    def __init__(self):
        database = RunningPostgres()
        database.client("pgbench", "-i").wait()
        self._client = database.client("pgbench", "-n", "-S", "-M", "prepared", "-c", self.CLIENTS,
                                       "-T", 86400, "-l")
        os.sched_setaffinity(self._client.pid, {CPUS[0]})
        path = Path(database.home, f"pgbench_log.{self._client.pid}")
        wait_until(lambda: path.exists() and path.stat().st_size)
        self._client.signal(signal.SIGSTOP)
        self._log, self._rest = open(path), ""
        defer(self._log.close)
        super().__init__(database.process.pid, *children_of(database.process.pid))

    def load(self, seconds):
        """Prepared selects by primary key."""
        began_us = time.time() * 1e6
        self._client.signal(signal.SIGCONT)
        time.sleep(seconds)
        self._client.signal(signal.SIGSTOP)
        *lines, self._rest = (self._rest + self._log.read()).split("\n")
        ended = [(int(words[4]) * 10**6 + int(words[5]), int(words[2]))
                 for words in map(str.split, lines)]
        ends_us, times_us = zip(*((end, us) for end, us in ended if end - us > began_us))
        return Slice(len(lines), (len(ends_us) - 1) / (ends_us[-1] - ends_us[0]) * 1e6,
                     sorted(times_us)[len(times_us) * 99 // 100])
