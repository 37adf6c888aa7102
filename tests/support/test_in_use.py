"""Commands beside a program that holds one of their files open."""

import os
import stat
from collections import Counter
from contextlib import ExitStack

import pytest

import histobridge
from histobridge.segmentation.slide import Worker
from histobridge.support.tables import read_table
from tests.helpers import annotate, disc, one_line_error, snapshot, write_color_model
from tests.results.cohort import FIX, A, Cohort, scan
from tests.support.holding import held, read_only_as_in_windows, refusing


@pytest.fixture
def cohort(tmp_path, color_model, cli):
    cohort = Cohort(tmp_path, color_model, cli)
    cohort.segment()
    return cohort


def refused(cohort, file, command):
    before = snapshot(cohort.home)
    with held(file):
        outcome = command()
    one_line_error(outcome, file.name, "Close it")
    assert ".partial" not in outcome.err and snapshot(cohort.home) == before


def rows(cohort):
    return Counter(row["slide"] for row in read_table(cohort.results / "objects.csv", ["slide"]))


@pytest.mark.parametrize("name", ["objects.csv", "slides.csv", "qupath/project.qpproj"])
@pytest.mark.parametrize("flags", [[], ["--force"], ["--force", "--min-area", "5"]])
def test_segment_changes_nothing_while_a_table_is_open(cohort, name, flags):
    """E6"""
    scan(cohort.slides / "c.tif", 8)
    refused(cohort, cohort.results / name, lambda: cohort.segment(*flags, status=1))
    cohort.segment(*flags)
    assert rows(cohort) == {"a": 6, "b": 6, "c": 6}


@pytest.mark.parametrize("flags", [[], ["--min-area", "5"]])
def test_force_changes_nothing_while_an_xml_is_open(cohort, flags):
    """E6"""
    cohort.correct(name="b", delete=A[:1])
    file = cohort.results / "b.xml"
    refused(cohort, file, lambda: cohort.segment("--force", *flags, status=1))
    with held(file):
        cohort.review()  # which only reads it
    assert rows(cohort) == {"a": 6, "b": 5}


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("slides/b.xml", "segment slides --model MODEL --out new --into slides"),
        ("study/previews/b.jpg", "import-xml slides --out study --force"),
        ("project/conversion.csv", "convert slides project/project.qpproj --force"),
        ("results/report/slide-b.html", "report results --min-glomeruli 3 --sclerotic Red"),
    ],
)
def test_a_file_that_comes_late_in_the_work_is_looked_at_first(cohort, monkeypatch, name, command):
    """E6"""
    monkeypatch.chdir(cohort.home)
    for slide in (cohort.a, cohort.b):
        annotate(slide.with_suffix(".xml"), ("Red", disc(200, 90, 15)))
    histobridge.import_xml("slides", "study")
    histobridge.convert("slides", "project/project.qpproj")
    for slide in (cohort.a, cohort.b):
        annotate(slide.with_suffix(".xml"), ("Red", disc(300, 90, 15)))
    words = [cohort.model if word == "MODEL" else word for word in command.split()]
    refused(cohort, cohort.home / name, lambda: cohort.cli(*words))


def test_an_open_file_that_stays_as_it_is_stops_nothing(cohort):
    """E6"""
    with held(cohort.results / "a.xml"):
        cohort.segment("--force", slides=cohort.b)
        cohort.segment()


@pytest.mark.parametrize(
    "name", ["results/objects.csv", "results/corrected/b.geojson", "study/previews/b.jpg"]
)
def test_review_changes_nothing_while_a_file_is_open(cohort, name):
    """E6"""
    flags = "--accept-all", "--into", cohort.study
    cohort.review(*flags)
    cohort.correct(**FIX)
    refused(cohort, cohort.home / name, lambda: cohort.review(*flags, status=1))


def test_review_never_empties_the_tables_without_a_word(cohort):
    """E6"""
    (cohort.results / "a.geojson").unlink()
    assert "a: its results are not whole" in cohort.review().err
    (cohort.results / "b.geojson").unlink()
    one_line_error(cohort.review(status=1), "no finished slide")
    assert rows(cohort) == {"b": 6}


@pytest.mark.parametrize("name", ["slides.csv", "b.xml"])
def test_a_file_that_is_opened_during_the_run_costs_no_results(cohort, monkeypatch, name):
    """E6"""
    cohort.model, segment = (
        write_color_model(cohort.home / "other", ("Dot", "Blue")),
        Worker.segment,
    )
    with ExitStack() as stack, monkeypatch.context() as patch:

        def opening(*arguments):
            stack.enter_context(held(cohort.results / name))
            return segment(*arguments)

        patch.setattr(Worker, "segment", opening)
        assert f"{name}: it is open" in cohort.segment("--force", status=1).err
    assert rows(cohort) == {"a": 6, "b": 6} and cohort.counted() == A
    assert histobridge.open_results(cohort.results).record.model.classes[0] == "Red"


def test_tables_that_are_opened_during_the_run_follow_later(cohort, monkeypatch):
    """E6"""
    scan(cohort.slides / "c.tif", 8)
    segment = Worker.segment
    with ExitStack() as stack, monkeypatch.context() as patch:

        def opening(*arguments):
            stack.enter_context(held(cohort.results / "slides.csv"))
            return segment(*arguments)

        patch.setattr(Worker, "segment", opening)
        one_line_error(cohort.segment(status=1), "slides.csv", "results are saved")
    assert rows(cohort) == {"a": 6, "b": 6}
    assert "0 segmented, 3 skipped" in cohort.segment().out and rows(cohort)["c"] == 6


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("out.xml", "convert slides/a.xml out.xml"),
        ("out.ome.tif", "rasterize slides/a.xml --slide slides/a.tif --out out.ome.tif"),
        ("model/notes.csv", "train study --steps 1 --encoder-weights none --out model"),
        ("other/notes.csv", "import-xml slides/a.tif --out other"),
    ],
)
def test_other_commands_refuse_before_their_work(cohort, monkeypatch, name, command):
    """E6"""
    monkeypatch.chdir(cohort.home)
    annotate(cohort.slides / "a.xml", ("Red", disc(35, 35, 15)))
    histobridge.import_xml(cohort.a, "study")
    (file := cohort.home / name).parent.mkdir(exist_ok=True)
    file.write_text("mine")
    refused(cohort, file, lambda: cohort.cli(*command.split(), "--force"))


def test_a_virus_scanner_is_waited_for(cohort):
    """E6"""
    asked = Counter()

    def is_scanned(call, path):
        asked[call, path] += path.suffix in (".csv", ".xml", ".json", ".journal")
        return asked[call, path] == 1

    cohort.correct(**FIX)
    with refusing(is_scanned):
        cohort.segment("--force", exports=["imagescope"])
    assert rows(cohort) == {"a": 6, "b": 6} and (cohort.results / "a.xml.backup-1").exists()
    assert not list(cohort.home.rglob(".partial-*"))


def test_read_only_files_are_replaced_as_on_other_systems(cohort):
    """E6"""
    files = [cohort.results / name for name in ("objects.csv", "a.xml", "run.json")]
    for file in files:
        file.chmod(0o444)
    scan(cohort.slides / "c.tif", 8)
    with ExitStack() if os.name == "nt" else read_only_as_in_windows():
        cohort.segment("--force")
    assert rows(cohort)["c"] == 6 and not files[0].stat().st_mode & stat.S_IWUSR
