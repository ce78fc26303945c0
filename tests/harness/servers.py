"""Stock servers of the test's own."""
import os
import pwd
import socket
import tempfile
from pathlib import Path

from .cleanup import defer
from .machine import need
from .process import sh, spawn, wait_until


def free_port(_given=set()):
    """Never the same one twice: its server may not have taken it yet."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if port not in _given:
            _given.add(port)
            return port


def start_redis():
    """Returns a redis-server on a free loopback port, and the port."""
    port = free_port()
    server = spawn(need("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "")
    wait_until(lambda: sh("redis-cli", "-p", port, "ping", status=None).stdout == "PONG\n")
    return server, port


class Postgres:
    """A new database in the folder `data` of `home`. Its programs refuse to run as root."""

    def __init__(self):
        debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
        self._programs = (debians[-1] if debians else Path(need("postgres")).resolve()).parent
        folder, self._user = tempfile.TemporaryDirectory(), pwd.getpwnam("nobody")
        defer(folder.cleanup)
        self.home = folder.name
        os.chown(self.home, self._user.pw_uid, self._user.pw_gid)
        self.spawn("initdb", "--no-sync", "--locale=C", "-A", "trust", "data").wait()

    def spawn(self, program, *args):
        return spawn(self._programs / program, *args, user=self._user.pw_uid,
                     group=self._user.pw_gid, cwd=self.home)
