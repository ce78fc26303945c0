"""memleak, against tests/workloads/leaky.h, whose every block is known."""
import ctypes.util
import os
import re
import shutil
import socket
import sys
from pathlib import Path

import pytest

from harness import (ARCH, IN_GUEST, Cgroup, fails, json_lines, need, parse_folded, run, sh, spawn,
                     start, wait_until, weight, workload_path)
from harness.procfs import let_catch_up
from harness.stacks import ready, share, whole_share
from harness.states import cgroup_with_cpu_quota

PAGE = os.sysconf("SC_PAGESIZE")
# Of the ten blocks that each function keeps.
C_SIZES = {
    "by_malloc": 100, "by_large_malloc": 3000000, "by_calloc": 3000, "by_small_calloc": 30,
    "by_realloc": 5000, "by_first_realloc": 300, "by_failed_realloc": 400,
    "by_posix_memalign": 500, "by_aligned_alloc": 640, "by_memalign": 700, "by_valloc": 800,
    "by_strdup": 9, "by_mmap": 2 * PAGE, "by_mremap": 4 * PAGE}
CXX_SIZES = {**C_SIZES, "by_new": 8, "by_new_array": 900, "by_aligned_new": 512}


def ask(process, command):
    process.send(command)
    return int(process.readline())


def preloading(library):
    name = ctypes.util.find_library(library) or pytest.skip(f"lib{library} is not installed")
    return ("env", f"LD_PRELOAD={name}")


def assert_has_each(stacks, sizes):
    assert {name: weight(stacks, "main", "each", name) for name in sizes} == \
        {name: 10 * size for name, size in sizes.items()}


def has_breakpoints(pid, file):
    """By the bytes of its code, since a page's private copy can outlast its breakpoints."""
    found = re.search(rf"^(\w+)-(\w+) r-xp (\w+) .* (/.*{file}.*)",
                      Path(f"/proc/{pid}/maps").read_text(), re.M)
    if not found:
        return False
    begin, end, offset = (int(number, 16) for number in found.groups()[:3])
    with open(f"/proc/{pid}/mem", "rb") as memory, open(found[4], "rb") as stored:
        code = os.pread(stored.fileno(), end - begin, offset)
        return os.pread(memory.fileno(), len(code), begin) != code


def entries(text):
    """Of the last report, the likeliest leak first: bytes, blocks, growth, and the frames."""
    found = re.findall(r"\t(\d+) bytes in (\d+) \w+ from stack(?:, growing by (\d+) bytes/s)?\n"
                       r"((?:\t\t.*\n)+)", text.split("] Top ")[-1])
    return [(int(size), int(count), int(growth or 0), re.findall(r"\t\t(\w+)", frames))
            for size, count, growth, frames in reversed(found)]


@pytest.mark.parametrize("name, library", [
    pytest.param("leaky", None, marks=pytest.mark.smoke), ("leaky", "jemalloc"),
    ("leaky", "tcmalloc_minimal"), ("leaky_musl", None), ("leaky_musl_static", None),
    ("leaky_jemalloc", None), ("leaky_tcmalloc", None)])
def test_every_call_of_every_allocator_is_exact(name, library):
    target = ready(name, prefix=preloading(library) if library else ())
    tool = start("memleak", "-f", "--older", 0, "-p", target.pid)
    ask(target, "each")
    result = tool.stop()
    stacks, sizes = parse_folded(result.stdout), CXX_SIZES if name == "leaky" else C_SIZES
    assert_has_each(stacks, sizes)
    assert weight(stacks) == 10 * sum(sizes.values()) and result.stderr == ""


def test_a_replacement_of_any_name_is_found_and_blocks_outlast_their_stacks_ids(tmp_path):
    loaded = sh(*preloading("jemalloc"), "cat", "/proc/self/maps").stdout
    shutil.copy(re.search(r"/\S*libjemalloc\S*", loaded)[0], tmp_path / "other.so")
    target = ready("leaky", prefix=("env", f"LD_PRELOAD={tmp_path}/other.so"))
    # With so little room, every report evicts.
    tool = start("memleak", "-v", "--stack-storage-size", 64, "-o", 0, "-T", 99, "-p", target.pid,
                 0.1)
    ask(target, "each")
    evictions = tool.errors().count("eviction")
    wait_until(lambda: tool.errors().count("eviction") > evictions + 2)
    found = entries(tool.stop().stdout)
    assert sorted(entry[0] for entry in found) == sorted(10 * size for size in CXX_SIZES.values())
    assert all("each" in entry[3] for entry in found)


