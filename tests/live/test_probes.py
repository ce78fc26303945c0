"""Every kind of probe counts a known number of hits exactly, and reads the right arguments."""
import gzip
import os
import re
import shutil
import signal

import pytest

from harness import ARCH, fails, json_lines, need, parse_folded, run, start, weight, workload_path
from harness.probed import HAS_KPROBES, Probed, needs_kprobes, probe_counts

ITEMS = ("items", 200)
slow = pytest.mark.slow


@pytest.fixture
def shop():
    return Probed()


def case(*values, marks=()):
    return pytest.param(*values, marks=marks, id=" ".join(filter(None, values[:2])))


smoke = pytest.mark.smoke
kernel = [needs_kprobes, slow]


@pytest.mark.parametrize("pattern, where, expected", [
    case(":item_*", None, {"item_add": 200, "item_remove": 100}, marks=slow),
    case(":item_*", "arg1 >= 100", {"item_add": 100, "item_remove": 50}, marks=smoke),
    case(":item_add", 'arg2 == "odd" && arg3:s32 < -10 && comm == "probed"', {"item_add": 95},
         marks=slow),
    case(":item_add", "retval:s32 < 0 && arg9 >= 900", {"item_add": 25}, marks=slow),
    case(":item_add", 'arg2 != "od" && arg2 != "even" && pid != 0', {"item_add": 100}, marks=slow),
    case("c:pread64", None, {"pread64": 200}, marks=slow),
    case("u::*", None, {"shop:order": 200, "shop:shipped": 200}, marks=slow),
    case("u:probed:shop:order", 'arg2 == "even" && arg3 > -50 && arg4 == 42', {"shop:order": 25}),
    case("t:syscalls:sys_enter_pread64", None, {"syscalls:sys_enter_pread64": 200}, marks=slow),
    case("t:syscalls:sys_enter_p(read|write)64", "count < 3",
         {"syscalls:sys_enter_pread64": 40, "syscalls:sys_enter_pwrite64": 200}),
    case("t:syscalls:sys_exit_pwrite64", "retval == -9", {"syscalls:sys_exit_pwrite64": 40},
         marks=slow),
    case("vfs_read", "count <= 10", {"vfs_read": 200}, marks=needs_kprobes),
    case("vfs_write", "retval == -9 && arg3 == 1", {"vfs_write": 40}, marks=kernel),
    case("read_zero", None, {"read_zero": 200}, marks=kernel),
    case("vfs_(read|write)", "count < 3", {"vfs_read": 40, "vfs_write": 200}, marks=kernel),
])
def test_counts_are_exact(shop, pattern, where, expected):
    assert shop.count(pattern, *(["--where", where] if where else []), doing=ITEMS) == expected


@slow
def test_threads_and_intervals_add_up_and_strangers_stay_out(shop):
    other, stranger = Probed(), Probed()
    tool = start("funccount", "-j", "-i", "1ms", "-p", f"{shop.pid},{other.pid}", ":item_add",
                 "--where", "retval:s32 != 1")
    for each in shop, other, stranger:
        each.do("thread", 5000)
    result = tool.stop()
    assert result.stderr == "" and len(json_lines(result.stdout)) > 1
    assert probe_counts(result.stdout) == {"item_add": 2 * 4999}


@slow
@pytest.mark.any_kernel
def test_text_is_bccs(shop):
    assert shop.trace("funccount", "-r", ":item_(add|rem)", doing=ITEMS).splitlines() == [
        'Tracing 2 functions for ":item_(add|rem)"... Hit Ctrl-C to end.', "",
        "FUNC                                    COUNT",
        "item_remove                               100",
        "item_add                                  200", "Detaching..."]


@slow
def test_one_cpu(shop):
    cpus = sorted(os.sched_getaffinity(0))
    tool = shop.watch("funccount", "-j", "-c", cpus[0], ":item_add")
    for cpu in cpus[:2]:
        os.sched_setaffinity(shop.pid, {cpu})
        shop.do(*ITEMS)
    assert probe_counts(tool.stop().stdout) == {"item_add": 200}


@slow
@pytest.mark.parametrize("program, name, where, count", [
    ("probed_cxx", "shop::cart::add", "arg1 != 0", 14),
    ("probed_rust", "probed_rust::shop::add", "arg1 != 0", 14),
    ("probed_go", "main.add", "arg1 == 100 && arg2 >= 10", 4),
])
def test_other_languages_by_their_own_names(tmp_path, program, name, where, count):
    path = shutil.copy(workload_path(program), tmp_path)
    result = run("funccount", "-j", f"{path}:{name}", "--where", where, "--", path)
    assert probe_counts(result.stdout) == {name: count}


@smoke
def test_a_go_function_that_is_restarted_counts_once(tmp_path):
    path = shutil.copy(workload_path("probed_go"), tmp_path)
    result = run("funccount", "-j", f"{path}:main.*d*", "--where", "arg1 >= 1 && arg1 <= 500", "--",
                 path, "restart")
    assert probe_counts(result.stdout) == {"main.add": 2000, "main.descendSmall": 500,
                                           "main.descendMedium": 500, "main.descendLarge": 500}


