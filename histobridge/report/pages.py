"""One self-contained page for each slide, and an index for the cohort."""

import hashlib
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import msgspec

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.files import StrPath, write_bytes
from histobridge.locking import exclusive
from histobridge.progress import track
from histobridge.records import write_record
from histobridge.report import figures
from histobridge.report.sclerosis import Scoring
from histobridge.report.slides import find_slide
from histobridge.report.summary import SlideSummary, summarise
from histobridge.results import REPORT_FOLDER, Results, SlideOutcome, open_results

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
        "%s is not there, so its page has no pictures. Pass --slides with its folder.", path
    )
    return {"overview": None, "gallery": []}


def _number(value: float | None, digits: int = 0) -> str:
    return "–" if value is None else f"{value:,.{digits}f}"


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("histobridge.report"),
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
