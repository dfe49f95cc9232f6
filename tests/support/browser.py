"""Headless Chromium."""

import json
import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

needs_chromium = pytest.mark.skipif(
    not (shutil.which("chromium") and shutil.which("chromedriver")), reason="needs chromium and chromedriver on PATH"
)
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900"
)


@contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in _FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        yield browser


@contextmanager
def visiting(browser, url, *also_allowed):
    """Fails if the page logs a problem, or asks for anything from elsewhere."""
    browser.get("about:blank")
    for log in ("browser", "performance"):
        browser.get_log(log)
    browser.get(url)
    yield browser
    assert [entry for entry in browser.get_log("browser") if entry["level"] in ("SEVERE", "WARNING")] == []
    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    asked = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert url in asked
    assert [one for one in asked if not one.startswith((url, "data:", "blob:", *also_allowed))] == []


def until(browser, condition):
    """Wait for a JavaScript expression to be true, and return its value."""
    return WebDriverWait(browser, 60, 0.05).until(lambda _: browser.execute_script(f"return {condition}"))


def tiles_are_drawn(browser):
    one_layer = "new Set([...document.querySelectorAll('canvas')].map(c => c.closest('.leaflet-layer'))).size == 1"
    browser.execute_async_script("setTimeout(arguments[0])")  # a date that was waiting its turn
    until(browser, f"{one_layer} && !document.querySelector('canvas:not([data-whole])')")
