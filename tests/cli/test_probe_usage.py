"""Mistakes in a probe or a condition are pointed out by position, and need no privilege."""
import pytest

from harness import fails, run, workload_path


@pytest.mark.parametrize("args, message", [
    (["funccount", "t:sched"], "probe 't:sched', column 8, at the end: expected t:CATEGORY:EVENT"),
    (["stackcount", "std::sort"], "column 5, at ':sort': a C++ or Rust name needs its file"),
    (["funccount", "f", "--where", "a = 3"], "--where 'a = 3', column 3, at '= 3': expected =="),
    (["funccount", "f", "--where", "a > 1 || b > 2"], "column 7, at '|| b > 2': expected &&"),
    (["probesnoop", "f", "arg1:float"], "value 'arg1:float', column 6, at 'float': expected a"),
    (["probesnoop", "f", *["arg1"] * 9], "at most 8 values"),
    (["funccount", "-r", "vfs_("], "not a POSIX extended regular expression"),
    (["funccount", "f", "--where", "a > 1.5.2"], "column 5, at '1.5.2': expected a number such"),
    (["stackcount", "-d", "3", "c:malloc"], "-d is --delimited here, and takes no value; "
                                            "for the duration write -D 3"),
    (["stackcount", "c:malloc", "-fd0.5"], "for the duration write -D 0.5"),
    (["funccount", "-D", "5m", "c:malloc"], "for the duration write -d 5m"),
    (["funccount"], "PATTERN is missing"),
    (["funccount", "--check", "--where", "arg1 > 0"], "PATTERN is missing"),
    (["funclatency", "t:sched:sched_waking"], "name its end with --until"),
    (["funclatency", "f", "--until", "u:c"], "probe 'u:c', column 4"),
    (["funclatency", "f", "--stacks"], "add --slower"),
    (["funclatency", "f", "--slower", "soon"], "milliseconds"),
    (["funclatency", "f", "--same-cpu"], "add --until"),
])
def test_bad_usage(args, message):
    assert message in fails(*args, status=2)


def test_a_programs_probes_are_listed():
    program = workload_path("probed")
    assert run("funccount", "--list", f"{program}:item_*").stdout \
        == f"{program}:item_add\n{program}:item_remove\n"
    assert run("probesnoop", "--list", f"u:{program}:*").stdout \
        == (f"u:{program}:shop:order (s64 arg1, u64 arg2, s16 arg3, s32 arg4)\n"
            f"u:{program}:shop:shipped ()\n")


@pytest.mark.parametrize("file, message", [
    ("/dev/null", "not a 64-bit program"), (__file__, "name its interpreter"),
    ("/no/such/file", "No such file"), ("no-such-library", "give its path")])
def test_a_file_that_cannot_be_probed(file, message):
    assert message in fails("funccount", "--list", f"{file}:main")
