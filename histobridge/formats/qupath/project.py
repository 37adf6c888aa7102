"""Reading a QuPath project."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely

from histobridge.annotations import Annotations, Color
from histobridge.classes import check_class_source, classified, unpacked
from histobridge.errors import InputError
from histobridge.formats.frames import as_slide_info, noting_strays
from histobridge.formats.measurements import with_computed_area
from histobridge.formats.parsing import parsing
from histobridge.formats.qupath.images import DAMAGED, ImageView
from histobridge.formats.qupath.locations import SlideFinder, path_text
from histobridge.formats.qupath.qpdata_reader import read_qpdata
from histobridge.geometry import Geometries, polygon_parts
from histobridge.slides.info import SlideInfo
from histobridge.support.arrays import Array
from histobridge.support.files import StrPath, files_in, write_bytes
from histobridge.support.text import counted, read_utf8

PROJECT_NAME = "project.qpproj"
PREDICTIONS_FILE = "histobridge-predictions.bin"
CLASSES_FILE = Path("classifiers", "classes.json")
_BACKUP = "data.qpdata.bkp"  # all that is left if a save was cut off


class _Image(msgspec.Struct):
    entryID: int
    metadata: dict[str, Any] | None = None


class _Document(msgspec.Struct):
    """The types of the members that we rely on."""

    images: list[_Image] | None = None
    lastID: int = 0
    uri: str | None = None


class _Counts(msgspec.Struct):
    nObjects: int = 1  # with the root of the hierarchy


class _Summary(msgspec.Struct):
    hierarchy: _Counts


class _Classes(msgspec.Struct):
    pathClasses: list[dict[str, Any]] | None = None


@dataclass(frozen=True)
class ProjectEntry:
    """One image of a project. Its objects stay on disk until `read` is called."""

    project: Path
    entry_id: int
    name: str
    slide_file: Path | None
    """None when the slide was not found or is on a server."""
    metadata: dict[str, str] = field(hash=False)
    view: ImageView
    colors: Mapping[str, Color] = field(default_factory=dict, repr=False, hash=False)

    @cached_property
    def slide_path(self) -> Path | None:
        """`slide_file`, ending in #N where that holds several scenes."""
        return self.slide_file and self.view.scene_in(self.slide_file)

    @property
    def uri(self) -> str:
        """It ends in #N where the entry shows a later image of the file than the first."""
        uri, series = self.view.uri, self.view.series
        return f"{uri}#{series}" if series and "#" not in uri else uri

    @property
    def linked_path(self) -> Path:
        """The slide's path as the project has it, which may be that of another machine."""
        return Path(path_text(self.uri) or "")

    @property
    def mpp(self) -> float | None:
        """The project's calibration, which users can correct."""
        return self.view.mpp

    @property
    def data_file(self) -> Path:
        return data_file(self.project, self.entry_id)

    @property
    def has_data(self) -> bool:
        """False for an image that was never saved, which has no objects."""
        return has_data(self.data_file)

    @property
    def was_saved(self) -> bool:
        """Like `has_data`, but also true where the saved objects have gone, which `read` names."""
        return self.has_data or self._listed_objects() > 0

    def _listed_objects(self) -> int:
        """How many QuPath last saved, by its own summary."""
        with suppress(OSError, msgspec.DecodeError):
            summary = self.data_file.with_name("summary.json").read_bytes()
            return msgspec.json.decode(summary, type=_Summary).hierarchy.nObjects - 1
        return 0

    def read(
        self, slide: StrPath | SlideInfo | None = None, *, class_from: str = "auto"
    ) -> Annotations:
        """The objects in pixels of the whole slide. Only `slide` can undo the bounds offset."""
        check_class_source(class_from)
        slide = as_slide_info(slide)
        if not self.has_data:
            if (listed := self._listed_objects()) > 0:
                cause = f"it is missing, though QuPath saved {counted(listed, 'object')} in it"
                fix = "Put it back, or delete summary.json beside it to go on without them"
                raise InputError(self.data_file, cause, fix)
            return Annotations.of(mpp=self.mpp)
        objects = _last_whole_save(self.data_file)
        objects, used = _with_noted_predictions(self.data_file, objects), set(objects.classes)
        # QuPath lists classes that nobody chose, so only those in use count as declared.
        colors = {**self.colors, **objects.colors, **self.colors}
        objects = replace(objects, mpp=self.mpp, colors={k: colors[k] for k in colors if k in used})
        placed = with_computed_area(self.view.placed(objects, slide, self.data_file))
        return noting_strays(classified(placed, class_from, self.data_file), slide)


