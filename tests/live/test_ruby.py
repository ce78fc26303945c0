"""Ruby frames in the stacks of a stock, stripped interpreter."""
import http.client
import json
import re
from collections import Counter

import pytest

from harness import (IN_GUEST, ROOT, defer, need, parse_folded, run, sh, spawn, start, stretched,
                     weight)
from harness.paths import Explaining, share
from harness.procfs import child_of, cpu_seconds, let_run, let_switch, wait_until_asleep
from harness.runtimes import installed, release_of
from harness.scripts import (NAPPING, is_in_order, patched_copy, script_frames, script_functions,
                             stop_quietly, whole_stacks_by_chain)

TOUR = ROOT / "tests/workloads/ruby_tour.rb"
SERVER = ROOT / "tests/workloads/ruby_server.rb"
HERTZ = 19 if IN_GUEST else 499
OPTIONS = ("--disable-gems", "-Eutf-8")
YJIT = ("--yjit", "--yjit-call-threshold=1")
THREAD = ("block (2 levels) in <main>", "work")
LONG = "in_rescue_with_a_very_long_name"
CHAINS = {
    "method": (*THREAD, "in_method", "測る", "leaf"),
    "callback": (*THREAD, "in_callback", "block in in_callback", "compare", "leaf"),
    "rescue": (*THREAD, LONG, f"rescue in {LONG}", "leaf"),
    "long": (*THREAD, "in_long_method", "leaf"),
    "fiber": ("produce", "leaf"),
}
SPINNING = [("spin",), ("spin", "add")]
WITH_AND_WITHOUT_YJIT = pytest.mark.parametrize(
    "jit", [(), pytest.param(YJIT, marks=pytest.mark.slow)], ids=["interpreted", "yjit"])


@pytest.fixture(params=installed("ruby", "bin/ruby", "/usr/bin/ruby"), ids=release_of)
def ruby(request):
    return need(request.param)


def tour(ruby, mode, jit=(), prefix=()):
    if jit and "+YJIT" not in sh(ruby, "--yjit", "-v", status=None).stdout:
        pytest.skip("that build has no YJIT")
    process = spawn(*prefix, ruby, *OPTIONS, *jit, TOUR, mode)
    assert process.readline() == ("ready with YJIT" if jit else "ready")
    return process


def assert_known_chains(stacks, leaves):
    found = whole_stacks_by_chain(stacks, TOUR.name, CHAINS, leaves)
    for stack in found["callback"]:
        assert is_in_order(stack, "start_thread", "in_callback ", r"bsearch \(cfunc\)", "rb_yield",
                           "block in in_callback "), stack
    assert weight(stacks, "[unknown]") <= 0.03 * weight(stacks), stacks


@pytest.mark.slow
@WITH_AND_WITHOUT_YJIT
def test_running_threads_have_their_known_chains(ruby, jit):
    process = tour(ruby, "spin", jit)
    tool = start("profile", "-F", HERTZ, "-U", "-f", "-p", process.pid)
    let_run(stretched(0.8), process.pid)
    assert_known_chains(stop_quietly(tool), SPINNING)


@pytest.mark.slow
def test_threads_that_share_native_ones_have_their_known_chains(ruby):
    shared = ("env", "RUBY_MN_THREADS=1")
    if "+MN" not in sh(*shared, ruby, "-v").stdout:
        pytest.skip("that release has no M:N threads")
    process = tour(ruby, "spin", prefix=shared)
    tool = start("profile", "-F", HERTZ, "-U", "-f", "-p", process.pid)
    let_run(stretched(0.8), process.pid)
    whole_stacks_by_chain(stop_quietly(tool), TOUR.name, CHAINS, SPINNING)


@WITH_AND_WITHOUT_YJIT
def test_waiting_threads_have_their_known_chains(ruby, jit):
    process = tour(ruby, "nap", jit, prefix=NAPPING)
    tool = start("offcputime", "-fU", "--exact", "--state", "1", "-p", process.pid)
    let_switch(200, process.pid)
    stacks = [stack for stack in stop_quietly(tool) if stack.frames[0] == "tour"]

    assert_known_chains(stacks, [("nap",)])
    assert weight(stacks, f"nap ({TOUR.name})", "sleep (cfunc)") >= 0.97 * weight(stacks)


@pytest.mark.slow
@WITH_AND_WITHOUT_YJIT
def test_threads_that_hung_before_the_trace_have_the_lines_of_rubys_backtraces(ruby, jit):
    process = tour(ruby, "block", jit, prefix=("unshare", "--pid", "--mount-proc", "--kill-child"))
    traces = json.loads(process.readline())
    pid = child_of(process.pid)
    wait_until_asleep(pid)
    stacks = [stack for stack in stop_quietly(start("offcputime", "-fU", "--lines", "-p", pid))
              if stack.frames[0] == "tour"]

    # Ruby gives a C method its caller's line, and from 3.4 on adds classes and omits rescues.
    def comparable(frames):
        frames = [(re.sub(r"\S+#", "", label), line) for label, line in frames
                  if not re.search("(sleep|bsearch|each)$", label)]
        return tuple(frame for frame in frames if LONG not in frame[0])

    theirs = {comparable(reversed(trace)) for trace in traces}
    assert {comparable(script_frames(stack, TOUR.name)) for stack in stacks} == theirs
    assert len(theirs) == len(CHAINS) and weight(stacks, "[truncated]") == 0
    assert weight(stacks, f"in_long_method ({TOUR.name}:1201)")


