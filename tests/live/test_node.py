"""JavaScript frames in the stacks of a stock Node."""
import http.client
import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness import (IN_GUEST, ROOT, defer, need, parse_folded, scaled, sh, spawn, start, stretched,
                     weight, workload_path)
from harness.paths import DELAY_MS, Client, Explaining, share
from harness.procfs import child_of, let_catch_up, let_run, let_switch, wait_until_asleep
from harness.runtimes import installed, patch_export, release_of
from harness.stacks import ready

TOUR = ROOT / "tests/workloads/node_tour.js"
SERVER = ROOT / "tests/workloads/node_server.js"
# An emulated tool takes seconds over V8's rules, while samples queue up for it.
HERTZ = 19 if IN_GUEST else 499
SHARE = 0.8 if IN_GUEST else 0.97
MISSING = "offcputime: stacks have no JavaScript frames, because"
CHAINS = [
    ("tour", "outer", "inner"),
    ("tour", "inConstructor", "Shape", "測る"),
    ("tour", "inInferred", "routes.利用者.list"),
    ("tour", "inCallback", "(anonymous)"),
    ("tour", "inGenerator", "produce"),
    ("tour", "inEval"),
    ("afterAwait",),
]
TIERS = {
    "any": (),
    "interpreter": ("--jitless",),
    "baseline": ("--always-sparkplug", "--no-opt"),
}

pytestmark = pytest.mark.slow


@pytest.fixture(params=installed("nodejs", "bin/node", "/usr/bin/node"), ids=release_of)
def node(request):
    if not Path(request.param).exists():
        pytest.skip("Node is not installed")
    return request.param


def tour(node, mode, *flags, prefix=(), script=TOUR, **options):
    process = spawn(*prefix, node, *flags, script, mode, **options)
    assert process.readline() == "ready"
    return process


def functions(stack, file=TOUR.name):
    """One file's functions, root first."""
    found = [re.fullmatch(rf"(.+) \({re.escape(file)}\)(_\[.\])?", frame) for frame in stack.frames]
    return tuple(match[1] for match in found if match)


def finish(tool):
    result = tool.stop()
    assert result.stderr == ""
    return parse_folded(result.stdout)


def profile(pid, seconds, *args):
    tool = start("profile", "-F", HERTZ, "-U", "-f", "-p", pid, *args)
    let_run(stretched(seconds), pid)
    return finish(tool)


def on_thread_of_tour(stacks):
    """V8's compilers and collectors have threads of their own, which share the name."""
    return [stack for stack in stacks if not any("PlatformWorkerThread" in frame or
                                                 frame == "start_thread" for frame in stack.frames)]


def assert_known_chains(stacks, *leaves):
    whole = [stack for stack in stacks if not stack.has("[truncated]") and
             not stack.has("[unknown]")]
    found = {chain: [stack for stack in whole
                     if functions(stack) in [chain + leaf for leaf in leaves]] for chain in CHAINS}
    named = sum(map(weight, found.values())) / weight(stacks)
    print(f"{named:.1%} of {weight(stacks)} whole and named")
    assert named >= SHARE, [stack for stack in stacks
                            if not any(stack in each for each in found.values())]
    assert all(found.values()), stacks
    for stack in found["tour", "inEval"]:
        assert stack.has("crowded"), stack


@pytest.mark.parametrize("tier", TIERS)
def test_running_functions_have_their_known_chains(node, tier):
    process = tour(node, "spin", *TIERS[tier])
    let_run(stretched(0.1), process.pid)  # until then, much of the time goes into compiling
    stacks = on_thread_of_tour(profile(process.pid, 0.8))
    assert_known_chains(stacks, ("spin",), ("spin", "mix"))


def test_waits_have_their_known_chains(node):
    process = tour(node, "nap")
    tool = start("offcputime", "-f", "-U", "--exact", "-t", process.pid)
    let_switch(100, process.pid)
    assert_known_chains(finish(tool), ("nap",))


def test_waits_keep_their_chains_as_the_code_is_optimized(node, tmp_path):
    """Every compiler has its turn, and inlines in its own way."""
    process = tour(node, "doze", cwd=tmp_path)
    tool = start("offcputime", "-f", "-U", "--exact", "--state", 1, "-t", process.pid)
    # Thousands of waits a second would fill the ring while the first rules are built.
    let_switch(40, process.pid)
    let_catch_up(tool)
    (tmp_path / "hurry").touch()
    let_switch(scaled(12000), process.pid)
    assert_known_chains(finish(tool), ("nap",))


def test_a_worker_shows_the_functions_that_were_inlined(node):
    process = tour(node, "worker")
    let_run(stretched(0.3), process.pid)
    stacks = [stack for stack in profile(process.pid, 0.5, "-a") if "spin" in functions(stack)]
    inlined = [stack for stack in stacks if stack.frames[-1] == f"mix ({TOUR.name})_[i]"]

    assert weight(inlined) > 0.1 * weight(stacks), stacks
    assert {functions(stack) for stack in inlined} <= {chain + ("spin", "mix") for chain in CHAINS}


