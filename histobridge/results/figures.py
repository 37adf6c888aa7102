"""The pictures in a slide's page: overview, size plots and gallery."""

import base64
import math
from dataclasses import dataclass

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.objects.measure import CONFIDENCE, diameter_of
from histobridge.raster.grid import Window
from histobridge.raster.pictures import TISSUE_COLOR, draw_classes, draw_outlines, to_jpeg
from histobridge.results.record import SlideResult
from histobridge.slides.slide import Slide
from histobridge.support.arrays import Array
from histobridge.support.parallel import map_ahead

# These bound a page's size, however many objects there are.
GALLERY_SIZE = 120
_OVERVIEW_SIDE = 1600
_CROP_SIDE = 160
_BINS = 24


@dataclass(frozen=True)
class Overview:
    """Positions and lengths are percentages of the picture."""

    image: str
    aspect: float
    bar_length: float
    bar_label: str
    section_labels: list[tuple[float, float]]


@dataclass(frozen=True)
class Crop:
    image: str
    class_name: str
    confidence: float | None
    diameter: float
    section: int
    x: int
    y: int


@dataclass(frozen=True)
class Histogram:
    counts: list[int]
    ticks: list[tuple[float, str]]
    """Each label with its place along the axis, from 0 to 1."""


def overview(slide: Slide, outcome: SlideResult, objects: Annotations) -> Overview:
    """The part of the slide that holds tissue, with outlines."""
    whole = (0, 0, slide.width, slide.height)
    full = slide.grid(slide.mpp)
    boxes = np.array([section.bounds for section in outcome.sections] or [whole]) / (full.scale * 2)
    corners = np.concatenate([boxes, shapely.bounds(objects.geometries) / (full.scale * 2)])
    tissue = Window.around(*corners[:, :2].min(axis=0), *corners[:, 2:].max(axis=0))
    shown = tissue.grown(max(tissue.shape) // 20).intersection(full.window)
    grid = full.coarser(max(max(shown.shape) / _OVERVIEW_SIDE, 1))
    window = shown.scaled(1 / grid.downsample).intersection(grid.window)
    image = np.array(slide.view(grid).read(window))
    used = np.array([section.shape for section in outcome.sections], object)
    draw_outlines(image, grid, window, used, TISSUE_COLOR, 1 + (max(window.shape) > 600))
    draw_classes(image, grid, window, objects, 2 if len(objects) < 2000 else 1)
    width_um = shown.width * (outcome.mpp or 1)
    bar = _round_length(width_um / 5)
    return Overview(
        _data_uri(image),
        window.width / window.height,
        100 * bar / width_um,
        f"{bar / 1000:g} mm" if bar >= 1000 else f"{bar:g} µm",
        [
            (
                100 * ((left + right) / 2 - shown.x) / shown.width,
                100 * (top - shown.y) / shown.height,
            )
            for left, top, right, _ in boxes[: len(outcome.sections)]
        ],
    )


def gallery(slide: Slide, outcome: SlideResult, objects: Annotations) -> list[Crop]:
    """The least confident objects, in that order."""
    confidence = objects.measurements.get(CONFIDENCE, np.full(len(objects), np.nan))
    diameter, section = diameter_of(areas_um2(objects, outcome)), outcome.section_numbers(objects)
    full = slide.grid(slide.mpp)

    def crop(row: int) -> Crop:
        left, top, right, bottom = np.divide(objects.geometries[row].bounds, full.scale * 2)
        x, y = (left + right) / 2, (top + bottom) / 2
        # Powers of two are read quickest. The browser scales each picture to its frame.
        side = max(right - left, bottom - top, 16) * 1.4
        grid = full.coarser(2.0 ** math.ceil(math.log2(side / _CROP_SIDE / 1.2)))
        half = side / 2
        window = Window.around(
            *(np.array([x - half, y - half, x + half, y + half]) / grid.downsample)
        )
        image = np.array(slide.view(grid).read(window))
        name = objects.classes[row]
        draw_outlines(
            image, grid, window, objects.geometries[row : row + 1], objects.color_of(name)
        )
        known = None if np.isnan(confidence[row]) else confidence[row]
        x, y = (round(each) for each in np.multiply((x, y), full.scale).tolist())
        return Crop(_data_uri(image), name, known, diameter[row], section[row], x, y)

    chosen = np.argsort(confidence, kind="stable")[:GALLERY_SIZE]
    # Neighbours are read together, since they share the slide's tiles.
    x, y = shapely.bounds(objects.geometries[chosen])[:, :2].T
    by_place = chosen[np.lexsort((x, y // 1024))].tolist()
    crops = dict(zip(by_place, map_ahead(crop, by_place), strict=True))
    return [crops[row] for row in chosen.tolist()]


def histograms(outcome: SlideResult, objects: Annotations) -> dict[str, Histogram]:
    """Diameters for each class, on one axis, which is logarithmic if they range widely."""
    diameter = diameter_of(areas_um2(objects, outcome))
    if not len(diameter):
        return {}
    if diameter.max() > 30 * diameter.min():
        low, high = math.floor(np.log10(diameter.min())), math.ceil(np.log10(diameter.max()))
        place = (np.log10(diameter) - low) / (high - low)
        ticks = [
            ((power - low) / (high - low), f"{10.0**power:g}") for power in range(low, high + 1)
        ]
    else:
        step = _round_length(diameter.max() / 2.5)
        count = math.ceil(diameter.max() / step)
        place = diameter / (step * count)
        ticks = [(index / count, f"{index * step:g}") for index in range(count + 1)]
    return {
        name: Histogram(
            np.histogram(place[objects.classes == name], _BINS, (0, 1))[0].tolist(), ticks
        )
        for name in dict.fromkeys(objects.classes)
    }


def _round_length(most: float) -> float:
    power = 10.0 ** math.floor(math.log10(most))
    return max(step * power for step in (1, 2, 5) if step * power <= most)


def _data_uri(image: Array) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(to_jpeg(image)).decode()


def areas_um2(objects: Annotations, slide: SlideResult) -> np.ndarray:
    return shapely.area(objects.geometries) * (slide.mpp or 1) ** 2
