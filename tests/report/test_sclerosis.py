import pytest
from scipy.stats import binomtest

from histobridge import Scoring, UsageError
from histobridge.results.sclerosis import assess, karpinski_score, wilson_interval


@pytest.mark.parametrize(
    ("sclerotic", "total", "score"),
    [(0, 0, None), (0, 9, 0), (1, 100, 1), (19, 100, 1), (3, 15, 2), (5, 10, 2), (51, 100, 3)],
)
def test_karpinski_bands(sclerotic, total, score):
    assert karpinski_score(sclerotic, total) == score


@pytest.mark.parametrize(("count", "total"), [(0, 7), (3, 26), (9, 9)])
def test_the_interval_equals_scipys(count, total):
    assert wilson_interval(count, total) == pytest.approx(
        binomtest(count, total).proportion_ci(method="wilson")
    )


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
    assert Scoring().classes_among(classes) == expected


def test_named_classes_must_exist():
    assert Scoring(["gs"], ["ok"]).classes_among(["OK", "GS"]) == (["GS"], ["OK"])
    with pytest.raises(UsageError):
        Scoring(["typo"], ["ok"]).classes_among(["OK", "GS"])
