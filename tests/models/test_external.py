"""A user's own ONNX graph, in the forms that exporters give it."""

import json

import pytest
import tifffile
import torch

from histobridge import load_model, open_results, segment
from tests.helpers import BLUE, RED, TISSUE, disc, one_line_error, painted, write_slide

SHAPES = {"Red": disc(70, 80, 30), "Blue": disc(230, 120, 40)}
MEAN, STD = [0.5, 0.4, 0.3], [0.2, 0.25, 0.3]
FORMS = {
    "logits": lambda net, x: net(x),
    "softmax": lambda net, x: net(x).softmax(1),
    "no background": lambda net, x: net(x)[:, 1:] - 2,
    "sigmoids": lambda net, x: (net(x)[:, 1:] - 2).sigmoid(),
    "half size": lambda net, x: torch.nn.functional.avg_pool2d(net(x), 2),
    "fixed size": lambda net, x: net(x),
    "channels last": lambda net, x: net(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1),
    "normalised": lambda net, x: net(
        x * torch.tensor(STD).view(3, 1, 1) + torch.tensor(MEAN).view(3, 1, 1)
    ),
    "labels": lambda net, x: net(x).argmax(1),
}


class Graph(torch.nn.Module):
    def __init__(self, form):
        super().__init__()
        self.form = form

    def forward(self, image):
        weight = 10 * torch.tensor([[0.0, 0, 0], [1, -1, -1], [-1, -1, 1]])[..., None, None]
        bias = torch.tensor([2.0, 0, 0])
        return FORMS[self.form](lambda x: torch.nn.functional.conv2d(x, weight, bias), image)


def own_model(folder, form, **fields):
    folder.mkdir()
    is_last = form == "channels last"
    axes = {} if form == "fixed size" else {"x": {2 - is_last: "h", 3 - is_last: "w"}}
    sample = torch.zeros((1, 64, 64, 3) if is_last else (1, 3, 64, 64))
    options = {"input_names": ["x"], "dynamic_axes": axes, "dynamo": False}
    torch.onnx.export(Graph(form), (sample,), folder / "net.onnx", **options)
    if form == "normalised":
        fields["normalisation"] = {"mean": MEAN, "std": STD}
    described = {"classes": ["Red", "Blue"], "mpp": 1} | fields
    (folder / "model.json").write_text(json.dumps(described), "utf-16")
    return folder


@pytest.fixture
def slide(tmp_path):
    pixels = painted(301, 203, (SHAPES["Red"], RED), (SHAPES["Blue"], BLUE), ground=TISSUE)
    return write_slide(tmp_path / "a.tif", pixels)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", list(FORMS)[:-1])
def test_every_form_finds_the_same_objects(slide, tmp_path, form):
    segment(slide, own_model(tmp_path / "model", form), tmp_path / "out")
    results = open_results(tmp_path / "out")
    objects = results.objects(results.finished[0])
    assert objects.classes.tolist() == list(SHAPES)
    for found, expected in zip(objects.geometries, SHAPES.values(), strict=True):
        assert found.hausdorff_distance(expected) < 1.5
    labels = load_model(tmp_path / "model").predict(tifffile.imread(slide)).argmax(axis=0)
    assert labels[[0, 80, 120], [0, 70, 230]].tolist() == [0, 1, 2]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("form", "fields", "words"),
    [
        ("logits", {"classes": ["One"]}, "3 channel(s)"),
        ("logits", {"mpp": None}, "mpp"),
        ("logits", {"normalization": {}}, "normalization"),
        ("labels", {}, "not a map of scores"),
    ],
)
def test_a_wrong_description_gives_one_line(cli, slide, tmp_path, form, fields, words):
    model = own_model(tmp_path / "model", form, **fields)
    one_line_error(cli("segment", slide, "--model", model, "--out", tmp_path / "out"), words)
    assert not (tmp_path / "out").exists()
