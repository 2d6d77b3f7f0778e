import pytest


@pytest.fixture(scope="module")
def browser():
    from tests.support.browser import chromium  # it is slow to import in a VM, which needs none
    with chromium() as driver:
        yield driver


@pytest.fixture
def page(browser):
    """Any error in the console fails the test, a breach of the content security policy included."""
    yield browser
    assert browser.errors() == []
