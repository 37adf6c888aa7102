import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, special

from histobridge.models.card import SizeWeighting
from histobridge.models.heatmaps import Structures, confident_pixels, size_weights, weighted_maps
from histobridge.raster.grid import Grid, mosaic
from tests.helpers import ArrayRaster

WEIGHTING = SizeWeighting([100, 1000, 10_000], 0.01)


def test_equation_2_against_values_worked_out_by_hand():
    # The sigmoid of 2 is 0.880797, that of -7 is 0.000911, and that of -97 is nothing.
    weights = [size_weights(np.array(300.0), WEIGHTING, level) for level in range(4)]
    assert weights == pytest.approx([0.119203, 0.879886, 0.000911, 0], abs=1e-6)
    assert size_weights(np.array(10_000.0), WEIGHTING, 3) == 0.5


@given(st.floats(0, 1e12), st.integers(0, 3))
def test_the_weights_of_all_levels_sum_to_one(area, count):
    weighting = SizeWeighting(WEIGHTING.thresholds[:count], 0.01)
    weights = [size_weights(np.array(area), weighting, level) for level in range(count + 1)]
    assert min(weights) >= 0 and math.fsum(weights) == pytest.approx(1)


@given(st.integers(0, 10_000), st.integers(3, 40))
def test_equation_3_in_tiles_equals_a_plain_version_on_whole_arrays(seed, tile):
    rng, fine = np.random.default_rng(seed), Grid(64, 48, 1, 3.0)
    experts, expected = [], np.zeros((48, 64, 2))
    edges = [-np.inf, *WEIGHTING.thresholds, np.inf]
    for level in range(4):
        grid = fine.coarser(2**level)
        logits = 20 * ndimage.gaussian_filter(rng.normal(size=(3, *grid.window.shape)), (0, 2, 2))
        experts.append(Structures(ArrayRaster(confident_pixels(logits, np.True_), grid), tile))
        for value in (1, 2):
            heat = special.softmax(logits, axis=0)[value]
            labels, _ = ndimage.label(heat > 0.5)
            area = np.bincount(labels.ravel())[labels] * grid.mpp**2
            weight = special.expit(0.01 * (area - edges[level])) - special.expit(
                0.01 * (area - edges[level + 1])
            )
            padded = np.pad(heat * weight * (labels > 0), 2)
            larger = cv2.resize(
                padded, None, fx=2**level, fy=2**level, interpolation=cv2.INTER_CUBIC
            )
            expected[..., value - 1] += larger[2 << level : -2 << level, 2 << level : -2 << level]
    maps = weighted_maps(experts, {1: WEIGHTING, 2: WEIGHTING})
    tiled = mosaic(
        fine.window, [(w, maps.read(w)) for w in fine.window.tiles(tile)], np.zeros(2, np.uint8)
    )
    np.testing.assert_allclose(tiled / 255, expected.clip(0, 1), atol=0.01)


def test_a_structure_across_many_tiles_has_its_whole_area():
    pixels = np.zeros((40, 40, 2), np.uint8)
    pixels[2:38, 2:5] = pixels[2:38, 30:33] = pixels[35:38, 2:33] = (2, 255)
    structures = Structures(ArrayRaster(pixels, Grid(40, 40, 1, 2.0)), tile=8)
    assert (
        structures.read(structures.grid.window)[3, [3, 31], 2].tolist() == [4 * (2 * 108 + 75)] * 2
    )
