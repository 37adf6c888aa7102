"""The CUDA path. These tests need a GPU, and every other test stays on the CPU."""

import copy

import numpy as np
import pytest
import shapely
import torch

import histobridge
from histobridge.models.networks import new_network
from histobridge.models.torch_runtime import TorchRuntime
from histobridge.support.parallel import map_ahead
from tests.models.test_contract import CASES
from tests.training.studies import lattice, study_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
ON_GPU = {"device": "cuda", "encoder_weights": "none"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder, size = tmp_path_factory.mktemp("cuda"), (1500, 1200)
    study = study_of(folder, lattice(16, 70, rare=5, size=size), size)
    histobridge.train(study.folder, folder / "model", steps=200, **ON_GPU)
    return folder


@pytest.fixture
def limit_memory():
    def limit(megabytes):
        torch.cuda.empty_cache()
        total = torch.cuda.get_device_properties(0).total_memory
        allowed = torch.cuda.memory_reserved() + megabytes * 2**20
        torch.cuda.set_per_process_memory_fraction(allowed / total)

    yield limit
    torch.cuda.set_per_process_memory_fraction(1.0)


def union(home, out, **options):
    results = histobridge.segment(home, home / "model", out, report=False, **options).results
    return shapely.union_all(results.objects(results.finished[0]).geometries)


@pytest.mark.parametrize("megabytes", [None, 70])
def test_a_gpu_finds_what_a_cpu_does_however_little_memory_it_has(
    home, tmp_path, limit_memory, megabytes
):
    on_cpu = union(home, tmp_path / "cpu", device="cpu", float32=True)
    failures = torch.cuda.memory_stats()["num_ooms"]
    if megabytes:
        limit_memory(megabytes)
    on_gpu = union(home, tmp_path / "gpu", device="cuda", tile=1536 if megabytes else 256)
    assert (torch.cuda.memory_stats()["num_ooms"] > failures) == bool(megabytes)
    assert len(on_gpu.geoms) == len(on_cpu.geoms) > 300
    assert on_gpu.symmetric_difference(on_cpu).area < 0.01 * on_cpu.area


def test_tiles_go_in_batches_and_each_gets_its_own_answer(home):
    runtime = TorchRuntime(histobridge.load_model(home / "model").network, "cuda")
    sizes = []
    runtime._network.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    tiles = np.arange(0, 240, 10, np.uint8)[:, None, None, None] + np.zeros((512, 512, 3), np.uint8)
    together = list(map_ahead(runtime.logits, tiles, 8))
    assert max(sizes) > 1
    np.testing.assert_allclose(together, [runtime.logits(tile) for tile in tiles], atol=0.1)


def test_training_takes_a_batch_in_parts_when_memory_runs_out(home, tmp_path, limit_memory, caplog):
    limit_memory(600)
    with caplog.at_level("INFO", "histobridge"):
        settings = {"batch": 64, "patch": 256}
        histobridge.train(home / "study", tmp_path / "model", steps=3, settings=settings, **ON_GPU)
    assert "each batch now goes in" in caplog.text


def network_for(name):
    torch.manual_seed(0)
    network, card = new_network(CASES[name], 2)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Dropout | torch.nn.Dropout2d):
            layer.p = 0  # the two devices draw other random numbers
    return network, card


@pytest.mark.parametrize("name", CASES)
def test_outputs_and_gradients_equal_those_on_a_cpu(name):
    """E1"""
    network, card = network_for(name)
    image, results = torch.rand(2, card.inputs, 64, 64, dtype=torch.float64), []
    for device in ("cpu", "cuda"):
        layout = {"device": device, "dtype": torch.float64, "memory_format": torch.channels_last}
        replica = copy.deepcopy(network).to(**layout)
        outputs = replica.outputs(image.to(**layout))
        sum(each.square().mean() for each in outputs).backward()
        results.append([*outputs, *(each.grad for each in replica.parameters())])
    torch.testing.assert_close(*results, check_device=False, rtol=1e-5, atol=1e-7)
