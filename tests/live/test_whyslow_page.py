"""whyslow's page, from real runs, in a browser."""
import json
import re
import sys
from types import SimpleNamespace

import pytest

from harness import need, run, spawn, wait_until
from harness.browser import PHONE
from harness.paths import MS, Client, Explaining, Tiers, longest, whole_spans

pytestmark = pytest.mark.host_only


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    """Two requests that wait for the store's lock, and between them one that computes."""
    folder, tiers = tmp_path_factory.mktemp("page"), Tiers()
    client = Client(tiers.port)
    client.get()
    tracing = Explaining(folder, "--port", tiers.port, "-p", tiers.pids, "-o", folder / "slow.html",
                         slower_ms=100)
    for path in "l150", "c110", "l800":
        client.get(path)
    return SimpleNamespace(page=folder / "slow.html", spans=tracing.stop(), text=tracing.text,
                           tiers=tiers)


def numbers(shown):
    return shown.script("return [...rows.children].map(row => Number(row.dataset.span))")


def chosen_bar(shown):
    """Its left edge and its width, as shares of the lane."""
    bar, track = (shown.find(selector).rect for selector in (".bar[aria-current]", ".track"))
    return (bar["x"] - track["x"]) / track["width"], bar["width"] / track["width"]


def copied(shown):
    shown.press("c")
    shown.script("document.body.appendChild(document.createElement('textarea')).focus()")
    shown.press("CONTROL+v")
    return shown.script("return document.body.removeChild(document.activeElement).value")


def test_the_page_opens_on_the_slowest_requests_cause_and_agrees_with_the_text(browser, traced):
    with browser.open(traced.page) as shown:
        assert shown.facts()["slow"] == "3 of 3 requests took 100 ms or more"
        assert shown.texts("#remarks li") == [] and numbers(shown)[0] == 3
        assert shown.text("#summary-title") == "Their time by cause"
        time, percent, _, state, who, words = shown.texts("#all-causes li:first-child > *")
        assert re.search(rf"cause:\n *{time} +{percent} +{who} +{state} +{words[:20]}", traced.text)

        web, store = traced.tiers.web.pid, traced.tiers.store_pid
        lanes = [name.split(",")[0] for name in shown.texts(".lane-name")]
        assert [name for name in lanes if "/" in name] == [
            f"web/{web}", f"store/{store}", f"compactor/{store}"]
        span = traced.spans[2]
        piece = longest(span)
        before_ns = sum(each["ns"] for each in span["path"][:span["path"].index(piece)])
        assert chosen_bar(shown) == pytest.approx(
            (before_ns / span["duration_ns"], piece["ns"] / span["duration_ns"]), abs=0.005)
        assert "rewrite_index" in shown.hover(".bar[aria-current]", 0.5, 0.5)[2]

        heading, *lines = copied(shown).splitlines()
        assert heading.startswith(f"compactor/{store}, thread {piece['tid']}: {piece['state']} "
                                  f"for {piece['ns'] / MS:.0f} ms")
        assert lines[:len(piece["stack"])] == [f"    {name}" for name in reversed(piece["stack"])]
        assert [line.split("/")[0] for line in lines if "held up" in line] == ["store", "web"]

        shown.prefer("dark")
        assert shown.faint_texts() == shown.faint_fills(".bar:not([data-state='held up'])") == []
        shown.prefer("light")
        shown.resize(*PHONE)
        assert (shown.overflow(), shown.faint_texts()) == (0, [])
        assert shown.find(".track").rect["width"] > 0.8 * PHONE[0]


def test_the_keyboard_reaches_everything_and_the_address_keeps_it(browser, traced):
    with browser.open(traced.page) as shown:
        def view():
            return (numbers(shown), shown.text("#span-facts"), shown.text("#piece-title"),
                    shown.texts("#axis span"), shown.find("#search").get_property("value"))

        start = view()
        shown.press("/", "TAB", "TAB", "ENTER")
        assert numbers(shown) == [1, 2, 3] and view()[1:] == start[1:]
        shown.press("UP")
        assert shown.text("#span-title").startswith("GET :") and view()[1] != start[1]
        assert shown.texts("#rows [aria-current] td")[1] in shown.text("#span-title")
        shown.press("/", "Rewrite_", "ENTER", "HOME")
        assert numbers(shown) == [1, 3] and shown.text("#listed") == "2 of 3 listed"

        path = traced.spans[0]["path"]
        shown.script("document.getElementById('lanes').focus()")
        shown.press("HOME")
        for piece in path:
            assert f": {piece['state']} for " in shown.text("#piece-title")
            shown.press("RIGHT")
        whole = view()
        shown.press("z")
        assert chosen_bar(shown)[1] > 0.8 or path[-1]["ns"] < 100
        zoomed = view()
        wait_until(lambda: "from=" in shown.fragment())
        link = shown.fragment()
        shown.back()
        assert view() == whole
        shown.forward()
        assert view() == zoomed != whole
    with browser.open(traced.page, link) as shown:
        assert view() == zoomed
        shown.press("ESCAPE")
        assert view() == whole
    with browser.open(traced.page, "#sort=__proto__&span=3&piece=length&from=9&to=x") as shown:
        assert view() == start
        shown.click("#rows [data-span='1']")
        shown.click(".lane:has([title^='web']) .track")
        assert re.match(r"web/.*: held up for", shown.text("#piece-title"))
        shown.press("/", shown.text("[data-span='3'] td:last-child"))
        assert 3 in numbers(shown) and 2 not in numbers(shown)
        shown.press("no such name")
        assert shown.text("#empty") == "Nothing matches." and not shown.find("#path").rect["height"]


