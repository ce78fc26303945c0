"""Stock servers of each protocol that reqlat knows, on loopback. Each has `process` and `port`."""
import os
import pwd
import socket
import tempfile
from pathlib import Path

import pytest

from .cleanup import defer
from .machine import need
from .process import sh, spawn, wait_until
from .servers import Postgres, free_port


def shared_folder():
    """One that a server can use after it has dropped root."""
    folder = tempfile.TemporaryDirectory()
    defer(folder.cleanup)
    os.chown(folder.name, pwd.getpwnam("nobody").pw_uid, -1)
    return Path(folder.name)


def make_certificate(home):
    """Leaves `key` and `certificate` there, for the folder's owner."""
    sh(need("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
       "-nodes", "-subj", "/CN=test", "-keyout", "key", "-out", "certificate", cwd=home)
    os.chown(Path(home, "key"), os.stat(home).st_uid, -1)


def wait_for_port(process, port):
    def is_open():
        assert process.popen.poll() is None, process.errors()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_open)


class PhpFpm:
    """Its page sleeps for `us` microseconds, and gives `status` and `size` bytes."""

    def __init__(self, *options):
        programs = sorted(Path("/usr/sbin").glob("php-fpm*")) or pytest.skip("no php-fpm")
        home, self.port = shared_folder(), free_port()
        self.page = home / "page.php"
        self.page.write_text("""<?php usleep($_GET["us"] ?? 0);
            http_response_code($_GET["status"] ?? 200);
            echo str_repeat("x", $_GET["size"] ?? 5);""")
        (home / "conf").write_text("\n".join([
            "[global]", f"error_log = {home}/log", "[test]", "user = nobody",
            f"listen = 127.0.0.1:{self.port}", "pm = static", "pm.max_children = 4", ""]))
        self.process = spawn(programs[-1], "-F", "-n", "-d", "display_errors=0", *options,
                             "-y", home / "conf")
        wait_for_port(self.process, self.port)


class Nginx:
    """Serves HTTP/1 on `port`, HTTP/2 on `http2_port`, and both under TLS on `tls_port`."""

    def __init__(self, php=None, tls=False):
        home = self.home = shared_folder()
        self.port, self.http2_port, self.tls_port = free_port(), free_port(), free_port()
        (home / "big").write_bytes(b"x" * 300_000)
        (home / "chunked").write_bytes(b"y" * 100_000)
        more = "".join(f"{kind}_temp_path {home};"
                       for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        if php:
            more += f"""location /php {{ fastcgi_pass 127.0.0.1:{php.port};
                include /etc/nginx/fastcgi_params; fastcgi_param SCRIPT_FILENAME {php.page}; }}"""
        if tls:
            make_certificate(home)
            more += f"""listen 127.0.0.1:{self.tls_port} ssl http2; ssl_protocols TLSv1.2 TLSv1.3;
                ssl_certificate {home}/certificate; ssl_certificate_key {home}/key;"""
        (home / "conf").write_text(f"""
            daemon off; master_process off; pid {home}/pid; events {{}}
            http {{ access_log off; sendfile on; server {{
                listen 127.0.0.1:{self.port}; listen 127.0.0.1:{self.http2_port} http2;
                root {home}; {more}
                location /ok {{ return 200 hello; }}
                location /fail {{ return 503; }}
                location /chunked {{ ssi on; ssi_types *; }}
                location /upload {{ dav_methods PUT; }} }} }}""")
        self.process = spawn(need("nginx"), "-e", "stderr", "-c", home / "conf")
        wait_until(lambda: (home / "pid").exists() or self.process.popen.poll() is not None)
        assert self.process.popen.poll() is None, self.process.errors()


class Memcached:
    def __init__(self):
        self.port = free_port()
        self.process = spawn(need("memcached"), "-u", "nobody", "-l", "127.0.0.1", "-p", self.port,
                             "-t", 2)
        wait_for_port(self.process, self.port)


class RunningPostgres(Postgres):
    """It asks only "stranger" for a password. client() takes TLS if its `settings` say so."""

    def __init__(self):
        super().__init__()
        self.port = free_port()
        make_certificate(self.home)
        Path(self.home, "data/pg_hba.conf").write_text(
            "host all stranger all scram-sha-256\nhost all all all trust\n")
        self.process = self.spawn("postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-k", "",
                                  "-p", self.port, "--ssl=on", "--ssl_key_file=../key",
                                  "--ssl_cert_file=../certificate")
        defer(self.process.stop, 3)  # its children are in groups of their own
        wait_until(lambda: "ready to accept" in self.process.errors())

    def client(self, program, *args, settings="sslmode=disable"):
        # Or it would look for these in root's home.
        no_files = " ".join(f"ssl{kind}=none" for kind in ("cert", "key", "rootcert", "crl"))
        return self.spawn(program, "-h", "127.0.0.1", "-p", self.port, *args,
                          f"dbname=postgres {no_files} {settings}")


class MariaDb:
    """It has no accounts, and an empty database "test"."""

    def __init__(self):
        self.home, self.port = shared_folder(), free_port()
        (self.home / "test").mkdir()
        os.chmod(self.home / "test", 0o777)
        self.process = spawn(need("mariadbd"), "--no-defaults", "--user=nobody",
                             f"--datadir={self.home}", f"--socket={self.home}/socket",
                             "--bind-address=127.0.0.1", f"--port={self.port}", "--skip-ssl",
                             "--skip-grant-tables", "--skip-name-resolve", "--skip-innodb",
                             "--default-storage-engine=MyISAM")
        wait_until(lambda: "ready for connections" in self.process.errors()
                   or self.process.popen.poll() is not None)
        assert self.process.popen.poll() is None, self.process.errors()

    def client(self, program, *args, **options):
        return sh(need(program), "--no-defaults", "-h", "127.0.0.1", "-P", self.port, "--skip-ssl",
                  *args, **options)
