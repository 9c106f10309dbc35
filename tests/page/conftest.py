import shutil
from pathlib import Path

import pytest

# Chromium would otherwise look up its maker's hosts.
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    """It lasts one module, as no other test can run an event loop while Playwright has its own."""
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed: run `make tools`")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def opened(browser):
    """Opens a file. The test then fails on any message in the console, and on any request."""
    page, complaints, files = browser.new_page(viewport={"width": 1400, "height": 900}), [], []
    page.set_default_timeout(60_000)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.stack))
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url in files or complaints.append(request.url))

    def open_file(name="page.html"):
        files.append(Path(name).absolute().as_uri())
        page.goto(files[-1])
        return page

    open_file.complaints = complaints
    yield open_file
    page.close()
    assert complaints == []