@slow
def test_a_go_functions_stack_is_whole(tmp_path):
    path = shutil.copy(workload_path("probed_go"), tmp_path)
    result = run("stackcount", "-fU", f"{path}:main.descend*", "--where", "arg1 == 499", "--", path,
                 "restart")
    stacks = parse_folded(result.stdout)
    assert weight(stacks) == weight(stacks, "runtime.goexit") == 3
    for size in "Small", "Medium", "Large":
        assert weight(stacks, "main.restart.func1", *[f"main.descend{size}"] * 2) == 1


@slow
def test_a_library_is_the_one_that_the_container_has_mapped(tmp_path):
    """The host has another program at the same path."""
    path = shutil.copy(workload_path("probed_cxx"), tmp_path / "app")
    inside = Probed(need("unshare"), "-m", "sh", "-ec", f"mount -t tmpfs app {tmp_path}; "
                    f"cp {workload_path('probed')} {path}; exec {path}")
    assert inside.count(f"{path}:item_add", doing=ITEMS) == {"item_add": 200}
    os.unlink(f"/proc/{inside.pid}/root{path}")
    assert inside.count("app:item_add", doing=ITEMS) == {"item_add": 200}


@slow
def test_list_gives_names_and_types():
    def listed(*args):
        return run("funccount", "--list", *args).stdout.splitlines()

    assert listed("vfs_read") == \
        ["vfs_read (struct file *file, char *buf, size_t count, loff_t *pos) -> ssize_t"]
    assert listed("t:syscalls:sys_enter_read") == \
        ["t:syscalls:sys_enter_read (unsigned int fd, char *buf, size_t count)"]
    assert "vfs_write" in {line.split()[0] for line in listed("vfs_*")}


@slow
@pytest.mark.parametrize("args, status, message", [
    (["vfs_raed"], 1, "did you mean vfs_read"),
    (["t:shed:sched_waking"], 1, "did you mean t:sched:sched_waking"),
    ([":item_ad"], 1, "did you mean item_add"),
    (["u::ordre"], 1, "did you mean order"),
    (["ssl:SSL_read"], 1, "has no library or program 'ssl'"),
    (["c:gettimeofday"], 1, "as in the vDSO"),
    ([":_start", "--where", "retval:s32 > 0"], 1, "never returns"),
    ([":frame_dummy", "--where", "retval > 0"], 2, "write retval:s32"),
    ([":item_add", "--where", "arg1 == 0644"], 2, "octal is not read"),
    (["c:*"], 1, "raise --max-probes"),
    ([":frame_dummy", "--where", "arg1 > 0 && retval < 0"], 2, "column 13, at 'retval < 0': retv"),
    (["t:syscalls:sys_enter_read", "--where", "size > 1"], 2, "it has arg1 to arg3, fd, buf, co"),
    (["t:syscalls:sys_enter_read", "--where", 'fd == "a"'], 2, "fd is a number"),
    (["t:sched:sched_waking", "--where", "comm == 1"], 2, "comm is a string"),
    (["u::order", "--where", "retval == 1"], 2, "has no 'retval'"),
])
def test_mistakes_are_explained(shop, args, status, message):
    assert message in fails("funccount", "-p", shop.pid, "-d", 0.01, *args, status=status)


@pytest.mark.skipif(HAS_KPROBES, reason="this kernel has kprobes")
def test_a_kernel_without_kprobes_is_named():
    assert "no kprobes" in fails("funccount", "-d", 0.01, "vfs_*")


@smoke
@pytest.mark.parametrize("tool", [
    pytest.param("funccount", marks=smoke),
    *(pytest.param(tool, marks=slow) for tool in ("funclatency", "stackcount", "probesnoop"))])
def test_check_with_no_probe_says_which_kinds_work(tool):
    *rows, verdict = run(tool, "--check").stdout.splitlines()
    answers = {row[:20].strip(): row[20:] for row in rows}
    assert [answers[kind] for kind in ("tracepoints", "user functions", "USDT probes")] \
        == ["yes"] * 3
    assert answers["kernel functions"].startswith(
        "yes" if HAS_KPROBES else "no: the kernel has no kprobes")
    assert verdict.startswith(f"{tool} can run here")


def test_probesnoop_shows_arguments_with_the_result(shop):
    text = shop.trace("probesnoop", "-j", ":item_add", "arg1", "arg2:str", "arg3:s32", "arg9:hex",
                      "retval:s32", doing=("items", 8))
    lines = json_lines(text)
    assert [line["args"] for line in lines] == [
        {"arg1": i, "arg2": ("even", "odd")[i % 2], "arg3": -i, "arg9": hex(9 * i),
         "retval": i if i % 4 else -22} for i in range(8)]
    assert {(line["pid"], line["tid"], line["comm"], line["probe"]) for line in lines} \
        == {(shop.pid, shop.pid, "probed", "item_add")}


