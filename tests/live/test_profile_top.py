"""profile --top, in a tmux server of the test's own."""
import re

import pytest

from harness import defer, need, parse_folded, sh, start, tool_path, wait_until, weight
from harness.faulter import work

pytestmark = pytest.mark.host_only


class Terminal:
    def __init__(self, folder):
        self.folder = folder
        self._tmux = [need("tmux"), "-S", folder / "socket", "-f", "/dev/null"]
        self.tmux("new-session", "-d", "-x", 100, "-y", 20, "-c", folder,
                  "env -u PROMPT_COMMAND PS1='$ ' HISTFILE=/dev/null bash --norc --noprofile")
        defer(self.tmux, "kill-server")
        self.mode_before = self.mode()

    def tmux(self, *args):
        return sh(*self._tmux, *args).stdout

    def type(self, *keys):
        self.tmux("send-keys", *keys)

    def wait_for(self, pattern):
        """Returns the screen, once it matches."""
        def matching():
            screen = self.tmux("capture-pane", "-p")
            return re.search(pattern, screen, re.M) and screen
        return wait_until(matching)

    def state(self):
        return self.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}").split()

    def mode(self):
        """The line discipline's settings, as a command that the shell runs gets them."""
        path = self.folder / "mode"
        path.unlink(missing_ok=True)
        self.type("stty -g > mode", "Enter")
        return wait_until(lambda: path.exists() and path.read_text())

    def assert_restored(self):
        wait_until(lambda: self.state() == ["0", "1", "1"])
        self.wait_for(r"\$\s*\Z")
        assert self.mode() == self.mode_before


def open_top(faulter, folder, options=""):
    terminal = Terminal(folder)
    terminal.type(f"{tool_path('profile')} --top -e page-faults -U -p {faulter.pid} {options}",
                  "Enter")
    terminal.wait_for(r"^ +SELF +TOTAL +MODULE +FUNCTION")
    assert terminal.state() == ["1", "0", "0"]
    return terminal


def test_it_ranks_functions_follows_a_resize_and_restores_the_terminal(faulter, tmp_path):
    terminal = open_top(faulter, tmp_path)
    terminal.type("a")
    work(faulter, 75000, 25000)
    terminal.wait_for(r"\AAll \d+ s: 100,0\d\d page-faults, 0.00% lost, by self\n.*\n.*\n"
                      r" +7[45]\.\d\d% +7[45]\.\d\d% +faulter +touch_pages\n"
                      r" +2[45]\.\d\d% +2[45]\.\d\d% +libc.so.6 +\w*getrusage\n")
    terminal.type("t")
    terminal.wait_for(r"by total\n.*\n.*\n +\d\.\d\d% +100\.00% ")

    terminal.tmux("resize-window", "-x", 40, "-y", 6)
    terminal.wait_for(r"\AAll .*\n.*\n +SELF +TOTAL +FUNCTION\n(.*100\.00%.*\n){3}\Z")
    terminal.tmux("resize-window", "-x", 100, "-y", 40)
    terminal.wait_for(r"faulter +fill_pages$")

    terminal.type("q")
    terminal.assert_restored()
    terminal.wait_for(r"^100,0\d\d page-faults, 0.00% lost\n +SELF")


def test_suspending_and_interrupting_restore_the_terminal(faulter, tmp_path):
    terminal = open_top(faulter, tmp_path, "-o out.folded")
    terminal.type("C-z")
    terminal.assert_restored()
    terminal.type("fg", "Enter")
    terminal.wait_for(r"\ALast \d s")

    work(faulter, 300)
    terminal.type("C-c")
    terminal.assert_restored()
    assert weight(parse_folded((tmp_path / "out.folded").read_text()), "touch_pages") == 300


def test_without_a_terminal_it_prints_the_table_at_the_end(faulter):
    tool = start("profile", "--top", "-e", "page-faults", "-p", faulter.pid)
    work(faulter, 300)
    output = tool.stop().stdout
    assert re.search(r"FUNCTION\n +\S+% +\S+% +faulter +touch_pages\n", output)
    assert "\x1b" not in output
