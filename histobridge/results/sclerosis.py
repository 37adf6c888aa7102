"""Global glomerulosclerosis and the glomerular part of the Karpinski score."""

import re
from collections.abc import Sequence

import msgspec

from histobridge.classes import Spellings
from histobridge.errors import UsageError
from histobridge.support.text import as_names

DEFAULT_MIN_GLOMERULI = 25
_KINDS = ("sclerotic", "non_sclerotic", "not_glomerular")


class Scoring(msgspec.Struct, frozen=True):
    """How glomeruli are counted. A results folder keeps it, so give only what is to change.

    A model's classes are told by their names, unless they are given.
    """

    sclerotic: Sequence[str] = ()
    non_sclerotic: Sequence[str] = ()
    independent_sections: bool | None = None
    """True if the sections are different pieces of tissue rather than serial cuts of one."""
    min_glomeruli: int | None = None
    not_glomerular: Sequence[str] = ()
    """Classes that a reviewer has drawn, and that are no glomeruli."""

    def for_model(self, classes: Sequence[str]) -> "Scoring | None":
        """With the classes filled in, or None if this is no model of glomerulosclerosis."""
        if self.sclerotic:
            return self
        guess = _guess(classes)
        return guess and msgspec.structs.replace(self, sclerotic=guess[0], non_sclerotic=guess[1])

    def changed_by(
        self, change: "Scoring", model: Sequence[str], drawn: Sequence[str]
    ) -> "Scoring":
        """Naming both kinds of glomeruli replaces both. Naming one adds to what is known."""
        known = Spellings([*model, *drawn])
        kinds = {kind: known.chosen(as_names(getattr(change, kind)), kind) for kind in _KINDS}
        named = [name for names in kinds.values() for name in names]
        if len(set(named)) < len(named):
            raise UsageError("`sclerotic`, `non_sclerotic` and `not_glomerular` share a class.")
        before = (self.for_model(model) if named else None) or self
        for kind in _KINDS[2:] if change.sclerotic and change.non_sclerotic else _KINDS:
            kinds[kind] += [name for name in getattr(before, kind) if known.add(name) not in named]
        if named and not (kinds["sclerotic"] and kinds["non_sclerotic"]):
            raise UsageError("Give both `sclerotic` and `non_sclerotic`, or neither.")
        independent = change.independent_sections
        return Scoring(
            kinds["sclerotic"],
            kinds["non_sclerotic"],
            self.independent_sections if independent is None else independent,
            change.min_glomeruli or self.min_glomeruli,
            kinds["not_glomerular"],
        )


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
    from scipy.stats import binomtest

    low, high = binomtest(count, total).proportion_ci(level, method="wilson")
    return float(low), float(high)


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
    enough = scoring.min_glomeruli or DEFAULT_MIN_GLOMERULI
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