@slow
def test_probesnoop_shows_a_tracepoints_strings_unasked():
    shell = shutil.which("sh")
    result = run("probesnoop", "t:sched:sched_process_exec", "--",
                 shell, "-c", f"exec {shell} -c :")
    assert re.search(rf'^[\d:.]{{15}} (\d+) +\1 +sh +sched:sched_process_exec filename="{shell}" '
                     r'pid=\d+ old_pid=\d+$', result.stdout, re.M)
    result = run("probesnoop", "-j", "t:task:task_rename", "newcomm", "--where", 'oldcomm == "sh"',
                 "--", shell, "-c", "printf renamed >/proc/$$/comm")
    assert [line["args"] for line in json_lines(result.stdout)] == [{"newcomm": "renamed"}]


@slow
def test_hostile_and_unreadable_strings(shop):
    text = shop.trace("probesnoop", ":item_add", "arg2:str", doing=("hostile",))
    assert [line.split("arg2=")[1] for line in text.splitlines()[2:]] \
        == [r'"a\"b\\\n\x1b[2J\xff"', "?", "NULL"]
    tool = shop.watch("funccount", "-j", ":item_add", "--where", 'arg2 != "x"')
    shop.do("hostile")
    result = tool.stop()
    assert probe_counts(result.stdout) == {"item_add": 2}
    assert "1 events were left out" in result.stderr


@slow
def test_probesnoop_counts_what_it_drops(shop):
    tool = shop.watch("probesnoop", "-j", ":item_add", *["arg2:str"] * 8)
    tool.signal(signal.SIGSTOP)
    shop.do("items", 3000)
    tool.signal(signal.SIGCONT)
    result = tool.stop()
    *events, last = json_lines(result.stdout)
    assert len(events) + last["lost"] == 3000
    assert f"{last['lost']} of 3000 events were dropped" in result.stderr


def test_a_system_call_has_its_name(shop, tmp_path):
    path = tmp_path / "calls.jsonl"
    text = shop.trace("probesnoop", "-o", "-", "-o", path, "t:raw_syscalls:sys_enter", "id",
                      doing=("items", 3))
    calls = [line["args"] for line in json_lines(path.read_text())]
    assert text.count(" id=pread64\n") == 3 == \
        calls.count({"syscall": "pread64", "id": {"x86_64": 17, "aarch64": 67}[ARCH]})


@slow
def test_probesnoop_stacks(shop):
    text = shop.trace("probesnoop", "-j", "--stacks", "t:syscalls:sys_enter_pread64", "count",
                      doing=("items", 3))
    assert [line["args"]["count"] for line in json_lines(text)] == [1, 2, 3]
    for line in json_lines(text):
        assert "run_items" in line["stack"] and line["stack"][-1] == "_start"


@smoke
def test_stackcount_sums_bytes_under_the_caller(shop):
    stacks = parse_folded(shop.trace("stackcount", "-f", "--sum", "arg1", "c:malloc",
                                     doing=("allocate", 30)))
    assert {(*stack.frames[-2:], stack.weight) for stack in stacks} \
        == {("allocate_small", "malloc", 3000), ("allocate_large", "malloc", 150000)}
    assert all(stack.frames[:2] == ("probed", "_start") for stack in stacks)


def test_stackcount_gives_one_total_for_a_stack_that_each_cpu_counted(shop):
    text = shop.trace("stackcount", "c:malloc", doing=("allocate", 1000))
    assert re.findall(r"^ +(\d+)$", text, re.M) == ["1000", "1000"]


@needs_kprobes
@slow
def test_stackcount_keeps_a_kernel_functions_caller(shop):
    stacks = parse_folded(shop.trace("stackcount", "-f", "read_zero", doing=ITEMS))
    assert [(stack.frames[-2:], stack.weight) for stack in stacks] \
        == [(("vfs_read", "read_zero"), 200)]
    assert "run_items" in stacks[0].frames


@slow
def test_stackcount_counts_page_faults_by_stack(shop):
    if os.uname().machine != "x86_64":
        pytest.skip("only x86 has the tracepoint")
    shop.do("touch", 1)
    stacks = parse_folded(shop.trace("stackcount", "-f", "t:exceptions:page_fault_user",
                                     doing=("touch", 300)))
    assert weight(stacks, "touch_pages") == 300
    assert not any("bpf_" in frame for stack in stacks for frame in stack.frames)


@slow
@pytest.mark.parametrize("name", ["out.html", "out.svg", "out.pb.gz", "out.jsonl"])
@pytest.mark.any_kernel
def test_stackcount_writes_every_format(shop, tmp_path, name):
    shop.trace("stackcount", "-o", tmp_path / name, ":item_add", doing=ITEMS)
    with (gzip.open if name.endswith(".gz") else open)(tmp_path / name, "rb") as file:
        assert b"run_items" in file.read()
