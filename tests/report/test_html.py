"""The HTML report, in Chromium."""

import random
import re
from itertools import combinations

import pytest

import mobilediag
from mobilediag.report import html
from mobilediag.report.drawing import draw
from mobilediag.results import Neighbour, Neighbourhood, Place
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
def test_the_first_screen_of_a_phone_holds_the_verdict_and_the_steps(show, name):
    page = show(SAMPLES / f"{name}.onnx", width=390)
    assert not overflows(page)
    steps = page.locator(".first").bounding_box()
    assert steps["y"] + steps["height"] <= 844
    verdict = page.locator(".verdict").inner_text()
    assert ("PASS" if name in ("window_gate", "healthy") else "FAIL") in verdict and "Metal, MNN 3.6.1" in verdict
    assert ("batch=1" in verdict) == (name in ("video_patches", "healthy"))


def test_a_finding_reads_in_full_without_javascript(show):
    page = show(WARP, java_script_enabled=False)
    card = page.locator("#region-explosion-1")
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
    assert page.locator(".matrix td.error").count() == 4 and page.locator(".matrix .target").count() == 1
    assert not page.locator(".controls").is_visible()
    page.locator(".listing summary").click()
    assert page.locator(ROWS).count() == 16 + 2


def test_the_table_sorts_and_filters_all_its_rows_by_keyboard(show, swin):
    page, [result] = show(swin), swin.models
    page.get_by_role("searchbox").focus()
    for key in ("Tab", "Tab", "Tab", "Tab", "Enter"):  # past the kind, the frame and the first heading
        page.keyboard.press(key)
    counts = sorted([row.regions for row in result.rasters] + [row.iterations for row in result.loops])
    assert column(page, 2) == [f"{count:,}" for count in counts[::-1][:15]]
    page.keyboard.press("Enter")
    assert column(page, 2) == [f"{count:,}" for count in counts[:15]]
    page.get_by_role("combobox").select_option("Loop")
    page.get_by_role("button", name="Show more").press("Enter")
    assert column(page, 4) == ["Loop"] * len(result.loops)
    page.get_by_role("searchbox").fill(result.loops[-1].nodes[0].upper())
    assert result.loops[-1].nodes[0] in column(page, 1) and len(column(page, 1)) < 4


def test_swin_t_takes_under_a_megabyte(swin):
    assert len(html.render(swin).encode()) < 1_000_000


def test_names_stay_text(show, scan):
    names = [*NAMES, *MORE_NAMES, "x" * 300]
    page = show(named_model(names, "<b>&amp;.onnx"), width=390)
    assert page.locator(".places .node").all_text_contents() == list(map(spelled, names))
    assert set(column(page, 1)) >= set(map(spelled, names))
    assert page.locator(".culprit title").text_content() == names[0]
    assert page.locator("h1").text_content() == "<b>&amp;.onnx"
    assert (page.locator("script").count(), page.locator("img").count(), overflows(page)) == (1, 0, False)


def test_several_models_have_an_index_and_every_link_leads_somewhere(show, scan):
    page = show([SAMPLES / "healthy.onnx", WARP, SAMPLES / "affine_warp.onnx", "missing.onnx"], width=390)
    assert page.locator("#index .badge").all_text_contents() == ["error", "fail", "fail", "pass"]
    ids = page.eval_on_selector_all("[id]", "all => all.map(e => '#' + e.id)")
    links = page.eval_on_selector_all("[href]:not(link)", "all => all.map(e => e.getAttribute('href'))")
    assert len(ids) == len(set(ids)) and set(links) <= set(ids) and not overflows(page)
    page.locator("#m2-region-explosion-1 .tags a").first.click()
    page.locator("details[open] #rule-region-explosion").wait_for()


def test_the_baseline_the_measurement_and_the_unanalysed_have_their_sections(show, scan):
    mobilediag.scan_many(tiles("m.onnx", {"/a/Tile": 10, "/b/Tile": 5}), write_baseline="base.json")
    run = mobilediag.scan_many(tiles("m.onnx", {"/a/Tile": 11, "/b/Tile": 4}), baseline="base.json", measure=True)
    page = show(run, width=390)
    changes = page.locator("#baseline ~ .card").first.text_content()
    assert "from 6,400 to 7,040 regions" in changes and "from 3,200 to 2,560 regions" in changes
    assert "In the baseline" in page.locator("#accepted ~ details").first.inner_text()
    assert page.locator("#measured ~ .card").first.locator("td.num").all_inner_texts() == ["1"] * 4
    page = show(save(".", "g (float[8,8] x) => (int64[?,2] y) { found = NonZero (x) y = Transpose (found) }"))
    assert "NonZero" in page.locator("#unanalysed ~ .card").first.inner_text()
    assert "could not be analysed" in page.locator(".verdict").inner_text()


def luminance(colour):
    red, green, blue = (((int(part) / 255 + 0.055) / 1.055) ** 2.4 for part in re.findall(r"\d+", colour)[:3])
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


@pytest.mark.parametrize(
    ("scheme", "media", "dark"), [("light", "screen", 0), ("dark", "screen", 1), ("dark", "print", 0)]
)
def test_all_text_has_enough_contrast(show, scheme, media, dark):
    page = show([WARP, SAMPLES / "healthy.onnx"], color_scheme=scheme)
    page.emulate_media(media=media)
    pairs = page.evaluate("""[...document.querySelectorAll("body :not(svg, svg *, script, option)")].map(element => {
        const ground = e => !e ? "rgb(255, 255, 255)" : getComputedStyle(e).backgroundColor.startsWith("rgba")
            ? ground(e.parentElement) : getComputedStyle(e).backgroundColor;
        return element.textContent.trim() ? [getComputedStyle(element).color, ground(element)] : null;
    }).filter(Boolean)""")
    assert (luminance(pairs[0][1]) < 0.5) == dark
    for pair in set(map(tuple, pairs)):
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair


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
