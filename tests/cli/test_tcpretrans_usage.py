"""Mistakes on tcpretrans' command line."""
import pytest

from harness import fails, run


@pytest.mark.parametrize("args, cause", [
    (["-4", "-6"], "exclude"),
    (["--port", "0"], "1 to 65535"),
    (["--port", "80,"], "1 to 65535"),
    (["--port", ",".join(["80"] * 17)], "at most 16"),
    (["--addr", "10.0.0.0/33"], "prefixes"),
    (["--addr", "::/129"], "prefixes"),
    (["--addr", "localhost"], "prefixes"),
    (["--addr", ",".join(["::1"] * 17)], "at most 16"),
    (["-4", "--addr", "::1"], "no IPv4 address"),
    (["--addr", "2001:db8::/32,::/96", "-4"], "no IPv4 address"),
    (["-6", "--addr", "0.0.0.0/0,::ffff:192.0.2.1"], "no IPv6 address"),
    (["--tid", "1"], "use -p"),
])
def test_bad_usage(args, cause):
    assert cause in fails("tcpretrans", *args, status=2)


@pytest.mark.parametrize("version, addresses", [
    ("-4", "::1,127.0.0.1"), ("-6", "127.0.0.1,::1"), ("-4", "::/0"), ("-6", "::/0")])
def test_one_address_of_the_version_is_enough(version, addresses, tmp_path):
    """The output file is checked next, which ends the run before any tracing."""
    assert "cannot write" in fails("tcpretrans", version, "--addr", addresses, "-o", tmp_path)


def test_help_offers_no_thread_filter():
    text = run("tcpretrans", "--help").stdout
    assert "--pid" in text and "--tid" not in text
