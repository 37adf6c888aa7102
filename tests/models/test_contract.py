"""What every architecture must do."""

import numpy as np
import pytest
import torch

from histobridge import HistobridgeError, InputError, load_model
from histobridge.models import devices
from histobridge.models.card import Architecture, ModelCard
from histobridge.models.encoder import load_encoder_weights
from histobridge.models.folder import CARD, GRAPH, save_network
from histobridge.models.networks import ARCHITECTURES, build_network
from histobridge.models.runtimes import OnnxRuntime, TorchRuntime
from histobridge.models.segnet import unpool
from histobridge.records import write_record
from histobridge.training.recipe import load_recipe, recipe_names

CASES = {name: load_recipe(name).architecture or Architecture() for name in recipe_names()}
CASES["auto-fine"] = Architecture(options={"output_stride": 2})


@pytest.fixture(scope="module", params=CASES)
def saved(request, tmp_path_factory):
    torch.manual_seed(0)
    architecture, folder = CASES[request.param], tmp_path_factory.mktemp("model")
    network = build_network(architecture, 3)
    for layer in network.modules():  # fresh batch norms would hide a failure to save them
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    network(torch.rand(2, 3, 96, 96))
    save_network(network, folder)
    card = ModelCard(
        classes=["A", "B"],
        colors={},
        mpp=2,
        architecture=architecture,
        stride=network.stride,
        margin=0,
    )
    write_record(folder / CARD, card)
    return network, folder


def test_every_architecture_is_covered():
    assert {each.name for each in CASES.values()} == set(ARCHITECTURES)


@pytest.mark.parametrize("size", [(1, 1), (33, 47), (64, 64)])
def test_any_size_comes_back_the_same(saved, size):
    assert saved[0](torch.rand(2, 3, *size)).shape == (2, 3, *size)


def test_every_parameter_gets_a_gradient(saved):
    network = load_model(saved[1]).network.train()
    network(torch.rand(2, 3, 65, 70)).square().mean().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in network.parameters())


def test_a_loaded_model_gives_the_same_logits(saved):
    model, image = load_model(saved[1]), torch.rand(1, 3, 40, 50)
    assert (model.mpp, model.classes) == (2, ["A", "B"])
    assert torch.equal(model.network(image), saved[0](image))


@pytest.mark.parametrize("size", [(45, 83), (96, 64)])
def test_onnx_equals_torch(saved, size):
    image = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    expected = TorchRuntime(load_model(saved[1]).network, "cpu").logits(image)
    difference = np.abs(OnnxRuntime(saved[1] / GRAPH).logits(image) - expected)
    # Rounding can move one of SegNet's maxima to a neighbour, which changes a few pixels.
    assert np.quantile(difference, 0.9) < 2e-3 * expected.std()


def test_unpooling_equals_torchs():
    pooled, indices = torch.nn.functional.max_pool2d(torch.rand(2, 3, 8, 6), 2, return_indices=True)
    assert torch.equal(
        unpool(pooled, indices), torch.nn.functional.max_unpool2d(pooled, indices, 2)
    )


def test_encoder_weights_load_from_a_file(tmp_path):
    from safetensors.torch import save_file

    weights = build_network(CASES["deeplab"], 2).body.encoder.state_dict()
    save_file(weights, tmp_path / "w.safetensors")
    network = build_network(Architecture(), 2)
    load_encoder_weights(network, tmp_path / "w.safetensors")
    assert torch.equal(
        network.body.encoder.layer3[1].conv2.weight, weights["layer3.1.conv2.weight"]
    )
    (tmp_path / "w.pth").write_bytes(b"a pickle")
    with pytest.raises(InputError, match="safetensors"):
        load_encoder_weights(network, tmp_path / "w.pth")


def test_an_unreachable_hub_names_the_flag(monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    with pytest.raises(HistobridgeError, match="--encoder-weights"):
        load_encoder_weights(build_network(Architecture(), 2), None)


def test_a_gpu_that_torch_cannot_use_is_mentioned(monkeypatch, caplog):
    monkeypatch.setattr(devices, "_driver_sees_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert devices.choose_device() == "cpu"
    assert "A GPU is present" in caplog.text
    with pytest.raises(HistobridgeError, match="--device cpu"):
        devices.choose_device("cuda")
