"""Putting slides into a project, which may hold some of them already, and people's work on them."""

import filecmp
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import shapely

from histobridge.annotations import Annotations
from histobridge.classes import class_key
from histobridge.errors import InputError, OutputError
from histobridge.formats.convert.names import telling_folders
from histobridge.formats.convert.sources import Source, shown_path
from histobridge.formats.qupath.class_list import offer_classes
from histobridge.formats.qupath.project import (
    PROJECT_NAME,
    ProjectEntry,
    data_file,
    note_predictions,
    read_project,
)
from histobridge.formats.qupath.project_writer import NewEntries, ProjectWriter
from histobridge.formats.storage import for_qupath
from histobridge.slides.discovery import slides_among
from histobridge.slides.identity import fingerprint
from histobridge.slides.info import SlideInfo
from histobridge.slides.kinds import is_dicom
from histobridge.slides.names import SlideNames, name_key
from histobridge.support.files import copy_file, real_path, split_series

_EDITED = "Its entry has been changed in QuPath since, and is left as it is."


class AlreadyThere(OutputError):
    """The project has the slide, and not these objects."""

    entry_id: int


@dataclass(frozen=True)
class Placed:
    entry_id: int
    is_new: bool
    notes: list[str]


class Entries:
    """Adds to `listed`, the project's entries. Only one that holds nothing is ever written to."""

    def __init__(
        self,
        new: NewEntries,
        listed: Sequence[ProjectEntry],
        checksums: Mapping[int, str],
        sources: Iterable[Source],
        path_map: Mapping[str, str] | None,
    ) -> None:
        """`checksums` are of the objects with which earlier runs made entries."""
        self._new, self._checksums, self._path_map = new, checksums, path_map
        self._by_file, self._by_name = defaultdict(list), defaultdict(list)
        self._namesakes: dict[str, dict[Path, Path]] = defaultdict(dict)
        for file in (_file(slide) for source in sources for slide in source.slides):
            self._namesakes[name_key(file.name)][real_path(file)] = file
        self._in_series: dict[Path, list[ProjectEntry]] = defaultdict(list)
        for entry in listed:
            file = _file(shown_path(entry))
            self._by_name[name_key(file.name)].append(entry)
            if entry.slide_path:
                self._by_file[real_path(file)].append(entry)
                if is_dicom(file):
                    self._in_series[real_path(file.parent)].append(entry)
        self._ways: dict[Path, list[str]] = {}
        self._used: set[int] = set()
        self._filled: set[int] = set()

    def put(self, source: Source, slide: SlideInfo, objects: Annotations, checksum: str) -> Placed:
        there = self._showing(slide)
        if there and source.is_bare:
            return Placed(there[0].entry_id, False, [])
        if there and (placed := self._among(there, slide, objects, checksum)):
            self._used.add(placed.entry_id)
            return placed
        if there and not self._filled.issuperset(entry.entry_id for entry in there):
            cause = f"{there[0].project.name} already has this slide as '{there[0].name}'"
            fix = "To bring these in, convert them to GeoJSON and import that in QuPath"
            cause += ", with other objects, and that entry is left alone"
            error = AlreadyThere(str(source), cause, fix)
            error.entry_id = there[0].entry_id
            raise error
        name = source.entry.name if source.entry else self._name(slide)
        metadata = source.entry.metadata if source.entry else None
        losses = self._new.add(slide, objects, name=name, metadata=metadata)
        return Placed(self._new.last_id, True, losses)

    def _name(self, slide: SlideInfo) -> str:
        """With the folders that tell it from its namesakes, where it has any."""
        if slide.file not in self._ways:
            key = name_key(slide.file.name)
            files = [slide.file, *self._namesakes[key].values()]
            ways = telling_folders([*files, *map(shown_path, self._by_name[key])])
            self._ways |= dict(zip(files, ways, strict=False))
        return " - ".join([*self._ways[slide.file][-2:], slide.path.name])

    def _showing(self, slide: SlideInfo) -> list[ProjectEntry]:
        """The entries of this slide, also where they link to a copy or to where it was."""
        entries = self._by_file[real_path(slide.file)] or [
            entry for entry in self._by_name[name_key(slide.file.name)] if self._is_of(entry, slide)
        ]
        if is_dicom(slide.file):
            beside = self._in_series[real_path(slide.file.parent)]
            return entries or [
                e for e in beside if len(slides_among([slide.file, _file(shown_path(e))])) == 1
            ]
        is_scene = split_series(slide.path)[1] is not None
        return [e for e in entries if not is_scene or e.view.scene_in(slide.file) == slide.path]

    def _is_of(self, entry: ProjectEntry, slide: SlideInfo) -> bool:
        """For an entry that links to another file of the slide's name."""
        file, namesakes = _file(shown_path(entry)), self._namesakes[name_key(slide.file.name)]
        if entry.slide_path:
            with suppress(InputError):
                is_other = real_path(file) in namesakes
                return not is_other and fingerprint(file) == fingerprint(slide.file)
            return False
        sizes = (None, (slide.width, slide.height), slide.bounds and slide.bounds[2:])
        fitting = SlideNames(namesakes.values()).fitting(file)
        return entry.view.file_size in sizes and real_path(slide.file) in map(real_path, fitting)

    def _among(
        self, there: list[ProjectEntry], slide: SlideInfo, objects: Annotations, checksum: str
    ) -> Placed | None:
        """The entry that has or had these objects, or else an empty one, which is given them."""
        made = {e.entry_id for e in there if self._checksums.get(e.entry_id) == checksum}
        there = sorted(there, key=lambda e: (e.entry_id in self._used, e.entry_id not in made))
        with TemporaryDirectory() as folder:
            writer = ProjectWriter(Path(folder, PROJECT_NAME), self._path_map)
            written, losses = _write_trial(writer, slide, objects)
            if _has_data(there[0], written):
                return Placed(there[0].entry_id, False, losses)
            blank, _ = _write_trial(writer, slide, Annotations.of())
            writer.commit([])
            trial = read_project(writer.project)[0]
            wanted = _contents(trial.read(slide))
            for entry in there:
                held = _held(entry, slide)
                if held is not None and (entry.entry_id in made or wanted <= held):
                    return Placed(entry.entry_id, False, losses + [_EDITED] * (wanted != held))
            for entry in (each for each in there if each.entry_id not in self._used):
                is_blank = not entry.was_saved or _has_data(entry, blank)
                # It may be a crop, or have a reader that puts the origin elsewhere.
                as_shown = replace(entry, project=trial.project, entry_id=trial.entry_id)
                if is_blank and _held(as_shown, slide) == wanted:
                    self._fill(entry, written, for_qupath(objects, slide))
                    return Placed(entry.entry_id, True, losses)
        return None

    def _fill(self, entry: ProjectEntry, data: Path, stored: Annotations) -> None:
        offer_classes(entry.project.parent, {n: stored.color_of(n) for n in stored.class_names})
        note_predictions(entry.data_file, stored)
        copy_file(data, entry.data_file)
        self._filled.add(entry.entry_id)


