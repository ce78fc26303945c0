"""Which spans whyslow shows, and what it says of the others."""
import re
import time

import pytest

from harness import fails, run
from harness.conversations import GET, Listener, exchange, receive
from harness.paths import Client, Explaining, Tiers, share


@pytest.mark.host_only
def test_focus_and_ignore_choose_whole_spans_and_say_their_share(tmp_path):
    tiers = Tiers()
    client, runs = Client(tiers.port), {}
    client.get()
    for name, *args in (("focus", "--focus", "read_r*", "--ignore", "no_such_frame"),
                        ("ignore", "--ignore", "compactor", "-o", tmp_path / "slow-{time}.html"),
                        ("process", "--focus", f"compactor/{tiers.store_pid}",
                         "--ignore", f"compactor/{tiers.web.pid}"),
                        ("brief", "--focus", "rewrite", "--brief")):
        (tmp_path / name).mkdir()
        runs[name] = Explaining(tmp_path / name, "--port", tiers.port, "-p", tiers.pids, *args,
                                slower_ms=100)
    client.get("l200")
    client.get("c200")

    # read_row() is only in the stack of the wait that the compactor held up.
    [locked], [computed] = runs["focus"].stop(), runs["ignore"].stop()
    assert share(locked, "rewrite_index") > 0.5 > share(computed, comm="compactor")
    percent = 100 * locked["duration_ns"] / (locked["duration_ns"] + computed["duration_ns"])
    for text in runs["ignore"].errors, runs["ignore"].text, next(
            tmp_path.glob("*.html")).read_text():
        assert float(re.search(r"dropped ([\d.]+)% by --ignore", text)[1]) == pytest.approx(
            percent, abs=2)
    assert "rewrite_index" not in runs["ignore"].text and "2 of 2 requests" in runs["ignore"].text
    assert "% by --focus, 0.00% by --ignore" in runs["focus"].errors
    assert "The rest by cause" in next(tmp_path.glob("*.html")).read_text()

    [by_process] = runs["process"].stop()
    assert share(by_process, comm="compactor") > 0.5
    assert runs["brief"].stop() == []
    assert "100.00% by --focus (it takes whole names" in runs["brief"].errors


@pytest.mark.host_only
def test_brief_is_the_summary_alone(tmp_path):
    tiers = Tiers()
    tracing = Explaining(tmp_path, "--port", tiers.port, "-p", tiers.pids, "--brief", slower_ms=100)
    Client(tiers.port).get("l150")
    assert len(tracing.stop()) == 1
    assert "GET" not in tracing.text and "rewrite_index" in tracing.first_cause()[1]


@pytest.mark.any_kernel
def test_mistakes():
    assert "a command is only one" in fails("whyslow", "--focus", "f", "--", "true", status=2)
    assert "no output is text" in fails("whyslow", "--brief", "-j", "--", "true", status=2)


@pytest.mark.any_kernel
def test_a_request_that_may_hang_from_before_the_trace_is_told_of(tmp_path):
    listener = Listener()
    client, server = listener.pair()
    exchange(client, server)
    time.sleep(0.025)
    client.sendall(GET)
    receive(server, len(GET))
    time.sleep(0.05)
    warning = "not listed: 1 connections may hold a request from before the trace"
    for tool, *args in ["reqlat", 0.05, 1], ["whyslow", "-o", tmp_path / "slow.html", 0.05]:
        assert warning in run(tool, *listener.options, "--slower", 10, *args).stderr
    assert warning in (tmp_path / "slow.html").read_text()
