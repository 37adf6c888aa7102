"""Unnamed layers: the table that gives them classes, and noticing when slides disagree."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import shapely

from histobridge.annotations import PALETTE, Annotations, Color
from histobridge.classes import (
    class_key,
    hex_color,
    merge_spellings,
    rename_classes,
    unnamed_layer_class,
    unpacked,
)
from histobridge.errors import InputError
from histobridge.formats.parsing import html_color
from histobridge.formats.tools import are_dots, are_lines
from histobridge.roles import IGNORE_CLASS
from histobridge.slides.names import RowNames, name_key
from histobridge.support.files import atomic_output
from histobridge.support.tables import read_table, write_table

_HEADER = ("slide", "layer", "colour", "count", "class")


def write_class_table(
    table: Path,
    slides: Iterable[tuple[Path, Annotations]],
    among: Iterable[Path],
    renames: Mapping[str, str],
    *,
    marks: bool = False,
) -> None:
    """A slide is called by its path if it has a namesake `among` those of the command.

    With `marks`, layers that have only dots or lines are listed too.
    """
    uses = Counter(name_key(path.name) for path in set(among))
    rows: list[tuple[object, ...]] = []
    for path, drawn in slides:
        name = path.name if uses[name_key(path.name)] == 1 else path.as_posix()
        rows += _layer_rows(name, drawn, rename_classes(drawn, renames), marks)
    with atomic_output(table, backup=True) as partial:
        write_table(partial, _HEADER, rows)


def _layer_rows(
    slide: str, drawn: Annotations, renamed: Annotations, marks: bool
) -> Iterator[tuple[object, ...]]:
    """A row for each layer with areas. `renamed` has the same objects after `renames`."""
    labels, amounts = _layer_labels(drawn), drawn.has_area.astype(int)
    if marks:
        dots = are_dots(drawn) * shapely.get_num_geometries(drawn.geometries)
        outlined = set(labels[drawn.has_area])
        amounts += (dots + are_lines(drawn)) * np.array([e not in outlined for e in labels], bool)
    first = {label: row for row, label in reversed(list(enumerate(labels))) if amounts[row]}
    for label, count in Counter(labels.repeat(amounts)).items():
        yield (
            slide,
            label,
            hex_color(drawn.color_of(drawn.classes[first[label]])),
            count,
            renamed.classes[first[label]],
        )


def _layer_labels(drawn: Annotations) -> np.ndarray:
    """The layer's Id, followed by the class where one layer holds several."""
    pairs = list(zip(drawn.layers, drawn.classes, strict=True))
    classes_in = Counter(layer for layer, _ in set(pairs))
    labels = [
        layer if layer and classes_in[layer] == 1 else f"{layer} ({name})".strip()
        for layer, name in pairs
    ]
    return np.array(labels, object)


class ClassTable:
    """The user's edit of the table. An empty class leaves that layer's regions ignored."""

    def __init__(self, path: Path, slides: list[Path]) -> None:
        self._path = path
        self._rows: dict[str, list[dict[str, str]]] = defaultdict(list)
        self._colors: dict[str, Color] = {}
        for row in read_table(path, ["slide", "layer", "class"]):
            self._rows[row["slide"]].append(row)
            if (rgb := html_color(row.get("colour"))) >= 0:
                choices = [unpacked(rgb), *PALETTE]
                free = (color for color in choices if color not in self._colors.values())
                self._colors.setdefault(class_key(row["class"]), next(free, choices[0]))
        self._names = RowNames(path, filter(None, self._rows), slides)

    def apply(self, slide: Path, drawn: Annotations, *, dots: bool = False) -> Annotations:
        """A layer needs a row if it has areas, or if it has dots and `dots` count."""
        wanted: dict[str, str] = {}
        for row in chain.from_iterable(self._rows[name] for name in self._names.of(slide)):
            name = row["class"] or IGNORE_CLASS
            if class_key(wanted.setdefault(_layer_key(row["layer"]), name)) != class_key(name):
                cause = f"layer {row['layer']} of {row['slide']} has two classes"
                raise InputError(self._path, cause, "Keep one row for it")
        classes = drawn.classes.copy()
        colors: dict[str, Color] = {}
        labels, needed = _layer_labels(drawn), _counting(drawn, dots)
        for label in dict.fromkeys([*labels[needed], *labels[are_dots(drawn) | are_lines(drawn)]]):
            rows = labels == label
            if _layer_key(label) not in wanted:
                if not needed[rows].any():
                    continue
                cause = f"it has no row for layer {label} of {slide.name}"
                fix = "Add one, or write a new table with `write_layer_table`"
                raise InputError(self._path, cause, fix)
            classes[rows] = wanted[_layer_key(label)]
            colors.setdefault(classes[rows][0], drawn.color_of(drawn.classes[rows][0]))
        colors |= {name: drawn.color_of(name) for name in classes if name and name not in colors}
        return merge_spellings(replace(drawn, classes=classes, colors=colors))

    def recoloured(self, objects: Annotations) -> Annotations:
        """On every slide a class has the colour of its first row, unless another has taken it."""
        colors = {name: self._colors.get(class_key(name), c) for name, c in objects.colors.items()}
        return replace(objects, colors=colors)


def _layer_key(label: str) -> str:
    # A spreadsheet may have turned 1 into 1.0 or 1,00.
    whole, _, fraction = label.replace(",", ".").partition(".")
    return str(int(whole)) if whole.isdecimal() and not fraction.strip("0") else class_key(label)


def _counting(drawn: Annotations, dots: bool) -> np.ndarray:
    return drawn.has_area | are_dots(drawn) if dots else drawn.has_area


def unnamed_layers(drawn: Annotations, *, dots: bool = False) -> dict[str, Color]:
    rows = _counting(drawn, dots)
    pairs = dict.fromkeys(zip(drawn.layers[rows], drawn.classes[rows], strict=True))
    return {
        layer: drawn.color_of(name) for layer, name in pairs if name == unnamed_layer_class(layer)
    }


def check_layers_agree(
    slides: Mapping[Path, Mapping[str, Color]],
    renames: Mapping[str, str],
    table_from: str = "write_layer_table",
) -> None:
    """With several unnamed layers, an Id is a class only if it keeps its colour on every slide."""
    meanings = {renames.get(layer, layer) for layers in slides.values() for layer in layers}
    if len(meanings) < 2:
        return
    seen: dict[tuple[str, Color], Path] = {}
    for slide, layers in slides.items():
        for layer, color in layers.items():
            for (other_layer, other_color), other in seen.items():
                recoloured = layer == other_layer and color != other_color
                # ImageScope reuses colours, so one slide may have two layers of the same.
                moved = (
                    color == other_color
                    and layer not in slides[other]
                    and other_layer not in layers
                )
                if recoloured or moved:
                    raise InputError(
                        slide,
                        f"its unnamed layers differ in order and colour from those of {other.name},"
                        f" so layer {layer} may not mean the same on both",
                        f"Fill in a table from `{table_from}`, and pass it as `classes`",
                    )
        for pair in layers.items():
            seen.setdefault(pair, slide)
