"""What a file format needs to know about a slide to place objects on it."""

from dataclasses import dataclass
from pathlib import Path

from histobridge.errors import InputError, UsageError

# Outside this range a stated size is a print resolution (72 dpi is 353 µm) or a placeholder.
PLAUSIBLE_MPP = (0.01, 20.0)


@dataclass(frozen=True)
class SlideInfo:
    path: Path
    width: int
    height: int
    mpp: float | None = None
    """µm per full-resolution pixel, or None when the file does not say."""
    vendor: str | None = None
    """OpenSlide's name for the format, or None when OpenSlide cannot open the file."""
    bounds: tuple[int, int, int, int] | None = None
    """OpenSlide's scanned rectangle (x, y, width, height), to which QuPath crops."""
    centre_offset_nm: tuple[float, float] | None = None
    """NDPI only: the image centre's distance from the centre of the glass."""

    def calibration(
        self, given: float | None = None, project: float | None = None, xml: float | None = None
    ) -> tuple[float, str]:
        """The pixel size from the most trusted source that has one, and that source's name."""
        if given is not None and not plausible_mpp(given):
            low, high = PLAUSIBLE_MPP
            raise UsageError(
                f"--slide-mpp is in µm per pixel, from {low} to {high:g}: not {given}."
            )
        sources = {
            "--slide-mpp": given,
            "the QuPath project": project,
            "the image": self.mpp,
            "the annotation file": xml,
        }
        for source, mpp in sources.items():
            if mpp := plausible_mpp(mpp):
                return mpp, source
        fix = "Pass --slide-mpp with its µm per pixel (about 0.25 at 40×, 0.5 at 20×)"
        raise InputError(self.path, "the pixel size is unknown", fix)


def plausible_mpp(value: float | None) -> float | None:
    """The value if a microscope could have produced it, otherwise None."""
    return value if value and PLAUSIBLE_MPP[0] <= value <= PLAUSIBLE_MPP[1] else None
