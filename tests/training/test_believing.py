"""Validation scores come with what it takes to believe them."""

import numpy as np
import pytest
import shapely
from scipy.stats import beta

from histobridge import import_xml, train
from histobridge.models.remarks import remarks_on
from histobridge.training.intervals import interval, match_terms, overlap_terms
from histobridge.training.splits import split_study
from tests.helpers import BLUE, RED, TISSUE, annotate, disc, painted, write_slide


@pytest.mark.parametrize(("found", "missed"), [(3, 0), (0, 3), (12, 5), (900, 100)])
def test_the_interval_of_a_plain_share_is_jeffreys(found, missed):
    terms = np.repeat([[1.0, 1.0], [0.0, 1.0]], [found, missed], axis=0)
    share = found / (found + missed)
    low, high = beta(found + 0.5, missed + 0.5).ppf([0.025, 0.975])
    assert interval(share, terms) == pytest.approx((min(low, share), max(high, share)), abs=0.04)


def test_nineteen_of_twenty_intervals_hold_the_true_f1():
    rng, held = np.random.default_rng(0), 0
    for matches in rng.binomial(30, 0.7, 200):
        low, high = interval(2 * matches / (30 + matches), match_terms(matches, 30 - matches))
        held += low <= 1.4 / 1.7 <= high
    assert 180 <= held < 200


def test_the_terms_of_dice_add_up_to_that_of_the_whole():
    drawn, found = (np.array([disc(x + shift, 0, 10) for x in (0, 25, 99)]) for shift in (0, 12))
    found[2] = disc(200, 0, 5)
    terms, both = overlap_terms(drawn, found), [*map(shapely.union_all, (drawn, found))]
    assert len(terms) == 3
    assert terms.sum(axis=0) == pytest.approx(
        [2 * (both[0] & both[1]).area, sum(shapely.area(both))]
    )


@pytest.mark.parametrize(
    ("dice", "objects", "words"),
    [(0.9, 3, "3 objects"), (0.02, 40, "hardly finds"), (None, 0, "not validated"), (0.9, 40, "")],
)
def test_a_score_that_says_little_is_called_that(dice, objects, words):
    said = remarks_on({"classes": {"A": {"dice": dice, "objects": objects}}})
    assert len(said) == bool(words) and words in "".join(said)


def test_old_and_new_slides_are_scored_apart(cli, small, tmp_path):
    def add(name, color, ground):
        shapes = [
            disc(x + len(name), y, 14) for x in range(40, 900, 50) for y in range(40, 290, 50)
        ]
        pixels = painted(920, 300, *((shape, color) for shape in shapes), ground=ground)
        slide = write_slide(tmp_path / f"{name}.tif", pixels)
        annotate(slide.with_suffix(".xml"), *(("Cell", shape) for shape in shapes))
        return slide

    options = small | {"steps": 70, "settings": {"augmentation": "flips"}}
    study = import_xml([add(name, RED, TISSUE) for name in ("a", "bb")], tmp_path / "study").study
    base = train(study, tmp_path / "base", **options)
    study = import_xml(add("other-lab", (150, 190, 230), BLUE), study.folder).study
    assert len(split_study(study, base.card).validation) == 2
    done = cli(
        "train", study.folder, "--from", base.folder, "--steps", 120, "--out", tmp_path / "new"
    )
    assert "The new model is better at 'Cell' on the new slides." in done.out
    assert "The base model is better" not in done.out and "Dice, 95%" in done.out
    assert "The new model is better" in cli("info", tmp_path / "new").out
