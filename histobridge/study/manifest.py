"""A study folder and its `study.json`."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import msgspec

from histobridge.annotations import Color
from histobridge.errors import InputError
from histobridge.formats import read_annotations
from histobridge.formats.marks import review_verdicts
from histobridge.geometry import Geometries
from histobridge.masks.files import BACKGROUND, IGNORED
from histobridge.masks.labels import Labels
from histobridge.raster.tiles import TileCache
from histobridge.roles import EXCLUDED_CLASS, ignoring
from histobridge.slides.slide import Slide, open_slide
from histobridge.support.files import MASK_ENDING, StrPath
from histobridge.support.records import read_record

FORMAT_VERSION = 1
MANIFEST = "study.json"


class StudySlide(msgspec.Struct, kw_only=True):
    name: str
    """The stem of its files in the study."""
    path: str
    fingerprint: str
    width: int
    height: int
    mpp: float
    mpp_source: str
    patient: str | None = None
    split: Literal["train", "validation"] = "train"
    unannotated: Literal["roi", "sections", "sparse"]
    """Where unannotated tissue is background: in the ROI, in annotated sections, or nowhere."""
    objects_on_glass: bool = False
    """Then its tissue is the whole slide, and a model trained on it does not skip glass."""
    rank: list[str] = []
    counts: dict[str, int] = {}
    areas: dict[str, float] = {}
    """In µm²."""
    unnamed_layers: dict[str, Color] = {}
    """Layers whose class rests on their Id alone, to compare with slides added later."""
    labels_digest: str = ""
    """Of what was imported. A review leaves it as it is."""
    review_digest: str = ""

    @property
    def unannotated_value(self) -> int:
        return IGNORED if self.unannotated == "sparse" else BACKGROUND


class Manifest(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    classes: list[str] = []
    """In the order of their mask values, from 1."""
    colors: dict[str, Color] = {}
    slides: list[StudySlide] = []


@dataclass(frozen=True)
class Study:
    folder: Path
    manifest: Manifest

    @property
    def classes(self) -> list[str]:
        return self.manifest.classes

    @property
    def slides(self) -> list[StudySlide]:
        return self.manifest.slides

    @property
    def values(self) -> dict[str, int]:
        return {name: value for value, name in enumerate(self.classes, 1)}

    def find(self, fingerprint: str) -> StudySlide | None:
        return next((slide for slide in self.slides if slide.fingerprint == fingerprint), None)

    def with_slides(self, slides: list[StudySlide]) -> "Study":
        return Study(self.folder, msgspec.structs.replace(self.manifest, slides=slides))

    def class_totals(self) -> list[dict[str, object]]:
        return [
            {
                "value": value,
                "class": name,
                "slides": sum(name in slide.counts for slide in self.slides),
                "count": sum(slide.counts.get(name, 0) for slide in self.slides),
                "area_um2": round(sum(slide.areas.get(name, 0) for slide in self.slides)),
            }
            for name, value in self.values.items()
        ]

    def annotations_path(self, slide: StudySlide) -> Path:
        return self.folder / "annotations" / f"{slide.name}.geojson"

    def tissue_path(self, slide: StudySlide) -> Path:
        return self.folder / "tissue" / f"{slide.name}.geojson"

    def mask_path(self, slide: StudySlide) -> Path:
        return self.folder / "masks" / (slide.name + MASK_ENDING)

    def preview_path(self, slide: StudySlide) -> Path:
        return self.folder / "previews" / f"{slide.name}.jpg"

    def __fspath__(self) -> str:
        return str(self.folder)

    def labels(self, slide: StudySlide, *, drawn_only: bool = False) -> Labels:
        """With `drawn_only`, predictions that a reviewer left as they were become ignored areas."""
        path = self.annotations_path(slide)
        stored = read_annotations(path)
        if drawn_only:
            stored = ignoring(stored, review_verdicts(stored) == "accepted")
        labels = Labels.of(stored, ignore=[EXCLUDED_CLASS])
        if strange := set(labels.objects.classes) - set(self.classes):
            cause = f"its class '{min(strange)}' is not in {MANIFEST}"
            raise InputError(path, cause, "Import the slide again with `force=True`")
        return labels

    def tissue(self, slide: StudySlide) -> Geometries:
        return read_annotations(self.tissue_path(slide)).geometries

    def open_slide(self, slide: StudySlide, cache: TileCache | None = None) -> Slide:
        path = Path(os.path.normpath(self.folder.resolve() / slide.path))
        fix = "Put it back, or import it again from where it is now"
        if not path.exists():
            raise InputError(path, f"this slide of {self.folder} has moved", fix)
        opened = open_slide(path, cache=cache)
        if opened.fingerprint() != slide.fingerprint:
            opened.image.close()
            raise InputError(path, f"this is not the slide that {self.folder} was made from", fix)
        opened.info = replace(opened.info, mpp=slide.mpp)
        return opened


def open_study(folder: StrPath) -> Study:
    folder = Path(folder)
    folder = folder.parent if folder.name == MANIFEST else folder
    return Study(
        folder,
        read_record(folder / MANIFEST, Manifest, FORMAT_VERSION, "import-xml` or `import-qupath"),
    )
