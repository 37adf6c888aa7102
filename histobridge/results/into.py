"""Adding predictions to work that already exists. Nothing that is there is changed or removed."""

import codecs
import hashlib
import json
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import msgspec
import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.classes import class_key
from histobridge.errors import InputError, OutputError, UsageError
from histobridge.formats import read_annotations, write_annotations
from histobridge.formats.aperio.reading import is_halo, read_aperio
from histobridge.formats.aperio.writing import aperio_xml, layers_xml
from histobridge.formats.parsing import parse_document, parsing
from histobridge.formats.qupath import ProjectEntry, project_file, read_project
from histobridge.formats.qupath.class_list import offer_classes
from histobridge.formats.qupath.locations import uri_of
from histobridge.formats.qupath.project import note_predictions
from histobridge.formats.qupath.qpdata_reader import read_qpdata
from histobridge.formats.qupath.qpdata_writer import write_qpdata
from histobridge.formats.storage import for_imagescope, for_qupath
from histobridge.geometry import shared_areas
from histobridge.results.folder import HISTORY_FOLDER
from histobridge.results.ledger import Ledger
from histobridge.results.record import SlideResult
from histobridge.results.saved import Saved, result_tag
from histobridge.roles import Role, are_boxes, roles_of
from histobridge.slides.identity import fingerprint
from histobridge.slides.info import SlideInfo
from histobridge.slides.names import SlideNames, name_key
from histobridge.slides.pairing import pair_files
from histobridge.support.files import StrPath, atomic_output, backups_of, real_path, stem_of
from histobridge.support.records import resolved_path, stored_path
from histobridge.support.text import counted, read_utf8, sentences

# A new outline repeats earlier ones when they cover this much of it, or match it at this IoU.
_COVERED, _MATCHED = 0.5, 0.25


def new_only(predictions: Annotations, existing: Annotations) -> tuple[Annotations, list[str]]:
    """Leave out what repeats an earlier prediction, which may have been edited or accepted."""
    ours, earlier = predictions.geometries, existing.geometries[existing.predicted]
    new, old = shapely.STRtree(earlier).query(ours, predicate="intersects")
    shared = shapely.area(shapely.intersection(ours[new], earlier[old]))
    areas = shapely.area(ours)
    repeats = np.bincount(new, shared, len(ours)) > _COVERED * areas
    repeats[new[shared >= _MATCHED * (areas[new] + shapely.area(earlier)[old] - shared)]] = True
    repeats |= np.isin(predictions.ids.astype(str), existing.ids[existing.ids != ""].astype(str))
    note = "Left out {} where earlier predictions lie. Delete those to make room for new ones."
    return predictions[~repeats], sentences({note: repeats.sum()})


def check_unchanged(path: Path, before: bytes | None) -> None:
    """Viewers take no lock, so look once more just before replacing their file."""
    if (path.read_bytes() if path.exists() else None) != before:
        raise OutputError(path, "another program saved it just now", "Close that, and run again")


def already_added(path: Path) -> list[str]:
    return [f"Left {path} as it is: it has had these predictions."]


_ROOT_END = re.compile(r"</Annotations\s*>|(?P<empty><Annotations\b[^<>]*)/>")
_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class XmlTarget:
    """One file for one slide, or a folder with <stem>.xml for each. A missing file is made."""

    def __init__(self, path: Path, slides: Sequence[Path]) -> None:
        self.path = path
        self._paired = pair_files(slides, path, [".xml"]) if path.is_dir() else {}
        self._names = SlideNames(slides)
        self._owners: dict[str, Path] = {}

    def saved(self, slide: SlideInfo) -> Saved:
        return Saved(self._file_for(slide))

    def tag(self, slide: SlideInfo, predictions: Annotations) -> str:
        return result_tag(for_imagescope(predictions, slide))

    def check(self, slide: SlideInfo) -> None:
        file = self._file_for(slide)
        if file.exists():
            _read(file)

    def add(self, slide: SlideInfo, predictions: Annotations) -> list[str]:
        file = self._file_for(slide)
        ready = for_imagescope(predictions, slide)
        tag, notes = result_tag(ready), list(ready.notes)
        before = file.read_bytes() if file.exists() else None
        if before is None:
            content, total = b"".join(aperio_xml(ready, [tag])), len(ready)
        else:
            existing, last_id = _read(file)
            if tag.encode() in read_utf8(file):
                return already_added(file)
            ready, repeats = new_only(ready, existing)
            notes += repeats
            if not len(ready):
                return [f"Left {file} as it is: there is nothing to add.", *notes]
            layers = layers_xml(_without_spare_layers(ready, existing), last_id + 1, [tag])
            content, total = _inserted(before, b"".join(layers)), len(existing) + len(ready)
        _replace_xml(file, before, content, total)
        return [f"Added {counted(len(ready), 'prediction')} to {file}.", *notes]

    def add_boxes(self, slide: SlideInfo, boxes: Annotations) -> None:
        file = self._file_for(slide)
        before, (existing, last_id) = file.read_bytes(), _read(file)
        layers = b"".join(layers_xml(for_imagescope(boxes, slide), last_id + 1, []))
        _replace_xml(file, before, _inserted(before, layers), len(existing) + len(boxes))

    def _file_for(self, slide: SlideInfo) -> Path:
        file = self._paired.get(slide.path, self.path)
        if isinstance(file, InputError):
            raise file
        if file.is_dir():
            stem = stem_of(slide.path)
            file /= f"{stem if len(self._names.fitting(stem)) < 2 else slide.path.name}.xml"
        if (owner := self._owners.setdefault(name_key(file.name), slide.path)) != slide.path:
            raise UsageError(
                f"{file} cannot hold both {owner} and {slide.path}. "
                "Give `into` a folder, and slides with different names."
            )
        return file


