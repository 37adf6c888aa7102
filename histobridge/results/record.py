"""`run.json`: the model, the settings, and a record for each slide.

While a command runs, it appends each changed slide to a journal instead of writing the whole file
again. Reading replays the journal, so a killed command loses nothing.
"""

from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import shapely

from histobridge.annotations import Annotations, Color
from histobridge.classes import tidy_name
from histobridge.errors import InputError
from histobridge.formats.qupath.project import ProjectEntry, data_file, read_project
from histobridge.geometry import Geometries
from histobridge.objects.measure import SECTION, section_of
from histobridge.objects.settings import CleanupGroup
from histobridge.results.sclerosis import Scoring
from histobridge.roles import SUGGESTED_CLASS, SUGGESTED_NAME
from histobridge.slides.names import SlideNames, name_key
from histobridge.support.arrays import Array
from histobridge.support.files import MASK_ENDING, real_path
from histobridge.support.records import read_record, resolved_path

FORMAT_VERSION = 2
RECORD, JOURNAL = "run.json", "run.journal"
PROJECT = "qupath/project.qpproj"
_OUTLINE_TOLERANCE, _OUTLINE_VERTICES = 1 / 600, 250
_BOX_COLOR = (255, 140, 0)

Reason = Literal["doubt", "likely miss", "unlike tissue", "sample"]
Flag = Literal["unlike", "no objects", "no tissue"]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """What the polygons of every slide depend on, besides the model."""

    cleanup: list[CleanupGroup] = []
    keep_glass: bool = False
    sections: int | None = None
    tile: int | None = None
    margin: int | None = None
    float32: bool | None = None


