"""What a file or folder is, and what it holds."""

from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.classes import UNCLASSIFIED_LABEL, hex_color
from histobridge.errors import FileError, InputError
from histobridge.formats import read_annotations
from histobridge.formats.qupath import project_file, read_project
from histobridge.slides.discovery import SLIDE_SUFFIXES
from histobridge.support.files import StrPath, require_file

Description = dict[str, Any]


def describe(path: Annotations | StrPath, *, slide: StrPath | None = None) -> Description:
    """Plain data on objects, a slide, mask, annotation file, project, study, model or results.

    `slide` places an annotation file's objects, which NDPA needs.
    """
    if isinstance(path, Annotations):
        return _objects(path)
    path = Path(path)
    for name, describer in {
        "study.json": _study,
        "model.json": _model,
        "run.json": _results,
    }.items():
        if path.name == name or (path / name).is_file():
            return describer(path)
    if path.is_dir() or path.suffix.lower() == ".qpproj":
        return _project(path)
    if require_file(path).suffix.lower() in SLIDE_SUFFIXES:
        return _image(path)
    return _objects(read_annotations(path, slide=slide))


def _objects(annotations: Annotations) -> Description:
    area, mpp = shapely.area(annotations.geometries), annotations.mpp
    classes = []
    for name in dict.fromkeys([*annotations.class_names, *annotations.classes]):
        rows = annotations.classes == name
        classes.append(
            {
                "class": name or UNCLASSIFIED_LABEL,
                "colour": hex_color(annotations.color_of(name)) if name else None,
                "count": int(rows.sum()),
                "area_px": round(float(area[rows].sum()), 2),
                "area_um2": mpp and round(float(area[rows].sum()) * mpp**2, 2),
            }
        )
    return {
        "kind": "annotations",
        "objects": len(annotations),
        "predicted": int(annotations.predicted.sum()),
        "without_area": int((area == 0).sum()),
        "vertices": int(shapely.get_num_coordinates(annotations.geometries).sum()),
        "types": dict(Counter(annotations.kinds)),
        "planes": len(set(map(tuple, annotations.planes[:, 1:].tolist()))),
        "bounds": np.round(shapely.total_bounds(annotations.geometries), 2).tolist()
        if len(annotations)
        else None,
        "mpp": mpp,
        "measurements": list(annotations.measurements),
        "classes": classes,
        "notes": list(annotations.notes),
    }


def _image(path: Path) -> Description:
    from histobridge.masks.files import MaskFile
    from histobridge.slides.slide import open_slide

    with open_slide(path) as slide:
        info, image = slide.info, slide.image
    found = {
        "kind": "slide",
        "width": info.width,
        "height": info.height,
        "mpp": info.mpp,
        "vendor": info.vendor,
        "bounds": info.bounds,
        "pixels": f"{image.channels} × {image.dtype}",
        "planes": image.planes,
        "levels": [
            {"width": level.width, "height": level.height, "downsample": round(level.scale[0], 3)}
            for level in image.levels
            if level.reduction == 1
        ],
    }
    if image.ome is not None and image.channels == image.planes == 1 and not image.is_lossy:
        with MaskFile(path) as mask:
            if legend := mask.legend:
                classes = [
                    {"value": value, "class": name} for value, name in legend.classes.items()
                ]
                found |= {"kind": "mask", "mpp": mask.grid.mpp, "downsample": legend.downsample}
                found |= {"predicted": legend.predicted, "classes": classes}
    return found


def _project(path: Path) -> Description:
    if path.is_dir() and not project_file(path):
        cause = "this folder is not a study, a model, results or a QuPath project"
        raise InputError(path, cause, "Give one of those, or a file")
    images = []
    for entry in read_project(path):
        counts, problem = {}, None
        try:
            counts = dict(Counter(name or UNCLASSIFIED_LABEL for name in entry.read().classes))
        except FileError as error:
            problem = error.cause
        images.append(
            {
                "id": entry.entry_id,
                "name": entry.name,
                "slide": str(entry.slide_path) if entry.slide_path else None,
                "mpp": entry.mpp,
                "objects": sum(counts.values()),
                "classes": counts,
                "problem": problem,
            }
        )
    return {"kind": "QuPath project", "images": images}


def _study(path: Path) -> Description:
    from histobridge.study.manifest import open_study
    from histobridge.study.splits import describe_split

    study = open_study(path)
    fields = ("name", "patient", "split", "mpp", "counts")
    return {
        "kind": "study",
        "validation": describe_split(study.slides),
        "classes": study.class_totals(),
        "slides": [{name: getattr(slide, name) for name in fields} for slide in study.slides],
    }


def _model(path: Path) -> Description:
    from histobridge.models.folder import load_model

    return {"kind": "model", **msgspec.to_builtins(load_model(path).card)}


def _results(path: Path) -> Description:
    from histobridge.results.folder import open_results

    record = open_results(path).record
    fields = ("name", "status", "mpp", "review_status", "counts", "flags", "error", "warnings")
    return {
        "kind": "results",
        "model": record.model.name,
        "settings": msgspec.to_builtins(record.settings),
        "slides": [{name: getattr(slide, name) for name in fields} for slide in record.slides],
    }
