"""The image that an entry shows: which it is, where it lies in the slide, and what opens it."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.classes import argb
from histobridge.errors import InputError
from histobridge.formats.frames import Offset, _moved, bounds_origin
from histobridge.formats.qupath.locations import uri_of
from histobridge.formats.qupath.wrappers import Size, mapped, mapped_outline, translation, unwrap
from histobridge.slides.info import SlideInfo
from histobridge.support.arrays import Array

DAMAGED = "damaged"
UNPLACED = "Without the slide, positions count from the corner of its scanned area."

_SERIES = re.compile(r"(?:^| )(?:--series|-s)[ =](\d{1,9})\b")
_SERIES_IN_URI = re.compile(r"^file:.*(?:#|\?series=)(\d{1,9})$")
_EXTRA_IMAGE = re.compile(r"(?i) - (label|macro|overview|thumbnail)( mask)?( image)?$")
_IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)

_OPENSLIDE = "qupath.lib.images.servers.openslide.OpenslideServerBuilder"
_CHANNELS = {"Red": 0xFF0000, "Green": 0x00FF00, "Blue": 0x0000FF}

log = logging.getLogger(__name__)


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
    title: str = field(default="", compare=False)
    """The reader's name for the image, unless a person has changed that."""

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
            str((reader.metadata or {}).get("name")),
        )

    @property
    def crop_size(self) -> tuple[float, float] | None:
        if self.crop is None:
            return None
        left, top, right, bottom = self.crop.bounds
        return right - left, bottom - top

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

    def origin(self, slide: SlideInfo | None, source: Path) -> Offset:
        """The corner of what the view shows, in the whole slide. `source` is named in errors."""
        x, y = self._reader_origin(slide, source)
        left, top = self.crop.bounds[:2] if self.crop else (0, 0)
        return x + left, y + top

    def outline(self, slide: SlideInfo | None, source: Path) -> shapely.Polygon | None:
        """What the view shows of the slide. None if that is all that was scanned."""
        x, y = self._reader_origin(slide, source)
        shown = self.crop
        if shown is None and slide and self.file_size not in (None, *_sizes(slide)):
            shown = shapely.box(0, 0, *self.file_size)  # type: ignore[misc]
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
        """None if the reader gave another image than the slide."""
        is_numbered = self.series in (None, slide.series)
        if self.file_size is None:
            if self.crops_to_bounds:
                return bounds_origin(slide) if is_numbered else None
            return (0, 0) if is_numbered and not self.needs_slide else None
        # Bio-Formats counts a scanner's labels and macros, and OpenSlide does not.
        if not is_numbered and slide.vendor in (None, "generic-tiff"):
            return None
        if self.file_size == (slide.width, slide.height):
            return 0, 0
        boxes = [slide.bounds] if slide.bounds and self.file_size in _sizes(slide) else []
        boxes = boxes or [box for box in _scanned_regions(slide) if box[2:] == self.file_size]
        return boxes[0][:2] if len(boxes) == 1 else None

    def _other_image(self, slide: SlideInfo, source: Path) -> InputError:
        shown = "{} × {} px".format(*self.file_size) if self.file_size else "another image"
        if extra := _EXTRA_IMAGE.search(self.title):
            cause = f"QuPath showed the {extra[1].lower()} image of {slide.file.name} ({shown})"
            return InputError(source, cause, "Annotate the scan itself")
        return InputError(
            source,
            f"QuPath showed {shown} (series {self.series or 0}), but {slide.path.name} is "
            "{} × {} px (series {})".format(*_sizes(slide)[0], slide.series),
            "Give the slide that was annotated. Objects on a label or macro image cannot be used",
        )


def _sizes(slide: SlideInfo) -> list[Size]:
    """That of its scanned area, if it has one, and its own."""
    return [*([slide.bounds[2:]] if slide.bounds else []), (slide.width, slide.height)]


def _scanned_regions(slide: SlideInfo) -> list[tuple[int, int, int, int]]:
    """OpenSlide lays these on one canvas, and Bio-Formats gives each as an image."""
    import openslide

    with suppress(openslide.OpenSlideError), openslide.OpenSlide(slide.file) as handle:
        sides = ("x", "y", "width", "height")
        starts = [key[:-1] for key in handle.properties if re.match(r"openslide.region.*\.x$", key)]
        return [tuple(int(handle.properties[s + side]) for side in sides) for s in starts]  # type: ignore[misc]
    return []


