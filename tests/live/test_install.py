"""The ways that the tools reach a host: each must do the main job with the checkout gone."""
import os
import re
import shutil
import time

import pytest

from harness import BUILD, ROOT, TOOLS, json_lines, need, parse_folded, sh, weight, workload

pytestmark = [pytest.mark.host_only, pytest.mark.timeout(600)]
MAN_PAGES = {page.name for page in (ROOT / "docs/man").glob("*.8")}


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def assert_shows_the_demo(folded):
    stacks = parse_folded(folded)
    assert weight(stacks, "main", "serve", "update_database", "write_journal") > 0


def assert_does_the_main_job(offcputime):
    server = workload("demo")
    assert server.readline() == "ready"
    assert_shows_the_demo(sh(offcputime, "-p", server.pid, "-f", 0.5, cwd="/").stdout)


def assert_is_hardened(program):
    headers = sh("readelf", "-hldW", program).stdout
    assert re.search(r"Type: +DYN", headers) and "GNU_RELRO" in headers and "BIND_NOW" in headers
    assert re.search(r"GNU_STACK.* RW ", headers) and "TEXTREL" not in headers
    # A static program's libc has the symbol anyway, so look at a function of our own.
    view = "--dynamic-syms" if "INTERP" in headers else "--disassemble-symbols=place__find"
    assert "__stack_chk_fail" in sh(need("llvm-objdump"), view, program).stdout


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with what a fresh clone installed and packed. The clone itself is removed."""
    if not (ROOT / ".git").exists():
        pytest.skip("this tree is not a git checkout")
    folder = tmp_path_factory.mktemp("install")
    clone = folder / "clone"
    # Under sudo the checkout may be another user's, which git accepts only from a config file.
    (folder / "gitconfig").write_text("[safe]\ndirectory = *\n")
    sh(need("git"), "clone", "-q", f"file://{ROOT}", clone,
       env={**os.environ, "GIT_CONFIG_GLOBAL": str(folder / "gitconfig")})

    # Compiling it all again would take minutes, so the clone starts with this tree's objects.
    now = time.time()
    for name in "gen", "obj":
        for file in shutil.copytree(BUILD / name, clone / "build" / name).rglob("*"):
            os.utime(file, (now, now))

    def make(*args):
        sh("make", *args, cwd=clone, env={"PATH": os.environ["PATH"]})

    make("install", f"PREFIX={folder}/prefix")
    make("install", f"DESTDIR={folder}/with space")
    (folder / "with space/usr/local/bin/stranger").touch()
    make("uninstall", f"DESTDIR={folder}/with space")
    make("install", f"PREFIX={folder}/static", "PROGRAMS=build/static")
    make("deb")
    shutil.move(next(clone.glob("build/*.deb")), folder / "tracewell.deb")
    assert sh("git", "status", "--porcelain", cwd=clone).stdout == ""
    shutil.rmtree(clone)
    return folder


@pytest.mark.long
def test_make_install(made):
    for_each_tool = ("bin/", "share/bash-completion/completions/", "share/zsh/site-functions/_")
    assert files_under(made / "prefix") == {
        *(start + tool for start in for_each_tool for tool in ("tracewell", *TOOLS)),
        "share/doc/tracewell/tracewell-profile.service",
        *(f"share/man/man8/{page}" for page in MAN_PAGES)}
    assert_does_the_main_job(made / "prefix/bin/offcputime")


@pytest.mark.long
def test_the_static_file_is_installed_once(made):
    assert files_under(made / "static") == files_under(made / "prefix")
    assert len({file.stat().st_ino for file in (made / "static/bin").iterdir()}) == 1


@pytest.mark.long
def test_uninstall_removes_our_files_only(made):
    assert files_under(made / "with space") == {"usr/local/bin/stranger"}


@pytest.mark.long
def test_the_deb(made, tmp_path):
    package = made / "tracewell.deb"
    assert "libbpf1" in sh("dpkg-deb", "-f", package, "Depends").stdout
    sh("dpkg", f"--root={tmp_path}", "--log=/dev/null", "--force-depends", "-i", package)
    assert {f"{page}.gz" for page in MAN_PAGES} <= files_under(tmp_path / "usr/share/man/man8")
    # libbpf-tools has the same names there.
    assert not (tmp_path / "usr/sbin").exists()
    assert_is_hardened(tmp_path / "usr/bin/offcputime")
    assert_does_the_main_job(tmp_path / "usr/bin/offcputime-tracewell")


@pytest.mark.parametrize("folder", ["bin", "static", "arm64/static"])
def test_the_programs_are_hardened(folder):
    tools = "offcputime", "histmerge"
    if not all((BUILD / folder / tool).exists() for tool in tools):
        pytest.skip(f"build/{folder} has not been made")
    for tool in tools:
        assert_is_hardened(BUILD / folder / tool)
    library = (BUILD / folder).with_name("libtrace.a")
    assert re.search(r" U __\w+_chk$", sh(need("llvm-nm"), library).stdout, re.M)


def test_a_static_binary_needs_no_loader(tmp_path):
    for tool in TOOLS:
        assert "INTERP" not in sh("readelf", "-l", BUILD / "static" / tool).stdout
    assert_does_the_main_job(shutil.copy(BUILD / "static/offcputime", tmp_path))


@pytest.mark.parametrize("file, name, words", [
    ("bin/runqlat", "other", []), ("static/tracewell", "runqlat-tracewell", []),
    ("static/tracewell", "other", ["runqlat"])])
def test_a_tools_name_does_not_depend_on_its_files(file, name, words, tmp_path):
    copy = shutil.copy(BUILD / file, tmp_path / name)
    result = sh(copy, *words, "-j", "--", "sh", "-c", "cat /proc/$PPID/comm")
    assert (json_lines(result.stdout)[0]["tool"], result.stderr) == ("runqlat", "runqlat\n")


def test_only_the_x86_decoder_is_relocated_at_start():
    # Capstone's other decoders would add 70,000.
    assert sh("readelf", "-rW", BUILD / "static/tracewell").stdout.count("_RELATIVE") < 20000


@pytest.mark.long
def test_the_demo():
    shown = sh("mk/demo.sh", BUILD, cwd=ROOT).stdout
    assert_shows_the_demo("".join(line for line in shown.splitlines(True) if ";" in line))
    assert "rewrite_index" in shown.partition("Their time by cause:\n")[2].splitlines()[0]