def test_an_inlined_functions_time_does_not_pass_for_its_callers(node):
    """Without the top compiler. Node 24's middle one does not say whose instructions are whose."""
    process = tour(node, "spin", "--no-opt")
    let_run(stretched(0.2), process.pid)
    stacks = [stack for stack in profile(process.pid, 0.3) if "spin" in functions(stack)]
    spin = f"spin ({TOUR.name})"
    named = weight(stacks, spin, f"mix ({TOUR.name})")
    doubted = weight(stacks, spin, f"[{spin} or inlined]")

    assert named + doubted > 0.5 * weight(stacks), stacks


def test_a_node_that_moves_its_text_to_large_pages_under_the_trace(node):
    """A build that cannot move it says so, and goes on."""
    process = spawn("sh", "-c", 'read go; exec "$@"', "sh", node, "--use-largepages=on", TOUR,
                    "spin")
    tool = start("profile", "-F", HERTZ, "-U", "-f", "-p", process.pid)
    process.send()
    assert process.readline() == "ready"
    let_run(stretched(0.5), process.pid)
    stacks = finish(tool)
    spinning = [stack for stack in stacks if "spin" in functions(stack)]

    assert weight(spinning, "node::Start") > 0.2 * weight(on_thread_of_tour(stacks)), stacks


def test_a_thread_that_hung_before_the_trace_in_a_container(node, tmp_path):
    """Its file is in a package, and has a long path."""
    folder = tmp_path / ("deep" * 30) / "node_modules/tour/lib"
    folder.mkdir(parents=True)
    process = tour(node, "block", script=shutil.copy(TOUR, folder / "index.js"),
                   prefix=("unshare", "--pid", "--mount-proc", "--kill-child"))
    pid = child_of(process.pid)
    wait_until_asleep(pid)
    (stack,) = finish(start("offcputime", "-f", "-U", "-t", pid))

    assert not stack.has("[truncated]")
    assert functions(stack, "tour/lib/index.js") == ("block", *CHAINS[2][1:], "nap")
    assert functions(stack, "node:internal/timers") == ("processImmediate",)


ODD_NAMES = """
const make = (name, filename) => require("vm").runInThisContext(
    `(function ${name}(next, ...rest) { next(...rest); })`, { filename });
const thin = ["/a/used as a key", ".js"].join("");
({})[thin] = 1;
const links = [
    make("sliced", "/a/a slice of a longer string.js, and more".slice(0, 32)),
    make("thin", thin),
    make("größe", ["/a/joined from parts, "][0] + "𝓍.js"),
    make("n".repeat(200), Buffer.alloc(200, "f").toString()),
    make("a", "a;b\\n.js"),
];
console.log("ready");
const never = new Int32Array(new SharedArrayBuffer(4));
for (;;)
    links[0](...links.slice(1), () => Atomics.wait(never, 0, 0, 5));
"""


def test_strings_of_every_shape(node):
    process = spawn(node, "-e", ODD_NAMES)
    process.readline()
    tool = start("offcputime", "-f", "-U", "--exact", "-t", process.pid)
    let_switch(30, process.pid)
    stacks = finish(tool)

    assert weight(stacks, "sliced (a slice of a longer string.js)", "thin (used as a key.js)",
                  "größe (joined from parts, 𝓍.js)",
                  f"{'n' * 144}... (...{'f' * 72})", "a (a:b?.js)") > SHARE * weight(stacks)


def asleep(process):
    """The main thread's stack, and the warnings."""
    wait_until_asleep(process.pid)
    result = start("offcputime", "-f", "-U", "-t", process.pid).stop()
    (stack,) = parse_folded(result.stdout)
    assert not stack.has("[truncated]")
    return stack, result.stderr


@pytest.mark.any_kernel
@pytest.mark.parametrize("is_compressed", [False, True])
def test_node_is_known_by_its_contents_and_an_unknown_build_gets_one_line(tmp_path, is_compressed):
    program = shutil.copy(need("node"), tmp_path / "service")
    library = re.search(r"(libnode\S+) => (\S+)", sh("ldd", program).stdout)
    file = shutil.copy(library[2], tmp_path / library[1]) if library else program
    if is_compressed:
        patch_export(file, "v8dbg_TaggedSizeLog2", bytes([2]))
    stack, errors = asleep(tour(program, "block", prefix=("env", f"LD_LIBRARY_PATH={tmp_path}")))

    assert ("nap" in functions(stack)) == (not is_compressed)
    assert errors == is_compressed * f"{MISSING} {file} was built with compressed pointers\n"


