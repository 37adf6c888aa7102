"""The image that an entry shows: where it lies in the slide, and how QuPath opens it."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from histobridge.annotations import Annotations
from histobridge.classes import argb
from histobridge.errors import InputError
from histobridge.formats.frames import bounds_origin, shifted
from histobridge.formats.parsing import Int32
from histobridge.formats.qupath.locations import uri_of
from histobridge.slides.info import SlideInfo, plausible_mpp

# These wrappers change colours or the pyramid, and move nothing.
_IN_PLACE = (
    *("channels", "color", "color_deconvolved", "normalized", "pyramidize", "swapRedBlue"),
    *("typeConvert", "z_projected"),
)
_SUFFIXES_WITH_BOUNDS = (".mrxs", ".scn")

DAMAGED = "damaged"
UNPLACED = "Without the slide, positions count from the corner of its scanned area."
Size = tuple[int, int]

_OPENSLIDE = "qupath.lib.images.servers.openslide.OpenslideServerBuilder"
_CHANNELS = {"Red": 0xFF0000, "Green": 0x00FF00, "Blue": 0x0000FF}

log = logging.getLogger(__name__)


class _Box(msgspec.Struct):
    width: Int32
    height: Int32
    x: Int32 = 0
    y: Int32 = 0


class _Length(msgspec.Struct):
    value: float
    unit: str | None = None


class _Calibration(msgspec.Struct, rename="camel"):
    pixel_width: _Length | None = None
    pixel_height: _Length | None = None


class _Builder(msgspec.Struct, rename="camel"):
    """QuPath's `serverBuilder`: a file's reader, inside any number of wrappers."""

    builder_type: str = "uri"
    uri: str = ""
    provider_class_name: str | None = None
    args: list[Any] | None = None
    metadata: dict[str, Any] | None = None
    region: Any = None
    builder: "_Builder | None" = None

    @property
    def mpp(self) -> float | None:
        stated = (self.metadata or {}).get("pixelCalibration") or {}
        sides = msgspec.structs.astuple(msgspec.convert(stated, _Calibration, strict=False))
        if not all(side and side.unit in ("µm", "μm", "um") for side in sides):
            return None
        return plausible_mpp(sum(side.value for side in sides) / 2)


@dataclass(frozen=True)
class ImageView:
    uri: str = ""
    provider: str = ""
    arguments: tuple[str, ...] = ()
    file_size: tuple[int, int] | None = None
    """The width and height that QuPath's reader gave for the file."""
    crop_origin: tuple[int, int] = (0, 0)
    crop_size: tuple[int, int] | None = None
    transform: str = ""
    """The name of a transform that cannot be undone, if there is one."""
    mpp: float | None = None

    @classmethod
    def of(cls, server_builder: object) -> "ImageView":
        """Raises msgspec's ValidationError for what is not a `serverBuilder`."""
        builder = outermost = msgspec.convert(server_builder, _Builder)
        wrappers, crops = [], []
        while builder.builder_type != "uri":
            wrappers.append(builder.builder_type)
            if builder.builder_type == "cropped":
                crops.append(msgspec.convert(builder.region, _Box, strict=False))
            builder = builder.builder or _Builder()
        size = msgspec.convert(builder.metadata or None, _Box | None, strict=False)
        return cls(
            builder.uri,
            builder.provider_class_name or "",
            tuple(map(str, builder.args or ())),
            (size.width, size.height) if size else None,
            (sum(crop.x for crop in crops), sum(crop.y for crop in crops)),
            (crops[0].width, crops[0].height) if crops else None,
            next((kind for kind in wrappers if kind not in ("cropped", *_IN_PLACE)), ""),
            outermost.mpp or builder.mpp,
        )

    @property
    def crops_to_bounds(self) -> bool:
        """With no reader named, QuPath prefers OpenSlide for the formats that have bounds."""
        uses_openslide = not self.provider or "openslide" in self.provider.lower()
        return uses_openslide and "--no-crop" not in self.arguments

    @property
    def needs_slide(self) -> bool:
        """True when only the slide can tell where the image's origin is."""
        return self.crops_to_bounds and self.uri.lower().endswith(_SUFFIXES_WITH_BOUNDS)

    @property
    def series(self) -> str:
        words = " ".join(self.arguments).replace("=", " ").split()
        return "".join(words[words.index("--series") + 1 :][:1]) if "--series" in words else "0"

    def origin(self, slide: SlideInfo | None, source: Path) -> tuple[float, float]:
        """The position of the image's (0, 0) in the whole slide. `source` is named in errors."""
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
        if slide is None:
            return self.crop_origin
        bounds = slide.bounds if self.crops_to_bounds else None
        width, height = bounds[2:] if bounds else (slide.width, slide.height)
        if self.series != "0" or self.file_size not in (None, (width, height)):
            shown = "{} × {} px".format(*self.file_size) if self.file_size else "another image"
            raise InputError(
                source,
                f"QuPath showed {shown} (series {self.series}), "
                f"but {slide.path.name} is {width} × {height} px (series 0)",
                "Give the slide that was annotated, or export that series as an image of its own",
            )
        x, y = bounds_origin(slide) if bounds else (0, 0)
        return x + self.crop_origin[0], y + self.crop_origin[1]

    def placed(
        self, annotations: Annotations, slide: SlideInfo | None, source: Path
    ) -> Annotations:
        """Objects drawn on this image, in pixels of the whole slide."""
        moved = shifted(annotations, self.origin(slide, source))
        if slide is None and self.needs_slide:
            return moved.with_notes(UNPLACED)
        return moved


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
