"""A page in a real browser. Leaving it checks that it logged no error and fetched nothing."""
import contextlib
import sys
import tempfile
from pathlib import Path

import pytest

from . import cleanup
from .chromium import Chromium
from .firefox import Firefox
from .process import wait_until

ENGINES = {"chromium": Chromium, "firefox": Firefox}
DESKTOP, PHONE = (1300, 1260), (360, 740)
_running = {}

# Defines isFaint(): whether WCAG's contrast of a colour with what lies behind it is under 4.5:1.
CONTRAST = """
    const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
    const luminance = (...layers) => {
        for (pen.fillStyle of layers) pen.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(value => value / 255)
            .map(value => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = e => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor]
                          : ["white"];
    const isFaint = (ink, e) => {
        const ratio = luminance(...behind(e), ink) / luminance(...behind(e));
        return ratio < 4.5 && 1 / ratio < 4.5;
    };"""


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=pytest.mark.long)])
def browser(request):
    """Runs a test once in each browser."""
    return Browser(request.param)


def opened_in_each(path):
    """For a test whose page takes too long to make twice."""
    for name in ENGINES:
        with Browser(name).open(path) as shown:
            yield shown


class Browser:
    """Each engine is started once, and serves the whole session."""

    def __init__(self, name="chromium"):
        self._webdriver = pytest.importorskip("selenium.webdriver")
        if name not in _running:
            with cleanup.outermost():
                profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
                cleanup.defer(profile.cleanup)
                _running[name] = ENGINES[name](self._webdriver, Path(profile.name))
                cleanup.defer(_running.pop, name)
        self.name = name
        self._engine = _running[name]
        self.driver = self._engine.driver

    @contextlib.contextmanager
    def open(self, path, fragment=""):
        """In a desktop's window, with the light scheme."""
        url = path.as_uri()
        self.driver.get("about:blank")
        self._actions().reset_actions()
        self.resize(*DESKTOP)
        self._engine.prefer("light")
        self._engine.complaints(url)
        self.driver.get(url + fragment)
        print(f"{url} in {self.name}", file=sys.stderr)  # shown with a failure
        yield self
        assert self._engine.complaints(url) == []

    def settle(self):
        """Waits until the page has been drawn, and so has had its events."""
        self.driver.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(() => arguments[0]()))")

    def resize(self, width, height):
        self._engine.resize(width, height)
        wait_until(lambda: self.script("return [innerWidth, innerHeight]") == [width, height])
        self.settle()

    def prefer(self, scheme):
        """Sets the system's colour scheme: "light" or "dark"."""
        self._engine.prefer(scheme)
        wait_until(lambda: self.script(
            f"return matchMedia('(prefers-color-scheme: {scheme})').matches"))
        self.settle()

    def back(self):
        self.driver.back()
        self.settle()

    def forward(self):
        self.driver.forward()
        self.settle()

    def reload(self):
        self.driver.refresh()

    def fragment(self):
        return self.script("return location.hash")

    def focused(self):
        return self.driver.switch_to.active_element

    def faint_texts(self):
        """Those with a contrast under 4.5:1. It cannot see into a canvas, nor an SVG's shapes."""
        return self.script(CONTRAST + """
            return [...document.querySelectorAll("body *:not(:disabled)")].flatMap(e => {
                const text = [...e.childNodes].map(n => n.nodeType == 3 ? n.data : "").join("");
                const ink = getComputedStyle(e)[e instanceof SVGElement ? "fill" : "color"];
                return text.trim() && e.getClientRects().length && isFaint(ink, e) ? [text] : [];
            });""")

    def faint_fills(self, selector):
        """The same for the colours of shapes, of which there must be some."""
        assert self.texts(selector)
        return self.script(CONTRAST + """
            return [...document.querySelectorAll(arguments[0])].flatMap(e => {
                const style = getComputedStyle(e);
                const ink = e instanceof SVGElement ? style.fill : style.backgroundColor;
                return isFaint(ink, e.parentElement) ? [ink] : [];
            });""", selector)

    def overflow(self):
        """By how many pixels the page is wider than the window."""
        return self.script("const root = document.documentElement;"
                           "return root.scrollWidth - root.clientWidth")

    def screenshot(self, path):
        Path(path).write_bytes(self.driver.get_screenshot_as_png())

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def script(self, source, *args):
        return self.driver.execute_script(source, *args)

    def texts(self, selector):
        return self.script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def text(self, selector):
        [text] = self.texts(selector)
        return text

    def facts(self):
        return dict(zip(self.texts("#facts dt"), self.texts("#facts dd")))

    def table(self):
        """Each function's cells, by its name, in the page's order."""
        rows = self.script("return [...document.querySelectorAll('#rows tr')]"
                           ".map(row => [...row.cells].map(cell => cell.textContent))")
        return {row[-1]: row[:-1] for row in rows}

    def _actions(self):
        return self._webdriver.ActionChains(self.driver, duration=0)

    def press(self, *keys):
        """Each is text to type, a name such as ENTER, or a chord such as SHIFT+TAB."""
        names = self._webdriver.Keys
        actions = self._actions()
        for key in keys:
            modifier, _, rest = key.partition("+")
            if modifier in ("SHIFT", "CONTROL", "ALT"):
                held = getattr(names, modifier)
                actions.key_down(held).send_keys(getattr(names, rest, rest)).key_up(held)
            else:
                actions.send_keys(getattr(names, key, key))
        actions.perform()

    def _move(self, actions, selector, x, y):
        # The drivers disagree on the middle of an element that is partly out of view.
        actions.w3c_actions.pointer_action.move_to_location(*self.script("""
            const [element, x, y] = arguments;
            const find = () => {
                const box = element.getBoundingClientRect();
                return [box.left + x * box.width, box.top + y * box.height].map(Math.floor);
            };
            if (!element.contains(document.elementFromPoint(...find())))
                element.scrollIntoView({block: "nearest", inline: "nearest"});
            return find();""", self.find(selector), x, y))
        actions.w3c_actions.key_action.pause()
        return actions

    def hover(self, selector, x, y):
        """Points at fractions of an element's width and height. Returns the tooltip's lines."""
        self._move(self._actions(), selector, x, y).perform()
        return self.texts("#tooltip:not([hidden]) div")

    def click(self, selector, x=0.5, y=0.5):
        self._move(self._actions(), selector, x, y).click().perform()

    def drag(self, selector, start, end):
        held = self._move(self._actions(), selector, *start).click_and_hold()
        self._move(held, selector, *end).release().perform()
