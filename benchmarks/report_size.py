"""The size of the HTML report, and the time to write, open and sort it. Prints the table of docs/speed.md.

usage: python benchmarks/report_size.py
"""

import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
from playwright.sync_api import Page, sync_playwright
from speed_models import GRAPHS, chain

import mobilediag
from mobilediag.report import html

RUNS = 3
SORT = """() => {
    document.querySelector(".listing").closest("details").open = true;
    document.querySelector(".listing th button").click();
    return document.body.offsetHeight;
}"""


def fastest(work: Callable[[], object]) -> str:
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return f"{min(times):.2f} s"


def row(label: str, model: Path, report: Path, page: Page) -> str:
    scan = partial(mobilediag.scan_many, model, config=False, matrix=True)
    run = scan()
    size, totals = report.write_bytes(html.render(run).encode()), run.models[0].totals
    steps = scan, partial(html.render, run), partial(page.goto, report.as_uri()), partial(page.evaluate, SORT)
    return (
        f"| {label} | {totals.rasters + totals.loops:,} | {size / 1000:,.0f} kB | {' | '.join(map(fastest, steps))} |"
    )


def main() -> None:
    print("| Model | Rasters and Loops | Report | Scan | Write | Open | Sort |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        model, report, page = Path(scratch, "chain.onnx"), Path(scratch, "report.html"), browser.new_page()
        print(row("swin_t", GRAPHS / "swin_t.onnx", report, page))
        for nodes in (5_000, 50_000):
            onnx.save(chain(nodes), model)
            print(row(f"Chain of {nodes:,} nodes", model, report, page))


if __name__ == "__main__":
    main()
