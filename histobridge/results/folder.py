"""A folder of results and its `run.json`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from histobridge.annotations import Annotations, Color
from histobridge.formats import read_annotations
from histobridge.support.files import MASK_ENDING, StrPath
from histobridge.support.records import read_record

FORMAT_VERSION = 1
RECORD = "run.json"
OBJECT_TABLE = "objects.csv"
SLIDE_TABLE = "slides.csv"
PROJECT_FOLDER = "qupath"
REPORT_FOLDER = "report"
CORRECTED_FOLDER = "corrected"
UNFINISHED_FOLDER = ".unfinished"
SUFFIXES = {"geojson": ".geojson", "imagescope": ".xml", "mask": MASK_ENDING}


Flag = Literal["unlike", "no objects", "no tissue"]


class Review(msgspec.Struct, kw_only=True):
    status: Literal["partly reviewed", "reviewed"]
    counts: dict[str, int]
    """Objects that were accepted, edited, reclassified, deleted and added."""
    confirmed: int
    """Objects in Reviewed regions, or on a slide that was accepted whole."""
    source: str
    was_named: bool
    """The source came from `annotations`, and stands until another does."""
    is_accepted: bool


class Section(msgspec.Struct):
    bounds: tuple[float, float, float, float]
    area: float
    """In µm²."""


class SlideOutcome(msgspec.Struct, kw_only=True):
    name: str
    """The stem of its files."""
    path: str
    fingerprint: str = ""
    status: Literal["writing", "done", "failed"] = "writing"
    error: str | None = None
    mpp: float | None = None
    mpp_source: str | None = None
    counts: dict[str, int] = {}
    vertices: int = 0
    sections: list[Section] = []
    warnings: list[str] = []
    seconds: float = 0
    in_project: bool = False
    flags: list[Flag] = []
    """Why its result is not to be trusted. `warnings` has the same in words."""
    region: str | None = None
    """The region of interest, as well-known text."""
    review: Review | None = None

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
    model: ModelSummary
    settings: dict[str, Any]
    """Everything besides the model that the polygons depend on."""
    slides: list[SlideOutcome] = []
    written: dict[str, str] = {}
    """The SHA-256 of each file as we wrote it, to tell when a person has changed it."""


@dataclass(frozen=True)
class Results:
    folder: Path
    record: RunRecord

    @property
    def finished(self) -> list[SlideOutcome]:
        return [
            slide
            for slide in self.record.slides
            if slide.status == "done" and self.file(slide).exists()
        ]

    def file(self, slide: SlideOutcome, export: str = "geojson") -> Path:
        return self.folder / (slide.name + SUFFIXES[export])

    def corrected_file(self, slide: SlideOutcome) -> Path:
        return self.folder / CORRECTED_FOLDER / self.file(slide).name

    def resolved(self, stored: str) -> Path:
        return Path(os.path.normpath(self.folder.resolve() / stored))

    def slide_path(self, slide: SlideOutcome) -> Path:
        return self.resolved(slide.path)

    def predictions(self, slide: SlideOutcome) -> Annotations:
        """In slide pixels: the file states its own origin."""
        return read_annotations(self.file(slide))

    def objects(self, slide: SlideOutcome) -> Annotations:
        """As corrected if the slide has a review, and otherwise as predicted."""
        return read_annotations(self.corrected_file(slide) if slide.review else self.file(slide))


def open_results(folder: StrPath) -> Results:
    folder = Path(folder)
    folder = folder.parent if folder.name == RECORD else folder
    return Results(folder, read_record(folder / RECORD, RunRecord, FORMAT_VERSION, "segment"))
