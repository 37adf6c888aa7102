"""Which patient a slide belongs to, and splits that keep each patient on one side."""

import re
from collections import Counter, defaultdict
from itertools import compress
from pathlib import Path

from histobridge.classes import class_key
from histobridge.errors import InputError, UsageError
from histobridge.slides.names import RowNames
from histobridge.study.manifest import StudySlide
from histobridge.support.files import StrPath, real_path
from histobridge.support.tables import read_table

VALIDATION_SHARE = 0.2


class Patients:
    """Each slide's patient, from a table or from a pattern in its file's name."""

    def __init__(self, table: StrPath | None, pattern: str | None, slides: list[Path]) -> None:
        if table and pattern:
            raise UsageError("Give either `patients` or `patient_pattern`, not both.")
        try:
            self._pattern = re.compile(pattern) if pattern else None
        except re.error as error:
            raise UsageError(f"`patient_pattern` is not a regular expression: {error}.") from error
        self._table = Path(table) if table else None
        self._patients: dict[str, list[str]] = defaultdict(list)
        if self._table:
            for row in read_table(self._table, ["slide", "patient"]):
                if row["slide"] and row["patient"]:
                    self._patients[row["slide"]].append(row["patient"])
            self._rows = RowNames(self._table, self._patients, set(map(_place, slides)))

    def of(self, slide: Path, known: str | None = None) -> str | None:
        """A slide that is not named is refused, unless its patient is `known`."""
        if self._table:
            found = [each for row in self._rows.of(_place(slide)) for each in self._patients[row]]
            if len(set(map(class_key, found))) > 1:
                raise InputError(
                    self._table, f"{slide.name} has two patients", "Keep one row for it"
                )
            if not (found or known):
                raise InputError(self._table, f"it gives no patient for {slide.name}", "Add a row")
            return found[0] if found else known
        if not self._pattern:
            return known
        match = self._pattern.search(slide.name)
        if not (patient := (match and match[min(self._pattern.groups, 1)]) or known):
            cause = f"`patient_pattern` '{self._pattern.pattern}' finds nothing in its name"
            raise InputError(slide, cause, "Change the pattern, or use `patients`")
        return patient


def _place(slide: Path) -> Path:
    return real_path(slide.parent) / slide.name


def patient_key(slide: StudySlide) -> str:
    """A slide with no patient is taken to be the only one of its own."""
    return class_key(slide.patient or slide.tile_of or slide.fingerprint)


def assign_splits(slides: list[StudySlide], new: set[str]) -> None:
    """Hold out about a fifth of the patients. Only those whose slides are all `new` may move.

    Every class stays in training, and validation gets as many of the classes as it can.
    """
    by_patient = defaultdict(list)
    for slide in sorted(slides, key=lambda slide: slide.fingerprint):
        by_patient[patient_key(slide)].append(slide)
    groups = list(by_patient.values())
    for group in groups:
        if any(slide.split == "validation" for slide in group):
            _hold_out(group)
    held = sum(group[0].split == "validation" for group in groups)
    is_free = [g[0].split == "train" and all(slide.name in new for slide in g) for g in groups]
    free = [(group, _counts(group)) for group in compress(groups, is_free)]
    total, training = _counts(slides), _counts([s for s in slides if s.split == "train"])
    for _ in range(max(round(VALIDATION_SHARE * len(groups)), 1) - held):
        # A patient with most of a class's objects is worth more in training.
        candidates = [
            (group, counts)
            for group, counts in free
            if counts and all(training[name] - n >= 0.4 * total[name] for name, n in counts.items())
        ]
        if not candidates:
            return
        group, counts = max(candidates, key=lambda c: sum(training[n] == total[n] for n in c[1]))
        _hold_out(group)
        free = [pair for pair in candidates if pair[0] is not group]
        training -= counts


def describe_split(slides: list[StudySlide]) -> str:
    if not any(slide.split == "validation" for slide in slides):
        return "a separate part of " + ("the slide" if len(slides) == 1 else "each slide")
    return "split by patient" if all(slide.patient for slide in slides) else "split by slide"


def _hold_out(group: list[StudySlide]) -> None:
    for slide in group:
        slide.split = "validation"


def _counts(slides: list[StudySlide]) -> Counter[str]:
    return sum((Counter(slide.counts) for slide in slides), Counter())
