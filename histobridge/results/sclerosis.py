"""Global glomerulosclerosis and the glomerular part of the Karpinski score."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import msgspec

from histobridge.classes import class_key
from histobridge.errors import UsageError

DEFAULT_MIN_GLOMERULI = 25


@dataclass(frozen=True)
class Scoring:
    """How glomeruli are counted. Classes are told by their names unless they are given."""

    sclerotic: Sequence[str] = ()
    non_sclerotic: Sequence[str] = ()
    independent_sections: bool = False
    """True if the sections are different pieces of tissue rather than serial cuts of one."""
    min_glomeruli: int = DEFAULT_MIN_GLOMERULI

    def classes_among(self, classes: Sequence[str]) -> tuple[list[str], list[str]] | None:
        """The sclerotic and the non-sclerotic classes, or None if this is no such model."""
        if bool(self.sclerotic) != bool(self.non_sclerotic):
            raise UsageError("Give both `sclerotic` and `non_sclerotic`, or neither.")
        if not self.sclerotic:
            return _guess(classes)
        by_key = {class_key(name): name for name in classes}
        named = [class_key(name) for name in (*self.sclerotic, *self.non_sclerotic)]
        if len(set(named)) < len(named) or not set(named) <= by_key.keys():
            known = ", ".join(classes)
            raise UsageError(
                f"`sclerotic` and `non_sclerotic` take different classes from {known}."
            )
        names = [by_key[key] for key in named]
        return names[: len(self.sclerotic)], names[len(self.sclerotic) :]


class Tally(msgspec.Struct):
    sclerotic: int
    total: int
    share: float | None
    score: int | None
    """None without glomeruli, which is not the same as 0."""

    @classmethod
    def of(cls, sclerotic: int, total: int) -> "Tally":
        return cls(
            sclerotic,
            total,
            sclerotic / total if total else None,
            karpinski_score(sclerotic, total),
        )


class Sclerosis(msgspec.Struct):
    pooled: Tally
    sections: list[Tally]
    basis: Tally
    """What the interval and adequacy rest on."""
    basis_section: int | None
    """The number of the section with most glomeruli, or None if all of them count."""
    interval: tuple[float, float] | None
    is_adequate: bool
    min_glomeruli: int


def karpinski_score(sclerotic: int, total: int) -> int | None:
    if not total:
        return None
    return (sclerotic > 0) + (5 * sclerotic >= total) + (2 * sclerotic > total)


def wilson_interval(count: int, total: int, level: float = 0.95) -> tuple[float, float]:
    z = NormalDist().inv_cdf((1 + level) / 2)
    centre = (count + z * z / 2) / (total + z * z)
    half = z * math.sqrt(count * (total - count) / total + z * z / 4) / (total + z * z)
    return max(centre - half, 0), min(centre + half, 1)


def assess(counts: Sequence[tuple[int, int]], scoring: Scoring) -> Sclerosis:
    """From each section's sclerotic and total counts.

    Serial sections show the same glomeruli again, so only the fullest one counts as evidence.
    """
    sections = [Tally.of(*pair) for pair in counts]
    pooled = Tally.of(
        sum(each.sclerotic for each in sections), sum(each.total for each in sections)
    )
    basis, number = pooled, None
    if len(sections) > 1 and not scoring.independent_sections:
        number, basis = max(enumerate(sections, 1), key=lambda pair: pair[1].total)
    interval = wilson_interval(basis.sclerotic, basis.total) if basis.total else None
    enough = scoring.min_glomeruli
    return Sclerosis(pooled, sections, basis, number, interval, basis.total >= enough, enough)


def _guess(classes: Sequence[str]) -> tuple[list[str], list[str]] | None:
    # Segmental sclerosis is not global, and arteries harden too: with those, the user must say.
    named = [name for name in classes if "sclero" in name.lower()]
    spared = [
        name
        for name in named
        if re.search(r"(?i)(?<![a-z])(non|not|no|un)[\W_]*(global|sclero)", name)
    ]
    scarred = [name for name in named if name not in spared]
    if len(scarred) == len(spared) == 1 and not re.search("(?i)segment|arter", scarred[0]):
        return scarred, spared
    return None
