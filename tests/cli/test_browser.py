"""The pages' tests lean on the harness's checks, so those must be able to fail in each browser."""
import pytest

from harness.browser import PHONE

pytestmark = pytest.mark.host_only


@pytest.fixture
def page(browser, tmp_path):
    def show(body):
        (tmp_path / "page.html").write_text(
            f'<!DOCTYPE html><meta charset="utf-8"><link rel="icon" href="data:,">{body}')
        return browser.open(tmp_path / "page.html")
    return show


@pytest.mark.parametrize("body", [
    "<script>console.error('oops')</script>",
    "<script>oops()</script>",
    """<meta http-equiv="Content-Security-Policy" content="connect-src 'none'">
       <script>fetch("data:,oops").catch(() => {})</script>""",
], ids=["logged", "thrown", "fetched"])
def test_a_pages_error_fails_its_test(page, body):
    with pytest.raises(AssertionError, match="oops|connect-src"), page(body) as shown:
        shown.settle()


def test_size_scheme_history_and_chords(page):
    with page("""<style>@media (prefers-color-scheme: dark) { body { background: #222 } }</style>
                 <p style="width: 500px; color: #666">grey</p>
                 <button id="a" onclick="location.hash = 'a'">a</button><button>b</button>
                 """) as shown:
        assert (shown.overflow(), shown.faint_texts()) == (0, [])
        shown.resize(*PHONE)
        shown.prefer("dark")
        assert (shown.overflow(), shown.faint_texts()) == (148, ["grey"])

        shown.press("TAB", "TAB", "SHIFT+TAB")
        assert shown.focused().text == "a"
        shown.press("ENTER")
        assert shown.fragment() == "#a"
        shown.back()
        assert shown.fragment() == ""
        shown.forward()
        shown.reload()
        assert shown.fragment() == "#a"
