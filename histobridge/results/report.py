"""The report: one self-contained page for each slide, and an index for the cohort."""

import hashlib
import logging
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import msgspec
import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.classes import UNCLASSIFIED_LABEL, Spellings
from histobridge.errors import InputError, with_flags
from histobridge.models.remarks import remarks_on
from histobridge.objects.measure import diameter_of
from histobridge.raster.pictures import TISSUE_COLOR
from histobridge.results import figures
from histobridge.results.figures import areas_um2
from histobridge.results.folder import REPORT_FOLDER, Results, open_results
from histobridge.results.ledger import Ledger
from histobridge.results.record import Flag, SlideResult
from histobridge.results.sclerosis import Sclerosis, Scoring, assess
from histobridge.slides.identity import SlideLocator
from histobridge.slides.slide import open_slide
from histobridge.support.files import StrPath, write_bytes
from histobridge.support.in_use import check_free
from histobridge.support.locking import exclusive
from histobridge.support.progress import track
from histobridge.support.records import write_record

_ASSIGN = "name %s with `sclerotic`, `non_sclerotic` or `not_glomerular`."

log = logging.getLogger(__name__)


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
    unassigned: list[str]
    """Classes of the reviewer's that may be glomeruli. With any, there is no score."""
    warnings: list[str]
    status: str
    """Predicted, partly reviewed or reviewed."""
    review: dict[str, int] | None
    flags: list[Flag]
    """With any, the counts and scores are unreliable. A whole review clears them."""


def summarise(
    slide: SlideResult, objects: Annotations, classes: list[str], scoring: Scoring
) -> SlideSummary:
    area = areas_um2(objects, slide)
    section = slide.section_numbers(objects)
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
    sclerosis, unassigned = None, []
    if kinds := scoring.for_model(classes):
        scarred, spared = Spellings(kinds.sclerotic), Spellings(kinds.non_sclerotic)
        known = Spellings([*classes, *kinds.sclerotic, *kinds.non_sclerotic, *kinds.not_glomerular])
        labels = {name: name or UNCLASSIFIED_LABEL for name in names}
        unassigned = [label for label in labels.values() if not known.get(label)]
        counts = [
            [
                sum(each[name].count for name in names if kind.get(labels[name]))
                for kind in (scarred, spared)
            ]
            for each in sections
        ]
        sclerosis = None if unassigned else assess([(a, a + b) for a, b in counts], kinds)
    is_checked = slide.review_status == "reviewed"
    return SlideSummary(
        slide.name,
        by_class(np.ones(len(objects), bool)),
        sections,
        sclerosis,
        unassigned,
        [] if is_checked else list(map(with_flags, slide.warnings)),
        slide.review_status,
        slide.review.counts if slide.review else None,
        [] if is_checked else slide.flags,
    )


def write_report(
    folder: StrPath, *, scoring: Scoring | None = None, slides: StrPath | None = None
) -> Path:
    """Write the report on a folder of results, and return its index page.

    `slides` is a folder in which to look for slides that have moved.
    """
    with exclusive(open_results(folder).folder):
        results = open_results(folder)
        if not results.finished:
            raise InputError(
                folder, "it holds no finished slide", "Run `histobridge segment` again"
            )
        check_free((results.folder / REPORT_FOLDER).glob("*.*"))
        if scoring:
            results.record.scoring = results.scoring_after(scoring)
            Ledger(results).save_record()
        report = Report(results, SlideLocator(slides))
        for slide in track(results.finished, "Writing the report"):
            report.add(slide, results.objects(slide), redraw=True)
        return report.finish()


class Report:
    """Takes the slides one by one, so that only one slide's objects are in memory."""

    def __init__(self, results: Results, locator: SlideLocator) -> None:
        self._results, self._locator, record = results, locator, results.record
        self._folder, self._environment = results.folder / REPORT_FOLDER, _environment()
        self._shared = {
            "model": record.model,
            "settings": msgspec.to_builtins(record.settings),
            "tissue_color": TISSUE_COLOR,
            "is_scored": bool(record.scoring.for_model(record.model.classes)),
        }
        self._summaries: list[SlideSummary] = []
        self._pages: dict[str, str] = {}

    def add(self, slide: SlideResult, objects: Annotations, *, redraw: bool = False) -> None:
        """Without `redraw`, a page is kept unless its objects or numbers have changed."""
        record, page = self._results.record, self._results.page(slide)
        objects = objects[objects.has_area]
        summary = summarise(slide, objects, record.model.classes, record.scoring)
        self._summaries.append(summary)
        self._pages[slide.name] = quote(page.name)
        if summary.unassigned:
            log.warning("%s has no score: %s", slide.name, _ASSIGN % ", ".join(summary.unassigned))
        content = (
            msgspec.json.encode((summary, slide.sections))
            + shapely.bounds(objects.geometries).round().tobytes()
        )
        stamp = hashlib.sha256(content).hexdigest()
        if redraw or not _has_stamp(page, stamp):
            html = self._environment.get_template("slide.html").render(
                **self._shared,
                **self._pictures(slide, objects),
                stamp=stamp,
                outcome=slide,
                summary=summary,
                colors={name: objects.color_of(name) for name in summary.classes},
                histograms=figures.histograms(slide, objects),
                total=len(objects),
            )
            write_bytes(page, html.encode(errors="replace"))

    def _pictures(self, slide: SlideResult, objects: Annotations) -> dict[str, Any]:
        path = self._results.slide_path(slide)
        if found := self._locator.find(path, slide.fingerprint):
            with open_slide(found) as opened:
                opened.calibrate(slide.mpp)
                return {
                    "overview": figures.overview(opened, slide, objects),
                    "gallery": figures.gallery(opened, slide, objects),
                }
        log.warning(
            "%s is not there, so its page has no pictures. Pass `slides` with its folder.", path
        )
        return {"overview": None, "gallery": []}

    def finish(self) -> Path:
        """Write the index, and return it."""
        unfinished = [slide for slide in self._results.record.slides if slide.status != "done"]
        index = self._environment.get_template("index.html").render(
            **self._shared, slides=self._summaries, pages=self._pages, unfinished=unfinished
        )
        write_record(self._folder / "summary.json", self._summaries)
        write_bytes(self._folder / "index.html", index.encode(errors="replace"))
        return self._folder / "index.html"


def _has_stamp(page: Path, stamp: str) -> bool:
    if not page.exists():
        return False
    with page.open("rb") as file:
        return stamp.encode() in file.read(1024)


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
        "flags": with_flags,
        "how_to_assign": lambda names: with_flags(_ASSIGN) % ", ".join(names),
        "number": _number,
        "remarks": remarks_on,
        "percent": lambda share: "–" if share is None else f"{100 * share:.1f}%",
        "mm2": lambda area: f"{area / 1e6:,.{3 if area >= 1e4 or not area else 6}f}",
        "rgb": lambda color: "rgb({:d},{:d},{:d})".format(*color),
    }
    return environment
