"""Reading a folder of results."""

from dataclasses import dataclass, replace
from pathlib import Path

import shapely

from histobridge.annotations import Annotations
from histobridge.classes import UNCLASSIFIED_LABEL
from histobridge.errors import InputError
from histobridge.formats import read_annotations
from histobridge.results.record import RECORD, RunRecord, SlideResult, as_geometry, read_run_record
from histobridge.results.sclerosis import Scoring
from histobridge.roles import IGNORE_CLASS, REVIEWED_CLASS
from histobridge.support.files import StrPath
from histobridge.support.records import resolved_path
from histobridge.support.text import counted

OBJECT_TABLE, SLIDE_TABLE = "objects.csv", "slides.csv"
REPORT_FOLDER, CORRECTED_FOLDER, HISTORY_FOLDER = "report", "corrected", "history"


@dataclass(frozen=True)
class Results:
    """What `segment` found, and what reviewers made of it. A slide may be given by its name."""

    folder: Path
    record: RunRecord

    def __repr__(self) -> str:
        slides, model = counted(len(self.finished), "slide"), self.record.model
        return f"<Results {self.folder}: {slides}, {model.classes} by {model.name}>"

    def __fspath__(self) -> str:
        return str(self.folder)

    def __getitem__(self, slide: SlideResult | str) -> SlideResult:
        return (
            {each.name: each for each in self.finished}[slide] if isinstance(slide, str) else slide
        )

    @property
    def finished(self) -> list[SlideResult]:
        return [
            slide
            for slide in self.record.slides
            if slide.status == "done" and self.file(slide).exists()
        ]

    def predictions(self, slide: SlideResult | str) -> Annotations:
        """In pixels of the whole slide."""
        return self._read(self.file(self[slide]))

    def objects(self, slide: SlideResult | str) -> Annotations:
        """As corrected if the slide has a review, and otherwise as predicted."""
        if not (slide := self[slide]).review:
            return self.predictions(slide)
        if not (path := self.corrected_file(slide)).exists():
            raise InputError(
                path, "these corrections are missing", "Run `histobridge review` again"
            )
        return self._read(path)

    def reference(self, slide: SlideResult | str) -> Annotations | None:
        """The corrected objects with a Reviewed region around what is confirmed, if anything is."""
        if not (review := self[slide].review) or not (review.region or review.confirmed):
            return None
        if not review.region:
            cause = "it does not record what was confirmed"
            raise InputError(self.folder, cause, "Run `histobridge review` again")
        return Annotations.concatenate(
            [
                self.objects(slide),
                Annotations.of([as_geometry(review.region)], classes=REVIEWED_CLASS),
                Annotations.of(map(shapely.from_wkt, review.ignored), classes=IGNORE_CLASS),
            ]
        )

    def scoring_after(self, change: Scoring | None) -> Scoring:
        """The folder's scoring with this change, which may name the reviewers' classes too."""
        reviews = filter(None, (slide.review for slide in self.record.slides))
        drawn = [name or UNCLASSIFIED_LABEL for each in reviews for name in each.classes]
        return self.record.scoring.changed_by(change or Scoring(), self.record.model.classes, drawn)

    def file(self, slide: SlideResult, suffix: str = ".geojson") -> Path:
        return self.folder / (slide.name + suffix)

    def corrected_file(self, slide: SlideResult) -> Path:
        return self.folder / CORRECTED_FOLDER / f"{slide.name}.geojson"

    def accepted_file(self, slide: SlideResult) -> Path:
        """The corrections as they were when the slide was accepted."""
        return self.folder / HISTORY_FOLDER / f"{slide.name}.accepted.geojson"

    def page(self, slide: SlideResult) -> Path:
        return self.folder / REPORT_FOLDER / f"slide-{slide.name}.html"

    def review_files(self, slide: SlideResult) -> list[Path]:
        """Those that a review of the slide may write or remove."""
        return [self.corrected_file(slide), self.accepted_file(slide), self.page(slide)]

    def slide_path(self, slide: SlideResult) -> Path:
        return resolved_path(slide.path, self.folder)

    def _read(self, path: Path) -> Annotations:
        objects = read_annotations(path)
        used = {name: objects.color_of(name) for name in dict.fromkeys(objects.classes) if name}
        return replace(objects, colors={**self.record.model.colors, **used})


def open_results(folder: StrPath) -> Results:
    """The results in a folder that `segment` wrote."""
    folder = Path(folder)
    folder = folder.parent if folder.name == RECORD else folder
    return Results(folder, read_run_record(folder))
