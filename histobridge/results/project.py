"""The QuPath project of a results folder.

QuPath rewrites a project's list of images from memory when it closes, so that list is never
trusted: the record says which entries there should be.
"""

import json
import logging
import shutil
import uuid
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from histobridge.formats.marks import PREDICTED_ID_PREFIX
from histobridge.formats.qupath.locations import uri_of
from histobridge.formats.qupath.project import CLASSES_FILE, PREDICTIONS_FILE, data_file
from histobridge.formats.qupath.project_writer import Image, ProjectWriter
from histobridge.results.record import PROJECT, Handover, SlideResult
from histobridge.support.files import backup_path, copy_file, digest, write_bytes

log = logging.getLogger(__name__)


class ReviewProject:
    def __init__(self, path: Path, path_map: Mapping[str, str] | None) -> None:
        self.path, self._path_map = path, path_map
        self._removed: set[str] = set()
        self._relinked: dict[str, Path] = {}

    @cached_property
    def writer(self) -> ProjectWriter:
        return ProjectWriter(self.path, self._path_map)

    def new_handover(self) -> Handover:
        # QuPath keeps this name through every change, and its start tells that the entry is ours.
        blind_name = PREDICTED_ID_PREFIX + str(uuid.uuid4())[len(PREDICTED_ID_PREFIX) :]
        return Handover(
            way="export", place=PROJECT, entry_id=self.writer.unused_id(), blind_name=blind_name
        )

    def data_file(self, handover: Handover) -> Path | None:
        """The entry's file, unless it is gone or QuPath has given its id to another image."""
        assert handover.entry_id is not None
        path = data_file(self.path, handover.entry_id)
        owner = self.writer.blind_names.get(handover.entry_id, handover.blind_name)
        exists = path.exists() or path.with_name(f"{path.name}.bkp").exists()
        return path if exists and owner == handover.blind_name else None

    def has_data(self, slide: SlideResult) -> bool:
        return bool((handover := slide.exported_to(PROJECT)) and self.data_file(handover))

    def has_dropped(self, slide: SlideResult) -> bool:
        """Whether the slide's objects are there, but no longer in the list of images."""
        if not (handover := slide.exported_to(PROJECT)) or not self.data_file(handover):
            return False
        return handover.entry_id not in self.writer.blind_names

    def relink(self, slide: SlideResult, path: Path) -> None:
        if handover := slide.exported_to(PROJECT):
            self._relinked[handover.blind_name] = path

    def remove(self, slide: SlideResult) -> None:
        """Data that QuPath has touched stays until `commit` moves it into a backup."""
        if not (handover := slide.exported_to(PROJECT)):
            return
        self._removed.add(handover.blind_name)
        if (path := self.data_file(handover)) and path.exists():
            is_alone = {each.name for each in path.parent.iterdir()} <= {
                path.name,
                PREDICTIONS_FILE,
            }
            if is_alone and digest(path) in slide.written.values():
                shutil.rmtree(path.parent)

    def commit(self, slides: list[SlideResult]) -> None:
        """Write the list of images once, however many have changed."""
        if not (self._removed or self._relinked or "writer" in vars(self)):
            return
        current = {h.blind_name for slide in slides if (h := slide.exported_to(PROJECT))}
        document = self.writer.document()  # now, since QuPath may have saved it in the meantime
        kept: list[Image] = []
        stale: list[Image] = []
        for image in document.get("images") or ():
            name = str(image.get("randomizedName"))
            is_ours = name.startswith(PREDICTED_ID_PREFIX) or name in self._removed
            (stale if is_ours and name not in current else kept).append(image)
            if name in self._relinked:
                image["serverBuilder"]["uri"] = uri_of(self._relinked[name], self._path_map)
        self._back_up(stale, document)
        if stale or self.writer.images or (self._relinked and document):
            self.writer.commit(kept)
        self._removed, self._relinked = set(), {}
        del self.writer

    def _back_up(self, stale: list[Image], document: dict[str, object]) -> None:
        """Entries that have data become a project of their own, which QuPath opens."""
        folders = [data_file(self.path, image["entryID"]).parent for image in stale]
        if not any(folder.exists() for folder in folders):
            return
        home = self.path.parent
        backup, images = (
            backup_path(home),
            [i for i, f in zip(stale, folders, strict=True) if f.exists()],
        )
        write_bytes(backup / self.path.name, json.dumps(document | {"images": images}).encode())
        if (home / CLASSES_FILE).exists():
            copy_file(home / CLASSES_FILE, backup / CLASSES_FILE)
        (backup / "data").mkdir()
        for folder in filter(Path.exists, folders):
            folder.rename(backup / "data" / folder.name)
        log.warning("Kept %d earlier image(s) of %s in %s", len(images), self.path, backup.name)
