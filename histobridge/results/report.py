"""The report: one self-contained page for each slide, and an index for the cohort."""

import glob
import hashlib
import logging
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import msgspec
import numpy as np

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.objects.measure import diameter_of
from histobridge.results import figures
from histobridge.results.figures import areas_um2, section_numbers
from histobridge.results.folder import REPORT_FOLDER, Flag, Results, SlideOutcome, open_results
from histobridge.results.sclerosis import Sclerosis, Scoring, assess
from histobridge.slides.slide import Slide, open_slide
from histobridge.support.files import StrPath, write_bytes
from histobridge.support.locking import exclusive
from histobridge.support.progress import track
from histobridge.support.records import write_record


def find_slide(results: Results, outcome: SlideOutcome, folder: StrPath | None) -> Slide | None:
    """Open it where it was, or by name anywhere under `folder`."""
    path = results.slide_path(outcome)
    elsewhere = Path(folder).rglob(glob.escape(path.name)) if folder else ()
    for candidate in filter(Path.is_file, chain([path], elsewhere)):
        slide = open_slide(candidate)
        if slide.fingerprint() == outcome.fingerprint:
            return slide
        slide.image.close()
    return None


class ClassSummary(msgspec.Struct):
    count: int
    area: float
    """In µm²."""
    median_diameter: float | None


class SlideSummary(msgspec.Struct):
    name: str
    classes: dict[str, ClassSummary]
    sections: list[dict[str, ClassSummary]]
    sclerosis: Sclerosis | None
    warnings: list[str]
    status: str
    """Predicted, partly reviewed or reviewed."""
    review: dict[str, int] | None
    flags: list[Flag]
    """With any, the counts and scores are unreliable. A whole review clears them."""


def summarise(
    slide: SlideOutcome, objects: Annotations, classes: list[str], scoring: Scoring
) -> SlideSummary:
    area = areas_um2(objects, slide)
    section = section_numbers(objects, slide)
    names = list(dict.fromkeys([*classes, *objects.classes]))
    members = {name: objects.classes == name for name in names}

    def by_class(rows: np.ndarray) -> dict[str, ClassSummary]:
        areas = {name: area[rows & is_member] for name, is_member in members.items()}
        return {
            name: ClassSummary(
                len(a), float(a.sum()), float(np.median(diameter_of(a))) if len(a) else None
            )
            for name, a in areas.items()
        }

    sections = [by_class(section == number) for number in range(1, len(slide.sections) + 1)]
    sclerosis = None
    if glomerular := scoring.classes_among(classes):
        counts = [
            [sum(each[name].count for name in kind) for kind in glomerular] for each in sections
        ]
        sclerosis = assess([(scarred, scarred + spared) for scarred, spared in counts], scoring)
    is_checked = slide.review_status == "reviewed"
    return SlideSummary(
        slide.name,
        by_class(np.ones(len(objects), bool)),
        sections,
        sclerosis,
        [] if is_checked else slide.warnings,
        slide.review_status,
        slide.review.counts if slide.review else None,
        [] if is_checked else slide.flags,
    )


log = logging.getLogger(__name__)


def write_report(
    folder: StrPath, *, scoring: Scoring | None = None, slides: StrPath | None = None
) -> Path:
    """Write the report on a folder of results, and return its index page.

    `slides` is a folder in which to look for slides that have moved.
    """
    results = open_results(folder)
    if not results.finished:
        raise InputError(folder, "it holds no finished slide", "Run `histobridge segment` again")
    with exclusive(results.folder):
        report = Report(results, scoring or Scoring(), slides)
        for outcome in track(results.finished, "Writing the report"):
            report.add(outcome, results.objects(outcome), redraw=True)
        return report.finish()


class Report:
    """Takes the slides one by one, so that only one slide's objects are in memory."""

    def __init__(self, results: Results, scoring: Scoring, slides: StrPath | None) -> None:
        self._results, self._scoring, self._slides = results, scoring, slides
        self._folder, self._environment = results.folder / REPORT_FOLDER, _environment()
        self._shared = {"model": results.record.model, "settings": results.record.settings}
        self._summaries: list[SlideSummary] = []

    def add(self, outcome: SlideOutcome, objects: Annotations, *, redraw: bool) -> None:
        """Without `redraw`, a page is kept unless its numbers have changed."""
        model, page = self._results.record.model, self._folder / _page_name(outcome.name)
        objects = replace(objects[objects.has_area], colors=objects.colors | model.colors)
        summary = summarise(outcome, objects, model.classes, self._scoring)
        self._summaries.append(summary)
        stamp = hashlib.sha256(msgspec.json.encode(summary)).hexdigest()
        if redraw or not _has_stamp(page, stamp):
            html = self._environment.get_template("slide.html").render(
                **self._shared,
                **_pictures(self._results, outcome, objects, self._slides),
                stamp=stamp,
                outcome=outcome,
                summary=summary,
                colors={name: objects.color_of(name) for name in summary.classes},
                histograms=figures.histograms(outcome, objects),
                total=len(objects),
            )
            write_bytes(page, html.encode(errors="replace"))

    def finish(self) -> Path:
        """Write the index, and return it."""
        unfinished = [slide for slide in self._results.record.slides if slide.status != "done"]
        index = self._environment.get_template("index.html").render(
            **self._shared, slides=self._summaries, unfinished=unfinished
        )
        write_record(self._folder / "summary.json", self._summaries)
        write_bytes(self._folder / "index.html", index.encode(errors="replace"))
        return self._folder / "index.html"


def _page_name(name: str) -> str:
    return f"slide-{name}.html"


def _has_stamp(page: Path, stamp: str) -> bool:
    if not page.exists():
        return False
    with page.open("rb") as file:
        return stamp.encode() in file.read(1024)


def _pictures(
    results: Results, outcome: SlideOutcome, objects: Annotations, slides: StrPath | None
) -> dict[str, Any]:
    if slide := find_slide(results, outcome, slides):
        with slide:
            return {
                "overview": figures.overview(slide, outcome, objects),
                "gallery": figures.gallery(slide, outcome, objects),
            }
    path = results.slide_path(outcome)
    log.warning(
        "%s is not there, so its page has no pictures. Pass `slides` with its folder.", path
    )
    return {"overview": None, "gallery": []}


def _number(value: float | None, digits: int = 0) -> str:
    return "–" if value is None else f"{value:,.{digits}f}"


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("histobridge.results"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "page": lambda name: quote(_page_name(name)),
        "number": _number,
        "percent": lambda share: "–" if share is None else f"{100 * share:.1f}%",
        "mm2": lambda area: f"{area / 1e6:,.{3 if area >= 1e4 or not area else 6}f}",
        "rgb": lambda color: "rgb({:d},{:d},{:d})".format(*color),
    }
    return environment
