"""whyslow through an event loop: nginx in front of PHP-FPM."""
import fcntl
import os

import pytest

from harness import defer, wait_until
from harness.paths import Client, Explaining, longest, share
from harness.services import Nginx, PhpFpm

pytestmark = pytest.mark.host_only
RESERVE = "reserve (page.php)"


class Shop:
    """A request for /php?stock waits in reserve() until `lock` is closed."""

    def __init__(self, folder, *options):
        fpm = PhpFpm()
        fpm.page.write_text("""<?php function reserve() { flock(fopen(__FILE__, "r"), LOCK_EX); }
            if (isset($_GET["stock"])) reserve();
            echo "ok";""")
        self.lock = fpm.page.open()
        defer(self.lock.close)
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        nginx = Nginx(fpm)
        # So that all of its calls go to one CPU's part of the recorder.
        os.sched_setaffinity(nginx.process.pid, [max(os.sched_getaffinity(0))])
        self.port = nginx.port
        self.tracing = Explaining(folder, "--port", nginx.port, "--children", "-p",
                                  f"{nginx.process.pid},{fpm.process.pid}", *options)
        self.buyer = Client(nginx.port)
        self.buyer.send("GET /php?stock HTTP/1.1\r\nHost: test\r\n\r\n")

    def wait_until_shown(self, meanwhile):
        def is_shown():
            meanwhile()
            return "still open" in self.tracing.tool.output()

        wait_until(is_shown)


@pytest.mark.parametrize("is_busy", [False, True], ids=["idle", "busy"])
def test_an_open_request_leads_to_the_script_that_holds_it(tmp_path, is_busy):
    shop = Shop(tmp_path)
    other, tracing = Client(shop.port), shop.tracing
    shop.wait_until_shown(lambda: is_busy and other.get("php"))
    for span in tracing.stop()[-1], tracing.previews[0]:
        assert span["open"] and share(span, RESERVE) > 0.8, tracing.text
        assert longest(span)["doubts"] == ["event_loop"]
    assert f"sleeping  flock < {RESERVE}" in tracing.text


def test_other_requests_are_not_blamed_once_the_calls_are_overwritten(tmp_path):
    shop = Shop(tmp_path, "--buffer", 1)
    for _ in range(5):  # a request makes two calls, and there is room for 4,096
        other = Client(shop.port)
        for _ in range(450):
            other.get("ok")
    shop.wait_until_shown(lambda: other.get("php"))
    shop.lock.close()
    shop.buyer.receive()
    other.get("ok")
    tracing = shop.tracing
    span = max(tracing.stop(), key=lambda span: span["duration_ns"])

    assert "raise --buffer" in tracing.errors
    assert share(span, RESERVE) > 0.8, tracing.text
    [early] = tracing.previews
    assert share(early, RESERVE) + share(early, state="unknown") > 0.8, tracing.text
