"""The names under which masks are kept beside their images."""

import os
import re
from pathlib import Path

from histobridge.support.files import stem_of

_WORD = r"masks?|labels?|anno(?:tations?)?|gt|ground[-_ ]?truths?"
# Images have these in their names too, and so do their folders.
_WEAK_WORD = r"labell?ed|seg(?:mentations?)?|inst(?:ances?)?|class(?:es|img)?|types?|sem(?:antic)?"
_KIND = rf"(?:bin(?:ary)?|cp|evaluation|nuclei|{_WORD}|{_WEAK_WORD})[-_ ]?(?=mask|label|seg)"
_ENDING = re.compile(
    rf"(?i)[-_. ]+(?:{_KIND})?(?:{_WORD}|{_WEAK_WORD})(?:[-_ ]?(?:maps?|nonconvex))?$"
)
_BEGINNING = re.compile(rf"(?i)^(?:{_WORD})[-_ ]+")
_FOLDER = re.compile(rf"(?i)(?:{_WORD}|{_WEAK_WORD})(?:[-_ ]?(?:maps?|masks?))?")
_IMAGE_WORD = re.compile(r"(?i)^(?:img|image)[-_ ]+|[-_. ]+(?:img|image|wsi)$")
_IMAGE_FOLDERS = ("images", "Images", "image", "imgs", "img", "slides", "Slide", "tiles")
_TILE = re.compile(r"(.+) \[(?:d=[\d.,]+,)?x=-?\d+,y=-?\d+,w=\d+,h=\d+")
_FOLDERS_UPWARDS = 3
_MOST_LABEL_COLORS = 256


def mask_stem(path: Path) -> str:
    """The stem of the image that a mask is named after: 'a' for a_mask.png or mask_a.png."""
    stem = stem_of(path)
    shorter = (mark.sub("", stem) for mark in (_ENDING, _BEGINNING))
    return next((each for each in shorter if each not in (stem, "")), stem)


def image_stem(path: Path) -> str:
    """What an image shares with its mask: 'a' for a_img.jpg, as for a.jpg."""
    return _IMAGE_WORD.sub("", stem_of(path), count=1) or stem_of(path)


def is_mask_name(path: Path) -> bool:
    """Its name or a folder's says so. It is a mask only if there is an image for it too."""
    if mask_stem(path) != stem_of(path):
        return True
    folders = path.absolute().parents[:_FOLDERS_UPWARDS]
    is_named = re.fullmatch(_WORD, folders[0].name, re.I)
    return bool(is_named) or any(_has_images_beside(each, folders[0]) for each in folders)


def _has_images_beside(folder: Path, below: Path) -> bool:
    """As masks/train has images/train, or train_labels has train_images."""
    if not _FOLDER.search(folder.name):
        return False
    names = {_FOLDER.sub(word, folder.name, count=1) for word in _IMAGE_FOLDERS}
    places = (folder.with_name(name) / below.relative_to(folder) for name in names)
    return any(map(os.path.isdir, places))


def tiled_slide(tile: Path) -> str | None:
    """The name of the slide that QuPath cut this tile from, if it is one."""
    return found[1] if (found := _TILE.match(tile.name)) else None


def looks_like_labels(picture: Path) -> bool:
    """One channel, or so few colours that no camera took it."""
    from PIL import Image

    try:
        with Image.open(picture) as image:
            return len(image.getbands()) == 1 or bool(image.getcolors(_MOST_LABEL_COLORS))
    except (OSError, ValueError, Image.DecompressionBombError):
        return False  # whoever opens it as a slide names the cause
