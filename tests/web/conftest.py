import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.calls import ADMIN_TOKEN
from tenure.api.client import Client

# Only so that a failing test does not hang.
expect.set_options(timeout=30_000)


@pytest.fixture
def cluster(cluster):
    cluster.node("gpu-01", cpu=8, gpu=4)
    cluster.project("vision", members=["ada"])
    cluster.project("speech", members=["alan"])
    return cluster


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop in this thread, so it must be gone before other modules' tests."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("There is no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, cluster):
    """Signed in by link, in Paris. It must raise no error, break no policy and call no other host."""
    faults = []
    with browser.new_context(base_url=cluster.url, timezone_id="Europe/Paris") as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on(
            "request", lambda sent: sent.url.startswith((cluster.url, "file:")) or faults.append(sent.url)
        )
        with Client(cluster.url, ADMIN_TOKEN) as client:
            page.goto(client.sign_in_link())
        page.wait_for_url("/")
        yield page
    assert not faults
