from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax

from histobridge.models.prediction import _Averaged, _class_probabilities, foreground_probabilities


@pytest.mark.parametrize("background", [0, 6], ids=["dense", "sparse"])
def test_probabilities_equal_a_plain_softmax(background):
    rng = np.random.default_rng(0)
    logits, allowed = rng.normal(0, 2, (4, 30, 40)).astype(np.float32), rng.random((30, 40)) < 0.9
    logits[0] += background
    expected = softmax(logits, axis=0)
    expected = np.moveaxis(expected[1:] * (allowed & (expected[0] < 0.5)), 0, 2)
    np.testing.assert_allclose(foreground_probabilities(logits, allowed), expected * 255, atol=0.51)


def test_the_classes_share_the_probability_of_a_boundary():
    logits = np.log([0.2, 0.3, 0.1, 0.4]).reshape(4, 1, 1)
    found = _class_probabilities(logits, np.True_, boundary=2)
    assert found[0, 0].tolist() == pytest.approx([0.2, 0.6, 0.2])


@pytest.mark.parametrize("orientations", [2, 4, 8])
def test_every_orientation_is_turned_back(orientations):
    image, seen = np.random.default_rng(0).integers(0, 255, (13, 21, 3), np.uint8), set()

    def logits(view):
        seen.add(view.tobytes())
        return np.moveaxis(view, 2, 0).astype(np.float32)

    runtime = SimpleNamespace(logits=logits, workers=0, tile_scale=1)
    found = _Averaged(runtime, orientations, 8).logits(image)
    assert np.array_equal(found, np.moveaxis(image, 2, 0)) and len(seen) == orientations