def _replace_xml(file: Path, before: bytes | None, content: bytes, total: int) -> None:
    with atomic_output(file, backup=True) as partial:
        partial.write_bytes(content)
        if len(_read(partial)[0]) != total:
            raise OutputError(file, "the new layers did not read back", "Use `exports` instead")
        check_unchanged(file, before)


def _read(file: Path) -> tuple[Annotations, int]:
    """The objects in ImageScope's frame, and the highest layer Id."""
    with parsing(file, "XML"):
        document = parse_document(file)
        if document.root.tag != "Annotations" or is_halo(document):
            raise InputError(file, "this is not ImageScope's XML", "Give `into` another file")
        ids = [layer.get("Id", "").strip() for layer in document.root.iter("Annotation")]
        last_id = max([len(ids), *(int(text) for text in ids if text.isdecimal())])
        return read_aperio(document, "auto"), last_id


def _without_spare_layers(ready: Annotations, existing: Annotations) -> Annotations:
    """An empty layer offers a class to draw in, which the file may offer already."""
    spare = set(map(class_key, existing.class_names)) - set(map(class_key, set(ready.classes)))
    return replace(
        ready, colors={k: v for k, v in ready.colors.items() if class_key(k) not in spare}
    )


def _inserted(original: bytes, layers: bytes) -> bytes:
    """Every byte of the original stays, in whatever encoding it has."""
    encoding = _UTF_16.get(original[:2], "latin-1")
    text = original.decode(encoding)
    addition = layers.decode().encode("ascii", "xmlcharrefreplace").decode()
    if "\r\n" in text:
        addition = addition.replace("\n", "\r\n")
    *_, end = _ROOT_END.finditer(text)
    ending = f"{end['empty']}>{addition}</Annotations>" if end["empty"] else addition + end[0]
    return (text[: end.start()] + ending + text[end.end() :]).encode(encoding)


WORKER = Path(__file__).parents[1] / "formats/qupath/paquo_worker.py"
WORKER_SECONDS = 3600

_GROOVY_INSTEAD = (
    "segment without `into` and run import_results.groovy in QuPath "
    "('histobridge groovy' writes that script)"
)


