"""The importer of label maps and instance maps."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import shapely

from histobridge.annotations import PALETTE, Annotations
from histobridge.classes import rename_classes
from histobridge.errors import InputError, UsageError
from histobridge.masks.files import MaskFile, on_slide, palettes_disagree, trace_mask
from histobridge.masks.instances import instance_files, mask_suffixes, read_instances, with_classes
from histobridge.masks.naming import LabelNames, as_label_name
from histobridge.roles import IGNORE_CLASS, ONLY_CLASS, REGION_CLASS
from histobridge.slides.archives import files_under
from histobridge.slides.discovery import find_slides, slides_among
from histobridge.slides.info import SlideInfo
from histobridge.slides.kinds import (
    PICTURE_SUFFIXES,
    SLIDE_SUFFIXES,
    TIFF_SUFFIXES,
    has_suffix,
)
from histobridge.slides.mask_names import looks_like_labels
from histobridge.slides.slide import slide_info, with_given_mpp
from histobridge.study.editor import ImportResult
from histobridge.study.importer import (
    ImportOptions,
    Loaded,
    add_to_study,
    load_sources,
    paired_sources,
)
from histobridge.support.files import StrPath, real_path, stem_of

log = logging.getLogger(__name__)


def import_masks(
    images: StrPath | Iterable[StrPath],
    labels: StrPath,
    out: StrPath,
    *,
    instances: bool = False,
    instance_maps: StrPath | None = None,
    series: int | None = None,
    roi: StrPath | Annotations | None = None,
    ignore: Sequence[str] = (),
    background: Sequence[str] = (),
    renames: Mapping[str, str] | None = None,
    rank: Sequence[str] = (),
    sparse: bool = False,
    slide_mpp: float | None = None,
    mpp: float | None = None,
    offset: tuple[float, float] = (0, 0),
    patients: StrPath | None = None,
    patient_pattern: str | None = None,
    force: bool = False,
) -> ImportResult:
    """Make a study, or add to one, from images and a folder of masks that are named after them.

    Each value, colour or channel is a class, or with `instances` an object. 0 is background unless
    `ignore` or `renames` names it. `instance_maps` is a folder of masks that number the objects,
    whose classes `labels` gives. The other keywords are those of `import_xml`.
    """
    if instances and instance_maps:
        raise UsageError("With `instance_maps`, `labels` holds classes: leave `instances` out.")
    images, slide_mpp = with_given_mpp(images, slide_mpp)
    images = [each for path in images for each in _without_tiff_masks(path, Path(labels))]
    settings, result = ImportOptions.among(locals()), ImportResult.for_folder(out)
    names = LabelNames.of(renames, settings.background, settings.ignore)
    settings.renames, settings.ignore = names.renames, names.ignore
    settings.background, settings.rank = names.background, [*map(as_label_name, settings.rank)]

    def read(path: Path, image: SlideInfo) -> Annotations:
        with MaskFile(path, image) as mask:
            traced = trace_mask(
                mask,
                instances=instances,
                zero=names.traces_zero,
                by_color=by_color,
                background=names.background,
            )
            traced = on_slide(traced, mask)
        if instance_maps:
            objects = read_instances(numbers.get(image.path), image, path, Path(instance_maps))
            traced = with_classes(objects, traced, names)
        # A map labels every pixel, so all that it leaves at 0 is background.
        whole = shapely.box(0, 0, image.width, image.height)
        region = Annotations.of([whole], classes=REGION_CLASS, predicted=traced.predicted.any())
        return Annotations.concatenate([traced, region])

    numbers = {}
    if instance_maps:
        numbers = instance_files(find_slides(images, series), instance_maps)
    suffixes = mask_suffixes(instances=instances)
    others = [path for path in numbers.values() if isinstance(path, Path)]
    sources = paired_sources(images, labels, suffixes, read, result, series, other_files=others)
    by_color = names.has_colors
    if not (by_color or instances) and palettes_disagree(each.origin for each in sources):
        log.warning("%s: the masks' palettes differ, so their colours are the classes.", labels)
        by_color = True
    fix = "Give masks that people made, with values above 0"
    loaded = load_sources(sources, settings, result, Path(labels), fix)
    _name_classes(loaded, names, result.study.classes, labels)
    return add_to_study(loaded, settings, result)


def _without_tiff_masks(folder: Path, labels: Path) -> list[Path]:
    """A search takes a.jpg for the thumbnail of a.tif, but QuPath saves tiles and channels so."""
    if not (folder.is_dir() and real_path(folder).is_relative_to(real_path(labels))):
        return [folder]
    files = files_under(folder, SLIDE_SUFFIXES)
    pictures = {f.with_name(stem_of(f)): f for f in files if has_suffix(f, PICTURE_SUFFIXES)}
    masks = {
        file
        for file in files
        if has_suffix(file, TIFF_SUFFIXES)
        and (picture := pictures.get(file.with_name(stem_of(file))))
        and _holds_labels(file, picture)
    }
    return slides_among(file for file in files if file not in masks) if masks else [folder]


def _holds_labels(file: Path, picture: Path) -> bool:
    """A thumbnail is smaller than its slide, and a picture's pixels are no labels."""
    with suppress(InputError), MaskFile(file) as mask:
        if not looks_like_labels(picture) and mask.grid.width <= slide_info(picture).width:
            return bool(mask.planes(instances=False, by_color=False))
    return False


def _name_classes(
    loaded: list[Loaded], names: LabelNames, known: list[str], source: StrPath
) -> None:
    found = {name for each in loaded for name in each.annotations.class_names} - {REGION_CLASS}
    implied = names.implied(found - {IGNORE_CLASS}, source)
    objects = {name for name in found - {IGNORE_CLASS} if name not in names.background}
    if (
        {implied.get(name, name) for name in objects} == {ONLY_CLASS}
        and len(known) == 1
        and not names.renames
    ):
        log.info("The masks name no class, so their objects join the study's, '%s'.", known[0])
        implied = dict.fromkeys(objects, known[0])
    numbers = sorted((name for name in found if name.isdecimal()), key=int)
    # Declaring the values in order keeps it in the study, whichever image comes first.
    colors = {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(numbers)}
    for each in loaded:
        traced = replace(each.annotations, colors=colors | each.annotations.colors)
        each.annotations = rename_classes(traced, implied)
