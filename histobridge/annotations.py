"""The one in-memory form of annotations, whichever file they came from."""

from __future__ import annotations

import math
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

Color = tuple[int, int, int]

UNCLASSIFIED = ""

# QuPath offers these only while a project has no list of its own.
QUPATH_CLASSES: dict[str, Color] = {
    "Tumor": (200, 0, 0),
    "Stroma": (150, 200, 150),
    "Immune cells": (160, 90, 160),
    "Necrosis": (50, 50, 50),
    "Other": (255, 200, 0),
    "Region*": (0, 0, 180),
    "Ignore*": (180, 180, 180),
    "Positive": (200, 50, 50),
    "Negative": (90, 90, 180),
}
# Colours that stand out on H&E and PAS, for classes whose file gives none.
PALETTE: tuple[Color, ...] = (
    (0, 200, 0),
    (255, 200, 0),
    (0, 170, 255),
    (255, 80, 0),
    (0, 220, 200),
    (0, 60, 255),
    (160, 220, 0),
    (200, 0, 0),
)

# The fields with a row for each object.
_COLUMNS = (
    *("geometries", "classes", "names", "ids", "kinds", "shapes", "layers", "parents", "planes"),
    *("predicted", "locked", "object_colors", "nuclei", "metadata"),
)
_CLASSES_SHOWN = 6


