"""The HTML report, in Chromium."""

import random
from dataclasses import replace
from itertools import combinations

import pytest

import mobilediag
from mobilediag.checks.faults import all_faults
from mobilediag.report import html
from mobilediag.report.drawing import draw
from mobilediag.results import Finding, Neighbour, Neighbourhood, Place, ScanRun, Suggestion
from mobilediag.target import BACKENDS
from testkit.hostile_names import MORE_NAMES, NAMES, named_model, spelled
from testkit.projects import tiles
from testkit.support import MODELS, SAMPLES, save

WARP = MODELS / "affine_warp.onnx"
ROWS = ".listing tbody tr:visible"


def column(page, number):
    return page.locator(f"{ROWS} td:nth-child({number})").all_inner_texts()


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


@pytest.fixture(scope="module")
def swin():
    return mobilediag.scan_many(MODELS / "swin_t.onnx", matrix=True, config=False)


@pytest.mark.parametrize("name", ["affine_warp", "repeat_upsample", "video_patches", "window_gate", "healthy"])
def test_the_first_screen_names_the_target_and_what_was_assumed(show, name):
    text = show(SAMPLES / f"{name}.onnx", width=390).locator(".answers").inner_text()
    assert ("PASS" if name in ("window_gate", "healthy") else "FAIL") in text and "Metal on iOS, with MNN 3.6.1" in text
    assert ("batch=1" in text) == (name in ("video_patches", "healthy"))


def test_a_finding_reads_in_full_without_javascript(show):
    page = show(WARP, java_script_enabled=False)
    card = page.locator("#region-explosion-1")
    for fold in page.locator("details:not([open]) > summary:visible").element_handles():
        fold.click()
    assert card.locator(".culprit .op").text_content() == "Tile"
    assert "[1,64,104,80,2,2]" in card.locator("svg .shape").all_text_contents()
    assert "Give --mnn to judge" in card.locator("header").inner_text()
    text = card.inner_text()
    for words in (
        "64 \u00d7 104 \u00d7 80 = 532,480",
        "/MatMul_output_0_raster_1",
        "Before",
        "After",
        "mobilediag fix",
    ):
        assert words in text
    assert page.locator(".chart").first.locator("tbody tr").first.inner_text().split() == [
        "/Tile",
        "532,480",
        "532,480",
    ]
    assert page.locator(".matrix").count() == len(BACKENDS) and page.locator(".matrix .target").count() == 1
    assert "region-explosion" in page.locator(".matrix .error").first.inner_text()
    assert "Metal on MNN 2.8.2 allocates" in text and "Loops on MNN 3.6.1" in page.locator("#commands").inner_text()
    assert not page.locator(".controls").is_visible()
    page.locator(".listing summary").click()
    assert page.locator(ROWS).count() == 16 + 2


def test_the_table_sorts_and_filters_all_its_rows_by_keyboard(show, swin):
    page, [result] = show(swin, unfolded=True), swin.models
    page.get_by_role("searchbox").focus()
    for key in ("Tab", "Tab", "Tab", "Enter"):  # past the kind and the first heading
        page.keyboard.press(key)
    counts = sorted([row.regions for row in result.rasters] + [row.iterations for row in result.loops])
    assert column(page, 2) == [f"{count:,}" for count in counts[::-1][:15]]
    page.keyboard.press("Enter")
    assert column(page, 2) == [f"{count:,}" for count in counts[:15]]
    page.get_by_role("combobox").select_option("Loop")
    page.get_by_role("button", name="Show more").press("Enter")
    assert page.locator(ROWS).nth(15).evaluate("row => row === document.activeElement")
    assert column(page, 4) == ["Loop"] * len(result.loops)
    page.get_by_role("searchbox").fill(result.loops[-1].nodes[0].upper())
    assert result.loops[-1].nodes[0] in column(page, 1) and len(column(page, 1)) < 4


def test_swin_t_takes_under_a_megabyte(swin):
    assert len(html.render(swin).encode()) < 1_000_000


def test_names_stay_text(show, scan):
    names = [*NAMES, *MORE_NAMES, "x" * 300]
    page = show(named_model(names, "<b>&amp;.onnx"), width=390, unfolded=True)
    assert page.locator(".places .node").all_text_contents() == list(map(spelled, names))
    assert set(column(page, 1)) >= set(map(spelled, names))
    assert page.locator(".culprit title").text_content() == names[0]
    assert page.locator("h1").text_content() == "<b>&amp;.onnx"
    assert (page.locator("script").count(), page.locator("img").count(), overflows(page)) == (1, 0, False)


def test_names_in_a_sentence_or_in_code_stay_text(show, scan):
    names = [*NAMES, *MORE_NAMES, "`mobilediag fix`<img src=x>", "--a<img src=x>", "1 MB<b>-</b>"]
    findings = [Finding("memory", "error", name, suggestion=Suggestion(name)) for name in names]
    result = mobilediag.scan(WARP)
    result.findings, result.startup.app_code = findings, " ".join(map(spelled, names))
    page = show(ScanRun([result]), width=320, unfolded=True)
    assert page.locator("article .cause").all_text_contents() == list(map(spelled, names))
    assert page.locator(".startup pre").text_content() == result.startup.app_code
    assert (page.locator("script").count(), page.locator("img").count(), overflows(page)) == (1, 0, False)


