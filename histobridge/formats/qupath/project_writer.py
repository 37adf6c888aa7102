"""Making a QuPath project, and adding images to it, without Java."""

import json
import logging
import shutil
import time
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from histobridge.annotations import Annotations, Color
from histobridge.classes import argb, class_key, class_parts, packed
from histobridge.formats.parsing import parsing
from histobridge.formats.qupath.images import server_builder
from histobridge.formats.qupath.locations import path_text, uri_of
from histobridge.formats.qupath.project import (
    CLASSES_FILE,
    PROJECT_NAME,
    ProjectEntry,
    class_list,
    data_file,
    read_document,
    read_project,
)
from histobridge.formats.qupath.qpdata_writer import write_qpdata
from histobridge.formats.storage import for_qupath
from histobridge.slides.discovery import name_key
from histobridge.slides.info import SlideInfo
from histobridge.support.files import StrPath, write_bytes

# The oldest QuPath that keeps objects' ids.
_PROJECT_VERSION = "0.4.0"

log = logging.getLogger(__name__)


def add_to_review_project(
    folder: StrPath,
    images: Iterable[tuple[SlideInfo, Annotations]],
    *,
    path_map: Mapping[str, str] | None = None,
) -> Path:
    """Add each slide with its objects to folder/project.qpproj, which is made if need be.

    Entries that the project already has are left as they are, and so is a slide among them.
    """
    project = Path(folder) / PROJECT_NAME
    entries = read_project(project, path_map=path_map) if project.exists() else []
    known = {entry.blind_name for entry in entries}
    known |= {blind_name(entry.slide_path) for entry in entries if entry.slide_path}
    with NewEntries(project, path_map) as new:
        for slide, annotations in images:
            if blind_name(slide.path) not in known:
                known.add(blind_name(slide.path))
                for loss in new.add(slide, annotations):
                    log.warning("%s: %s", slide.path.name, loss)
        if new.images or not project.exists():
            new.commit()
    return project


class NewEntries:
    """Images on their way into a project. None is part of it until `commit` lists them all.

    Each gets a data folder that did not exist before, so no earlier data is ever touched.
    """

    def __init__(self, project: Path, path_map: Mapping[str, str] | None) -> None:
        self.project, self.path_map = project, path_map
        self.images: list[dict[str, Any]] = []
        self._colors: dict[str, Color] = {}
        self._uncommitted: list[Path] = []
        with parsing(project, "QuPath project"):
            document = self._document()
            ids = [int(image["entryID"]) for image in document.get("images") or ()]
            self._last_id = max([int(document.get("lastID", 0)), *ids])

    def __enter__(self) -> "NewEntries":
        return self

    def __exit__(self, *_: object) -> None:
        for folder in self._uncommitted:
            shutil.rmtree(folder, ignore_errors=True)
        for folder in (self.project.parent / "data", self.project.parent):
            if self._uncommitted and folder.is_dir() and not any(folder.iterdir()):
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
        builder, ready = server_builder(slide, self.path_map), for_qupath(annotations, slide)
        losses = write_qpdata(ready, builder, self._claim_data_file())
        for class_name in ready.class_names:
            self._colors.setdefault(class_name, ready.color_of(class_name))
        self.images.append(
            {
                "serverBuilder": builder,
                "entryID": self._last_id,
                "randomizedName": blind_name(slide.path),
                "imageName": name or slide.path.name,
                "metadata": dict(metadata or {}),
            }
        )
        return [*ready.notes, *losses]

    def commit(self, *, replace: bool = False) -> None:
        """With `replace`, the earlier list of images becomes a backup, whose data stays."""
        offer_classes(self.project.parent, self._colors)
        now = int(time.time() * 1000)
        document: dict[str, Any] = {
            "version": _PROJECT_VERSION,
            "createTimestamp": now,
            "uri": uri_of(self.project, self.path_map),
            # Read again, since QuPath may have saved it while the images were being made.
            **({} if replace else self._document()),
            "modifyTimestamp": now,
        }
        document["lastID"] = max(document.get("lastID", 0), self._last_id)
        document["images"] = [*(document.get("images") or ()), *self.images]
        self._uncommitted = []
        write_bytes(self.project, json.dumps(document, indent=2).encode(), backup=replace)

    def _document(self) -> dict[str, Any]:
        return read_document(self.project) if self.project.exists() else {}

    def _claim_data_file(self) -> Path:
        while True:
            self._last_id += 1
            path = data_file(self.project, self._last_id)
            if not path.parent.exists():
                path.parent.mkdir(parents=True)
                self._uncommitted.append(path.parent)
                return path


def blind_name(slide_path: Path) -> str:
    """QuPath keeps this name when it relinks an image, so it tells our slides apart later."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, slide_path.resolve().as_uri()))


def entries_showing(entries: list[ProjectEntry], slide: SlideInfo) -> list[ProjectEntry]:
    """Those that show the whole slide."""
    whole = [e for e in entries if not (e.view.crop_size or e.view.transform)]
    identity = blind_name(slide.path)
    named = [entry for entry in whole if _file_name(entry) == name_key(slide.path.name)]
    found = [e for e in whole if e.slide_path and e.slide_path.samefile(slide.path)]
    found = found or [entry for entry in named if entry.blind_name == identity]
    if not found and len({entry.uri for entry in named}) == 1:
        # Linked on another machine. Its size is compared with the slide's before any use.
        found = [entry for entry in named if entry.slide_path is None and entry.view.file_size]
    return found


def _file_name(entry: ProjectEntry) -> str:
    return name_key((path_text(entry.uri) or "").rpartition("/")[2])


def offer_classes(folder: Path, colors: Mapping[str, Color]) -> None:
    """Add to the list from which a project's users pick a class."""
    listed = class_list(folder)
    present = {class_key(str(entry.get("name"))) for entry in listed}
    new = [
        {"name": full_name, "color": argb(packed(color))}
        for name, color in colors.items()
        if (full_name := ": ".join(class_parts(name))) and class_key(full_name) not in present
    ]
    if new:
        document = {"pathClasses": listed + new}
        write_bytes(folder / CLASSES_FILE, json.dumps(document, indent=2).encode())
