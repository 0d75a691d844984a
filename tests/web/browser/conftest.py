"""A script error, a request to another host or markup from the data fails any test."""

from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.waiting import PATIENCE_S

_REFRESH_SOONER = """{
  const wait = window.setTimeout;
  window.setTimeout = (work, ms, ...rest) => wait(work, ms === 1000 ? 150 : ms, ...rest);
}"""


@pytest.fixture(scope="package")
def browser():
    expect.set_options(timeout=PATIENCE_S * 1000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page_of(browser):
    """Opens a page of any broker's console."""
    with ExitStack() as pages:
        yield lambda console: pages.enter_context(_checked_page(browser, console))


@pytest.fixture
def page(console, page_of):
    return page_of(console)


@pytest.fixture
def cluster_page(cluster_console, page_of):
    return page_of(cluster_console)


@pytest.fixture
def registry_page(registry_console, page_of):
    return page_of(registry_console)


@contextmanager
def _checked_page(browser, console):
    with browser.new_context(base_url=console.url, timezone_id="UTC") as context:
        context.add_init_script(_REFRESH_SOONER)
        context.set_default_timeout(PATIENCE_S * 1000)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(console.url) or faults.append(request.url))
        yield page
        assert faults == []
        assert page.locator("main img").count() == 0