@dataclass(frozen=True, eq=False, repr=False)
class Annotations:
    """Objects on one image, as columns with a row for each. Make one with `Annotations.of`.

    Coordinates are full-resolution pixels of the whole image, with the origin at the top left.
    Pixel (0, 0) covers [0, 1) in both directions. Readers return valid geometries.
    """

    geometries: NDArray[np.object_]
    classes: NDArray[np.object_]
    names: NDArray[np.object_]
    ids: NDArray[np.object_]
    kinds: NDArray[np.object_]
    """annotation, detection, cell, tile or tma_core."""
    shapes: NDArray[np.object_]
    """The drawing tool, where geometry does not tell: rectangle, ellipse, ruler, arrow or ''."""
    layers: NDArray[np.object_]
    """The Id of the ImageScope layer that held the object, or ''."""
    parents: NDArray[np.int64]
    """The parent's row, or -1."""
    planes: NDArray[np.int32]
    """Channel (-1 for all), z and time point, in three columns."""
    predicted: NDArray[np.bool_]
    """True for a model's output, which never passes for a person's annotation."""
    locked: NDArray[np.bool_]
    object_colors: NDArray[np.int32]
    """An object's own colour as 0xRRGGBB, or -1 when it takes that of its class."""
    nuclei: NDArray[np.object_]
    """A cell's nucleus geometry, or None."""
    metadata: NDArray[np.object_]
    """A dict of strings, or None."""
    measurements: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    """NaN where an object lacks the measurement."""
    colors: dict[str, Color] = field(default_factory=dict)
    """The colour of each declared class, in order. A declared class may have no objects."""
    mpp: float | None = None
    """The pixel size in µm that the file states. It never scales coordinates."""
    notes: tuple[str, ...] = ()
    """What reading repaired or skipped, as sentences for the user."""

    @classmethod
    def of(
        cls,
        geometries: Iterable[shapely.Geometry] = (),
        *,
        classes: ArrayLike = UNCLASSIFIED,
        names: ArrayLike = "",
        ids: ArrayLike = "",
        kinds: ArrayLike = "annotation",
        shapes: ArrayLike = "",
        layers: ArrayLike = "",
        parents: ArrayLike = -1,
        planes: ArrayLike = (-1, 0, 0),
        predicted: ArrayLike = False,
        locked: ArrayLike = False,
        object_colors: ArrayLike = -1,
        nuclei: Any = None,
        metadata: Any = None,
        measurements: Mapping[str, ArrayLike] | None = None,
        colors: Mapping[str, Color] | None = None,
        mpp: float | None = None,
        notes: Iterable[str] = (),
    ) -> Annotations:
        """Build from geometries. Each column is a value per object, or one for all."""
        outlines = np.fromiter(geometries, dtype=object)

        def column(values: Any, dtype: Any = object, *width: int) -> NDArray[Any]:
            filled = np.empty((len(outlines), *width), dtype)
            if len(filled):
                filled[...] = values
            return filled

        return cls(
            outlines,
            classes=column(classes),
            names=column(names),
            ids=column(ids),
            kinds=column(kinds),
            shapes=column(shapes),
            layers=column(layers),
            parents=column(parents, np.int64),
            planes=column(planes, np.int32, 3),
            predicted=column(predicted, bool),
            locked=column(locked, bool),
            object_colors=column(object_colors, np.int32),
            nuclei=column(nuclei),
            metadata=column(metadata),
            measurements={k: np.asarray(v, float) for k, v in (measurements or {}).items()},
            colors=dict(colors or {}),
            mpp=mpp,
            notes=tuple(notes),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Annotations]) -> Annotations:
        """Join in order. Where parts disagree on a colour or the pixel size, the first wins."""
        if not parts:
            return cls.of()
        columns = {n: np.concatenate([getattr(p, n) for p in parts]) for n in _COLUMNS}
        lengths = [len(part) for part in parts]
        offsets = np.repeat(np.cumsum([0, *lengths[:-1]]), lengths)
        columns["parents"] = np.where(columns["parents"] < 0, -1, columns["parents"] + offsets)
        colors: dict[str, Color] = {}
        for part in parts:
            colors = {**colors, **part.colors, **colors}
        return cls(
            **columns,
            measurements={
                name: np.concatenate(
                    [part.measurements.get(name, np.full(len(part), np.nan)) for part in parts]
                )
                for name in dict.fromkeys(name for part in parts for name in part.measurements)
            },
            colors=colors,
            mpp=next((part.mpp for part in parts if part.mpp), None),
            notes=tuple(note for part in parts for note in part.notes),
        )

    def __len__(self) -> int:
        return len(self.geometries)

    def __repr__(self) -> str:
        counts = Counter(self.classes).most_common()
        parts = [f"{n:,} {name or 'unclassified'}" for name, n in counts[:_CLASSES_SHOWN]]
        parts += ["..."] * (len(counts) > _CLASSES_SHOWN)
        predicted = f"; {self.predicted.sum():,} predicted" if self.predicted.any() else ""
        return f"<Annotations: {', '.join(parts) or 'empty'}{predicted}>"

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        """A FeatureCollection in slide pixels, with each measurement as a property of its own."""
        features = []
        for row, geometry in enumerate(self.geometries):
            values = {name: float(column[row]) for name, column in self.measurements.items()}
            own = {
                "class": self.classes[row],
                "name": self.names[row],
                "id": self.ids[row],
                "predicted": bool(self.predicted[row]),
            }
            measured = {
                k: v if math.isfinite(v) else None for k, v in values.items() if k not in own
            }
            shape = None if geometry is None else geometry.__geo_interface__
            features.append({"type": "Feature", "geometry": shape, "properties": own | measured})
        return {"type": "FeatureCollection", "features": features}

    def __getitem__(self, rows: Any) -> Annotations:
        """Copy rows by boolean mask, indices or slice. A parent that is left out becomes -1."""
        kept = np.atleast_1d(np.arange(len(self))[rows])
        new_row = np.full(len(self) + 1, -1)  # the extra entry maps -1 to itself
        new_row[kept] = np.arange(len(kept))
        columns = {name: getattr(self, name)[kept] for name in _COLUMNS}
        columns["parents"] = new_row[columns["parents"]]
        return replace(
            self,
            colors=dict(self.colors),
            measurements={name: values[kept] for name, values in self.measurements.items()},
            **columns,
        )

    @property
    def class_names(self) -> list[str]:
        """Declared classes in their order, then the others as they occur. Never ''."""
        return [name for name in dict.fromkeys([*self.colors, *self.classes]) if name]

    @property
    def has_area(self) -> NDArray[np.bool_]:
        """False for points, lines, rulers and arrows, which never enter a mask."""
        return shapely.area(self.geometries) > 0

    def color_of(self, class_name: str) -> Color:
        """The declared colour, or QuPath's for that name, or a stable one picked from it."""
        fallback = PALETTE[zlib.crc32(class_name.encode(errors="replace")) % len(PALETTE)]
        return self.colors.get(class_name) or QUPATH_CLASSES.get(class_name.capitalize(), fallback)

    def transformed(
        self, *, scale: tuple[float, float] = (1, 1), offset: tuple[float, float] = (0, 0)
    ) -> Annotations:
        """Multiply every coordinate by `scale`, then add `offset`."""

        def move(geometries: NDArray[np.object_]) -> NDArray[np.object_]:
            return shapely.transform(geometries, lambda points: points * scale + offset)

        return replace(self[:], geometries=move(self.geometries), nuclei=move(self.nuclei))

    def with_notes(self, *notes: str) -> Annotations:
        return replace(self, notes=(*self.notes, *notes))
