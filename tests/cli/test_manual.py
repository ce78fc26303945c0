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


def bash_completes(tool, *words):
    script = run(tool, "--emit-completion", "bash").stdout + f"""
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _tracewell_{tool} "$1" "${{@: -1}}" "${{@: -2:1}}"
        echo "${{COMPREPLY[@]}}" """
    return set(sh("bash", "-c", script, "bash", tool, *words).stdout.split())


@each_tool
def test_an_unknown_option_is_bad_usage(tool):
    assert "--no-such-option" in fails(tool, "--no-such-option", status=2)


@each_tool
def test_the_man_page_names_every_option(tool):
    page = sh(need("groff"), "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=2000n",
              ROOT / f"docs/man/{tool}.8")
    assert page.stderr == ""
    sections = {"NAME", "SYNOPSIS", "OPTIONS", "EXAMPLES"}
    if tool in TRACERS:
        sections |= {"FIELDS", "OVERHEAD"}
    assert sections - set(page.stdout.splitlines()) == set()
    assert options_in_help(tool) - set(re.findall(r"(?<![\w-])-[\w-]+", page.stdout)) == set()


@each_tool
def test_bash_completes_every_option(tool):
    assert options_in_help(tool) - bash_completes(tool, "-") == set()


def test_bash_completes_values_and_commands():
    assert bash_completes("tcpretrans", "--format", "j") == {"json"}
    assert bash_completes("tcpretrans", "--ready-fd", "") == set()
    assert "1" in bash_completes("runqlat", "-p", "")
    assert "sleep" in bash_completes("runqlat", "--", "slee")
    assert bash_completes("runqlat", "--", "ls", "--he") == set()


def test_zsh_completes_for_every_tool(tmp_path):
    for tool in TOOLS:
        (tmp_path / f"_{tool}").write_text(run(tool, "--emit-completion", "zsh").stdout)
    # Completion needs a terminal. Each tool is a function that records its completed line.
    (tmp_path / "init").write_text(f"""
        fpath=({tmp_path} $fpath); autoload compinit; compinit -u -D
        function {' '.join(TOOLS)} {{ echo $0 $@ >>{tmp_path}/lines }}""")
    typed = [f"{tool} --versio\t" for tool in TOOLS] + ["runqlat --format js\t"]
    lines = tmp_path / "lines"
    lines.touch()
    shell = spawn(need("zsh"), "-fc", """zmodload zsh/zpty; zpty inner zsh -fi
        for line; do zpty -w inner $line; done
        zpty -r inner""", "zsh", f". {tmp_path}/init", *typed, "exit", env={
        "PATH": "/usr/bin:/bin", "TERM": "vt100"})
    shell.wait(status=None)
    assert lines.read_text().splitlines() == \
        [f"{tool} --version" for tool in TOOLS] + ["runqlat --format json"]
