"""The files in which reviewers save their work, and telling whose predictions one holds."""

import hashlib
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.formats.aperio.reading import read_layers
from histobridge.formats.marks import PREDICTED_ID_PREFIX
from histobridge.formats.parsing import parse_document
from histobridge.formats.qupath import ProjectEntry, project_file, read_project
from histobridge.formats.storage import for_imagescope
from histobridge.formats.table import SUFFIXES, read_annotations
from histobridge.geometry import twins
from histobridge.results.folder import CORRECTED_FOLDER, HISTORY_FOLDER, Results
from histobridge.results.record import RECORD, Handover, SlideResult
from histobridge.roles import Role, roles_of
from histobridge.slides.archives import files_under
from histobridge.slides.info import SlideInfo
from histobridge.slides.names import SlideNames, name_key
from histobridge.support.arrays import Array
from histobridge.support.files import digest, files_in, real_path, stem_of
from histobridge.support.records import resolved_path, stored_path

MISSING = "missing"
_TAG = re.compile(rb"result-[0-9a-f]{16}")
# So many of each slide's predictions are enough to find the slide of a file by.
_SAMPLE = 500

log = logging.getLogger(__name__)


def result_tag(predictions: Annotations) -> str:
    """A name for these results. A file that holds it has had them, deleted since or not."""
    outlines = shapely.to_wkb(predictions.geometries)
    pairs = zip(predictions.classes, outlines, strict=True)
    digests = sorted(hashlib.sha256(name.encode() + outline).digest() for name, outline in pairs)
    return "result-" + hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def whole_slide_entries(project: Path, path_map: Mapping[str, str] | None) -> list[ProjectEntry]:
    entries = read_project(project, path_map=path_map)
    return [entry for entry in entries if not (entry.view.crop or entry.view.transform)]


@dataclass(frozen=True)
class Saved:
    """An annotation file, or an entry of a project."""

    place: Path
    entry: ProjectEntry | None = None

    def __str__(self) -> str:
        return f"{self.place} (entry {self.entry.entry_id})" if self.entry else str(self.place)

    @property
    def file(self) -> Path:
        return self.entry.data_file if self.entry else self.place

    @property
    def key(self) -> tuple[Path, int | None]:
        return real_path(self.place), self.entry.entry_id if self.entry else None

    def digest(self) -> str:
        return digest(self.file) if self.file.is_file() else MISSING

    def tags(self) -> set[str]:
        """Those of the results that were exported to it, or added to it."""
        data = self.file.read_bytes().replace(b"\0", b"") if self.file.is_file() else b""
        return {tag.decode() for tag in _TAG.findall(data)}

    def read(self, slide: SlideInfo | None) -> Annotations:
        return self.entry.read(slide) if self.entry else read_annotations(self.place, slide=slide)

    def handover(self, way: Literal["into", "named"], folder: Path) -> Handover:
        handover = Handover(way=way, place=stored_path(self.place, folder))
        if self.entry:
            handover.entry_id, handover.image = self.entry.entry_id, self.entry.linked_path.name
        return handover

    def added_later(self, objects: Annotations, handed: Annotations, tag: str) -> Array:
        """Which of its objects are predictions that another run has added since the handover."""
        if not self.tags() - {tag}:
            return np.zeros(len(objects), bool)
        if not any(objects.layers):
            known = set(handed.ids)
            return np.array(
                [i.startswith(PREDICTED_ID_PREFIX) and i not in known for i in objects.ids], bool
            )
        layers = {
            layer.id
            for layer in read_layers(parse_document(self.place))
            if tag not in layer.tags and any(_TAG.fullmatch(each.encode()) for each in layer.tags)
        }
        return objects.predicted & np.isin(objects.layers, list(layers - set(handed.layers)))


