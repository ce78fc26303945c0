"""What the tests of the flame graph's page share."""
import pytest

from .process import run

# Five rows, with the root. "parse" calls itself, and two callers share "copy".
STACKS = """\
app;main;parse;parse 10
app;main;parse;copy 20
app;main;write;copy 40
app;main;write;vfs_write_[k] 10
job;idle 20
"""


@pytest.fixture
def flame_page(browser, tmp_path):
    def draw(stacks, *args, fragment=""):
        run("flamegraph", "-o", tmp_path / "out.html", *args, input=stacks)
        return browser.open(tmp_path / "out.html", fragment)
    return draw


def row(depth, rows=5):
    """The middle of a row, as a fraction of the graph's height."""
    return 1 - (depth + 0.5) / rows


def colors_along(shown, y):
    """Each pixel of a line across the graph, as [r, g, b, alpha]."""
    flat = shown.script("""
        const graph = document.getElementById("graph");
        const line = new OffscreenCanvas(graph.width, 1).getContext("2d");
        line.drawImage(graph, 0, -Math.floor(graph.height * arguments[0]));
        return Array.from(line.getImageData(0, 0, graph.width, 1).data);""", y)
    return [flat[i:i + 4] for i in range(0, len(flat), 4)]


def drawn_texts(shown):
    """What the canvases write when the theme changes. They write nothing afterwards."""
    shown.script("""
        const script = document.createElement("script");
        script.textContent = `CanvasRenderingContext2D.prototype.fillText = (text) => {
            document.body.dataset.drawn += text + "\\\\n" }`;
        document.body.dataset.drawn = "";
        document.body.append(script);""")
    shown.press("t")
    return shown.script("return document.body.dataset.drawn").splitlines()


def chosen(shown):
    """The name and the figures of the box that the keys are on."""
    return shown.text("#details").split(" · ")[:2]


def climb(shown, steps, key="UP"):
    """The boxes that an arrow key leads to, as "name weight"."""
    boxes = []
    for _ in range(steps):
        shown.press(key)
        name, figures = chosen(shown)
        boxes.append(f"{name} {figures.split()[0]}")
    return boxes


def pressed(shown):
    return shown.script("return [...document.querySelectorAll('#views [aria-pressed=true]')]"
                        ".map(button => button.id)")
