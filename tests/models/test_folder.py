"""A `Model` as a notebook uses it, and damaged model folders."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch

from histobridge import InputError, UsageError, load_model, segment
from histobridge.models.card import Architecture, ModelCard, NetworkCard
from histobridge.models.folder import CARD, save_network
from histobridge.models.networks import new_network
from histobridge.support.records import write_record
from tests.helpers import BLUE, RED, TISSUE, disc, painted, write_color_model, write_slide

STORED = Path(__file__).parents[1] / "data/format-1"
IMAGE = painted(301, 203, (disc(70, 80, 30), RED), (disc(230, 120, 40), BLUE), ground=TISSUE)


def test_a_model_describes_itself_and_stands_for_its_folder(color_model):
    model = load_model(color_model)
    assert repr(model) == f"<Model {color_model}: Red, Blue; custom at 1 µm>"
    assert Path(model) == color_model and load_model(model) is model


def test_class_names_are_tidied_throughout(tmp_path):
    """A15"""
    cleanup = [{"classes": ["sclerotic"], "steps": {"min_area": 5}}]
    names = ("Sclerotic ", "Non  sclerotic")
    folder = write_color_model(tmp_path / "m", names, cleanup=cleanup, detections=["SCLEROTIC"])
    card = load_model(folder).card
    assert card.classes == list(card.colors) == ["Sclerotic", "Non sclerotic"]
    assert card.cleanup[0].classes == card.detections == ["Sclerotic"]
    with pytest.raises(InputError, match="a class twice"):
        load_model(write_color_model(tmp_path / "twice", ("Tumor", "tumor ")))


@pytest.mark.parametrize("mpp", [1, 0.5])
def test_predict_finds_what_segment_does(color_model, tmp_path, mpp):
    slide = write_slide(tmp_path / "a.tif", IMAGE, mpp)
    segment(slide, color_model, tmp_path / "out", exports="mask", report=False)
    mask, step = tifffile.imread(tmp_path / "out/a.mask.ome.tif"), round(1 / mpp)
    found = load_model(color_model).predict(IMAGE, mpp=mpp)
    assert found.shape == (3, 203, 301) and set(np.unique(mask)) == {0, 1, 2}
    np.testing.assert_allclose(found.sum(axis=0), 1, atol=1e-5)
    differs = found.argmax(axis=0) != mask.repeat(step, 0).repeat(step, 1)[:203, :301]
    # At another pixel size, probabilities are interpolated where the mask has whole pixels.
    assert differs.mean() <= (0 if mpp == 1 else 0.005)


@pytest.fixture(scope="module")
def stored_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(STORED / "models.tar.xz", folder, filter="data")
    return folder / "models"


@pytest.mark.parametrize("kind", ["resnet-fpn", "joint", "context", "two-stage"])
def test_predict_agrees_with_segment_for_every_method(stored_models, tmp_path, kind):
    model = load_model(stored_models / kind)
    image = tifffile.imread(STORED / "slides/c.tif")
    slide = write_slide(tmp_path / "a.tif", image, model.mpp)
    options = {"exports": "mask", "cleanup": "none", "keep_glass": True, "report": False}
    segment(slide, model, tmp_path / "out", **options)
    mask, found = tifffile.imread(tmp_path / "out/a.mask.ome.tif"), model.predict(image)
    # `segment` keeps a pixel if all classes together outweigh the background.
    sure = found.max(axis=0) > 0.6
    assert (mask[sure] > 0).any() and (found.argmax(axis=0) == mask)[sure].mean() > 0.999


@pytest.mark.parametrize(
    ("image", "options", "keyword"),
    [(IMAGE / 255, {}, "image"), (IMAGE[..., 0], {}, "image"), (IMAGE, {"mpp": 0}, "mpp")],
)
def test_predict_refuses_what_it_would_misread(color_model, image, options, keyword):
    with pytest.raises(UsageError, match=f"`{keyword}`"):
        load_model(color_model).predict(image, **options)


def write_network(folder, network, card):
    folder.mkdir()
    save_network(network, card, folder, "model")
    write_record(
        folder / CARD, ModelCard(classes=["A"], colors={}, mpp=1, networks={"model": card})
    )
    return folder


def test_the_margin_hides_the_seams_between_tiles(tmp_path):
    blur = torch.nn.Conv2d(3, 2, 15, padding=7)
    with torch.no_grad():
        blur.weight.zero_()[1, 0] = 0.1
        blur.bias[:] = torch.tensor([11.0, 0])
    card = NetworkCard(architecture=Architecture(), outputs=2, margin=7, tile=64)
    image = np.random.default_rng(0).integers(0, 256, (150, 200, 3), np.uint8)
    whole = blur(torch.tensor(image).permute(2, 0, 1) / 255).softmax(0).detach().numpy()
    tiled = load_model(write_network(tmp_path / "m", blur, card)).predict(image)
    np.testing.assert_allclose(tiled, whole, atol=1e-4)

    slide = write_slide(tmp_path / "a.tif", image)
    for margin, is_seamless in ((None, True), (0, False)):
        out = tmp_path / str(margin)
        options = {"exports": "mask", "keep_glass": True, "report": False}
        segment(slide, tmp_path / "m", out, margin=margin, **options)
        differs = tifffile.imread(out / "a.mask.ome.tif") != whole.argmax(axis=0)
        assert (differs.mean() < 0.001) == is_seamless


@pytest.fixture(scope="module")
def whole_model(tmp_path_factory):
    network, card = new_network(Architecture(options={"stages": 2}), 2)
    return write_network(tmp_path_factory.mktemp("whole") / "model", network, card)


@pytest.mark.parametrize("length", [None, 0, 100], ids=["missing", "empty", "cut"])
@pytest.mark.parametrize("name", [CARD, "model.onnx", "model.safetensors"])
def test_a_damaged_file_is_an_input_error(whole_model, tmp_path, name, length):
    path = shutil.copytree(whole_model, tmp_path / "model") / name
    if length is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=name):
        load_model(path.parent).load_network("model")
        segment(write_slide(tmp_path / "a.tif", IMAGE), path.parent, tmp_path / "out")


@pytest.mark.parametrize(
    "change", [{"classes": ["A", "B"]}, {"networks": {}}, {"mpp": "fine"}, {"classes": [" "]}]
)
def test_a_card_that_does_not_fit_is_an_input_error(whole_model, tmp_path, change):
    path = shutil.copytree(whole_model, tmp_path / "model") / CARD
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(InputError, match=CARD):
        load_model(path.parent)
