"""The image that an entry shows: which it is, where it lies in the slide, and what opens it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.formats.frames import Offset, bounds_origin, with_points
from histobridge.formats.qupath.wrappers import Size, mapped, mapped_outline, translation, unwrap
from histobridge.slides.discovery import scenes_of
from histobridge.slides.info import SlideInfo
from histobridge.support.arrays import Array
from histobridge.support.files import with_series

if TYPE_CHECKING:
    from histobridge.slides.readers import ImageSummary

DAMAGED = "damaged"
UNPLACED = "Without the slide, positions count from the corner of its scanned area."

_SERIES = re.compile(r"(?:^| )(?:--series|-s)[ =](\d{1,9})\b")
_SERIES_IN_URI = re.compile(r"^file:.*(?:#|\?series=)(\d{1,9})$")
_IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)


@dataclass(frozen=True)
class ImageView:
    uri: str = ""
    provider: str = ""
    arguments: tuple[str, ...] = ()
    file_size: Size | None = None
    """The width and height that QuPath's reader gave for the file."""
    to_file: tuple[float, ...] = _IDENTITY
    """Two rows of the matrix from the view's pixels to those that QuPath's reader gave."""
    crop: shapely.Polygon | None = None
    """What the view shows of those, unless that is all of them."""
    transform: str = ""
    """The name of a transform that cannot be undone, if there is one."""
    mpp: float | None = None
    """Of the slide's pixels, whatever the view does to them."""

    @classmethod
    def of(cls, server_builder: object) -> "ImageView":
        """Raises msgspec's ValidationError for what is not a `serverBuilder`."""
        reader, to_file, crop, mpp, obstacle = unwrap(server_builder)
        return cls(
            reader.uri,
            reader.provider_class_name or "",
            tuple(map(str, reader.args or ())),
            reader.size,
            tuple(to_file[:2].ravel().tolist()),
            crop,
            obstacle,
            mpp,
        )

    @property
    def is_upright(self) -> bool:
        return self.to_file == _IDENTITY

    @property
    def crops_to_bounds(self) -> bool:
        """With no reader named, QuPath prefers OpenSlide for the formats that have bounds."""
        uses_openslide = not self.provider or "openslide" in self.provider.lower()
        return uses_openslide and "--no-crop" not in self.arguments

    @property
    def needs_slide(self) -> bool:
        """True when only the slide can tell where the image's origin is."""
        suffixes = (".mrxs", ".scn") if self.crops_to_bounds else (".scn",)
        return self.uri.lower().endswith(suffixes) and "--no-crop" not in self.arguments

    @property
    def series(self) -> int | None:
        """The image's number in its file, as Bio-Formats counts. None where that picks one."""
        if found := _SERIES.search(" ".join(self.arguments)) or _SERIES_IN_URI.match(self.uri):
            return int(found[1])
        return None if not self.provider or "bioformats" in self.provider.lower() else 0

    def outline(self, slide: SlideInfo | None, source: Path) -> shapely.Polygon | None:
        """What the view shows of the slide. None if that is all that was scanned.

        `source` is named in errors.
        """
        x, y = self._reader_origin(slide, source)
        shown = self.crop
        if shown is None and slide and self.file_size and self.file_size not in _sizes(slide):
            shown = shapely.box(0, 0, *self.file_size)
        return shown and mapped_outline(shown, translation(x, y))

    def placed(
        self, annotations: Annotations, slide: SlideInfo | None, source: Path
    ) -> Annotations:
        """Objects drawn on this image, in pixels of the whole slide."""
        moved = _transformed(annotations, self._to_slide(slide, source))
        if slide is None and self.needs_slide:
            return moved.with_notes(UNPLACED)
        return moved

    def shown(self, annotations: Annotations, slide: SlideInfo, source: Path) -> Annotations:
        """The opposite of `placed`."""
        return _transformed(annotations, np.linalg.inv(self._to_slide(slide, source)))

    def _to_slide(self, slide: SlideInfo | None, source: Path) -> Array:
        to_file = np.reshape([*self.to_file, 0, 0, 1], (3, 3))
        return translation(*self._reader_origin(slide, source)) @ to_file

    def _reader_origin(self, slide: SlideInfo | None, source: Path) -> Offset:
        if self.transform == DAMAGED:
            raise InputError(
                source, "the project's record of this image is damaged", "Add it again"
            )
        if self.transform:
            raise InputError(
                source,
                f"the objects lie on a '{self.transform}' view, which cannot be undone",
                "Annotate the original image, or export the view as an image of its own",
            )
        origin = (0, 0) if slide is None else self._origin_in(slide)
        if slide and origin is None:
            raise self._other_image(slide, source)
        return origin or (0, 0)

    def _origin_in(self, slide: SlideInfo) -> Offset | None:
        """None if the reader gave another image. Readers number a scanner's images differently."""
        if slide.path != slide.file:
            shown = self._image_in(slide.file)
            return (0, 0) if shown and shown.series == slide.series else None
        if self.file_size is None:
            if self.series not in (None, slide.series):
                return None
            if self.crops_to_bounds:
                return bounds_origin(slide)
            return None if self.needs_slide else (0, 0)
        if self.file_size == (slide.width, slide.height):
            return 0, 0
        return bounds_origin(slide) if self.file_size in _sizes(slide) else self._region_in(slide)

    def _region_in(self, slide: SlideInfo) -> Offset | None:
        from histobridge.formats.qupath.readers import scanned_regions

        regions = scanned_regions(slide.file)
        fitting = [box for box in regions if box[2:] == self.file_size]
        # A CZI's scenes come first and in order. Without a pyramid, all get the largest size.
        if slide.vendor == "zeiss" and (numbered := regions[self.series or 0 :][:1]):
            padded = tuple(np.max(regions, axis=0)[2:])
            fitting = numbered if self.file_size in (numbered[0][2:], padded) else fitting
        return fitting[0][:2] if len(fitting) == 1 else None

    def scene_in(self, file: Path) -> Path:
        """The scene that is shown. If none is, the first, against which `placed` names why."""
        scenes = scenes_of(file)
        shown = self._image_in(file) if len(scenes) > 1 else None
        return with_series(file, shown.series) if shown and shown.is_scene else scenes[0]

    def _image_in(self, file: Path) -> "ImageSummary | None":
        from histobridge.formats.qupath.readers import series_of
        from histobridge.slides.readers import list_images

        images = list_images(file)
        fitting = [each for each in images if self.file_size in (None, (each.width, each.height))]
        fitting.sort(key=lambda each: (not each.is_scene, each.series != self.series))
        if self.series is None or (self.file_size and len(fitting) == 1):
            return next(iter(fitting), None)
        return next((each for each in fitting if series_of(file, each) == self.series), None)

    def _other_image(self, slide: SlideInfo, source: Path) -> InputError:
        size = "{} × {} px".format(*self.file_size) if self.file_size else "another image"
        shown = self._image_in(slide.file) if slide.file.exists() else None
        if shown and not shown.is_scene:
            cause = f"QuPath showed the {shown.kind} of {slide.file.name} ({size}), not the scan"
            return InputError(source, cause, "Annotate the scan itself")
        return InputError(
            source,
            f"QuPath showed {size} (series {self.series or 0}), but {slide.path.name} is "
            "{} × {} px (series {})".format(*_sizes(slide)[0], slide.series),
            "Give the slide that was annotated. Objects on its label or macro cannot be used",
        )


def _sizes(slide: SlideInfo) -> list[Size]:
    """That of its scanned area, if it has one, and its own."""
    return [*([slide.bounds[2:]] if slide.bounds else []), (slide.width, slide.height)]


def _transformed(annotations: Annotations, matrix: Array) -> Annotations:
    if (matrix == np.eye(3)).all():
        return annotations
    return with_points(annotations, lambda points: mapped(points, matrix))


def server_builder(
    slide: SlideInfo, path_map: Mapping[str, str] | None, name: str = ""
) -> dict[str, Any]:
    """`name` is the entry's. QuPath counts an image that has another as changed."""
    from histobridge.formats.qupath.servers import builder_for  # the slide readers are slow to load

    return builder_for(slide, path_map, name or slide.path.name)
