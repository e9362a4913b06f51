"""Headless Chromium, which can reach nothing but 127.0.0.1."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.lab import needs

needs_browser = needs("chromium", "chromedriver")


class Browser(webdriver.Chrome):
    def __init__(self, folder):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.accept_insecure_certs = True
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for argument in (
            "--headless",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            f"--user-data-dir={folder}/profile",
        ):
            options.add_argument(argument)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")  # it will not start as root otherwise
        # Given the driver's path, Selenium does not run its Manager, which downloads things.
        environ = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "TMPDIR": str(folder)}
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver"), env=environ))

    def resize(self, width, scheme="light"):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.execute_cdp_cmd(
            "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        )

    def one(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    @property
    def text(self):
        return self.one("body").text

    @property
    def overflows(self):
        return self.execute_script("const e = document.documentElement; return e.scrollWidth > e.clientWidth")
