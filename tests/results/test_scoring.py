"""The glomerulosclerosis score through a review."""

import json

import pytest

import histobridge
from histobridge.support.tables import read_table
from tests.helpers import disc, one_line_error, write_color_model
from tests.results.cohort import NOTHING, A
from tests.results.corrections import VIEWERS

NAMED = ("--sclerotic", "red", "--non-sclerotic", "Blue")


def test_the_scoring_is_kept(cohort):
    """A14"""
    cohort.segment(*NAMED, "--min-glomeruli", 5)
    cohort.correct(reclassify=[(A[0], "Blue")])
    for command in (("review",), ("report", "--independent-sections"), ("review",)):
        assert cohort.cli(command[0], cohort.results, *command[1:]).status == 0
        sclerosis = cohort.summary()["sclerosis"]
        assert (sclerosis["pooled"]["sclerotic"], sclerosis["is_adequate"]) == (5, True)
    assert histobridge.open_results(cohort.results).record.scoring.independent_sections


@pytest.mark.parametrize("viewer", VIEWERS)
@pytest.mark.parametrize("names", [("Sclerotic ", "non  sclerotic"), ("Necrosis*", "A:b")])
def test_a_models_classes_are_the_same_everywhere(cohort, viewer, names):
    """A15"""
    cohort.model = write_color_model(cohort.home / "model", names)
    cohort.segment()
    cohort.correct(viewer)
    assert cohort.row().items() >= NOTHING.items()
    cohort.correct(viewer, delete=[A[0]])
    assert cohort.row().items() >= (NOTHING | {"accepted": 5, "deleted": 1}).items()
    row = read_table(cohort.results / "slides.csv", ["slide"])[0]
    assert list(row.values())[3:] == ["5", "0"]
    if names[0] == "Sclerotic ":
        assert cohort.summary()["sclerosis"]["pooled"]["score"] == 3


@pytest.mark.parametrize("name", ["Segmental", ""])
@pytest.mark.parametrize(("flag", "total"), [("--non-sclerotic", 7), ("--not-glomerular", 6)])
def test_there_is_no_score_until_a_new_class_is_assigned(cohort, name, flag, total):
    """A16"""
    cohort.model = write_color_model(cohort.home / "model", ("Sclerotic", "Non-sclerotic"))
    cohort.segment()
    cohort.correct("qupath", add=[(name, disc(35, 90, 15))])
    label = name or "Unclassified"
    assert label in cohort.review().err and cohort.summary()["sclerosis"] is None
    for page in ("index.html", "slide-a.html"):
        assert f"name {label} with --sclerotic" in (cohort.results / "report" / page).read_text(
            "utf-8"
        )
    assert json.loads((cohort.results / "report/summary.json").read_bytes())[1]["sclerosis"]
    one_line_error(cohort.review(flag, "Typo", status=2), "Typo", status=2)
    for flags in ((flag, label.upper()), ()):
        cohort.review(*flags)
        assert cohort.summary()["sclerosis"]["pooled"]["total"] == total
