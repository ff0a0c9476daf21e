import pytest
from playwright.sync_api import sync_playwright

from support.environments import program


@pytest.fixture(scope="package")
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def browse(chromium):
    """Opens a file. The test fails if the page complains, asks for anything or opens a dialog."""
    faults, pages = [], []

    def opened(path, **options):
        page = chromium.new_page(offline=True, **options)
        pages.append(page)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request))
        page.goto(path.as_uri())
        return page

    yield opened
    for page in pages:
        page.close()
    assert faults == []
