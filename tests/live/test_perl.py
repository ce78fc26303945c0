"""Perl frames in the stacks of a stock interpreter."""
import pytest

from harness import IN_GUEST, ROOT, need, parse_folded, run, sh, spawn, start, stretched, weight
from harness.procfs import child_of, let_run, let_switch, wait_until_asleep
from harness.runtimes import installed, release_of
from harness.scripts import (NAPPING, is_in_order, patched_copy, script_frames, script_functions,
                             stop_quietly, whole_stacks_by_chain)

TOUR = ROOT / "tests/workloads/perl_tour.pl"
HERTZ = 19 if IN_GUEST else 499
# The first runs in the main thread.
CHAINS = {
    "method": ("<main>", "main::in_method", "Shop::Cart::total", "main::leaf"),
    "sort": ("main::in_sort", "main::compare", "main::leaf"),
    "callback": ("main::in_callback", "main::__ANON__", "main::compare", "main::leaf"),
    "tie": ("main::in_tie", "Shop::Cart::FETCH", "main::leaf"),
    "eval": ("main::in_eval", "main::compare", "main::leaf"),
}
ORDERS = {
    "method": ("perl_run", "<main>"),
    "sort": ("main::in_sort", "Perl_sortsv_flags", "main::compare"),
    "callback": ("main::in_callback", "Util.so|XS_List", "main::__ANON__"),
    "tie": ("main::in_tie", "Perl_mg_get", "Shop::Cart::FETCH"),
    "eval": ("main::in_eval", "<eval>", "main::compare"),
}


@pytest.fixture(params=installed("perl", "bin/perl", "/usr/bin/perl"), ids=release_of)
def perl(request):
    return need(request.param)


def chains_of(perl):
    has_threads = sh(perl, "-Mthreads", "-e1", status=None).returncode == 0
    return CHAINS if has_threads else {"method": CHAINS["method"]}


def tour(perl, mode, chains, prefix=()):
    process = spawn(*prefix, perl, TOUR, mode, *chains)
    return process, [process.readline() for _ in chains]


def assert_known_chains(stacks, chains, leaves):
    for name, found in whole_stacks_by_chain(stacks, TOUR.name, chains, leaves).items():
        for stack in found:
            assert is_in_order(stack, *ORDERS[name]), stack
    assert weight(stacks, "Perl_runops_standard") <= 0.03 * weight(stacks)


@pytest.mark.slow
def test_running_threads_have_their_known_chains(perl):
    chains = chains_of(perl)
    process, _ = tour(perl, "spin", chains)
    tool = start("profile", "-F", HERTZ, "-U", "-f", "-p", process.pid)
    let_run(stretched(0.6), process.pid)
    assert_known_chains(stop_quietly(tool), chains, [("main::spin",), ("main::spin", "main::add")])


def test_waiting_threads_have_their_known_chains(perl):
    chains = chains_of(perl)
    process, _ = tour(perl, "nap", chains, prefix=NAPPING)
    tool = start("offcputime", "-fU", "--exact", "--state", "1", "-p", process.pid)
    let_switch(200, process.pid)
    assert_known_chains(stop_quietly(tool), chains, [("main::nap",)])


@pytest.mark.slow
def test_threads_that_hung_before_the_trace_have_the_lines_that_caller_gives(perl):
    process, traces = tour(perl, "block", chains_of(perl),
                           prefix=("unshare", "--pid", "--mount-proc", "--kill-child"))
    pid = child_of(process.pid)
    wait_until_asleep(pid)
    stacks = stop_quietly(start("offcputime", "-fU", "--lines", "-p", pid))

    assert weight(stacks, "[truncated]") == 0
    assert {",".join(f"{name} {line}" for name, line in reversed(script_frames(stack, TOUR.name)))
            for stack in stacks} == set(traces)


@pytest.mark.slow
def test_a_wait_while_modules_load_names_each_file(perl, tmp_path):
    (tmp_path / "Outer.pm").write_text("package Outer;\nuse Inner;\n1;\n")
    (tmp_path / "Inner.pm").write_text(
        "package Inner;\nmy sub pause { select undef, undef, undef, 0.1 }\npause() for 1..4;\n1;\n")
    stacks = parse_folded(
        run("offcputime", "-fU", "--exact", "--", perl, f"-I{tmp_path}", "-e", "use Outer").stdout)
    nap = max(stacks, key=lambda stack: stack.weight)

    assert [frame for frame in nap.frames if frame.endswith(")")] == [
        "main::BEGIN (-e)", "<require> (Outer.pm)", "Outer::BEGIN (Outer.pm)",
        "<require> (Inner.pm)", "Inner::pause (Inner.pm)"]
    assert is_in_order(nap, "perl_parse", "main::BEGIN", "Perl_call_sv", "Outer::BEGIN"), nap


@pytest.mark.slow
@pytest.mark.parametrize("call, between", [
    ("$SIG{USR1}->()", "Perl_sv_clear"), ("kill USR1 => $$", "Perl_despatch_signals")])
def test_a_sub_that_is_freed_as_it_returns_leaves_its_callers(perl, call, between):
    """Its context has let go of it by then, as that of every sub does for a moment."""
    script = ("sub Guard::DESTROY { select undef, undef, undef, 0.1 }"
              "sub arm { my $guard = bless [], 'Guard';"
              "          $SIG{USR1} = sub { $SIG{USR1} = 'IGNORE'; 0 + $guard }; 1 }"
              f"sub serve {{ arm(); {call}; 1 }} serve() for 1..4")
    stacks = parse_folded(run("offcputime", "-fU", "--exact", "--", perl, "-e", script).stdout)
    nap = max(stacks, key=lambda stack: stack.weight)

    assert script_functions(nap, "-e") == ("<main>", "main::serve", "Guard::DESTROY"), nap
    assert is_in_order(nap, "perl_run", "main::serve", between, "Guard::DESTROY"), nap


@pytest.mark.slow
@pytest.mark.any_kernel
@pytest.mark.parametrize("version, reason", [
    (46, "is release 5.46.0, and only 5.32 to 5.44 are known"),
    (32, "has memory that makes no sense")])
def test_an_unknown_release_gives_native_stacks_and_one_line(tmp_path, version, reason):
    """The interpreter also goes by a name that does not give it away."""
    copy = patched_copy(need("/usr/bin/perl"), tmp_path / "first", "PL_subversion", b"\0")
    copy = patched_copy(copy, tmp_path / "service", "PL_version", bytes([version]))
    process, _ = tour(copy, "nap", ["sort"])
    tool = start("offcputime", "-fU", "-p", process.pid)
    let_switch(20, process.pid)
    result = tool.stop()
    stacks = parse_folded(result.stdout)

    assert result.stderr == f"offcputime: stacks have no Perl frames, because {copy} {reason}\n"
    assert not any(script_functions(stack, TOUR.name) for stack in stacks)
    assert weight(stacks, "Perl_runops_standard") == weight(stacks) > 0
