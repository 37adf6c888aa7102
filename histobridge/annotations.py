"""The one in-memory form of annotations, whichever file they came from."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

Color = tuple[int, int, int]

UNCLASSIFIED = ""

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

# Each per-object column: its dtype and the value of a row that says nothing.
_COLUMNS: dict[str, tuple[Any, Any]] = {
    "classes": (object, UNCLASSIFIED),
    "names": (object, ""),
    "ids": (object, ""),
    "kinds": (object, "annotation"),
    "shapes": (object, ""),
    "layers": (object, ""),
    "parents": (np.int64, -1),
    "planes": (np.int32, (-1, 0, 0)),
    "predicted": (bool, False),
    "locked": (bool, False),
    "object_colors": (np.int32, -1),
    "nuclei": (object, None),
    "metadata": (object, None),
}


@dataclass(frozen=True, eq=False)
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
        measurements: Mapping[str, Any] | None = None,
        colors: Mapping[str, Color] | None = None,
        mpp: float | None = None,
        notes: Iterable[str] = (),
        **columns: Any,
    ) -> Annotations:
        """Build from geometries. Each column is a value per object, one for all, or left out."""
        geometry_column = np.fromiter(geometries, dtype=object)
        filled = {}
        for name, (dtype, default) in _COLUMNS.items():
            column = np.empty((len(geometry_column), *np.shape(default)), dtype)
            if len(column):
                column[...] = columns.get(name, default)
            filled[name] = column
        return cls(
            geometry_column,
            **{**columns, **filled},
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
        if len(parts) == 1:
            return parts[0]
        columns = {n: np.concatenate([getattr(p, n) for p in parts]) for n in _COLUMNS}
        lengths = [len(part) for part in parts]
        offsets = np.repeat(np.cumsum([0, *lengths[:-1]]), lengths)
        columns["parents"] = np.where(columns["parents"] < 0, -1, columns["parents"] + offsets)
        colors: dict[str, Color] = {}
        for part in parts:
            colors = {**colors, **part.colors, **colors}
        return cls(
            np.concatenate([part.geometries for part in parts]),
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

    def __getitem__(self, rows: Any) -> Annotations:
        """Select by boolean mask, indices or slice. An object whose parent is left out has none."""
        if (
            isinstance(rows, np.ndarray)
            and rows.dtype == bool
            and len(rows) == len(self)
            and rows.all()
        ):
            return self
        kept = np.atleast_1d(np.arange(len(self))[rows])
        new_row = np.full(len(self) + 1, -1)  # the extra entry maps -1 to itself
        new_row[kept] = np.arange(len(kept))
        columns = {name: getattr(self, name)[kept] for name in _COLUMNS}
        columns["parents"] = new_row[columns["parents"]]
        return replace(
            self,
            geometries=self.geometries[kept],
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
        """The declared colour, or a stable one picked from the name."""
        fallback = PALETTE[zlib.crc32(class_name.encode(errors="replace")) % len(PALETTE)]
        return self.colors.get(class_name, fallback)

    def transformed(
        self, *, scale: tuple[float, float] = (1, 1), offset: tuple[float, float] = (0, 0)
    ) -> Annotations:
        """Multiply every coordinate by `scale`, then add `offset`."""
        if scale == (1, 1) and offset == (0, 0):
            return self

        def move(geometries: NDArray[np.object_]) -> NDArray[np.object_]:
            return shapely.transform(geometries, lambda points: points * scale + offset)

        return replace(self, geometries=move(self.geometries), nuclei=move(self.nuclei))

    def with_notes(self, *notes: str) -> Annotations:
        return replace(self, notes=(*self.notes, *notes))