@pytest.mark.any_kernel
def test_an_unknown_release_is_named():
    _, errors = asleep(ready("future_v8"))
    assert errors == (f"{MISSING} {Path(workload_path('future_v8')).resolve()} has V8 99.1, "
                      "and only 10.2 to 14.6 (Node 18 to 26) are known\n")


def test_closures_that_move_and_die_keep_their_own_names(node):
    process = tour(node, "churn", "--max-semi-space-size=1", "--no-opt")
    stacks = profile(process.pid, 0.5)
    pairs = Counter()
    for stack in stacks:
        if {"left", "right"} & set(functions(stack)):
            pairs[functions(stack)[1:3]] += stack.weight

    assert set(pairs) == {("viaLeft", "left"), ("viaRight", "right")}
    assert sum(pairs.values()) > 0.5 * weight(on_thread_of_tour(stacks))


@pytest.mark.parametrize("flags", [(), ("--interpreted-frames-native-stack",)], ids=len)
def test_a_perf_map_names_compiled_code_and_no_frame_is_doubled(node, flags, tmp_path):
    process = tour(node, "spin", "--perf-basic-prof", "--no-turbo-inlining", *flags,
                   cwd=tmp_path)
    defer(Path(f"/tmp/perf-{process.pid}.map").unlink)
    stacks = [stack for stack in profile(process.pid, 0.4) if not stack.has("[truncated]")]
    chains = Counter()
    for stack in stacks:
        found = [re.match(r"(?:\w+:\W*)?(tour|outer|inner|spin) ", each) for each in stack.frames]
        chains[tuple(match[1] for match in found if match)] += stack.weight

    assert chains["tour", "outer", "inner", "spin"]
    assert all(len(set(chain)) == len(chain) for chain in chains), chains
    assert any(re.match(rf"\w+:\S*spin {TOUR}:\d+", frame)
               for stack in stacks for frame in stack.frames)


def counts_by_node(path):
    """The ticks in each of the server's functions, with what it calls.

    Node's list of samples will not do: it gains one at each deoptimization, at times hundreds.
    """
    recorded = json.loads(path.read_text())
    nodes = {each["id"]: each for each in recorded["nodes"]}
    parents = {child: each["id"] for each in nodes.values() for child in each.get("children", ())}
    counts = Counter()
    for at, leaf in nodes.items():
        while at in parents:
            frame = nodes[at]["callFrame"]
            counts[frame["functionName"]] += leaf["hitCount"] * frame["url"].endswith(SERVER.name)
            at = parents[at]
    return counts


def shares_of_steps(counts):
    """Node also counts the time in which a reply has given the CPU to the client, so not of all."""
    steps = ("checksum", "rankOrders", "renderOrders", "buildOrders")
    return {name: counts[name] / sum(counts[each] for each in steps) for name in steps}


@pytest.mark.host_only
def test_a_servers_top_functions_agree_with_its_own_profiler(node, tmp_path):
    server = spawn(node, "--cpu-prof", "--cpu-prof-name=own", SERVER, cwd=tmp_path)
    client = http.client.HTTPConnection("127.0.0.1", int(server.readline()))
    tool = start("profile", "-F", 997, "-U", "-f", "-p", server.pid)
    for _ in range(600):
        client.request("GET", "/")
        client.getresponse().read()
    client.close()
    stacks = finish(tool)
    server.wait()

    counts = Counter()
    for stack in stacks:
        counts.update(dict.fromkeys(functions(stack, SERVER.name), stack.weight))
    theirs = shares_of_steps(counts_by_node(tmp_path / "own"))
    for name, ours in shares_of_steps(counts).items():
        print(f"{name}: {ours:.1%}, and {theirs[name]:.1%} by --cpu-prof")
        assert abs(ours - theirs[name]) < 0.1, (counts, theirs)
    assert counts["handleRequest"] > 0.5 * weight(on_thread_of_tour(stacks))


SLOW_SERVER = """
function readSettings() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, %d); }
function countWords(end) { while (performance.now() < end); }
const server = require("http").createServer((request, response) => {
    if (request.url === "/wait") readSettings();
    if (request.url === "/work") countWords(performance.now() + %d);
    response.end();
}).listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
""" % (DELAY_MS, 3 * DELAY_MS)


@pytest.mark.host_only
def test_whyslow_names_the_slow_function(node, tmp_path):
    server = spawn(node, "-e", SLOW_SERVER)
    port = int(server.readline())
    client = Client(port)
    client.get()
    run = Explaining(tmp_path, "--port", port, "-p", server.pid)
    client.get("wait")
    client.get("work")
    wait, work = run.stop()

    assert share(wait, "readSettings ([eval])") > 0.5, run.text
    assert share(work, "countWords ([eval])", state="running") > 0.5 * share(work, state="running")
