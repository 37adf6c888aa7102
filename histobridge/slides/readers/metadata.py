"""What OME's metadata says, in TIFF and in Zarr: pixel sizes, channels and names."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from lxml import etree

from histobridge.slides.info import plausible_mpp
from histobridge.slides.readers.image import Refusal, Samples, Sides, not_brightfield

# As OME-XML, ImageJ and OME-Zarr spell them. Case folding turns the micro sign into mu.
_MICRONS = {
    name: microns
    for microns, names in {
        1e-6: ("pm", "picometer"),
        1e-4: ("å", "angstrom"),
        1e-3: ("nm", "nanometer"),
        1: ("μm", "um", r"\u00b5m", "micron", "microns", "micrometer", "micrometre"),
        1e3: ("mm", "millimeter"),
        1e4: ("cm", "centimeter"),
        25400: ("in", "inch"),
        1e6: ("m", "meter"),
    }.items()
    for name in names
}
_LIGHT = re.compile(r"(?i)bright|trans|white|rgb|\b(tl|bf|h&?e)\b|_(tl|bf)")
_UNNAMED = re.compile(r"(?i)(c|ch|channel)?[\s\d:_#-]*")
_DYE = re.compile(r"(?i)dapi|hoechst|fitc|tritc|texas|alexa|opal|[gyr]fp|\b(cy|af) ?\d")
_PRIMARIES = {0xFF0000: "red", 0x00FF00: "green", 0x0000FF: "blue"}


class Channel(NamedTuple):
    name: str = ""
    color: int | None = None
    """As 0xRRGGBB."""
    is_fluorescent: bool = False


def parse_ome(text: bytes) -> Any:
    return etree.fromstring(text, etree.XMLParser(resolve_entities=False, huge_tree=True))


def in_microns(size: Any, unit: object) -> float | None:
    """None unless it is a size that a microscope's pixel could have."""
    try:
        return plausible_mpp(float(size) * _MICRONS.get(str(unit).strip().casefold(), 0))
    except (TypeError, ValueError):
        return None


def both_sides(across: float | None, down: float | None) -> Sides | None:
    return (across, down) if across and down else None


def ome_pixel_sides(image: Any) -> Sides | None:
    """Of an `Image` element. Pixels are square where only their width is given."""
    pixels = image.find("{*}Pixels")
    axes = "XY" if pixels.get("PhysicalSizeY") else "XX"
    sizes = (
        in_microns(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in axes
    )
    return both_sides(*sizes)


def ome_bits(image: Any) -> int | None:
    stated = image.find("{*}Pixels").get("SignificantBits", "")
    return int(stated) if stated.isdecimal() else None


def ome_channels(image: Any) -> list[Channel]:
    channels = []
    for each in image.iterfind("{*}Pixels/{*}Channel"):
        color, method = each.get("Color", ""), each.get("ContrastMethod", "")
        rgb = int(color) >> 8 & 0xFFFFFF if color.removeprefix("-").isdecimal() else None
        glows = "fluorescence" in (method + each.get("IlluminationType", "")).lower()
        channels.append(Channel(each.get("Name") or each.get("Fluor") or "", rgb, glows))
    return channels


def fluorescence(channels: Sequence[Channel]) -> Refusal | None:
    """Only what the file says counts: a dark picture may be a dark stain."""
    for each in channels:
        if (each.is_fluorescent or _DYE.search(each.name)) and not is_transmitted(each.name):
            return not_brightfield(f"it has the fluorescence channel '{each.name}'")
    return None


def is_transmitted(name: str) -> bool:
    return bool(_LIGHT.search(name))


def from_channels(channels: Sequence[Channel], count: int) -> tuple[Samples, Refusal | None]:
    """Channels that are stored apart are colours only if they are red, green and blue."""
    channels = channels if len(channels) == count else [Channel()] * count
    if (refusal := fluorescence(channels)) or count == 1:
        return Samples("grey"), refusal
    names = [each.name.strip().lower() for each in channels]
    order = _places([_primary(name) for name in names])
    if order and count == 3 + (alpha := any(name in ("a", "alpha") for name in names)):
        return Samples(order=order, alpha=6 - sum(order) if alpha else None), None
    # Converters give each colour the name of the one channel that they were split from.
    telling = {name for name in names if not (_UNNAMED.fullmatch(name) or is_transmitted(name))}
    if count == 3 and len(telling) < 2:
        return Samples(order=_places([_PRIMARIES.get(c.color or 0, "") for c in channels])), None
    listed = ", ".join(each.name or "unnamed" for each in channels[:4]) + ", ..." * (count > 4)
    return Samples("grey"), not_brightfield(f"its {count} channels are {listed}")


def _primary(name: str) -> str:
    words = re.split(r"[^a-z]+", name)
    return next((each for each in _PRIMARIES.values() if each in words or each[0] in words), "")


def _places(primaries: list[str]) -> tuple[int, ...] | None:
    if all(primaries.count(each) == 1 for each in _PRIMARIES.values()):
        return tuple(map(primaries.index, _PRIMARIES.values()))
    return None
