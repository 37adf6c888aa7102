"""What a file's name says that it is, and the way out for slides that we cannot read."""

import os
from pathlib import Path

from histobridge.errors import InputError
from histobridge.support.files import split_series

CONVERT_FIX = "Convert it to OME-Zarr with bioformats2raw"
_EXPORT_FIX = "Export it as SVS or OME-TIFF from the scanner's software"

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp")
MASK_SUFFIXES = (".tif", ".tiff", ".png", ".bmp")
MAY_BE_MASKS = (*MASK_SUFFIXES, *PICTURE_SUFFIXES, ".gif")
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff")
ZARR_SUFFIX = ".zarr"
_ZARR_RECORDS = (".zgroup", "zarr.json")
# OpenSlide alone reads these. An MRXS file without its folder would pass for a JPEG.
VENDOR_SUFFIXES = (".mrxs", ".vms", ".vmu", ".svslide", ".czi", ".dcm")
_PHILIPS = "a Philips slide", "Convert it to OME-Zarr with isyntax2raw, Philips' bioformats2raw"
_UNREAD = {
    ".vsi": ("an Olympus slide", CONVERT_FIX),
    ".oir": ("an Olympus image", CONVERT_FIX),
    ".oib": ("an Olympus image", CONVERT_FIX),
    ".oif": ("an Olympus image", CONVERT_FIX),
    ".nd2": ("a Nikon image", CONVERT_FIX),
    ".lif": ("a Leica image file", CONVERT_FIX),
    ".zvi": ("a Zeiss AxioVision image", CONVERT_FIX),
    ".ims": ("an Imaris image", CONVERT_FIX),
    ".im3": ("a multispectral image", CONVERT_FIX),
    ".isyntax": _PHILIPS,
    ".i2syntax": _PHILIPS,
    ".kfb": ("a KFBIO slide", _EXPORT_FIX),
    ".sdpc": ("an Sqray slide", _EXPORT_FIX),
    ".mds": ("a Motic slide", _EXPORT_FIX),
    ".mdsx": ("a Motic slide", _EXPORT_FIX),
    ".tmap": ("a UNIC slide", _EXPORT_FIX),
    ".dzi": ("a Deep Zoom image", _EXPORT_FIX),
    ".ozx": ("a zipped OME-Zarr", "Unzip it into a folder whose name ends in .zarr"),
}
UNREAD_SUFFIXES = tuple(_UNREAD)
SCAN_SUFFIXES = (
    *(".svs", ".ndpi", ".scn", ".bif", ".avs", ZARR_SUFFIX),
    *TIFF_SUFFIXES,
    *VENDOR_SUFFIXES,
    *UNREAD_SUFFIXES,
)
SLIDE_SUFFIXES = (*SCAN_SUFFIXES, *PICTURE_SUFFIXES)


def has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return split_series(path)[0].name.lower().endswith(suffixes)


def is_zarr(path: Path) -> bool:
    """A folder that is one slide. bioformats2raw lets it have any name."""
    names = ("",) if path.suffix.lower() == ZARR_SUFFIX else _ZARR_RECORDS
    return any(os.access(f"{path}/{name}", os.F_OK) for name in names)


def is_slide(path: Path) -> bool:
    """By its name, or as a Zarr store. It may still be a mask or a thumbnail."""
    return has_suffix(path, SLIDE_SUFFIXES) or is_zarr(split_series(path)[0])


def is_plain_folder(path: Path) -> bool:
    """A folder to search, as opposed to one that is a slide."""
    return os.path.isdir(path) and not is_zarr(path)  # noqa: PTH112 (never raises on odd names)


def is_dicom(path: Path) -> bool:
    return path.suffix.lower() == ".dcm"


def refuse_unread(path: Path) -> None:
    """Some of these hold a preview that could be opened, and would be taken for the slide."""
    if found := _UNREAD.get(path.suffix.lower()):
        raise InputError(path, f"this is {found[0]}, which histobridge does not read", found[1])
