"""Segment, correct, review and fine-tune, on synthetic slides."""

import shutil

import numpy as np
import pytest
import shapely

import histobridge
from tests.helpers import RED, TISSUE, annotate, disc, painted, write_slide
from tests.results.corrections import VIEWERS

SMALL = {"patch": 64, "batch": 4, "validations": 2, "architecture.options": {"stages": 2}}
# From scratch and in so few steps, a network under changes of stain does not always learn this.
SMALL |= {"augmentation": "flips", "optimiser.encoder_share": 1}
SIZE, STRIPES = (600, 300), range(-16, 16, 5)


def make_slide(path, seed, decoy_share):
    """Solid red discs are the objects. Decoys are red too, but have dark stripes."""
    rng, shapes, objects, decoys = np.random.default_rng(seed), [], [], []
    for x in range(50, SIZE[0], 70):
        for y in range(45, SIZE[1], 70):
            at = (x + rng.integers(-6, 7), y + rng.integers(-6, 7))
            shapes.append((disc(*at, 16), RED))
            is_decoy = rng.random() < decoy_share
            (decoys if is_decoy else objects).append(at)
            if is_decoy:
                bars = [shapely.box(at[0] + left, 0, at[0] + left + 2, SIZE[1]) for left in STRIPES]
                shapes.append((shapely.union_all(bars) & disc(*at, 16), (140, 20, 20)))
    write_slide(path, painted(*SIZE, *shapes, ground=TISSUE))
    return objects, decoys


def hits(results, points):
    outlines = results.objects(results.finished[0]).geometries
    return [at for at in points if shapely.intersects(outlines, disc(*at, 12)).any()]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    objects, _ = make_slide(folder / "a.tif", 0, 0)
    annotate(folder / "a.xml", *(("Disc", disc(*at, 16)) for at in objects))
    histobridge.import_xml(folder, folder / "study")
    options = {"settings": SMALL, "steps": 120, "encoder_weights": "none"}
    histobridge.train(folder / "study", folder / "model", **options)
    return folder


@pytest.mark.parametrize("viewer", VIEWERS)
def test_a_corrected_kind_of_mistake_becomes_rarer(cli, first, tmp_path, viewer):
    home = shutil.copytree(first, tmp_path / "home")
    _, to_correct = make_slide(tmp_path / "b.tif", 1, 0.5)
    objects, decoys = make_slide(tmp_path / "unseen.tif", 2, 0.5)

    def segmented(slide, model, **options):
        out = tmp_path / f"{slide}-{model}"
        return histobridge.segment(tmp_path / f"{slide}.tif", home / model, out, **options).results

    results = segmented("b", "model", exports=[viewer])
    whole = ("Reviewed", shapely.box(0, 0, *SIZE))
    VIEWERS[viewer](results.folder, "b", delete=hits(results, to_correct), add=[whole])
    assert cli("review", results.folder, "--into", home / "study").status == 0
    tuning = cli(
        "train", home / "study", "--from", home / "model", "--steps", 250, "--out", home / "tuned"
    )
    assert tuning.status == 0 and "The base model," in tuning.out

    before, after = (segmented("unseen", model, report=False) for model in ("model", "tuned"))
    assert len(hits(before, decoys)) > 0.8 * len(decoys)
    assert len(hits(after, decoys)) < 0.2 * len(decoys)
    assert hits(after, objects) == objects
    scores = histobridge.load_model(home / "tuned").card.validation
    assert scores["classes"]["Disc"]["dice"] > scores["earlier"]["Disc"]["dice"]
