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


def mock_debian(root, apt_get):
    """A system that lacks every package. Returns the variable that points setup at it."""
    (root / "usr/sbin").mkdir(parents=True)
    script(root / "id", "echo 0")
    script(root / "dpkg-query", "exit 1")
    script(root / "apt-cache", "echo 'Package: bpftool'")
    script(root / "apt-get", apt_get)
    return f"DPKG_ROOT={root}"


@pytest.mark.parametrize("apt_status", [0, 100])
def test_setup_neither_starts_nor_enables_the_servers_that_it_installs(apt_status, tmp_path):
    units, wants = tmp_path / "lib/systemd/system", tmp_path / "etc/systemd/system/a.target.wants"
    for folder in units, wants:
        folder.mkdir(parents=True)
        (folder / "nginx.service").touch()  # the user's own
    root = mock_debian(tmp_path, f"""
        case "$*" in *update) exit ;; esac
        for unit in redis-server.service php8.2-fpm.service phpsessionclean.timer podman.socket; do
            touch {units}/$unit {wants}/$unit
        done
        {tmp_path}/usr/sbin/policy-rc.d redis-server start
        echo $? >{tmp_path}/verdict
        exit {apt_status}""")
    make("setup", root, path=tmp_path, status=2 if apt_status else 0)
    assert (tmp_path / "verdict").read_text() == "101\n"  # which forbids it
    assert os.listdir(wants) == ["nginx.service"] and not os.listdir(tmp_path / "usr/sbin")


def test_setup_ends_before_the_other_goals_begin(tmp_path):
    build = tmp_path / "build"
    build.mkdir()
    root = mock_debian(tmp_path, f'sleep 0.2; test -d {build} && echo "$@" >{tmp_path}/asked')
    make("-j8", "setup", "clean", f"BUILD={build}", root, path=tmp_path)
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
