"""Headless Chromium, through chromedriver. firefox.py has the same methods."""
import json
import os

from .cleanup import defer
from .machine import need

FLAGS = ["--headless", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run",
         "--window-size=1300,1400", "--disable-smooth-scrolling"]
# Its services are turned off, and any that is left finds no address. Any look-up would first test
# the route to a public IPv6 address: hence a rule that fails at once, and a pipe to the driver.
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync",
           "--disable-quic", "--disable-breakpad", "--disable-domain-reliability", "--no-pings",
           "--no-proxy-server", "--host-resolver-rules=MAP * ^NOTFOUND",
           "--remote-debugging-pipe"]


class Chromium:
    def __init__(self, webdriver, profile):
        options = webdriver.ChromeOptions()
        options.binary_location = need("chromium")
        for flag in FLAGS + OFFLINE + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.add_argument(f"--user-data-dir={profile}")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        service = webdriver.chrome.service.Service(need("chromedriver"))
        self.driver = webdriver.Chrome(service=service, options=options)
        defer(self.driver.quit)

    def resize(self, width, height):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def prefer(self, scheme):
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def complaints(self, url):
        """What has been logged or fetched since the last call, apart from the page itself."""
        events = (json.loads(entry["message"])["message"]
                  for entry in self.driver.get_log("performance"))
        fetched = {event["params"]["request"]["url"] for event in events
                   if event["method"] == "Network.requestWillBeSent"
                   and event["params"]["documentURL"].startswith(url)}
        return [entry["message"] for entry in self.driver.get_log("browser")] + sorted(
            fetched - {"data:,", url})
