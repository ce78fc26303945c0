"""Help, man pages and completions, each checked against the tool's option table."""
import re

import pytest

from harness import ROOT, TOOLS, TRACERS, fails, need, run, sh, spawn

each_tool = pytest.mark.parametrize("tool", TOOLS)


def options_in_help(tool):
    rows = re.findall(r"^  (?:(-\w)(?:, )?|    )(--[\w-]+)?", run(tool, "--help").stdout, re.M)
    options = {option for row in rows for option in row if option}
    assert {"-h", "--help", "--version"} <= options
    return options


def make_page(help_text, source, **options):
    return sh("awk", "-f", "mk/man.awk", "-", "docs/man/options.roff", source, input=help_text,
              cwd=ROOT, **options)


def man_page(tool):
    source = make_page(run(tool, "--help").stdout, f"docs/man/{tool}.8").stdout
    page = sh(need("groff"), "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=2000n", input=source)
    assert page.stderr == ""
    return page.stdout


def bash_completes(tool, *words):
    function = "_tracewell" if tool == "tracewell" else f"_tracewell_{tool}"
    script = run(tool, "--emit-completion", "bash").stdout + f"""
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        {function} "$1" "${{@: -1}}" "${{@: -2:1}}"
        printf "%s " "${{COMPREPLY[@]}}" """
    return set(sh("bash", "-c", script, "bash", tool, *words).stdout.split())


@each_tool
def test_an_unknown_option_is_bad_usage(tool):
    assert "--no-such-option" in fails(tool, "--no-such-option", status=2)


@each_tool
def test_the_man_page_names_every_option(tool):
    page = man_page(tool)
    sections = {"NAME", "SYNOPSIS", "OPTIONS", "EXAMPLES"}
    if tool in TRACERS:
        sections |= {"FIELDS", "OVERHEAD"}
    assert sections - set(page.splitlines()) == set()
    assert options_in_help(tool) - set(re.findall(r"(?<![\w-])-[\w-]+", page)) == set()


def test_a_row_gets_the_longer_texts_that_are_meant_for_it():
    counter, waits = (" ".join(man_page(tool).split()) for tool in ("funccount", "offcputime"))
    row = "-p, --pid PID,... only these processes Ids are those of the tool's own PID namespace."
    assert f"{row} A library is then" in counter and f"{row} --children" in waits
    assert "with this name User probes follow them" in counter


def test_a_text_for_no_row_fails_the_build_and_a_wide_row_is_whole(tmp_path):
    wide = "--an-option-that-is-too-wide VALUE"
    help_text = f"usage: x\n\nSummary.\n\n      {wide}\n{'':31}its text\n"
    page = tmp_path / "x.8"
    page.write_text(".SH OPTIONS\n.SH EXAMPLES\n")
    assert f"{wide}fR\n&its text\n" in make_page(help_text, page).stdout.replace("\\", "")
    page.write_text(".SH OPTIONS\n.OPTION --gone\nText.\n.SH EXAMPLES\n")
    assert "--gone is not in" in make_page(help_text, page, status=1).stderr


def test_every_shared_text_is_for_a_row_that_exists():
    named = re.findall(r"(?m)^\.OPTION (--\S+)(?: with (\S+))?",
                       (ROOT / "docs/man/options.roff").read_text())
    tables = [options_in_help(tool) | {""} for tool in TOOLS]
    assert named and [pair for pair in named if not any(set(pair) <= t for t in tables)] == []


def test_the_programs_page_and_completion_have_every_tool():
    assert set(TOOLS) <= set(man_page("tracewell").split())
    assert set(TOOLS) <= bash_completes("tracewell", "")
    assert bash_completes("tracewell", "tcpretrans", "--format", "j") == {"json"}


@each_tool
def test_bash_completes_every_option(tool):
    assert options_in_help(tool) - bash_completes(tool, "-") == set()


@each_tool
def test_the_formats_on_offer_are_those_that_the_tool_writes(tool):
    described = re.search(r"--format NAME +(.*)", run(tool, "--help").stdout)[1]
    written = re.search(r"one of (.*)", fails(tool, "--format", "nosuch", status=2))[1].split(", ")
    assert bash_completes(tool, "--format", "") == set(written)
    assert set(written) <= set(re.findall(r"\w+", described))


def test_bash_completes_values_and_commands():
    assert bash_completes("tcpretrans", "--format", "") == {"text", "json", "prometheus"}
    assert bash_completes("tcpretrans", "--ready-fd", "") == set()
    assert "1" in bash_completes("runqlat", "-p", "")
    assert "sleep" in bash_completes("runqlat", "--", "slee")
    assert bash_completes("runqlat", "--", "ls", "--he") == set()


def test_zsh_completes_for_every_tool(tmp_path):
    for tool in "tracewell", *TOOLS:
        (tmp_path / f"_{tool}").write_text(run(tool, "--emit-completion", "zsh").stdout)
    # Completion needs a terminal. Each tool is a function that records its completed line.
    (tmp_path / "init").write_text(f"""
        fpath=({tmp_path} $fpath); autoload compinit; compinit -u -D
        function tracewell {' '.join(TOOLS)} {{ echo $0 $@ >>{tmp_path}/lines }}""")
    typed = [f"{tool} --versio\t" for tool in TOOLS] + [
        "runqlat --format js\t", "tracewell runql\t--format js\t"]
    lines = tmp_path / "lines"
    lines.touch()
    shell = spawn(need("zsh"), "-fc", """zmodload zsh/zpty; zpty inner zsh -fi
        for line; do zpty -w inner $line; done
        zpty -r inner""", "zsh", f". {tmp_path}/init", *typed, "exit", env={
        "PATH": "/usr/bin:/bin", "TERM": "vt100"})
    shell.wait(status=None)
    assert lines.read_text().splitlines() == [f"{tool} --version" for tool in TOOLS] + [
        "runqlat --format json", "tracewell runqlat --format json"]
