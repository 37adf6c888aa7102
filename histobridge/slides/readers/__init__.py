"""The table of slide readers."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from histobridge.errors import InputError
from histobridge.slides.kinds import is_zarr, refuse_unread
from histobridge.slides.readers.image import DAMAGED_FIX, Level, StoredImage
from histobridge.slides.readers.ome_zarr import list_zarr, open_zarr
from histobridge.slides.readers.picture import list_picture, open_picture
from histobridge.slides.readers.scenes import ImageSummary, remembered
from histobridge.slides.readers.tiff import is_tiff, list_tiff, open_tiff
from histobridge.slides.readers.vendor import is_vendor_slide, list_vendor_slide, open_vendor_slide
from histobridge.support.files import require_file, split_series

__all__ = ["ImageSummary", "Level", "StoredImage", "list_images", "open_image"]


class Reader(NamedTuple):
    recognises: Callable[[Path], bool]
    list: Callable[[Path], list[ImageSummary]]
    open: Callable[[Path, int | None, bool], StoredImage]
    """Takes the series, or None for the largest scene, and whether the image is a mask."""
    keeps_values: bool = True
    """It gives pixels as they are stored, so it can read masks."""


READERS = (
    Reader(is_zarr, list_zarr, open_zarr),
    Reader(is_vendor_slide, list_vendor_slide, open_vendor_slide, keeps_values=False),
    Reader(is_tiff, list_tiff, open_tiff),
    Reader(lambda _: True, list_picture, open_picture),  # Pillow refuses what it does not know
)


def open_image(path: Path, *, labels: bool = False) -> StoredImage:
    """With the first of `READERS` that recognises the file."""
    file, series = split_series(path)
    with _reader_for(file, labels) as reader:
        return reader.open(file, series, labels)


def list_images(path: Path) -> list[ImageSummary]:
    """The scenes of a file, and the labels and the like that have a series number too."""
    return _listed(_existing(split_series(path)[0]))


@remembered
def _listed(file: Path) -> list[ImageSummary]:
    with _reader_for(file, labels=False) as reader:
        return reader.list(file)


def _existing(path: Path) -> Path:
    return path if is_zarr(path) else require_file(path)


@contextmanager
def _reader_for(path: Path, labels: bool) -> Iterator[Reader]:
    refuse_unread(_existing(path))
    try:
        yield next(r for r in READERS if (r.keeps_values or not labels) and r.recognises(path))
    except (InputError, MemoryError):
        raise
    except Image.UnidentifiedImageError as error:
        fix = "Give a slide, or a TIFF, JPEG or PNG image"
        raise InputError(path, "this is not an image", fix) from error
    except Exception as error:  # a damaged header can fail anywhere in a parser
        if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE, errno.EIO):
            fix = "Check the drive, and the limit on open files"
            raise InputError(path, f"it cannot be read ({error.strerror})", fix) from error
        raise InputError(path, f"the image is damaged ({error})", DAMAGED_FIX) from error
