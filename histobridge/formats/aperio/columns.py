"""Region columns, layer attributes and the results of analyses, as metadata and measurements."""

import re
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from histobridge.annotations import Annotations
from histobridge.classes import class_key
from histobridge.formats.aperio.layers import ALGORITHM_LAYER, Layer, Region, numbered
from histobridge.formats.marks import DESCRIPTION_KEY, LAYER_ATTRIBUTE_PREFIX, LAYER_DESCRIPTION_KEY
from histobridge.formats.measurements import MeasurementColumns, measurement_rows
from histobridge.support.arrays import Rows
from histobridge.support.text import sentences

# Not 007, 12E4 or a long accession number, which are names.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14}|\d{16}(?=\.))(\.\d*)?([eE][-+]\d+)?", re.ASCII)


def typed_columns(
    regions: list[Region],
) -> tuple[dict[int, dict[str, str]], dict[str, NDArray[np.float64]]]:
    """Metadata by row, and as measurements the columns that hold nothing but numbers."""
    filled = [(row, region.columns) for row, region in enumerate(regions) if region.columns]
    worded = {k for _, columns in filled for k, v in columns.items() if not _NUMBER.fullmatch(v)}
    metadata, measurements = {}, MeasurementColumns()
    for row, columns in filled:
        metadata[row] = {title: text for title, text in columns.items() if title in worded}
        if titles := tuple(title for title in columns if title not in worded):
            measurements.add(row, titles, (float(columns[title]) for title in titles))
    return metadata, measurements.columns(len(regions))


def layer_metadata(layer: Layer, class_name: str) -> dict[str, str]:
    """What a drawn layer's attributes say, apart from its class."""
    if layer.type == ALGORITHM_LAYER:
        return {}
    descriptions, named = [], []
    for name, value in layer.attributes:
        if name.lower() in ("", "description"):
            descriptions.append(value)
        elif value:
            named.append((LAYER_ATTRIBUTE_PREFIX + name, value))
        else:  # typed over the name 'Description'
            descriptions.append(name)
    said = [text for text in descriptions if text and class_key(text) != class_key(class_name)]
    entries = dict(zip(numbered(key for key, _ in named), (v for _, v in named), strict=True))
    return {LAYER_DESCRIPTION_KEY: "\n".join(said), **entries} if said else entries


def add_results(layers: list[Layer], kept: list[Layer]) -> list[str]:
    """Give the regions of the kept layers the results of each analysis, and return notes.

    A result is titled with its analysis, since a region may have been analysed several times.
    """
    analyses = [layer for layer in layers if layer.type == ALGORITHM_LAYER]
    if not analyses:
        return []
    results = {id(region): region.columns for layer in analyses for region in layer.regions}
    for region in (region for layer in analyses for region in layer.regions):
        region.columns = {}
    drawn = [(layer, region) for layer in kept for region in layer.regions if not region.negative]
    by_id = {(layer.id, region.id): region for layer, region in drawn}
    by_outline = {region.vertices.tobytes(): region for _, region in drawn if region.vertices.size}
    own = {id(region) for _, region in drawn}
    of_regions: Counter[str] = Counter()
    of_layers: Counter[str] = Counter()
    titles = numbered(layer.name or "Analysis" for layer in analyses)
    for layer, title in zip(analyses, titles, strict=True):
        analysed = []
        for copy in (region for region in layer.regions if not region.negative):
            source = (layer.input_id.strip(), copy.input_id)
            found = copy if id(copy) in own else by_id.get(source)
            if not (found := found or by_outline.get(copy.vertices.tobytes())):
                lost = "Left out the analysis results of {} that can no longer be found."
                of_regions[lost] += bool(results[id(copy)])
                continue
            # The next analysis may name this copy as its input.
            by_id[layer.id, copy.id] = region = found
            analysed.append(region)
            region.columns = region.columns | _titled(title, results[id(copy)])
            stale = "Found {} whose outline was changed after its analysis."
            of_regions[stale] += _is_reshaped(region, copy) and bool(results[id(copy)])
        totals = {name: value for name, value in layer.attributes if value not in ("", name)}
        if not layer.regions:
            analysed = [region for holder, region in drawn if holder.id == layer.input_id.strip()]
        for region in analysed:
            region.columns = region.columns | _titled(f"{title} (whole layer)", totals)
        of_layers["Left out the analysis results of {} with no region."] += (
            bool(totals) and not analysed
        )
        of_layers["Left out the plots of {}."] += layer.has_plots
    repeats = "Skipped the outlines in {} of analysis results, which repeat drawn ones."
    of_layers[repeats] = len(layers) - len(kept)
    return [*sentences(of_layers, "layer"), *sentences(of_regions, "region")]


def _titled(title: str, results: dict[str, str]) -> dict[str, str]:
    """An analysis writes numbers in its computer's locale. Beside points, commas make a list."""
    has_points = any("." in text and _NUMBER.fullmatch(text) for text in results.values())
    titled = {}
    for name, text in results.items():
        dotted = text if has_points else text.replace(",", ".")
        titled[f"{title}: {name}"] = dotted if _NUMBER.fullmatch(dotted) else text
    return titled


def _is_reshaped(region: Region, copy: Region) -> bool:
    if not (region.vertices.size and copy.vertices.size):
        return False
    before, now = (np.sort(each.vertices, axis=0)[[0, -1]] for each in (copy, region))
    return bool(np.abs(before - now).max() > 1)


def layer_attributes(metadata: dict[str, str] | None) -> tuple[tuple[str, str], ...]:
    """The inverse of `layer_metadata`: the name and value of each attribute to write."""
    if not metadata:
        return ()
    return tuple(
        (
            "Description"
            if key == LAYER_DESCRIPTION_KEY
            else key.removeprefix(LAYER_ATTRIBUTE_PREFIX),
            text,
        )
        for key, text in sorted(metadata.items())
        if _is_of_layer(key)
    )


def columns_of(annotations: Annotations, rows: Rows) -> dict[int, dict[str, str]]:
    """The further columns to write, by row and title."""
    rows = np.unique(rows)
    cells: dict[int, dict[str, str]] = {}
    for row in rows[annotations.metadata[rows].astype(bool)].tolist():
        cells[row] = {
            key: text
            for key, text in annotations.metadata[row].items()
            if key not in (DESCRIPTION_KEY, "arrowhead") and not _is_of_layer(key)
        }
    if annotations.measurements:
        rows = rows[_has_measured_columns(annotations)[rows]]
        for row, values in zip(rows.tolist(), measurement_rows(annotations[rows]), strict=True):
            entries = cells.setdefault(row, {})
            for name, value in values.items():
                text = repr(value).removesuffix(".0" if abs(value) < 1e15 else "")
                entries[f"{name} (2)" if name in entries else name] = text
    return cells


def lost_measurements(annotations: Annotations) -> NDArray[np.bool_]:
    """The objects with a measurement that `columns_of` leaves out."""
    written, lost = _has_measured_columns(annotations), np.zeros(len(annotations), bool)
    for column in annotations.measurements.values():
        lost |= np.where(written, np.isinf(column), ~np.isnan(column))
    return lost


def _has_measured_columns(annotations: Annotations) -> NDArray[np.bool_]:
    """Not predictions, whose numbers go stale as they are corrected, nor QuPath's many cells."""
    is_drawn = (annotations.kinds == "annotation") & ~annotations.predicted
    return is_drawn | (annotations.layers != "")


def _is_of_layer(key: str) -> bool:
    return key == LAYER_DESCRIPTION_KEY or key.startswith(LAYER_ATTRIBUTE_PREFIX)
