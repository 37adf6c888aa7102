"""One self-contained page for each slide, and an index for the cohort."""

import glob
import hashlib
import logging
from collections.abc import Collection
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import msgspec

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.files import StrPath, exclusive, write_bytes
from histobridge.progress import track
from histobridge.raster.slides import open_slide
from histobridge.records import write_record
from histobridge.report import figures
from histobridge.report.sclerosis import Scoring
from histobridge.report.summary import summarise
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
        return write_pages(results, scoring or Scoring(), None, slides)


def write_pages(
    results: Results,
    scoring: Scoring,
    redraw: Collection[str] | None,
    slides: StrPath | None = None,
) -> Path:
    """A page is kept unless its numbers changed, or `redraw` names it or is None."""
    folder, record = results.folder / REPORT_FOLDER, results.record
    environment = _environment()
    shared = {"model": record.model, "settings": record.settings}
    summaries = []
    for outcome in track(results.finished, "Writing the report"):
        objects = results.objects(outcome)
        objects = replace(objects[objects.has_area], colors=objects.colors | record.model.colors)
        summaries.append(summarise(outcome, objects, record.model.classes, scoring))
        page = folder / _page_name(outcome.name)
        stamp = hashlib.sha256(msgspec.json.encode(summaries[-1])).hexdigest()
        if redraw is None or outcome.name in redraw or not _has_stamp(page, stamp):
            html = environment.get_template("slide.html").render(
                **shared,
                **_pictures(results, outcome, objects, slides),
                stamp=stamp,
                outcome=outcome,
                summary=summaries[-1],
                colors={name: objects.color_of(name) for name in summaries[-1].classes},
                histograms=figures.histograms(outcome, objects),
                total=len(objects),
            )
            write_bytes(page, html.encode(errors="replace"))
    unfinished = [slide for slide in record.slides if slide.status != "done"]
    index = environment.get_template("index.html").render(
        **shared, slides=summaries, unfinished=unfinished
    )
    write_record(folder / "summary.json", summaries)
    write_bytes(folder / "index.html", index.encode(errors="replace"))
    return folder / "index.html"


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
    path = results.slide_path(outcome)
    elsewhere = Path(slides).rglob(glob.escape(path.name)) if slides else ()
    for candidate in filter(Path.is_file, chain([path], elsewhere)):
        with open_slide(candidate) as slide:
            if slide.fingerprint() == outcome.fingerprint:
                return {
                    "overview": figures.overview(slide, outcome, objects),
                    "gallery": figures.gallery(slide, outcome, objects),
                }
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