def test_several_models_have_an_index_and_every_link_leads_somewhere(show, scan):
    page = show([SAMPLES / "healthy.onnx", WARP, SAMPLES / "affine_warp.onnx", "missing.onnx"], width=390)
    assert page.locator("#index .badge").all_text_contents() == ["error", "fail", "fail", "pass"]
    ids = page.eval_on_selector_all("[id]", "all => all.map(e => '#' + e.id)")
    links = page.eval_on_selector_all("[href]:not(link)", "all => all.map(e => e.getAttribute('href'))")
    assert len(ids) == len(set(ids)) and set(links) <= set(ids) and not overflows(page)
    assert "can hang" in page.locator("#index li").nth(1).inner_text()
    page.locator("#index a", has_text="region-explosion").first.click()
    assert str(WARP) in page.locator(".finding:target header").text_content()
    page.locator(".finding:target .tags a").first.click()
    page.locator("details[open] #rule-region-explosion").wait_for()


def test_a_findings_link_holds_when_a_file_is_added(show):
    def cards(*models):
        page = show(list(models))
        return page.eval_on_selector_all(".finding", "all => all.map(e => [e.id, e.textContent])")

    earlier = cards(SAMPLES / "healthy.onnx", WARP)
    later = cards(SAMPLES / "affine_warp.onnx", SAMPLES / "healthy.onnx", WARP)
    assert earlier and all(card in later for card in earlier)


def test_a_rules_page_holds_only_the_fault_that_was_found(show):
    found, *others = (kind for kind, fault in all_faults().items() if fault.rule == "gpu-kernel")
    finding = Finding("gpu-kernel", "error", "It is wrong.", kind=found)
    page = show(ScanRun([replace(mobilediag.scan(WARP), findings=[finding])]))
    headings = page.locator("#rule-gpu-kernel ~ div h4").all_text_contents()
    assert found in headings and others and not set(others) & set(headings)


def test_suggested_code_is_copied_whole(show):
    page = show(WARP, unfolded=True, permissions=["clipboard-read", "clipboard-write"])
    snippet = page.locator(".after .snippet").first
    snippet.get_by_role("button", name="Copy").click()
    snippet.get_by_role("button", name="Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == mobilediag.scan(WARP).findings[0].suggestion.onnx


def test_the_baseline_the_measurement_and_the_unanalysed_have_their_sections(show, scan):
    mobilediag.scan_many(tiles("m.onnx", {"/a/Tile": 10, "/b/Tile": 5}), write_baseline="base.json")
    run = mobilediag.scan_many(tiles("m.onnx", {"/a/Tile": 11, "/b/Tile": 4}), baseline="base.json", measure=True)
    page = show(run, width=390)
    changes = page.locator("#baseline ~ .card").first.text_content()
    assert "from 6,400 to 7,040 regions" in changes and "from 3,200 to 2,560 regions" in changes
    assert "Memory" in changes and "Arithmetic" in changes
    assert "In the baseline" in page.locator("#accepted ~ details").first.inner_text()
    assert page.locator("#measured ~ .measured").locator("td.num").all_inner_texts() == ["1"] * 4
    page = show(save(".", "g (float[8,8] x) => (int64[?,2] y) { found = NonZero (x) y = Transpose (found) }"))
    assert "NonZero" in page.locator("#unanalysed ~ div").text_content()
    assert "could not be checked" in page.locator(".answers").inner_text()


def test_printing_shows_every_row_and_no_control(show, swin):
    page, totals = show(swin), swin.models[0].totals
    assert page.pdf().startswith(b"%PDF")
    page.emulate_media(media="print")
    assert page.locator(ROWS).count() == totals.rasters + totals.loops
    assert not page.get_by_role("searchbox").is_visible()


@pytest.mark.parametrize("seed", range(20))
def test_no_box_or_label_of_a_drawing_overlaps_another_or_the_edge(seed):
    rng = random.Random(seed)

    def neighbour(further=True):
        shape = tuple(rng.choice([1, 64, 532480]) for _ in range(rng.randrange(10)))
        return Neighbour(
            "节点" * rng.randrange(30), "Op", shape, neighbour(False) if further and rng.random() < 0.6 else None
        )

    sides = [tuple(neighbour() for _ in range(rng.randrange(4))) for _ in range(2)]
    picture = draw(Place("node", "Tile"), Neighbourhood(*sides))
    areas = [(b.x - b.width / 2, b.y, b.x + b.width / 2, b.y + b.height) for b in picture.boxes]
    areas += [(e.x - e.width / 2, e.y, e.x + e.width / 2, e.y + 13 * len(e.lines)) for e in picture.edges]
    assert all(
        left >= 0 and right <= picture.width and 0 <= top < bottom <= picture.height
        for left, top, right, bottom in areas
    )
    for first, second in combinations(areas, 2):
        assert first[2] <= second[0] or second[2] <= first[0] or first[3] <= second[1] or second[3] <= first[1]
