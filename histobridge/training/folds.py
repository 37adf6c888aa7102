"""Cross-validation by patient."""

import dataclasses
import logging
import math
import statistics
import time
from collections import Counter, defaultdict
from typing import Any

import msgspec
from msgspec.structs import replace

from histobridge.errors import InputError, UsageError
from histobridge.study.manifest import Study, StudySlide, open_study
from histobridge.study.splits import assign_splits, patient_key
from histobridge.support.files import StrPath, atomic_output, check_output
from histobridge.support.records import write_record
from histobridge.training.parts import whole_parts
from histobridge.training.request import checked_request

SUMMARY = "cross-validation.json"

log = logging.getLogger(__name__)


class Spread(msgspec.Struct):
    mean: float | None
    sd: float | None
    """The sample standard deviation over the folds in which the score exists."""


class CrossValidation(msgspec.Struct):
    split: str
    classes: dict[str, dict[str, Spread]]
    folds: list[dict[str, dict[str, float | None]]]


def cross_validate(
    study: StrPath, out: StrPath, folds: int, *, force: bool = False, **options: Any
) -> CrossValidation:
    """Train `fold-1`, `fold-2` and so on in `out`, and score each on the patients it left out.

    Each fold chooses its weights on a part of its own training data. `minutes` is for all folds
    together. The other keywords are those of `train`.
    """
    started, source = time.monotonic(), open_study(study)
    out = check_output(out, force=force, inputs=[source.folder])
    groups = assign_folds(source, folds)
    request = checked_request(**options)
    if request.earlier:
        raise UsageError("`folds` cannot start `from_model` a model, which may have seen any fold.")

    from histobridge.training import team
    from histobridge.training.fitting import fit_model
    from histobridge.training.validation import Validator, summary_of

    if team.size() > 1:
        raise UsageError("`folds` does not run under torchrun. Start it as one process.")
    results = []
    with atomic_output(out) as folder:
        for number, left_out in enumerate(groups, 1):
            log.info("Fold %d of %d", number, folds)
            rest = [
                replace(slide, split="train") for slide in source.slides if slide not in left_out
            ]
            assign_splits(rest, {slide.name for slide in rest})
            now, deadline = time.monotonic(), None
            if request.minutes:
                deadline = now + (started + 60 * request.minutes - now) / (folds - number + 1) * 0.9
            name = f"fold-{number}"
            job = fit_model(
                source.with_slides(rest),
                folder / name,
                request,
                deadline,
                out.with_name(f"{out.name}-{name}"),
            )
            scorer = Validator(
                dataclasses.replace(job, study=source), whole_parts(source.with_slides(left_out))
            )
            results.append(summary_of(scorer.run(job.runtimes(), math.inf).scores))
        summary = CrossValidation(
            "split by patient"
            if all(slide.patient for slide in source.slides)
            else "split by slide",
            {
                name: {
                    key: _spread([fold[name][key] for fold in results])
                    for key in ("dice", "precision", "recall", "f1")
                }
                for name in source.classes
            },
            results,
        )
        write_record(folder / SUMMARY, summary)
    return summary


def assign_folds(study: Study, folds: int) -> list[list[StudySlide]]:
    """Patients with the rarest classes are dealt first, each to the fold with least of them."""
    if folds < 2:
        raise UsageError(f"`folds` takes 2 or more, not {folds}.")
    patients = defaultdict(list)
    for slide in sorted(study.slides, key=lambda slide: slide.fingerprint):
        patients[patient_key(slide)].append(slide)
    if len(patients) < folds:
        cause = f"it has {len(patients)} patient(s), too few for {folds} folds"
        raise InputError(study.folder, cause, "Use fewer folds, or import more slides")
    holders = Counter(
        name for group in patients.values() for name in {n for s in group for n in s.counts}
    )

    def rarest(group: list[StudySlide]) -> tuple[float, str]:
        return min(
            ((holders[n], n) for slide in group for n in slide.counts), default=(math.inf, "")
        )

    groups: list[list[StudySlide]] = [[] for _ in range(folds)]
    for group in sorted(patients.values(), key=rarest):
        name = rarest(group)[1]
        min(
            groups, key=lambda fold: (bool(fold), sum(name in s.counts for s in fold), len(fold))
        ).extend(group)
    return groups


def _spread(scores: list[float | None]) -> Spread:
    known = [score for score in scores if score is not None]
    return Spread(
        statistics.fmean(known) if known else None,
        statistics.stdev(known) if len(known) > 1 else None,
    )
