import pytest

from histobridge import Scoring, UsageError
from histobridge.results.sclerosis import assess, karpinski_score, wilson_interval


@pytest.mark.parametrize(
    ("sclerotic", "total", "score"),
    [(0, 0, None), (0, 9, 0), (1, 100, 1), (19, 100, 1), (3, 15, 2), (5, 10, 2), (51, 100, 3)],
)
def test_karpinski_bands(sclerotic, total, score):
    assert karpinski_score(sclerotic, total) == score


def test_the_interval_solves_wilsons_equation():
    for end in wilson_interval(3, 26):
        assert abs(3 / 26 - end) == pytest.approx(1.959964 * (end * (1 - end) / 26) ** 0.5)


def test_serial_sections_are_not_more_evidence():
    counts = [(2, 12), (3, 14), (2, 13)]
    serial, separate = assess(counts, Scoring()), assess(counts, Scoring(independent_sections=True))
    assert (serial.basis_section, serial.is_adequate, serial.interval) == (
        2,
        False,
        wilson_interval(3, 14),
    )
    assert (separate.is_adequate, separate.interval) == (True, wilson_interval(7, 39))
    assert [each.score for each in serial.sections] == [1, 2, 1] and serial.pooled.score == 1


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["NonSclerotic", "Sclerotic", "Artery"], (["Sclerotic"], ["NonSclerotic"])),
        (
            ["Globally sclerosed", "non-globally sclerosed"],
            (["Globally sclerosed"], ["non-globally sclerosed"]),
        ),
        (["Non_sclerotic", "Segmental sclerosis"], None),
        (["Glomerulus"], None),
    ],
)
def test_classes_are_told_by_name_only_when_that_is_safe(classes, expected):
    found = Scoring().for_model(classes)
    assert (found and (found.sclerotic, found.non_sclerotic)) == expected


def test_named_classes_must_exist():
    named = Scoring().changed_by(Scoring(["gs"], ["ok"]), ["OK", "GS"], [])
    assert (named.sclerotic, named.non_sclerotic) == (["GS"], ["OK"])
    for wrong in (Scoring(["typo"], ["ok"]), Scoring(["gs"]), Scoring(["gs"], ["GS"])):
        with pytest.raises(UsageError):
            Scoring().changed_by(wrong, ["OK", "GS"], [])
