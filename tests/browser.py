"""Chromium, for the tests of the page and the report.

It is imported before it is loaded as a plugin, which is too late for pytest to rewrite it: PYTEST_DONT_REWRITE
"""

import pytest
from playwright.sync_api import sync_playwright

from tests.support import program

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PHONE, DESKTOP = {"width": 360, "height": 700}, {"width": 1280, "height": 720}
PASS, FAIL = "עבר", "נכשל"


@pytest.fixture(scope="module")  # Playwright keeps an event loop running, beside which other tests could start none.
def browser():
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """Fails if a script throws, breaks the content security policy, or asks another host for anything."""
    faults, opened = [], browser.new_page(viewport=DESKTOP)
    opened.on("pageerror", lambda error: faults.append(error))
    opened.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
    local = ("http://127.0.0.1:", "data:", "file:")
    opened.on("request", lambda sent: sent.url.startswith(local) or faults.append(sent.url))
    yield opened
    opened.close()
    assert not faults, faults


def lefts(locator):
    return locator.evaluate_all("all => all.map(each => each.getBoundingClientRect().left)")


def colours(locator):
    return locator.evaluate_all("all => all.map(each => getComputedStyle(each).backgroundColor)")


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
