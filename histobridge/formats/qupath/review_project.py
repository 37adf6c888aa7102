"""Making a QuPath project, and adding images to it, without Java."""

import json
import logging
import time
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from histobridge.annotations import Annotations, Color, class_key
from histobridge.files import StrPath, write_bytes
from histobridge.formats.classes import argb, class_parts, packed
from histobridge.formats.qupath.builders import server_builder
from histobridge.formats.qupath.locations import uri_of
from histobridge.formats.qupath.project import (
    CLASSES_FILE,
    PROJECT_NAME,
    class_list,
    data_file,
    read_document,
    read_project,
)
from histobridge.formats.qupath.qpdata_writer import write_qpdata
from histobridge.formats.writing import for_qupath
from histobridge.slide_info import SlideInfo

# The oldest QuPath that keeps ids. It opens the project with no warning, as all later ones do.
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
    append_entries(project, images, path_map, named_as=project)
    return project


def append_entries(
    project: Path,
    images: Iterable[tuple[SlideInfo, Annotations]],
    path_map: Mapping[str, str] | None,
    named_as: Path,
) -> None:
    """`named_as` is where the project will be, if it is being built somewhere else."""
    entries = read_project(project, path_map=path_map) if project.exists() else []
    known = {entry.blind_name for entry in entries}
    known |= {blind_name(entry.slide_path) for entry in entries if entry.slide_path}
    entry_id = max([_document(project).get("lastID", 0), *(entry.entry_id for entry in entries)])
    added: list[dict[str, Any]] = []
    colors: dict[str, Color] = {}
    try:
        for slide, annotations in images:
            if (identity := blind_name(slide.path)) in known:
                continue
            entry_id += 1
            while data_file(project, entry_id).parent.exists():
                entry_id += 1
            builder, ready = server_builder(slide, path_map), for_qupath(annotations, slide)
            for loss in (*ready.notes, *write_qpdata(ready, builder, data_file(project, entry_id))):
                log.warning("%s: %s", slide.path.name, loss)
            known.add(identity)
            colors |= {
                name: ready.color_of(name) for name in ready.class_names if name not in colors
            }
            added.append(
                {
                    "serverBuilder": builder,
                    "entryID": entry_id,
                    "randomizedName": identity,
                    "imageName": slide.path.name,
                    "metadata": {},
                }
            )
    finally:
        # An entry exists once the project lists it. Those that were finished are always kept.
        if added:
            offer_classes(project.parent, colors)
            _list_entries(project, added, uri_of(named_as, path_map))
    if not project.exists():
        _list_entries(project, [], uri_of(named_as, path_map))


def blind_name(slide_path: Path) -> str:
    """QuPath keeps this name when it relinks an image, so it recognises our slides later."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, slide_path.resolve().as_uri()))


def offer_classes(folder: Path, colors: Mapping[str, Color]) -> None:
    listed = class_list(folder)
    present = {class_key(str(entry.get("name"))) for entry in listed}
    new = [
        {"name": full_name, "color": argb(packed(color))}
        for name, color in colors.items()
        if (full_name := ": ".join(class_parts(name))) and class_key(full_name) not in present
    ]
    if new:
        _write_json(folder / CLASSES_FILE, {"pathClasses": listed + new})


def _document(project: Path) -> dict[str, Any]:
    return read_document(project) if project.exists() else {}


def _list_entries(project: Path, added: list[dict[str, Any]], uri: str) -> None:
    now = int(time.time() * 1000)
    # Read again, since QuPath may have saved it while the images were being made.
    document = {"version": _PROJECT_VERSION, "createTimestamp": now, "uri": uri} | _document(
        project
    )
    document["modifyTimestamp"] = now
    document["lastID"] = max([document.get("lastID", 0), *(entry["entryID"] for entry in added)])
    document["images"] = [*(document.get("images") or ()), *added]
    _write_json(project, document)


def _write_json(path: Path, document: dict[str, Any]) -> None:
    write_bytes(path, json.dumps(document, indent=2).encode())