class SavedFiles:
    """Finds what was handed over, and gives each file of `annotations` to its slide."""

    def __init__(
        self,
        results: Results,
        annotations: Path | None,
        path_map: Mapping[str, str] | None,
        info_of: Callable[[SlideResult], SlideInfo],
    ) -> None:
        self.results, self.annotations, self.info_of = results, annotations, info_of
        self._path_map = path_map
        self._projects: dict[Path, dict[object, list[ProjectEntry]]] = {}
        self._folders: dict[Path, dict[str, list[Path]]] = {}
        self._slides = {slide.name: slide for slide in results.finished}
        self._by_path = {results.slide_path(slide): slide.name for slide in results.finished}
        self._names = SlideNames(self._by_path)
        self._labels = {name_key(name): name for name in self._slides}
        self.named: dict[str, list[Saved | InputError]] = defaultdict(list)
        """By slide: the files of `annotations` that are its own, or why one cannot be read."""
        if annotations:
            self._assign_all(annotations)

    def find(self, slide: SlideResult, handover: Handover) -> list[Saved]:
        """The file, then any copies of it among a project's entries. Nothing if it is missing."""
        place = resolved_path(handover.place, self.results.folder)
        if not place.exists():
            return self._renamed(slide, place) if handover.way != "export" else []
        if place.suffix.lower() != ".qpproj":
            return [Saved(place)]
        index = self._entries(place)
        own = [each for each in index.get(handover.entry_id, ()) if handover.is_entry(each, slide)]
        if handover.entry_id is None:  # format 1 recorded only the project
            others = index.get(name_key(Path(slide.path).name), [])
        elif own and own[0].has_data:
            others = [entry for entry in index[own[0].uri] if entry is not own[0]]
        else:
            return []
        copies = (Saved(place, entry) for entry in others if entry.has_data)
        return [*(Saved(place, e) for e in own), *(c for c in copies if self.holds(c, slide))]

    def holds(self, saved: Saved, slide: SlideResult, *, by_name: bool = False) -> bool:
        """Whether the file has had this slide's predictions, whatever it is called."""
        info, predictions = self.info_of(slide), self.results.predictions(slide)
        objects, tags = saved.read(info), saved.tags()
        if not set(objects.ids).isdisjoint(predictions.ids):
            return True
        if tags:
            own = {result_tag(for_imagescope(predictions, info)), *(h.tag for h in slide.handovers)}
            return bool(tags & own) and (by_name or len(predictions) > 0)
        marked = objects.geometries[objects.predicted]
        if len(twins(marked if len(marked) else objects.geometries, predictions.geometries)[0]):
            return True
        is_marked = Role.REVIEWED in roles_of(objects)
        return by_name and not len(marked) and (is_marked or not len(predictions))

    def _entries(self, project: Path) -> dict[object, list[ProjectEntry]]:
        if project not in self._projects:
            index: dict[object, list[ProjectEntry]] = defaultdict(list)
            for entry in whole_slide_entries(project, self._path_map):
                for key in {entry.entry_id, entry.uri, name_key(entry.linked_path.name)}:
                    index[key].append(entry)
            self._projects[project] = dict(index)
        return self._projects[project]

    def _renamed(self, slide: SlideResult, place: Path) -> list[Saved]:
        """A file that was renamed or moved together with its slide."""
        near = (*self._xml_in(place.parent, slide), *self.beside(slide))
        return next(([saved] for saved in near if self.holds(saved, slide)), [])

    def beside(self, slide: SlideResult) -> list[Saved]:
        """The slide's XML in its own folder, which is where ImageScope saves."""
        return self._xml_in(self.results.slide_path(slide).parent, slide)

    def _xml_in(self, folder: Path, slide: SlideResult) -> list[Saved]:
        if folder not in self._folders:
            self._folders[folder] = defaultdict(list)
            for file in files_in(folder, [".xml"]) if folder.is_dir() else ():
                for owner in self._names.owners(file):
                    self._folders[folder][self._by_path[owner]].append(file)
        return list(map(Saved, self._folders[folder][slide.name]))

    def _assign_all(self, given: Path) -> None:
        folder = real_path(self.results.folder)
        if not given.exists():
            raise InputError(given, "no such file or folder", "Check the path")
        if real_path(given if given.is_dir() else given.parent) in (
            folder / CORRECTED_FOLDER,
            folder / HISTORY_FOLDER,
        ):
            raise InputError(given, "`histobridge review` writes this", "Give a viewer's files")
        if project := project_file(given):
            entries = whole_slide_entries(project, self._path_map)
            files = [Saved(project, entry) for entry in entries if entry.was_saved]
        else:
            own = {RECORD, *(self.results.file(slide).name for slide in self._slides.values())}
            paths = files_under(given, SUFFIXES) if given.is_dir() else [given]
            files = [Saved(p) for p in paths if p.name not in own or real_path(p.parent) != folder]
        for saved in files:
            self._assign(saved, is_alone=not (project or given.is_dir()))
        if not self.named and (project or not given.is_dir()):
            cause = f"it holds none of the predictions in {self.results.folder}"
            raise InputError(given, cause, "Give the file in which they were corrected")

    def _assign(self, saved: Saved, *, is_alone: bool) -> None:
        if saved.entry:
            owners = self._names.fitting(saved.entry.slide_path or saved.entry.linked_path)
        else:
            owners = self._names.owners(saved.place)
        names = [self._by_path[owner] for owner in owners]
        if not saved.entry and (label := self._labels.get(name_key(stem_of(saved.place)))):
            names = [label, *(name for name in names if name != label)]
        names = names or (list(self._slides) if is_alone and len(self._slides) == 1 else [])
        try:
            found = self._handed.get(saved.key)
            found = found or [n for n in names if self.holds(saved, self._slides[n], by_name=True)]
            found = found or [n for n in self._likely(saved) if self.holds(saved, self._slides[n])]
            if len(names := found or names) > 1 and found:
                cause = f"it fits both {found[0]} and {found[1]}"
                raise InputError(str(saved), cause, "Name it after its slide")
        except InputError as error:
            if is_alone:
                raise
            for name in names:
                self.named[name].append(error)
            if not names:
                log.warning("%s: passed over, since %s. %s.", error.path, error.cause, error.fix)
            return
        if found:
            self.named[found[0]].append(saved)
        elif not is_alone and (names or not saved.entry):
            log.warning("%s holds none of the predictions, so it is passed over.", saved)

    @cached_property
    def _handed(self) -> dict[tuple[Path, int | None], list[str]]:
        return {
            each.key(self.results.folder): [name]
            for name, slide in self._slides.items()
            for each in slide.handovers
            if each.way != "named"
        }

    def _likely(self, saved: Saved) -> list[str]:
        """The slides with which a file shares the most predictions."""
        objects = saved.read(None)
        keys = _keys(objects[objects.predicted]) if objects.predicted.any() else set()
        votes = Counter(name for key in keys for name in self._index.get(key, ()))
        most = max(votes.values(), default=0)
        return [name for name, count in votes.items() if count == most]

    @cached_property
    def _index(self) -> dict[object, list[str]]:
        index = defaultdict(list)
        for name, slide in self._slides.items():
            for key in _keys(self.results.predictions(slide)[:_SAMPLE]):
                index[key].append(name)
        return index


def _keys(objects: Annotations) -> set[object]:
    """Ids, and for XML, which has none, the boxes in whole pixels."""
    boxes = shapely.bounds(objects.geometries).round().tolist()
    return {*filter(None, objects.ids), *map(tuple, boxes)}
