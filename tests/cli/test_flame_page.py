"""The flame graph's page, in a browser: its boxes, its search and its table."""
import pytest

from harness.flame_page import STACKS, chosen, colors_along, row

pytestmark = pytest.mark.host_only

MATCH = [0xf4, 0x55, 0xe8, 0xff]


def test_hover_and_zoom(flame_page):
    with flame_page(STACKS) as shown:
        assert shown.facts() == {"total": "100 samples"}
        assert shown.hover("#graph", 0.75, row(4)) == ["vfs_write", "10 samples, 10.00%", "kernel"]
        assert shown.hover("#graph", 0.9, row(4)) == []

        shown.click("#graph", 0.5, row(3))
        assert shown.hover("#graph", 0.05, row(4)) == [
            "copy", "40 samples, 40.00%", "80.00% of the zoom", "native"]
        assert shown.hover("#graph", 0.9, row(4))[0] == "vfs_write"
        shown.click("#reset")
        assert shown.hover("#graph", 0.05, row(3))[:2] == ["parse", "30 samples, 30.00%"]


def color_at(shown, x, y):
    line = colors_along(shown, y)
    return line[int(x * len(line))]


def test_search_counts_each_stack_once(flame_page):
    with flame_page(STACKS) as shown:
        plain = color_at(shown, 0.25, row(3)), color_at(shown, 0.6, row(3))
        shown.press("/", "PARSE")
        assert shown.text("#matched") == "Matched 30.00% (30 samples)"
        assert color_at(shown, 0.25, row(3)) != plain[0]
        assert color_at(shown, 0.6, row(3)) == plain[1]

        shown.press("ESCAPE", "/", "/^(copy|parse)$/")
        assert shown.text("#matched") == "Matched 70.00% (70 samples)"
        shown.press("ESCAPE", "/", "/(/")
        assert shown.text("#matched") == "Not a valid regular expression"
        shown.click("#rows button")
        assert shown.text("#matched") == "Matched 60.00% (60 samples)"


