"""A slide's size, frame and pixel size, and where that pixel size comes from."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from histobridge.errors import InputError, UsageError
from histobridge.support.files import split_series

# Outside this range a stated size is a print resolution (72 dpi is 353 µm) or a placeholder.
PLAUSIBLE_MPP = (0.01, 20.0)
# What a slide may be read at, and a model work at.
FINEST_MPP, COARSEST_MPP = 0.01, 1000
GIVEN_MPP = "--slide-mpp"
_SAME_MPP = 0.1

log = logging.getLogger(__name__)


class PixelSize(NamedTuple):
    mpp: float
    source: str


@dataclass(frozen=True)
class SlideInfo:
    path: Path
    """It ends in #N for a scene of a file with several. `file` is what lies on the disk."""
    width: int
    height: int
    mpp: float | None = None
    """µm per full-resolution pixel, or None if unknown. Its square is a pixel's area."""
    vendor: str | None = None
    """OpenSlide's name for the format, or None when OpenSlide cannot open the file."""
    bounds: tuple[int, int, int, int] | None = None
    """OpenSlide's scanned rectangle (x, y, width, height), to which QuPath crops."""
    centre_offset_nm: tuple[float, float] | None = None
    """NDPI only: the image centre's distance from the centre of the glass."""
    aspect: float = 1.0
    """A pixel's height over its width."""
    series: int = 0
    """The image's number in its file. OME-TIFF and OME-Zarr count as Bio-Formats does."""

    @property
    def file(self) -> Path:
        return split_series(self.path)[0]

    @property
    def pixel_sides(self) -> tuple[float, float] | None:
        """A pixel's width and height in µm."""
        return (self.mpp / self.aspect**0.5, self.mpp * self.aspect**0.5) if self.mpp else None

    def with_mpp(self, mpp: float | None) -> "SlideInfo":
        """A size that contradicts the file's is that of square pixels."""
        is_own = mpp and self.mpp and math.isclose(mpp, self.mpp, rel_tol=1e-3)
        return replace(self, mpp=mpp, aspect=self.aspect if is_own else 1.0)

    def calibration(
        self, given: float | None = None, project: float | None = None, file: float | None = None
    ) -> PixelSize:
        """Like `pixel_size`, for work that cannot be done without one."""
        if size := pixel_size(given=given, project=project, image=self.mpp, file=file):
            return size
        fix = "Pass `slide_mpp` with its µm per pixel (about 0.25 at 40×, 0.5 at 20×)"
        raise InputError(self.path, "the pixel size is unknown", fix)


def pixel_size(
    *,
    given: float | None = None,
    project: float | None = None,
    image: float | None = None,
    file: float | None = None,
) -> PixelSize | None:
    """From the most trusted source that has one. The keywords are in order of trust."""
    check_given_mpp(given)
    sources = {
        GIVEN_MPP: given,
        "the QuPath project": project,
        "the image": image,
        "the annotation file": file,
    }
    return next(
        (PixelSize(mpp, s) for s, mpp in sources.items() if mpp and plausible_mpp(mpp)), None
    )


def remembered_mpp(mpp: float | None, source: str | None) -> float | None:
    """A size that the user gave for a slide stands until another is given, or `force` is."""
    return mpp if source == GIVEN_MPP else None


def check_mpp(mpp: float) -> None:
    if not FINEST_MPP <= mpp <= COARSEST_MPP:
        limits = f"from {FINEST_MPP} to {COARSEST_MPP}"
        raise UsageError(f"`mpp` is in µm per pixel, {limits}: not {mpp}.")


def check_given_mpp(given: float | None, slides: Sequence[SlideInfo] = ()) -> None:
    """A size that is meant for the slides without one must not silently rescale the others."""
    if given is not None and not plausible_mpp(given):
        low, high = PLAUSIBLE_MPP
        raise UsageError(f"`slide_mpp` is in µm per pixel, from {low} to {high:g}: not {given}.")
    contradicted = [s for s in slides if given and s.mpp and abs(given / s.mpp - 1) > _SAME_MPP]
    if contradicted and any(slide.mpp is None for slide in slides):
        cause = f"it stores {contradicted[0].mpp:g} µm per pixel, which `slide_mpp` would replace"
        fix = "Give the flag only with the slides that have no size, then add the others without it"
        raise InputError(contradicted[0].path, cause, fix)
    for slide in contradicted:
        log.warning("%s stores %g µm per pixel. `slide_mpp` replaces that.", slide.path, slide.mpp)


def plausible_mpp(value: float | None) -> float | None:
    """The value if a microscope could have produced it, otherwise None."""
    return value if value and PLAUSIBLE_MPP[0] <= value <= PLAUSIBLE_MPP[1] else None