def _file(slide: Path) -> Path:
    return split_series(slide)[0]


def _write_trial(
    writer: ProjectWriter, slide: SlideInfo, objects: Annotations
) -> tuple[Path, list[str]]:
    """The data file that the objects make in a scratch project, and what it cannot hold."""
    path = data_file(writer.project, entry_id := writer.unused_id())
    return path, writer.write_data(writer.list_image(entry_id, slide), slide, objects, path)


def _has_data(entry: ProjectEntry, data: Path) -> bool:
    return entry.data_file.exists() and filecmp.cmp(entry.data_file, data, shallow=False)


def _held(entry: ProjectEntry, slide: SlideInfo) -> Counter[object] | None:
    """None for an entry whose objects cannot be read or placed on the slide."""
    with suppress(InputError):
        return _contents(entry.read(slide))
    return None


def _contents(objects: Annotations) -> Counter[object]:
    """What stays the same when QuPath saves objects again, which gives them ids and parents."""
    outlines = shapely.to_wkb(shapely.normalize(objects.geometries))
    texts = (frozenset((entries or {}).items()) for entries in objects.metadata)
    columns = map(class_key, objects.classes), objects.names, objects.kinds, texts
    return Counter(zip(outlines, map(bytes, objects.planes), *columns, strict=True))