def test_narrow_matches_are_marked_counted_and_visited(flame_page):
    stacks = "app;a;wide 500000\napp;b;deep;rare 2\napp;c;wide 500000\napp;d;rare 1\n"
    with flame_page(stacks) as shown:
        assert MATCH not in colors_along(shown, row(2, 4))
        shown.press("/", "rare")
        assert shown.text("#places") == "in 2 places"
        line = colors_along(shown, row(2, 4))
        assert line[len(line) // 2 + 1] == line[-1] == MATCH and line.count(MATCH) == 6

        shown.press("ENTER")
        assert shown.text("#places") == "1 of 2 places"
        assert chosen(shown) == ["rare", "2 samples, <0.01%"]
        assert colors_along(shown, 0.05).count(MATCH) > 1000
        for key, place, weight in ("n", 2, 1), ("n", 1, 2), ("N", 2, 1):
            shown.press(key)
            assert shown.text("#places") == f"{place} of 2 places"
            assert chosen(shown) == ["rare", f"{weight} samples, <0.01%"]

        shown.press("ESCAPE", "r", "n")
        assert shown.text("#places") == "1 of 1 place"
        assert chosen(shown) == ["rare", "3 samples, <0.01%"]


def test_a_wakers_row_finds_its_own_stacks(flame_page):
    stacks = "app;main;take;schedule;--;try_to_wake_up;give;main;feeder 30\n" \
             "app;main;nap;schedule;--;[preempted] 70\n"
    with flame_page(stacks) as shown:
        assert {name: cells[0] for name, cells in shown.table().items()} == {
            "nap": "70 µs", "waker: [preempted]": "70 µs", "take": "30 µs", "waker: give": "30 µs"}
        shown.click("#by-total")
        for name, share in ("waker: main", "30.00% (30 µs)"), ("main", "100.00% (100 µs)"):
            shown.click(f"#rows tr:nth-child({list(shown.table()).index(name) + 1}) button")
            assert shown.text("#matched") == f"Matched {share}"


def test_table_of_functions(flame_page):
    with flame_page(STACKS, "--unit", "ms") as shown:
        table = shown.table()
        assert list(table) == ["copy", "idle", "parse", "vfs_write"]
        assert table["copy"] == ["60 ms", "60.00%", "60 ms", "60.00%"]
        assert table["parse"] == ["10 ms", "10.00%", "30 ms", "30.00%"]
        shown.click("#by-total")
        assert list(shown.table())[:3] == ["app", "main", "copy"]


def test_keyboard_views_and_themes(flame_page):
    with flame_page(STACKS) as shown:
        shown.press("UP", "UP", "UP", "LEFT")
        assert shown.text("#details") == "parse · 30 samples, 30.00% · native"
        shown.press("ENTER", "UP")
        assert "66.67% of the zoom" in shown.text("#details")

        shown.press("ESCAPE", "i")
        assert shown.hover("#graph", 0.9, 1 - row(1))[0] == "job"
        shown.press("r")
        assert shown.hover("#graph", 0.1, 1 - row(1))[:2] == ["copy", "60 samples, 60.00%"]
        assert shown.hover("#graph", 0.5, 1 - row(2))[:2] == ["write", "40 samples, 40.00%"]

        background = shown.find("body").value_of_css_property("background-color")
        shown.press("t")
        assert shown.find("body").value_of_css_property("background-color") != background


def test_diff_shows_what_is_gone(flame_page, tmp_path):
    (tmp_path / "old").write_text("a 10\ngone 30\n")
    with flame_page("a 15\n", "--diff", tmp_path / "old", "-") as shown:
        assert shown.hover("#graph", 0.9, row(1, 2))[2] == "before 10, after 15: +50.0%"
        shown.click("#swap")
        assert shown.hover("#graph", 0.9, row(1, 2))[:3] == [
            "gone", "30 samples, 75.00%", "before 30, after 0: gone"]


def test_a_diffs_table_leads_with_the_change(flame_page, tmp_path):
    (tmp_path / "old").write_text("app;main;work 100\napp;main;work;log 1\napp;same 500\n")
    with flame_page("app;main;work;log 1\napp;same 500\napp;new 7\n", "--diff", tmp_path / "old",
                    "-") as shown:
        assert shown.facts()["in stacks that are gone"] == "16.64% of before"
        assert list(shown.table().items())[:3] == [
            ("work", ["100", "0", "-100", "-100.0%", "101", "1", "-100", "-99.0%"]),
            ("new", ["0", "7", "+7", "", "0", "7", "+7", ""]),
            ("log", ["1", "1", "0", "", "1", "1", "0", ""])]
        shown.click("#by-self-after")
        assert list(shown.table()) == ["same", "new", "log", "work"]
        shown.click("#by-total")
        assert list(shown.table())[:4] == ["main", "work", "app", "new"]


def test_a_stack_is_gone_though_its_last_frame_still_calls(flame_page, tmp_path):
    (tmp_path / "old").write_text("app;main;work 100\napp;main;work;log 1\n")
    with flame_page("app;main;work;log 1\n", "--diff", tmp_path / "old", "-") as shown:
        assert shown.facts()["in stacks that are gone"] == "99.01% of before"


def test_hostile_names_stay_text(flame_page):
    name = "</script><img src=x onerror=console.error(1)>]]><!--"
    with flame_page(f";{name} 3\n\udcff\x1b[2J 1\n", "--title", name, "--unit", name) as shown:
        assert list(shown.table()) == [name, "??[2J"]
        assert shown.hover("#graph", 0.1, row(1, 2))[:2] == [name, f"3 {name}, 75.00%"]
        assert shown.text("h1") == shown.driver.title == name
        assert shown.texts("#thread option")[1] == f"{name} (75.00%)"
        shown.press("c")
        assert shown.text("#chips .name") == name
        shown.press("ESCAPE", "UP", "x")
        shown.reload()
        assert list(shown.table()) == ["??[2J"] and "<img src=x" in shown.text("#chips")
        assert shown.texts("img") == []


def test_the_deepest_stack_and_an_empty_graph(flame_page):
    with flame_page("f;" * 8191 + "leaf 1\n") as shown:
        assert shown.hover("#scroller", 0.5, 0.995)[0] == "all"
        shown.press("r", "UP")
        assert shown.text("#details").startswith("leaf ")
        shown.press("f", "UP", "UP")
        assert chosen(shown)[0] == "f" and shown.find("#graph").rect["height"] == 3 * 18
    with flame_page("a 0\n") as shown:
        assert shown.text("#details") == "Nothing was recorded."


def test_200000_stacks(flame_page):
    stacks = "".join(f"app;a{i % 7};b{i % 101};c{i // 2};d{i % 2} 1\n" for i in range(200_000))
    with flame_page(stacks) as shown:
        shown.press("r", "UP")
        assert shown.text("#details").startswith("d0 · 100,000 samples, 50.00%")
        shown.press("/", "c9999")
        assert shown.text("#matched") == "Matched 0.01% (22 samples)"