@pytest.mark.guest_only  # it probes the system's libc with no -p
@pytest.mark.slow
@pytest.mark.parametrize("library", [None, "jemalloc"])
def test_a_command_is_followed_to_the_allocator_that_it_loads(library):
    if not Path("/etc/ld.so.cache").exists():
        pytest.skip("this guest has no loader's cache, by which a command's libc is found")
    tool = start("memleak", "-f", "--", *(preloading(library) if library else ()),
                 workload_path("leaky"))
    wait_until(lambda: "ready" in tool.errors())
    children = Path(f"/proc/{tool.pid}/task/{tool.pid}/children").read_text().split()
    wait_until(lambda: any(has_breakpoints(pid, library or "libc.so") for pid in children))
    let_catch_up(tool)
    tool.send("each")
    stacks = parse_folded(tool.wait().stdout)
    assert_has_each(stacks, CXX_SIZES)
    assert library or not any("_dl_map_object" in stack.frames for stack in stacks)


def test_a_command_shows_what_it_held_at_its_exit(tmp_path):
    result = run("memleak", "-o", tmp_path / "a.folded", "-o", tmp_path / "a.txt", "-a", "-T", 99,
                 "-t", "-c", workload_path("leaky_static"), input="each\n")
    assert_has_each(parse_folded((tmp_path / "a.folded").read_text()), CXX_SIZES)
    text = (tmp_path / "a.txt").read_text()
    assert result.stderr == "" and (7000, 10) in [entry[:2] for entry in entries(text)]
    kept = re.findall(r"\taddr = (\w+) size = 700\n", text)
    given = re.findall(r"alloc exited, size = 700, result = (\w+)\n", text)
    assert len(set(kept)) == 10 and len(given) == 20 and set(kept) <= set(given)


def test_each_process_of_a_cgroup_has_its_own_allocator_and_ended_ones_are_forgotten():
    cgroup = Cgroup()
    first, second, ending = map(ready, ["leaky_static", "leaky_musl_static", "leaky_static"])
    for target in first, second, ending:
        cgroup.add(target.pid)
    tool = start("memleak", "-j", "-o", 0, "-z", 700, "-Z", 800, "--cgroup", cgroup.path)
    for target in first, second, ending:
        ask(target, "each")
    ending.wait()
    assert sorted((line["pid"], line["value"]) for line in json_lines(tool.stop().stdout)) == \
        sorted((target.pid, size) for target in (first, second) for size in (7000, 8000))


