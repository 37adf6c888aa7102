"""The names under which masks are kept beside their images."""

import re
from pathlib import Path

from histobridge.support.files import stem_of

_WORD = (
    r"(?:masks?|labels?|labell?ed|anno(?:tations?)?|seg(?:mentations?)?|gt|inst(?:ances?)?"
    r"|ground[-_ ]?truth|class(?:es)?)"
)
_MARK = re.compile(rf"(?i)^{_WORD}[-_ ]|[-_. ]{_WORD}$")
_FOLDER = re.compile(rf"(?i)(?:.*[-_ ])?{_WORD}")
_MOST_LABEL_COLORS = 256


def mask_stem(path: Path) -> str:
    """The stem of the image that a mask is named after: 'a' for a_mask.png or mask_a.png."""
    return _MARK.sub("", stem_of(path), count=1)


def is_mask_name(path: Path) -> bool:
    """Its name or its folder's says so. It is a mask only if there is an image for it too."""
    return mask_stem(path) != stem_of(path) or bool(_FOLDER.fullmatch(path.absolute().parent.name))


def looks_like_labels(picture: Path) -> bool:
    """One channel, or so few colours that no camera took it."""
    from PIL import Image

    try:
        with Image.open(picture) as image:
            return len(image.getbands()) == 1 or bool(image.getcolors(_MOST_LABEL_COLORS))
    except (OSError, ValueError, Image.DecompressionBombError):
        return False  # whoever opens it as a slide names the cause
