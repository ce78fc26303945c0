"""The shape of each tracing tool's formats: all but the figures and the frames."""
import gzip
import json
import re
import sys

import pytest

from harness import BUILD, need, spawn, tool_path
from harness.golden import assert_is_golden
from harness.machine import on_host_if_allowed

# Long enough that a busy host still leaves it asleep for 10 ms.
SLEEP = ["sleep", "0.2"]
SPIN = ["sh", "-c", "i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done"]
WRITE = ["dd", "if=/dev/zero", "of=written", "oflag=direct", "bs=4k", "count=4", "status=none"]
# A listener whose queue is full drops the second SYN, which is sent again after a second.
RETRANSMIT = ["unshare", "-n", sys.executable, "-c", """if True:
    import fcntl, socket, struct, time
    listener, first, second = (socket.socket() for _ in range(3))
    fcntl.ioctl(listener, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
    listener.bind(("127.0.0.1", 80))
    listener.listen(0)
    first.connect(("127.0.0.1", 80))
    second.setblocking(False)
    second.connect_ex(("127.0.0.1", 80))
    listener.accept()
    second.setblocking(True)
    second.send(b"x")"""]
SERVE = [sys.executable, "-c", """if True:
    import socket
    listener = socket.create_server(("127.0.0.1", 0))
    client = socket.create_connection(listener.getsockname())
    server = listener.accept()[0]
    client.send(b"GET / HTTP/1.1\\r\\n\\r\\n")
    server.recv(100)
    server.send(b"HTTP/1.1 204 No Content\\r\\n\\r\\n")"""]
ENTER, EXIT = (f"t:syscalls:sys_{end}_clock_nanosleep" for end in ("enter", "exit"))
STACKS, HISTOGRAMS = "text folded json pprof", "text json prometheus"
ENDINGS = {"pprof": "pb.gz"}

# name: the options, the formats, the command
RUNS = {
    "biolatency": ("-e --percentiles", HISTOGRAMS, WRITE),
    "biosnoop": ("-P", "json", WRITE),
    "execsnoop": ("", "json", SLEEP),
    "funccount": (f"-T {ENTER}", "text json", SLEEP),
    "funclatency": (f"{ENTER} --until {EXIT}", HISTOGRAMS, SLEEP),
    "funclatency-slower": (f"{ENTER} --until {EXIT} --slower 1", "text json", SLEEP),
    "memleak": ("", "folded json pprof", [str(BUILD / "workloads/leaky_static")]),
    "offcputime": ("--state S -m 10000", STACKS, SLEEP),
    "offcputime-slower": ("--state S --slower 10", "text json", SLEEP),
    "offwaketime": ("--state S -m 10000", STACKS, SLEEP),
    "opensnoop": ("-xe -f O_CREAT", "text json", ["sh", "-c", "true >/no/such || true"]),
    "probesnoop": (f"{ENTER} which_clock", "text json", SLEEP),
    "profile": ("-F 999 -U", STACKS, SPIN),
    "reqlat": ("--per-op", HISTOGRAMS, SERVE),
    "reqlat-slower": ("--slower 0", "text json", SERVE),
    "runqlat": ("-T -e --percentiles", HISTOGRAMS, SLEEP),
    "runqlat-threads": ("-mL", "json", SLEEP),
    "stackcount": (ENTER, STACKS, SLEEP),
    "syscount": ("-L --syscall clock_nanosleep", "text json", SLEEP),
    "taskwait": ("", STACKS, ["sh", "-c", "sleep 0.5 | workloads/goroutines idle 0"]),
    "tcpretrans": ("-es", "text json", RETRANSMIT),
    "tcpretrans-flows": ("-ce", HISTOGRAMS, RETRANSMIT),
    "tcpretrans-ports": ("--per-port -e", HISTOGRAMS, RETRANSMIT),
    "tstates": ("-L", "text json", SLEEP),
    "wakeuptime": ("--state S -m 10000", STACKS, SLEEP),
}


def masked(line):
    """A line with no figure keeps its spacing."""
    line = re.sub(r"\|[* ]*\|", "|BAR|", line)
    if not re.search(r"\b\d", line):
        return line
    return re.sub(r" +", " ", re.sub(r"(?<![\w.])\d+(\.\d+)*", "N", line)).strip()


def text_shape(text):
    # Which task an interrupt lands on, and so the waker's name, is chance.
    text = re.sub(r"(waker: +).*", r"\1NAME", text)
    # So is a sample of an exiting process, which has no user frames.
    text = re.sub(r"\n\n    - .*\n +\d+(?=\n)", "", text)
    text = re.sub(r"(?m)^( +)([0-9a-f]{16} )?(?!\d+$)\S+( \[\S+\])?$", r"\1FRAME", text)
    return [masked(line) for line in text.splitlines() if line]


def folded_shape(text):
    halves = (re.fullmatch(r"(.+) \d+", line)[1].split(";--;") for line in text.splitlines())
    return [";--;".join("FRAMES" for _ in line) + " N" for line in halves]


def keys_of(value, path):
    if isinstance(value, dict):
        return [line for key in value for line in keys_of(value[key], f"{path}.{key}")]
    if isinstance(value, list):
        return [line for item in value for line in keys_of(item, f"{path}[]")]
    if path in (".schema", ".tool", ".unit", ".val_type"):
        return [f"{path} = {value}"]
    return [f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"]


def json_shape(text):
    # A frame has only the keys that are known of it.
    return [key for line in text.splitlines() for key in keys_of(json.loads(line), "")
            if not re.search(r"(stack|frames|kernel|user)\[\]\.(?!name|function)", key)]


def prometheus_shape(text):
    return [line if line.startswith("#") else re.sub(r'="(\\.|[^"])*"| \S+$', "", line)
            for line in text.splitlines()]


def pprof_shape(data):
    """Those of the words that name values and labels which its string table holds."""
    words = ("samples count cpu off_cpu off-cpu wall wakeup events calls nanoseconds bytes "
             "pid tid comm thread waker").split()
    return [word for word in words if b"\x32%c%s" % (len(word), word.encode()) in data]


@pytest.mark.parametrize("name", on_host_if_allowed(RUNS))
def test_the_shapes(name, tmp_path):
    options, formats, command = RUNS[name]
    need(command[0])
    files = {format: tmp_path / f"a.{ENDINGS.get(format, format)}" for format in formats.split()}
    outputs = [["--format", format, "-o", file] for format, file in files.items()]
    if formats == STACKS:  # no format changes what is collected, so one run gives them all
        outputs = [[word for file in files.values() for word in ("-o", file)]]
    # Direct writes need a disk, which /tmp may not be.
    tools = [spawn(tool_path(name.split("-")[0]), *options.split(), *output, "--", *command,
                   cwd=BUILD) for output in outputs]
    for tool in tools:
        print(tool.wait().stderr)
    shapes = ""
    for format, file in files.items():
        data = file.read_bytes()
        data = gzip.decompress(data) if format == "pprof" else data.decode()
        lines = dict.fromkeys(globals()[f"{format}_shape"](data))
        shapes += "\n".join([f"== {format}", *lines, ""])
    assert_is_golden(f"shapes/{name}.txt", shapes)
