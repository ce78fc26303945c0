"""Mistakes on tcpretrans' command line."""
import pytest

from harness import fails


@pytest.mark.parametrize("args, cause", [
    (["-4", "-6"], "exclude"),
    (["--port", "0"], "1 to 65535"),
    (["--port", "80,"], "1 to 65535"),
    (["--port", ",".join(["80"] * 17)], "at most 16"),
    (["--addr", "10.0.0.0/33"], "prefixes"),
    (["--addr", "::/129"], "prefixes"),
    (["--addr", "localhost"], "prefixes"),
    (["--addr", ",".join(["::1"] * 17)], "at most 16"),
    (["--tid", "1"], "use -p"),
])
def test_bad_usage(args, cause):
    assert cause in fails("tcpretrans", *args, status=2)
