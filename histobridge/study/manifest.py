"""A study folder and its `study.json`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec
import shapely

from histobridge.annotations import Annotations, Color
from histobridge.errors import InputError
from histobridge.formats import read_annotations
from histobridge.geometry import Geometries
from histobridge.masks.files import BACKGROUND, IGNORED
from histobridge.masks.labels import Labels
from histobridge.raster.tiles import TileCache
from histobridge.roles import BACKGROUND_CLASS, EXCLUDED_CLASS
from histobridge.slides.identity import SlideLocator
from histobridge.slides.slide import Slide, open_slide
from histobridge.study.layers import Unannotated, areas_of, certain_areas, without_model_outlines
from histobridge.support.files import MASK_ENDING, StrPath, split_series
from histobridge.support.records import read_record, resolved_path
from histobridge.support.text import counted

FORMAT_VERSION = 2
MANIFEST = "study.json"


class ReviewLayer(msgspec.Struct, frozen=True):
    id: str
    results: str
    """The id of the results folder that it came from. Format 1 did not record that."""
    digest: str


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
    tile_of: str | None = None
    """The slide that it was cut from. Without patients, that keeps its tiles on one side."""
    split: Literal["train", "validation"] = "train"
    unannotated: Unannotated = "roi"
    """The rule for its annotations as training reads them."""
    imported: Unannotated | None = None
    """The rule for its imported layer, or None if it has only reviews."""
    reviews: list[ReviewLayer] = []
    """The oldest first."""
    mask_mpp: float | None = None
    objects_on_glass: bool = False
    """Then its tissue is the whole slide, and a model trained on it does not skip glass."""
    rank: list[str] = []
    counts: dict[str, int] = {}
    areas: dict[str, float] = {}
    """In µm²."""
    unnamed_layers: dict[str, Color] = {}
    """Layers whose class rests on their Id alone, to compare with slides added later."""
    labels_digest: str = ""
    """Of what was imported."""
    review_digest: str | None = None
    """Only in format 1, which merged reviews into the imported annotations."""

    def __repr__(self) -> str:
        return f"<StudySlide {self.name}: {self.split}, {self.counts}>"

    @property
    def unannotated_value(self) -> int:
        return IGNORED if self.unannotated == "sparse" else BACKGROUND


class Manifest(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    classes: list[str] = []
    """In the order of their mask values, from 1."""
    colors: dict[str, Color] = {}
    patient_pattern: str | None = None
    slides: list[StudySlide] = []


@dataclass(frozen=True)
class Study:
    """Slides with their annotations and splits. `open_study` gives one, as do the importers."""

    folder: Path
    manifest: Manifest

    def __repr__(self) -> str:
        return f"<Study {self.folder}: {counted(len(self.slides), 'slide')}, {self.classes}>"

    def __fspath__(self) -> str:
        return str(self.folder)

    def __getitem__(self, name: str) -> StudySlide:
        return {slide.name: slide for slide in self.slides}[name]

    @property
    def classes(self) -> list[str]:
        return self.manifest.classes

    @property
    def slides(self) -> list[StudySlide]:
        return self.manifest.slides

    @property
    def values(self) -> dict[str, int]:
        return {name: value for value, name in enumerate(self.classes, 1)}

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

    def imported_path(self, slide: StudySlide) -> Path:
        return self.folder / "imported" / f"{slide.name}.geojson"

    def review_path(self, slide: StudySlide, layer: ReviewLayer) -> Path:
        return self.folder / "reviews" / f"{slide.name}.{layer.id}.geojson"

    def layer_paths(self, slide: StudySlide) -> list[Path]:
        reviews = [self.review_path(slide, layer) for layer in slide.reviews]
        return [self.imported_path(slide), *reviews] if slide.imported else reviews

    def tissue_path(self, slide: StudySlide) -> Path:
        return self.folder / "tissue" / f"{slide.name}.geojson"

    def mask_path(self, slide: StudySlide) -> Path:
        return self.folder / "masks" / (slide.name + MASK_ENDING)

    def preview_path(self, slide: StudySlide) -> Path:
        return self.folder / "previews" / f"{slide.name}.jpg"

    def annotations(self, slide: StudySlide | str) -> Annotations:
        """The merge of the slide's layers, with its region of interest and ignored areas."""
        return read_annotations(
            self.annotations_path(self[slide] if isinstance(slide, str) else slide)
        )

    def labels(self, slide: StudySlide, *, drawn_only: bool = False) -> Labels:
        """With `drawn_only`, a model's outlines are ignored areas, even if they were confirmed."""
        path, stored = self.annotations_path(slide), self.annotations(slide)
        stored = without_model_outlines(stored) if drawn_only else stored
        labels = Labels.of(stored, ignore=[EXCLUDED_CLASS])
        if strange := set(labels.objects.classes) - set(self.classes):
            cause = f"its class '{min(strange)}' is not in {MANIFEST}"
            raise InputError(path, cause, "Import the slide again with `force=True`")
        return labels

    def certain_region(self, slide: StudySlide) -> shapely.Geometry | None:
        """Where a person has said that nothing but the objects is there.

        That is reviewed regions, deleted predictions, examples with their rims, and what was drawn
        as background. Elsewhere, unannotated tissue is only probably background. None stands for
        all of it.
        """
        if "sections" not in (slide.unannotated, slide.imported):
            return None
        path = self.imported_path(slide) if slide.imported else self.annotations_path(slide)
        drawn = areas_of(read_annotations(path), BACKGROUND_CLASS)
        reviewed = (area for layer in self.reviews(slide) for area in certain_areas(layer))
        return shapely.union_all([*drawn, *reviewed])

    def reviews(self, slide: StudySlide) -> list[Annotations]:
        """Its review layers, the oldest first."""
        return [read_annotations(self.review_path(slide, each)) for each in slide.reviews]

    def tissue(self, slide: StudySlide) -> Geometries:
        return read_annotations(self.tissue_path(slide)).geometries

    @cached_property
    def _locator(self) -> SlideLocator:
        return SlideLocator()

    def slide_path(self, slide: StudySlide) -> Path:
        """Where the slide is now, also if it was renamed within its folder."""
        path = resolved_path(slide.path, self.folder)
        if found := self._locator.find(path, slide.fingerprint):
            return found
        if split_series(path)[0].exists():
            cause = f"this is not the slide that {self.folder} was made from"
            raise InputError(path, cause, "Put that one back, or import this one")
        fix = "Put it back, or import it again from where it is now"
        raise InputError(path, f"this slide of {self.folder} has moved", fix)

    def open_slide(self, slide: StudySlide, cache: TileCache | None = None) -> Slide:
        opened = open_slide(self.slide_path(slide), cache=cache)
        opened.info = opened.info.with_mpp(slide.mpp)
        return opened


def open_study(folder: StrPath) -> Study:
    folder = Path(folder)
    folder = folder.parent if folder.name == MANIFEST else folder
    return Study(
        folder,
        read_record(folder / MANIFEST, Manifest, FORMAT_VERSION, "import-xml` or `import-qupath"),
    )
