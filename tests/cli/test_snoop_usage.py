"""Mistakes on the command lines of the event tools and syscount."""
import pytest

from harness import fails


@pytest.mark.parametrize("command, cause", [
    ("execsnoop -n (", "regular expression"),
    ("execsnoop -u no-such-user", "/etc/passwd"),
    ("opensnoop -u 4294967295", "a UID"),
    ("opensnoop -f WRONLY", "O_WRONLY"),
    ("syscount -e ENOSUCH", "ENOENT"),
    ("syscount -e 0", "ENOENT"),
    ("syscount --syscall sys_read", "--list"),
    ("runqslower 1.5", "whole number"),
    ("tcplife -L 0", "1 to 65535"),
    ("tcplife --tid 1", "use -p"),
    ("tcplife -s --stacks", "use -j"),
])
def test_bad_usage(command, cause):
    assert cause in fails(*command.split(), status=2)


def test_no_such_disk():
    assert "no such disk" in fails("biosnoop", "-d", "nosuch")