def read_project(
    path: StrPath, *, slides: StrPath | None = None, path_map: Mapping[str, str] | None = None
) -> list[ProjectEntry]:
    """The entries of a .qpproj file, or of the one in a folder.

    A slide is looked for through `path_map` ({here: there}), at its stored path, at the same
    place relative to a project that has moved, and by name anywhere under `slides`.
    """
    project = project_file(path)
    if project is None:
        raise InputError(path, "this is not a QuPath project", "Give its .qpproj file")
    if slides is not None and not Path(slides).is_dir():
        raise InputError(slides, "no such folder", "Give `slides` the folder of the slides")
    document = read_document(project)
    colors = class_colors(project.parent)
    with parsing(project, "QuPath project"):
        images = document.get("images") or []
        views = [_view(image) for image in images]
        uris = [view.uri for view in views]
        folder = None if slides is None else Path(slides)
        finder = SlideFinder(project, document.get("uri") or "", uris, folder, path_map)
        return [
            ProjectEntry(
                project,
                int(image["entryID"]),
                str(image.get("imageName") or image["entryID"]),
                finder.find(view.uri),
                {str(k): str(v) for k, v in (image.get("metadata") or {}).items()},
                view,
                colors,
            )
            for image, view in zip(images, views, strict=True)
        ]


def project_file(path: StrPath) -> Path | None:
    """The .qpproj file that `path` is or holds, or None."""
    path = Path(path)
    if not path.is_dir():
        return path if path.suffix.lower() == ".qpproj" else None
    found = files_in(path, [".qpproj"])
    if len(found) > 1 and path / PROJECT_NAME not in found:
        raise InputError(path, "this folder has several projects", "Give one .qpproj file")
    return found[0] if len(found) == 1 else path / PROJECT_NAME if found else None


def data_file(project: Path, entry_id: int) -> Path:
    return project.parent / "data" / str(entry_id) / "data.qpdata"


def has_data(data_file: Path) -> bool:
    return data_file.exists() or data_file.with_name(_BACKUP).exists()


def _last_whole_save(data_file: Path) -> Annotations:
    """QuPath too opens the backup when the data file is missing or cut short."""
    try:
        if data_file.exists():
            return read_qpdata(data_file)[0]
    except InputError:
        if not data_file.with_name(_BACKUP).exists():
            raise
    objects, _ = read_qpdata(data_file.with_name(_BACKUP))
    return objects.with_notes("Read the backup of a cut-off save.")


def note_predictions(data_file: Path, objects: Annotations) -> None:
    """Keep the box and area of each prediction beside an image's data file.

    QuPath's Merge and Split drop the mark, though they leave the outlines as they were.
    """
    if len(outlines := objects.geometries[objects.predicted & (objects.kinds == "annotation")]):
        path = data_file.with_name(PREDICTIONS_FILE)
        known = path.read_bytes() if path.exists() else b""
        write_bytes(path, known + _sizes(outlines).astype("<f8").tobytes())


def _with_noted_predictions(data_file: Path, objects: Annotations) -> Annotations:
    path = data_file.with_name(PREDICTIONS_FILE)
    if not path.exists():
        return objects
    noted = np.fromfile(path, np.dtype(("<f8", 5)))
    rows = np.flatnonzero(~objects.predicted & (objects.kinds == "annotation"))
    parts, owners = polygon_parts(objects.geometries[rows])
    sizes = _sizes(parts)
    tree = shapely.STRtree(shapely.points(noted[:, :2]))
    part, known = tree.query(shapely.points(sizes[:, :2]), "dwithin", 0.1)
    same = (np.abs(sizes[part] - noted[known]) <= 0.1).all(axis=1)
    predicted = objects.predicted.copy()
    predicted[rows[owners[part[same]]]] = True
    return replace(objects, predicted=predicted)


def _sizes(outlines: Geometries) -> Array:
    return np.column_stack([shapely.bounds(outlines), np.sqrt(shapely.area(outlines))])


def read_document(project: Path) -> dict[str, Any]:
    text = read_utf8(project)
    with parsing(project, "QuPath project"):
        document = json.loads(text)
        msgspec.convert(document if isinstance(document, dict) else {}, _Document)
    if not isinstance(document, dict) or not document.keys() & {"images", "createTimestamp"}:
        raise InputError(project, "this is not a QuPath project", "Give a project's .qpproj file")
    return document


def class_list(folder: Path) -> list[dict[str, Any]]:
    """The classes that the project offers, as QuPath stores them."""
    path = folder / CLASSES_FILE
    if not path.exists() or not path.stat().st_size:
        return []
    with parsing(path, "list of classes"):
        return msgspec.json.decode(read_utf8(path), type=_Classes).pathClasses or []


def class_colors(folder: Path) -> dict[str, Color]:
    listed = [entry for entry in class_list(folder) if isinstance(entry.get("color"), int)]
    return {str(entry["name"]): unpacked(entry["color"]) for entry in listed if "name" in entry}


def _view(image: dict[str, Any]) -> ImageView:
    """A damaged entry fails only when it is read, so that the others can still be used."""
    try:
        return ImageView.of(image.get("serverBuilder"))
    except msgspec.ValidationError:
        return ImageView(transform=DAMAGED)