def test_a_leak_leads_a_full_cache_and_requests_in_flight_are_not_blamed(tmp_path):
    leaking, sound = ready("leaky"), ready("leaky")
    files = [tmp_path / name for name in ("a.txt", "a.folded", "a.jsonl")]
    tool = start("memleak", "-p", f"{leaking.pid},{sound.pid}", *(f"-o{file}" for file in files))
    sound.send("serve 60000 0")
    leaked = ask(leaking, f"serve {6000 if IN_GUEST else 3000} 1")
    assert tool.stop().stderr == ""

    leak, cache = entries(files[0].read_text())
    assert leak[:2] == (leaked, leaked // 2048)
    assert leak[3][1:4] == ["lose_session", "serve", "main"]
    assert 0 < leak[2] <= 2048 * 110
    assert cache[:3] == (20 * 50 * 2048, 20, 0) and "fill_cache" in cache[3]
    assert sorted(stack.weight for stack in parse_folded(files[1].read_text())) == \
        sorted([leak[0], cache[0]])
    assert {(line["pid"], line["event"], line["trend"], line["value"])
            for line in json_lines(files[2].read_text())} == {
        (leaking.pid, "outstanding", "growing", leak[0]),
        (leaking.pid, "outstanding", "held", cache[0])}


@pytest.mark.host_only
def test_15000_calls_a_second_are_within_the_budget():
    # Starved by other tests, it would have a smaller budget.
    target = ready("leaky", prefix=("nice", "-n", "-20"))
    tool = start("memleak", "-f", "-p", target.pid)
    leaked = ask(target, "pace 1500 15000")
    result = tool.stop()
    stacks = parse_folded(result.stdout)
    assert weight(stacks) == weight(stacks, "lose_session") == leaked and result.stderr == ""


@pytest.mark.host_only  # an emulator cannot make calls that fast
def test_past_the_budget_the_probes_go_and_resident_growth_is_shown():
    target = ready("leaky")
    tool = start("memleak", "-p", target.pid, "1h")
    assert has_breakpoints(target.pid, "libc")
    ask(target, "storm 0")
    wait_until(lambda: not has_breakpoints(target.pid, "libc"))
    grown = ask(target, "storm 1000")
    result = tool.stop()
    assert result.stderr.count("\n") == 1 and "the probes are out" in result.stderr
    assert "grew the resident set" in result.stdout and "a small leak can hide" in result.stdout
    kept = sum(entry[0] for entry in entries(result.stdout) if "keep_pages" in entry[3])
    assert grown <= kept <= 2.1 * grown


@pytest.mark.host_only
def test_a_target_that_is_busy_already_has_its_probes_taken_out_at_once():
    target = ready("leaky")
    target.send("pace 600000 10000000")
    tool = start("memleak", "-j", "-p", target.pid)
    wait_until(lambda: not has_breakpoints(target.pid, "libc"))
    assert "the probes are out" in tool.stop().stderr


@pytest.mark.host_only
@pytest.mark.long
def test_a_target_that_is_too_short_of_cpu_to_reach_the_rate_is_still_spared():
    quota = cgroup_with_cpu_quota(4000)
    target = ready("leaky")
    (quota / "cgroup.procs").write_text(str(target.pid))
    tool = start("memleak", "-j", "-p", target.pid)
    target.send("pace 600000 10000000")
    wait_until(lambda: not has_breakpoints(target.pid, "libc"))
    assert "the probes are out" in tool.stop().stderr


@pytest.mark.host_only
def test_long_walks_are_charged_to_the_budget():
    target = spawn(sys.executable, "-uc", """if True:
        import time
        def descend(depth):
            if depth: return next(map(descend, [depth - 1]))
            print()
            while True:
                for _ in range(40): bytes(1000)
                time.sleep(0.01)
        descend(150)""")
    target.readline()
    tool = start("memleak", "-j", "-p", target.pid)
    wait_until(lambda: "the probes are out" in tool.errors())


def test_a_number_is_an_age_only_after_the_short_option(tmp_path):
    target = ready("leaky")
    tool = start("memleak", "-o", 20260102, "--output", 7, "-p", target.pid, cwd=tmp_path)
    ask(target, "each")
    assert "asks for an age of 20260102 ms" in tool.stop().stderr
    assert [file.name for file in tmp_path.iterdir()] == ["7"]


@pytest.mark.host_only
def test_exact_lifts_the_budget():
    target = ready("leaky")
    tool = start("memleak", "-f", "--exact", "--older", 0, "-p", target.pid)
    leaked = ask(target, "pace 10 10000000")
    result = tool.stop()
    assert weight(parse_folded(result.stdout)) == leaked and result.stderr == ""


def test_a_stripped_static_program_shows_its_resident_growth_less_what_it_gave_back(tmp_path):
    sh(need("strip"), "-o", tmp_path / "stripped", workload_path("leaky_static"))
    target = spawn(tmp_path / "stripped")
    target.readline()
    tool = start("memleak", "-f", "--older", 0, "-p", target.pid)
    grown = ask(target, "storm 600")
    result = tool.stop()
    stacks = parse_folded(result.stdout)
    assert "no symbol for malloc" in result.stderr and whole_share(stacks) > 0.8
    # The heap may grow by huge pages.
    assert 0.95 * grown <= weight(stacks) <= 1.15 * grown


def test_sampled_bytes_are_scaled_and_said_to_be_estimates():
    target = ready("leaky")
    tool = start("memleak", "-f", "--exact", "-s", 2, "--older", 0, "-p", target.pid)
    for _ in range(20):
        ask(target, "each")
    result = tool.stop()
    stacks = parse_folded(result.stdout)
    assert 0.85 < sum(weight(stacks, name) / size for name, size in CXX_SIZES.items()) / \
        (200 * len(CXX_SIZES)) < 1.15
    assert "estimates" in result.stderr


def test_a_python_leak_has_its_script_frames():
    target = spawn(sys.executable, "-uc", """if True:
        kept = []
        def remember(): kept.append(bytes(100000))
        def forget(): bytes(5000000)
        print()
        for _ in range(int(input())): remember(), forget()
        print(0)
        input()""")
    target.readline()
    tool = start("memleak", "-f", "--older", 0, "-p", target.pid)
    ask(target, 20)
    stacks = parse_folded(tool.stop().stdout)
    leaked = sum(stack.weight for stack in stacks if "remember" in ";".join(stack.frames))
    assert leaked == 20 * sys.getsizeof(bytes(100000)) and leaked > 0.9 * weight(stacks)


@pytest.mark.slow
def test_a_node_leak_has_its_script_frames():
    target = spawn(need("node"), "--expose-gc", "--no-concurrent-array-buffer-sweeping", "-e", """
        const kept = [];
        function remember() { kept.push(Buffer.alloc(100000)); }
        function forget() { Buffer.alloc(5000000); }
        process.stdin.on("data", function serve() {
            remember();
            forget();
            gc();
            console.log(0);
        });
        console.log();""")
    target.readline()
    tool = start("memleak", "-f", "--exact", "--older", 0, "-z", 100000, "-p", target.pid)
    for _ in range(5):
        ask(target, "")
        # Stacks through new code queue for the tool, and the ring has room for few of Node's.
        let_catch_up(tool)
    stacks = parse_folded(tool.stop().stdout)
    held = {name: sum(stack.weight for stack in stacks
                      if re.search(rf";serve \(.*;{name} \(", ";".join(stack.frames)))
            for name in ("remember", "forget")}
    assert held == {"remember": 5 * 100000, "forget": 0}


def test_an_allocator_that_is_not_there_is_an_error():
    target = ready("leaky")
    assert "no function my_malloc" in fails("memleak", "-S", "my_", "-p", target.pid)
    assert "no library or program 'nosuch'" in fails("memleak", "-O", "nosuch", "-p", target.pid)


@pytest.mark.guest_only
@pytest.mark.slow
def test_the_kernels_own_allocations():
    slabs, per_cpu = (start("memleak", "-f", "--exact", "--older", 0, *flags)
                      for flags in ((), ("--percpu",)))
    pipes = [os.pipe() for _ in range(300)]
    for _, writer in pipes:
        os.write(writer, b"x")
    for end in sum(pipes[100:], ()):
        os.close(end)
    Cgroup()
    with socket.socket() as sock:
        # Each replaces the last, which goes by kfree_rcu().
        for _ in range(200):
            sock.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, b"\1" * 4)
        stacks, per_cpu_stacks = (parse_folded(tool.stop().stdout) for tool in (slabs, per_cpu))
    for end in sum(pipes[:100], ()):
        os.close(end)
    assert share(stacks, "[kernel]") == 1
    # Before Linux 6.5, arm64's smallest object takes 128 bytes.
    assert 0 < weight(stacks, "ip_options_get") <= (64 if ARCH == "x86_64" else 128)
    assert weight(stacks, "pipe_write") == 100 * PAGE
    # A ring of 16 buffers of 40 bytes takes 1,024, and the pipe itself up to 256 more. Starting
    # the second tool leaves a pipe too.
    assert 100 * 1024 < weight(stacks, "alloc_pipe_info") <= 101 * 1280
    assert weight(per_cpu_stacks, "cgroup_mkdir") > 0 == weight(per_cpu_stacks, "alloc_pipe_info")


@pytest.mark.guest_only
@pytest.mark.slow
def test_the_kernels_allocations_for_one_process_exactly_and_sampled():
    target = spawn(sys.executable, "-uc", "import os\nprint()\ninput()\n"
                   "for _ in range(400): os.write(os.pipe()[1], b'x')\nprint()\ninput()")
    target.readline()
    exact, sampled = (start("memleak", "-f", "-K", "--older", 0, "-p", target.pid, *flags)
                      for flags in (("--exact",), ("--exact", "-s", 4)))
    reader, writer = os.pipe()
    os.write(writer, b"x")  # not the target's
    target.send()
    target.readline()
    exact, sampled = (parse_folded(tool.stop().stdout) for tool in (exact, sampled))
    os.close(reader)
    os.close(writer)
    assert weight(exact, "pipe_write") == 400 * PAGE
    # One in four of 400 has a deviation of 35.
    assert weight(sampled, "pipe_write") == pytest.approx(400 * PAGE, abs=175 * PAGE)
