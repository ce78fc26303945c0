"""The flame graph's page: its views, and how the URL and the history keep them."""
from urllib.parse import urlencode

import pytest

from harness.flame_page import STACKS, chosen, climb, colors_along, pressed, row

pytestmark = pytest.mark.host_only


def seen(shown):
    """The controls, the table and the picture."""
    return (pressed(shown), shown.table(), shown.texts("#chips button, output, #details"),
            shown.script("return ['search', 'thread']"
                         ".map(id => document.getElementById(id).value)"),
            shown.script("return document.getElementById('graph').toDataURL()"))


def test_a_reload_a_copied_url_and_back_give_the_same_view(flame_page):
    steps = [("s", "DOWN", "TAB"), ("/", "vfs", "TAB", "h"), ("f",), ("k",),
             ("/", "copy", "TAB"), ("r",), ("i",)]
    with flame_page(STACKS) as shown:
        views = [seen(shown)]
        shown.press("UP", "UP", "UP", "LEFT", "ENTER")
        for keys in steps:
            views.append(seen(shown))
            shown.press(*keys)
            assert seen(shown) not in views
        last, fragment = seen(shown), shown.fragment()
        assert last[0] == ["fold-kernel", "fold-recursion", "invert", "reverse"]
        assert shown.text("#left") == "Showing 70 samples, 70.00% of the total"
        shown.reload()
        assert seen(shown) == last

        for keys, view in zip(steps[::-1] + [()], views[::-1]):
            shown.back()
            if "h" in keys:  # the search, and then its hiding
                shown.back()
            assert seen(shown) == view
        shown.forward()
        assert seen(shown) == views[1]
    with flame_page(STACKS, fragment=fragment) as shown:
        assert seen(shown) == last


def test_the_zoom_outlasts_other_changes(flame_page):
    with flame_page("app;walk;walk;walk;visit;copy 30\napp;walk;walk;walk;visit 10\n"
                    "app;other;copy 60\n") as shown:
        shown.press("UP", "UP", "RIGHT", "UP", "UP", "UP", "ENTER")
        for keys in ("i",), ("i",), ("f",), ("f",), ("r", "r"), ("c", "ESCAPE"):
            shown.press(*keys)
            assert chosen(shown) == ["visit", "40 samples, 40.00%"]
        shown.press("r")
        assert shown.text("#chips") == "Only the zoom on visit"
        assert climb(shown, 2) == ["copy 30", "visit 30"]

        shown.press("r", "x")
        assert chosen(shown) == ["app", "60 samples, 100.00%"]
        shown.click("#chips button")
        assert chosen(shown) == ["visit", "40 samples, 40.00%"]


def test_callers_and_callees(flame_page):
    stacks = "app;a;get;hash 30\napp;b;get;get;hash 20\napp;b;get;probe 15\napp;a;hash 35\n"
    with flame_page(stacks) as shown:
        shown.click("#by-total")
        shown.click(f"#rows tr:nth-child({list(shown.table()).index('get') + 1}) .around")
        assert chosen(shown) == ["get", "65 samples, 65.00%"]
        assert climb(shown, 1) + climb(shown, 1, "LEFT") + climb(shown, 1) == [
            "hash 30", "get 20", "hash 20"]
        assert climb(shown, 4, "DOWN") == ["get 20", "get 65", "b 35", "app 35"]
        assert shown.hover("#graph", 0.1, row(1)) == [
            "a", "30 samples, 30.00%", "46.15% of the function", "native"]

        shown.click("#graph", 0.1, row(1))
        shown.reload()
        assert chosen(shown) == ["a", "30 samples, 30.00%"]
        shown.press("ESCAPE", "/", "hash", "ENTER")
        assert shown.text("#places") == "1 of 2 places"
        shown.press("ESCAPE")
        assert shown.texts("#chips button") == [] and shown.find("#graph").rect["height"] == 6 * 18


def test_folding_recursion_invents_no_call(flame_page):
    with flame_page("app;a;b;a;b;a;b;leaf 5\napp;a;b;leaf 3\napp;a;b;a;other 2\n") as shown:
        shown.click("#by-total")
        table = shown.table()
        shown.press("f")
        assert climb(shown, 4) == ["app 10", "a 10", "b 10", "leaf 8"]
        assert climb(shown, 1, "LEFT") + climb(shown, 1) == ["a 2", "other 2"]
        assert shown.table() == table


@pytest.mark.parametrize("mark", ["_[k]", ""], ids=["marked", "unmarked"])
def test_folding_the_kernel(flame_page, mark):
    stacks = "app;copy;entry_SYSCALL_64@;vfs_read@ 5\napp;copy;asm_exc_page_fault@;zero@ 3\n" \
             "app;copy 2\n"
    with flame_page(stacks.replace("@", mark)) as shown:
        shown.press("k")
        assert climb(shown, 4) == ["app 10", "copy 10", "[kernel] 8", "[kernel] 8"]
        assert {name: cells[0] for name, cells in shown.table().items()} == {
            "[kernel]": "8", "copy": "2"}
        shown.press("/", "vfs_read")
        assert shown.texts("#matched, #places") == ["Matched 50.00% (5 samples)", "within [kernel]"]


def test_a_link_is_not_trusted(flame_page):
    markup = "<img src=x onerror=console.error(1)>"
    fields = dict.fromkeys(["search", "hide", "thread", "function", "zoom", "sort", "from",
                            "reversed", "__proto__", "constructor"], markup)
    with flame_page(STACKS, fragment=f"#{urlencode(fields)}&only=/(/&before=1&%zz") as shown:
        assert chosen(shown) == ["all", "100 samples, 100.00%"] and len(shown.table()) == 4
        assert shown.texts("#chips button")[0] == f"Without {markup}"
        assert shown.texts("img") == []


def test_a_link_to_what_the_page_lacks_says_so(flame_page):
    with flame_page(STACKS, fragment="#thread=shop&thread=web&function=render") as shown:
        assert chosen(shown) == ["all", "100 samples, 100.00%"]
        assert shown.texts("#chips button") == ["Ignored: this page has no thread shop / web",
                                                "Ignored: this page has no function render"]
        shown.click("#chips button")
        shown.click("#chips button")
        assert shown.texts("#chips button") == [] and shown.fragment() == ""


def test_a_links_pattern_cannot_hang_the_page(flame_page):
    stacks = f"app;{'a' * 60}! 1\n"
    with flame_page(stacks, fragment="#" + urlencode({"hide": "/(a+)+$/"})) as shown:
        assert shown.text("#held-patterns") == "/(a+)+$/" and any(colors_along(shown, 0.5)[9])
    with flame_page(STACKS, fragment="#" + urlencode({"search": "/(c+o)+py/"})) as shown:
        assert shown.text("#matched") == ""
        shown.click("#trust")
        shown.reload()
        assert shown.text("#matched") == "Matched 60.00% (60 samples)"