class Handover(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A file in which a reviewer has the slide's predictions."""

    way: Literal["export", "into", "named"]
    """Written by an export, added to with `into`, or given to `review` as `annotations`."""
    place: str
    """An annotation file, or a project."""
    entry_id: int | None = None
    image: str = ""
    """The name of the slide's file that a project's entry was last known to link to."""
    digest: str = ""
    """Of the file as `into` left it. The slide's `written` has that of an export."""
    baseline: str = ""
    """The file that has all that it held then, if that was more than the predictions."""
    tag: str = ""
    """Left in the file by `into`."""
    predictions: str = ""
    """The digest of the predictions that `into` added. If they are made again, it still stands."""
    passed_over: str = ""
    """Its digest when the user chose another file. It counts again once it has changed."""
    boxes: str = ""
    """The digest of the suggested boxes that `into` last added, so that deleted ones stay so."""

    def key(self, folder: Path) -> tuple[Path, int | None]:
        return real_path(resolved_path(self.place, folder)), self.entry_id

    def is_entry(self, entry: ProjectEntry, slide: "SlideResult") -> bool:
        """The id is not enough: QuPath may have given it to another image."""
        shown = {name_key(entry.linked_path.name), name_key(entry.name)}
        own = {name_key(self.image), name_key(Path(slide.path).name)}
        return entry.entry_id == self.entry_id and bool(shown & own)


class Review(msgspec.Struct, kw_only=True):
    status: Literal["partly reviewed", "reviewed"]
    counts: dict[str, int]
    """Objects that were accepted, edited, reclassified, deleted and added."""
    confirmed: int
    """Objects that lie in `region`."""
    source: str | None
    """The place of the handover that has the corrections, if there are any."""
    is_accepted: bool
    classes: list[str] = []
    region: str | None = None
    """All that is confirmed, as well-known text."""
    ignored: list[str] = []


class Section(msgspec.Struct, omit_defaults=True):
    bounds: tuple[float, float, float, float]
    area: float
    """Of the tissue that was segmented, in µm²."""
    outline: str = ""
    """That tissue with its rim, simplified for drawing, as well-known text."""
    ink: float = 0
    """How much of it lies under opaque ink, where no objects were looked for, in µm²."""

    @property
    def shape(self) -> shapely.Geometry | None:
        return as_geometry(self.outline) if self.outline else None


class Suggestion(msgspec.Struct, frozen=True):
    """A box in which a review would teach much."""

    bounds: tuple[int, int, int, int]
    reason: Reason


class SlideResult(msgspec.Struct, kw_only=True):
    """One slide of a results folder. `counts` are the predicted objects of each class."""

    name: str
    """The stem of its files."""
    path: str
    fingerprint: str = ""
    status: Literal["writing", "done", "failed", "retired"] = "writing"
    error: str | None = None
    mpp: float | None = None
    mpp_source: str | None = None
    counts: dict[str, int] = {}
    vertices: int = 0
    sections: list[Section] = []
    warnings: list[str] = []
    seconds: float = 0
    flags: list[Flag] = []
    """Why its result is not to be trusted. `warnings` has the same in words."""
    roi: str | None = None
    """How its region of interest was given."""
    region: str | None = None
    """That region, as well-known text."""
    suggest: int = 0
    """How many boxes were asked for."""
    suggestions: list[Suggestion] = []
    """The best first."""
    exports: list[str] = []
    written: dict[str, str] = {}
    """The SHA-256 of each of its files as we wrote it, to tell when a person has changed one."""
    handovers: list[Handover] = []
    review: Review | None = None
    withdrawn: list[str] = []
    """Reviewed regions that no longer count, as well-known text."""
    withdrawn_edits: list[tuple[str, str]] = []
    """Corrections that teach no study, each as its class and outline."""
    layer: str = ""
    """The id of its review in any study."""
    studies: list[str] = []
    """Those that a review of it went into."""

    def __repr__(self) -> str:
        state = self.review_status if self.status == "done" else self.status
        return f"<SlideResult {self.name}: {state}, {self.counts}>"

    @property
    def key(self) -> tuple[str, str]:
        return self.name, self.fingerprint or self.path

    def exported_to(self, place: str) -> Handover | None:
        return next((h for h in self.handovers if h.way == "export" and h.place == place), None)

    def move_handover(self, handover: Handover, place: str) -> None:
        if self.review and self.review.source == handover.place:
            self.review.source = place
        handover.place = place

    def section_numbers(self, objects: Annotations) -> Array:
        """As measured. An object without measurements takes the section that it lies in."""
        numbers = objects.measurements.get(SECTION, np.full(len(objects), np.nan)).copy()
        if (unknown := np.isnan(numbers)).any():
            places = [section.shape or shapely.box(*section.bounds) for section in self.sections]
            numbers[unknown] = section_of(objects.geometries[unknown], np.array(places, object))
        return numbers.astype(int)

    @property
    def boxes(self) -> Annotations:
        """The suggestions as a viewer gets them."""
        own = self.suggestions
        return Annotations.of(
            (shapely.box(*each.bounds) for each in own),
            classes=SUGGESTED_CLASS,
            names=[f"{SUGGESTED_NAME}{n}, {each.reason}" for n, each in enumerate(own, 1)],
            shapes="rectangle",
            locked=True,
            colors={SUGGESTED_CLASS: _BOX_COLOR} if own else {},
        )

    @property
    def review_status(self) -> str:
        return self.review.status if self.review else "predicted"


class ModelSummary(msgspec.Struct):
    name: str
    fingerprint: str
    recipe: str
    mpp: float
    classes: list[str]
    colors: dict[str, Color]
    validation: dict[str, Any]


class RunRecord(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    id: str = ""
    """By which a study knows the reviews from this folder, wherever it is."""
    model: ModelSummary
    settings: Settings
    scoring: Scoring = Scoring()
    slides: list[SlideResult] = []
    written: dict[str, str] = {}
    """As for a slide, of the tables."""


def as_text(geometry: shapely.Geometry) -> str:
    return str(shapely.to_wkt(shapely.normalize(geometry), 2))


def as_outlines(sections: Geometries) -> list[str]:
    """As text that stays short, however ragged the tissue is."""
    parts, owner = shapely.get_parts(sections, return_index=True)
    parts, owner = parts[shapely.area(parts) > 0], owner[shapely.area(parts) > 0]
    if not len(parts):
        return [""] * len(sections)
    left, top, right, bottom = shapely.total_bounds(parts)
    tolerance = max(max(right - left, bottom - top) * _OUTLINE_TOLERANCE, 1.5)
    while True:
        # This drops the specks and holes that are smaller than the tolerance.
        simple = shapely.simplify(parts, tolerance, preserve_topology=False)
        if shapely.get_num_coordinates(simple).sum() <= _OUTLINE_VERTICES + 10 * len(sections):
            break
        tolerance *= 1.4
    pieces, rows = shapely.get_parts(simple, return_index=True)
    kept = shapely.area(pieces) > 0
    return [
        shapely.to_wkt(shapely.MultiPolygon(list(pieces[kept & (owner[rows] == row)])), 0)
        for row in range(len(sections))
    ]


def as_geometry(text: str) -> shapely.Geometry:
    return shapely.make_valid(shapely.from_wkt(text), method="structure")


def read_run_record(folder: Path) -> RunRecord:
    record = read_record(folder / RECORD, RunRecord, FORMAT_VERSION, "segment")
    if record.format_version == 1:
        _migrate(record, folder)
    if (folder / JOURNAL).exists():
        slides = {slide.key: slide for slide in record.slides}
        *lines, _cut_off = (folder / JOURNAL).read_bytes().split(b"\n")
        try:
            for slide in (msgspec.json.decode(line, type=SlideResult) for line in lines):
                slides[slide.key] = slide
        except msgspec.DecodeError as error:
            raise InputError(folder / JOURNAL, "the file is damaged", "Remove it") from error
        record.slides = [slide for slide in slides.values() if slide.status != "retired"]
    return record


def _migrate(record: RunRecord, folder: Path) -> None:
    """Format 1 kept one list of files for the folder, and did not record the handovers."""
    old, model = msgspec.json.decode((folder / RECORD).read_bytes()), record.model
    model.classes = list(map(tidy_name, model.classes))
    model.colors = {tidy_name(name): color for name, color in model.colors.items()}
    groups = [
        CleanupGroup(list(map(tidy_name, g.classes)), g.steps) for g in record.settings.cleanup
    ]
    record.settings = msgspec.structs.replace(record.settings, cleanup=groups)
    names = SlideNames(Path(slide.path) for slide in record.slides if slide.fingerprint)
    listed = read_project(folder / PROJECT) if (folder / PROJECT).exists() else []
    entries = {path: entry for entry in listed[::-1] for path in names.fitting(entry.linked_path)}
    for slide, stored in zip(record.slides, old["slides"], strict=True):
        slide.roi = old["settings"].get("roi")
        slide.counts = {tidy_name(name): count for name, count in slide.counts.items()}
        suffixes = {"geojson": ".geojson", "imagescope": ".xml", "mask": MASK_ENDING}
        files = {export: slide.name + suffix for export, suffix in suffixes.items()}
        if stored.get("in_project") and (entry := entries.pop(Path(slide.path), None)):
            files["qupath"] = data_file(Path(PROJECT), entry.entry_id).as_posix()
            slide.handovers.append(Handover(way="export", place=PROJECT, entry_id=entry.entry_id))
        for export, file in files.items() if slide.fingerprint else ():
            if file in record.written or export == "qupath":
                slide.exports.append(export)
                slide.written[file] = record.written.pop(file, "")
        if "imagescope" in slide.exports:
            slide.handovers.append(Handover(way="export", place=files["imagescope"]))
        if slide.review and slide.review.source == files["geojson"]:
            slide.review.source = None
        source = slide.review and slide.review.source
        if source and source not in [each.place for each in slide.handovers]:
            slide.handovers.append(Handover(way="named", place=source))
    record.written = {k: v for k, v in record.written.items() if k.endswith(".csv")}
    record.format_version = FORMAT_VERSION
