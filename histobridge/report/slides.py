"""Finding again the slide that a result was made from."""

import glob
from itertools import chain
from pathlib import Path

from histobridge.files import StrPath
from histobridge.raster.slides import Slide, open_slide
from histobridge.results import Results, SlideOutcome


def find_slide(results: Results, outcome: SlideOutcome, folder: StrPath | None) -> Slide | None:
    """Open it where it was, or by name anywhere under `folder`."""
    path = results.slide_path(outcome)
    elsewhere = Path(folder).rglob(glob.escape(path.name)) if folder else ()
    for candidate in filter(Path.is_file, chain([path], elsewhere)):
        slide = open_slide(candidate)
        if slide.fingerprint() == outcome.fingerprint:
            return slide
        slide.image.close()
    return None
