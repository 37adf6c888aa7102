"""Whether two results differ by more than chance, from their scores on the same slides."""

from collections.abc import Sequence

import msgspec
import numpy as np

from histobridge.evaluation.metrics import AnyClassScores, ClassScores, Score, mean
from histobridge.support.text import counted

METRICS = {"dice": "Dice", "f1": "F1", "aji": "AJI", "panoptic_quality": "PQ"}
_LEVEL = 0.95
# Two slides give a spread, but nothing that could show it to be a fluke.
_FEWEST_SLIDES = 3
_TIE = 1e-9

_Scored = ClassScores | AnyClassScores


class Difference(msgspec.Struct):
    """One score of the first result, A, and of the one that it is compared against, B."""

    a: Score
    """The mean over the slides, as is `b`."""
    b: Score
    difference: Score
    """A minus B."""
    interval: tuple[float, float] | None
    """The 95% interval of the difference, or None if the slides cannot give one."""
    p_value: Score
    beyond_chance: bool
    slides: int
    """Those on which the reference has such objects, and both have this score."""
    objects: int
    """The reference's, on those slides."""
    a_wins: int
    b_wins: int
    ties: int
    empty_slides: int
    """Those on which the reference has no such object. They are in no figure above."""
    a_extra: int
    """What A found on the empty slides."""
    b_extra: int
    verdict: str


def differences(pairs: Sequence[tuple[_Scored, _Scored]]) -> dict[str, Difference]:
    """For each metric, from A's and B's scores on each slide."""
    return {metric: _difference(pairs, metric) for metric in METRICS}


def _objects(scores: _Scored) -> int:
    return scores.true_positives + scores.false_negatives


def _difference(pairs: Sequence[tuple[_Scored, _Scored]], metric: str) -> Difference:
    # Finding nothing where there is nothing has no score, so only mistakes would count there.
    empty = [pair for pair in pairs if not any(map(_objects, pair))]
    used = [
        pair
        for pair in pairs
        if any(map(_objects, pair)) and None not in (getattr(each, metric) for each in pair)
    ]
    a, b = ([getattr(pair[side], metric) for pair in used] for side in (0, 1))
    gaps = np.subtract(a, b)
    wins, losses = int((gaps > _TIE).sum()), int((gaps < -_TIE).sum())
    interval, p_value = _tested(gaps)
    found = Difference(
        a=mean(a),
        b=mean(b),
        difference=mean(gaps.tolist()),
        interval=interval,
        p_value=p_value,
        beyond_chance=p_value is not None and p_value < 1 - _LEVEL,
        slides=len(used),
        objects=sum(max(map(_objects, pair)) for pair in used),
        a_wins=wins,
        b_wins=losses,
        ties=len(used) - wins - losses,
        empty_slides=len(empty),
        a_extra=sum(pair[0].false_positives for pair in empty),
        b_extra=sum(pair[1].false_positives for pair in empty),
        verdict="",
    )
    found.verdict = _verdict(found, METRICS[metric])
    if found.a_extra or found.b_extra:
        found.verdict += (
            f" That leaves out {counted(len(empty), 'slide')} with nothing to find, where A has "
            f"{counted(found.a_extra, 'extra object')} and B has {found.b_extra:,}."
        )
    return found


def _tested(gaps: np.ndarray) -> tuple[tuple[float, float] | None, Score]:
    """The interval and p value of a paired t test."""
    if len(gaps) < _FEWEST_SLIDES:
        return None, None
    from scipy import stats

    if np.ptp(gaps) <= _TIE:
        # An interval of no width would claim certainty. The signs can still be tested.
        is_tie = abs(gaps[0]) <= _TIE
        return None, None if is_tie else float(stats.binomtest(len(gaps), len(gaps)).pvalue)
    test = stats.ttest_1samp(gaps, 0)
    low, high = np.clip(test.confidence_interval(_LEVEL), -1, 1).tolist()
    return (low, high), float(test.pvalue)


def _verdict(found: Difference, name: str) -> str:
    if found.difference is None:
        return f"No slide has a {name} to compare."
    slides, better = counted(found.slides, "slide"), "A" if found.difference > 0 else "B"
    if found.slides < _FEWEST_SLIDES:
        return f"With only {slides}, a difference in {name} cannot be told from chance."
    if found.ties == found.slides:
        return f"A and B have the same {name} on all {slides}."
    gap = f"{abs(found.difference):.3f}" if abs(found.difference) >= 0.0005 else "under 0.001"
    where = f"over {slides}" if found.interval else f"on each of {slides}"
    if found.beyond_chance:
        return f"{better} has the better {name}, by {gap} {where}, which is more than chance."
    return f"The difference in {name}, {gap} {where}, cannot be told from chance."
