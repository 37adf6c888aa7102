"""What every architecture must do."""

import time

import numpy as np
import pytest
import torch

from histobridge import HistobridgeError, InputError, load_model
from histobridge.models import runtimes
from histobridge.models.card import Architecture, ModelCard
from histobridge.models.folder import CARD, save_network
from histobridge.models.networks import ARCHITECTURES, new_network
from histobridge.models.networks.baselines import unpool
from histobridge.models.networks.encoders import load_encoder_weights
from histobridge.models.runtimes import OnnxRuntime, TileTooLargeError
from histobridge.models.torch_runtime import TorchRuntime
from histobridge.raster.grid import Window
from histobridge.support.parallel import map_ahead
from histobridge.support.records import write_record
from histobridge.training.recipe import load_recipe, recipe_names

RECIPES = {name: load_recipe(name) for name in recipe_names()}
CASES = {name: recipe.architecture or Architecture() for name, recipe in RECIPES.items()}
CASES |= {
    f"{name} aggregator": r.second_stage.architecture
    for name, r in RECIPES.items()
    if r.second_stage
}
SMALL_CONTEXT = CASES["context-light"].options
CASES |= {f"context {v}": Architecture("context", SMALL_CONTEXT | {"variant": v}) for v in "AEFHJ"}
CASES["context both ways"] = Architecture("context", SMALL_CONTEXT | {"order": "bidirectional"})
CASES |= {
    f"{name} to stride {stride}": Architecture(options={"encoder": name, "output_stride": stride})
    for name, stride in [("convnext-atto", 2), ("convnext-atto", 4)]
}
del CASES["multires"]  # its experts are the unet


