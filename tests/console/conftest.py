import shutil
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from console_rig import chromium, serving

from forven_core.markets.generated import noise_market
from serve_app.access import generated_keys, sign_in_link


@pytest.fixture
def markets(store):
    """REAL stands for a market that may go live."""
    real = replace(noise_market("REAL", 1, years=3.2, bar_seconds=4 * 3600), generated=False)
    store.markets.add_many([real, noise_market("MADE", 2, years=3.2, bar_seconds=4 * 3600)])
    return real


@pytest.fixture
def environment():
    return {}


@pytest.fixture
def served(forven_home, environment):
    with serving(forven_home, environment) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    """For one module only, since Playwright keeps an event loop running in this thread."""
    pytest.importorskip("playwright")
    if not shutil.which("chromium"):
        pytest.skip("no chromium on PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture
def prompts():
    return SimpleNamespace(to_type=[], shown=[])


@pytest.fixture
def page(browser, served, prompts, forven_home):
    """Fails its test if a script throws, breaks the page's policy, or asks anything of another server."""
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    address, faults = served[0], []

    def answer(dialog):
        if dialog.type == "confirm":
            dialog.accept()
        elif dialog.type == "prompt" and prompts.to_type:
            prompts.shown.append(dialog.message)
            dialog.accept(prompts.to_type.pop(0))
        else:
            faults.append(dialog)

    with browser.new_context(base_url=address, viewport={"width": 1280, "height": 720}) as context:
        opened = context.new_page()
        opened.on("pageerror", lambda error: faults.append(str(error)))
        opened.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        opened.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        opened.on("dialog", answer)
        if link := sign_in_link(address, generated_keys(forven_home), time.time()):
            context.request.get(link, max_redirects=0)
        yield opened
    assert not faults
