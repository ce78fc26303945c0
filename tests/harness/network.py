"""Two network namespaces joined by a veth pair, and ways to lose packets between them."""
import contextlib
import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

from .cleanup import defer
from .machine import need
from .process import sh

_libc = ctypes.CDLL(None, use_errno=True)
_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_SO_ATTACH_FILTER = 26
_SO_DETACH_FILTER = 27


def _check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Host:
    """A network namespace that lives as long as this process holds it."""

    def __init__(self, number):
        self.ipv4, self.ipv6 = f"192.0.2.{number}", f"2001:db8::{number}"
        with self._restoring():
            _check(_libc.unshare(_CLONE_NEWNET))
            self._fd = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        defer(os.close, self._fd)
        defer(self._unplug)
        self.path = f"/proc/{os.getpid()}/fd/{self._fd}"
        self.inode = os.fstat(self._fd).st_ino

    def _unplug(self):
        """A closed socket that is still owed an ACK would retransmit into later tests."""
        with self.entered(), socket.socket() as handle:
            for _, name in socket.if_nameindex():
                with contextlib.suppress(OSError):  # it went with its peer's namespace
                    fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("40s", name.encode()))

    @staticmethod
    @contextlib.contextmanager
    def _restoring():
        with open("/proc/thread-self/ns/net") as home:
            try:
                yield
            finally:
                _check(_libc.setns(home.fileno(), _CLONE_NEWNET))

    @contextlib.contextmanager
    def entered(self):
        with self._restoring():
            _check(_libc.setns(self._fd, _CLONE_NEWNET))
            yield

    def sh(self, program, *args, **options):
        with self.entered():
            return sh(need(program), *args, **options)

    def socket(self, family=socket.AF_INET):
        with self.entered():
            created = socket.socket(family)
        defer(created.close)
        return created

    def counter(self, name):
        """One of nstat's TCP counters, such as TcpRetransSegs."""
        with self.entered():
            lines = [line.split() for file in ("snmp", "netstat")
                     for line in Path("/proc/thread-self/net", file).read_text().splitlines()]
        return next(int(value) for names, values in zip(lines[::2], lines[1::2])
                    for key, value in zip(names, values) if names[0][:-1] + key == name)

    def drop(self, rule, hook="input"):
        """Drops what an nftables rule matches."""
        self.sh("nft", "-f", "-", input=f"""table inet loss {{
            chain {hook} {{ type filter hook {hook} priority 0; {rule} drop; }}; }}""")

    def stop_dropping(self):
        self.sh("nft", "flush", "ruleset")


def connected_hosts():
    near, far = Host(1), Host(2)
    near.sh("ip", "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", far.path)
    for host in near, far:
        with host.entered():  # a tentative link-local address would hold IPv6 up for a second
            Path("/proc/sys/net/ipv6/conf/wire/accept_dad").write_text("0")
        host.sh("ip", "-batch", "-", input=f"""address add {host.ipv4}/24 dev wire
            address add {host.ipv6}/64 dev wire nodad
            link set wire up
            """)
    return near, far


def _attach_filter(receiver, *instructions):
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
    receiver.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER,
                        struct.pack("HP", len(instructions), ctypes.addressof(code)))


_KEEP, _DROP = (0x06, 0, 0, 0xffffffff), (0x06, 0, 0, 0)


# Socket filters need no kernel module, so these work in every guest.
def deafen(receiver):
    _attach_filter(receiver, _DROP)


def hear_only_syn(receiver):
    load_flags, if_syn = (0x30, 0, 0, 13), (0x45, 0, 1, 0x02)
    _attach_filter(receiver, load_flags, if_syn, _KEEP, _DROP)


def lose_at_random(receiver, share):
    load_random, if_above = (0x20, 0, 0, 0xfffff000 + 56), (0x25, 0, 1, int(share * 2**32))
    _attach_filter(receiver, load_random, if_above, _KEEP, _DROP)


def hear_again(receiver):
    receiver.setsockopt(socket.SOL_SOCKET, _SO_DETACH_FILTER, 0)
