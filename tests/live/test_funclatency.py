"""funclatency against what the workload measured of itself."""
import re

import pytest

from harness import json_lines, need, sh
from harness.probed import Probed, needs_kprobes

MS = 1_000_000
slow = pytest.mark.slow


@pytest.fixture
def shop():
    return Probed()


def histograms(shop, *args, doing):
    return {line["function"]: line
            for line in json_lines(shop.trace("funclatency", "-j", *args, doing=doing))}


@pytest.mark.smoke
def test_a_ten_ms_function_and_its_cpu_part(shop):
    whole = shop.watch("funclatency", "-j", ":ten_ms")
    on_cpu = shop.watch("funclatency", "-j", "--oncpu", ":ten_ms")
    wall_ns, cpu_ns = shop.do("ten", 20)
    [whole], [on_cpu, *loss] = (sorted(json_lines(tool.stop().stdout), key=lambda x: x["lost"])
                                for tool in (whole, on_cpu))
    assert whole["count"] == on_cpu["count"] + sum(line["lost"] for line in loss) == 20
    assert 20 * 10 * MS <= whole["sum_ns"] <= wall_ns
    # Time that a hypervisor steals is on the CPU, but is not in the thread's own clock.
    assert 0.95 * on_cpu["count"] * 3 * MS <= on_cpu["sum_ns"] <= whole["sum_ns"] - 20 * 5 * MS
    assert on_cpu["sum_ns"] <= cpu_ns + (wall_ns - 20 * 10 * MS)


@slow
def test_recursion_times_every_level(shop):
    tools = [shop.watch("funclatency", "-j", *args, ":descend")
             for args in ([], ["-l", 2], ["--where", "arg1 == 7"])]
    wall_ns, _ = shop.do("descend", 10)
    every, outer, one = (json_lines(tool.stop().stdout)[0] for tool in tools)
    assert (every["count"], outer["count"], one["count"]) == (10, 2, 1)
    assert every["sum_ns"] >= 55 * MS and 10 * MS <= every["max_ns"] <= wall_ns
    assert outer["sum_ns"] >= 19 * MS
    assert 7 * MS <= one["sum_ns"] <= wall_ns - 3 * MS


@slow
def test_calls_that_never_return_are_lost_and_spoil_no_others(shop):
    tool = shop.watch("funclatency", "-j", ":descend")
    shop.do("escape", 30)
    wall_ns, _ = shop.do("descend", 70)
    result = tool.stop()
    lines = json_lines(result.stdout)
    count, lost = (sum(line[key] for line in lines) for key in ("count", "lost"))
    assert count >= 60 and 160 - 3 <= count + lost <= 160
    assert max(line["max_ns"] for line in lines) <= wall_ns
    assert f"lost {lost} events" in result.stderr


@slow
@pytest.mark.any_kernel
def test_by_function_in_bccs_text(shop):
    text = shop.trace("funclatency", "-uF", ":item_*", doing=("items", 100))
    assert text.startswith('Tracing 2 functions for ":item_*"... Hit Ctrl-C to end.\n')
    assert re.findall(r"^Function = (.*)\n +usecs +: count", text, re.M) \
        == ["item_add", "item_remove"]
    assert re.search(r"^avg = \d+ usecs, total: \d+ usecs, count: 150\n\nDetaching...\n$", text,
                     re.M)


@pytest.mark.parametrize("start, end, where, count", [
    ("t:syscalls:sys_enter_pwrite64", "t:syscalls:sys_exit_pwrite64", "count == 1 && ret < 0", 20),
    pytest.param("u::order", "u::shipped", "arg1 >= 40", 60, marks=slow),
    pytest.param(":item_add", "t:syscalls:sys_enter_pread64", "arg1 < 50 && count > 5", 25,
                 marks=slow),
    pytest.param("read_zero", "vfs_write", "tid != 0", 100, marks=[slow, needs_kprobes]),
])
def test_from_one_probe_to_another(shop, start, end, where, count):
    line = histograms(shop, start, "--until", end, "--where", where, doing=("items", 100))[start]
    assert (line["count"], line["lost"], line["until"], line["where"]) == (count, 0, end, where)


@needs_kprobes
@pytest.mark.parametrize("args", [
    ["do_nanosleep"], pytest.param(["-k", "do_nanosleep"], marks=slow),
    pytest.param(["-F", "(do|hrtimer)_nanosleep"], marks=slow)], ids=" ".join)
def test_a_kernel_function_that_sleeps(shop, args):
    tool = shop.watch("funclatency", "-j", *args)
    wall_ns, _ = shop.do("ten", 10)
    lines = json_lines(tool.stop().stdout)
    assert len(lines) == 1 + ("-F" in args)
    for line in lines:
        assert line["count"] == 10 and 10 * 5 * MS <= line["sum_ns"] <= wall_ns - 10 * 3 * MS


@slow
def test_slower_prints_the_slow_calls_with_stacks(shop):
    tool = shop.watch("funclatency", "-j", "--slower", 9.5, "--stacks", ":(ten_ms|item_remove)",
                      "--show", "arg1")
    shop.do("items", 2)
    shop.do("ten", 3)
    lines = json_lines(tool.stop().stdout)
    assert all(line["duration_ns"] >= 9.5 * MS for line in lines)
    assert [line["stack"][-1] for line in lines if line["probe"] == "ten_ms"] == ["_start"] * 3


@slow
@pytest.mark.any_kernel
def test_prometheus_names_what_was_timed(shop, tmp_path):
    shop.trace("funclatency", "-o", tmp_path / "out.prom", ":item_add", doing=("items", 10))
    text = (tmp_path / "out.prom").read_text()
    assert 'tracewell_funclatency_seconds_count{function=":item_add"} 10\n' in text
    sh(need("promtool"), "check", "metrics", input=text)
