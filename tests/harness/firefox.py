"""Headless Firefox. Debian has no geckodriver, so Selenium's commands go straight to Marionette,
Firefox's own protocol, which has WebDriver's commands under other names."""
import json
import os
import socket

from .cleanup import defer
from .machine import need
from .process import spawn, wait_until

PREFERENCES = {
    "marionette.port": 0,  # any free one
    "devtools.console.stdout.content": True,
    "general.smoothScroll": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.startup.page": 0,
    "browser.newtabpage.enabled": False,
    "browser.newtab.preload": False,
    # Marionette turns off updates, telemetry, safe browsing and the search for a captive portal.
    # These do the rest, and any service that is left finds no address.
    "network.dns.disabled": True,
    "network.dns.disablePrefetch": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "media.gmp-manager.updateEnabled": False,
}
ENVIRONMENT = {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1", "MOZ_CRASHREPORTER_DISABLE": "1",
               "MOZ_REMOTE_ALLOW_SYSTEM_ACCESS": "1"}
# Selenium's names that differ from Marionette's by more than a capital and the prefix "w3c".
COMMANDS = {"get": "Navigate", "goBack": "Back", "goForward": "Forward",
            "getCurrentUrl": "GetCurrentURL", "actions": "PerformActions",
            "clearActionState": "ReleaseActions", "clickElement": "ElementClick",
            "clearElement": "ElementClear", "sendKeysToElement": "ElementSendKeys",
            "getElementValueOfCssProperty": "GetElementCSSValue", "screenshot": "TakeScreenshot",
            "w3cExecuteScriptAsync": "ExecuteAsyncScript"}


class Marionette:
    """A message is its length, a colon, and JSON."""

    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port))
        defer(self._socket.close)
        self._replies = self._socket.makefile("rb")
        defer(self._replies.close)
        self._sent = 0
        self._receive()  # a greeting

    def _receive(self):
        length = b""
        while (byte := self._replies.read(1)) != b":":
            assert byte, "Firefox has ended"
            length += byte
        return json.loads(self._replies.read(int(length)))

    def call(self, command, **parameters):
        self._sent += 1
        message = json.dumps([0, self._sent, command, parameters]).encode()
        self._socket.sendall(b"%d:%s" % (len(message), message))
        number = None
        while number != self._sent:  # a test that timed out has left its reply
            _, number, error, result = self._receive()
        assert not error, f"{command}: {error['error']}: {error['message']}"
        return result

    def execute(self, command, parameters):
        """Stands in for Selenium's connection to a driver."""
        if command == "newSession":
            return {"value": self.call("WebDriver:NewSession")}
        if command == "screenshot":
            parameters = {"full": False}
        name = COMMANDS.get(command, command.removeprefix("w3c"))
        result = self.call(f"WebDriver:{name[0].upper()}{name[1:]}", **parameters)
        return result if isinstance(result, dict) and "value" in result else {"value": result}


class Firefox:
    def __init__(self, webdriver, profile):
        (profile / "user.js").write_text("".join(
            f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items()))
        self._process = spawn(need("firefox-esr"), "--headless", "--marionette", "--no-remote",
                              "--profile", profile,
                              env={**os.environ, **ENVIRONMENT, "HOME": str(profile)})
        self._printed = 0
        self._marionette = Marionette(int(wait_until(lambda: self._port(profile))))
        self.driver = webdriver.Remote(self._marionette, options=webdriver.FirefoxOptions())
        self.driver.set_window_size(1400, 1500)

    def _port(self, profile):
        assert self._process.popen.poll() is None, f"Firefox ended:\n{self._process.errors()}"
        path = profile / "MarionetteActivePort"
        return path.exists() and path.read_text()

    def _in_browser(self, source, *args):
        """Runs a script in Firefox's own window, which holds the page."""
        self._marionette.call("Marionette:SetContext", value="chrome")
        try:
            return self.driver.execute_script(source, *args)
        finally:
            self._marionette.call("Marionette:SetContext", value="content")

    def resize(self, width, height):
        # The window itself cannot be as narrow as a phone.
        self._in_browser("gBrowser.selectedBrowser.style.cssText = arguments[0]",
                         f"width: {width}px; height: {height}px")

    def prefer(self, scheme):
        self._in_browser(
            "gBrowser.selectedBrowser.browsingContext.prefersColorSchemeOverride = arguments[0]",
            scheme)

    def complaints(self, url):
        """What has been logged or fetched since the last call, apart from the page itself."""
        fetched = self.driver.execute_script(
            "return performance.getEntriesByType('resource').map(entry => entry.name)")
        errors = self._in_browser("""
            const all = Services.console.getMessageArray();
            Services.console.reset();
            return all.filter(one => one.message.includes(arguments[0])
                                     || one.message.includes("Content-Security-Policy"))
                      .map(one => one.message);""", url)
        output = self._process.output()
        printed, self._printed = output[self._printed:], len(output)
        return errors + fetched + [line for line in printed.splitlines()
                                   if line.startswith("console.")]
