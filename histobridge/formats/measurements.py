"""Between the measurements that each object lists and the columns that `Annotations` holds."""

import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import shapely
from numpy.typing import NDArray

from histobridge.annotations import Annotations
from histobridge.errors import Malformed
from histobridge.support.arrays import Array, batches

# Columns are dense, so objects that each name their own measurements would fill the memory.
MAX_EMPTY_CELLS = 50_000_000
AREA = "Area µm^2"
# QuPath computes these for annotations, and hides a stored measurement of the same name.
_COMPUTED = re.compile(r"Area (µm|px)\^2|(Perimeter|Length|Centroid [XY]) (µm|px)|Num points")


class MeasurementColumns:
    """Collects rows. Most objects list the same names, so they are kept in blocks by names."""

    def __init__(self) -> None:
        self._blocks: dict[tuple[str, ...], tuple[list[int], array[float]]] = {}

    def add(self, row: int, names: tuple[str, ...], values: Iterable[float]) -> None:
        if names not in self._blocks:
            self._blocks[names] = [], array("d")
        rows, block = self._blocks[names]
        rows.append(row)
        block.extend(values)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for names in self._blocks for name in names))

    def columns(self, row_count: int) -> dict[str, NDArray[np.float64]]:
        all_names = self.names
        filled = sum(len(block) for _, block in self._blocks.values())
        if len(all_names) * row_count > MAX_EMPTY_CELLS + 20 * filled:
            raise Malformed(f"its objects have {len(all_names):,} different measurements")
        columns = {name: np.full(row_count, np.nan) for name in all_names}
        for names, (rows, block) in self._blocks.items():
            index = np.array(rows)
            for name, values in zip(names, np.reshape(block, (len(rows), -1)).T, strict=True):
                columns[name][index] = values
        return columns


def measurement_rows(annotations: Annotations) -> Iterator[dict[str, float]]:
    """Each object's finite measurements. QuPath 0.4 refuses a file that has any other."""
    columns = annotations.measurements
    for rows in batches(len(annotations)):
        table = np.empty((len(annotations.geometries[rows]), len(columns)))
        for index, column in enumerate(columns.values()):
            table[:, index] = column[rows]
        for values in table.tolist():
            yield {k: v for k, v in zip(columns, values, strict=True) if -np.inf < v < np.inf}


def count_infinite(annotations: Annotations) -> int:
    """How many objects lose a value in `measurement_rows`."""
    infinite = np.zeros(len(annotations), bool)
    for column in annotations.measurements.values():
        infinite |= np.isinf(column)
    return int(infinite.sum())


def without_computed(objects: Annotations) -> dict[str, Array]:
    """An area that QuPath will show anyway is left out, and any other namesake is renamed."""
    columns, is_annotation = dict(objects.measurements), objects.kinds == "annotation"
    for name in filter(_COMPUTED.fullmatch, objects.measurements):
        values = np.where(is_annotation, columns[name], np.nan)
        columns[name] = np.where(is_annotation, np.nan, columns[name])
        if name == AREA and objects.mpp:
            shown = shapely.area(objects.geometries) * objects.mpp**2
            values[np.isclose(values, shown, rtol=0.01, atol=0.01)] = np.nan
        stored = f"{name} (stored)"
        columns[stored] = np.where(np.isnan(values), columns.get(stored, np.nan), values)
    return columns


def with_computed_area(objects: Annotations) -> Annotations:
    """Give measured predictions the area that `without_computed` has left to QuPath."""
    rows = np.zeros(len(objects), bool)
    for column in objects.measurements.values():
        rows |= ~np.isnan(column)
    rows &= objects.predicted & (objects.kinds == "annotation")
    if not (objects.mpp and rows.any()):
        return objects
    areas = objects.measurements.get(AREA, np.full(len(objects), np.nan)).copy()
    areas[rows] = (shapely.area(objects.geometries[rows]) * objects.mpp**2).round(2)
    return replace(objects, measurements=objects.measurements | {AREA: areas})
