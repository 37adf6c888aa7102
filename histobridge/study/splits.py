"""Which patient a slide belongs to, and splits that keep each patient on one side."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from histobridge.classes import class_key
from histobridge.errors import InputError, UsageError
from histobridge.slides.discovery import SLIDE_SUFFIXES
from histobridge.study.manifest import StudySlide
from histobridge.support.files import StrPath, stem_of
from histobridge.support.tables import read_table

VALIDATION_SHARE = 0.2


def slide_key(name: str) -> str:
    """What the ways of naming a slide in a table share: with a folder or suffix, in any case."""
    file = Path(PureWindowsPath(name).name)
    return class_key(stem_of(file) if file.name.lower().endswith(SLIDE_SUFFIXES) else file.name)


def patient_finder(table: StrPath | None, pattern: str | None) -> Callable[[Path], str | None]:
    if table and pattern:
        raise UsageError("Give either `patients` or `patient_pattern`, not both.")
    if table:
        return _from_table(Path(table))
    return _from_pattern(pattern) if pattern else lambda _: None


def _from_table(table: Path) -> Callable[[Path], str]:
    patients: dict[str, str] = {}
    for row in read_table(table, ["slide", "patient"]):
        if row["slide"] and row["patient"]:
            known = patients.setdefault(slide_key(row["slide"]), row["patient"])
            if class_key(known) != class_key(row["patient"]):
                raise InputError(table, f"{row['slide']} has two patients", "Keep one row for it")

    def find(slide: Path) -> str:
        if slide_key(slide.name) not in patients:
            raise InputError(table, f"it gives no patient for {slide.name}", "Add a row for it")
        return patients[slide_key(slide.name)]

    return find


def _from_pattern(pattern: str) -> Callable[[Path], str]:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise UsageError(f"`patient_pattern` is not a regular expression: {error}.") from error

    def find(slide: Path) -> str:
        match = expression.search(slide.name)
        if not match or not (patient := match[min(expression.groups, 1)]):
            cause = f"`patient_pattern` '{pattern}' finds nothing in its name"
            raise InputError(slide, cause, "Change the pattern, or use `patients`")
        return patient

    return find


def patient_key(slide: StudySlide) -> str:
    """A slide with no patient is taken to be the only one of its own."""
    return class_key(slide.patient or slide.fingerprint)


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
    free = [g for g in groups if g[0].split == "train" and all(slide.name in new for slide in g)]
    total, training = _counts(slides), _counts([s for s in slides if s.split == "train"])
    for _ in range(max(round(VALIDATION_SHARE * len(groups)), 1) - held):
        # A patient with most of a class's objects is worth more in training.
        candidates = [
            (group, counts)
            for group, counts in zip(free, map(_counts, free), strict=True)
            if counts and all(training[name] - n >= 0.4 * total[name] for name, n in counts.items())
        ]
        if not candidates:
            return
        group, counts = max(candidates, key=lambda c: sum(training[n] == total[n] for n in c[1]))
        _hold_out(group)
        free.remove(group)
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
