"""Making a QuPath project, and adding images to it, without Java."""

import json
import shutil
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from histobridge.annotations import Annotations, Color
from histobridge.errors import OutputError
from histobridge.formats.qupath.class_list import offer_classes
from histobridge.formats.qupath.images import server_builder
from histobridge.formats.qupath.locations import uri_of
from histobridge.formats.qupath.project import (
    data_file,
    note_predictions,
    read_document,
    read_project,
)
from histobridge.formats.qupath.qpdata_writer import write_qpdata
from histobridge.formats.storage import for_qupath
from histobridge.slides.info import SlideInfo
from histobridge.support.files import write_bytes

# The oldest QuPath that keeps objects' ids.
_PROJECT_VERSION = "0.4.0"
_UNLISTED = ".unlisted"

Image = dict[str, Any]


class ProjectWriter:
    """Adds images to a project, which is made if need be. None is part of it until `commit`."""

    def __init__(self, project: Path, path_map: Mapping[str, str] | None) -> None:
        self.project, self.path_map = project, path_map
        self.images: list[Image] = []
        self.colors: dict[str, Color] = {}
        document = self.document()
        listed = read_project(project) if document else []
        self.listed = {entry.entry_id: entry for entry in listed}
        last = document.get("lastID")
        self._last_id = max([last if isinstance(last, int) else 0, *self.listed])

    def document(self) -> dict[str, Any]:
        return read_document(self.project) if self.project.exists() else {}

    def unused_id(self, above: int = 0) -> int:
        """One whose data folder does not exist, so that no earlier data is ever touched."""
        self._last_id = max(self._last_id, above) + 1
        while data_file(self.project, self._last_id).parent.exists():
            self._last_id += 1
        return self._last_id

    def list_image(
        self,
        entry_id: int,
        slide: SlideInfo,
        name: str = "",
        metadata: Mapping[str, str] | None = None,
    ) -> Image:
        image = {
            "serverBuilder": server_builder(slide, self.path_map, name),
            "entryID": entry_id,
            "randomizedName": str(uuid.uuid4()),
            "imageName": name or slide.path.name,
            "metadata": dict(metadata or {}),
        }
        self.images.append(image)
        self._last_id = max(self._last_id, entry_id)
        return image

    def write_data(
        self, image: Image, slide: SlideInfo, annotations: Annotations, path: Path
    ) -> list[str]:
        """Write an image's data file at `path`, and return what a project cannot hold."""
        ready = for_qupath(annotations, slide)
        self.colors = {name: ready.color_of(name) for name in ready.class_names} | self.colors
        losses = write_qpdata(ready, image["serverBuilder"], path)
        note_predictions(data_file(self.project, image["entryID"]), ready)
        return [*ready.notes, *losses]

    def commit(self, kept: list[Image], *, replace: bool = False) -> None:
        """List the new images after `kept`. With `replace`, the old list becomes a backup."""
        offer_classes(self.project.parent, self.colors)
        now = int(time.time() * 1000)
        document: dict[str, Any] = {
            "version": _PROJECT_VERSION,
            "createTimestamp": now,
            "uri": uri_of(self.project, self.path_map),
            **({} if replace else self.document()),
            "modifyTimestamp": now,
            "images": [*kept, *self.images],
        }
        document["lastID"] = max(document.get("lastID", 0), self._last_id)
        write_bytes(self.project, json.dumps(document, indent=2).encode(), backup=replace)


class NewEntries:
    """The images that a run adds to a project. Without `commit`, nothing of them stays."""

    def __init__(self, project: Path, path_map: Mapping[str, str] | None) -> None:
        self._data = data_file(project, 0).parents[1]
        self._writer = ProjectWriter(project, path_map)
        # Each new data folder has a marker until it is listed. These were left by a killed run.
        for marker in list(self._data.glob(f"*/{_UNLISTED}")):
            is_listed = int(marker.parent.name) in self._writer.listed
            shutil.rmtree(marker if is_listed else marker.parent)
        self._markers: list[Path] = []
        self._new_folders = [each for each in (self._data, project.parent) if not each.exists()]

    @property
    def count(self) -> int:
        return len(self._writer.images)

    @property
    def last_id(self) -> int:
        return int(self._writer.images[-1]["entryID"])

    def __enter__(self) -> "NewEntries":
        return self

    def __exit__(self, *_: object) -> None:
        for marker in self._markers:
            shutil.rmtree(marker.parent, ignore_errors=True)
        for folder in self._new_folders:
            with suppress(OSError):
                folder.rmdir()

    def add(
        self,
        slide: SlideInfo,
        annotations: Annotations,
        *,
        name: str = "",
        metadata: Mapping[str, str] | None = None,
    ) -> list[str]:
        """Write an image's data, and return what a project cannot hold."""
        entry_id = self._writer.unused_id()
        path = data_file(self._writer.project, entry_id)
        self._markers.append(path.with_name(_UNLISTED))
        self._markers[-1].mkdir(parents=True)
        earlier = len(self._writer.images)
        try:
            image = self._writer.list_image(entry_id, slide, name, metadata)
            return self._writer.write_data(image, slide, annotations, path)
        except BaseException:  # the other images may still be listed
            del self._writer.images[earlier:]
            shutil.rmtree(self._markers.pop().parent, ignore_errors=True)
            raise

    def commit(self, *, replace: bool = False) -> None:
        """With `replace`, a project that was there becomes a backup, whose data stays."""
        # It is read only now, since QuPath may have saved it in the meantime.
        kept = [] if replace else self._writer.document().get("images") or []
        if taken := {image["entryID"] for image in kept} & {
            image["entryID"] for image in self._writer.images
        }:
            self._markers = [each for each in self._markers if int(each.parent.name) not in taken]
            cause = "images were added to it during this run"
            raise OutputError(self._writer.project, cause, "Close it in QuPath, and run this again")
        self._writer.commit(kept, replace=replace)
        while self._markers:
            self._markers.pop().rmdir()
