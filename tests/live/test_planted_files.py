"""-o in folders that another user can write to. Every tool shares the code."""
import fcntl
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import ROOT, defer, fails, run, sh, start
from harness.prefixes import as_nobody

SNAPSHOTS = ROOT / "tests/samples/runs-1/runqlat.jsonl"
NOBODY = 65534
FORMATS = ["out.txt", "out.jsonl", "out.prom"]
pytestmark = [pytest.mark.slow, pytest.mark.any_kernel]


@pytest.fixture
def shared(monkeypatch):
    """Like /tmp, with a folder beside it that only root can enter."""
    monkeypatch.delenv("SUDO_UID", raising=False)
    top = Path(tempfile.mkdtemp())
    defer(shutil.rmtree, top)
    top.chmod(0o755)
    (top / "private").mkdir(0o700)
    (top / "shared").mkdir()
    (top / "shared").chmod(0o1777)
    return top / "shared"


def plant(folder, command):
    sh(*as_nobody(), "sh", "-ec", f"umask 0; {command}", cwd=folder)


def is_refused(path):
    return "another user" in fails("histmerge", "-o", path, SNAPSHOTS, timeout=20)


@pytest.mark.parametrize("tool, source", [
    ("histmerge", SNAPSHOTS), ("heatmap", SNAPSHOTS),
    ("flamegraph", SNAPSHOTS.with_name("profile.folded"))])
def test_a_planted_file_gives_way_to_one_of_ours(shared, tool, source):
    plant(shared, "touch out.svg; ln out.svg kept")
    run(tool, "-o", shared / "out.svg", source, umask=0o077)
    status = (shared / "out.svg").stat()
    assert (status.st_uid, status.st_mode & 0o777) == (0, 0o600) and status.st_size
    assert (shared / "kept").read_text() == ""


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("command, path", [
    ("ln -s ../private/{name} {name}", "{name}"),
    ("ln -s ../private folder", "folder/{name}"),
    ("ln -s .. up", "up/private/{name}"),
    ("mkdir folder", "folder/{name}"),
    ("mkfifo {name}", "{name}"),
])
def test_what_would_redirect_the_report_is_refused(shared, name, command, path):
    plant(shared, command.format(name=name))
    assert is_refused(shared / path.format(name=name))
    # Under fs.protected_symlinks even root may not look through the planted link.
    assert not [file for file in shared.parent.rglob("*")
                if not file.is_symlink() and file.is_file()]


def test_our_own_link_does_not_excuse_one_that_it_leads_through(shared):
    plant(shared, "ln -s ../private folder")
    (shared.parent / "link").symlink_to("shared/folder/out.txt")
    assert is_refused(shared.parent / "link")


@pytest.mark.parametrize("name", FORMATS[1:])
def test_a_planted_file_or_hard_link_is_not_added_to(shared, name):
    plant(shared, f"touch {name}")
    assert is_refused(shared / name) and (shared / name).read_text() == ""
    (shared / name).unlink()
    victim = shared.parent / "victim"
    victim.touch()
    victim.chmod(0o666)
    plant(shared, f"ln ../victim {name}")
    assert is_refused(shared / name) and victim.read_text() == ""


@pytest.mark.parametrize("name, status", zip(FORMATS, [0, 1, 1]))
def test_a_name_that_is_planted_during_the_trace(shared, name, status):
    tool = start("runqlat", "-p", os.getpid(), "-o", shared / name)
    plant(shared, f"touch {name}")
    tool.stop(status=status)
    file = (shared / name).stat()
    assert (file.st_uid, file.st_size > 0) == ((NOBODY, False) if status else (0, True))


def test_no_lock_of_a_reader_or_a_stranger_keeps_totals_out(shared):
    file = shared / "out.prom"
    run("histmerge", "-o", file, SNAPSHOTS)
    plant(shared, "touch .out.prom.lock")
    with open(file) as reader, open(shared / ".out.prom.lock") as stranger:
        fcntl.flock(reader, fcntl.LOCK_EX)
        fcntl.flock(stranger, fcntl.LOCK_EX)
        run("histmerge", "-o", file, SNAPSHOTS, timeout=20)
    assert "_count 14\n" in file.read_text() and os.listdir(shared) == ["out.prom"]


@pytest.mark.parametrize("name", FORMATS)
def test_a_users_own_folder_and_the_files_of_whoever_ran_sudo_stay_theirs(shared, name):
    home = shared.parent / "home"
    home.mkdir()
    os.chown(home, NOBODY, NOBODY)
    plant(home, f"touch {name} ../shared/{name}; ln -s . ../shared/link")
    run("histmerge", "-o", home / name, SNAPSHOTS)
    run("histmerge", "-o", shared / "link" / name, SNAPSHOTS, env={"SUDO_UID": str(NOBODY)})
    for file in home / name, shared / name:
        assert file.stat().st_uid == NOBODY and file.stat().st_size
