"""What a file or folder is, and what it holds."""

from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.classes import UNCLASSIFIED_LABEL, hex_color
from histobridge.errors import FileError, InputError, UsageError
from histobridge.formats import read_annotations
from histobridge.formats.qupath import project_file, read_project
from histobridge.slides.archives import walk
from histobridge.slides.discovery import scenes_of, slides_among
from histobridge.slides.kinds import is_plain_folder, is_slide
from histobridge.support.files import StrPath, require_file, split_series, with_series

Description = dict[str, Any]


def describe(
    path: Annotations | StrPath, *, slide: StrPath | None = None, series: int | None = None
) -> Description:
    """Plain data on objects, a file, a folder of slides, a project, study, model or results.

    `slide` places an annotation file's objects, which NDPA needs. `series` picks one image of a
    slide's file, and without it that is the largest scene.
    """
    if isinstance(path, Annotations):
        return _objects(path)
    path = Path(path)
    file = split_series(path)[0]
    if is_slide(file) and not is_plain_folder(file):
        return _image(with_series(path, series))
    if series is not None and slide is None:
        raise UsageError("`series` picks an image of a slide. Give it with a slide or `slide`.")
    for name, describer in {
        "study.json": _study,
        "model.json": _model,
        "run.json": _results,
    }.items():
        if path.name == name or (path / name).is_file():
            return describer(path)
    if path.suffix.lower() == ".qpproj" or (path.is_dir() and project_file(path)):
        return _project(path)
    if path.is_dir():
        return _folder(path)
    slide = slide if slide is None or series is None else with_series(slide, series)
    return _objects(read_annotations(require_file(path), slide=slide))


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
    from histobridge.slides.readers import list_images, open_image
    from histobridge.slides.readers.colors import TrueColors
    from histobridge.slides.slide import info_of

    with closing(open_image(path)) as image:
        found: Description = {
            "kind": "slide",
            "width": image.levels[0].width,
            "height": image.levels[0].height,
            "mpp": image.mpp,
            "vendor": None,
            "bounds": None,
            "pixels": f"{image.channels} × {image.dtype}",
            "planes": image.planes,
            "levels": [
                {"width": each.width, "height": each.height, "downsample": round(each.scale[0], 3)}
                for each in image.levels
                if each.reduction == 1
            ],
        }
        problem = None
        try:
            TrueColors(image).of(image.levels[0])
        except InputError as error:
            problem = f"{error.cause}. {error.fix}"
    if image.legend is not None:
        with MaskFile(path) as mask:
            if legend := mask.legend:
                classes = [{"value": v, "class": name} for v, name in legend.classes.items()]
                found |= {"kind": "mask", "mpp": mask.grid.mpp, "downsample": legend.downsample}
                return found | {"predicted": legend.predicted, "classes": classes}
    info = info_of(path, image)
    found |= {"vendor": info.vendor, "bounds": info.bounds, "series": info.series}
    found["mpp_x"], found["mpp_y"] = image.pixel_sides or (None, None)
    fields = ("series", "kind", "name", "width", "height")
    images = [{name: getattr(each, name) for name in fields} for each in list_images(path)]
    return found | {"problem": problem, "images": images}


def _folder(folder: Path) -> Description:
    files = list(walk(folder))
    chosen = slides_among(filter(is_slide, files))
    if not chosen:
        cause = "this folder holds no slides, and is no study, model, results or QuPath project"
        raise InputError(folder, cause, "Give one of those, or a file")
    slides = []
    for scene in (each for file in chosen for each in scenes_of(file)):
        try:
            found = _image(scene)
        except FileError as error:
            found = {"problem": f"{error.cause}. {error.fix}"}
        row = {key: found.get(key) for key in ("width", "height", "mpp", "problem")}
        slides.append({"slide": scene.relative_to(folder).as_posix(), **row})
    others = sorted(set(files) - set(chosen))
    passed_over = [each.relative_to(folder).as_posix() for each in others]
    return {"kind": "folder of slides", "passed_over": passed_over, "slides": slides}


def _project(path: Path) -> Description:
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
        "classes": record.model.classes,
        "mpp": record.model.mpp,
        "settings": msgspec.to_builtins(record.settings),
        "slides": [{name: getattr(slide, name) for name in fields} for slide in record.slides],
    }
