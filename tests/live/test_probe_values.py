"""Values that are not where a calling convention, or a simple operand, would have them."""
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import fails, json_lines, run, start, wait_until, workload_path
from harness.probed import Probed, need_vmap_lock, needs_kprobes, probe_counts

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it is built by gcc for x86-64")
ROUND = ("round",)


def values(target, *args):
    text = target.trace("probesnoop", "-j", *args, doing=ROUND)
    return [line["args"] for line in json_lines(text)]


def refusal(target, tool, *args):
    return fails(tool, "-p", target.pid, *args, status=2)


def stripped(tmp_path, keeping_debug_file):
    copy = shutil.copy(workload_path("cloned"), tmp_path)
    subprocess.run(["objcopy", "--only-keep-debug", copy, tmp_path / "apart"], check=True)
    how = ["-S", f"--add-gnu-debuglink={tmp_path}/apart"] if keeping_debug_file else ["-g"]
    subprocess.run(["objcopy", *how, copy], check=True)
    return Probed(copy)


@pytest.mark.smoke
def test_a_clones_arguments_are_those_of_the_source():
    target = Probed(workload_path("cloned"))
    assert values(target, ":scale", "arg1", "arg3", "--where", "arg3:s32 == 42") \
        == [{"arg1": -7, "arg3": 42}] * 10


@on_x86
def test_a_clones_strings_results_and_stack():
    target = Probed(workload_path("cloned"))
    assert values(target, ":scale", "arg2:str", "retval") == [{"arg2": "boxes", "retval": -42}] * 10
    assert values(target, ":ship", "arg2:s32") == [{"arg2": 42}] * 10
    assert values(target, ":many", "arg2", "arg7", "arg8", "arg9") \
        == [{"arg2": 44, "arg7": 49, "arg8": 50, "arg9": -42}] * 10


@on_x86
@pytest.mark.parametrize("value, reason", [("arg1", "optimised it away"),
                                           ("arg3", "no such argument"),
                                           ("retval:s32", "may have removed the result")])
@pytest.mark.any_kernel
def test_what_a_clone_lacks_is_refused(value, reason):
    line = refusal(Probed(workload_path("cloned")), "probesnoop", ":ship", value)
    assert "its clone ship.isra.0" in line and reason in line


@on_x86
@pytest.mark.any_kernel
def test_a_clone_is_read_from_its_debug_file(tmp_path):
    assert values(stripped(tmp_path, True), ":scale", "arg1:s32") == [{"arg1": -7}] * 10


@on_x86
def test_without_dwarf_a_clone_is_counted_and_nothing_is_guessed(tmp_path):
    target = stripped(tmp_path, False)
    assert target.count(":scale", "--where", f"pid == {target.pid}", doing=ROUND) == {"scale": 10}
    assert "its clone scale.constprop.0" in refusal(target, "funccount", ":scale", "--where",
                                                    "arg1 == 7")
    assert "write retval:s32" in refusal(target, "funccount", ":exported", "--where", "retval > 0")
    assert "column 13, at 'retval < 0': retval" in refusal(target, "funccount", ":exported",
                                                           "--where", "arg1 > 0 && retval < 0")


@on_x86
@pytest.mark.any_kernel
def test_damaged_dwarf_costs_only_the_types(tmp_path):
    copy = shutil.copy(workload_path("cloned"), tmp_path)
    (tmp_path / "junk").write_bytes(b"")
    subprocess.run(["objcopy", f"--update-section=.debug_info={tmp_path}/junk", copy], check=True)
    target = Probed(copy)
    assert values(target, ":exported", "arg2:u8") == [{"arg2": 242}] * 10
    assert "its clone" in run("probesnoop", "-p", target.pid, ":scale", "arg1", status=2).stderr


@on_x86
def test_clang_changes_parameters_under_the_same_name():
    target = Probed(workload_path("cloned_clang"))
    assert values(target, ":scale", "arg1:s32", "arg3:s32") == [{"arg1": -7, "arg3": 42}] * 10
    assert values(target, ":many", "arg2:s32") == [{"arg2": 44}] * 10
    assert values(target, ":tag", "arg2:s32") == [{"arg2": 42}] * 10
    assert "optimised it away" in refusal(target, "probesnoop", ":many", "arg1")


def test_values_with_no_type_take_the_declared_one():
    target = Probed(workload_path("cloned"))
    assert values(target, ":exported", "arg1", "arg2", "arg3", "retval", "--where", "retval < 0") \
        == [{"arg1": n, "arg2": 242, "arg3": -42, "retval": n} for n in (-2, -1)]
    assert target.count(":exported", "--where", "arg1 == 0xffffffff", doing=ROUND) \
        == {"exported": 1}
    assert "floating-point" in refusal(target, "probesnoop", ":halve", "retval")


@on_x86
def test_a_go_program_has_three_conventions():
    target = Probed(workload_path("mixed_go"))
    assert values(target, ":in_c", "arg1:s32", "arg2") == [{"arg1": -3, "arg2": 77}]
    assert values(target, ":main.inGo", "arg1", "arg2") == [{"arg1": 5, "arg2": 6}]
    # A checksum so far, then a slice's address, length and capacity.
    assert values(target, ":hash/crc32.castagnoliSSE42(.abi0)?", "arg3", "arg4") \
        == [{"arg3": 13, "arg4": 99}]