HOSTILE = "</script><img src=x onerror=console.error(1)><!--"
SERVER = f"""if True:
    import socket, time
    def nap():
        time.sleep(0.15)
    nap.__code__ = nap.__code__.replace(co_name={HOSTILE!r} + "\\x1b[2J\\n",
                                        co_qualname={HOSTILE!r} + "\\x1b[2J\\n")
    open("/proc/self/comm", "w").write("<img src=x>\\x1b")
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    connection = listener.accept()[0]
    while connection.recv(100):
        nap()
        connection.send(b"HTTP/1.1 204 No Content\\r\\n\\r\\n")"""


def test_hostile_names_stay_text(browser, tmp_path):
    server = spawn(sys.executable, "-c", SERVER)
    port = int(server.readline())
    tracing = Explaining(tmp_path, "-p", server.pid, "--label", f"a={HOSTILE}",
                         "-o", tmp_path / "slow.html", slower_ms=100)
    client = Client(port)
    client.get()
    client.get()
    tracing.stop()
    with browser.open(tmp_path / "slow.html", "#search=</script>") as shown:
        assert f"<img src=x>?/{server.pid}" in shown.texts(".lane-name")
        assert HOSTILE in shown.facts()["command"] and HOSTILE in shown.text("#all-causes")
        assert HOSTILE in shown.hover(".bar[aria-current]", 0.5, 0.5)[2]
        assert f"\n    {HOSTILE}?[2J?" in copied(shown)
        assert shown.texts("img") == []
        shown.resize(*PHONE)
        assert shown.overflow() == 0


@pytest.fixture(scope="module")
def long_command(tmp_path_factory):
    folder = tmp_path_factory.mktemp("command")
    (folder / "<img src=x>").symlink_to(need("sh"))
    run("whyslow", "-o", folder / "slow.html", "-o", folder / "out.jsonl", "--",
        folder / "<img src=x>", "-c", "for i in $(seq 1200); do (:); done; sleep 0.3")
    return folder


def test_a_long_path_keeps_its_longest_pieces_and_tells_of_the_rest(browser, long_command):
    [span] = whole_spans((long_command / "out.jsonl").read_text())
    with browser.open(long_command / "slow.html") as shown:
        [paged] = json.loads(shown.text("#data"))["spans"]
        drawn = [piece["ns"] for piece in paged["pieces"] if piece["state"] != "held up"]
        assert sorted(drawn) == sorted(piece["ns"] for piece in span["path"])[paged["leftOut"]:]
        assert sum(drawn) + paged["leftOutNs"] == span["duration_ns"]
        assert len(shown.texts(".bar")) == 3000
        assert shown.text("#left-out").startswith(f"The shortest {paged['leftOut']:,} pieces ")
        assert "/<img src=x>: " in shown.text("#span-title") and shown.texts("img") == []
        assert "{comm}/{pid}: {state}".format(**longest(span)) in shown.text("#piece-title")
        assert not re.search(r"\d", shown.text("#states"))
        shown.press("z")
        assert len(shown.texts(".lane:not([hidden])")) < len(shown.texts(".lane"))


def test_a_run_with_nothing_slow(browser, tmp_path):
    run("whyslow", "-p", Tiers().pids, "-o", tmp_path / "slow-{time}.html", 0.05)
    [page] = tmp_path.iterdir()
    with browser.open(page) as shown:
        shown.press("j", "RIGHT", "z", "ESCAPE")
        assert shown.facts()["slow"].startswith("0 of 0 requests")
        assert shown.text("#empty") == "There is nothing to list."