class ProjectTarget:
    def __init__(self, path: Path, path_map: Mapping[str, str] | None) -> None:
        self.path = path
        self._by_file: dict[Path, list[ProjectEntry]] = defaultdict(list)
        self._by_name: dict[str, list[ProjectEntry]] = defaultdict(list)
        for entry in read_project(path, path_map=path_map):
            self._by_name[name_key(entry.linked_path.name)].append(entry)
            if entry.slide_file:
                self._by_file[real_path(entry.slide_file)].append(entry)
        self._entries: dict[Path, ProjectEntry] = {}
        self._qupath_starts = False

    def saved(self, slide: SlideInfo) -> Saved:
        return Saved(self.path, self._entry_for(slide))

    def tag(self, slide: SlideInfo, predictions: Annotations) -> str:
        return result_tag(self._ready(slide, predictions))

    def check(self, slide: SlideInfo) -> None:
        self._entry_for(slide).read(slide)
        if not self._qupath_starts:
            self._run_qupath({}, "Install QuPath 0.4 or later, or set PAQUO_QUPATH_DIR; or ")
            self._qupath_starts = True

    def add(self, slide: SlideInfo, predictions: Annotations) -> list[str]:
        notes = self._add_objects(slide, predictions)
        # Also on a rerun, since a QuPath that had the project open drops them when it closes.
        colors = {name: predictions.color_of(name) for name in predictions.class_names}
        offer_classes(self.path.parent, colors)
        return notes

    def _add_objects(self, slide: SlideInfo, predictions: Annotations) -> list[str]:
        entry = self._entry_for(slide)
        file = entry.data_file
        before = file.read_bytes() if file.exists() else None
        if before is None and len(entry.read()):
            raise InputError(file, "QuPath's last save was cut off", "Save this image in QuPath")
        existing = read_qpdata(file)[0] if before else Annotations.of()
        ready = self._ready(slide, predictions)
        tag = result_tag(ready)
        if before and tag.encode() in before:
            return already_added(file)
        new, repeats = new_only(ready, existing)
        where = f"{entry.name} (entry {entry.entry_id}) in {self.path}"
        if not len(new):
            return [f"Left {where} as it is: there is nothing to add.", *repeats]
        self._save(slide, before, existing, new, tag)
        note_predictions(file, new)
        return [f"Added {counted(len(new), 'prediction')} to {where}.", *ready.notes, *repeats]

    def add_boxes(self, slide: SlideInfo, boxes: Annotations) -> None:
        file = self._entry_for(slide).data_file
        before = file.read_bytes() if file.exists() else None
        existing = read_qpdata(file)[0] if before else Annotations.of()
        self._save(slide, before, existing, self._ready(slide, boxes), "suggestions")

    def _save(
        self,
        slide: SlideInfo,
        before: bytes | None,
        existing: Annotations,
        new: Annotations,
        tag: str,
    ) -> None:
        entry = self._entry_for(slide)
        file = entry.data_file
        with atomic_output(file, backup=True) as partial:
            addition = partial.with_name("addition.qpdata")
            write_qpdata(new, {}, addition)
            job = {
                "project": str(self.path.absolute()),
                "entry_id": entry.entry_id,
                "slide_uri": uri_of(slide.file),
                "existing": str(file.absolute()) if before else None,
                "addition": str(addition),
                "output": str(partial),
                "tag": tag,
            }
            self._run_qupath(job, "Check that QuPath opens this image; or ")
            _check_saved(file, read_qpdata(partial)[0], existing, new)
            check_unchanged(file, before)

    def _ready(self, slide: SlideInfo, predictions: Annotations) -> Annotations:
        shown = self._entry_for(slide).view.shown(predictions, slide, self.path)
        return for_qupath(shown, slide, (0, 0))

    def _entry_for(self, slide: SlideInfo) -> ProjectEntry:
        if slide.path not in self._entries:
            self._entries[slide.path] = self._whole_view(slide)
        return self._entries[slide.path]

    def _whole_view(self, slide: SlideInfo) -> ProjectEntry:
        """The first entry that shows the whole slide, and upright if any does."""
        errors: list[InputError] = []
        for entry in sorted(self._of_file(slide), key=lambda each: not each.view.is_upright):
            try:
                if entry.view.outline(slide, self.path) is None:
                    return entry
                cause = f"it shows only parts of {slide.path}, which cannot take its predictions"
                fix = "Add the whole slide in QuPath, or let `exports` make a new project"
                errors.insert(0, InputError(self.path, cause, fix))
            except InputError as error:
                errors.append(InputError(self.path, error.cause, f"Add {slide.path.name} to it"))
        raise errors[0]

    def _of_file(self, slide: SlideInfo) -> list[ProjectEntry]:
        named = self._by_name[name_key(slide.file.name)]
        found = self._by_file[real_path(slide.file)] or [
            each
            for each in named
            if each.slide_file and fingerprint(each.slide_file) == fingerprint(slide.file)
        ]
        if not found and len({entry.linked_path for entry in named}) == 1:
            # Linked on another machine. Its size is compared with the slide's before any use.
            found = [each for each in named if each.slide_file is None and each.view.file_size]
        if not found:
            fix = "Add it in QuPath, or pass `path_map` if the project knows it by another path"
            raise InputError(self.path, f"this project does not have {slide.path}", fix)
        return found

    def _run_qupath(self, job: Mapping[str, object], fix: str) -> None:
        if find_spec("paquo") is None:
            fix = f"Install QuPath and 'histobridge[qupath]'; or {_GROOVY_INSTEAD}"
            raise OutputError(self.path, "adding to a project needs QuPath and paquo", fix)
        try:
            done = subprocess.run(
                [sys.executable, "-P", WORKER],
                input=json.dumps(job).encode(),
                capture_output=True,
                timeout=WORKER_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise OutputError(self.path, "QuPath did not finish", fix + _GROOVY_INSTEAD) from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().splitlines() or ["no message"]
            raise OutputError(self.path, f"QuPath failed ({said[-1][:300]})", fix + _GROOVY_INSTEAD)


def _check_saved(file: Path, saved: Annotations, existing: Annotations, new: Annotations) -> None:
    """QuPath can drop objects with only a warning."""

    def census(objects: Annotations) -> Counter[tuple[object, ...]]:
        areas = shapely.area(objects.geometries).round(1)
        return Counter(zip(objects.names, objects.kinds, areas, strict=True))

    all_there = len(saved) == len(existing) + len(new) and set(new.ids) <= set(saved.ids)
    if not all_there or census(existing) - census(saved):
        cause = "QuPath did not save every object, so the file was left as it was"
        raise OutputError(file, cause, "Instead, " + _GROOVY_INSTEAD)


Target = XmlTarget | ProjectTarget


def open_target(
    path: StrPath, slides: Sequence[Path], path_map: Mapping[str, str] | None = None
) -> Target:
    """A QuPath project, one Aperio XML file or a folder of them.

    Call `check(slide)` for every slide before the work starts, then `add(slide, predictions)`,
    which returns sentences that say what was written and what was left out.
    """
    path = Path(path)
    if project := project_file(path):
        return ProjectTarget(project, path_map)
    if path.is_dir() or (path.suffix.lower() == ".xml" and path.parent.is_dir()):
        return XmlTarget(path, slides)
    cause = "predictions cannot be added to this" if path.exists() else "no such file or folder"
    raise InputError(path, cause, "Give `into` a .qpproj file, an .xml file or a folder of XML")


def hand_over(
    ledger: Ledger, slide: SlideResult, info: SlideInfo, predictions: Annotations, target: Target
) -> list[str]:
    """Add the predictions to the target, and record all that it holds then."""
    folder, saved, tag = ledger.results.folder, target.saved(info), target.tag(info, predictions)
    place = stored_path(saved.place, folder)
    known = next((each for each in slide.handovers if each.place == place), None)
    if not known and tag in saved.tags():  # it has moved here
        moved = (h for h in slide.handovers if not resolved_path(h.place, folder).exists())
        known = next((each for each in moved if each.tag == tag), None)
    has_corrections = bool(known and slide.review and slide.review.source == known.place)
    if has_corrections and not saved.file.exists():
        cause = f"it had the corrections to {slide.name}, and is missing"
        raise InputError(saved.file, cause, "Put it back, or leave out `into`")
    before = saved.digest()
    notes = already_added(saved.file) if has_corrections else target.add(info, predictions)
    if known and saved.digest() == before:
        if known.place != place:
            slide.move_handover(known, place)
            ledger.save(slide)
        return notes
    handover = saved.handover("into", folder)
    handover.predictions = ledger.predictions_digest(slide)
    handover.tag = tag if tag in saved.tags() else ""
    if saved.digest() != before or not handover.tag:
        handover.digest, baseline = saved.digest(), saved.read(info)
    else:
        # It has had these predictions from another run, and may have been corrected since.
        backups = (
            path for path in backups_of(real_path(saved.file)) if tag not in Saved(path).tags()
        )
        found = next((read_annotations(path, slide=info) for path in backups), Annotations.of())
        baseline = Annotations.concatenate([found, new_only(predictions, found)[0]])
    handover.baseline = f"{HISTORY_FOLDER}/{slide.name}.{os.urandom(4).hex()}.geojson"
    is_drawn = (baseline.kinds == "annotation") | baseline.predicted
    write_annotations(replace(baseline[is_drawn], measurements={}), folder / handover.baseline)
    slide.handovers = [*(each for each in slide.handovers if each is not known), handover]
    ledger.save(slide)
    return notes


def hand_over_boxes(
    ledger: Ledger, slide: SlideResult, info: SlideInfo, target: Target
) -> list[str]:
    """Add the suggested boxes after `hand_over`, but none over another box or a Reviewed region.

    They are no objects, so what the file held at the handover is still what `review` compares with.
    """
    saved = target.saved(info)
    place = stored_path(saved.place, ledger.results.folder)
    handover = next(each for each in slide.handovers if each.place == place)
    own = hashlib.sha256(msgspec.json.encode(slide.suggestions)).hexdigest()[:16]
    if not slide.suggestions or handover.boxes == own:
        return []
    before, existing, boxes = saved.digest(), saved.read(info), slide.boxes
    taken = (are_boxes(existing) | (roles_of(existing) == Role.REVIEWED)) & existing.has_area
    covered = shared_areas(boxes.geometries, existing.geometries[taken])[0]
    if len(boxes := boxes[np.delete(np.arange(len(boxes)), covered)]):
        target.add_boxes(info, boxes)
        if handover.digest == before:
            handover.digest = saved.digest()
        if handover.passed_over == before:
            handover.passed_over = saved.digest()
    handover.boxes = own
    ledger.save(slide)
    return [f"Added {len(boxes)} of {len(slide.suggestions)} suggested box(es) to {saved}."]
