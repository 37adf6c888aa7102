"""The QuPath project of a results folder.

QuPath rewrites a project's list of images from memory when it closes, so that list is never
trusted: the record says which entries there should be.
"""

import json
import logging
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from histobridge.formats.qupath.locations import uri_of
from histobridge.formats.qupath.project import CLASSES_FILE, PREDICTIONS_FILE, data_file, has_data
from histobridge.formats.qupath.project_writer import Image, ProjectWriter
from histobridge.formats.qupath.wrappers import relink
from histobridge.results.folder import Results
from histobridge.results.record import PROJECT, SlideResult
from histobridge.support.files import atomic_output, backup_path, digest, split_series, write_bytes
from histobridge.support.in_use import remove

# Left in an entry's folder until the list of images is written, so that a kill forgets nothing.
_RETIRED = ".retired"

log = logging.getLogger(__name__)


class ReviewProject:
    def __init__(self, results: Results, path_map: Mapping[str, str] | None) -> None:
        self.path, self._path_map = results.folder / PROJECT, path_map
        recorded = filter(None, (slide.exported_to(PROJECT) for slide in results.record.slides))
        self._highest_id = max((each.entry_id or 0 for each in recorded), default=0)
        self._relinked: dict[int | None, Path] = {}

    @cached_property
    def writer(self) -> ProjectWriter:
        return ProjectWriter(self.path, self._path_map)

    def unused_id(self) -> int:
        """Not that of any slide either, whose entry and data may both have gone."""
        return self.writer.unused_id(above=self._highest_id)

    def _own_id(self, slide: SlideResult) -> int | None:
        """None if the slide has had no entry, or QuPath has given its id to another image."""
        if not (handover := slide.exported_to(PROJECT)):
            return None
        entry = self.writer.listed.get(handover.entry_id or 0)
        return handover.entry_id if not entry or handover.is_entry(entry, slide) else None

    def data_of(self, slide: SlideResult) -> Path | None:
        entry_id = self._own_id(slide)
        return None if entry_id is None else data_file(self.path, entry_id)

    def has_data(self, slide: SlideResult) -> bool:
        path = self.data_of(slide)
        return path is not None and has_data(path)

    def dropped_id(self, slide: SlideResult) -> int | None:
        """The id of the slide's entry if its objects are there, but the list of images lacks it."""
        entry_id = self._own_id(slide)
        if entry_id is None or entry_id in self.writer.listed:
            return None
        return entry_id if has_data(data_file(self.path, entry_id)) else None

    def relink(self, slide: SlideResult, path: Path) -> None:
        if (handover := slide.exported_to(PROJECT)) and self._own_id(slide):
            self._relinked[handover.entry_id], handover.image = path, Path(slide.path).name

    def remove(self, slide: SlideResult) -> None:
        """Data that QuPath has touched stays until `commit` moves it into a backup."""
        if (entry_id := self._own_id(slide)) is None:
            return
        path = data_file(self.path, entry_id)
        write_bytes(path.with_name(_RETIRED), b"")
        if path.exists() and digest(path) in slide.written.values():
            remove(path)
        if not has_data(path):
            remove(path.with_name(PREDICTIONS_FILE))

    def commit(self) -> None:
        """Write the list of images once, however many have changed."""
        retired = {marker.parent for marker in self.path.parent.glob(f"data/*/{_RETIRED}")}
        if not (retired or "writer" in vars(self)):
            return
        document = self.writer.document()  # now, since QuPath may have saved it in the meantime
        kept: list[Image] = []
        stale: dict[Path, Image] = {}
        for image in document.get("images") or ():
            if (folder := data_file(self.path, image["entryID"]).parent) in retired:
                stale[folder] = image
                continue
            kept.append(image)
            if path := self._relinked.get(image["entryID"]):
                relink(image["serverBuilder"], uri_of(split_series(path)[0], self._path_map))
        self._back_up(retired, stale, document)
        if stale or self.writer.images or (self._relinked and document):
            self.writer.commit(kept)
        for folder in retired:
            shutil.rmtree(folder)
        self._relinked = {}
        del self.writer

    def _back_up(
        self, retired: set[Path], images: dict[Path, Image], document: dict[str, object]
    ) -> None:
        """Entries that have data become a project of their own, which QuPath opens."""
        if not (used := sorted(folder for folder in retired if any(folder.glob("[!.]*")))):
            return
        home, listed = self.path.parent, [images[each] for each in used if each in images]
        with atomic_output(backup := backup_path(home)) as partial:
            for folder in filter(Path.exists, [*used, home / CLASSES_FILE.parent]):
                hidden = shutil.ignore_patterns(".*")
                shutil.copytree(folder, partial / folder.relative_to(home), ignore=hidden)
            (partial / self.path.name).write_text(json.dumps(document | {"images": listed}))
        log.warning("Kept %d earlier image(s) of %s in %s", len(used), self.path, backup.name)
