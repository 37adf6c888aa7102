"""Cross-validation by patient."""

import logging
import math
import shutil
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from histobridge.errors import InputError, UsageError
from histobridge.models.folder import load_model
from histobridge.models.runtimes import choose_device, require_torch
from histobridge.study.manifest import Study, StudySlide, open_study
from histobridge.study.splits import assign_splits, patient_key
from histobridge.support.files import StrPath, check_output, real_path, set_aside, write_bytes
from histobridge.support.records import write_record
from histobridge.training.recipe import Request, chosen_recipe
from histobridge.training.run import fit_model, reserved
from histobridge.training.splits import AGAINST_ACCEPTED, classes_in, whole_part

SUMMARY = "cross-validation.json"
# The rest of a fold's time is for scoring it.
_SHARE_FOR_TRAINING = 0.9

log = logging.getLogger(__name__)


class Spread(msgspec.Struct):
    mean: float | None
    sd: float | None
    """The sample standard deviation over the folds in which the score exists."""

    def __str__(self) -> str:
        return " ± ".join(f"{x:.3f}" for x in (self.mean, self.sd) if x is not None) or "unknown"


class CrossValidation(msgspec.Struct):
    split: str
    classes: dict[str, dict[str, Spread]]
    folds: list[dict[str, dict[str, float | None]]]

    def __repr__(self) -> str:
        dice = ", ".join(f"{name} {scores['dice']}" for name, scores in self.classes.items())
        return f"<CrossValidation of {len(self.folds)} folds, {self.split}: Dice of {dice}>"


def cross_validate(
    study: StrPath | Study,
    out: StrPath,
    folds: int,
    *,
    recipe: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    mpp: float | None = None,
    seed: int = 0,
    encoder_weights: StrPath | None = None,
    device: str = "auto",
    force: bool = False,
) -> CrossValidation:
    """Train `fold-1`, `fold-2` and so on in `out`, and score each on the patients it left out.

    Each fold chooses its weights on a part of its own training data. `minutes` is for all folds
    together, and the other keywords are those of `train`. After Ctrl-C, the same call continues.
    """
    require_torch("Training")
    started, study = time.monotonic(), open_study(study)
    groups, chosen = assign_folds(study, folds), chosen_recipe(recipe, settings, mpp, None)
    request = Request(chosen, None, minutes, steps, seed, encoder_weights, choose_device(device))
    out = Path(out)
    marker = out / f".unfinished-{request.run_name((study.manifest, folds))}"
    check_output(out, force=force or marker.exists(), inputs=[study])

    from histobridge.training import distributed
    from histobridge.training.validation import validate_model

    if distributed.size() > 1:
        raise UsageError("`folds` does not run under torchrun. Start it as one process.")
    split = "split by patient" if all(slide.patient for slide in study.slides) else "split by slide"
    left_out = [[whole_part(study, slide, drawn_only=True) for slide in group] for group in groups]
    if not any(map(classes_in, left_out)):
        left_out = [[whole_part(study, slide) for slide in group] for group in groups]
        split += AGAINST_ACCEPTED
    results = []
    with _continued(out, marker, folds, force):
        for number, (group, parts) in enumerate(zip(groups, left_out, strict=True), 1):
            log.info("Fold %d of %d", number, folds)
            if not _is_finished(folder := out / f"fold-{number}"):
                rest = [replace(s, split="train") for s in study.slides if s not in group]
                assign_splits(rest, {slide.name for slide in rest})
                now, deadline = time.monotonic(), None
                if minutes:
                    share = (started + 60 * minutes - now) / (folds - number + 1)
                    deadline = now + min(share * _SHARE_FOR_TRAINING, 60 * minutes / folds)
                name = f"{real_path(out).name}-{folder.name}"
                if fit_model(study.with_slides(rest), folder, request, deadline, name):
                    raise KeyboardInterrupt
            model = load_model(folder)
            is_partial = "undrawn" in model.card.validation
            validator, validation = validate_model(
                model, study, parts, request.device, int8=False, is_partial=is_partial
            )
            results.append(validator.summary(validation))
        keys = ("dice", "precision", "recall", "f1")
        classes = {
            name: {key: _spread([fold[name][key] for fold in results]) for key in keys}
            for name in study.classes
        }
        write_record(out / SUMMARY, summary := CrossValidation(split, classes, results))
    return summary


@contextmanager
def _continued(out: Path, marker: Path, folds: int, force: bool) -> Iterator[None]:
    """While the marker is in `out`, the same call may go on there."""
    with reserved(out):
        if not marker.exists():
            set_aside(real_path(check_output(out, force=force)))
            write_bytes(marker, b"")
        try:
            yield
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                kept = sum(_is_finished(out / f"fold-{n + 1}") for n in range(folds))
                log.info("%d of %d folds are finished. The same command continues.", kept, folds)
            if list(out.iterdir()) == [marker]:
                shutil.rmtree(real_path(out))
            raise
        for leftover in out.glob(".fold-*"):  # of a fold that was killed as it finished
            shutil.rmtree(leftover)
        marker.unlink()


def _is_finished(folder: Path) -> bool:
    return folder.exists() and not load_model(folder).card.training.get("interrupted")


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
