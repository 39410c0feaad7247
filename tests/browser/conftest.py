import os
import re
import shutil

import pytest


def _missing(what):
    assert not os.environ.get("MAXENT_REQUIRE_BROWSER"), f"{what} is required."
    pytest.skip(f"{what} is not installed.")


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or _missing(names[0])


@pytest.fixture(scope="session")
def firefox():
    return _program("firefox", "firefox-esr")


@pytest.fixture(scope="module")
def chromium():
    program = _program("chromium", "chromium-browser", "google-chrome")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        _missing("Playwright, from the dev extra,")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(chromium):
    """It fails the test if it asks for anything that is not on this machine."""
    context, outside = chromium.new_context(), []
    remote = re.compile(r"https?://(?!127\.0\.0\.1[:/])")
    context.route(remote, lambda route: (outside.append(route.request.url), route.abort()))
    yield context.new_page()
    context.close()
    assert not outside
