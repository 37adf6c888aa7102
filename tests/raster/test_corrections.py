import numpy as np
import shapely

from histobridge import open_slide
from histobridge.raster.grid import mosaic
from histobridge.slides.color import CorrectedSlide, Corrections
from histobridge.slides.slide import WHITE
from tests.helpers import GLASS, TISSUE, write_slide

WHOLE = np.array([shapely.box(0, 0, 512, 512)])
PIXELS = np.where((np.indices((512, 512)) // 4).sum(axis=0)[..., None] % 3, TISSUE, GLASS).astype(
    np.uint8
)


def corrected(path, pixels, corrections):
    with open_slide(write_slide(path, pixels.round().astype(np.uint8))) as slide:
        view = CorrectedSlide(slide, WHOLE, corrections).view(slide.grid())
        tiled = mosaic(
            view.grid.window, [(w, view.read(w)) for w in view.grid.window.tiles(100)], WHITE
        )
        np.testing.assert_allclose(tiled, view.read(view.grid.window), atol=1)
        return tiled


def test_a_faded_slide_gets_the_colours_of_the_training_slides(tmp_path):
    with open_slide(write_slide(tmp_path / "a.tif", PIXELS)) as slide:
        target = tuple(map(tuple, CorrectedSlide(slide, WHOLE, Corrections()).color_statistics()))
    faded = 255 * (PIXELS / 255) ** np.array([0.4, 0.5, 0.7])
    np.testing.assert_allclose(
        corrected(tmp_path / "b.tif", faded, Corrections(color_target=target)), PIXELS, atol=3
    )


def test_shade_is_lifted_and_dense_tissue_is_left_alone(tmp_path):
    pixels = PIXELS.copy()
    pixels[400:, 400:] = (120, 60, 130)
    shade = 1 - 0.35 * np.exp(-((np.indices((512, 512)) - 120) ** 2).sum(axis=0) / 2 / 60**2)
    result = corrected(
        tmp_path / "a.tif", pixels * shade[..., None], Corrections(darkened_areas=True)
    )
    np.testing.assert_allclose(result, pixels, atol=16)
    np.testing.assert_allclose(result[400:, 400:], pixels[400:, 400:], atol=1)
