"""Studies with more slides than may be open at once, and with very many classes."""

import os

import pytest

from histobridge import import_xml, train
from histobridge.training import validation
from tests.helpers import annotated_slide, disc
from tests.training.studies import lattice, study_of


def test_there_may_be_more_slides_than_open_files(small, tmp_path):
    """A25"""
    resource = pytest.importorskip("resource")
    allowed = 2 * len(os.listdir("/dev/fd")) + 20  # noqa: PTH208
    for seed in range(2 * allowed):
        annotated_slide(tmp_path / f"slides/{seed}.tif", ("A", disc(99, 99, 30)), seed=seed)
    study = import_xml(tmp_path / "slides", tmp_path / "study").study
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, limits[1]))
    try:
        model = train(study, tmp_path / "model", steps=2, settings={"batch": allowed}, **small)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(model.card.training_slides) > allowed


def test_the_search_for_a_cleanup_does_not_grow_with_the_classes(small, tmp_path, monkeypatch):
    """A25"""
    objects = [(f"Class {n % 20}", shape) for n, (_, shape) in enumerate(lattice(8, 30))]
    extract, calls = validation.extract_objects, []
    monkeypatch.setattr(
        validation, "extract_objects", lambda *a, **k: calls.append(None) or extract(*a, **k)
    )
    options = {"steps": 1, "settings": {"cleanup_per_class": True}, **small}
    model = train(study_of(tmp_path, objects), tmp_path / "model", **options)
    assert len(model.card.cleanup) == 20 and 1 < len(calls) < 10