@pytest.mark.guest_only
@needs_kprobes
def test_a_kernel_clones_arguments_are_refused():
    symbols = set(re.findall(r" [tT] (\S+)$", Path("/proc/kallsyms").read_text(), re.M))
    name = min(name for name in symbols if "." not in name and f"{name}.isra.0" in symbols)
    assert f"its clone {name}." in fails("probesnoop", "-d", 0.1, name, "arg1", status=2)


@pytest.mark.smoke
def test_usdt_operands_with_an_index_a_thread_or_a_fraction():
    target = Probed(workload_path("marked"))
    assert [list(row.values()) for row in values(target, "u::(indexed|per_thread)", "arg1", "arg2",
                                                 "arg3")] \
        == [row for i in range(4) for row in ([11 * (i + 1), 33, i], [-44, -i, -1])]
    rows = values(target, "u::floating", "--where", "arg1 != -0.1")
    assert [list(row.values()) for row in rows] == [[2.5, 0.1], [1e300, 0], ["nan", "inf"]]


@pytest.mark.parametrize("where, shown", [
    ("arg1 > -1 && arg1 <= 2.5", ["arg1=2.5 arg2=0.1", "arg1=-0.1 arg2=-3"]),
    ("arg1 > 3", ["arg1=1e+300 arg2=0"]),
    ("arg2 == 0.1", ["arg1=2.5 arg2=0.1"]),
    ("arg2 < -0.0", ["arg1=-0.1 arg2=-3"]),
])
def test_floats_are_compared_as_in_c(where, shown):
    text = Probed(workload_path("marked")).trace("probesnoop", "u::floating", "--where", where,
                                                 doing=ROUND)
    assert re.findall("shop:floating (.*)", text) == shown


def test_an_indexed_operand_is_summed_and_a_float_is_not():
    target = Probed(workload_path("marked"))
    text = target.trace("stackcount", "-f", "u::indexed", "--sum", "arg1", doing=ROUND)
    assert sum(int(line.split()[-1]) for line in text.splitlines()) == 110
    assert "floating-point" in refusal(target, "stackcount", "u::floating", "--sum", "arg1")
    assert "is an integer" in refusal(target, "funccount", "u::indexed", "--where", "arg1 > 0.5")


@pytest.mark.parametrize("probe, shown, warning", [
    ("in_register", "arg1=? arg2=7", "arg1 of shop:in_register cannot be read: it is in a float"),
    ("wide", "arg7=7 arg8=8", "has 9 values, of which the first 8 are shown"),
])
def test_no_usdt_argument_is_left_out_in_silence(probe, shown, warning):
    target = Probed(workload_path("marked"))
    tool = target.watch("probesnoop", f"u::{probe}")
    target.do(*ROUND)
    result = tool.stop()
    [line] = result.stderr.splitlines()
    assert result.stdout.endswith(f" {shown}\n") and warning in line


@pytest.mark.smoke
@pytest.mark.parametrize("wrapper", [(), ("env", "A=1")])
def test_the_semaphore_of_a_command_linked_by_lld(wrapper):
    program = workload_path("guarded")
    result = run("funccount", "-j", f"u:{program}:order", "--", *wrapper, program, input="go\n")
    assert probe_counts(result.stdout) == {"shop:order": 100}
    assert result.stderr == "1 0\n1 0\n"


@pytest.mark.parametrize("target", [("--comm", "guarded"),
                                    pytest.param((), marks=pytest.mark.guest_only)])
def test_the_semaphore_of_a_process_that_starts_later(tmp_path, target):
    program = shutil.copy(workload_path("guarded"), tmp_path)
    tool = start("funccount", "-j", *target, f"u:{program}:order")
    process = Probed(program)
    wait_until(lambda: process.do("look") == (1, 0))
    process.do("go")
    result = tool.stop()
    assert probe_counts(result.stdout) == {"shop:order": 100} and "probed late" in result.stderr
    assert process.do("look") == (0, 0)


def test_a_semaphore_that_stays_mapped_twice_is_refused():
    target = Probed(workload_path("guarded"), "writable")
    assert "raise the wrong copy" in fails("funccount", "-d", 1, "-p", target.pid, "u::order")
    assert "raise the wrong copy" in run("funccount", "-d", 0.01, "--comm", "guarded",
                                         f"u:{workload_path('guarded')}:order").stderr
    assert target.do("look") == (0, 0)


TEXT_AT_4 = """
import ctypes, sys
zero, fixed_and_anonymous = ctypes.c_long(0), 0x32
assert ctypes.CDLL(None).mmap(zero, ctypes.c_long(4096), 3, fixed_and_anonymous, -1, zero) == 0
ctypes.memset(4, ord("A"), 3)
print()
for line in sys.stdin:
    print(len(open(line.split()[0]).read()))
"""


@pytest.mark.guest_only
@pytest.mark.parametrize("file, text", [("/proc/vmallocinfo", None), ("/proc/devices", "AAA")])
def test_no_string_is_read_under_the_lock_that_such_a_read_may_take(file, text):
    """Both files hold the number 4, and the first is printed under that lock."""
    need_vmap_lock()
    target = Probed(sys.executable, "-Suc", TEXT_AT_4)
    tool = target.watch("probesnoop", "-j", "seq_printf", "arg3:str", "--where", "arg3 == 4")
    target.do(file)
    assert {line["args"].get("arg3") for line in json_lines(tool.stop().stdout)} == {text}
