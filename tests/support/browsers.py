import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.cast import PASSWORD

expect.set_options(timeout=30_000)


def find_chromium():
    # The headless shell is the same engine without the browser's toolbars, which are slow to draw.
    preferred = os.environ.get("HITL_TEST_CHROMIUM", "chromium-headless-shell")
    names = (preferred, "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=find_chromium()) as browser,
    ):
        yield browser


def sign_in(page, name, password=PASSWORD):
    page.goto("/")
    page.fill("[name=login]", name)
    page.fill("[name=password]", password)
    page.press("[name=password]", "Enter")
    page.wait_for_url(lambda url: "/accounts/" not in url)
    return page