@pytest.mark.slow
def test_children_that_wait_once_and_exit_are_named_with_lines(ruby):
    line = TOUR.read_text().splitlines().index("def brief_nap = sleep(0.1)") + 1
    stacks = parse_folded(run("offcputime", "-fU", "--exact", "--lines", "--", ruby, *OPTIONS, TOUR,
                              "fork").stdout)
    naps = [stack for stack in stacks
            if stack.has(f"brief_nap ({TOUR.name}:{line})", "sleep (cfunc)")]

    assert weight(naps) >= 2 * 95000, stacks


@pytest.mark.slow
def test_a_chain_deeper_than_the_limit_is_marked_and_keeps_its_leaf(ruby):
    process = tour(ruby, "deep")
    wait_until_asleep(process.pid)
    (deep,) = [stack for stack in stop_quietly(start("offcputime", "-fU", "-p", process.pid))
               if stack.frames[0] == "tour"]

    *callers, leaf = script_functions(deep, TOUR.name)
    assert deep.frames[1] == "[truncated]" and (set(callers), leaf) == ({"recurse"}, "leaf")


@pytest.mark.slow
@pytest.mark.any_kernel
def test_an_unknown_release_gives_native_stacks_and_one_line(tmp_path):
    """The library also goes by a name that does not give it away."""
    library = re.search(r"libruby\S* => (\S+)", sh("ldd", need("/usr/bin/ruby")).stdout)[1]
    copy = patched_copy(library, tmp_path / "engine.so", "ruby_version", b"4.1.0\0")
    process = tour("/usr/bin/ruby", "nap", prefix=("env", f"LD_PRELOAD={copy}"))
    tool = start("offcputime", "-fU", "--exact", "-p", process.pid)
    let_switch(20, process.pid)
    result = tool.stop()
    stacks = parse_folded(result.stdout)

    assert result.stderr == (f"offcputime: stacks have no Ruby frames, because {copy} is release "
                             "4.1.0, and only 3.1 to 4.0 are known\n")
    assert weight(stacks, "ruby_run_node") and ".rb)" not in result.stdout


def web_server():
    if sh(need("/usr/bin/ruby"), "-rstackprof", "-rwebrick", "-e1", status=None).returncode:
        pytest.skip("no ruby-stackprof or no ruby-webrick")
    server = spawn("/usr/bin/ruby", SERVER)
    return server, int(server.readline())


def connect(port):
    client = http.client.HTTPConnection("127.0.0.1", port)
    defer(client.close)
    return client


def fetch(client, path="/"):
    client.request("GET", path)
    client.getresponse().read()


@pytest.mark.host_only
def test_a_web_servers_top_functions_agree_with_stackprof():
    """On one connection, since stackprof's signal is known to crash a thread that is starting."""
    server, port = web_server()
    client = connect(port)
    fetch(client)
    tool = start("profile", "-F", 999, "-U", "-f", "-p", server.pid)
    server.send()
    goal = cpu_seconds(server.pid) + 2.5
    while cpu_seconds(server.pid) < goal:
        fetch(client)
    stacks = stop_quietly(tool)
    server.send()

    theirs, ours = Counter(), Counter()
    for name, own_samples in json.loads(server.readline()):
        theirs[re.sub(r"^block .*in |\S+[#.]", "", name)] += own_samples
    for stack in stacks:
        found = [re.fullmatch(r"(?:block .*in )?(.+) \(.+\)", frame) for frame in stack.frames[1:]]
        ours[next((match[1] for match in reversed(found) if match), None)] += stack.weight
    print(ours.most_common(8), theirs.most_common(8), weight(stacks, "[truncated]"))
    assert weight(stacks, "[truncated]") + ours[None] <= 0.03 * weight(stacks)
    for name, _ in ours.most_common(4) + theirs.most_common(4):
        assert ours[name] / ours.total() == pytest.approx(theirs[name] / theirs.total(), abs=0.1), (
            name, ours, theirs)


@pytest.mark.host_only
def test_whyslow_names_the_method_that_a_request_waited_in(tmp_path):
    server, port = web_server()
    fetch(connect(port))
    explaining = Explaining(tmp_path, "--port", port, "-p", server.pid, slower_ms=150)
    fetch(connect(port), "/slow")
    spans = explaining.stop()

    waited_ns = [share(span, f"query_slowly ({SERVER.name})", "sleep (cfunc)") * span["duration_ns"]
                 for span in spans]
    assert max(waited_ns) >= 0.95 * 200e6, explaining.text
