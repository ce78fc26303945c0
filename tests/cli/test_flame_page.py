"""The flame graph's page, in a browser."""
import pytest

from harness import run

pytestmark = pytest.mark.host_only

# Five rows, with the root. "parse" calls itself, and two callers share "copy".
STACKS = """\
app;main;parse;parse 10
app;main;parse;copy 20
app;main;write;copy 40
app;main;write;vfs_write_[k] 10
job;idle 20
"""


@pytest.fixture
def page(browser, tmp_path):
    def draw(stacks, *args):
        run("flamegraph", "-o", tmp_path / "out.html", *args, input=stacks)
        return browser.open(tmp_path / "out.html")
    return draw


def row(depth, rows=5):
    """The middle of a row, as a fraction of the graph's height."""
    return 1 - (depth + 0.5) / rows


def test_hover_and_zoom(page):
    with page(STACKS) as shown:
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
    return shown.script("""
        const graph = document.getElementById("graph");
        const pixel = new OffscreenCanvas(1, 1).getContext("2d");
        pixel.drawImage(graph, -graph.width * arguments[0], -graph.height * arguments[1]);
        return [...pixel.getImageData(0, 0, 1, 1).data];""", x, y)


def test_search_counts_each_stack_once(page):
    with page(STACKS) as shown:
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


def test_table_of_functions(page):
    with page(STACKS, "--unit", "ms") as shown:
        table = shown.table()
        assert next(iter(table)) == "copy"
        assert table["copy"] == ["60 ms", "60.00%", "60 ms", "60.00%"]
        assert table["parse"] == ["10 ms", "10.00%", "30 ms", "30.00%"]
        shown.click("#by-total")
        assert list(shown.table())[:3] == ["app", "main", "copy"]


def test_keyboard_views_and_themes(page):
    with page(STACKS) as shown:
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


def test_diff_shows_what_is_gone(page, tmp_path):
    (tmp_path / "old").write_text("a 10\ngone 30\n")
    with page("a 15\n", "--diff", tmp_path / "old", "-") as shown:
        assert shown.hover("#graph", 0.9, row(1, 2))[2] == "before 10, after 15: +50.0%"
        shown.click("#swap")
        assert shown.hover("#graph", 0.9, row(1, 2))[:3] == [
            "gone", "30 samples, 75.00%", "before 30, after 0: gone"]


def test_hostile_names_stay_text(page):
    name = "</script><img src=x onerror=console.error(1)>]]><!--"
    with page(f";{name} 3\n\udcff\x1b[2J 1\n", "--title", name, "--unit", name) as shown:
        assert list(shown.table()) == [name, "??[2J"]
        assert shown.hover("#graph", 0.1, row(1, 2))[:2] == [name, f"3 {name}, 75.00%"]
        assert shown.text("h1") == shown.driver.title == name
        assert shown.texts("img") == []


def test_the_deepest_stack_and_an_empty_graph(page):
    with page("f;" * 8191 + "leaf 1\n") as shown:
        assert shown.hover("#scroller", 0.5, 0.995)[0] == "all"
        shown.press("r", "UP")
        assert shown.text("#details").startswith("leaf ")
    with page("a 0\n") as shown:
        assert shown.text("#details") == "Nothing was recorded."


def test_200000_stacks(page):
    stacks = "".join(f"app;a{i % 7};b{i % 101};c{i // 2};d{i % 2} 1\n" for i in range(200_000))
    with page(stacks) as shown:
        shown.press("r", "UP")
        assert shown.text("#details").startswith("d0 · 100,000 samples, 50.00%")
        shown.press("/", "c9999")
        assert shown.text("#matched") == "Matched 0.01% (22 samples)"
