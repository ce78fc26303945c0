"""Costs on the disk and network paths."""
import math
import re
import socket
import time

from harness import json_lines, sh, spawn, start
from harness.disks import loop_disk
from harness.network import connected_hosts

from .measure import bpf_time_ns, in_turn, row, start_empty, start_peer

REQUESTS = 20000


def disk():
    """BPF time per request, under fio on a loop device."""
    start_empty("--statistics")
    device = loop_disk()
    ours = "biolatency", "-j", "-d", device.name

    def cost_ns(tracer, count):
        before_ns = bpf_time_ns(tracer.pid)
        sh("fio", "--name=bench", f"--filename={device.path}", "--direct=1", "--rw=randread",
           "--ioengine=libaio", "--iodepth=16", "--norandommap", f"--io_size={REQUESTS * 4}k")
        spent_ns = bpf_time_ns(tracer.pid) - before_ns
        assert count(tracer.stop().stdout) >= 0.99 * REQUESTS
        return spent_ns / REQUESTS

    got = in_turn({
        "ours": lambda: cost_ns(start(*ours), lambda text: json_lines(text)[0]["count"]),
        "by service": lambda: cost_ns(start(*ours, "--per-service"), lambda text: sum(
            line["count"] for line in json_lines(text))),
        "peer": lambda: cost_ns(start_peer("biolatency", "-d", device.name),
                                lambda text: sum(map(int, re.findall(r" : (\d+) ", text))))})
    row("`biolatency -d`, BPF time per I/O", got["ours"], "ns", "libbpf-tools", got["peer"], 0.6)
    row("`biolatency --per-service`, BPF time per I/O", got["by service"], "ns")


def network():
    """A bulk transfer with no loss, between two network namespaces."""
    near, far = connected_hosts()
    listener = far.socket()
    listener.bind((far.ipv4, 4000))
    listener.listen()
    block = bytes(1 << 20)

    def transfer_ms():
        with near.socket() as sender:
            sender.connect((far.ipv4, 4000))
            with listener.accept()[0] as receiver:
                sink = spawn("dd", "of=/dev/null", "bs=1M", stdin=receiver)
            began = time.monotonic()
            for _ in range(512):
                sender.sendall(block)
            sender.shutdown(socket.SHUT_WR)
            sink.wait()
        return (time.monotonic() - began) * 1000

    def traced():
        tracer = start("tcpretrans", "-j", "--netns", near.path)
        before = near.counter("TcpRetransSegs")
        took_ms = transfer_ms()
        resent = near.counter("TcpRetransSegs") - before
        assert sum(line["segments"] for line in json_lines(tracer.stop().stdout)) == resent
        return took_ms

    got = in_turn({"traced": traced, "plain": transfer_ms})
    row("`tcpretrans`, time to send 512 MiB", got["traced"], "ms", "untraced", got["plain"],
        limit=math.ceil(max(got["plain"])))  # within the noise
