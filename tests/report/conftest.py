import os
import shutil

import pytest

import mobilediag
from mobilediag.report import html
from mobilediag.report.sheet import Sheet, as_html
from mobilediag.results import ScanRun

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium")
    if not path:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("the browser tests need `chromium` on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Open a sheet, or the report of a scan or a model. No page may make a request, log an error or open a dialog."""
    mishaps, contexts = [], []

    def open_report(subject, width=1200, unfolded=False, **options):
        if not isinstance(subject, Sheet | ScanRun):
            subject = mobilediag.scan_many(subject, matrix=True, config=False)
        source = as_html(subject) if isinstance(subject, Sheet) else html.render(subject)
        path = tmp_path / "report.html"
        path.write_text(source.replace("<details", "<details open") if unfolded else source, encoding="utf-8")
        contexts.append(browser.new_context(viewport={"width": width, "height": 844}, **options))
        page = contexts[-1].new_page()
        page.on("request", lambda request: request.url == path.as_uri() or mishaps.append(request.url))
        for event in ("console", "pageerror"):
            page.on(event, lambda message: mishaps.append(str(message)))
        page.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        return page

    yield open_report
    for context in contexts:
        context.close()
    assert not mishaps
