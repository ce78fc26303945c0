"""Headless Chromium. Leaving a page checks that it logged no error and fetched nothing."""
import contextlib
import json
import os
import tempfile

import pytest

from .cleanup import defer
from .machine import need

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--disable-dev-shm-usage", "--window-size=1300,1400"]


class Browser:
    def __init__(self):
        self._webdriver = pytest.importorskip("selenium.webdriver")
        options = self._webdriver.ChromeOptions()
        options.binary_location = need("chromium")
        profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        defer(profile.cleanup)
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.add_argument(f"--user-data-dir={profile.name}")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        service = self._webdriver.chrome.service.Service(need("chromedriver"))
        self.driver = self._webdriver.Chrome(service=service, options=options)
        defer(self.driver.quit)

    def _requests(self):
        events = (json.loads(entry["message"])["message"]
                  for entry in self.driver.get_log("performance"))
        return [event["params"] for event in events
                if event["method"] == "Network.requestWillBeSent"]

    @contextlib.contextmanager
    def open(self, path):
        url = path.as_uri()
        self.driver.get("about:blank")
        self.driver.get_log("browser")
        self._requests()
        self.driver.get(url)
        yield self
        assert self.driver.get_log("browser") == []
        fetched = {request["request"]["url"] for request in self._requests()
                   if request["documentURL"] == url}
        assert fetched - {"data:,"} == {url}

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
        """Each is text to type, or a name such as ENTER."""
        names = self._webdriver.Keys
        self._actions().send_keys(*(getattr(names, key, key) for key in keys)).perform()

    def _move(self, actions, selector, x, y):
        element = self.find(selector)
        size = element.rect
        return actions.move_to_element_with_offset(
            element, round((x - 0.5) * size["width"]), round((y - 0.5) * size["height"]))

    def hover(self, selector, x, y):
        """Points at fractions of an element's width and height. Returns the tooltip's lines."""
        self._move(self._actions(), selector, x, y).perform()
        return self.texts("#tooltip:not([hidden]) div")

    def click(self, selector, x=0.5, y=0.5):
        self._move(self._actions(), selector, x, y).click().perform()

    def drag(self, selector, start, end):
        held = self._move(self._actions(), selector, *start).click_and_hold()
        self._move(held, selector, *end).release().perform()