@pytest.fixture(scope="module", params=CASES)
def saved(request, tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("model")
    network, card = new_network(CASES[request.param], 2)
    for layer in network.modules():  # fresh batch norms would hide a failure to save them
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    network(torch.rand(2, card.inputs, 96, 96))
    save_network(network, card, folder, "model")
    write_record(
        folder / CARD, ModelCard(classes=["A"], colors={}, mpp=2, networks={"model": card})
    )
    return network, card, folder


def test_every_architecture_is_covered():
    assert {each.name for each in CASES.values()} == set(ARCHITECTURES)


@pytest.mark.parametrize("size", [(1, 1), (33, 47), (64, 64)])
def test_any_size_comes_back_the_same(saved, size):
    network, card, _ = saved
    assert network(torch.rand(2, card.inputs, *size)).shape == (2, 2, *size)


def test_every_parameter_gets_a_gradient(saved):
    network = load_model(saved[2]).network.train()
    outputs = network.outputs(torch.rand(2, saved[1].inputs, 65, 70))
    sum(output.square().mean() for output in outputs).backward()
    assert all(
        parameter.grad is not None and parameter.grad.isfinite().all()
        for parameter in network.parameters()
    )
    assert next(network.parameters()).grad.any()


def test_no_average_pooling_pads_its_own_input(saved):
    """E1: on CUDA, its gradient is wrong for channels-last input (pytorch#188344)."""
    network, card, _ = saved
    with torch.profiler.profile(record_shapes=True) as profile, torch.no_grad():
        network(torch.rand(1, card.inputs, 64, 64))
    calls = [(event.name, event.concrete_inputs) for event in profile.events()]
    assert any(name == "aten::conv2d" for name, _ in calls)
    assert not any(any(inputs[3]) for name, inputs in calls if name == "aten::avg_pool2d")


def test_a_loaded_model_gives_the_same_logits(saved):
    network, card, folder = saved
    model, image = load_model(folder), torch.rand(1, card.inputs, 40, 50)
    assert (model.mpp, model.classes) == (2, ["A"])
    assert torch.equal(model.network(image), network(image))


@pytest.mark.parametrize("size", [(45, 83), (96, 64)])
def test_onnx_equals_torch(saved, size):
    _, card, folder = saved
    window, rng = Window(0, 0, *size), np.random.default_rng(0)
    views = [
        rng.integers(0, 256, (*each.shape, card.inputs), np.uint8)
        for each in (window, *card.context_windows(window))
    ]
    expected = TorchRuntime(load_model(folder).network, "cpu").logits(*views)
    difference = np.abs(OnnxRuntime(folder / "model.onnx").logits(*views) - expected)
    # Rounding can move one of SegNet's maxima to a neighbour, which changes a few pixels.
    assert np.quantile(difference, 0.9) < 2e-3 * expected.std()


@pytest.mark.parametrize(
    ("name", "published"), [("unet", 8_643_458), ("multires aggregator", 22_851_229)]
)
def test_parameter_counts_are_near_the_papers(name, published):
    network, _ = new_network(CASES[name], 2)
    assert sum(each.numel() for each in network.parameters()) == pytest.approx(published, rel=0.15)


@pytest.mark.parametrize("variant", "ABCDEFGHIJ")
def test_a_context_tile_gives_each_location_what_its_own_patches_would(variant):
    network, card = new_network(Architecture("context", SMALL_CONTEXT | {"variant": variant}), 3)
    windows = card.context_windows(Window(0, 0, 48, 32))
    views = [torch.randn(1, 3, *window.shape) for window in windows]
    dense = network.eval().body.classify(views, 2, 3)
    for row, column in np.ndindex(2, 3):
        own = card.context_windows(Window(16 * column, 16 * row, 16, 16))
        assert {each.shape for each in own} == {(512, 512) if variant == "H" else (64, 64)}
        patches = [
            view[..., *each.within(window)]
            for view, each, window in zip(views, own, windows, strict=True)
        ]
        torch.testing.assert_close(
            network.body.classify(patches, 1, 1)[..., 0, 0], dense[..., row, column]
        )


def test_dilating_the_trunk_equals_plain_pooling():
    trunk = new_network(CASES["context-light"], 2)[0].body.trunks[0].eval()
    view = torch.randn(1, 3, 70, 70) * 100
    torch.testing.assert_close(
        trunk(view, 2)[..., 1, 3], trunk(view[..., 2:66, 6:70], 16)[..., 0, 0]
    )


def test_unpooling_equals_torchs():
    pooled, indices = torch.nn.functional.max_pool2d(torch.rand(2, 3, 8, 6), 2, return_indices=True)
    assert torch.equal(
        unpool(pooled, indices), torch.nn.functional.max_unpool2d(pooled, indices, 2)
    )


def test_encoder_weights_load_from_a_file(tmp_path):
    from safetensors.torch import save_file

    weights = new_network(CASES["deeplab"], 2)[0].body.encoder.state_dict()
    save_file(weights, tmp_path / "w.safetensors")
    network = new_network(Architecture(), 2)[0]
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

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    with pytest.raises(HistobridgeError, match="`encoder_weights`"):
        load_encoder_weights(new_network(Architecture(), 2)[0], None)


def test_a_gpu_that_torch_cannot_use_is_mentioned(monkeypatch, caplog):
    monkeypatch.setattr(runtimes, "_driver_sees_gpu", lambda: True)
    monkeypatch.setattr(runtimes, "_can_convolve_on", lambda _: False)
    assert runtimes.choose_device() == "cpu"
    assert "A GPU is present" in caplog.text
    with pytest.raises(HistobridgeError, match='device="cpu"'):
        runtimes.choose_device("cuda")


def test_waiting_tiles_go_in_batches_that_shrink_when_memory_runs_out():
    sizes = []

    class Cramped(torch.nn.Module):
        def forward(self, images):
            time.sleep(0.05)  # the other threads arrive meanwhile
            sizes.append(len(images))
            if images[:, 0].numel() > 2 * 8 * 8:
                raise torch.OutOfMemoryError
            return images * 255

    runtime = TorchRuntime(Cramped(), "cpu")
    tiles = [np.full((8, 8 - value % 3 // 2, 3), value, np.uint8) for value in range(18)]
    answers = list(map_ahead(runtime.logits, tiles, 8))
    assert max(sizes) > 2 >= runtime.batch
    for tile, answer in zip(tiles, answers, strict=True):
        np.testing.assert_allclose(answer, tile.transpose(2, 0, 1), atol=1e-4)
    with pytest.raises(TileTooLargeError):
        runtime.logits(np.zeros((20, 20, 3), np.uint8))


def test_a_tile_that_fails_takes_no_later_one_with_it():
    """E3"""
    runtime = TorchRuntime(torch.nn.Conv2d(3, 2, 1), "cpu")
    with pytest.raises(RuntimeError, match="channels"):
        runtime.logits(np.zeros((8, 8, 4), np.uint8))
    assert runtime.logits(np.zeros((8, 8, 3), np.uint8)).shape == (2, 8, 8)


@pytest.mark.parametrize("name", ["multires-joint", "context-light", "unet-light"])
def test_tiles_that_are_padded_to_a_common_shape_keep_their_answers(name):
    """E4"""
    network, card = new_network(CASES[name], 2)
    window, runtime = Window(0, 0, 200, 190), TorchRuntime(network, "cpu")
    windows, rng = (window, *card.context_windows(window)), np.random.default_rng(0)
    views = [rng.integers(0, 256, (*each.shape, 3), np.uint8) for each in windows]
    plain, runtime.shape_step = runtime.logits(*views), 256
    padded = runtime.logits(*views)
    assert padded.shape == plain.shape
    np.testing.assert_allclose(padded[:, :64, :64], plain[:, :64, :64], atol=0.02 * plain.std())


def test_a_card_that_the_build_has_no_kernels_for_is_not_used(monkeypatch):
    """E2"""

    def no_kernel(*_):
        raise RuntimeError("no kernel image is available for execution on the device")

    assert runtimes._can_convolve_on("cpu")
    monkeypatch.setattr(torch, "conv2d", no_kernel)
    assert not runtimes._can_convolve_on("cpu")