def _transformed(annotations: Annotations, matrix: Array) -> Annotations:
    if (matrix == np.eye(3)).all():
        return annotations
    return _moved(annotations, lambda points: mapped(points, matrix))


def server_builder(slide: SlideInfo, path_map: Mapping[str, str] | None) -> dict[str, Any]:
    """OpenSlide where it reads the file, so that the origin is known. Otherwise QuPath chooses."""
    builder: dict[str, Any] = {
        "builderType": "uri",
        "uri": uri_of(slide.path, path_map),
        "args": [],
    }
    if slide.vendor:
        builder["providerClassName"] = _OPENSLIDE
    # A pixel size can only be stored in a full description, which replaces the reader's own.
    # With wrong levels QuPath would draw the wrong pixels, and with wrong channels refuse to.
    if slide.mpp and (header := _rgb_header(slide)):
        builder["metadata"] = _description(slide, *header)
    elif slide.mpp:
        log.warning("%s: check in QuPath that its pixel size is %g µm.", slide.path, slide.mpp)
    return builder


def _rgb_header(slide: SlideInfo) -> tuple[Sequence[Size], float | None] | None:
    """The levels and magnification that QuPath's reader will see, if it will see 8-bit RGB."""
    import openslide
    import tifffile
    from PIL import Image

    with suppress(OSError, ValueError, openslide.OpenSlideError):
        if slide.vendor:
            with openslide.OpenSlide(slide.path) as handle:
                power = handle.properties.get(openslide.PROPERTY_NAME_OBJECTIVE_POWER)
                return handle.level_dimensions, float(power) if power else None
        if slide.path.suffix.lower() in (".jpg", ".jpeg", ".png", ".bmp"):
            with Image.open(slide.path) as image:
                return ([image.size], None) if image.mode == "RGB" else None
        with tifffile.TiffFile(slide.path) as tiff:
            series = tiff.series[0]
            pages = [level.keyframe for level in series.levels]
            sizes = [(page.imagewidth, page.imagelength) for page in pages]
            is_rgb = series.dtype == "uint8" and series.sizes.get("sample") == 3 == series.ndim
            if (
                is_rgb
                and sizes[0] == (slide.width, slide.height)
                and (tiff.is_ome or not sizes[1:])
            ):
                return sizes, None
    return None


def _description(
    slide: SlideInfo, level_sizes: Sequence[Size], magnification: float | None
) -> dict[str, Any]:
    width, height = slide.bounds[2:] if slide.bounds else (slide.width, slide.height)
    levels = []
    for size in level_sizes:
        factor = _downsample(slide, size)
        if (width, height) != (slide.width, slide.height):
            size = int(width / factor), int(height / factor)
        levels.append({"downsample": factor, "width": size[0], "height": size[1]})
    side = {"value": slide.mpp, "unit": "µm"}
    description = {
        "name": slide.path.name,
        "width": width,
        "height": height,
        "sizeZ": 1,
        "sizeT": 1,
        "channelType": "DEFAULT",
        "isRGB": True,
        "pixelType": "UINT8",
        "levels": levels,
        "channels": [{"name": name, "color": argb(rgb)} for name, rgb in _CHANNELS.items()],
        "pixelCalibration": {
            "pixelWidth": side,
            "pixelHeight": side,
            "zSpacing": {"value": 1.0, "unit": "z-slice"},
            "timeUnit": "SECONDS",
            "timepoints": [],
        },
        "preferredTileWidth": 256 if len(levels) > 1 else min(width, 2048),
        "preferredTileHeight": 256 if len(levels) > 1 else min(height, 2048),
    }
    return description | ({"magnification": magnification} if magnification else {})


def _downsample(slide: SlideInfo, size: Size) -> float:
    """A whole number where rounding the level's size explains the difference."""
    mean = (slide.width / size[0] + slide.height / size[1]) / 2
    for whole in (2 ** (round(mean * 1.4).bit_length() - 1), round(mean)):
        if abs(slide.width / whole - size[0]) < 2 and abs(slide.height / whole - size[1]) < 2:
            return float(whole)
    return mean
