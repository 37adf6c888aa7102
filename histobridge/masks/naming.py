"""What a user says about the labels of masks, and what the labels mean where nothing is said."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from histobridge.classes import unpacked
from histobridge.masks.files import meaning_of_255
from histobridge.masks.pixels import color_name
from histobridge.roles import BACKGROUND_CLASS, ONLY_CLASS
from histobridge.support.text import as_names

# A shell takes # for a comment, so it may be left out, unless the rest could be a word.
_HEX_COLOR = re.compile(r"(?i)(?:#|(?=.*\d|f{6}))([0-9a-f]{6})")
_DECIMAL_COLOR = re.compile(r"\(?(\d{1,3}) *, *(\d{1,3}) *, *(\d{1,3})\)?")

log = logging.getLogger(__name__)


def as_label_name(typed: str) -> str:
    """The class of a colour typed as #FF0000, FF0000 or 255,0,0. Other text is left as it is."""
    if match := _HEX_COLOR.fullmatch(typed):
        return color_name(unpacked(int(match[1], 16)))
    if (match := _DECIMAL_COLOR.fullmatch(typed)) and max(map(int, match.groups())) < 256:
        return color_name((int(match[1]), int(match[2]), int(match[3])))
    return typed


@dataclass(frozen=True)
class LabelNames:
    """The keywords that name labels, with each colour spelled as its class is."""

    renames: dict[str, str]
    background: list[str]
    ignore: list[str]
    has_colors: bool

    @classmethod
    def of(
        cls,
        renames: Mapping[str, str] | None,
        background: Sequence[str],
        ignore: Sequence[str] = (),
    ) -> "LabelNames":
        groups = [list(renames or ()), as_names(background), as_names(ignore)]
        keys, holes, ignored = ([as_label_name(str(name)) for name in each] for each in groups)
        has_colors = any(
            str(name).startswith("#") or as_label_name(str(name)) != str(name)
            for each in groups
            for name in each
        )
        renamed = dict(zip(keys, (renames or {}).values(), strict=True))
        return cls(renamed, holes, ignored, has_colors)

    @property
    def traces_zero(self) -> bool:
        return self._names("0") or "255" in self.background

    def implied(self, classes: Collection[str], source: object) -> dict[str, str]:
        """The renames that need no saying, given the classes of all the masks of `source`."""
        implied = {} if self._names("255") else meaning_of_255(classes)
        if "0" in classes and self.traces_zero and not self._names("0"):
            is_inverted = set(classes) <= {"0", "255"}
            implied["0"] = ONLY_CLASS if is_inverted else BACKGROUND_CLASS
            if not is_inverted:
                log.warning("%s: value 0 is background too, unless `renames` names it.", source)
        return implied

    def _names(self, label: str) -> bool:
        return label in (*self.renames, *self.background, *self.ignore)
