"""Real Chromium, found on PATH. `page` fails its test on any error in the console."""

import os
import shutil

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect, sync_playwright

PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
WIDE = {"width": 1280, "height": 900}
NARROW = {"width": 375, "height": 740}
COLOUR_RULES = ["color-contrast", "link-in-text-block"]
PATIENCE_MS = 60_000

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="session")
def browser():
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if program is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("browser tests need Chromium on PATH: `apt-get install chromium`")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def page(browser):
    """A test that means to load an error page takes its line out of `page.console_errors`."""
    with browser.new_context(viewport=WIDE, locale="en-GB") as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        errors = page.console_errors = []
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page
        assert errors == []


@pytest.fixture
def check_page(page):
    """`check_page()`: the page is accessible and fits, both light and wide, and dark and narrow.

    With FEDSENSE_TEST_SCREENSHOTS set to a folder, `check_page(name)` leaves pictures there.
    """

    def check(name=None):
        folder = os.environ.get("FEDSENSE_TEST_SCREENSHOTS")
        page.wait_for_load_state()
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE_SCRIPT)
        # The second look repeats only the rules that depend on colour.
        for scheme, viewport, rules in (("dark", NARROW, None), ("light", WIDE, COLOUR_RULES)):
            page.set_viewport_size(viewport)
            # Colours that are fading from one scheme to the other have no meaningful contrast.
            page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
            options = {"resultTypes": ["violations"]} | ({"runOnly": rules} if rules else {})
            found = page.evaluate("async given => (await axe.run(given)).violations", options)
            serious = [each for each in found if each["impact"] in ("serious", "critical")]
            assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []
            assert page.evaluate("document.body.scrollWidth") <= viewport["width"]
            if folder and name:
                page.screenshot(path=f"{folder}/{name}-{scheme}.png", full_page=True)

    return check
