"""The report, in a real browser."""

import base64
import io
import os
import shutil

import numpy as np
import pypdf
import pytest
import shapely
from selenium import webdriver

from histobridge import Annotations, Scoring, segment, write_annotations, write_report
from tests.helpers import BLUE, RED, TISSUE, disc, painted, write_color_model, write_slide

HEALTHY, SCARRED = "<script>document.title='run'</script>", "=Scar & co"
SCORING = Scoring([SCARRED], [HEALTHY])


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "chromium or chromedriver is missing"
        )
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update", "window-size=1200,900"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_color_model(
        tmp_path_factory.mktemp("report") / "model", (HEALTHY, SCARRED), mpp=4.0
    )


@pytest.fixture
def results(tmp_path, model):
    """Two sections: 1 of 4 and 1 of 6 glomeruli are sclerotic."""
    shapes = [(shapely.box(x, 20, x + 200, 480), TISSUE) for x in (20, 500)]
    for x, count in ((120, 4), (600, 6)):
        shapes += [(disc(x, 60 + 70 * i, 12 + 3 * i), RED if i else BLUE) for i in range(count)]
    slide = write_slide(tmp_path / "slides/case #1 é.tif", painted(720, 500, *shapes), mpp=4)
    segment(slide, model, tmp_path / "results", scoring=SCORING)
    return tmp_path / "results"


def open_slide_page(browser, results):
    browser.get((results / "report/index.html").as_uri())
    browser.find_element("link text", "case #1 é").click()


def texts(browser, selector):
    return [element.text for element in browser.find_elements("css selector", selector)]


def test_the_page_shows_the_figures_and_loads_nothing(browser, results):
    open_slide_page(browser, results)
    assert texts(browser, "#sclerosis b") == ["20.0%", "3.0% to 56.4%", "2", "Too few"]
    assert texts(browser, "#classes tbody th") == [HEALTHY, SCARRED]
    assert [row.split()[2] for row in texts(browser, "#sections tbody tr")] == ["3", "5"]
    assert "research use" in texts(browser, ".notice")[0]
    assert browser.title.startswith("case #1 é")
    assert (
        browser.execute_script("return [...document.images].filter(i => i.naturalWidth).length")
        == 11
    )
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []


def test_the_scale_bar_is_true(browser, results):
    open_slide_page(browser, results)
    bar = browser.find_element("id", "scale")
    first, second = (label.rect for label in browser.find_elements("css selector", ".section"))
    assert bar.text == "500 µm"
    assert 500 * (second["x"] - first["x"]) / bar.rect["width"] == pytest.approx(480 * 4, rel=0.01)


def test_it_prints_on_a_few_pages_with_nothing_cut_off(browser, results):
    open_slide_page(browser, results)
    pdf = pypdf.PdfReader(io.BytesIO(base64.b64decode(browser.print_page())))
    text = "".join(page.extract_text() for page in pdf.pages)
    assert len(pdf.pages) <= 3 and "Karpinski" in text and "Model and settings" in text
    browser.set_window_size(500, 800)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    browser.set_window_size(1200, 900)


def test_100000_objects_make_a_small_page_with_the_least_confident_first(browser, results):
    x, y = np.mgrid[20:220:0.8, 20:480:1.15].reshape(2, -1)[:, :100_000]
    confidence = np.random.default_rng(0).uniform(0.8, 1, len(x))
    confidence[[70_000, 5]] = 0.51, 0.62
    objects = Annotations.of(
        shapely.box(x, y, x + 0.5, y + 0.5),
        classes=HEALTHY,
        measurements={"Confidence": confidence},
    )
    write_annotations(objects, results / "case #1 é.geojson")
    write_report(results)
    open_slide_page(browser, results)
    assert texts(browser, "#classes td")[0] == "100,000"
    assert texts(browser, ".confidence")[:3] == ["0.51", "0.62", "0.80"]
    assert browser.execute_script("return document.querySelectorAll('*').length") < 2000
    assert (results / "report/slide-case #1 é.html").stat().st_size < 3e6


def test_no_glomeruli_is_no_score(browser, results):
    write_annotations(Annotations.of(), results / "case #1 é.geojson")
    write_report(results, scoring=SCORING)
    open_slide_page(browser, results)
    assert "there is no score" in texts(browser, "#sclerosis")[0]


def test_a_moved_slide_is_found_or_left_out(cli, tmp_path, results):
    page = results / "report/slide-case #1 é.html"
    (tmp_path / "slides").rename(tmp_path / "archive")
    assert "--slides" in cli("report", results).err and b"<img" not in page.read_bytes()
    assert cli("report", results, "--slides", tmp_path).status == 0 and b"<img" in page.read_bytes()
