import io
import shutil

import pypdf
import pytest

from bench.report.blocks import Document, Section, TableBlock
from bench.report.render import write_document
from tests.support import SPECIAL_CHARACTER_COLUMN

CHROMIUM = shutil.which("chromium")
OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
def test_html_report_works_in_chromium_at_phone_width_and_in_print(mixed_run, tmp_path):
    from playwright.sync_api import sync_playwright

    report_url = (mixed_run.directory / "report.html").as_uri()
    errors, requested_urls = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_FLAGS)
        page = browser.new_page(
            viewport={"width": 390, "height": 800},
            permissions=["clipboard-read", "clipboard-write"],
        )
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(report_url)

        assert page.locator("details[open]").count() == 0
        for summary in page.locator("summary").all():
            summary.click()
        image_checks = page.evaluate(
            "[...document.images].map(i => i.naturalWidth > 0 && i.alt > '')"
        )
        assert image_checks == [True] * len(list(mixed_run.directory.glob("figures/*")))
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert (
            page.evaluate(
                "Math.max(...[...document.images].map(i => i.getBoundingClientRect().right))"
            )
            <= 390
        )
        assert SPECIAL_CHARACTER_COLUMN in page.locator("td").all_inner_texts()
        assert page.locator("main b, main i").count() == 0

        # An image's rendered width over its natural one scales its 12.7 px labels.
        scales = page.evaluate(
            "[...document.images].map(i => i.getBoundingClientRect().width / i.naturalWidth)"
        )
        assert min(scales) * 12.7 > 10

        table = page.locator("table", has_text="Versus").last
        methods_by_mae = list(mixed_run.leaderboard.sort_values("mae").index)
        for expected in (methods_by_mae, methods_by_mae[::-1]):
            table.get_by_role("button", name="MAE").click()
            assert table.locator("td:first-child").all_inner_texts() == expected

        page.get_by_role("button", name="Copy").first.click()
        assert (
            page.evaluate("navigator.clipboard.readText()") == "python -m bench predict . new.csv"
        )

        # The pages are so short that the leaderboard spans several; each must repeat its header.
        pdf = pypdf.PdfReader(io.BytesIO(page.pdf(width="8in", height="2.6in", page_ranges="1-8")))
        page_texts = [pdf_page.extract_text() for pdf_page in pdf.pages]
        leaderboard_pages = [text for text in page_texts if "undecided" in text]
        assert sum("Method" in text and "SD" in text for text in leaderboard_pages) > 1

        table = TableBlock(["Value"], [["0.2"], ["b"], ["0.05"], ["1e-3"], ["0.0"]])
        write_document(Document("", "", [Section("", [table])]), tmp_path)
        page = browser.new_page()
        page.goto((tmp_path / "report.html").as_uri())
        page.get_by_role("button", name="Value").click()
        assert page.locator("td").all_inner_texts() == ["0.0", "1e-3", "0.05", "0.2", "b"]
    assert errors == []
    assert [url for url in requested_urls if not url.startswith("data:")] == [report_url]
