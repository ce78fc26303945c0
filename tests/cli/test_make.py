"""The build's messages, the order of `make setup`, and the runner's counting."""
import os

import pytest

from harness import ROOT, sh


def make(*args, path="", **options):
    return sh("make", *args, cwd=ROOT, env={"PATH": f"{path}:{os.environ['PATH']}"}, **options)


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_a_missing_dependency_is_named_before_anything_is_built(tmp_path):
    result = make(f"BUILD={tmp_path}", "CLANG=no-such-clang", status=2)
    assert "missing clang; run 'sudo make setup all'" in result.stderr
    assert not list(tmp_path.iterdir())


def test_setup_ends_before_the_other_goals_begin(tmp_path):
    build = tmp_path / "build"
    build.mkdir()
    script(tmp_path / "id", "echo 0")
    script(tmp_path / "dpkg-query", "exit 1")
    script(tmp_path / "apt-cache", "echo 'Package: bpftool'")
    script(tmp_path / "apt-get", f'sleep 0.2; test -d {build} && echo "$@" >{tmp_path}/asked')
    make("-j8", "setup", "clean", f"BUILD={build}", path=tmp_path)
    asked = (tmp_path / "asked").read_text().split()
    assert "libbpf-dev" in asked and "qemu-system-x86" not in asked
    assert not build.exists()


@pytest.mark.parametrize("ending, status, summary", [
    ("exit 0", 0, "1 passed, 0 failed, 0 skipped"),
    ("echo '[ RUN      ] b'; kill -KILL $$", 1, "1 passed, 1 failed, 0 skipped"),
    ("echo '[ RUN      ] b'; echo '[  FAILED  ] b'; exit 1", 1, "1 passed, 1 failed, 0 skipped"),
    ("echo '[ RUN      ] b'; echo '[  SKIPPED ] b'", 0, "1 passed, 0 failed, 1 skipped"),
])
def test_the_runner_counts_each_outcome(tmp_path, ending, status, summary):
    program = script(tmp_path / "test", f"echo '[ RUN      ] a'; echo '[       OK ] a'; {ending}")
    result = sh("env", f"TRACEWELL_BUILD={tmp_path}", ROOT / "tests/run", "unit", program,
                status=status)
    assert result.stdout.endswith(summary + "\n")
