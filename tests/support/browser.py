import pytest
from playwright.sync_api import sync_playwright

from support.programs import program


@pytest.fixture(scope="module")
def browser():
    # Not for the session: while Playwright's loop runs, no asyncio test can.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), timeout=180_000)


@pytest.fixture
def visit(browser):
    """Opens a file, and at the end fails on any console message, page error or load of something else."""
    page, trouble = browser.new_page(), []
    page.set_default_timeout(120_000)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))

    def open_file(path):
        page.goto(path.as_uri())
        return page

    yield open_file
    page.close()
    assert not trouble
