"""The forms in which `segment` hands over a slide's objects. A new one is a function and a row."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.formats import write_annotations
from histobridge.formats.aperio.writing import aperio_xml
from histobridge.formats.qupath.project import data_file
from histobridge.formats.qupath.qpdata_reader import read_qpdata
from histobridge.formats.qupath.qpdata_writer import write_qpdata
from histobridge.formats.storage import for_imagescope, for_qupath
from histobridge.masks.files import Legend, write_mask
from histobridge.raster.grid import Raster
from histobridge.results.ledger import Ledger
from histobridge.results.record import PROJECT, Handover, SlideResult
from histobridge.results.saved import result_tag
from histobridge.roles import REVIEWED_CLASS
from histobridge.slides.identity import SlideLocator
from histobridge.slides.info import SlideInfo
from histobridge.slides.slide import slide_info
from histobridge.support.files import MASK_ENDING

_REVIEWED_COLORS = {REVIEWED_CLASS: (0, 0, 0)}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Output:
    """What an export is made from."""

    slide: SlideInfo
    objects: Annotations
    mask: Raster | None = None

    @property
    def for_review(self) -> Annotations:
        """With the class on offer in which a reviewer marks what has been checked."""
        return replace(self.objects, colors=self.objects.colors | _REVIEWED_COLORS)


class Export(NamedTuple):
    suffix: str | None
    """Of its file for each slide. None stands for the QuPath project."""
    write: Callable[[Ledger, SlideResult, Output], None]
    needs_network: bool = False
    """It cannot be made later from the stored objects."""


def _write_geojson(ledger: Ledger, slide: SlideResult, output: Output) -> None:
    with ledger.writing(slide, ledger.results.file(slide)) as partial:
        write_annotations(output.for_review, partial, slide=output.slide)


def _write_imagescope(ledger: Ledger, slide: SlideResult, output: Output) -> None:
    path = ledger.results.file(slide, ".xml")
    ready, boxes = (for_imagescope(each, output.slide) for each in (output.for_review, slide.boxes))
    _replace_handover(slide, Handover(way="export", place=path.name))
    with ledger.writing(slide, path) as partial, partial.open("wb") as file:
        file.writelines(aperio_xml(Annotations.concatenate([ready, boxes]), [result_tag(ready)]))


def _write_mask(ledger: Ledger, slide: SlideResult, output: Output) -> None:
    assert output.mask
    values = {name: value for value, name in enumerate(ledger.results.record.model.classes, 1)}
    legend = Legend.of(values, output.objects, output.mask.grid, output.slide)
    with ledger.writing(slide, ledger.results.file(slide, MASK_ENDING)) as partial:
        write_mask(output.mask, partial, legend)


def _write_project_entry(ledger: Ledger, slide: SlideResult, output: Output) -> None:
    project = ledger.project
    project.remove(slide)
    slide.written = {name: each for name, each in slide.written.items() if "/" not in name}
    entry_id = project.unused_id()
    try:
        image = project.writer.list_image(entry_id, output.slide)
    except InputError as error:  # its objects and other exports are as good as any
        log.warning("%s: not in the project, since %s. %s.", slide.name, error.cause, error.fix)
        slide.exports.remove("qupath")
        return
    name = output.slide.file.name
    _replace_handover(slide, Handover(way="export", place=PROJECT, entry_id=entry_id, image=name))
    ledger.save(slide)  # before its folder exists, so that a kill leaves none without an owner
    with ledger.writing(slide, data_file(project.path, entry_id)) as partial:
        shown = Annotations.concatenate([output.for_review, slide.boxes])
        losses = project.writer.write_data(image, output.slide, shown, partial)
    for loss in losses:
        log.warning("%s: %s", slide.name, loss)


def renew_boxes(ledger: Ledger, slide: SlideResult, output: Output) -> None:
    """Put the slide's boxes into the exports that it has, but for those that a person has saved."""
    xml, entry = ledger.results.file(slide, ".xml"), ledger.project.data_of(slide)
    for path in filter(None, [xml if slide.exported_to(xml.name) else None, entry]):
        if not path.exists():
            continue
        if not ledger.is_untouched(slide, path):
            log.warning(
                "%s: %s has been saved since, so it keeps the boxes that it has. For new ones, "
                "run `histobridge review` with a study, and then pass `force=True`.",
                slide.name,
                path,
            )
        elif path == xml:
            _write_imagescope(ledger, slide, output)
        else:  # in its place, since a QuPath that has the entry open will save there
            shown = Annotations.concatenate([output.for_review, slide.boxes])
            with ledger.writing(slide, path) as partial:
                write_qpdata(for_qupath(shown, output.slide), read_qpdata(path)[1] or {}, partial)


def list_dropped_entries(ledger: Ledger) -> None:
    """QuPath drops entries that were added while it had the project open, but not their data."""
    ledger.commit()
    results, project, locator = ledger.results, ledger.project, SlideLocator()
    for slide in results.finished:
        entry_id = project.dropped_id(slide)
        if entry_id and (path := locator.find(results.slide_path(slide), slide.fingerprint)):
            log.warning("%s had lost %s, which is listed again.", project.path, slide.name)
            project.writer.list_image(entry_id, slide_info(path).with_mpp(slide.mpp))
            project.writer.colors |= results.record.model.colors | _REVIEWED_COLORS


def _replace_handover(slide: SlideResult, handover: Handover) -> None:
    others = [each for each in slide.handovers if each.place != handover.place]
    slide.handovers = [*others, handover]


EXPORTS = {
    "geojson": Export(".geojson", _write_geojson, needs_network=True),
    "qupath": Export(None, _write_project_entry),
    "imagescope": Export(".xml", _write_imagescope),
    "mask": Export(MASK_ENDING, _write_mask, needs_network=True),
}


def missing_exports(ledger: Ledger, slide: SlideResult, wanted: set[str]) -> list[str]:
    """What exists is never written again, since it may hold corrections.

    Nor is a missing file that held some: the predictions in its place would look like an undo.
    """
    missing = []
    for name, export in EXPORTS.items():
        if name not in wanted:
            continue
        place = slide.name + export.suffix if export.suffix else PROJECT
        path = ledger.results.folder / place
        if path.exists() if export.suffix else ledger.project.has_data(slide):
            continue
        if slide.review and slide.review.source == place:
            said = "%s had the corrections to %s, so it is not made again. Put it back."
            log.warning(said, path, slide.name)
        else:
            missing.append(name)
    return missing


def write_exports(ledger: Ledger, slide: SlideResult, names: list[str], output: Output) -> None:
    for name in names:
        slide.exports = sorted({*slide.exports, name})
        EXPORTS[name].write(ledger, slide, output)
